/* Block weights: MatMulNBits, GatherBlockQuantized, and DequantizeLinear of stored codes.
 *
 * A matrix becomes a dequantize_blocks whose rows run along the blocked axis. Other ranks, and
 * blocks that are no multiple of 8, get a byte for each code and an ordinary dequantize. */
#include "io/onnx/quantized/quantized.h"
#include "io/onnx/quantized/stored.h"

#include <fxq/file.h>

enum { LEAST_BLOCK = 16, INT8_ACCURACY = 4 };

static bool check_block_size(importer *im, int64_t block) {
    return (block >= LEAST_BLOCK && block <= INT32_MAX && (block & (block - 1)) == 0) ||
           FAIL(im->ctx, FXQ_ERROR_INVALID,
                "`block_size` is %lld: expected a power of two, of at least %d", (long long)block,
                LEAST_BLOCK);
}

static bool check_bits(importer *im, int64_t bits) {
    return bits == 2 || bits == 4 || bits == 8 ||
           FAIL(im->ctx, FXQ_ERROR_UNSUPPORTED, "`bits` is %lld: expected 2, 4 or 8",
                (long long)bits);
}

static bool holds_bytes(const stored_tensor *t) {
    return t->type.dtype == FXQ_U8 && t->bits == 8;
}

static bool holds_codes(const stored_tensor *t) {
    return t->name && (t->type.dtype == FXQ_U8 || t->type.dtype == FXQ_S8);
}

static bool holds_floats(const stored_tensor *t) {
    return t->name && computed_as(t->type.dtype) == FXQ_F32;
}

static bool check_type(importer *im, const stored_tensor *t, bool fits, const char *what,
                       const char *expected) {
    return !failed(im->ctx) &&
           (fits || FAIL(im->ctx, FXQ_ERROR_INVALID, "expected the %s '%s' to %s", what, t->name,
                         expected));
}

static bool check_shape(importer *im, const stored_tensor *t, const char *what,
                        const fxq_tensor *shape, int64_t block) {
    if (same_shape(&t->type, shape))
        return true;
    fxq_tensor wanted = *shape;
    wanted.dtype = t->type.dtype;
    char *texts[] = {fxq_type_text(im->graph, &t->type), fxq_type_text(im->graph, &wanted)};
    error_set(im->ctx, FXQ_ERROR_INVALID, "the %s '%s' are %s, but a `block_size` of %lld needs %s",
              what, t->name, or_empty(texts[0]), (long long)block, or_empty(texts[1]));
    fxq_text_free(im->ctx, texts[0]);
    fxq_text_free(im->ctx, texts[1]);
    return false;
}

/* MatMulNBits */

enum { NBITS_X, NBITS_CODES, NBITS_SCALES, NBITS_ZEROS, NBITS_GROUPS, NBITS_BIAS };

/* Makes it a matrix of `length` elements for each row of the weight. Exporters disagree on these
 * tensors' ranks, so only their sizes count. */
static bool view_as_rows(importer *im, stored_tensor *t, const char *what, const block_layout *l,
                         int64_t length, int bits) {
    bool is_packed = holds_bytes(t);
    int64_t needed = l->rows * (is_packed ? ceil_div(length * bits, 8) : length);
    if (tensor_count(&t->type) != needed)
        return FAIL(im->ctx, FXQ_ERROR_INVALID,
                    "the %s '%s' have %lld elements, but N=%lld, K=%lld, bits=%d and "
                    "block_size=%lld need %lld",
                    what, t->name, (long long)tensor_count(&t->type), (long long)l->rows,
                    (long long)l->columns, bits, (long long)l->block, (long long)needed);
    if (is_packed)
        view_as_packed(t, bits, (fxq_tensor){.rank = 2, .shape = {l->rows, length}});
    else
        t->pitch = length;
    return true;
}

static bool read_nbits_weight(importer *im, stored_blocks *b) {
    int64_t bits = int_attribute(im, "bits", 4);
    int64_t block = int_attribute(im, "block_size", 0);
    int64_t rows = int_attribute(im, "N", 0);
    int64_t columns = int_attribute(im, "K", 0);
    if (!check_bits(im, bits) || !check_block_size(im, block))
        return false;
    if (!is_packable(rows, columns, block))
        return FAIL(im->ctx, FXQ_ERROR_INVALID, "expected `N` and `K` to be from 1 to 2^31 - 1");
    if (int_attribute(im, "weight_prepacked", 0))
        return FAIL(im->ctx, FXQ_ERROR_UNSUPPORTED,
                    "`weight_prepacked` is set: the weights are laid out for a GPU");
    b->layout = packed_layout(rows, columns, (int)bits, block);
    b->default_zero_point = 1 << (bits - 1);
    b->codes = required_stored_input(im, NBITS_CODES, "codes");
    b->scale = required_stored_input(im, NBITS_SCALES, "scales");
    if (has_input(im, NBITS_ZEROS))
        b->zero_point = required_stored_input(im, NBITS_ZEROS, "zero points");
    int64_t blocks = blocks_in_row(&b->layout);
    stored_tensor *zero = &b->zero_point;
    return check_type(im, &b->codes, holds_bytes(&b->codes), "codes", "be uint8") &&
           check_type(im, &b->scale, holds_floats(&b->scale), "scales", "be floats") &&
           view_as_rows(im, &b->codes, "codes", &b->layout, blocks * block, (int)bits) &&
           view_as_rows(im, &b->scale, "scales", &b->layout, blocks, (int)bits) &&
           (!zero->name || (check_type(im, zero, holds_bytes(zero) || holds_floats(zero),
                                       "zero points", "be uint8 or floats") &&
                            view_as_rows(im, zero, "zero points", &b->layout, blocks, (int)bits)));
}

static bool check_groups(importer *im, const block_layout *l) {
    const fxq_tensor *groups = type_at(optional_input(im, NBITS_GROUPS));
    bool in_order = groups->data && groups->rank == 1 && groups->shape[0] >= l->columns;
    for (int64_t k = 0; in_order && k < l->columns; k++)
        in_order = element_integer(groups, k) == k / l->block;
    return in_order || !has_input(im, NBITS_GROUPS) ||
           FAIL(im->ctx, FXQ_ERROR_UNSUPPORTED,
                "`g_idx` ('%s') does not put neighbouring inputs in each block; quantize the model "
                "without reordering by activations",
                im->node->inputs[NBITS_GROUPS]);
}

static fxq_node *matmul_nbits(importer *im) {
    stored_blocks b = {0};
    bool may_round = int_attribute(im, "accuracy_level", 0) == INT8_ACCURACY;
    fxq_node *x = emit_cast(im, input(im, NBITS_X), FXQ_F32);
    if (!x || !read_nbits_weight(im, &b) || !check_groups(im, &b.layout))
        return NULL;
    im->half = input_value(im, NBITS_X)->half;
    int last = type_at(x)->rank - 1;
    fxq_dim length = last < 0 ? 0 : type_at(x)->shape[last];
    if (fxq_dim_is_constant(length) && length != b.layout.columns)
        return INVALID(im, "`K` is %lld, but the input's rows have %lld elements",
                       (long long)b.layout.columns, (long long)length);
    /* An embedding that is tied to this layer has gathered from rows padded to whole blocks. */
    stored_blocks padded = b;
    padded.layout.columns = b.codes.pitch;
    if (padded.layout.columns != b.layout.columns && has_imported_codes(im, &padded)) {
        x = COMPOSE(im, pad, x, last, 0, padded.layout.columns - b.layout.columns, "constant", 0);
        b = padded;
    }
    fxq_node *weight = import_blocks(im, &b);
    if (weight && may_round) {
        block_layout l = layout_of(weight);
        int64_t block = min64(usual_rounded_block(&l), b.layout.block);
        x = emit(im, "round_blocks", ARGS(x), WITH(int_literal("block", block)));
    }
    return EMIT(im, "linear", x, weight, optional_input(im, NBITS_BIAS));
}

/* Tensors of any rank, with blocks along one axis */

static fxq_tensor shape_of_scales(const stored_tensor *codes, int axis, int64_t block) {
    fxq_tensor shape = codes->type;
    shape.shape[axis] = shape.shape[axis] / block + (shape.shape[axis] % block != 0);
    return shape;
}

static bool has_type_of(const stored_tensor *t, const stored_tensor *codes) {
    return t->type.dtype == codes->type.dtype && t->bits == codes->bits;
}

/* NULL, and no error, if dequantize_blocks cannot hold it. */
static fxq_node *packed_matrix(importer *im, stored_blocks *b, int axis, int64_t block) {
    const fxq_dim *shape = b->codes.type.shape;
    if (b->codes.type.rank != 2 || !is_packable(shape[1 - axis], shape[axis], block))
        return NULL;
    b->layout = packed_layout(shape[1 - axis], shape[axis], b->codes.bits, block);
    b->is_transposed = axis == 0;
    fxq_node *matrix = import_blocks(im, b);
    return b->is_transposed ? COMPOSE(im, transpose, matrix, LIST(1, 0)) : matrix;
}

static bool check_parameters(importer *im, const stored_blocks *b, int axis, int64_t block) {
    fxq_tensor shape = shape_of_scales(&b->codes, axis, block);
    const stored_tensor *zero = &b->zero_point;
    return check_type(im, &b->scale, holds_floats(&b->scale), "scales", "be floats") &&
           check_shape(im, &b->scale, "scales", &shape, block) &&
           (!zero->name || (check_type(im, zero, has_type_of(zero, &b->codes), "zero points",
                                       "have the type of the codes") &&
                            check_shape(im, zero, "zero points", &shape, block)));
}

/* GatherBlockQuantized */

enum { TABLE_CODES, TABLE_INDICES, TABLE_SCALES, TABLE_ZEROS };

/* Bytes hold `bits`-wide codes along the last axis, and so do the bytes of their zero points. */
static bool view_table_bytes(importer *im, stored_blocks *b, int64_t bits, int axis,
                             int64_t block) {
    fxq_tensor shape = b->codes.type;
    int last = shape.rank - 1;
    if (!check_bits(im, bits))
        return false;
    shape.shape[last] *= 8 / bits;
    view_as_packed(&b->codes, (int)bits, shape);
    b->default_zero_point = 1 << (bits - 1);
    if (!b->zero_point.name || !holds_bytes(&b->zero_point))
        return true;
    shape = shape_of_scales(&b->codes, axis, block);
    fxq_tensor bytes = shape;
    bytes.shape[last] = ceil_div(shape.shape[last] * bits, 8);
    if (!check_shape(im, &b->zero_point, "zero points", &bytes, block))
        return false;
    view_as_packed(&b->zero_point, (int)bits, shape);
    return true;
}

static fxq_node *unpacked_table(importer *im, const stored_blocks *b, int axis, int64_t block) {
    coding c = {input(im, TABLE_SCALES), NULL, axis};
    const fxq_tensor *shape = &b->scale.type;
    c.zero_point = b->zero_point.name
                       ? import_unpacked(im, &b->zero_point)
                       : COMPOSE(im, expand, emit_scalar(im, FXQ_S32, b->default_zero_point),
                                 shape->shape, shape->rank);
    return convert_blocks(im, import_unpacked(im, &b->codes), c, block);
}

static fxq_node *gather_block_quantized(importer *im) {
    stored_blocks b = {required_stored_input(im, TABLE_CODES, "codes")};
    b.scale = required_stored_input(im, TABLE_SCALES, "scales");
    if (has_input(im, TABLE_ZEROS))
        b.zero_point = required_stored_input(im, TABLE_ZEROS, "zero points");
    int64_t bits = int_attribute(im, "bits", 4);
    int64_t block = int_attribute(im, "block_size", 128);
    if (!check_type(im, &b.codes,
                    holds_bytes(&b.codes) || (holds_codes(&b.codes) && b.codes.bits < 8), "codes",
                    "be int4, uint4 or uint8") ||
        !check_block_size(im, block))
        return NULL;
    int axis = axis_of(im, int_attribute(im, "quantize_axis", 1), b.codes.type.rank);
    int gathered = axis_of(im, int_attribute(im, "gather_axis", 0), b.codes.type.rank);
    if (failed(im->ctx) ||
        (holds_bytes(&b.codes) && !view_table_bytes(im, &b, bits, axis, block)) ||
        !check_parameters(im, &b, axis, block))
        return NULL;
    im->half = b.scale.half;
    fxq_node *table = packed_matrix(im, &b, axis, block);
    if (!table && !failed(im->ctx))
        table = unpacked_table(im, &b, axis, block);
    return emit(im, "gather", ARGS(table, input(im, TABLE_INDICES)),
                WITH(int_literal("axis", gathered)));
}

/* DequantizeLinear */

/* Narrow codes with a scale for each index of `axis` have one block along the other axis. */
static fxq_node *packed_channels(importer *im, stored_blocks *b, int axis) {
    const fxq_tensor *codes = &b->codes.type;
    const fxq_tensor channels = {.rank = 1, .shape = {codes->shape[axis]}};
    if (codes->rank != 2 || !holds_floats(&b->scale) || !same_shape(&b->scale.type, &channels) ||
        (b->zero_point.name &&
         !(has_type_of(&b->zero_point, &b->codes) && same_shape(&b->zero_point.type, &channels))))
        return NULL;
    b->scale.pitch = b->zero_point.pitch = axis == 0 ? 1 : channels.shape[0];
    return packed_matrix(im, b, 1 - axis, INT64_MAX);
}

fxq_node *dequantize_stored(importer *im, int64_t axis, int64_t block) {
    stored_blocks b = {stored_input(im, 0)};
    if (!holds_codes(&b.codes) || block < 0 || (block == 0 && b.codes.bits == 8))
        return NULL;
    b.scale = stored_input(im, 1);
    b.zero_point = stored_input(im, 2);
    if (!b.scale.name || is_scalar(&b.scale.type) || (has_input(im, 2) && !b.zero_point.name))
        return NULL;
    int along = axis_of(im, axis, b.codes.type.rank);
    if (failed(im->ctx) || (block && !check_parameters(im, &b, along, block)))
        return NULL;
    im->half = b.scale.half;
    return block ? packed_matrix(im, &b, along, block) : packed_channels(im, &b, along);
}

fxq_node *codes_input(importer *im, int index) {
    stored_tensor t = stored_input(im, index);
    return t.name && t.bits < 8 ? import_unpacked(im, &t) : optional_input(im, index);
}

const onnx_op onnx_block_ops[] = {
    {"GatherBlockQuantized", gather_block_quantized, "dequantize", MICROSOFT, .reads_stored = true},
    {"MatMulNBits", matmul_nbits, MICROSOFT, .reads_stored = true},
    {0},
};

/* A layer or an embedding reaches the kernels only if it reads dequantize_blocks itself. */

static bool is_block_matrix(const fxq_match *m) {
    return fxq_node_is_call(fxq_match_value(m, "w"), "dequantize_blocks");
}

static const fxq_rule_def block_rules[] = {
    {.pattern = "transpose(transpose(w, perm=[1, 0]), perm=[1, 0])",
     .replacement = "w",
     .when = is_block_matrix},
    {.pattern = "matmul(x, transpose(w, perm=[1, 0]))",
     .replacement = "linear(x, w)",
     .when = is_block_matrix},
};

void onnx_blocks_finish(importer *im) {
    build_rewrite(im->graph, "block-weights", block_rules, COUNT_OF(block_rules));
}
