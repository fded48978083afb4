#include "io/build.h"

enum { MOST_FOLDED_ELEMENTS = 64 };

const fxq_tensor *type_at(const fxq_node *value) {
    static const fxq_tensor scalar;
    return value && fxq_node_tensor(value) ? fxq_node_tensor(value) : &scalar;
}

int build_axis(fxq_graph *g, fxq_dim axis, int rank) {
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    error_set(fxq_graph_context(g), FXQ_ERROR_INVALID, "axis %lld is outside a rank of %d",
              (long long)axis, rank);
    return 0;
}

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

fxq_node *build_call(fxq_graph *g, const char *op, fxq_node *const *args, int count,
                     const fxq_literal *literals, int literal_count) {
    fxq_node *n = fxq_add_call(g, op, args, count, literals, literal_count);
    const fxq_tensor *type = type_at(n);
    for (int axis = 0; axis < type->rank; axis++)
        if (!fxq_dim_is_constant(type->shape[axis]))
            return n;
    return tensor_count(type) <= MOST_FOLDED_ELEMENTS ? fxq_node_fold(n) : n;
}

fxq_node *build_scalar(fxq_graph *g, fxq_dtype dtype, double value) {
    union {
        double f64;
        float f32;
        int64_t s64;
        uint32_t s32;
        uint16_t f16;
    } storage = {0};
    fxq_tensor scalar = {dtype, .data = &storage};
    element_set_real(&scalar, 0, value);
    return fxq_add_constant(g, "number", &scalar);
}

fxq_node *build_cast(fxq_graph *g, fxq_node *x, fxq_dtype dtype) {
    return type_at(x)->dtype == dtype
               ? x
               : build_call(g, "cast", ARGS(x), WITH(word_literal("dtype", dtype_names[dtype])));
}

fxq_node *build_reshape(fxq_graph *g, fxq_node *x, const fxq_dim *shape, int rank) {
    if (rank == type_at(x)->rank &&
        memcmp(shape, type_at(x)->shape, (size_t)rank * sizeof *shape) == 0)
        return x;
    return build_call(g, "reshape", ARGS(x), WITH(list_literal("shape", shape, rank)));
}

fxq_node *build_squeeze(fxq_graph *g, fxq_node *x, unsigned axes) {
    sizes kept = {0};
    for (int axis = 0; axis < type_at(x)->rank; axis++)
        if (!(axes & 1U << axis))
            kept.at[kept.count++] = type_at(x)->shape[axis];
    return build_reshape(g, x, kept.at, kept.count);
}

fxq_dim build_product(fxq_graph *g, const fxq_dim *dims, int count) {
    fxq_dim product = 1;
    for (int i = 0; i < count; i++)
        product = fxq_dim_apply(g, FXQ_DIM_MUL, product, dims[i]);
    return product;
}

fxq_node *build_merge_from(fxq_graph *g, fxq_node *x, int axis) {
    fxq_tensor merged = *type_at(x);
    merged.shape[axis] = build_product(g, merged.shape + axis, merged.rank - axis);
    return build_reshape(g, x, merged.shape, axis + 1);
}

void build_rewrite(fxq_graph *g, const char *name, const fxq_rule_def *table, size_t count) {
    fxq_rules *rules = g ? fxq_rules_new(fxq_graph_context(g)) : NULL;
    for (size_t i = 0; rules && i < count; i++) {
        fxq_rule_def one = table[i];
        one.size = sizeof one;
        one.name = name;
        one.flags = FXQ_RULE_IF_TYPES_FIT;
        fxq_rules_add(rules, &one);
    }
    if (rules)
        fxq_rewrite(g, rules);
    fxq_rules_free(rules);
}
