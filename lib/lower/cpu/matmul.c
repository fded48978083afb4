/* Products of two activations, whose right side is packed as they run. */
#include "kernels/matrices.h"
#include "lower/cpu/cpu.h"

/* Fewer rows than this do not repay packing the right side again. */
enum { LEAST_PART_ROWS = 24 };

static matrix some_rows(matrix m, int64_t first, int64_t most) {
    m.data += first * m.row_step;
    m.rows = min64(most, m.rows - first);
    return m;
}

/* With fewer matrices than threads, each is cut into parts, which pack the right side again. */
static int64_t parts_per_matrix(const kernel_setup *setup, int64_t matrices, int64_t rows) {
    return min64(ceil_div(setup->threads, matrices), ceil_div(rows, LEAST_PART_ROWS));
}

static int64_t bytes_for_all_threads(const kernel_setup *setup, int64_t floats) {
    return size_mul(floats, setup->threads * (int64_t)sizeof(float));
}

typedef struct bound_matmul {
    walk batches;
    int64_t matrices, parts;
    int64_t rows, depth, columns;
    int64_t room; /* the floats of each thread's scratch space */
} bound_matmul;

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
    b->parts = parts_per_matrix(setup, b->matrices, b->rows);
    b->room = matrix_room(setup->isa, b->depth, b->columns);
    return b->depth ? bytes_for_all_threads(setup, b->room) : FXQ_KERNEL_DECLINES;
}

static matrix matrix_at(const void *batch, int64_t index, int64_t rows, int64_t columns) {
    return (matrix){(float *)batch + index * rows * columns, rows, columns, columns, 1};
}

static void matmul_task(const void *job, int64_t task, int thread) {
    const kernel_call *k = job;
    const bound_matmul *b = k->bound;
    int64_t operands[2];
    matmul_operands(&b->batches, task / b->parts, operands);
    matrix left = matrix_at(k->in[0], operands[0], b->rows, b->depth);
    matrix out = matrix_at(k->out[0], task / b->parts, b->rows, b->columns);
    int64_t first = b->rows * (task % b->parts) / b->parts;
    int64_t count = b->rows * (task % b->parts + 1) / b->parts - first;
    float *right = (float *)k->scratch + thread * b->room;
    matrix_pack(k->isa, right, matrix_at(k->in[1], operands[1], b->depth, b->columns));
    matrix_multiply(k->isa, some_rows(left, first, count), right, some_rows(out, first, count));
}

static bool run_matmul(const kernel_call *k) {
    const bound_matmul *b = k->bound;
    pool_run(k->pool, b->matrices * b->parts, matmul_task, k);
    return true;
}

static const kernel matmul = {sizeof(kernel), "matmul-float", sizeof(bound_matmul), bind_matmul,
                              run_matmul};

const fxq_converter_def cpu_matmuls[] = {
    KERNEL_ROW("matmul", &matmul, NULL),
    {0},
};
