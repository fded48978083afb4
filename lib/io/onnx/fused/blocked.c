/* The operators on channels in blocks. */
#include "io/onnx/fused/blocked.h"

#include "io/onnx/ops/tables.h"
#include "io/onnx/quantized/quantized.h"
#include "io/onnx/structure.h"

#define NCHWC .domain = "com.microsoft.nchwc"

enum { CHANNELS = 1, RANK = 4 };

static bool is_blocked(const importer *im, size_t input) {
    return im->blocked && input < im->node->n_inputs &&
           map_find(&im->blocked->values, im->node->inputs[input]);
}

static fxq_node *in_blocks(importer *im, fxq_node *result) {
    for (size_t i = 0; i < im->node->n_outputs; i++)
        if (*im->node->outputs[i])
            map_insert(&im->blocked->values, &im->arena, im->node->outputs[i]);
    return result;
}

/* Input 0, which must be an image with a fixed number of channels. NULL after an error. */
static fxq_node *image_input(importer *im) {
    if (!im->blocked)
        im->blocked = arena_copy(&im->arena, &(blocked_layout){.sizes = NARROW_BLOCK | WIDE_BLOCK},
                                 sizeof(blocked_layout));
    fxq_node *x = input(im, 0);
    if (type_at(x)->rank != RANK)
        return INVALID(im, "expected an input with %d axes", RANK);
    return failed(im->ctx) ? NULL : x;
}

static fxq_node *blocked_input(importer *im) {
    fxq_node *x = image_input(im);
    return !x || is_blocked(im, 0) ? x
                                   : INVALID(im, "expected an input whose channels are in blocks");
}

/* Keeps the sizes of a block that pad `channels` to `padded`. */
static void expect_padding(importer *im, fxq_dim channels, fxq_dim padded) {
    if (!fxq_dim_is_constant(channels) || !fxq_dim_is_constant(padded))
        return;
    for (unsigned size = NARROW_BLOCK; size <= WIDE_BLOCK; size *= 2)
        if (padded % size || channels > padded || padded - channels >= size)
            im->blocked->sizes &= ~size;
}

/* The padding is left to the layers that read the result, whose filters show how much it is. */
static fxq_node *reorder_input(importer *im) {
    fxq_node *x = image_input(im);
    if (!x)
        return NULL;
    bool is_last = int_attribute(im, "channels_last", 0);
    return in_blocks(im, is_last ? emit_move_axis(im, x, RANK - 1, CHANNELS) : x);
}

static fxq_node *reorder_output(importer *im) {
    fxq_node *x = blocked_input(im);
    int64_t channels = int_attribute(im, "channels", 0);
    if (!x || channels < 1)
        return INVALID(im, "expected a positive number of `channels`");
    if (channels != type_at(x)->shape[CHANNELS]) {
        expect_padding(im, channels, type_at(x)->shape[CHANNELS]);
        x = COMPOSE(im, slice, x, CHANNELS, 0, channels, 1);
    }
    return int_attribute(im, "channels_last", 0) ? emit_move_axis(im, x, CHANNELS, RANK - 1) : x;
}

static void note_filter(importer *im, fxq_node *weight, bool blocks_inputs) {
    blocked_layout *b = im->blocked;
    const char *id = arena_format(&im->arena, "%zu", fxq_node_id(weight));
    if (id && !map_find(&b->weights, id) && map_insert(&b->weights, &im->arena, id))
        (void)VEC_PUSH(&im->arena, &b->filters, ((blocked_filter){weight, blocks_inputs}));
}

/* A depthwise one has single inputs. One with fewer inputs than a block reads them as they are. */
static fxq_node *convolution(importer *im) {
    fxq_node *x = image_input(im);
    fxq_node *weight = input(im, 1);
    const fxq_tensor *w = type_at(weight);
    const int64_t groups = int_attribute(im, "group", 1);
    if (!x || type_at(x)->data || !w->data || w->dtype != FXQ_F32 || w->rank != RANK ||
        tensor_count(w) == 0 || groups < 1 || w->shape[0] % groups)
        return INVALID(im, "expected an input that varies, and constant float filters with 4 axes "
                           "that the groups divide");
    const int64_t inputs = w->shape[1];
    const bool blocks_inputs = is_blocked(im, 0) && inputs > 1;
    expect_padding(im, w->shape[0], w->shape[0]);
    if (blocks_inputs) {
        expect_padding(im, inputs, inputs);
        expect_padding(im, w->shape[0] / groups, w->shape[0] / groups);
    }
    if (!is_blocked(im, 0))
        im->blocked->sizes &= inputs < NARROW_BLOCK ? ~0U : inputs < WIDE_BLOCK ? WIDE_BLOCK : 0;
    const fxq_dim given = type_at(x)->shape[CHANNELS];
    if (is_blocked(im, 0) && fxq_dim_is_constant(given) && given < inputs * groups) {
        expect_padding(im, given, inputs * groups);
        x = COMPOSE(im, pad, x, CHANNELS, 0, inputs * groups - given, "constant", 0);
    }
    note_filter(im, weight, blocks_inputs);
    return in_blocks(im, import_fused_layer(im, x));
}

static fxq_node *pool(importer *im) {
    fxq_node *x = blocked_input(im);
    return x ? in_blocks(im, import_as_float(im, ARGS(x))) : NULL;
}

/* A Resize by whole numbers, which has other defaults. */
static fxq_node *upsample(importer *im) {
    fxq_node *x = blocked_input(im);
    sizes scales = list_argument(im, "scales", -1);
    if (!x || scales.count != RANK)
        return INVALID(im, "expected %d `scales`", RANK);
    const char *const words[][2] = {
        {"mode", word_attribute(im, "mode", "nearest")},
        {"coordinate_transformation_mode",
         word_attribute(im, "coordinate_transformation_mode", "asymmetric")},
        {"nearest_mode", "floor"},
    };
    Onnx__Attribute values[COUNT_OF(words)];
    Onnx__Attribute *attributes[COUNT_OF(words)];
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        values[i] = (Onnx__Attribute){.name = (char *)words[i][0], .word = (char *)words[i][1]};
        attributes[i] = &values[i];
    }
    for (int axis = 0; axis < RANK; axis++)
        scales.at[axis] = DIM(im, MUL, scales.at[axis], type_at(x)->shape[axis]);
    const int64_t opset = im->opset;
    im->opset = 13; /* an early Resize takes no sizes */
    fxq_node *y = import_standard(im, "Resize", attributes, COUNT_OF(words),
                                  ARGS(x, NULL, NULL, COMPOSE(im, sizes, scales.at, RANK)));
    im->opset = opset;
    return in_blocks(im, y);
}

/* Operators that treat each element alike, or join channels, work on either layout. To broadcast,
 * ONNX Runtime puts a Reshape around them that gives the block an axis, which is not needed here.
 */
bool pass_blocked_values(importer *im) {
    bool reads_blocks = false;
    for (size_t i = 0; i < im->node->n_inputs; i++)
        reads_blocks = reads_blocks || is_blocked(im, i);
    if (!reads_blocks || strcmp(or_empty(im->row->domain), (onnx_op){NCHWC}.domain) == 0)
        return false;
    in_blocks(im, NULL);
    if (strcmp(im->row->name, "Reshape") == 0) {
        sizes to = known_sizes(im, input(im, 1));
        if (to.count == RANK + 1)
            im->blocked->sizes &= to.at[RANK] == NARROW_BLOCK || to.at[RANK] == WIDE_BLOCK
                                      ? (unsigned)to.at[RANK]
                                      : 0;
        define_value(im, 0, input_value(im, 0));
        return true;
    }
    const char *spaced = or_empty(arena_format(&im->arena, " %s ", im->row->name));
    bool is_alike = strstr(" Add Clip Concat Elu FastGelu Gelu HardSigmoid HardSwish Identity "
                           "LeakyRelu Mul QuickGelu Relu Sigmoid Softplus Sum Tanh ",
                           spaced);
    for (size_t i = 0; i < im->node->n_inputs; i++)
        is_alike =
            is_alike && (is_blocked(im, i) || type_at(optional_input(im, (int)i))->rank == 0);
    if (!is_alike)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
                  "it is not supported on channels that ONNX Runtime has put in blocks");
    return !is_alike;
}

void finish_blocked_layout(importer *im) {
    if (!im->blocked || failed(im->ctx))
        return;
    for (int i = 0; i < fxq_graph_output_count(im->graph); i++)
        if (map_find(&im->blocked->values, fxq_graph_output_name(im->graph, i)))
            error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "output '%s' has its channels in blocks",
                      fxq_graph_output_name(im->graph, i));
    restore_filters(im);
}

const onnx_op onnx_blocked_ops[] = {
    {"AveragePool", pool, "AveragePool", NCHWC},
    {"Conv", convolution, "Conv", " kernel_shape ", NCHWC},
    {"GlobalAveragePool", pool, "GlobalAveragePool", NCHWC},
    {"GlobalMaxPool", pool, "GlobalMaxPool", NCHWC},
    {"MaxPool", pool, "MaxPool", " storage_order ", NCHWC},
    {"ReorderInput", reorder_input, NCHWC},
    {"ReorderOutput", reorder_output, NCHWC},
    {"Upsample", upsample, NCHWC},
    {0},
};
