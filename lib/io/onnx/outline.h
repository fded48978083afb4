/* Reading an ONNX file without its weights, which are fetched later, straight into constants. */
#ifndef FXQ_IO_ONNX_OUTLINE_H
#define FXQ_IO_ONNX_OUTLINE_H

#include "base/os/input.h"
#include "base/tensor.h"
#include "onnx.pb-c.h"

/* The numbers of a tensor's fields that hold elements. */
typedef enum element_field {
    FIELD_FLOATS = 4,
    FIELD_INT32S = 5,
    FIELD_INT64S = 7,
    FIELD_RAW = 9,
    FIELD_DOUBLES = 10,
    FIELD_UINT64S = 11,
} element_field;

static inline bool holds_varints(uint64_t field) {
    return field == FIELD_INT32S || field == FIELD_INT64S || field == FIELD_UINT64S;
}

/* In the arena. A large tensor has `left` in place of its elements. NULL if the file is no such
 * message, and then the context may have no error. */
Onnx__Model *outline_read(arena *memory, const input_file *file);

/* Narrows a place's varints into the tensor's elements, as far as they go, and counts them. */
int64_t outline_fetch_varints(const input_file *file, const Onnx__Place *place,
                              const fxq_tensor *to);

#endif
