/* Reading a stored strip, and starting and ending its sums. microkernels.h has the overview. */
#ifndef FXQ_KERNELS_BLOCKS_STRIP_H
#define FXQ_KERNELS_BLOCKS_STRIP_H

#include "kernels/blocks/microkernels.h"
#include "kernels/simd/simd.h"

typedef uint32_t vwords __attribute__((vector_size(sizeof(vi))));

#if defined(FXQ_SIMD_AVX512)
enum { STRIP = 2 * BLOCK_PANEL_ROWS };
#elif defined(FXQ_SIMD_AVX2) || defined(FXQ_SIMD_NEON)
enum { STRIP = BLOCK_PANEL_ROWS };
#else
enum { STRIP = LANES };
#endif
enum { STRIP_VECTORS = STRIP / LANES, STRIP_PANELS = STRIP / BLOCK_PANEL_ROWS };

/* Hides how a value came about. GCC would otherwise work out early what follows from it, and run
 * out of registers, or compile a loop once for each outcome of a test on it. */
#define FORGET(x) __asm__ volatile("" : "+r"(x))

/* A place in a strip. If the matrix ends after its first panel, that stands in for the second. */
typedef struct strip {
    const uint8_t *codes;
    int64_t param;                     /* the index of the first scale and zero point */
    int64_t panel_codes, panel_params; /* from the first panel to the second */
} strip;

INLINE strip strip_at(const block_call *c, int64_t output) {
    const block_plan *p = c->plan;
    const int64_t panel = output / BLOCK_PANEL_ROWS;
    const int64_t lane = output % BLOCK_PANEL_ROWS;
    const bool has_second = output + BLOCK_PANEL_ROWS < p->weights.rows;
    return (strip){
        c->codes + (panel - c->first_panel) * p->words * BLOCK_LINE_BYTES + lane * BLOCK_WORD_BYTES,
        panel * p->blocks * BLOCK_PANEL_ROWS + lane, has_second ? p->words * BLOCK_LINE_BYTES : 0,
        has_second ? p->blocks * BLOCK_PANEL_ROWS : 0};
}

INLINE vwords strip_word(const strip *s, int v, int word) {
    const int64_t lane = (int64_t)v * LANES;
    return (vwords)vi_load(s->codes + lane / BLOCK_PANEL_ROWS * s->panel_codes +
                           lane % BLOCK_PANEL_ROWS * BLOCK_WORD_BYTES +
                           (int64_t)word * BLOCK_LINE_BYTES);
}

INLINE int64_t strip_param(const strip *s, int v) {
    const int64_t lane = (int64_t)v * LANES;
    return s->param + lane / BLOCK_PANEL_ROWS * s->panel_params + lane % BLOCK_PANEL_ROWS;
}

/* For code that serves both widths. A *quad* is four neighbouring codes, in the bytes of a word. */
typedef struct quads {
    uint32_t mask;
    int shift; /* of the next quad within its word */
    int flip;  /* from one shift to the next */
} quads;

INLINE quads start_quads(int bits) {
    return bits == 4 ? (quads){0x0f0f0f0f, 0, 4} : (quads){UINT32_MAX, 0, 0};
}

INLINE vwords quad_at(const strip *s, const quads *q, int v) {
    return strip_word(s, v, 0) >> q->shift & q->mask;
}

/* Returns whether that is in another word. */
INLINE bool next_quad(strip *s, quads *q) {
    q->shift ^= q->flip;
    s->codes += q->shift ? 0 : BLOCK_LINE_BYTES;
    return !q->shift;
}

/* Addresses to prefetch are numbers, since they may lie beyond the matrix. Each line goes to the
 * second-level cache, which can wait for more lines at once than the first. */
INLINE void fetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

/* The codes are fetched in the order in which they lie, from here on. */
INLINE uintptr_t start_ahead(const block_call *c, const strip *s) {
    enum { BYTES_AHEAD = 4096 };
    if (c->upcoming)
        return (uintptr_t)c->upcoming;
    return (uintptr_t)s->codes + (STRIP_PANELS > 1 ? 2 * (uintptr_t)s->panel_codes : BYTES_AHEAD);
}

/* As many codes as so many words of a strip have. */
INLINE void fetch_ahead(uintptr_t *ahead, int words) {
    EACH_OF(line, STRIP_PANELS * words) {
        fetch(*ahead);
        *ahead += BLOCK_LINE_BYTES;
    }
}

/* The next strip's scales and zero points. */
typedef struct params_ahead {
    uintptr_t scale, zero_point;
    uintptr_t scale_step, zero_step; /* for each block */
} params_ahead;

INLINE params_ahead start_params_ahead(const block_call *c, const strip *s) {
    const block_plan *p = c->plan;
    const uintptr_t next = (uintptr_t)(s->param + p->blocks * STRIP);
    const uintptr_t scale_size = p->scale_type == FXQ_F32 ? 4 : 2;
    const uintptr_t zero_size = p->zero_type == FXQ_U8 ? 1 : p->zero_type == FXQ_F32 ? 4 : 2;
    const uintptr_t scale = (uintptr_t)c->scales + next * scale_size;
    /* Without zero points, their turn goes to the other line of a block's f32 scales. */
    return c->zero_points ? (params_ahead){scale, (uintptr_t)c->zero_points + next * zero_size,
                                           STRIP * scale_size, STRIP * zero_size}
                          : (params_ahead){scale, scale + BLOCK_LINE_BYTES, STRIP * scale_size,
                                           STRIP * scale_size};
}

INLINE void fetch_params(params_ahead *ahead) {
    fetch(ahead->scale);
    fetch(ahead->zero_point);
    ahead->scale += ahead->scale_step;
    ahead->zero_point += ahead->zero_step;
}

INLINE vf load_halves(const uint16_t *p) {
    typedef uint16_t halves __attribute__((vector_size(sizeof(vf) / 2)));
    halves h;
    memcpy(&h, p, sizeof h);
#if (defined(FXQ_SIMD_AVX2) || defined(FXQ_SIMD_AVX512)) && !defined(FXQ_SIMD_EMULATED)
    vf y;
    __asm__("vcvtph2ps %1, %0" : "=x"(y) : "xm"(h)); /* every processor with AVX2 has it */
    return y;
#elif defined(FXQ_SIMD_NEON)
    return vcvt_f32_f16((float16x4_t)h);
#else
    const vwords bits = __builtin_convertvector(h, vwords);
    const vwords magnitude = (bits & 0x7fff) << 13;
    const vwords unbounded = (vwords)(magnitude >= 0x7c00 << 13) & 0x7f800000;
    return (vf)((vwords)((vf)magnitude * 0x1p112F) | unbounded | (bits & 0x8000) << 16);
#endif
}

/* The strip's scales, or its zero points if those are floats. */
INLINE void load_reals(const void *values, fxq_dtype type, const strip *s, vf *to, int vectors) {
    if (type == FXQ_F32) {
        EACH_OF(v, vectors) {
            to[v] = vf_load((const float *)values + strip_param(s, v), LANES);
        }
    } else {
        EACH_OF(v, vectors) {
            to[v] = load_halves((const uint16_t *)values + strip_param(s, v));
        }
    }
}

INLINE void load_zero_points(const block_call *c, const strip *s, vf *to, int vectors) {
    const int highest = c->plan->weights.bits == 4 ? 15 : UINT8_MAX;
    if (c->zero_points && c->plan->zero_type != FXQ_U8) {
        load_reals(c->zero_points, c->plan->zero_type, s, to, vectors);
        return;
    }
    EACH_OF(v, vectors) {
        to[v] = vf_from(
            c->zero_points
                ? vi_load_codes((const uint8_t *)c->zero_points + strip_param(s, v), LANES) &
                      highest
                : vi_set(highest / 2 + 1));
    }
}

/* What a strip's sums start from: its bias, or zeros. */
void FOR_BASE(start_strip)(const block_call *c, int64_t output, vf sums[STRIP_VECTORS]);
/* Adds the residual to rows of a strip's sums, clamps them and stores them. */
void FOR_BASE(end_strip)(const block_call *c, int64_t row, int64_t output, const vf *sums,
                         int rows);

extern const block_float_kernels FOR_BASE(block_floats);

#endif
