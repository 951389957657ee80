/* The tests' harness. Each test gets a new loop, and must leave no descriptor open. */
#define _GNU_SOURCE
#include <onbeat.h>

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* For waits that must succeed. */
#define PATIENCE ONBEAT_SECONDS(30)
/* For waits that must time out. */
#define BRIEFLY ONBEAT_US(200)

#define EQ(actual, expected) check_equal((actual), (expected), #actual, __FILE__, __LINE__)
#define OK(call) EQ(call, 0)
#define CHECK(condition) EQ(!!(condition), 1)
#define SAYS(words) CHECK(strstr(onbeat_last_error(), words))

#define STEP(name)                                                                                 \
    static int name(onbeat_task task __attribute__((unused)),                                      \
                    uint32_t point __attribute__((unused)), void *data __attribute__((unused)))
#define FIBER(name) static int name(void *data __attribute__((unused)))
#define CALLBACK(name) static void name(void *data __attribute__((unused)))
#define OPTIONS(...) (&(onbeat_task_options){.size = sizeof(onbeat_task_options), __VA_ARGS__})

/* A test that runs outside the loop, and one that runs in a fiber. */
#define RUN(test) run_test(#test, test, NULL)
#define RUN_FIBER(test) run_test(#test, NULL, test)

static onbeat_loop loop;
/* One letter for each thing that has happened. */
static char trace[64];

static inline void check_equal(int64_t actual, int64_t expected, const char *what, const char *file,
                               int line) {
    if (actual == expected) return;
    fprintf(stderr, "%s:%d: %s is %lld, not %lld (last error: %s)\n", file, line, what,
            (long long)actual, (long long)expected, onbeat_last_error());
    abort();
}

static inline void note(void *letters) {
    CHECK(strlen(trace) + strlen(letters) < sizeof trace);
    strcat(trace, letters);
}

#define TRACE(expected) (strcmp(trace, expected) ? check_equal(0, 1, trace, __FILE__, __LINE__) : (void)0)

static inline void count(void *counter) { __atomic_add_fetch((int *)counter, 1, __ATOMIC_SEQ_CST); }

static inline onbeat_task step(onbeat_step_fn body, void *data) {
    onbeat_task task;
    OK(onbeat_spawn_step(loop, body, data, NULL, OPTIONS(.joinable = 1), &task));
    return task;
}

static inline onbeat_task fiber(onbeat_work_fn body, void *data) {
    onbeat_task task;
    OK(onbeat_spawn_fiber(loop, body, data, NULL, OPTIONS(.joinable = 1), &task));
    return task;
}

static inline int join(onbeat_task task) {
    int result;
    OK(onbeat_task_join(task, &result, PATIENCE));
    return result;
}

/* Runs the loop, from outside, and gives the task's result. */
static inline int finish(onbeat_task task) {
    int result;
    OK(onbeat_loop_run(loop));
    OK(onbeat_task_try_join(task, &result));
    return result;
}

static inline int open_descriptors(void) {
    int open = 0;
    for (int fd = 0; fd < 256; fd++) open += fcntl(fd, F_GETFD) >= 0;
    return open;
}

static inline void run_test(const char *name, void (*outside)(void), onbeat_work_fn inside) {
    int before = open_descriptors();
    printf("  %s\n", name);
    fflush(stdout);
    memset(trace, 0, sizeof trace);
    OK(onbeat_loop_create(NULL, &loop));
    if (outside) outside();
    else OK(finish(fiber(inside, NULL)));
    OK(onbeat_loop_destroy(loop, 0));
    /* A helper thread may still be closing something. */
    for (int tries = 0; tries < 5000 && open_descriptors() > before; tries++) usleep(1000);
    EQ(open_descriptors(), before);
}
