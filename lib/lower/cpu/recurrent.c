/* Recurrent layers: the ops' own steps, with vectors for the products and the gates.
 *
 * A float recurrence is transposed into *strips* of STRIP_COLUMNS columns, each of which a product
 * reads from front to back. An int8 one is packed as a linear layer is. Threads share the batch, or
 * else the outputs of each step. */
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
    float *strips =
        recurrence->data && l.size ? kernel_packed_memory(setup, all_strip_bytes(&l)) : NULL;
    if (strips)
        make_strips(&l, recurrence->data, strips);
}

typedef struct bound_recurrent {
    recurrent_layer layer;
    int64_t task_members, tasks;
    int64_t work_bytes; /* for each thread; strips that are made at run time follow them all */
    bool shares_steps;
} bound_recurrent;

static bool share_batch(const kernel_setup *setup, bound_recurrent *b) {
    *b = (bound_recurrent){recurrent_layer_of(setup->op)};
    const recurrent_layer *l = &b->layer;
    if (!l->size || !l->batch)
        return false;
    b->shares_steps =
        l->batch < setup->threads && l->batch * l->gates * l->size * l->size >= LEAST_SHARED_MACS;
    int64_t sharers = b->shares_steps ? 1 : setup->threads;
    b->task_members = ceil_div(l->batch, round_up(ceil_div(l->batch, MOST_TASK_MEMBERS), sharers));
    b->tasks = ceil_div(l->batch, b->task_members);
    b->work_bytes = round_up(b->task_members * recurrent_work_bytes(l), MEMORY_ALIGNMENT);
    return true;
}

static int64_t bind_recurrent(const kernel_setup *setup, void *bound) {
    bound_recurrent *b = bound;
    if (!share_batch(setup, b) || b->layer.size > LONGEST_CHAIN)
        return FXQ_KERNEL_DECLINES;
    return b->work_bytes * setup->threads + (setup->packed ? 0 : all_strip_bytes(&b->layer));
}

typedef struct recurrent_job {
    const kernel_call *call;
    void (*multiply)(const void *job, const recurrent_product *product);
    const float *strips;
    char *work; /* of the thread that has this copy */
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
    recurrent_job own = *(const recurrent_job *)job;
    const kernel_call *k = own.call;
    const bound_recurrent *b = k->bound;
    own.work = (char *)k->scratch + thread * b->work_bytes;
    const recurrent_math math = {own.multiply, k->isa->chains->squash, &own};
    int64_t first = task * b->task_members;
    recurrent_run(&b->layer, &math, k->in, k->out, first,
                  min64(b->task_members, b->layer.batch - first), (float *)own.work);
}

static bool run_members(const recurrent_job *job) {
    const kernel_call *k = job->call;
    const bound_recurrent *b = k->bound;
    if (find_bad_length(&b->layer, k->in[RECURRENT_LENGTHS]) >= 0)
        return false;
    pool_run(b->shares_steps ? NULL : k->pool, b->tasks, members_task, job);
    return true;
}

static bool run_recurrent(const kernel_call *k) {
    const bound_recurrent *b = k->bound;
    recurrent_job job = {k, multiply, k->packed};
    if (!k->packed) {
        float *strips = (float *)((char *)k->scratch + pool_threads(k->pool) * b->work_bytes);
        make_strips(&b->layer, k->in[RECURRENT_RECURRENCE], strips);
        job.strips = strips;
    }
    return run_members(&job);
}

/* A step has one product, or for a GRU two. The packed block starts with their offsets in it. */
enum { MOST_PRODUCTS = 2 };

static int gates_of_product(const recurrent_layer *l, int index) {
    return index ? l->gates - first_product_gates(l) : first_product_gates(l);
}

static const void *packed_product(const void *packed, int index) {
    return (const char *)packed + ((const int64_t *)packed)[index];
}

static window_axis line_of(int64_t rows) {
    return (window_axis){rows, rows, .taps = 1, .stride = 1, .dilation = 1};
}

static const void *pack_gates(arena *a, const kernel_setup *setup, int index, size_t *bytes) {
    const recurrent_layer l = recurrent_layer_of(setup->op);
    const coded_tensor r = coded_operand(setup->op, OPERAND_WEIGHT);
    const int64_t first = index * l.size * first_product_gates(&l);
    product_weights w = {
        .data = (const int8_t *)r.codes->data + first * l.size,
        .filters = gates_of_product(&l, index) * l.size,
        .groups = 1,
        .inputs = l.size,
        .y = line_of(0),
        .x = line_of(0),
        .epilogue = {PRODUCT_CODES_TO_FLOAT, .per_row = true, .min = -INFINITY, .max = INFINITY},
    };
    product_channel *channels = w.filters ? ARENA_NEW(a, product_channel, w.filters) : NULL;
    for (int64_t i = 0; channels && i < w.filters; i++) {
        const qparams p = coded_qparams(&r, first + i);
        channels[i] = (product_channel){p.zero_point, p.scale};
        w.has_zero_points = w.has_zero_points || p.zero_point;
    }
    w.channels = channels;
    return channels ? product_pack(a, setup->isa, &w, bytes) : NULL;
}

static void pack_codes(const kernel_setup *setup) {
    arena work = {.ctx = ((const op_call *)setup->op)->ctx};
    const void *parts[MOST_PRODUCTS];
    size_t bytes[MOST_PRODUCTS] = {0};
    int64_t offsets[MOST_PRODUCTS + 1] = {MEMORY_ALIGNMENT};
    for (int i = 0; i < MOST_PRODUCTS; i++) {
        parts[i] = pack_gates(&work, setup, i, &bytes[i]);
        offsets[i + 1] = offsets[i] + round_up((int64_t)bytes[i], MEMORY_ALIGNMENT);
    }
    char *block = failed(work.ctx) ? NULL : kernel_packed_memory(setup, offsets[MOST_PRODUCTS]);
    if (block)
        memcpy(block, offsets, sizeof offsets);
    for (int i = 0; block && i < MOST_PRODUCTS && parts[i]; i++)
        memcpy(block + offsets[i], parts[i], bytes[i]);
    arena_free(&work);
}

typedef struct bound_codes {
    bound_recurrent shared;
    /* Offsets in a thread's work memory, after the sums. */
    int64_t codes, results, scratch;
    product_plan plans[MOST_PRODUCTS]; /* for `task_members` rows */
} bound_codes;

static int64_t bind_codes(const kernel_setup *setup, void *bound) {
    bound_codes *b = bound;
    if (!share_batch(setup, &b->shared))
        return FXQ_KERNEL_DECLINES;
    const recurrent_layer *l = &b->shared.layer;
    const int64_t rows = b->shared.task_members;
    const bool shares_steps = b->shared.shares_steps;
    const product_sizes sizes = {1, line_of(1), line_of(rows), shares_steps ? setup->threads : 1};
    int64_t scratch = 0;
    for (int i = 0; i < MOST_PRODUCTS && gates_of_product(l, i); i++)
        scratch = max64(scratch, product_bind(setup->isa, packed_product(setup->packed, i), &sizes,
                                              &b->plans[i]));
    b->codes = b->shared.work_bytes;
    b->results = b->codes + round_up(rows * l->size, MEMORY_ALIGNMENT);
    b->scratch = b->results + b->shared.work_bytes;
    b->shared.work_bytes = b->scratch + round_up(scratch, MEMORY_ALIGNMENT);
    return b->shared.work_bytes * (shares_steps ? 1 : setup->threads);
}

static qparams round_state(const kernel_call *k, const float *state, int64_t size, uint8_t *codes) {
    value_range range;
    if (!k->isa->codes->range(state, size, &range.min, &range.max)) {
        kernel_lost_nan(k);
        range = EMPTY_RANGE;
        range_include(&range, state, size);
    }
    const qparams p = recurrent_qparams(range);
    k->isa->codes->quantize(state, p.scale, false, limits_of(p, RECURRENT_CODES), codes, size);
    return p;
}

static void multiply_codes(const void *detail, const recurrent_product *r) {
    const recurrent_job *job = detail;
    const kernel_call *k = job->call;
    const bound_codes *b = k->bound;
    const recurrent_layer *l = &b->shared.layer;
    uint8_t *codes = (uint8_t *)job->work + b->codes;
    float *results = (float *)(job->work + b->results);
    float scales[MOST_TASK_MEMBERS] = {0};
    int32_t zeros[MOST_TASK_MEMBERS] = {0};
    for (int64_t i = 0; i < r->members; i++) {
        const qparams p =
            round_state(k, r->states + i * r->state_step, l->size, codes + i * l->size);
        scales[i] = p.scale;
        zeros[i] = p.zero_point;
    }
    /* The last task may have fewer members than the plan has rows. */
    memset(codes + r->members * l->size, 0,
           (size_t)((b->shared.task_members - r->members) * l->size));
    const int index = r->first_gate > 0;
    product_run(&(product_call){
        .isa = k->isa,
        .packed = packed_product(k->packed, index),
        .plan = &b->plans[index],
        .input = codes,
        .out = results,
        .row_scales = scales,
        .row_zeros = zeros,
        .row_step = 1,
        .scratch = job->work + b->scratch,
        .pool = b->shared.shares_steps ? k->pool : NULL,
    });
    const int64_t columns = r->gates * l->size;
    for (int64_t i = 0; i < r->members; i++) {
        float *sums = (float *)((char *)r->sums + i * recurrent_work_bytes(l));
        for (int64_t c = 0; c < columns; c++)
            sums[c] += results[i * columns + c];
    }
}

static bool run_codes(const kernel_call *k) {
    return run_members(&(recurrent_job){k, multiply_codes});
}

static const char *check_floats(const fxq_layer *layer) {
    return is_int8_recurrent(layer->root) ? "it rounds its state for a float recurrence" : NULL;
}

static const char *check_codes(const fxq_layer *layer) {
    const coded_tensor r = coded_operand(offered_call(layer), OPERAND_WEIGHT);
    if (!r.codes->data || !tensor_count(r.codes) || !has_sound_qparams(r))
        return "its recurrence is empty, or its codes or parameters are not usable constants";
    return product_sums_fit(last_dim(r.codes), true) ? NULL : "its sums could overflow int32";
}

static const kernel stepping = {sizeof(kernel), "recurrent",   sizeof(bound_recurrent),
                                bind_recurrent, run_recurrent, pack_recurrence};
static const kernel coded_stepping = {sizeof(kernel), "recurrent-int8", sizeof(bound_codes),
                                      bind_codes,     run_codes,        pack_codes};

const fxq_converter_def cpu_recurrent[] = {
    KERNEL_ROW("rnn", &stepping, check_floats),
    KERNEL_ROW("gru", &stepping, check_floats),
    KERNEL_ROW("lstm", &stepping, check_floats),
    KERNEL_ROW("qrnn", &coded_stepping, check_codes),
    KERNEL_ROW("qgru", &coded_stepping, check_codes),
    KERNEL_ROW("qlstm", &coded_stepping, check_codes),
    {0},
};
