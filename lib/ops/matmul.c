/* Matrix products and determinants. */
#include "ops/ops.h"

#include "base/arith.h"

#include <math.h>

static double dot(const float *a, const float *b, int64_t b_stride, int64_t length) {
    double sum = 0;
    for (int64_t k = 0; k < length; k++)
        sum += (double)a[k] * b[k * b_stride];
    return sum;
}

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
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++)
                *y++ = (float)dot(a + i * depth, b + j, columns, depth);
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
    const float *x = c->in[0]->data;
    const float *w = c->in[1]->data;
    int64_t columns = last_dim(c->out);
    int64_t depth = last_dim(c->in[0]);
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++) {
        double sum = dot(x + i / columns * depth, w + i % columns * depth, 1, depth);
        ((float *)c->out->data)[i] =
            (float)(sum + (c->in[2] ? element_real(c->in[2], i % columns) : 0));
    }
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

static int token_axis(const op_call *c) {
    return ((const attention_attrs *)c->attrs)->tokens_first ? 1 : 2;
}

static bool infer_attention(const op_call *c) {
    const fxq_tensor *q = c->in[ATTENTION_QUERY];
    const fxq_tensor *k = c->in[ATTENTION_KEY];
    const fxq_tensor *v = c->in[ATTENTION_VALUE];
    int tokens = token_axis(c);
    bool fit = q->rank == 4 && k->rank == 4 && v->rank == 4 &&
               dims_may_equal(c->dims, q->shape[3], k->shape[3]);
    for (int axis = 0; fit && axis < 3; axis++)
        fit = dims_may_equal(c->dims, k->shape[axis], v->shape[axis]) &&
              (axis == tokens || dims_may_equal(c->dims, q->shape[axis], k->shape[axis]));
    if (!fit)
        return REFUSE(c, "`query`, `key` and `value` must have 4 axes with matching sizes");
    for (int axis = 0; axis < c->in[ATTENTION_SCALE]->rank; axis++)
        if (c->in[ATTENTION_SCALE]->shape[axis] != 1)
            return REFUSE(c, "`scale` must have one element");

    const fxq_tensor *mask = c->in[ATTENTION_MASK];
    fxq_dim scores[] = {q->shape[0], q->shape[3 - tokens], q->shape[tokens], k->shape[tokens]};
    for (int axis = 0; mask && axis < mask->rank; axis++)
        if (mask->rank > 4 ||
            (!dims_may_equal(c->dims, mask->shape[axis], 1) &&
             !dims_may_equal(c->dims, mask->shape[axis], scores[axis + 4 - mask->rank])))
            return REFUSE(c, "`mask` must broadcast to [batch, heads, queries, keys]");
    *c->out = *q;
    c->out->shape[3] = v->shape[3];
    return true;
}

head_layout head_layout_of(const op_call *c, const fxq_tensor *t) {
    int tokens = token_axis(c);
    return (head_layout){
        .heads = t->shape[3 - tokens],
        .tokens = t->shape[tokens],
        .size = t->shape[3],
        .batch_stride = shape_product(t, 1, 4),
        .head_stride = shape_product(t, 4 - tokens, 4),
        .token_stride = shape_product(t, tokens + 1, 4),
    };
}

static float *token_at(const op_call *c, const fxq_tensor *t, const int64_t *place, int64_t token) {
    head_layout l = head_layout_of(c, t);
    return (float *)t->data + place[0] * l.batch_stride + place[1] * l.head_stride +
           token * l.token_stride;
}

/* `place` is a batch, a head and a query. Rounds as the unfused ops would, because a huge mask
 * value must swallow the score. */
static float score(const op_call *c, const int64_t *place, int64_t key) {
    float product = (float)dot(token_at(c, c->in[ATTENTION_QUERY], place, place[2]),
                               token_at(c, c->in[ATTENTION_KEY], place, key), 1,
                               last_dim(c->in[ATTENTION_KEY]));
    product *= *(const float *)c->in[ATTENTION_SCALE]->data;
    if (!c->in[ATTENTION_MASK])
        return product;
    strides s = broadcast_strides(c->in[ATTENTION_MASK], 4);
    int64_t at = place[0] * s.at[0] + place[1] * s.at[1] + place[2] * s.at[2] + key * s.at[3];
    float mask = ((const float *)c->in[ATTENTION_MASK]->data)[at];
    return ((const attention_attrs *)c->attrs)->mask_fills && mask <= HIGHEST_FILL ? mask
                                                                                   : product + mask;
}

static void weigh_keys(const op_call *c, const int64_t *place, double *weights, int64_t keys) {
    const attention_attrs *a = c->attrs;
    double highest = -INFINITY;
    double total = 0;
    bool all_masked = true;
    for (int64_t key = 0; key < keys; key++) {
        weights[key] = score(c, place, key);
        highest = weights[key] > highest ? weights[key] : highest;
        all_masked = all_masked && weights[key] == -INFINITY;
    }
    for (int64_t key = 0; key < keys; key++)
        total += weights[key] = exp(weights[key] - highest);
    bool zeros = (a->nan_to_zero && isnan(total)) || (a->masked_to_zero && all_masked);
    for (int64_t key = 0; key < keys; key++)
        weights[key] = zeros ? 0 : weights[key] / total;
}

static void attend(const op_call *c, const int64_t *place, double *weights) {
    head_layout values = head_layout_of(c, c->in[ATTENTION_VALUE]);
    double *sums = memset(weights + values.tokens, 0, (size_t)values.size * sizeof *sums);
    weigh_keys(c, place, weights, values.tokens);
    for (int64_t key = 0; key < values.tokens; key++) {
        const float *v = token_at(c, c->in[ATTENTION_VALUE], place, key);
        for (int64_t i = 0; i < values.size; i++)
            sums[i] += weights[key] * v[i];
    }
    float *y = token_at(c, c->out, place, place[2]);
    for (int64_t i = 0; i < values.size; i++)
        y[i] = (float)sums[i];
}

static void eval_attention(const op_call *c) {
    head_layout out = head_layout_of(c, c->out);
    int64_t keys = head_layout_of(c, c->in[ATTENTION_VALUE]).tokens;
    double *room = work_memory(c->ctx, (size_t)(keys + out.size), sizeof *room);
    for (int64_t i = 0, count = shape_product(c->out, 0, 3); room && i < count; i++)
        attend(c,
               (int64_t[]){i / out.tokens / out.heads, i / out.tokens % out.heads, i % out.tokens},
               room);
}

static int64_t attention_macs(const op_call *c) {
    head_layout keys = head_layout_of(c, c->in[ATTENTION_KEY]);
    return last_dim(c->out) ? keys.tokens + keys.tokens * keys.size / last_dim(c->out) : 0;
}

const fxq_op op_attention = {
    .name = "attention",
    PARAMS({"query", T_F32}, {"key", T_F32}, {"value", T_F32}, {"scale", T_F32},
           {"mask", T_F32, .optional = true}),
    ATTRS(attention_attrs, FLAG_FIELD(attention_attrs, tokens_first),
          FLAG_FIELD(attention_attrs, nan_to_zero), FLAG_FIELD(attention_attrs, masked_to_zero),
          FLAG_FIELD(attention_attrs, mask_fills)),
    .infer = infer_attention,
    .eval = eval_attention,
    .macs_per_element = attention_macs,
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
    double *m = work_memory(c->ctx, (size_t)(n * n), sizeof *m);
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
