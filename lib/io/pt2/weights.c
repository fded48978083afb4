/* Tensor types, and the weights, which are strided views of raw storages. */
#include "io/pt2/reader.h"

#include "base/arith.h"
#include "base/walk.h"

enum {
    TORCH_HALF = 6,
    TORCH_COMPLEX64 = 10,
    TORCH_COMPLEX128,
    TORCH_BFLOAT16 = 13,
    STRIDED_LAYOUT = 7
};

static const struct {
    const char *name;
    fxq_dtype dtype;
    size_t stored_size; /* of a real number; 0 if it is not supported */
} torch_dtypes[] = {
    [1] = {"uint8", FXQ_U8, 1},
    [2] = {"int8", FXQ_S8, 1},
    [3] = {"int16", FXQ_S16, 2},
    [4] = {"int32", FXQ_S32, 4},
    [5] = {"int64", FXQ_S64, 8},
    [6] = {"float16", FXQ_F32, 2},
    [7] = {"float32", FXQ_F32, 4},
    [8] = {"float64", FXQ_F64, 8},
    [9] = {"complex32"},
    [10] = {"complex64", FXQ_F32, 4},
    [11] = {"complex128", FXQ_F64, 8},
    [12] = {"bool", FXQ_BOOL, 1},
    [13] = {"bfloat16", FXQ_F32, 2},
    [28] = {"uint16"},
    [29] = {"float8_e4m3fn"},
    [30] = {"float8_e5m2"},
    [34] = {"uint32"},
    [35] = {"uint64"},
};

/* The value that a size had in the example that the model was traced with. */
static int64_t example_of(const json_t *sym_int, aten_layout *layout) {
    const json_t *hint = member(member(sym_int, "as_expr"), "hint");
    const json_t *value = member(hint ? hint : sym_int, "as_int");
    layout->known = layout->known && json_is_integer(value) && json_integer_value(value) >= 0;
    return json_integer_value(value);
}

static bool check_kind(reader *r, const json_t *meta) {
    json_int_t dtype = json_integer_value(member(meta, "dtype"));
    const char *name = (size_t)dtype < COUNT_OF(torch_dtypes) ? torch_dtypes[dtype].name : NULL;
    if (dtype == 0 || !json_is_array(member(meta, "sizes")))
        return FAIL(r->ctx, FXQ_ERROR_FORMAT, "a tensor's type is missing");
    if (!name)
        return FAIL(r->ctx, FXQ_ERROR_UNSUPPORTED, "dtype %lld is not supported", dtype);
    if (!torch_dtypes[dtype].stored_size)
        return FAIL(r->ctx, FXQ_ERROR_UNSUPPORTED, "%s tensors are not supported", name);
    if (json_integer_value(member(meta, "layout")) != STRIDED_LAYOUT)
        return FAIL(r->ctx, FXQ_ERROR_UNSUPPORTED, "sparse tensors are not supported");
    int most = FXQ_MAX_RANK - type_of_dtype((int)dtype).is_complex;
    return json_array_size(member(meta, "sizes")) <= (size_t)most ||
           FAIL(r->ctx, FXQ_ERROR_UNSUPPORTED, "a tensor has more than %d axes", most);
}

aten_type type_of_dtype(int torch_dtype) {
    return (aten_type){{torch_dtypes[torch_dtype].dtype},
                       .torch_dtype = torch_dtype,
                       .is_half = torch_dtype == TORCH_HALF,
                       .is_complex =
                           torch_dtype == TORCH_COMPLEX64 || torch_dtype == TORCH_COMPLEX128};
}

aten_type as_stored(aten_type type) {
    if (!type.is_complex)
        return type;
    int last = type.tensor.rank++;
    for (int axis = 0; axis < last; axis++)
        type.layout.strides[axis] = size_mul(type.layout.strides[axis], 2);
    type.layout.offset = size_mul(type.layout.offset, 2);
    type.layout.strides[last] = 1;
    type.layout.sizes[last] = type.tensor.shape[last] = 2;
    type.is_complex = false;
    return type;
}

aten_type read_type(reader *r, const json_t *meta) {
    if (!check_kind(r, meta))
        return (aten_type){0};
    aten_type type = type_of_dtype((int)json_integer_value(member(meta, "dtype")));
    type.layout = (aten_layout){true, string_member(member(meta, "device"), "type")};
    type.tensor.rank = (int)json_array_size(member(meta, "sizes"));
    type.layout.offset = example_of(member(meta, "storage_offset"), &type.layout);
    for (int axis = 0; axis < type.tensor.rank; axis++) {
        const json_t *size = json_array_get(member(meta, "sizes"), (size_t)axis);
        const json_t *stride = json_array_get(member(meta, "strides"), (size_t)axis);
        if (!read_size(r, size, &type.tensor.shape[axis])) {
            type.unknown_sizes |= 1U << axis;
            type.tensor.shape[axis] = 0;
        }
        type.layout.sizes[axis] = example_of(size, &type.layout);
        type.layout.strides[axis] = example_of(stride, &type.layout);
    }
    return type;
}

static void copy_row(const aten_type *type, char *to, const char *from, int64_t count,
                     int64_t step) {
    size_t stored = torch_dtypes[type->torch_dtype].stored_size;
    size_t size = dtypes[type->tensor.dtype].size;
    for (int64_t i = 0; i < count; i++, to += size) {
        const char *element = from + (size_t)(i * step) * stored;
        if (type->torch_dtype == TORCH_HALF)
            *(float *)to = (float)element_real(&(fxq_tensor){FXQ_F16, .data = (void *)element}, 0);
        else if (type->torch_dtype == TORCH_BFLOAT16)
            memcpy(to, (char[]){0, 0, element[0], element[1]}, size);
        else if (type->tensor.dtype == FXQ_BOOL)
            *to = (char)(*element != 0);
        else
            copy_element(to, element, size);
    }
}

static fxq_node *copy_view(reader *r, const char *path, const aten_type *type, const char *start) {
    size_t stored = torch_dtypes[type->torch_dtype].stored_size;
    fxq_tensor value = type->tensor;
    strides from;
    memcpy(from.at, type->layout.strides, sizeof from.at);
    walk w = walk_strided(&value, &from, 1);
    value.data = (void *)start;
    if (w.rows == 1 && w.step[0] == 1 && stored == dtypes[value.dtype].size &&
        value.dtype != FXQ_BOOL)
        return fxq_add_constant(r->graph, path, &value);
    value.data = mem_alloc(r->ctx, tensor_bytes(&value) + 1, 1);
    for (int64_t row = 0; value.data && row < w.rows; row++) {
        int64_t at[WALK_OPERANDS];
        walk_row(&w, row, at);
        copy_row(type, element_address(&value, row * w.length), start + (size_t)at[0] * stored,
                 w.length, w.step[0]);
    }
    fxq_node *node = fxq_add_constant(r->graph, path, &value);
    mem_free(r->ctx, value.data);
    return node;
}

/* An axis with stride 0 is stored once and expanded in the graph, so that no weight takes more
 * memory than its storage. */
fxq_node *load_view(reader *r, const char *path, const char *storage_path, const aten_type *type) {
    aten_type compact = *type;
    int64_t last = min64(type->layout.offset, MAX_BYTES);
    for (int axis = 0; axis < type->tensor.rank; axis++) {
        fxq_dim *size = &compact.tensor.shape[axis];
        *size = type->layout.strides[axis] == 0 ? min64(*size, 1) : *size;
        compact.layout.strides[axis] = *size > 1 ? type->layout.strides[axis] : 0;
        last += size_mul(max64(*size - 1, 0), type->layout.strides[axis]);
    }
    if (tensor_count(&type->tensor) == 0)
        return fxq_add_constant(r->graph, path, &type->tensor);
    size_t bytes = 0;
    const char *storage = archive_storage(r, storage_path, &bytes);
    size_t stored = torch_dtypes[type->torch_dtype].stored_size;
    if (!storage || bytes == 0)
        return DAMAGED(
            r, "it has no data; the model may have been exported with fake or meta tensors");
    if (max64(last + 1, tensor_count(&compact.tensor)) > (int64_t)(bytes / stored))
        return DAMAGED(r, "it needs more than the %zu bytes of %s", bytes, storage_path);
    if (!archive_count_weight(r, tensor_bytes(&compact.tensor)))
        return NULL;
    fxq_node *node = copy_view(r, path, &compact, storage + (size_t)type->layout.offset * stored);
    return same_shape(&compact.tensor, &type->tensor)
               ? node
               : emit(r, "expand", ARGS(node),
                      WITH(list_literal("shape", type->tensor.shape, type->tensor.rank)));
}

/* Tied weights are the same view of the same storage, and become one constant. */
static fxq_node *load_once(reader *r, const char *path, const char *folder, const json_t *entry) {
    aten_type type = as_stored(read_type(r, member(entry, "tensor_meta")));
    if (failed(r->ctx) || !type.layout.known || type.unknown_sizes ||
        !tensor_check(r->ctx, &type.tensor))
        return DAMAGED(r, "expected plain sizes and strides");
    const char *storage_path =
        arena_format(r->arena, "data/%s/%s", folder, string_member(entry, "path_name"));
    const char *key = arena_format(r->arena, "%s %d %lld", or_empty(storage_path), type.torch_dtype,
                                   (long long)type.layout.offset);
    for (int axis = 0; key && axis < type.tensor.rank; axis++)
        key = arena_format(r->arena, "%s %lld:%lld", key, (long long)type.tensor.shape[axis],
                           (long long)type.layout.strides[axis]);
    map_entry *place = failed(r->ctx) ? NULL : map_insert(&r->weights, r->arena, key);
    if (place && !place->pointer)
        place->pointer = load_view(r, path, storage_path, &type);
    return place ? place->pointer : NULL;
}

static const subclass *unpickle_once(reader *r, const char *path, const char *folder,
                                     const json_t *entry) {
    const char *member_path =
        arena_format(r->arena, "data/%s/%s", folder, string_member(entry, "path_name"));
    map_entry *place = member_path ? map_insert(&r->subclasses, r->arena, member_path) : NULL;
    if (place && !place->pointer)
        place->pointer = (void *)read_subclass(r, path, member_path);
    return place ? place->pointer : NULL;
}

fxq_node *read_weight(reader *r, const char *path, const subclass **pickled) {
    const json_t *weight = member(member(r->archive.weights, "config"), path);
    const json_t *entry = weight ? weight : member(member(r->archive.constants, "config"), path);
    fxq_node *node = NULL;
    if (!entry && !(r->archive.weights && r->archive.constants))
        error_set(
            r->ctx, FXQ_ERROR_UNSUPPORTED,
            "PyTorch %s pickles its weights all together, which is not read; with PyTorch 2.9 or "
            "later, torch.export.load() the archive and save it again",
            string_member(r->archive.program, "torch_version"));
    else if (!entry)
        error_set(r->ctx, FXQ_ERROR_FORMAT, "the archive does not list it");
    else if (json_is_true(member(entry, "use_pickle")))
        *pickled = unpickle_once(r, path, weight ? "weights" : "constants", entry);
    else
        node = load_once(r, path, weight ? "weights" : "constants", entry);
    error_prefix(r->ctx, "weight '%s'", path);
    return node;
}
