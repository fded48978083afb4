/* What support tests and converters are told of a node. */
#include "ops/layer.h"
#include "lower/backends/backends.h"
#include "ops/attention.h"
#include "ops/lowered.h"

#include <assert.h>
#include <fxq/quantize.h>
#include <math.h>

/* Fills in the scales, zero points and dynamic range of 8-bit or 16-bit codes, or of floats
 * dequantized from them, if those parameters are constant. */
static void describe_codes(arena *a, fxq_value *v) {
    const fxq_node *n = v->node;
    fxq_dtype codes = (is_call(n, &op_dequantize) ? arg(n, 0) : n)->results->dtype;
    fxq_qparams q = {sizeof q};
    if ((codes != FXQ_U8 && codes != FXQ_S8 && codes != FXQ_S16) || !fxq_node_qparams(n, &q) ||
        !constant_of(q.scale) || !constant_of(q.zero_point) || q.scale->results->rank > 1)
        return;
    const fxq_tensor *scale = q.scale->results;
    const fxq_tensor *zero = q.zero_point->results;
    int32_t *zero_points = ARENA_NEW(a, int32_t, tensor_count(scale));
    v->scale_count = zero_points ? tensor_count(scale) : 0;
    v->scales = scale->data;
    v->zero_points = zero_points;
    /* A layer's result has a scale for each channel, wherever its layout puts those. */
    v->axis = is_int8_layer(n) ? layer_channel_axis(n) : q.axis;
    for (int64_t i = 0; i < v->scale_count; i++) {
        zero_points[i] = (int32_t)element_integer(zero, zero->rank ? i : 0);
        v->min = fmin(v->min, (double)(dtypes[codes].lowest - zero_points[i]) * v->scales[i]);
        v->max = fmax(v->max, (double)(dtypes[codes].highest - zero_points[i]) * v->scales[i]);
    }
}

fxq_value *described_value(partition *p, const fxq_node *n) {
    assert(fxq_node_tensor(n));
    fxq_value *v = p->values[n->id];
    if (v)
        return v;
    fxq_value_role role = constant_of(n) ? FXQ_VALUE_CONSTANT : FXQ_VALUE_INNER;
    v = arena_copy(&p->arena, &(fxq_value){sizeof *v, n, role, n->results}, sizeof *v);
    if (v)
        describe_codes(&p->arena, v);
    return p->values[n->id] = v;
}

fxq_layer layer_of(const layer_scope *scope, fxq_network *network) {
    const claim *c = scope->claim;
    fxq_layer layer = {sizeof layer, c->converter->def.detail, network, c->root, NULL, scope};
    layer.result = is_tuple(c->root) ? NULL : fxq_layer_value(&layer, c->root);
    return layer;
}

static uint64_t attention_forms_of(const fxq_node *n) {
    const attention_attrs *a = n->attrs;
    if (!is_call(n, &op_attention))
        return 0;
    return (a->group != 1 ? FXQ_ATTENTION_GROUP : 0) | (a->causal ? FXQ_ATTENTION_CAUSAL : 0) |
           (a->window ? FXQ_ATTENTION_WINDOW : 0) | (a->softcap != 0 ? FXQ_ATTENTION_SOFTCAP : 0) |
           (arg(n, ATTENTION_KEY)->results->dtype == FXQ_F16 ? FXQ_ATTENTION_F16 : 0);
}

const char *ask_converter(const layer_scope *scope) {
    const fxq_converter_def *def = &scope->claim->converter->def;
    for (size_t i = 0; i < scope->claim->nodes.count; i++)
        if (attention_forms_of(scope->claim->nodes.at[i]) & ~def->attention_forms)
            return "it is a form of attention that the converter's `attention_forms` lacks";
    if (!def->supports)
        return NULL;
    fxq_layer layer = layer_of(scope, NULL);
    return failed(scope->ctx) ? "there was an error" : def->supports(&layer);
}

static bool check_node(const layer_scope *s, const fxq_node *n) {
    return check_given(s->ctx, n, "a node") &&
           ((n->graph == s->partition->graph && !n->erased) ||
            FAIL(s->ctx, FXQ_ERROR_INVALID, "%%%s is not in the compiled graph", n->name));
}

fxq_value *fxq_layer_value(const fxq_layer *layer, const fxq_node *node) {
    const layer_scope *s = layer->internal;
    partition *p = s->partition;
    assert(!s->visible || layer->network);
    if (!check_node(s, node))
        return NULL;
    if (!fxq_node_tensor(node))
        error_set(s->ctx, FXQ_ERROR_INVALID, "%%%s is not a tensor", node->name);
    else if (!s->visible)
        return described_value(p, node);
    else if (s->visible[node->id])
        return s->visible[node->id];
    else if (p->region_of[node->id] != layer->network->region)
        error_set(s->ctx, FXQ_ERROR_INVALID,
                  "%%%s is outside the region, and is none of its inputs or constants", node->name);
    else
        error_set(s->ctx, FXQ_ERROR_INVALID, "%%%s is not the result of an earlier layer",
                  node->name);
    return NULL;
}

fxq_value *fxq_layer_arg(const fxq_layer *layer, const char *name) {
    const layer_scope *s = layer->internal;
    const registered_converter *c = s->claim->converter;
    if (!check_given(s->ctx, name, "an argument's name"))
        return NULL;
    int variable = c->pattern ? pattern_variable(c->pattern, name) : NO_VARIABLE;
    int index = op_param_index(c->op, name);
    if (variable == NO_VARIABLE && index < 0) {
        error_set(s->ctx, FXQ_ERROR_INVALID, "'%s' has no argument `%s`", c->def.pattern, name);
        return NULL;
    }
    const fxq_node *n =
        variable == NO_VARIABLE ? arg(layer->root, index) : s->claim->variables[variable];
    return n ? fxq_layer_value(layer, n) : NULL;
}

fxq_literal filled_literal(const fxq_op *op, const field *f, const void *attrs, int rank) {
    fxq_literal literal = field_get(f, attrs);
    if (!(op->traits & OP_WINDOWED) || literal.kind != FXQ_LITERAL_INTS)
        return literal;
    bool is_step =
        f->offset == offsetof(layer_attrs, stride) || f->offset == offsetof(layer_attrs, dilation);
    for (; literal.count < rank - 2; literal.count++)
        literal.ints[literal.count] = is_step ? 1 : 0;
    return literal;
}

fxq_literal fxq_layer_literal(const fxq_layer *layer, const fxq_node *node, const char *name) {
    const layer_scope *s = layer->internal;
    const fxq_literal none = {"", .word = ""};
    if (!check_node(s, node) || !check_given(s->ctx, name, "a literal's name"))
        return none;
    const field *f = is_in_claim(s->claim, node) ? field_find(node->op->fields, name) : NULL;
    if (!f) {
        error_set(s->ctx, FXQ_ERROR_INVALID, "the layer has no node %%%s with a literal `%s`",
                  node->name, name);
        return none;
    }
    bool is_bound = s->binding && s->binding->calls[node->id].op;
    const void *attrs = is_bound ? s->binding->calls[node->id].attrs : node->attrs;
    return filled_literal(node->op, f, attrs, node->results->rank);
}
