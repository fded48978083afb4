/* Any processor: the compiler's generic vectors. Where every x86-64 has one instruction that the
 * compiler does not find, its builtin is used. See simd.h. */
#ifndef FXQ_KERNELS_SIMD_PORTABLE_H
#define FXQ_KERNELS_SIMD_PORTABLE_H

enum { LANES = 4, TILE_ROWS = 4, TILE_VECTORS = 2, CODES_PER_WORD = 4, CODE_OFFSET = 0 };

typedef float vf __attribute__((vector_size(16)));
typedef int32_t vi __attribute__((vector_size(16)));
typedef uint8_t vb __attribute__((vector_size(16)));
typedef uint32_t vu __attribute__((vector_size(16)));
typedef int16_t vs __attribute__((vector_size(16)));
typedef uint16_t vus __attribute__((vector_size(16)));

typedef uint64_t two_words __attribute__((vector_size(16)));

#if defined(__clang__)
#define PICKED(x, y, ...) __builtin_shufflevector((x), (y), __VA_ARGS__)
#else
#define PICKED(x, y, ...) __builtin_shuffle((x), (y), (__typeof__(x)){__VA_ARGS__})
#endif

/* A copy whose length the compiler does not know is long, so there is one of each. */
static __attribute__((noinline, pure, unused)) vb load_bytes(const void *p, int bytes) {
    vb x = {0};
    copy_few(&x, p, bytes & (int)(sizeof x - 1));
    return x;
}

static __attribute__((noinline, unused)) void store_bytes(void *p, vb x, int bytes) {
    copy_few(p, &x, bytes & (int)(sizeof x - 1));
}

INLINE vb vb_load(const uint8_t *p, int n) {
    vb x;
    uint64_t half = 0;
    uint32_t quarter = 0;
    if (n == sizeof x)
        return memcpy(&x, p, sizeof x), x;
    if (__builtin_constant_p(n) && n == sizeof half)
        return memcpy(&half, p, sizeof half), (vb)(two_words){half};
    if (__builtin_constant_p(n) && n == sizeof quarter)
        return memcpy(&quarter, p, sizeof quarter), (vb)(vu){quarter};
    return load_bytes(p, n);
}

INLINE void vb_store(uint8_t *p, vb x, int n) {
    if (n == sizeof x)
        memcpy(p, &x, sizeof x);
    else
        store_bytes(p, x, n);
}

INLINE vf vf_load(const float *p, int n) {
    return (vf)vb_load((const uint8_t *)p, n * (int)sizeof *p);
}

INLINE void vf_store(float *p, vf x, int n) {
    vb_store((uint8_t *)p, (vb)x, n * (int)sizeof *p);
}

/* These two interleave the first halves of two vectors. */
INLINE vb zip_bytes(vb a, vb b) {
    return PICKED(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

INLINE vus zip_shorts(vus a, vus b) {
    return PICKED(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
}

INLINE vb even_bytes(vb a, vb b) {
    return PICKED(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
}

INLINE vb vb_max(vb a, vb b) {
    vb greater = (vb)(a > b);
    return (a & greater) | (b & ~greater);
}

INLINE vi vi_load_codes(const uint8_t *p, int n) {
    const vb codes = n == LANES ? vb_load(p, LANES) : load_bytes(p, n);
    return (vi)zip_shorts((vus)zip_bytes(codes, (vb){0}), (vus){0});
}

INLINE vb vi_pack_codes(const vi *x, int32_t zero_point) {
#if defined(__SSE2__)
    return (vb)__builtin_ia32_packuswb128(
        __builtin_ia32_packssdw128(x[0] + zero_point, x[1] + zero_point),
        __builtin_ia32_packssdw128(x[2] + zero_point, x[3] + zero_point));
#else
    vb low_bytes[4];
    EACH_OF(v, 4) {
        const vi code = x[v] + zero_point;
        low_bytes[v] = (vb)((code & (code > 0)) | (code > UINT8_MAX));
    }
    return even_bytes(even_bytes(low_bytes[0], low_bytes[1]),
                      even_bytes(low_bytes[2], low_bytes[3]));
#endif
}

INLINE vb vb_clamp(vb x, uint8_t low, uint8_t high) {
    return ~vb_max(~vb_max(x, low + (vb){0}), ~(high + (vb){0}));
}

INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise) {
    vi less = a < b;
    return (vf)(((vi)then & less) | ((vi)otherwise & ~less));
}

INLINE vf vf_min(vf a, vf b) {
#if defined(__SSE2__)
    return __builtin_ia32_minps(a, b);
#else
    return vf_if_less(a, b, a, b);
#endif
}

INLINE vf vf_max(vf a, vf b) {
#if defined(__SSE2__)
    return __builtin_ia32_maxps(a, b);
#elif defined(__clang__)
    /* Clang 14 may use an instruction that takes a constant 0 to be above -0. */
    return (vf)((vi)vf_if_less(b, a, a, b) | ((vi)b & (a == b)));
#else
    return vf_if_less(b, a, a, b);
#endif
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

INLINE vf joined(two_doubles low, two_doubles high) {
    return __builtin_convertvector((four_doubles){low[0], low[1], high[0], high[1]}, vf);
}

/* The product of two floats is exact in a double. Rounding the sum twice goes wrong only if the
 * first rounding leaves it halfway between two floats. Its low bits show that, unless the result is
 * subnormal. Inlined, this would double the kernels' size. */
static __attribute__((noinline, const, unused)) vf vf_fma(vf a, vf b, vf c) {
    enum { DROPPED_BITS = 0x1fffffff, HALFWAY = 0x10000000, LEAST_NORMAL = 0x800000 };
    const four_doubles exact =
        __builtin_convertvector(a, four_doubles) * __builtin_convertvector(b, four_doubles);
    const four_doubles addend = __builtin_convertvector(c, four_doubles);
    const two_doubles left[] = {{exact[0], exact[1]}, {exact[2], exact[3]}};
    const two_doubles right[] = {{addend[0], addend[1]}, {addend[2], addend[3]}};
    const two_doubles sums[] = {left[0] + right[0], left[1] + right[1]};
    const vf rounded = joined(sums[0], sums[1]);
    const vi dropped = PICKED((vi)sums[0], (vi)sums[1], 0, 2, 4, 6) & DROPPED_BITS;
    const vi size = (vi)rounded & INT32_MAX;
    const vi doubts = (dropped == HALFWAY) | ((size > 0) & (size < LEAST_NORMAL + 1));
#if defined(__SSE2__)
    const bool is_sure = !__builtin_ia32_movmskps((vf)doubts);
#else
    const bool is_sure = !(((two_words)doubts)[0] | ((two_words)doubts)[1]);
#endif
    if (__builtin_expect(is_sure, true))
        return rounded;
    return joined(odd_sum(left[0], right[0]), odd_sum(left[1], right[1]));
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
    const vf within = vf_min(vf_max(x, -limit), limit);
#if defined(__SSE2__)
    return __builtin_ia32_cvtps2dq(within);
#else
    return __builtin_convertvector((within + 0x1.8p23F) - 0x1.8p23F, vi);
#endif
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
    enum { WHOLE = TILE_VECTORS * LANES };
    vb line[CODES_PER_WORD];
    EACH_OF(k, CODES_PER_WORD) {
        line[k] = k >= count   ? line[k ? k - 1 : 0]
                  : n == WHOLE ? vb_load(lines[k], WHOLE)
                               : load_bytes(lines[k], n);
    }
    const vus upper = (vus)zip_bytes(line[0], line[1]);
    const vus lower = (vus)zip_bytes(line[2], line[3]);
    words[0] = (vi)zip_shorts(upper, lower);
    words[1] = (vi)PICKED(upper, lower, 4, 12, 5, 13, 6, 14, 7, 15);
}

INLINE vb vb_look_up(const uint8_t *table, vb x) {
    for (size_t i = 0; i < sizeof x; i++)
        x[i] = table[x[i]];
    return x;
}

INLINE vi paired_products(vs x, vs w) {
#if defined(__SSE2__)
    return __builtin_ia32_pmaddwd128(x, w);
#else
    const vs products = x * w;
    return ((vi)((vu)products << 16) >> 16) + ((vi)products >> 16);
#endif
}

INLINE vi vi_dot(vi sum, dot_operand x, dot_operand w) {
    return sum + paired_products(x.even, w.even) + paired_products(x.odd, w.odd);
}

#endif
