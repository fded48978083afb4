/* The table of the quantizer's settings, and how they become a policy.
 *
 * The command's flags, variables, YAML keys and help, the options of the quantizer's passes and
 * Python's keywords all come from `rows`, through fxq_quantize_setting(). A row's value has three
 * sources, and a later one wins: the row's fallback, the target's defaults, and the caller. */
#include "base/os/float_mode.h"
#include "base/text/suggest.h"
#include "quant/policy/policy.h"

#include <assert.h>
#include <fxq/settings.h>

typedef struct setting_row {
    fxq_setting_def def;
    void (*read)(quant_policy *p, const struct setting_row *row, const fxq_setting *s);
    size_t detail; /* for `read`: a quant_mode, a rule_kind, or an offset into quant_policy */
    /* For a setting that is short for one attribute of an observer. The observer already has a
     * default for it, so the row's fallback is only shown in help. */
    const char *attribute;
    /* Whether the target's default for this setting applies. NULL for always. */
    bool (*takes_default)(const quant_policy *p);
} setting_row;

static bool is_on(fxq_context *ctx, const fxq_setting *s) {
    if (strcmp(s->value, "true") != 0 && strcmp(s->value, "false") != 0)
        error_set(ctx, FXQ_ERROR_INVALID, "expected true or false, not '%s'", s->value);
    return strcmp(s->value, "true") == 0;
}

static void *member(quant_policy *p, const setting_row *row) {
    return (char *)p + row->detail;
}

static bool adopt_target(quant_policy *p, const fxq_target_def *def) {
    p->target = target_read(&p->arena, def);
    if (p->target) {
        p->activation = p->target->activation;
        p->dynamic_activation = p->target->dynamic_activation;
        p->weight = p->target->weight;
    }
    return p->target;
}

static void read_target(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    (void)row;
    adopt_target(p, fxq_find_target(p->arena.ctx, s->value));
}

static void read_switch(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    *(bool *)member(p, row) = is_on(p->arena.ctx, s);
}

/* Into an int64_t if the row has FXQ_SETTING_WHOLE, and otherwise into a double. */
static void read_number(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    const fxq_setting_def *def = &row->def;
    bool whole = def->flags & FXQ_SETTING_WHOLE;
    const char *end = s->value;
    double number = parse_real(s->value, &end, false);
    if (end == s->value || *end || !(number >= def->least && number <= def->most) ||
        (whole && number != floor(number)))
        error_set(p->arena.ctx, FXQ_ERROR_INVALID,
                  "expected a %snumber from %.15g to %.15g, not '%s'", whole ? "whole " : "",
                  def->least, def->most, s->value);
    else if (whole)
        *(int64_t *)member(p, row) = (int64_t)number;
    else
        *(double *)member(p, row) = number;
}

static void read_mode(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    bool on = is_on(p->arena.ctx, s);
    if (on && p->mode != MODE_STATIC && p->mode != row->detail)
        error_set(p->arena.ctx, FXQ_ERROR_INVALID,
                  "choose only one of dynamic, weight-only and float16");
    p->mode = on ? (quant_mode)row->detail : p->mode == row->detail ? MODE_STATIC : p->mode;
}

static const char *const forms[] = {"decomposed", "native"};

static void read_form(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    *(bool *)member(p, row) = FIND_NAMED(p->arena.ctx, "form", s->value, forms) == &forms[1];
}

static const char *const cache_types[] = {"f32", "f16"};

static void read_cache_type(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    p->narrows_cache = *(bool *)member(p, row) =
        FIND_NAMED(p->arena.ctx, "cache type", s->value, cache_types) == &cache_types[1];
}

static const char *const widths[] = {"4", "8"};

static void read_bits(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    const char *const *width = FIND_NAMED(p->arena.ctx, "width", s->value, widths);
    *(int *)member(p, row) = width ? **width - '0' : 0;
}

bool is_setting_given(const quant_policy *p, const char *name) {
    for (int i = 0; i < p->options.setting_count; i++)
        if (strcmp(p->options.settings[i].name, name) == 0)
            return true;
    return false;
}

static void read_weight_bits(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    read_bits(p, row, s);
    p->mode = p->mode == MODE_STATIC ? MODE_DYNAMIC : p->mode;
    /* Beside 4-bit weights its error is nothing. Only fxq's own attention reads halves in place. */
    p->narrows_cache = p->weight_bits == 4 && p->target->def->flags & FXQ_TARGET_INT8_ATTENTION;
    const char *clash =
        is_setting_given(p, "weight")       ? "weight"
        : is_setting_given(p, "activation") ? "activation"
        : !p->weight.attrs.per_channel      ? "per-channel"
        : p->activation.attrs.reduce_range || p->dynamic_activation.attrs.reduce_range
            ? "reduce-range"
            : NULL;
    if (check_blocks(p, p->mode) && clash)
        error_set(p->arena.ctx, FXQ_ERROR_INVALID,
                  "block weights take no observer, so `%s` cannot be honoured", clash);
}

static void read_block(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    read_number(p, row, s);
    int64_t least = p->target->def->blocks.least;
    bool by_powers = p->target->def->blocks.are_powers_of_two;
    if (!uses_blocks(p))
        error_set(p->arena.ctx, FXQ_ERROR_INVALID, "it needs `weight-bits`");
    else if (p->block % least || p->block > p->target->def->blocks.most ||
             (by_powers && p->block & (p->block - 1)))
        error_set(p->arena.ctx, FXQ_ERROR_UNSUPPORTED,
                  "a block of %lld does not suit target '%s', which takes %s from %lld to %lld",
                  (long long)p->block, p->target->def->name,
                  by_powers ? "powers of two" : "multiples of 8", (long long)least,
                  (long long)p->target->def->blocks.most);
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
        row->attribute ? arena_format(&p->arena, "(%s=%s)", row->attribute, s->value) : s->value;
    if (spec)
        observer_parse(&p->arena, spec, member(p, row));
}

/* Under `dynamic`, a setting about activations changes the observer of the dynamic ones. */
static void read_activation(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    setting_row dynamic = {.detail = offsetof(quant_policy, dynamic_activation), row->attribute};
    read_observer(p, p->mode == MODE_DYNAMIC ? &dynamic : row, s);
}

static void read_method(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    if (strchr(s->value, '('))
        error_set(p->arena.ctx, FXQ_ERROR_INVALID, "expected a name alone, not '%s'", s->value);
    else
        read_observer(p, row, s);
}

/* Reads digits and moves `at` past them. -1 if there are none. */
static int64_t take_count(const char **at) {
    int64_t count = is_digit(**at) ? 0 : -1;
    while (is_digit(**at) && count < INT32_MAX)
        count = count * 10 + *(*at)++ - '0';
    return count;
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

static void read_rule(quant_policy *p, const setting_row *row, const fxq_setting *s) {
    rule_add(p, (rule_kind)row->detail, s);
}

#define NAME_AT(names, index) ((size_t)(index) < COUNT_OF(names) ? (names)[index] : NULL)

static const char *form_name(int index) {
    return NAME_AT(forms, index);
}

static const char *cache_type_name(int index) {
    return NAME_AT(cache_types, index);
}

static const char *width_name(int index) {
    return NAME_AT(widths, index);
}

static const char *range_choice_name(int index) {
    return NAME_AT(range_choice_names, index);
}

static const char *method_name(int index) {
    static const char *const methods[] = {"minmax", "moving-average", "percentile", "entropy",
                                          "mse"};
    return NAME_AT(methods, index);
}

static bool may_repair(const quant_policy *p);

#define AT(member) offsetof(quant_policy, member)
#define DEF(name, kind, ...) \
    { sizeof(fxq_setting_def), name, FXQ_SETTING_##kind, __VA_ARGS__ }
#define RANGE(low, high) .least = (low), .most = (high)

enum {
    JOB = FXQ_SETTING_FOR_QUANTIZE,        /* for the whole job, which no single pass does */
    STAGES = JOB | FXQ_SETTING_FOR_PASSES, /* for single passes too */
    MODE = STAGES | FXQ_SETTING_NEEDS_NO_SAMPLES,
    CALIBRATION = FXQ_SETTING_FOR_CALIBRATE,
};

/* Rows are read in this order, so each may depend on those above it. The rules near the end are in
 * the order of rule_kind, which is their precedence. */
static const setting_row rows[] = {
    {DEF("target", SCALAR, STAGES | FXQ_SETTING_MAY_BE_FILE, "NAME",
         "whose rules to follow, from a FILE.yaml or built in", "cpu", target_name),
     read_target},
    {DEF("dynamic", SWITCH, MODE, NULL, "choose activation ranges at run time; needs no samples"),
     read_mode, MODE_DYNAMIC},
    {DEF("weight-only", SWITCH, MODE, NULL,
         "store weights as int8 and compute in float; needs no samples"),
     read_mode, MODE_WEIGHT_ONLY},
    {DEF("float16", SWITCH, MODE, NULL, "store weights as float16; needs no samples"), read_mode,
     MODE_FLOAT16},
    {DEF("method", SCALAR, STAGES, "NAME", "how ranges are chosen (default minmax; mse for fbgemm)",
         NULL, method_name),
     read_method, AT(activation)},
    {DEF("percentile", SCALAR, STAGES, "P", "the share of values that --method percentile keeps",
         "99.999", RANGE(50, 100)),
     read_observer, AT(activation), "percentile"},
    {DEF("averaging-constant", SCALAR, STAGES | CALIBRATION, "C",
         "the weight of each new call in --method moving-average", "0.01", RANGE(0, 1)),
     read_observer, AT(activation), "averaging_constant"},
    {DEF("reduce-range", SWITCH, STAGES, NULL, "use 7 bits for activations (default for fbgemm)"),
     read_activation, AT(activation), "reduce_range"},
    {DEF("activation", SCALAR, STAGES, "OBSERVER", "as in 'percentile(s8, symmetric)'"),
     read_activation, AT(activation)},
    {DEF("per-channel", SWITCH, STAGES, NULL, "give each output channel's weights their own scale",
         "true"),
     read_observer, AT(weight), "per_channel"},
    {DEF("weight", SCALAR, STAGES, "OBSERVER", "as in 'mse' or 'minmax(qmin=-63, qmax=63)'"),
     read_observer, AT(weight)},
    {DEF("form", SCALAR, STAGES, "NAME", "of the quantize and dequantize nodes", "decomposed",
         form_name),
     read_form, AT(native)},
    {DEF("integer-ops", SWITCH, JOB, NULL,
         "store the integer ops of a target that has them, and not QDQ with its scales", "true"),
     read_switch, AT(stores_integer_ops)},
    {DEF("weight-bits", SCALAR, MODE, "BITS",
         "store linear layers' weights in blocks of this width; needs no samples", NULL,
         width_name),
     read_weight_bits, AT(weight_bits)},
    {DEF("embedding-bits", SCALAR, STAGES, "BITS",
         "the same for embeddings and a head that is tied to one, under --weight-bits", "8",
         width_name),
     read_bits, AT(embedding_bits)},
    {DEF("cache-type", SCALAR, JOB, "TYPE",
         "of a decoder's keys and values (default f32; f16 with 4-bit weights for cpu)", NULL,
         cache_type_name),
     read_cache_type, AT(asks_for_narrow_cache)},
    {DEF("equalize", SWITCH, JOB, NULL, "even out each channel's weights between two layers"),
     read_switch, AT(equalize)},
    /* Smoothing keeps only the extremes of a value's statistics, which suits no other method. */
    {DEF("smooth", SWITCH, JOB, NULL,
         "move outlier channels' size into the weights (default with minmax)"),
     read_switch, AT(smooth), .takes_default = uses_extremes},
    {DEF("correct-bias", SWITCH, JOB, NULL,
         "cancel the shift that rounding weights causes (default but for fbgemm)"),
     read_switch, AT(correct_bias)},
    {DEF("ranges", SCALAR, JOB, "NAME", "scale the ranges that were seen, as a repair may", "seen",
         range_choice_name),
     read_ranges},
    {DEF("repair", SWITCH, JOB, NULL,
         "avoid known hazards, and mend a model that scores poorly (default unless you choose "
         "a method, an observer or fbgemm)"),
     read_switch, AT(repair), .takes_default = may_repair},
    {DEF("search", SWITCH, JOB, NULL,
         "let --repair try moves on the samples; without it, it only avoids hazards", "true"),
     read_switch, AT(search)},
    {DEF("min-sqnr", SCALAR, JOB, "DB",
         "move layers out of int8 until every output is this close to float", RANGE(-1000, 1000)),
     read_number, AT(min_sqnr_db)},
    {DEF("calib-batch", SCALAR, JOB | CALIBRATION | FXQ_SETTING_WHOLE, "N",
         "samples in each call, if the model's batch size is free", "1", RANGE(1, INT32_MAX)),
     read_number, AT(batch)},
    {DEF("shard", SCALAR, CALIBRATION, "I/N", "take part I of N of the samples, counting from 0"),
     read_shard},
    {DEF("exclude", LIST, STAGES, "RULE,...", "keep these in float", NULL, exclusion_group_name),
     read_rule, RULE_EXCLUDE_GROUP},
    {DEF("exclude-after", LIST, STAGES, "A:B,...", "keep a B that reads an A in float"), read_rule,
     RULE_EXCLUDE_AFTER},
    {DEF("exclude-followed-by", LIST, STAGES, "A:B,...", "keep an A that a B reads in float"),
     read_rule, RULE_EXCLUDE_FOLLOWED_BY},
    {DEF("exclude-node", LIST, STAGES, "NAME,...", "keep these nodes or modules in float"),
     read_rule, RULE_EXCLUDE_NAME},
    {DEF("exclude-pattern", REPEATED, STAGES, "REGEX",
         "keep the nodes whose names hold a match in float"),
     read_rule, RULE_EXCLUDE_PATTERN},
    {DEF("ops", LIST, STAGES, "OP,...", "quantize only these ops, as in conv,linear"), read_rule,
     RULE_ONLY_OP},
    {DEF("qconfig-call", KEYED, STAGES, "MODULE:OP:N=QCONFIG",
         "as --qconfig-op, for a module's call of that op, from 0"),
     read_rule, RULE_CALL},
    {DEF("qconfig-name", KEYED, STAGES, "NAME=QCONFIG", "as --qconfig-op, for a node or a module"),
     read_rule, RULE_NAME},
    {DEF("qconfig-pattern", KEYED, STAGES, "REGEX=QCONFIG",
         "as --qconfig-op, for names that start with a match"),
     read_rule, RULE_PATTERN},
    {DEF("qconfig-op", KEYED, STAGES, "OP=QCONFIG",
         "how to quantize an op, as in linear=dynamic or 'conv=static weight=mse'"),
     read_rule, RULE_OP},
    {DEF("block", SCALAR, STAGES | FXQ_SETTING_WHOLE, "N",
         "inputs that share a scale under --weight-bits (default 32 at 4 bits, up to 128 at 8)",
         NULL, RANGE(1, MOST_BLOCK)),
     read_block, AT(block)},
};

const fxq_setting_def *fxq_quantize_setting(int index) {
    return (size_t)index < COUNT_OF(rows) ? &rows[index].def : NULL;
}

static const setting_row *row_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (strcmp(rows[i].def.name, name) == 0)
            return &rows[i];
    return NULL;
}

/* Whether the setting gives a whole observer, alone or in a qconfig such as "static weight=mse". */
static bool chooses_observer(const fxq_setting *s) {
    const setting_row *row = row_named(s->name);
    assert(row); /* check_known() has seen it */
    if (row->def.kind == FXQ_SETTING_KEYED)
        return row->read == read_rule && strchr(s->value, '=');
    return !row->attribute &&
           (row->read == read_method || row->read == read_activation || row->read == read_observer);
}

/* A caller who chooses observers gets exactly those, so the default of repairing is then off. */
static bool may_repair(const quant_policy *p) {
    for (int i = 0; i < p->options.setting_count; i++)
        if (chooses_observer(&p->options.settings[i]))
            return false;
    return !p->activation.attrs.reduce_range && !p->dynamic_activation.attrs.reduce_range &&
           p->weight.attrs.per_channel;
}

static bool check_known(const quant_policy *p, const fxq_setting *s) {
    fxq_context *ctx = p->arena.ctx;
    if (!check_given(ctx, s->name, "a setting's name") ||
        !check_given(ctx, s->value, "a setting's value"))
        return false;
    if (row_named(s->name))
        return true;
    suggestion hint = {s->name};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        suggest(&hint, rows[i].def.name);
    error_set(ctx, FXQ_ERROR_INVALID, "there is no such setting; the nearest is '%s'",
              hint.nearest);
    blame_setting(p, s);
    return false;
}

/* Reads those of the list that are for this row. */
static void read_matching(quant_policy *p, const setting_row *row, const fxq_setting *list,
                          int count) {
    for (int i = 0; i < count && !failed(p->arena.ctx); i++) {
        if (strcmp(list[i].name, row->def.name) == 0) {
            row->read(p, row, &list[i]);
            if (!failed(p->arena.ctx))
                check_settings_fit(p);
            blame_setting(p, &list[i]);
        }
    }
}

/* Every target's defaults, unless it has others. */
static const fxq_setting careful[] = {
    {"smooth", "true"}, {"correct-bias", "true"}, {"repair", "true"}};

static void read_row(quant_policy *p, const setting_row *row) {
    /* A rule points to its setting, so it cannot come from this temporary. */
    assert(row->read != read_rule || !row->def.fallback);
    if (row->def.fallback && !row->attribute)
        row->read(p, row, &(fxq_setting){row->def.name, row->def.fallback});
    if (p->target && (!row->takes_default || row->takes_default(p))) {
        read_matching(p, row, careful, COUNT_OF(careful));
        read_matching(p, row, p->target->def->settings, p->target->def->setting_count);
    }
    read_matching(p, row, p->options.settings, p->options.setting_count);
}

static quant_policy blank_policy(fxq_context *ctx) {
    return (quant_policy){{.ctx = ctx}, .shard_count = 1, .min_sqnr_db = NAN};
}

static bool check_default(const quant_policy *p, const fxq_setting *s) {
    if (!check_known(p, s))
        return false;
    if (row_named(s->name)->read == read_target || row_named(s->name)->read == read_shard) {
        error_set(p->arena.ctx, FXQ_ERROR_INVALID, "a target cannot have this setting");
        blame_setting(p, s);
    }
    return !failed(p->arena.ctx);
}

bool check_target(fxq_context *ctx, const fxq_target_def *def) {
    quant_policy p = blank_policy(ctx);
    bool is_sound = adopt_target(&p, def);
    for (int i = 0; i < def->setting_count && is_sound; i++)
        is_sound = check_default(&p, &def->settings[i]);
    for (size_t i = 0; i < COUNT_OF(rows) && !failed(ctx); i++)
        if (rows[i].read != read_target)
            read_row(&p, &rows[i]);
    policy_free(&p);
    return !failed(ctx);
}

bool policy_init(quant_policy *p, fxq_context *ctx, const fxq_quantize_options *options) {
    *p = blank_policy(ctx);
    const fxq_quantize_options *o = &p->options;
    if (failed(ctx) || !options_read(ctx, &p->options, sizeof p->options, options) ||
        (o->setting_count > 0 && !check_given(ctx, o->settings, "settings")))
        return false;
    for (int i = 0; i < o->setting_count; i++)
        if (!check_known(p, &o->settings[i]))
            return false;
    for (size_t i = 0; i < COUNT_OF(rows) && !failed(ctx); i++)
        read_row(p, &rows[i]);
    if (uses_blocks(p))
        p->rounded = arena_copy(&p->arena, &(constant_store){{.ctx = ctx}}, sizeof *p->rounded);
    p->global = failed(ctx) ? NULL : qconfig_of_mode(p, p->mode);
    if (p->global && p->mode == MODE_STATIC && p->dynamic_activation.attrs.per_channel)
        p->by_row = qconfig_of_mode(p, MODE_DYNAMIC);
    return !failed(ctx);
}

fxq_status fxq_quantize_check(fxq_context *ctx, const fxq_quantize_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    quant_policy policy;
    policy_init(&policy, ctx, options);
    policy_free(&policy);
    return status_of(ctx);
}
