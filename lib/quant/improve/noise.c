#include "quant/improve/noise.h"

#include "base/maths/doubles.h"

/* Empirical multipliers for tail_energy(), from cross-validation on calibration sets. The pixels of
 * an image are far from independent, and some channels answer only to a few images. */
#define CLIPPING_IN_ROWS 0.15
#define CLIPPING_IN_IMAGES 3.0

static double steps_of(const observer *o) {
    encoding e = observer_encoding(&o->attrs);
    return (double)(e.qmax - e.qmin);
}

/* The expected squared clipping error of a new value of channel `c`, at one end of a range that
 * lies `margin` beyond the channel's observed extreme. A new value passes the extreme of n values
 * with a chance of 1 in n. The excess is modelled as exponential, with a longer tail if few values
 * came near the extreme. */
static double tail_energy(const noise_model *s, int64_t c, double extreme, double margin) {
    double mean = channel_mean(s->seen, c);
    double reach = fabs(extreme - mean);
    if (extreme == 0 || !(reach > 0) || !isfinite(reach))
        return 0;
    double n = (double)s->seen->count / (double)s->r.channels;
    double variance = channel_mean_square(s->seen, c) - mean * mean;
    double tail = reach / (1 + double_log(fmax(n * variance / (reach * reach), 1))) +
                  channel_peak(s->seen, c) / (n * n);
    return 2 * tail * tail * double_exp(-margin / tail) / n;
}

static value_range range_with(const noise_model *s, const float *factors) {
    value_range r = {0, 0};
    for (int64_t c = 0; c < s->r.channels; c++)
        r = range_union(r,
                        (value_range){s->seen->low[c] * factors[c], s->seen->high[c] * factors[c]});
    float peak = fmaxf(-r.min, r.max);
    return s->config->activation.attrs.symmetric ? (value_range){-peak, peak} : r;
}

static double activation_noise(const noise_model *s, const float *factors) {
    value_range r = range_with(s, factors);
    double gain = 0;
    for (int64_t c = 0; c < s->r.channels; c++)
        gain += s->column_energy[c] / factors[c] / factors[c];
    return gain * squared(((double)r.max - r.min) / steps_of(&s->config->activation)) / 12;
}

double clipping_noise(const noise_model *s, const float *factors) {
    value_range r = range_with(s, factors);
    double noise = 0;
    for (int64_t c = 0; c < s->r.channels && !s->config->activation.attrs.dynamic; c++) {
        double low = s->seen->low[c];
        double high = s->seen->high[c];
        noise += s->column_energy[c] * (tail_energy(s, c, high, r.max / factors[c] - high) +
                                        tail_energy(s, c, low, low - r.min / factors[c]));
    }
    return noise *
           (s->seen->wishes.moments == MOMENTS_BY_IMAGE ? CLIPPING_IN_IMAGES : CLIPPING_IN_ROWS);
}

static float divided_peak(const float *row, const float *reciprocals, int64_t length, float *room) {
    for (int64_t i = 0; i < length; i++)
        room[i] = row[i] * reciprocals[i];
    value_range range = {0, 0};
    range_include(&range, room, length);
    return fmaxf(-range.min, range.max);
}

static double weight_noise(noise_model *s, size_t layer, const float *factors) {
    layer_view v = layer_view_of(s->r.layers.at[layer]);
    int64_t length = row_length(&v);
    float *reciprocals = ARENA_NEW(&s->arena, float, 2 * length);
    float *room = reciprocals ? reciprocals + length : NULL;
    double noise = 0;
    double all_power = 0;
    double power = 0;
    double largest = 0;
    for (int64_t o = 0; reciprocals && o < v.outputs; o++) {
        int64_t first = first_input_of(&v, o);
        if (o % (v.outputs / v.groups) == 0) {
            power = 0;
            for (int64_t i = 0; i < length; i++) {
                double factor = factors[first + i / v.taps];
                reciprocals[i] = (float)(1 / factor);
                power += s->power[first + i / v.taps] * factor * factor;
            }
        }
        double peak = divided_peak(layer_row(&v, o, room), reciprocals, length, room);
        noise += peak * peak * power * s->importance[layer][o];
        all_power += power * s->importance[layer][o];
        largest = fmax(largest, peak);
    }
    const observer *o = &s->config->weight;
    double steps = steps_of(o) / 2;
    return (o->attrs.per_channel ? noise : largest * largest * all_power) / steps / steps / 12;
}

double rounding_noise(noise_model *s, const float *factors) {
    double noise = activation_noise(s, factors);
    for (size_t l = 0; l < s->r.layers.count; l++)
        noise += weight_noise(s, l, factors);
    return noise;
}

/* Adds each squared weight, times its row's importance, to its column's `energy`, and keeps the
 * largest in `peaks`. `peaks` may be NULL, and a NULL `importance` means ones. */
static void add_columns(const fxq_node *layer, const double *importance, double *energy,
                        double *peaks) {
    layer_view v = layer_view_of(layer);
    for (int64_t o = 0; o < v.outputs; o++) {
        int64_t first = first_input_of(&v, o);
        double weight = importance ? importance[o] : 1;
        for (int64_t t = 0; t < v.taps; t++) {
            const float *w = v.weights + row_start(&v, o) + t;
            for (int64_t i = 0; i < v.inputs; i++) {
                double square = weight * w[i * v.column_step] * w[i * v.column_step];
                energy[first + i] += square;
                if (peaks)
                    peaks[first + i] = square > peaks[first + i] ? square : peaks[first + i];
            }
        }
    }
}

static double row_signal(const layer_view *v, int64_t output, const double *variance) {
    const float *w = v->weights + row_start(v, output);
    double sums[4] = {0};
    variance += first_input_of(v, output);
    for (int64_t i = 0; i < v->inputs; i++, w += v->column_step)
        for (int64_t t = 0; t < v->taps; t++)
            sums[i & 3] += (double)w[t] * w[t] * variance[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

/* How much noise in each output channel matters, scaled so that the layer's weighted signal is 1.
 * Channels matter equally, with two exceptions. If a slice reads the result, each channel's noise
 * is measured against its own signal. A grouped layer mixes few inputs into each output, so its
 * channels are weighted by the next layer's columns. */
static double *importance_of(noise_model *s, const fxq_node *layer, const double *variance) {
    layer_view v = layer_view_of(layer);
    double *importance = ARENA_NEW(&s->arena, double, v.outputs);
    const fxq_node *last = layer;
    while (only_user(last) && has_trait(only_user(last), OP_ELEMENTWISE) &&
           only_user(last)->arg_count == 1)
        last = only_user(last);
    const fxq_node *next = only_user(last);
    layer_view after = next && is_layer(next) ? layer_view_of(next) : (layer_view){0};
    bool by_next = v.groups > 1 && after.axis == v.axis && after.inputs * after.groups == v.outputs;
    bool cut_apart = false;
    EACH_USE(u, last) {
        cut_apart = cut_apart || is_call(u->user, &op_slice);
    }
    if (importance && by_next)
        add_columns(next, NULL, importance, NULL);
    double signal = 0;
    for (int64_t o = 0; importance && o < v.outputs; o++) {
        double own = row_signal(&v, o, variance);
        importance[o] = by_next ? importance[o] : !cut_apart ? 1 : own > 0 ? 1 / own : 0;
        signal += importance[o] * own;
    }
    for (int64_t o = 0; importance && o < v.outputs; o++)
        importance[o] = signal > 0 ? importance[o] / signal : 0;
    return importance;
}

bool noise_measure(noise_model *s, bool means_are_corrected) {
    int64_t channels = s->r.channels;
    double *variance = ARENA_NEW(&s->arena, double, 4 * channels);
    s->importance = ARENA_NEW(&s->arena, double *, s->r.layers.count);
    if (!variance || !s->importance)
        return false;
    s->power = variance + channels;
    s->column_energy = variance + 2 * channels;
    s->weight_peaks = variance + 3 * channels;
    for (int64_t c = 0; c < channels; c++) {
        double square = channel_mean_square(s->seen, c);
        variance[c] = fmax(square - squared(channel_mean(s->seen, c)), 0);
        s->power[c] = means_are_corrected ? variance[c] : square;
    }
    for (size_t l = 0; l < s->r.layers.count; l++) {
        s->importance[l] = importance_of(s, s->r.layers.at[l], variance);
        add_columns(s->r.layers.at[l], s->importance[l], s->column_energy, s->weight_peaks);
    }
    double signal = 0;
    for (int64_t c = 0; c < channels; c++) {
        s->weight_peaks[c] = sqrt(s->weight_peaks[c]);
        signal += s->column_energy[c] * variance[c];
    }
    return signal > 0 && !failed(s->arena.ctx);
}
