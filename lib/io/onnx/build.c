/* Shorthands for making nodes. */
#include "io/onnx/importer.h"

enum { MOST_FOLDED_ELEMENTS = 64 };

fxq_literal int_literal(const char *name, fxq_dim value) {
    return (fxq_literal){name, FXQ_LITERAL_INT, 1, {value}};
}

/* A list that is too long keeps its count, and is refused for it. */
fxq_literal list_literal(const char *name, const fxq_dim *values, int count) {
    fxq_literal literal = {name, FXQ_LITERAL_INTS, count};
    for (int i = 0; i < count && i < FXQ_MAX_RANK; i++)
        literal.ints[i] = values[i];
    return literal;
}

fxq_literal float_literal(const char *name, double value) {
    return (fxq_literal){name, FXQ_LITERAL_FLOAT, .real = value};
}

fxq_literal word_literal(const char *name, const char *word) {
    return (fxq_literal){name, FXQ_LITERAL_WORD, .word = word};
}

fxq_node *emit(importer *im, const char *op, fxq_node *const *args, int count,
               const fxq_literal *literals, int literal_count) {
    fxq_node *n = fxq_add_call(im->graph, op, args, count, literals, literal_count);
    const fxq_tensor *type = type_at(n);
    for (int axis = 0; axis < type->rank; axis++)
        if (!fxq_dim_is_constant(type->shape[axis]))
            return n;
    return tensor_count(type) <= MOST_FOLDED_ELEMENTS ? fxq_node_fold(n) : n;
}

fxq_node *emit_scalar(importer *im, fxq_dtype dtype, double value) {
    union {
        double f64;
        float f32;
        int64_t s64;
        uint32_t s32;
        uint16_t f16;
    } storage = {0};
    fxq_tensor scalar = {dtype, .data = &storage};
    element_set_real(&scalar, 0, value);
    return fxq_add_constant(im->graph, "number", &scalar);
}

fxq_node *emit_cast(importer *im, fxq_node *x, fxq_dtype dtype) {
    return type_at(x)->dtype == dtype
               ? x
               : emit(im, "cast", ARGS(x), WITH(word_literal("dtype", dtype_names[dtype])));
}

fxq_node *emit_reshape(importer *im, fxq_node *x, const fxq_dim *shape, int rank) {
    if (rank == type_at(x)->rank &&
        memcmp(shape, type_at(x)->shape, (size_t)rank * sizeof *shape) == 0)
        return x;
    return emit(im, "reshape", ARGS(x), WITH(list_literal("shape", shape, rank)));
}

fxq_node *emit_squeeze(importer *im, fxq_node *x, unsigned axes) {
    sizes kept = {0};
    for (int axis = 0; axis < type_at(x)->rank; axis++)
        if (!(axes & 1U << axis))
            kept.at[kept.count++] = type_at(x)->shape[axis];
    return emit_reshape(im, x, kept.at, kept.count);
}

fxq_dim product_of(importer *im, const fxq_dim *dims, int count) {
    fxq_dim product = 1;
    for (int i = 0; i < count; i++)
        product = DIM(im, MUL, product, dims[i]);
    return product;
}

fxq_node *emit_merge_from(importer *im, fxq_node *x, int axis) {
    fxq_tensor merged = *type_at(x);
    merged.shape[axis] = product_of(im, merged.shape + axis, merged.rank - axis);
    return emit_reshape(im, x, merged.shape, axis + 1);
}
