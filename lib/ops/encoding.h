/* Encodings: which types hold codes, and how a tensor's elements map to its scales. This is the one
 * place that knows either. <fxq/encoding.h> describes the type. */
#ifndef FXQ_OPS_ENCODING_H
#define FXQ_OPS_ENCODING_H

#include "ir/op/op.h"
#include "ops/qparams.h"

#include <fxq/encoding.h>

typedef fxq_encoding encoding;

/* The types that quantize, dequantize and the observers accept for codes. */
enum { T_CODE = T_U8 | T_S8 | 1 << FXQ_S16 | T_S32 };

static inline bool is_code_type(int dtype) {
    return T_CODE & 1U << dtype;
}

/* The given codes, with one scale. */
encoding encoding_of_range(int dtype, code_range codes);
/* Every value of the type, with one scale. A float type has no codes. */
encoding encoding_of_type(int dtype);
/* `e` with the granularity that the shape of `scale` implies for `codes`. A vector of scales lies
 * along `e.axis`. */
encoding encoding_with_scales(encoding e, const fxq_tensor *codes, const fxq_tensor *scale);

static inline code_range code_range_of(encoding e) {
    return (code_range){e.qmin, e.qmax};
}

/* Whether each code is held in one byte, as the int8 kernels and most runtimes need. */
static inline bool has_byte_codes(encoding e) {
    return e.dtype == FXQ_U8 || e.dtype == FXQ_S8;
}

static inline bool same_codes(encoding a, encoding b) {
    return a.dtype == b.dtype && a.qmin == b.qmin && a.qmax == b.qmax;
}

/* Refuses the call unless the type can hold codes, and the range has at least two and fits it. */
bool check_encoding(const op_call *c, encoding e);
/* Whether `scale` has a shape that the granularity allows for `codes`. Sizes may be symbolic. */
bool scales_fit(const op_call *c, encoding e, const fxq_tensor *codes, const fxq_tensor *scale);
/* How many consecutive elements of `codes` share a scale. Run `r` has scale `r % scale count`. */
int64_t scale_run_length(encoding e, const fxq_tensor *codes);

#endif
