/* What the examples share. */
#include <onbeat.h>
#include <stdio.h>
#include <stdlib.h>

/* Ends the program if a call has failed. */
static inline int must(int result) {
    if (result < 0) {
        fprintf(stderr, "error: %s\n", onbeat_last_error());
        exit(1);
    }
    return result;
}

/* Listens on the address in the arguments, or else on a free local port, and prints it. */
static inline onbeat_socket listen_as_told(int argc, char **argv) {
    onbeat_address address;
    onbeat_socket listener;
    char text[128];
    must(onbeat_address_parse(argc > 1 ? argv[1] : "127.0.0.1:0", &address));
    must(onbeat_listen(&address, NULL, &listener));
    must(onbeat_socket_address(listener, &address));
    must(onbeat_address_format(&address, text, sizeof text));
    puts(text);
    fflush(stdout);
    return listener;
}
