/* Lowering: from a QDQ graph to int8 ops.
 *
 * A quantized graph is stored in QDQ form: float ops, with a quantize and a dequantize (Q and DQ)
 * wherever a value is rounded to codes. Lowering finds each DQ -> op -> Q and makes it one op that
 * computes on the codes:
 *
 *     quantize(relu(linear(dequantize(x), dequantize(w), b)))   becomes   qlinear(x, w, b, min=0)
 *
 * Other tools spell the same thing in many ways, so lower() first brings the graph into one form:
 *
 *   1. A scale that is chosen at run time is fused with the quantize that uses it (this file).
 *   2. Weights become s8 codes with a scale for each output channel or one in all (qdq_weights.c).
 *   3. Ops on s16 codes become integer ops (integer/). Other activations become u8 (qdq_signs.c).
 *   4. Conversions move across reshapes, concats and the like, to the ops that can absorb them
 *      (qdq_moves.c).
 *
 * Then it makes the int8 ops:
 *
 *   5. A layer that reads dequantizes becomes its int8 op, which still gives floats (layers.c).
 *      An int8 recurrent layer becomes such a layer for its input, and an op for its steps.
 *      An average pool between conversions becomes a qavg_pool (this file).
 *   6. Layers and embeddings on block weights become ops that read them packed (blocks.c). Stored
 *      codes that no op took become float constants (qdq_weights.c).
 *   7. Each int8 layer absorbs the add, the activation and the quantize after it (epilogue.c).
 *   8. Elementwise ops before a quantize become a lookup table, a qadd or a qmul (pointwise.c).
 *
 * What fits no step stays as it is, and runs in float with the same meaning. */
#include "lower/backend.h"
#include "lower/blocks.h"
#include "lower/epilogue.h"
#include "lower/integer/integer.h"
#include "lower/qdq.h"
#include "ops/layer.h"
#include "pass/cache.h"

bool is_sound_layer(const fxq_node *n, const op_call *c) {
    lowered_layer l = lowered_layer_of(c);
    bool dynamic = !l.y.scale && has_chosen_zero_point(coded_arg(n, OPERAND_INPUT));
    return l.weight.codes->data && tensor_count(l.weight.codes) > 0 &&
           is_absent_or_constant(coded_arg(n, OPERAND_BIAS).codes) && has_sound_qparams(l.weight) &&
           (dynamic || has_sound_qparams(l.x)) &&
           (!l.y.scale ||
            (has_sound_qparams(l.y) && (!l.residual.codes || has_sound_qparams(l.residual))));
}

static bool is_item(const fxq_node *n, const fxq_node *tuple, int index) {
    return is_call(n, &op_getitem) && arg(n, 0) == tuple &&
           ((const getitem_attrs *)n->attrs)->index == index;
}

/* A symmetric choice maps the largest magnitude to qmax. If qmin is its opposite, no code can fall
 * outside, so the quantize may as well allow more, as PyTorch's does for each token. */
static bool gives_same_codes(const quantize_attrs *chosen, encoding e) {
    bool never_clamps = chosen->method == METHOD_SYMMETRIC && chosen->qmin == -chosen->qmax;
    return same_codes(e, chosen_encoding(chosen)) ||
           (never_clamps && has_byte_codes(e) && (int)e.dtype == chosen->dtype &&
            e.qmin <= chosen->qmin && e.qmax >= chosen->qmax);
}

/* The choose_qparams that gives the quantize `n` its parameters, if it looks at the same value and
 * agrees on the codes and the rounding. Otherwise NULL. */
static fxq_node *own_choice(const fxq_node *n) {
    coded y = is_call(n, &op_quantize) ? conversion_of(n) : (coded){0};
    fxq_node *choice = is_call(y.scale, &op_getitem) ? arg(y.scale, 0) : NULL;
    if (!is_call(choice, &op_choose_qparams))
        return NULL;
    const quantize_attrs *chosen = choice->attrs;
    bool divides = ((const quantize_attrs *)n->attrs)->divide;
    return arg(choice, 0) == arg(n, 0) && is_item(y.zero_point, choice, 1) &&
                   gives_same_codes(chosen, y.encoding) && chosen->method != METHOD_ATEN &&
                   divides == (chosen->method == METHOD_ONNX)
               ? choice
               : NULL;
}

/* Makes one quantize_dynamic of a choose_qparams and its quantize. That op finds a row's range and
 * quantizes the row while it is still in the cache. */
static void fuse_dynamic(fxq_graph *g) {
    if (!graph_may_call(g, &op_choose_qparams))
        return;
    EACH_NODE(n, g) {
        fxq_node *choice = own_choice(n);
        if (!choice)
            continue;
        coded old = conversion_of(n);
        graph_insert_before(g, choice);
        coded fused = take_items(g, CALL(g, &op_quantize_dynamic, choice->attrs, arg(n, 0)));
        if (failed(g->ctx))
            return;
        node_replace(old.codes, fused.codes);
        node_replace(old.scale, fused.scale);
        node_replace(old.zero_point, fused.zero_point);
    }
}

static const rule rules[] = {
    {"qavg-pool", "q@quantize(pool@avg_pool(dequantize(x, xs, xz)), ys, yz)",
     "qavg_pool(x, xs, xz, ys, yz, ..q, ..pool)"},
    {0},
};

static void lower(void *user, fxq_graph *g, const fxq_pass_args *args) {
    (void)user;
    const char *keeps = fxq_pass_arg(args, "keep_int8");
    narrow_caches(g, true);
    project_inputs(g, true);
    fuse_dynamic(g);
    normalize_weights(g);
    lower_wide_codes(g);
    unsign_activations(g);
    activate_before_joins(g);
    move_conversions(g);
    lower_layers(g);
    rewrite(g, rules);
    if (keeps && strcmp(keeps, "false") != 0)
        keep_int8_weights(g);
    lower_blocks(g);
    expand_stored_codes(g);
    EACH_NODE(n, g) {
        if (is_int8_layer(n))
            absorb_epilogue(n);
    }
    lower_pointwise(g);
    lower_reductions(g);
}

const pass pass_lower = {"lower", "turn dequantize, op, quantize into one int8 op",
                         .def = {.run = lower, .options = "keep_int8"}};
