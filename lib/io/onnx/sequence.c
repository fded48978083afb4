/* Sequences of tensors. Their lengths must be known, and no trace of them is left in the graph. */
#include "io/onnx/structure.h"

enum { ITEMS_PER_WORK = 64 };

fxq_node *emit_stack(importer *im, fxq_node *const *items, int count, fxq_dim axis) {
    fxq_node **parts = ARENA_NEW(&im->arena, fxq_node *, count);
    for (int i = 0; parts && i < count; i++)
        parts[i] = COMPOSE(im, unsqueeze, items[i], axis_of(im, axis, type_at(items[i])->rank + 1));
    return emit(im, "concat", parts, count, WITH(int_literal("axis", axis)));
}

/* Empty after an error. */
static onnx_value sequence_input(importer *im) {
    const onnx_value *value = input_value(im, 0);
    if (value && value->tensor)
        error_set(im->ctx, FXQ_ERROR_INVALID, "expected a sequence, not a tensor");
    return value && !failed(im->ctx) ? *value : (onnx_value){0};
}

/* Makes the node's output, and gives its items to be filled in. */
static fxq_node **new_sequence(importer *im, int64_t count) {
    onnx_value *value =
        spend_work(im, count / ITEMS_PER_WORK) ? ARENA_NEW(&im->arena, onnx_value, 1) : NULL;
    if (!value)
        return NULL;
    *value = (onnx_value){NULL, ARENA_NEW(&im->arena, fxq_node *, count), (int)count, im->half};
    define_value(im, 0, value);
    return value->items;
}

/* A negative one counts from `length`. There are `places` valid ones. */
static int position_input(importer *im, int index, int length, int places) {
    fxq_node *given = optional_input(im, index);
    fxq_dim position = given ? known_sizes(im, given).at[0] : places - 1;
    return decide(im, DIM(im, ADD, position, DIM(im, MUL, is_negative(im, position), length)),
                  places);
}

static fxq_node *construct(importer *im) {
    fxq_node **items = new_sequence(im, (int64_t)im->node->n_inputs);
    for (size_t i = 0; items && i < im->node->n_inputs; i++)
        items[i] = input(im, (int)i);
    return NULL;
}

static fxq_node *length(importer *im) {
    return emit_scalar(im, FXQ_S64, sequence_input(im).count);
}

static fxq_node *item_at(importer *im) {
    onnx_value from = sequence_input(im);
    int position = position_input(im, 1, from.count, from.count);
    return from.items && position < from.count ? from.items[position] : NULL;
}

static fxq_node *insert(importer *im) {
    onnx_value from = sequence_input(im);
    int position = position_input(im, 2, from.count, from.count + 1);
    fxq_node **items = new_sequence(im, from.count + 1);
    for (int i = 0; items && i < from.count; i++)
        items[i + (i >= position)] = from.items[i];
    if (items)
        items[position] = input(im, 1);
    return NULL;
}

static fxq_node *erase(importer *im) {
    onnx_value from = sequence_input(im);
    int position = position_input(im, 1, from.count, from.count);
    fxq_node **items = new_sequence(im, from.count - 1);
    for (int i = 0; items && i < from.count - 1; i++)
        items[i] = from.items[i + (i >= position)];
    return NULL;
}

static fxq_node *join(importer *im) {
    onnx_value from = sequence_input(im);
    int64_t axis = int_attribute(im, "axis", 0);
    if (from.count == 0)
        return INVALID(im, "the sequence is empty");
    spend_work(im, from.count);
    return int_attribute(im, "new_axis", 0)
               ? emit_stack(im, from.items, from.count, axis)
               : emit(im, "concat", from.items, from.count, WITH(int_literal("axis", axis)));
}

static void split_by_lengths(importer *im, fxq_node *x, int axis) {
    sizes room = {0};
    fxq_tensor lengths = long_list_argument(im, "", 1, &room);
    int64_t count = tensor_count(&lengths);
    fxq_node **items = spend_work(im, count) ? new_sequence(im, count) : NULL;
    fxq_dim start = 0;
    for (int64_t i = 0; items && i < count; i++) {
        items[i] = COMPOSE(im, slice, x, axis, start, element_integer(&lengths, i), 1);
        start = DIM(im, ADD, start, element_integer(&lengths, i));
    }
    if (fxq_dim_is_constant(start) && fxq_dim_is_constant(type_at(x)->shape[axis]) &&
        start != type_at(x)->shape[axis])
        error_set(im->ctx, FXQ_ERROR_INVALID, "the lengths do not add up to the axis");
}

static fxq_node *split(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_node *given = optional_input(im, 1);
    int axis = axis_of(im, int_attribute(im, "axis", 0), type_at(x)->rank);
    bool keeps_axis = int_attribute(im, "keepdims", 1) || given;
    if (type_at(given)->rank) {
        split_by_lengths(im, x, axis);
        return NULL;
    }
    fxq_dim total = type_at(x)->shape[axis];
    fxq_dim share = given ? known_sizes(im, given).at[0] : 1;
    if (!fxq_dim_is_constant(total) || !fxq_dim_is_constant(share))
        return UNSUPPORTED(im, "expected a number of parts that is known before the model runs; "
                               "pinning the inputs' shapes may settle it");
    if (share < 1)
        return INVALID(im, "expected a positive length");
    int64_t count = total / share + (total % share != 0);
    fxq_node **items = spend_work(im, count) ? new_sequence(im, count) : NULL;
    for (int64_t i = 0; items && i < count; i++)
        items[i] = keeps_axis
                       ? COMPOSE(im, slice, x, axis, i * share, min64(share, total - i * share), 1)
                       : COMPOSE(im, select, x, axis, i);
    return NULL;
}

const onnx_op onnx_sequence_ops[] = {
    {"ConcatFromSequence", join},
    {"SequenceAt", item_at},
    {"SequenceConstruct", construct},
    {"SequenceEmpty", construct, .ignored = " dtype "},
    {"SequenceErase", erase},
    {"SequenceInsert", insert},
    {"SequenceLength", length},
    {"SplitToSequence", split},
    {0},
};
