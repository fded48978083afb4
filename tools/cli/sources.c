/* Where options come from. They are never abbreviated, so a new one cannot break a script. */
#include "cli.h"

#include <ctype.h>

static void refuse_flag(job *j, const char *flag) {
    int count = option_count(j->command);
    const char **names = allocate(j, (size_t)count + 1, sizeof *names);
    for (int i = 0; names && i < count; i++)
        names[i] = option_at(j->command, i)->name;
    if (names)
        misuse(j, "%s has no option '%s'; the nearest is --%s, and `fxq %s --help` lists all",
               j->command->name, flag, nearest_name(flag + strspn(flag, "-"), names),
               j->command->name);
}

/* Moves `at` past a separate value. */
static void read_flag(job *j, char ***at) {
    const char *word = **at;
    const char *next = (*at)[1];
    size_t length = strcspn(word, "=");
    const char *flag = formatted(j, "%.*s", (int)length, word);
    const char *name = strcmp(flag, "-o") == 0 ? "output" : starts_with(flag, "--") ? flag + 2 : "";
    const option *row = find_option(j->command, name);
    bool negated = !row && starts_with(name, "no-");
    row = negated ? find_option(j->command, name + strlen("no-")) : row;
    if (!row) {
        refuse_flag(j, flag);
        return;
    }
    const char *value = word[length] ? word + length + 1 : NULL;
    if (negated && value)
        misuse(j, "%s takes no value", flag);
    else if (row->kind == SWITCH && !value)
        value = negated ? "false" : "true";
    else if (!negated && !value && next && !starts_with(next, "--"))
        value = *++*at;
    else if (!negated && !value)
        misuse(j, "%s needs a value", flag);
    set_option(j, row, FROM_FLAG, (fxq_setting){.value = value, .source = flag});
}

/* False after printing help. */
static bool read_arguments(job *j, char **argv) {
    bool options_ended = false;
    for (char **at = argv; *at && ok(j); at++) {
        if (!options_ended && (strcmp(*at, "--help") == 0 || strcmp(*at, "-h") == 0)) {
            print_help(j->command);
            return false;
        }
        if (!options_ended && strcmp(*at, "--") == 0)
            options_ended = true;
        else if (!options_ended && **at == '-')
            read_flag(j, &at);
        else if (j->model_path && (j->second_path || !j->command->takes_two_models))
            misuse(j, "expected %s, but got '%s' too",
                   j->command->takes_two_models ? "two models" : "one model", *at);
        else
            *(j->model_path ? &j->second_path : &j->model_path) = *at;
    }
    return true;
}

/* Only the command's own names are looked up, so other FXQ_ variables do no harm. */
static void read_environment(job *j) {
    const option *row = NULL;
    for (int i = 0; (row = option_at(j->command, i)); i++) {
        char variable[64];
        snprintf(variable, sizeof variable, "FXQ_%s", row->name);
        for (char *c = variable; *c; c++)
            *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
        const char *value = getenv(variable);
        if (value && *value)
            set_option(j, row, FROM_ENVIRONMENT,
                       (fxq_setting){.value = value, .source = formatted(j, "%s", variable)});
    }
}

static const char *fault_of(const job *j) {
    if (!j->model_path && !given(j, "list"))
        return "expected a model";
    if (j->command->takes_two_models && !j->second_path)
        return "expected two models";
    return j->command->check ? j->command->check(j) : NULL;
}

bool gather_options(job *j, char **argv) {
    if (!read_arguments(j, argv))
        return false;
    read_environment(j);
    read_config(j);
    start_log(j);
    if (ok(j) && given(j, "print-config")) {
        print_config(j);
        return false;
    }
    const char *fault = ok(j) ? fault_of(j) : NULL;
    if (fault)
        misuse(j, "%s", fault);
    return ok(j);
}
