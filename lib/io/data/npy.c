#include "io/data/npy.h"

#include "base/arith.h"

#include <stdio.h>
#include <stdlib.h>

enum { NEWEST_VERSION = 3, LONGEST_HEADER = 1 << 16, SHORT_PREFIX_BYTES = 10 };

/* A type's code is this letter and its size. NumPy saves bfloat16 as two bytes of no type. */
static char letter_of(int dtype) {
    const char *name = dtype_names[dtype];
    return (char)(*name == 's' ? 'i' : strcmp(name, "bf16") == 0 ? 'V' : *name);
}

size_t npy_header_length(fxq_context *ctx, const uint8_t prefix[NPY_PREFIX_BYTES]) {
    if (memcmp(prefix, NPY_MAGIC, NPY_MAGIC_BYTES) != 0)
        return FAIL(ctx, FXQ_ERROR_FORMAT, "expected an .npy array or an .npz archive");
    int version = prefix[NPY_MAGIC_BYTES];
    if (version > NEWEST_VERSION)
        return FAIL(ctx, FXQ_ERROR_UNSUPPORTED,
                    "the array has format version %d, which needs a newer fxq", version);
    size_t length = 0;
    memcpy(&length, prefix + NPY_MAGIC_BYTES + 2, version == 1 ? 2 : 4);
    length += version == 1 ? SHORT_PREFIX_BYTES : NPY_PREFIX_BYTES;
    if (version < 1 || length < NPY_PREFIX_BYTES || length > LONGEST_HEADER)
        return FAIL(ctx, FXQ_ERROR_FORMAT, "the array's header is damaged");
    return length;
}

/* The header is a Python dictionary. In version 1 the prefix has taken its first two characters. */
static const char *value_of(const char *dictionary, const char *key) {
    const char *at = strstr(dictionary, key);
    if (!at)
        return "";
    at += strlen(key);
    return at + strspn(at, "'\": ");
}

static bool parse_dtype(fxq_context *ctx, const char *description, npy_header *header) {
    size_t length = strcspn(description, "'\"");
    header->big_endian = *description == '>';
    for (int dtype = 0; length == 3 && strchr("<>|=", *description) && dtype < DTYPE_COUNT;
         dtype++) {
        header->type.dtype = (fxq_dtype)dtype;
        if (description[1] == letter_of(dtype) && description[2] == '0' + (int)dtypes[dtype].size)
            return true;
    }
    return FAIL(ctx, FXQ_ERROR_UNSUPPORTED,
                "its element type is '%.*s': expected floats, integers or bool",
                (int)min64((int64_t)length, 16), description);
}

static bool parse_shape(const char *at, fxq_tensor *type) {
    if (*at != '(')
        return false;
    for (at += 1 + strspn(at + 1, " "); *at != ')'; at += strspn(at, "L, ")) {
        char *end = NULL;
        int64_t size = strtoll(at, &end, 10);
        if (end == at)
            return false;
        if (type->rank++ < FXQ_MAX_RANK)
            type->shape[type->rank - 1] = size;
        at = end;
    }
    return true;
}

bool npy_parse(fxq_context *ctx, const char *rest, npy_header *header) {
    const char *order = value_of(rest, "fortran_order");
    *header = (npy_header){.column_major = *order == 'T'};
    if ((*order != 'T' && *order != 'F') || !parse_shape(value_of(rest, "shape"), &header->type))
        return FAIL(ctx, FXQ_ERROR_FORMAT, "the array's header is damaged");
    return parse_dtype(ctx, value_of(rest, "descr"), header) && tensor_check(ctx, &header->type);
}

size_t npy_format(char header[NPY_HEADER_BYTES], const fxq_tensor *type) {
    char *end = header + SHORT_PREFIX_BYTES;
    const char *limit = header + NPY_HEADER_BYTES;
    end += snprintf(end, (size_t)(limit - end),
                    "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                    dtypes[type->dtype].size == 1 ? '|' : '<', letter_of(type->dtype),
                    dtypes[type->dtype].size);
    for (int axis = 0; axis < type->rank; axis++)
        end += snprintf(end, (size_t)(limit - end), "%lld, ", (long long)type->shape[axis]);
    end += snprintf(end, (size_t)(limit - end), "), }");
    size_t length = (size_t)round_up(end - header + 1, MEMORY_ALIGNMENT);
    memset(end, ' ', (size_t)(header + length - end));
    header[length - 1] = '\n';
    const uint16_t version_and_length[] = {1, (uint16_t)(length - SHORT_PREFIX_BYTES)};
    static const char magic[NPY_MAGIC_BYTES] = NPY_MAGIC;
    memcpy(header, magic, sizeof magic);
    memcpy(header + sizeof magic, version_and_length, sizeof version_and_length);
    return length;
}
