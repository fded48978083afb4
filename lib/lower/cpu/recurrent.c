/* Recurrent layers: the ops' own steps, with vectors for the products and the gates.
 *
 * The recurrence is transposed into *strips* of STRIP_COLUMNS columns, each of which a product
 * reads from front to back. Threads share the batch, or else the strips of each step. */
#include "ops/recurrent.h"
#include "kernels/chains.h"
#include "lower/cpu/cpu.h"

enum {
    MOST_TASK_MEMBERS = 16,
    /* A step with fewer multiply-adds does not repay waiting for another thread. */
    LEAST_SHARED_MACS = 1 << 17,
};

static int64_t strip_floats(const recurrent_layer *l) {
    return l->size * min64(STRIP_COLUMNS, round_up(l->gates * l->size, 16));
}

/* The strips of the gates before `gate`, which starts a product or is the end of them. */
static int64_t strips_before(const recurrent_layer *l, int gate) {
    int together = (int)min64(gate, first_product_gates(l));
    return ceil_div(together * l->size, STRIP_COLUMNS) +
           ceil_div((gate - together) * l->size, STRIP_COLUMNS);
}

static int64_t all_strip_bytes(const recurrent_layer *l) {
    return strips_before(l, l->gates) * strip_floats(l) * (int64_t)sizeof(float);
}

static void make_strips(const recurrent_layer *l, const float *recurrence, float *strips) {
    int64_t width = strip_floats(l) / l->size;
    int64_t apart = first_product_gates(l) * l->size;
    for (int64_t row = 0; row < l->gates * l->size; row++) {
        int64_t column = row < apart ? row : round_up(apart, STRIP_COLUMNS) + row - apart;
        float *to = strips + column / STRIP_COLUMNS * strip_floats(l) + column % STRIP_COLUMNS;
        for (int64_t k = 0; k < l->size; k++)
            to[k * width] = recurrence[row * l->size + k];
    }
}

static void pack_recurrence(const kernel_setup *setup) {
    const fxq_tensor *recurrence = setup->args[RECURRENT_RECURRENCE];
    const recurrent_layer l = recurrent_layer_of(setup->op);
    float *strips = recurrence->data && l.size
                        ? fxq_kernel_packed_memory(setup, (size_t)all_strip_bytes(&l))
                        : NULL;
    if (strips)
        make_strips(&l, recurrence->data, strips);
}

typedef struct bound_recurrent {
    recurrent_layer layer;
    int64_t task_members, tasks;
    int64_t work_bytes; /* for each thread; strips that are made at run time follow them all */
    bool shares_steps;
} bound_recurrent;

static int64_t bind_recurrent(const kernel_setup *setup, void *bound) {
    bound_recurrent *b = bound;
    *b = (bound_recurrent){recurrent_layer_of(setup->op)};
    const recurrent_layer *l = &b->layer;
    if (!l->size || !l->batch || l->size > LONGEST_CHAIN)
        return FXQ_KERNEL_DECLINES;
    b->shares_steps =
        l->batch < setup->threads && l->batch * l->gates * l->size * l->size >= LEAST_SHARED_MACS;
    int64_t sharers = b->shares_steps ? 1 : setup->threads;
    b->task_members = ceil_div(l->batch, round_up(ceil_div(l->batch, MOST_TASK_MEMBERS), sharers));
    b->tasks = ceil_div(l->batch, b->task_members);
    b->work_bytes = round_up(b->task_members * recurrent_work_bytes(l), MEMORY_ALIGNMENT);
    return b->work_bytes * setup->threads + (setup->packed ? 0 : all_strip_bytes(l));
}

typedef struct recurrent_job {
    const kernel_call *call;
    const float *strips;
} recurrent_job;

typedef struct step_job {
    const chain_kernels *kernels;
    plain_product whole;
    int64_t strips, tasks;
    bool backwards;
} step_job;

static void step_task(const void *job, int64_t task, int thread) {
    (void)thread;
    const step_job *j = job;
    int64_t first = j->strips * task / j->tasks;
    int64_t end = j->strips * (task + 1) / j->tasks;
    for (int64_t i = first; i < end; i++) {
        int64_t strip = j->backwards ? first + end - 1 - i : i;
        plain_product p = j->whole;
        p.right += strip * p.depth * p.right_step;
        p.out += strip * STRIP_COLUMNS;
        p.columns = min64(STRIP_COLUMNS, p.columns - strip * STRIP_COLUMNS);
        j->kernels->multiply(&p);
    }
}

/* Every other step starts with the strips that were read last, which may still be in cache. */
static void multiply(const void *detail, const recurrent_product *r) {
    const recurrent_job *job = detail;
    const kernel_call *k = job->call;
    const bound_recurrent *b = k->bound;
    const recurrent_layer *l = &b->layer;
    step_job j = {
        k->isa->chains,
        {r->states, job->strips + strips_before(l, r->first_gate) * strip_floats(l), r->sums,
         r->members, l->size, r->gates * l->size, r->state_step, strip_floats(l) / l->size,
         recurrent_work_bytes(l) / (int64_t)sizeof(float), .continues = true},
        ceil_div(r->gates * l->size, STRIP_COLUMNS),
        .tasks = 1,
        .backwards = r->step % 2,
    };
    if (b->shares_steps) {
        j.tasks = min64(j.strips, pool_threads(k->pool));
        pool_run(k->pool, j.tasks, step_task, &j);
    } else {
        step_task(&j, 0, 0);
    }
}

static void members_task(const void *job, int64_t task, int thread) {
    const kernel_call *k = ((const recurrent_job *)job)->call;
    const bound_recurrent *b = k->bound;
    const recurrent_math math = {multiply, k->isa->chains->squash, job};
    int64_t first = task * b->task_members;
    recurrent_run(&b->layer, &math, k->in, k->out, first,
                  min64(b->task_members, b->layer.batch - first),
                  (float *)((char *)k->scratch + thread * b->work_bytes));
}

static bool run_recurrent(const kernel_call *k) {
    const bound_recurrent *b = k->bound;
    if (find_bad_length(&b->layer, k->in[RECURRENT_LENGTHS]) >= 0)
        return false;
    recurrent_job job = {k, k->packed};
    if (!k->packed) {
        float *strips = (float *)((char *)k->scratch + pool_threads(k->pool) * b->work_bytes);
        make_strips(&b->layer, k->in[RECURRENT_RECURRENCE], strips);
        job.strips = strips;
    }
    if (b->shares_steps)
        for (int64_t task = 0; task < b->tasks; task++)
            members_task(&job, task, 0);
    else
        pool_run(k->pool, b->tasks, members_task, &job);
    return true;
}

static const kernel stepping = {sizeof(kernel), "recurrent",   sizeof(bound_recurrent),
                                bind_recurrent, run_recurrent, pack_recurrence};

const fxq_converter_def cpu_recurrent[] = {
    KERNEL_ROW("rnn", &stepping, NULL),
    KERNEL_ROW("gru", &stepping, NULL),
    KERNEL_ROW("lstm", &stepping, NULL),
    {0},
};
