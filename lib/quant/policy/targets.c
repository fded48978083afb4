/* The built-in targets, in the form in which a caller gives one. */
#include "quant/policy/target.h"

#define ACTIVATIONS "relu, clamp"
#define RESIDUAL "add, " ACTIVATIONS

#define LAYER(op, ...) \
    { op, FXQ_CLASS_WEIGHTED, __VA_ARGS__ }
#define OWN(op) \
    { op, FXQ_CLASS_OWN }
#define SHARING(op) \
    { op, FXQ_CLASS_SHARING }
#define EMBEDDING LAYER("gather", FXQ_OP_BLOCKS | FXQ_OP_WEIGHT_ONLY, .when = "embedding")
#define LARGE_EMBEDDING LAYER("gather", FXQ_OP_BLOCKS, .when = "large-embedding")
#define LIKE_ADD \
    { "add", FXQ_CLASS_OWN, .fuses = ACTIVATIONS, "same-shapes" }

static const fxq_target_op cpu_ops[] = {
    LAYER("conv", 0, RESIDUAL),
    LAYER("linear", FXQ_OP_DYNAMIC | FXQ_OP_BLOCKS, RESIDUAL),
    LAYER("rnn", 0),
    LAYER("gru", 0),
    LAYER("lstm", 0),
    LAYER("other-layers", FXQ_OP_DEPTHWISE_SCALES, ACTIVATIONS),
    LARGE_EMBEDDING,
    EMBEDDING,
    SHARING("gather"),
    LIKE_ADD,
    OWN("avg_pool"),
    SHARING("max_pool"),
    SHARING("reshape"),
    SHARING("transpose"),
    SHARING("concat"),
    SHARING("slice"),
    SHARING("resize_nearest"),
};

static const fxq_target_op fbgemm_ops[] = {
    LAYER("conv", 0, "relu"),
    LAYER("linear", FXQ_OP_DYNAMIC, "relu"),
    LAYER("other-layers", 0),
    EMBEDDING,
    {"add", FXQ_CLASS_SHARING, .fuses = "relu", "scalar-operand"},
    {"add", FXQ_CLASS_OWN, .fuses = "relu"},
    {"mul", FXQ_CLASS_SHARING, .fuses = "relu", "scalar-operand"},
    {"mul", FXQ_CLASS_OWN, .fuses = "relu"},
    OWN("matmul"),
    OWN("hardswish"),
    OWN("leaky_relu"),
    OWN("elu"),
    OWN("batch_norm"),
    OWN("group_norm"),
    OWN("layer_norm"),
    {"sigmoid", FXQ_CLASS_FIXED, .scale = 1.0F / 256},
    {"hardsigmoid", FXQ_CLASS_FIXED, .scale = 1.0F / 256},
    {"softmax", FXQ_CLASS_FIXED, .scale = 1.0F / 256},
    {"tanh", FXQ_CLASS_FIXED, .scale = 2.0F / 256, 128},
    SHARING("relu"),
    SHARING("clamp"),
    SHARING("max_pool"),
    SHARING("avg_pool"),
    SHARING("mean"),
    SHARING("resize"),
    SHARING("resize_nearest"),
    SHARING("expand"),
    SHARING("reshape"),
    SHARING("transpose"),
    SHARING("slice"),
    SHARING("concat"),
};

static const fxq_target_op onnxruntime_ops[] = {
    LAYER("conv", FXQ_OP_GIVES_CODES, ACTIVATIONS),
    LAYER("linear", FXQ_OP_DYNAMIC | FXQ_OP_BLOCKS, ACTIVATIONS),
    LAYER("other-layers", FXQ_OP_WEIGHT_ONLY),
    LARGE_EMBEDDING,
    EMBEDDING,
    SHARING("gather"),
    {"add", FXQ_CLASS_OWN, .fuses = ACTIVATIONS},
    OWN("mul"),
    OWN("sigmoid"),
    OWN("silu"),
    OWN("leaky_relu"),
    OWN("avg_pool"),
    OWN("concat"),
    SHARING("max_pool"),
    SHARING("reshape"),
    SHARING("transpose"),
    SHARING("slice"),
    SHARING("resize_nearest"),
};

/* TensorRT wants quantize nodes on the inputs of layers, and moves them back itself. */
static const fxq_target_op tensorrt_ops[] = {
    LAYER("conv", 0, RESIDUAL),
    LAYER("linear", 0, ACTIVATIONS),
    LAYER("other-layers", 0),
    EMBEDDING,
    LIKE_ADD,
    OWN("avg_pool"),
    SHARING("max_pool"),
    SHARING("concat"),
};

static const fxq_target_op xnnpack_ops[] = {
    LAYER("conv", FXQ_OP_GIVES_CODES, ACTIVATIONS),
    LAYER("linear", FXQ_OP_GIVES_CODES, ACTIVATIONS),
    LAYER("other-layers", 0),
    EMBEDDING,
    LIKE_ADD,
    OWN("avg_pool"),
    SHARING("max_pool"),
    SHARING("reshape"),
    SHARING("concat"),
};

/* PyTorch's numbers, with none of the improvements that other targets get. */
static const fxq_setting fbgemm_settings[] = {
    {"method", "mse"}, {"smooth", "false"}, {"correct-bias", "false"}, {"repair", "false"}};

#define TARGET(id, more_flags)                                        \
    sizeof(fxq_target_def), #id, .ops = id##_ops, COUNT_OF(id##_ops), \
                                 FXQ_TARGET_ANY_ENCODING | (more_flags)
#define PAIRED_WEIGHTS \
    { FXQ_S8, FXQ_PER_CHANNEL, -127, 127, FXQ_CODES_SYMMETRIC | FXQ_CODES_PAIRED }

static const fxq_target_def targets[] = {
    {TARGET(cpu, FXQ_TARGET_SPARING | FXQ_TARGET_INT8_ATTENTION), .activations = {FXQ_U8},
     .weights = PAIRED_WEIGHTS, .dynamic_activations = {FXQ_U8, FXQ_PER_ROW},
     .blocks = {8, MOST_BLOCK}},
    {TARGET(fbgemm, 0), .activations = {FXQ_U8, .flags = FXQ_CODES_REDUCE_RANGE, DEFAULT_EPS},
     .weights = {FXQ_S8, FXQ_PER_CHANNEL, .flags = FXQ_CODES_SYMMETRIC, DEFAULT_EPS},
     .dynamic_activations = {FXQ_U8, .least_scale = DEFAULT_EPS}, .settings = fbgemm_settings,
     .setting_count = COUNT_OF(fbgemm_settings)},
    {TARGET(onnxruntime, FXQ_TARGET_SPARING), .activations = {FXQ_U8}, .weights = PAIRED_WEIGHTS,
     .dynamic_activations = {FXQ_U8, .flags = FXQ_CODES_AS_ONNX, DEFAULT_EPS},
     .blocks = {16, 256, true}},
    {TARGET(tensorrt, FXQ_TARGET_SPARING), .activations = {FXQ_S8, .flags = FXQ_CODES_SYMMETRIC},
     .weights = PAIRED_WEIGHTS},
    {TARGET(xnnpack, FXQ_TARGET_SPARING), .activations = {FXQ_S8}, .weights = PAIRED_WEIGHTS},
};

const fxq_target_def *builtin_target(int index) {
    return (size_t)index < COUNT_OF(targets) ? &targets[index] : NULL;
}

const char *target_name(int index) {
    return builtin_target(index) ? targets[index].name : NULL;
}
