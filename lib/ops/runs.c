#include "ops/runs.h"

/* Runs `statement` for each k, if the tensor has that dtype, and returns. */
#define FOR_DTYPE(which, type, statement)         \
    if (t->dtype == (which)) {                    \
        type *elements = (type *)t->data + first; \
        for (int k = 0; k < count; k++)           \
            (statement);                          \
        return;                                   \
    }

void load_reals(const fxq_tensor *t, int64_t first, int64_t step, int count, double *values) {
    FOR_DTYPE(FXQ_F32, float, values[k] = elements[k * step])
    FOR_DTYPE(FXQ_F64, double, values[k] = elements[k * step])
    for (int k = 0; k < count; k++)
        values[k] = element_real(t, first + k * step);
}

void load_integers(const fxq_tensor *t, int64_t first, int64_t step, int count, int64_t *values) {
    FOR_DTYPE(FXQ_BOOL, uint8_t, values[k] = elements[k * step] != 0)
    FOR_DTYPE(FXQ_U8, uint8_t, values[k] = elements[k * step])
    FOR_DTYPE(FXQ_S32, int32_t, values[k] = elements[k * step])
    FOR_DTYPE(FXQ_S64, int64_t, values[k] = elements[k * step])
    for (int k = 0; k < count; k++)
        values[k] = element_integer(t, first + k * step);
}

void store_reals(const fxq_tensor *t, int64_t first, int count, const double *values) {
    FOR_DTYPE(FXQ_F32, float, elements[k] = (float)values[k])
    FOR_DTYPE(FXQ_F64, double, elements[k] = values[k])
    FOR_DTYPE(FXQ_BOOL, uint8_t, elements[k] = values[k] != 0)
    for (int k = 0; k < count; k++)
        element_set_real(t, first + k, values[k]);
}

void store_integers(const fxq_tensor *t, int64_t first, int count, const int64_t *values) {
    FOR_DTYPE(FXQ_F32, float, elements[k] = (float)(double)values[k])
    FOR_DTYPE(FXQ_BOOL, uint8_t, elements[k] = values[k] != 0)
    FOR_DTYPE(FXQ_S32, uint32_t, elements[k] = (uint32_t)values[k])
    FOR_DTYPE(FXQ_S64, int64_t, elements[k] = values[k])
    for (int k = 0; k < count; k++)
        element_set_integer(t, first + k, values[k]);
}
