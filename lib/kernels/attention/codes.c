/* Attention with int8 products, compiled for each way to multiply codes that cannot saturate.
 *
 * A dot product takes unsigned codes on one side and signed ones on the other. Keys are stored with
 * KEY_ZERO added, against signed queries; weights are unsigned, against signed values. Where a word
 * has two codes, each fills 16 bits. */
#include "kernels/attention/panel.h"

enum { CODE_BITS = 32 / CODES_PER_WORD, KEY_ZERO = 128 };
/* Channels and keys are taken in whole groups, which fill words on every instruction set. */
enum { GROUP = 4 };
static_assert((int)GROUP == SQUARE_SUMS && GROUP % CODES_PER_WORD == 0, "a group fills words");

INLINE dot_operand dot_signed(vi word) {
    return CODE_BITS == 8 ? dot_weights(&word) : dot_codes(word);
}

/* A word whose codes are all 1. */
#define ONES_WORD (CODE_BITS == 8 ? 0x01010101U : 0x00010001U)

/* Code `k` of a word, from `rounded`, which is that code plus ROUNDER. */
INLINE vbits placed_code(vf rounded, int k) {
    int shift = k % CODES_PER_WORD * CODE_BITS;
    return (vbits)rounded << shift & ((1U << CODE_BITS) - 1) << shift;
}

INLINE int64_t words_of(int64_t codes) {
    return round_up(codes, GROUP) / CODES_PER_WORD;
}

INLINE void multiply_by(panel_product m, int vectors, bool left_is_signed) {
    for (int64_t row = 0; row < m.rows; row += ROWS_IN_REGISTERS) {
        vi sums[ROWS_IN_REGISTERS][PANEL_VECTORS];
        EACH_OF(r, ROWS_IN_REGISTERS) {
            EACH_OF(v, vectors) {
                sums[r][v] = left_is_signed ? (vi){0} : (vi)m.start->at[v];
            }
        }
        const float *left = m.left + row;
        const panel_row *right = m.right;
        do {
            EACH_OF(r, ROWS_IN_REGISTERS) {
                int32_t word = 0;
                memcpy(&word, left + r, sizeof word);
                EACH_OF(v, vectors) {
                    vi other = (vi)right->at[v];
                    sums[r][v] =
                        left_is_signed
                            ? vi_dot(sums[r][v], dot_codes(other), dot_signed(vi_set(word)))
                            : vi_dot(sums[r][v], dot_codes(vi_set(word)), dot_signed(other));
                }
            }
            left += m.left_step;
        } while (++right < m.right + m.depth);
        EACH_OF(r, ROWS_IN_REGISTERS) {
            EACH_OF(v, vectors) {
                HOLD_IN_REGISTER(sums[r][v]);
                m.out[row + r].at[v] = vf_from(sums[r][v]);
            }
        }
    }
}

/* The keys' sums have a start, and the values' have none. */
ONE_COPY void multiply(const panel *p, const panel_product *m) {
    /* 16-bit products are signed on both sides, so one form serves for both. */
    if (CODE_BITS == 8 && !m->start) {
        if (p->vectors == 1)
            multiply_by(*m, 1, true);
        else
            multiply_by(*m, PANEL_VECTORS, true);
        return;
    }
    static const panel_row zeros;
    panel_product started = *m;
    started.start = m->start ? m->start : &zeros;
    if (p->vectors == 1)
        multiply_by(started, 1, false);
    else
        multiply_by(started, PANEL_VECTORS, false);
}

/* Makes up for the CODE_OFFSET that the values' product took off each weight. */
static void restore_offset(const panel *p, const panel_product *m) {
    for (int64_t row = 0; row < m->rows; row += LANES) {
        vi excess = {0};
        for (int64_t k = 0; k < m->depth; k++)
            excess = vi_dot(excess, dot_codes(vi_set(0)),
                            dot_signed(vi_load(m->left + k * m->left_step + row)));
        for (int lane = 0; lane < LANES; lane++)
            for (int v = 0; v < p->vectors; v++)
                m->out[row + lane].at[v] -= (float)excess[lane];
    }
}

typedef struct coded_lanes {
    vf scale, norm;
} coded_lanes;

/* Quantizes the token in each lane of vector `v` of ROOM_QUERIES. `to` may be that same vector. */
ONE_COPY coded_lanes quantize_lanes(const attention_task *t, int v, int zero, float *to,
                                    int64_t to_step) {
    const panel_row *x = panel_room(t, ROOM_QUERIES);
    const int64_t size = t->head.layout->size;
    vf tops[GROUP] = {{0}};
    vf squares[GROUP] = {{0}};
    for (int64_t c = 0; c < size; c += GROUP) {
        EACH_OF(k, GROUP) {
            tops[k] = vf_max(vf_abs(x[c + k].at[v]), tops[k]);
            squares[k] = vf_fma(x[c + k].at[v], x[c + k].at[v], squares[k]);
        }
    }
    vf scale = token_scale(vf_max(vf_max(tops[0], tops[1]), vf_max(tops[2], tops[3])));
    vf inverse = 1 / scale;
    for (int64_t w = 0; w < words_of(size); w++) {
        vbits word = {0};
        EACH_OF(k, CODES_PER_WORD) {
            vf channel = x[w * CODES_PER_WORD + k].at[v];
            word |= placed_code(vf_fma(channel, inverse, vf_set(ROUNDER + (float)zero)), k);
        }
        vf_store(to + w * to_step, (vf)word, LANES);
    }
    return (coded_lanes){scale, token_norm(squares)};
}

/* Quantizes the values from `first` on, one vector's worth, and gives their scales. A scale is not
 * finite if its value is unfit. */
static vf quantize_values(const attention_task *t, int64_t first) {
    const attention_layout *l = t->head.layout;
    const int64_t size = l->value_size;
    const float *rows[LANES];
    float tops[LANES];
    vf probe = {0};
    NOT_UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        rows[lane] =
            (const float *)t->head.value + min64(first + lane, l->keys - 1) * l->value.token;
        vf top = {0};
        vf zeros = {0};
        EACH_VECTOR(c, n, size, {
            top = vf_max(vf_abs(vf_load(rows[lane] + c, n)), top);
            zeros = vf_fma(vf_load(rows[lane] + c, n), vf_set(0), zeros);
        });
        tops[lane] = vf_highest(top);
        probe += zeros;
    }
    vf top = vf_load(tops, LANES);
    vf scale = token_scale(top);
    float *inverses = t->rooms[ROOM_VALUE_INVERSES] + first;
    vf_store(inverses, 1 / scale, LANES);
    NOT_UNROLLED
    for (int lane = 0; lane < LANES; lane += CODES_PER_WORD) {
        float *to =
            t->rooms[ROOM_VALUES] + (first + lane) / CODES_PER_WORD * round_up(size, MOST_LANES);
        for (int64_t c = 0; c < size; c += LANES) {
            vbits word = {0};
            EACH_OF(k, CODES_PER_WORD) {
                vf x = vf_load(rows[lane + k] + c, (int)min64(LANES, size - c));
                word |= placed_code(vf_fma(x, vf_set(inverses[lane + k]), vf_set(ROUNDER)), k);
            }
            vf_store(to + c, (vf)word, LANES);
        }
    }
    return vf_if_less(vf_set(MOST_TOP), top, vf_set(NAN), scale + probe);
}

/* False if the head must stay in float. A mask that all queries share goes into the offsets. */
static bool quantize_head(const attention_task *t) {
    const attention_operands *head = &t->head;
    const attention_layout *l = head->layout;
    vf probe = {0};
    for (int64_t j = 0; j < l->keys; j += LANES) {
        int n = (int)min64(LANES, l->keys - j);
        transpose_tokens(head->key, l->key.token, j, l->keys, l->size, t->rooms[ROOM_QUERIES],
                         PANEL_QUERIES);
        float *block = t->rooms[ROOM_KEYS] + (j - j % KEY_BLOCK) * words_of(l->size);
        coded_lanes keys = quantize_lanes(t, 0, KEY_ZERO, block + j % KEY_BLOCK, KEY_BLOCK);
        vf offset = vf_log(quantize_values(t, j));
        probe += (keys.scale * keys.norm + offset) * 0;
        if (head->mask && shares_mask(l))
            offset += mask_or_hidden(vf_load(head->mask + j, n));
        vf_store(t->rooms[ROOM_KEY_SCALES] + j, keys.scale, LANES);
        vf_store(t->rooms[ROOM_KEY_ROUGHNESS] + j, keys.scale * keys.norm, LANES);
        vf_store(t->rooms[ROOM_KEY_OFFSETS] + j, vf_first(offset, n, -INFINITY), LANES);
    }
    return !vi_any(probe != 0);
}

/* What a row's mask shows of some keys. The next row often has the same mask, and more keys. */
typedef struct survey {
    const float *mask;
    key_range keys;
    int64_t shown_end;
    float highest;  /* mask value */
    float roughest; /* key that is shown; infinite if the mask is unfit */
} survey;

/* Gives the roughness of the roughest key that the row sees, which is infinite if its mask is
 * unfit. A hidden key adds nothing to any sum, so the row loses those at its end. */
ONE_COPY float survey_row(const attention_task *t, survey *s, attention_row *row) {
    const float *masks = row->is_plain ? NULL : row->mask;
    if (masks != s->mask || row->keys.first != s->keys.first || row->keys.end < s->keys.end)
        *s = (survey){masks, {row->keys.first, row->keys.first}, row->keys.first, -INFINITY};
    if (s->keys.end < row->keys.end) {
        vf highest = vf_set(s->highest);
        vf roughest = vf_set(s->roughest);
        for (int64_t j = s->keys.end, end = row->keys.end; j < end; j += LANES) {
            int n = (int)min64(LANES, end - j);
            vf mask = vf_first(masks ? vf_load(masks + j, n) : vf_set(0), n, -INFINITY);
            vf rough = vf_if_less(mask, vf_set(MASK_REACH),
                                  vf_load(t->rooms[ROOM_KEY_ROUGHNESS] + j, n), vf_set(INFINITY));
            roughest = vf_max(vf_if_less(mask, vf_set(HIDING_MASK), vf_set(0), rough), roughest);
            highest = vf_max(mask, highest);
            s->shown_end = vi_any(mask >= HIDING_MASK) ? j + n : s->shown_end;
        }
        while (masks && s->shown_end > s->keys.first && masks[s->shown_end - 1] < HIDING_MASK)
            s->shown_end--;
        s->keys.end = row->keys.end;
        s->highest = vf_highest(highest);
        s->roughest = vf_highest(roughest);
    }
    row->keys.end = min64(round_up(s->shown_end, GROUP), row->keys.end);
    return s->highest > -MASK_REACH ? s->roughest : INFINITY;
}

/* Turns vector `v` of the block's products into scores, in place, and gives their peak. */
INLINE vf write_scores(const panel *p, int v, int64_t first, int count, const panel_row *masks) {
    panel_row *scores = panel_room(p->task, ROOM_SCORES);
    const float *key_scales = p->task->rooms[ROOM_KEY_SCALES] + first;
    const float *offsets = p->task->rooms[ROOM_KEY_OFFSETS] + first;
    const vf scale = p->scales.at[v];
    vf peak = vf_set(LOWEST_CODED_PEAK);
    NOT_UNROLLED
    for (int j = 0; j < count; j += 2) {
        vf pair[2];
        EACH_OF(k, 2) {
            vf offset = vf_set(offsets[j + k]);
            if (masks)
                offset += mask_or_hidden(masks[j + k].at[v]);
            pair[k] = vf_fma(scores[j + k].at[v] * key_scales[j + k], scale, offset);
            scores[j + k].at[v] = pair[k];
        }
        peak = vf_max(vf_max(pair[0], pair[1]), peak);
    }
    return peak;
}

/* Turns those scores into words of weights, in place, and gives their total. A code is the rise in
 * the rounded running sum. Taking those differences a whole word at a time gives the same bits,
 * since each fits its place. */
INLINE vf write_weights(const panel *p, int v, int64_t first, int count, vf peak) {
    panel_row *scores = panel_room(p->task, ROOM_SCORES);
    const float *inverses = p->task->rooms[ROOM_VALUE_INVERSES] + first;
    const vf shift = coarse_shift(peak);
    vf total = {0};
    vf so_far = {0};
    vbits last = (vbits)vf_set(ROUNDER);
    NOT_UNROLLED
    for (int w = 0; w < count / CODES_PER_WORD; w++) {
        vbits before = last;
        vbits rounded = {0};
        EACH_OF(k, CODES_PER_WORD) {
            int j = w * CODES_PER_WORD + k;
            vf weight = coarse_weight(shift, scores[j].at[v]);
            total = vf_fma(weight, vf_set(inverses[j]), total);
            so_far += weight;
            last = (vbits)(so_far + ROUNDER);
            rounded += last << k * CODE_BITS;
        }
        scores[w].at[v] = (vf)(rounded - (rounded << CODE_BITS) - before);
    }
    return total;
}

static void sum_block(const panel *p, int64_t first, int count, partial *to) {
    const attention_task *t = p->task;
    const attention_layout *l = t->head.layout;
    count = (int)round_up(count, GROUP);
    panel_row *scores = panel_room(t, ROOM_SCORES);
    multiply(p,
             &(panel_product){t->rooms[ROOM_KEYS] + first * words_of(l->size), KEY_BLOCK, count,
                              words_of(l->size), panel_room(t, ROOM_QUERIES), scores, &p->starts});
    const panel_row *masks = block_masks(p, first, count, NULL);
    for (int v = 0; v < p->vectors; v++)
        to->peak.at[v] = masks ? write_scores(p, v, first, count, masks)
                               : write_scores(p, v, first, count, NULL);
    for (int v = 0; v < p->vectors; v++)
        to->total.at[v] = write_weights(p, v, first, count, to->peak.at[v]);
    int64_t value_step = round_up(l->value_size, MOST_LANES);
    panel_product weighing = {t->rooms[ROOM_VALUES] + words_of(first) * value_step,
                              value_step,
                              l->value_size,
                              words_of(count),
                              scores,
                              to->sums};
    multiply(p, &weighing);
    if (CODE_OFFSET != 0)
        restore_offset(p, &weighing);
}

/* Quantizes vector `v` of the panel's queries, and gives their roughness. */
static vf quantize_queries(panel *p, int v) {
    const attention_operands *head = &p->task->head;
    panel_row *words = panel_room(p->task, ROOM_QUERIES);
    coded_lanes queries = quantize_lanes(p->task, v, 0, (float *)&words->at[v], PANEL_QUERIES);
    vi excess = {0};
    for (int64_t w = 0; w < words_of(head->layout->size); w++)
        excess = vi_dot(excess, dot_codes(vi_set((int32_t)(KEY_ZERO * ONES_WORD))),
                        dot_signed((vi)words[w].at[v]));
    p->starts.at[v] = (vf)-excess;
    p->scales.at[v] = queries.scale * head->scale;
    return p->scales.at[v] * (queries.norm * head->scale);
}

/* Queries that must stay in float are computed with the rest of their panel, and written over. */
static void attend_codes(const attention_task *t, bool *done) {
    const attention_layout *l = t->head.layout;
    if (!quantize_head(t))
        return;
    survey seen = {.highest = -INFINITY};
    panel p = {t};
    for (int64_t first = t->first; first < row_count(l);
         first = row_after(t, first + PANEL_QUERIES - 1)) {
        p.count = (int)min64(PANEL_QUERIES, row_count(l) - first);
        float roughest[PANEL_QUERIES] = {0};
        NOT_UNROLLED
        for (int i = 0; i < p.count; i++) {
            row_of_task(t, first + i, true, &p.rows[i]);
            bool is_like_first = i > 0 && shares_mask(l) && !l->causal;
            roughest[i] = is_like_first ? roughest[0] : survey_row(t, &seen, &p.rows[i]);
            p.rows[i].keys.end = p.rows[is_like_first ? 0 : i].keys.end;
        }
        start_panel(&p);
        transpose_panel(&p, false, 0, l->size, panel_room(t, ROOM_QUERIES));
        float roughness[PANEL_QUERIES] = {0};
        NOT_UNROLLED
        for (int v = 0; v < p.vectors; v++)
            vf_store(roughness + (ptrdiff_t)v * LANES, quantize_queries(&p, v), LANES);
        bool any = false;
        NOT_UNROLLED
        for (int i = 0; i < p.count; i++) {
            done[first + i] = roughness[i] * roughest[i] < MOST_ROUGHNESS;
            any = any || done[first + i];
        }
        if (any) {
            partial whole = sum_keys(&p, sum_block);
            write_panel(&p, &whole);
        }
    }
}

const attention_kernels FOR_ISA(attention) = {attend_codes,    attend_floats, sum_few_rows,
                                              finish_few_rows, widen_tokens,  find_shown};
