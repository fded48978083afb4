#include "io/onnx/ops/tables.h"

#include "base/text/text.h"

const onnx_op *const onnx_float_tables[] = {
    onnx_math_ops,        onnx_reduce_ops,    onnx_shape_ops,
    onnx_index_ops,       onnx_layer_ops,     onnx_window_ops,
    onnx_recurrent_ops,   onnx_attention_ops, onnx_encoder_ops,
    onnx_fused_layer_ops, onnx_resize_ops,    onnx_sample_ops,
    onnx_signal_ops,      onnx_decoder_ops,   onnx_classical_ops,
    onnx_blocked_ops,     onnx_random_ops,    NULL,
};

bool wants_output(const importer *im, size_t index) {
    return index < im->node->n_outputs && *im->node->outputs[index];
}

int choice_attribute(importer *im, const char *name, const char *const *words) {
    const char *given = word_attribute(im, name, words[0]);
    for (int i = 0; words[i]; i++)
        if (strcmp(words[i], given) == 0)
            return i;
    text choices = {.ctx = im->ctx};
    for (int i = 0; words[i]; i++)
        text_add_item(&choices, words[i]);
    error_set(im->ctx, FXQ_ERROR_INVALID, "`%s` is '%s', but must be one of %s", name, given,
              text_string(&choices));
    text_free(&choices);
    return 0;
}

fxq_dim size_input(importer *im, int index) {
    sizes list = known_sizes(im, emit_conversion(im, input(im, index), FXQ_S64));
    if (list.count != 1)
        error_set(im->ctx, FXQ_ERROR_INVALID, "input %d must have one element", index);
    return list.at[0];
}

fxq_dim whole_part(importer *im, fxq_node *number) {
    return known_extents(im, emit_conversion(im, number, FXQ_S64)).at[0];
}

fxq_node *scalar_input(importer *im, int index) {
    return emit_squeeze(im, input(im, index), ~0U);
}

fxq_node *ranked_input(importer *im, int index, int rank) {
    fxq_node *x = optional_input(im, index);
    return !x || type_at(x)->rank == rank ? x
                                          : INVALID(im, "input %d has %d axes, but must have %d",
                                                    index, type_at(x)->rank, rank);
}

unsigned axis_set(importer *im, sizes axes, int rank) {
    unsigned set = 0;
    for (int i = 0; i < axes.count; i++)
        set |= 1U << axis_of(im, axes.at[i], rank);
    return set;
}

unsigned distinct_axes(importer *im, sizes axes, int rank) {
    unsigned set = axis_set(im, axes, rank);
    bool from_data = false;
    for (int i = 0; i < axes.count; i++)
        from_data = from_data || !fxq_dim_is_constant(axes.at[i]);
    if (from_data && __builtin_popcount(set) != axes.count)
        error_set(im->ctx, FXQ_ERROR_INVALID, "expected distinct axes");
    return set;
}

sizes axes_or_all(importer *im, int rank) {
    sizes axes = list_argument(im, "axes", -1);
    bool all = axes.count == 0;
    axes.count = all ? rank : axes.count;
    for (int i = 0; i < axes.count; i++)
        axes.at[i] = all ? i : axis_of(im, axes.at[i], rank);
    return axes;
}
