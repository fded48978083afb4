/* Any processor: the compiler's generic vectors, and no intrinsics. See simd.h. */
#ifndef FXQ_KERNELS_SIMD_PORTABLE_H
#define FXQ_KERNELS_SIMD_PORTABLE_H

enum { LANES = 4, TILE_ROWS = 4, TILE_VECTORS = 2, CODES_PER_WORD = 4, CODE_OFFSET = 0 };

typedef float vf __attribute__((vector_size(16)));
typedef int32_t vi __attribute__((vector_size(16)));
typedef uint8_t vb __attribute__((vector_size(16)));
typedef uint32_t vu __attribute__((vector_size(16)));
typedef int16_t vs __attribute__((vector_size(16)));
typedef uint16_t vus __attribute__((vector_size(16)));

INLINE vf vf_load(const float *p, int n) {
    vf x = {0};
    memcpy(&x, p, (size_t)n * sizeof *p);
    return x;
}

INLINE void vf_store(float *p, vf x, int n) {
    memcpy(p, &x, (size_t)n * sizeof *p);
}

INLINE vb vb_load(const uint8_t *p, int n) {
    vb x = {0};
    memcpy(&x, p, (size_t)n);
    return x;
}

INLINE void vb_store(uint8_t *p, vb x, int n) {
    memcpy(p, &x, (size_t)n);
}

INLINE vb vb_max(vb a, vb b) {
    vb greater = (vb)(a > b);
    return (a & greater) | (b & ~greater);
}

INLINE vi vi_load_codes(const uint8_t *p, int n) {
    vb x = vb_load(p, n);
    return (vi){x[0], x[1], x[2], x[3]};
}

INLINE vb vi_pack_codes(const vi *x, int32_t zero_point) {
    vb codes = {0};
    EACH_OF(v, 4) {
        vi code = x[v] + zero_point;
        code = (code & (code > 0)) | (code > UINT8_MAX);
        EACH_OF(i, LANES) {
            codes[v * LANES + i] = (uint8_t)code[i];
        }
    }
    return codes;
}

INLINE vb vb_clamp(vb x, uint8_t low, uint8_t high) {
    return ~vb_max(~vb_max(x, low + (vb){0}), ~(high + (vb){0}));
}

INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise) {
    vi less = a < b;
    return (vf)(((vi)then & less) | ((vi)otherwise & ~less));
}

INLINE vf vf_min(vf a, vf b) {
    return vf_if_less(a, b, a, b);
}

INLINE vf vf_max(vf a, vf b) {
    return vf_if_less(b, a, a, b);
}

#if defined(FP_FAST_FMAF) || __FLT_EVAL_METHOD__ != 0
INLINE vf vf_fma(vf a, vf b, vf c) {
    for (int i = 0; i < LANES; i++)
        c[i] = fmaf(a[i], b[i], c[i]);
    return c;
}
#else
typedef double two_doubles __attribute__((vector_size(16)));
typedef double four_doubles __attribute__((vector_size(32)));
typedef uint64_t two_words __attribute__((vector_size(16)));

/* a + b, rounded to odd: if it is inexact, the neighbour whose last bit is set. Rounding that to a
 * float gives what rounding the exact sum would. */
INLINE two_doubles odd_sum(two_doubles a, two_doubles b) {
    two_doubles sum = a + b;
    two_doubles part = sum - a;
    two_doubles error = (a - (sum - part)) + (b - part);
    /* An infinite sum has a NaN error, and counts as exact. */
    two_words inexact = (two_words)(error * error > 0) >> 63;
    two_words too_large = (((two_words)sum ^ (two_words)error) >> 63) & inexact;
    return (two_doubles)(((two_words)sum - too_large) | inexact);
}

/* The product of two floats is exact in a double. Inlined, this would double the kernels' size. */
static __attribute__((noinline, const, unused)) vf vf_fma(vf a, vf b, vf c) {
    four_doubles exact =
        __builtin_convertvector(a, four_doubles) * __builtin_convertvector(b, four_doubles);
    four_doubles addend = __builtin_convertvector(c, four_doubles);
    two_doubles low =
        odd_sum((two_doubles){exact[0], exact[1]}, (two_doubles){addend[0], addend[1]});
    two_doubles high =
        odd_sum((two_doubles){exact[2], exact[3]}, (two_doubles){addend[2], addend[3]});
    return __builtin_convertvector((four_doubles){low[0], low[1], high[0], high[1]}, vf);
}
#endif

INLINE vf vf_sqrt(vf x) {
    for (int i = 0; i < LANES; i++)
        x[i] = sqrtf(x[i]);
    return x;
}

INLINE void vf_zip(vf *to, vf a, vf b) {
    to[0] = (vf){a[0], b[0], a[1], b[1]};
    to[1] = (vf){a[2], b[2], a[3], b[3]};
}

/* Adding 1.5 * 2^23 pushes the fraction out. Anything beyond every code is as good as any other. */
INLINE vi vi_round(vf x) {
    const vf limit = {0x1p21F, 0x1p21F, 0x1p21F, 0x1p21F};
    return __builtin_convertvector((vf_min(vf_max(x, -limit), limit) + 0x1.8p23F) - 0x1.8p23F, vi);
}

INLINE float vf_total(vf x) {
    return (x[0] + x[2]) + (x[1] + x[3]);
}

INLINE float vf_highest(vf x) {
    x = vf_max(x, (vf){x[2], x[3], x[0], x[1]});
    return x[0] > x[1] ? x[0] : x[1];
}

/* One product fits 16 bits, but a sum of two does not. */
typedef struct dot_operand {
    vs even, odd;
} dot_operand;

INLINE dot_operand dot_codes(vi x) {
    return (dot_operand){(vs)x & 0xff, (vs)((vus)x >> 8)};
}

INLINE dot_operand dot_weights(const void *p) {
    vi w = *(const vi *)p;
    return (dot_operand){(vs)((vus)w << 8) >> 8, (vs)w >> 8};
}

INLINE void interleave_codes(vi *words, const uint8_t *const *lines, int count, int n) {
    uint8_t *to = memset(words, 0, TILE_VECTORS * sizeof *words);
    for (int i = 0; i < n; i++)
        for (int k = 0; k < CODES_PER_WORD; k++)
            *to++ = lines[min64(k, count - 1)][i];
}

INLINE vb vb_look_up(const uint8_t *table, vb x) {
    for (size_t i = 0; i < sizeof x; i++)
        x[i] = table[x[i]];
    return x;
}

INLINE vi add_halves(vs products) {
    return ((vi)((vu)products << 16) >> 16) + ((vi)products >> 16);
}

INLINE vi vi_dot(vi sum, dot_operand x, dot_operand w) {
    return sum + add_halves(x.even * w.even) + add_halves(x.odd * w.odd);
}

#endif
