/* Squeeze without `axes`, on a tensor with free sizes.
 *
 * It drops a free axis in the runs where its size is 1, but a value here has one rank. Often that
 * changes no number, as in a pool, a Squeeze and a linear layer, and the axis is simply kept.
 * Otherwise the model is imported both with the axis and without it. */
#include "io/onnx/structure.h"

#include <stdio.h>

enum { NODES_PER_WORK = 16 };

typedef struct lookahead {
    importer *im;
    int rank;      /* with the free axes kept */
    int trailing;  /* how many axes follow the last free one */
    map squeezed;  /* the names of the values that have the free axes */
    map constants; /* the tensors of the Constant nodes so far */
} lookahead;

static bool is_among(const Onnx__Node *node, const char *operators) {
    char spaced[32];
    int length = snprintf(spaced, sizeof spaced, " %s ", or_empty(node->op));
    return !*or_empty(node->domain) && length < (int)sizeof spaced && strstr(operators, spaced);
}

static bool is_squeezed(const lookahead *l, const Onnx__Node *node, size_t index) {
    return index < node->n_inputs && map_find(&l->squeezed, node->inputs[index]);
}

/* More than any rank if the input is no constant. */
static size_t constant_rank(const lookahead *l, const Onnx__Node *node, size_t index) {
    const char *name = index < node->n_inputs ? node->inputs[index] : "";
    const Onnx__Tensor *tensor = map_pointer(&l->constants, name);
    tensor = tensor ? tensor : map_pointer(&l->im->frame->initializers, name);
    return tensor ? tensor->n_dims : SIZE_MAX;
}

/* Whether it treats the free axes as a batch, and so gives the same numbers without them. */
static bool passes_axes_on(const lookahead *l, const Onnx__Node *node) {
    if (is_among(node, " Softmax LogSoftmax ")) {
        int64_t axis = node->n_attributes  ? node->attributes[0]->integer
                       : l->im->opset < 13 ? 1
                                           : -1;
        return axis < 0 && axis >= -l->trailing;
    }
    if (is_among(node, " MatMul "))
        return l->trailing > 0 && constant_rank(l, node, 1) == 2;
    for (size_t i = 0; i < node->n_inputs; i++)
        if (*node->inputs[i] && !is_squeezed(l, node, i) &&
            constant_rank(l, node, i) > (size_t)l->trailing)
            return false;
    return is_among(node, " Abs Add Cast Clip Div Dropout Elu Erf Exp Gelu Greater HardSigmoid "
                          "HardSwish Identity LeakyRelu Less Log Max Min Mul Neg Pow Relu Round "
                          "Selu Sigmoid Softplus Sqrt Sub Tanh ");
}

/* Notes what the node makes, and gives false if a dropped axis might change its numbers. */
static bool follow(lookahead *l, const Onnx__Node *node) {
    bool reads_axes = false;
    for (size_t i = 0; i < node->n_inputs; i++)
        reads_axes = reads_axes || is_squeezed(l, node, i);
    if (has_subgraph(node)) /* which may read any name */
        return false;
    if (is_among(node, " Constant ") && node->n_attributes && node->n_outputs) {
        map_entry *entry = map_insert(&l->constants, &l->im->arena, node->outputs[0]);
        if (entry)
            entry->pointer = node->attributes[0]->tensor;
    }
    /* Gemm takes only matrices, so a run that drops an axis has no result to differ from. */
    if (!reads_axes || (is_among(node, " Gemm ") && l->rank == 2 && is_squeezed(l, node, 0)))
        return true;
    for (size_t i = 0; i < node->n_outputs; i++)
        if (*node->outputs[i])
            map_insert(&l->squeezed, &l->im->arena, node->outputs[i]);
    return passes_axes_on(l, node);
}

static bool may_keep_free_axes(importer *im, const fxq_tensor *x) {
    const Onnx__Graph *graph = im->frame->outer ? NULL : im->frame->graph;
    if (!graph || !im->node->n_outputs || !spend_work(im, (int64_t)graph->n_nodes / NODES_PER_WORK))
        return false;
    lookahead l = {im};
    for (int axis = 0; axis < x->rank; axis++) {
        l.rank += x->shape[axis] != 1;
        l.trailing = fxq_dim_is_constant(x->shape[axis]) ? l.trailing + (x->shape[axis] != 1) : 0;
    }
    map_insert(&l.squeezed, &im->arena, im->node->outputs[0]);
    for (size_t i = 0; i < graph->n_nodes; i++)
        if (!follow(&l, graph->nodes[i]))
            return false;
    return true;
}

unsigned axes_of_size_one(importer *im, const fxq_tensor *x) {
    bool decides = !has_fixed_shape(x) && !may_keep_free_axes(im, x);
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
