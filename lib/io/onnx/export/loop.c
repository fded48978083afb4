/* A `loop` and its `repeat`, as a Loop. After the slots that are carried, it has one more value,
 * which counts the trips. */
#include "io/onnx/export/exporter.h"

enum { REPEAT_FIRST_SLOT = 2, BODY_FIRST_CARRIED = 2 };

static int carried_count(const fxq_node *loop) {
    return arg_of(loop, 0) ? fxq_node_arg_count(loop) : 0;
}

/* Gives its value to a `loop` or a `repeat`, and to the calls that read its slots. */
static void name_slots(exporter *ex, const fxq_node *n, value own, const value *slots) {
    int count = fxq_node_users(n, NULL, 0);
    fxq_node **users = ARENA_NEW(&ex->arena, fxq_node *, count);
    if (failed(ex->ctx))
        return;
    fxq_node_users(n, users, count);
    ex->values[fxq_node_id(n)].items[0] = own;
    for (int i = 0; i < count; i++)
        if (fxq_node_is_call(users[i], "loop_value"))
            ex->values[fxq_node_id(users[i])].items[0] = slots[integer_of(users[i], "slot")];
}

/* A size that changes from trip to trip is left unknown. */
static Onnx__Value *describe_slot(exporter *ex, value name, const fxq_node *end, int slot) {
    const fxq_tensor *next = type_at(arg_of(end, REPEAT_FIRST_SLOT + slot));
    const fxq_node *first = arg_of(arg_of(end, 0), slot);
    Onnx__Value *described = describe(ex, name, next);
    for (int axis = 0; described && first && axis < next->rank; axis++)
        if (type_at(first)->shape[axis] != next->shape[axis])
            onnx__dimension__init(described->type->tensor->shape->dims[axis]);
    return described;
}

static value new_input(exporter *ex, const char *name) {
    return unique_name(ex, &ex->value_names, name);
}

static value copy_of(exporter *ex, value x) {
    return add_node(ex, "Identity", &x, 1);
}

static Onnx__Graph *write_body(exporter *ex, fxq_node *end, body_writer *write, const void *work) {
    const fxq_tensor number = {FXQ_S64};
    const fxq_tensor flag = {FXQ_BOOL};
    const int carried = carried_count(arg_of(end, 0));
    const int slot_count = fxq_node_arg_count(end) - REPEAT_FIRST_SLOT;
    Onnx__Value **inputs = ARENA_NEW(&ex->arena, Onnx__Value *, BODY_FIRST_CARRIED + carried + 1);
    Onnx__Value **outputs = ARENA_NEW(&ex->arena, Onnx__Value *, 1 + slot_count + 1);
    value *slots = ARENA_NEW(&ex->arena, value, carried);
    if (failed(ex->ctx))
        return NULL;
    const exporter around = open_subgraph(ex);
    value trip = new_input(ex, "trip");
    value goes_on = new_input(ex, "goes_on");
    inputs[0] = describe(ex, trip, &number);
    inputs[1] = describe(ex, goes_on, &flag);
    for (int i = 0; i < carried; i++)
        inputs[BODY_FIRST_CARRIED + i] =
            describe_slot(ex, slots[i] = new_input(ex, "carried"), end, i);
    inputs[BODY_FIRST_CARRIED + carried] = describe(ex, new_input(ex, "trips"), &number);
    name_slots(ex, arg_of(end, 0), trip, slots);
    write(work);
    ex->node = end;
    outputs[0] = describe(ex, copy_of(ex, arg_of(end, 1) ? arg_value(ex, 1) : goes_on), &flag);
    for (int i = 0; i < slot_count; i++)
        outputs[1 + i + (i >= carried)] =
            describe_slot(ex, copy_of(ex, arg_value(ex, REPEAT_FIRST_SLOT + i)), end, i);
    outputs[1 + carried] =
        describe(ex, add_node(ex, "Add", VALUES(trip, scalar_value(ex, FXQ_S64, 1))), &number);
    Onnx__Graph *body = close_subgraph(ex, &around, "body", outputs, (size_t)slot_count + 2);
    if (body) {
        body->inputs = inputs;
        body->n_inputs = BODY_FIRST_CARRIED + (size_t)carried + 1;
    }
    return body;
}

static value trip_limit(exporter *ex, fxq_dim most) {
    if (fxq_dim_is_constant(most) && most < 0)
        return "";
    value limit = sizes_value(ex, &most, 1);
    if (DIM(ex, MAX, most, 0) != most)
        limit = spell(ex, VALUES(limit, integers_value(ex, &(int64_t){INT64_MAX}, 1)),
                      "Where(Less(a, [0]), b, a)");
    return spell(ex, &limit, 1, "Squeeze(a, [0])");
}

void write_loop(exporter *ex, fxq_node *end, body_writer *write, const void *work) {
    const fxq_node *loop = arg_of(end, 0);
    const int carried = carried_count(loop);
    const int slot_count = fxq_node_arg_count(end) - REPEAT_FIRST_SLOT;
    value *inputs = ARENA_NEW(&ex->arena, value, BODY_FIRST_CARRIED + carried + 1);
    value *slots = ARENA_NEW(&ex->arena, value, slot_count);
    Onnx__Graph *body = write_body(ex, end, write, work);
    if (failed(ex->ctx))
        return;
    inputs[0] = trip_limit(ex, integer_of(loop, "most"));
    inputs[1] = cast_value(ex, scalar_size(ex, integer_of(loop, "when")), FXQ_BOOL);
    for (int i = 0; i < carried; i++)
        inputs[BODY_FIRST_CARRIED + i] = value_of(ex, arg_of(loop, i));
    inputs[BODY_FIRST_CARRIED + carried] = scalar_value(ex, FXQ_S64, 0);
    value trips = "";
    for (int i = 0; i <= slot_count; i++) {
        value result =
            i ? add_output(ex) : add_node(ex, "Loop", inputs, BODY_FIRST_CARRIED + carried + 1);
        *(i == carried ? &trips : &slots[i - (i > carried)]) = result;
    }
    add_subgraph(ex, "body", body);
    name_slots(ex, end, trips, slots);
}

/* write_loop() has given the node its value. */
static value write_named(exporter *ex) {
    value own = value_of(ex, ex->node);
    return *own ? own : REFUSED(ex, "the loop has no `repeat`");
}

/* After no trip, a runtime cannot know the free sizes of what would have been collected. */
static value write_slot(exporter *ex) {
    const fxq_node *source = arg_of(ex->node, 0);
    const fxq_tensor *type = type_at(ex->node);
    bool collects = fxq_node_is_call(source, "repeat") &&
                    integer_of(ex->node, "slot") >= carried_count(arg_of(source, 0));
    return collects && !are_constant(type->shape + 1, type->rank - 1)
               ? spell(ex, VALUES(write_named(ex)), "Reshape(a, $shape, allowzero=1)")
               : write_named(ex);
}

const export_row export_loop_ops[] = {
    {"loop", .write = write_named},
    {"loop_value", .write = write_slot},
    {"repeat", .write = write_named},
    {0},
};
