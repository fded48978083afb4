/* Attention, a block of queries at a time. */
#include "kernels/matrices.h"
#include "kernels/norms.h"
#include "lower/cpu/cpu.h"

/* The scores of this many queries stay in the first-level cache at usual lengths. */
enum { QUERY_BLOCK = 24 };

static matrix some_rows(matrix m, int64_t first, int64_t most) {
    m.data += first * m.row_step;
    m.rows = min64(most, m.rows - first);
    return m;
}

/* With fewer matrices than threads, each is cut into parts, which pack the right side again. */
static int64_t parts_per_matrix(const kernel_setup *setup, int64_t matrices, int64_t rows) {
    return min64(ceil_div(setup->threads, matrices), ceil_div(rows, QUERY_BLOCK));
}

static int64_t bytes_for_all_threads(const kernel_setup *setup, int64_t floats) {
    return size_mul(floats, setup->threads * (int64_t)sizeof(float));
}

typedef struct bound_attention {
    attention_attrs attrs;
    head_layout query, key, value, out;
    strides mask;         /* along the batch, the heads and the queries */
    int64_t heads, parts; /* the heads are those of the whole batch */
    /* A thread's scratch space has its packed keys, its packed values and a block of scores. All
     * of this is in floats. */
    int64_t values_offset, scores_offset, room, score_step;
} bound_attention;

static int64_t bind_attention(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    if (tensor_count(c->in[ATTENTION_KEY]) == 0)
        return FXQ_KERNEL_DECLINES;
    bound_attention *b = bound;
    *b = (bound_attention){
        .attrs = *(const attention_attrs *)c->attrs,
        .query = head_layout_of(c, c->in[ATTENTION_QUERY]),
        .key = head_layout_of(c, c->in[ATTENTION_KEY]),
        .value = head_layout_of(c, c->in[ATTENTION_VALUE]),
        .out = head_layout_of(c, c->out),
    };
    if (c->in[ATTENTION_MASK])
        b->mask = broadcast_strides(c->in[ATTENTION_MASK], 4);
    b->heads = c->out->shape[0] * b->out.heads;
    b->parts = parts_per_matrix(setup, b->heads, b->out.tokens);
    b->values_offset = matrix_room(setup->isa, b->key.size, b->key.tokens);
    b->scores_offset = b->values_offset + matrix_room(setup->isa, b->key.tokens, b->out.size);
    b->room = b->scores_offset + matrix_room(setup->isa, QUERY_BLOCK, b->key.tokens);
    b->score_step = matrix_padded_row(setup->isa, b->key.tokens);
    return bytes_for_all_threads(setup, b->room);
}

static matrix head_at(const head_layout *l, const void *data, int64_t index) {
    int64_t offset = index / l->heads * l->batch_stride + index % l->heads * l->head_stride;
    return (matrix){(float *)data + offset, l->tokens, l->size, l->token_stride, 1};
}

/* Turns the scores of a head's queries from `first` on into their weights, in place. */
static void weigh_scores(const kernel_call *k, matrix scores, int64_t head, int64_t first) {
    const bound_attention *b = k->bound;
    const float *mask = k->in[ATTENTION_MASK];
    if (mask)
        mask += head / b->out.heads * b->mask.at[0] + head % b->out.heads * b->mask.at[1] +
                first * b->mask.at[2];
    k->isa->norms->softmax(
        &(softmax_rows){scores.data, mask, scores.data, scores.rows, scores.columns,
                        scores.row_step, b->mask.at[2], *(const float *)k->in[ATTENTION_SCALE],
                        b->attrs.mask_fills ? HIGHEST_FILL : 0, b->attrs.masked_to_zero});
    for (int64_t r = 0; b->attrs.nan_to_zero && r < scores.rows; r++) {
        float *row = scores.data + r * scores.row_step;
        if (isnan(*row))
            memset(row, 0, (size_t)scores.columns * sizeof *row);
    }
}

static void attention_task(const void *job, int64_t task, int thread) {
    const kernel_call *k = job;
    const bound_attention *b = k->bound;
    int64_t head = task / b->parts;
    float *packed_keys = (float *)k->scratch + thread * b->room;
    float *packed_values = packed_keys + b->values_offset;
    matrix keys = head_at(&b->key, k->in[ATTENTION_KEY], head);
    matrix_pack(k->isa, packed_keys,
                (matrix){keys.data, keys.columns, keys.rows, 1, keys.row_step});
    matrix_pack(k->isa, packed_values, head_at(&b->value, k->in[ATTENTION_VALUE], head));

    matrix queries = head_at(&b->query, k->in[ATTENTION_QUERY], head);
    matrix out = head_at(&b->out, k->out[0], head);
    for (int64_t first = task % b->parts * QUERY_BLOCK; first < out.rows;
         first += b->parts * QUERY_BLOCK) {
        matrix block = some_rows(queries, first, QUERY_BLOCK);
        matrix scores = {packed_keys + b->scores_offset, block.rows, keys.rows, b->score_step, 1};
        matrix_multiply(k->isa, block, packed_keys, scores);
        weigh_scores(k, scores, head, first);
        matrix_multiply(k->isa, scores, packed_values, some_rows(out, first, QUERY_BLOCK));
    }
}

static bool run_attention(const kernel_call *k) {
    const bound_attention *b = k->bound;
    pool_run(k->pool, b->heads * b->parts, attention_task, k);
    return true;
}

static const char *check_mask(const fxq_layer *layer) {
    const op_call *c = offered_call(layer);
    const fxq_tensor *mask = c->in[ATTENTION_MASK];
    int tokens = ((const attention_attrs *)c->attrs)->tokens_first ? 1 : 2;
    bool has_whole_rows =
        !mask || (mask->rank > 0 && last_dim(mask) == c->in[ATTENTION_KEY]->shape[tokens]);
    return has_whole_rows ? NULL : "its mask may not have an element for each key";
}

static const kernel attention = {sizeof(kernel), "attention-float", sizeof(bound_attention),
                                 bind_attention, run_attention};

const fxq_converter_def cpu_attention[] = {
    KERNEL_ROW("attention", &attention, check_mask),
    {0},
};
