/* What float and int8 attention share: transposing, and merging the blocks' partial results. */
#include "kernels/attention/panel.h"

ONE_COPY void transpose_lines(const float *const lines[LANES], int64_t length, float *to,
                              int64_t to_step) {
    for (int64_t i = 0; i < length; i += LANES) {
        int n = (int)min64(LANES, length - i);
        vf x[LANES];
        EACH_OF(lane, LANES) {
            x[lane] = vf_load(lines[lane] + i, n);
        }
        vf_transpose(x);
        EACH_OF(k, LANES) {
            vf_store(to, x[k], LANES);
            to += to_step;
        }
    }
}

void transpose_tokens(const float *tokens, int64_t token_step, int64_t first, int64_t count,
                      int64_t length, float *to, int64_t to_step) {
    const float *lines[LANES];
    NOT_UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        lines[lane] = tokens + min64(first + lane, count - 1) * token_step;
    transpose_lines(lines, length, to, to_step);
}

void transpose_panel(const panel *p, bool of_masks, int64_t first, int64_t length, panel_row *to) {
    for (int v = 0; v < p->vectors; v++) {
        const float *lines[LANES];
        NOT_UNROLLED
        for (int lane = 0; lane < LANES; lane++) {
            const attention_row *row = &p->rows[min64(v * LANES + lane, p->count - 1)];
            lines[lane] = (of_masks ? row->mask : row->query) + first;
        }
        transpose_lines(lines, length, (float *)&to->at[v], PANEL_QUERIES);
    }
}

void cap_scores(const attention_operands *head, vf *products, int count) {
    NOT_UNROLLED
    for (int i = 0; i < count; i++)
        products[i] = capped_score(products[i] * head->scale, head->layout->softcap);
}

/* Leaves `from` empty. Merging into an empty partial changes no value, so the two just swap. */
ONE_COPY void merge(const panel *p, partial *into, partial *from) {
    if (!into->is_filled) {
        panel_row *spare = into->sums;
        *into = *from;
        from->sums = spare;
    } else if (from->is_filled) {
        panel_row *sums = into->sums;
        const panel_row *more = from->sums;
        for (int v = 0; v < p->vectors; v++) {
            vf peak = vf_max(from->peak.at[v], into->peak.at[v]);
            vf kept = weight_below(peak, into->peak.at[v]);
            vf added = weight_below(peak, from->peak.at[v]);
            into->peak.at[v] = peak;
            into->total.at[v] = vf_fma(into->total.at[v], kept, from->total.at[v] * added);
            for (int64_t r = 0, rows = p->task->head.layout->value_size; r < rows; r++)
                sums[r].at[v] = vf_fma(sums[r].at[v], kept, more[r].at[v] * added);
        }
    }
    from->is_filled = false;
}

partial sum_keys(const panel *p, block_sum *sum_block) {
    const key_range keys = p->any_sees;
    partial block = {.sums = panel_room(p->task, ROOM_BLOCK_SUMS)};
    partial span = {.sums = panel_room(p->task, ROOM_SPAN_SUMS)};
    partial whole = {.sums = panel_room(p->task, ROOM_WHOLE_SUMS)};
    for (int64_t first = keys.first / KEY_BLOCK * KEY_BLOCK; first < keys.end; first += KEY_BLOCK) {
        int64_t end = min64(first + KEY_BLOCK, keys.end);
        sum_block(p, first, (int)(end - first), &block);
        block.is_filled = true;
        merge(p, &span, &block);
        if (end == keys.end || end % KEY_SPAN == 0)
            merge(p, &whole, &span);
    }
    return whole;
}

void write_unweighted(const attention_operands *head, const attention_row *row) {
    const attention_layout *l = head->layout;
    for (int64_t c = 0; c < l->value_size; c += LANES) {
        int n = (int)min64(LANES, l->value_size - c);
        vf sum = {0};
        for (int64_t j = row->keys.first; j < row->keys.end; j++) {
            vf value;
            widen_tokens(element_at(head->value, j * l->value.token + c, l->has_halves),
                         l->has_halves, 0, 1, n, (float *)&value, LANES);
            sum += 0 * value;
        }
        vf_store(row->out + c, sum, n);
    }
}

void write_panel(const panel *p, const partial *whole) {
    const attention_operands *head = &p->task->head;
    const attention_layout *l = head->layout;
    for (int v = 0; v < p->vectors; v++) {
        vf inverse = inverse_total(l, whole->total.at[v]);
        const attention_row *rows = p->rows + (ptrdiff_t)v * LANES;
        int count = lanes_in(p->count, v);
        for (int64_t c = 0; c < l->value_size; c += LANES) {
            int n = (int)min64(LANES, l->value_size - c);
            vf x[LANES];
            EACH_OF(k, LANES) {
                x[k] = vf_fma(whole->sums[c + k].at[v], inverse, vf_set(0));
            }
            vf_transpose(x);
            NOT_UNROLLED
            for (int lane = 0; lane < count; lane++)
                vf_store(rows[lane].out + c, x[lane], n);
        }
        for (int lane = 0; l->nan_to_zero && lane < count; lane++)
            if (isnan(whole->total.at[v][lane]))
                write_unweighted(head, &rows[lane]);
    }
}
