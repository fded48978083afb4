/* ONNX tensors, in any of the places where their elements may be. */
#include "io/onnx/importer.h"

#include <stdlib.h>

enum { LOCATION_EXTERNAL = 1 };

const int32_t onnx_element_types[DTYPE_COUNT] = {
    [FXQ_F32] = 1, [FXQ_U8] = 2,   [FXQ_S8] = 3,   [FXQ_S16] = 5,  [FXQ_S32] = 6,
    [FXQ_S64] = 7, [FXQ_BOOL] = 9, [FXQ_F16] = 10, [FXQ_F64] = 11,
};

fxq_dtype onnx_dtype(importer *im, int64_t element_type) {
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (onnx_element_types[dtype] == element_type)
            return (fxq_dtype)dtype;
    error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
              "ONNX element type %lld is not supported: expected a float, a signed integer, uint8 "
              "or bool",
              (long long)element_type);
    return FXQ_F32;
}

static const char *external_entry(const Onnx__Tensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external; i++)
        if (strcmp(or_empty(tensor->external[i]->key), key) == 0)
            return or_empty(tensor->external[i]->value);
    return "";
}

static bool stays_in_folder(const char *location) {
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return false;
        part += length;
    }
    return *location && *location != '/';
}

static size_t map_external(importer *im, const Onnx__Tensor *tensor, fxq_tensor *value,
                           mapped_file *file) {
    const char *location = external_entry(tensor, "location");
    const char *slash = strrchr(im->path, '/');
    const char *path = arena_format(&im->arena, "%.*s%s", slash ? (int)(slash + 1 - im->path) : 0,
                                    im->path, location);
    uint64_t offset = strtoull(external_entry(tensor, "offset"), NULL, 10);
    if (!stays_in_folder(location))
        error_set(im->ctx, FXQ_ERROR_FORMAT, "expected a path inside the model's folder");
    else if (path && file_map(im->ctx, path, file) &&
             (offset > file->size || tensor_bytes(value) > file->size - offset))
        error_set(im->ctx, FXQ_ERROR_FORMAT, "the file is cut off");
    error_prefix(im->ctx, "external data '%s'", location);
    if (failed(im->ctx))
        return 0;
    value->data = (void *)(file->bytes + offset);
    const char *length = external_entry(tensor, "length");
    return *length ? strtoull(length, NULL, 10) : tensor_bytes(value);
}

/* Types narrower than 32 bits are stored one to an int32, with float16 as its bits. */
static size_t narrow(importer *im, const Onnx__Tensor *tensor, fxq_tensor *value) {
    size_t size = dtypes[value->dtype].size;
    char *bytes = value->data = arena_alloc(&im->arena, tensor->n_int32s, size);
    for (size_t i = 0; bytes && i < tensor->n_int32s; i++)
        memcpy(bytes + i * size, &tensor->int32s[i], size);
    return tensor->n_int32s * size;
}

/* Points `value` at the elements, and gives their size in bytes. */
static size_t locate(importer *im, const Onnx__Tensor *tensor, fxq_tensor *value,
                     mapped_file *file) {
    if (tensor->location == LOCATION_EXTERNAL)
        return map_external(im, tensor, value, file);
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
        return narrow(im, tensor, value);
    value->data = lists[value->dtype].elements;
    return lists[value->dtype].count * dtypes[value->dtype].size;
}

fxq_node *onnx_constant(importer *im, const char *path, const Onnx__Tensor *tensor) {
    if (failed(im->ctx))
        return NULL;
    fxq_tensor value = {onnx_dtype(im, tensor->element_type),
                        (int)min64((int64_t)tensor->n_dims, INT32_MAX)};
    for (int axis = 0; axis < value.rank && axis < FXQ_MAX_RANK; axis++)
        value.shape[axis] = tensor->dims[axis];
    mapped_file file = {0};
    if (tensor_check(im->ctx, &value)) {
        size_t stored = locate(im, tensor, &value, &file);
        if (stored != tensor_bytes(&value))
            error_set(im->ctx, FXQ_ERROR_FORMAT, "expected %zu bytes of data, found %zu",
                      tensor_bytes(&value), stored);
    }
    error_prefix(im->ctx, "tensor '%s'", path);
    fxq_node *n = fxq_add_constant(im->graph, path, &value);
    file_unmap(&file);
    return n;
}
