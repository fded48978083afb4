/* Reading the command line. Options are never abbreviated, so a new one cannot break a script. */
#include "cli.h"

#include <stdarg.h>

typedef struct option {
    const char *name;
    const char *value; /* its placeholder in the help, or NULL for a flag */
    const char *help;
    const char *choices; /* separated by ", " */
    long least, most;    /* of a number */
} option;

static const option options[OPT_COUNT] = {
    [OPT_OUTPUT] = {"--output", "OUT", "the file to write; -o for short"},
    [OPT_CALIB] = {"--calib", "DATA", "samples: an .npz or .npy file, or a folder of them"},
    [OPT_DYNAMIC] = {"--dynamic", NULL, "choose activation ranges at run time; needs no samples"},
    [OPT_METHOD] = {"--method", "NAME", "how ranges are chosen", "minmax"},
    [OPT_TARGET] = {"--target", "NAME", "whose quantization rules to follow", "cpu, fbgemm"},
    [OPT_INPUT] = {"--input", "DATA", "inputs: an .npz or .npy file, or a folder of them"},
    [OPT_REPEATS] = {"--repeats", "N", "timed calls (default 100, or fewer if they take 5 s)", NULL,
                     1, 10000000},
    [OPT_WARMUP] = {"--warmup", "N", "calls before timing starts (default 5)", NULL, 0, 10000000},
    [OPT_PROFILE] = {"--profile", NULL, "add a row for each step"},
    [OPT_PASSES] = {"--passes", "A,B,...",
                    "a pipeline, as in 'simplify,prepare(dynamic),repeat(cse,fold)'"},
    [OPT_RULES] = {"--rules", "FILE",
                   "rewrite rules: the pass `rules`, run first unless --passes has it"},
    [OPT_TIME_PASSES] = {"--time-passes", NULL, "print each pass's time to standard error"},
    [OPT_PRINT_AFTER] = {"--print-after", "PASS",
                         "print the graph to standard error after that pass, or after `all`"},
    [OPT_DUMP_DIR] = {"--dump-dir", "DIR", "write a numbered text dump there after each pass"},
    [OPT_CHECK_EACH] = {"--check-each", NULL,
                        "stop at the first pass that changes the result on --input"},
    [OPT_TOLERANCE] = {"--tolerance", "DB",
                       "the agreement that --check-each asks of floats (default 90)", NULL, 0, 999},
    [OPT_AROUND] = {"--around", "NODE",
                    "draw only the neighbours of the node with that name or origin"},
    [OPT_DEPTH] = {"--depth", "N", "how many edges --around reaches (default 3)", NULL, 1, 1000},
    [OPT_COLLAPSE] = {"--collapse", "LEVEL",
                      "draw each module at that depth of the path as one box", NULL, 1, 100},
    [OPT_UNLIMITED] = {"--unlimited", NULL, "never collapse a large drawing, however slow it is"},
    [OPT_LIST] = {"--list", NULL, "list the passes"},
    [OPT_VERIFY_EACH] = {"--verify-each", NULL, "verify the graph after every pass"},
    [OPT_WEIGHTS] = {"--weights", NULL, "write every weight in text and XML, not a summary"},
    [OPT_COMPACT] = {"--compact", NULL,
                     "draw constants inside their users, and quantize pairs as edges"},
    [OPT_BACKEND] = {"--backend", "NAME", "what runs the model", "cpu, reference"},
    [OPT_ISA] = {"--isa", "NAME", "instruction set", "auto, scalar, avx2, avxvnni, avx512vnni"},
    [OPT_THREADS] = {"--threads", "N", "default: the cores that the process may use", NULL, 1,
                     1024},
    [OPT_JSON] = {"--json", NULL, "print one JSON object"},
};

static void print_help(const command *c) {
    printf("usage: fxq %s %s\n\n%s.\n\n", c->name, c->usage, c->summary);
    for (const option_id *id = c->options; *id; id++) {
        const option *o = &options[*id];
        int width = printf("  %s %s", o->name, o->value ? o->value : "");
        printf("%*s%s", 22 - width, "", o->help);
        if (o->choices)
            printf(": %.*s (default)%s", (int)strcspn(o->choices, ","), o->choices,
                   o->choices + strcspn(o->choices, ","));
        putchar('\n');
    }
}

PRINTF_LIKE(2) static int misuse(const command *c, const char *format, ...) {
    char message[512];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    print_message("error", message);
    fprintf(stderr, "usage: fxq %s %s\n", c->name, c->usage);
    return EXIT_USAGE;
}

static bool is_choice(const char *choices, const char *value) {
    for (const char *at = choices; *at; at += strspn(at, ", ")) {
        size_t length = strcspn(at, ",");
        if (strlen(value) == length && strncmp(at, value, length) == 0)
            return true;
        at += length;
    }
    return false;
}

static int check_value(const command *c, const option *o, const char *value) {
    if (!o->value != !value || (value && !*value))
        return misuse(c, "%s %s", o->name, o->value ? "needs a value" : "takes no value");
    if (value && o->choices && !is_choice(o->choices, value))
        return misuse(c, "%s cannot be '%s'; choose from %s", o->name, value, o->choices);
    char *end = NULL;
    long number = value && o->most ? strtol(value, &end, 10) : 0;
    if (end && (*end || number < o->least || number > o->most))
        return misuse(c, "%s must be a whole number from %ld to %ld, not '%s'", o->name, o->least,
                      o->most, value);
    return -1;
}

static option_id find_option(const command *c, const char *word) {
    size_t length = strcspn(word, "=");
    for (const option_id *id = c->options; *id; id++)
        if ((strlen(options[*id].name) == length &&
             strncmp(word, options[*id].name, length) == 0) ||
            (*id == OPT_OUTPUT && strcmp(word, "-o") == 0))
            return *id;
    return OPT_NONE;
}

/* Moves `at` past a separate value. */
static int parse_option(job *j, const command *c, char ***at) {
    const char *word = **at;
    const char *next = (*at)[1];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
        print_help(c);
        return EXIT_SUCCESS;
    }
    option_id id = find_option(c, word);
    if (!id)
        return misuse(c, "%s has no option '%s'; see `fxq %s --help`", c->name, word, c->name);
    const char *value = strchr(word, '=');
    if (value)
        value++;
    else if (options[id].value && next && strncmp(next, "--", 2) != 0)
        value = *++*at;
    j->given[id] = value ? value : "";
    return check_value(c, &options[id], value);
}

int parse_arguments(job *j, const command *c, char **argv) {
    bool options_ended = false;
    for (char **at = argv; *at; at++) {
        int status = -1;
        if (!options_ended && strcmp(*at, "--") == 0)
            options_ended = true;
        else if (!options_ended && **at == '-')
            status = parse_option(j, c, &at);
        else if (j->model_path && (j->second_path || !c->takes_two_models))
            status = misuse(c, "expected %s, but got '%s' too",
                            c->takes_two_models ? "two models" : "one model", *at);
        else
            *(j->model_path ? &j->second_path : &j->model_path) = *at;
        if (status >= 0)
            return status;
    }
    const char *fault = !j->model_path && !j->given[OPT_LIST] ? "expected a model"
                        : c->check                            ? c->check(j)
                                                              : NULL;
    return fault ? misuse(c, "%s", fault) : -1;
}

int number_option(const job *j, option_id id, int fallback) {
    return j->given[id] ? (int)strtol(j->given[id], NULL, 10) : fallback;
}
