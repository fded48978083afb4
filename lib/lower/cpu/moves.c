/* Ops that move elements without looking at them. */
#include "lower/cpu/cpu.h"

/* The result as a batch of matrices, each a regular part of the input from element `start` on. */
typedef struct move_job {
    const kernel_call *k;
    walk w;
    int64_t start;
} move_job;

/* Moves rows from `first` on, as many as one call of a kernel can, and returns their number. A row
 * of the result is either contiguous in the input, or one of neighbouring columns. */
static int64_t move_some(const move_job *j, int64_t first, int64_t most) {
    enum { BLOCK = 1024 };
    const window_kernels *kernels = j->k->isa->windows;
    const op_call *c = j->k->op;
    const walk *w = &j->w;
    int64_t size = (int64_t)dtypes[c->out->dtype].size;
    int64_t height = w->size[w->rank - 2];
    int64_t rows = min64(min64(height - first % height, most), BLOCK);
    int64_t at[WALK_OPERANDS];
    walk_row(w, first, at);
    const void *x = element_address(c->in[0], j->start + at[0]);
    void *y = element_address(c->out, first * w->length);
    if (w->step[0] == 1) {
        kernels->copy_rows(x, w->stride[0].at[w->rank - 2] * size, y, w->length * size, rows,
                           w->length * size);
        return rows;
    }
    transposition t = {x, y, 1, w->length, rows, 0, w->step[0], size};
    if (rows == height && w->rank > 2) {
        int64_t depth = w->size[w->rank - 3];
        t.matrices = min64(most / height, depth - first / height % depth);
        t.matrix_step = w->stride[0].at[w->rank - 3];
    }
    kernels->transpose(&t);
    return t.matrices * rows;
}

static void move_rows(const void *job, int64_t first, int64_t end) {
    while (first < end)
        first += move_some(job, first, end - first);
}

static void move(const kernel_call *k, strides from, int64_t start) {
    move_job j = {k, walk_strided(k->op->out, &from, 1), start};
    size_t size = dtypes[k->op->out->dtype].size;
    if (j.w.rank >= 2 && (j.w.step[0] == 1 || (j.w.stride[0].at[j.w.rank - 2] == 1 &&
                                               (size == 1 || size == sizeof(float)))))
        run_ranges(k, j.w.rows, j.w.length, move_rows, &j);
    else
        op_eval(k->op);
}

static void run_transpose(const kernel_call *k) {
    move(k, transposed_strides(k->op), 0);
}

static void run_slice(const kernel_call *k) {
    int64_t start = 0;
    strides from = sliced_strides(k->op, &start);
    move(k, from, start);
}

static int64_t concat_rows(const op_call *c) {
    return shape_product(c->out, 0, (int)((const axis_attrs *)c->attrs)->axis);
}

/* A few rows at a time, so that the result's stay in the cache from one part to the next. */
static void concat_range(const void *job, int64_t first, int64_t end) {
    enum { CACHED_BYTES = 8 << 10, LEAST_ROWS = 8 };
    const kernel_call *k = job;
    const op_call *c = k->op;
    const int axis = (int)((const axis_attrs *)c->attrs)->axis;
    const int64_t unit =
        shape_product(c->out, axis + 1, c->out->rank) * (int64_t)dtypes[c->out->dtype].size;
    const int64_t row_bytes = c->out->shape[axis] * unit;
    for (int64_t most = max64(CACHED_BYTES / row_bytes, LEAST_ROWS); first < end; first += most) {
        uint8_t *to = (uint8_t *)c->out->data + first * row_bytes;
        for (int i = 0; i < c->count; i++) {
            int64_t length = c->in[i]->shape[axis] * unit;
            if (length)
                k->isa->windows->copy_rows((const uint8_t *)c->in[i]->data + first * length, length,
                                           to, row_bytes, min64(most, end - first), length);
            to += length;
        }
    }
}

static void run_concat(const kernel_call *k) {
    int64_t rows = concat_rows(k->op);
    run_ranges(k, rows, (int64_t)tensor_bytes(k->op->out) / rows / GEMM_WORD, concat_range, k);
}

static const kernel joining = {"concat", run_concat};
static const kernel slicing = {"slice", run_slice};
static const kernel transposing = {"transpose", run_transpose};

const converter cpu_moves[] = {
    {&op_transpose, &transposing},
    {&op_slice, &slicing},
    {&op_concat, &joining},
    {0},
};
