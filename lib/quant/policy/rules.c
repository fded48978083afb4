/* Settings about some nodes, and which qconfig each node gets from them. */
#include "base/text/suggest.h"
#include "quant/policy/policy.h"

#include <stdlib.h>

/* Other frameworks' names, where they differ by more than case and underscores. */
static const char *const op_aliases[][3] = {
    {"MatMul", "matmul", "linear"},
    {"Gemm", "linear"},
    {"AveragePool", "avg_pool"},
    {"GlobalAveragePool", "avg_pool"},
    {"Clip", "clamp"},
    {"ReduceMean", "mean"},
    {"Flatten", "reshape"},
    {"LayerNormalization", "layer_norm"},
    {"Gelu", "gelu", "gelu_tanh"},
    {"BatchNormalization", "batch_norm"},
    {"cat", "concat"},
    {"embedding", "gather"},
    {"conv1d", "conv"},
    {"conv2d", "conv"},
    {"conv3d", "conv"},
    {"max_pool2d", "max_pool"},
    {"avg_pool2d", "avg_pool"},
};

static bool same_letters(const char *a, const char *b) {
    for (;; a++, b++) {
        a += *a == '_';
        b += *b == '_';
        if (!*a || !*b || (*a | ' ') != (*b | ' '))
            return !*a && !*b;
    }
}

static op_set ops_named(fxq_context *ctx, const char *name) {
    if (!name || op_find(ctx, name))
        return (op_set){{name ? op_find(ctx, name) : NULL}};
    for (size_t i = 0; i < COUNT_OF(op_aliases); i++)
        if (same_letters(op_aliases[i][0], name))
            return (op_set){{op_find(ctx, op_aliases[i][1]),
                             op_aliases[i][2] ? op_find(ctx, op_aliases[i][2]) : NULL}};
    suggestion hint = {name};
    for (const fxq_op *const *op = all_ops; *op; op++) {
        if (same_letters((*op)->name, name))
            return (op_set){{*op}};
        suggest(&hint, (*op)->name);
    }
    error_set(ctx, FXQ_ERROR_INVALID, "there is no op '%s'; the nearest is '%s'", name,
              hint.nearest);
    return (op_set){0};
}

/* Cuts off and returns what follows the last colon. */
static const char *cut_last(fxq_context *ctx, char *whole, const char *expected) {
    char *colon = whole ? strrchr(whole, ':') : NULL;
    if (!colon) {
        error_set(ctx, FXQ_ERROR_INVALID, "expected %s", expected);
        return NULL;
    }
    *colon = '\0';
    return colon + 1;
}

static void read_call(fxq_context *ctx, node_rule *rule, char *key) {
    const char *index = cut_last(ctx, key, "SCOPE:OP:INDEX");
    rule->ops = ops_named(ctx, cut_last(ctx, key, "SCOPE:OP:INDEX"));
    char *end = NULL;
    rule->call = index ? strtoll(index, &end, 10) : 0;
    if (index && (!is_digit(*index) || *end))
        error_set(ctx, FXQ_ERROR_INVALID, "expected SCOPE:OP:INDEX, with an index from 0");
}

void rule_add(quant_policy *p, rule_kind kind, const fxq_setting *s) {
    fxq_context *ctx = p->arena.ctx;
    bool keyed = kind >= RULE_CALL;
    if (keyed && !s->key)
        error_set(ctx, FXQ_ERROR_INVALID, "expected a key and a qconfig");
    char *name = failed(ctx) ? NULL : arena_string(&p->arena, keyed ? s->key : s->value);
    if (!name || !VEC_PUSH(&p->arena, &p->rules, ((node_rule){kind, s, name})))
        return;
    node_rule *rule = &p->rules.at[p->rules.count - 1];
    if (kind == RULE_EXCLUDE_GROUP)
        check_exclusion_group(ctx, name);
    if (kind == RULE_EXCLUDE_AFTER || kind == RULE_EXCLUDE_FOLLOWED_BY)
        rule->later_ops = ops_named(ctx, cut_last(ctx, name, "two ops, as in gather:add"));
    if (rule->later_ops.at[0] || kind == RULE_ONLY_OP || kind == RULE_OP)
        rule->ops = ops_named(ctx, name);
    if (kind == RULE_EXCLUDE_PATTERN || kind == RULE_PATTERN)
        rule->pattern = pattern_compile(&p->arena, name);
    if (kind == RULE_CALL)
        read_call(ctx, rule, name);
    if (keyed && !failed(ctx))
        rule->config = qconfig_parse(p, s->value);
}

/* A constant goes by its owner's path. */
static const char *scope_of(const fxq_node *n, arena *a) {
    const char *dot = n->kind == FXQ_GET_ATTR && !*n->scope ? strrchr(n->target, '.') : NULL;
    const char *owner = dot ? arena_substring(a, n->target, (size_t)(dot - n->target)) : NULL;
    return owner ? owner : n->scope;
}

static bool pattern_matches(const node_rule *rule, const char *name) {
    return pattern_finds(rule->pattern, name, rule->kind != RULE_EXCLUDE_PATTERN);
}

size_t name_closeness(const char *name, const fxq_node *n, const char *scope) {
    size_t length = strlen(name);
    if (length && (strcmp(name, *n->origin ? n->origin : n->name) == 0 ||
                   (*name == '%' && strcmp(name + 1, n->name) == 0)))
        return SIZE_MAX - (*name != '%');
    return strncmp(scope, name, length) == 0 && (!scope[length] || scope[length] == '.') ? length
                                                                                         : 0;
}

/* 0 for no match. */
static size_t closeness(const node_rule *rule, const fxq_node *n, const char *scope) {
    if (rule->pattern)
        return pattern_matches(rule, scope) || (*n->origin && pattern_matches(rule, n->origin)) ||
               (rule->kind == RULE_EXCLUDE_PATTERN && pattern_matches(rule, node_label(n)));
    if (rule->kind == RULE_OP)
        return op_set_has(rule->ops, n);
    if (rule->kind == RULE_CALL)
        return op_set_has(rule->ops, n) && strcmp(scope, rule->name) == 0;
    return name_closeness(rule->name, n, scope);
}

static bool matches_any(const node_rule *rule, const fxq_graph *g) {
    int64_t calls = 0;
    EACH_NODE(n, g) {
        if (n->op && closeness(rule, n, n->scope) && calls++ == rule->call)
            return true;
    }
    return false;
}

void blame_setting(const quant_policy *p, const fxq_setting *s) {
    fxq_context *ctx = p->arena.ctx;
    error_prefix(ctx, "%s%s%s", s->source ? s->source : "", s->source ? ": " : "", s->name);
    for (int i = 0; status_of(ctx) != FXQ_OK && !must_stop(ctx) && i < p->options.setting_count;
         i++)
        if (s == &p->options.settings[i])
            error_set_cause(ctx, FXQ_CAUSE_SETTING, i);
}

static void report_miss(const quant_policy *p, const node_rule *rule, const fxq_graph *g) {
    suggestion hint = {rule->name};
    EACH_NODE(n, g) {
        if (n->op) {
            suggest(&hint, node_label(n));
            suggest(&hint, n->scope);
        }
    }
    error_set(g->ctx, FXQ_ERROR_INVALID, "'%s' matches no node; the nearest name is '%s'",
              rule->setting->key ? rule->setting->key : rule->name,
              hint.nearest ? hint.nearest : "");
    blame_setting(p, rule->setting);
}

bool policy_check_names(const quant_policy *p, const fxq_graph *source,
                        const fxq_graph *simplified) {
    for (size_t i = 0; i < p->rules.count && !failed(source->ctx); i++) {
        const node_rule *rule = &p->rules.at[i];
        bool names_nodes =
            rule->kind >= RULE_EXCLUDE_NAME && rule->kind != RULE_ONLY_OP && rule->kind != RULE_OP;
        if (!names_nodes || matches_any(rule, simplified))
            continue;
        if (matches_any(rule, source))
            warn(source->ctx,
                 "%s: '%s' has no effect, since simplifying merged that node into another",
                 rule->setting->name, rule->name);
        else
            report_miss(p, rule, source);
    }
    return !failed(source->ctx);
}

/* The rules are in order of precedence. `calls` counts each one's matches so far. */
static const qconfig *resolve(const quant_policy *p, const fxq_node *n, const char *scope,
                              int64_t *calls) {
    const node_rule *best = NULL;
    size_t best_closeness = 0;
    bool restricted = false;
    bool listed = false;
    for (size_t i = 0; i < p->rules.count; i++) {
        const node_rule *rule = &p->rules.at[i];
        if (rule->kind == RULE_ONLY_OP) {
            restricted = n->op != NULL;
            listed = listed || op_set_has(rule->ops, n);
            continue;
        }
        size_t close = rule->kind < RULE_EXCLUDE_NAME ? 0 : closeness(rule, n, scope);
        if (!close || (rule->kind == RULE_CALL && calls[i]++ != rule->call))
            continue;
        if (!best || (best->kind == rule->kind && !rule->pattern && close >= best_closeness)) {
            best = rule;
            best_closeness = close;
        }
    }
    return restricted && !listed ? NULL : best ? best->config : p->global;
}

const qconfig **policy_resolve(const quant_policy *p, const fxq_graph *g, arena *a) {
    const qconfig **configs = ARENA_NEW(a, const qconfig *, g->id_count);
    bool *excluded = ARENA_NEW(a, bool, g->id_count);
    int64_t *calls = ARENA_NEW(a, int64_t, p->rules.count + 1);
    if (!configs || !excluded || !calls)
        return NULL;
    for (size_t i = 0; i < p->rules.count && p->rules.at[i].kind < RULE_EXCLUDE_NAME; i++)
        mark_excluded(&p->rules.at[i], g, excluded);
    EACH_NODE(n, g) {
        if (n->kind == FXQ_PLACEHOLDER || n->kind == FXQ_OUTPUT)
            continue;
        const qconfig *config = p->rules.count ? resolve(p, n, scope_of(n, a), calls) : p->global;
        const map_entry *override = map_find(&p->overrides, n->name);
        configs[n->id] = override ? override->pointer : excluded[n->id] ? NULL : config;
    }
    return configs;
}
