/* Ops that work element by element, or along rows. */
#include "lower/cpu/cpu.h"

static float *floats_at(const fxq_tensor *t, int64_t index) {
    return t ? (float *)t->data + index : NULL;
}

static uint8_t *codes_at(const fxq_tensor *t, int64_t index) {
    return (uint8_t *)t->data + index;
}

/* Each of these kernels is a range_task over the elements or the rows of the result. */
#define OVER_ELEMENTS(name)                                          \
    static void run_##name(const kernel_call *k) {                   \
        run_ranges(k, tensor_count(k->op->out), 1, name##_range, k); \
    }                                                                \
    static const kernel name##_step = {#name, run_##name, .overwrites = 1}

#define OVER_ROWS(name)                                                                \
    static void run_##name(const kernel_call *k) {                                     \
        int64_t length = last_dim(k->op->out);                                         \
        run_ranges(k, tensor_count(k->op->out) / length, 2 * length, name##_range, k); \
    }                                                                                  \
    static const kernel name##_step = {#name, run_##name, .overwrites = 1}

#define OP_ADDRESS(name) &op_##name,

static int index_of(const fxq_op *op, const fxq_op *const *ops) {
    int index = 0;
    while (ops[index] != op)
        index++;
    return index;
}

static void unary_range(const void *job, int64_t first, int64_t end) {
    static const fxq_op *const ops[] = {UNARY_KERNELS(OP_ADDRESS)};
    const kernel_call *k = job;
    const op_call *c = k->op;
    activation_attrs a =
        c->op->attrs_size ? *(const activation_attrs *)c->attrs : (activation_attrs){0};
    k->isa->floats->unary[index_of(c->op, ops)](floats_at(c->in[0], first),
                                                floats_at(c->out, first), end - first,
                                                &(unary_params){a.min, a.max, a.alpha, a.beta});
}
OVER_ELEMENTS(unary);

/* The part of an operand from element `at` on. Its scale follows it, if it has one. */
static row_operand operand_of(const fxq_tensor *const *operand, const walk *w, int side,
                              int64_t at) {
    qparams p = operand[0]->dtype == FXQ_U8 ? qparams_at(operand + 1, 0) : (qparams){0};
    return (row_operand){element_address(operand[0], at), w->step[side],
                         w->rank > 1 ? w->stride[side].at[w->rank - 2] : 0, p.scale, p.zero_point};
}

static void combine_rows(const kernel_call *k, const row_operand *x, int64_t first, int64_t rows,
                         int64_t length) {
    static const fxq_op *const ops[] = {BINARY_KERNELS(OP_ADDRESS)};
    const op_call *c = k->op;
    if (c->out->dtype == FXQ_F32) {
        k->isa->floats->binary[index_of(c->op, ops)](x, floats_at(c->out, first), rows, length);
        return;
    }
    qparams y = qparams_at(c->in + QADD_Y_SCALE, 0);
    if (!k->isa->codes->combine(x, c->op == &op_qmul, y.scale,
                                limits_of(y, output_codes(c->attrs, y)), codes_at(c->out, first),
                                rows, length))
        report_lost_nan(c);
}

/* Rows may be as short as a pixel, so a kernel gets as many at once as lie evenly apart. */
static void binary_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const op_call *c = k->op;
    const fxq_tensor *const *second = c->in + (c->count == QADD_ARGS ? QADD_B : 1);
    walk w = walk_broadcast(c->out, (const fxq_tensor *[]){c->in[0], *second}, 2);
    int64_t height = w.rank > 1 ? w.size[w.rank - 2] : 1;
    while (first < end) {
        int64_t row = first / w.length;
        int64_t skip = first % w.length;
        int64_t length = min64(w.length - skip, end - first);
        int64_t rows = length < w.length ? 1 : min64((end - first) / length, height - row % height);
        int64_t at[WALK_OPERANDS];
        walk_row(&w, row, at);
        row_operand x[] = {operand_of(c->in, &w, 0, at[0] + skip * w.step[0]),
                           operand_of(second, &w, 1, at[1] + skip * w.step[1])};
        combine_rows(k, x, first, rows, length);
        first += rows * length;
    }
}
OVER_ELEMENTS(binary);

static void lookup_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    k->isa->codes->look_up(codes_at(k->op->in[0], first), k->op->in[1]->data,
                           codes_at(k->op->out, first), end - first);
}
OVER_ELEMENTS(lookup);

static void softmax_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    int64_t length = last_dim(k->op->out);
    k->isa->floats->softmax(&(softmax_rows){floats_at(k->op->in[0], first * length), NULL,
                                            floats_at(k->op->out, first * length), end - first,
                                            length, length, .scale = 1});
}
OVER_ROWS(softmax);

static void layer_norm_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const op_call *c = k->op;
    int64_t length = last_dim(c->out);
    k->isa->floats->layer_norm(floats_at(c->in[0], first * length), floats_at(c->in[1], 0),
                               floats_at(c->in[2], 0), ((const norm_attrs *)c->attrs)->eps,
                               c->op == &op_layer_norm, floats_at(c->out, first * length),
                               end - first, length);
}
OVER_ROWS(layer_norm);

static void quantize_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const op_call *c = k->op;
    qparams p = qparams_at(c->in + QUANTIZE_SCALE, 0);
    if (!k->isa->codes->quantize(
            floats_at(c->in[0], first), p.scale, ((const quantize_attrs *)c->attrs)->divide,
            limits_of(p, codes_of(c->attrs)), codes_at(c->out, first), end - first))
        report_lost_nan(c);
}
OVER_ELEMENTS(quantize);

static void dequantize_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    qparams p = qparams_at(k->op->in + QUANTIZE_SCALE, 0);
    k->isa->codes->dequantize(codes_at(k->op->in[0], first), p.scale, p.zero_point,
                              floats_at(k->op->out, first), end - first);
}
OVER_ELEMENTS(dequantize);

/* For the rows of an embedding, whose parameters are gathered with them. */
static void run_signed_rows(const kernel_call *k) {
    const op_call *c = k->op;
    int64_t length = last_dim(c->out);
    for (int64_t row = 0, rows = tensor_count(c->in[QUANTIZE_SCALE]); row < rows; row++) {
        qparams p = qparams_at(c->in + QUANTIZE_SCALE, row);
        const int8_t *x = (const int8_t *)c->in[0]->data + row * length;
        float *y = floats_at(c->out, row * length);
        for (int64_t i = 0; p.zero_point == 0 && i < length; i++)
            y[i] = (float)x[i] * p.scale;
        for (int64_t i = 0; p.zero_point != 0 && i < length; i++)
            y[i] = dequantize_value(x[i], p);
    }
}

static const kernel signed_rows_step = {"dequantize-rows", run_signed_rows};

static value_range range_of_row(const kernel_call *k, const float *x, int64_t length) {
    value_range range;
    if (!k->isa->codes->range(x, length, &range.min, &range.max)) {
        report_lost_nan(k->op);
        range = EMPTY_RANGE;
        range_include(&range, x, length);
    }
    return range;
}

static void dynamic_range(const void *job, int64_t first, int64_t end) {
    enum { CACHED_FLOATS = 6 << 10 };
    const kernel_call *k = job;
    const op_call *c = k->op;
    const quantize_attrs *a = c->attrs;
    const code_range codes = codes_of(a);
    int64_t length = shape_product(c->out, (int)a->axis, c->out->rank);
    int64_t most = min64(max64(CACHED_FLOATS / length, 1), ROWS_AT_ONCE);
    float *scales = c->out[1].data;
    int32_t *zero_points = c->out[2].data;
    for (; first < end; first += most) {
        int64_t last = min64(first + most, end);
        value_range ranges[ROWS_AT_ONCE];
        for (int64_t row = first; row < last; row++)
            ranges[row - first] = range_of_row(k, floats_at(c->in[0], row * length), length);
        for (int64_t row = first; row < last; row++) {
            qparams p =
                qparams_choose((qparams_method)a->method, ranges[row - first], codes, a->eps);
            scales[row] = p.scale;
            zero_points[row] = p.zero_point;
        }
        for (int64_t row = first; row < last; row++)
            k->isa->codes->quantize(floats_at(c->in[0], row * length), scales[row],
                                    a->method == METHOD_ONNX,
                                    limits_of((qparams){scales[row], zero_points[row]}, codes),
                                    codes_at(c->out, row * length), length);
    }
}

static void run_dynamic(const kernel_call *k) {
    int64_t rows = tensor_count(&k->op->out[1]);
    run_ranges(k, rows, 2 * tensor_count(k->op->out) / rows, dynamic_range, k);
}

static const kernel dynamic_step = {"quantize-dynamic", run_dynamic};

static bool is_f32(const fxq_node *n, const op_call *c) {
    (void)n;
    return c->out->dtype == FXQ_F32;
}

static bool is_on_last_axis(const fxq_node *n, const op_call *c) {
    (void)n;
    return ((const axis_attrs *)c->attrs)->axis == c->out->rank - 1;
}

static bool converts_plainly(const fxq_node *n, const op_call *c) {
    const quantize_attrs *a = c->attrs;
    return a->dtype == FXQ_U8 &&
           (n->op == &op_quantize_dynamic ? a->method != METHOD_ATEN
                                          : has_plain_params(c, QUANTIZE_SCALE));
}

static bool has_signed_rows(const fxq_node *n, const op_call *c) {
    (void)n;
    fxq_tensor rows = *c->out;
    rows.shape[max64(rows.rank - 1, 0)] = 1;
    return c->in[0]->dtype == FXQ_S8 && rows.rank > 1 && same_shape(&rows, c->in[QUANTIZE_SCALE]);
}

static bool is_plain_arithmetic(const fxq_node *n, const op_call *c) {
    (void)n;
    return (!c->in[QADD_A_SCALE] || has_plain_params(c, QADD_A_SCALE)) &&
           (!c->in[QADD_B_SCALE] || has_plain_params(c, QADD_B_SCALE)) &&
           has_plain_params(c, QADD_Y_SCALE);
}

#define UNARY_ROW(name) {&op_##name, &unary_step, is_f32},
#define BINARY_ROW(name) {&op_##name, &binary_step, is_f32},

/* clang-format off */
const converter cpu_pointwise[] = {
    UNARY_KERNELS(UNARY_ROW)
    BINARY_KERNELS(BINARY_ROW)
    {&op_softmax, &softmax_step, is_on_last_axis},
    {&op_layer_norm, &layer_norm_step},
    {&op_rms_norm, &layer_norm_step},
    {&op_quantize, &quantize_step, converts_plainly},
    {&op_dequantize, &dequantize_step, converts_plainly},
    {&op_dequantize, &signed_rows_step, has_signed_rows},
    {&op_quantize_dynamic, &dynamic_step, converts_plainly},
    {&op_qadd, &binary_step, is_plain_arithmetic},
    {&op_qmul, &binary_step, is_plain_arithmetic},
    {&op_lookup, &lookup_step},
    {0},
};
/* clang-format on */
