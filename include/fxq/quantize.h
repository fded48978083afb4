/* Quantization: the whole job in one call, or its three stages. See docs/quantization.md. */
#ifndef FXQ_QUANTIZE_H
#define FXQ_QUANTIZE_H

#include <fxq/run.h>

FXQ_BEGIN_DECLS

/* Sample data, read one model call at a time. */
typedef struct fxq_samples {
    size_t size;
    int64_t count;
    void *user;
    /* Returns one tensor for each graph input, valid until the next read. On failure it sets the
     * error of the graph's context and returns NULL. */
    const fxq_tensor *(*read)(void *user, int64_t index);
    bool stackable; /* samples of the same shapes may be joined along axis 0 into one call */
} fxq_samples;

typedef struct fxq_quantize_options {
    size_t size;
    const char *target; /* whose rules to follow: "cpu" (default) or "fbgemm" */
    const char *method; /* how ranges are chosen: "minmax" (default) */
    const char *isa;    /* for the float runs, as in fxq_compile_options */
    int threads;
    bool dynamic; /* choose activation ranges at run time; needs no samples */
} fxq_quantize_options;

/* Simplifies, prepares, calibrates and converts a copy of the graph, and stores its weights as
 * int8. It is an error if the graph has nothing to quantize. */
FXQ_API fxq_graph *fxq_quantize(const fxq_graph *graph, const fxq_samples *samples,
                                const fxq_quantize_options *options);

typedef struct fxq_stats fxq_stats;

/* Inserts observers. */
FXQ_API fxq_status fxq_prepare(fxq_graph *graph, const fxq_quantize_options *options);
/* Runs a prepared graph in float, and records what its observers see. */
FXQ_API fxq_stats *fxq_calibrate(const fxq_graph *graph, const fxq_samples *samples,
                                 const fxq_quantize_options *options);
FXQ_API void fxq_stats_free(fxq_stats *stats);
/* Replaces observers by quantize and dequantize pairs. `stats` may be NULL when every observer is
 * dynamic or watches a constant. */
FXQ_API fxq_status fxq_convert(fxq_graph *graph, const fxq_stats *stats,
                               const fxq_quantize_options *options);

typedef struct fxq_qparams {
    size_t size;
    fxq_node *scale, *zero_point; /* constants, unless they are chosen at run time */
    int axis;                     /* along which they vary, if they are vectors */
} fxq_qparams;

/* False if the node holds neither codes nor dequantized codes. Set `params->size` first. */
FXQ_API bool fxq_node_qparams(const fxq_node *node, fxq_qparams *params);

FXQ_END_DECLS
#endif
