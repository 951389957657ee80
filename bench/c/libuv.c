/* libuv, with no allocation for a request, and a direct write wherever that is enough. */
#include "subject.h"

#include <uv.h>

struct idler {
    uv_idle_t idle;
    uint32_t left;
};

static void take_turn(uv_idle_t *idle) {
    if (--((struct idler *)idle)->left == 0) uv_close((uv_handle_t *)idle, NULL);
}

void libuv_dispatch(uint32_t tasks, uint32_t turns) {
    struct idler idlers[tasks];
    for (uint32_t i = 0; i < tasks; i++) {
        idlers[i].left = turns;
        MUST(uv_idle_init(uv_default_loop(), &idlers[i].idle));
        MUST(uv_idle_start(&idlers[i].idle, take_turn));
    }
    MUST(uv_run(uv_default_loop(), UV_RUN_DEFAULT));
}

static void never(uv_timer_t *timer) { (void)timer, abort(); }

static uv_timer_t *timers;
static uint32_t live;

static void restart_all(uv_idle_t *idle) {
    (void)idle;
    for (uint32_t i = 0; i < live; i++) {
        MUST(uv_timer_stop(&timers[i]));
        MUST(uv_timer_start(&timers[i], never, (uint64_t)far_off_ms(i), 0));
    }
}

void libuv_restart(uint32_t count) {
    static uv_idle_t idle;
    if (!timers) {
        timers = calloc(live = count, sizeof *timers);
        for (uint32_t i = 0; i < count; i++) MUST(uv_timer_init(uv_default_loop(), &timers[i]));
        MUST(uv_idle_init(uv_default_loop(), &idle));
        MUST(uv_idle_start(&idle, restart_all));
    }
    MUST(uv_run(uv_default_loop(), UV_RUN_NOWAIT));
}

struct connection {
    uv_tcp_t tcp;
    uv_write_t write;
    size_t size;
    char buffer[];
};

static void provide_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    struct connection *it = (struct connection *)handle;
    (void)suggested;
    *buffer = uv_buf_init(it->buffer, (unsigned)it->size);
}

static void echo(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer);

static void read_on(uv_write_t *write, int status) {
    MUST(status);
    MUST(uv_read_start(write->handle, provide_buffer, echo));
}

static void echo(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer) {
    if (count == 0) return;
    MUST(count);
    uv_buf_t reply = uv_buf_init(buffer->base, (unsigned)count);
    int sent = uv_try_write(stream, &reply, 1);
    if (sent == count) return;
    if (sent == UV_EAGAIN) sent = 0;
    MUST(sent);
    reply = uv_buf_init(buffer->base + sent, (unsigned)(count - sent));
    MUST(uv_read_stop(stream));
    MUST(uv_write(&((struct connection *)stream)->write, stream, &reply, 1, read_on));
}

static void load(uv_idle_t *idle) { (void)idle, compute_one_turn(); }

void libuv_serve(const int *fds, size_t count, size_t size, int loaded) {
    static uv_idle_t idle[LOAD_TASKS];
    for (size_t i = 0; i < count; i++) {
        struct connection *it = malloc(sizeof *it + size);
        it->size = size;
        MUST(uv_tcp_init(uv_default_loop(), &it->tcp));
        MUST(uv_tcp_open(&it->tcp, fds[i]));
        MUST(uv_read_start((uv_stream_t *)&it->tcp, provide_buffer, echo));
    }
    for (int i = 0; loaded && i < LOAD_TASKS; i++) {
        MUST(uv_idle_init(uv_default_loop(), &idle[i]));
        MUST(uv_idle_start(&idle[i], load));
    }
    MUST(uv_run(uv_default_loop(), UV_RUN_DEFAULT));
}
