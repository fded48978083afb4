/* Products of two activations. A right side that many rows use is packed as they run. */
#include "kernels/chains.h"
#include "kernels/matrices.h"
#include "lower/cpu/cpu.h"

enum {
    /* Packing the right side pays from this many rows, if it has at least so many elements. */
    LEAST_PACKED_ROWS = 12,
    LEAST_PACKED_ELEMENTS = 512,
    /* It is packed this many columns at a time, which then stay in cache. */
    PACKED_COLUMNS = 64,
    /* A wide right side that is not packed is read this many rows at a time, each front to back. */
    STREAMED_DEPTH = 16,
    LEAST_TASK_MACS = 1 << 16,
    TASKS_PER_THREAD = 2,
};

typedef enum matmul_way { BY_DOTS, UNPACKED, PACKED } matmul_way;

/* A task is some whole matrices, or else a part of one: some of its rows, or of its columns. */
typedef struct bound_matmul {
    walk batches;
    matmul_way way;
    int64_t matrices, rows, depth, columns;
    int64_t task_matrices, parts, part_rows, part_columns;
    int64_t room; /* the floats of each thread's scratch space */
} bound_matmul;

static matmul_way way_of(const bound_matmul *b) {
    if (b->columns == 1)
        return BY_DOTS;
    bool pays = b->rows >= LEAST_PACKED_ROWS && b->depth * b->columns >= LEAST_PACKED_ELEMENTS;
    return pays || b->depth > LONGEST_CHAIN ? PACKED : UNPACKED;
}

static void divide_matmul(bound_matmul *b, int64_t threads) {
    /* With few rows or columns, reading the operands takes as long as so many multiply-adds. */
    int64_t macs = size_mul(size_mul(b->matrices, b->depth), (b->rows + 3) * (b->columns + 3));
    int64_t tasks = threads > 1 ? min64(threads * TASKS_PER_THREAD, macs / LEAST_TASK_MACS + 1) : 1;
    int64_t parts = ceil_div(min64(tasks, threads), b->matrices);
    b->task_matrices = ceil_div(b->matrices, tasks);
    b->part_rows = b->rows;
    b->part_columns = b->columns;
    /* Parts of the rows each pack the right side again. */
    if (b->columns >= parts * PACKED_COLUMNS && b->columns * 2 >= b->rows)
        b->part_columns = round_up(ceil_div(b->columns, parts), PACKED_COLUMNS);
    else
        b->part_rows = ceil_div(b->rows, parts);
    b->parts = ceil_div(b->rows, b->part_rows) * ceil_div(b->columns, b->part_columns);
}

static int64_t bind_matmul(const kernel_setup *setup, void *bound) {
    const fxq_tensor *out = setup->results;
    bound_matmul *b = bound;
    *b = (bound_matmul){
        .batches = matmul_batches(setup->op),
        .matrices = shape_product(out, 0, out->rank - 2),
        .rows = out->shape[out->rank - 2],
        .depth = last_dim(setup->args[0]),
        .columns = last_dim(out),
    };
    b->way = way_of(b);
    divide_matmul(b, setup->threads);
    if (b->way == PACKED)
        b->room = matrix_room(setup->isa, b->depth, min64(b->columns, PACKED_COLUMNS));
    return b->depth ? size_mul(b->room, setup->threads * (int64_t)sizeof(float))
                    : FXQ_KERNEL_DECLINES;
}

static void multiply_packed(const kernel_set *isa, const plain_product *p, float *room) {
    const matrix left = {(float *)p->left, p->rows, p->depth, p->left_step, 1};
    for (int64_t j = 0; j < p->columns; j += PACKED_COLUMNS) {
        int64_t columns = min64(PACKED_COLUMNS, p->columns - j);
        matrix_pack(isa, room,
                    (matrix){(float *)p->right + j, p->depth, columns, p->right_step, 1});
        matrix_multiply(isa, left, room, (matrix){p->out + j, p->rows, columns, p->out_step, 1});
    }
}

static void multiply_unpacked(const kernel_set *isa, const plain_product *p) {
    int64_t stretch = p->right_step > 2 * (int64_t)STRIP_COLUMNS ? STREAMED_DEPTH : p->depth;
    plain_product some = *p;
    for (int64_t k = 0; k < p->depth; k += stretch) {
        some.left = p->left + k;
        some.right = p->right + k * p->right_step;
        some.depth = min64(stretch, p->depth - k);
        some.continues = k > 0;
        isa->chains->multiply(&some);
    }
}

static void matmul_task(const void *job, int64_t task, int thread) {
    const kernel_call *k = job;
    const bound_matmul *b = k->bound;
    const walk *batches = &b->batches;
    bool by_rows = b->part_rows < b->rows;
    int64_t row = by_rows ? task % b->parts * b->part_rows : 0;
    int64_t column = by_rows ? 0 : task % b->parts * b->part_columns;
    plain_product p = {
        .rows = min64(b->part_rows, b->rows - row),
        .depth = b->depth,
        .columns = min64(b->part_columns, b->columns - column),
        .left_step = b->depth,
        .right_step = b->columns,
        .out_step = b->columns,
    };
    int64_t index = task / b->parts * b->task_matrices;
    for (int64_t end = min64(b->matrices, index + b->task_matrices); index < end;) {
        int64_t at[2];
        matmul_operands(batches, index, at);
        int64_t row_end = min64(end, (index / batches->length + 1) * batches->length);
        for (; index < row_end; index++, at[0] += batches->step[0], at[1] += batches->step[1]) {
            p.left = (const float *)k->in[0] + (at[0] * b->rows + row) * b->depth;
            p.right = (const float *)k->in[1] + at[1] * b->depth * b->columns + column;
            p.out = (float *)k->out[0] + (index * b->rows + row) * b->columns + column;
            if (b->way == BY_DOTS)
                k->isa->chains->dot_products(p.left, p.depth, p.right, p.out, p.rows);
            else if (b->way == UNPACKED)
                multiply_unpacked(k->isa, &p);
            else
                multiply_packed(k->isa, &p, (float *)k->scratch + thread * b->room);
        }
    }
}

static bool run_matmul(const kernel_call *k) {
    const bound_matmul *b = k->bound;
    pool_run(k->pool, ceil_div(b->matrices, b->task_matrices) * b->parts, matmul_task, k);
    return true;
}

static const kernel matmul = {sizeof(kernel), "matmul-float", sizeof(bound_matmul), bind_matmul,
                              run_matmul};

const fxq_converter_def cpu_matmuls[] = {
    KERNEL_ROW("matmul", &matmul, NULL),
    {0},
};
