/* Giving a quantized graph the float model's types of input. The rounding to its own types becomes
 * part of the graph, so it is measured and ranked like any other. */
#include "flow/harm/twin.h"

#include "lower/integer/integer.h"
#include "lower/qdq.h"
#include "ops/integer/integer.h"
#include "pass/pass.h"

#include <fxq/edit.h>

/* What an input's codes stand for: dequantize(codes) * gain + offset. */
typedef struct decoder {
    fxq_node *dequantize, *gain, *offset; /* the last two may be NULL */
    fxq_node *result;
} decoder;

/* Whether the float model applies the same op and constant to input number `index`. Simplifying may
 * have respelled that step, so the float model is simplified too. */
static bool is_models_own(const fxq_node *step, const fxq_graph *exact, size_t index) {
    const fxq_tensor *ours = arg(step, 1)->results;
    fxq_graph *g = fxq_graph_clone(exact);
    bool found = false;
    for (const use *u = g && pass_run(g, &pass_simplify) ? g->inputs.at[index]->uses : NULL; u;
         u = u->next) {
        const fxq_tensor *theirs =
            u->user->op == step->op ? constant_of(arg(u->user, u == u->user->args)) : NULL;
        found = found || (theirs && same_type(ours, theirs) &&
                          memcmp(ours->data, theirs->data, tensor_bytes(ours)) == 0);
    }
    fxq_graph_free(g);
    return found;
}

/* If the next step applies `op` with a constant for each channel or for all, and the float model
 * has no such step, it belongs to the decoder. Gives the constant, or else NULL. */
static fxq_node *take_step(decoder *d, const fxq_op *op, const fxq_graph *exact, size_t index) {
    fxq_node *step = only_user(d->result);
    const fxq_tensor *k = is_call(step, op) ? constant_of(arg(step, 1)) : NULL;
    if (!k || (k->rank && tensor_count(k) != k->shape[0]) ||
        !same_type(step->results, d->result->results) || is_models_own(step, exact, index))
        return NULL;
    d->result = step;
    return arg(step, 1);
}

/* fxq_set_input_type() writes a gain only after a scale of 1. A `mul` after any other scale is the
 * model's own, or one that smoothing added. */
static bool find_decoder(const fxq_node *input, const fxq_graph *exact, size_t index, decoder *d) {
    fxq_node *first = only_user(input);
    if (!is_call(first, &op_dequantize) || !is_per_tensor(first) ||
        !has_constant_qparams(tensors_of(conversion_of(first))))
        return false;
    *d = (decoder){first, .result = first};
    if (element_real(conversion_of(first).scale->results, 0) == 1)
        d->gain = take_step(d, &op_mul, exact, index);
    d->offset = take_step(d, &op_add, exact, index);
    return true;
}

/* The scalar `own`, repeated for each element of the gain. A scale is also multiplied by it. */
static fxq_node *parameters(const decoder *d, fxq_node *own, bool is_scale) {
    if (!d->gain)
        return own;
    const fxq_tensor *gain = d->gain->results;
    constant *c = constant_new(
        own->graph->ctx, &(fxq_tensor){own->results->dtype, gain->rank > 0, {tensor_count(gain)}});
    for (int64_t i = 0; c && i < tensor_count(gain); i++)
        element_set_real(&c->tensor, i,
                         element_real(own->results, 0) * (is_scale ? element_real(gain, i) : 1));
    return graph_constant(own->graph, "levels", c);
}

static fxq_node *cast_to(fxq_node *x, fxq_dtype dtype) {
    return !x || x->results->dtype == dtype ? x : CALL(x->graph, &op_cast, &(cast_attrs){dtype}, x);
}

/* Rounds `x` to the levels that the input's codes can stand for. The gain becomes part of the
 * scale, since a separate `mul` would look like a factor that smoothing added. */
static fxq_node *through_levels(const decoder *d, fxq_node *x) {
    fxq_graph *g = d->result->graph;
    quantize_attrs attrs = *(const quantize_attrs *)d->dequantize->attrs;
    int gain_rank = d->gain ? d->gain->results->rank : 0;
    attrs.axis = gain_rank ? d->result->results->rank - gain_rank : 0;
    coded levels = conversion_of(d->dequantize);
    fxq_node *scale = parameters(d, levels.scale, true);
    fxq_node *zero = parameters(d, levels.zero_point, false);
    x = cast_to(x, FXQ_F32);
    x = d->offset ? CALL(g, &op_sub, NULL, x, d->offset) : x;
    x = CALL(g, &op_quantize, &attrs, x, scale, zero);
    x = CALL(g, &op_dequantize, &attrs, x, scale, zero);
    return d->offset ? CALL(g, &op_add, NULL, x, d->offset) : x;
}

/* A stand-in holds the readers while the input's name passes to a new node in the same place. */
static void retype(fxq_graph *g, const fxq_graph *exact, size_t index) {
    fxq_node *old = g->inputs.at[index];
    fxq_dtype dtype = exact->inputs.at[index]->results->dtype;
    fxq_tensor type = *old->results;
    bool is_float = dtypes[type.dtype].is_float;
    decoder d = {0};
    if (!dtypes[dtype].is_float || !(is_float || find_decoder(old, exact, index, &d))) {
        error_set(g->ctx, FXQ_ERROR_INVALID,
                  "input '%s' is %s in the float model and %s in the quantized one, which does not "
                  "say how the one becomes the other",
                  old->target, dtype_names[dtype], dtype_names[type.dtype]);
        return;
    }
    graph_insert_before(g, old);
    fxq_node *stand_in = fxq_add_input(g, "<stand-in>", &type);
    if (!stand_in)
        return;
    node_replace_uses(old, stand_in);
    node_erase(old);
    graph_insert_before(g, stand_in);
    type.dtype = dtype;
    fxq_node *x = fxq_add_input(g, old->target, &type);
    fxq_node *replaced = is_float ? stand_in : d.result;
    graph_insert_before(g, replaced);
    fxq_graph_set_origin(g, old->target, NULL);
    x = is_float ? cast_to(x, old->results->dtype) : through_levels(&d, x);
    if (node_replace(replaced, x))
        node_erase(stand_in);
}

static bool has_coded_ends(const fxq_graph *g) {
    EACH_NODE(n, g) {
        if (is_call(n, &op_encoded))
            return true;
    }
    return false;
}

/* An ONNX file's outputs may be the codes themselves. */
static void decode_outputs(fxq_graph *g, const fxq_graph *exact) {
    graph_insert_before(g, NULL);
    for (int i = 0; i < g->output->arg_count; i++) {
        fxq_node *codes = arg(g->output, i);
        coded q = coded_value(codes);
        if (!q.scale || dtypes[codes->results->dtype].is_float ||
            !dtypes[arg(exact->output, i)->results->dtype].is_float)
            continue;
        q.codes = codes;
        fxq_node *values = dequantize_coded(g, q);
        if (values)
            use_set(&g->output->args[i], values);
    }
}

fxq_graph *with_inputs_like(const fxq_graph *quantized, const fxq_graph *exact) {
    fxq_graph *g = fxq_graph_clone(quantized);
    if (!g)
        return NULL;
    if (!has_coded_ends(exact))
        make_ends_floats(g);
    decode_outputs(g, exact);
    for (size_t i = 0; i < exact->inputs.count && !failed(exact->ctx); i++)
        if (g->inputs.at[i]->results->dtype != exact->inputs.at[i]->results->dtype)
            retype(g, exact, i);
    return g;
}
