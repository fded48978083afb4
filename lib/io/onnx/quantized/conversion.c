/* QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. */
#include "io/onnx/quantized/quantized.h"

coding coding_at(importer *im, int scale, int64_t axis) {
    return (coding){input(im, scale), optional_input(im, scale + 1), axis};
}

/* Lowering must see that a chosen zero point belongs to its codes, so its cast is undone. */
static fxq_node *wide_zero_point(importer *im, fxq_node *zero) {
    fxq_node *item = fxq_node_is_call(zero, "cast") ? fxq_node_arg(zero, 0) : NULL;
    bool chosen = fxq_node_is_call(item, "getitem") && type_at(item)->dtype == FXQ_S32 &&
                  fxq_node_is_call(fxq_node_arg(item, 0), "choose_qparams");
    return chosen ? item : fxq_node_fold(emit_cast(im, zero, FXQ_S32));
}

static fxq_node *broadcast_to(importer *im, fxq_node *x, const fxq_tensor *type) {
    if (same_shape(type_at(x), type))
        return x;
    x = fxq_node_fold(
        emit(im, "expand", ARGS(x), WITH(list_literal("shape", type->shape, type->rank))));
    /* A fixed size that meets a free one gives a third formula. */
    return emit_reshape(im, x, type->shape, type->rank);
}

/* The form that the quantize and dequantize ops take for a tensor of type `x`. */
static coding usual_coding(importer *im, coding c, const fxq_tensor *x) {
    fxq_node *params[] = {
        c.scale ? emit_cast(im, c.scale, FXQ_F32) : emit_scalar(im, FXQ_F32, 1),
        c.zero_point ? wide_zero_point(im, c.zero_point) : emit_scalar(im, FXQ_S32, 0),
    };
    fxq_tensor shape = {0};
    for (size_t i = 0; i < COUNT_OF(params); i++) {
        if (is_scalar(type_at(params[i])))
            params[i] = emit_reshape(im, params[i], shape.shape, 0);
        if (type_at(params[i])->rank > shape.rank)
            shape = *type_at(params[i]);
    }
    int axis = shape.rank == 1 ? axis_of(im, c.axis, x->rank) : 0;
    if (shape.rank > 1) {
        int spanned = x->rank;
        while (spanned > 0 && x->rank - spanned < shape.rank &&
               shape.shape[shape.rank - 1 - (x->rank - spanned)] == 1)
            spanned--;
        shape = *x;
        for (int i = spanned; i < x->rank; i++)
            shape.shape[i] = 1;
    }
    return (coding){broadcast_to(im, params[0], &shape), broadcast_to(im, params[1], &shape), axis};
}

/* The ops have no u16 codes, but s32 ones can be kept to that range. */
static fxq_dtype stored_as(importer *im, fxq_dtype dtype) {
    if (dtypes[dtype].is_float || dtype == FXQ_BOOL || dtypes[dtype].highest > INT32_MAX)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "codes of type %s are not supported",
                  dtype_names[dtype]);
    return dtypes[dtype].size == 1 || dtype == FXQ_S16 ? dtype : FXQ_S32;
}

static fxq_node *convert(importer *im, const char *op, fxq_node *x, coding c, fxq_dtype dtype) {
    coding usual = usual_coding(im, c, type_at(x));
    fxq_literal literals[] = {
        int_literal("axis", usual.axis),
        int_literal("qmin", dtypes[dtype].lowest),
        int_literal("qmax", dtypes[dtype].highest),
        word_literal("dtype", dtype_names[stored_as(im, dtype)]),
        int_literal("divide", true),
    };
    return emit(im, op, ARGS(x, usual.scale, usual.zero_point), literals,
                (int)COUNT_OF(literals) - (strcmp(op, "quantize") != 0));
}

fxq_node *emit_dequantize(importer *im, fxq_node *codes, coding c) {
    fxq_dtype dtype = type_at(codes)->dtype;
    return convert(im, "dequantize", emit_cast(im, codes, stored_as(im, dtype)), c, dtype);
}

fxq_node *emit_quantize(importer *im, fxq_node *x, coding c, fxq_dtype dtype) {
    dtype = c.zero_point ? type_at(c.zero_point)->dtype : dtype;
    return emit_cast(im, convert(im, "quantize", emit_cast(im, x, FXQ_F32), c, dtype), dtype);
}

fxq_node *emit_dynamic_quantize(importer *im, fxq_node *x, coding *chosen) {
    fxq_node *both =
        fxq_add_call(im->graph, "choose_qparams", ARGS(x), WITH(word_literal("method", "onnx")));
    chosen->scale = emit(im, "getitem", ARGS(both), WITH(int_literal("index", 0)));
    chosen->zero_point = emit(im, "getitem", ARGS(both), WITH(int_literal("index", 1)));
    return convert(im, "quantize", x, *chosen, FXQ_U8);
}

static fxq_node *dynamic_quantize(importer *im) {
    coding chosen = {0};
    fxq_node *codes = emit_dynamic_quantize(im, input(im, 0), &chosen);
    define_output(im, 1, chosen.scale);
    define_output(im, 2, emit_cast(im, chosen.zero_point, FXQ_U8));
    return codes;
}

fxq_node *emit_move_axis(importer *im, fxq_node *x, int from, int to) {
    sizes perm = {type_at(x)->rank};
    for (int i = 0, next = 0; i < perm.count; i++) {
        next += next == from;
        perm.at[i] = i == to ? from : next++;
    }
    return !x || from == to
               ? x
               : emit(im, "transpose", ARGS(x), WITH(list_literal("perm", perm.at, perm.count)));
}

static fxq_node *convert_whole(importer *im, fxq_node *x, coding c) {
    if (strcmp(im->row->target, "dequantize") == 0)
        return emit_dequantize(im, x, c);
    int64_t wanted = int_attribute(im, "output_dtype", 0);
    return emit_quantize(im, x, c, wanted ? onnx_dtype(im, wanted) : FXQ_U8);
}

/* With the blocked axis last and cut into rows, each row has one scale. */
fxq_node *convert_blocks(importer *im, fxq_node *x, coding c, int64_t block) {
    int last = type_at(x)->rank - 1;
    int axis = axis_of(im, c.axis, last + 1);
    if (block < 0 || type_at(c.scale)->rank != last + 1 || last + 1 == FXQ_MAX_RANK ||
        (c.zero_point && !same_shape(type_at(c.zero_point), type_at(c.scale))))
        return INVALID(im, "blocks need a positive size, and scales and zero points of x's rank");
    x = emit_move_axis(im, x, axis, last);
    fxq_tensor rows = *type_at(x);
    fxq_dim length = rows.shape[last];
    fxq_dim size = DIM(im, MIN, block, length);
    rows.shape[last] = type_at(c.scale)->shape[axis];
    rows.shape[last + 1] = 1;
    c.scale = emit_reshape(im, emit_move_axis(im, c.scale, axis, last), rows.shape, last + 2);
    if (c.zero_point)
        c.zero_point =
            emit_reshape(im, emit_move_axis(im, c.zero_point, axis, last), rows.shape, last + 2);
    fxq_dim missing = DIM(im, SUB, DIM(im, MUL, rows.shape[last], size), length);
    if (fxq_dim_is_constant(missing) && (missing < 0 || missing >= block))
        return INVALID(im, "the number of scales does not suit `block_size`");
    if (missing)
        x = emit(im, "pad", ARGS(x),
                 WITH(int_literal("axis", last), int_literal("after", missing)));
    rows.shape[last + 1] = size;
    x = emit_merge_from(im, convert_whole(im, emit_reshape(im, x, rows.shape, last + 2), c), last);
    x = emit(im, "slice", ARGS(x), WITH(int_literal("axis", last), int_literal("count", length)));
    return emit_move_axis(im, x, last, axis);
}

static fxq_node *conversion(importer *im, fxq_node *x, fxq_node *zero_point) {
    coding c = {input(im, 1), zero_point, int_attribute(im, "axis", 1)};
    int64_t block = int_attribute(im, "block_size", 0);
    if (failed(im->ctx))
        return NULL;
    return block && !is_scalar(type_at(c.scale)) ? convert_blocks(im, x, c, block)
                                                 : convert_whole(im, x, c);
}

static fxq_node *quantize_linear(importer *im) {
    fxq_node *x = input(im, 0);
    return conversion(im, x, optional_input(im, 2));
}

static fxq_node *dequantize_linear(importer *im) {
    fxq_node *y =
        dequantize_stored(im, int_attribute(im, "axis", 1), int_attribute(im, "block_size", 0));
    if (y || failed(im->ctx))
        return y;
    fxq_node *x = codes_input(im, 0);
    x = x ? x : input(im, 0);
    fxq_dtype scale = declared_dtype(im, 1);
    im->half = dtypes[scale].is_float && dtypes[scale].size == 2 ? scale : FXQ_F32;
    return conversion(im, x, codes_input(im, 2));
}

/* `saturate` concerns only float8, and the others only how much of f32's precision is kept. */
const onnx_op onnx_conversion_ops[] = {
    {"DequantizeLinear", dequantize_linear, "dequantize", " output_dtype ", .reads_stored = true},
    {"DequantizeLinear", dequantize_linear, "dequantize", MICROSOFT, .reads_stored = true},
    {"DynamicQuantizeLinear", dynamic_quantize},
    {"QuantizeLinear", quantize_linear, "quantize", " saturate precision "},
    {"QuantizeLinear", quantize_linear, "quantize", MICROSOFT},
    {0},
};
