#include "ops/encoding.h"

#include "ops/ops.h"

#include <assert.h>

encoding encoding_of_range(int dtype, code_range codes) {
    uint64_t steps = (uint64_t)codes.qmax - (uint64_t)codes.qmin;
    int bits = steps ? 64 - __builtin_clzll(steps) : 0;
    return (encoding){(fxq_dtype)dtype, bits, codes.qmin, codes.qmax};
}

encoding encoding_of_type(int dtype) {
    const dtype_info *type = &dtypes[dtype];
    return encoding_of_range(dtype, type->is_float ? (code_range){0}
                                                   : (code_range){type->lowest, type->highest});
}

encoding encoding_with_scales(encoding e, const fxq_tensor *codes, const fxq_tensor *scale) {
    if (e.per == FXQ_PER_BLOCK)
        return e;
    if (scale->rank == 0) {
        e.per = FXQ_PER_TENSOR;
        e.axis = 0;
    } else if (scale->rank == 1 && (codes->rank != 1 || scale->shape[0] == codes->shape[0])) {
        e.per = FXQ_PER_CHANNEL;
    } else {
        e.per = FXQ_PER_ROW;
        for (e.axis = scale->rank; e.axis > 0 && scale->shape[e.axis - 1] == 1;)
            e.axis--;
    }
    return e;
}

static bool refuse_code_type(const op_call *c) {
    text names = {.ctx = c->ctx};
    for (unsigned left = T_CODE; left; left &= left - 1) {
        bool is_last = !(left & (left - 1));
        text_add(&names, left == T_CODE ? "" : is_last ? " or " : ", ");
        text_add(&names, dtype_names[__builtin_ctz(left)]);
    }
    error_set(c->ctx, FXQ_ERROR_INVALID, "`dtype` must be %s", text_string(&names));
    text_free(&names);
    return false;
}

bool check_encoding(const op_call *c, encoding e) {
    if (!is_code_type(e.dtype))
        return refuse_code_type(c);
    if (e.qmin >= e.qmax)
        return REFUSE(c, "the code range must hold at least two codes");
    return (e.qmin >= dtypes[e.dtype].lowest && e.qmax <= dtypes[e.dtype].highest) ||
           REFUSE(c, "the code range does not fit %s", dtype_names[e.dtype]);
}

bool scales_fit(const op_call *c, encoding e, const fxq_tensor *codes, const fxq_tensor *scale) {
    if (e.per == FXQ_PER_CHANNEL)
        return e.axis < codes->rank &&
               dims_may_equal(c->dims, scale->shape[0], codes->shape[e.axis]);
    bool fits = e.per == FXQ_PER_TENSOR || scale->rank == codes->rank;
    for (int axis = 0; fits && axis < e.axis; axis++)
        fits = dims_may_equal(c->dims, scale->shape[axis], codes->shape[axis]);
    return fits;
}

int64_t scale_run_length(encoding e, const fxq_tensor *codes) {
    int first = e.axis + (e.per == FXQ_PER_CHANNEL);
    assert(first >= 0 && first <= codes->rank);
    return shape_product(codes, first, codes->rank);
}
