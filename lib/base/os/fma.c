/* fmaf(), where the processor has no such instruction and the C library may round twice. musl's
 * does so for subnormal results, and Emscripten's and MinGW's for others too. Every eval depends on
 * it. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#if !defined(FP_FAST_FMAF) && !defined(__GLIBC__)
/* The product of two floats is exact in a double. The sum is rounded to odd: if it is inexact, to
 * the neighbour whose last bit is set. Rounding that to a float gives what rounding the exact sum
 * would. */
float fmaf(float x, float y, float z) {
    const double product = (double)x * y;
    double sum = product + z;
    const double part = sum - product;
    const double error = (product - (sum - part)) + (z - part);
    /* An infinite sum has a NaN error, and counts as exact. */
    if (fabs(error) > 0) {
        uint64_t bits = 0;
        memcpy(&bits, &sum, sizeof bits);
        bits = (bits - ((sum < 0) != (error < 0))) | 1;
        memcpy(&sum, &bits, sizeof sum);
    }
    return (float)sum;
}
#endif
