/* Float kernels that belong to no larger family. */
#include "kernels/simd/simd.h"

enum { SUMS = 4 };

/* Only an infinity or NaN times zero is not zero. */
INLINE void add_zeros(vf *sums, const float *x, int count) {
    EACH_OF(v, SUMS) {
        if (lanes_in(count, v))
            sums[v] =
                vf_fma(vf_load(x + (ptrdiff_t)v * LANES, lanes_in(count, v)), vf_set(0), sums[v]);
    }
}

static bool all_finite(const float *x, int64_t count) {
    vf sums[SUMS] = {{0}};
    EACH_BLOCK((int64_t)SUMS * LANES, i, n, count, add_zeros(sums, x + i, n));
    return vf_total((sums[0] + sums[1]) + (sums[2] + sums[3])) == 0;
}

const float_kernels FOR_ISA(floats) = {
    all_finite,
};
