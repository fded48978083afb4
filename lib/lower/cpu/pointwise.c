/* The int8 ops that work element by element. */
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

typedef struct bound_binary {
    work_split work;
    walk w;
    int arguments[2];  /* where the two operands are among the call's */
    qparams params[2]; /* a scale of 0 marks floats */
    bool multiplies;
    float y_scale;
    code_limits limits;
} bound_binary;

static int64_t bind_binary(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const int second = operand_position(c->op, 1);
    bound_binary *b = bound;
    *b = (bound_binary){over_elements(c),
                        walk_broadcast(c->out, (const fxq_tensor *[]){c->in[0], c->in[second]}, 2),
                        {0, second}};
    for (int side = 0; side < 2; side++)
        if (c->in[b->arguments[side]]->dtype == FXQ_U8)
            b->params[side] = operand_qparams(c, side);
    qparams y = operand_qparams(c, OPERAND_RESULT);
    b->multiplies = c->op == &op_qmul;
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
    if (!k->isa->codes->combine(x, b->multiplies, b->y_scale, b->limits, codes_at(k->out[0], first),
                                rows, length))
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

static const char *check_arithmetic(const fxq_layer *layer) {
    const op_call *c = offered_call(layer);
    for (int operand = OPERAND_RESULT; operand <= 1; operand++)
        if (coded_operand(c, operand).scale && !has_plain_params(coded_operand(c, operand)))
            return NOT_PLAIN_PARAMS;
    return NULL;
}

const fxq_converter_def cpu_pointwise[] = {
    KERNEL_ROW("qadd", &binary_step, check_arithmetic),
    KERNEL_ROW("qmul", &binary_step, check_arithmetic),
    KERNEL_ROW("lookup", &lookup_step, NULL),
    {0},
};
