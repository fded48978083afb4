#include "base/registry.h"
#include "ops/recurrent.h"
#include "quant/improve/layers.h"
#include "quant/policy/target.h"

/* Shorter rows are coordinates or the like, and smaller tables are not worth any error. */
enum { LEAST_EMBEDDING_SIZE = 8, LARGE_TABLE = 1 << 16, ROWS_SAMPLED = 256 };

static bool has_constant_weights(const fxq_node *n) {
    return constant_of(weight_of(n)) && tensor_count(weight_of(n)->results) > 0 &&
           is_absent_or_constant(bias_of(n));
}

static bool has_scalar_operand(const fxq_node *n) {
    for (int i = 0; i < n->arg_count; i++)
        if (constant_of(arg(n, i)) && arg(n, i)->results->rank == 0)
            return true;
    return false;
}

static bool has_like_operands(const fxq_node *n) {
    return same_type(arg(n, 0)->results, arg(n, 1)->results);
}

/* A table with infinities, or values near them, is a mask. */
static bool is_embedding(const fxq_node *n) {
    const fxq_tensor *table = constant_of(arg(n, 0));
    value_range range = EMPTY_RANGE;
    return table && table->rank == 2 && ((const gather_attrs *)n->attrs)->axis == 0 &&
           table->shape[0] > 0 && table->shape[1] >= LEAST_EMBEDDING_SIZE &&
           !range_include(&range, table->data, tensor_count(table)) && range.max - range.min < 1e4F;
}

/* Whether a row's scale, set by a few large values, would round many of its other values to zero.
 * Only a sample of the rows is read. */
static bool has_outliers(const fxq_tensor *table) {
    int64_t length = table->shape[1];
    int64_t values = 0;
    int64_t lost = 0;
    for (int64_t row = 0; row < table->shape[0]; row += 1 + table->shape[0] / ROWS_SAMPLED) {
        const float *x = (const float *)table->data + row * length;
        value_range range = {0, 0};
        range_include(&range, x, length);
        for (int64_t i = 0; i < length; i++) {
            values += x[i] != 0;
            lost += x[i] != 0 && fabsf(x[i]) * 254 < fmaxf(-range.min, range.max);
        }
    }
    return lost * 12 > values;
}

/* A table that is also a layer's weight would otherwise be stored twice. */
static bool is_large_embedding(const fxq_node *n) {
    const fxq_tensor *table = constant_of(arg(n, 0));
    if (table && is_tied(arg(n, 0)))
        return is_embedding(n);
    return table && tensor_count(table) >= LARGE_TABLE && is_embedding(n) && !has_outliers(table);
}

/* In a narrower layer, rounding the state takes as long as int8 products save. */
static bool is_wide_recurrent(const fxq_node *n) {
    enum { LEAST_RECURRENCE = 1 << 14 };
    const fxq_tensor *weight = constant_of(arg(n, RECURRENT_WEIGHT));
    const fxq_tensor *recurrence = constant_of(arg(n, RECURRENT_RECURRENCE));
    return weight && recurrence && tensor_count(weight) > 0 &&
           tensor_count(recurrence) >= LEAST_RECURRENCE;
}

#define RECURRENT(op, roles) \
    { &op_##op, FXQ_CLASS_WEIGHTED, ROLE_RECURRENT | (roles), is_wide_recurrent }
#define LAYER(op, roles) \
    { &op_##op, FXQ_CLASS_WEIGHTED, (roles), has_constant_weights }
#define OTHER_LAYERS(roles) \
    { NULL, FXQ_CLASS_WEIGHTED, (roles) }
#define OWN(op) \
    { &op_##op, FXQ_CLASS_OWN }
#define SHARING(op) \
    { &op_##op, FXQ_CLASS_SHARING }
#define ENDS_UNIT(op) \
    { &op_##op, FXQ_CLASS_UNSUPPORTED, ROLE_ENDS_UNIT }
#define EMBEDDING \
    { &op_gather, FXQ_CLASS_WEIGHTED, ROLE_TABLE | ROLE_BLOCKS | ROLE_WEIGHT_ONLY, is_embedding }
#define LARGE_EMBEDDING \
    { &op_gather, FXQ_CLASS_WEIGHTED, ROLE_TABLE | ROLE_BLOCKS, is_large_embedding }

static const target_op cpu_ops[] = {
    LAYER(conv, ROLE_LEADS_UNIT | ROLE_TAKES_RESIDUAL),
    LAYER(linear, ROLE_LEADS_UNIT | ROLE_TAKES_RESIDUAL | ROLE_DYNAMIC | ROLE_BLOCKS),
    RECURRENT(rnn, 0),
    RECURRENT(gru, 0),
    RECURRENT(lstm, 0),
    LARGE_EMBEDDING,
    EMBEDDING,
    {&op_add, FXQ_CLASS_OWN, ROLE_LEADS_UNIT, has_like_operands},
    OWN(avg_pool),
    ENDS_UNIT(relu),
    ENDS_UNIT(clamp),
    SHARING(max_pool),
    SHARING(reshape),
    SHARING(transpose),
    SHARING(concat),
    SHARING(slice),
    SHARING(gather),
    SHARING(resize_nearest),
    {0},
};

static const target_op fbgemm_ops[] = {
    LAYER(conv, ROLE_LEADS_UNIT),
    LAYER(linear, ROLE_LEADS_UNIT | ROLE_DYNAMIC),
    EMBEDDING,
    {&op_add, FXQ_CLASS_SHARING, ROLE_LEADS_UNIT, has_scalar_operand},
    {&op_mul, FXQ_CLASS_SHARING, ROLE_LEADS_UNIT, has_scalar_operand},
    {&op_add, FXQ_CLASS_OWN, ROLE_LEADS_UNIT},
    {&op_mul, FXQ_CLASS_OWN, ROLE_LEADS_UNIT},
    OWN(matmul),
    OWN(hardswish),
    OWN(leaky_relu),
    OWN(elu),
    OWN(batch_norm),
    OWN(group_norm),
    OWN(layer_norm),
    {&op_sigmoid, FXQ_CLASS_FIXED, .fixed = {1.0F / 256, 0}},
    {&op_hardsigmoid, FXQ_CLASS_FIXED, .fixed = {1.0F / 256, 0}},
    {&op_softmax, FXQ_CLASS_FIXED, .fixed = {1.0F / 256, 0}},
    {&op_tanh, FXQ_CLASS_FIXED, .fixed = {2.0F / 256, 128}},
    {&op_relu, FXQ_CLASS_SHARING, ROLE_ENDS_UNIT},
    SHARING(clamp),
    SHARING(max_pool),
    SHARING(avg_pool),
    SHARING(mean),
    SHARING(resize),
    SHARING(resize_nearest),
    SHARING(expand),
    SHARING(reshape),
    SHARING(transpose),
    SHARING(slice),
    SHARING(concat),
    {0},
};

static const target_op onnxruntime_ops[] = {
    LAYER(conv, ROLE_LEADS_UNIT | ROLE_GIVES_CODES),
    LAYER(linear, ROLE_LEADS_UNIT | ROLE_DYNAMIC | ROLE_BLOCKS),
    LARGE_EMBEDDING,
    EMBEDDING,
    {&op_add, FXQ_CLASS_OWN, ROLE_LEADS_UNIT},
    OWN(mul),
    OWN(sigmoid),
    OWN(silu),
    OWN(leaky_relu),
    OWN(avg_pool),
    OWN(concat),
    ENDS_UNIT(relu),
    ENDS_UNIT(clamp),
    SHARING(max_pool),
    SHARING(reshape),
    SHARING(transpose),
    SHARING(slice),
    SHARING(gather),
    SHARING(resize_nearest),
    {0},
};

/* TensorRT wants quantize nodes on the inputs of layers, and moves them back itself. */
static const target_op tensorrt_ops[] = {
    LAYER(conv, ROLE_LEADS_UNIT | ROLE_TAKES_RESIDUAL),
    LAYER(linear, ROLE_LEADS_UNIT),
    EMBEDDING,
    {&op_add, FXQ_CLASS_OWN, ROLE_LEADS_UNIT, has_like_operands},
    OWN(avg_pool),
    ENDS_UNIT(relu),
    ENDS_UNIT(clamp),
    SHARING(max_pool),
    SHARING(concat),
    {0},
};

static const target_op xnnpack_ops[] = {
    LAYER(conv, ROLE_LEADS_UNIT | ROLE_GIVES_CODES),
    LAYER(linear, ROLE_LEADS_UNIT | ROLE_GIVES_CODES),
    EMBEDDING,
    {&op_add, FXQ_CLASS_OWN, ROLE_LEADS_UNIT, has_like_operands},
    OWN(avg_pool),
    ENDS_UNIT(relu),
    ENDS_UNIT(clamp),
    SHARING(max_pool),
    SHARING(reshape),
    SHARING(concat),
    {0},
};

/* 2^-48: low enough to erase no real signal, and high enough that a bias divided by the product of
 * two scales stays finite. */
#define LOW_FLOOR "eps=3.5527137e-15"
#define PAIRED_WEIGHTS "(s8, qmin=-127, qmax=127, symmetric, per_channel, paired, " LOW_FLOOR ")"

static const fxq_setting careful[] = {
    {"smooth", "true"}, {"correct-bias", "true"}, {"repair", "true"}, {0}};

static const quant_target targets[] = {
    {"cpu",
     cpu_ops,
     OTHER_LAYERS(ROLE_LEADS_UNIT | ROLE_DEPTHWISE_SCALES),
     TARGET_SPARING | TARGET_INT8_ATTENTION,
     "(u8, " LOW_FLOOR ")",
     "(u8, dynamic, per_channel, " LOW_FLOOR ")",
     PAIRED_WEIGHTS,
     careful,
     {8, MOST_BLOCK}},
    {"fbgemm", fbgemm_ops, OTHER_LAYERS(0), 0, "(u8, reduce_range)", "(u8, dynamic)",
     "(s8, symmetric, per_channel)", (const fxq_setting[]){{"method", "mse"}, {0}}},
    {"onnxruntime",
     onnxruntime_ops,
     OTHER_LAYERS(ROLE_WEIGHT_ONLY),
     TARGET_SPARING,
     "(u8, " LOW_FLOOR ")",
     "(u8, dynamic, onnx)",
     PAIRED_WEIGHTS,
     careful,
     {16, 256, true}},
    {"tensorrt", tensorrt_ops, OTHER_LAYERS(0), TARGET_SPARING, "(s8, symmetric, " LOW_FLOOR ")",
     NULL, PAIRED_WEIGHTS, careful},
    {"xnnpack", xnnpack_ops, OTHER_LAYERS(0), TARGET_SPARING, "(s8, " LOW_FLOOR ")", NULL,
     PAIRED_WEIGHTS, careful},
};

const char *target_name(int index) {
    return (size_t)index < COUNT_OF(targets) ? targets[index].name : NULL;
}

const quant_target *target_find(fxq_context *ctx, const char *name) {
    return FIND_NAMED(ctx, "target", name, targets);
}

const target_op *target_row(const quant_target *target, const fxq_node *n) {
    if (!n->op || n->results->dtype != FXQ_F32)
        return NULL;
    for (const target_op *row = target->ops; row->op; row++)
        if (row->op == n->op && (!row->when || row->when(n)))
            return row;
    const registry *r = n->graph->ctx->registry;
    for (size_t i = 0; r && i < r->quantized_ops.count; i++) {
        const target_op *row = r->quantized_ops.at[i];
        if (row->op != n->op)
            continue;
        const fxq_tensor *weight =
            row->class == FXQ_CLASS_WEIGHTED ? constant_of(arg(n, weight_position(n, row))) : NULL;
        return row->class != FXQ_CLASS_WEIGHTED || (weight && weight->dtype == FXQ_F32) ? row
                                                                                        : NULL;
    }
    return calls_layer(n) && has_constant_weights(n) ? &target->other_layers : NULL;
}

bool has_dynamic_form(const quant_target *target, const fxq_node *n) {
    const target_op *row = target_row(target, n);
    return row && row->roles & ROLE_DYNAMIC;
}
