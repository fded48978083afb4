/* Products of two activations, whose right side is packed as they run. */
#include "lower/cpu/cpu.h"

/* The scores of this many queries stay in the first-level cache at usual lengths. */
enum { QUERY_BLOCK = 24 };

typedef struct matrix {
    float *data;
    int64_t rows, columns, row_step, column_step;
} matrix;

static int64_t packed_floats(const kernel_set *isa, int64_t rows, int64_t columns) {
    int64_t count = size_mul(rows, round_up(columns, isa->gemm->shape.lanes));
    return round_up(count, MEMORY_ALIGNMENT / sizeof(float));
}

static void pack(const kernel_set *isa, float *panels, matrix m) {
    for (int64_t j = 0, width = isa->gemm->shape.columns; j < m.columns; j += width)
        isa->windows->pack_floats(panels + j * m.rows, m.data + j * m.column_step, m.rows,
                                  m.row_step, min64(width, m.columns - j), m.column_step);
}

/* Both `left` and `out` have contiguous rows. */
static void multiply(const kernel_set *isa, matrix left, const float *panels, matrix out) {
    static const float no_bias[GEMM_MOST_COLUMNS];
    gemm_source source = {(const uint8_t *)left.data, left.rows,   1,
                          left.row_step * GEMM_WORD,  .runs_x = 1, .runs_y = 1,
                          .run_words = left.columns};
    gemm g = {
        .kind = GEMM_FLOAT,
        .columns = {no_bias},
        .out_step = out.row_step,
        .min = -INFINITY,
        .max = INFINITY,
    };
    for (int64_t j = 0, width = isa->gemm->shape.columns; j < out.columns; j += width) {
        g.panel = panels + j * left.columns;
        g.column_count = (int)min64(width, out.columns - j);
        g.out = out.data + j;
        isa->gemm->run(&g, &source, 0, left.rows);
    }
}

static matrix matrix_at(const fxq_tensor *t, int64_t index) {
    int64_t rows = t->shape[t->rank - 2];
    return (matrix){(float *)t->data + index * rows * last_dim(t), rows, last_dim(t), last_dim(t),
                    1};
}

static matrix some_rows(matrix m, int64_t first, int64_t most) {
    m.data += first * m.row_step;
    m.rows = min64(most, m.rows - first);
    return m;
}

/* With fewer matrices than threads, each is cut into parts, which pack the right side again. */
static int64_t parts_per_matrix(const kernel_call *k, int64_t matrices, int64_t rows) {
    return min64(ceil_div(pool_threads(k->pool), matrices), ceil_div(rows, QUERY_BLOCK));
}

static int64_t matmul_parts(const kernel_call *k) {
    const fxq_tensor *out = k->op->out;
    return parts_per_matrix(k, shape_product(out, 0, out->rank - 2), out->shape[out->rank - 2]);
}

static int64_t matmul_floats(const kernel_call *k) {
    return packed_floats(k->isa, last_dim(k->op->in[0]), last_dim(k->op->out));
}

static int64_t for_each_thread(const kernel_call *k, int64_t floats) {
    return size_mul(floats, pool_threads(k->pool) * (int64_t)sizeof(float));
}

static int64_t matmul_scratch(const kernel_call *k) {
    return for_each_thread(k, matmul_floats(k));
}

static void matmul_task(const void *job, int64_t task, int thread) {
    const kernel_call *k = job;
    int64_t parts = matmul_parts(k);
    int64_t operands[2];
    matmul_operands(k->op, task / parts, operands);
    matrix out = matrix_at(k->op->out, task / parts);
    int64_t first = out.rows * (task % parts) / parts;
    int64_t count = out.rows * (task % parts + 1) / parts - first;
    float *panels = (float *)k->scratch + thread * matmul_floats(k);
    pack(k->isa, panels, matrix_at(k->op->in[1], operands[1]));
    multiply(k->isa, some_rows(matrix_at(k->op->in[0], operands[0]), first, count), panels,
             some_rows(out, first, count));
}

static void run_matmul(const kernel_call *k) {
    const fxq_tensor *out = k->op->out;
    if (last_dim(k->op->in[0]) == 0)
        op_eval(k->op);
    else
        pool_run(k->pool, shape_product(out, 0, out->rank - 2) * matmul_parts(k), matmul_task, k);
}

typedef struct attention_room {
    int64_t keys, values, scores; /* in floats */
} attention_room;

static attention_room room_for(const kernel_call *k) {
    head_layout keys = head_layout_of(k->op, k->op->in[ATTENTION_KEY]);
    return (attention_room){packed_floats(k->isa, keys.size, keys.tokens),
                            packed_floats(k->isa, keys.tokens, last_dim(k->op->out)),
                            packed_floats(k->isa, QUERY_BLOCK, keys.tokens)};
}

static int64_t attention_scratch(const kernel_call *k) {
    attention_room room = room_for(k);
    return for_each_thread(k, room.keys + room.values + room.scores);
}

static matrix head_at(const op_call *c, const fxq_tensor *t, int64_t index) {
    head_layout l = head_layout_of(c, t);
    float *first =
        (float *)t->data + index / l.heads * l.batch_stride + index % l.heads * l.head_stride;
    return (matrix){first, l.tokens, l.size, l.token_stride, 1};
}

static int64_t attention_parts(const kernel_call *k) {
    head_layout out = head_layout_of(k->op, k->op->out);
    return parts_per_matrix(k, k->op->out->shape[0] * out.heads, out.tokens);
}

/* The mask's row for each query of a head; its data is NULL if there is no mask. */
static matrix head_mask(const op_call *c, int64_t index) {
    const fxq_tensor *mask = c->in[ATTENTION_MASK];
    if (!mask)
        return (matrix){0};
    int64_t heads = head_layout_of(c, c->out).heads;
    strides s = broadcast_strides(mask, 4);
    return (matrix){(float *)mask->data + index / heads * s.at[0] + index % heads * s.at[1],
                    .row_step = s.at[2]};
}

static void attention_task(const void *job, int64_t task, int thread) {
    const kernel_call *k = job;
    const op_call *c = k->op;
    const attention_attrs *a = c->attrs;
    int64_t parts = attention_parts(k);
    int64_t head = task / parts;
    attention_room room = room_for(k);
    float *packed_keys = (float *)k->scratch + thread * (room.keys + room.values + room.scores);
    float *packed_values = packed_keys + room.keys;
    matrix keys = head_at(c, c->in[ATTENTION_KEY], head);
    pack(k->isa, packed_keys, (matrix){keys.data, keys.columns, keys.rows, 1, keys.row_step});
    pack(k->isa, packed_values, head_at(c, c->in[ATTENTION_VALUE], head));

    float scale = *(const float *)c->in[ATTENTION_SCALE]->data;
    matrix queries = head_at(c, c->in[ATTENTION_QUERY], head);
    matrix out = head_at(c, c->out, head);
    matrix mask = head_mask(c, head);
    for (int64_t first = task % parts * QUERY_BLOCK; first < out.rows;
         first += parts * QUERY_BLOCK) {
        matrix block = some_rows(queries, first, QUERY_BLOCK);
        matrix scores = {packed_values + room.values, block.rows, keys.rows,
                         round_up(keys.rows, k->isa->gemm->shape.lanes), 1};
        multiply(k->isa, block, packed_keys, scores);
        k->isa->floats->softmax(&(softmax_rows){
            scores.data, mask.data ? mask.data + first * mask.row_step : NULL, scores.data,
            scores.rows, scores.columns, scores.row_step, mask.row_step, scale,
            a->mask_fills ? HIGHEST_FILL : 0, a->masked_to_zero});
        for (int64_t r = 0; r < scores.rows; r++) {
            float *row = scores.data + r * scores.row_step;
            if (isnan(*row) && a->nan_to_zero)
                memset(row, 0, (size_t)scores.columns * sizeof *row);
        }
        multiply(k->isa, scores, packed_values, some_rows(out, first, QUERY_BLOCK));
    }
}

static void run_attention(const kernel_call *k) {
    const op_call *c = k->op;
    if (tensor_count(c->in[ATTENTION_KEY]) == 0)
        op_eval(c);
    else
        pool_run(k->pool, c->out->shape[0] * head_layout_of(c, c->out).heads * attention_parts(k),
                 attention_task, k);
}

static bool mask_has_whole_rows(const fxq_node *n, const op_call *c) {
    (void)n;
    const fxq_tensor *mask = c->in[ATTENTION_MASK];
    int tokens = ((const attention_attrs *)c->attrs)->tokens_first ? 1 : 2;
    return !mask || (mask->rank > 0 && last_dim(mask) == c->in[ATTENTION_KEY]->shape[tokens]);
}

static const kernel matmul = {"matmul-float", run_matmul, matmul_scratch};
static const kernel attention = {"attention-float", run_attention, attention_scratch};

const converter cpu_matmuls[] = {
    {&op_matmul, &matmul},
    {&op_attention, &attention, mask_has_whole_rows},
    {0},
};
