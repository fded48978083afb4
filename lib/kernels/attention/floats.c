/* Attention in float, a panel at a time. */
#include "kernels/attention/panel.h"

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

static float *packed_block(const attention_task *t, int64_t first) {
    return t->rooms[ROOM_KEYS] + first * round_up(t->head.layout->size, LANES);
}

/* Values that lie far apart would compete for a few sets of the cache, so they are copied too. */
static void pack_head(const attention_task *t) {
    const attention_layout *l = t->head.layout;
    NOT_UNROLLED
    for (int64_t j = 0; j < l->keys; j += LANES)
        transpose_tokens(t->head.key, l->key.token, j, l->keys, l->size,
                         packed_block(t, j - j % KEY_BLOCK) + j % KEY_BLOCK, KEY_BLOCK);
    widen_tokens(t->head.value, false, l->value.token, l->keys, l->value_size,
                 t->rooms[ROOM_VALUES], round_up(l->value_size, MOST_LANES));
}

/* Turns vector `v` of the block's products into weights, in place. `masks` is block_masks(). */
static void weigh(const panel *p, int v, int64_t first, int count, const panel_row *masks,
                  partial *to) {
    const attention_operands *head = &p->task->head;
    const attention_layout *l = head->layout;
    panel_row *scores = panel_room(p->task, ROOM_SCORES);
    const bool has_shared = head->mask && shares_mask(l);
    const int64_t shared_step = has_shared ? l->mask_key_step : 0;
    const float *shared = has_shared ? head->mask + first * shared_step : &(float){0};
    const bool fills = l->mask_fills;
    const float scale = l->softcap != 0 ? 1 : head->scale;
    vf peak = vf_set(LOWEST_PEAK);
    NOT_UNROLLED
    for (int j = 0; j < count; j++) {
        vf mask = masks ? masks[j].at[v] : vf_set(shared[j * shared_step]);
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

static void sum_block(const panel *p, int64_t first, int count, partial *to) {
    const attention_task *t = p->task;
    const attention_layout *l = t->head.layout;
    panel_row *scores = panel_room(t, ROOM_SCORES);
    multiply(p, &(panel_product){packed_block(t, first), KEY_BLOCK, count, l->size,
                                 panel_room(t, ROOM_QUERIES), scores});
    for (int j = 0; l->softcap != 0 && j < count; j++)
        cap_scores(&t->head, scores[j].at, p->vectors);
    const panel_row *masks = block_masks(p, first, count, shares_mask(l) ? t->head.mask : NULL);
    for (int v = 0; v < p->vectors; v++)
        weigh(p, v, first, count, masks, to);
    int64_t value_step = round_up(l->value_size, MOST_LANES);
    multiply(p, &(panel_product){t->rooms[ROOM_VALUES] + first * value_step, value_step,
                                 l->value_size, count, scores, to->sums});
}

/* The sum of the elements' magnitudes. */
ONE_COPY float bulk_of(const float *tokens, int64_t step, int64_t count, int64_t size) {
    vf total = {0};
    NOT_UNROLLED
    for (const float *x = tokens; count--; x += count ? step : 0) {
        vf sum = {0};
        EACH_VECTOR(c, n, size, sum += vf_abs(vf_load(x + c, n)));
        total += sum;
    }
    return vf_total(total);
}

/* Whether every score and sum is sure to be finite, and far smaller than a mask value that hides.
 * Only then is it the same to leave a key out as to give it a weight of 0. */
static bool is_tame(const attention_operands *head) {
    const attention_layout *l = head->layout;
    float queries = 0;
    for (int64_t member = 0; member < l->group; member++)
        queries +=
            bulk_of(head->query + member * l->query.head, l->query.token, l->queries, l->size);
    float product = queries * bulk_of(head->key, l->key.token, l->keys, l->size);
    return product * (1 + fabsf(head->scale)) < 1e27F &&
           bulk_of(head->value, l->value.token, l->keys, l->value_size) < 1e30F;
}

void attend_floats(const attention_task *t, const bool *done) {
    const attention_layout *l = t->head.layout;
    const int64_t rows = row_count(l);
    /* few.c has a fixed cost for each row, which few keys do not repay. */
    const int most_few = l->keys >= KEY_BLOCK ? LANES / 2 : PANEL_VECTORS;
    int64_t next = t->first;
    while (done && next < rows && done[next])
        next = row_after(t, next);
    if (next >= rows)
        return;
    const bool may_skip = (t->shown || l->causal) && is_tame(&t->head);
    bool is_packed = false;
    panel p = {t};
    while (next < rows) {
        for (p.count = 0; p.count < PANEL_QUERIES && next < rows; next = row_after(t, next))
            if (!done || !done[next])
                row_of_task(t, next, may_skip, &p.rows[p.count++]);
        int few = l->causal && !may_skip        ? p.count
                  : p.count % LANES <= most_few ? p.count % LANES
                                                : 0;
        p.count -= few;
        if (p.count && !is_packed)
            pack_head(t);
        is_packed = is_packed || p.count;
        if (few) {
            few_rows rest = {t, p.rows + p.count, few, is_packed ? packed_block(t, 0) : NULL};
            sum_few_rows(&rest, (key_range){0, l->keys});
            finish_few_rows(&rest);
        }
        if (p.count) {
            start_panel(&p);
            transpose_panel(&p, false, 0, l->size, panel_room(t, ROOM_QUERIES));
            partial whole = sum_keys(&p, sum_block);
            write_panel(&p, &whole);
        }
    }
}
