/* Microkernels that fold each line to one value. One body serves every kind, on vectors of bits. */
#ifndef FXQ_KERNELS_LINES_FOLDS_H
#define FXQ_KERNELS_LINES_FOLDS_H

#include "kernels/lines/lines.h"

INLINE vi flip_of(fold_kind kind, uint64_t flip) {
    return kind == FOLD_MAX_U8                        ? (vi)((v8){0} + (uint8_t)flip)
           : kind == FOLD_MAX_S32 || kind == FOLD_MAX ? (vi)((v32){0} + (uint32_t)flip)
           : kind == FOLD_MAX_S64                     ? (vi)((v64){0} + flip)
                                                      : (vi){0};
}

/* Columns. */

/* Each vector has `n` elements. */
INLINE void fold_strip(fold_kind kind, const line_set *s, const char *x, char *y, int vectors,
                       int64_t n) {
    const int64_t size = fold_term_size(kind);
    const vi flip = flip_of(kind, s->flip);
    const char *start = s->resumes ? y : x;
    vi totals[STRIP_VECTORS];
    EACH_OF(v, vectors) {
        totals[v] = load_part(start + (ptrdiff_t)v * VECTOR_BYTES, n, size) ^ flip;
    }
    NOT_UNROLLED
    for (int64_t k = !s->resumes; k < s->length; k++) {
        const char *row = x + k * s->step * size;
        EACH_OF(v, vectors) {
            totals[v] = combine(kind, totals[v],
                                load_part(row + (ptrdiff_t)v * VECTOR_BYTES, n, size) ^ flip);
        }
    }
    EACH_OF(v, vectors) {
        store_part(y + (ptrdiff_t)v * VECTOR_BYTES, totals[v] ^ flip, n, size);
    }
}

/* Only the kinds that pools use get strips of several vectors. Columns that fill no strip are taken
 * from several blocks in turn, which share a mask. */
INLINE void fold_columns(fold_kind kind, const line_set s) {
    enum { BLOCKS_AT_ONCE = 16 };
    const bool has_strips = STRIP_VECTORS > 1 && (kind <= FOLD_MAX || kind == FOLD_MAX_U8);
    const int64_t size = fold_term_size(kind);
    const int64_t lanes = VECTOR_BYTES / size;
    const int64_t stripped = has_strips ? s.width & -(STRIP_VECTORS * lanes) : 0;
    const int64_t most = has_strips ? BLOCKS_AT_ONCE : 1;
    for (int64_t first = 0; first < s.blocks; first += most) {
        const int64_t blocks = has_strips ? min64(s.blocks - first, most) : 1;
        const char *x = (const char *)s.x + first * s.x_block * size;
        char *y = (char *)s.y + first * s.y_block * size;
        for (int64_t b = 0; b < blocks && stripped; b++)
            for (int64_t j = 0; j < stripped; j += STRIP_VECTORS * lanes)
                fold_strip(kind, &s, x + (b * s.x_block + j) * size, y + (b * s.y_block + j) * size,
                           STRIP_VECTORS, lanes);
        EACH_PART(lanes, j, n, s.width - stripped) {
            NOT_UNROLLED
            for (int64_t b = 0; b < blocks; b++)
                fold_strip(kind, &s, x + (b * s.x_block + stripped + j) * size,
                           y + (b * s.y_block + stripped + j) * size, 1, n);
        }
    }
}

INLINE void sum_code_strip(const line_set *s, const char *x, float *y, int64_t count) {
    code_sums narrow = {{0}};
    for (int64_t k = 0; k < s->length; k++)
        add_codes(&narrow, x + k * s->step, count);
    vf sums[4];
    widen_sums(narrow, sums);
    EACH_PART(LANES, j, n, count) {
        v32 before = s->resumes ? (v32)load_floats(y + j, n) : (v32){0};
        store_floats(y + j, (vf)((v32)sums[(uint64_t)j / LANES] + before), n);
    }
}

static void sum_code_columns(const line_set *job) {
    const line_set s = *job;
    for (int64_t b = 0; b < s.blocks; b++) {
        EACH_PART(VECTOR_BYTES, j, n, s.width) {
            sum_code_strip(&s, (const char *)s.x + b * s.x_block + j,
                           (float *)s.y + b * s.y_block + j, n);
        }
    }
}

/* Each level adds to row `first` the rows `gap`, 2 `gap` and so on after it, if there are any. */
#define ADD_ROWS(name, gap, half)                                                     \
    INLINE vf name(vf row, const line_set *s, const float *x, int first, int64_t n) { \
        if (first + (gap) >= s->length)                                               \
            return row;                                                               \
        vf next = load_floats(x + (first + (gap)) * s->step, n);                      \
        return half(row, s, x, first, n) + half(next, s, x, first + (gap), n);        \
    }
#define ONE_ROW(row, s, x, first, n) (row)
ADD_ROWS(add_2_rows, 8, ONE_ROW)
ADD_ROWS(add_4_rows, 4, add_2_rows)
ADD_ROWS(add_8_rows, 2, add_4_rows)
ADD_ROWS(add_16_rows, 1, add_8_rows)

/* Adding zero gives what starting from zero would: no sum is -0. */
static void add_partials(const line_set *job) {
    const line_set s = *job;
    for (int64_t b = 0; b < s.blocks; b++) {
        const float *x = (const float *)s.x + b * s.x_block;
        float *y = (float *)s.y + b * s.y_block;
        EACH_PART(LANES, j, n, s.width) {
            store_floats(y + j, add_16_rows(load_floats(x + j, n), &s, x + j, 0, n) + 0.0F, n);
        }
    }
}

static void divide(const line_set *job, float divisor) {
    const line_set s = *job;
    for (int64_t b = 0; b < s.blocks; b++) {
        float *y = (float *)s.y + b * s.y_block;
        EACH_VECTOR(j, n, s.width,
                    store_floats(y + j, (load_floats(y + j, n) + 0.0F) / divisor, n));
    }
}

/* Rows. An addition waits for the one before, so four vectors of partial results advance together.
 */

enum { PARTS = PARTIAL_SUMS / LANES, ROWS_TOGETHER = 4 / PARTS };

INLINE bool adds(fold_kind kind) {
    return kind == FOLD_SUM || kind == FOLD_SQUARES;
}

INLINE float neutral_of(fold_kind kind) {
    return adds(kind) ? 0 : -INFINITY;
}

INLINE vf combine_floats(fold_kind kind, vf total, vf x) {
    return (vf)combine(kind, (vi)total, (vi)x);
}

INLINE float centre_of(fold_kind kind, const line_set *s, int64_t row) {
    return adds(kind) && s->centres ? s->centres[row * s->centre_step] : 0;
}

INLINE vf terms_at(fold_kind kind, const float *x, float centre, uint64_t flip, int n) {
    vf terms = (vf)((vi)load_floats(x, n) ^ flip_of(kind, flip));
    /* Some processors multiply and add in units of their own, so this leaves the adders to the sum.
     */
    if (kind == FOLD_SUM && LANES > 4)
        terms = vf_fma(vf_set(-1), vf_set(centre), terms);
    else if (adds(kind))
        terms -= centre;
    return vf_first(terms, n, neutral_of(kind));
}

/* Without masked loads, a row's last terms take too much code to repeat for each kind. */
OUT_OF_LINE void pad_terms(fold_kind kind, const float *x, float centre, uint64_t flip, int count,
                           vf *terms) {
    NOT_UNROLLED
    for (int v = 0; v < PARTS; v++) {
        int n = lanes_in(count, v);
        terms[v] = terms_at(kind, x + (n ? v * LANES : 0), centre, flip, n);
    }
}

INLINE void add_terms(fold_kind kind, vf *parts, const float *x, float centre, uint64_t flip,
                      int count) {
    vf padded[PARTS];
    const bool is_padded = LANES == 4 && count < PARTIAL_SUMS;
    if (is_padded)
        pad_terms(kind, x, centre, flip, count, padded);
    EACH_OF(v, PARTS) {
        int n = lanes_in(count, v);
        vf terms = is_padded ? padded[v] : terms_at(kind, x + (n ? v * LANES : 0), centre, flip, n);
        parts[v] = kind == FOLD_SQUARES ? vf_fma(terms, terms, parts[v])
                                        : combine_floats(kind, parts[v], terms);
    }
}

/* What fold_along() gives for a row of up to one vector, but for the sign of a zero sum. */
INLINE vf short_row(fold_kind kind, const line_set *s, int64_t row) {
    vf terms = terms_at(kind, (const float *)s->x + row * s->x_block, centre_of(kind, s, row),
                        s->flip, (int)s->length);
    return kind == FOLD_SQUARES ? terms * terms : terms;
}

/* Leaves a vector for each row. Past the last row, it takes that one again. */
INLINE void fold_along(fold_kind kind, const line_set *s, int64_t first, vf *folded) {
    const float *x[ROWS_TOGETHER];
    float centres[ROWS_TOGETHER];
    vf parts[ROWS_TOGETHER][PARTS];
    EACH_OF(r, ROWS_TOGETHER) {
        int64_t row = min64(first + r, s->blocks - 1);
        x[r] = (const float *)s->x + row * s->x_block;
        centres[r] = centre_of(kind, s, row);
        EACH_OF(v, PARTS) {
            parts[r][v] = vf_set(neutral_of(kind));
        }
    }
    EACH_BLOCK(PARTIAL_SUMS, i, n, s->length, {
        EACH_OF(r, ROWS_TOGETHER) {
            add_terms(kind, parts[r], x[r] + i, centres[r], s->flip, n);
}
});
EACH_OF(r, ROWS_TOGETHER) {
    UNROLLED
    for (int half = PARTS / 2; half > 0; half /= 2)
        EACH_OF(v, half) {
            parts[r][v] = combine_floats(kind, parts[r][v], parts[r][v + half]);
        }
    folded[r] = parts[r][0];
}
}

/* Folds each of LANES vectors by halves. Zipping two lets one operation serve both, and leaves the
 * results in order. */
INLINE vf fold_across(fold_kind kind, const vf *vectors) {
    vf x[LANES];
    EACH_OF(i, LANES) {
        x[i] = vectors[i];
    }
    UNROLLED
    for (int half = LANES / 2; half > 0; half /= 2) {
        EACH_OF(i, half) {
            vf zipped[2];
            vf_zip(zipped, x[i], x[i + half]);
            x[i] = combine_floats(kind, zipped[0], zipped[1]);
        }
    }
    return x[0];
}

OUT_OF_LINE vf sums_across(const vf *x) {
    return fold_across(FOLD_SUM, x) + 0.0F;
}

OUT_OF_LINE vf maxima_across(const vf *x) {
    return fold_across(FOLD_MAX, x);
}

INLINE void fold_float_rows(fold_kind kind, const line_set s) {
    vf folded[LANES];
    for (int64_t first = 0; first < s.blocks; first += LANES) {
        int rows = (int)min64(s.blocks - first, LANES);
        const int short_rows = LANES > 4 && s.length <= LANES ? rows : 0;
        int done = 0;
        NOT_UNROLLED
        for (; done < short_rows; done++)
            folded[done] = short_row(kind, &s, first + done);
        NOT_UNROLLED
        for (; done < rows; done += ROWS_TOGETHER)
            fold_along(kind, &s, first + done, folded + done);
        NOT_UNROLLED
        for (; done < LANES; done++)
            folded[done] = folded[0];
        vf results = adds(kind) ? sums_across(folded) : maxima_across(folded);
        store_floats((float *)s.y + first, (vf)((vi)results ^ flip_of(kind, s.flip)), rows);
    }
}

/* Integers may be taken in any order, which is left to the compiler's vectorizer. */
#define INTEGER_ROWS(name, type, start, formula)               \
    static void name(const line_set *job) {                    \
        const line_set s = *job;                               \
        const type flip = (type)s.flip;                        \
        for (int64_t b = 0; b < s.blocks; b++) {               \
            const type *x = (const type *)s.x + b * s.x_block; \
            type total = (start);                              \
            NOT_UNROLLED                                       \
            for (int64_t k = 0; k < s.length; k++) {           \
                type term = (type)(x[k] ^ flip);               \
                total = (formula);                             \
            }                                                  \
            ((type *)s.y)[b] = (type)(total ^ flip);           \
        }                                                      \
    }

INTEGER_ROWS(sum_s32_rows, uint32_t, 0, total + term)
INTEGER_ROWS(sum_s64_rows, uint64_t, 0, total + term)
INTEGER_ROWS(max_u8_rows, uint8_t, 0, term > total ? term : total)
INTEGER_ROWS(max_s32_rows, int32_t, INT32_MIN, term > total ? term : total)
INTEGER_ROWS(max_s64_rows, int64_t, INT64_MIN, term > total ? term : total)

static void sum_code_rows(const line_set *job) {
    const line_set s = *job;
    for (int64_t b = 0; b < s.blocks; b++) {
        const uint8_t *x = (const uint8_t *)s.x + b * s.x_block;
        union {
            v32 all;
            uint32_t each[LANES];
        } sums = {{0}};
        EACH_BLOCK(VECTOR_BYTES, i, n, s.length, {
            v16 codes = (v16)load_part(x + i, n, 1);
            v32 pairs = (v32)((codes & UINT8_MAX) + (codes >> 8));
            sums.all += (pairs & UINT16_MAX) + (pairs >> 16);
        });
        uint32_t total = 0;
        NOT_UNROLLED
        for (int l = 0; l < LANES; l++)
            total += sums.each[l];
        ((uint32_t *)s.y)[b] = total;
    }
}

#define FOR_KIND(name, body, kind)        \
    static void name(const line_set *s) { \
        body(kind, *s);                   \
    }

FOR_KIND(sum_rows, fold_float_rows, FOLD_SUM)
FOR_KIND(max_rows, fold_float_rows, FOLD_MAX)
FOR_KIND(peak_rows, fold_float_rows, FOLD_PEAK)
FOR_KIND(square_rows, fold_float_rows, FOLD_SQUARES)
FOR_KIND(sum_columns, fold_columns, FOLD_SUM)
FOR_KIND(max_columns, fold_columns, FOLD_MAX)
FOR_KIND(sum_s32_columns, fold_columns, FOLD_SUM_S32)
FOR_KIND(sum_s64_columns, fold_columns, FOLD_SUM_S64)
FOR_KIND(max_u8_columns, fold_columns, FOLD_MAX_U8)
FOR_KIND(max_s32_columns, fold_columns, FOLD_MAX_S32)
FOR_KIND(max_s64_columns, fold_columns, FOLD_MAX_S64)

#endif
