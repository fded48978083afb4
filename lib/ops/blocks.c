#include "ops/blocks.h"

#include "ops/chains.h"
#include "ops/lowered.h"

static encoding describe_blocks(const void *attrs, const fxq_tensor *codes) {
    const block_layout *l = attrs;
    encoding e = l->bits == 4 ? encoding_of_range(FXQ_U8, (code_range){0, 15})
                              : encoding_of_type(codes->dtype);
    e.per = FXQ_PER_BLOCK;
    e.axis = 1;
    e.block = block_length(l);
    return e;
}

block_matrix block_operand(const op_call *c, int operand) {
    coded_tensor t = coded_operand(c, operand);
    return (block_matrix){*(const block_layout *)c->attrs, t.codes->data, *t.scale,
                          t.zero_point ? *t.zero_point : (fxq_tensor){0}};
}

static bool check_stored_shape(const op_call *c, const fxq_tensor *t, fxq_tensor type,
                               const char *what) {
    return !t || same_shape(t, &type) ||
           REFUSE(c, "the %s must have the shape [%s, %s, %s]", what,
                  size_as_text(c, type.shape[0]).chars, size_as_text(c, type.shape[1]).chars,
                  size_as_text(c, type.shape[2]).chars);
}

static bool check_matrix(const op_call *c, int operand) {
    const block_layout *l = c->attrs;
    if (l->bits != 4 && l->bits != 8)
        return REFUSE(c, "`bits` must be 4 or 8");
    if (l->rows < 1 || l->rows > INT32_MAX || l->columns < 1 || l->columns > INT32_MAX)
        return REFUSE(c, "`rows` and `columns` must be from 1 to 2^31 - 1");
    if (l->block < 0 || l->block > INT32_MAX || l->block % BLOCK_COLUMN_STEP)
        return REFUSE(c, "`block` must be a multiple of 8, or 0 for a whole row");
    coded_tensor t = coded_operand(c, operand);
    fxq_tensor params = block_params_type(l, FXQ_F32);
    return (t.codes->dtype == FXQ_S8 ||
            check_stored_shape(c, t.codes, block_codes_type(l), "codes")) &&
           check_stored_shape(c, t.scale, params, "scales") &&
           check_stored_shape(c, t.zero_point, params, "zero points");
}

static bool infer_dequantize_blocks(const op_call *c) {
    const block_layout *l = c->attrs;
    *c->out = (fxq_tensor){FXQ_F32, 2, {l->rows, l->columns}};
    return check_matrix(c, OPERAND_INPUT);
}

static void eval_dequantize_blocks(const op_call *c) {
    block_matrix m = block_operand(c, OPERAND_INPUT);
    for (int64_t row = 0; row < m.layout.rows; row++)
        block_dequantize_row(&m, row, (float *)c->out->data + row * m.layout.columns);
}

#define MATRIX_PARAMS {"x", T_U8}, BLOCK_SCALE_PARAMS("", describe_blocks)
#define LAYOUT_FIELDS                                                        \
    FIELD(INT, block_layout, rows, 0), FIELD(INT, block_layout, columns, 0), \
        FIELD(INT, block_layout, bits, 4), FIELD(INT, block_layout, block, 32)

/* OP_KEEP, since folding it would store the weights as floats. */
const fxq_op op_dequantize_blocks = {
    .name = "dequantize_blocks",
    PARAMS(MATRIX_PARAMS),
    ATTRS(block_layout, LAYOUT_FIELDS),
    .traits = OP_CHEAP | OP_KEEP,
    .infer = infer_dequantize_blocks,
    .eval = eval_dequantize_blocks,
};

static bool infer_round_blocks(const op_call *c) {
    int64_t block = ((const round_blocks_attrs *)c->attrs)->block;
    return infer_like_input(c) && (rounded_block_suits(&(block_layout){0}, block) ||
                                   REFUSE(c, "`block` must be a multiple of 8, from 8 to 128"));
}

static void eval_round_blocks(const op_call *c) {
    int64_t block = ((const round_blocks_attrs *)c->attrs)->block;
    int64_t columns = last_dim(c->out);
    const float *x = c->in[0]->data;
    float *y = c->out->data;
    for (int64_t at = 0, total = tensor_count(c->out); at < total;) {
        int8_t codes[LONGEST_ROUNDED_BLOCK];
        int64_t count = min64(block, columns - at % columns);
        float scale = round_block(x + at, count, codes);
        for (int64_t i = 0; i < count; i++)
            y[at++] = (float)codes[i] * scale;
    }
}

const fxq_op op_round_blocks = {
    .name = "round_blocks",
    PARAMS({"x", T_F32, 1}),
    ATTRS(round_blocks_attrs, FIELD(INT, round_blocks_attrs, block, 32)),
    .traits = OP_CHEAP | OP_KEEP,
    .infer = infer_round_blocks,
    .eval = eval_round_blocks,
};

static bool infer_block_linear(const op_call *c) {
    const block_linear_attrs *a = c->attrs;
    const fxq_tensor *residual = coded_operand(c, OPERAND_RESIDUAL).codes;
    if (!check_matrix(c, OPERAND_WEIGHT))
        return false;
    *c->out = *c->in[0];
    c->out->shape[c->out->rank - 1] = a->layout.rows;
    if (!dims_may_equal(c->dims, last_dim(c->in[0]), a->layout.columns))
        return REFUSE(c, "the last size of `x` must be `columns`");
    const fxq_tensor *weight = coded_operand(c, OPERAND_WEIGHT).codes;
    const fxq_tensor plain = {FXQ_S8, 2, {a->layout.rows, a->layout.columns}};
    if (weight->dtype == FXQ_S8 &&
        (!same_type(weight, &plain) || a->layout.bits != 8 || a->layout.block || a->x_block))
        return REFUSE(
            c, "an s8 `weight` must be [rows, columns], with bits=8, block=0 and no `x_block`");
    if (a->x_block && !rounded_block_suits(&a->layout, a->x_block))
        return REFUSE(c, "`x_block` must be a multiple of 8, up to 128, that divides `block`");
    return check_vector(c, operand_position(c->op, OPERAND_BIAS), a->layout.rows) &&
           (!residual || has_sizes(c, residual, c->out->shape, c->out->rank) ||
            REFUSE(c, "`residual` must have the result's type"));
}

/* The input of block_linear, rounded. */
typedef struct rounded_rows {
    int64_t block, segments; /* the length of a row's blocks, and their number */
    float *scales;
    int8_t *codes;
} rounded_rows;

/* Continues `sum` with a term for each block of the input's row. The term is in the unit of the
 * block's scale, and so is exact unless the zero point is not an integer. */
static float add_rounded(float sum, const rounded_rows *x, int64_t row, const block_matrix *w,
                         int64_t output, const uint8_t *weights) {
    const block_layout *l = &w->layout;
    const int8_t *codes = x->codes + row * l->columns;
    for (int64_t segment = 0, k = 0; segment < x->segments; segment++) {
        const int64_t index = block_param_index(l, output, k / block_length(l));
        const float scale = x->scales[row * x->segments + segment];
        int32_t products = 0;
        int32_t total = 0;
        for (int64_t end = min64(k + x->block, l->columns); k < end; k++) {
            products += codes[k] * weights[k];
            total += codes[k];
        }
        const float unit = scale_unit(scale);
        float term = fmaf(block_zero_point(w, index), (float)-total * unit, (float)products * unit);
        sum = fmaf(term, (float)element_real(&w->scale, index) * (scale / unit), sum);
    }
    return sum;
}

static void dequantize_plain_row(const block_matrix *m, int64_t row, float *y) {
    const int8_t *codes = (const int8_t *)m->codes + row * m->layout.columns;
    const int64_t index = block_param_index(&m->layout, row, 0);
    const float scale = (float)element_real(&m->scale, index);
    const float zero = block_zero_point(m, index);
    for (int64_t k = 0; k < m->layout.columns; k++)
        y[k] = ((float)(codes[k] + 128) - zero) * scale;
}

static void eval_block_linear(const op_call *c) {
    const block_linear_attrs *a = c->attrs;
    const block_matrix w = block_operand(c, OPERAND_WEIGHT);
    const fxq_tensor *bias = coded_operand(c, OPERAND_BIAS).codes;
    const fxq_tensor *residual = coded_operand(c, OPERAND_RESIDUAL).codes;
    const bool is_plain = coded_operand(c, OPERAND_WEIGHT).codes->dtype == FXQ_S8;
    const float *x = c->in[0]->data;
    const int64_t depth = w.layout.columns;
    const int64_t rows = tensor_count(c->in[0]) / depth;
    rounded_rows rounded = {a->x_block, a->x_block ? ceil_div(depth, a->x_block) : 0};
    /* One row of weights, and then the rounded input. */
    float *weights =
        work_memory(c->ctx, depth + rows * (rounded.segments + depth / 4 + 1), sizeof *x);
    if (!weights)
        return;
    rounded.scales = weights + depth;
    rounded.codes = (int8_t *)(rounded.scales + rows * rounded.segments);
    for (int64_t i = 0; i < rows * rounded.segments; i++) {
        const int64_t k = i % rounded.segments * rounded.block;
        const int64_t at = i / rounded.segments * depth + k;
        rounded.scales[i] =
            round_block(x + at, min64(rounded.block, depth - k), rounded.codes + at);
    }
    for (int64_t output = 0; output < w.layout.rows; output++) {
        if (a->x_block)
            block_unpack_row(&w.layout, w.codes, output, (uint8_t *)weights);
        else if (is_plain)
            dequantize_plain_row(&w, output, weights);
        else
            block_dequantize_row(&w, output, weights);
        for (int64_t row = 0; row < rows; row++) {
            const int64_t at = row * w.layout.rows + output;
            float sum = 0;
            start_chains(&sum, bias, output, 1);
            if (a->x_block)
                sum = add_rounded(sum, &rounded, row, &w, output, (const uint8_t *)weights);
            else
                add_products(&sum, x + row * depth, (chain_weights){weights, depth, 1, 1, depth});
            sum = residual ? sum + ((const float *)residual->data)[at] : sum;
            ((float *)c->out->data)[at] = clamp_float(sum, a->min, a->max);
        }
    }
}

const fxq_op op_block_linear = {
    .name = "block_linear",
    PARAMS({"x", T_F32, 1}, {"weight", T_U8 | T_S8}, BLOCK_SCALE_PARAMS("weight_", describe_blocks),
           {"bias", T_F32, .optional = true}, {"residual", T_F32, .optional = true}),
    ATTRS(block_linear_attrs, LAYOUT_FIELDS, FIELD(INT, block_linear_attrs, x_block, 0),
          FIELD(FLOAT, block_linear_attrs, min, -INFINITY),
          FIELD(FLOAT, block_linear_attrs, max, INFINITY)),
    .infer = infer_block_linear,
    .eval = eval_block_linear,
    .macs_per_element = macs_of_row,
};

static bool infer_block_gather(const op_call *c) {
    const fxq_tensor *indices = coded_operand(c, 1).codes;
    if (indices->rank == FXQ_MAX_RANK)
        return REFUSE(c, "the result has more than %d axes", FXQ_MAX_RANK);
    *c->out = *indices;
    c->out->dtype = FXQ_F32;
    c->out->shape[c->out->rank++] = ((const block_layout *)c->attrs)->columns;
    return check_matrix(c, OPERAND_INPUT);
}

static void eval_block_gather(const op_call *c) {
    const block_gather_attrs *a = c->attrs;
    const block_matrix m = block_operand(c, OPERAND_INPUT);
    const fxq_tensor *indices = coded_operand(c, 1).codes;
    for (int64_t i = 0, count = tensor_count(indices); i < count; i++) {
        int64_t row = element_integer(indices, i);
        if (row >= m.layout.rows || row < (a->nonnegative ? 0 : -m.layout.rows)) {
            error_set(c->ctx, FXQ_ERROR_INVALID, "index %lld is outside axis 0, whose size is %lld",
                      (long long)row, (long long)m.layout.rows);
            return;
        }
        block_dequantize_row(&m, row < 0 ? row + m.layout.rows : row,
                             (float *)c->out->data + i * m.layout.columns);
    }
}

const fxq_op op_block_gather = {
    .name = "block_gather",
    PARAMS(MATRIX_PARAMS, {"indices", T_INDEX}),
    ATTRS(block_gather_attrs, LAYOUT_FIELDS, FLAG_FIELD(block_gather_attrs, nonnegative)),
    .traits = OP_KEEP,
    .infer = infer_block_gather,
    .eval = eval_block_gather,
};
