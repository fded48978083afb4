/* fxq(1), in roff. */
#include "cli.h"

static void write_escaped(const char *string) {
    for (const char *c = string; *c; c++) {
        /* Left alone, these would be typeset as hyphens and curved quotes, which do not paste. */
        const char *escape = *c == '-'    ? "\\-"
                             : *c == '\'' ? "\\(aq"
                             : *c == '`'  ? "\\(ga"
                             : *c == '\\' ? "\\e"
                                          : NULL;
        if (escape)
            fputs(escape, stdout);
        else
            putchar(*c);
    }
}

static void write_between(const char *before, const char *string, const char *after) {
    fputs(before, stdout);
    write_escaped(string);
    fputs(after, stdout);
}

static bool every_command_has(const option *row) {
    for (const command *const *c = commands; *c; c++)
        if (find_option(*c, row->name) != row)
            return false;
    return true;
}

static void print_options(const command *c, bool common) {
    const option *row = NULL;
    for (int i = 0; (row = option_at(c, i)); i++) {
        if (every_command_has(row) != common)
            continue;
        puts(".TP");
        if (short_flag(row))
            write_between("\\fB", short_flag(row), "\\fR, ");
        write_between("\\fB\\-\\-", row->name, "\\fR");
        if (row->placeholder)
            write_between(" \\fI", row->placeholder, "\\fR");
        fputs("\n\\&", stdout);
        describe_option(row, write_escaped);
        putchar('\n');
    }
}

void print_man_page(void) {
    printf(".TH FXQ 1 \"\" \"fxq %s\" \"User Commands\"\n.nh\n.ad l\n", fxq_version());
    puts(".SH NAME\nfxq \\- quantize, run and inspect neural networks\n.SH SYNOPSIS");
    for (const command *const *c = commands; *c; c++) {
        write_between("\\fBfxq ", (*c)->name, "\\fR ");
        write_between("", (*c)->usage, "\n.br\n");
    }
    puts("\\fBfxq\\fR \\-\\-help | \\-\\-version | \\-\\-man\\-page | \\-\\-bash\\-completion\n"
         ".SH DESCRIPTION\n"
         "fxq turns a float model into an int8 or 4\\-bit model, and runs it on a CPU or writes it "
         "as "
         "ONNX.\n"
         "A model is an ONNX file, a .pt2 archive, a .fxq file, or a text or XML dump.\n"
         ".PP\n"
         "\\fB\\-\\-no\\-\\fINAME\\fR turns a switch off, and gives any other option its default.\n"
         ".PP\n"
         "With \\fB\\-\\-state\\fR, a decoder's cache or a stream's recurrent values stay in the "
         "session from call to call, and the data need not hold them.\n"
         ".SH COMMANDS");
    for (const command *const *c = commands; *c; c++) {
        write_between(".SS fxq ", (*c)->name, "\n");
        write_between("", (*c)->summary, ".\n");
        print_options(*c, false);
    }
    puts(".SH OPTIONS OF EVERY COMMAND");
    print_options(commands[0], true);
    puts(".SH ENVIRONMENT\n"
         "Each option is also a variable: \\fB\\-\\-log\\-level\\fR is \\fBFXQ_LOG_LEVEL\\fR.\n"
         "A flag overrides a variable, and both override the file of \\fB\\-\\-config\\fR.\n"
         ".SH EXIT STATUS\n"
         "0 means done, 1 that the job failed, and 2 that the command line or an option's value "
         "is wrong.");
}
