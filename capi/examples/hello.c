/* The smallest program: one step task, called once. */
#include <onbeat.h>
#include <stdio.h>

static int greet(onbeat_task task, uint32_t resume_point, void *data) {
    printf("hello, %s, from step %u at %lld ms\n", (const char *)data, (unsigned)resume_point,
           (long long)onbeat_step_wall_clock_ms(task));
    return ONBEAT_DONE;
}

int main(void) {
    onbeat_loop loop;
    if (onbeat_loop_create(NULL, &loop) < 0) return 1;
    if (onbeat_spawn_step(loop, greet, "world", NULL, NULL, NULL) < 0) return 1;
    return onbeat_loop_run(loop) < 0 || onbeat_loop_destroy(loop, 0) < 0;
}
