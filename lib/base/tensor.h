/* Element types, and access to elements of any of them. */
#ifndef FXQ_BASE_TENSOR_H
#define FXQ_BASE_TENSOR_H

#include "base/context.h"

#include <fxq/tensor.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "fxq needs a little-endian machine"
#elif __FLT_EVAL_METHOD__ == 2
#error "fxq needs each float operation rounded to its type; on x86, use -msse2 -mfpmath=sse"
#endif

enum { DTYPE_COUNT = FXQ_BOOL + 1 };

typedef struct dtype_info {
    size_t size;
    bool is_float;
    int64_t lowest, highest; /* of an integer type, as far as int64_t reaches */
} dtype_info;

extern const dtype_info dtypes[DTYPE_COUNT];
extern const char *const dtype_names[DTYPE_COUNT + 1]; /* NULL at the end */

/* The product of the axes from `first` up to but not including `end`. */
static inline int64_t shape_product(const fxq_tensor *t, int first, int end) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= t->shape[axis];
    return product;
}

static inline int64_t tensor_count(const fxq_tensor *t) {
    return shape_product(t, 0, t->rank);
}

/* It fits a size_t once tensor_check() has passed the type, but a sum of several may not. */
static inline uint64_t tensor_bytes(const fxq_tensor *t) {
    return (uint64_t)tensor_count(t) * dtypes[t->dtype].size;
}

static inline fxq_dim last_dim(const fxq_tensor *t) {
    return t->shape[t->rank - 1];
}

static inline fxq_tensor type_of(const fxq_tensor *t) {
    fxq_tensor type = *t;
    type.data = NULL;
    return type;
}

/* One element, at any rank. */
static inline bool is_scalar(const fxq_tensor *type) {
    for (int axis = 0; axis < type->rank; axis++)
        if (type->shape[axis] != 1)
            return false;
    return true;
}

bool same_shape(const fxq_tensor *a, const fxq_tensor *b);

static inline bool same_type(const fxq_tensor *a, const fxq_tensor *b) {
    return a->dtype == b->dtype && same_shape(a, b);
}

/* Checks a concrete type that comes from outside: dtype, rank, signs and size. */
bool tensor_check(fxq_context *ctx, const fxq_tensor *t);

static inline char *element_address(const fxq_tensor *t, int64_t index) {
    return (char *)t->data + index * (int64_t)dtypes[t->dtype].size;
}

/* The common sizes are spelled out so that they compile to one move. */
static inline void copy_element(void *to, const void *from, size_t size) {
    if (size == 4)
        memmove(to, from, 4);
    else if (size == 1)
        memmove(to, from, 1);
    else
        memmove(to, from, size);
}

/* Reals become integers by truncation, saturating, with NaN as 0. Integers wrap, so a u64 is read
 * and written as its bits. */
double element_real(const fxq_tensor *t, int64_t index);
int64_t element_integer(const fxq_tensor *t, int64_t index);
void element_set_real(const fxq_tensor *t, int64_t index, double value);
void element_set_integer(const fxq_tensor *t, int64_t index, int64_t value);

/* Converts all elements; `to` has the same count as `from`. */
void tensor_convert(const fxq_tensor *to, const fxq_tensor *from);

#endif
