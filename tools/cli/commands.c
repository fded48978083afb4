/* The commands, the options that they share, and their help. */
#include "cli.h"

const command *const commands[] = {
    &quantize_command,
    &calibrate_command,
    &compare_command,
    &run_command,
    &bench_command,
    &info_command,
    &plan_command,
    &emit_command,
    &dump_command,
    &opt_command,
    &diff_command,
    &target_command,
    NULL,
};

const option scheduler_options[] = {
    {"scheduler", SCALAR, "NAME", "what orders the steps to save memory", "best",
     "best, post-order, clustering, look-ahead, shortest-path"},
    {"look-ahead-depth", SCALAR, "N", "steps that look-ahead tries", "3", WHOLE(1, 16)},
    {"look-ahead-limit", SCALAR, "N", "orders that it tries for each choice", "256",
     WHOLE(1, 1000000)},
    {0},
};

const option machine_options[] = {
    {"isa", SCALAR, "NAME", "instruction set", "auto", ISA_CHOICES},
    {"threads", SCALAR, "N", "default: the cores that the process may use", WHOLE(1, 1024)},
    {0},
};

const option json_options[] = {
    {"json", SWITCH, NULL, "print one JSON object"},
    {0},
};

static const option log_options[] = {
    {"log-level", SCALAR, "LEVEL", "what goes to standard error", "warning",
     "error, warning, info, debug"},
    {0},
};

/* Counts `index` down by the rows that it passes. */
static const option *row_in(const option *const *groups, int *index) {
    for (; *groups; groups++)
        for (const option *row = *groups; row->name; row++)
            if ((*index)-- == 0)
                return row;
    return NULL;
}

const option *option_at(const command *c, int index) {
    static const option *const common[] = {model_options, output_options, log_options,
                                           config_options, NULL};
    const option *own = row_in(c->options, &index);
    return own ? own : row_in(common, &index);
}

int option_count(const command *c) {
    int count = 0;
    while (option_at(c, count))
        count++;
    return count;
}

const option *find_option(const command *c, const char *name) {
    const option *row = NULL;
    for (int i = 0; (row = option_at(c, i)) && strcmp(row->name, name) != 0;)
        i++;
    return row;
}

bool is_option_name(const char *name) {
    for (const command *const *c = commands; *c; c++)
        if (find_option(*c, name))
            return true;
    return false;
}

void print_usage(FILE *stream) {
    fputs("usage: fxq COMMAND MODEL [options]\n\n", stream);
    for (const command *const *c = commands; *c; c++)
        fprintf(stream, "  %-11s%s\n", (*c)->name, (*c)->summary);
    fputs("\nMODEL is an ONNX model, a .pt2 archive, a .fxq file, or a text or XML dump.\n"
          "`fxq COMMAND --help` lists a command's options, and `fxq --version` gives the version.\n"
          "`fxq --man-page` and `fxq --bash-completion` print those files.\n",
          stream);
}

const char *short_flag(const option *row) {
    return strcmp(row->name, "output") == 0 ? "-o" : NULL;
}

void describe_option(const option *row, void (*write)(const char *string)) {
    write(row->help);
    if (row->choices)
        write(": "), write(row->choices);
    if (row->fallback)
        write(" (default "), write(row->fallback), write(")");
    if (row->kind >= REPEATED)
        write("; repeatable");
}

static void write_plainly(const char *string) {
    fputs(string, stdout);
}

void print_help(const command *c) {
    enum { HELP_COLUMN = 28 };
    printf("usage: fxq %s %s\n\n%s.\n\n", c->name, c->usage, c->summary);
    const option *row = NULL;
    for (int i = 0; (row = option_at(c, i)); i++) {
        int width = short_flag(row) ? printf("  %s, ", short_flag(row)) : printf("  ");
        width += printf("--%s %s", row->name, row->placeholder ? row->placeholder : "");
        if (width >= HELP_COLUMN)
            putchar('\n');
        printf("%*s", width >= HELP_COLUMN ? HELP_COLUMN : HELP_COLUMN - width, "");
        describe_option(row, write_plainly);
        putchar('\n');
    }
    puts("\n--no-NAME turns a switch off, and gives any other option its default.");
}
