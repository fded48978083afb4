/* An estimate of the noise that quantizing a value and its layers' weights adds to those layers'
 * results, were each channel first multiplied by a factor. Channels are taken as unrelated. Each
 * layer's noise is against its own signal, and they are added up. */
#ifndef FXQ_QUANT_IMPROVE_NOISE_H
#define FXQ_QUANT_IMPROVE_NOISE_H

#include "quant/improve/layers.h"

/* The caller sets the first four members. */
typedef struct noise_model {
    arena arena;
    rescaling r;
    const tensor_stats *seen;
    const qconfig *config;
    double **importance; /* by layer, and then by output channel */
    /* By channel. Weights count by their rows' importance. */
    double *weight_peaks, *column_energy, *power;
} noise_model;

/* False if there is no signal. */
bool noise_measure(noise_model *s, bool means_are_corrected);
double rounding_noise(noise_model *s, const float *factors);
/* What new data will lose beyond the range of the samples. Smoothing takes away the headroom that
 * the loud channels gave the others. */
double clipping_noise(const noise_model *s, const float *factors);

static inline double channel_peak(const tensor_stats *s, int64_t c) {
    return fmaxf(fmaxf(-s->low[c], s->high[c]), 0);
}

#endif
