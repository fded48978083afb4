/* Activations as tables.
 *
 * A *formula* is a tree of elementwise ops whose leaves are scalar constants and dequantizes of one
 * tensor of codes. The ops' own evals give its value at every code. For 8 bits, that is the table.
 * For 16 bits, the table keeps evenly spaced values, and the kernel interpolates. */
#include "lower/integer/lowering.h"

enum {
    MOST_NODES = 64, /* a value that is used twice counts twice */
    MOST_OPERANDS = 3,
    WIDEST_SEGMENT_BITS = 7,
    /* Interpolation may be off by one code, or by this share of the result's codes. */
    TOLERANCE_DIVISOR = 2048,
};

bool is_noted_formula(const lowering *l, const fxq_node *n) {
    return n->id < l->state_count && l->states[n->id].formula_codes;
}

static bool is_scalar_constant(const fxq_node *n) {
    const fxq_node *stored =
        is_stored_codes(n) && grid_of(n).scale > 0 ? conversion_of(n).codes : n;
    return constant_of(stored) && is_scalar(n->results);
}

bool note_formula(lowering *l, const fxq_node *n) {
    const fxq_dtype dtype = n->results->dtype;
    if (l->only_wide || !has_trait(n, OP_ELEMENTWISE) || has_trait(n, OP_CUSTOM) ||
        n->arg_count > MOST_OPERANDS || (dtype != FXQ_F32 && dtype != FXQ_BOOL))
        return false;
    fxq_node *source = NULL;
    int size = 1;
    for (int i = 0; i < n->arg_count; i++) {
        const fxq_node *x = arg(n, i);
        if (!x || is_scalar_constant(x))
            continue;
        const bool is_inner = is_noted_formula(l, x);
        fxq_node *codes = is_inner ? l->states[x->id].formula_codes : dequantized_codes(l, x).codes;
        if (!codes || (source && source != codes))
            return false;
        source = codes;
        size += is_inner ? l->states[x->id].formula_size : 1;
    }
    if (!source || source->results->dtype == FXQ_S32 || size > MOST_NODES ||
        !same_shape(source->results, n->results))
        return false;
    l->states[n->id].formula_codes = source;
    l->states[n->id].formula_size = size;
    return true;
}

typedef struct tabulator {
    lowering *lowering;
    arena arena;
    int64_t count; /* of the codes; s16 has one more, where its last segment ends */
    grid source;
} tabulator;

/* The value of `n` at each code, or a scalar. NULL if memory ran out. */
static const fxq_tensor *tabulate(tabulator *t, const fxq_node *n) {
    fxq_tensor *out = ARENA_NEW(&t->arena, fxq_tensor, 1);
    if (out && is_scalar_constant(n)) {
        const fxq_tensor *value = constant_values(t->lowering, n);
        *out = (fxq_tensor){n->results->dtype, .data = value ? value->data : NULL};
        return value ? out : NULL;
    }
    void *data = arena_alloc(&t->arena, t->count, dtypes[n->results->dtype].size);
    if (!out || !data)
        return NULL;
    *out = (fxq_tensor){n->results->dtype, 1, {t->count}, data};
    if (is_call(n, &op_dequantize)) {
        t->source = grid_of(n);
        const qparams p = {t->source.scale, (int32_t)t->source.zero_point};
        for (int64_t i = 0; i < t->count; i++)
            ((float *)data)[i] = dequantize_value(dtypes[t->source.dtype].lowest + i, p);
        return out;
    }
    const fxq_tensor *in[MOST_OPERANDS] = {0};
    for (int i = 0; i < n->arg_count; i++)
        if (arg(n, i) && !(in[i] = tabulate(t, arg(n, i))))
            return NULL;
    op_eval(&(op_call){n->op, t->arena.ctx, &n->graph->dims, n->arg_count, in, n->attrs, out});
    return out;
}

/* For a result that nothing quantizes: the source's grid if that has every value, and otherwise one
 * of the same width that holds the finite values. */
static grid grid_for_values(const tabulator *t, const float *values) {
    grid same = t->source;
    same.qmin = dtypes[same.dtype].lowest;
    same.qmax = dtypes[same.dtype].highest;
    const int64_t count = same.qmax - same.qmin + 1;
    const qparams p = {same.scale, (int32_t)same.zero_point};
    bool is_on_grid = true;
    for (int64_t i = 0; i < count && is_on_grid; i++)
        is_on_grid = dequantize_value(code_on(same, values[i]), p) == values[i];
    value_range range = {0, 0};
    range_include(&range, values, count);
    if (is_on_grid)
        return same;
    if (same.dtype != FXQ_U8 && same.zero_point == 0)
        return grid_holding(same.dtype, fmaxf(-range.min, range.max));
    const qparams chosen =
        qparams_choose(METHOD_AFFINE, range, (code_range){same.qmin, same.qmax}, 0x1p-100F);
    return (grid){same.dtype, chosen.scale, chosen.zero_point, same.qmin, same.qmax};
}

static bool interpolates_well(const int32_t *codes, int bits, int64_t tolerance) {
    for (int32_t i = 0; i <= UINT16_MAX; i++) {
        const int32_t start = i >> bits << bits;
        const int32_t ends[] = {codes[start], codes[start + (1 << bits)]};
        const int32_t got = interpolate_codes(ends, CODES_S32, bits, INT16_MIN + i - start);
        if (max64((int64_t)got - codes[i], (int64_t)codes[i] - got) > tolerance)
            return false;
    }
    return true;
}

static fxq_node *add_table(tabulator *t, const float *values, grid y) {
    int32_t *codes = ARENA_NEW(&t->arena, int32_t, t->count);
    if (!codes)
        return NULL;
    for (int64_t i = 0; i < t->count; i++)
        codes[i] = (int32_t)code_on(y, values[i]);
    const int64_t tolerance = max64((y.qmax - y.qmin + 1) / TOLERANCE_DIVISOR, 1);
    int bits = t->source.dtype == FXQ_S16 ? WIDEST_SEGMENT_BITS : 0;
    while (bits && !interpolates_well(codes, bits, tolerance))
        bits--;
    const int64_t entries = ((t->count - 1) >> bits) + 1;
    fxq_node *table = add_vector(t->lowering->graph, "table", y.dtype, entries);
    for (int64_t i = 0; table && i < entries; i++)
        element_set_integer(table->results, i, codes[i << bits]);
    return table;
}

held lower_formula(lowering *l, fxq_node *n, grid y) {
    fxq_node *codes = l->states[n->id].formula_codes;
    tabulator t = {l, {.ctx = l->graph->ctx}, codes->results->dtype == FXQ_S16 ? 65537 : 256};
    const fxq_tensor *values = n->results->dtype == FXQ_F32 ? tabulate(&t, n) : NULL;
    held result = {0};
    if (values) {
        result.grid = y.scale > 0 ? y : grid_for_values(&t, values->data);
        graph_inherit_origin(l->graph, n);
        fxq_node *table = add_table(&t, values->data, result.grid);
        result.codes = CALL(l->graph, &op_int_lookup, NULL, codes, table);
    }
    arena_free(&t.arena);
    return result;
}
