/* Fibers, joins, groups and semaphores. */
#include "check.h"

FIBER(sleeper) { return onbeat_sleep(ONBEAT_FOREVER); }
FIBER(answer) { return *(int *)data; }
FIBER(joiner) { return onbeat_task_join(*(onbeat_task *)data, NULL, PATIENCE); }

FIBER(take_turns) {
    for (int i = 0; i < 3; i++) note(data), OK(onbeat_yield());
    return 0;
}

FIBER(fibers_take_turns) {
    onbeat_task first = fiber(take_turns, "a"), second = fiber(take_turns, "b");
    OK(join(first) | join(second));
    TRACE("ababab");
    return 0;
}

FIBER(nap) {
    int64_t due = onbeat_now() + ONBEAT_MS(1);
    OK(onbeat_sleep_until(due));
    CHECK(onbeat_now() >= due);
    note("u");
    return 0;
}

FIBER(a_checkpoint_lets_urgent_work_in) {
    OK(onbeat_spawn_fiber(loop, nap, NULL, NULL, OPTIONS(.priority = ONBEAT_PRIORITY_HIGH), NULL));
    while (!*trace) OK(onbeat_checkpoint());
    return 0;
}

FIBER(a_join_that_times_out_can_be_repeated) {
    onbeat_task task = fiber(sleeper, NULL), other, detached;
    EQ(onbeat_task_join(task, NULL, BRIEFLY), -ETIMEDOUT);
    other = fiber(joiner, &task);
    OK(onbeat_yield());
    EQ(onbeat_task_join(task, NULL, 0), -EBUSY);
    OK(onbeat_task_cancel(other));
    EQ(join(other), -ECANCELED);
    OK(onbeat_task_cancel(task));
    EQ(join(task), -ECANCELED);
    EQ(onbeat_task_join(task, NULL, 0), ONBEAT_ESTALE);

    EQ(join(fiber(answer, &(int){42})), 42);
    task = fiber(joiner, &task);
    OK(onbeat_yield());
    EQ(join(task), -EDEADLK);

    detached = fiber(take_turns, "");
    OK(onbeat_task_detach(detached));
    EQ(onbeat_task_try_join(detached, NULL), -EINVAL);
    while (onbeat_task_priority(detached) > 0) OK(onbeat_yield());
    EQ(onbeat_task_detach(detached), ONBEAT_ESTALE);
    return 0;
}

FIBER(wait_twice) {
    EQ(onbeat_sleep(ONBEAT_FOREVER), -ETIMEDOUT);
    EQ(onbeat_yield(), -ETIMEDOUT);
    return onbeat_shield(nap, NULL) + 7;
}

FIBER(a_deadline_covers_every_wait_inside_it) {
    EQ(onbeat_with_deadline(onbeat_now() + BRIEFLY, wait_twice, NULL), 7);
    OK(onbeat_with_deadline(ONBEAT_FOREVER, nap, NULL));
    return onbeat_sleep(0);
}

FIBER(a_group_is_bounded_joined_and_cancelled) {
    onbeat_group group;
    int result, one = 1, zero = 0;
    OK(onbeat_group_create(loop, 2, &group));
    onbeat_task_options *member = OPTIONS(.group = group);
    OK(onbeat_group_join_next(group, &result, 0));
    OK(onbeat_spawn_fiber(loop, sleeper, NULL, NULL, member, NULL));
    OK(onbeat_spawn_fiber(loop, answer, &one, NULL, member, NULL));
    EQ(onbeat_spawn_fiber(loop, sleeper, "x", note, member, NULL), -EAGAIN);
    EQ(onbeat_group_join_next(group, &result, PATIENCE), 1);
    EQ(result, 1);
    OK(onbeat_spawn_fiber(loop, answer, &zero, NULL, member, NULL));
    OK(onbeat_group_wait_room(group, PATIENCE));
    EQ(onbeat_group_join_all(group, &result, BRIEFLY), -ETIMEDOUT);
    OK(onbeat_group_cancel(group));
    OK(onbeat_group_join_all(group, &result, PATIENCE));
    EQ(result, -ECANCELED);
    TRACE("x");
    return onbeat_group_destroy(group);
}

FIBER(add_a_sibling) {
    return onbeat_spawn_fiber(loop, nap, NULL, NULL, OPTIONS(.group = *(onbeat_group *)data), NULL);
}

FIBER(parent) {
    onbeat_group group;
    OK(onbeat_group_create(loop, 0, &group));
    OK(onbeat_spawn_fiber(loop, add_a_sibling, &group, NULL, OPTIONS(.group = group), NULL));
    OK(onbeat_group_join_all(group, NULL, PATIENCE));
    OK(onbeat_spawn_fiber(loop, sleeper, "c", note, OPTIONS(.group = group), NULL));
    OK(onbeat_yield());
    return onbeat_group_destroy(group);
}

FIBER(a_parent_ends_after_its_group) {
    OK(join(fiber(parent, NULL)));
    TRACE("uc");
    return 0;
}

static onbeat_semaphore units;

FIBER(take_one) {
    int result = onbeat_semaphore_wait(units, 1, PATIENCE);
    return note(data), result;
}

FIBER(a_semaphore_serves_the_most_urgent_first) {
    onbeat_task normal, urgent;
    OK(onbeat_semaphore_create(1, &units));
    EQ(onbeat_semaphore_wait(units, 2, BRIEFLY), -ETIMEDOUT);
    EQ(onbeat_semaphore_signal(units, SIZE_MAX), -EOVERFLOW);
    OK(onbeat_semaphore_try_wait(units, 1));
    EQ(onbeat_semaphore_try_wait(units, 1), -EAGAIN);

    normal = fiber(take_one, "n");
    OK(onbeat_yield());
    urgent = fiber(take_one, "u");
    OK(onbeat_task_set_priority(urgent, ONBEAT_PRIORITY_HIGH));
    OK(onbeat_yield());
    OK(onbeat_semaphore_signal(units, 1));
    OK(join(urgent));
    OK(onbeat_semaphore_destroy(units));
    EQ(join(normal), ONBEAT_ESTALE);
    TRACE("un");
    return 0;
}

FIBER(destroying_a_semaphore_ends_the_waits_that_are_left) {
    char *names[] = {"a", "b", "c", "d", "e"};
    onbeat_task waiters[5];
    OK(onbeat_semaphore_create(0, &units));
    for (int i = 0; i < 5; i++) waiters[i] = fiber(take_one, names[i]);
    OK(onbeat_yield());
    for (int i = 0; i < 5; i += 2) {
        OK(onbeat_task_cancel(waiters[i]));
        EQ(join(waiters[i]), -ECANCELED);
    }
    OK(onbeat_semaphore_destroy(units));
    for (int i = 1; i < 5; i += 2) EQ(join(waiters[i]), ONBEAT_ESTALE);
    TRACE("acebd");
    return 0;
}

int main(void) {
    RUN_FIBER(fibers_take_turns);
    RUN_FIBER(a_checkpoint_lets_urgent_work_in);
    RUN_FIBER(a_join_that_times_out_can_be_repeated);
    RUN_FIBER(a_deadline_covers_every_wait_inside_it);
    RUN_FIBER(a_group_is_bounded_joined_and_cancelled);
    RUN_FIBER(a_parent_ends_after_its_group);
    RUN_FIBER(a_semaphore_serves_the_most_urgent_first);
    RUN_FIBER(destroying_a_semaphore_ends_the_waits_that_are_left);
}
