/* Sizes that pass through floats, as in Shape, Cast, Mul, Floor, Cast. Where float arithmetic is
 * exact, it is redone on fractions, so that the result is a formula in the free dimensions. Any
 * other such size is computed when the model runs. */
#include "io/onnx/ops/tables.h"

#include <math.h>

enum { MOST_NODES = 64, LARGEST_DENOMINATOR = 1 << 10, LARGEST_NUMERATOR = 1 << 20 };

/* The elements of a short tensor. `below` is 0 if they are not known. */
typedef struct fractions {
    sizes above;
    int64_t below;
} fractions;

typedef struct tracer {
    importer *im;
    int nodes_left;
} tracer;

static fractions trace(tracer *t, fxq_node *n);

/* Only these are free of rounding. Any other may yet go straight into a floor or a ceiling. */
static bool is_exact(const fractions *f) {
    return f->below > 0 && (f->below & (f->below - 1)) == 0;
}

static fractions of_constant(const fxq_tensor *value) {
    fractions f = {{(int)tensor_count(value)}};
    for (f.below = 1; f.below <= LARGEST_DENOMINATOR; f.below *= 2) {
        bool whole = true;
        for (int i = 0; whole && i < f.above.count; i++) {
            double scaled = element_real(value, i) * (double)f.below;
            whole = scaled == floor(scaled) && fabs(scaled) <= LARGEST_NUMERATOR;
            f.above.at[i] = whole ? (fxq_dim)scaled : 0;
        }
        if (whole)
            return f;
    }
    return (fractions){0};
}

static fractions rounded(importer *im, fractions f, bool up) {
    for (int i = 0; f.below && i < f.above.count; i++)
        f.above.at[i] =
            DIM(im, FLOOR_DIV, DIM(im, ADD, f.above.at[i], up ? f.below - 1 : 0), f.below);
    f.below = f.below != 0;
    return f;
}

static fractions scaled_by(importer *im, fractions f, int64_t factor) {
    for (int i = 0; i < f.above.count; i++)
        f.above.at[i] = DIM(im, MUL, f.above.at[i], factor);
    f.below *= factor;
    return f;
}

/* Brings both to one denominator. */
static void align(importer *im, fractions *a, fractions *b) {
    int64_t below = max64(a->below, b->below);
    *a = scaled_by(im, *a, below / a->below);
    *b = scaled_by(im, *b, below / b->below);
}

/* For one positive number, or that number repeated. */
static fractions inverse(fractions f) {
    fractions result = {f.above, f.above.at[0]};
    for (int i = 0; i < f.above.count; i++) {
        result.above.at[i] = f.below;
        result.below = f.above.at[i] == f.above.at[0] && f.above.at[i] > 0 ? result.below : 0;
    }
    return result.below <= LARGEST_NUMERATOR ? result : (fractions){0};
}

static fractions combined(importer *im, const char *op, fractions a, fractions b, int count) {
    bool divides = strcmp(op, "div") == 0;
    bool multiplies = divides || strcmp(op, "mul") == 0;
    if (!is_exact(&a) || !is_exact(&b) || (a.above.count != 1 && a.above.count != count) ||
        (b.above.count != 1 && b.above.count != count))
        return (fractions){0};
    b = divides ? inverse(b) : b;
    if (!multiplies)
        align(im, &a, &b);
    fractions f = {{count}, multiplies ? a.below * b.below : a.below};
    fxq_dim_op step = multiplies ? FXQ_DIM_MUL : strcmp(op, "add") == 0 ? FXQ_DIM_ADD : FXQ_DIM_SUB;
    for (int i = 0; i < count; i++)
        f.above.at[i] = fxq_dim_apply(im->graph, step, a.above.at[i % a.above.count],
                                      b.above.at[i % b.above.count]);
    return f.below <= LARGEST_NUMERATOR ? f : (fractions){0};
}

/* Each bound must be a whole number, or too far off to matter. */
static fractions clamped(importer *im, const fxq_node *n, fractions f) {
    for (int side = 0; side < 2 && is_exact(&f); side++) {
        fxq_literal bound = {0};
        fxq_node_find_literal(n, side ? "max" : "min", &bound);
        if (side ? bound.real > 0x1p62 : bound.real < -0x1p62)
            continue;
        if (bound.real != floor(bound.real) || fabs(bound.real) > LARGEST_NUMERATOR)
            return (fractions){0};
        for (int i = 0; i < f.above.count; i++)
            f.above.at[i] = fxq_dim_apply(im->graph, side ? FXQ_DIM_MIN : FXQ_DIM_MAX,
                                          f.above.at[i], (int64_t)bound.real * f.below);
    }
    return is_exact(&f) ? f : (fractions){0};
}

static fractions joined(tracer *t, fxq_node *n) {
    fractions all = {.below = 1};
    for (int i = 0; i < fxq_node_arg_count(n); i++) {
        fractions part = trace(t, fxq_node_arg(n, i));
        if (!is_exact(&part))
            return (fractions){0};
        align(t->im, &all, &part);
        for (int k = 0; k < part.above.count; k++)
            all.above.at[all.above.count++] = part.above.at[k];
    }
    return all;
}

/* A gather or a slice is applied to the numerators. */
static fractions selected(importer *im, fxq_node *n, fractions from) {
    bool gathers = fxq_node_arg_count(n) == 2;
    fxq_literal literals[4];
    int count = 0;
    bool fixed = !gathers || type_at(fxq_node_arg(n, 1))->data;
    for (; count < 4 && fxq_node_literal(n, count, &literals[count]); count++)
        fixed = fixed && fxq_dim_is_constant(literals[count].ints[0]);
    if (!fixed || !from.below || type_at(fxq_node_arg(n, 0))->rank != 1)
        return (fractions){0};
    fxq_node *args[] = {COMPOSE(im, sizes, from.above.at, from.above.count),
                        gathers ? fxq_node_arg(n, 1) : NULL};
    from.above = known_sizes(im, emit(im, fxq_node_target(n), args, 1 + gathers, literals, count));
    return from;
}

static bool is_one_of(const char *op, const char *spaced_names) {
    const char *found = strstr(spaced_names, op);
    return found && found[-1] == ' ' && found[strlen(op)] == ' ';
}

static fractions trace(tracer *t, fxq_node *n) {
    importer *im = t->im;
    const fxq_tensor *type = type_at(n);
    bool is_short = type->rank == 0 ||
                    (type->rank == 1 && type->shape[0] >= 1 && type->shape[0] <= FXQ_MAX_RANK);
    if (!n || !is_short || --t->nodes_left < 0 || failed(im->ctx))
        return (fractions){0};
    if (type->data)
        return of_constant(type);
    const char *op = fxq_node_get_kind(n) == FXQ_CALL_FUNCTION ? fxq_node_target(n) : "input";
    if (strcmp(op, "dims") == 0)
        return (fractions){known_sizes(im, n), 1};
    if (type->dtype != FXQ_F32 && type->dtype != FXQ_F64)
        return (fractions){0};
    if (strcmp(op, "concat") == 0)
        return joined(t, n);
    if (!is_one_of(op, " cast reshape floor ceil clamp gather slice add sub mul div "))
        return (fractions){0};
    fractions first = trace(t, fxq_node_arg(n, 0));
    if (is_one_of(op, " floor ceil "))
        return rounded(im, first, strcmp(op, "ceil") == 0);
    if (strcmp(op, "clamp") == 0)
        return clamped(im, n, first);
    if (is_one_of(op, " gather slice "))
        return selected(im, n, first);
    return is_one_of(op, " cast reshape ")
               ? first
               : combined(im, op, first, trace(t, fxq_node_arg(n, 1)), (int)tensor_count(type));
}

fxq_node *emit_conversion(importer *im, fxq_node *x, fxq_dtype dtype) {
    const fxq_tensor *type = type_at(x);
    bool truncates = dtypes[type->dtype].is_float && (dtype == FXQ_S32 || dtype == FXQ_S64);
    fractions f = truncates && !type->data ? trace(&(tracer){im, MOST_NODES}, x) : (fractions){0};
    if (!f.below)
        return emit_cast(im, x, dtype);
    x = COMPOSE(im, sizes, f.above.at, f.above.count);
    x = f.below == 1 ? x : COMPOSE(im, with, "div", x, (double)f.below);
    return emit_cast(im, emit_reshape(im, x, type->shape, type->rank), dtype);
}
