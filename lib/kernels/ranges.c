#include "kernels/ranges.h"

#include "base/arith.h"

/* Handing work to another core costs about as much as touching this many elements. */
enum { LEAST_TASK_COST = 1 << 13, TASKS_PER_THREAD = 2 };

typedef struct split {
    range_task *task;
    const void *job;
    int64_t count, share;
} split;

static void run_share(const void *job, int64_t task, int thread) {
    (void)thread;
    const split *s = job;
    s->task(s->job, task * s->share, min64(s->count, (task + 1) * s->share));
}

void run_ranges(pool *workers, int64_t count, int64_t cost, range_task *task, const void *job) {
    int64_t threads = pool_threads(workers);
    int64_t worthwhile = max64(count / ceil_div(LEAST_TASK_COST, max64(cost, 1)), 1);
    /* Equal shares line up with those of the steps before and after. */
    int64_t tasks = threads > 1 && worthwhile >= threads * TASKS_PER_THREAD
                        ? threads * TASKS_PER_THREAD
                        : min64(threads, worthwhile);
    split s = {task, job, count, max64(ceil_div(count, tasks), 1)};
    pool_run(workers, ceil_div(count, s.share), run_share, &s);
}
