/* A thread pool for parallel loops. Workers spin briefly between loops, then sleep. If the
 * context has the host's `parallel_for`, there are no workers and loops go to that. */
#ifndef FXQ_BASE_OS_POOL_H
#define FXQ_BASE_OS_POOL_H

#include "base/context.h"

enum { POOL_MAX_THREADS = 1024 };

typedef struct pool pool;

/* `thread` is below pool_threads(), and no two running tasks have the same. */
typedef void pool_task(const void *job, int64_t task, int thread);

/* The caller's thread is one of `threads`. */
pool *pool_new(fxq_context *ctx, int threads);
void pool_free(pool *p);
int pool_threads(const pool *p);

/* Runs tasks 0 to count - 1, and returns when all are done. Here and above, a NULL pool stands
 * for the calling thread alone. */
void pool_run(pool *p, int64_t count, pool_task *task, const void *job);

#endif
