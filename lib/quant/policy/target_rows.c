/* Which of a target's rows a node gets, and the conditions that a row may set. */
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

static bool has_float_weight(const fxq_node *n) {
    const fxq_tensor *weight = constant_of(arg(n, n->op->layer ? n->op->layer->weight : 1));
    return weight && weight->dtype == FXQ_F32;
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

static const struct {
    const char *name;
    node_condition *holds;
    bool is_for_tables; /* or else for elementwise ops of two operands */
} conditions[] = {
    {"same-shapes", has_like_operands, false},
    {"scalar-operand", has_scalar_operand, false},
    {"embedding", is_embedding, true},
    {"large-embedding", is_large_embedding, true},
};

node_condition *condition_for(fxq_context *ctx, const target_op *row, const char *name) {
    bool is_table = row->roles & ROLE_TABLE;
    if (!name)
        return row->class != FXQ_CLASS_WEIGHTED     ? NULL
               : is_table                           ? is_embedding
               : row->roles & ROLE_RECURRENT        ? is_wide_recurrent
               : !row->op || row->op->layer != NULL ? has_constant_weights
                                                    : has_float_weight;
    __typeof__(*conditions) *found = FIND_NAMED(ctx, "condition", name, conditions);
    bool is_binary = row->class != FXQ_CLASS_WEIGHTED && row->op &&
                     row->op->traits & OP_ELEMENTWISE && op_param_count(row->op) == 2;
    if (found && !(found->is_for_tables ? is_table : is_binary))
        error_set(ctx, FXQ_ERROR_INVALID, "the condition '%s' is only for %s", name,
                  found->is_for_tables ? "a weighted gather" : "elementwise ops of two operands");
    return found ? found->holds : NULL;
}

const target_op *target_row(const quant_target *target, const fxq_node *n) {
    if (!n->op || n->results->dtype != FXQ_F32)
        return NULL;
    for (size_t i = 0; i < target->ops.count; i++) {
        const target_op *row = &target->ops.at[i];
        if (row->op == n->op && (!row->when || row->when(n)))
            return row;
    }
    const registry *r = n->graph->ctx->registry;
    for (size_t i = 0; r && i < r->quantized_ops.count; i++) {
        const target_op *row = r->quantized_ops.at[i];
        if (row->op == n->op)
            return row->class != FXQ_CLASS_WEIGHTED || has_float_weight(n) ? row : NULL;
    }
    const target_op *other = &target->other_layers;
    return calls_layer(n) && other->class == FXQ_CLASS_WEIGHTED && other->when(n) ? other : NULL;
}

bool has_dynamic_form(const quant_target *target, const fxq_node *n) {
    const target_op *row = target_row(target, n);
    return row && row->roles & ROLE_DYNAMIC;
}
