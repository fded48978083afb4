/* Attention in float. A few queries would leave most of a vector's lanes idle, so they go
 * *alone*, with keys and then channels in the lanes. Every sum has the same order either way. */
#include "kernels/attention/panel.h"

enum { LONE_VECTORS = 4 };

INLINE void multiply_by(panel_product m, int vectors) {
    for (int64_t row = 0; row < m.rows; row += ROWS_IN_REGISTERS) {
        vf sums[ROWS_IN_REGISTERS][PANEL_VECTORS] = {{{0}}};
        const float *left = m.left + row;
        const panel_row *right = m.right;
        do {
            EACH_OF(r, ROWS_IN_REGISTERS) {
                EACH_OF(v, vectors) {
                    sums[r][v] = vf_fma(vf_set(left[r]), right->at[v], sums[r][v]);
                }
            }
            left += m.left_step;
        } while (++right < m.right + m.depth);
        EACH_OF(r, ROWS_IN_REGISTERS) {
            EACH_OF(v, vectors) {
                m.out[row + r].at[v] = sums[r][v];
            }
        }
    }
}

ONE_COPY void multiply(const panel *p, const panel_product *m) {
    if (p->vectors == 1)
        multiply_by(*m, 1);
    else
        multiply_by(*m, PANEL_VECTORS);
}

static void pack_block(const attention_operands *head, int64_t first, float *to) {
    const attention_layout *l = head->layout;
    NOT_UNROLLED
    for (int64_t j = first; j < min64(first + KEY_BLOCK, l->keys); j += LANES)
        transpose_tokens(head->key, l->key.token, j, l->keys, l->size, to + (j - first), KEY_BLOCK);
}

static float *packed_block(const attention_task *t, int64_t first) {
    return t->rooms[ROOM_KEYS] + first * round_up(t->head.layout->size, LANES);
}

/* Rows that lie far apart would compete for a few sets of the cache. */
static void pack_values(const attention_task *t) {
    const attention_layout *l = t->head.layout;
    const int64_t size = l->value_size;
    for (int64_t j = 0; j < l->keys; j++) {
        const float *from = t->head.value + j * l->value.token;
        float *to = t->rooms[ROOM_VALUES] + j * round_up(size, MOST_LANES);
        EACH_VECTOR(c, n, size, vf_store(to + c, vf_load(from + c, n), LANES));
    }
}

/* Turns vector `v` of the block's products into weights, in place. `masks` has a row of the panel
 * for each key; or else it is NULL, and the queries share one mask or have none. */
static void weigh(const panel *p, int v, int64_t first, int count, const panel_row *masks,
                  partial *to) {
    const attention_operands *head = &p->task->head;
    const attention_layout *l = head->layout;
    panel_row *scores = panel_room(p->task, ROOM_SCORES);
    const float *shared = head->mask ? head->mask + first * l->mask_key_step : &(float){0};
    const int64_t shared_step = l->mask_key_step;
    const bool fills = l->mask_fills;
    const float scale = head->scale;
    vf peak = vf_set(LOWEST_PEAK);
    NOT_UNROLLED
    for (int j = 0; j < count; j++) {
        vf mask = masks ? masks[j * shared_step].at[v] : vf_set(shared[j * shared_step]);
        scores[j].at[v] = masked_score(scores[j].at[v] * scale, mask, fills);
        peak = vf_max(scores[j].at[v], peak);
    }
    vf total = {0};
    NOT_UNROLLED
    for (int j = 0; j < count; j++)
        total += scores[j].at[v] = weight_below(peak, scores[j].at[v]);
    to->peak.at[v] = peak;
    to->total.at[v] = total;
}

static bool sum_for_panel(const panel *p, int64_t first, int count, partial *to) {
    const attention_task *t = p->task;
    const attention_layout *l = t->head.layout;
    panel_row *scores = panel_room(t, ROOM_SCORES);
    panel_row *masks = l->mask.token ? panel_room(t, ROOM_MASKS) : NULL;
    multiply(p, &(panel_product){packed_block(t, first), KEY_BLOCK, count, l->size,
                                 panel_room(t, ROOM_QUERIES), scores});
    if (masks)
        transpose_panel(p, t->head.mask + first * l->mask_key_step, l->mask.token,
                        l->mask_key_step ? count : 1, masks);
    for (int v = 0; v < p->vectors; v++)
        weigh(p, v, first, count, masks, to);
    int64_t value_step = round_up(l->value_size, MOST_LANES);
    multiply(p, &(panel_product){t->rooms[ROOM_VALUES] + first * value_step, value_step,
                                 l->value_size, count, scores, to->sums});
    return true;
}

/* to[v * to_step] = the sum over k of factors[k] * rows[k * step], for vector `v` of `n` columns.
 * Gives the factors' sum, whose latency hides behind the others'. */
INLINE float combine_rows(const float *factors, int64_t depth, const float *rows, int64_t step,
                          int n, vf *to, int64_t to_step) {
    vf sums[LONE_VECTORS] = {{0}};
    float total = 0;
    NOT_UNROLLED
    for (int64_t k = 0; k < depth; k++) {
        total += factors[k];
        EACH_OF(v, LONE_VECTORS) {
            if (lanes_in(n, v))
                sums[v] = vf_fma(vf_set(factors[k]),
                                 vf_load(rows + k * step + (ptrdiff_t)v * LANES, lanes_in(n, v)),
                                 sums[v]);
        }
    }
    EACH_OF(v, LONE_VECTORS) {
        to[v * to_step] = sums[v];
    }
    return total;
}

/* For lone query `i`, with that packed block of keys. The peak and the total fill their
 * vectors, and row `r` of the sums has the channels from r * LANES on. */
static void sum_for_one(const panel *p, int i, const float *keys, int64_t first, int count,
                        partial *to) {
    const attention_task *t = p->task;
    const attention_layout *l = t->head.layout;
    const int stretch = LONE_VECTORS * LANES;
    vf *scores = (vf *)t->rooms[ROOM_SCORES];
    NOT_UNROLLED
    for (int j = 0; j < count; j += stretch)
        combine_rows(t->head.query + p->queries[i] * l->query.token, l->size, keys + j, KEY_BLOCK,
                     stretch, scores + j / LANES, 1);
    const float *masks = t->head.mask ? t->head.mask + p->queries[i] * l->mask.token : &(float){0};
    vf peak = vf_set(LOWEST_PEAK);
    NOT_UNROLLED
    for (int v = 0; v * LANES < count; v++) {
        int n = lanes_in(count, v);
        vf mask =
            l->mask_key_step ? vf_load(masks + first + (ptrdiff_t)v * LANES, n) : vf_set(*masks);
        scores[v] =
            vf_first(masked_score(scores[v] * t->head.scale, mask, l->mask_fills), n, -INFINITY);
        peak = vf_max(scores[v], peak);
    }
    to->peak.at[i] = vf_set(vf_highest(peak));
    NOT_UNROLLED
    for (int v = 0; v * LANES < count; v++)
        scores[v] = weight_below(to->peak.at[i], scores[v]);
    const float *values = t->head.value + first * l->value.token;
    EACH_BLOCK(stretch, c, n, l->value_size,
               to->total.at[i] =
                   vf_set(combine_rows((const float *)scores, count, values + c, l->value.token, n,
                                       &to->sums[c / LANES].at[i], PANEL_VECTORS)));
}

/* Each of the panel's vectors stands for one query. */
static bool sum_for_lone_queries(const panel *p, int64_t first, int count, partial *to) {
    const attention_task *t = p->task;
    float *keys = p->has_packed_keys ? packed_block(t, first) : t->rooms[ROOM_ONE_BLOCK];
    if (!p->has_packed_keys)
        pack_block(&t->head, first, keys);
    NOT_UNROLLED
    for (int i = 0; i < p->count; i++)
        sum_for_one(p, i, keys, first, count, to);
    return true;
}

/* For the last `count` queries of `all`. */
ONE_COPY void attend_alone(const panel *all, int count) {
    const attention_task *t = all->task;
    const int64_t *queries = all->queries + all->count - count;
    const attention_layout *l = t->head.layout;
    panel p = {t,     {queries[0], queries[count - 1]}, count,
               count, ceil_div(l->value_size, LANES),   all->has_packed_keys};
    partial whole = sum_keys(&p, sum_for_lone_queries);
    NOT_UNROLLED
    for (int i = 0; i < count; i++) {
        vf inverse = inverse_total(l, whole.total.at[i]);
        for (int64_t c = 0; c < l->value_size; c += LANES)
            vf_store(t->head.out + queries[i] * l->out.token + c,
                     vf_fma(whole.sums[c / LANES].at[i], inverse, vf_set(0)),
                     (int)min64(LANES, l->value_size - c));
        if (l->nan_to_zero && isnan(whole.total.at[i][0]))
            write_unweighted(&t->head, queries[i]);
    }
}

void attend_floats(const attention_task *t, const bool *done) {
    const attention_layout *l = t->head.layout;
    panel p = {t, .sum_rows = l->value_size};
    bool has_packed_values = false;
    /* A lone query has a fixed cost, which few keys do not repay. */
    const int most_lone = l->keys >= KEY_BLOCK ? LANES / 2 : PANEL_VECTORS;
    for (int64_t next = t->first; next < t->end;) {
        for (p.count = 0; p.count < PANEL_QUERIES && next < t->end; next++)
            if (!done || !done[next])
                p.queries[p.count++] = next;
        if (p.count > PANEL_VECTORS && !p.has_packed_keys) {
            for (int64_t first = 0; first < l->keys; first += KEY_BLOCK)
                pack_block(&t->head, first, packed_block(t, first));
            p.has_packed_keys = true;
        }
        while (p.count % LANES && p.count % LANES <= most_lone) {
            int count = (int)min64(p.count % LANES, PANEL_VECTORS);
            attend_alone(&p, count);
            p.count -= count;
        }
        if (!p.count)
            continue;
        if (!has_packed_values)
            pack_values(t);
        has_packed_values = true;
        p.vectors = (int)ceil_div(p.count, LANES);
        transpose_panel(&p, t->head.query, l->query.token, l->size, panel_room(t, ROOM_QUERIES));
        partial whole = sum_keys(&p, sum_for_panel);
        write_panel(&p, &whole);
    }
}
