#include "flow/verdict/tokens.h"

#include "base/arith.h"
#include "base/maths/doubles.h"
#include "base/maths/exponential.h"

/* Logits further below the top count as this far, which also deals with minus infinity. */
#define DEEPEST_LOGIT (-80.0F)

enum { SIDE_BY_SIDE = 64 };

/* maths_exp() for DEEPEST_LOGIT <= x <= 0, but without fused multiply-adds, so that a loop
 * vectorizes on any processor. A vocabulary makes this much of a verdict's time. */
static inline float plain_exp(float x) {
    static const float terms[] = {EXP_TERMS};
    float shifted = x * LOG2_E + BIASED_ROUNDER;
    float r = x - (shifted - BIASED_ROUNDER) * LN2_HIGH;
    float tail = (((terms[0] * r + terms[1]) * r + terms[2]) * r + terms[3]) * r + terms[4];
    uint32_t bits = 0;
    memcpy(&bits, &shifted, sizeof bits);
    bits <<= 23;
    float power = 0;
    memcpy(&power, &bits, sizeof power);
    return ((tail * r + 1) * r + 1) * power;
}

static int64_t top_token(const float *logits, int64_t count) {
    int64_t top = 0;
    float highest = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        if (logits[i] > highest) {
            highest = logits[i];
            top = i;
        }
    }
    return top;
}

/* NaN stays. */
static void take_depths(float *restrict depths, const float *logits, int64_t count, float top) {
    for (int64_t i = 0; i < count; i++)
        depths[i] = logits[i] - top < DEEPEST_LOGIT ? DEEPEST_LOGIT : logits[i] - top;
}

static void count_position(token_count *total, const float *exact, const float *actual,
                           int64_t count) {
    int64_t tops[] = {top_token(exact, count), top_token(actual, count)};
    double lanes[3][SIDE_BY_SIDE] = {0};
    for (int64_t at = 0; at < count; at += SIDE_BY_SIDE) {
        float depths[2][SIDE_BY_SIDE];
        int64_t width = min64(SIDE_BY_SIDE, count - at);
        take_depths(depths[0], exact + at, width, exact[tops[0]]);
        take_depths(depths[1], actual + at, width, actual[tops[1]]);
        for (int64_t i = 0; i < width; i++) {
            float mass = plain_exp(depths[0][i]);
            lanes[0][i] += mass;
            lanes[1][i] += plain_exp(depths[1][i]);
            lanes[2][i] += mass * (depths[0][i] - depths[1][i]);
        }
    }
    double sums[3] = {0};
    for (int k = 0; k < 3; k++)
        for (int i = 0; i < SIDE_BY_SIDE; i++)
            sums[k] += lanes[k][i];
    if (isnan(sums[0]))
        return;
    double divergence = sums[2] / sums[0] + double_log(sums[1] / sums[0]);
    total->positions++;
    total->equal += tops[0] == tops[1];
    total->divergence += isnan(divergence) ? INFINITY : fmax(divergence, 0);
}

void count_tokens(token_count *total, const position_view *positions, const fxq_tensor *exact,
                  const fxq_tensor *actual) {
    for (int64_t at = 0, count = tensor_count(exact); at < count; at += last_dim(exact))
        if (!is_hidden(positions, at))
            count_position(total, (const float *)exact->data + at, (const float *)actual->data + at,
                           last_dim(exact));
}
