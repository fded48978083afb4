/* The microkernels of reduce.h. One body serves every kind, on vectors of raw bits. */
#include "kernels/reduce.h"

#include "kernels/lines/lines.h"

/* C has no maximum of vectors, but compilers make one instruction of this loop. */
#define LANEWISE_MAX(type, a, b)                                       \
    __extension__({                                                    \
        union {                                                        \
            vi all;                                                    \
            type each[VECTOR_BYTES / sizeof(type)];                    \
        } p = {a}, q = {b};                                            \
        NOT_UNROLLED                                                   \
        for (size_t l = 0; l < COUNT_OF(p.each); l++)                  \
            p.each[l] = p.each[l] > q.each[l] ? p.each[l] : q.each[l]; \
        p.all;                                                         \
    })

/* The maximum of floats keeps a NaN in `total`, and turns one in `x` into all ones. It is negative
 * only if all terms are, which settles the sign of a zero. */
INLINE vi combine(fold_kind kind, vi total, vi x) {
    const vf term = (vf)x;
    switch (kind) {
    case FOLD_MAX:
        return ((vi)vf_max(term, (vf)total) & (x | INT32_MAX)) | vf_is_nan(term);
    case FOLD_PEAK:
        return (vi)vf_max(term, (vf)total);
    case FOLD_SUM_S32:
        return (vi)((v32)total + (v32)x);
    case FOLD_SUM_S64:
        return (vi)((v64)total + (v64)x);
    case FOLD_MAX_U8:
        return (vi)vb_max((vb)total, (vb)x);
    case FOLD_MAX_S32:
        return LANEWISE_MAX(int32_t, total, x);
    case FOLD_MAX_S64:
        return LANEWISE_MAX(int64_t, total, x);
    default:
        return (vi)((vf)total + term);
    }
}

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

/* Only the kinds that pools use get strips of several vectors. */
INLINE void fold_columns(fold_kind kind, const line_set s) {
    const bool has_strips = STRIP_VECTORS > 1 && (kind <= FOLD_MAX || kind == FOLD_MAX_U8);
    const int64_t size = fold_term_size(kind);
    const int64_t lanes = VECTOR_BYTES / size;
    const int64_t stripped = has_strips ? s.width & -(STRIP_VECTORS * lanes) : 0;
    for (int64_t b = 0; b < s.blocks; b++) {
        const char *x = (const char *)s.x + b * s.x_block * size;
        char *y = (char *)s.y + b * s.y_block * size;
        for (int64_t j = 0; j < stripped; j += STRIP_VECTORS * lanes)
            fold_strip(kind, &s, x + j * size, y + j * size, STRIP_VECTORS, lanes);
        EACH_PART(lanes, j, n, s.width - stripped) {
            fold_strip(kind, &s, x + (stripped + j) * size, y + (stripped + j) * size, 1, n);
        }
    }
}

/* Adds pairs of codes as 16-bit words, and their high bytes apart, which needs no shuffle. */
INLINE void sum_code_strip(const line_set *s, const char *x, float *y, int64_t count) {
    v16 pairs = {0};
    v16 odd = {0};
    for (int64_t k = 0; k < s->length; k++) {
        v16 codes = (v16)load_part(x + k * s->step, count, 1);
        pairs += codes;
        odd += codes >> 8;
    }
    v16 even = pairs - (odd << 8);
    vf halves[2][2];
    vf_zip(halves[0], (vf)((v32)even & 0xffff), (vf)((v32)even >> 16));
    vf_zip(halves[1], (vf)((v32)odd & 0xffff), (vf)((v32)odd >> 16));
    vf sums[4];
    vf_zip(&sums[0], halves[0][0], halves[1][0]);
    vf_zip(&sums[2], halves[0][1], halves[1][1]);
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
    return vf_first(adds(kind) ? terms - centre : terms, n, neutral_of(kind));
}

INLINE void add_terms(fold_kind kind, vf *parts, const float *x, float centre, uint64_t flip,
                      int count) {
    EACH_OF(v, PARTS) {
        int n = lanes_in(count, v);
        vf terms = terms_at(kind, x + (n ? v * LANES : 0), centre, flip, n);
        parts[v] = kind == FOLD_SQUARES ? vf_fma(terms, terms, parts[v])
                                        : combine_floats(kind, parts[v], terms);
    }
}

/* What fold_along() gives for a row of under one vector, but for the sign of a zero sum. */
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

static __attribute__((noinline)) vf sums_across(const vf *x) {
    return fold_across(FOLD_SUM, x) + 0.0F;
}

static __attribute__((noinline)) vf maxima_across(const vf *x) {
    return fold_across(FOLD_MAX, x);
}

INLINE void fold_float_rows(fold_kind kind, const line_set s) {
    vf folded[LANES];
    for (int64_t first = 0; first < s.blocks; first += LANES) {
        int rows = (int)min64(s.blocks - first, LANES);
        const int short_rows = s.length < LANES ? rows : 0;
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

/* Scans. */

typedef VECTOR_OF(double) vd;
typedef double widened __attribute__((vector_size(2 * sizeof(vf))));

INLINE vf narrow(vd low, vd high) {
    typedef float half __attribute__((vector_size(sizeof(vf) / 2)));
    half halves[] = {__builtin_convertvector(low, half), __builtin_convertvector(high, half)};
#if defined(FXQ_SIMD_AVX512) && !defined(FXQ_SIMD_EMULATED)
    return _mm512_insertf32x8(_mm512_castps256_ps512(halves[0]), halves[1], 1);
#elif defined(FXQ_SIMD_AVX2)
    return _mm256_set_m128(halves[1], halves[0]);
#else
    return (vf)vi_load(halves);
#endif
}

INLINE void scan_floats(bool multiplies, const line_set s, double *totals) {
    EACH_PART(LANES, j, n, s.width) {
        vd low = (vd)vi_load(totals + j);
        vd high = (vd)vi_load(totals + j + LANES / 2);
        for (int64_t k = 0; k < s.length; k++) {
            union {
                widened all;
                vd halves[2];
            } x = {__builtin_convertvector(load_floats((const float *)s.x + k * s.step + j, n),
                                           widened)};
            low = multiplies ? low * x.halves[0] : low + x.halves[0];
            high = multiplies ? high * x.halves[1] : high + x.halves[1];
            store_floats((float *)s.y + k * s.y_step + j, narrow(low, high), n);
        }
        memcpy(totals + j, &low, sizeof low);
        memcpy(totals + j + LANES / 2, &high, sizeof high);
    }
}

INLINE void scan_integers(fold_kind kind, const line_set s, char *totals) {
    const int64_t size = fold_term_size(kind);
    EACH_PART(VECTOR_BYTES / size, j, n, s.width) {
        vi total = vi_load(totals + j * size);
        for (int64_t k = 0; k < s.length; k++) {
            total = combine(kind, total,
                            load_part((const char *)s.x + (k * s.step + j) * size, n, size));
            store_part((char *)s.y + (k * s.y_step + j) * size, total, n, size);
        }
        memcpy(totals + j * size, &total, sizeof total);
    }
}

#define SCAN(name, body, variant)                       \
    static void name(const line_set *s, void *totals) { \
        body(variant, *s, totals);                      \
    }

SCAN(scan_sums, scan_floats, false)
SCAN(scan_products, scan_floats, true)
SCAN(scan_s32_sums, scan_integers, FOLD_SUM_S32)
SCAN(scan_s64_sums, scan_integers, FOLD_SUM_S64)

/* Searches. */

/* A bit for each of the first `n` lanes in which a comparison holds. */
INLINE uint32_t lane_bits(vi mask, int64_t n) {
#if defined(FXQ_SIMD_AVX512)
    uint32_t bits = _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
#elif defined(FXQ_SIMD_AVX2)
    uint32_t bits = (uint32_t)_mm256_movemask_ps((vf)mask);
#else
    uint32_t bits = (uint32_t)((mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8));
#endif
    return bits & ((1U << n) - 1);
}

INLINE int64_t find_centre(const float *x, float centre, int64_t length, bool last) {
    int64_t found = 0;
    EACH_VECTOR(i, n, length, {
        vf value = load_floats(x + i, n);
        uint32_t bits = lane_bits((value == centre) | vf_is_nan(value), n);
        if (bits && !last)
            return i + __builtin_ctz(bits);
        found = bits ? i + 31 - __builtin_clz(bits) : found;
    });
    return found;
}

static void find_centres(const line_set *job, bool last) {
    const line_set s = *job;
    for (int64_t b = 0; b < s.blocks; b++)
        ((int64_t *)s.y)[b] =
            find_centre((const float *)s.x + b * s.x_block, s.centres[b], s.length, last);
}

/* The last extreme is the first from the far end. */
INLINE void find_in_strip(const line_set *s, extreme_search search, const float *x, int64_t *y,
                          int vectors, int64_t n) {
    const vi sign = vi_set(search.smallest ? INT32_MIN : 0);
    const int32_t direction = search.last ? -1 : 1;
    int32_t k = search.last ? (int32_t)s->length - 1 : 0;
    vf best[STRIP_VECTORS];
    vi positions[STRIP_VECTORS];
    EACH_OF(v, vectors) {
        best[v] = vf_set(-INFINITY);
        positions[v] = vi_set(k);
    }
    NOT_UNROLLED
    for (int64_t left = s->length; left > 0; left--, k += direction) {
        EACH_OF(v, vectors) {
            vf value = (vf)((vi)load_floats(x + k * s->step + (ptrdiff_t)v * LANES, n) ^ sign);
            vi stays = (value <= best[v]) | vf_is_nan(best[v]);
            best[v] = (vf)vi_select(stays, (vi)best[v], (vi)value);
            positions[v] = vi_select(stays, positions[v], vi_set(k));
        }
    }
    EACH_OF(v, vectors) {
        store_positions(y + (ptrdiff_t)v * LANES, positions[v], n);
    }
}

static void find_column_extremes(const line_set *job, extreme_search search) {
    enum { STRIP = STRIP_VECTORS * LANES };
    const line_set s = *job;
    for (int64_t b = 0; b < s.blocks; b++) {
        const float *x = (const float *)s.x + b * s.x_block;
        int64_t *y = (int64_t *)s.y + b * s.y_block;
        int64_t j = 0;
        for (; STRIP_VECTORS > 1 && j + STRIP <= s.width; j += STRIP)
            find_in_strip(&s, search, x + j, y + j, STRIP_VECTORS, LANES);
        NOT_UNROLLED
        for (; j < s.width; j += LANES)
            find_in_strip(&s, search, x + j, y + j, 1, min64(s.width - j, LANES));
    }
}

static uint64_t above(const float *x, int count, float sign, float limit) {
    uint64_t bits = 0;
    EACH_VECTOR(i, n, count,
                bits |= (uint64_t)lane_bits(~(load_floats(x + i, n) * sign <= limit), n) << i);
    return bits;
}

/* Rises with the value, from above INT32_MIN to below INT32_MAX. Zeros are equal, and so are NaNs.
 */
INLINE vi order_of(vf x) {
    vi bits = (vi)(x + 0.0F);
    return vi_select(vf_is_nan(x), vi_set(INT32_MAX - 1), bits ^ ((bits >> 31) & INT32_MAX));
}

/* Each lane keeps a sorted list, and takes an element by moving the worse ones down. */
static void rank_columns(const line_set *job, bool smallest, int64_t count) {
    const line_set s = *job;
    EACH_PART(LANES, j, n, s.width) {
        vi keys[MOST_RANKED];
        vi positions[MOST_RANKED];
        NOT_UNROLLED
        for (int64_t i = 0; i < count; i++)
            keys[i] = positions[i] = vi_set(INT32_MIN);
        for (int32_t k = 0; k < s.length; k++) {
            const vi key =
                order_of(load_floats((const float *)s.x + k * s.step + j, n)) ^ -(int32_t)smallest;
            if (!lane_bits(key > keys[count - 1], n))
                continue;
            vi moved_key = key;
            vi moved_position = vi_set(k);
            NOT_UNROLLED
            for (int64_t i = 0; i < count; i++) {
                const vi old_key = keys[i];
                const vi old_position = positions[i];
                const vi beaten = key > old_key;
                keys[i] = vi_select(beaten, moved_key, old_key);
                positions[i] = vi_select(beaten, moved_position, old_position);
                moved_key = vi_select(beaten, old_key, moved_key);
                moved_position = vi_select(beaten, old_position, moved_position);
            }
        }
        NOT_UNROLLED
        for (int64_t i = 0; i < count; i++)
            store_part((int32_t *)s.y + i * s.y_step + j, positions[i], n, sizeof(int32_t));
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

const reduce_kernels FOR_ISA(reductions) = {
    .rows = {sum_rows, max_rows, sum_s32_rows, sum_s64_rows, sum_code_rows, max_u8_rows,
             max_s32_rows, max_s64_rows, peak_rows, square_rows},
    .columns = {sum_columns, max_columns, sum_s32_columns, sum_s64_columns, sum_code_columns,
                max_u8_columns, max_s32_columns, max_s64_columns},
    .add_partials = add_partials,
    .divide = divide,
    .scan = {scan_sums, scan_products, scan_s32_sums, scan_s64_sums},
    .find_centres = find_centres,
    .find_column_extremes = find_column_extremes,
    .above = above,
    .rank_columns = rank_columns,
};
