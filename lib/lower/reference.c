/* The reference backend's matrix product, in plain C and in fbgemm's manner. Raw codes are
 * multiplied, and the zero points are taken off afterwards:
 *
 *     sum (x - xz)(w - wz)  =  sum x w  -  xz * column_offset  -  wz * row_offset
 *
 * where row_offset = sum x, and column_offset = sum (w - wz) is computed when the weights are
 * packed. */
#include "lower/backend.h"

typedef struct packed_weights {
    int64_t depth;
    int8_t *codes; /* [channel][tap][input] */
    int64_t *column_offsets;
} packed_weights;

static const void *pack(arena *a, const kernel_set *isa, const op_call *c) {
    (void)isa;
    const fxq_tensor *weight = c->in[Q_WEIGHT];
    int64_t inputs = weight->shape[1];
    int64_t taps = shape_product(weight, 2, weight->rank);
    packed_weights p = {inputs * taps, ARENA_NEW(a, int8_t, tensor_count(weight)),
                        ARENA_NEW(a, int64_t, weight->shape[0])};
    for (int64_t channel = 0; p.codes && p.column_offsets && channel < weight->shape[0];
         channel++) {
        const int8_t *from = (const int8_t *)weight->data + channel * p.depth;
        p.column_offsets[channel] = -p.depth * layer_qparams(c, Q_WEIGHT_SCALE, channel).zero_point;
        for (int64_t k = 0; k < p.depth; k++) {
            p.codes[channel * p.depth + k % taps * inputs + k / taps] = from[k];
            p.column_offsets[channel] += from[k];
        }
    }
    return arena_copy(a, &p, sizeof p);
}

/* In int32, over stretches too short to overflow it. */
static int64_t dot(const uint8_t *x, const int8_t *w, int64_t depth) {
    int64_t total = 0;
    for (int64_t start = 0; start < depth; start += GEMM_MOST_DEPTH) {
        int32_t sum = 0;
        for (int64_t k = start, end = min64(depth, start + GEMM_MOST_DEPTH); k < end; k++)
            sum += x[k] * w[k];
        total += sum;
    }
    return total;
}

/* Multiplies one row by `count` channels from `first`. Their results start at `index`, `stride`
 * apart. */
static void multiply_row(const kernel_call *k, const uint8_t *x, int64_t row, int64_t first,
                         int64_t count, int64_t index, int64_t stride) {
    const packed_weights *p = k->packed;
    int64_t x_zero = layer_qparams(k->op, Q_X_SCALE, row).zero_point;
    int64_t row_offset = 0;
    for (int64_t i = 0; i < p->depth; i++)
        row_offset += x[i];
    for (int64_t channel = first; channel < first + count; channel++, index += stride) {
        int64_t w_zero = layer_qparams(k->op, Q_WEIGHT_SCALE, channel).zero_point;
        int64_t sum = dot(x, p->codes + channel * p->depth, p->depth) -
                      x_zero * p->column_offsets[channel] - w_zero * row_offset;
        layer_finish(k->op, sum, row, channel, index);
    }
}

static void run_linear(const kernel_call *k) {
    const fxq_tensor *x = k->op->in[Q_X];
    int64_t channels = last_dim(k->op->out);
    for (int64_t row = 0, rows = tensor_count(k->op->out) / channels; row < rows; row++)
        multiply_row(k, (const uint8_t *)x->data + row * last_dim(x), row, 0, channels,
                     row * channels, 1);
}

/* Padding holds the zero point, so it adds nothing. */
static void gather_window(const kernel_call *k, const window *w, place corner, int64_t inputs) {
    const uint8_t *x = k->op->in[Q_X]->data;
    uint8_t *row = k->scratch;
    uint8_t zero = (uint8_t)layer_qparams(k->op, Q_X_SCALE, 0).zero_point;
    EACH_TAP(t, w, corner.pixel) {
        for (int64_t i = 0; i < inputs; i++)
            *row++ =
                t.pixel < 0 ? zero : x[window_input(w, corner.image, corner.channel + i, t.pixel)];
    }
}

static void run_conv(const kernel_call *k) {
    window w = window_of(k->op, k->op->in[Q_WEIGHT]);
    int64_t groups = ((const layer_attrs *)k->op->attrs)->groups;
    int64_t inputs = w.in_channels / groups;
    int64_t filters = w.out_channels / groups;
    for (int64_t row = 0; row < w.images * w.out_pixels; row++) {
        for (int64_t group = 0; group < groups; group++) {
            place p = {row / w.out_pixels, group * filters, row % w.out_pixels};
            gather_window(k, &w, (place){p.image, group * inputs, p.pixel}, inputs);
            multiply_row(k, k->scratch, 0, p.channel, filters, window_output(&w, p),
                         w.channels_last ? 1 : w.out_pixels);
        }
    }
}

static int64_t one_row(const kernel_call *k) {
    return ((const packed_weights *)k->packed)->depth;
}

static const kernel linear = {"reference-linear", run_linear, .packs = 1U << Q_WEIGHT};
static const kernel conv = {"reference-conv", run_conv, one_row, .packs = 1U << Q_WEIGHT};

/* The other int8 ops have nothing to pack, and their eval is the reference. */
const converter reference_converters[] = {
    {&op_qlinear, &linear, is_sound_layer, pack},
    {&op_qconv, &conv, is_sound_layer, pack},
    {0},
};
