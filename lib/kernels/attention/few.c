/* Attention for a few rows against many keys, as in decoding. The keys and values are read where
 * they lie, once for all the rows, and the time goes to fetching them.
 *
 * A few rows would leave most lanes of a panel idle, so here the lanes hold keys, and then
 * channels. Each block of keys is transposed in the first-level cache, and values are multiplied as
 * they are. Every sum has the order that it has in a panel.
 *
 * Each block's partial results are kept and merged at the end, so threads can split the keys
 * without changing a bit. */
#include "kernels/attention/halves.h"
#include "kernels/attention/panel.h"

enum { ROWS_IN_TILE = 4, STRETCH_VECTORS = 4, STRETCH = STRETCH_VECTORS * LANES };

/* Memory to prefetch: this block's values, and then the next block's keys. The loops take turns at
 * it, so that memory is busy all the time. */
typedef struct lookahead {
    uintptr_t at, end, next, next_end;
} lookahead;

INLINE void look_ahead(lookahead *a) {
    enum { LINE = 64 };
    if (a->at >= a->end) {
        *a = (lookahead){a->next, a->next_end};
        return;
    }
    /* NOLINTBEGIN(performance-no-int-to-ptr): the last line may be past the operand. */
    __builtin_prefetch((const void *)a->at, 0, 2);
    __builtin_prefetch((const void *)(a->at + LINE), 0, 2);
    /* NOLINTEND(performance-no-int-to-ptr) */
    a->at += (uintptr_t)2 * LINE;
}

INLINE vf load_floats(const void *p, int64_t index, bool is_half) {
    const void *at = element_at(p, index, is_half);
    return is_half ? vf_load_halves(at) : vf_load(at, LANES);
}

void widen_tokens(const void *tokens, bool is_half, int64_t step, int64_t count, int64_t size,
                  float *to, int64_t width) {
    NOT_UNROLLED
    for (int64_t j = 0; j < count; j++, to += width) {
        const void *from = element_at(tokens, j * step, is_half);
        int64_t c = 0;
        NOT_UNROLLED
        for (; c + LANES <= size; c += LANES)
            vf_store(to + c, load_floats(from, c, is_half), LANES);
        NOT_UNROLLED
        for (; c < width; c += LANES) {
            vf x = {0};
            if (c < size) {
                vb bytes =
                    vb_load(element_at(from, c, is_half), (int)(size - c) * (is_half ? 2 : 4));
                x = load_floats(&bytes, 0, is_half);
            }
            vf_store(to + c, x, LANES);
        }
    }
}

INLINE void transpose_into(vf x[LANES], float *to, int64_t step, int turns, lookahead *a) {
    NOT_UNROLLED
    for (int i = 0; i < turns; i++)
        look_ahead(a);
    vf_transpose(x);
    EACH_OF(k, LANES) {
        vf_store(to + k * step, x[k], LANES);
    }
}

/* A whole block of halves, whose size is a multiple of 2 * LANES. They stay halves, and go through
 * the transpose two to a word, which halves the shuffles. */
static void transpose_halves(const uint16_t *keys, int64_t step, int64_t size, float *to,
                             lookahead *ahead) {
    enum { WORDS = KEY_BLOCK / 2 };
    lookahead a = *ahead;
    NOT_UNROLLED
    for (int64_t word = 0; word < WORDS; word += LANES) {
        NOT_UNROLLED
        for (int64_t i = 0; i < size / LANES; i++) {
            /* The even channels of 2 * LANES, and then the odd ones. */
            const int64_t channel = (i & ~1) * LANES;
            const bool is_odd = i & 1;
            const uint16_t *from = keys + 2 * word * step + channel;
            vf x[LANES];
            EACH_OF(lane, LANES) {
                vbits first = (vbits)vi_load(from + (int64_t)2 * lane * step);
                vbits second = (vbits)vi_load(from + (2 * lane + 1) * step);
                x[lane] = (vf)(is_odd ? first >> 16 | (second & 0xffff0000U)
                                      : (first & 0xffff) | second << 16);
            }
            transpose_into(x, to + (channel + is_odd) * WORDS + word, (int64_t)2 * WORDS,
                           LANES * LANES / 48, &a);
        }
    }
    *ahead = a;
}

/* LANES keys, whose size is a multiple of LANES. */
static void transpose_floats(const float *keys, int64_t step, int64_t size, float *to,
                             lookahead *ahead) {
    lookahead a = *ahead;
    NOT_UNROLLED
    for (int64_t c = 0; c < size; c += LANES) {
        vf x[LANES];
        EACH_OF(lane, LANES) {
            x[lane] = vf_load(keys + lane * step + c, LANES);
        }
        transpose_into(x, to + c * KEY_BLOCK, KEY_BLOCK, LANES * LANES / 32, &a);
    }
    *ahead = a;
}

/* Puts the block's keys in ROOM_ONE_BLOCK as [channel][key], with zeros after them up to a multiple
 * of STRETCH. True if they are halves there. */
ONE_COPY bool pack_block(const attention_task *t, int64_t first, int count, lookahead *a) {
    const attention_layout *l = t->head.layout;
    const int64_t width = round_up(l->size, LANES);
    float *packed = t->rooms[ROOM_ONE_BLOCK];
    if (l->has_halves && count == KEY_BLOCK && l->size % ((int64_t)2 * LANES) == 0) {
        transpose_halves(element_at(t->head.key, first * l->key.token, true), l->key.token, l->size,
                         packed, a);
        return true;
    }
    NOT_UNROLLED
    for (int j = 0; j < round_up(count, STRETCH); j += LANES) {
        if (j >= count) {
            NOT_UNROLLED
            for (int64_t c = 0; c < l->size; c++)
                vf_store(packed + c * KEY_BLOCK + j, vf_set(0), LANES);
            continue;
        }
        const float *keys = element_at(t->head.key, (first + j) * l->key.token, l->has_halves);
        int64_t step = l->key.token;
        if (l->has_halves || j + LANES > count || width != l->size) {
            float *dense = t->rooms[ROOM_DENSE_BLOCK];
            int n = (int)min64(LANES, count - j);
            widen_tokens(keys, l->has_halves, step, n, l->size, dense, width);
            memset(dense + n * width, 0, (size_t)((LANES - n) * width) * sizeof *dense);
            keys = dense;
            step = width;
        }
        transpose_floats(keys, step, width, packed + j, a);
    }
    return false;
}

/* out[r * out_step + column] = the sum over k of left[r][k] * right[k * right_step + column], for
 * STRETCH columns. It also adds up each row of `left`, where the latency of that is hidden. */
typedef struct few_product {
    const float *left[ROWS_IN_TILE];
    int rows;
    const void *right;
    bool is_half;
    int64_t right_step, depth;
    float *out;
    int64_t out_step;
    float totals[ROWS_IN_TILE];
} few_product;

INLINE void multiply_by(few_product *m, int rows, bool is_half, lookahead *ahead) {
    const int vectors = rows == 1 ? STRETCH_VECTORS : TILE_VECTORS;
    const int64_t step = m->right_step;
    lookahead a = *ahead;
    NOT_UNROLLED
    for (int64_t column = 0; column < STRETCH; column += (int64_t)vectors * LANES) {
        vf sums[ROWS_IN_TILE][STRETCH_VECTORS] = {{{0}}};
        vf totals[ROWS_IN_TILE] = {{0}};
        NOT_UNROLLED
        for (int64_t k = 0, depth = m->depth; k < depth; k++) {
            look_ahead(&a);
            EACH_OF(r, rows) {
                totals[r] += vf_set(m->left[r][k]);
            }
            EACH_OF(v, vectors) {
                vf x = load_floats(m->right, k * step + column + (int64_t)v * LANES, is_half);
                HOLD_IN_REGISTER(x);
                EACH_OF(r, rows) {
                    sums[r][v] = vf_fma(vf_set(m->left[r][k]), x, sums[r][v]);
                }
            }
        }
        EACH_OF(r, rows) {
            m->totals[r] = totals[r][0];
            EACH_OF(v, vectors) {
                vf_store(m->out + r * m->out_step + column + (int64_t)v * LANES, sums[r][v], LANES);
            }
        }
    }
    *ahead = a;
}

ONE_COPY void multiply(few_product *m, lookahead *a) {
    EACH_OF(r, ROWS_IN_TILE) {
        if (m->rows == r + 1 && m->is_half)
            multiply_by(m, r + 1, true, a);
        else if (m->rows == r + 1)
            multiply_by(m, r + 1, false, a);
    }
}

/* The keys of the block at `first` that the row sees, counted from there. */
INLINE key_range seen_in_block(const attention_row *row, int64_t first) {
    return overlap_of((key_range){row->keys.first - first, row->keys.end - first},
                      (key_range){0, KEY_BLOCK});
}

INLINE float *partial_of(const few_rows *f, int64_t first, int row) {
    return f->task->rooms[ROOM_PARTIALS] +
           (first / KEY_BLOCK * f->count + row) * partial_floats(f->task->head.layout);
}

/* Turns a row's products with the `count` keys from `first` on into weights, and gives the peak. */
static float weigh(const attention_operands *head, const attention_row *row, int64_t first,
                   int count, float *scores) {
    const attention_layout *l = head->layout;
    const float scale = l->softcap != 0 ? 1 : head->scale;
    vf peak = vf_set(LOWEST_PEAK);
    NOT_UNROLLED
    for (int j = 0; j < count; j += LANES) {
        int n = (int)min64(LANES, count - j);
        vf x = vf_load(scores + j, n);
        if (l->softcap != 0)
            cap_scores(head, &x, 1);
        vf mask = row->is_plain      ? vf_set(0)
                  : l->mask_key_step ? vf_load(row->mask + first + j, n)
                                     : vf_set(*row->mask);
        x = vf_first(masked_score(x * scale, mask, l->mask_fills), n, -INFINITY);
        vf_store(scores + j, x, n);
        peak = vf_max(x, peak);
    }
    float highest = vf_highest(peak);
    NOT_UNROLLED
    for (int j = 0; j < count; j += LANES) {
        int n = (int)min64(LANES, count - j);
        vf_store(scores + j, weight_below(vf_set(highest), vf_load(scores + j, n)), n);
    }
    return highest;
}

/* Writes the partial results of `rows` rows from `row` on, which see the same keys of the block. */
static void sum_values(const few_rows *f, int row, int rows, int64_t first, lookahead *a) {
    const attention_task *t = f->task;
    const attention_layout *l = t->head.layout;
    const key_range seen = seen_in_block(&f->rows[row], first);
    const int count = (int)(seen.end - seen.first);
    const int64_t step = partial_floats(l);
    float *partials = partial_of(f, first, row);
    few_product m = {.rows = rows, .depth = count, .out_step = step};
    NOT_UNROLLED
    for (int r = 0; r < rows; r++) {
        float *scores = t->rooms[ROOM_SCORES] + (int64_t)(row + r) * KEY_BLOCK + seen.first;
        partials[(r + 1) * step - 2] =
            weigh(&t->head, &f->rows[row + r], first + seen.first, count, scores);
        m.left[r] = scores;
    }
    NOT_UNROLLED
    for (int64_t c = 0; c < l->value_size; c += STRETCH) {
        m.right =
            element_at(t->head.value, (first + seen.first) * l->value.token + c, l->has_halves);
        m.is_half = l->has_halves;
        m.right_step = l->value.token;
        m.out = partials + c;
        if (c + STRETCH > l->value_size) {
            widen_tokens(m.right, m.is_half, m.right_step, count, l->value_size - c,
                         t->rooms[ROOM_DENSE_BLOCK], STRETCH);
            m.right = t->rooms[ROOM_DENSE_BLOCK];
            m.is_half = false;
            m.right_step = STRETCH;
        }
        multiply(&m, a);
    }
    NOT_UNROLLED
    for (int r = 0; r < rows; r++)
        partials[(r + 1) * step - 1] = m.totals[r];
}

/* Tokens that are not contiguous are left to the processor to prefetch. */
static lookahead look_from(const attention_operands *head, int64_t first, int64_t end) {
    const attention_layout *l = head->layout;
    if (l->key.token != l->size || l->value.token != l->value_size)
        return (lookahead){0};
    int64_t next = min64(first + KEY_BLOCK, end);
    return (lookahead){
        (uintptr_t)element_at(head->value, first * l->value_size, l->has_halves),
        (uintptr_t)element_at(head->value, next * l->value_size, l->has_halves),
        (uintptr_t)element_at(head->key, next * l->size, l->has_halves),
        (uintptr_t)element_at(head->key, min64(next + KEY_BLOCK, end) * l->size, l->has_halves)};
}

static key_range seen_by_any(const few_rows *f) {
    key_range all = f->rows[0].keys;
    NOT_UNROLLED
    for (int i = 1; i < f->count; i++)
        all = (key_range){min64(all.first, f->rows[i].keys.first),
                          max64(all.end, f->rows[i].keys.end)};
    return (key_range){all.first / KEY_BLOCK * KEY_BLOCK, all.end};
}

void sum_few_rows(const few_rows *f, key_range keys) {
    const attention_task *t = f->task;
    const attention_layout *l = t->head.layout;
    keys = overlap_of(keys, seen_by_any(f));
    for (int64_t first = keys.first; first < keys.end; first += KEY_BLOCK) {
        int count = (int)min64(KEY_BLOCK, keys.end - first);
        lookahead a = look_from(&t->head, first, keys.end);
        const float *packed = f->packed_keys ? f->packed_keys + first * round_up(l->size, LANES)
                                             : t->rooms[ROOM_ONE_BLOCK];
        const bool is_half = !f->packed_keys && pack_block(t, first, count, &a);
        NOT_UNROLLED
        for (int row = 0; row < f->count; row += ROWS_IN_TILE) {
            few_product m = {.rows = (int)min64(ROWS_IN_TILE, f->count - row),
                             .is_half = is_half,
                             .right_step = KEY_BLOCK,
                             .depth = l->size,
                             .out_step = KEY_BLOCK};
            NOT_UNROLLED
            for (int r = 0; r < m.rows; r++)
                m.left[r] = f->rows[row + r].query;
            NOT_UNROLLED
            for (int j = 0; j < count; j += STRETCH) {
                m.right = element_at(packed, j, is_half);
                m.out = t->rooms[ROOM_SCORES] + (int64_t)row * KEY_BLOCK + j;
                multiply(&m, &a);
            }
        }
        NOT_UNROLLED
        for (int row = 0, rows = 0; row < f->count; row += rows) {
            key_range seen = seen_in_block(&f->rows[row], first);
            for (rows = 1; rows < ROWS_IN_TILE && row + rows < f->count; rows++) {
                key_range other = seen_in_block(&f->rows[row + rows], first);
                if (other.first != seen.first || other.end != seen.end)
                    break;
            }
            if (seen.first < seen.end)
                sum_values(f, row, rows, first, &a);
        }
    }
}

/* For partial results that are laid out as partial_floats() says. */
ONE_COPY void merge(const attention_layout *l, float *into, const float *from) {
    const int64_t end = partial_floats(l);
    vf peak = vf_max(vf_set(from[end - 2]), vf_set(into[end - 2]));
    vf kept = weight_below(peak, vf_set(into[end - 2]));
    vf added = weight_below(peak, vf_set(from[end - 2]));
    into[end - 2] = peak[0];
    into[end - 1] = vf_fma(vf_set(into[end - 1]), kept, from[end - 1] * added)[0];
    NOT_UNROLLED
    for (int64_t c = 0; c < l->value_size; c += LANES)
        vf_store(into + c, vf_fma(vf_load(into + c, LANES), kept, vf_load(from + c, LANES) * added),
                 LANES);
}

/* Merging into an empty partial result changes no value, so each span is summed in the place of its
 * first block, and the whole in that of the first span. NULL if the row sees no key. */
static const float *merge_blocks(const few_rows *f, int row) {
    const attention_layout *l = f->task->head.layout;
    const key_range keys = f->rows[row].keys;
    float *whole = NULL;
    float *span = NULL;
    if (keys.first >= keys.end)
        return NULL;
    for (int64_t first = keys.first / KEY_BLOCK * KEY_BLOCK; first < keys.end; first += KEY_BLOCK) {
        float *block = partial_of(f, first, row);
        if (span)
            merge(l, span, block);
        span = span ? span : block;
        if (first + KEY_BLOCK < keys.end && (first + KEY_BLOCK) % KEY_SPAN)
            continue;
        if (whole)
            merge(l, whole, span);
        whole = whole ? whole : span;
        span = NULL;
    }
    return whole;
}

void finish_few_rows(const few_rows *f) {
    const attention_layout *l = f->task->head.layout;
    NOT_UNROLLED
    for (int i = 0; i < f->count; i++) {
        const float *whole = merge_blocks(f, i);
        float total = whole ? whole[partial_floats(l) - 1] : 0;
        vf inverse = inverse_total(l, vf_set(total));
        NOT_UNROLLED
        for (int64_t c = 0; c < l->value_size; c += LANES)
            vf_store(f->rows[i].out + c,
                     vf_fma(whole ? vf_load(whole + c, LANES) : vf_set(0), inverse, vf_set(0)),
                     (int)min64(LANES, l->value_size - c));
        if (l->nan_to_zero && isnan(total))
            write_unweighted(&f->task->head, &f->rows[i]);
    }
}
