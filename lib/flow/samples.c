#include "flow/samples.h"

#include "base/checksum.h"
#include "ops/attention.h"
#include "ops/ops.h"
#include "ops/random.h"

#include <float.h>
#include <math.h>

/* The infinities that a graph is built to take, as with a mask or the logarithm of zero. */
enum { TAKES_PLUS = 1, TAKES_MINUS = 2, TAKES_BOTH = 3 };

typedef struct sample_input {
    unsigned takes;
    VEC(float) copy;
} sample_input;

typedef struct sample_reader {
    arena *arena;
    fxq_samples source;
    size_t input_count;
    sample_input *inputs;
    fxq_tensor *tensors;
} sample_reader;

/* `after` is what the user's own users take. */
static unsigned taken_by(const use *u, unsigned after) {
    const fxq_op *op = u->user->op;
    bool has_floor_alone =
        op == &op_clamp && ((const activation_attrs *)u->user->attrs)->max >= FLT_MAX;
    if (op == &op_equal || op == &op_less || op == &op_less_equal ||
        (op == &op_attention && u == &u->user->args[ATTENTION_MASK]))
        return TAKES_BOTH;
    if (op == &op_softmax || op == &op_exp || has_floor_alone || op == &op_relu ||
        op == &op_maximum)
        return after | TAKES_MINUS;
    if (op == &op_neg || op == &op_sub || op == &op_mul)
        return after ? TAKES_BOTH : 0;
    return op && op->macs_per_element ? 0 : after;
}

static bool is_stray(float x, unsigned takes) {
    return isinf(x) && !(takes & (x < 0 ? TAKES_MINUS : TAKES_PLUS));
}

static void replace_strays(arena *a, fxq_tensor *t, sample_input *input) {
    const float *x = t->data;
    size_t count = t->dtype == FXQ_F32 ? (size_t)tensor_count(t) : 0;
    size_t first = 0;
    while (first < count && !is_stray(x[first], input->takes))
        first++;
    if (first == count || !vec_reserve(a, &input->copy.at, &input->copy.capacity, count, sizeof *x))
        return;
    for (size_t i = 0; i < count; i++)
        input->copy.at[i] = is_stray(x[i], input->takes) ? NAN : x[i];
    t->data = input->copy.at;
}

static const fxq_tensor *read_checked(void *user, int64_t index) {
    sample_reader *r = user;
    fxq_context *ctx = r->arena->ctx;
    const fxq_tensor *inputs = r->source.read(r->source.user, index);
    for (size_t i = 0; inputs && i < r->input_count && !failed(ctx); i++) {
        r->tensors[i] = inputs[i];
        if (tensor_check(ctx, &inputs[i]) &&
            (!tensor_bytes(&inputs[i]) || check_given(ctx, inputs[i].data, "a sample's data")))
            replace_strays(r->arena, &r->tensors[i], &r->inputs[i]);
    }
    return inputs && !failed(ctx) ? r->tensors : NULL;
}

bool samples_open(arena *a, const fxq_graph *g, const fxq_samples *given, fxq_samples *own) {
    sample_reader *r = ARENA_NEW(a, sample_reader, 1);
    if (!r || !options_read(a->ctx, &r->source, sizeof r->source, given))
        return false;
    if (r->source.count <= 0 || !r->source.read)
        return FAIL(a->ctx, FXQ_ERROR_INVALID, "there are no samples");
    r->arena = a;
    r->input_count = g->inputs.count;
    r->inputs = ARENA_NEW(a, sample_input, r->input_count + 1);
    r->tensors = ARENA_NEW(a, fxq_tensor, r->input_count + 1);
    uint8_t *takes = failed(a->ctx) ? NULL : mem_zeroed(a->ctx, g->id_count, 1);
    if (!takes)
        return false;
    EACH_NODE_REVERSED(n, g) {
        EACH_USE(u, n) {
            takes[n->id] |= taken_by(u, takes[u->user->id]);
        }
    }
    for (size_t i = 0; i < r->input_count; i++)
        r->inputs[i].takes = takes[g->inputs.at[i]->id];
    mem_free(a->ctx, takes);
    *own = (fxq_samples){sizeof *own, r->source.stackable, r->source.count, r, read_checked};
    return true;
}

const fxq_samples *samples_source(const fxq_samples *own) {
    while (own->read == read_checked)
        own = &((const sample_reader *)own->user)->source;
    return own;
}

uint64_t sample_digest(const fxq_tensor *inputs, int count) {
    uint64_t digest = 0;
    for (int i = 0; inputs && i < count; i++)
        digest += checksum(inputs[i].data, tensor_bytes(&inputs[i]), (uint64_t)i);
    return digest;
}

uint64_t sample_seed(const fxq_graph *g, const fxq_tensor *inputs) {
    return inputs && draws_noise(g) ? sample_digest(inputs, (int)g->inputs.count) : 0;
}
