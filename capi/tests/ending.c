/* Endings that leave memory behind on purpose, so no leak check applies. */
#include "check.h"

FIBER(stubborn) {
    while (onbeat_sleep(ONBEAT_FOREVER) < 0) {}
    return 0;
}

static void a_fiber_that_never_returns_is_given_up(void) {
    OK(onbeat_spawn_fiber(loop, stubborn, "d", note, NULL, NULL));
    EQ(onbeat_loop_turn(loop, 0), 1);
    EQ(onbeat_loop_destroy(loop, 0), ONBEAT_EABANDONED);
    TRACE("");
    EQ(onbeat_loop_run(loop), ONBEAT_ESTALE);
    OK(onbeat_loop_create(NULL, &loop));
}

static void no_abandoned_fiber_has_its_data_destroyed(void) {
    for (int i = 0; i < 3; i++) OK(onbeat_spawn_fiber(loop, stubborn, "d", note, NULL, NULL));
    EQ(onbeat_loop_turn(loop, 0), 3);
    EQ(onbeat_loop_destroy(loop, 0), ONBEAT_EABANDONED);
    TRACE("");
    OK(onbeat_loop_create(NULL, &loop));
}

static onbeat_semaphore units;

static void use_a_handle_at_exit(void) { OK(onbeat_semaphore_destroy(units)); }

FIBER(a_fiber_can_exit_the_process) {
    OK(onbeat_semaphore_create(0, &units) | atexit(use_a_handle_at_exit));
    exit(0);
}

int main(void) {
    RUN(a_fiber_that_never_returns_is_given_up);
    RUN(no_abandoned_fiber_has_its_data_destroyed);
    RUN_FIBER(a_fiber_can_exit_the_process);
    return 1;
}
