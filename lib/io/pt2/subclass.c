/* Weights that are tensor subclasses, as torchao's quantized ones are.
 *
 * Each is a torch.save() file inside the archive: a zip file with a pickle and raw storages. The
 * exported graph spells out what the class computes, from inner tensors that it asks for by name.
 * So only those tensors are needed from the pickle, which has this shape:
 *
 *     _rebuild_from_type_v2(_rebuild_wrapper_subclass, CLASS, (...), {NAME: VALUE, ...})
 *     a tensor:   _rebuild_tensor_v2(STORAGE, offset, sizes, strides, ...)
 *     a storage:  a reference to ("storage", TYPE, member's name, device, count) */
#include "io/pt2/pickle.h"
#include "io/pt2/reader.h"

#include <stdio.h>

enum { MOST_INNER_TENSORS = 16 };

#define REBUILD_SUBCLASS "torch._tensor._rebuild_from_type_v2"
#define REBUILD_TENSOR "torch._utils._rebuild_tensor_v2"
#define REBUILD_PARAMETER "torch._utils._rebuild_parameter"

/* clang-format off */
/* With the numbers that the program's JSON has for their dtypes. */
#define STORAGE_TYPES(X) \
    X(Byte, 1) X(Char, 2) X(Short, 3) X(Int, 4) X(Long, 5) \
    X(Half, 6) X(Float, 7) X(Double, 8) X(Bool, 12) X(BFloat16, 13)
#define STORAGE_NAME(name, number) "torch." #name "Storage",
#define STORAGE_ROW(name, number) {"torch." #name "Storage", number},

static const char *const known_names[] = {
    "torchao.quantization.Int8Tensor",
    "torchao.quantization.IntxUnpackedToInt8Tensor",
    /* Their settings, which show in the graph too. */
    "torchao.quantization.granularity.PerAxis",
    "torchao.quantization.granularity.PerGroup",
    "torchao.quantization.granularity.PerRow",
    "torchao.quantization.granularity.PerTensor",
    "torchao.quantization.granularity.PerToken",
    "torchao.quantization.quant_primitives.MappingType",
    "torchao.quantization.quantize_.workflows.int8.int8_tensor.QuantizeTensorToInt8Kwargs",
    "torchao.quantization.quantize_.workflows.intx.intx_unpacked_to_int8_tensor.IntxUnpackedToInt8TensorActivationQuantization",
    /* What tensors are made of. */
    REBUILD_SUBCLASS, REBUILD_TENSOR, REBUILD_PARAMETER,
    "torch._utils._rebuild_wrapper_subclass", "torch.serialization._get_layout",
    "torch.device", "torch.Size", "collections.OrderedDict",
    "torch.float32", "torch.float16", "torch.bfloat16",
    "torch.int1", "torch.int2", "torch.int3", "torch.int4",
    "torch.int5", "torch.int6", "torch.int7", "torch.int8",
    STORAGE_TYPES(STORAGE_NAME)
    NULL,
};
/* clang-format on */

static int dtype_of_storage(const char *name) {
    static const struct {
        const char *name;
        int number;
    } types[] = {STORAGE_TYPES(STORAGE_ROW)};
    for (size_t i = 0; name && i < COUNT_OF(types); i++)
        if (strcmp(types[i].name, name) == 0)
            return types[i].number;
    return 0;
}

static bool read_count(const pickled *value, int64_t *count) {
    *count = pickled_as(value, PICKLED_INTEGER) ? value->integer : -1;
    return *count >= 0;
}

static bool read_view(const pickled *arguments, aten_type *type) {
    const pickled *shape = pickled_as(pickled_item(arguments, 2), PICKLED_TUPLE);
    const pickled *steps = pickled_item(arguments, 3);
    bool is_sound = shape && shape->items.count <= FXQ_MAX_RANK &&
                    read_count(pickled_item(arguments, 1), &type->layout.offset);
    type->tensor.rank = is_sound ? (int)shape->items.count : 0;
    for (size_t axis = 0; is_sound && axis < shape->items.count; axis++)
        is_sound = read_count(pickled_item(shape, axis), &type->tensor.shape[axis]) &&
                   read_count(pickled_item(steps, axis), &type->layout.strides[axis]);
    return is_sound;
}

/* NULL, and no error, for a value that is no tensor. */
static fxq_node *read_inner_tensor(reader *r, const char *path, const pickled *value) {
    const pickled *parameter = pickled_arguments(value, REBUILD_PARAMETER);
    const pickled *arguments =
        pickled_arguments(parameter ? pickled_item(parameter, 0) : value, REBUILD_TENSOR);
    if (!arguments)
        return NULL;
    const pickled *storage =
        pickled_item(pickled_as(pickled_item(arguments, 0), PICKLED_REFERENCE), 0);
    const char *member_name = pickled_text(pickled_item(storage, 2), PICKLED_STRING);
    int dtype = dtype_of_storage(pickled_text(pickled_item(storage, 1), PICKLED_NAME));
    aten_type type = type_of_dtype(dtype);
    fxq_node *node = NULL;
    if (!dtype || !member_name || !read_view(arguments, &type))
        error_set(r->ctx, FXQ_ERROR_FORMAT, "expected a storage, an offset, sizes and strides");
    else if (tensor_check(r->ctx, &type.tensor))
        node = load_view(r, path, arena_format(r->arena, "data/%.64s", member_name), &type);
    error_prefix(r->ctx, "tensor '%s'", path);
    return node;
}

static subclass *read_attributes(reader *r, const char *path, const pickled *whole) {
    const pickled *arguments = pickled_arguments(whole, REBUILD_SUBCLASS);
    const char *class_name = pickled_text(pickled_item(arguments, 1), PICKLED_NAME);
    const pickled *attributes = pickled_as(pickled_item(arguments, 3), PICKLED_DICT);
    if (!class_name || !attributes)
        return DAMAGED(r, "its pickle holds no tensor subclass");
    subclass *s = ARENA_NEW(r->arena, subclass, 1);
    if (s)
        *s = (subclass){arena_string(r->arena, class_name), path};
    for (size_t i = 0; s && i < attributes->items.count && !failed(r->ctx); i += 2) {
        const char *name = or_empty(pickled_text(pickled_item(attributes, i), PICKLED_STRING));
        char inner_path[512];
        snprintf(inner_path, sizeof inner_path, "%.400s.%.64s", path, name);
        fxq_node *node = read_inner_tensor(r, inner_path, pickled_item(attributes, i + 1));
        map_entry *entry = node ? map_insert(&s->tensors, r->arena, name) : NULL;
        if (entry && (entry->pointer || s->tensors.count > MOST_INNER_TENSORS))
            return DAMAGED(r, "expected at most %d inner tensors, with different names",
                           MOST_INNER_TENSORS);
        if (entry)
            entry->pointer = node;
    }
    return failed(r->ctx) ? NULL : s;
}

const subclass *read_subclass(reader *r, const char *path, const char *member_path) {
    archive outer;
    arena memory = {.ctx = r->ctx};
    size_t size = 0;
    const char *bytes =
        archive_enter(r, member_path, &outer) ? archive_storage(r, "data.pkl", &size) : NULL;
    const pickled *whole =
        bytes ? pickle_read(&memory, (const uint8_t *)bytes, size, known_names) : NULL;
    const subclass *s = whole ? read_attributes(r, path, whole) : NULL;
    archive_leave(r, &outer);
    arena_free(&memory);
    return s;
}

static aten_value as_table(reader *r, const subclass *s) {
    fxq_node *table =
        aten_dequantize(&r->aten, map_pointer(&s->tensors, "qdata"),
                        map_pointer(&s->tensors, "scale"), map_pointer(&s->tensors, "zero_point"));
    aten_type *type = table ? ARENA_NEW(r->arena, aten_type, 1) : NULL;
    if (!type)
        return (aten_value){.subclass = s};
    type->tensor = *type_at(table);
    return (aten_value){"weight", ATEN_TENSOR, aten_wrap(&r->aten, table, type, s->path)};
}

/* What a subclass does within an operator is Python code. Export traces it for every layer but an
 * Int8Tensor's embedding, which only dequantizes. */
aten_value without_subclasses(reader *r, const char *target, aten_value arguments) {
    if (arguments.count && arguments.items[0].subclass &&
        strcmp(target, "aten.embedding.default") == 0) {
        aten_value *items =
            arena_copy(r->arena, arguments.items, (size_t)arguments.count * sizeof *items);
        if (!items)
            return arguments;
        items[0] = as_table(r, items[0].subclass);
        arguments.items = items;
    }
    for (int i = 0; i < arguments.count; i++) {
        const subclass *s = arguments.items[i].subclass;
        if (s)
            error_set(r->ctx, FXQ_ERROR_UNSUPPORTED,
                      "weight '%s' is a %s, and the program does not spell out what this operator "
                      "does with one; run_decompositions() does",
                      s->path, s->class_name);
    }
    return arguments;
}
