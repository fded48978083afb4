/* What to quantize and how: the settings, read and checked, and what they give each node. */
#ifndef FXQ_QUANT_POLICY_H
#define FXQ_QUANT_POLICY_H

#include "base/text/pattern.h"
#include "quant/policy/target.h"
#include "quant/stats/stats.h"

/* How one node is quantized. An observer of type f32 leaves its values in float. */
typedef struct qconfig {
    observer activation, weight;
    /* Of block weights, which then take the place of `weight` in the ops that can have them; or 0.
     */
    int bits, embedding_bits;
} qconfig;

static inline bool is_static_config(const qconfig *c) {
    return c && c->activation.attrs.dtype != FXQ_F32 && !c->activation.attrs.dynamic;
}

static inline bool multiplies_integers(const qconfig *c) {
    return c && observer_is_integer(&c->activation.attrs) && observer_is_integer(&c->weight.attrs);
}

typedef enum quant_mode {
    MODE_STATIC,
    MODE_DYNAMIC,
    MODE_WEIGHT_ONLY,
    MODE_FLOAT16,
    MODE_FLOAT,
} quant_mode;

/* One name may stand for two ops, as ONNX's MatMul does. */
typedef struct op_set {
    const fxq_op *at[2];
} op_set;

static inline bool op_set_has(op_set set, const fxq_node *n) {
    return n && n->op && (n->op == set.at[0] || n->op == set.at[1]);
}

/* In order of precedence. */
typedef enum rule_kind {
    RULE_EXCLUDE_GROUP,
    RULE_EXCLUDE_AFTER,
    RULE_EXCLUDE_FOLLOWED_BY,
    RULE_EXCLUDE_NAME,
    RULE_EXCLUDE_PATTERN,
    RULE_ONLY_OP,
    RULE_CALL,
    RULE_NAME,
    RULE_PATTERN,
    RULE_OP,
} rule_kind;

typedef struct node_rule {
    rule_kind kind;
    const fxq_setting *setting;
    const char *name; /* of a node, a scope or an exclusion group, or a pattern's text */
    text_pattern *pattern;
    op_set ops, later_ops; /* `later_ops` is for rules about a node and its user */
    int64_t call;
    const qconfig *config; /* NULL for float */
} node_rule;

/* What the statistics tell of the samples. */
typedef struct sample_survey {
    int64_t different; /* how many of them differ from each other */
    bool are_few;      /* too few differ to set ranges, or to hold some out */
    bool is_constant;  /* each input held one number throughout */
    bool is_dull;      /* they are that, or so few and quiet that their ranges mean nothing */
    int outlier_count;
    float outlier_ratio; /* of the loudest to an ordinary sample */
    sample_id outliers[LOUDEST_KEPT];
} sample_survey;

typedef enum range_choice { RANGES_SEEN, RANGES_NARROWER, RANGES_WIDER, RANGES_COUNT } range_choice;
extern const char *const range_choice_names[RANGES_COUNT];

/* Constants that are worth keeping from one trial to the next. */
typedef struct constant_store {
    arena arena;
    map by_key;
    VEC(constant *) held;
} constant_store;

typedef struct quant_policy {
    arena arena;
    fxq_quantize_options options;
    const quant_target *target;
    /* The observers that a qconfig starts from. */
    observer activation, dynamic_activation, weight;
    quant_mode mode;
    int weight_bits, embedding_bits; /* the first is 0 without block weights */
    int64_t block;                   /* 0 for the usual length */
    constant_store *rounded;
    const qconfig *global;
    const qconfig
        *by_row; /* dynamic with a scale for each row, if that can stand in for `global` */
    VEC(node_rule) rules;
    map overrides; /* from a node's name to its qconfig, above every rule */
    map brought;   /* from a value's name to the parameters that the model had for it */
    /* By input: the output whose codes it gets in the next call, or a negative number. May be NULL.
     */
    const int *state_sources;
    bool native, equalize, smooth, correct_bias;
    bool repair, search;
    bool stores_integer_ops; /* if the target has them; or else QDQ with the same parameters */
    bool narrows_cache, asks_for_narrow_cache; /* to float16; the first may be a default */
    bool withholds_attention; /* all of it stays in float, until a trial has been made of int8 */
    range_choice ranges;
    sample_survey survey;      /* zeros unless `repair` is on */
    VEC(const char *) repairs; /* what was changed unasked, and why */
    int64_t batch, shard_index, shard_count;
    double min_sqnr_db; /* NaN for none */
} quant_policy;

static inline bool uses_extremes(const quant_policy *p) {
    return p->activation.op == &op_observer && p->activation.attrs.method == RANGE_MINMAX;
}

/* Whether an activation may get the power of two below the one that holds its extremes. */
static inline bool may_halve_scales(const quant_policy *p) {
    const observer_attrs *a = &p->activation.attrs;
    return p->repair && uses_extremes(p) && a->power_of_two && a->symmetric && a->dtype == FXQ_S8 &&
           a->scale == 0;
}

static inline bool lowers_to_integers(const quant_policy *p) {
    return p->stores_integer_ops && requantizes_by_integers(p->target->def);
}

static inline bool has_floor(const quant_policy *p) {
    return p->options.metric || !isnan(p->min_sqnr_db);
}

/* settings.c. Always follow with policy_free(). */
bool policy_init(quant_policy *p, fxq_context *ctx, const fxq_quantize_options *options);
/* Sets an error if the target, or one of its settings, has a mistake. */
bool check_target(fxq_context *ctx, const fxq_target_def *def);
/* Whether the caller gave the setting. */
bool is_setting_given(const quant_policy *p, const char *name);

/* honour.c. Sets an error unless the target can honour the settings that were read so far. */
void check_settings_fit(const quant_policy *p);

/* policy.c */

void policy_free(quant_policy *p);
/* Whether any qconfig has block weights. */
bool uses_blocks(const quant_policy *p);
/* Gives the node this qconfig, whatever the rules say. */
void policy_override(quant_policy *p, const fxq_node *n, const qconfig *config);
PRINTF_LIKE(2) void note_repair(quant_policy *p, const char *format, ...);
/* As in "'conv_1' and 3 more layers". */
const char *layers_label(quant_policy *p, const fxq_node *first, int64_t count);

/* qconfig.c: reading them from text. Both set an error when they fail. */

/* Changes the observer by text such as "percentile(s8, symmetric, percentile=99.9)". */
bool observer_parse(arena *a, const char *spec, observer *o);
/* As in "dynamic" or "static weight=mse". Gives NULL for "float". */
const qconfig *qconfig_parse(quant_policy *p, const char *spec);
qconfig *qconfig_of_mode(quant_policy *p, quant_mode mode);
/* Sets an error unless the settings so far allow block weights in that mode. */
bool check_blocks(const quant_policy *p, quant_mode mode);

/* rules.c */

/* If there is an error, puts the setting's source and name before it, and makes that its cause. */
void blame_setting(const quant_policy *p, const fxq_setting *setting);
/* Reads a setting about some nodes. */
void rule_add(quant_policy *p, rule_kind kind, const fxq_setting *setting);
/* A name or pattern that matches no node of `source` is an error, and one that matches only there,
 * and not in `simplified`, gets a warning. */
bool policy_check_names(const quant_policy *p, const fxq_graph *source,
                        const fxq_graph *simplified);
/* 0 if a setting's name does not mean the node. Closest is "%name", then its origin, its scope, and
 * each ancestor. A node without an origin goes by its name. */
size_t name_closeness(const char *name, const fxq_node *n, const char *scope);
/* Each node's qconfig, by id; NULL keeps the node in float. */
const qconfig **policy_resolve(const quant_policy *p, const fxq_graph *g, arena *a);

/* exclude.c */

/* NULL past the last. */
const char *exclusion_group_name(int index);
/* Sets an error unless there is such a group. */
bool check_exclusion_group(fxq_context *ctx, const char *name);
/* For the first three kinds of rule. `marks` is by node id. */
void mark_excluded(const node_rule *rule, const fxq_graph *g, bool *marks);

/* prepare.c and convert.c. `configs` is by node id. `seen` may be empty. */

void prepare(fxq_graph *g, const quant_policy *policy, const qconfig *const *configs,
             const stats_view *seen, bool quiet);
/* Nodes with ids from `listed` on have no entry. */
void convert(fxq_graph *g, const quant_policy *policy, const qconfig *const *configs, size_t listed,
             const stats_view *seen);

/* biases.c. For a converted graph whose weights are not yet stored as codes. */
void fit_biases(fxq_graph *g, const quant_policy *p);

/* spell_out.c. For a simplified graph, under a target that forbids float. */
void spell_out_float_ops(fxq_graph *g);

/* attention.c */

/* Whether the node is attention that gets int8 products. `config` is what the policy gives it. */
bool gets_int8_attention(const quant_policy *p, const fxq_node *n, const qconfig *config);
/* Nodes with ids from `listed` on have no entry. */
void convert_attention(fxq_graph *g, const quant_policy *p, const qconfig *const *configs,
                       size_t listed);

/* Whether it is an observer whose parameters come from running the graph on samples. */
bool needs_samples(const fxq_node *n);
/* Sets an error if the graph has observers or is quantized. */
bool check_unprepared(const fxq_graph *g);

#endif
