/* Tasks, loops and threads. */
#include "trial.h"

static const char *name;

static int spawn_and_join(void *data) {
    onbeat_task *tasks = calloc(size, sizeof *tasks);
    onbeat_task_options options = {.joinable = 1, .name = name};
    start_watch();
    EACH(i, size) tasks[i] = spawn(count_once, step_once, data, options);
    EACH(i, size) MUST(onbeat_task_join(tasks[i], NULL, ONBEAT_FOREVER));
    return free(tasks), 0;
}

WORKLOAD(spawn) { return time_single(spawn_and_join, size); }
WORKLOAD(spawn_named) { return name = "worker", time_single(spawn_and_join, size); }

static int fill_and_join(void *data) {
    onbeat_task_options options = PLAIN;
    start_watch();
    MUST(onbeat_group_create(loop, 0, &options.group));
    EACH(i, size) spawn(count_once, step_once, data, options);
    MUST(onbeat_group_join_all(options.group, NULL, ONBEAT_FOREVER));
    return onbeat_group_destroy(options.group);
}

WORKLOAD(group_join) { return time_single(fill_and_join, size); }

static int fiber_yields(void *left) {
    for (; *(size_t *)left > 0; --*(size_t *)left, done++) MUST(onbeat_yield());
    return 0;
}

static int step_yields(onbeat_task task, uint32_t point, void *left) {
    (void)task, (void)point, done++;
    return --*(size_t *)left ? ONBEAT_YIELD : ONBEAT_DONE;
}

static double yields(int levels) {
    size_t left[size];
    EACH(i, size) {
        onbeat_task_options options = {.priority = levels ? 1 + (int)i % levels : 0};
        left[i] = turns;
        spawn(fiber_yields, step_yields, &left[i], options);
    }
    return finish(size * turns);
}

WORKLOAD(yields) { return yields(0); }
WORKLOAD(yield_levels) { return yields(8); }

static int checkpoints(void *data) {
    EACH(i, turns) MUST(onbeat_checkpoint()), count_once(data);
    return 0;
}

WORKLOAD(checkpoint) {
    EACH(i, size) spawn(checkpoints, NULL, NULL, PLAIN);
    return finish(size * turns);
}

WORKLOAD(set_priority) {
    onbeat_task tasks[size];
    EACH(i, size) tasks[i] = spawn(count_once, step_once, NULL, PLAIN);
    start_watch();
    EACH(i, MANY) {
        int priority = 1 + (int)((i + i / size) % 8);
        MUST(onbeat_task_set_priority(tasks[i % size], priority));
        done += onbeat_task_priority(tasks[i % size]) == priority;
    }
    double nanos = each(MANY);
    return finish(MANY + size), nanos;
}

WORKLOAD(loop_create) {
    onbeat_loop loops[size];
    start_watch();
    EACH(i, size) MUST(onbeat_loop_create(NULL, &loops[i]));
    EACH(i, size) {
        MUST(onbeat_spawn_step(loops[i], step_once, NULL, NULL, NULL, NULL));
        MUST(onbeat_loop_run(loops[i]));
        MUST(onbeat_loop_destroy(loops[i], 0));
    }
    return each(size);
}

static int fiber_blocks(void *data) { return (void)data, onbeat_sleep(ONBEAT_FOREVER); }

static int step_blocks(onbeat_task task, uint32_t point, void *data) {
    return (void)task, (void)point, (void)data, ONBEAT_WAIT;
}

static void count_call(void *data) { count_once(data); }

WORKLOAD(loop_destroy) {
    EACH(i, size) {
        MUST(as_step ? onbeat_spawn_step(loop, step_blocks, NULL, count_call, NULL, NULL)
                     : onbeat_spawn_fiber(loop, fiber_blocks, NULL, count_call, NULL, NULL));
    }
    run_until_idle();
    start_watch();
    MUST(onbeat_loop_destroy(loop, HOUR));
    double nanos = each(size);
    return MUST(onbeat_loop_create(NULL, &loop)), nanos;
}

WORKLOAD(post) {
    start_watch();
    EACH(i, size) MUST(onbeat_loop_post(loop, count_call, NULL, NULL, NULL));
    run_until_idle();
    return each(size);
}

static onbeat_pool pool;

static int seven(void *data) { return (void)data, 7; }

static int on_helper(void *data) {
    int result = 0;
    MUST(onbeat_run_blocking(seven, data, NULL, &result, ONBEAT_FOREVER));
    return done += result == 7, 0;
}

static int on_pool(void *data) {
    int result = 0;
    MUST(onbeat_pool_run(pool, seven, data, NULL, NULL, &result, ONBEAT_FOREVER));
    return done += result == 7, 0;
}

WORKLOAD(run_blocking) {
    EACH(i, size) spawn(on_helper, NULL, NULL, PLAIN);
    return finish(size);
}

WORKLOAD(pool_run) {
    MUST(onbeat_pool_create(1, &pool));
    EACH(i, size) spawn(on_pool, NULL, NULL, PLAIN);
    double nanos = finish(size);
    return MUST(onbeat_pool_destroy(pool, HOUR)), nanos;
}
