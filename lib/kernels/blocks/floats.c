/* The floats around block weights: rounding the input, products with an input that stays in floats,
 * and the epilogue. microkernels.h has the overview. */
#include "kernels/blocks/strip.h"

void FOR_ISA(start_strip)(const block_call *c, int64_t output, vf sums[STRIP_VECTORS]) {
    memset(sums, 0, STRIP * sizeof(float));
    if (c->bias)
        memcpy(sums, c->bias + output,
               (size_t)min64(STRIP, c->plan->weights.rows - output) * sizeof(float));
}

INLINE void end_rows(const block_call *c, int64_t at, const vf *sums, int rows, int count) {
    const float min = c->plan->min;
    const float max = c->plan->max;
    const int64_t step = c->plan->weights.rows;
    const float *residual = c->residual;
    float *out = c->out;
    NOT_UNROLLED
    for (int r = 0; r < rows; r++, at += step, sums += STRIP_VECTORS)
        EACH_VECTOR(i, n, count, {
            vf y = residual ? sums[i / LANES] + vf_load(residual + at + i, n) : sums[i / LANES];
            vf_store(out + at + i, vf_clamp(y, min, max), n);
        });
}

void FOR_ISA(end_strip)(const block_call *c, int64_t row, int64_t output, const vf *sums,
                        int rows) {
    const int64_t outputs = c->plan->weights.rows;
    if (output + STRIP <= outputs)
        end_rows(c, row * outputs + output, sums, rows, STRIP);
    else
        end_rows(c, row * outputs + output, sums, rows, (int)(outputs - output));
}

/* Rounding, as round_block() defines it. The vector code takes segments in pieces of 16. */

enum { PIECE = 16, PIECE_VECTORS = PIECE / LANES };

/* Lane `i` of the result is the greatest lane of x[i], or the sum of its lanes. */
INLINE vf fold_each(const vf parts[LANES], bool greatest) {
    vf x[LANES];
    memcpy(x, parts, sizeof x);
    UNROLLED
    for (int count = LANES / 2; count > 0; count /= 2) {
        EACH_OF(i, count) {
            vf halves[2];
            vf_zip(halves, x[i], x[i + count]);
            x[i] = greatest ? vf_max(halves[0], halves[1]) : halves[0] + halves[1];
        }
    }
    return x[0];
}

/* As floats, these are finite and in the order of the bits that round_block() shifts. */
INLINE vf sizes_of(const float *x, int64_t count) {
    vf greatest = {0};
    NOT_UNROLLED
    for (const float *end = x + count; x != end; x += PIECE) {
        EACH_OF(v, PIECE_VECTORS) {
            vwords magnitude = (vwords)vf_abs(vf_load(x + (ptrdiff_t)v * LANES, LANES));
            greatest = vf_max(greatest, (vf)((magnitude + ROUNDING_MARGIN) >> 1));
        }
    }
    return greatest;
}

/* Returns the codes, added up in each lane. */
INLINE vf round_pieces(const float *x, int64_t count, float reciprocal, uint8_t *y) {
    vwords total = {0};
    NOT_UNROLLED
    for (const float *end = x + count; x != end; x += PIECE, y += PIECE) {
        vi codes[4] = {{0}};
        EACH_OF(v, PIECE_VECTORS) {
            codes[v] = vi_round(vf_load(x + (ptrdiff_t)v * LANES, LANES) * reciprocal);
            total += (vwords)codes[v];
        }
        typedef uint8_t piece_bytes __attribute__((vector_size(PIECE)));
        piece_bytes bytes;
#if defined(FXQ_SIMD_AVX512)
        bytes = __builtin_convertvector(codes[0], piece_bytes);
#else
        const vb raised = vi_pack_codes(codes, 128);
        memcpy(&bytes, &raised, sizeof bytes);
        bytes ^= 128;
#endif
        memcpy(y, &bytes, sizeof bytes);
    }
    return vf_from((vi)total);
}

/* The members of LANES segments. */
typedef struct segment_lanes {
    uint32_t start[LANES], factor[LANES];
    float base[LANES], negated_total[LANES];
} segment_lanes;

/* `totals` are those of the codes. */
INLINE void describe_segments(segment_lanes *to, vwords ranks, vf totals, int32_t zero_code) {
    const vwords fields = ranks / SCALE_FACTORS;
    const vwords factor = ranks % SCALE_FACTORS * (uint32_t)(STRIP * sizeof(float));
    const vwords base = (fields + 23) << 23 | 1 << 22;
    const vwords start = base - (vwords)vi_round(totals) * (uint32_t)zero_code;
    const vwords is_nan = (vwords)(ranks > GREATEST_SCALE_RANK);
    memcpy(to->factor, &factor, sizeof factor);
    memcpy(to->start, &start, sizeof start);
    vf_store(to->base, (vf)((base & ~is_nan) | ((vwords)vf_set(NAN) & is_nan)), LANES);
    vf_store(to->negated_total, (vf)((vwords)((0 - totals) * (vf)(fields << 23)) & ~is_nan), LANES);
}

/* Rounds up to LANES segments of `length` floats each. They are written `step` bytes apart. */
INLINE void round_segments(const float *x, int count, int64_t length, int32_t zero_code,
                           uint8_t *to, int64_t step) {
    vf parts[LANES];
    NOT_UNROLLED
    for (int i = 0; i < LANES; i++)
        parts[i] = i < count ? sizes_of(x + i * length, length) : (vf){0};
    const vf tops = vf_from((vi)fold_each(parts, true) >> (RANK_SHIFT - 1));
    const vwords ranks = (vwords)vi_round(vf_max(tops - RANK_DROP, vf_set(LEAST_SCALE_RANK)));
    float reciprocals[LANES];
    vf_store(reciprocals, 1 / (vf)(ranks << RANK_SHIFT), LANES);
    NOT_UNROLLED
    for (int i = 0; i < count; i++)
        parts[i] =
            round_pieces(x + i * length, length, reciprocals[i], to + i * step + sizeof(segment));
    segment_lanes lanes;
    describe_segments(&lanes, ranks, fold_each(parts, false), zero_code);
    NOT_UNROLLED
    for (int i = 0; i < count; i++)
        *(segment *)(to + i * step) =
            (segment){lanes.start[i], lanes.base[i], lanes.negated_total[i], lanes.factor[i]};
}

static void round_row(const block_plan *p, const float *x, uint8_t *rounded) {
    const int64_t block = p->x_block;
    const int64_t length = round_up(block, PIECE);
    const int64_t step = block + (int64_t)sizeof(segment);
    for (int64_t first = 0; first < p->segments; first += LANES) {
        const int count = (int)min64(LANES, p->segments - first);
        const int64_t left = p->weights.columns - first * block;
        const float *from = x + first * block;
        float padded[LANES * LONGEST_ROUNDED_BLOCK];
        if (block != length || left < count * block) {
            memset(padded, 0, (size_t)(count * length) * sizeof *x);
            for (int i = 0; i < count; i++)
                memcpy(padded + i * length, from + i * block,
                       (size_t)min64(block, left - i * block) * sizeof *x);
            from = padded;
        }
        round_segments(from, count, length, p->zero_code, rounded + first * step, step);
    }
}

/* Float products, in the order of base/layer_order.h. */

/* What a walk over a strip does with each vector of weights. */
typedef struct weight_use {
    bool expands; /* stores them, where otherwise they are multiplied by x */
    const float *x;
    float *to;
    int64_t step;
    vf scale[STRIP_VECTORS], zero[STRIP_VECTORS], sums[STRIP_VECTORS];
} weight_use;

/* For the input in byte `i` of the quads. */
INLINE void use_weights(weight_use *u, const vwords *codes, int i, int vectors) {
    EACH_OF(v, vectors) {
        const vf weight = (vf_from((vi)(codes[v] >> 8 * i & UINT8_MAX)) - u->zero[v]) * u->scale[v];
        if (u->expands)
            vf_store(u->to, weight, LANES);
        else
            u->sums[v] = vf_fma(vf_set(*u->x), weight, u->sums[v]);
    }
    if (u->expands)
        u->to += u->step;
    else
        u->x++;
}

INLINE void walk_strip(const block_call *c, int64_t output, weight_use *u, int vectors) {
    const block_layout *l = &c->plan->weights;
    strip s = strip_at(c, output);
    quads q = start_quads((int)l->bits);
    uintptr_t ahead = start_ahead(c, &s);
    params_ahead params = start_params_ahead(c, &s);
    for (int64_t left = l->columns; left > 0; s.param += BLOCK_PANEL_ROWS) {
        fetch_params(&params);
        load_reals(c->scales, c->plan->scale_type, &s, u->scale, vectors);
        load_zero_points(c, &s, u->zero, vectors);
        int64_t count = min64(block_length(l), left);
        left -= count;
        vwords codes[STRIP_VECTORS] = {{0}};
        for (; count > 0; count -= BLOCK_WORD_BYTES) {
            EACH_OF(v, vectors) {
                codes[v] = quad_at(&s, &q, v);
            }
            if (count < BLOCK_WORD_BYTES)
                break;
            EACH_OF(i, BLOCK_WORD_BYTES) {
                use_weights(u, codes, i, vectors);
            }
            if (next_quad(&s, &q))
                fetch_ahead(&ahead, 1);
        }
        NOT_UNROLLED
        for (int i = 0; i < count; i++)
            use_weights(u, codes, i, vectors);
    }
}

static void multiply_row(const block_call *c, int64_t row, int64_t output) {
    weight_use u = {.x = c->x + row * c->plan->weights.columns};
    vf sums[STRIP_VECTORS];
    FOR_ISA(start_strip)(c, output, sums);
    EACH_OF(v, STRIP_VECTORS) {
        u.sums[v] = sums[v];
    }
    walk_strip(c, output, &u, STRIP_VECTORS);
    EACH_OF(v, STRIP_VECTORS) {
        sums[v] = u.sums[v];
    }
    FOR_ISA(end_strip)(c, row, output, sums, 1);
}

static void expand(const block_call *c, int64_t output, float *to, int64_t step) {
    walk_strip(c, output, &(weight_use){true, NULL, to, step}, 1);
}

/* Transposes squares of words. Lanes beyond the matrix repeat its last row. */
static void pack_plain(const block_call *c, int64_t output, uint8_t *to) {
    const block_plan *p = c->plan;
    const int64_t columns = p->weights.columns;
    const int64_t end = min64(output + p->strip, round_up(p->weights.rows, BLOCK_PANEL_ROWS));
    for (int64_t first = output; first < end; first += LANES) {
        uint8_t *words =
            to + block_row_offset(&p->weights, first - output + output % BLOCK_PANEL_ROWS);
        for (int64_t k = 0; k < columns; k += (int64_t)sizeof(vi)) {
            const uint8_t *from = c->codes + min64(first, p->weights.rows - 1) * columns + k;
            int64_t step = columns;
            vi edge[LANES];
            if (first + LANES > p->weights.rows || k + (int64_t)sizeof(vi) > columns) {
                NOT_UNROLLED
                for (int i = 0; i < LANES; i++) {
                    edge[i] = (vi){0};
                    memcpy(&edge[i], c->codes + min64(first + i, p->weights.rows - 1) * columns + k,
                           (size_t)min64(columns - k, sizeof(vi)));
                }
                from = (const uint8_t *)edge;
                step = sizeof(vi);
            }
            vf square[LANES];
            EACH_OF(i, LANES) {
                square[i] = (vf)((vwords)vi_load(from) ^ 0x80808080);
                from += step;
            }
            vf_transpose(square);
            EACH_OF(i, LANES) {
                vf_store((float *)words, square[i], LANES);
                words += BLOCK_LINE_BYTES;
            }
        }
    }
}

const block_float_kernels FOR_ISA(block_floats) = {STRIP, round_row, multiply_row, expand,
                                                   pack_plain};
