/* An echo server with a step task for each connection. SIGINT or SIGTERM ends it. */
#include "example.h"

#include <signal.h>

struct server {
    onbeat_loop loop;
    onbeat_socket listener;
    onbeat_signals signals;
};

struct client {
    onbeat_socket socket;
    size_t sent, received;
    char buffer[4096];
};

static void close_client(void *data) {
    struct client *client = data;
    onbeat_socket_close(client->socket);
    free(client);
}

static int echo(onbeat_task task, uint32_t resume_point, void *data) {
    struct client *client = data;
    int fd = onbeat_socket_fd(client->socket);
    ssize_t count;
    (void)resume_point;

    if (client->sent == client->received) {
        count = onbeat_try_recv(client->socket, client->buffer, sizeof client->buffer);
        if (count == -EAGAIN) return onbeat_step_wait_readable(task, fd);
        if (count <= 0) return (int)count;
        client->sent = 0;
        client->received = (size_t)count;
    }
    count = onbeat_try_send(client->socket, client->buffer + client->sent,
                            client->received - client->sent);
    if (count < 0 && count != -EAGAIN) return (int)count;
    if (count > 0) client->sent += (size_t)count;
    if (client->sent < client->received) return onbeat_step_wait_writable(task, fd);
    return onbeat_step_wait_readable(task, fd);
}

static int serve(onbeat_task task, uint32_t resume_point, void *data) {
    struct server *server = data;
    onbeat_socket socket;
    (void)resume_point;

    if (onbeat_signals_try_wait(server->signals, NULL) > 0)
        return onbeat_loop_cancel_all(server->loop);
    if (onbeat_try_accept(server->listener, &socket, NULL) == 0) {
        struct client *client = calloc(1, sizeof *client);
        if (!client) abort();
        client->socket = socket;
        /* If the spawn fails, close_client is called all the same. */
        onbeat_spawn_step(server->loop, echo, client, close_client, NULL, NULL);
    }
    must(onbeat_step_wait_signals(task, server->signals));
    return onbeat_step_wait_readable(task, onbeat_socket_fd(server->listener));
}

int main(int argc, char **argv) {
    const int endings[] = {SIGINT, SIGTERM};
    struct server server;
    must(onbeat_loop_create(NULL, &server.loop));
    must(onbeat_signals_create(endings, 2, &server.signals));
    server.listener = listen_as_told(argc, argv);

    must(onbeat_spawn_step(server.loop, serve, &server, NULL, NULL, NULL));
    must(onbeat_loop_run(server.loop));

    must(onbeat_socket_close(server.listener));
    must(onbeat_signals_destroy(server.signals));
    return must(onbeat_loop_destroy(server.loop, 0));
}
