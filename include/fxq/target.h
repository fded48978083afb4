/* Targets: which numbers a device computes with, as data. See docs/targets.md. */
#ifndef FXQ_TARGET_H
#define FXQ_TARGET_H

#include <fxq/encoding.h>
#include <fxq/quantize.h>

FXQ_BEGIN_DECLS

/* In all these structs, `source` goes before any message about that part, as in "npu.yaml:12". It
 * may be NULL. */

typedef enum fxq_codes_flag {
    FXQ_CODES_SYMMETRIC = 1,    /* the zero point is 0, or the middle code of an unsigned type */
    FXQ_CODES_POWER_OF_TWO = 2, /* every scale is one */
    FXQ_CODES_REDUCE_RANGE = 4, /* half of the codes, unless the setting says otherwise */
    FXQ_CODES_PAIRED = 8,       /* a weight's range also holds the sum of each two neighbours */
    FXQ_CODES_AS_ONNX = 16,     /* dynamic codes follow DynamicQuantizeLinear */
} fxq_codes_flag;

typedef struct fxq_target_codes {
    fxq_dtype dtype; /* u8, s8 or s16 */
    fxq_granularity per;
    int32_t qmin, qmax; /* both 0 for every code of the type */
    unsigned flags;
    float least_scale; /* 0 for 2^-48 */
    const char *source;
} fxq_target_codes;

typedef enum fxq_target_op_flag {
    FXQ_OP_DYNAMIC = 1,           /* the layer has a form with dynamic activations */
    FXQ_OP_BLOCKS = 2,            /* its weight may be stored in blocks */
    FXQ_OP_WEIGHT_ONLY = 4,       /* it is quantized only when activations are not */
    FXQ_OP_GIVES_CODES = 8,       /* its integer kernel cannot output floats */
    FXQ_OP_DEPTHWISE_SCALES = 16, /* any depthwise weight has its scales along axis 0 */
} fxq_target_op_flag;

/* A node gets the first row for its op whose condition holds. */
typedef struct fxq_target_op {
    const char *op; /* as in docs/ops.md, or "other-layers" for the layers that no row names */
    fxq_op_class op_class;
    unsigned flags;
    /* The ops that may follow it with no rounding in between, as in "add, relu". May be NULL. */
    const char *fuses;
    const char *when; /* a condition, as in "same-shapes". May be NULL. */
    float scale;      /* with the zero point, for FXQ_CLASS_FIXED */
    int32_t zero_point;
    const char *source;
} fxq_target_op;

typedef enum fxq_target_flag {
    /* Quantize an op without weights only on a path from one layer to another, and only if one
     * scale holds its values. */
    FXQ_TARGET_SPARING = 1,
    FXQ_TARGET_INT8_ATTENTION = 2, /* the runtime has attention with int8 products */
    FXQ_TARGET_ANY_ENCODING = 4,   /* settings may choose codes that the target does not describe */
} fxq_target_flag;

/* How a layer's sums become its result. */
typedef struct fxq_target_arithmetic {
    /* NULL or "float"; or else a way to round after an integer multiplier, such as "tflite". */
    const char *requantize;
    fxq_dtype bias; /* f32, s32 or s64 */
    const char *source;
} fxq_target_arithmetic;

/* The lengths of block weights' blocks: multiples of `least`. All zeros if there are none. */
typedef struct fxq_target_blocks {
    int32_t least, most;
    bool are_powers_of_two;
    const char *source;
} fxq_target_blocks;

typedef struct fxq_target_def {
    size_t size;
    const char *name; /* the value of the setting "target" that chooses it */
    fxq_target_codes activations, weights;
    fxq_target_codes dynamic_activations; /* all zeros if there are none */
    fxq_target_arithmetic arithmetic;
    fxq_target_blocks blocks;
    const fxq_target_op *ops;
    int op_count;
    unsigned flags;
    /* Each `value` is "float", or an op that a model must not have. */
    const fxq_setting *forbidden;
    const fxq_setting *settings; /* defaults for the settings of `fxq quantize` */
    int forbidden_count, setting_count;
} fxq_target_def;

/* Checks the definition and copies it. It replaces a registered target of the same name; that of a
 * built-in one is refused. */
FXQ_API fxq_status fxq_register_target(fxq_context *ctx, const fxq_target_def *def);
/* A built-in or registered target, valid as long as the context. NULL, with an error, if there is
 * none of that name. */
FXQ_API const fxq_target_def *fxq_find_target(fxq_context *ctx, const char *name);

FXQ_END_DECLS
#endif
