/* The QOperator form: operators that take and give codes, each with its scale and zero point. */
#include "io/onnx/ops/tables.h"
#include "io/onnx/quantized/quantized.h"

static const onnx_op *float_row(const char *name) {
    for (const onnx_op *const *table = onnx_float_tables; *table; table++)
        for (const onnx_op *row = *table; row->name; row++)
            if (!row->domain && strcmp(row->name, name) == 0)
                return row;
    return NULL;
}

fxq_node *import_as_float(importer *im, fxq_node *const *inputs, int count) {
    const Onnx__Node *node = im->node;
    const onnx_op *row = im->row;
    const onnx_op *plain = float_row(row->target);
    char **names = ARENA_NEW(&im->arena, char *, count);
    if (!plain)
        return UNSUPPORTED(im, "%s is not supported", row->target);
    for (int i = 0; names && i < count; i++)
        names[i] = inputs[i] ? arena_format(&im->arena, "\1%zu", fxq_node_id(inputs[i])) : "";
    if (failed(im->ctx))
        return NULL;
    Onnx__Node stand_in = {.outputs = names, .n_outputs = (size_t)count};
    im->node = &stand_in;
    for (int i = 0; i < count; i++)
        if (inputs[i])
            define_output(im, (size_t)i, inputs[i]);
    stand_in = *node;
    stand_in.inputs = names;
    stand_in.n_inputs = (size_t)count;
    im->row = plain;
    fxq_node *result = failed(im->ctx) ? NULL : plain->import(im);
    im->node = node;
    im->row = row;
    return result;
}

/* The codes at that input, with their scale and zero point after them. */
static fxq_node *operand(importer *im, int index, int64_t axis) {
    fxq_node *codes = input(im, index);
    return emit_dequantize(im, codes, coding_at(im, index + 1, axis));
}

/* Without a zero point, the result has the type of the codes at `like`. */
static fxq_node *result(importer *im, fxq_node *y, int scale, int64_t axis, int like) {
    return emit_quantize(im, y, coding_at(im, scale, axis), type_at(input(im, like))->dtype);
}

/* inputs[0] is filled in here. The layout changes on the codes, which keeps the conversions next to
 * the float op. */
static fxq_node *in_layout(importer *im, fxq_node **inputs, int count, int scale) {
    fxq_node *codes = input(im, 0);
    int last = type_at(codes)->rank - 1;
    int channels = last > 1 && int_attribute(im, "channels_last", 0) ? last : 1;
    inputs[0] = emit_dequantize(im, emit_move_axis(im, codes, channels, 1), coding_at(im, 1, 1));
    return emit_move_axis(im, result(im, import_as_float(im, inputs, count), scale, 1, 0), 1,
                          channels);
}

static fxq_node *unary(importer *im) {
    return in_layout(im, (fxq_node *[1]){0}, 1, 3);
}

/* Only a matrix product has vectors of scales: for the rows of a, and for the columns of b. */
static fxq_node *binary(importer *im) {
    fxq_node *a = operand(im, 0, -2);
    fxq_node *b = operand(im, 3, -1);
    return result(im, import_as_float(im, ARGS(a, b)), 6, -2, 0);
}

/* An s32 bias counts in the units of the sum that it is added to. */
static fxq_node *bias_at(importer *im, int index, float factor) {
    fxq_node *codes = optional_input(im, index);
    if (!codes)
        return NULL;
    fxq_node *unit = fxq_node_fold(EMIT(im, "mul", input(im, 1), input(im, 4)));
    if (factor != 1)
        unit = fxq_node_fold(EMIT(im, "mul", unit, emit_scalar(im, FXQ_F32, factor)));
    bool alike = type_at(unit)->rank == 0 || same_shape(type_at(unit), type_at(codes));
    return alike ? emit_dequantize(im, codes, (coding){unit, NULL, -1})
                 : EMIT(im, "mul", emit_cast(im, codes, FXQ_F32), unit);
}

static fxq_node *conv(importer *im) {
    fxq_node *weight = operand(im, 3, 0);
    return in_layout(im, (fxq_node *[]){NULL, weight, bias_at(im, 8, 1)}, 3, 6);
}

static fxq_node *gemm(importer *im) {
    fxq_node *a = operand(im, 0, 0);
    fxq_node *b = operand(im, 3, !int_attribute(im, "transB", 0));
    fxq_node *y = import_as_float(im, ARGS(a, b, bias_at(im, 6, float_attribute(im, "alpha", 1))));
    return optional_input(im, 7) ? result(im, y, 7, 0, 0) : y;
}

static fxq_node *concat(importer *im) {
    int count = (int)(im->node->n_inputs / 3);
    if (count == 0 || im->node->n_inputs % 3 != 2)
        return INVALID(
            im, "expected the result's scale and zero point, and then three inputs for each part");
    fxq_node **parts = ARENA_NEW(&im->arena, fxq_node *, count);
    for (int i = 0; parts && i < count; i++)
        parts[i] = operand(im, 2 + 3 * i, 0);
    return parts ? result(im, import_as_float(im, parts, count), 0, 0, 2) : NULL;
}

static fxq_node *where(importer *im) {
    fxq_node *condition = input(im, 0);
    fxq_node *x = operand(im, 1, 0);
    return result(im, import_as_float(im, ARGS(condition, x, operand(im, 4, 0))), 7, 0, 1);
}

/* It names the opset whose Softmax it is. Its own default axis, the last, came with opset 13. */
static fxq_node *softmax(importer *im) {
    int64_t opset = im->opset;
    int64_t own = int_attribute(im, "opset", opset);
    im->opset = attribute(im, "axis") ? own : 13;
    fxq_node *y = unary(im);
    im->opset = opset;
    return y;
}

/* The weights are stored transposed, with scales for each direction or for each of its columns. */
static fxq_node *lstm_weight(importer *im, int index, int scale) {
    if (type_at(input(im, index))->rank != 3)
        return INVALID(im, "expected weights with 3 axes");
    fxq_node *codes = emit_move_axis(im, input(im, index), 2, 1);
    coding c = coding_at(im, scale, 0);
    const fxq_tensor *type = type_at(c.scale);
    fxq_dim columns[] = {type->shape[0], type->shape[1], 1};
    if (type->rank == 2) {
        c.scale = emit_reshape(im, c.scale, columns, 3);
        c.zero_point = emit_reshape(im, input(im, scale + 1), columns, 3);
    }
    return emit_dequantize(im, codes, c);
}

static fxq_node *lstm(importer *im) {
    enum { FLOAT_INPUTS = 8 };
    fxq_node *inputs[FLOAT_INPUTS];
    for (int i = 0; i < FLOAT_INPUTS; i++)
        inputs[i] = i == 1 || i == 2 ? lstm_weight(im, i, FLOAT_INPUTS + 2 * (i - 1))
                                     : optional_input(im, i);
    return import_as_float(im, inputs, FLOAT_INPUTS);
}

const onnx_op onnx_qlinear_ops[] = {
    {"DynamicQuantizeLSTM", lstm, "LSTM", " hidden_size ", MICROSOFT},
    {"QGemm", gemm, "Gemm", MICROSOFT},
    {"QLinearAdd", binary, "Add", MICROSOFT},
    {"QLinearAveragePool", unary, "AveragePool", MICROSOFT},
    {"QLinearConcat", concat, "Concat", MICROSOFT},
    {"QLinearConv", conv, "Conv", " kernel_shape "},
    {"QLinearConv", conv, "Conv", " kernel_shape ", MICROSOFT},
    {"QLinearGlobalAveragePool", unary, "GlobalAveragePool", MICROSOFT},
    {"QLinearLeakyRelu", unary, "LeakyRelu", MICROSOFT},
    {"QLinearMatMul", binary, "MatMul"},
    {"QLinearMul", binary, "Mul", MICROSOFT},
    {"QLinearReduceMean", unary, "ReduceMean", MICROSOFT},
    {"QLinearSigmoid", unary, "Sigmoid", MICROSOFT},
    {"QLinearSoftmax", softmax, "Softmax", MICROSOFT},
    {"QLinearWhere", where, "Where", MICROSOFT},
    {0},
};
