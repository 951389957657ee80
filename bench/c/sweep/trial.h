/* What the C workloads share. A wrong result aborts. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include <onbeat.h>

/* As in src/sweep/trial.rs. */
enum { MANY = 20000, FEW = 200 };
#define HOUR ONBEAT_SECONDS(3600)

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define MUST(call) CHECK((call) >= 0)
#define EACH(index, count) for (size_t index = 0; index < (count); index++)

/* Gives the nanoseconds of one operation. `size` and `as_step` are globals, for its tasks. */
#define WORKLOAD(name)                                                                             \
    static double measure_##name(void);                                                            \
    double sweep_##name(size_t new_size, bool new_as_step) {                                       \
        prepare(new_size, new_as_step);                                                            \
        return measure_##name();                                                                   \
    }                                                                                              \
    static double measure_##name(void)

extern onbeat_loop loop;
extern size_t size;
extern bool as_step;
/* How often each of `size` tasks repeats an operation. */
extern size_t turns;
/* The operations that have been made. */
extern size_t done;

_Noreturn void fail(const char *file, int line, const char *condition);
void prepare(size_t new_size, bool new_as_step);
void start_watch(void);
/* Checks that `operations` are done, and gives the CPU time of each since start_watch. */
double each(size_t operations);
/* Runs the loop, and gives each(operations) of only that. */
double finish(size_t operations);
void run_until_idle(void);
/* Starts whichever of the two `as_step` says. */
onbeat_task spawn(onbeat_work_fn work, onbeat_step_fn step, void *data,
                  onbeat_task_options options);
/* Runs one fiber, which calls start_watch, and gives each(operations). */
double time_single(onbeat_work_fn work, size_t operations);

/* Tasks that count one operation. */
int count_once(void *data);
int step_once(onbeat_task task, uint32_t point, void *data);

#define PLAIN ((onbeat_task_options){0})
