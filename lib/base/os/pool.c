#include "base/os/pool.h"

#include "base/arith.h"
#include "base/os/cpu.h"
#include "base/os/float_mode.h"
#include "base/os/system.h"
#include "base/os/threads.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

/* Long enough to bridge the serial steps of a run: some hundreds of microseconds. */
enum { SPINS_BEFORE_SLEEP = 20000, SPINS_BEFORE_YIELD = 1000 };

/* A worker that has done its share helps this many of its neighbours. */
enum { NEIGHBOURS = 4 };

/* The caller's thread is worker 0. */
typedef struct worker {
    alignas(MEMORY_ALIGNMENT) _Atomic int64_t unclaimed; /* tasks of its share */
    int64_t end;                                         /* of its share */
    pool *pool;
    system_thread thread;
    int index;
} worker;

/* Each thread has a share of neighbouring tasks, so that what it wrote in one loop is mostly what
 * it reads in the next, and is still in its cache. When that is done, it takes from other shares.
 *
 * A thread claims a task by lowering `unclaimed`, and only then reads the loop's description, which
 * cannot change until that task is finished. So a loop never waits for a thread that has no task.
 */
struct pool {
    alignas(MEMORY_ALIGNMENT) _Atomic int64_t unfinished;
    pool_task *task;
    const void *job;
    alignas(MEMORY_ALIGNMENT) atomic_int sleepers;
    alignas(MEMORY_ALIGNMENT) atomic_bool stopping;
    int threads, started; /* both count the caller's */
    int64_t process;
    fxq_context *ctx;
    monitor sleep;
    worker workers[];
};

/* Runs what is unclaimed of the share, and returns how many tasks that was. */
static int64_t run_share(const pool *p, worker *owner, int thread) {
    int64_t done = 0;
    for (int64_t left = atomic_load(&owner->unclaimed); left > 0;) {
        if (atomic_compare_exchange_weak(&owner->unclaimed, &left, left - 1)) {
            p->task(p->job, owner->end - left, thread);
            done++;
            left--;
        }
    }
    return done;
}

/* Works through the thread's own share, and then through those of the next `others`. */
static void run_shares(pool *p, int thread, int others) {
    for (int i = 0; i <= others && (i == 0 || atomic_load(&p->unfinished) > 0); i++) {
        int64_t done = run_share(p, &p->workers[(thread + i) % p->threads], thread);
        if (done)
            atomic_fetch_sub(&p->unfinished, done);
    }
}

static void run_all_shares(void *argument, int thread) {
    IN_DEFAULT_FLOAT_MODE;
    pool *p = argument;
    run_shares(p, thread, p->threads - 1);
}

/* Yields now and then, in case there are more threads than cores. */
static void spin(unsigned spins) {
    if (spins % SPINS_BEFORE_YIELD == 0)
        thread_yield();
    else
        cpu_relax();
}

static void sleep_until_needed(const worker *self) {
    pool *p = self->pool;
    monitor_enter(&p->sleep);
    atomic_fetch_add(&p->sleepers, 1);
    if (atomic_load(&self->unclaimed) <= 0 && !atomic_load(&p->stopping))
        monitor_wait(&p->sleep);
    atomic_fetch_sub(&p->sleepers, 1);
    monitor_leave(&p->sleep);
}

static void work(void *argument) {
    IN_DEFAULT_FLOAT_MODE;
    const worker *self = argument;
    for (unsigned spins = 0; !atomic_load(&self->pool->stopping);) {
        if (atomic_load(&self->unclaimed) > 0) {
            run_shares(self->pool, self->index, (int)min64(NEIGHBOURS, self->pool->threads - 1));
            spins = 0;
        } else if (++spins < SPINS_BEFORE_SLEEP) {
            spin(spins);
        } else {
            sleep_until_needed(self);
            spins = 0;
        }
    }
}

/* A forked child has none, but its copy of the lock and the condition would still wait for them. */
static bool has_its_workers(const pool *p) {
    return p->process == process_id();
}

static void wake_all(pool *p) {
    monitor_enter(&p->sleep);
    monitor_wake_all(&p->sleep);
    monitor_leave(&p->sleep);
}

pool *pool_new(fxq_context *ctx, int threads) {
    pool *p = mem_zeroed(ctx, 1, sizeof *p + (size_t)threads * sizeof(worker));
    if (!p)
        return NULL;
    p->ctx = ctx;
    p->process = process_id();
    p->threads = threads;
    monitor_init(&p->sleep);
    /* Without threads, the caller's takes every share. */
    if (ctx->options.parallel_for || !HAS_THREADS)
        return p;

    int error = 0;
    for (p->started = 1; p->started < threads; p->started++) {
        worker *w = &p->workers[p->started];
        *w = (worker){.pool = p, .thread = {work, w}, .index = p->started};
        error = thread_start(&w->thread);
        if (error)
            break;
    }
    if (!error)
        return p;
    error_set(ctx, FXQ_ERROR_MEMORY, "cannot start %d threads: %s", threads, strerror(error));
    pool_free(p);
    return NULL;
}

static void stop_workers(pool *p) {
    atomic_store(&p->stopping, true);
    wake_all(p);
    for (int i = 1; i < p->started; i++)
        thread_join(&p->workers[i].thread);
    monitor_destroy(&p->sleep);
}

void pool_free(pool *p) {
    if (!p)
        return;
    if (has_its_workers(p))
        stop_workers(p);
    mem_free(p->ctx, p);
}

int pool_threads(const pool *p) {
    return p ? p->threads : 1;
}

void pool_run(pool *p, int64_t count, pool_task *task, const void *job) {
    if (pool_threads(p) == 1 || count <= 1) {
        for (int64_t i = 0; i < count; i++)
            task(job, i, 0);
        return;
    }
    p->task = task;
    p->job = job;
    atomic_store_explicit(&p->unfinished, count, memory_order_relaxed);
    int64_t sharing = min64(count, p->threads);
    for (int64_t i = sharing - 1, end = count; i >= 0; i--) {
        int64_t share = count / sharing + (i < count % sharing);
        p->workers[i].end = end;
        atomic_store_explicit(&p->workers[i].unclaimed, share, memory_order_release);
        end -= share;
    }
    const fxq_context_options *host = &p->ctx->options;
    if (host->parallel_for) {
        /* Each call stands for a thread, so the host need not number its own. */
        host->parallel_for(host->user, (int)sharing, run_all_shares, p);
        return;
    }
    /* As a write, this is ordered after the shares: either a sleeper sees them, or it is seen. */
    if (atomic_fetch_add(&p->sleepers, 0) > 0 && has_its_workers(p))
        wake_all(p);
    run_all_shares(p, 0);
    for (unsigned spins = 1; atomic_load(&p->unfinished) > 0; spins++)
        spin(spins);
}
