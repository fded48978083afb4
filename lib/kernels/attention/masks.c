/* Which keys the rows of a panel see. */
#include "kernels/attention/panel.h"

/* Beside a key whose mask value is above this, a hidden key has a weight of exactly 0. */
#define LOWEST_DOMINANT (HIGHEST_FILL / 100)

INLINE bool are_all_hidden(const float *mask) {
    return !vi_any(~(vf_load(mask, LANES) <= HIGHEST_FILL));
}

shown_keys find_shown(const float *mask, key_range band) {
    key_range keys = band;
    while (keys.end - keys.first >= LANES && are_all_hidden(mask + keys.end - LANES))
        keys.end -= LANES;
    while (keys.end > keys.first && mask[keys.end - 1] <= HIGHEST_FILL)
        keys.end--;
    while (keys.end - keys.first >= LANES && are_all_hidden(mask + keys.first))
        keys.first += LANES;
    while (keys.end > keys.first && mask[keys.first] <= HIGHEST_FILL)
        keys.first++;
    vf highest = vf_set(-INFINITY);
    vi bits = {0};
    EACH_VECTOR(j, n, keys.end - keys.first, {
        vf x = vf_load(mask + keys.first + j, n);
        highest = vf_max(vf_first(x, n, -INFINITY), highest);
        bits |= (vi)x;
    });
    return vf_highest(highest) > LOWEST_DOMINANT ? (shown_keys){keys, !vi_any((vf)bits != 0)}
                                                 : (shown_keys){band, false};
}

void row_of_task(const attention_task *t, int64_t index, bool trusts_mask, attention_row *row) {
    int64_t group = t->head.layout->group;
    int64_t query = group == 1 ? index : index / group;
    *row = row_of_head(&t->head, query, index - query * group);
    if (t->shown && trusts_mask) {
        row->keys = t->shown[query].keys;
        row->is_plain = t->shown[query].is_plain;
    }
}

void start_panel(panel *p) {
    p->vectors = (int)ceil_div(p->count, LANES);
    p->any_sees = p->all_see = p->rows[0].keys;
    bool is_plain = true;
    NOT_UNROLLED
    for (const attention_row *row = p->rows; row < p->rows + p->count; row++) {
        p->any_sees.first = min64(p->any_sees.first, row->keys.first);
        p->any_sees.end = max64(p->any_sees.end, row->keys.end);
        p->all_see = overlap_of(p->all_see, row->keys);
        is_plain = is_plain && row->is_plain;
    }
    /* Rows that see nothing get their results from a block of hidden keys. */
    p->any_sees.end = max64(p->any_sees.end, p->any_sees.first + 1);
    p->masks_differ = !is_plain && !shares_mask(p->task->head.layout);
}

const panel_row *block_masks(const panel *p, int64_t first, int count, const float *shared) {
    const attention_layout *l = p->task->head.layout;
    const int64_t step = l->mask_key_step;
    panel_row *masks = panel_room(p->task, ROOM_MASKS);
    int64_t end = min64(first + count, l->keys);
    bool is_edge = first < p->all_see.first || end > p->all_see.end;
    if (p->masks_differ)
        transpose_panel(p, true, first * step, step ? end - first : 1, masks);
    if (!is_edge && (!p->masks_differ || step))
        return p->masks_differ ? masks : NULL;
    float starts[PANEL_QUERIES] = {0};
    float ends[PANEL_QUERIES] = {0};
    NOT_UNROLLED
    for (int i = 0; i < p->count; i++) {
        starts[i] = (float)(p->rows[i].keys.first - first);
        ends[i] = (float)(p->rows[i].keys.end - first);
    }
    NOT_UNROLLED
    for (int v = 0; v < p->vectors; v++) {
        const vf from = vf_load(starts + (ptrdiff_t)v * LANES, LANES);
        const vf to = vf_load(ends + (ptrdiff_t)v * LANES, LANES);
        const vf hidden = vf_set(-INFINITY);
        vf place = vf_set((float)count);
        /* Backwards, since a mask that is the same for all keys lies in the first row alone. */
        NOT_UNROLLED
        for (int j = count; j-- > 0;) {
            vf mask = p->masks_differ ? masks[j * step].at[v]
                                      : vf_set(shared ? shared[(first + j) * step] : 0);
            place -= 1;
            masks[j].at[v] = vf_if_less(place, from, hidden, vf_if_less(place, to, mask, hidden));
        }
    }
    return masks;
}
