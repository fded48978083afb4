#include "base/tensor.h"

#include "base/arith.h"

#include <inttypes.h>
#include <math.h>

const dtype_info dtypes[DTYPE_COUNT] = {
    [FXQ_F32] = {4, true, 0, 0},
    [FXQ_F64] = {8, true, 0, 0},
    [FXQ_F16] = {2, true, 0, 0},
    [FXQ_BF16] = {2, true, 0, 0},
    [FXQ_U8] = {1, false, 0, UINT8_MAX},
    [FXQ_U16] = {2, false, 0, UINT16_MAX},
    [FXQ_U32] = {4, false, 0, UINT32_MAX},
    [FXQ_U64] = {8, false, 0, INT64_MAX},
    [FXQ_S8] = {1, false, INT8_MIN, INT8_MAX},
    [FXQ_S16] = {2, false, INT16_MIN, INT16_MAX},
    [FXQ_S32] = {4, false, INT32_MIN, INT32_MAX},
    [FXQ_S64] = {8, false, INT64_MIN, INT64_MAX},
    [FXQ_BOOL] = {1, false, 0, 1},
};

const char *const dtype_names[DTYPE_COUNT + 1] = {
    [FXQ_F32] = "f32",   [FXQ_F64] = "f64", [FXQ_F16] = "f16", [FXQ_BF16] = "bf16",
    [FXQ_U8] = "u8",     [FXQ_U16] = "u16", [FXQ_U32] = "u32", [FXQ_U64] = "u64",
    [FXQ_S8] = "s8",     [FXQ_S16] = "s16", [FXQ_S32] = "s32", [FXQ_S64] = "s64",
    [FXQ_BOOL] = "bool",
};

bool same_shape(const fxq_tensor *a, const fxq_tensor *b) {
    for (int axis = 0; axis < a->rank && a->rank == b->rank; axis++)
        if (a->shape[axis] != b->shape[axis])
            return false;
    return a->rank == b->rank;
}

bool tensor_check(fxq_context *ctx, const fxq_tensor *t) {
    if ((unsigned)t->dtype >= DTYPE_COUNT)
        return FAIL(ctx, FXQ_ERROR_INVALID, "%d is not a dtype", (int)t->dtype);
    if (t->rank < 0 || t->rank > FXQ_MAX_RANK)
        return FAIL(ctx, FXQ_ERROR_UNSUPPORTED, "rank %d is outside 0 to %d", t->rank,
                    FXQ_MAX_RANK);
    /* Empty axes count as 1, so that the product of any of the axes is in range. */
    int64_t bytes = (int64_t)dtypes[t->dtype].size;
    for (int axis = 0; axis < t->rank; axis++) {
        if (t->shape[axis] < 0)
            return FAIL(ctx, FXQ_ERROR_INVALID, "axis %d has the negative size %" PRId64, axis,
                        t->shape[axis]);
        bytes = size_mul(bytes, max64(t->shape[axis], 1));
    }
    if (bytes > MAX_BYTES)
        return FAIL(ctx, FXQ_ERROR_UNSUPPORTED, "a tensor is over 64 TiB");
    return bytes <= MAX_BLOCK_BYTES ||
           FAIL(ctx, FXQ_ERROR_UNSUPPORTED, "a tensor has %" PRId64 " bytes, but " PAST_32_BITS,
                bytes);
}

enum { HALF_SIGN = 0x8000, HALF_INFINITY = 0x7c00, HALF_NAN = 0x7e00, HALF_ONE_BIT = 0x400 };

static double half_to_real(uint16_t half) {
    int exponent = (half & HALF_INFINITY) / HALF_ONE_BIT;
    int fraction = half % HALF_ONE_BIT;
    double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? (fraction + HALF_ONE_BIT) * 0x1p-25 * (1 << exponent)
                                      : fraction * 0x1p-24;
    return half & HALF_SIGN ? -magnitude : magnitude;
}

static uint16_t real_to_half(double value) {
    int sign = signbit(value) ? HALF_SIGN : 0;
    double magnitude = fabs(value);
    if (!(magnitude < 65520))
        return (uint16_t)(sign | (isnan(value) ? HALF_NAN : HALF_INFINITY));
    /* A fraction that rounds up to 2048 carries into the exponent by itself. */
    int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
    int fraction = (int)nearbyint(ldexp(magnitude, 10 - exponent));
    return (uint16_t)(sign | ((exponent + 14) * HALF_ONE_BIT + fraction));
}

/* A bfloat16 is the upper half of a float. */
static double bfloat_to_real(uint16_t upper) {
    float value = 0;
    memcpy(&value, &(uint32_t){(uint32_t)upper << 16}, sizeof value);
    return value;
}

static uint16_t real_to_bfloat(double value) {
    uint32_t bits = 0;
    memcpy(&bits, &(float){(float)value}, sizeof bits);
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static int64_t saturate(double value, fxq_dtype dtype) {
    const dtype_info *limits = &dtypes[dtype];
    if (dtype == FXQ_BOOL)
        return value != 0;
    if (isnan(value))
        return 0;
    if (dtype == FXQ_U64 && value >= 0x1p63)
        return (int64_t)(value < 0x1p64 ? (uint64_t)value : UINT64_MAX);
    return value <= (double)limits->lowest    ? limits->lowest
           : value >= (double)limits->highest ? limits->highest
                                              : (int64_t)value;
}

static double stored_real(const fxq_tensor *t, int64_t index) {
    return t->dtype == FXQ_F32   ? ((const float *)t->data)[index]
           : t->dtype == FXQ_F64 ? ((const double *)t->data)[index]
           : t->dtype == FXQ_F16 ? half_to_real(((const uint16_t *)t->data)[index])
                                 : bfloat_to_real(((const uint16_t *)t->data)[index]);
}

int64_t element_integer(const fxq_tensor *t, int64_t index) {
    switch (t->dtype) {
    case FXQ_BOOL:
        return ((const uint8_t *)t->data)[index] != 0;
    case FXQ_U8:
        return ((const uint8_t *)t->data)[index];
    case FXQ_U16:
        return ((const uint16_t *)t->data)[index];
    case FXQ_U32:
        return ((const uint32_t *)t->data)[index];
    case FXQ_S8:
        return ((const int8_t *)t->data)[index];
    case FXQ_S16:
        return ((const int16_t *)t->data)[index];
    case FXQ_S32:
        return ((const int32_t *)t->data)[index];
    case FXQ_U64:
    case FXQ_S64:
        return ((const int64_t *)t->data)[index];
    default:
        return saturate(stored_real(t, index), FXQ_S64);
    }
}

double element_real(const fxq_tensor *t, int64_t index) {
    if (t->dtype == FXQ_U64)
        return (double)((const uint64_t *)t->data)[index];
    return dtypes[t->dtype].is_float ? stored_real(t, index) : (double)element_integer(t, index);
}

static void store_real(const fxq_tensor *t, int64_t index, double value) {
    if (t->dtype == FXQ_F32)
        ((float *)t->data)[index] = (float)value;
    else if (t->dtype == FXQ_F64)
        ((double *)t->data)[index] = value;
    else
        ((uint16_t *)t->data)[index] =
            t->dtype == FXQ_F16 ? real_to_half(value) : real_to_bfloat(value);
}

void element_set_integer(const fxq_tensor *t, int64_t index, int64_t value) {
    if (dtypes[t->dtype].is_float)
        store_real(t, index, (double)value);
    else if (dtypes[t->dtype].size == 8)
        ((int64_t *)t->data)[index] = value;
    else if (dtypes[t->dtype].size == 4)
        ((uint32_t *)t->data)[index] = (uint32_t)value;
    else if (dtypes[t->dtype].size == 2)
        ((uint16_t *)t->data)[index] = (uint16_t)value;
    else
        ((uint8_t *)t->data)[index] = t->dtype == FXQ_BOOL ? value != 0 : (uint8_t)value;
}

void element_set_real(const fxq_tensor *t, int64_t index, double value) {
    if (dtypes[t->dtype].is_float)
        store_real(t, index, value);
    else
        element_set_integer(t, index, saturate(value, t->dtype));
}

void tensor_convert(const fxq_tensor *to, const fxq_tensor *from) {
    for (int64_t i = 0, count = tensor_count(from); i < count; i++) {
        if (dtypes[from->dtype].is_float || (from->dtype == FXQ_U64 && dtypes[to->dtype].is_float))
            element_set_real(to, i, element_real(from, i));
        else
            element_set_integer(to, i, element_integer(from, i));
    }
}
