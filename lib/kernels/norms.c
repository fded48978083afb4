/* Softmax and the normalizations. */
#include "kernels/norms.h"

#include "kernels/simd/simd.h"

#define LOG2_E 1.44269504F

#define POLYNOMIAL(...) POLYNOMIAL_WITH(vf_fma, __VA_ARGS__)
#define ROUNDER EXPONENT_ROUNDER

/* 2^(n + fraction), where `shifted` is n + ROUNDER. It is 0 at n = -127. The polynomial is a
 * minimax fit on [-1/2, 1/2]. */
INLINE vf power_of_two(vf shifted, vf fraction) {
    return POLYNOMIAL(fraction, 0.00132647387F, 0.00967151667F, 0.0555073375F, 0.24022242F,
                      0.693146978F, 1) *
           vf_power(shifted);
}

INLINE float write_scores(const float *x, float scale, const float *mask, float highest_fill,
                          float *y, int64_t count) {
    vf highest = vf_set(-INFINITY);
    EACH_VECTOR(i, n, count, {
        vf score = vf_load(x + i, n) * scale;
        if (mask) {
            vf bias = vf_load(mask + i, n);
            score = highest_fill < 0 ? vf_if_less(vf_set(highest_fill), bias, score + bias, bias)
                                     : score + bias;
        }
        highest = vf_max(vf_first(score, n, -INFINITY), highest);
        vf_store(y + i, score, n);
    });
    return vf_highest(highest);
}

/* The peak is taken off first, so one part of log2(e) is exact enough. Returns the sum. */
INLINE float raise_scores(float *y, float peak, int64_t count) {
    vf total = vf_set(0);
    EACH_VECTOR(i, n, count, {
        vf exponent = vf_max(vf_set(-127), (vf_load(y + i, n) - peak) * LOG2_E);
        vf shifted = exponent + ROUNDER;
        vf weight = power_of_two(shifted, exponent - (shifted - ROUNDER));
        total += vf_first(weight, n, 0);
        vf_store(y + i, weight, n);
    });
    return vf_total(total);
}

static float raise_long_row(float *y, float peak, int64_t count) {
    double total = 0;
    for (int64_t i = 0; i < count; i += LONGEST_FLOAT_SUM)
        total += raise_scores(y + i, peak, min64(LONGEST_FLOAT_SUM, count - i));
    return (float)total;
}

/* Raises the scores, and gives what to multiply them by. From a peak of 0, a row that is all minus
 * infinity sums to 0, where one with a NaN still sums to NaN. */
INLINE float raise_row(float *y, float peak, int64_t count, bool masked_to_zero) {
    peak = masked_to_zero && peak == -INFINITY ? 0 : peak;
    float total =
        count > LONGEST_FLOAT_SUM ? raise_long_row(y, peak, count) : raise_scores(y, peak, count);
    return total == 0 ? 0 : 1 / total;
}

static void softmax(const softmax_rows *job) {
    const softmax_rows s = *job;
    for (int64_t first = 0; first < s.rows; first += ROWS_AT_ONCE) {
        int64_t rows = min64(s.rows - first, ROWS_AT_ONCE);
        float *y = s.y + first * s.step;
        float found[ROWS_AT_ONCE];
        for (int64_t r = 0; r < rows; r++)
            found[r] = write_scores(s.x + (first + r) * s.step, s.scale,
                                    s.mask ? s.mask + (first + r) * s.mask_step : NULL,
                                    s.highest_fill, y + r * s.step, s.length);
        for (int64_t r = 0; r < rows; r++)
            found[r] = raise_row(y + r * s.step, found[r], s.length, s.masked_to_zero);
        for (int64_t r = 0; r < rows; r++, y += s.step)
            EACH_VECTOR(i, n, s.length, vf_store(y + i, vf_load(y + i, n) * found[r], n));
    }
}

enum { SUMS = 4 };

INLINE void add_terms(vf *sums, const float *x, int count, float centre, bool squared) {
    EACH_OF(v, SUMS) {
        int lanes = lanes_in(count, v);
        if (!lanes)
            continue;
        vf term = vf_first(vf_load(x + (ptrdiff_t)v * LANES, lanes) - centre, lanes, 0);
        sums[v] = squared ? vf_fma(term, term, sums[v]) : sums[v] + term;
    }
}

/* The sum of x less `centre`, or of its square. Each of the sums waits for its last addition. */
INLINE float sum_of(const float *x, float centre, bool squared, int64_t count) {
    vf sums[SUMS] = {{0}};
    EACH_BLOCK((int64_t)SUMS * LANES, i, n, count, add_terms(sums, x + i, n, centre, squared));
    return vf_total((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/* A group norm's row can have millions of elements, too many to add up in float. */
INLINE float mean_of(const float *x, float centre, bool squared, int64_t count) {
    if (count <= LONGEST_FLOAT_SUM)
        return sum_of(x, centre, squared, count) / (float)count;
    double total = 0;
    for (int64_t i = 0; i < count; i += LONGEST_FLOAT_SUM)
        total += sum_of(x + i, centre, squared, min64(LONGEST_FLOAT_SUM, count - i));
    return (float)(total / (double)count);
}

/* A long row is measured from the mean of its start, so that a flat image gives exactly zeros. */
INLINE float centre_of(const float *x, int64_t count) {
    bool is_long = count > LONGEST_FLOAT_SUM;
    float guess = mean_of(x, 0, false, is_long ? LONGEST_FLOAT_SUM / 4 : count);
    return is_long ? guess + mean_of(x, guess, false, count) : guess;
}

static void layer_norm(const float *x, const float *weight, const float *bias, float eps,
                       bool centre, float *y, int64_t rows, int64_t length) {
    for (; rows > 0; rows -= ROWS_AT_ONCE) {
        int64_t count = min64(rows, ROWS_AT_ONCE);
        float mean[ROWS_AT_ONCE];
        float inverse[ROWS_AT_ONCE];
        for (int64_t r = 0; r < count; r++)
            mean[r] = centre ? centre_of(x + r * length, length) : 0;
        for (int64_t r = 0; r < count; r++)
            inverse[r] = 1 / sqrtf(mean_of(x + r * length, mean[r], true, length) + eps);
        for (int64_t r = 0; r < count; r++, x += length, y += length) {
            EACH_VECTOR(i, n, length, {
                vf normal = (vf_load(x + i, n) - mean[r]) * inverse[r];
                normal = weight ? normal * vf_load(weight + i, n) : normal;
                vf_store(y + i, bias ? normal + vf_load(bias + i, n) : normal, n);
            });
        }
    }
}

const norm_kernels FOR_ISA(norms) = {softmax, layer_norm};
