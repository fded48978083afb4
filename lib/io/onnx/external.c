/* Weights in files beside the model. */
#include "base/checksum.h"
#include "io/onnx/structure.h"

#include <limits.h>
#include <stdlib.h>

/* Tensors may share their bytes, but each gets a copy. */
enum { MOST_COPIES = 16 };

static const char *entry_of(const Onnx__Tensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external; i++)
        if (strcmp(or_empty(tensor->external[i]->key), key) == 0)
            return or_empty(tensor->external[i]->value);
    return "";
}

static uint64_t number_of(importer *im, const Onnx__Tensor *tensor, const char *key,
                          uint64_t fallback) {
    const char *digits = entry_of(tensor, key);
    if (digits[strspn(digits, "0123456789")])
        error_set(im->ctx, FXQ_ERROR_FORMAT, "its %s is not a whole number", key);
    return *digits ? strtoull(digits, NULL, 10) : fallback;
}

static bool leads_downwards(const char *location) {
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return false;
        part += length;
    }
    return *location && *location != '/';
}

static const char *beside(importer *im, const char *path, const char *name) {
    return or_empty(arena_format(&im->arena, "%.*s%s", folder_length(path), path, name));
}

/* A download cache makes the model and its weights links into one store. So a file may be under
 * the folder in which the model was named, or right beside the file that the model really is. */
static bool belongs_to_model(importer *im, const char *real) {
    char own[PATH_MAX];
    if (realpath(beside(im, im->path, "."), own)) {
        size_t length = strcmp(own, "/") == 0 ? 0 : strlen(own);
        if (strncmp(real, own, length) == 0 && real[length] == '/')
            return true;
    }
    return realpath(im->path, own) && folder_length(own) == folder_length(real) &&
           strncmp(real, own, (size_t)folder_length(own)) == 0;
}

static bool count_copy(importer *im, const char *real, size_t bytes, size_t file_size) {
    map_entry *copied = map_insert(&im->external_bytes, &im->arena, real);
    if (!copied)
        return false;
    copied->number += (int64_t)(bytes < file_size ? bytes : file_size);
    return copied->number <= MOST_COPIES * (int64_t)file_size ||
           FAIL(im->ctx, FXQ_ERROR_UNSUPPORTED,
                "the weights in it add up to over %d times its size", MOST_COPIES);
}

static bool open_location(importer *im, const char *location, size_t bytes, input_file *file) {
    char real[PATH_MAX] = "";
    if (leads_downwards(location) && !realpath(beside(im, im->path, location), real))
        return file_error(im->ctx, "open");
    if (!leads_downwards(location) || !belongs_to_model(im, real))
        return FAIL(im->ctx, FXQ_ERROR_FORMAT, "expected a path inside the model's folder");
    return input_open(im->ctx, real, file) && count_copy(im, real, bytes, file->size);
}

uint64_t open_external(importer *im, const Onnx__Tensor *tensor, const fxq_tensor *type,
                       input_file *file) {
    const char *location = entry_of(tensor, "location");
    size_t bytes = tensor_bytes(type);
    uint64_t offset = number_of(im, tensor, "offset", 0);
    uint64_t length = number_of(im, tensor, "length", bytes);
    if (bytes && !failed(im->ctx) && open_location(im, location, bytes, file) &&
        (offset > file->size || bytes > file->size - offset))
        error_set(im->ctx, FXQ_ERROR_FORMAT, "the file is cut off");
    check_stored_bytes(im, type, length);
    error_prefix(im->ctx, "external data '%s'", location);
    return offset;
}

fxq_node *external_constant(importer *im, const char *path, const Onnx__Tensor *tensor,
                            const fxq_tensor *type) {
    const char *location = entry_of(tensor, "location");
    size_t bytes = tensor_bytes(type);
    input_file file = {0};
    uint64_t offset = open_external(im, tensor, type, &file);
    void *elements = NULL;
    fxq_node *n = fxq_add_blank_constant(im->graph, path, type, &elements);
    if (n && bytes && input_read(&file, offset, elements, bytes)) {
        uint64_t sum = checksum(elements, bytes, checksum(location, strlen(location), offset));
        fxq_graph_add_source(im->graph, &sum, sizeof sum);
    } else if (n) {
        error_prefix(im->ctx, "external data '%s'", location);
    }
    input_close(&file);
    return n;
}
