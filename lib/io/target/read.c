/* A target's YAML file as an fxq_target_def. This checks the spelling and the shape; whether the
 * parts make sense together is for fxq_register_target() to say, with the places noted here. */
#include "base/map.h"
#include "base/os/float_mode.h"
#include "base/text/suggest.h"
#include "base/text/text.h"
#include "io/target/values.h"

#include <fxq/config.h>
#include <fxq/settings.h>
#include <string.h>
#include <unistd.h>

enum { MOST_BASES = 8, MOST_ITEMS = 4096 };

typedef struct reader {
    arena arena;
    yaml_file file;
    int depth;            /* of bases */
    bool has_narrow_type; /* the encoding that is being read has said s4 or u4 */
    fxq_target_def def;
    VEC(fxq_target_op) ops;
    setting_list forbidden, settings;
} reader;

/* A key of some mapping, and what reads its value into the struct that the mapping stands for. */
typedef struct key_row {
    const char *name;
    void (*read)(reader *r, const yaml_pair *pair, void *into);
} key_row;

static bool ok(const reader *r) {
    return !failed(r->arena.ctx);
}

static const char *place_of(reader *r, const yaml_pair *pair) {
    return yaml_place(&r->file, pair->key_node);
}

static void refuse_key(reader *r, const yaml_pair *pair, const key_row *keys,
                       const target_word *flags) {
    suggestion hint = {pair->key};
    for (; keys->name; keys++)
        suggest(&hint, keys->name);
    for (; flags->name; flags++)
        suggest(&hint, flags->name);
    yaml_refuse(&r->file, pair->key_node, "there is no key '%.100s' here; the nearest is '%s'",
                pair->key, hint.nearest);
}

/* Keys are read in the order of the table, so each may depend on those above it. One that starts
 * with "x-" or a dot is there only to carry anchors. */
static void read_mapping(reader *r, const yaml_node_t *node, const key_row *keys, void *into,
                         const target_word *flags, unsigned *bits) {
    yaml_pairs pairs = yaml_mapping(&r->file, node, true);
    for (size_t i = 0; i < pairs.count; i++) {
        const yaml_pair *p = &pairs.at[i];
        const key_row *key = keys;
        while (key->name && strcmp(key->name, p->key) != 0)
            key++;
        if (!key->name && !word_named(flags, p->key) && *p->key != '.' &&
            strncmp(p->key, "x-", 2) != 0)
            refuse_key(r, p, keys, flags);
    }
    for (; keys->name; keys++)
        for (size_t i = 0; i < pairs.count && ok(r); i++)
            if (strcmp(keys->name, pairs.at[i].key) == 0)
                keys->read(r, &pairs.at[i], into);
    for (size_t i = 0; i < pairs.count && ok(r); i++) {
        const target_word *flag = word_named(flags, pairs.at[i].key);
        if (flag)
            *bits =
                value_switch(&r->file, &pairs.at[i]) ? *bits | flag->value : *bits & ~flag->value;
    }
}

/* Encodings */

/* As in "s8", "int4" or "uint8". Codes of fewer bits than their type are a range of it. */
static void read_type(reader *r, const yaml_pair *pair, void *into) {
    enum { UNSIGNED = 1 << 8 };
    static const target_word types[] = {
        {"s8", 8},
        {"u8", UNSIGNED | 8},
        {"s16", 16},
        {"s4", 4},
        {"u4", UNSIGNED | 4},
        {"int8", 8},
        {"uint8", UNSIGNED | 8},
        {"int16", 16},
        {"int4", 4},
        {"uint4", UNSIGNED | 4},
        {"i8", 8},
        {"i16", 16},
        {"i4", 4},
        {0},
    };
    fxq_target_codes *c = into;
    unsigned type = value_word(&r->file, pair, types);
    c->dtype = type & UNSIGNED ? FXQ_U8 : type == 16 ? FXQ_S16 : FXQ_S8;
    c->qmin = type == 4 ? -8 : 0;
    c->qmax = type == 4 ? 7 : type == (UNSIGNED | 4) ? 15 : 0;
    r->has_narrow_type = c->qmax != 0;
}

static void read_range(reader *r, const yaml_pair *pair, void *into) {
    fxq_target_codes *c = into;
    yaml_pairs ends = value_items(&r->file, pair);
    int32_t low = ends.count == 2 ? value_integer(&r->file, &ends.at[0]) : 0;
    int32_t high = ends.count == 2 ? value_integer(&r->file, &ends.at[1]) : 0;
    if (low >= high)
        yaml_refuse(&r->file, pair->key_node,
                    "`range` must be the lowest and the highest code, as in [-127, 127]");
    else if (r->has_narrow_type && (low < c->qmin || high > c->qmax))
        yaml_refuse(&r->file, pair->key_node, "`range` does not fit the `type`, from %d to %d",
                    c->qmin, c->qmax);
    c->qmin = low;
    c->qmax = high;
}

static void read_granularity(reader *r, const yaml_pair *pair, void *into) {
    ((fxq_target_codes *)into)->per =
        (fxq_granularity)value_word(&r->file, pair, granularity_words);
}

static void read_least_scale(reader *r, const yaml_pair *pair, void *into) {
    ((fxq_target_codes *)into)->least_scale = value_real(&r->file, pair);
}

static void read_codes(reader *r, const yaml_pair *pair, fxq_target_codes *c) {
    static const key_row keys[] = {{"type", read_type},
                                   {"range", read_range},
                                   {"per", read_granularity},
                                   {"least-scale", read_least_scale},
                                   {0}};
    if (yaml_is_null(pair->value) && c == &r->def.dynamic_activations) {
        *c = (fxq_target_codes){0};
        return;
    }
    r->has_narrow_type = false;
    if (pair->value->type == YAML_SCALAR_NODE)
        read_type(r, pair, c);
    else
        read_mapping(r, pair->value, keys, c, codes_flag_words, &c->flags);
    c->source = place_of(r, pair);
}

static void read_activations(reader *r, const yaml_pair *pair, void *def) {
    read_codes(r, pair, &((fxq_target_def *)def)->activations);
}

static void read_dynamic_activations(reader *r, const yaml_pair *pair, void *def) {
    read_codes(r, pair, &((fxq_target_def *)def)->dynamic_activations);
}

static void read_weights(reader *r, const yaml_pair *pair, void *def) {
    read_codes(r, pair, &((fxq_target_def *)def)->weights);
}

static void read_bias(reader *r, const yaml_pair *pair, void *def) {
    fxq_target_arithmetic *a = &((fxq_target_def *)def)->arithmetic;
    a->bias = (fxq_dtype)value_word(&r->file, pair, bias_words);
    a->source = place_of(r, pair);
}

/* In lower case and with dashes, as the core names roundings and conditions. */
static const char *dashed_word(reader *r, const yaml_pair *pair) {
    char *word = (char *)op_spelling(&r->arena, value_text(&r->file, pair));
    for (char *c = word; c && (c = strchr(c, '_'));)
        *c = '-';
    return word;
}

static void read_requantize(reader *r, const yaml_pair *pair, void *def) {
    fxq_target_arithmetic *a = &((fxq_target_def *)def)->arithmetic;
    a->requantize = dashed_word(r, pair);
    a->source = place_of(r, pair);
}

static void read_least(reader *r, const yaml_pair *pair, void *blocks) {
    ((fxq_target_blocks *)blocks)->least = value_integer(&r->file, pair);
}

static void read_most(reader *r, const yaml_pair *pair, void *blocks) {
    ((fxq_target_blocks *)blocks)->most = value_integer(&r->file, pair);
}

static void read_blocks(reader *r, const yaml_pair *pair, void *def) {
    static const key_row keys[] = {{"least", read_least}, {"most", read_most}, {0}};
    static const target_word flags[] = {{"powers-of-two", 1}, {0}};
    fxq_target_blocks *b = &((fxq_target_def *)def)->blocks;
    unsigned bits = 0;
    *b = (fxq_target_blocks){.source = place_of(r, pair)};
    read_mapping(r, pair->value, keys, b, flags, &bits);
    b->are_powers_of_two = bits;
}

/* Ops */

#define NO_CLASS ((fxq_op_class)-1)

static void read_class(reader *r, const yaml_pair *pair, void *row) {
    ((fxq_target_op *)row)->op_class = (fxq_op_class)value_word(&r->file, pair, class_words);
}

static void read_when(reader *r, const yaml_pair *pair, void *row) {
    ((fxq_target_op *)row)->when = dashed_word(r, pair);
}

static void read_fuses(reader *r, const yaml_pair *pair, void *row) {
    setting_list names = {0};
    text list = {.ctx = r->arena.ctx};
    value_names(&r->file, pair, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = op_spelling(&r->arena, names.at[i].value);
        text_add_item(&list, name ? name : "");
    }
    ((fxq_target_op *)row)->fuses = arena_string(&r->arena, text_string(&list));
    text_free(&list);
}

static void read_scale(reader *r, const yaml_pair *pair, void *row) {
    ((fxq_target_op *)row)->scale = value_real(&r->file, pair);
}

static void read_zero_point(reader *r, const yaml_pair *pair, void *row) {
    ((fxq_target_op *)row)->zero_point = value_integer(&r->file, pair);
}

static void read_row(reader *r, const char *op, const yaml_pair *pair) {
    static const key_row keys[] = {{"class", read_class},           {"when", read_when},
                                   {"fuses", read_fuses},           {"scale", read_scale},
                                   {"zero-point", read_zero_point}, {0}};
    fxq_target_op row = {op, NO_CLASS, .source = place_of(r, pair)};
    if (pair->value->type == YAML_SCALAR_NODE)
        read_class(r, pair, &row);
    else
        read_mapping(r, pair->value, keys, &row, op_flag_words, &row.flags);
    if (row.op_class == NO_CLASS)
        yaml_refuse(&r->file, pair->key_node, "'%.100s' needs a `class`", op);
    (void)VEC_PUSH(&r->arena, &r->ops, row);
}

/* The file's rows for an op take the place of all that its base has for it. */
static void read_ops(reader *r, const yaml_pair *pair, void *def) {
    const fxq_target_def *base = def;
    yaml_pairs pairs = yaml_mapping(&r->file, pair->value, false);
    map named = {0};
    for (size_t i = 0; i < pairs.count && ok(r); i++) {
        const char *op = op_spelling(&r->arena, pairs.at[i].key);
        yaml_pairs rows = value_items(&r->file, &pairs.at[i]);
        if (!op || !map_insert(&named, &r->arena, op))
            return;
        if (!rows.count)
            yaml_refuse(&r->file, pairs.at[i].key_node, "'%.100s' needs a class, such as own", op);
        for (size_t k = 0; k < rows.count && ok(r); k++)
            read_row(r, op, &rows.at[k]);
    }
    for (int i = 0; i < base->op_count; i++)
        if (!map_find(&named, base->ops[i].op))
            (void)VEC_PUSH(&r->arena, &r->ops, base->ops[i]);
    r->def.ops = r->ops.at;
    r->def.op_count = (int)r->ops.count;
}

static void read_forbidden(reader *r, const yaml_pair *pair, void *def) {
    value_names(&r->file, pair, &r->forbidden);
    for (size_t i = 0; i < r->forbidden.count; i++)
        r->forbidden.at[i].value = op_spelling(&r->arena, r->forbidden.at[i].value);
    ((fxq_target_def *)def)->forbidden = r->forbidden.at;
    ((fxq_target_def *)def)->forbidden_count = (int)r->forbidden.count;
}

/* Settings */

static fxq_setting_kind kind_of_setting(const char *name) {
    const fxq_setting_def *def = NULL;
    for (int i = 0; (def = fxq_quantize_setting(i)) && strcmp(def->name, name) != 0;)
        i++;
    return def ? def->kind : FXQ_SETTING_SCALAR;
}

static void read_setting(reader *r, const yaml_pair *pair) {
    fxq_setting_kind kind = kind_of_setting(pair->key);
    yaml_pairs items = {(yaml_pair *)pair, kind != FXQ_SETTING_LIST};
    if (kind == FXQ_SETTING_LIST)
        value_names(&r->file, pair, &r->settings);
    else if (kind == FXQ_SETTING_KEYED)
        items = yaml_mapping(&r->file, pair->value, false);
    else if (kind == FXQ_SETTING_REPEATED)
        items = value_items(&r->file, pair);
    for (const yaml_pair *item = items.at; items.count--; item++) {
        fxq_setting s = {pair->key,
                         kind != FXQ_SETTING_SWITCH     ? value_text(&r->file, item)
                         : value_switch(&r->file, item) ? "true"
                                                        : "false",
                         kind == FXQ_SETTING_KEYED ? item->key : NULL, place_of(r, item)};
        (void)VEC_PUSH(&r->arena, &r->settings, s);
    }
}

/* As with ops, a setting takes the place of all that the base has of that name. */
static void read_settings(reader *r, const yaml_pair *pair, void *def) {
    const fxq_target_def *base = def;
    yaml_pairs pairs = yaml_mapping(&r->file, pair->value, true);
    map named = {0};
    for (size_t i = 0; i < pairs.count && map_insert(&named, &r->arena, pairs.at[i].key); i++)
        read_setting(r, &pairs.at[i]);
    for (int i = 0; i < base->setting_count; i++)
        if (!map_find(&named, base->settings[i].name))
            (void)VEC_PUSH(&r->arena, &r->settings, base->settings[i]);
    r->def.settings = r->settings.at;
    r->def.setting_count = (int)r->settings.count;
}

/* The whole file */

static void load(fxq_context *ctx, const char *name, int depth);

static bool is_path(const char *name) {
    return strpbrk(name, "./") != NULL;
}

static const char *example_named(const char *name) {
    const example_target *example = example_targets;
    while (example->name && strcmp(example->name, name) != 0)
        example++;
    return example->yaml;
}

/* A file is looked for beside the one that names it. */
static void read_base(reader *r, const yaml_pair *pair, void *def) {
    const char *name = value_text(&r->file, pair);
    const char *slash = strrchr(r->file.path, '/');
    const char *beside =
        name && is_path(name) && *name != '/' && slash
            ? arena_format(&r->arena, "%.*s/%s", (int)(slash - r->file.path), r->file.path, name)
            : name;
    if (!beside)
        return;
    if (r->depth == MOST_BASES) {
        yaml_refuse(&r->file, pair->key_node, "the bases go round in a circle, or over %d deep",
                    MOST_BASES);
        return;
    }
    bool is_example =
        example_named(name) && (access(beside, F_OK) != 0 || strcmp(beside, r->file.path) == 0);
    const char *place = place_of(r, pair);
    if (is_example)
        beside = arena_format(&r->arena, "%s (example)", name);
    if (is_example)
        fxq_target_parse(r->arena.ctx, beside, example_named(name));
    else
        load(r->arena.ctx, beside, r->depth + 1);
    const fxq_target_def *base = fxq_find_target(r->arena.ctx, beside);
    if (base)
        *(fxq_target_def *)def = *base;
    else if (place && r->depth == 0)
        error_prefix(r->arena.ctx, "%s: base", place);
}

static void read_label(reader *r, const yaml_pair *pair, void *def) {
    (void)def;
    value_text(&r->file, pair);
}

static void read_target(reader *r, const char *name) {
    static const key_row keys[] = {
        {"base", read_base},
        {"name", read_label},
        {"description", read_label},
        {"activations", read_activations},
        {"dynamic-activations", read_dynamic_activations},
        {"weights", read_weights},
        {"bias", read_bias},
        {"requantize", read_requantize},
        {"blocks", read_blocks},
        {"ops", read_ops},
        {"forbid", read_forbidden},
        {"settings", read_settings},
        {0},
    };
    fxq_target_def *def = &r->def;
    if (r->file.root)
        read_mapping(r, r->file.root, keys, def, target_flag_words, &def->flags);
    const char *lacking = !def->activations.source && !def->activations.dtype ? "activations"
                          : !def->weights.source && !def->weights.dtype       ? "weights"
                          : !def->op_count                                    ? "ops"
                                                                              : NULL;
    if (lacking)
        error_set(r->arena.ctx, FXQ_ERROR_INVALID,
                  "%s:%zu: a target needs `%s`, or a `base` that has them", name,
                  r->file.root ? r->file.root->start_mark.line + 1 : 1, lacking);
    if (def->op_count > MOST_ITEMS || def->setting_count > MOST_ITEMS)
        error_set(r->arena.ctx, FXQ_ERROR_INVALID, "%s: a target has at most %d rows and settings",
                  name, MOST_ITEMS);
    def->size = sizeof *def;
    def->name = name;
    fxq_register_target(r->arena.ctx, def);
}

/* Without `yaml`, the name is a path. */
static void read_from(fxq_context *ctx, const char *name, const char *yaml, int depth) {
    reader r = {{.ctx = ctx}, .depth = depth};
    if (yaml ? yaml_text_open(&r.arena, name, yaml, &r.file)
             : yaml_file_open(&r.arena, name, &r.file))
        read_target(&r, name);
    yaml_file_close(&r.file);
    arena_free(&r.arena);
}

static void load(fxq_context *ctx, const char *name, int depth) {
    if (!failed(ctx) && is_path(name))
        read_from(ctx, name, access(name, F_OK) != 0 ? example_named(name) : NULL, depth);
}

fxq_status fxq_target_load(fxq_context *ctx, const char *name) {
    IN_DEFAULT_FLOAT_MODE;
    if (!failed(ctx) && check_given(ctx, name, "a target's name or path"))
        load(ctx, name, 0);
    return status_of(ctx);
}

fxq_status fxq_target_parse(fxq_context *ctx, const char *name, const char *yaml) {
    IN_DEFAULT_FLOAT_MODE;
    if (!failed(ctx) && check_given(ctx, name, "a target's name") &&
        check_given(ctx, yaml, "a target's text"))
        read_from(ctx, name, yaml, 0);
    return status_of(ctx);
}
