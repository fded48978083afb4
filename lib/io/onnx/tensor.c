/* ONNX tensors, in any of the places where their elements may be. */
#include "io/onnx/outline.h"
#include "io/onnx/structure.h"

enum { LOCATION_EXTERNAL = 1 };

const int32_t onnx_element_types[DTYPE_COUNT] = {
    [FXQ_F32] = 1,  [FXQ_U8] = 2,   [FXQ_S8] = 3,    [FXQ_S16] = 5,  [FXQ_S32] = 6,
    [FXQ_S64] = 7,  [FXQ_BOOL] = 9, [FXQ_F16] = 10,  [FXQ_F64] = 11, [FXQ_U16] = 4,
    [FXQ_U32] = 12, [FXQ_U64] = 13, [FXQ_BF16] = 16,
};

fxq_dtype onnx_dtype(importer *im, int64_t element_type) {
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (onnx_element_types[dtype] == element_type)
            return (fxq_dtype)dtype;
    enum { ONNX_STRING = 8 };
    if (element_type == ONNX_STRING)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
                  "ONNX element type 8 is not supported: " NO_STRINGS);
    error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
              "ONNX element type %lld is not supported: expected bool, an integer of 8 to 64 bits "
              "or a float of 16 to 64; narrower integers can only be stored codes to dequantize",
              (long long)element_type);
    return FXQ_F32;
}

/* Narrow types are stored one to an int32 or a uint64, with halves as their bits. */
static size_t narrow(importer *im, const void *wide, size_t count, size_t wide_size,
                     fxq_tensor *value) {
    size_t size = dtypes[value->dtype].size;
    char *bytes = value->data = arena_alloc(&im->arena, count, size);
    for (size_t i = 0; bytes && i < count; i++)
        memcpy(bytes + i * size, (const char *)wide + i * wide_size, size);
    return count * size;
}

/* Points `value` at the elements, and gives their size in bytes. */
static size_t locate(importer *im, const Onnx__Tensor *tensor, fxq_tensor *value) {
    if (tensor->has_raw) {
        value->data = tensor->raw.data;
        return tensor->raw.len;
    }
    const struct {
        void *elements;
        size_t count;
    } lists[DTYPE_COUNT] = {
        [FXQ_F32] = {tensor->floats, tensor->n_floats},
        [FXQ_F64] = {tensor->doubles, tensor->n_doubles},
        [FXQ_S32] = {tensor->int32s, tensor->n_int32s},
        [FXQ_S64] = {tensor->int64s, tensor->n_int64s},
    };
    if (dtypes[value->dtype].size < sizeof(int32_t))
        return narrow(im, tensor->int32s, tensor->n_int32s, sizeof(int32_t), value);
    if (value->dtype == FXQ_U32 || value->dtype == FXQ_U64)
        return narrow(im, tensor->uint64s, tensor->n_uint64s, sizeof(uint64_t), value);
    value->data = lists[value->dtype].elements;
    return lists[value->dtype].count * dtypes[value->dtype].size;
}

bool check_stored_bytes(importer *im, const fxq_tensor *type, uint64_t bytes) {
    return bytes == tensor_bytes(type) ||
           FAIL(im->ctx, FXQ_ERROR_FORMAT, "expected %zu bytes of data, found %llu",
                tensor_bytes(type), (unsigned long long)bytes);
}

static element_field list_field(fxq_dtype dtype) {
    static const element_field wide[DTYPE_COUNT] = {[FXQ_F32] = FIELD_FLOATS,
                                                    [FXQ_F64] = FIELD_DOUBLES,
                                                    [FXQ_S64] = FIELD_INT64S,
                                                    [FXQ_U32] = FIELD_UINT64S,
                                                    [FXQ_U64] = FIELD_UINT64S};
    return wide[dtype] ? wide[dtype] : FIELD_INT32S;
}

/* The file could hold places of its own making, so they are checked like any other claim. A tensor
 * may be read twice: as a constant, and to be packed. */
bool check_place(importer *im, const Onnx__Place *place, bool counts) {
    size_t size = im->file->size;
    return (place->offset <= size && place->length <= size - place->offset &&
            (im->bytes_fetched += counts ? place->length : 0) <= 2 * size) ||
           FAIL(im->ctx, FXQ_ERROR_INVALID, "its elements lie outside the file");
}

static fxq_node *fetched_constant(importer *im, const char *path, const Onnx__Place *place,
                                  fxq_tensor value) {
    const input_file *file = im->file;
    if (!check_place(im, place, true))
        return NULL;
    size_t size = dtypes[value.dtype].size;
    bool is_packed = holds_varints(place->field);
    /* A varint takes a byte at least, so a short file cannot ask for much memory. */
    if (place->field != FIELD_RAW && place->field != list_field(value.dtype))
        check_stored_bytes(im, &value, 0);
    else if (!is_packed)
        check_stored_bytes(im, &value, place->length);
    else if ((uint64_t)tensor_count(&value) > place->length)
        check_stored_bytes(im, &value, (uint64_t)outline_fetch_varints(file, place, &value) * size);
    fxq_node *n = fxq_add_blank_constant(im->graph, path, &value, &value.data);
    if (n && is_packed)
        check_stored_bytes(im, &value, (uint64_t)outline_fetch_varints(file, place, &value) * size);
    else if (n)
        input_read(file, place->offset, value.data, tensor_bytes(&value));
    return n;
}

bool is_external(const Onnx__Tensor *tensor) {
    return tensor->location == LOCATION_EXTERNAL;
}

fxq_tensor declared_type(const Onnx__Tensor *tensor, fxq_dtype dtype) {
    fxq_tensor type = {dtype, (int)min64((int64_t)tensor->n_dims, INT32_MAX)};
    for (int axis = 0; axis < type.rank && axis < FXQ_MAX_RANK; axis++)
        type.shape[axis] = tensor->dims[axis];
    return type;
}

static fxq_node *add_tensor(importer *im, const char *path, const Onnx__Tensor *tensor,
                            fxq_tensor value) {
    if (is_external(tensor))
        return external_constant(im, path, tensor, &value);
    if (tensor->left)
        return fetched_constant(im, path, tensor->left, value);
    size_t stored = locate(im, tensor, &value);
    return check_stored_bytes(im, &value, stored) ? fxq_add_constant(im->graph, path, &value)
                                                  : NULL;
}

static fxq_node *make_constant(importer *im, const char *path, const Onnx__Tensor *tensor) {
    fxq_tensor value = declared_type(tensor, onnx_dtype(im, tensor->element_type));
    fxq_node *n = tensor_check(im->ctx, &value) ? add_tensor(im, path, tensor, value) : NULL;
    error_prefix(im->ctx, "tensor '%s'", path);
    return failed(im->ctx) ? NULL : n;
}

/* A body that is imported many times shares its weights. */
fxq_node *onnx_constant(importer *im, const char *path, const Onnx__Tensor *tensor) {
    const char *key = failed(im->ctx) ? NULL : arena_format(&im->arena, "%p", (const void *)tensor);
    map_entry *entry = key ? map_insert(&im->constants, &im->arena, key) : NULL;
    if (entry && !entry->pointer)
        entry->pointer = make_constant(im, path, tensor);
    return entry ? entry->pointer : NULL;
}
