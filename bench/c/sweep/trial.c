#include "trial.h"

#include <time.h>

onbeat_loop loop;
size_t size, turns, done;
bool as_step;

static double started;

void fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: %s is false; last error: %s\n", file, line, condition,
            onbeat_last_error());
    abort();
}

void prepare(size_t new_size, bool new_as_step) {
    if (size == 0) MUST(onbeat_loop_create(NULL, &loop));
    size = new_size, as_step = new_as_step, done = 0;
    turns = MANY / size < 20 ? 20 : MANY / size;
}

static double cpu_nanos(void) {
    struct timespec now;
    MUST(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now));
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

void start_watch(void) { started = cpu_nanos(); }

double each(size_t operations) {
    CHECK(done == operations);
    return (cpu_nanos() - started) / (double)operations;
}

double finish(size_t operations) {
    start_watch();
    MUST(onbeat_loop_run(loop));
    return each(operations);
}

void run_until_idle(void) {
    int polls;
    while ((polls = onbeat_loop_turn(loop, 0)) != 0) MUST(polls);
}

onbeat_task spawn(onbeat_work_fn work, onbeat_step_fn step, void *data,
                  onbeat_task_options options) {
    onbeat_task task;
    options.size = sizeof options;
    MUST(as_step ? onbeat_spawn_step(loop, step, data, NULL, &options, &task)
                 : onbeat_spawn_fiber(loop, work, data, NULL, &options, &task));
    return task;
}

double time_single(onbeat_work_fn work, size_t operations) {
    MUST(onbeat_spawn_fiber(loop, work, NULL, NULL, NULL, NULL));
    MUST(onbeat_loop_run(loop));
    return each(operations);
}

int count_once(void *data) { return (void)data, done++, 0; }

int step_once(onbeat_task task, uint32_t point, void *data) {
    return (void)task, (void)point, count_once(data);
}
