/* A YAML tree as lists of settings. What the values mean is the caller's business. */
#include "base/text/suggest.h"
#include "base/text/text.h"
#include "io/data/yaml_file.h"

#include <fxq/config.h>

#define SECTIONS_KEY "models"

typedef struct section {
    const char *name;
    VEC(fxq_setting) settings;
} section;

struct fxq_config {
    arena arena;
    section general;
    VEC(section) sections;
};

typedef struct reader {
    fxq_config *config;
    const char *const *names;
    yaml_file file;
    section *section;
} reader;

static void add(reader *r, fxq_setting setting, const yaml_node_t *where) {
    setting.source = yaml_place(&r->file, where);
    (void)VEC_PUSH(&r->config->arena, &r->section->settings, setting);
}

/* A list becomes "a,b". */
static void add_flat(reader *r, text *to, const yaml_node_t *node) {
    bool is_list = node->type == YAML_SEQUENCE_NODE;
    const yaml_node_t *item = is_list ? yaml_item(&r->file, node, 0) : node;
    for (size_t i = 0; item; item = is_list ? yaml_item(&r->file, node, ++i) : NULL) {
        const char *value = yaml_is_null(item) ? "none" : yaml_scalar(&r->file, item);
        text_format(to, "%s%s", i ? "," : "", value ? value : "");
    }
}

/* A mapping becomes "k=v k=v". */
static const char *flattened(reader *r, const yaml_node_t *node) {
    text flat = {.ctx = r->config->arena.ctx};
    yaml_pairs pairs = {0};
    if (node->type == YAML_MAPPING_NODE)
        pairs = yaml_mapping(&r->file, node, true);
    else
        add_flat(r, &flat, node);
    for (size_t i = 0; i < pairs.count; i++) {
        text_format(&flat, "%s%s=", i ? " " : "", pairs.at[i].key);
        add_flat(r, &flat, pairs.at[i].value);
    }
    const char *copy = arena_string(&r->config->arena, text_string(&flat));
    text_free(&flat);
    return copy;
}

static void read_item(reader *r, const char *name, const yaml_node_t *node,
                      const yaml_node_t *where) {
    yaml_pairs pairs = {0};
    if (node->type == YAML_MAPPING_NODE)
        pairs = yaml_mapping(&r->file, node, false);
    else if (!yaml_is_null(node))
        add(r, (fxq_setting){name, yaml_scalar(&r->file, node)}, where);
    for (const yaml_pair *p = pairs.at; pairs.count--; p++)
        add(r, (fxq_setting){name, flattened(r, p->value), p->key}, p->key_node);
}

static void read_option(reader *r, const yaml_pair *pair) {
    size_t before = r->section->settings.count;
    const yaml_node_t *item = NULL;
    if (pair->value->type != YAML_SEQUENCE_NODE)
        read_item(r, pair->key, pair->value, pair->key_node);
    else
        for (size_t i = 0; (item = yaml_item(&r->file, pair->value, i)); i++)
            read_item(r, pair->key, item, item);
    if (r->section->settings.count == before)
        add(r, (fxq_setting){pair->key}, pair->key_node);
}

/* Such a key is there only to carry anchors. */
static bool is_scratch(const reader *r, const yaml_pair *pair) {
    return *pair->key == '.' || strncmp(pair->key, "x-", 2) == 0 ||
           (pair->value->type == YAML_MAPPING_NODE && yaml_is_aliased(&r->file, pair->value));
}

static void refuse_key(reader *r, const yaml_pair *pair) {
    suggestion s = {pair->key};
    for (const char *const *name = r->names; *name; name++)
        suggest(&s, *name);
    bool is_general = r->section == &r->config->general;
    if (is_general)
        suggest(&s, SECTIONS_KEY);
    yaml_refuse(&r->file, pair->key_node, "there is no option '%.200s'; the nearest is '%s'%s",
                pair->key, s.nearest ? s.nearest : "",
                is_general && pair->value->type == YAML_MAPPING_NODE
                    ? ", and a model's section goes under '" SECTIONS_KEY "'"
                    : "");
}

static void read_pair(reader *r, const yaml_pair *pair) {
    const char *const *name = r->names;
    while (*name && strcmp(*name, pair->key) != 0)
        name++;
    if (*name)
        read_option(r, pair);
    else if (!is_scratch(r, pair))
        refuse_key(r, pair);
}

static void read_sections(reader *r, const yaml_node_t *node);

static void read_section(reader *r, const yaml_node_t *node, section *to) {
    yaml_pairs pairs = yaml_mapping(&r->file, node, true);
    for (size_t i = 0; i < pairs.count && !failed(r->config->arena.ctx); i++) {
        r->section = to;
        if (!to->name && strcmp(pairs.at[i].key, SECTIONS_KEY) == 0)
            read_sections(r, pairs.at[i].value);
        else
            read_pair(r, &pairs.at[i]);
    }
}

static void read_sections(reader *r, const yaml_node_t *node) {
    yaml_pairs pairs = yaml_mapping(&r->file, node, false);
    for (size_t i = 0; i < pairs.count; i++) {
        section s = {pairs.at[i].key};
        read_section(r, pairs.at[i].value, &s);
        (void)VEC_PUSH(&r->config->arena, &r->config->sections, s);
    }
    r->section = NULL;
}

fxq_config *fxq_config_load(fxq_context *ctx, const char *path, const char *const *names) {
    bool can_start =
        !failed(ctx) && check_given(ctx, path, "a path") && check_given(ctx, names, "option names");
    fxq_config *config = can_start ? mem_zeroed(ctx, 1, sizeof *config) : NULL;
    if (!config)
        return NULL;
    config->arena.ctx = ctx;
    reader r = {config, names};
    if (yaml_file_open(&config->arena, path, &r.file) && r.file.root)
        read_section(&r, r.file.root, &config->general);
    yaml_file_close(&r.file);
    if (!failed(ctx))
        return config;
    fxq_config_free(config);
    return NULL;
}

void fxq_config_free(fxq_config *config) {
    if (!config)
        return;
    fxq_context *ctx = config->arena.ctx;
    arena_free(&config->arena);
    mem_free(ctx, config);
}

const char *fxq_config_section(const fxq_config *config, int index) {
    return config && index >= 0 && (size_t)index < config->sections.count
               ? config->sections.at[index].name
               : NULL;
}

const fxq_setting *fxq_config_settings(const fxq_config *config, const char *section_name,
                                       int *count) {
    const section *found = config && !section_name ? &config->general : NULL;
    for (int i = 0; section_name && fxq_config_section(config, i); i++)
        if (strcmp(config->sections.at[i].name, section_name) == 0)
            found = &config->sections.at[i];
    *count = found ? (int)found->settings.count : 0;
    return found ? found->settings.at : NULL;
}
