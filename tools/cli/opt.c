/* Every debugging option here is a hook of the public pass manager. */
#include "cli.h"

#include <errno.h>
#include <math.h>
#include <sys/stat.h>

enum { DEFAULT_TOLERANCE_DB = 90, PATH_BYTES = 4096 };

#define RULES_PASS "rules"

typedef struct watcher {
    job *j;
    fxq_rules *rules;
    double started_ms, total_ms;
    bool printed, ran_rules;
    const fxq_tensor *inputs;
    fxq_tensor *results; /* of the graph before the current pass */
    int result_count;
} watcher;

static const char *check(const job *j) {
    if (!j->given[OPT_PASSES] && !j->given[OPT_RULES] && !j->given[OPT_LIST])
        return "expected --passes, --rules or --list";
    if (!j->given[OPT_CHECK_EACH] != !j->given[OPT_INPUT])
        return "--check-each and --input go together";
    return j->given[OPT_TOLERANCE] && !j->given[OPT_CHECK_EACH] ? "--tolerance needs --check-each"
                                                                : check_graph_output(j, false);
}

static void run_rules(void *user, fxq_graph *graph, const fxq_pass_args *args) {
    (void)args;
    watcher *w = user;
    if (fxq_rewrite(graph, w->rules) == 0 && ok(w->j) && !w->ran_rules)
        print_message("warning", "no rule fired");
    w->ran_rules = true;
}

static void compare_result(const watcher *w, const fxq_tensor *old, const fxq_tensor *now,
                           const char *name) {
    bool exact = old->dtype != FXQ_F32 && old->dtype != FXQ_F64 && old->dtype != FXQ_F16;
    double agreement = old->dtype == now->dtype ? fxq_sqnr_db(old, now) : NAN;
    if (isnan(agreement))
        fail(w->j,
             "it changes the result: output '%s' has another type, or other infinities or NaNs",
             name);
    else if (agreement <
             (exact ? INFINITY : (double)number_option(w->j, OPT_TOLERANCE, DEFAULT_TOLERANCE_DB)))
        fail(w->j, "it changes the result: output '%s' agrees only to %.1f dB with what it was",
             name, agreement);
}

static void take_results(void *user, const fxq_node *node, const fxq_tensor *values, int count) {
    watcher *w = user;
    if (fxq_node_get_kind(node) != FXQ_OUTPUT)
        return;
    fxq_tensor *copies = allocate(w->j, (size_t)count, sizeof *copies);
    for (int i = 0; copies && i < count; i++) {
        copies[i] = values[i];
        copies[i].data = allocate(w->j, fxq_tensor_bytes(&values[i]), 1);
        if (copies[i].data)
            memcpy(copies[i].data, values[i].data, fxq_tensor_bytes(&values[i]));
    }
    w->results = copies;
    w->result_count = count;
}

static void check_results(watcher *w) {
    const fxq_graph *g = w->j->model;
    const fxq_tensor *old = w->results;
    fxq_interpret(g, w->inputs, fxq_graph_input_count(g), take_results, w);
    for (int i = 0; old && ok(w->j) && i < w->result_count; i++)
        compare_result(w, &old[i], &w->results[i], fxq_graph_output_name(g, i));
}

static void dump_numbered(job *j, int number, const char *name) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/%03d-%s.fxir", j->given[OPT_DUMP_DIR], number, name);
    if (mkdir(j->given[OPT_DUMP_DIR], 0777) != 0 && errno != EEXIST)
        fail(j, "%s: cannot make the folder: %s", j->given[OPT_DUMP_DIR], strerror(errno));
    save_graph(j, j->model, path, j->given[OPT_WEIGHTS]);
}

static void before_pass(void *user, const fxq_pass_event *event) {
    (void)event;
    ((watcher *)user)->started_ms = now_ms();
}

static void print_graph(watcher *w, const char *after) {
    char *text = fxq_graph_text(w->j->model, w->j->given[OPT_WEIGHTS] ? FXQ_DUMP_WEIGHTS : 0);
    if (text)
        fprintf(stderr, "# after %s\n%s", after, text);
    fxq_text_free(w->j->ctx, text);
    w->printed = true;
}

static void after_pass(void *user, const fxq_pass_event *event) {
    watcher *w = user;
    job *j = w->j;
    double ms = now_ms() - w->started_ms;
    const char *wanted = j->given[OPT_PRINT_AFTER];
    w->total_ms += event->is_pipeline ? 0 : ms;
    if (wanted &&
        (strcmp(wanted, event->name) == 0 || (strcmp(wanted, "all") == 0 && !event->is_pipeline)))
        print_graph(w, event->name);
    if (event->is_pipeline)
        return;
    if (j->given[OPT_TIME_PASSES])
        fprintf(stderr, "%10.3f ms  %s%s\n", ms, event->name, event->changed ? "" : " (no change)");
    if (j->given[OPT_DUMP_DIR])
        dump_numbered(j, event->index + 1, event->name);
    if (j->given[OPT_CHECK_EACH] && event->changed)
        check_results(w);
}

static const char *pipeline_of(job *j) {
    const char *passes = j->given[OPT_PASSES];
    if (!passes || !j->given[OPT_RULES] || strstr(passes, RULES_PASS))
        return passes ? passes : RULES_PASS;
    size_t size = strlen(passes) + sizeof RULES_PASS ",";
    char *both = allocate(j, size, 1);
    if (both)
        snprintf(both, size, RULES_PASS ",%s", passes);
    return both ? both : "";
}

static void run_pipeline(watcher *w) {
    job *j = w->j;
    if (j->given[OPT_CHECK_EACH]) {
        w->inputs = first_inputs(j, j->given[OPT_INPUT], FXQ_DATA_CALLS);
        check_results(w);
    }
    if (j->given[OPT_DUMP_DIR] && ok(j))
        dump_numbered(j, 0, "input");
    bool was_ok = ok(j);
    fxq_run_passes(j->model, pipeline_of(j),
                   &(fxq_pass_options){sizeof(fxq_pass_options), j->given[OPT_VERIFY_EACH], w,
                                       before_pass, after_pass});
    blame_file(j, was_ok, j->model_path);
    if (ok(j) && j->given[OPT_TIME_PASSES])
        fprintf(stderr, "%10.3f ms  in all\n", w->total_ms);
    if (ok(j) && j->given[OPT_PRINT_AFTER] && !w->printed)
        print_message("warning", "the pass that --print-after names did not run");
    save_graph(j, j->model, j->given[OPT_OUTPUT], j->given[OPT_WEIGHTS]);
}

static void run(job *j) {
    watcher w = {j, fxq_rules_new(j->ctx)};
    if (j->given[OPT_RULES]) {
        fxq_rules_load(w.rules, j->given[OPT_RULES]);
        fxq_register_pass(j->ctx, &(fxq_pass_def){sizeof(fxq_pass_def), RULES_PASS,
                                                  "the rules of --rules", run_rules, .user = &w});
    }
    for (int i = 0; j->given[OPT_LIST] && fxq_pass_name(j->ctx, i); i++)
        printf("%-18s%s\n", fxq_pass_name(j->ctx, i), fxq_pass_summary(j->ctx, i));
    if (!j->given[OPT_LIST] && load_model(j))
        run_pipeline(&w);
    fxq_rules_free(w.rules);
}

const command opt_command = {
    "opt",
    "MODEL [--passes A,B,...] [--rules FILE] [-o OUT] | --list",
    "Run passes and rules, and write the result as dump does",
    {OPT_PASSES, OPT_RULES, OPT_LIST, OPT_VERIFY_EACH, OPT_TIME_PASSES, OPT_PRINT_AFTER,
     OPT_DUMP_DIR, OPT_CHECK_EACH, OPT_INPUT, OPT_TOLERANCE, DUMP_OPTIONS},
    check,
    run,
};
