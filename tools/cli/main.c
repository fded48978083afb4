#include "quantizer.h"

#include <errno.h>
#include <signal.h>

static void print_warning(void *user, const char *message) {
    note(user, LOG_WARNING, "%s", message);
}

static void release(job *j) {
    json_decref(j->report);
    json_decref(j->options.places);
    free(j->options.at);
    fxq_config_free(j->config);
    if (j->calls)
        fxq_stream_free(j->data);
    fxq_data_free(j->calls ? j->calls : j->data);
    fxq_graph_free(j->model);
    fxq_context_free(j->ctx);
    while (j->block_count)
        free(j->blocks[--j->block_count]);
    free(j->blocks);
}

static int run_job(const command *c, int argc, char **argv) {
    job j = {.command = c,
             .options.places = json_object(),
             .log.level = LOG_WARNING,
             .report = json_object()};
    j.ctx = fxq_context_new(&(fxq_context_options){sizeof(fxq_context_options), &j,
                                                   .warn = print_warning, .progress = show_progress,
                                                   .use_file = guard_file});
    if (ok(&j) && gather_options(&j, argc, argv)) {
        plan_outputs(&j);
        register_backend(&j);
        if (ok(&j))
            c->run(&j);
        remove_unused_folder();
        erase_progress(&j);
        if (ok(&j) && given(&j, "json"))
            print_report(&j);
    }
    fflush(stdout);
    check_stdout(&j);
    int status = ok(&j) ? EXIT_SUCCESS : j.misused ? EXIT_USAGE : EXIT_FAILURE;
    if (!ok(&j))
        note(&j, LOG_ERROR, "%s", fxq_error_message(j.ctx));
    if (status == EXIT_USAGE && !given(&j, "config"))
        fprintf(stderr, "usage: fxq %s %s\n", c->name, c->usage);
    release(&j);
    return status;
}

static void print_version(void) {
    printf("fxq %s\n", fxq_version());
}

static void print_commands(void) {
    print_usage(stdout);
}

static int print_document(void (*print)(void)) {
    print();
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SUCCESS;
    fprintf(stderr, "fxq: error: cannot write to standard output: %s\n", strerror(errno));
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    /* With these ignored, a write past a size limit or to a closed pipe fails with an error. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    adopt_settings();
    const char *word = argc > 1 ? argv[1] : "";
    if (strcmp(word, "--version") == 0)
        return print_document(print_version);
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        return print_document(print_commands);
    if (strcmp(word, "--man-page") == 0)
        return print_document(print_man_page);
    if (strcmp(word, "--bash-completion") == 0)
        return print_document(print_bash_completion);
    for (const command *const *c = commands; *c; c++)
        if (strcmp(word, (*c)->name) == 0)
            return run_job(*c, argc - 1, argv + 1);
    if (argc > 1)
        fprintf(stderr, "fxq: error: there is no command '%s'\n", word);
    print_usage(stderr);
    return EXIT_USAGE;
}
