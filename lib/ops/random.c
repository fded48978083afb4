/* The generator is SplitMix64 (Steele, Lea and Flood, 2014), whose word number i is a hash of its
 * starting state and i. The keys and the stream are hashed into that state. */
#include "ops/random.h"

#include "base/maths/maths.h"

#include <math.h>

typedef struct random_attrs {
    int_list shape;
    int64_t stream;
    int normal;
    int dtype;
} random_attrs;

static uint64_t random_word(uint64_t state, uint64_t index) {
    uint64_t z = state + (index + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

static uint64_t starting_state(const op_call *c) {
    uint64_t state = random_word(0, (uint64_t)((const random_attrs *)c->attrs)->stream);
    for (int i = 0; i < c->count; i++)
        for (int64_t k = 0; k < tensor_count(c->in[i]); k++)
            state = random_word(state, (uint64_t)element_integer(c->in[i], k));
    return state;
}

/* Box and Muller's transform makes two values of each word. The radius takes 32 of its bits, so the
 * tails reach 6.6 standard deviations. */
static void draw_normal(uint64_t state, float *y, int64_t count) {
    for (int64_t i = 0; i < count; i += 2) {
        uint64_t word = random_word(state, (uint64_t)i / 2);
        float radius = sqrtf(-2 * maths_log((float)((double)((word >> 32) + 1) * 0x1p-32)));
        float angle = (float)(int32_t)(word & 0xffffff) * (6.2831855F * 0x1p-24F);
        y[i] = radius * maths_cos(angle);
        if (i + 1 < count)
            y[i + 1] = radius * maths_sin(angle);
    }
}

static void eval_random(const op_call *c) {
    const uint64_t state = starting_state(c);
    const int64_t count = tensor_count(c->out);
    float *floats = c->out->data;
    double *doubles = c->out->data;
    if (((const random_attrs *)c->attrs)->normal)
        draw_normal(state, floats, count);
    else if (c->out->dtype == FXQ_F32)
        for (int64_t i = 0; i < count; i++)
            floats[i] = (float)(int32_t)(random_word(state, (uint64_t)i) >> 40) * 0x1p-24F;
    else
        for (int64_t i = 0; i < count; i++)
            doubles[i] = (double)(int64_t)(random_word(state, (uint64_t)i) >> 11) * 0x1p-53;
}

static bool infer_random(const op_call *c) {
    const random_attrs *a = c->attrs;
    *c->out = (fxq_tensor){(fxq_dtype)a->dtype, a->shape.count};
    memcpy(c->out->shape, a->shape.at, (size_t)a->shape.count * sizeof *a->shape.at);
    return a->dtype == FXQ_F32 || (a->dtype == FXQ_F64 && !a->normal) ||
           REFUSE(c, "`dtype` must be f32, or f64 for uniform values");
}

const fxq_op op_random = {
    .name = "random",
    PARAMS({"key", 1 << FXQ_S64}),
    ATTRS(random_attrs, FIELD(DIMS, random_attrs, shape, 0), FIELD(INT, random_attrs, stream, 0),
          FLAG_FIELD(random_attrs, normal), WORD_FIELD(random_attrs, dtype, dtype_names, FXQ_F32)),
    .traits = OP_VARIADIC,
    .infer = infer_random,
    .eval = eval_random,
};

static bool infer_run_key(const op_call *c) {
    *c->out = (fxq_tensor){FXQ_S64, 1, {2}};
    return true;
}

/* Without a session, every run is the first under the default seed. */
static void eval_run_key(const op_call *c) {
    *(run_key *)c->out->data = (run_key){0};
}

const fxq_op op_run_key = {
    .name = "run_key",
    .traits = OP_KEEP,
    .infer = infer_run_key,
    .eval = eval_run_key,
};

bool draws_noise(const fxq_graph *g) {
    const fxq_node *n = graph_may_call(g, &op_run_key) ? g->first : NULL;
    while (n && n->op != &op_run_key)
        n = n->next;
    return n;
}
