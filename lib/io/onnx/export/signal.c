/* Recurrent layers, resampling and the Fourier transform. */
#include "io/onnx/export/exporter.h"

#include <math.h>

typedef struct gate_function {
    const char *word, *onnx;
    int parameters;
} gate_function;

enum { GATES = 3 };

/* The node's f, g or h; NULL past its last. */
static const gate_function *function_of_gate(const exporter *ex, int gate) {
    static const char *const literals[GATES] = {"f", "g", "h"};
    static const gate_function functions[] = {
        {"sigmoid", "Sigmoid"},
        {"tanh", "Tanh"},
        {"relu", "Relu"},
        {"affine", "Affine", 2},
        {"leaky_relu", "LeakyRelu", 1},
        {"thresholded_relu", "ThresholdedRelu", 1},
        {"scaled_tanh", "ScaledTanh", 2},
        {"hardsigmoid", "HardSigmoid", 2},
        {"elu", "Elu", 1},
        {"softsign", "Softsign"},
        {"softplus", "Softplus"},
    };
    for (size_t i = 0; gate < GATES && i < COUNT_OF(functions); i++)
        if (word_is(ex->node, literals[gate], functions[i].word))
            return &functions[i];
    return NULL;
}

/* A list of parameters has entries only for the functions that take them. `place` counts from 1. */
static void add_parameters(exporter *ex, const char *name, const char *const literals[GATES],
                           int place) {
    float *reals = ARENA_NEW(&ex->arena, float, GATES);
    size_t count = 0;
    for (int i = 0; reals && i < GATES && function_of_gate(ex, i); i++)
        if (function_of_gate(ex, i)->parameters >= place)
            reals[count++] = (float)literal_of(ex->node, literals[i]).real;
    Onnx__Attribute *a = count ? add_attribute(ex, list_literal(name, NULL, 0)) : NULL;
    if (a) {
        a->kind = ONNX__ATTRIBUTE__KIND__REALS;
        a->reals = reals;
        a->n_reals = count;
    }
}

static void add_activations(exporter *ex) {
    char **names = ARENA_NEW(&ex->arena, char *, GATES);
    Onnx__Attribute *a = add_attribute(ex, list_literal("activations", NULL, 0));
    if (!a || !names)
        return;
    a->kind = ONNX__ATTRIBUTE__KIND__WORDS;
    a->words = names;
    for (int i = 0; function_of_gate(ex, i); i++)
        names[a->n_words++] = (char *)function_of_gate(ex, i)->onnx;
    add_parameters(ex, "activation_alpha", (const char *[]){"f_alpha", "g_alpha", "h_alpha"}, 1);
    add_parameters(ex, "activation_beta", (const char *[]){"f_beta", "g_beta", "h_beta"}, 2);
}

/* ONNX has an axis for the direction. A constant gets it in the file, where runtimes pack it. */
static value one_direction(exporter *ex, fxq_node *n) {
    fxq_tensor t = *type_at(n);
    if (!n || !t.data)
        return n ? spell(ex, VALUES(value_of(ex, n)), "Unsqueeze(a, [0])") : "";
    memmove(t.shape + 1, t.shape, (size_t)t.rank++ * sizeof *t.shape);
    t.shape[0] = 1;
    return add_initializer(ex, fxq_node_target(n), &t);
}

static value both_biases(exporter *ex, fxq_node *first, fxq_node *second) {
    if (!first && !second)
        return "";
    value given = one_direction(ex, first ? first : second);
    value other =
        first && second ? one_direction(ex, second) : spell(ex, &given, 1, "Expand(0, Shape(a))");
    return spell(ex, VALUES(first ? given : other, first ? other : given), "Concat(a, b, axis=1)");
}

static value recurrent(exporter *ex) {
    enum { X, WEIGHT, RECURRENCE, BIAS, RECURRENT_BIAS, LENGTHS, HIDDEN, CELL, PEEPHOLES };
    fxq_node *n = ex->node;
    if (!arg_of(n, WEIGHT))
        return REFUSED(ex, "ONNX has no recurrent layer without a `weight`");
    const char *op = fxq_node_is_call(n, "lstm")  ? "LSTM"
                     : fxq_node_is_call(n, "gru") ? "GRU"
                                                  : "RNN";
    add_node(ex, op,
             VALUES(arg_value(ex, X), one_direction(ex, arg_of(n, WEIGHT)),
                    one_direction(ex, arg_of(n, RECURRENCE)),
                    both_biases(ex, arg_of(n, BIAS), arg_of(n, RECURRENT_BIAS)),
                    cast_value(ex, arg_value(ex, LENGTHS), FXQ_S32),
                    one_direction(ex, arg_of(n, HIDDEN)), one_direction(ex, arg_of(n, CELL)),
                    one_direction(ex, arg_of(n, PEEPHOLES))));
    if (failed(ex->ctx))
        return "";
    value *items = ex->values[fxq_node_id(n)].items;
    for (int i = 0; fxq_node_item(n, i); i++)
        items[i] = i ? add_output(ex) : ex->nodes.at[ex->nodes.count - 1]->outputs[0];
    add_attribute(ex, int_literal("hidden_size", last_dim(fxq_node_item(n, 0))));
    add_attribute(ex, word_literal("direction", FLAG_OF(n, "reverse") ? "reverse" : "forward"));
    add_activations(ex);
    if (isfinite(literal_of(n, "clip").real))
        add_attribute(ex, literal_of(n, "clip"));
    if (FLAG_OF(n, "input_forget") || FLAG_OF(n, "linear_before_reset"))
        add_attribute(ex, literal_of(n, fxq_node_is_call(n, "lstm") ? "input_forget"
                                                                    : "linear_before_reset"));
    for (int i = 0; fxq_node_item(n, i); i++)
        items[i] = spell(ex, &items[i], 1, "Squeeze(a, [%d])", i == 0);
    return items[0];
}

/* ONNX takes scales or sizes, and from scales it rounds the sizes down. */
static bool scales_give_sizes(const exporter *ex) {
    const fxq_tensor *scales = type_at(arg_of(ex->node, 1));
    fxq_literal axes = literal_of(ex->node, "axes");
    for (int i = 0; scales->data && i < axes.count; i++) {
        fxq_dim dims[] = {type_at(arg_of(ex->node, 0))->shape[axes.ints[i]],
                          type_at(ex->node)->shape[axes.ints[i]]};
        float scaled = (float)dims[0] * (float)element_real(scales, i);
        if (are_constant(dims, 2) && floorf(scaled) != (float)dims[1])
            return false;
    }
    return true;
}

/* A scale for every axis, with ones for those that stay. */
static value all_scales(exporter *ex, const fxq_literal *axes) {
    int rank = type_at(ex->node)->rank;
    float *scales = ARENA_NEW(&ex->arena, float, rank);
    for (int axis = 0; scales && axis < rank; axis++)
        scales[axis] = 1;
    for (int i = 0; scales && i < axes->count; i++)
        scales[axes->ints[i]] = (float)element_real(type_at(arg_of(ex->node, 1)), i);
    return add_initializer(ex, "scales", &(fxq_tensor){FXQ_F32, 1, {rank}, scales});
}

/* Runtimes' layout optimizers stumble over `axes`, so it is written only where it must be. */
static value resized(exporter *ex, value x) {
    const fxq_node *n = ex->node;
    const fxq_node *scales = arg_of(n, 1);
    fxq_literal axes = literal_of(n, "axes");
    if (axes.count == 0)
        return x;
    if (!scales_give_sizes(ex))
        return REFUSED(ex, "ONNX cannot have both these `scales` and these `sizes`");
    bool lists_axes = arg_of(n, 2) || (scales && !type_at(scales)->data);
    value inputs[] = {x, arg_value(ex, 2), "", ""};
    if (scales)
        inputs[2] =
            lists_axes ? cast_value(ex, value_of(ex, scales), FXQ_F32) : all_scales(ex, &axes);
    else
        inputs[3] = lists_axes ? spell(ex, NULL, 0, "$sizes")
                               : sizes_value(ex, type_at(n)->shape, type_at(n)->rank);
    const char *method =
        fxq_node_is_call(n, "resize_nearest")
            ? "nearest_mode=$rounding, mode=nearest"
            : "antialias=$antialias, exclude_outside=$exclude_outside, cubic_coeff_a=$cubic_a, "
              "extrapolation_value=$outside";
    value y = spell(ex, inputs, (int)COUNT_OF(inputs),
                    "Resize(a, b, c, d, coordinate_transformation_mode=$coordinates, %s)", method);
    if (fxq_node_is_call(n, "resize"))
        add_attribute(ex, word_literal("mode", FLAG_OF(n, "cubic") ? "cubic" : "linear"));
    if (lists_axes)
        add_attribute(ex, axes);
    return y;
}

/* For a type that ONNX Runtime cannot resize, the elements' positions are resized instead. */
static value resize(exporter *ex) {
    static const unsigned supported =
        1U << FXQ_F32 | 1U << FXQ_F16 | 1U << FXQ_S32 | 1U << FXQ_S8 | 1U << FXQ_U8;
    const fxq_tensor *from = type_at(arg_of(ex->node, 0));
    if (fxq_node_is_call(ex->node, "resize_nearest") && picks_other_pixels(ex))
        return gather_pixels(ex);
    if (supported & 1U << from->dtype || !fxq_node_is_call(ex->node, "resize_nearest"))
        return resized(ex, arg_value(ex, 0));
    value positions = add_node(ex, "Range",
                               VALUES(scalar_size(ex, 0),
                                      scalar_size(ex, product_of(ex, from->shape, from->rank)),
                                      scalar_size(ex, 1)));
    positions = spell(ex, VALUES(cast_value(ex, positions, FXQ_S32), arg_value(ex, 0)),
                      "Reshape(a, Shape(b))");
    return spell(ex, VALUES(arg_value(ex, 0), resized(ex, positions)),
                 "Gather(Reshape(a, [-1]), b)");
}

static value dft(exporter *ex) {
    return spell(ex,
                 VALUES(arg_value(ex, 0), scalar_size(ex, integer_of(ex->node, "length")),
                        scalar_size(ex, integer_of(ex->node, "axis"))),
                 "DFT(a, b, c, inverse=$inverse, onesided=$onesided)");
}

static value roi_align(exporter *ex) {
    return spell(
        ex, VALUES(arg_value(ex, 0), arg_value(ex, 1), cast_value(ex, arg_value(ex, 2), FXQ_S64)),
        "RoiAlign(a, b, c, output_height=$height, output_width=$width, "
        "sampling_ratio=$samples, spatial_scale=$scale, mode=%s, "
        "coordinate_transformation_mode=%shalf_pixel)",
        FLAG_OF(ex->node, "max") ? "max" : "avg", FLAG_OF(ex->node, "aligned") ? "" : "output_");
}

const export_row export_signal_ops[] = {
    {"dft", .write = dft},
    {"gru", .write = recurrent},
    {"lstm", .write = recurrent},
    {"resize", .write = resize},
    {"resize_nearest", .write = resize},
    {"rnn", .write = recurrent},
    {"roi_align", .write = roi_align},
    {0},
};
