/* From the caller's settings to a policy. */
#include "base/float_mode.h"
#include "base/suggest.h"
#include "quant/policy.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct setting_row {
    const char *name;
    void (*read)(quant_policy *p, const struct setting_row *row, const fxq_setting *s);
    size_t detail;      /* a mode, a rule's kind, or a member's offset */
    const char *format; /* that makes the value the text of an observer */
} setting_row;

static bool is_on(fxq_context *ctx, const fxq_setting *s) {
    if (strcmp(s->value, "true") != 0 && strcmp(s->value, "false") != 0)
        error_set(ctx, FXQ_ERROR_INVALID, "expected true or false, not '%s'", s->value);
    return strcmp(s->value, "true") == 0;
}

static void *member(quant_policy *p, const setting_row *row) {
    return (char *)p + row->detail;
}

static void read_target(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    (void)row;
    p->target = target_find(p->arena.ctx, s->value);
}

static void read_switch(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    *(bool *)member(p, row) = is_on(p->arena.ctx, s);
}

static void read_mode(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    bool on = is_on(p->arena.ctx, s);
    if (on && p->mode != MODE_STATIC && p->mode != row->detail)
        error_set(p->arena.ctx, FXQ_ERROR_INVALID,
                  "choose only one of dynamic, weight-only and float16");
    p->mode = on ? (quant_mode)row->detail : p->mode == row->detail ? MODE_STATIC : p->mode;
}

static void read_form(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    static const char *const forms[] = {"decomposed", "native"};
    *(bool *)member(p, row) = FIND_NAMED(p->arena.ctx, "form", s->value, forms) == &forms[1];
}

const char *const range_choice_names[RANGES_COUNT] = {"seen", "narrower", "wider"};

static void read_ranges(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    (void)row;
    const char *const *name =
        FIND_NAMED(p->arena.ctx, "choice of ranges", s->value, range_choice_names);
    p->ranges = name ? (range_choice)(name - range_choice_names) : RANGES_SEEN;
    if (p->ranges && !uses_extremes(p))
        error_set(p->arena.ctx, FXQ_ERROR_INVALID, "only the method minmax has other ranges");
}

static void read_observer(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    const char *spec =
        row->format ? arena_format(&p->arena, "(%s=%s)", row->format, s->value) : s->value;
    if (spec)
        observer_parse(&p->arena, spec, member(p, row));
}

/* Under `dynamic`, the activations that it means are the dynamic ones. */
static void read_activation(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    setting_row dynamic = {.detail = offsetof(quant_policy, dynamic_activation), row->format};
    read_observer(p, p->mode == MODE_DYNAMIC ? &dynamic : row, s);
}

static void read_method(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    if (strchr(s->value, '('))
        error_set(p->arena.ctx, FXQ_ERROR_INVALID, "expected a name alone, not '%s'", s->value);
    else
        read_observer(p, row, s);
}

static int64_t take_count(const char **at) {
    int64_t count = is_digit(**at) ? 0 : -1;
    while (is_digit(**at) && count < INT32_MAX)
        count = count * 10 + *(*at)++ - '0';
    return count;
}

static void read_batch(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    (void)row;
    const char *at = s->value;
    p->batch = take_count(&at);
    if (p->batch < 1 || *at)
        error_set(p->arena.ctx, FXQ_ERROR_INVALID, "expected a count, not '%s'", s->value);
}

static void read_shard(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    (void)row;
    const char *at = s->value;
    p->shard_index = take_count(&at);
    bool slash = *at == '/';
    at += slash;
    p->shard_count = take_count(&at);
    if (!slash || *at || p->shard_index < 0 || p->shard_index >= p->shard_count ||
        p->shard_count > INT32_MAX)
        error_set(p->arena.ctx, FXQ_ERROR_INVALID, "expected I/N with I from 0 to N - 1, not '%s'",
                  s->value);
}

static void read_floor(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    (void)row;
    const char *end = s->value;
    p->min_sqnr_db = parse_real(s->value, &end, false);
    if (end == s->value || *end || !isfinite(p->min_sqnr_db))
        error_set(p->arena.ctx, FXQ_ERROR_INVALID, "expected decibels, not '%s'", s->value);
}

static void read_rule(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    rule_add(p, (rule_kind)row->detail, s);
}

#define AT(member) offsetof(quant_policy, member)

/* They are read in this order, since each may depend on those before it. */
static const setting_row rows[] = {
    {"target", read_target},
    {"dynamic", read_mode, MODE_DYNAMIC},
    {"weight-only", read_mode, MODE_WEIGHT_ONLY},
    {"float16", read_mode, MODE_FLOAT16},
    {"method", read_method, AT(activation)},
    {"percentile", read_observer, AT(activation), "percentile"},
    {"averaging-constant", read_observer, AT(activation), "averaging_constant"},
    {"reduce-range", read_activation, AT(activation), "reduce_range"},
    {"activation", read_activation, AT(activation)},
    {"per-channel", read_observer, AT(weight), "per_channel"},
    {"weight", read_observer, AT(weight)},
    {"form", read_form, AT(native)},
    {"equalize", read_switch, AT(equalize)},
    {"smooth", read_switch, AT(smooth)},
    {"correct-bias", read_switch, AT(correct_bias)},
    {"ranges", read_ranges},
    {"repair", read_switch, AT(repair)},
    {"search", read_switch, AT(search)},
    {"calib-batch", read_batch},
    {"shard", read_shard},
    {"min-sqnr", read_floor},
    {"exclude", read_rule, RULE_EXCLUDE_GROUP},
    {"exclude-after", read_rule, RULE_EXCLUDE_AFTER},
    {"exclude-followed-by", read_rule, RULE_EXCLUDE_FOLLOWED_BY},
    {"exclude-node", read_rule, RULE_EXCLUDE_NAME},
    {"exclude-pattern", read_rule, RULE_EXCLUDE_PATTERN},
    {"ops", read_rule, RULE_ONLY_OP},
    {"qconfig-call", read_rule, RULE_CALL},
    {"qconfig-name", read_rule, RULE_NAME},
    {"qconfig-pattern", read_rule, RULE_PATTERN},
    {"qconfig-op", read_rule, RULE_OP},
};

void blame_setting(fxq_context *ctx, const fxq_setting *s) {
    if (s->source && strncmp(s->source, "--", 2) == 0)
        error_prefix(ctx, "%s", s->source);
    else
        error_prefix(ctx, "%s%s%s", s->source ? s->source : "", s->source ? ": " : "", s->name);
}

static bool check_known(fxq_context *ctx, const fxq_setting *s) {
    if (!check_given(ctx, s->name, "a setting's name") ||
        !check_given(ctx, s->value, "a setting's value"))
        return false;
    suggestion hint = {s->name};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        suggest(&hint, rows[i].name);
    if (hint.distance)
        error_set(ctx, FXQ_ERROR_INVALID, "there is no such setting; the nearest is '%s'",
                  hint.nearest);
    blame_setting(ctx, s);
    return !failed(ctx);
}

static void read_matching(quant_policy *p, const setting_row *row, const fxq_setting *list,
                          int count) {
    for (int i = 0; i < count && list[i].name && !failed(p->arena.ctx); i++) {
        if (list[i].value && strcmp(list[i].name, row->name) == 0) {
            row->read(p, row, &list[i]);
            blame_setting(p->arena.ctx, &list[i]);
        }
    }
}

static void take_target_observers(quant_policy *p) {
    const char *specs[] = {p->target->activation, p->target->dynamic_activation, p->target->weight};
    observer *observers[] = {&p->activation, &p->dynamic_activation, &p->weight};
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        *observers[i] = default_observer();
        observer_parse(&p->arena, specs[i] ? specs[i] : "", observers[i]);
    }
}

static bool has_observers_by_hand(quant_policy *p) {
    for (int i = 0; i < p->options.setting_count; i++) {
        const fxq_setting *s = &p->options.settings[i];
        bool is_qconfig = strncmp(s->name, "qconfig-", strlen("qconfig-")) == 0;
        if (strcmp(s->name, "method") == 0 || strcmp(s->name, "activation") == 0 ||
            strcmp(s->name, "weight") == 0 || (is_qconfig && strchr(s->value, '=')))
            return true;
    }
    return p->activation.attrs.reduce_range || p->dynamic_activation.attrs.reduce_range ||
           !p->weight.attrs.per_channel;
}

/* Smoothing leaves a value with its extremes alone, which would override another method. Whoever
 * chooses the observers gets them, unrepaired. */
static bool takes_default(quant_policy *p, const setting_row *row) {
    return strcmp(row->name, "smooth") == 0   ? uses_extremes(p)
           : strcmp(row->name, "repair") == 0 ? !has_observers_by_hand(p)
                                              : true;
}

bool policy_init(quant_policy *p, fxq_context *ctx, const fxq_quantize_options *options) {
    *p = (quant_policy){
        {.ctx = ctx}, .search = true, .batch = 1, .shard_count = 1, .min_sqnr_db = NAN};
    const fxq_quantize_options *o = &p->options;
    if (failed(ctx) || !options_read(ctx, &p->options, sizeof p->options, options) ||
        (o->setting_count > 0 && !check_given(ctx, o->settings, "settings")))
        return false;
    for (int i = 0; i < o->setting_count; i++)
        if (!check_known(ctx, &o->settings[i]))
            return false;
    for (const setting_row *row = rows; row < rows + COUNT_OF(rows) && !failed(ctx); row++) {
        if (p->target && takes_default(p, row))
            read_matching(p, row, p->target->defaults, INT32_MAX);
        read_matching(p, row, &(fxq_setting){"target", "cpu"}, 1);
        read_matching(p, row, o->settings, o->setting_count);
        if (row == rows && p->target)
            take_target_observers(p);
    }
    p->global = failed(ctx) ? NULL : qconfig_of_mode(p, p->mode);
    if (p->global && p->mode == MODE_STATIC && p->dynamic_activation.attrs.per_channel)
        p->by_row = qconfig_of_mode(p, MODE_DYNAMIC);
    return !failed(ctx);
}

void policy_free(quant_policy *p) {
    for (size_t i = 0; i < p->rules.count; i++)
        if (p->rules.at[i].pattern)
            regfree(p->rules.at[i].pattern);
    arena_free(&p->arena);
}

void policy_override(quant_policy *p, const fxq_node *n, const qconfig *config) {
    map_entry *entry = map_insert(&p->overrides, &p->arena, n->name);
    if (entry)
        entry->pointer = (void *)config;
}

void note_repair(quant_policy *p, const char *format, ...) {
    char line[ERROR_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    const char *kept = arena_string(&p->arena, line);
    if (kept)
        (void)VEC_PUSH(&p->arena, &p->repairs, kept);
}

const char *layers_label(quant_policy *p, const fxq_node *first, int64_t count) {
    const char *label =
        count == 1 ? arena_format(&p->arena, "'%.200s'", node_label(first))
                   : arena_format(&p->arena, "'%.200s' and %lld more layer%s", node_label(first),
                                  (long long)count - 1, count == 2 ? "" : "s");
    return label ? label : "";
}

fxq_status fxq_quantize_check(fxq_context *ctx, const fxq_quantize_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    quant_policy policy;
    policy_init(&policy, ctx, options);
    policy_free(&policy);
    return status_of(ctx);
}
