/* Posts, blocking jobs and the pool. */
#include "check.h"

#include <sched.h>

enum { POSTERS = 3, POSTS = 2000 };

static pthread_t owner;
static int arrived;

static int load(int *counter) { return __atomic_load_n(counter, __ATOMIC_SEQ_CST); }

CALLBACK(arrive) {
    CHECK(pthread_equal(pthread_self(), owner));
    if (++arrived == POSTERS * POSTS) OK(onbeat_loop_stop(loop));
}

static void *post_many(void *destroyed) {
    intptr_t attempts = 0;
    for (int posted = 0; posted < POSTS; attempts++) {
        int result = onbeat_loop_post(loop, arrive, destroyed, count, NULL);
        if (result == -EAGAIN) sched_yield();
        else OK(result), posted++;
    }
    return (void *)attempts;
}

static void every_post_runs_on_the_loops_thread(void) {
    pthread_t posters[POSTERS];
    int destroyed = 0;
    intptr_t total = 0;
    void *attempts;
    for (int i = 0; i < POSTERS; i++) OK(pthread_create(&posters[i], NULL, post_many, &destroyed));
    OK(onbeat_loop_run_until_stopped(loop));
    for (int i = 0; i < POSTERS; i++) {
        OK(pthread_join(posters[i], &attempts));
        total += (intptr_t)attempts;
    }
    EQ(arrived, POSTERS * POSTS);
    EQ(destroyed, total);
}

FIBER(elsewhere) { return pthread_equal(pthread_self(), owner) ? -1 : 5; }
FIBER(block) { return (int)read(*(int *)data, &(char){0}, 1); }
CALLBACK(close_end) { OK(close(*(int *)data)); }

FIBER(a_blocking_job_can_outlast_its_wait) {
    static int ends[2];
    int result;
    OK(onbeat_run_blocking(elsewhere, NULL, NULL, &result, PATIENCE));
    EQ(result, 5);
    OK(pipe(ends));
    EQ(onbeat_run_blocking(block, ends, close_end, NULL, ONBEAT_MS(5)), -ETIMEDOUT);
    return close(ends[1]);
}

STEP(done) { return ONBEAT_DONE; }
FIBER(sleeper) { return onbeat_sleep(ONBEAT_FOREVER); }

FIBER(serve_on_worker) {
    onbeat_socket socket;
    onbeat_task helper;
    onbeat_loop own;
    OK(onbeat_loop_current(&own));
    EQ(onbeat_loop_cancel_all(loop), ONBEAT_ETHREAD);
    EQ(onbeat_loop_destroy(own, 0), ONBEAT_ECONTEXT);
    OK(onbeat_spawn_step(own, done, NULL, NULL, OPTIONS(.joinable = 1), &helper));
    OK(join(helper));
    OK(onbeat_spawn_fiber(own, sleeper, NULL, NULL, OPTIONS(.joinable = 1), NULL));
    OK(onbeat_socket_adopt(*(int *)data, &socket));
    OK(onbeat_send_all(socket, "hi", 2, NULL, PATIENCE) | onbeat_socket_close(socket));
    return onbeat_pool_worker_index();
}

static onbeat_pool pool;
static int ended;

FIBER(use_pool) {
    int ends[2], worker = -1;
    char reply[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    OK(onbeat_pool_run(pool, serve_on_worker, ends, NULL, NULL, &worker, PATIENCE));
    CHECK(worker == 0 || worker == 1);
    EQ(read(ends[1], reply, 2), 2);
    EQ(onbeat_pool_run(pool, sleeper, &ended, count, NULL, NULL, BRIEFLY), -ETIMEDOUT);
    while (load(&ended) < 1) OK(onbeat_sleep(BRIEFLY));
    EQ(onbeat_pool_destroy(pool, 0), ONBEAT_ECONTEXT);
    return close(ends[1]);
}

static void a_pool_runs_fibers_and_cancels_them_at_its_end(void) {
    OK(onbeat_pool_create(2, &pool));
    EQ(onbeat_pool_worker_index(), ONBEAT_ECONTEXT);
    EQ(onbeat_pool_run(pool, elsewhere, NULL, NULL, NULL, NULL, 0), ONBEAT_ECONTEXT);
    OK(finish(fiber(use_pool, NULL)));
    for (int i = 0; i < 10; i++) OK(onbeat_pool_spawn(pool, sleeper, &ended, count, NULL));
    OK(onbeat_pool_destroy(pool, PATIENCE));
    EQ(ended, 11);
    EQ(onbeat_pool_spawn(pool, sleeper, NULL, NULL, NULL), ONBEAT_ESTALE);
}

int main(void) {
    owner = pthread_self();
    RUN(every_post_runs_on_the_loops_thread);
    RUN_FIBER(a_blocking_job_can_outlast_its_wait);
    RUN(a_pool_runs_fibers_and_cancels_them_at_its_end);
}
