#include "cli.h"

#include <errno.h>
#include <signal.h>

static const command *const commands[] = {
    &quantize_command, &run_command, &bench_command, &info_command,
    &dump_command,     &opt_command, &diff_command,
};

static void print_usage(FILE *stream) {
    fputs("usage: fxq COMMAND MODEL [options]\n\n", stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    fputs(
        "\nMODEL is an ONNX model, a .fxq file, or a text or XML dump.\n"
        "`fxq COMMAND --help` lists a command's options, and `fxq --version` gives the version.\n",
        stream);
}

static void print_warning(void *user, const char *message) {
    (void)user;
    print_message("warning", message);
}

static int run_job(job *j, const command *c) {
    j->ctx =
        fxq_context_new(&(fxq_context_options){sizeof(fxq_context_options), .warn = print_warning});
    j->report = json_object();
    if (ok(j))
        c->run(j);
    if (ok(j) && j->given[OPT_JSON]) {
        json_dumpf(j->report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
        putchar('\n');
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        fail(j, "cannot write to standard output: %s", strerror(errno));
    int status = ok(j) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (!ok(j))
        print_message("error", fxq_error_message(j->ctx));
    json_decref(j->report);
    fxq_data_free(j->data);
    fxq_graph_free(j->model);
    fxq_context_free(j->ctx);
    while (j->block_count)
        free(j->blocks[--j->block_count]);
    free(j->blocks);
    return status;
}

int main(int argc, char **argv) {
    /* A file size limit then fails the write, which can clean up after itself. */
    signal(SIGXFSZ, SIG_IGN);
    const char *word = argc > 1 ? argv[1] : "";
    if (strcmp(word, "--version") == 0) {
        printf("fxq %s\n", fxq_version());
        return EXIT_SUCCESS;
    }
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(word, commands[i]->name) != 0)
            continue;
        job j = {0};
        int status = parse_arguments(&j, commands[i], argv + 2);
        return status >= 0 ? status : run_job(&j, commands[i]);
    }
    if (argc > 1)
        fprintf(stderr, "fxq: error: there is no command '%s'\n", word);
    print_usage(stderr);
    return EXIT_USAGE;
}
