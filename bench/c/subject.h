/* What the two C subjects share. src/catalogue/c_api.rs declares their functions. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define MUST(call)                                                                                 \
    do {                                                                                           \
        if ((call) < 0) fprintf(stderr, "%s failed\n", #call), exit(1);                            \
    } while (0)

/* As in src/workload/load.rs. */
enum { LOAD_TASKS = 64, LOAD_TURN_NS = 20000 };

static inline int64_t clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline void compute_one_turn(void) {
    for (int64_t end = clock_ns() + LOAD_TURN_NS; clock_ns() < end;) {}
}

/* From 10 to 20 s, and scattered, because sorted deadlines are the best case of a heap. */
static inline int64_t far_off_ms(uint32_t index) { return 10000 + index * 2654435761u % 10000; }
