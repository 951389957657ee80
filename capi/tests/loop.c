/* The loop, handles, errors and options. */
#include "check.h"

STEP(done) { return ONBEAT_DONE; }
STEP(spin) { return count(data), ONBEAT_YIELD; }
STEP(idle) { return ONBEAT_WAIT; }
FIBER(sleeper) { return onbeat_sleep(ONBEAT_FOREVER); }

static void null_handles_and_pointers_are_errors(void) {
    onbeat_loop no_loop = {0};
    EQ(onbeat_loop_run(no_loop), -EINVAL);
    SAYS("loop handle is null");
    EQ(onbeat_loop_stop(no_loop), -EINVAL);
    EQ(onbeat_task_cancel((onbeat_task){0}), -EINVAL);
    EQ(onbeat_step_wait_for((onbeat_task){0}, 1), -EINVAL);
    EQ(onbeat_timer_stop((onbeat_timer){0}), -EINVAL);
    EQ(onbeat_group_cancel((onbeat_group){0}), -EINVAL);
    EQ(onbeat_semaphore_value((onbeat_semaphore){0}), -EINVAL);
    EQ(onbeat_socket_close((onbeat_socket){0}), -EINVAL);
    EQ(onbeat_file_destroy((onbeat_file){0}), -EINVAL);
    EQ(onbeat_signals_destroy((onbeat_signals){0}), -EINVAL);
    EQ(onbeat_child_destroy((onbeat_child){0}), -EINVAL);
    EQ(onbeat_pool_destroy((onbeat_pool){0}, 0), -EINVAL);
    EQ(onbeat_loop_create(NULL, NULL), -EINVAL);
    EQ(onbeat_spawn_step(loop, NULL, NULL, NULL, NULL, NULL), -EINVAL);
    EQ(onbeat_loop_turn(loop, -1), -EINVAL);
    SAYS("ONBEAT_FOREVER");
    OK(strcmp(onbeat_strerror(-EPIPE), strerror(EPIPE)));
    OK(strcmp(onbeat_strerror(ONBEAT_ESTALE), "Stale handle"));
}

static void a_stale_handle_never_reaches_its_successor(void) {
    onbeat_task old = step(done, NULL), new;
    onbeat_loop gone = loop;
    OK(finish(old));
    new = step(idle, NULL);
    EQ(onbeat_task_cancel(old), ONBEAT_ESTALE);
    EQ(onbeat_loop_turn(loop, 0), 1);
    EQ(onbeat_task_try_join(new, NULL), -EAGAIN);

    OK(onbeat_loop_destroy(loop, 0));
    OK(onbeat_loop_create(NULL, &loop));
    EQ(onbeat_task_try_join(new, NULL), ONBEAT_ESTALE);
    EQ(onbeat_loop_destroy(gone, 0), ONBEAT_ESTALE);
    EQ(onbeat_loop_post(gone, note, "x", NULL, NULL), ONBEAT_ESTALE);
}

static void *misuse(void *task) {
    onbeat_loop own;
    EQ(onbeat_loop_run(loop), ONBEAT_ETHREAD);
    OK(onbeat_loop_create(NULL, &own));
    EQ(onbeat_loop_destroy(loop, 0), ONBEAT_ETHREAD);
    EQ(onbeat_task_cancel(*(onbeat_task *)task), ONBEAT_ETHREAD);
    SAYS("another thread");
    OK(onbeat_loop_destroy(own, 0));
    return NULL;
}

static void another_threads_handle_is_an_error(void) {
    onbeat_task task = step(done, NULL);
    pthread_t thread;
    OK(pthread_create(&thread, NULL, misuse, &task));
    OK(pthread_join(thread, NULL));
    OK(finish(task));
}

STEP(nest) {
    onbeat_loop current;
    OK(onbeat_loop_current(&current));
    OK(memcmp(&current, &loop, sizeof loop));
    EQ(onbeat_loop_run(loop), ONBEAT_ECONTEXT);
    EQ(onbeat_loop_destroy(loop, 0), ONBEAT_ECONTEXT);
    EQ(onbeat_sleep(1), ONBEAT_ECONTEXT);
    EQ(onbeat_step_wait_for(*(onbeat_task *)data, 1), ONBEAT_ECONTEXT);
    return ONBEAT_DONE;
}

static void calls_from_the_wrong_place_are_errors(void) {
    onbeat_task other = step(done, NULL);
    EQ(onbeat_sleep(1), ONBEAT_ECONTEXT);
    SAYS("fiber");
    EQ(onbeat_checkpoint(), ONBEAT_ECONTEXT);
    EQ(onbeat_set_deadline(0), ONBEAT_ECONTEXT);
    EQ(onbeat_step_now(other), ONBEAT_ECONTEXT);
    EQ(onbeat_task_join(other, NULL, 0), ONBEAT_ECONTEXT);
    OK(finish(step(nest, &other)));
}

static void options_of_older_and_newer_headers_work(void) {
    struct {
        onbeat_task_options known;
        int64_t later;
    } newer = {.known = {.size = sizeof newer}};
    size_t *oldest = malloc(sizeof *oldest);
    *oldest = sizeof *oldest;
    OK(onbeat_spawn_step(loop, done, NULL, NULL, (void *)oldest, NULL));
    free(oldest);
    OK(onbeat_spawn_step(loop, done, NULL, NULL, &newer.known, NULL));
    newer.later = 1;
    EQ(onbeat_spawn_step(loop, done, NULL, NULL, &newer.known, NULL), -ENOTSUP);
    newer.known.size = 0;
    EQ(onbeat_spawn_step(loop, done, NULL, NULL, &newer.known, NULL), -EINVAL);
    EQ(onbeat_spawn_step(loop, done, NULL, NULL, OPTIONS(.priority = 9), NULL), -EINVAL);
    EQ(onbeat_loop_task_count(loop), 2);
}

static void data_is_destroyed_once_however_a_task_ends(void) {
    int destroyed = 0;
    EQ(onbeat_spawn_fiber(loop, NULL, &destroyed, count, NULL, NULL), -EINVAL);
    EQ(destroyed, 1);
    OK(onbeat_spawn_step(loop, done, &destroyed, count, OPTIONS(.joinable = 1), NULL));
    OK(onbeat_spawn_step(loop, idle, &destroyed, count, NULL, NULL));
    OK(onbeat_spawn_fiber(loop, sleeper, &destroyed, count, NULL, NULL));
    EQ(onbeat_loop_turn(loop, 0), 3);
    EQ(destroyed, 2);
    OK(onbeat_loop_cancel_all(loop));
    OK(onbeat_loop_run(loop));
    EQ(destroyed, 4);

    OK(onbeat_spawn_fiber(loop, sleeper, &destroyed, count, NULL, NULL));
    OK(onbeat_loop_post(loop, count, &destroyed, NULL, NULL));
    while (destroyed < 5) CHECK(onbeat_loop_turn(loop, PATIENCE) > 0);
    OK(onbeat_spawn_fiber(loop, sleeper, &destroyed, count, NULL, NULL));
    OK(onbeat_loop_post(loop, count, &destroyed, count, NULL));
    OK(onbeat_loop_destroy(loop, 0));
    EQ(destroyed, 8);
    OK(onbeat_loop_create(NULL, &loop));
}

FIBER(clean_up) { return note("c"), onbeat_sleep(ONBEAT_MS(1)); }

FIBER(leave_in_order) {
    EQ(onbeat_sleep(ONBEAT_FOREVER), -ECANCELED);
    EQ(onbeat_yield(), -ECANCELED);
    OK(onbeat_shield(clean_up, NULL));
    note("r");
    return 0;
}

static void shutdown_lets_a_fiber_return(void) {
    OK(onbeat_spawn_fiber(loop, leave_in_order, "d", note, NULL, NULL));
    EQ(onbeat_loop_turn(loop, 0), 1);
    OK(onbeat_loop_destroy(loop, PATIENCE));
    TRACE("crd");
    OK(onbeat_loop_create(NULL, &loop));
}

static void a_turn_returns_though_tasks_spin(void) {
    int calls = 0;
    onbeat_task task = step(spin, &calls);
    EQ(onbeat_loop_turn(loop, ONBEAT_FOREVER), 1);
    EQ(calls, 1);
    CHECK(onbeat_loop_dispatch(loop, BRIEFLY) >= 1);
    OK(onbeat_task_cancel(task));
    EQ(finish(task), -ECANCELED);
    EQ(onbeat_loop_turn(loop, ONBEAT_FOREVER), 0);
}

FIBER(nap) { return onbeat_sleep(ONBEAT_MS(2)); }

static void a_host_can_wait_on_the_descriptor(void) {
    struct pollfd host = {.fd = onbeat_loop_fd(loop), .events = POLLIN};
    onbeat_task task;
    EQ(onbeat_loop_prepare(loop), ONBEAT_FOREVER);
    EQ(poll(&host, 1, 0), 0);
    task = fiber(nap, NULL);
    EQ(poll(&host, 1, 30000), 1);
    EQ(onbeat_loop_prepare(loop), 0);
    while (onbeat_task_try_join(task, NULL) == -EAGAIN) {
        if (onbeat_loop_prepare(loop) > 0) EQ(poll(&host, 1, 30000), 1);
        CHECK(onbeat_loop_dispatch(loop, ONBEAT_MS(1)) >= 0);
    }
}

STEP(wait_for_units) { return onbeat_step_wait_semaphore(task, *(onbeat_semaphore *)data, 1); }

static void a_fixed_capacity_lives_in_the_callers_memory(void) {
    onbeat_loop_options options = {
        .size = sizeof options, .max_tasks = 4, .max_fibers = 1, .stack_size = 64 * 1024};
    onbeat_semaphore never;
    onbeat_timer timer;
    int calls = 0, refused = 0;
    ssize_t bytes = onbeat_loop_footprint(&options);
    char *memory = malloc((size_t)bytes + 1);
    OK(onbeat_loop_destroy(loop, 0));
    options.memory = memory + 1;
    options.memory_size = (size_t)bytes - 1;
    EQ(onbeat_loop_create(&options, &loop), -EINVAL);
    options.memory_size++;
    OK(onbeat_loop_create(&options, &loop));

    OK(onbeat_semaphore_create(0, &never));
    OK(onbeat_timer_create(loop, count, &calls, NULL, NULL, &timer));
    for (int round = 0; round < 3; round++) {
        OK(onbeat_spawn_fiber(loop, sleeper, NULL, NULL, NULL, NULL));
        EQ(onbeat_spawn_fiber(loop, sleeper, &refused, count, NULL, NULL), -ENOMEM);
        SAYS("stacks");
        OK(onbeat_loop_post(loop, count, &calls, NULL, NULL));
        OK(onbeat_timer_start(timer, 0, 0));
        while (calls < 2 * (round + 1)) CHECK(onbeat_loop_turn(loop, PATIENCE) > 0);
        for (int i = 0; i < 3; i++)
            OK(onbeat_spawn_step(loop, wait_for_units, &never, NULL, NULL, NULL));
        EQ(onbeat_spawn_step(loop, idle, &refused, count, NULL, NULL), -ENOMEM);
        EQ(onbeat_timer_start(timer, 0, 0), -ENOMEM);
        EQ(onbeat_loop_turn(loop, 0), 3);
        EQ(onbeat_loop_task_count(loop), 4);
        OK(onbeat_loop_cancel_all(loop));
        OK(onbeat_loop_run(loop));
    }
    EQ(refused, 6);
    fiber(sleeper, NULL);
    OK(onbeat_semaphore_destroy(never));
    OK(onbeat_loop_destroy(loop, 0));
    memset(memory, 0xff, (size_t)bytes + 1);
    free(memory);
    OK(onbeat_loop_create(NULL, &loop));
    OK(finish(fiber(nap, NULL)));
}

FIBER(wait_on_group) { return onbeat_group_join_all(*(onbeat_group *)data, NULL, PATIENCE); }

static void a_fiber_of_another_loop_cannot_keep_a_groups_memory(void) {
    onbeat_loop_options options = {.size = sizeof options, .max_tasks = 2};
    onbeat_loop fixed;
    onbeat_group group;
    options.memory_size = (size_t)onbeat_loop_footprint(&options);
    options.memory = malloc(options.memory_size);
    OK(onbeat_loop_create(&options, &fixed));
    OK(onbeat_group_create(fixed, 0, &group));
    OK(onbeat_spawn_step(fixed, idle, NULL, NULL, OPTIONS(.group = group), NULL));
    onbeat_task waiter = fiber(wait_on_group, &group);
    EQ(onbeat_loop_turn(loop, 0), 1);
    OK(onbeat_loop_destroy(fixed, 0));
    memset(options.memory, 0xff, options.memory_size);
    free(options.memory);
    EQ(finish(waiter), ONBEAT_ECONTEXT);
}

int main(void) {
    RUN(null_handles_and_pointers_are_errors);
    RUN(a_stale_handle_never_reaches_its_successor);
    RUN(another_threads_handle_is_an_error);
    RUN(calls_from_the_wrong_place_are_errors);
    RUN(options_of_older_and_newer_headers_work);
    RUN(data_is_destroyed_once_however_a_task_ends);
    RUN(shutdown_lets_a_fiber_return);
    RUN(a_turn_returns_though_tasks_spin);
    RUN(a_host_can_wait_on_the_descriptor);
    RUN(a_fixed_capacity_lives_in_the_callers_memory);
    RUN(a_fiber_of_another_loop_cannot_keep_a_groups_memory);
}
