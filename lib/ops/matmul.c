/* Matrix products and determinants. */
#include "ops/ops.h"

#include "base/arith.h"
#include "ops/chains.h"

#include <math.h>

static bool infer_matmul(const op_call *c) {
    const fxq_tensor *a = c->in[0];
    const fxq_tensor *b = c->in[1];
    fxq_tensor b_batch = batch_axes(b);
    *c->out = batch_axes(a);
    if (!dims_may_equal(c->dims, last_dim(a), b->shape[b->rank - 2]))
        return REFUSE(c, "the inner sizes differ");
    if (!broadcast_shape(c, c->out, &b_batch))
        return false;
    c->out->shape[c->out->rank++] = a->shape[a->rank - 2];
    c->out->shape[c->out->rank++] = last_dim(b);
    return true;
}

walk matmul_batches(const op_call *c) {
    fxq_tensor batches[] = {batch_axes(c->in[0]), batch_axes(c->in[1]), batch_axes(c->out)};
    return walk_broadcast(&batches[2], (const fxq_tensor *[]){&batches[0], &batches[1]}, 2);
}

void matmul_operands(const walk *batches, int64_t index, int64_t matrices[2]) {
    int64_t at[WALK_OPERANDS];
    walk_row(batches, index / batches->length, at);
    for (int i = 0; i < 2; i++)
        matrices[i] = at[i] + index % batches->length * batches->step[i];
}

static void eval_matmul(const op_call *c) {
    int64_t rows = c->out->shape[c->out->rank - 2];
    int64_t columns = last_dim(c->out);
    int64_t depth = last_dim(c->in[0]);
    float *y = c->out->data;
    walk batches = matmul_batches(c);
    for (int64_t m = 0, count = shape_product(c->out, 0, c->out->rank - 2); m < count; m++) {
        int64_t matrices[2];
        matmul_operands(&batches, m, matrices);
        const float *a = (const float *)c->in[0]->data + matrices[0] * rows * depth;
        const float *b = (const float *)c->in[1]->data + matrices[1] * depth * columns;
        for (int64_t i = 0; i < rows; i++, y += columns) {
            if (columns == 1)
                *y = dot_product(a + i * depth, b, depth);
            else
                add_products(start_chains(y, NULL, 0, columns), a + i * depth,
                             (chain_weights){b, depth, columns, columns, 1});
        }
    }
}

int64_t macs_of_row(const op_call *c) {
    return last_dim(c->in[0]);
}

const fxq_op op_matmul = {
    .name = "matmul",
    PARAMS({"a", T_F32, 2}, {"b", T_F32, 2}),
    .infer = infer_matmul,
    .eval = eval_matmul,
    .macs_per_element = macs_of_row,
};

bool infer_linear_with(const op_call *c, int weight, int bias) {
    const fxq_tensor *w = c->in[weight];
    if (w->rank != 2 || !dims_may_equal(c->dims, w->shape[1], last_dim(c->in[0])))
        return REFUSE(c, "`weight` must be [outputs, inputs], with the last size of `x` as inputs");
    *c->out = *c->in[0];
    c->out->shape[c->out->rank - 1] = w->shape[0];
    return check_vector(c, bias, w->shape[0]);
}

static bool infer_linear(const op_call *c) {
    return infer_linear_with(c, 1, 2);
}

static void eval_linear(const op_call *c) {
    int64_t columns = last_dim(c->out);
    int64_t depth = last_dim(c->in[0]);
    for (int64_t row = 0, rows = tensor_count(c->out) / columns; row < rows; row++)
        add_products(start_chains((float *)c->out->data + row * columns, c->in[2], 0, columns),
                     (const float *)c->in[0]->data + row * depth,
                     (chain_weights){c->in[1]->data, depth, columns, 1, depth});
}

layer_axes row_layer_axes(const fxq_op *op, const void *attrs, int rank) {
    (void)op;
    (void)attrs;
    return (layer_axes){rank - 1, 1};
}

DECLARE_OP(qlinear)

const fxq_op op_linear = {
    .name = "linear",
    PARAMS({"x", T_F32, 1}, {"weight", T_F32}, {"bias", T_F32, .optional = true}),
    .infer = infer_linear,
    .eval = eval_linear,
    .layer = &(const layer_def){0, 1, 2, .axes = row_layer_axes, .int8 = &op_qlinear},
    .macs_per_element = macs_of_row,
};

static bool infer_det(const op_call *c) {
    *c->out = batch_axes(c->in[0]);
    return dims_may_equal(c->dims, last_dim(c->in[0]), c->in[0]->shape[c->out->rank]) ||
           REFUSE(c, "the matrices must be square");
}

/* Gaussian elimination with partial pivoting, which overwrites the matrix. */
static double determinant(double *m, int64_t n) {
    double product = 1;
    for (int64_t k = 0; k < n && product != 0; k++) {
        int64_t pivot = k;
        for (int64_t i = k + 1; i < n; i++)
            pivot = fabs(m[i * n + k]) <= fabs(m[pivot * n + k]) ? pivot : i;
        for (int64_t j = k; j < n; j++) {
            double held = m[k * n + j];
            m[k * n + j] = m[pivot * n + j];
            m[pivot * n + j] = held;
        }
        product *= pivot == k ? m[k * n + k] : -m[k * n + k];
        for (int64_t i = k + 1; i < n; i++)
            for (int64_t j = k + 1; j < n; j++)
                m[i * n + j] -= m[i * n + k] / m[k * n + k] * m[k * n + j];
    }
    return product;
}

static void eval_det(const op_call *c) {
    int64_t n = last_dim(c->in[0]);
    double *m = work_memory(c->ctx, n * n, sizeof *m);
    for (int64_t i = 0; m && i < tensor_count(c->out); i++) {
        for (int64_t k = 0; k < n * n; k++)
            m[k] = element_real(c->in[0], i * n * n + k);
        element_set_real(c->out, i, determinant(m, n));
    }
}

static int64_t det_steps(const op_call *c) {
    int64_t n = last_dim(c->in[0]);
    return size_mul(size_mul(n, n), n);
}

const fxq_op op_det = {
    .name = "det",
    PARAMS({"x", T_FLOAT, 2}),
    .infer = infer_det,
    .eval = eval_det,
    .steps_per_element = det_steps,
};
