/* Ops that move elements without looking at them. */
#include "lower/cpu/cpu.h"

/* The result as a batch of matrices, each a regular part of the input from element `start` on. */
typedef struct bound_move {
    work_split work; /* over the rows of the walk */
    walk w;
    int64_t start, element_size;
} bound_move;

static int64_t bind_move(const op_call *c, strides from, int64_t start, bound_move *b) {
    const walk w = walk_strided(c->out, &from, 1);
    int64_t size = (int64_t)dtypes[c->out->dtype].size;
    *b = (bound_move){{w.rows, w.length}, w, start, size};
    if (w.rank < 2)
        return FXQ_KERNEL_DECLINES;
    bool transposes = w.stride[0].at[w.rank - 2] == 1 && (size == 1 || size == sizeof(float));
    return w.step[0] == 1 || transposes ? 0 : FXQ_KERNEL_DECLINES;
}

static int64_t bind_transpose(const kernel_setup *setup, void *bound) {
    return bind_move(setup->op, transposed_strides(setup->op), 0, bound);
}

static int64_t bind_slice(const kernel_setup *setup, void *bound) {
    int64_t start = 0;
    strides from = sliced_strides(setup->op, &start);
    return bind_move(setup->op, from, start, bound);
}

/* Moves rows from `first` on, as many as one call of a microkernel can, and returns their number. A
 * row of the result is either contiguous in the input, or one of neighbouring columns. */
static int64_t move_some(const kernel_call *k, int64_t first, int64_t most) {
    enum { BLOCK = 1024 };
    const window_kernels *kernels = k->isa->windows;
    const bound_move *b = k->bound;
    const walk *w = &b->w;
    int64_t size = b->element_size;
    int64_t height = w->size[w->rank - 2];
    int64_t rows = min64(min64(height - first % height, most), BLOCK);
    int64_t at[WALK_OPERANDS];
    walk_row(w, first, at);
    const void *x = (const char *)k->in[0] + (b->start + at[0]) * size;
    void *y = (char *)k->out[0] + first * w->length * size;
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

static bool run_move(const kernel_call *k) {
    const bound_move *b = k->bound;
    run_ranges(k->pool, b->work.items, b->work.cost, move_rows, k);
    return true;
}

static const kernel slicing = {sizeof(kernel), "slice", sizeof(bound_move), bind_slice, run_move};
static const kernel transposing = {sizeof(kernel), "transpose", sizeof(bound_move), bind_transpose,
                                   run_move};

/* A row is all that lies at one index of the axes before the joined one. */
typedef struct bound_concat {
    work_split work; /* over the rows */
    int64_t row_bytes, count;
    int64_t part_bytes[]; /* of each argument's row */
} bound_concat;

static int64_t bind_concat(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const int axis = (int)((const axis_attrs *)c->attrs)->axis;
    const int64_t unit =
        shape_product(c->out, axis + 1, c->out->rank) * (int64_t)dtypes[c->out->dtype].size;
    bound_concat *b = bound;
    b->row_bytes = c->out->shape[axis] * unit;
    b->work = (work_split){shape_product(c->out, 0, axis), b->row_bytes / (int64_t)sizeof(float)};
    b->count = c->count;
    for (int i = 0; i < c->count; i++)
        b->part_bytes[i] = c->in[i]->shape[axis] * unit;
    return 0;
}

/* A few rows at a time, so that the result's rows stay in the cache from one part to the next. */
static void concat_range(const void *job, int64_t first, int64_t end) {
    enum { CACHED_BYTES = 8 << 10, LEAST_ROWS = 8 };
    const kernel_call *k = job;
    const bound_concat *b = k->bound;
    const int64_t row_bytes = b->row_bytes;
    for (int64_t most = max64(CACHED_BYTES / row_bytes, LEAST_ROWS); first < end; first += most) {
        uint8_t *to = (uint8_t *)k->out[0] + first * row_bytes;
        for (int64_t i = 0; i < b->count; i++) {
            int64_t length = b->part_bytes[i];
            if (length)
                k->isa->windows->copy_rows((const uint8_t *)k->in[i] + first * length, length, to,
                                           row_bytes, min64(most, end - first), length);
            to += length;
        }
    }
}
RANGE_KERNEL(concat, bound_concat, bind_concat, .name = "concat",
             .bound_bytes_per_argument = sizeof(int64_t));

const fxq_converter_def cpu_moves[] = {
    KERNEL_ROW("transpose", &transposing, NULL),
    KERNEL_ROW("slice", &slicing, NULL),
    KERNEL_ROW("concat", &concat_step, NULL),
    {0},
};
