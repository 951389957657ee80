/* Step tasks and timers. */
#include "check.h"

STEP(say) { return note(data), ONBEAT_DONE; }
STEP(answer) { return *(int *)data; }

static void urgent_tasks_and_early_deadlines_run_first(void) {
    /* Otherwise a slow machine gives the starved task a turn. */
    onbeat_loop_options strict = {.size = sizeof strict, .strict_priorities = 1};
    OK(onbeat_loop_destroy(loop, 0));
    OK(onbeat_loop_create(&strict, &loop));
    onbeat_task raised = step(say, "a");
    OK(onbeat_spawn_step(loop, say, "f", NULL, OPTIONS(.priority = ONBEAT_PRIORITY_LOWEST), NULL));
    OK(onbeat_spawn_step(loop, say, "e", NULL, OPTIONS(.name = "plain"), NULL));
    OK(onbeat_spawn_step(loop, say, "d", NULL, OPTIONS(.deadline = ONBEAT_SECONDS(900)), NULL));
    OK(onbeat_spawn_step(loop, say, "c", NULL, OPTIONS(.deadline = ONBEAT_SECONDS(9)), NULL));
    OK(onbeat_spawn_step(loop, say, "b", NULL, OPTIONS(.priority = ONBEAT_PRIORITY_HIGH), NULL));
    EQ(onbeat_task_priority(raised), ONBEAT_PRIORITY_NORMAL);
    OK(onbeat_task_set_priority(raised, ONBEAT_PRIORITY_HIGHEST));
    OK(onbeat_loop_run(loop));
    TRACE("abcdef");
}

static void an_error_ends_a_task_and_reaches_its_handle(void) {
    EQ(finish(step(answer, &(int){-EPROTO})), -EPROTO);
    EQ(finish(step(answer, &(int){77})), -EINVAL);
}

STEP(overrun) {
    if (point) return (int)-onbeat_task_deadline_misses(task);
    OK(onbeat_set_deadline(onbeat_now()));
    usleep(100);
    OK(onbeat_set_deadline(ONBEAT_FOREVER));
    OK(onbeat_step_resume_at(task, 1));
    return ONBEAT_YIELD;
}

static void a_missed_deadline_is_counted(void) { EQ(finish(step(overrun, NULL)), -1); }

STEP(walk) {
    int64_t *due = data, now = onbeat_step_now(task);
    OK(onbeat_step_resume_at(task, point + 1));
    EQ(onbeat_step_timed_out(task), point >= 2);
    CHECK(now >= *due && now <= onbeat_now());
    if (point == 0) return ONBEAT_YIELD;
    *due = now + ONBEAT_MS(1);
    if (point == 1) return onbeat_step_wait_for(task, ONBEAT_MS(1));
    EQ(onbeat_step_wait_until(task, ONBEAT_FOREVER), ONBEAT_WAIT);
    if (point == 2) return onbeat_step_wait_until(task, *due);
    CHECK(llabs(onbeat_step_wall_clock_ms(task) / 1000 - time(NULL)) < 60);
    return ONBEAT_DONE;
}

static void a_step_resumes_where_and_when_it_asked(void) { OK(finish(step(walk, &(int64_t){0}))); }

STEP(beat) {
    *(int64_t *)data += onbeat_step_ticks(task);
    return *(int64_t *)data >= 5 ? ONBEAT_DONE : onbeat_step_every(task, ONBEAT_MS(1));
}

static void ticks_keep_the_beat(void) {
    int64_t ticks = 0, start = onbeat_now();
    OK(finish(step(beat, &ticks)));
    CHECK(onbeat_now() - start >= ONBEAT_MS(ticks));
}

STEP(remove_both) {
    OK(onbeat_task_cancel(*(onbeat_task *)data));
    OK(onbeat_task_cancel(task));
    note("r");
    return ONBEAT_YIELD;
}

static void a_step_removes_itself_and_the_next(void) {
    onbeat_task next, first = step(remove_both, &next);
    next = step(say, "x");
    step(say, "z");
    EQ(finish(first), -ECANCELED);
    EQ(finish(next), -ECANCELED);
    TRACE("rz");
}

STEP(read_one) {
    char letter[2] = "";
    ssize_t got = read(*(int *)data, letter, 1);
    if (got == 0) return ONBEAT_DONE;
    note(letter);
    return onbeat_step_wait_readable(task, *(int *)data);
}

static void what_is_left_unread_wakes_a_step_again(void) {
    int ends[2];
    OK(pipe2(ends, O_NONBLOCK));
    EQ(write(ends[1], "abc", 3), 3);
    close(ends[1]);
    OK(finish(step(read_one, ends)));
    TRACE("abc");
    close(ends[0]);
}

STEP(choose) {
    struct pollfd *fds = data;
    if (point == 0) {
        EQ(onbeat_step_wait_readable(task, -1), -EBADF);
        EQ(onbeat_step_wait_any(task, &(struct pollfd){fds[0].fd, POLLPRI, 0}, 1), -EINVAL);
        OK(onbeat_step_resume_at(task, 1));
        return onbeat_step_wait_any(task, fds, 3);
    }
    EQ(onbeat_step_ready(task, fds, 3), 1);
    return ONBEAT_DONE;
}

static void the_first_ready_of_several_descriptors_is_reported(void) {
    int quiet[2], busy[2];
    OK(pipe(quiet) | pipe(busy));
    struct pollfd fds[] = {{quiet[0], POLLIN, -1}, {-1, POLLIN, -1}, {busy[0], POLLIN, -1}};
    onbeat_task task = step(choose, fds);
    EQ(onbeat_loop_turn(loop, 0), 1);
    EQ(onbeat_loop_turn(loop, 0), 0);
    EQ(write(busy[1], "x", 1), 1);
    OK(finish(task));
    CHECK(fds[0].revents == 0 && fds[1].revents == 0 && fds[2].revents == POLLIN);
    OK(close(quiet[0]) | close(quiet[1]) | close(busy[0]) | close(busy[1]));
}

/* As a client that reconnects does. */
STEP(reopen) {
    int *ends = data;
    CHECK(!onbeat_step_timed_out(task));
    if (point > 0) OK(close(ends[0]) | close(ends[1]));
    if (point == 3) return ONBEAT_DONE;
    OK(pipe(ends));
    OK(onbeat_step_resume_at(task, point + 1));
    EQ(onbeat_step_wait_for(task, PATIENCE), ONBEAT_WAIT);
    EQ(onbeat_step_wait_readable(task, ends[0]), ONBEAT_WAIT);
    EQ(write(ends[1], "x", 1), 1);
    return ONBEAT_WAIT;
}

static void a_descriptors_number_can_be_reused_within_a_step(void) {
    OK(finish(step(reopen, (int[2]){0})));
}

STEP(take_two) {
    int taken = onbeat_step_take_units(task);
    if (taken) return taken < 0 ? taken : ONBEAT_DONE;
    note("w");
    return onbeat_step_wait_semaphore(task, *(onbeat_semaphore *)data, 2);
}

static void a_step_waits_for_a_semaphore_until_it_is_destroyed(void) {
    onbeat_semaphore units;
    OK(onbeat_semaphore_create(1, &units));
    onbeat_task first = step(take_two, &units), second = step(take_two, &units);
    EQ(onbeat_loop_turn(loop, 0), 2);
    OK(onbeat_task_wake(second));
    EQ(onbeat_loop_turn(loop, 0), 1);
    OK(onbeat_semaphore_signal(units, 1));
    EQ(onbeat_loop_turn(loop, 0), 1);
    EQ(onbeat_semaphore_value(units), 0);
    OK(onbeat_semaphore_destroy(units));
    OK(finish(first));
    EQ(finish(second), ONBEAT_ESTALE);
    TRACE("www");
}

static onbeat_timer timer;

static void a_timer_fires_once_and_only_while_it_runs(void) {
    int64_t start = onbeat_now();
    OK(onbeat_timer_create(loop, note, "t", note, NULL, &timer));
    OK(onbeat_timer_start(timer, ONBEAT_FOREVER, ONBEAT_FOREVER));
    EQ(onbeat_loop_turn(loop, 0), 1);
    OK(onbeat_timer_start(timer, ONBEAT_MS(2), 0));
    OK(onbeat_loop_run(loop));
    CHECK(onbeat_now() - start >= ONBEAT_MS(2));
    TRACE("t");

    OK(onbeat_timer_start(timer, 0, 0));
    OK(onbeat_timer_stop(timer));
    OK(onbeat_loop_run(loop));
    TRACE("t");
    OK(onbeat_timer_destroy(timer));
    TRACE("tt");
    EQ(onbeat_timer_start(timer, 0, 0), ONBEAT_ESTALE);
}

static void a_restart_postpones_a_timer_and_ends_its_beat(void) {
    int calls = 0, before;
    OK(onbeat_timer_create(loop, count, &calls, NULL, NULL, &timer));
    OK(onbeat_timer_start(timer, 0, BRIEFLY));
    while (calls < 3) CHECK(onbeat_loop_turn(loop, PATIENCE) >= 0);
    before = calls;
    OK(onbeat_timer_start(timer, PATIENCE, 0));
    for (int turn = 0; turn < 3; turn++) CHECK(onbeat_loop_turn(loop, ONBEAT_MS(1)) >= 0);
    EQ(calls, before);
    OK(onbeat_timer_start(timer, 0, 0));
    OK(onbeat_loop_run(loop));
    EQ(calls, before + 1);
}

CALLBACK(change_own_timer) {
    note("t");
    if (strlen(trace) == 2) OK(onbeat_loop_cancel_all(loop));
    if (strlen(trace) == 2 || strlen(trace) == 3) OK(onbeat_timer_start(timer, 0, 1));
    if (strlen(trace) == 5) OK(onbeat_timer_destroy(timer));
}

static void a_repeating_timer_can_be_changed_from_its_callback(void) {
    OK(onbeat_timer_create(loop, change_own_timer, "d", note, NULL, &timer));
    OK(onbeat_timer_start(timer, 0, BRIEFLY));
    OK(onbeat_loop_run(loop));
    TRACE("tttttd");
}

static void a_timer_outlasts_cancel_all_but_not_its_loop(void) {
    OK(onbeat_timer_create(loop, note, "t", note, NULL, &timer));
    OK(onbeat_timer_start(timer, PATIENCE, 0));
    OK(onbeat_loop_cancel_all(loop));
    OK(onbeat_timer_start(timer, 0, 0));
    OK(onbeat_loop_run(loop));
    TRACE("t");
    OK(onbeat_timer_start(timer, PATIENCE, 0));
    OK(onbeat_loop_destroy(loop, 0));
    TRACE("tt");
    EQ(onbeat_timer_stop(timer), ONBEAT_ESTALE);
    OK(onbeat_loop_create(NULL, &loop));
}

int main(void) {
    RUN(urgent_tasks_and_early_deadlines_run_first);
    RUN(an_error_ends_a_task_and_reaches_its_handle);
    RUN(a_missed_deadline_is_counted);
    RUN(a_step_resumes_where_and_when_it_asked);
    RUN(ticks_keep_the_beat);
    RUN(a_step_removes_itself_and_the_next);
    RUN(what_is_left_unread_wakes_a_step_again);
    RUN(the_first_ready_of_several_descriptors_is_reported);
    RUN(a_descriptors_number_can_be_reused_within_a_step);
    RUN(a_step_waits_for_a_semaphore_until_it_is_destroyed);
    RUN(a_timer_fires_once_and_only_while_it_runs);
    RUN(a_restart_postpones_a_timer_and_ends_its_beat);
    RUN(a_repeating_timer_can_be_changed_from_its_callback);
    RUN(a_timer_outlasts_cancel_all_but_not_its_loop);
}
