/* Lowering layers of constant weights. */
#include "lower/integer/lowering.h"

#include <stdlib.h>

/* What is known of one output channel. */
typedef struct channel {
    double unit;      /* the real number that a sum of 1 stands for */
    double bias;      /* in those units */
    int64_t products; /* the largest size that the sum has without the bias */
    int64_t weight_zero;
} channel;

typedef struct layer_parts {
    held x;
    fxq_node *weight; /* new s8 codes, with the filters first */
    channel *channels;
    int64_t count, depth;
} layer_parts;

static const char *check_weight(const fxq_node *n, const coded *w) {
    if (!is_stored_codes(weight_of(n)) || !has_byte_codes(w->encoding) ||
        !has_sound_qparams(tensors_of(*w)))
        return "its weight is not constant codes of 8 bits or fewer";
    if (!tensor_count(w->codes->results))
        return "its weight is empty";
    const layer_view v = layer_view_of(n);
    const fxq_tensor *scale = w->scale->results;
    const bool is_along_one_axis = w->encoding.per == FXQ_PER_CHANNEL
                                       ? has_one_scale_per_row(&v, w->encoding.axis)
                                       : w->encoding.per == FXQ_PER_ROW && w->encoding.axis == 1 &&
                                             has_one_scale_per_row(&v, 0);
    return is_scalar(scale) || is_along_one_axis
               ? NULL
               : "an output channel's weights have several scales";
}

static void read_weights(const fxq_node *n, const coded *w, layer_parts *p) {
    const layer_view v = layer_view_of(n);
    const coded_tensor t = tensors_of(*w);
    const int64_t axis = w->encoding.per == FXQ_PER_CHANNEL ? w->encoding.axis : 0;
    const int offset = w->encoding.dtype == FXQ_U8 ? 128 : 0;
    uint8_t *to = p->weight->results->data;
    for (int64_t o = 0; o < v.outputs; o++) {
        const qparams q = coded_qparams(&t, scale_of_row(&v, o, axis, tensor_count(t.scale)));
        p->channels[o] =
            (channel){(double)p->x.grid.scale * q.scale, .weight_zero = q.zero_point - offset};
        const uint8_t *from = (const uint8_t *)t.codes->data + row_start(&v, o);
        for (int64_t i = 0; i < v.inputs; i++)
            for (int64_t k = 0; k < v.taps; k++)
                *to++ = (uint8_t)(from[i * v.column_step + k] ^ offset);
    }
}

/* A bias that is stored in the units of the sums keeps its codes. */
static const char *read_bias(lowering *l, const fxq_node *bias, layer_parts *p) {
    const fxq_tensor *values = bias ? constant_values(l, bias) : NULL;
    if (bias && (!values || !isfinite(largest_size(values))))
        return "its bias is not constant and finite";
    const coded_tensor stored = tensors_of(conversion_of(bias));
    for (int64_t o = 0; values && o < p->count; o++) {
        channel *c = &p->channels[o];
        c->bias = element_real(values, o) / c->unit;
        const qparams q =
            stored.scale ? coded_qparams(&stored, o % tensor_count(stored.scale)) : (qparams){0};
        if (fabs(q.scale / c->unit - 1) < 0x1p-22)
            c->bias = (double)(element_integer(stored.codes, o) - q.zero_point);
    }
    return NULL;
}

static int8_t *filter_of(const layer_parts *p, int64_t o) {
    return (int8_t *)p->weight->results->data + o * p->depth;
}

static void measure_products(const layer_parts *p, int64_t o) {
    p->channels[o].products =
        largest_products(filter_of(p, o), p->depth, p->channels[o].weight_zero,
                         reach_of(p->x.grid.dtype, p->x.grid.zero_point));
}

static bool fits(const channel *c, int64_t most) {
    return fabs(nearbyint(c->bias)) + (double)c->products <= (double)most;
}

/* A channel whose weights are tiny can have a bias of too many units. Doubling its scale until the
 * bias fits loses only what is as nothing beside that bias. */
static void make_room_for_bias(const layer_parts *p, int64_t o, int64_t most) {
    channel *c = &p->channels[o];
    int bits = 0;
    while (fabs(ldexp(c->bias, -bits)) > (double)(most >> 1))
        bits++;
    int8_t *filter = filter_of(p, o);
    for (int64_t k = 0; k < p->depth; k++)
        filter[k] = (int8_t)(c->weight_zero +
                             shift_ties_away(filter[k] - c->weight_zero, (int)min64(bits, 62)));
    c->unit = ldexp(c->unit, bits);
    c->bias = ldexp(c->bias, -bits);
    measure_products(p, o);
}

/* The type that the sums fit, or FXQ_F32 if there is none. */
static fxq_dtype fit_sums(const lowering *l, const layer_parts *p) {
    int64_t products = 0;
    for (int64_t o = 0; o < p->count; o++) {
        measure_products(p, o);
        products = max64(products, p->channels[o].products);
    }
    const bool is_wide = l->options.bias == INTEGER_BIAS_AUTO
                             ? p->x.grid.dtype == FXQ_S16 || products > INT32_MAX / 2
                             : l->options.bias == INTEGER_BIAS_64;
    /* TFLite and CMSIS-NN requantize sums of up to 48 bits. */
    const int64_t most = is_wide ? (INT64_C(1) << 47) - 1 : INT32_MAX;
    for (int64_t o = 0; o < p->count; o++) {
        if (!fits(&p->channels[o], most) && p->channels[o].products <= most / 2)
            make_room_for_bias(p, o, most);
        if (!fits(&p->channels[o], most))
            return FXQ_F32;
    }
    return is_wide ? FXQ_S64 : FXQ_S32;
}

static int64_t largest_sum(const channel *c) {
    return c->products + llabs(llrint(c->bias));
}

static held add_layer(lowering *l, const fxq_node *n, const layer_parts *p, fxq_dtype sums,
                      grid y) {
    fxq_graph *g = l->graph;
    const char *path = p->weight->target;
    double extent = 0;
    bool has_zeros = false;
    for (const channel *c = p->channels; c < p->channels + p->count; c++) {
        extent = fmax(extent, (double)largest_sum(c) * c->unit);
        has_zeros = has_zeros || c->weight_zero;
    }
    y = y.scale > 0 ? y : grid_holding(FXQ_S32, extent);
    static const char *const suffixes[] = {"bias", "multipliers", "shifts", "zeros"};
    const fxq_dtype types[] = {sums, FXQ_S32, FXQ_S8, FXQ_S8};
    fxq_node *args[INT_WEIGHT_ZEROS + 1] = {p->x.codes, p->weight};
    for (int i = 0; i < 3 + has_zeros; i++)
        args[INT_BIAS + i] =
            add_vector(g, arena_format(&l->arena, "%s_%s", path, suffixes[i]), types[i], p->count);
    for (int64_t o = 0; o < p->count && !failed(g->ctx); o++) {
        const channel *c = &p->channels[o];
        const fixed_ratio r = sums == FXQ_S64 ? wide_ratio_for(l, c->unit / y.scale, largest_sum(c))
                                              : ratio_for(c->unit / y.scale, largest_sum(c));
        const int64_t values[] = {llrint(c->bias), r.multiplier, r.shift, c->weight_zero};
        for (int i = 0; i < 3 + has_zeros; i++)
            element_set_integer(args[INT_BIAS + i]->results, o, values[i]);
    }
    integer_window_attrs a = {.common = attrs_between(l, p->x.grid, (fixed_ratio){0}, y)};
    a.common.rounding = (int)(sums == FXQ_S64 ? wide_rounding(l) : l->options.rounding);
    if (n->op == &op_linear)
        return (held){graph_call(g, &op_int_linear, &a.common, args, COUNT_OF(args)), y};
    a.window = *(const layer_attrs *)n->attrs;
    const fxq_op *op = n->op == &op_conv ? &op_int_conv : &op_int_conv_transpose;
    return (held){graph_call(g, op, &a, args, COUNT_OF(args)), y};
}

held lower_layer_node(lowering *l, fxq_node *n, grid y) {
    const coded w = conversion_of(weight_of(n));
    const char *refusal = check_weight(n, &w);
    if (refusal)
        return refuse(l, n, refusal);
    layer_parts p = {narrow_argument(l, n, n->op->layer->input)};
    if (!p.x.codes)
        return (held){0};
    const layer_view v = layer_view_of(n);
    fxq_tensor type = type_of(w.codes->results);
    type.dtype = FXQ_S8;
    type.shape[0] = p.count = v.outputs;
    type.shape[1] = v.inputs;
    p.depth = row_length(&v);
    p.weight = add_blank(l->graph, w.codes->target, &type);
    p.channels = ARENA_NEW(&l->arena, channel, p.count);
    if (!p.weight || !p.channels)
        return (held){0};
    read_weights(n, &w, &p);
    if ((refusal = read_bias(l, bias_of(n), &p)))
        return refuse(l, n, refusal);
    const fxq_dtype sums = fit_sums(l, &p);
    if (sums == FXQ_F32)
        return refuse(l, n, "its sums could overflow the type of its bias");
    const held result = add_layer(l, n, &p, sums, y);
    /* Layers that share a weight go on sharing it, and it keeps its name. */
    if (result.codes && same_type(&type, w.codes->results) &&
        memcmp(p.weight->results->data, w.codes->results->data, tensor_bytes(&type)) == 0)
        node_replace(p.weight, w.codes);
    return result;
}
