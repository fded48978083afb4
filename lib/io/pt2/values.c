/* From the arguments in the archive to the values that operators read. */
#include "io/pt2/reader.h"

#include <math.h>

const char *name_of(const json_t *argument) {
    const json_t *inner = member(argument, tag_of(argument));
    bool is_tensor = strcmp(tag_of(argument), "as_tensor") == 0;
    return json_string_value(member(inner, is_tensor ? "name" : "as_name"));
}

void define(reader *r, frame *f, const char *name, aten_value value) {
    map_entry *entry = name ? map_insert(&f->values, r->arena, name) : NULL;
    if (entry)
        entry->pointer = arena_copy(r->arena, &value, sizeof value);
}

/* PyTorch has a symbol for each size or integer that comes from data, and meets it here first. */
void define_result(reader *r, frame *f, const char *name, aten_value value) {
    const json_t *meta = member(member(f->graph, "tensor_values"), or_empty(name));
    const json_t *integer = member(member(f->graph, "sym_int_values"), or_empty(name));
    fxq_dim size = 0;
    for (size_t axis = 0; value.tensor && axis < json_array_size(member(meta, "sizes")); axis++) {
        const json_t *recorded = json_array_get(member(meta, "sizes"), axis);
        if (axis < FXQ_MAX_RANK && !read_size(r, recorded, &size))
            solve_size(r, recorded, &aten_read_type(&r->aten, value.tensor)->shape[axis]);
    }
    if (integer && value.tensor) {
        size = COMPOSE(r, read_size, aten_node(&r->aten, &value, FXQ_S64), true);
        solve_size(r, integer, &size);
        check_recorded_size(r, name, -1, integer, size);
        value = (aten_value){.kind = ATEN_INT, .integer = size};
    }
    value.inputs = r->inputs_read;
    define(r, f, name, value);
}

const aten_type *recorded_type(reader *r, const frame *f, const char *name) {
    const json_t *meta = member(member(f->graph, "tensor_values"), or_empty(name));
    aten_type type = {{FXQ_S64}, .layout = {true}};
    if (meta)
        type = read_type(r, meta);
    else if (member(member(f->graph, "sym_float_values"), or_empty(name)))
        type.tensor.dtype = FXQ_F64;
    else if (member(member(f->graph, "sym_bool_values"), or_empty(name)))
        type.tensor.dtype = FXQ_BOOL;
    else if (name && !member(member(f->graph, "sym_int_values"), name))
        error_set(r->ctx, FXQ_ERROR_FORMAT, "the type of '%s' is missing", name);
    return failed(r->ctx) ? NULL : arena_copy(r->arena, &type, sizeof type);
}

static aten_value weight_value(reader *r, const frame *f, const char *name, const char *path,
                               fxq_node *node) {
    const aten_type *type = recorded_type(r, f, name);
    aten_type stored = type ? as_stored(*type) : (aten_type){0};
    if (node && type && same_type(type_at(node), &stored.tensor))
        return (aten_value){.kind = ATEN_TENSOR, .tensor = aten_wrap(&r->aten, node, type, path)};
    error_set(r->ctx, FXQ_ERROR_FORMAT, "weight '%s' has not the type that the graph expects",
              path);
    return (aten_value){0};
}

aten_value inner_tensor(reader *r, frame *f, aten_value arguments, const char *result) {
    const subclass *s = arguments.count == 2 ? arguments.items[0].subclass : NULL;
    const char *name = s ? or_empty(arguments.items[1].word) : "";
    fxq_node *node = s ? map_pointer(&s->tensors, name) : NULL;
    if (node)
        return weight_value(r, f, result, fxq_node_target(node), node);
    if (s)
        error_set(r->ctx, FXQ_ERROR_FORMAT, "weight '%s' has no inner tensor '%s'", s->path, name);
    error_set(r->ctx, FXQ_ERROR_UNSUPPORTED,
              "expected a weight that is a tensor subclass, and a name");
    return (aten_value){0};
}

/* A weight is made where it is first used, and belongs to that node's module. */
static aten_value define_weight(reader *r, frame *f, const char *name, const char *path) {
    if (failed(r->ctx))
        return (aten_value){0};
    fxq_graph_set_origin(r->graph, NULL, r->scope);
    aten_value value = {.kind = ATEN_OTHER};
    fxq_node *node = read_weight(r, path, &value.subclass);
    fxq_graph_set_origin(r->graph, r->origin, r->scope);
    if (!value.subclass)
        value = weight_value(r, f, name, path, node);
    define(r, f, name, value);
    return value;
}

static aten_value value_named(reader *r, frame *f, const char *name) {
    const aten_value *value = map_pointer(&f->values, name);
    const char *path = map_pointer(&r->placeholders, name);
    r->inputs_read |= value ? value->inputs : 0;
    if (value || path)
        return value ? *value : define_weight(r, f, name, path);
    error_set(r->ctx, FXQ_ERROR_FORMAT, "'%s' is neither an input, a weight, nor an earlier result",
              name);
    return (aten_value){0};
}

static aten_value plain_value(reader *r, const json_t *json, bool is_float) {
    static const struct {
        const char *text;
        double value;
    } unwritable[] = {{"Infinity", INFINITY}, {"-Infinity", -INFINITY}, {"NaN", NAN}};
    for (size_t i = 0; is_float && json_is_string(json) && i < COUNT_OF(unwritable); i++)
        if (strcmp(json_string_value(json), unwritable[i].text) == 0)
            return (aten_value){.kind = ATEN_FLOAT, .real = unwritable[i].value};
    if (json_is_real(json) || (is_float && json_is_integer(json)))
        return (aten_value){.kind = ATEN_FLOAT, .real = json_number_value(json)};
    if (json_is_boolean(json))
        return (aten_value){.kind = ATEN_BOOL, .integer = json_is_true(json)};
    if (json_is_string(json))
        return (aten_value){.kind = ATEN_WORD, .word = json_string_value(json)};
    /* A few billion integers near -2^63 stand for symbols. */
    if (!fxq_dim_is_constant(json_integer_value(json)))
        error_set(r->ctx, FXQ_ERROR_UNSUPPORTED, "the integer %lld is out of range",
                  json_integer_value(json));
    return (aten_value){.kind = json_is_integer(json) ? ATEN_INT : ATEN_OTHER,
                        .integer = failed(r->ctx) ? 0 : json_integer_value(json)};
}

/* Under these tags a float may be written as an integer, or as a word such as "Infinity". */
static bool holds_floats(const char *tag) {
    static const char *const tags[] = {"as_float", "as_floats", "as_float_lists", "as_sym_float",
                                       "as_sym_floats"};
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        if (strcmp(tag, tags[i]) == 0)
            return true;
    return false;
}

/* The value in {"TAG": json}. Most tags add nothing to the JSON's own type; the exceptions come
 * first. jansson bounds the depth of the recursion. */
static aten_value untagged(reader *r, frame *f, const char *tag, const json_t *json) {
    static const char *const opaque[] = {"as_scalar_type", "as_layout", "as_memory_format",
                                         "as_device",      "as_graph",  "as_custom_obj"};
    for (size_t i = 0; i < COUNT_OF(opaque); i++)
        if (strcmp(tag, opaque[i]) == 0)
            return (aten_value){.kind = ATEN_OTHER};
    if (strcmp(tag, "as_complex") == 0)
        return (aten_value){.kind = ATEN_COMPLEX,
                            .real = plain_value(r, member(json, "real"), true).real,
                            .imaginary = plain_value(r, member(json, "imag"), true).real};
    if (strcmp(tag, "as_none") == 0)
        return (aten_value){.kind = ATEN_NONE};
    if (strcmp(tag, "name") == 0 || strcmp(tag, "as_name") == 0)
        return value_named(r, f, or_empty(json_string_value(json)));
    if (json_is_object(json))
        return read_value(r, f, json);
    if (!json_is_array(json))
        return plain_value(r, json, holds_floats(tag));
    aten_value *items = ARENA_NEW(r->arena, aten_value, json_array_size(json) + 1);
    aten_value list = {.kind = ATEN_LIST, .items = items};
    for (; items && (size_t)list.count < json_array_size(json); list.count++)
        items[list.count] = untagged(r, f, tag, json_array_get(json, (size_t)list.count));
    return list;
}

aten_value read_value(reader *r, frame *f, const json_t *argument) {
    return untagged(r, f, tag_of(argument), member(argument, tag_of(argument)));
}
