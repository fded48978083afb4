/* Guessing small sizes that a graph takes for its free dimensions. */
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "base/sort.h"
#include "ir/sizes/bind.h"

#include <fxq/measure.h>
#include <stdlib.h>

/* MOST_WORK counts the expressions and checks that are evaluated. */
enum { MOST_STEPS = 1024, LARGEST_SIZE = 1 << 24, MOST_WORK = 1 << 26 };

typedef struct guesser {
    const fxq_graph *graph;
    fxq_dim *firsts; /* each input's first size, sorted */
    VEC(const check_attrs *) checks;
    /* By expression: the sizes that are guessed, all that follows from them, and scratch. */
    int64_t *guesses, *values;
    bool *marks;
    int64_t work;
} guesser;

static bool guesser_init(guesser *s, arena *a, const fxq_graph *g) {
    size_t count = g->dims.expressions.count;
    *s = (guesser){g, ARENA_NEW(a, fxq_dim, g->inputs.count + 1),
                   .guesses = ARENA_NEW(a, int64_t, count), .values = ARENA_NEW(a, int64_t, count),
                   .marks = ARENA_NEW(a, bool, count)};
    EACH_NODE(n, g) {
        if (has_trait(n, OP_CHECKS) && ((const check_attrs *)n->attrs)->when.count == 0)
            (void)VEC_PUSH(a, &s->checks, n->attrs);
    }
    if (failed(g->ctx))
        return false;
    for (size_t i = 0; i < g->inputs.count; i++)
        s->firsts[i] = g->inputs.at[i]->results->rank ? g->inputs.at[i]->results->shape[0] : 0;
    qsort(s->firsts, g->inputs.count, sizeof *s->firsts, compare_integers);
    return true;
}

/* The position of the first check that the guesses break, or the number of checks. */
static size_t first_broken(guesser *s) {
    const dim_table *dims = &s->graph->dims;
    s->work += (int64_t)(dims->expressions.count + s->checks.count);
    memcpy(s->values, s->guesses, dims->expressions.count * sizeof *s->values);
    dim_evaluate_all(dims, s->values);
    for (size_t i = 0; i < s->checks.count; i++) {
        int64_t margin = dim_value(s->checks.at[i]->margin, s->values);
        if (margin < 0 && margin != DIM_UNSET)
            return i;
    }
    return s->checks.count;
}

static bool may_go_on(const guesser *s) {
    return s->work < MOST_WORK && progress_poll(s->graph->ctx);
}

static bool mends(guesser *s, size_t symbol, int64_t size, size_t broken) {
    s->guesses[symbol] = size;
    return may_go_on(s) && first_broken(s) > broken;
}

/* What a margin lacks is often just what the size lacks. */
static bool mend_with(guesser *s, size_t symbol, size_t broken, int64_t margin) {
    int64_t old = s->guesses[symbol];
    for (int64_t step = 0; margin > -LARGEST_SIZE && step < MOST_STEPS; step++)
        if (mends(s, symbol, old - margin + step, broken))
            return true;
    for (int64_t size = old - 1; size > 0 && size > old - MOST_STEPS; size--)
        if (mends(s, symbol, size, broken))
            return true;
    for (int64_t size = 2 * old; size < LARGEST_SIZE; size *= 2)
        if (mends(s, symbol, size, broken))
            return true;
    s->guesses[symbol] = old;
    return false;
}

/* Meets the checks in order, each by changing one size. */
static void meet_checks(guesser *s) {
    size_t count = s->graph->dims.expressions.count;
    bool mended = true;
    for (size_t broken = 0; mended && (broken = first_broken(s)) < s->checks.count;) {
        fxq_dim margin = s->checks.at[broken]->margin;
        int64_t value = dim_value(margin, s->values);
        memset(s->marks, 0, count * sizeof *s->marks);
        dim_mark(&s->graph->dims, margin, s->marks);
        mended = false;
        for (size_t i = 0; i < count && !mended && may_go_on(s); i++)
            mended = s->marks[i] && s->guesses[i] != DIM_UNSET && mend_with(s, i, broken, value);
    }
    first_broken(s);
}

/* A free first axis gets `batch`, as does the same symbol anywhere else. The rest get `size`. */
static int64_t plain_guess(const guesser *s, fxq_dim dim, int64_t batch, int64_t size) {
    return bsearch(&dim, s->firsts, s->graph->inputs.count, sizeof dim, compare_integers) ? batch
                                                                                          : size;
}

static void guess_sizes(guesser *s, fxq_tensor *inputs, int64_t batch, int64_t size) {
    const fxq_graph *g = s->graph;
    for (size_t i = 0; i < g->dims.expressions.count; i++)
        s->guesses[i] = DIM_UNSET;
    for (size_t i = 0; i < g->inputs.count; i++) {
        inputs[i] = *g->inputs.at[i]->results;
        for (const fxq_dim *dim = inputs[i].shape; dim < inputs[i].shape + inputs[i].rank; dim++)
            if (dim_is_symbol(&g->dims, *dim))
                s->guesses[dim_index(*dim)] = plain_guess(s, *dim, batch, size);
    }
    meet_checks(s);
    for (size_t i = 0; i < g->inputs.count; i++) {
        for (fxq_dim *dim = inputs[i].shape; dim < inputs[i].shape + inputs[i].rank; dim++) {
            int64_t value = dim_value(*dim, s->values);
            *dim = value == DIM_UNSET ? plain_guess(s, *dim, batch, size) : value;
        }
    }
}

fxq_status fxq_graph_small_inputs(const fxq_graph *graph, fxq_tensor *inputs) {
    IN_DEFAULT_FLOAT_MODE;
    static const int64_t sizes[] = {8, 16, 32, 64, 128, 224, 256, 512, 1024, 4, 3, 2, 1};
    fxq_context *ctx = fxq_graph_context(graph);
    if (failed(ctx))
        return status_of(ctx);
    arena scratch = {.ctx = ctx};
    binding b;
    guesser s;
    bool searching = guesser_init(&s, &scratch, graph) && binding_init(&b, &scratch, graph);
    for (size_t i = 0; searching && i < 2 * COUNT_OF(sizes); i++) {
        int64_t size = sizes[i % COUNT_OF(sizes)];
        fxq_error_clear(ctx);
        guess_sizes(&s, inputs, i < COUNT_OF(sizes) ? 1 : size, size);
        searching = !must_stop(ctx) && !binding_update(&b, inputs) && !must_stop(ctx);
    }
    if (searching)
        error_prefix(ctx,
                     "no small sizes suit the model's free dimensions, so it needs real inputs");
    arena_free(&scratch);
    return ctx->status;
}
