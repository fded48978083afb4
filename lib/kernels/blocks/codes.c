/* Integer products of rounded rows and block weights. microkernels.h has the overview. Here the
 * weights are the unsigned side of each product. A *step* is eight inputs. */
#include "kernels/blocks/strip.h"

enum { ROWS = LANES == 16 ? 6 : STRIP_PANELS ? 4 : 2 };

#if defined(FXQ_SIMD_PAIRED)

#if defined(FXQ_SIMD_AVX512)
#define WITH_SIGN_OF(x, w) _mm512_mask_sub_epi8((x), _mm512_movepi8_mask(w), (vb){0}, (x))
#else
#define WITH_SIGN_OF(x, w) _mm256_sign_epi8((x), (w))
#endif

enum { BYTE_OFFSET = 128, WIDTHS_DIFFER = true };

/* vpmaddubsw adds two products in 16 bits, and saturates. With 4-bit codes, two such sums still
 * fit. 8-bit codes are made signed, and pass their signs to the input. */
INLINE vi add_step(vi sum, const vwords w[2], const vi x[2], int bits) {
    vb pairs[2];
    EACH_OF(i, 2) {
        const vb centred = (vb)(w[i] ^ 0x80808080);
        pairs[i] = bits == 4 ? INTRINSIC(maddubs_epi16)((vb)w[i], (vb)x[i])
                             : INTRINSIC(maddubs_epi16)(INTRINSIC(abs_epi8)(centred),
                                                        WITH_SIGN_OF((vb)x[i], centred));
    }
    const vi ones = vi_set(0x10001);
    return bits == 4 ? vi_dot_pairs(sum, ones, (vi)INTRINSIC(add_epi16)(pairs[0], pairs[1]))
                     : vi_dot_pairs(vi_dot_pairs(sum, ones, (vi)pairs[0]), ones, (vi)pairs[1]);
}

#else

enum { BYTE_OFFSET = CODE_OFFSET, WIDTHS_DIFFER = CODE_OFFSET != 0 };

INLINE vi add_step(vi sum, const vwords w[2], const vi x[2], int bits) {
    EACH_OF(i, 2) {
        /* 4-bit codes fit a signed byte as they are, so this cancels what dot_codes() takes off. */
        const vwords codes = bits == 4 ? w[i] ^ (uint32_t)CODE_OFFSET * 0x01010101 : w[i];
        sum = vi_dot(sum, dot_codes((vi)codes), dot_weights(&x[i]));
    }
    return sum;
}

#endif

INLINE void load_inputs(vi x[2], const uint8_t *codes) {
    EACH_OF(i, 2) {
        int32_t word = 0;
        memcpy(&word, codes + (ptrdiff_t)i * BLOCK_WORD_BYTES, sizeof word);
        x[i] = vi_set(word);
    }
}

INLINE void load_weights(vwords w[2], const strip *s, int v, int bits) {
    EACH_OF(i, 2) {
        w[i] = bits == 8 ? strip_word(s, v, i) : strip_word(s, v, 0) >> 4 * i & 0x0f0f0f0f;
    }
}

static const float factors[SCALE_FACTORS] = {1, 1.25F, 1.5F, 1.75F};

/* In an unpacked segment, the vectors that come before the zero points, and before the codes. */
enum {
    SCALE_VECTORS = SCALE_FACTORS * STRIP_VECTORS,
    PARAM_VECTORS = SCALE_VECTORS + STRIP_VECTORS
};

INLINE const segment *segment_at(const uint8_t *rounded, int64_t offset) {
    return (const segment *)(rounded + offset);
}

/* A segment's sum, times its unit. */
INLINE vf sum_in_units(const segment *head, vi sum) {
    return (vf)sum - head->base;
}

INLINE vf less_zero_points(const segment *head, vf sum, vf zero) {
    return vf_fma(zero, vf_set(head->negated_total), sum);
}

/* Adds the steps of one segment. */
INLINE void add_stored(vi *sums, strip *s, uintptr_t *ahead, const uint8_t *codes,
                       const uint8_t *end, int bits) {
    do {
        vi x[2];
        fetch_ahead(ahead, bits / 4);
        load_inputs(x, codes);
        EACH_OF(v, STRIP_VECTORS) {
            vwords w[2];
            load_weights(w, s, v, bits);
            sums[v] = add_step(sums[v], w, x, bits);
        }
        s->codes += (ptrdiff_t)BLOCK_LINE_BYTES * (bits / 4);
        codes += BLOCK_COLUMN_STEP;
        FORGET(s->codes);
        FORGET(*ahead);
    } while (codes != end);
}

static void multiply_row(const block_call *c, const uint8_t *rounded, int64_t row, int64_t output) {
    const block_plan *p = c->plan;
    vf results[STRIP_VECTORS];
    FOR_BASE(start_strip)(c, output, results);
    vf totals[STRIP_VECTORS];
    memcpy(totals, results, sizeof totals);
    const uint8_t *const row_end = rounded + p->rounded_bytes;
    const int bits = (int)p->weights.bits;
    strip s = strip_at(c, output);
    uintptr_t ahead = start_ahead(c, &s);
    params_ahead params = start_params_ahead(c, &s);
    for (int64_t left = p->segments_per_block; rounded != row_end;) {
        const segment *head = segment_at(rounded, 0);
        const uint8_t *codes = rounded + sizeof *head;
        rounded = codes + min64(p->x_block, row_end - codes);
        vi sums[STRIP_VECTORS];
        EACH_OF(v, STRIP_VECTORS) {
            sums[v] = vi_set((int32_t)head->start);
        }
        if (bits == 4)
            add_stored(sums, &s, &ahead, codes, rounded, 4);
        else
            add_stored(sums, &s, &ahead, codes, rounded, 8);
        vf reals[STRIP_VECTORS];
        vf loaded[STRIP_VECTORS];
        if (c->zero_points)
            load_zero_points(c, &s, loaded, STRIP_VECTORS);
        EACH_OF(v, STRIP_VECTORS) {
            reals[v] = sum_in_units(head, sums[v]);
            if (c->zero_points)
                reals[v] = less_zero_points(head, reals[v], loaded[v]);
        }
        load_reals(c->scales, p->scale_type, &s, loaded, STRIP_VECTORS);
        EACH_OF(v, STRIP_VECTORS) {
            totals[v] =
                vf_fma(reals[v], loaded[v] * factors[head->factor / sizeof loaded], totals[v]);
        }
        if (--left == 0) {
            left = p->segments_per_block;
            s.param += BLOCK_PANEL_ROWS;
            fetch_params(&params);
        }
    }
    memcpy(results, totals, sizeof totals);
    FOR_BASE(end_strip)(c, row, output, results, 1);
}

static void unpack(const block_call *c, int64_t output, void *unpacked) {
    const block_plan *p = c->plan;
    const int64_t columns = round_up(p->weights.columns, BLOCK_COLUMN_STEP);
    vf *to = unpacked;
    strip s = strip_at(c, output);
    quads q = start_quads((int)p->weights.bits);
    params_ahead params = start_params_ahead(c, &s);
    for (int64_t k = 0, left = p->segments_per_block; k < columns;) {
        vwords raise[STRIP_VECTORS] = {{0}};
        load_reals(c->scales, p->scale_type, &s, to, STRIP_VECTORS);
        load_zero_points(c, &s, to + SCALE_VECTORS, STRIP_VECTORS);
        EACH_OF(v, STRIP_VECTORS) {
            for (int i = 1; i < SCALE_FACTORS; i++)
                to[i * STRIP_VECTORS + v] = to[v] * factors[i];
            if (p->folds_zeros)
                raise[v] = (vwords)vi_round(FOLDED_ZERO_CODE - to[SCALE_VECTORS + v]) * 0x01010101;
        }
        to += PARAM_VECTORS;
        for (int64_t end = min64(k + p->x_block, columns); k < end; k += BLOCK_WORD_BYTES) {
            EACH_OF(v, STRIP_VECTORS) {
                *to++ = (vf)(quad_at(&s, &q, v) + raise[v]);
            }
            next_quad(&s, &q);
        }
        if (--left == 0) {
            left = p->segments_per_block;
            s.param += BLOCK_PANEL_ROWS;
            fetch_params(&params);
        }
    }
}

typedef struct tile_sums {
    vi at[ROWS][STRIP_VECTORS];
} tile_sums;

/* `params` are an unpacked segment's scales, and then its zero points. */
INLINE void add_segment(vf totals[ROWS][STRIP_VECTORS], const tile_sums *sums,
                        const uint8_t *const *rows, int64_t at, const vf *params, bool with_zeros) {
    EACH_OF(r, ROWS) {
        const vf *scales = (const vf *)((const char *)params + segment_at(rows[r], at)->factor);
        EACH_OF(v, STRIP_VECTORS) {
            vf sum = sum_in_units(segment_at(rows[r], at), sums->at[r][v]);
            if (with_zeros)
                sum = less_zero_points(segment_at(rows[r], at), sum, params[SCALE_VECTORS + v]);
            totals[r][v] = vf_fma(sum, scales[v], totals[r][v]);
        }
    }
}

/* The tiles share the fetching of the next strip's codes: so many lines with each segment. */
typedef struct codes_ahead {
    uintptr_t next;
    int64_t lines;
} codes_ahead;

/* Adds the steps from `at` to `end` in the rows, and returns the weights that follow. `bits` are
 * those of the stored codes. */
INLINE const vwords *add_unpacked(tile_sums *sums, const uint8_t *const *rows, int64_t at,
                                  int64_t end, const vwords *weights, int bits) {
    do {
        EACH_OF(r, ROWS) {
            vi x[2];
            load_inputs(x, rows[r] + at);
            EACH_OF(v, STRIP_VECTORS) {
                const vwords w[] = {weights[v], weights[STRIP_VECTORS + v]};
                sums->at[r][v] = add_step(sums->at[r][v], w, x, bits);
            }
        }
        weights += (ptrdiff_t)2 * STRIP_VECTORS;
        at += BLOCK_COLUMN_STEP;
        FORGET(weights);
    } while (at != end);
    return weights;
}

INLINE void multiply_tile(const block_plan *p, const uint8_t *rounded, const vwords *weights,
                          vf totals[ROWS][STRIP_VECTORS], codes_ahead ahead) {
    const int64_t row_end = p->rounded_bytes;
    const int64_t block = p->x_block;
    const bool has_zeros = p->has_zero_points && !p->folds_zeros;
    const uint8_t *rows[ROWS];
    EACH_OF(r, ROWS) {
        rows[r] = rounded + r * p->rounded_step;
    }
    int64_t at = 0;
    do {
        int64_t head = at;
        const vf *params = (const vf *)weights;
        at += (int64_t)sizeof(segment);
        weights += PARAM_VECTORS;
        const int64_t end = min64(at + block, row_end);
        NOT_UNROLLED
        for (int64_t i = ahead.lines; i > 0; i--, ahead.next += BLOCK_LINE_BYTES)
            fetch(ahead.next);
        tile_sums sums;
        EACH_OF(r, ROWS) {
            EACH_OF(v, STRIP_VECTORS) {
                sums.at[r][v] = vi_set((int32_t)segment_at(rows[r], head)->start);
            }
        }
        weights = WIDTHS_DIFFER && p->weights.bits == 4
                      ? add_unpacked(&sums, rows, at, end, weights, 4)
                      : add_unpacked(&sums, rows, at, end, weights, 8);
        at = end;
        EACH_OF(r, ROWS) {
            EACH_OF(v, STRIP_VECTORS) {
                HOLD_IN_REGISTER(sums.at[r][v]);
            }
        }
        FORGET(head);
        if (has_zeros)
            add_segment(totals, &sums, rows, head, params, true);
        else
            add_segment(totals, &sums, rows, head, params, false);
    } while (at != row_end);
}

static void multiply_tiles(const block_call *c, const uint8_t *rounded, int64_t first_row,
                           int64_t end_row, int64_t output, const void *unpacked) {
    const block_plan *p = c->plan;
    vf start[STRIP_VECTORS];
    FOR_BASE(start_strip)(c, output, start);
    const int64_t lines = STRIP_PANELS * p->words;
    const uintptr_t next_strip =
        (uintptr_t)strip_at(c, output).codes + (uintptr_t)lines * BLOCK_LINE_BYTES;
    codes_ahead ahead = {next_strip,
                         ceil_div(lines, p->segments * ceil_div(end_row - first_row, ROWS))};
    for (int64_t row = first_row; row < end_row; row += ROWS, rounded += ROWS * p->rounded_step) {
        const int rows = (int)min64(ROWS, end_row - row);
        NOT_UNROLLED
        for (int r = 0; r < rows; r++)
            for (int i = 0; i < STRIP; i += BLOCK_PANEL_ROWS)
                __builtin_prefetch(c->out + (row + r) * p->weights.rows +
                                       min64(output + i, p->weights.rows - 1),
                                   1);
        vf totals[ROWS][STRIP_VECTORS];
        vf stored[ROWS][STRIP_VECTORS];
        EACH_OF(r, ROWS) {
            EACH_OF(v, STRIP_VECTORS) {
                totals[r][v] = start[v];
            }
        }
        multiply_tile(p, rounded, unpacked, totals, ahead);
        ahead.next += (uintptr_t)(ahead.lines * p->segments) * BLOCK_LINE_BYTES;
        if (ahead.next >= next_strip + (uintptr_t)lines * BLOCK_LINE_BYTES)
            ahead.lines = 0;
        EACH_OF(r, ROWS) {
            EACH_OF(v, STRIP_VECTORS) {
                stored[r][v] = totals[r][v];
            }
        }
        FOR_BASE(end_strip)(c, row, output, stored[0], rows);
    }
}

const block_code_kernels FOR_ISA(block_codes) = {
    &FOR_BASE(block_floats), ROWS, BYTE_OFFSET, multiply_row, unpack, multiply_tiles};
