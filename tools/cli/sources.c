/* Where options come from: the arguments, the environment and the configuration file. Abbreviated
 * flags are refused, so that a new option cannot break a script. */
#include "cli.h"

#include <ctype.h>
#include <getopt.h>

/* What getopt_long() returns for an argument that is no flag, and for the command's first flag. */
enum { OPERAND = 1, FIRST_FLAG = 256 };

/* An abbreviation is many edits from its option, so only the options that start with it compete. */
static void refuse_flag(job *j, const char *flag) {
    const char *typed = flag + strspn(flag, "-");
    int count = option_count(j->command);
    const char **names = allocate(j, (size_t)count + 1, sizeof *names);
    if (!names)
        return;
    int abbreviated = 0;
    for (int i = 0; i < count; i++)
        if (starts_with(option_at(j->command, i)->name, typed))
            names[abbreviated++] = option_at(j->command, i)->name;
    for (int i = 0; !abbreviated && i < count; i++)
        names[i] = option_at(j->command, i)->name;
    misuse(j, "%s has no option '%s'; the nearest is --%s, and `fxq %s --help` lists all",
           j->command->name, flag, fxq_nearest_name(typed, names), j->command->name);
}

/* Entry 2i is --NAME for the command's option i, and entry 2i + 1 is --no-NAME. An entry's code is
 * FIRST_FLAG plus its position. */
static const struct option *long_flags(job *j) {
    int count = 2 * option_count(j->command);
    struct option *flags = allocate(j, (size_t)count + 2, sizeof *flags);
    for (int i = 0; flags && i < count; i++) {
        const option *row = option_at(j->command, i / 2);
        bool negated = i % 2;
        flags[i] =
            (struct option){negated ? formatted(j, "no-%s", row->name) : row->name,
                            negated || row->kind == SWITCH ? optional_argument : required_argument,
                            NULL, FIRST_FLAG + i};
    }
    if (flags)
        flags[count] = (struct option){"help", no_argument, NULL, 'h'};
    return flags;
}

static void take_flag(job *j, const option *row, bool negated, const char *flag,
                      const char *value) {
    if (negated && value)
        misuse(j, "%s takes no value", flag);
    else if (row->kind == SWITCH && !value)
        value = negated ? "false" : "true";
    else if (!negated && !value)
        misuse(j, "%s needs a value", flag);
    set_option(j, row, FROM_FLAG, (fxq_setting){.value = value, .source = flag});
}

/* `code` is what getopt_long() made of the argument `word`, and `value` is the flag's, or NULL. */
static void read_flag(job *j, const struct option *flags, int code, const char *word,
                      const char *value) {
    const char *flag = formatted(j, "%.*s", (int)strcspn(word, "="), word);
    const char *attached = strchr(word, '=');
    const option *output = find_option(j->command, "output");
    int index = code - FIRST_FLAG;
    /* getopt_long() leaves the "=" in -o=FILE, and would take a following flag as a value. */
    value = attached ? attached + 1 : value && starts_with(value, "--") ? NULL : value;
    if (code == 'o' && output && strcmp(flag, short_flag(output)) == 0)
        take_flag(j, output, false, flag, value);
    else if (index >= 0 && strcmp(flag, formatted(j, "--%s", flags[index].name)) == 0)
        take_flag(j, option_at(j->command, index / 2), index % 2, flag, value);
    else
        refuse_flag(j, flag);
}

static void take_path(job *j, const char *path) {
    if (j->model_path && (j->second_path || !j->command->takes_two_models))
        misuse(j, "expected %s, but got '%s' too",
               j->command->takes_two_models ? "two models" : "one model", path);
    else
        *(j->model_path ? &j->second_path : &j->model_path) = path;
}

/* False after printing help. */
static bool read_arguments(job *j, int argc, char **argv) {
    const struct option *flags = long_flags(j);
    while (ok(j)) {
        const char *word = argv[optind];
        /* "-" gives the paths in order among the flags, whatever POSIXLY_CORRECT says. ":" keeps
         * getopt from printing, and makes it return ':' for a flag whose value is missing. */
        int code = getopt_long(argc, argv, "-:ho:", flags, NULL);
        if (code == -1)
            break;
        if (code == 'h' && (strcmp(word, "-h") == 0 || strcmp(word, "--help") == 0)) {
            print_help(j->command);
            return false;
        }
        if (code == OPERAND)
            take_path(j, optarg);
        else if (code == ':')
            read_flag(j, flags, optopt, word, NULL);
        else
            read_flag(j, flags, code, word, optarg);
    }
    /* These follow "--". */
    for (int i = optind; i < argc && ok(j); i++)
        take_path(j, argv[i]);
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
        return j->command == &target_command ? "expected a target" : "expected a model";
    if (j->command->takes_two_models && !j->second_path)
        return "expected two models";
    return j->command->check ? j->command->check(j) : NULL;
}

bool gather_options(job *j, int argc, char **argv) {
    if (!read_arguments(j, argc, argv))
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
