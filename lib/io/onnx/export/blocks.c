/* Writing block weights.
 *
 * A linear layer becomes ONNX Runtime's MatMulNBits and an embedding its GatherBlockQuantized, and
 * the two share the initializers of a tied table. Any other reader, and a block that those
 * operators cannot take, gets the standard's blocked DequantizeLinear. */
#include "io/blocks.h"
#include "io/compose.h"
#include "io/onnx/export/exporter.h"

#include <assert.h>

enum {
    LEAST_BLOCK = 16,
    /* MatMulNBits rounds its input in blocks as long as the weights'. Longer ones than this would
     * lose accuracy that round_blocks keeps. */
    GREATEST_BLOCK = LONGEST_ROUNDED_BLOCK,
    INT8_ACCURACY = 4,
    BLOCKED_OPSET = 21,
    /* Spare slots of a dequantize_blocks' `node_values`, for the runtime's operators. */
    STORED_CODES = 1,
    STORED_SCALES,
    STORED_ZEROS,
};

/* How the weights lie in the file. */
typedef struct written_form {
    int64_t block;   /* divides the graph's, whose parameters are repeated */
    int64_t columns; /* with padding */
    int bits;
    bool pads_rows; /* to whole bytes */
} written_form;

static block_matrix matrix_of(const fxq_node *n) {
    fxq_operand q = {sizeof q};
    fxq_node_operand(n, "x", &q);
    return (block_matrix){layout_of(n), type_at(q.codes)->data, *type_at(q.scale),
                          *type_at(q.zero_point)};
}

static bool is_stored(const fxq_node *n) {
    for (int i = 0; i < fxq_node_arg_count(n); i++)
        if (arg_of(n, i) && !type_at(arg_of(n, i))->data)
            return false;
    return true;
}

static bool has_float_zero_points(const block_matrix *m) {
    return m->zero_point.data && m->zero_point.dtype != FXQ_U8;
}

/* The longest power of two that the blocks can be cut into, or 0. */
static int64_t runtime_block(const block_layout *l) {
    bool is_one_block = blocks_in_row(l) == 1;
    int64_t length = l->block ? l->block : l->columns;
    int64_t block = min64(length & -length, GREATEST_BLOCK);
    return block >= LEAST_BLOCK ? block : is_one_block ? 2 * LEAST_BLOCK : 0;
}

static written_form runtime_form(const block_layout *l) {
    int64_t block = runtime_block(l);
    assert(block > 0); /* suits_runtime() */
    return (written_form){block, round_up(l->columns, block), (int)l->bits, true};
}

static bool suits_runtime(const fxq_node *matrix, bool takes_float_zero_points) {
    if (!fxq_node_is_call(matrix, "dequantize_blocks") || !is_stored(matrix))
        return false;
    block_matrix m = matrix_of(matrix);
    return runtime_block(&m.layout) &&
           (!has_float_zero_points(&m) || (takes_float_zero_points && m.layout.bits == 4));
}

static bool is_block_layer(const fxq_node *n) {
    return fxq_node_is_call(n, "linear") && suits_runtime(arg_of(n, 1), true);
}

static bool is_block_embedding(const fxq_node *n) {
    return fxq_node_is_call(n, "gather") && suits_runtime(arg_of(n, 0), false) &&
           integer_of(n, "axis") == 0;
}

/* Initializers */

static void put_bits(uint8_t *bytes, int64_t index, int bits, int number) {
    bytes[index * bits / 8] |= (uint8_t)(number << (index * bits % 8));
}

/* Zeroed rows of integers, and in `pitch` the number of them from one row to the next. */
static fxq_tensor integer_rows(exporter *ex, const written_form *form, int64_t rows, int64_t length,
                               int64_t *pitch) {
    *pitch = form->pads_rows ? round_up(length, 8 / form->bits) : length;
    return (fxq_tensor){
        FXQ_U8,
        2,
        {rows, form->pads_rows ? *pitch * form->bits / 8 : length},
        arena_alloc(&ex->arena, (size_t)ceil_div(rows * *pitch * form->bits, 8), 1)};
}

/* The standard has a type for 4-bit integers, where the runtime's operators take bytes. */
static value add_integers(exporter *ex, const char *name, const fxq_tensor *t,
                          const written_form *form) {
    value added = add_initializer(ex, name, t);
    if (*added && !form->pads_rows && form->bits == 4) {
        Onnx__Tensor *stored = ex->initializers.at[ex->initializers.count - 1];
        stored->element_type = ONNX_UINT4;
        stored->raw.len = (stored->raw.len + 1) / 2;
    }
    return added;
}

static value write_codes(exporter *ex, const fxq_node *matrix, const written_form *form) {
    const block_matrix m = matrix_of(matrix);
    const block_layout l = m.layout;
    int64_t pitch = 0;
    fxq_tensor t = integer_rows(ex, form, l.rows, form->columns, &pitch);
    for (int64_t row = 0; t.data && row < l.rows; row++) {
        const uint8_t *codes = m.codes + block_row_offset(&l, row);
        for (int64_t k = 0; k < l.columns; k++)
            put_bits(t.data, row * pitch + k, form->bits, block_code(&l, codes, k));
    }
    if (form->pads_rows)
        t = (fxq_tensor){
            FXQ_U8, 3, {l.rows, form->columns / form->block, form->block * form->bits / 8}, t.data};
    return add_integers(ex, fxq_node_target(arg_of(matrix, 0)), &t, form);
}

static int64_t source_index(const block_layout *l, const written_form *form, int64_t row,
                            int64_t block) {
    return block_param_index(l, row, block * form->block / block_length(l));
}

static value write_floats(exporter *ex, const fxq_node *matrix, const fxq_node *parameters,
                          const written_form *form) {
    const block_layout l = layout_of(matrix);
    const fxq_tensor *from = type_at(parameters);
    fxq_tensor t = {from->dtype, 2, {l.rows, ceil_div(l.columns, form->block)}};
    t.data = arena_alloc(&ex->arena, tensor_bytes(&t), 1);
    for (int64_t row = 0, at = 0; t.data && row < l.rows; row++)
        for (int64_t block = 0; block < t.shape[1]; block++)
            copy_element(element_address(&t, at++),
                         element_address(from, source_index(&l, form, row, block)),
                         dtypes[t.dtype].size);
    return add_initializer(ex, fxq_node_target(parameters), &t);
}

static value write_zero_points(exporter *ex, const fxq_node *matrix, const written_form *form) {
    const block_matrix m = matrix_of(matrix);
    if (has_float_zero_points(&m))
        return write_floats(ex, matrix, arg_of(matrix, 2), form);
    int64_t blocks = ceil_div(m.layout.columns, form->block);
    int64_t pitch = 0;
    fxq_tensor t = integer_rows(ex, form, m.layout.rows, blocks, &pitch);
    for (int64_t row = 0; t.data && row < m.layout.rows; row++)
        for (int64_t block = 0; block < blocks; block++)
            put_bits(t.data, row * pitch + block, form->bits,
                     (int)block_zero_point(&m, source_index(&m.layout, form, row, block)));
    return add_integers(ex, m.zero_point.data ? fxq_node_target(arg_of(matrix, 2)) : "zero_point",
                        &t, form);
}

/* Parameters have the type of the activations. Runtimes fold this Cast when they load the model. */
static value widened(exporter *ex, value parameters, fxq_dtype dtype) {
    return dtype == FXQ_F16 ? cast_value(ex, parameters, FXQ_F32) : parameters;
}

/* The runtime's operators */

typedef struct runtime_operands {
    value codes, scales, zero_points;
} runtime_operands;

static runtime_operands operands_of(exporter *ex, const fxq_node *matrix) {
    const block_matrix m = matrix_of(matrix);
    value *kept = ex->values[fxq_node_id(matrix)].items;
    if (!kept[STORED_CODES]) {
        written_form form = runtime_form(&m.layout);
        kept[STORED_CODES] = write_codes(ex, matrix, &form);
        kept[STORED_SCALES] = write_floats(ex, matrix, arg_of(matrix, 1), &form);
        kept[STORED_ZEROS] = m.zero_point.data ? write_zero_points(ex, matrix, &form) : "";
    }
    value scales = widened(ex, kept[STORED_SCALES], m.scale.dtype);
    return (runtime_operands){kept[STORED_CODES], scales,
                              widened(ex, kept[STORED_ZEROS], m.zero_point.dtype)};
}

static value add_runtime_node(exporter *ex, const char *op, const block_layout *l,
                              const value *inputs, int count) {
    value result = add_node(ex, op, inputs, count);
    if (*result)
        ex->nodes.at[ex->nodes.count - 1]->domain = MICROSOFT_DOMAIN;
    ex->uses_runtime_operators = true;
    add_attribute(ex, int_literal("bits", l->bits));
    add_attribute(ex, int_literal("block_size", runtime_block(l)));
    return result;
}

static value block_layer(exporter *ex) {
    const fxq_node *x = arg_of(ex->node, 0);
    const block_layout l = layout_of(arg_of(ex->node, 1));
    bool rounds = fxq_node_is_call(x, "round_blocks");
    runtime_operands w = operands_of(ex, arg_of(ex->node, 1));
    value y = add_runtime_node(ex, "MatMulNBits", &l,
                               VALUES(value_of(ex, rounds ? arg_of(x, 0) : x), w.codes, w.scales,
                                      w.zero_points, "", arg_value(ex, 2)));
    add_attribute(ex, int_literal("K", l.columns));
    add_attribute(ex, int_literal("N", l.rows));
    if (rounds)
        add_attribute(ex, int_literal("accuracy_level", INT8_ACCURACY));
    return y;
}

static value first_columns(exporter *ex, value x, int64_t count) {
    return spell(ex, VALUES(x, integers_value(ex, &count, 1)), "Slice(a, [0], b, [-1])");
}

static value block_embedding(exporter *ex) {
    const block_layout l = layout_of(arg_of(ex->node, 0));
    const written_form form = runtime_form(&l);
    runtime_operands table = operands_of(ex, arg_of(ex->node, 0));
    value shape = integers_value(ex, (int64_t[]){l.rows, form.columns * l.bits / 8}, 2);
    value codes = add_node(ex, "Reshape", VALUES(table.codes, shape));
    value rows = add_runtime_node(ex, "GatherBlockQuantized", &l,
                                  VALUES(codes, arg_value(ex, 1), table.scales, table.zero_points));
    add_attribute(ex, int_literal("gather_axis", 0));
    add_attribute(ex, int_literal("quantize_axis", 1));
    return form.columns == l.columns ? rows : first_columns(ex, rows, l.columns);
}

/* The standard's operators */

static bool is_read_whole(exporter *ex, const fxq_node *matrix) {
    int count = fxq_node_users(matrix, NULL, 0);
    fxq_node **users = ARENA_NEW(&ex->arena, fxq_node *, count + 1);
    count = users ? fxq_node_users(matrix, users, count) : 0;
    for (int i = 0; i < count; i++)
        if (!is_block_embedding(users[i]) &&
            !(is_block_layer(users[i]) && arg_of(users[i], 0) != matrix))
            return true;
    return false;
}

/* DequantizeLinear has no zero points that are floats. */
static value by_arithmetic(exporter *ex, const fxq_node *matrix, written_form form) {
    const block_matrix m = matrix_of(matrix);
    form = (written_form){form.block, round_up(form.columns, form.block), 8, true};
    value codes = cast_value(ex, write_codes(ex, matrix, &form), FXQ_F32);
    value scales = widened(ex, write_floats(ex, matrix, arg_of(matrix, 1), &form), m.scale.dtype);
    value zeros = widened(ex, write_zero_points(ex, matrix, &form), m.zero_point.dtype);
    value padded = spell(ex, VALUES(codes, scales, zeros),
                         "Reshape(Mul(Sub(a, Unsqueeze(c, [2])), Unsqueeze(b, [2])), [0, -1])");
    return first_columns(ex, padded, m.layout.columns);
}

static value whole_matrix(exporter *ex) {
    const fxq_node *n = ex->node;
    if (!is_stored(n))
        return REFUSED(ex, "block weights can be exported only as constants, with their data");
    if (!is_read_whole(ex, n))
        return "";
    const block_matrix m = matrix_of(n);
    const block_layout *l = &m.layout;
    written_form form = {min64(block_length(l), round_up(l->columns, BLOCK_COLUMN_STEP)),
                         l->columns, (int)l->bits};
    if (has_float_zero_points(&m))
        return by_arithmetic(ex, n, form);
    ex->opset = (int)max64(ex->opset, BLOCKED_OPSET);
    value codes = write_codes(ex, n, &form);
    value scales = widened(ex, write_floats(ex, n, arg_of(n, 1), &form), m.scale.dtype);
    value y =
        add_node(ex, "DequantizeLinear", VALUES(codes, scales, write_zero_points(ex, n, &form)));
    add_attribute(ex, int_literal("axis", 1));
    add_attribute(ex, int_literal("block_size", form.block));
    return y;
}

/* The greatest power of two that is not above a float; in f64 the logarithm misses none. */
static value power_below(exporter *ex, value x) {
    return spell(ex, &x, 1, "Pow(2, Max(Floor(Add(Div(Log(a), Log(2)), 0.000000001)), -126))");
}

/* What round_block() does with the bits of a block's greatest magnitude: it adds a margin, and
 * takes a 128th of the next of the four steps between two powers of two. */
static value rounding_scale(exporter *ex, value greatest) {
    ex->numbers = FXQ_F64;
    value x = cast_value(ex, greatest, FXQ_F64);
    x = spell(ex, VALUES(x, power_below(ex, x)), "Add(a, Div(b, 128))");
    x = spell(ex, VALUES(x, power_below(ex, x)),
              "Max(Mul(Add(Floor(Div(Mul(a, 4), b)), 1), Div(b, 512)), Pow(2, -126))");
    ex->numbers = FXQ_F32;
    return cast_value(ex, x, FXQ_F32);
}

/* Dropped again if only MatMulNBits reads it, which rounds for itself. */
static value rounded_blocks(exporter *ex) {
    const fxq_tensor *type = type_at(ex->node);
    int64_t block = integer_of(ex->node, "block");
    fxq_dim length = last_dim(type);
    fxq_dim padded =
        DIM(ex, MUL, DIM(ex, FLOOR_DIV, DIM(ex, ADD, length, block - 1), block), block);
    fxq_tensor wider = *type;
    wider.shape[wider.rank - 1] = padded;
    value x = arg_value(ex, 0);
    if (padded != length) {
        value pads = sizes_value(ex, LIST(0, DIM(ex, SUB, padded, length)));
        x = spell(ex, VALUES(x, pads), "Pad(a, b, _, [-1])");
    }
    x = add_node(ex, "Reshape", VALUES(x, integers_value(ex, (int64_t[]){-1, block}, 2)));
    value scale = rounding_scale(ex, spell(ex, &x, 1, "ReduceMax(Abs(a), [1])"));
    value shape = sizes_value(ex, wider.shape, wider.rank);
    x = spell(ex, VALUES(x, scale, shape),
              "Reshape(Mul(Round(Mul(a, Reciprocal(b))), b), c, allowzero=1)");
    return padded == length
               ? x
               : spell(ex, VALUES(x, sizes_value(ex, &length, 1)), "Slice(a, [0], b, [-1])");
}

const export_row export_block_ops[] = {
    {"dequantize_blocks", .write = whole_matrix},
    {"gather", .write = block_embedding, is_block_embedding},
    {"linear", .write = block_layer, is_block_layer},
    {"round_blocks", .write = rounded_blocks},
    {0},
};
