/* A fiber produces and a step task consumes, through a ring that two semaphores guard. */
#include "example.h"

enum { PLACES = 4, ITEMS = 10 };

struct ring {
    onbeat_semaphore free, full;
    int items[PLACES], taken, sum;
};

static int produce(void *data) {
    struct ring *ring = data;
    for (int item = 0; item < ITEMS; item++) {
        must(onbeat_semaphore_wait(ring->free, 1, ONBEAT_SECONDS(10)));
        ring->items[item % PLACES] = item * item;
        must(onbeat_semaphore_signal(ring->full, 1));
    }
    return 0;
}

static int consume(onbeat_task task, uint32_t resume_point, void *data) {
    struct ring *ring = data;
    (void)resume_point;
    if (must(onbeat_step_take_units(task))) {
        ring->sum += ring->items[ring->taken++ % PLACES];
        must(onbeat_semaphore_signal(ring->free, 1));
    }
    return ring->taken == ITEMS ? ONBEAT_DONE : onbeat_step_wait_semaphore(task, ring->full, 1);
}

int main(void) {
    struct ring ring = {.sum = 0};
    onbeat_loop loop;
    must(onbeat_loop_create(NULL, &loop));
    must(onbeat_semaphore_create(PLACES, &ring.free));
    must(onbeat_semaphore_create(0, &ring.full));

    must(onbeat_spawn_fiber(loop, produce, &ring, NULL, NULL, NULL));
    must(onbeat_spawn_step(loop, consume, &ring, NULL, NULL, NULL));
    must(onbeat_loop_run(loop));
    printf("%d items add up to %d\n", ring.taken, ring.sum);

    must(onbeat_semaphore_destroy(ring.free));
    must(onbeat_semaphore_destroy(ring.full));
    return must(onbeat_loop_destroy(loop, 0));
}
