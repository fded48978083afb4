/* The inputs and outputs of an integer graph. */
#include "lower/integer/lowering.h"

static bool is_plain(const fxq_node *n, const fxq_op *op) {
    return is_call(n, op) && grid_of(n).scale > 0;
}

/* Adds a conversion or an `encoded` of `x`, with the codes and parameters of `model`, which is one
 * of those ops. The parameters are new constants, since the model's may come later in the graph. */
static fxq_node *add_like(fxq_graph *g, const fxq_op *op, const fxq_node *model, fxq_node *x) {
    const coded_tensor t =
        tensors_of(coded_arg(model, model->op == &op_quantize ? OPERAND_RESULT : OPERAND_INPUT));
    quantize_attrs a = {0, t.encoding.qmin, t.encoding.qmax, (int)t.encoding.dtype,
                        ((const quantize_attrs *)model->attrs)->divide};
    const qparams p = coded_qparams(&t, 0);
    fxq_node *scale = graph_scalar(g, "scale", FXQ_F32, p.scale);
    fxq_node *zero_point = graph_scalar(g, "zero_point", FXQ_S32, p.zero_point);
    return CALL(g, op, &a, x, scale, zero_point);
}

void quantize_inputs(lowering *l) {
    fxq_graph *g = l->graph;
    for (size_t i = 0; i < g->inputs.count; i++) {
        fxq_node *input = g->inputs.at[i];
        const fxq_node *model = l->states[input->id].goal.widest;
        if (!model || (only_user(input) == model && !conversion_of(model).scale->results->rank))
            continue;
        graph_insert_after(g, input);
        graph_inherit_origin(g, model);
        fxq_node *codes = add_like(g, &op_quantize, model, input);
        fxq_node *floats = add_like(g, &op_dequantize, model, codes);
        if (!floats)
            return;
        node_replace_uses(input, floats);
        use_set(codes->args, input);
    }
}

void dequantize_outputs(lowering *l) {
    fxq_graph *g = l->graph;
    for (use *u = g->output->args; u < g->output->args + g->output->arg_count; u++) {
        if (u->value->results->dtype != FXQ_F32 || is_plain(u->value, &op_dequantize))
            continue;
        graph_insert_before(g, NULL);
        graph_inherit_origin(g, u->value);
        const held y = codes_or_constant(l, u->value, INFINITY);
        fxq_node *floats = y.codes ? add_dequantize(g, y) : NULL;
        if (floats)
            use_set(u, floats);
    }
}

/* Replaces each output that calls `op` by a call of `new_op`. */
static void convert_outputs(fxq_graph *g, const fxq_op *op, const fxq_op *new_op) {
    for (use *u = g->output->args; u < g->output->args + g->output->arg_count; u++) {
        fxq_node *old = u->value;
        const bool suits =
            op == &op_encoded
                ? is_call(old, op) && has_sound_qparams(tensors_of(coded_arg(old, OPERAND_INPUT)))
                : is_plain(old, op);
        if (!suits)
            continue;
        graph_insert_before(g, NULL);
        graph_inherit_origin(g, old);
        fxq_node *value = add_like(g, new_op, old, op == &op_quantize ? old : arg(old, 0));
        if (!value)
            return;
        use_set(u, value);
        node_erase_dead(old);
    }
}

void label_coded_ends(fxq_graph *g) {
    for (size_t i = 0; i < g->inputs.count; i++) {
        fxq_node *input = g->inputs.at[i];
        const fxq_node *reader = NULL;
        EACH_USE(u, input) {
            reader = u == u->user->args && is_plain(u->user, &op_dequantize) ? u->user : reader;
        }
        graph_insert_after(g, input);
        fxq_node *label = reader ? add_like(g, &op_encoded, reader, input) : NULL;
        if (label)
            node_replace_uses(input, label);
    }
    convert_outputs(g, &op_quantize, &op_encoded);
}

/* Changes the type of each input that only `op` reads, which becomes a call of `new_op`. */
static void convert_inputs(fxq_graph *g, const fxq_op *op, const fxq_op *new_op) {
    for (size_t i = 0; i < g->inputs.count; i++) {
        fxq_node *input = g->inputs.at[i];
        fxq_node *old = only_user(input);
        if (!is_call(old, op) || arg(old, 0) != input)
            continue;
        const coded q = coded_arg(old, op == &op_quantize ? OPERAND_RESULT : OPERAND_INPUT);
        if (!has_sound_qparams(tensors_of(q)) || q.scale->results->rank)
            continue;
        const fxq_dtype dtype = input->results->dtype;
        const fxq_dtype new_dtype = op == &op_quantize ? q.encoding.dtype : FXQ_F32;
        graph_insert_before(g, old);
        const quantize_attrs a = {0, q.encoding.qmin, q.encoding.qmax, (int)q.encoding.dtype,
                                  ((const quantize_attrs *)old->attrs)->divide};
        input->results->dtype = new_dtype;
        if (!node_replace(old, CALL(g, new_op, &a, input, q.scale, q.zero_point)))
            input->results->dtype = dtype;
    }
}

void make_ends_codes(fxq_graph *g) {
    convert_inputs(g, &op_quantize, &op_encoded);
    convert_outputs(g, &op_dequantize, &op_encoded);
    graph_insert_before(g, NULL);
}

void make_ends_floats(fxq_graph *g) {
    convert_outputs(g, &op_encoded, &op_dequantize);
    convert_inputs(g, &op_encoded, &op_quantize);
    graph_insert_before(g, NULL);
}
