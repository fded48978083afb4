/* Ops that work element by element. */
#include "lower/cpu/cpu.h"

static float *floats_at(const void *data, int64_t index) {
    return (float *)data + index;
}

static uint8_t *codes_at(const void *data, int64_t index) {
    return (uint8_t *)data + index;
}

static work_split over_elements(const op_call *c) {
    return (work_split){tensor_count(c->out), 1};
}

static work_split over_rows(const op_call *c, int64_t length) {
    return (work_split){tensor_count(c->out) / length, 2 * length};
}

#define OP_ADDRESS(name) &op_##name,

static int index_of(const fxq_op *op, const fxq_op *const *ops) {
    int index = 0;
    while (ops[index] != op)
        index++;
    return index;
}

typedef struct bound_unary {
    work_split work;
    int function; /* a UNARY_ index */
    unary_params params;
} bound_unary;

static int64_t bind_unary(const kernel_setup *setup, void *bound) {
    static const fxq_op *const ops[] = {UNARY_KERNELS(OP_ADDRESS)};
    const op_call *c = setup->op;
    activation_attrs a =
        c->op->attrs_size ? *(const activation_attrs *)c->attrs : (activation_attrs){0};
    *(bound_unary *)bound =
        (bound_unary){over_elements(c), index_of(c->op, ops), {a.min, a.max, a.alpha, a.beta}};
    return 0;
}

static void unary_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const bound_unary *b = k->bound;
    k->isa->floats->unary[b->function](floats_at(k->in[0], first), floats_at(k->out[0], first),
                                       end - first, &b->params);
}
RANGE_KERNEL(unary, bound_unary, bind_unary, .name = "unary", .overwrites = 1U << OPERAND_INPUT);

typedef struct bound_binary {
    work_split work;
    walk w;
    int arguments[2];  /* where the two operands are among the call's */
    qparams params[2]; /* a scale of 0 marks floats */
    int function;      /* a BINARY_ index */
    float y_scale;     /* 0 for a float result */
    code_limits limits;
} bound_binary;

static int64_t bind_binary(const kernel_setup *setup, void *bound) {
    static const fxq_op *const ops[] = {BINARY_KERNELS(OP_ADDRESS)};
    const op_call *c = setup->op;
    const bool has_codes = c->out->dtype == FXQ_U8;
    const int second = operand_position(c->op, 1);
    bound_binary *b = bound;
    *b = (bound_binary){over_elements(c),
                        walk_broadcast(c->out, (const fxq_tensor *[]){c->in[0], c->in[second]}, 2),
                        {0, second}};
    if (!has_codes) {
        b->function = index_of(c->op, ops);
        return 0;
    }
    for (int side = 0; side < 2; side++)
        if (c->in[b->arguments[side]]->dtype == FXQ_U8)
            b->params[side] = operand_qparams(c, side);
    qparams y = operand_qparams(c, OPERAND_RESULT);
    b->function = c->op == &op_qmul ? BINARY_mul : BINARY_add;
    b->y_scale = y.scale;
    b->limits = limits_of(y, output_codes(c->attrs, y));
    return 0;
}

/* The part of an operand from element `at` on. */
static row_operand operand_of(const kernel_call *k, int side, int64_t at) {
    const bound_binary *b = k->bound;
    const walk *w = &b->w;
    const void *data = k->in[b->arguments[side]];
    qparams p = b->params[side];
    return (row_operand){p.scale != 0 ? (void *)codes_at(data, at) : floats_at(data, at),
                         w->step[side], w->rank > 1 ? w->stride[side].at[w->rank - 2] : 0, p.scale,
                         p.zero_point};
}

static void combine_rows(const kernel_call *k, const row_operand *x, int64_t first, int64_t rows,
                         int64_t length) {
    const bound_binary *b = k->bound;
    if (b->y_scale == 0)
        k->isa->floats->binary[b->function](x, floats_at(k->out[0], first), rows, length);
    else if (!k->isa->codes->combine(x, b->function == BINARY_mul, b->y_scale, b->limits,
                                     codes_at(k->out[0], first), rows, length))
        kernel_lost_nan(k);
}

/* Rows may be as short as a pixel, so a microkernel gets as many at once as lie evenly apart. */
static void binary_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const walk *w = &((const bound_binary *)k->bound)->w;
    int64_t height = w->rank > 1 ? w->size[w->rank - 2] : 1;
    while (first < end) {
        int64_t row = first / w->length;
        int64_t skip = first % w->length;
        int64_t length = min64(w->length - skip, end - first);
        int64_t rows =
            length < w->length ? 1 : min64((end - first) / length, height - row % height);
        int64_t at[WALK_OPERANDS];
        walk_row(w, row, at);
        row_operand x[] = {operand_of(k, 0, at[0] + skip * w->step[0]),
                           operand_of(k, 1, at[1] + skip * w->step[1])};
        combine_rows(k, x, first, rows, length);
        first += rows * length;
    }
}
RANGE_KERNEL(binary, bound_binary, bind_binary, .name = "binary",
             .overwrites = 1U << OPERAND_INPUT);

typedef struct bound_lookup {
    work_split work;
} bound_lookup;

static int64_t bind_lookup(const kernel_setup *setup, void *bound) {
    *(bound_lookup *)bound = (bound_lookup){over_elements(setup->op)};
    return 0;
}

static void lookup_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    k->isa->codes->look_up(codes_at(k->in[0], first), k->in[1], codes_at(k->out[0], first),
                           end - first);
}
RANGE_KERNEL(lookup, bound_lookup, bind_lookup, .name = "lookup",
             .overwrites = 1U << OPERAND_INPUT);

/* For quantize and dequantize with one constant scale. */
typedef struct bound_conversion {
    work_split work;
    float scale;
    code_limits limits;
    bool divides;
} bound_conversion;

static int64_t bind_quantize(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const quantize_attrs *a = c->attrs;
    coded_tensor y = conversion_tensors(c);
    qparams p = coded_qparams(&y, 0);
    *(bound_conversion *)bound = (bound_conversion){
        over_elements(c), p.scale, limits_of(p, code_range_of(y.encoding)), a->divide};
    return 0;
}

static void quantize_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const bound_conversion *b = k->bound;
    if (!k->isa->codes->quantize(floats_at(k->in[0], first), b->scale, b->divides, b->limits,
                                 codes_at(k->out[0], first), end - first))
        kernel_lost_nan(k);
}
RANGE_KERNEL(quantize, bound_conversion, bind_quantize, .name = "quantize",
             .overwrites = 1U << OPERAND_INPUT);

static int64_t bind_dequantize(const kernel_setup *setup, void *bound) {
    qparams p = operand_qparams(setup->op, OPERAND_INPUT);
    *(bound_conversion *)bound =
        (bound_conversion){over_elements(setup->op), p.scale, {p.zero_point}};
    return 0;
}

static void dequantize_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const bound_conversion *b = k->bound;
    k->isa->codes->dequantize(codes_at(k->in[0], first), b->scale, b->limits.zero_point,
                              floats_at(k->out[0], first), end - first);
}
RANGE_KERNEL(dequantize, bound_conversion, bind_dequantize, .name = "dequantize",
             .overwrites = 1U << OPERAND_INPUT);

typedef struct bound_signed_rows {
    int64_t rows, length;
    operand_positions at;
} bound_signed_rows;

static int64_t bind_signed_rows(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    *(bound_signed_rows *)bound =
        (bound_signed_rows){tensor_count(conversion_tensors(c).scale), last_dim(c->out),
                            positions_of(c->op, OPERAND_INPUT)};
    return 0;
}

/* Dequantizes the s8 rows of an embedding, whose scales and zero points are gathered with them. */
static bool run_signed_rows(const kernel_call *k) {
    const bound_signed_rows *b = k->bound;
    const int64_t length = b->length;
    const float *scales = k->in[b->at.scale];
    const int32_t *zero_points = k->in[b->at.zero_point];
    for (int64_t row = 0; row < b->rows; row++) {
        qparams p = {scales[row], zero_points[row]};
        const int8_t *x = (const int8_t *)k->in[0] + row * length;
        float *y = floats_at(k->out[0], row * length);
        for (int64_t i = 0; p.zero_point == 0 && i < length; i++)
            y[i] = (float)x[i] * p.scale;
        for (int64_t i = 0; p.zero_point != 0 && i < length; i++)
            y[i] = dequantize_value(x[i], p);
    }
    return true;
}

static const kernel signed_rows_step = {sizeof(kernel), "dequantize-rows",
                                        sizeof(bound_signed_rows), bind_signed_rows,
                                        run_signed_rows};

typedef struct bound_dynamic {
    work_split work;
    int64_t length; /* of a row, which gets a scale of its own */
    qparams_method method;
    code_range codes;
    float eps;
} bound_dynamic;

static int64_t bind_dynamic(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const quantize_attrs *a = c->attrs;
    encoding e = chosen_encoding(a);
    int64_t length = scale_run_length(e, c->out);
    *(bound_dynamic *)bound = (bound_dynamic){over_rows(c, length), length,
                                              (qparams_method)a->method, code_range_of(e), a->eps};
    return 0;
}

static value_range range_of_row(const kernel_call *k, const float *x, int64_t length) {
    value_range range;
    if (!k->isa->codes->range(x, length, &range.min, &range.max)) {
        kernel_lost_nan(k);
        range = EMPTY_RANGE;
        range_include(&range, x, length);
    }
    return range;
}

/* Takes as many rows at a time as stay in the cache between their two readings. */
static void dynamic_range(const void *job, int64_t first, int64_t end) {
    enum { CACHED_FLOATS = 6 << 10 };
    const kernel_call *k = job;
    const bound_dynamic b = *(const bound_dynamic *)k->bound;
    int64_t most = min64(max64(CACHED_FLOATS / b.length, 1), ROWS_AT_ONCE);
    float *scales = k->out[1];
    int32_t *zero_points = k->out[2];
    for (; first < end; first += most) {
        int64_t last = min64(first + most, end);
        value_range ranges[ROWS_AT_ONCE];
        for (int64_t row = first; row < last; row++)
            ranges[row - first] = range_of_row(k, floats_at(k->in[0], row * b.length), b.length);
        for (int64_t row = first; row < last; row++) {
            qparams p = qparams_choose(b.method, ranges[row - first], b.codes, b.eps);
            scales[row] = p.scale;
            zero_points[row] = p.zero_point;
        }
        for (int64_t row = first; row < last; row++)
            k->isa->codes->quantize(floats_at(k->in[0], row * b.length), scales[row],
                                    b.method == METHOD_ONNX,
                                    limits_of((qparams){scales[row], zero_points[row]}, b.codes),
                                    codes_at(k->out[0], row * b.length), b.length);
    }
}
RANGE_KERNEL(dynamic, bound_dynamic, bind_dynamic, .name = "quantize-dynamic");

static const char *check_f32(const fxq_layer *layer) {
    return layer->result->tensor->dtype == FXQ_F32 ? NULL : "it is not f32";
}

static const char *check_conversion(const fxq_layer *layer) {
    const op_call *c = offered_call(layer);
    const quantize_attrs *a = c->attrs;
    if (a->dtype != FXQ_U8)
        return "its codes are not u8";
    if (c->op == &op_quantize_dynamic)
        return a->method == METHOD_ATEN ? "it chooses parameters by ATen's method" : NULL;
    return has_plain_params(conversion_tensors(c)) ? NULL : NOT_PLAIN_PARAMS;
}

static const char *check_signed_rows(const fxq_layer *layer) {
    const op_call *c = offered_call(layer);
    fxq_tensor rows = *c->out;
    rows.shape[max64(rows.rank - 1, 0)] = 1;
    bool fits = c->in[0]->dtype == FXQ_S8 && rows.rank > 1 &&
                same_shape(&rows, conversion_tensors(c).scale);
    return fits ? NULL : "its codes are neither u8 with one scale, nor s8 with one for each row";
}

static const char *check_arithmetic(const fxq_layer *layer) {
    const op_call *c = offered_call(layer);
    for (int operand = OPERAND_RESULT; operand <= 1; operand++)
        if (coded_operand(c, operand).scale && !has_plain_params(coded_operand(c, operand)))
            return NOT_PLAIN_PARAMS;
    return NULL;
}

#define UNARY_ROW(name) KERNEL_ROW(#name, &unary_step, check_f32),
#define BINARY_ROW(name) KERNEL_ROW(#name, &binary_step, check_f32),

/* clang-format off */
const fxq_converter_def cpu_pointwise[] = {
    UNARY_KERNELS(UNARY_ROW)
    BINARY_KERNELS(BINARY_ROW)
    KERNEL_ROW("quantize", &quantize_step, check_conversion),
    KERNEL_ROW("dequantize", &dequantize_step, check_conversion),
    KERNEL_ROW("dequantize", &signed_rows_step, check_signed_rows),
    KERNEL_ROW("quantize_dynamic", &dynamic_step, check_conversion),
    KERNEL_ROW("qadd", &binary_step, check_arithmetic),
    KERNEL_ROW("qmul", &binary_step, check_arithmetic),
    KERNEL_ROW("lookup", &lookup_step, NULL),
    {0},
};
/* clang-format on */
