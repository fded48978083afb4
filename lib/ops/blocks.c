#include "ops/blocks.h"

static encoding describe_blocks(const void *attrs, const fxq_tensor *codes) {
    (void)codes;
    const block_layout *l = attrs;
    encoding e = encoding_of_range(FXQ_U8, (code_range){0, l->bits == 4 ? 15 : UINT8_MAX});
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
    return check_stored_shape(c, t.codes, block_codes_type(l), "codes") &&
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

#define MATRIX_PARAMS(name, prefix) {name, T_U8}, BLOCK_SCALE_PARAMS(prefix, describe_blocks)
#define LAYOUT_FIELDS                                                        \
    FIELD(INT, block_layout, rows, 0), FIELD(INT, block_layout, columns, 0), \
        FIELD(INT, block_layout, bits, 4), FIELD(INT, block_layout, block, 32)

/* OP_KEEP, since folding it would store the weights as floats. */
const fxq_op op_dequantize_blocks = {
    .name = "dequantize_blocks",
    PARAMS(MATRIX_PARAMS("x", "")),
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
