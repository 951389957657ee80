/* An echo server with a fiber for each connection. SIGINT or SIGTERM ends it. */
#include "example.h"

#include <signal.h>

#define IDLE_LIMIT ONBEAT_SECONDS(60)

struct server {
    onbeat_loop loop;
    onbeat_socket listener;
    onbeat_signals signals;
};

static void close_client(void *socket) {
    onbeat_socket_close(*(onbeat_socket *)socket);
    free(socket);
}

static int echo(void *data) {
    onbeat_socket socket = *(onbeat_socket *)data;
    char buffer[4096];
    ssize_t count;
    while ((count = onbeat_recv(socket, buffer, sizeof buffer, IDLE_LIMIT)) > 0) {
        int result = onbeat_send_all(socket, buffer, (size_t)count, NULL, IDLE_LIMIT);
        if (result < 0) return result;
    }
    return (int)count;
}

static int serve(void *data) {
    struct server *server = data;
    onbeat_socket socket, *client;
    int result;
    while ((result = onbeat_accept(server->listener, &socket, NULL, ONBEAT_FOREVER)) != -ECANCELED) {
        if (result < 0) continue;
        if (!(client = malloc(sizeof *client))) abort();
        *client = socket;
        /* If the spawn fails, close_client is called all the same. */
        onbeat_spawn_fiber(server->loop, echo, client, close_client, NULL, NULL);
    }
    return 0;
}

static int end_at_signal(void *data) {
    struct server *server = data;
    must(onbeat_signals_wait(server->signals, NULL, ONBEAT_FOREVER));
    return onbeat_loop_cancel_all(server->loop);
}

int main(int argc, char **argv) {
    const int endings[] = {SIGINT, SIGTERM};
    onbeat_task_options urgent = {.size = sizeof urgent, .priority = ONBEAT_PRIORITY_HIGH};
    struct server server;
    must(onbeat_loop_create(NULL, &server.loop));
    must(onbeat_signals_create(endings, 2, &server.signals));
    server.listener = listen_as_told(argc, argv);

    must(onbeat_spawn_fiber(server.loop, serve, &server, NULL, NULL, NULL));
    must(onbeat_spawn_fiber(server.loop, end_at_signal, &server, NULL, &urgent, NULL));
    must(onbeat_loop_run(server.loop));

    must(onbeat_socket_close(server.listener));
    must(onbeat_signals_destroy(server.signals));
    return must(onbeat_loop_destroy(server.loop, 0));
}
