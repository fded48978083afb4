/* Einstein summation, as matrix products of the operands from left to right. */
#include "io/compose.h"

/* Labels are numbered: first the axes that an ellipsis stands for, then A to Z, then a to z. */
enum { FIRST_LETTER = FXQ_MAX_RANK, LETTERS = 26, LABELS = FIRST_LETTER + 2 * LETTERS };

typedef uint64_t label_set;

typedef struct term {
    fxq_node *value;
    int rank;
    int labels[FXQ_MAX_RANK];
} term;

static label_set only(int label) {
    return (label_set)1 << label;
}

static label_set labels_of(const term *t) {
    label_set set = 0;
    for (int axis = 0; axis < t->rank; axis++)
        set |= only(t->labels[axis]);
    return set;
}

static int axis_with(const term *t, int label) {
    int axis = 0;
    while (axis < t->rank && t->labels[axis] != label)
        axis++;
    return axis;
}

static bool append(fxq_graph *g, term *t, int label) {
    if (t->rank == FXQ_MAX_RANK)
        return FAIL(fxq_graph_context(g), FXQ_ERROR_UNSUPPORTED,
                    "the equation needs a tensor of more than %d axes", FXQ_MAX_RANK);
    t->labels[t->rank++] = label;
    return true;
}

static void append_set(fxq_graph *g, term *t, label_set set) {
    for (int label = 0; label < LABELS; label++)
        if (set & only(label))
            append(g, t, label);
}

static int letter_label(char c) {
    return c >= 'A' && c <= 'Z'   ? FIRST_LETTER + c - 'A'
           : c >= 'a' && c <= 'z' ? FIRST_LETTER + LETTERS + c - 'a'
                                  : -1;
}

/* Reads up to a comma, an arrow or the end. An ellipsis takes the axes of `value` that the letters
 * leave or, without a value, those in `spread`. */
static term read_term(fxq_graph *g, const char **text, fxq_node *value, label_set spread) {
    size_t length = strcspn(*text, ",-");
    int unnamed = type_at(value)->rank;
    for (size_t i = 0; i < length; i++)
        unnamed -= letter_label((*text)[i]) >= 0;
    if (value && unnamed > 0)
        spread = only(FIRST_LETTER) - only(FIRST_LETTER - unnamed);
    term t = {value};
    bool valid = true;
    for (const char *end = *text + length; *text < end; ++*text) {
        if (strncmp(*text, "...", 3) == 0) {
            append_set(g, &t, spread);
            *text += 2;
        } else if (letter_label(**text) >= 0) {
            append(g, &t, letter_label(**text));
        } else {
            valid = valid && **text == ' ';
        }
    }
    if (!valid || (value && t.rank != type_at(value)->rank))
        error_set(fxq_graph_context(g), FXQ_ERROR_INVALID,
                  "expected a letter for each axis of each operand, or an ellipsis for several");
    return t;
}

/* Gives `t` the axes of `order`, with size 1 for the labels that it lacks. */
static term arrange(fxq_graph *g, term t, term order) {
    sizes perm = {0};
    fxq_dim shape[FXQ_MAX_RANK];
    for (int i = 0; i < order.rank; i++) {
        int axis = axis_with(&t, order.labels[i]);
        shape[i] = axis < t.rank ? type_at(t.value)->shape[axis] : 1;
        if (axis < t.rank)
            perm.at[perm.count++] = axis;
    }
    order.value =
        build_reshape(g, compose_transpose(g, t.value, perm.at, perm.count), shape, order.rank);
    return order;
}

static term take_diagonals(fxq_graph *g, term t) {
    for (int axis = t.rank - 1; axis > 0; axis--) {
        int first = axis_with(&t, t.labels[axis]);
        fxq_dim size = type_at(t.value)->shape[axis];
        if (first == axis)
            continue;
        /* The pair goes to the end, where its diagonal is a slice. */
        t.value = compose_swap(g, compose_swap(g, t.value, axis, t.rank - 1), first, t.rank - 2);
        int label = t.labels[axis];
        t.labels[axis] = t.labels[t.rank - 1];
        t.labels[first] = t.labels[t.rank - 2];
        t.labels[t.rank - 2] = label;
        fxq_tensor merged = *type_at(t.value);
        merged.shape[t.rank - 2] = fxq_dim_apply(g, FXQ_DIM_MUL, size, size);
        t.value = compose_slice(g, build_reshape(g, t.value, merged.shape, t.rank - 1), t.rank - 2,
                                0, size, fxq_dim_apply(g, FXQ_DIM_ADD, size, 1));
        axis = --t.rank;
    }
    return t;
}

static term sum_all_but(fxq_graph *g, term t, label_set kept) {
    term rest = {0};
    unsigned summed = 0;
    for (int axis = 0; axis < t.rank; axis++) {
        if (kept & only(t.labels[axis]))
            append(g, &rest, t.labels[axis]);
        else
            summed |= 1U << axis;
    }
    rest.value = build_squeeze(g, compose_reduce(g, "sum", t.value, summed), summed);
    return rest;
}

static term ordered(fxq_graph *g, label_set first, label_set second, label_set third) {
    term t = {0};
    append_set(g, &t, first);
    append_set(g, &t, second);
    append_set(g, &t, third);
    return t;
}

/* The axes after the batch's become two, which part before `split`. */
static fxq_node *as_matrices(fxq_graph *g, fxq_node *x, const fxq_tensor *full, int batch,
                             int split) {
    if (!same_shape(full, type_at(x)))
        x = compose_expand(g, x, full->shape, full->rank);
    sizes to = {batch + 2};
    memcpy(to.at, full->shape, sizeof full->shape);
    to.at[batch] = build_product(g, full->shape + batch, split - batch);
    to.at[batch + 1] = build_product(g, full->shape + split, full->rank - split);
    return build_reshape(g, x, to.at, to.count);
}

static term multiply(fxq_graph *g, term a, term b, label_set kept) {
    label_set both = labels_of(&a) & labels_of(&b);
    label_set left = labels_of(&a) & kept & ~both;
    label_set right = labels_of(&b) & kept & ~both;
    label_set inner = both & ~kept;
    term product = ordered(g, both & kept, left, right);
    a = arrange(g, sum_all_but(g, a, kept | both),
                inner ? ordered(g, both & kept, left, inner) : product);
    b = arrange(g, sum_all_but(g, b, kept | both),
                inner ? ordered(g, both & kept, inner, right) : product);
    if (!inner || failed(fxq_graph_context(g))) {
        product.value = build_call(g, "mul", ARGS(a.value, b.value), NULL, 0);
        return product;
    }
    int batch = __builtin_popcountll(both & kept);
    int rows = __builtin_popcountll(left);
    int depth = __builtin_popcountll(inner);
    fxq_tensor x = *type_at(a.value);
    fxq_tensor y = *type_at(b.value);
    for (int i = 0; i < depth; i++) {
        fxq_dim ours = x.shape[batch + rows + i];
        fxq_dim theirs = y.shape[batch + i];
        x.shape[batch + rows + i] = y.shape[batch + i] =
            fxq_dim_apply(g, FXQ_DIM_BROADCAST, ours, theirs);
    }
    fxq_node *first = as_matrices(g, a.value, &x, batch, batch + rows);
    product.value = compose_matmul(g, first, as_matrices(g, b.value, &y, batch, batch + depth));
    fxq_tensor to = *type_at(product.value);
    for (int axis = batch; axis < product.rank; axis++)
        to.shape[axis] = axis < batch + rows ? x.shape[axis] : y.shape[axis - rows + depth];
    product.value = build_reshape(g, product.value, to.shape, product.rank);
    return product;
}

/* Without an arrow, the result has the ellipsis and the letters that appear once. */
static term read_result(fxq_graph *g, const char *text, const term *terms, int count) {
    label_set seen = 0;
    label_set repeated = 0;
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < terms[i].rank; axis++) {
            repeated |= seen & only(terms[i].labels[axis]);
            seen |= only(terms[i].labels[axis]);
        }
    }
    label_set spread = seen & (only(FIRST_LETTER) - 1);
    term result = {0};
    if (strncmp(text, "->", 2) == 0) {
        text += 2;
        result = read_term(g, &text, NULL, spread);
    } else {
        append_set(g, &result, spread | (seen & ~repeated));
    }
    if (*text || __builtin_popcountll(labels_of(&result) & seen) != result.rank)
        error_set(fxq_graph_context(g), FXQ_ERROR_INVALID,
                  "expected a term for each operand, and a result with distinct labels of theirs");
    return result;
}

fxq_node *compose_einsum(fxq_graph *g, const char *equation, fxq_node *const *operands, int count) {
    enum { MOST_OPERANDS = 64 };
    fxq_context *ctx = fxq_graph_context(g);
    term terms[MOST_OPERANDS];
    const char *text = equation;
    if (count < 1 || count > MOST_OPERANDS)
        error_set(ctx, FXQ_ERROR_UNSUPPORTED, "expected 1 to %d operands", MOST_OPERANDS);
    if (failed(ctx))
        return NULL;
    for (int i = 0; i < count; i++) {
        if (i && *text != ',')
            error_set(ctx, FXQ_ERROR_INVALID, "expected a term for each operand");
        text += i && *text;
        terms[i] = read_term(g, &text, operands[i], 0);
    }
    term result = read_result(g, text, terms, count);
    if (failed(ctx))
        return NULL;
    term product = take_diagonals(g, terms[0]);
    for (int i = 1; i < count; i++) {
        label_set kept = labels_of(&result);
        for (int later = i + 1; later < count; later++)
            kept |= labels_of(&terms[later]);
        product = multiply(g, product, take_diagonals(g, terms[i]), kept);
    }
    return arrange(g, sum_all_but(g, product, labels_of(&result)), result).value;
}
