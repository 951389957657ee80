/* What must work on Windows too. It uses nothing of the system but sockets and files. */
#include <onbeat.h>

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE ONBEAT_SECONDS(120)
#define EQ(actual, expected) check_equal((actual), (expected), #actual, __LINE__)
#define OK(call) EQ(call, 0)

static void check_equal(int64_t actual, int64_t expected, const char *what, int line) {
    if (actual == expected) return;
    fprintf(stderr, "line %d: %s is %d, not %d (%s)\n", line, what, (int)actual, (int)expected,
            onbeat_last_error());
    exit(1);
}

static onbeat_loop loop;

static onbeat_address any_port(void) {
    onbeat_address address;
    OK(onbeat_address_parse("127.0.0.1:0", &address));
    return address;
}

static int echo_step(onbeat_task task, uint32_t point, void *data) {
    onbeat_socket socket = *(onbeat_socket *)data;
    char bytes[4];
    ssize_t count = onbeat_try_recv(socket, bytes, sizeof bytes);
    (void)point;
    if (count == -EAGAIN) return onbeat_step_wait_readable(task, onbeat_socket_fd(socket));
    if (count > 0) EQ(onbeat_try_send(socket, bytes, count), count);
    return count > 0 ? ONBEAT_YIELD : (int)count;
}

static int streams(void *unused) {
    onbeat_address address = any_port();
    onbeat_socket listener, other, client, server;
    onbeat_task echo;
    onbeat_task_options joinable = {.size = sizeof joinable, .joinable = 1};
    struct pollfd entry = {0};
    char bytes[10];
    int result;
    (void)unused;
    OK(onbeat_listen(&address, NULL, &listener));
    OK(onbeat_socket_address(listener, &address));
    EQ(onbeat_listen(&address, NULL, &other), -EADDRINUSE);
    OK(onbeat_socket_adopt(onbeat_socket_release(listener), &listener));
    OK(onbeat_connect(&address, &client, PATIENCE));
    OK(onbeat_accept(listener, &server, NULL, PATIENCE));
    OK(onbeat_spawn_step(loop, echo_step, &server, NULL, &joinable, &echo));

    entry.fd = onbeat_socket_fd(client);
    entry.events = POLLIN;
    EQ(onbeat_poll(&entry, 1, ONBEAT_MS(1)), -ETIMEDOUT);
    OK(onbeat_send_all(client, "0123456789", 10, NULL, PATIENCE));
    EQ(onbeat_poll(&entry, 1, PATIENCE), 1);
    OK(onbeat_recv_exact(client, bytes, 10, NULL, PATIENCE));
    OK(memcmp(bytes, "0123456789", 10));
    OK(onbeat_socket_shutdown(client, 1));
    OK(onbeat_task_join(echo, &result, PATIENCE));
    OK(result);

    OK(onbeat_socket_close(server) | onbeat_socket_close(client) | onbeat_socket_close(listener));
    EQ(onbeat_connect(&address, &client, PATIENCE), -ECONNREFUSED);
    EQ(onbeat_socket_adopt(-1, &client), -EBADF);
    return 0;
}

static int datagrams(void *unused) {
    onbeat_address address = any_port();
    onbeat_socket socket;
    char bytes[2];
    int truncated;
    (void)unused;
    OK(onbeat_bind(&address, &socket));
    OK(onbeat_socket_address(socket, &address));
    EQ(onbeat_send_to(socket, "long", 4, &address, PATIENCE), 4);
    EQ(onbeat_recv_from(socket, bytes, 2, NULL, &truncated, PATIENCE), 2);
    EQ(truncated, 1);
    return onbeat_socket_close(socket);
}

static int files(void *unused) {
    const int create = O_RDWR | O_CREAT | O_EXCL;
    onbeat_file file, other;
    char bytes[4];
    (void)unused;
    remove("portable.tmp");
    EQ(onbeat_file_open("portable.tmp", O_RDONLY, 0, &file, PATIENCE), -ENOENT);
    OK(onbeat_file_open("portable.tmp", create, 0600, &file, PATIENCE));
    EQ(onbeat_file_open("portable.tmp", create, 0600, &other, PATIENCE), -EEXIST);
    EQ(onbeat_file_write(file, "data", 4, 0, PATIENCE), 4);
    OK(onbeat_file_close(file, PATIENCE));
    OK(onbeat_file_adopt(open("portable.tmp", O_RDONLY), &file, PATIENCE));
    EQ(onbeat_file_read(file, bytes, 4, 1, PATIENCE), 3);
    OK(memcmp(bytes, "ata", 3));
    OK(onbeat_file_close(file, PATIENCE));
    return remove("portable.tmp");
}

static int signals(void *unused) {
    const int interrupt = SIGINT;
    onbeat_signals listener;
    (void)unused;
    OK(onbeat_signals_create(&interrupt, 1, &listener));
    EQ(onbeat_signals_wait(listener, NULL, ONBEAT_MS(1)), -ETIMEDOUT);
    return onbeat_signals_destroy(listener);
}

static void raise_flag(void *flag) { __atomic_store_n((int *)flag, 1, __ATOMIC_SEQ_CST); }

/* A host that makes a turn only when it is told to. */
int main(void) {
    static int told;
    onbeat_work_fn tests[] = {streams, datagrams, files, signals};
    onbeat_task_options joinable = {.size = sizeof joinable, .joinable = 1};
    OK(onbeat_loop_create(NULL, &loop));
    OK(onbeat_loop_set_wake(loop, raise_flag, &told, NULL));
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
        onbeat_task task;
        int result;
        OK(onbeat_spawn_fiber(loop, tests[i], NULL, NULL, &joinable, &task));
        while (onbeat_task_try_join(task, &result) == -EAGAIN) {
            if (onbeat_loop_prepare(loop) != 0)
                while (!__atomic_exchange_n(&told, 0, __ATOMIC_SEQ_CST)) {}
            EQ(onbeat_loop_dispatch(loop, ONBEAT_MS(1)) >= 0, 1);
        }
        OK(result);
    }
    OK(onbeat_loop_destroy(loop, 0));
    puts("passed");
    return 0;
}
