/* onbeat, called from C. */
#include "subject.h"

#include <onbeat.h>

static onbeat_loop the_loop(void) {
    static onbeat_loop loop;
    static int exists;
    if (!exists++) MUST(onbeat_loop_create(NULL, &loop));
    return loop;
}

static int step_turns(onbeat_task task, uint32_t point, void *left) {
    (void)task, (void)point;
    return --*(uint32_t *)left ? ONBEAT_YIELD : ONBEAT_DONE;
}

static int fiber_turns(void *left) {
    for (uint32_t turn = *(uint32_t *)left; turn > 0; turn--) MUST(onbeat_yield());
    return 0;
}

static void dispatch(uint32_t tasks, uint32_t turns, int as_fibers) {
    uint32_t left[tasks];
    for (uint32_t i = 0; i < tasks; i++) {
        left[i] = turns;
        MUST(as_fibers ? onbeat_spawn_fiber(the_loop(), fiber_turns, &left[i], NULL, NULL, NULL)
                       : onbeat_spawn_step(the_loop(), step_turns, &left[i], NULL, NULL, NULL));
    }
    MUST(onbeat_loop_run(the_loop()));
}

void steps_dispatch(uint32_t tasks, uint32_t turns) { dispatch(tasks, turns, 0); }
void fibers_dispatch(uint32_t tasks, uint32_t turns) { dispatch(tasks, turns, 1); }

static void never(void *data) { (void)data, abort(); }

static onbeat_timer *timers;
static uint32_t live;

static int restart_all(onbeat_task task, uint32_t point, void *data) {
    (void)task, (void)point, (void)data;
    for (uint32_t i = 0; i < live; i++) {
        MUST(onbeat_timer_stop(timers[i]));
        MUST(onbeat_timer_start(timers[i], ONBEAT_MS(far_off_ms(i)), 0));
    }
    return ONBEAT_YIELD;
}

/* Each turn includes any timer work that the previous turn deferred to the loop. */
void timers_restart(uint32_t count) {
    if (!timers) {
        timers = calloc(live = count, sizeof *timers);
        for (uint32_t i = 0; i < count; i++)
            MUST(onbeat_timer_create(the_loop(), never, NULL, NULL, NULL, &timers[i]));
        MUST(onbeat_spawn_step(the_loop(), restart_all, NULL, NULL, NULL, NULL));
    }
    MUST(onbeat_loop_turn(the_loop(), 0));
}

void semaphore_cycle(uint32_t count) {
    onbeat_semaphore semaphore;
    MUST(onbeat_semaphore_create(0, &semaphore));
    for (uint32_t i = 0; i < count; i++) {
        MUST(onbeat_semaphore_signal(semaphore, 1));
        MUST(onbeat_semaphore_try_wait(semaphore, 1));
    }
    MUST(onbeat_semaphore_destroy(semaphore));
}

struct connection {
    onbeat_socket socket;
    int fd;
    size_t size, sent, received;
    char buffer[];
};

static int step_echo(onbeat_task task, uint32_t point, void *data) {
    struct connection *it = data;
    (void)point;
    for (;;) {
        int reading = it->sent == it->received;
        ssize_t count = reading
            ? onbeat_try_recv(it->socket, it->buffer, it->size)
            : onbeat_try_send(it->socket, it->buffer + it->sent, it->received - it->sent);
        if (count == -EAGAIN)
            return (reading ? onbeat_step_wait_readable : onbeat_step_wait_writable)(task, it->fd);
        MUST(count);
        if (count == 0) return ONBEAT_DONE;
        if (reading) it->sent = 0, it->received = (size_t)count;
        else it->sent += (size_t)count;
        /* As in libuv, a short read means that the socket is drained. */
        if (it->sent == it->received && it->received < it->size)
            return onbeat_step_wait_readable(task, it->fd);
    }
}

static int fiber_echo(void *data) {
    struct connection *it = data;
    for (;;) {
        ssize_t count = onbeat_recv(it->socket, it->buffer, it->size, ONBEAT_FOREVER);
        MUST(count);
        if (count == 0) return 0;
        MUST(onbeat_send_all(it->socket, it->buffer, (size_t)count, NULL, ONBEAT_FOREVER));
    }
}

static int load(onbeat_task task, uint32_t point, void *data) {
    (void)task, (void)point, (void)data;
    compute_one_turn();
    return ONBEAT_YIELD;
}

static void serve(const int *fds, size_t count, size_t size, int loaded, int as_fibers) {
    onbeat_task_options options = {.size = sizeof options};
    onbeat_loop loop = the_loop();
    if (loaded) options.priority = ONBEAT_PRIORITY_HIGH;
    for (size_t i = 0; i < count; i++) {
        struct connection *it = malloc(sizeof *it + size);
        *it = (struct connection){.fd = fds[i], .size = size};
        MUST(onbeat_socket_adopt(fds[i], &it->socket));
        MUST(as_fibers ? onbeat_spawn_fiber(loop, fiber_echo, it, free, &options, NULL)
                       : onbeat_spawn_step(loop, step_echo, it, free, &options, NULL));
    }
    for (int i = 0; loaded && i < LOAD_TASKS; i++)
        MUST(onbeat_spawn_step(loop, load, NULL, NULL, NULL, NULL));
    MUST(onbeat_loop_run(loop));
}

void steps_serve(const int *fds, size_t count, size_t size, int loaded) {
    serve(fds, count, size, loaded, 0);
}

void fibers_serve(const int *fds, size_t count, size_t size, int loaded) {
    serve(fds, count, size, loaded, 1);
}
