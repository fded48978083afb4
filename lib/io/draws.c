#include "io/draws.h"

#include "base/checksum.h"

#include <math.h>

enum { STREAM_BITS = 24, DEEPEST_LOOP = 100 };

int64_t stream_of_seed(double seed) {
    if (fabs(seed) <= 1 << STREAM_BITS && seed == trunc(seed))
        return (int64_t)seed;
    return (int64_t)(checksum(&seed, sizeof seed, 0) >> (64 - STREAM_BITS));
}

int64_t new_stream(arena *a, map *taken, const char *name) {
    for (;;) {
        map_entry *uses = map_insert(taken, a, or_empty(arena_format(a, "name %s", name)));
        if (!uses)
            return 0;
        int64_t stream =
            (int64_t)(checksum(name, strlen(name), (uint64_t)uses->number++) >> (64 - STREAM_BITS));
        map_entry *own = map_insert(taken, a, or_empty(arena_format(a, "%lld", (long long)stream)));
        if (!own || own->number++ == 0)
            return stream;
    }
}

/* The trips are keys too, so that each gets other values. */
static fxq_node *draw_floats(draw d, const fxq_tensor *type, fxq_dtype dtype, bool normal) {
    fxq_node *keys[1 + DEEPEST_LOOP] = {emit(&d, "run_key", NULL, 0, NULL, 0)};
    int count = 1;
    for (const loop_nest *l = d.loops; l && count < (int)COUNT_OF(keys); l = l->outer)
        keys[count++] = l->trip;
    return emit(&d, "random", keys, count,
                WITH(list_literal("shape", type->shape, type->rank),
                     int_literal("stream", d.stream), int_literal("normal", normal),
                     word_literal("dtype", dtype_names[dtype])));
}

static fxq_dtype float_for(const fxq_tensor *type) {
    return type->dtype == FXQ_F64 ? FXQ_F64 : FXQ_F32;
}

fxq_node *draw_uniform(draw d, const fxq_tensor *type) {
    fxq_node *x = draw_floats(d, type, float_for(type), false);
    if (type->dtype != FXQ_F16 && type->dtype != FXQ_BF16)
        return x;
    return COMPOSE(&d, with, "minimum", x, 1 - (type->dtype == FXQ_F16 ? 0x1p-11 : 0x1p-8));
}

fxq_node *draw_normal(draw d, const fxq_tensor *type) {
    return emit_cast(&d, draw_floats(d, type, FXQ_F32, true), float_for(type));
}

fxq_node *draw_bernoulli(draw d, const fxq_tensor *type, fxq_node *probabilities) {
    fxq_dtype dtype = float_for(type_at(probabilities));
    fxq_node *points = draw_floats(d, type, dtype, false);
    return EMIT(&d, "less", points, emit_cast(&d, probabilities, dtype));
}

/* Each draw is a point below the sum of the weights, and its class is the number of running sums
 * that it has passed. Bisection finds that, with no tensor of draws by classes. */
fxq_node *draw_classes(draw d, fxq_node *weights, fxq_dim count) {
    fxq_tensor type = *type_at(weights);
    const int last = type.rank ? type.rank - 1 : 0;
    const fxq_literal axis = int_literal("axis", last);
    const fxq_dim final = DIM(&d, SUB, type.shape[last], 1);
    type.shape[last] = count;
    fxq_node *sums = emit(&d, "cumsum", ARGS(emit_cast(&d, weights, FXQ_F64)), &axis, 1);
    fxq_node *total = COMPOSE(&d, slice, sums, last, final, 1, 1);
    fxq_node *points = EMIT(&d, "mul", draw_floats(d, &type, FXQ_F64, false), total);
    fxq_node *limit = COMPOSE(&d, size, final, FXQ_S64);
    fxq_node *passed = COMPOSE(&d, expand, emit_scalar(&d, FXQ_S64, 0), type.shape, type.rank);
    for (int64_t step = 1 << 30; step; step /= 2) {
        if (fxq_dim_is_constant(final) && step > final)
            continue;
        fxq_node *next = EMIT(&d, "minimum", COMPOSE(&d, with, "add", passed, (double)step), limit);
        fxq_node *before = COMPOSE(&d, with, "maximum", COMPOSE(&d, with, "sub", next, 1), 0);
        fxq_node *sum = emit(&d, "gather_elements", ARGS(sums, before), &axis, 1);
        passed = EMIT(&d, "where", EMIT(&d, "less_equal", sum, points), next, passed);
    }
    return passed;
}
