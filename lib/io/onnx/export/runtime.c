/* Ops whose sizes depend on data, and random ones. */
#include "io/onnx/export/exporter.h"

static value write_read_sizes(exporter *ex) {
    fxq_literal symbols = literal_of(ex->node, "sizes");
    int64_t first = integer_of(ex->node, "first");
    value list = spell(ex, VALUES(cast_value(ex, arg_value(ex, 0), FXQ_S64)), "Reshape(a, [-1])");
    for (int i = 0; i < symbols.count; i++) {
        value size =
            spell(ex, VALUES(list, integers_value(ex, &(int64_t){first + i}, 1)), "Gather(a, b)");
        if (DIM(ex, MAX, symbols.ints[i], 0) != symbols.ints[i])
            size = spell(ex, VALUES(size, integers_value(ex, &(int64_t){INT64_MAX / 4}, 1)),
                         "Max(Min(a, b), Neg(b))");
        remember_size(ex, symbols.ints[i], size);
    }
    return spell(ex, VALUES(list), "Slice(a, [0], [0])");
}

/* ONNX gives only the rows that are used, where a tuple's item has room for all there could be. */
static void set_padded_item(exporter *ex, int index, value rows) {
    value room = sizes_value(ex, fxq_node_item(ex->node, index)->shape, 1);
    ex->values[fxq_node_id(ex->node)].items[index] = spell(
        ex, VALUES(rows, room), "Pad(a, Concat([0], Sub(b, Shape(a, end=1)), axis=0), _, [0])");
}

static value finish_tuple(exporter *ex, int count_index, value rows) {
    value *items = ex->values[fxq_node_id(ex->node)].items;
    items[count_index] = spell(ex, VALUES(rows), "Squeeze(Shape(a, end=1), [0])");
    return items[0];
}

static value write_nms(exporter *ex) {
    value most = sizes_value(ex, &(fxq_dim){integer_of(ex->node, "most")}, 1);
    value rows = add_node(
        ex, "NonMaxSuppression",
        VALUES(arg_value(ex, 0), arg_value(ex, 1), most, arg_value(ex, 2), arg_value(ex, 3)));
    add_attribute(ex, int_literal("center_point_box", FLAG_OF(ex->node, "centered")));
    set_padded_item(ex, 0, rows);
    return finish_tuple(ex, 1, rows);
}

static value write_unique(exporter *ex) {
    /* ONNX Runtime lacks most integer types. */
    fxq_dtype own = type_at(arg_of(ex->node, 0))->dtype;
    bool widens = !dtypes[own].is_float && dtypes[own].size < 8;
    value x = widens ? cast_value(ex, arg_value(ex, 0), FXQ_S64) : arg_value(ex, 0);
    spell(ex, &x, 1, "Unique(a, axis=$axis, sorted=$sorted)");
    value firsts = add_output(ex);
    ex->values[fxq_node_id(ex->node)].items[1] = add_output(ex);
    set_padded_item(ex, 2, add_output(ex));
    set_padded_item(ex, 0, firsts);
    return finish_tuple(ex, 3, firsts);
}

/* The runtime's own generator takes the place of the keys. Reading the file gives the stream back.
 */
static value write_random(exporter *ex) {
    const fxq_node *n = ex->node;
    const int64_t stream = integer_of(n, "stream");
    for (int i = 0; i < fxq_node_arg_count(n); i++)
        if (!fxq_node_is_call(arg_of(n, i), i ? "loop" : "run_key"))
            return REFUSED(ex, "ONNX's random operators take no key");
    value drawn =
        spell(ex, NULL, 0, "Random%sLike(ConstantOfShape($shape), dtype=%d)",
              FLAG_OF(n, "normal") ? "Normal" : "Uniform", onnx_element_types[type_at(n)->dtype]);
    add_attribute(ex, float_literal("seed", (double)stream));
    return drawn;
}

static value write_run_key(exporter *ex) {
    const int count = fxq_node_users(ex->node, NULL, 0);
    fxq_node **users = ARENA_NEW(&ex->arena, fxq_node *, count);
    fxq_node_users(ex->node, users, users ? count : 0);
    for (int i = 0; users && i < count; i++)
        if (!fxq_node_is_call(users[i], "random"))
            return REFUSED(ex, "ONNX cannot tell the number of a run");
    return integers_value(ex, (const int64_t[]){0, 0}, 2);
}

const export_row export_runtime_ops[] = {
    {"nms", .write = write_nms},
    {"nonzero", "NonZero(a)"},
    {"random", .write = write_random},
    {"read_sizes", .write = write_read_sizes},
    {"run_key", .write = write_run_key},
    {"unique", .write = write_unique},
    {0},
};
