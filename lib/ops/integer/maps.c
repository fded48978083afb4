/* Integer ops on one tensor of codes: rescaling, tables and pools. */
#include "ops/integer/family.h"

/* For an op whose sums are up to 2^extra_bits times an input. */
static bool check_requantized(const op_call *c) {
    const integer_attrs *a = integer_attrs_of(c);
    return infer_sink(c) && check_zero_point(c, "x_zero", c->in[0]->dtype, a->x_zero) &&
           check_extra_bits(c, 15) &&
           check_ratio(c, reach_of(c->in[0]->dtype, a->x_zero) << a->extra_bits, a->multiplier,
                       a->shift);
}

static bool infer_rescale(const op_call *c) {
    return infer_like_input(c) && check_requantized(c);
}

static void bind_rescale(const op_call *c, void *numbers) {
    *(integer_map *)numbers = (integer_map){work_of(tensor_count(c->out), 2),
                                            source_of_codes(c->in[0], integer_attrs_of(c)->x_zero),
                                            sink_of_call(c), ratio_of_call(c)};
}

const fxq_op op_int_rescale = {
    .name = "int_rescale",
    PARAMS({"x", T_INTEGER_CODES}),
    ATTRS(integer_attrs, INPUT_FIELD(0), REQUANTIZED_FIELDS(0)),
    .traits = OP_ANY_LAYOUT,
    .infer = infer_rescale,
    INTEGER_TASK(bind_rescale, rescale_codes),
};

/* -1 unless the table has one entry more than a power of two. */
static int segment_bits_of(const fxq_tensor *table) {
    for (int bits = 0; bits <= 16 && table->rank == 1; bits++)
        if (table->shape[0] == (1 << (16 - bits)) + 1)
            return bits;
    return -1;
}

static bool infer_lookup(const op_call *c) {
    *c->out = *c->in[0];
    c->out->dtype = c->in[1]->dtype;
    if (c->in[0]->dtype != FXQ_S16)
        return check_table(c, 1, UINT8_MAX + 1) && check_integer_sizes(c);
    return segment_bits_of(c->in[1]) < 0
               ? REFUSE(c, "for s16, `table` must have 2^n + 1 entries, with n up to 16")
               : check_integer_sizes(c);
}

/* The sink of an op whose results need no clamping. */
static code_sink whole_type(const fxq_tensor *t) {
    return (code_sink){source_of_codes(t, 0).type, 0, (int32_t)dtypes[t->dtype].lowest,
                       (int32_t)dtypes[t->dtype].highest};
}

static void bind_lookup(const op_call *c, void *numbers) {
    *(integer_map *)numbers =
        (integer_map){work_of(tensor_count(c->out), 1), source_of_codes(c->in[0], 0),
                      whole_type(c->out), .segment_bits = segment_bits_of(c->in[1])};
}

const fxq_op op_int_lookup = {
    .name = "int_lookup",
    PARAMS({"x", T_NARROW_CODES}, {"table", T_INTEGER_CODES}),
    .traits = OP_ANY_LAYOUT,
    .infer = infer_lookup,
    INTEGER_TASK(bind_lookup, look_up_codes),
};

static integer_pool pool_of(const op_call *c) {
    const window w = window_of(c, NULL);
    return (integer_pool){work_of(w.images * w.out_pixels, size_mul(w.taps, w.out_channels)),
                          integer_window_of(&w), source_of_codes(c->in[0], 0), whole_type(c->out)};
}

static bool infer_max_pool(const op_call *c) {
    return infer_pool(c) && check_integer_sizes(c);
}

static void bind_max_pool(const op_call *c, void *numbers) {
    *(integer_pool *)numbers = pool_of(c);
}

const fxq_op op_int_max_pool = {
    .name = "int_max_pool",
    PARAMS({"x", T_INTEGER_CODES, 3}),
    ATTRS(layer_attrs, POOL_FIELDS),
    .traits = OP_WINDOWED,
    .infer = infer_max_pool,
    INTEGER_TASK(bind_max_pool, max_pool_codes),
    .steps_per_element = pool_taps,
};

static bool infer_avg_pool(const op_call *c) {
    return infer_pool(c) && check_requantized(c);
}

static void bind_avg_pool(const op_call *c, void *numbers) {
    const integer_window_attrs *a = c->attrs;
    integer_pool *p = numbers;
    *p = pool_of(c);
    p->x.zero_point = (int32_t)a->common.x_zero;
    p->y = sink_of_call(c);
    p->ratio = ratio_of_call(c);
    p->extra_bits = (int32_t)a->common.extra_bits;
    p->counts_padding = a->window.count_padding;
}

const fxq_op op_int_avg_pool = {
    .name = "int_avg_pool",
    PARAMS({"x", T_NARROW_CODES, 3}),
    ATTRS(integer_window_attrs, AVG_POOL_FIELDS, INPUT_FIELD(AFTER_WINDOW),
          EXTRA_BITS_FIELD(AFTER_WINDOW), REQUANTIZED_FIELDS(AFTER_WINDOW)),
    .traits = OP_WINDOWED,
    .infer = infer_avg_pool,
    INTEGER_TASK(bind_avg_pool, average_codes),
    .steps_per_element = pool_taps,
};
