/* Keeping nodes in float for their place in the graph. */
#include "ops/recurrent.h"
#include "quant/policy/policy.h"

enum { LONGEST_CHAIN = 9 };

/* Each op is the producer of that argument of the one before. */
typedef struct link {
    int argument;
    const fxq_op *op;
} link;

typedef struct exclusion_group {
    const char *name;
    op_set whole; /* the chain, once it has been recognised */
    link chain[LONGEST_CHAIN + 1];
    node_rule pair;
    bool (*has)(const fxq_node *n); /* in place of a chain or a pair */
} exclusion_group;

static const exclusion_group groups[] = {
    {"layernorm",
     {{&op_layer_norm}},
     {{0, &op_add},
      {0, &op_mul},
      {0, &op_div},
      {1, &op_sqrt},
      {0, &op_add},
      {0, &op_mean},
      {0, &op_pow},
      {0, &op_sub},
      {1, &op_mean}}},
    {"gelu",
     {{&op_gelu, &op_gelu_tanh}},
     {{0, &op_mul}, {0, &op_mul}, {1, &op_add}, {0, &op_erf}, {0, &op_div}}},
    {"residual", .pair = {RULE_EXCLUDE_AFTER, .ops = {{&op_add}}, {{&op_add}}}},
    {"gather", .pair = {RULE_EXCLUDE_AFTER, .ops = {{&op_gather}}, {{&op_add}}}},
    {"softmax", .pair = {RULE_EXCLUDE_FOLLOWED_BY, .ops = {{&op_add}}, {{&op_softmax}}}},
    {"attention", {{&op_attention}}, {{0, &op_attention}}},
    {"recurrent", .has = is_recurrent},
};

const char *exclusion_group_name(int index) {
    return (size_t)index < COUNT_OF(groups) ? groups[index].name : NULL;
}

bool check_exclusion_group(fxq_context *ctx, const char *name) {
    return FIND_NAMED(ctx, "exclusion rule", name, groups) != NULL;
}

/* Marks from the far end back, so that only a whole chain is marked. */
static bool mark_chain(const link *chain, const fxq_node *n, bool *marks) {
    if (!is_call(n, chain->op))
        return false;
    bool whole = !chain[1].op;
    for (int i = 0; i < n->arg_count && chain[1].op; i++)
        if (i == chain[1].argument || has_trait(n, OP_COMMUTATIVE))
            whole = mark_chain(chain + 1, through_observers(arg(n, i)), marks) || whole;
    marks[n->id] = marks[n->id] || whole;
    return whole;
}

static void mark_pairs(const node_rule *rule, const fxq_graph *g, bool *marks) {
    EACH_NODE(n, g) {
        for (int i = 0; i < n->arg_count && op_set_has(rule->later_ops, n); i++) {
            const fxq_node *producer = through_observers(arg(n, i));
            if (op_set_has(rule->ops, producer))
                marks[rule->kind == RULE_EXCLUDE_AFTER ? n->id : producer->id] = true;
        }
    }
}

void mark_excluded(const node_rule *rule, const fxq_graph *g, bool *marks) {
    const exclusion_group *group = rule->kind == RULE_EXCLUDE_GROUP
                                       ? FIND_NAMED(g->ctx, "exclusion rule", rule->name, groups)
                                       : NULL;
    if (!group || (!group->chain[0].op && !group->has)) {
        mark_pairs(group ? &group->pair : rule, g, marks);
        return;
    }
    EACH_NODE(n, g) {
        const bool is_member = group->has ? group->has(n) : mark_chain(group->chain, n, marks);
        marks[n->id] = is_member || marks[n->id] || op_set_has(group->whole, n);
    }
}
