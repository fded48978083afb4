/* The layers and activations that ONNX Runtime's graph optimizer fuses. Each is taken apart into
 * the standard operators that it was made from, so passes and the quantizer see the original. */
#include "io/onnx/ops/tables.h"
#include "io/onnx/quantized/quantized.h"

enum { MOST_PARAMETERS = 2 };

/* A standard operator, and its attributes in the order of `activation_params`. */
typedef struct activation {
    const char *name;
    int count;
    char *parameters[MOST_PARAMETERS];
} activation;

static const activation activations[] = {
    {"Clip", 2, {"min", "max"}},
    {"Elu", 1, {"alpha"}},
    {"HardSigmoid", 2, {"alpha", "beta"}},
    {"HardSwish"},
    {"LeakyRelu", 1, {"alpha"}},
    {"Relu"},
    {"Selu", 2, {"alpha", "gamma"}},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Tanh"},
    {"ThresholdedRelu", 1, {"alpha"}},
};

fxq_node *import_standard(importer *im, const char *op, Onnx__Attribute **attributes,
                          size_t attribute_count, fxq_node *const *inputs, int input_count) {
    const Onnx__Node *node = im->node;
    const onnx_op *row = im->row;
    bool *was_read = im->attribute_was_read;
    im->node = &(Onnx__Node){.attributes = attributes, .n_attributes = attribute_count};
    im->row = &(onnx_op){.target = op};
    im->attribute_was_read = ARENA_NEW(&im->arena, bool, attribute_count);
    fxq_node *y = failed(im->ctx) ? NULL : import_as_float(im, inputs, input_count);
    im->node = node;
    im->row = row;
    im->attribute_was_read = was_read;
    return y;
}

/* FusedConv lists the parameters, and FusedGemm has an attribute for each. */
static fxq_node *apply_activation(importer *im, const activation *kind, fxq_node *x) {
    const Onnx__Attribute *list = attribute(im, "activation_params");
    if (list && list->n_reals != (size_t)kind->count)
        return INVALID(im, "expected %d `activation_params` for %s", kind->count, kind->name);
    Onnx__Attribute values[MOST_PARAMETERS];
    Onnx__Attribute *attributes[MOST_PARAMETERS];
    size_t given = 0;
    for (int i = 0; i < kind->count; i++) {
        const char *name = arena_format(&im->arena, "activation_%s", kind->parameters[i]);
        const Onnx__Attribute *named = list ? NULL : attribute(im, or_empty(name));
        if (!list && !named)
            continue;
        values[i] = (Onnx__Attribute){.name = kind->parameters[i],
                                      .real = list ? list->reals[i] : named->real};
        attributes[given++] = &values[i];
    }
    return import_standard(im, kind->name, attributes, given, ARGS(x));
}

static fxq_node *activate(importer *im, fxq_node *x) {
    const char *name = word_attribute(im, "activation", NULL);
    for (size_t i = 0; name && i < COUNT_OF(activations); i++)
        if (strcmp(activations[i].name, name) == 0)
            return apply_activation(im, &activations[i], x);
    return name ? UNSUPPORTED(im, "the activation '%s' is not supported", name) : x;
}

/* A convolution's fourth input is added before the activation. */
fxq_node *import_fused_layer(importer *im, fxq_node *x) {
    fxq_node *weight = input(im, 1);
    fxq_node *y = import_as_float(im, ARGS(x, weight, optional_input(im, 2)));
    return activate(im, optional_input(im, 3) ? EMIT(im, "add", y, input(im, 3)) : y);
}

static fxq_node *fused_layer(importer *im) {
    return import_fused_layer(im, input(im, 0));
}

/* With `batch_flag`, the rows come before the batch axes. A vector is never transposed. */
static fxq_node *matrices(importer *im, int index, const char *flag, const char *batch_flag) {
    fxq_node *x = input(im, index);
    int rank = type_at(x)->rank;
    if (int_attribute(im, batch_flag, 0))
        x = rank > 2 ? emit_move_axis(im, x, 0, rank - 2)
                     : INVALID(im, "`%s` needs an input with at least 3 axes", batch_flag);
    return int_attribute(im, flag, 0) && rank > 1 ? COMPOSE(im, swap, x, rank - 2, rank - 1) : x;
}

static fxq_node *fused_matmul(importer *im) {
    fxq_node *a = matrices(im, 0, "transA", "transBatchA");
    fxq_node *b = matrices(im, 1, "transB", "transBatchB");
    fxq_node *y = import_as_float(im, ARGS(a, b));
    float alpha = float_attribute(im, "alpha", 1);
    return alpha == 1 ? y : COMPOSE(im, with, "mul", y, alpha);
}

static fxq_node *biased_gelu(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_node *bias = ranked_input(im, 1, 1);
    return EMIT(im, im->row->target, bias ? EMIT(im, "add", x, bias) : x);
}

/* The optimizer also writes SiLU in this form, with an `alpha` of 1. */
static fxq_node *quick_gelu(importer *im) {
    fxq_node *x = input(im, 0);
    float alpha = float_attribute(im, "alpha", 1.702F);
    return alpha == 1 ? EMIT(im, "silu", x)
                      : EMIT(im, "mul", x, EMIT(im, "sigmoid", COMPOSE(im, with, "mul", x, alpha)));
}

static fxq_node *channels_last_pool(importer *im) {
    fxq_node *x = input(im, 0);
    int last = type_at(x)->rank - 1;
    if (last < 2)
        return INVALID(im, "expected an input with at least 3 axes");
    return emit_move_axis(im, import_as_float(im, ARGS(emit_move_axis(im, x, last, 1))), 1, last);
}

const onnx_op onnx_fused_layer_ops[] = {
    {"BiasGelu", biased_gelu, "gelu", MICROSOFT},
    {"FastGelu", biased_gelu, "gelu_tanh", MICROSOFT},
    {"FusedConv", fused_layer, "Conv", " kernel_shape ", MICROSOFT},
    {"FusedGemm", fused_layer, "Gemm", MICROSOFT},
    {"FusedMatMul", fused_matmul, "MatMul", MICROSOFT},
    {"Gelu", biased_gelu, "gelu", MICROSOFT},
    {"NhwcMaxPool", channels_last_pool, "MaxPool", MICROSOFT},
    {"QuickGelu", quick_gelu, MICROSOFT},
    {"TransposeMatMul", fused_matmul, "MatMul", MICROSOFT},
    {0},
};
