/* Sockets, descriptors, files and signals. */
#include "trial.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#define FOREVER ONBEAT_FOREVER

static char buffer[1 << 16];
static onbeat_socket near, far;

static void make_pair(int ends[2]) { MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends)); }

static int fiber_stream(void *data) {
    EACH(i, FEW) {
        MUST(onbeat_send_all(far, buffer, size, NULL, FOREVER));
        done += onbeat_recv(near, buffer, size, FOREVER) == (ssize_t)size;
    }
    return (void)data, 0;
}

static int step_stream(onbeat_task task, uint32_t point, void *data) {
    (void)task, (void)point, (void)data;
    CHECK(onbeat_try_send(far, buffer, size) == (ssize_t)size);
    CHECK(onbeat_try_recv(near, buffer, size) == (ssize_t)size);
    return ++done == FEW ? ONBEAT_DONE : ONBEAT_YIELD;
}

static double finish_and_close(void) {
    double nanos = finish(FEW);
    return MUST(onbeat_socket_close(near)), MUST(onbeat_socket_close(far)), nanos;
}

WORKLOAD(stream) {
    int ends[2];
    make_pair(ends);
    MUST(onbeat_socket_adopt(ends[0], &near));
    MUST(onbeat_socket_adopt(ends[1], &far));
    spawn(fiber_stream, step_stream, NULL, PLAIN);
    return finish_and_close();
}

static onbeat_address loopback(void) {
    onbeat_address address;
    return MUST(onbeat_address_parse("127.0.0.1:0", &address)), address;
}

static int fiber_datagrams(void *to) {
    onbeat_address from;
    EACH(i, FEW) {
        MUST(onbeat_send_to(far, buffer, size, to, FOREVER));
        done += onbeat_recv_from(near, buffer, size, &from, NULL, FOREVER) == (ssize_t)size;
    }
    return 0;
}

WORKLOAD(datagram) {
    onbeat_address address = loopback();
    MUST(onbeat_bind(&address, &near));
    MUST(onbeat_bind(&address, &far));
    MUST(onbeat_socket_address(near, &address));
    spawn(fiber_datagrams, NULL, &address, PLAIN);
    return finish_and_close();
}

static int connections(void *nanos) {
    const struct linger reset = {.l_onoff = 1};
    onbeat_address address = loopback();
    onbeat_socket listener, open[2 * size];
    MUST(onbeat_listen(&address, NULL, &listener));
    MUST(onbeat_socket_address(listener, &address));
    start_watch();
    EACH(i, size) {
        MUST(onbeat_connect(&address, &open[2 * i], FOREVER));
        done += onbeat_accept(listener, &open[2 * i + 1], NULL, FOREVER) == 0;
    }
    *(double *)nanos = each(size);
    EACH(i, 2 * size) {
        MUST(setsockopt(onbeat_socket_fd(open[i]), SOL_SOCKET, SO_LINGER, &reset, sizeof reset));
        MUST(onbeat_socket_close(open[i]));
    }
    return onbeat_socket_close(listener);
}

WORKLOAD(connect) {
    double nanos;
    spawn(connections, NULL, &nanos, PLAIN);
    return finish(size), nanos;
}

enum { READY_WAITS = 2000 };

static int fiber_ready(void *fd) {
    EACH(i, READY_WAITS / size) done += onbeat_wait_writable(*(int *)fd, FOREVER) == 0;
    return 0;
}

static int step_ready(onbeat_task task, uint32_t point, void *fd) {
    done += point > 0;
    if (point == READY_WAITS / size) return ONBEAT_DONE;
    MUST(onbeat_step_resume_at(task, point + 1));
    return onbeat_step_wait_writable(task, *(int *)fd);
}

static void close_pairs(int (*pairs)[2]) { EACH(i, size) close(pairs[i][0]), close(pairs[i][1]); }

WORKLOAD(ready) {
    int pairs[size][2];
    EACH(i, size) make_pair(pairs[i]), spawn(fiber_ready, step_ready, pairs[i], PLAIN);
    double nanos = finish(READY_WAITS / size * size);
    return close_pairs(pairs), nanos;
}

static void read_ready(const struct pollfd *fds) {
    EACH(i, size) if (fds[i].revents) done += read(fds[i].fd, buffer, 1) == 1;
}

static int fiber_polls(void *fds) {
    while (onbeat_poll(fds, size, FOREVER) > 0) read_ready(fds);
    return 0;
}

static int step_polls(onbeat_task task, uint32_t point, void *fds) {
    MUST(onbeat_step_ready(task, fds, size));
    return (void)point, read_ready(fds), onbeat_step_wait_any(task, fds, size);
}

WORKLOAD(one_of_many) {
    enum { EVENTS = 19 };
    int pairs[size][2];
    struct pollfd fds[size];
    EACH(i, size) make_pair(pairs[i]);
    EACH(i, size) fds[i] = (struct pollfd){.fd = pairs[i][0], .events = POLLIN};
    onbeat_task task = spawn(fiber_polls, step_polls, fds, PLAIN);
    run_until_idle();
    start_watch();
    EACH(i, EVENTS) MUST(write(pairs[i % size][1], "x", 1)), run_until_idle();
    double nanos = each(EVENTS);
    MUST(onbeat_task_cancel(task));
    MUST(onbeat_loop_run(loop));
    return close_pairs(pairs), nanos;
}

enum { CALLS = 40 };

static bool writes;

static int file_calls(void *nanos) {
    onbeat_file file;
    FILE *stream = tmpfile();
    CHECK(stream && size <= sizeof buffer);
    MUST(onbeat_file_adopt(dup(fileno(stream)), &file, FOREVER));
    MUST(onbeat_file_write_all(file, buffer, size, 0, NULL, FOREVER));
    start_watch();
    EACH(i, CALLS) {
        done += (ssize_t)size == (writes ? onbeat_file_write(file, buffer, size, 0, FOREVER)
                                         : onbeat_file_read(file, buffer, size, 0, FOREVER));
    }
    *(double *)nanos = each(CALLS);
    return fclose(stream), onbeat_file_close(file, FOREVER);
}

static double file_use(void) {
    double nanos;
    spawn(file_calls, NULL, &nanos, PLAIN);
    return finish(CALLS), nanos;
}

WORKLOAD(file_read) { return file_use(); }
WORKLOAD(file_write) { return writes = true, file_use(); }

static int deliveries(void *nanos) {
    const int number = SIGUSR1;
    onbeat_signals listeners[size];
    EACH(i, size) MUST(onbeat_signals_create(&number, 1, &listeners[i]));
    start_watch();
    EACH(round, 10) {
        MUST(kill(getpid(), number));
        EACH(i, size) done += onbeat_signals_wait(listeners[i], NULL, FOREVER) == number;
    }
    *(double *)nanos = each(10 * size);
    EACH(i, size) MUST(onbeat_signals_destroy(listeners[i]));
    return 0;
}

WORKLOAD(signal) {
    double nanos;
    spawn(deliveries, NULL, &nanos, PLAIN);
    return finish(10 * size), nanos;
}
