/* Operators with subgraphs, and those that pass any value on. */
#include "io/onnx/loop.h"

static fxq_node *identity(importer *im) {
    define_value(im, 0, input_value(im, 0));
    return NULL;
}

static fxq_node *has_element(importer *im) {
    return emit_scalar(im, FXQ_BOOL, optional_value(im, 0) != NULL);
}

bool check_outputs(importer *im, const Onnx__Graph *graph, size_t least) {
    return graph &&
           (graph->n_outputs >= least ||
            FAIL(im->ctx, FXQ_ERROR_FORMAT, "expected a subgraph with %zu outputs", least));
}

static fxq_node *branch(importer *im) {
    const Onnx__Graph *graphs[] = {graph_attribute(im, "else_branch"),
                                   graph_attribute(im, "then_branch")};
    const onnx_value *whole = failed(im->ctx) ? NULL : unsqueezed_value(im);
    if (whole) {
        define_value(im, 0, whole);
        return NULL;
    }
    sizes condition = known_extents(im, emit_cast(im, input(im, 0), FXQ_BOOL));
    if (condition.count != 1)
        return INVALID(im, "expected a condition with one element");
    const Onnx__Graph *taken = graphs[decide(im, condition.at[0], 2)];
    value_list results =
        check_outputs(im, taken, im->node->n_outputs) ? import_subgraph(im, taken, NULL, 0) : NULL;
    for (size_t i = 0; results && i < im->node->n_outputs; i++)
        define_value(im, i, results[i]);
    return NULL;
}

const onnx_op onnx_control_ops[] = {
    {"Identity", identity},
    {"If", branch},
    {"Loop", import_loop},
    {"OptionalGetElement", identity},
    {"OptionalHasElement", has_element},
    {"Scan", import_scan},
    {0},
};
