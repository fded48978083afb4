/* Squeezing free axes: by a Squeeze without `axes`, or by the If that PyTorch writes for `squeeze`.
 *
 * Such an axis is dropped in the runs where its size is 1, but a value here has one rank. Often
 * that changes no number, as in a pool, a Squeeze and a linear layer. The axis is then kept, and
 * the outputs that it reaches drop it. Otherwise the model is imported both with it and without it.
 */
#include "io/onnx/structure.h"

#include <stdio.h>

enum { NODES_PER_WORK = 16 };

typedef struct lookahead {
    importer *im;
    fxq_tensor type; /* of the squeezed value, with the free axes kept */
    unsigned axes;
    map squeezed;  /* the values that have those axes, each with how many axes follow the last */
    map constants; /* for the constants that nodes have made so far: a tensor of that rank */
} lookahead;

static bool is_among(const Onnx__Node *node, const char *operators) {
    char spaced[32];
    int length = snprintf(spaced, sizeof spaced, " %s ", or_empty(node->op));
    return !*or_empty(node->domain) && length < (int)sizeof spaced && strstr(operators, spaced);
}

static const Onnx__Attribute *attribute_of(const Onnx__Node *node, const char *name) {
    return find_attribute(node->attributes, node->n_attributes, name);
}

static int64_t integer_or(const Onnx__Node *node, const char *name, int64_t fallback) {
    return attribute_of(node, name) ? attribute_of(node, name)->integer : fallback;
}

/* The branch, if all that it does is apply the operator, perhaps with a Constant. */
static const Onnx__Graph *branch_of(const Onnx__Node *node, const char *name, const char *op) {
    const Onnx__Graph *g = attribute_of(node, name) ? attribute_of(node, name)->graph : NULL;
    if (!g || g->n_outputs != 1 || g->n_initializers ||
        (g->n_nodes != 1 && !(g->n_nodes == 2 && is_among(g->nodes[0], " Constant "))))
        return NULL;
    const Onnx__Node *last = g->nodes[g->n_nodes - 1];
    bool fits = is_among(last, op) && last->n_inputs && last->n_outputs == 1 &&
                strcmp(last->outputs[0], or_empty(g->outputs[0]->name)) == 0;
    return fits ? g : NULL;
}

/* The name of what the node squeezes in one branch and leaves alone in the other, or NULL. */
static const char *squeezed_by_if(const Onnx__Node *node) {
    const Onnx__Graph *without = branch_of(node, "then_branch", " Squeeze ");
    const Onnx__Graph *with = branch_of(node, "else_branch", " Identity ");
    if (!without || !with || with->n_nodes != 1 || node->n_inputs != 1 || node->n_outputs != 1)
        return NULL;
    const char *name = with->nodes[0]->inputs[0];
    return strcmp(without->nodes[without->n_nodes - 1]->inputs[0], name) == 0 ? name : NULL;
}

/* Of the Squeeze in such an If. Empty unless they are constants. */
static sizes axes_in_branch(importer *im, const Onnx__Node *node) {
    const Onnx__Graph *g = attribute_of(node, "then_branch")->graph;
    const Onnx__Node *squeeze = g->nodes[g->n_nodes - 1];
    const Onnx__Attribute *listed = attribute_of(squeeze, "axes");
    if (listed || squeeze->n_inputs != 2)
        return listed && listed->n_integers == 1 ? (sizes){1, {listed->integers[0]}} : (sizes){0};
    const Onnx__Attribute *own = g->n_nodes == 2 ? attribute_of(g->nodes[0], "value") : NULL;
    const char *name = squeeze->inputs[1];
    const fxq_node *axes = NULL;
    if (own && own->tensor && g->nodes[0]->n_outputs && strcmp(g->nodes[0]->outputs[0], name) == 0)
        axes = onnx_constant(im, "axes", own->tensor);
    else if (g->n_nodes == 1 &&
             (map_find(&im->frame->initializers, name) || map_find(&im->frame->values, name)))
        axes = value_named(im, name);
    return type_at(axes)->data ? copy_sizes(im, type_at(axes)) : (sizes){0};
}

/* The free axis of `x` that such an If drops exactly when its size is 1, or else -1. The condition
 * must have been imported. */
static int axis_of_if(importer *im, const Onnx__Node *node, const fxq_tensor *x) {
    const onnx_value *condition = map_pointer(&im->frame->values, node->inputs[0]);
    const fxq_node *test = condition ? condition->tensor : NULL;
    if (!test || !fxq_node_is_call(test, "equal") ||
        !fxq_node_is_call(fxq_node_arg(test, 0), "dims") || tensor_count(type_at(test)) != 1)
        return -1;
    const fxq_tensor *one = type_at(fxq_node_arg(test, 1));
    sizes axes = axes_in_branch(im, node);
    if (!one->data || element_real(one, 0) != 1 || axes.count != 1 || axes.at[0] < -x->rank ||
        axes.at[0] >= x->rank)
        return -1;
    int axis = (int)(axes.at[0] + x->rank) % x->rank;
    return known_extents(im, fxq_node_arg(test, 0)).at[0] == x->shape[axis] ? axis : -1;
}

/* -1 if the value has no squeezed axis. */
static int trailing_of(const lookahead *l, const char *name) {
    const map_entry *entry = name ? map_find(&l->squeezed, name) : NULL;
    return entry ? (int)entry->number : -1;
}

/* The stored tensor that the input is, or has the rank of; NULL if it is no constant. */
static const Onnx__Tensor *constant_behind(const lookahead *l, const Onnx__Node *node,
                                           size_t index) {
    const char *name = index < node->n_inputs ? node->inputs[index] : "";
    const Onnx__Tensor *tensor = map_pointer(&l->constants, name);
    return tensor ? tensor : map_pointer(&l->im->frame->initializers, name);
}

/* More than any rank if the input is no constant. */
static size_t constant_rank(const lookahead *l, const Onnx__Node *node, size_t index) {
    return constant_behind(l, node, index) ? constant_behind(l, node, index)->n_dims : SIZE_MAX;
}

static void note_constant(lookahead *l, const Onnx__Node *node) {
    const Onnx__Tensor *tensor =
        is_among(node, " Cast DequantizeLinear Identity Transpose ") ? constant_behind(l, node, 0)
        : is_among(node, " Constant ") && node->n_attributes         ? node->attributes[0]->tensor
                                                                     : NULL;
    map_entry *entry = tensor && node->n_outputs
                           ? map_insert(&l->constants, &l->im->arena, node->outputs[0])
                           : NULL;
    if (entry)
        entry->pointer = (void *)tensor;
}

static bool names_trailing_axis(const Onnx__Node *node, int64_t usual, int trailing) {
    int64_t axis = integer_or(node, "axis", usual);
    return axis < 0 && axis >= -trailing;
}

/* Whether it treats the free axes as a batch, and so gives the same numbers without them. */
static bool passes_axes_on(const lookahead *l, const Onnx__Node *node, int trailing) {
    if (is_among(node, " MatMul "))
        return trailing > 0 && constant_rank(l, node, 1) == 2;
    for (size_t i = 0; i < node->n_inputs; i++)
        if (*node->inputs[i] && trailing_of(l, node->inputs[i]) != trailing &&
            constant_rank(l, node, i) > (size_t)trailing)
            return false;
    if (is_among(node, " DequantizeLinear QuantizeLinear "))
        return constant_rank(l, node, 1) == 0;
    if (is_among(node, " Softmax LogSoftmax "))
        return names_trailing_axis(node, l->im->opset < 13 ? 1 : -1, trailing);
    if (is_among(node, " ArgMax ArgMin LayerNormalization "))
        return names_trailing_axis(node, is_among(node, " LayerNormalization ") ? -1 : 0, trailing);
    return is_among(node, " Abs Add Cast Clip Div Dropout Elu Erf Exp Gelu Greater HardSigmoid "
                          "HardSwish Identity LeakyRelu Less Log Max Min Mish Mul Neg Pow PRelu "
                          "Relu Round Selu Sigmoid Softplus Sqrt Sub Tanh ");
}

static void note_results(lookahead *l, const Onnx__Node *node, int trailing) {
    for (size_t i = 0; i < node->n_outputs; i++) {
        map_entry *entry =
            *node->outputs[i] ? map_insert(&l->squeezed, &l->im->arena, node->outputs[i]) : NULL;
        if (entry)
            entry->number = trailing;
    }
}

/* A subgraph may read any name. But an If may squeeze another value, or an earlier axis of this. */
static bool follow_subgraphs(lookahead *l, const Onnx__Node *node) {
    const char *source = squeezed_by_if(node);
    int trailing = trailing_of(l, source);
    if (!source || trailing_of(l, node->inputs[0]) >= 0)
        return false;
    if (trailing < 0)
        return true;
    int axis = axis_of_if(l->im, node, &l->type);
    note_results(l, node, trailing);
    return axis >= 0 && axis < __builtin_ctz(l->axes) && axes_in_branch(l->im, node).at[0] >= 0;
}

/* Notes what the node makes, and gives false if a dropped axis might change its numbers. */
static bool follow(lookahead *l, const Onnx__Node *node) {
    if (has_subgraph(node))
        return follow_subgraphs(l, node);
    note_constant(l, node);
    int trailing = -1;
    for (size_t i = 0; i < node->n_inputs; i++)
        trailing = (int)max64(trailing, trailing_of(l, node->inputs[i]));
    /* Gemm takes only matrices, so a run that drops an axis has no result to differ from. */
    if (trailing < 0 ||
        (is_among(node, " Gemm ") && l->type.rank == 2 && trailing_of(l, node->inputs[0]) >= 0))
        return true;
    bool drops_axis = is_among(node, " ArgMax ArgMin ") && !integer_or(node, "keepdims", 1);
    note_results(l, node, trailing - drops_axis);
    return passes_axes_on(l, node, trailing);
}

/* Whether the current node's result, of that type, may keep the axes. If so, the outputs that they
 * reach are to drop them. */
static bool keep_axes(importer *im, fxq_tensor type, unsigned axes) {
    const Onnx__Graph *graph = im->frame->outer ? NULL : im->frame->graph;
    if (!graph || !im->node->n_outputs || !spend_work(im, (int64_t)graph->n_nodes / NODES_PER_WORK))
        return false;
    lookahead l = {im, type, axes};
    bool has_passed = false;
    for (size_t i = 0; i < graph->n_nodes; i++) {
        const Onnx__Node *node = graph->nodes[i];
        if (node == im->node)
            note_results(&l, node, type.rank - (32 - __builtin_clz(axes)));
        else if ((has_passed || !has_subgraph(node)) && !follow(&l, node))
            return false;
        has_passed = has_passed || node == im->node;
    }
    for (size_t i = 0; i < graph->n_outputs; i++) {
        const char *name = or_empty(graph->outputs[i]->name);
        if (trailing_of(&l, name) < 0)
            continue;
        /* The output would drop the axes in an earlier node's other cases too. */
        map_entry *entry =
            is_within_case(im) ? NULL : map_insert(&im->squeezed_outputs, &im->arena, name);
        if (!entry)
            return false;
        entry->number |= axes;
    }
    return true;
}

const onnx_value *unsqueezed_value(importer *im) {
    const char *source = im->frame->outer ? NULL : squeezed_by_if(im->node);
    const onnx_value *x = source ? find_value(im, source) : NULL;
    int axis = x && x->tensor ? axis_of_if(im, im->node, type_at(x->tensor)) : -1;
    return axis >= 0 && keep_axes(im, *type_at(x->tensor), 1U << axis) ? x : NULL;
}

unsigned axes_of_size_one(importer *im, const fxq_tensor *x) {
    fxq_tensor kept = {x->dtype};
    unsigned free_axes = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        free_axes |= (unsigned)!fxq_dim_is_constant(x->shape[axis]) << kept.rank;
        if (x->shape[axis] != 1)
            kept.shape[kept.rank++] = x->shape[axis];
    }
    bool decides = free_axes && !keep_axes(im, kept, free_axes);
    unsigned axes = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        fxq_dim size = x->shape[axis];
        bool is_one = size == 1;
        if (decides && !fxq_dim_is_constant(size)) {
            fxq_dim distance = DIM(im, MAX, DIM(im, SUB, size, 1), DIM(im, SUB, 1, size));
            is_one = decide(im, DIM(im, SUB, 1, DIM(im, MIN, distance, 1)), 2);
        }
        axes |= (unsigned)is_one << axis;
    }
    return axes;
}
