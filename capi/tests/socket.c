/* Sockets and plain descriptors, on loopback. It runs in a directory of its own. */
#include "check.h"

#include <sys/un.h>

enum { LARGE = 4 << 20 };

static onbeat_address parsed(const char *text) {
    onbeat_address address;
    OK(onbeat_address_parse(text, &address));
    return address;
}

static onbeat_address address_of(onbeat_socket socket) {
    onbeat_address address;
    OK(onbeat_socket_address(socket, &address));
    return address;
}

static void connect_pair(const char *where, onbeat_socket *client, onbeat_socket *server) {
    onbeat_address address = parsed(where), peer;
    onbeat_socket listener;
    OK(onbeat_listen(&address, NULL, &listener));
    address = address_of(listener);
    EQ(onbeat_accept(listener, server, NULL, BRIEFLY), -ETIMEDOUT);
    EQ(onbeat_try_accept(listener, server, NULL), -EAGAIN);
    EQ(onbeat_try_send(listener, "x", 1), -EOPNOTSUPP);
    OK(onbeat_connect(&address, client, PATIENCE));
    OK(onbeat_accept(listener, server, &peer, PATIENCE));
    EQ(peer.storage.ss_family, address.storage.ss_family);
    OK(onbeat_socket_close(listener));
}

FIBER(addresses_are_parsed_formatted_and_resolved) {
    const char *texts[] = {"127.0.0.1:80", "[::1]:65535", "unix:/some/where"};
    onbeat_address address;
    char text[128];
    for (int i = 0; i < 3; i++) {
        address = parsed(texts[i]);
        EQ(onbeat_address_format(&address, text, strlen(texts[i])), -ERANGE);
        EQ(onbeat_address_format(&address, text, sizeof text), strlen(texts[i]));
        OK(strcmp(text, texts[i]));
    }
    EQ(onbeat_address_parse("localhost:80", &address), -EINVAL);
    EQ(onbeat_resolve("127.0.0.1", 80, &address, 1, PATIENCE), 1);
    CHECK(onbeat_address_format(&address, text, sizeof text) > 0 && !strcmp(text, texts[0]));
    address.length = 9999;
    EQ(onbeat_fd_connect(&address), -EINVAL);
    return 0;
}

FIBER(a_unix_address_may_have_the_length_of_its_struct) {
    onbeat_address address = parsed("unix:padded");
    onbeat_socket listener;
    char text[128];
    address.length = sizeof(struct sockaddr_un);
    EQ(onbeat_address_format(&address, text, sizeof text), strlen("unix:padded"));
    OK(onbeat_listen(&address, NULL, &listener));
    return onbeat_socket_close(listener) | unlink("padded");
}

FIBER(send_pattern) {
    unsigned char *bytes = malloc(LARGE);
    size_t sent;
    for (int i = 0; i < LARGE; i++) bytes[i] = i % 251;
    OK(onbeat_send_all(*(onbeat_socket *)data, bytes, LARGE, &sent, PATIENCE));
    EQ(sent, LARGE);
    free(bytes);
    return onbeat_socket_shutdown(*(onbeat_socket *)data, SHUT_WR);
}

FIBER(a_stream_arrives_whole_despite_timeouts) {
    const char *places[] = {"127.0.0.1:0", "unix:stream"};
    for (int place = 0; place < 2; place++) {
        unsigned char *bytes = malloc(LARGE + 1);
        size_t total = 0, received;
        onbeat_socket client, server;
        int result;
        connect_pair(places[place], &client, &server);
        onbeat_task sender = fiber(send_pattern, &client);
        do {
            result = onbeat_recv_exact(server, bytes + total, LARGE + 1 - total, &received, 20000);
            total += received;
        } while (result == -ETIMEDOUT);
        EQ(result, ONBEAT_EEOF);
        EQ(total, LARGE);
        for (int i = 0; i < LARGE; i++) EQ(bytes[i], i % 251);
        OK(onbeat_recv(server, bytes, 1, PATIENCE));
        OK(join(sender) | onbeat_socket_close(client) | onbeat_socket_close(server));
        free(bytes);
    }
    return unlink("stream");
}

FIBER(receive_one) { return (int)onbeat_recv(*(onbeat_socket *)data, &(char){0}, 1, PATIENCE); }

FIBER(closing_ends_a_wait_and_the_peer_gets_no_signal) {
    onbeat_socket client, server;
    ssize_t sent;
    connect_pair("127.0.0.1:0", &client, &server);
    EQ(onbeat_recv(server, NULL, 1, 0), -EINVAL);
    onbeat_task reader = fiber(receive_one, &server);
    OK(onbeat_yield());
    EQ(onbeat_socket_release(server), -EBUSY);
    OK(onbeat_socket_close(server));
    EQ(onbeat_socket_close(server), ONBEAT_ESTALE);
    EQ(join(reader), ONBEAT_ESTALE);
    do sent = onbeat_send(client, "x", 1, PATIENCE);
    while (sent == 1 || sent == -ECONNRESET);
    EQ(sent, -EPIPE);
    return onbeat_socket_close(client);
}

FIBER(datagrams_report_their_sender_and_truncation) {
    const char *places[][2] = {{"127.0.0.1:0", "127.0.0.1:0"}, {"unix:one", "unix:two"}};
    for (int place = 0; place < 2; place++) {
        onbeat_address to = parsed(places[place][0]), from = parsed(places[place][1]);
        onbeat_socket one, two;
        char buffer[4];
        int truncated;
        OK(onbeat_bind(&to, &one) | onbeat_bind(&from, &two));
        to = address_of(one);
        EQ(onbeat_try_recv_from(one, buffer, 4, NULL, NULL), -EAGAIN);
        EQ(onbeat_send_to(two, "longer", 6, &to, PATIENCE), 6);
        EQ(onbeat_recv_from(one, buffer, 4, &from, &truncated, PATIENCE), 4);
        CHECK(truncated && !memcmp(buffer, "long", 4));
        EQ(onbeat_try_send_to(one, NULL, 0, &from), 0);
        EQ(onbeat_recv_from(two, buffer, 4, NULL, &truncated, PATIENCE), 0);
        CHECK(!truncated);
        OK(connect(onbeat_socket_fd(two), (struct sockaddr *)&to.storage, to.length));
        EQ(onbeat_send_to(two, "hi", 2, NULL, PATIENCE), 2);
        EQ(onbeat_recv_from(one, buffer, 4, NULL, NULL, PATIENCE), 2);
        OK(onbeat_socket_close(one) | onbeat_socket_close(two));
    }
    return unlink("one") | unlink("two");
}

FIBER(plain_descriptors_listen_connect_and_are_adopted) {
    onbeat_address address = parsed("127.0.0.1:0");
    onbeat_listen_options options = {.size = sizeof options, .backlog = 8};
    onbeat_socket adopted, connection;
    int listener = onbeat_fd_listen(&address, &options), client, server;
    OK(getsockname(listener, (struct sockaddr *)&address.storage, &address.length));
    EQ(onbeat_fd_listen(&address, NULL), -EADDRINUSE);
    EQ(onbeat_fd_accept(listener, NULL), -EAGAIN);
    client = onbeat_fd_connect(&address);
    OK(onbeat_wait_writable(client, PATIENCE));
    OK(onbeat_fd_connected(client));
    OK(onbeat_wait_readable(listener, PATIENCE));
    server = onbeat_fd_accept(listener, NULL);
    CHECK(fcntl(server, F_GETFL) & O_NONBLOCK && fcntl(server, F_GETFD) & FD_CLOEXEC);
    OK(onbeat_fd_set_nonblocking(server, 0));
    CHECK(!(fcntl(server, F_GETFL) & O_NONBLOCK));

    struct pollfd fds[] = {{client, POLLIN, 0}, {-1, POLLIN, 0}, {server, POLLIN, 0}};
    EQ(onbeat_poll(fds, 3, BRIEFLY), -ETIMEDOUT);
    EQ(write(client, "x", 1), 1);
    EQ(onbeat_poll(fds, 3, PATIENCE), 1);
    CHECK(!fds[0].revents && fds[2].revents == POLLIN);
    OK(close(client) | close(server));

    OK(onbeat_socket_adopt(listener, &adopted));
    client = onbeat_fd_connect(&address);
    OK(onbeat_accept(adopted, &connection, NULL, PATIENCE));
    EQ(onbeat_socket_release(adopted), listener);
    OK(close(listener) | close(client) | onbeat_socket_close(connection));
    EQ(onbeat_socket_adopt(listener, &adopted), -EBADF);
    return 0;
}

FIBER(a_refusal_is_reported) {
    onbeat_address address = parsed("127.0.0.1:0");
    onbeat_socket connection;
    /* Bound, so that the port stays ours, but not listening. */
    int deaf = socket(AF_INET, SOCK_STREAM, 0), client;
    OK(bind(deaf, (struct sockaddr *)&address.storage, address.length));
    OK(getsockname(deaf, (struct sockaddr *)&address.storage, &address.length));
    EQ(onbeat_connect(&address, &connection, PATIENCE), -ECONNREFUSED);
    client = onbeat_fd_connect(&address);
    OK(onbeat_wait_writable(client, PATIENCE));
    EQ(onbeat_fd_connected(client), -ECONNREFUSED);
    return close(client) | close(deaf);
}

FIBER(a_pipe_can_be_adopted) {
    onbeat_socket reader, writer;
    char buffer[8];
    int ends[2];
    OK(pipe(ends));
    OK(onbeat_socket_adopt(ends[0], &reader) | onbeat_socket_adopt(ends[1], &writer));
    EQ(onbeat_try_recv(reader, buffer, 8), -EAGAIN);
    EQ(onbeat_try_send(writer, "abc", 3), 3);
    EQ(onbeat_recv(reader, buffer, 8, PATIENCE), 3);
    OK(onbeat_socket_close(reader));
    EQ(onbeat_send(writer, "x", 1, PATIENCE), -EPIPE);
    return onbeat_socket_close(writer);
}

int main(void) {
    signal(SIGPIPE, SIG_DFL);
    RUN_FIBER(addresses_are_parsed_formatted_and_resolved);
    RUN_FIBER(a_unix_address_may_have_the_length_of_its_struct);
    RUN_FIBER(a_stream_arrives_whole_despite_timeouts);
    RUN_FIBER(closing_ends_a_wait_and_the_peer_gets_no_signal);
    RUN_FIBER(datagrams_report_their_sender_and_truncation);
    RUN_FIBER(plain_descriptors_listen_connect_and_are_adopted);
    RUN_FIBER(a_refusal_is_reported);
    RUN_FIBER(a_pipe_can_be_adopted);
}
