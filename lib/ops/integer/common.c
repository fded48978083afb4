#include "ops/integer/family.h"
#include "ops/quantize.h"

const char *const rounding_names[] = {"double", "single", "even", "away", "floor", NULL};

const integer_attrs *integer_attrs_of(const op_call *c) {
    return c->op->traits & OP_WINDOWED ? &((const integer_window_attrs *)c->attrs)->common
                                       : c->attrs;
}

int64_t reach_of(fxq_dtype dtype, int64_t zero_point) {
    return max64(dtypes[dtype].highest - zero_point, zero_point - dtypes[dtype].lowest);
}

bool can_requantize(int64_t largest_sum, int64_t multiplier, int64_t shift) {
    return multiplier >= 0 && multiplier <= INT32_MAX && shift >= LEAST_SHIFT &&
           shift <= MOST_SHIFT && largest_sum <= (MOST_PRODUCT - 1) / max64(multiplier, 1);
}

bool check_ratio(const op_call *c, int64_t largest_sum, int64_t multiplier, int64_t shift) {
    if (!can_requantize(0, multiplier, shift))
        return REFUSE(c, "a multiplier must be from 0 to 2^31 - 1, and a shift from %d to %d",
                      LEAST_SHIFT, MOST_SHIFT);
    return can_requantize(largest_sum, multiplier, shift) ||
           REFUSE(c, "a sum times its multiplier could pass 2^62");
}

static bool fits_type(fxq_dtype dtype, int64_t code) {
    return code >= dtypes[dtype].lowest && code <= dtypes[dtype].highest;
}

bool check_zero_point(const op_call *c, const char *name, fxq_dtype dtype, int64_t zero_point) {
    return fits_type(dtype, zero_point) ||
           REFUSE(c, "`%s` does not fit %s", name, dtype_names[dtype]);
}

bool check_extra_bits(const op_call *c, int most) {
    int64_t bits = integer_attrs_of(c)->extra_bits;
    return (bits >= 0 && bits <= most) || REFUSE(c, "`extra_bits` must be from 0 to %d", most);
}

bool check_table(const op_call *c, int index, int64_t entries) {
    return (c->in[index]->rank == 1 && c->in[index]->shape[0] == entries) ||
           REFUSE(c, "`%s` must be a vector of %d entries", c->op->params[index].name,
                  (int)entries);
}

bool check_integer_sizes(const op_call *c) {
    for (int i = -1; i < c->count; i++) {
        const fxq_tensor *t = i < 0 ? c->out : c->in[i];
        int64_t count = 1;
        for (int axis = 0; t && axis < t->rank; axis++)
            count = size_mul(count, dim_is_constant(t->shape[axis]) ? max64(t->shape[axis], 1) : 1);
        if (count >= MOST_INTEGER_ELEMENTS)
            return REFUSE(c, "an integer op takes only tensors of under 2^30 elements");
    }
    return true;
}

bool infer_sink(const op_call *c) {
    const integer_attrs *a = integer_attrs_of(c);
    const fxq_dtype dtype = (fxq_dtype)a->dtype;
    if (!(T_INTEGER_CODES & 1U << dtype))
        return REFUSE(c, "`dtype` must be u8, s8, s16 or s32");
    c->out->dtype = dtype;
    if (a->qmin > a->qmax || !fits_type(dtype, a->qmin) || !fits_type(dtype, a->qmax))
        return REFUSE(c, "the code range does not fit %s", dtype_names[dtype]);
    return check_zero_point(c, "y_zero", dtype, a->y_zero) && check_integer_sizes(c);
}

static int32_t code_type_of(fxq_dtype dtype) {
    return dtype == FXQ_S8    ? CODES_S8
           : dtype == FXQ_U8  ? CODES_U8
           : dtype == FXQ_S16 ? CODES_S16
                              : CODES_S32;
}

code_source source_of_codes(const fxq_tensor *codes, int64_t zero_point) {
    return (code_source){code_type_of(codes->dtype), (int32_t)zero_point};
}

code_sink sink_of_call(const op_call *c) {
    const integer_attrs *a = integer_attrs_of(c);
    return (code_sink){code_type_of(c->out->dtype), (int32_t)a->y_zero, (int32_t)a->qmin,
                       (int32_t)a->qmax, a->rounding};
}

fixed_ratio ratio_of_call(const op_call *c) {
    const integer_attrs *a = integer_attrs_of(c);
    return (fixed_ratio){(int32_t)a->multiplier, (int32_t)a->shift};
}

integer_work work_of(int64_t items, int64_t cost) {
    return (integer_work){(int32_t)items, (int32_t)min64(cost, INT32_MAX)};
}

static image_steps steps_of(const window *w, int64_t channels, int64_t pixels) {
    return (image_steps){(int32_t)(channels * pixels), w->channels_last ? 1 : (int32_t)pixels,
                         w->channels_last ? (int32_t)channels : 1};
}

integer_window integer_window_of(const window *w) {
    integer_window narrow = {.x = steps_of(w, w->in_channels, w->in_pixels),
                             .y = steps_of(w, w->out_channels, w->out_pixels),
                             .channels = (int32_t)w->out_channels,
                             .pixels = (int32_t)w->out_pixels};
    for (int i = 0; i < SPATIAL_AXES; i++)
        narrow.axes[i] =
            (integer_axis){(int32_t)w->in[i],     (int32_t)w->out[i],      (int32_t)w->kernel[i],
                           (int32_t)w->stride[i], (int32_t)w->dilation[i], (int32_t)w->before[i],
                           (int32_t)w->after[i]};
    return narrow;
}

void eval_integer_task(const op_call *c) {
    const integer_def *def = c->op->detail;
    union {
        integer_work work;
        integer_map map;
        integer_pair pair;
        integer_matmul matmul;
        integer_pool pool;
        integer_lines lines;
    } numbers;
    const void *in[MAX_PARAMS] = {0};
    for (int i = 0; i < c->count; i++)
        in[i] = c->in[i]->data;
    def->bind(c, &numbers);
    def->task(&numbers, in, c->out->data, 0, numbers.work.items);
}

static encoding describe_encoded(const void *attrs, const fxq_tensor *codes) {
    const quantize_attrs *a = attrs;
    return encoding_of_range(codes->dtype, (code_range){a->qmin, a->qmax});
}

static bool infer_encoded(const op_call *c) {
    coded_tensor x = coded_operand(c, OPERAND_INPUT);
    return infer_like_input(c) && check_encoding(c, x.encoding) &&
           ((x.scale->rank == 0 && x.zero_point->rank == 0) ||
            REFUSE(c, "`scale` and `zero_point` must be scalars"));
}

/* Says what the codes of an input or an output stand for. It computes nothing. */
const fxq_op op_encoded = {
    .name = "encoded",
    PARAMS({"x", T_INTEGER_CODES}, SCALE_PARAMS(PARAM_SCALE, "", .describe = describe_encoded)),
    ATTRS(quantize_attrs, FIELD(INT, quantize_attrs, qmin, INT8_MIN),
          FIELD(INT, quantize_attrs, qmax, INT8_MAX), FLAG_FIELD(quantize_attrs, divide)),
    .traits = OP_VIEW | OP_KEEP,
    .infer = infer_encoded,
    .eval = eval_view,
};
