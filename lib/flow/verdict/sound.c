#include "flow/verdict/sound.h"

#include "base/arith.h"
#include "ops/fft.h"

#include <math.h>

enum { LEAST_SAMPLES = 4096, LEAST_UPSAMPLING = 16, MOST_CHANNELS = 2 };
/* A frame takes 20 to 60 ms at the usual rates. Its bands widen with frequency, as the ear's do. */
enum { FRAME = 1024, HOP = FRAME / 2, NARROWEST_BAND = 3, BAND_FRACTION = 12, MOST_BANDS = 64 };
/* The power, against that of the loudest band, below which nothing is heard. */
#define AUDIBLE 1e-6

static bool has_one_axis_layer(const fxq_graph *g) {
    EACH_NODE(n, g) {
        if (has_trait(n, OP_WINDOWED) && n->op->layer && n->results->rank == 3)
            return true;
    }
    return false;
}

bool is_synthesized_sound(const fxq_graph *g, const fxq_tensor *inputs, const fxq_tensor *output) {
    const int64_t length = output->rank ? last_dim(output) : 0;
    bool is_sound = output->dtype == FXQ_F32 && length >= LEAST_SAMPLES &&
                    shape_product(output, 1, output->rank) <= MOST_CHANNELS * length;
    for (size_t i = 0; is_sound && i < g->inputs.count; i++)
        for (int axis = 0; axis < inputs[i].rank; axis++)
            is_sound = is_sound && inputs[i].shape[axis] <= length / LEAST_UPSAMPLING;
    return is_sound && has_one_axis_layer(g);
}

/* Of the exact signal and of the other. */
typedef double band_powers[MOST_BANDS][FFT_LANES];

static void add_frame(const fft_plan *plan, const fxq_tensor *const signals[FFT_LANES], int64_t row,
                      int64_t start, band_powers powers) {
    for (int64_t i = 0; i < FRAME; i++) {
        const double hann = 1 - plan->roots[i].re;
        plan->signal[i] = (phasors){{0}};
        for (int lane = 0; lane < FFT_LANES; lane++) {
            const int64_t length = last_dim(signals[lane]);
            const int64_t at = row * length + start + i;
            if (start + i < length && at < tensor_count(signals[lane]))
                plan->signal[i].re[lane] = hann * element_real(signals[lane], at);
        }
    }
    const phasors *spectrum = fft_run(plan);
    for (int64_t band = 0, bin = 0; bin <= FRAME / 2; band++) {
        const int64_t end = min64(bin + max64(bin / BAND_FRACTION, NARROWEST_BAND), FRAME / 2 + 1);
        for (; bin < end; bin++)
            for (int lane = 0; lane < FFT_LANES; lane++)
                powers[band][lane] +=
                    squared(spectrum[bin].re[lane]) + squared(spectrum[bin].im[lane]);
    }
}

/* Frames that are not finite in float are left out. */
static double compare_frames(band_powers *frames, int64_t count) {
    double loudest = 0;
    for (int64_t i = 0; i < count; i++)
        for (int band = 0; band < MOST_BANDS; band++)
            loudest = isfinite(frames[i][band][0]) ? fmax(loudest, frames[i][band][0]) : loudest;
    const double silence = fmax(AUDIBLE * loudest, 1e-100);
    double sum = 0;
    int64_t heard = 0;
    for (int64_t i = 0; i < count; i++) {
        for (int band = 0; band < MOST_BANDS; band++) {
            const double *power = frames[i][band];
            if (!isfinite(power[0]) || (power[0] < silence && power[1] < silence))
                continue;
            if (!isfinite(power[1]))
                return INFINITY;
            sum += squared(decibels_of((power[1] + silence) / (power[0] + silence)));
            heard++;
        }
    }
    return sum / (double)max64(heard, 1);
}

double squared_spectral_distance(fxq_context *ctx, const fxq_tensor *exact,
                                 const fxq_tensor *actual) {
    const int64_t rows = shape_product(exact, 0, exact->rank - 1);
    const int64_t hops = ceil_div(max64(last_dim(exact), last_dim(actual)), HOP);
    band_powers *frames = mem_zeroed(ctx, (size_t)(rows * hops), sizeof *frames);
    fft_plan plan;
    const bool is_ready = frames && fft_prepare(ctx, &plan, FRAME);
    for (int64_t i = 0; is_ready && i < rows * hops; i++)
        add_frame(&plan, (const fxq_tensor *[]){exact, actual}, i / hops, i % hops * HOP,
                  frames[i]);
    const double distance = is_ready ? compare_frames(frames, rows * hops) : 0;
    mem_free(ctx, frames);
    return distance;
}
