/* What saturating each pair of products in 16 bits adds to the sums of an int8 layer. */
#include "base/weight_pairs.h"
#include "ops/lowered.h"

/* The third argument is the code that pads `x`: its zero point, without a scale. */
enum { X, WEIGHT, PADDING };

static bool infer_overflow(const op_call *c) {
    op_call layer = *c;
    layer.in = (const fxq_tensor *[]){c->in[X], c->in[WEIGHT], NULL};
    if (c->in[PADDING]->rank)
        return REFUSE(c, "`zero_point` must be a scalar");
    if (!(c->in[WEIGHT]->rank == 2 ? infer_linear_with : infer_conv_with)(&layer, WEIGHT, 2))
        return false;
    c->out->dtype = FXQ_F32;
    return true;
}

/* Two neighbouring weights that can saturate. Few can, so only those are visited. */
typedef struct risky_pair {
    int64_t filter, first;
    int8_t weights[2];
} risky_pair;

/* Counts them if `pairs` is NULL. */
static int64_t list_pairs(const fxq_tensor *weight, risky_pair *pairs) {
    int64_t inputs = weight->shape[1];
    int64_t taps = shape_product(weight, 2, weight->rank);
    int64_t count = 0;
    for (int64_t f = 0; f < weight->shape[0]; f++) {
        const int8_t *filter = (const int8_t *)weight->data + f * inputs * taps;
        for (int64_t k = 0; k + 1 < inputs * taps; k += 2) {
            risky_pair p = {f, k};
            for (int i = 0; i < 2; i++)
                p.weights[i] = filter[(k + i) % inputs * taps + (k + i) / inputs];
            if (!pair_may_saturate(p.weights[0], p.weights[1], UINT8_MAX))
                continue;
            if (pairs)
                pairs[count] = p;
            count++;
        }
    }
    return count;
}

/* The u8 codes that one pixel of the result reads, by group, tap and input. */
static void gather_patch(const op_call *c, const window *w, place at, uint8_t *patch) {
    const uint8_t *x = c->in[X]->data;
    int64_t inputs = c->in[WEIGHT]->shape[1];
    int sign_bit = c->in[X]->dtype == FXQ_S8 ? 128 : 0;
    uint8_t zero = (uint8_t)element_integer(c->in[PADDING], 0);
    EACH_TAP(t, w, at.pixel) {
        for (int64_t first = 0; first < w->in_channels; first += inputs)
            for (int64_t i = 0; i < inputs; i++)
                patch[first * w->taps + t.index * inputs + i] =
                    (t.pixel < 0 ? zero : x[window_input(w, at.image, first + i, t.pixel)]) ^
                    sign_bit;
    }
}

/* Each row is an image of one pixel. */
static window window_of_rows(const op_call *c) {
    window w = {.images = tensor_count(c->out) / last_dim(c->out),
                .in_channels = last_dim(c->in[X]),
                .out_channels = last_dim(c->out),
                .in_pixels = 1,
                .out_pixels = 1,
                .taps = 1};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        w.in[axis] = w.out[axis] = w.kernel[axis] = 1;
    return w;
}

static void eval_overflow(const op_call *c) {
    const fxq_tensor *weight = c->in[WEIGHT];
    float *y = c->out->data;
    memset(y, 0, tensor_bytes(c->out));
    int64_t count = list_pairs(weight, NULL);
    if (!count)
        return;
    window w = weight->rank == 2 ? window_of_rows(c) : window_of(c, weight);
    uint64_t list_bytes = (uint64_t)count * sizeof(risky_pair);
    risky_pair *pairs = work_memory(c->ctx, list_bytes + w.in_channels * w.taps, 1);
    if (!pairs)
        return;
    uint8_t *patch = (uint8_t *)pairs + list_bytes;
    int64_t filters_per_group = w.out_channels / (w.in_channels / weight->shape[1]);
    list_pairs(weight, pairs);
    for (int64_t i = 0; i < count; i++)
        pairs[i].first += pairs[i].filter / filters_per_group * weights_per_output(weight);
    for (int64_t i = 0; i < w.images * w.out_pixels; i++) {
        place at = {i / w.out_pixels, 0, i % w.out_pixels};
        gather_patch(c, &w, at, patch);
        for (const risky_pair *p = pairs; p < pairs + count; p++) {
            int64_t sum = patch[p->first] * p->weights[0] + patch[p->first + 1] * p->weights[1];
            int64_t kept = min64(max64(sum, INT16_MIN), INT16_MAX);
            at.channel = p->filter;
            if (kept != sum)
                y[window_output(&w, at)] += (float)(kept - sum);
        }
    }
}

static int64_t overflow_steps(const op_call *c) {
    return weights_per_output(c->in[WEIGHT]);
}

const fxq_op op_pair_overflow = {
    .name = "pair_overflow",
    PARAMS({"x", T_U8 | T_S8, 1}, {"weight", T_S8, 2}, {"zero_point", T_S32}),
    ATTRS(layer_attrs, CONV_FIELDS),
    .infer = infer_overflow,
    .eval = eval_overflow,
    .steps_per_element = overflow_steps,
};
