/* Which of a model's own parameters a target can keep. The device comes first: a scale that it
 * cannot hold is replaced, and never passed on. */
#include "quant/place/brought.h"

#include "ops/layer.h"

/* u8 and s8 codes say the same with zero points that are 128 apart. */
qparams kept_qparams(const observer_attrs *a, const brought_codes *brought, int64_t index) {
    qparams p = brought->at[brought->count > 1 ? index : 0];
    bool are_bytes = has_byte_codes(brought->encoding) && has_byte_codes(observer_encoding(a));
    if (are_bytes)
        p.zero_point += (int32_t)(dtypes[a->dtype].lowest - dtypes[brought->encoding.dtype].lowest);
    return p;
}

static bool obeys(const observer_attrs *a, qparams p) {
    encoding e = observer_encoding(a);
    int exponent = 0;
    return p.zero_point >= e.qmin && p.zero_point <= e.qmax &&
           (!a->symmetric || p.zero_point == observer_qparams(a, (value_range){0}).zero_point) &&
           (!a->power_of_two || frexpf(p.scale, &exponent) == 0.5F);
}

/* The brought range of codes, as codes of the observer's type. */
static code_range shifted_codes(const observer_attrs *a, const brought_codes *b) {
    int64_t shift = kept_qparams(a, b, 0).zero_point - b->at->zero_point;
    return (code_range){b->encoding.qmin + shift, b->encoding.qmax + shift};
}

/* Symmetric ranges differ in whether they use the lowest code, so that one may be missing. A target
 * with more bits is meant to use them. */
static bool can_keep_activation(const observer_attrs *a, const brought_codes *b) {
    encoding e = observer_encoding(a);
    code_range codes = shifted_codes(a, b);
    return b->count == 1 && has_byte_codes(e) == (b->encoding.bits <= 8) &&
           codes.qmin >= e.qmin - 1 && codes.qmax <= e.qmax && obeys(a, kept_qparams(a, b, 0));
}

static bool chooses_one_scale(const observer_attrs *a) {
    return observer_is_integer(a) && !a->dynamic && !a->per_channel && a->scale == 0;
}

observer observer_keeping(observer o, const brought_codes *brought) {
    observer_attrs *a = &o.attrs;
    if (!brought || !chooses_one_scale(a))
        return o;
    value_range range = {0, 0};
    for (const qparams *p = brought->at; p < brought->at + brought->count; p++)
        range = range_union(range, (value_range){dequantize_value(brought->encoding.qmin, *p),
                                                 dequantize_value(brought->encoding.qmax, *p)});
    qparams p = observer_qparams(a, range);
    if (can_keep_activation(a, brought)) {
        code_range codes = shifted_codes(a, brought);
        p = kept_qparams(a, brought, 0);
        a->codes = (int_list){2, {max64(codes.qmin, observer_encoding(a).qmin), codes.qmax}};
        a->reduce_range = false;
    }
    a->scale = p.scale;
    a->zero_point = p.zero_point;
    return o;
}

/* Simplifying may have changed the weight, so this looks at the values themselves. Clipping the odd
 * -128 to -127 does far less harm than rounding every weight again. */
static bool lies_on_codes(const observer_attrs *a, const brought_codes *b, const fxq_tensor *t) {
    code_range codes = code_range_of(observer_encoding(a));
    codes.qmin -= codes.qmin == -codes.qmax;
    int64_t length = scale_run_length(b->encoding, t);
    const float *x = t->data;
    for (int64_t run = 0; run < tensor_count(t) / length; run++) {
        qparams p = kept_qparams(a, b, run % b->count);
        for (int64_t i = run * length; i < (run + 1) * length; i++)
            if (dequantize_value(quantize_value(x[i], p, codes), p) != x[i])
                return false;
    }
    return true;
}

bool can_keep_weight(const observer_attrs *a, const brought_codes *brought,
                     const fxq_tensor *weight) {
    if (!brought || !weight || !tensor_count(weight) || !observer_is_integer(a) || a->scale != 0)
        return false;
    int axis = brought->encoding.axis;
    if (brought->count > 1 && !(a->per_channel && a->axis == axis && axis < weight->rank &&
                                weight->shape[axis] == brought->count))
        return false;
    for (int64_t i = 0; i < brought->count; i++)
        if (!obeys(a, kept_qparams(a, brought, i)))
            return false;
    return lies_on_codes(a, brought, weight);
}

void warn_of_changed_parameters(const fxq_graph *g, const quant_policy *p) {
    const fxq_node *first = NULL;
    int64_t changed[2] = {0};
    EACH_NODE(n, g) {
        const brought_codes *b = brought_for(p, n);
        bool is_weight = constant_of(n) && n->uses && is_layer_weight(n->uses);
        if (!b || !p->global || (constant_of(n) && !is_weight))
            continue;
        observer_attrs a = (is_weight ? p->global->weight : p->global->activation).attrs;
        if (is_weight && a.per_channel)
            a.axis = layer_view_of(n->uses->user).output_axis;
        if (is_weight ? can_keep_weight(&a, b, n->results)
                      : chooses_one_scale(&a) && can_keep_activation(&a, b))
            continue;
        first = first ? first : n;
        changed[is_weight]++;
    }
    if (first)
        warn(g->ctx,
             "target '%s' cannot hold the model's own parameters for %lld activations and %lld "
             "weights, such as '%.200s'; they are quantized again, over the same ranges",
             p->target->def->name, (long long)changed[0], (long long)changed[1], node_label(first));
}
