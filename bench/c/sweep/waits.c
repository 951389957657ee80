/* Semaphores and timers. */
#include "trial.h"

static onbeat_semaphore shared;

WORKLOAD(semaphore_try) {
    onbeat_semaphore all[size];
    EACH(i, size) MUST(onbeat_semaphore_create(0, &all[i]));
    start_watch();
    EACH(turn, turns) EACH(i, size) {
        MUST(onbeat_semaphore_signal(all[i], 1));
        done += onbeat_semaphore_try_wait(all[i], 1) == 0;
    }
    double nanos = each(turns * size);
    EACH(i, size) MUST(onbeat_semaphore_destroy(all[i]));
    return nanos;
}

static int fiber_hands_off(void *data) {
    EACH(turn, turns) {
        MUST(onbeat_semaphore_wait(shared, 1, ONBEAT_FOREVER));
        MUST(onbeat_yield());
        MUST(onbeat_semaphore_signal(shared, 1));
        count_once(data);
    }
    return 0;
}

/* The resume point counts acquires and releases, so it is odd while the permit is held. */
static int step_hands_off(onbeat_task task, uint32_t point, void *data) {
    if (point % 2 == 1) {
        MUST(onbeat_semaphore_signal(shared, 1));
        count_once(data);
        if (point + 1 == 2 * turns) return ONBEAT_DONE;
        MUST(onbeat_step_resume_at(task, point + 1));
    } else if (onbeat_step_take_units(task) == 1) {
        return MUST(onbeat_step_resume_at(task, point + 1)), ONBEAT_YIELD;
    }
    return onbeat_step_wait_semaphore(task, shared, 1);
}

WORKLOAD(semaphore_hand_off) {
    MUST(onbeat_semaphore_create(1, &shared));
    EACH(i, size) spawn(fiber_hands_off, step_hands_off, NULL, PLAIN);
    double nanos = finish(size * turns);
    return MUST(onbeat_semaphore_destroy(shared)), nanos;
}

static int fiber_waits(void *semaphore) {
    return onbeat_semaphore_wait(*(onbeat_semaphore *)semaphore, 1, ONBEAT_FOREVER);
}

static int step_waits(onbeat_task task, uint32_t point, void *semaphore) {
    if (point == 1) return onbeat_step_take_units(task) - 1;
    MUST(onbeat_step_resume_at(task, 1));
    return onbeat_step_wait_semaphore(task, *(onbeat_semaphore *)semaphore, 1);
}

enum wait_end { CANCEL_OLDEST, CANCEL_NEWEST, CANCEL_SHUFFLED, RELEASE, DESTROY_EACH };

static double waiters(enum wait_end wait_end) {
    /* A prime, so that its multiples visit every task. */
    const size_t stride = wait_end == CANCEL_SHUFFLED ? 7919 : wait_end == CANCEL_NEWEST ? size - 1 : 1;
    const size_t count = wait_end == DESTROY_EACH ? size : 1;
    onbeat_semaphore semaphores[count];
    onbeat_task tasks[size];
    EACH(i, count) MUST(onbeat_semaphore_create(0, &semaphores[i]));
    const onbeat_task_options joinable = {.joinable = 1};
    EACH(i, size) tasks[i] = spawn(fiber_waits, step_waits, &semaphores[i % count], joinable);
    start_watch();
    run_until_idle();
    CHECK(onbeat_loop_task_count(loop) == (int)size);
    if (wait_end == RELEASE) MUST(onbeat_semaphore_signal(semaphores[0], size));
    else if (wait_end == DESTROY_EACH) EACH(i, size) MUST(onbeat_semaphore_destroy(semaphores[i]));
    else EACH(i, size) MUST(onbeat_task_cancel(tasks[(i + 1) * stride % size]));
    MUST(onbeat_loop_run(loop));
    EACH(i, size) {
        int result;
        MUST(onbeat_task_try_join(tasks[i], &result));
        done += (result == 0) == (wait_end == RELEASE);
    }
    if (wait_end != DESTROY_EACH) MUST(onbeat_semaphore_destroy(semaphores[0]));
    return each(size);
}

WORKLOAD(semaphore_release) { return waiters(RELEASE); }
WORKLOAD(semaphore_destroy) { return waiters(DESTROY_EACH); }
WORKLOAD(cancel_oldest) { return waiters(CANCEL_OLDEST); }
WORKLOAD(cancel_newest) { return waiters(CANCEL_NEWEST); }
WORKLOAD(cancel_shuffled) { return waiters(CANCEL_SHUFFLED); }

/* A pseudo-random duration below a second, which depends only on the index. */
static int64_t scattered(size_t index) { return (int64_t)(index * 618033989 % 1000000000); }

static void never(void *data) { (void)data, CHECK(false); }

static void start_timers(onbeat_timer *timers) {
    EACH(i, size) {
        MUST(onbeat_timer_create(loop, never, NULL, NULL, NULL, &timers[i]));
        MUST(onbeat_timer_start(timers[i], HOUR + scattered(i), 0));
    }
    run_until_idle();
    CHECK(onbeat_loop_task_count(loop) == (int)size);
}

static void destroy_timers(onbeat_timer *timers) {
    EACH(i, size) MUST(onbeat_timer_destroy(timers[i]));
    MUST(onbeat_loop_run(loop));
}

WORKLOAD(timer_create) {
    onbeat_timer timers[size];
    start_watch();
    start_timers(timers);
    destroy_timers(timers);
    return done = size, each(size);
}

WORKLOAD(timer_restart) {
    onbeat_timer timers[size];
    start_timers(timers);
    start_watch();
    EACH(i, MANY) done += onbeat_timer_start(timers[i % size], HOUR + scattered(i), 0) == 0;
    double nanos = each(MANY);
    return destroy_timers(timers), nanos;
}

/* C has no virtual clock. The times lie close together, so that the thread seldom sleeps. */
static int64_t first_due;

static int64_t due(void *index) { return first_due + scattered((size_t)index) / 10000; }

static int fiber_sleeps(void *index) {
    MUST(onbeat_sleep_until(due(index)));
    return count_once(index);
}

static int step_sleeps(onbeat_task task, uint32_t point, void *index) {
    (void)point;
    if (onbeat_step_timed_out(task) == 1) return count_once(index);
    return onbeat_step_wait_until(task, due(index));
}

WORKLOAD(sleep) {
    EACH(i, size) spawn(fiber_sleeps, step_sleeps, (void *)i, PLAIN);
    first_due = onbeat_now() + ONBEAT_US(size);
    return finish(size);
}
