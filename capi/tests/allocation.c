/* A fixed capacity needs no heap. The linker's --wrap counts the static library's allocations. */
#include "check.h"

static int allocations;

#define COUNTED(type, name, parameters, arguments)                                                 \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters { return allocations++, __real_##name arguments; }

COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, calloc, (size_t items, size_t size), (items, size))
COUNTED(void *, realloc, (void *old, size_t size), (old, size))
COUNTED(int, posix_memalign, (void **made, size_t align, size_t size), (made, align, size))

static onbeat_socket listener;
static onbeat_semaphore units;
static onbeat_timer timer;

CALLBACK(give) { OK(onbeat_semaphore_signal(units, 1)); }

STEP(take) {
    return onbeat_step_take_units(task) ? ONBEAT_DONE : onbeat_step_wait_semaphore(task, units, 1);
}

FIBER(work) {
    onbeat_socket client, server;
    onbeat_address address;
    char byte;
    OK(onbeat_socket_address(listener, &address));
    OK(onbeat_connect(&address, &client, PATIENCE));
    OK(onbeat_accept(listener, &server, NULL, PATIENCE));
    EQ(onbeat_recv(server, &byte, 1, BRIEFLY), -ETIMEDOUT);
    OK(onbeat_send_all(client, "x", 1, NULL, PATIENCE));
    EQ(onbeat_recv(server, &byte, 1, PATIENCE), 1);
    OK(onbeat_socket_close(client) | onbeat_socket_close(server));
    OK(onbeat_timer_start(timer, BRIEFLY, 0));
    return join(step(take, NULL));
}

static void a_fixed_loop_allocates_nothing_once_it_is_set_up(void) {
    onbeat_loop_options options = {
        .size = sizeof options, .max_tasks = 4, .max_fibers = 1, .max_descriptors = 3};
    onbeat_address address;
    OK(onbeat_loop_destroy(loop, 0) | onbeat_loop_create(&options, &loop));
    OK(onbeat_address_parse("127.0.0.1:0", &address));
    OK(onbeat_listen(&address, NULL, &listener) | onbeat_semaphore_create(0, &units));
    OK(onbeat_timer_create(loop, give, NULL, NULL, NULL, &timer));
    CHECK(allocations > 0);
    allocations = 0;
    for (int round = 0; round < 20; round++) OK(finish(fiber(work, NULL)));
    EQ(allocations, 0);
    OK(onbeat_socket_close(listener) | onbeat_semaphore_destroy(units));
}

int main(void) { RUN(a_fixed_loop_allocates_nothing_once_it_is_set_up); }
