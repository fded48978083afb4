/* The arithmetic of attention, to the bit.
 *
 * A query meets its keys a block at a time. A block gives a *partial* result: the peak of its
 * scores, the total of the weights e^(score - peak), and the weighted sums of the values. Two
 * partials merge by scaling each to the higher peak. The last one's sums are divided by its total.
 * Keys outside a query's band (see band_of()) take no part, whatever they or their values hold.
 *
 * With `int8`, each query, key and value token is rounded to codes with a scale of its own, so a
 * query's result depends on no token that it does not see. (Subtracting the keys' mean would tie it
 * to padding and to later tokens, and gains nothing on trained models.)
 *  - A value's scale moves into its weight: its logarithm is added to the score, and the total
 *    divides it out again.
 *  - Weights become u8 codes relative to their block's peak, so a far higher score in another block
 *    costs them nothing. Each rounding error is carried to the next key, so that many small weights
 *    keep their sum.
 *  - A query is computed in float if the error of its scores could be large, or if its mask is out
 *    of the ordinary: see maths/attention.h. So is every query of a head that has a key or value
 *    that is not finite. NaN and the op's flags are therefore the float path's business alone. */
#include "base/arith.h"
#include "base/maths/attention.h"
#include "ops/attention.h"

#include <string.h>

typedef struct partial {
    float peak, total;
    float *sums;
} partial;

/* Codes are held as floats, in which their products and sums are exact. */
typedef struct coded_tokens {
    float *codes, *scales;
} coded_tokens;

typedef struct evaluator {
    attention_operands head;
    const attention_layout *layout;
    partial whole, span, block;
    attention_row row;
    const float *keys, *values; /* the head's, as floats */
    int64_t key_step, value_step;
    float *wide_keys, *wide_values;
    coded_tokens coded_query, coded_keys, coded_values;
    float *key_roughness, *value_logs;
} evaluator;

static float mask_at(const evaluator *e, int64_t key) {
    return e->row.mask ? e->row.mask[key * e->layout->mask_key_step] : 0;
}

static void clear(const evaluator *e, partial *p) {
    *p = (partial){LOWEST_PEAK, 0, p->sums};
    memset(p->sums, 0, (size_t)e->layout->value_size * sizeof *p->sums);
}

static void merge(const evaluator *e, partial *into, const partial *from) {
    vf peak = vf_max(vf_set(from->peak), vf_set(into->peak));
    float kept = weight_below(peak, vf_set(into->peak))[0];
    float added = weight_below(peak, vf_set(from->peak))[0];
    into->peak = peak[0];
    into->total = fmaf(into->total, kept, from->total * added);
    for (int64_t c = 0; c < e->layout->value_size; c++)
        into->sums[c] = fmaf(into->sums[c], kept, from->sums[c] * added);
}

/* Adds `count` keys from `first` on to the cleared `block`. */
typedef void block_sum(evaluator *e, int64_t first, int count);

static void sum_floats(evaluator *e, int64_t first, int count) {
    const attention_layout *l = e->layout;
    partial *p = &e->block;
    vf scores[KEY_BLOCK];
    for (int j = 0; j < count; j++) {
        const float *key = e->keys + (first + j) * e->key_step;
        float product = 0;
        for (int64_t c = 0; c < l->size; c++)
            product = fmaf(e->row.query[c], key[c], product);
        vf scaled = vf_set(product * e->head.scale);
        scores[j] = masked_score(l->softcap != 0 ? capped_score(scaled, l->softcap) : scaled,
                                 vf_set(mask_at(e, first + j)), l->mask_fills);
        p->peak = vf_max(scores[j], vf_set(p->peak))[0];
    }
    for (int j = 0; j < count; j++) {
        const float *value = e->values + (first + j) * e->value_step;
        float weight = weight_below(vf_set(p->peak), scores[j])[0];
        p->total += weight;
        for (int64_t c = 0; c < l->value_size; c++)
            p->sums[c] = fmaf(weight, value[c], p->sums[c]);
    }
}

static void sum_codes(evaluator *e, int64_t first, int count) {
    const attention_layout *l = e->layout;
    partial *p = &e->block;
    vf scores[KEY_BLOCK];
    p->peak = LOWEST_CODED_PEAK;
    for (int64_t j = first; j < first + count; j++) {
        float product = 0;
        for (int64_t c = 0; c < l->size; c++)
            product += e->coded_query.codes[c] * e->coded_keys.codes[j * l->size + c];
        scores[j - first] =
            vf_fma(vf_set(product * e->coded_keys.scales[j]), vf_set(*e->coded_query.scales),
                   e->value_logs[j] + mask_or_hidden(vf_set(mask_at(e, j))));
        p->peak = vf_max(scores[j - first], vf_set(p->peak))[0];
    }
    float so_far = 0;
    for (int64_t j = first; j < first + count; j++) {
        float weight = coarse_weight(coarse_shift(vf_set(p->peak)), scores[j - first])[0];
        float code = rintf(so_far + weight) - rintf(so_far);
        so_far += weight;
        p->total = fmaf(weight, 1 / e->coded_values.scales[j], p->total);
        for (int64_t c = 0; c < l->value_size; c++)
            p->sums[c] += code * e->coded_values.codes[j * l->value_size + c];
    }
}

static void sum_keys(evaluator *e, block_sum *sum_block) {
    int64_t keys = e->layout->keys;
    clear(e, &e->whole);
    for (int64_t span = 0; span < keys; span += KEY_SPAN) {
        clear(e, &e->span);
        for (int64_t first = span; first < min64(span + KEY_SPAN, keys); first += KEY_BLOCK) {
            key_range seen = overlap_of(e->row.keys, (key_range){first, first + KEY_BLOCK});
            if (seen.first >= seen.end)
                continue;
            clear(e, &e->block);
            sum_block(e, seen.first, (int)(seen.end - seen.first));
            merge(e, &e->span, &e->block);
        }
        merge(e, &e->whole, &e->span);
    }
}

/* No result is minus zero: each has 0 added. */
static void write_result(const evaluator *e, float *y) {
    const attention_layout *l = e->layout;
    float total = e->whole.total;
    bool has_zero_weights = total == 0 ? l->masked_to_zero || l->nan_to_zero || !l->keys
                                       : isnan(total) && l->nan_to_zero;
    for (int64_t c = 0; c < l->value_size; c++) {
        y[c] = has_zero_weights ? 0 : fmaf(e->whole.sums[c], 1 / total, 0);
        for (int64_t j = e->row.keys.first; has_zero_weights && j < e->row.keys.end; j++)
            y[c] += 0 * e->values[j * e->value_step + c];
    }
}

typedef struct token_extent {
    float top, norm;
} token_extent;

static token_extent quantize_token(const float *x, int64_t size, coded_tokens to, int64_t index) {
    vf top = {0};
    vf squares[SQUARE_SUMS] = {{0}};
    for (int64_t c = 0; c < size; c++) {
        top = vf_max(vf_abs(vf_set(x[c])), top);
        squares[c % SQUARE_SUMS] = vf_fma(vf_set(x[c]), vf_set(x[c]), squares[c % SQUARE_SUMS]);
    }
    to.scales[index] = token_scale(top)[0];
    for (int64_t c = 0; c < size; c++)
        to.codes[index * size + c] = fmaf(x[c], 1 / to.scales[index], ROUNDER) - ROUNDER;
    return (token_extent){top[0], token_norm(squares)[0]};
}

/* False if the head must stay in float. */
static bool quantize_head(evaluator *e) {
    const attention_layout *l = e->layout;
    for (int64_t j = 0; j < l->keys; j++) {
        token_extent key = quantize_token(e->keys + j * e->key_step, l->size, e->coded_keys, j);
        token_extent value =
            quantize_token(e->values + j * e->value_step, l->value_size, e->coded_values, j);
        e->key_roughness[j] = e->coded_keys.scales[j] * key.norm;
        e->value_logs[j] = vf_log(vf_set(e->coded_values.scales[j]))[0];
        if (!isfinite(e->key_roughness[j]) || isnan(value.norm) || value.top > MOST_TOP)
            return false;
    }
    return true;
}

/* False if the query must stay in float. Its scale takes in the op's. */
static bool quantize_query(evaluator *e) {
    float highest = -INFINITY;
    float roughest = 0;
    for (int64_t j = e->row.keys.first; j < e->row.keys.end; j++) {
        float mask = mask_at(e, j);
        if (!(mask < MASK_REACH))
            return false;
        highest = fmaxf(highest, mask);
        roughest = fmaxf(roughest, mask < HIDING_MASK ? 0 : e->key_roughness[j]);
    }
    float norm = quantize_token(e->row.query, e->layout->size, e->coded_query, 0).norm;
    *e->coded_query.scales *= e->head.scale;
    float roughness = *e->coded_query.scales * (norm * e->head.scale);
    return highest > -MASK_REACH && roughness * roughest < MOST_ROUGHNESS;
}

/* Gives a head's keys or values as floats, which for halves are a copy in `wide`, and updates the
 * step between tokens. */
static const float *as_floats(const attention_layout *l, const void *tokens, int64_t size,
                              float *wide, int64_t *step) {
    if (!l->has_halves)
        return tokens;
    const fxq_tensor halves = {FXQ_F16, .data = (void *)tokens};
    for (int64_t i = 0; i < l->keys * size; i++)
        wide[i] = (float)element_real(&halves, i / size * *step + i % size);
    *step = size;
    return wide;
}

static void attend(evaluator *e) {
    const attention_layout *l = e->layout;
    e->key_step = l->key.token;
    e->value_step = l->value.token;
    e->keys = as_floats(l, e->head.key, l->size, e->wide_keys, &e->key_step);
    e->values = as_floats(l, e->head.value, l->value_size, e->wide_values, &e->value_step);
    bool has_codes = l->int8 && quantize_head(e);
    for (int64_t i = 0; i < l->queries * l->group; i++) {
        e->row = row_of_head(&e->head, i / l->group, i % l->group);
        sum_keys(e, has_codes && quantize_query(e) ? sum_codes : sum_floats);
        write_result(e, e->row.out);
    }
}

static bool take_memory(fxq_context *ctx, evaluator *e) {
    const attention_layout *l = e->layout;
    int64_t keys = l->int8 ? l->keys : 0;
    int64_t wide = l->has_halves ? l->keys : 0;
    const struct {
        float **array;
        int64_t count;
    } parts[] = {
        {&e->whole.sums, l->value_size},
        {&e->span.sums, l->value_size},
        {&e->block.sums, l->value_size},
        {&e->coded_query.codes, l->size},
        {&e->coded_query.scales, 1},
        {&e->coded_keys.codes, keys * l->size},
        {&e->coded_keys.scales, keys},
        {&e->coded_values.codes, keys * l->value_size},
        {&e->coded_values.scales, keys},
        {&e->key_roughness, keys},
        {&e->value_logs, keys},
        {&e->wide_keys, wide * l->size},
        {&e->wide_values, wide * l->value_size},
    };
    int64_t total = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        total += parts[i].count;
    float *memory = work_memory(ctx, total, sizeof *memory);
    for (size_t i = 0; memory && i < COUNT_OF(parts); memory += parts[i++].count)
        *parts[i].array = memory;
    return memory != NULL;
}

void eval_attention(const op_call *c) {
    attention_layout l = attention_layout_of(c, c->in);
    /* An empty operand may have no memory to count from. */
    static const float nothing;
    const float *in[ATTENTION_MASK + 1] = {0};
    for (int i = 0; i <= ATTENTION_MASK; i++)
        if (c->in[i])
            in[i] = tensor_count(c->in[i]) ? c->in[i]->data : &nothing;
    attention_operands all = {&l,
                              in[ATTENTION_QUERY],
                              in[ATTENTION_KEY],
                              in[ATTENTION_VALUE],
                              in[ATTENTION_MASK],
                              c->out->data,
                              *(const float *)c->in[ATTENTION_SCALE]->data};
    evaluator e = {.layout = &l};
    if (!take_memory(c->ctx, &e))
        return;
    for (int64_t head = 0; head < l.samples * l.heads; head++) {
        e.head = attention_head(all, head);
        attend(&e);
    }
}
