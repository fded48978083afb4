#include "ops/chains.h"

#include <math.h>

#define INLINE static inline __attribute__((always_inline))

/* Each chain waits for its last result, so several are formed side by side. */
enum { MANY_CHAINS = 32, FEW_CHAINS = 8 };

INLINE void extend(float *sums, const float *x, chain_weights w, int count, int64_t sum_step) {
    float held[MANY_CHAINS];
    for (int j = 0; j < count; j++)
        held[j] = sums[j];
    for (int64_t k = 0; k < w.terms; k++)
        for (int j = 0; j < count; j++)
            held[j] = fmaf(x[k], w.data[k * w.term_step + j * sum_step], held[j]);
    for (int j = 0; j < count; j++)
        sums[j] = held[j];
}

INLINE void extend_all(float *sums, const float *x, chain_weights w) {
    const float *weights = w.data;
    for (int64_t j = 0; j < w.sums;) {
        w.data = weights + j * w.sum_step;
        if (w.sum_step == 1 && j + MANY_CHAINS <= w.sums) {
            extend(sums + j, x, w, MANY_CHAINS, 1);
            j += MANY_CHAINS;
        } else if (j + FEW_CHAINS <= w.sums) {
            extend(sums + j, x, w, FEW_CHAINS, w.sum_step);
            j += FEW_CHAINS;
        } else {
            extend(sums + j++, x, w, 1, 0);
        }
    }
}

#if defined(__x86_64__) && !defined(__FMA__)
/* Without this, each fmaf() is a call into the C library. */
__attribute__((target("fma"))) static void extend_with_instruction(float *sums, const float *x,
                                                                   chain_weights w) {
    extend_all(sums, x, w);
}
#endif

static void extend_chains(float *sums, const float *x, chain_weights w) {
#if defined(__x86_64__) && !defined(__FMA__)
    if (__builtin_cpu_supports("fma")) {
        extend_with_instruction(sums, x, w);
        return;
    }
#endif
    extend_all(sums, x, w);
}

float *start_chains(float *sums, const fxq_tensor *bias, int64_t first, int64_t count) {
    for (int64_t j = 0; j < count; j++)
        sums[j] = bias ? ((const float *)bias->data)[first + j] : 0;
    return sums;
}

/* For up to MANY_CHAINS sums. */
static void add_in_pieces(float *sums, const float *x, chain_weights w) {
    float totals[MANY_CHAINS] = {0};
    for (int64_t k = 0; k < w.terms; k += CHAIN_PIECE) {
        chain_weights piece = w;
        piece.data += k * w.term_step;
        piece.terms = min64(CHAIN_PIECE, w.terms - k);
        extend_chains(sums, x + k, piece);
        for (int64_t j = 0; j < w.sums; j++) {
            totals[j] += sums[j];
            sums[j] = 0;
        }
    }
    memcpy(sums, totals, (size_t)w.sums * sizeof *sums);
}

void add_products(float *sums, const float *x, chain_weights w) {
    if (w.terms <= LONGEST_CHAIN) {
        extend_chains(sums, x, w);
        return;
    }
    for (int64_t j = 0; j < w.sums; j += MANY_CHAINS) {
        chain_weights some = w;
        some.data += j * w.sum_step;
        some.sums = min64(MANY_CHAINS, w.sums - j);
        add_in_pieces(sums + j, x, some);
    }
}

float dot_product(const float *a, const float *b, int64_t terms) {
    float total = 0;
    for (int64_t first = 0; first < terms; first += DOT_PIECE) {
        float chains[DOT_CHAINS] = {0};
        for (int64_t k = first, end = min64(terms, first + DOT_PIECE); k < end; k++)
            chains[k % DOT_CHAINS] = fmaf(a[k], b[k], chains[k % DOT_CHAINS]);
        total += add_by_halves(chains);
    }
    return total;
}
