/* Tensors: a type, and a borrowed pointer to elements where there are any. */
#ifndef FXQ_TENSOR_H
#define FXQ_TENSOR_H

#include <fxq/context.h>
#include <stdint.h>

FXQ_BEGIN_DECLS

#define FXQ_MAX_RANK 8

typedef enum fxq_dtype {
    FXQ_F32,
    FXQ_F64,
    FXQ_F16,
    FXQ_BF16,
    FXQ_U8,
    FXQ_U16,
    FXQ_U32,
    FXQ_U64,
    FXQ_S8,
    FXQ_S16,
    FXQ_S32,
    FXQ_S64,
    FXQ_BOOL, /* one byte, 0 or 1 */
} fxq_dtype;

/* A size. Within a graph it may instead stand for an expression over free dimensions: see
 * fxq_dim_is_constant(). */
typedef int64_t fxq_dim;

typedef struct fxq_tensor {
    fxq_dtype dtype;
    int rank;
    fxq_dim shape[FXQ_MAX_RANK];
    void *data; /* dense and row-major; NULL when only the type is known */
} fxq_tensor;

/* "f32", "u8" and so on; NULL and 0 for a value that is not a dtype. */
FXQ_API const char *fxq_dtype_name(fxq_dtype dtype);
FXQ_API size_t fxq_dtype_size(fxq_dtype dtype);

/* Both need a constant shape. */
FXQ_API int64_t fxq_tensor_count(const fxq_tensor *tensor);
FXQ_API size_t fxq_tensor_bytes(const fxq_tensor *tensor);

FXQ_END_DECLS
#endif
