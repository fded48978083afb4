/* --config and --print-config. */
#include "cli.h"

const option config_options[] = {
    {"config", SCALAR, "FILE", "a YAML file of options; flags and FXQ_ variables override it",
     .is_read = true},
    {"model-name", SCALAR, "NAME", "the file's section to use (default: by the model's path)"},
    {"print-config", SWITCH, NULL, "show each option's value and its source, and stop"},
    {0},
};

static bool is_about_the_file(const option *row) {
    for (const option *own = config_options; own->name; own++)
        if (row == own)
            return true;
    return false;
}

/* One file serves every command, so it may hold the options of any. */
static const char *const *file_keys(job *j) {
    size_t count = 0;
    for (const command *const *c = commands; *c; c++)
        count += (size_t)option_count(*c);
    const char **names = allocate(j, count + 1, sizeof *names);
    const option *row = NULL;
    count = 0;
    for (const command *const *c = commands; names && *c; c++)
        for (int i = 0; (row = option_at(*c, i)); i++)
            if (!is_about_the_file(row))
                names[count++] = row->name;
    return names;
}

/* Whether the first `length` bytes of the path end in whole parts that spell the name. */
static bool ends_in(const char *path, size_t length, const char *name) {
    size_t size = strlen(name);
    return size && size <= length && memcmp(path + length - size, name, size) == 0 &&
           (size == length || path[length - size - 1] == '/');
}

/* 0 if it does not name the model. A file's name beats its folder's, and a longer a shorter. */
static size_t fit_of(const char *section, const char *path) {
    const char *slash = strrchr(path, '/');
    const char *dot = strrchr(slash ? slash : path, '.');
    if (ends_in(path, strlen(path), section) ||
        (dot && ends_in(path, (size_t)(dot - path), section)))
        return strlen(path) + strlen(section);
    return slash && ends_in(path, (size_t)(slash - path), section) ? strlen(section) : 0;
}

static const char *choose_section(job *j) {
    const char *wanted = given(j, "model-name");
    const char *best = NULL;
    size_t best_fit = 0;
    int count = 0;
    for (const char *name = NULL; (name = fxq_config_section(j->config, count)); count++) {
        size_t fit = wanted          ? strcmp(name, wanted) == 0
                     : j->model_path ? fit_of(name, j->model_path)
                                     : 0;
        best = fit > best_fit ? name : best;
        best_fit = fit > best_fit ? fit : best_fit;
    }
    const char **names = wanted && !best ? allocate(j, (size_t)count + 1, sizeof *names) : NULL;
    for (int i = 0; names && i < count; i++)
        names[i] = fxq_config_section(j->config, i);
    const char *nearest = fxq_nearest_name(wanted, names);
    if (names)
        misuse(j, "%s has no section '%s' under 'models'%s", given(j, "config"), wanted,
               nearest ? formatted(j, "; the nearest is '%s'", nearest) : "");
    return best;
}

static void apply(job *j, const char *section) {
    int count = 0;
    const fxq_setting *settings = fxq_config_settings(j->config, section, &count);
    for (int i = 0; i < count && ok(j); i++) {
        const option *row = find_option(j->command, settings[i].name);
        if (row)
            set_option(j, row, section ? FROM_SECTION : FROM_FILE, settings[i]);
    }
}

void read_config(job *j) {
    const char *path = given(j, "config");
    if (!path && given_as_flag(j, "model-name"))
        misuse(j, "--model-name needs --config");
    if (!path || !ok(j))
        return;
    j->config = fxq_config_load(j->ctx, path, file_keys(j));
    j->misused = fxq_error_status(j->ctx) == FXQ_ERROR_INVALID;
    j->section = choose_section(j);
    if (j->section)
        apply(j, j->section);
    apply(j, NULL);
}

/* Copies the row's values into `to`, or its default if it has none. Returns how many. */
static int settings_of(const job *j, const option *row, fxq_setting *to) {
    fxq_setting unset = {row->name, row->fallback, NULL, "default"};
    int count = 0;
    for (const option_value *v = j->options.at; v && v < j->options.at + j->options.count; v++)
        if (v->row == row && v->setting.value)
            to[count++] = v->setting;
        else if (v->row == row)
            unset.source = v->setting.source;
    if (!count)
        to[count++] = unset;
    return count;
}

static json_t *as_json(const fxq_setting *s) {
    return json_pack("{so so* so? so}", "name", json_name(s->name), "key",
                     s->key ? json_name(s->key) : NULL, "value",
                     s->value ? json_name(s->value) : NULL, "source", json_name(s->source));
}

void print_config(job *j) {
    int rows = option_count(j->command);
    fxq_setting *settings = allocate(j, (size_t)rows + j->options.count, sizeof *settings);
    int count = 0;
    for (int i = 0; settings && i < rows; i++)
        if (!is_about_the_file(option_at(j->command, i)))
            count += settings_of(j, option_at(j->command, i), settings + count);
    if (!given(j, "json")) {
        print_text(j, fxq_config_text(j->ctx, settings, count));
        return;
    }
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, as_json(&settings[i]));
    json_object_set_new(j->report, "settings", list);
    print_report(j);
}
