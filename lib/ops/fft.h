/* The forward Fourier transform of any length, in double, of two signals at a time. */
#ifndef FXQ_OPS_FFT_H
#define FXQ_OPS_FFT_H

#include "base/context.h"
#include "base/maths/doubles.h"

enum { FFT_LANES = 2 };

/* One element of each signal. */
typedef struct phasors {
    double re __attribute__((vector_size(FFT_LANES * sizeof(double))));
    double im __attribute__((vector_size(FFT_LANES * sizeof(double))));
} phasors;

typedef struct fft_plan {
    phasors *signal; /* for the caller to fill before each run */
    int64_t length, padded;
    phasors *spare;
    phasor *roots;          /* of unity, for the padded length */
    phasor *chirp, *filter; /* if the length is padded */
} fft_plan;

/* The plan lies in the context's work memory. False after an error. */
bool fft_prepare(fxq_context *ctx, fft_plan *plan, int64_t length);
/* Overwrites the signal. The spectrum lasts until the signal is filled again. */
const phasors *fft_run(const fft_plan *plan);
/* Roughly the work for each element. */
int64_t fft_steps(int64_t length);

#endif
