/* Which layers of a quantized model do the harm. See docs/compare.md. */
#ifndef FXQ_HARM_H
#define FXQ_HARM_H

#include <fxq/quantize.h>

FXQ_BEGIN_DECLS

#define FXQ_HARM_BINS 96
/* As `ranked_samples`: measure the outputs, and rank nothing. */
#define FXQ_HARM_OUTPUTS_ONLY (-1)

/* Signal-to-noise ratios are in decibels: infinity if exact, and NaN if a result is not finite. */

typedef struct fxq_output_harm {
    size_t size;
    const char *name;
    double sqnr_db;
} fxq_output_harm;

typedef struct fxq_layer_harm {
    size_t size;
    const char *name; /* its origin in the float model, which the setting "exclude-node" accepts */
    const char *origin; /* in the quantized one, where another tool may have renamed it */
    const char *op;
    double sqnr_db; /* of the worst output, with this layer alone quantized */
    double share;   /* of all the layers' noise, from 0 to 1 */
    int64_t macs;
    int64_t is_estimate; /* 1 if it was measured together with other quiet layers, and else 0 */
} fxq_layer_harm;

/* A tensor that is quantized, as it is in float. */
typedef struct fxq_tensor_harm {
    size_t size;
    const char *name; /* a constant's path, or the origin of what computes it */
    int layer;        /* the most harmful of those that it counts against, in `layers` */
    bool is_constant;
    float min, max;  /* of its finite values, which the bins span */
    float low, high; /* what its codes can stand for; NaN if that is chosen at run time */
    double clipped;  /* the share of its values that lie beyond those by over half a step */
    int64_t bins[FXQ_HARM_BINS];
} fxq_tensor_harm;

/* Each list has the worst first. */
typedef struct fxq_harm {
    size_t size;
    int64_t samples, ranked_samples; /* behind `outputs`, and behind the rest */
    int output_count, layer_count, tensor_count;
    const fxq_output_harm *const *outputs;
    const fxq_layer_harm *const *layers;
    const fxq_tensor_harm *const *tensors;
} fxq_harm;

typedef struct fxq_harm_options {
    size_t size;
    /* Ranking runs the model up to about 25 times on this many samples, spread evenly. The default
     * is from 2 to 32, and fewer the larger the model. */
    int64_t ranked_samples;
    bool with_tensors;
    int threads;
    const char *isa;
} fxq_harm_options;

/* The graphs share a context. The result is for fxq_harm_free(), and borrows nothing from them. */
FXQ_API fxq_harm *fxq_measure_harm(const fxq_graph *exact, const fxq_graph *quantized,
                                   const fxq_samples *samples, const fxq_harm_options *options);
FXQ_API void fxq_harm_free(fxq_harm *harm);

FXQ_END_DECLS
#endif
