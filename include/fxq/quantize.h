/* Quantization: the whole job in one call, or stage by stage. See docs/quantization.md. */
#ifndef FXQ_QUANTIZE_H
#define FXQ_QUANTIZE_H

#include <fxq/run.h>

FXQ_BEGIN_DECLS

/* Sample data, read one model call at a time. */
typedef struct fxq_samples {
    size_t size;
    bool stackable; /* samples of the same shapes may be joined along axis 0 into one call */
    int64_t count;
    void *user;
    /* Returns one tensor for each graph input, valid until the next read. On failure it sets the
     * error of the graph's context and returns NULL. */
    const fxq_tensor *(*read)(void *user, int64_t index);
} fxq_samples;

/* What a model's float values were on some samples. */
typedef struct fxq_stats fxq_stats;

typedef struct fxq_verdict fxq_verdict; /* in verdict.h */

typedef struct fxq_quantize_options {
    size_t size;
    /* The options of `fxq quantize` by name, which docs/quantization.md lists. Of two that clash,
     * the later holds. */
    const fxq_setting *settings;
    int setting_count;

    int threads; /* these two are for running the model, as in run.h */
    const char *isa;
    const fxq_stats *stats; /* for fxq_quantize(), in place of calibrating */

    void *user; /* passed to the functions below */
    /* Like the setting "min-sqnr", for a measure of your own in which higher is better: layers
     * leave int8 until a candidate, which is borrowed, scores at least `floor`. NaN is below every
     * floor. */
    double (*metric)(void *user, const fxq_graph *candidate);
    double floor;
    /* Told of each layer that a search moved, to keep a floor or to repair the model, as the
     * setting that moves it again. */
    void (*moved)(void *user, const fxq_setting *setting, int64_t macs);
    /* If set, fxq_quantize() puts its verdict there, for fxq_verdict_free(); NULL after an error.
     */
    fxq_verdict **verdict;
} fxq_quantize_options;

/* Checks all that can be checked without a model. */
FXQ_API fxq_status fxq_quantize_check(fxq_context *ctx, const fxq_quantize_options *options);

/* Simplifies, calibrates, prepares and converts a copy of the graph, and stores its weights as
 * codes. `samples` may be NULL if no range and no floor needs them. Given samples, it judges the
 * result and repairs a poor one. It is an error if the graph has nothing to quantize, or if the
 * result would be useless. The result is for fxq_graph_free(). */
FXQ_API fxq_graph *fxq_quantize(const fxq_graph *graph, const fxq_samples *samples,
                                const fxq_quantize_options *options);

/* Runs the graph in float. If it has observers, this records what they see, for fxq_convert().
 * If not, it records all that fxq_quantize() could need under any settings. The result is for
 * fxq_stats_free(), and borrows nothing. */
FXQ_API fxq_stats *fxq_calibrate(const fxq_graph *graph, const fxq_samples *samples,
                                 const fxq_quantize_options *options);
FXQ_API void fxq_stats_free(fxq_stats *stats);

/* The order of merging makes no difference, but to moving averages. Statistics of another model,
 * and samples that `into` already has, are refused and leave it as it was. `from` is only read, and
 * may belong to another context that no other thread is using. */
FXQ_API fxq_status fxq_stats_merge(fxq_stats *into, const fxq_stats *from);
FXQ_API fxq_status fxq_stats_save(const fxq_stats *stats, const char *path);
/* For fxq_stats_free(). */
FXQ_API fxq_stats *fxq_stats_load(fxq_context *ctx, const char *path);
FXQ_API int64_t fxq_stats_sample_count(const fxq_stats *stats);

/* Inserts observers. You can also place them yourself, as calls of the op "observer". */
FXQ_API fxq_status fxq_prepare(fxq_graph *graph, const fxq_quantize_options *options);
/* Replaces observers by quantize and dequantize pairs. `stats` may be NULL when every observer is
 * dynamic, is fixed or watches a constant. */
FXQ_API fxq_status fxq_convert(fxq_graph *graph, const fxq_stats *stats,
                               const fxq_quantize_options *options);

/* An observer of your own. Its state is plain bytes that start as zeros; they are copied, and saved
 * with the statistics. On a weight it may be per-channel, with a state for each. */
typedef struct fxq_observer_def {
    size_t size;
    const char *name; /* with a namespace, as in "acme.three_sigma" */
    void *user;
    size_t state_bytes;
    /* Sees finite values, in pieces of any length. May be NULL, along with `merge`. */
    void (*observe)(void *user, void *state, const float *values, int64_t count);
    /* For observers that share their parameters, and for shards. */
    void (*merge)(void *user, void *into, const void *from);
    /* `min` and `max` start as the extremes that were seen. */
    void (*choose)(void *user, const void *state, float *min, float *max);
} fxq_observer_def;

/* Copies the definition. The name is then a method in settings, and an op like "observer". */
FXQ_API fxq_status fxq_register_observer(fxq_context *ctx, const fxq_observer_def *def);

typedef enum fxq_op_class {
    FXQ_CLASS_UNSUPPORTED, /* it stays in float */
    FXQ_CLASS_WEIGHTED,    /* argument 1 is a weight, and the result has its own range */
    FXQ_CLASS_OWN,         /* the result has its own range */
    FXQ_CLASS_FIXED,       /* the result has set parameters */
    FXQ_CLASS_SHARING,     /* the result has its input's range */
} fxq_op_class;

typedef struct fxq_quantized_op_def {
    size_t size;
    const char *op; /* a registered op with one result */
    fxq_op_class op_class;
    float scale; /* with the zero point, of u8 codes, for FXQ_CLASS_FIXED */
    int32_t zero_point;
    /* A registered op with the same literals, which convert puts in place of the op and the
     * dequantize and quantize nodes around it. It takes the op's arguments, with codes, scale and
     * zero point for each quantized one, and then the result's scale and zero point. May be NULL.
     */
    const char *replacement;
} fxq_quantized_op_def;

/* Has every target quantize a custom op. */
FXQ_API fxq_status fxq_register_quantized_op(fxq_context *ctx, const fxq_quantized_op_def *def);

typedef struct fxq_qparams {
    size_t size;
    int axis;                     /* along which they vary, if they are vectors */
    fxq_node *scale, *zero_point; /* constants, unless they are chosen at run time */
} fxq_qparams;

/* False if the node holds neither codes nor dequantized codes. Set `params->size` first. */
FXQ_API bool fxq_node_qparams(const fxq_node *node, fxq_qparams *params);

typedef struct fxq_range {
    const char *name;
    double min, max;
} fxq_range;

/* TensorRT's dynamic range: what the ends of the code type stand for. The name is the node's. */
FXQ_API fxq_status fxq_node_dynamic_range(const fxq_node *node, fxq_range *range);
/* A line "NAME MAGNITUDE" for each range, as ONNX Runtime's quantizer lists them. No runtime loads
 * this; fxq_export_implicit() writes what they do. Give the text to fxq_text_free(). */
FXQ_API char *fxq_calibration_table_text(fxq_context *ctx, const fxq_range *ranges, int count);

FXQ_END_DECLS
#endif
