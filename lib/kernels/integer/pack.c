/* Preparing an integer layer: what happens before it runs. */
#include "base/arith.h"
#include "kernels/integer/layout.h"

enum { TASKS_PER_THREAD = 4, LEAST_TASK_PRODUCTS = 1 << 16 };

uint64_t integer_packed_bytes(const integer_filters *f) {
    const uint64_t depth = (uint64_t)f->inputs * (uint64_t)f->taps;
    return (uint64_t)f->count * (sizeof(integer_channel) + depth + !!f->weight_zeros) + ROW_UNIT;
}

void integer_pack(const integer_filters *f, void *packed) {
    integer_channel *channels = packed;
    int8_t *to = (int8_t *)(channels + f->count);
    const int64_t depth = (int64_t)f->inputs * f->taps;
    const bool by_tap = runs_as_depthwise(f->count, f->inputs, f->taps, f->groups, f->weight_zeros);
    const int8_t *from = f->weights;
    for (int64_t filter = 0; filter < f->count; filter++) {
        int64_t total = 0;
        for (int64_t input = 0; input < f->inputs; input++) {
            for (int64_t tap = 0; tap < f->taps; tap++) {
                total += *from;
                to[by_tap ? tap * f->count + filter : filter * depth + tap * f->inputs + input] =
                    *from++;
            }
        }
        if (f->weight_zeros) {
            total -= depth * f->weight_zeros[filter];
            to[f->count * depth + ROW_UNIT + filter] = f->weight_zeros[filter];
        }
        channels[filter].bias -= f->x.zero_point * total;
    }
}

int64_t integer_layer_split(integer_layer *l, int threads) {
    const int64_t pixels = (int64_t)l->images * l->window.pixels;
    const int64_t depth = (int64_t)l->inputs * l->taps;
    const int64_t worthwhile = pixels * l->window.channels * depth / LEAST_TASK_PRODUCTS;
    const int64_t tasks =
        threads > 1 ? max64(min64((int64_t)threads * TASKS_PER_THREAD, worthwhile), 1) : 1;
    l->task_pixels = (int32_t)round_up(ceil_div(pixels, tasks), DOT_ROWS);
    l->tasks = (int32_t)ceil_div(pixels, l->task_pixels);
    l->row_length =
        runs_as_depthwise(l->window.channels, l->inputs, l->taps, l->groups, l->has_weight_zeros)
            ? 0
            : (int32_t)round_up(depth, ROW_UNIT);
    return threads * min64(pixels, DOT_ROWS) * l->row_length * (int64_t)sizeof(int16_t);
}
