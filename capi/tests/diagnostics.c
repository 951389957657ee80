/* Reports, and a loop's tasks, metrics and trace as text. */
#include "check.h"

static char text[1 << 16];
static int heard[4];

static void keep(void *data, const char *given, size_t length) {
    CHECK(data == text && strlen(given) == length && length < sizeof text);
    strcpy(data, given);
}

#define DESCRIBES(what, words)                                                                     \
    (OK(onbeat_loop_describe(loop, what, keep, text)), CHECK(strstr(text, words)))

static void hear(void *data, const onbeat_report *report) {
    /* On a busy machine, other tasks can be reported too. */
    if (!report->task_name || strcmp(report->task_name, "slow \"one\"")) return;
    CHECK(report->duration > 0);
    CHECK(strstr(report->message, "\"slow \\\"one\\\"\" (fiber, NORMAL) "));
    if (report->kind == ONBEAT_REPORT_MISSED_DEADLINE) DESCRIBES(ONBEAT_DESCRIBE_TRACE, "missed deadline");
    count((int *)data + report->kind);
}

FIBER(stay_until_the_watchdog_barks) {
    while (!__atomic_load_n(&heard[ONBEAT_REPORT_STUCK], __ATOMIC_SEQ_CST)) usleep(100);
    return 0;
}

FIBER(sleep_long) { return onbeat_sleep(PATIENCE); }

static void a_slow_task_is_reported_in_each_way(void) {
    onbeat_loop_options options = {.size = sizeof options, .metrics = 1, .trace_events = 100,
                                   .on_report = hear, .report_data = heard,
                                   .long_poll_limit = ONBEAT_MS(1), .watchdog_limit = ONBEAT_MS(2)};
    OK(onbeat_loop_destroy(loop, 0));
    OK(onbeat_loop_create(&options, &loop));
    OK(onbeat_spawn_fiber(loop, stay_until_the_watchdog_barks, NULL, NULL,
                          OPTIONS(.name = "slow \"one\"", .deadline = ONBEAT_MS(1)), NULL));
    OK(onbeat_loop_run(loop));
    for (int kind = 1; kind <= 3; kind++) EQ(heard[kind], 1);
    DESCRIBES(ONBEAT_DESCRIBE_METRICS, "\"slow \\\"one\\\"\"        1        1");

    OK(onbeat_spawn_fiber(loop, sleep_long, NULL, NULL, OPTIONS(.name = "nap"), NULL));
    EQ(onbeat_loop_turn(loop, 0), 1);
    DESCRIBES(ONBEAT_DESCRIBE_TASKS, "; waits for a timer");
}

FIBER(any_loop_lists_its_tasks_and_says_what_else_needs) {
    DESCRIBES(ONBEAT_DESCRIBE_TASKS, "#1 (fiber, NORMAL): running\n");
    EQ(onbeat_loop_describe(loop, ONBEAT_DESCRIBE_METRICS, keep, text), -EINVAL);
    SAYS("`metrics`");
    EQ(onbeat_loop_describe(loop, ONBEAT_DESCRIBE_TRACE, keep, text), -EINVAL);
    SAYS("`trace_events`");
    EQ(onbeat_loop_describe(loop, 0, keep, text), -EINVAL);

    onbeat_loop other;
    onbeat_loop_options deaf = {.size = sizeof deaf, .long_poll_limit = ONBEAT_MS(1)};
    EQ(onbeat_loop_create(&deaf, &other), -EINVAL);
    SAYS("`on_report`");
    return 0;
}

int main(void) {
    RUN(a_slow_task_is_reported_in_each_way);
    RUN_FIBER(any_loop_lists_its_tasks_and_says_what_else_needs);
}
