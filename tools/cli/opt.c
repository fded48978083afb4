/* `fxq opt`. Its debugging options are hooks of the public pass manager. */
#include "check_each.h"

#include <ctype.h>

enum { PATH_BYTES = 4096 };

#define RULES_PASS "rules"

static const option options[] = {
    {"passes", REPEATED, "A,B,...",
     "a pipeline, as in 'simplify,prepare(dynamic),repeat(cse,fold)'"},
    {"rules", SCALAR, "FILE", "rewrite rules: the pass `rules`, run first unless --passes has it",
     .is_read = true},
    {"list", SWITCH, NULL, "list the passes"},
    {"verify-each", SWITCH, NULL, "verify the graph after every pass"},
    {"time-passes", SWITCH, NULL, "print each pass's time to standard error"},
    {"print-after", SCALAR, "PASS",
     "print the graph to standard error after that pass, or after `all`"},
    {"dump-dir", SCALAR, "DIR", "write a numbered text dump there after each pass",
     .writes = dump_folder},
    {"check-each", SWITCH, NULL,
     "name the first pass, rule and node that change the result on --input"},
    {"tolerance", SCALAR, "DB", "the agreement that --check-each asks of floats", "90",
     REAL(0, 999)},
    {0},
};

typedef struct watcher {
    job *j;
    fxq_rules *rules;
    double started_ms, total_ms;
    bool printed, ran_rules;
    result_check check;
} watcher;

static const char *check(const job *j) {
    if (!given(j, "passes") && !given(j, "rules") && !given(j, "list"))
        return "expected --passes, --rules or --list";
    if (given(j, "check-each") ? !given(j, "input") : given_as_flag(j, "input"))
        return "--check-each and --input go together";
    return given_as_flag(j, "tolerance") && !given(j, "check-each")
               ? "--tolerance needs --check-each"
               : check_graph_output(j, false);
}

static void run_rules(void *user, fxq_graph *graph, const fxq_pass_args *args) {
    (void)args;
    watcher *w = user;
    if (fxq_rewrite(graph, w->rules) == 0 && ok(w->j) && !w->ran_rules)
        note(w->j, LOG_WARNING, "no rule fired");
    w->ran_rules = true;
}

static void dump_numbered(job *j, const fxq_graph *graph, int number, const char *name) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/%03d-%s.fxir", given(j, "dump-dir"), number, name);
    save_graph(j, graph, path, given(j, "weights"));
}

static void before_pass(void *user, const fxq_pass_event *event) {
    (void)event;
    ((watcher *)user)->started_ms = now_ms();
}

static void print_graph(watcher *w, const fxq_pass_event *event) {
    char *text = fxq_graph_text(event->graph, given(w->j, "weights") ? FXQ_DUMP_WEIGHTS : 0);
    if (text)
        fprintf(stderr, "# after %s\n%s", event->name, text);
    fxq_text_free(w->j->ctx, text);
    w->printed = true;
}

static void after_pass(void *user, const fxq_pass_event *event) {
    watcher *w = user;
    job *j = w->j;
    double ms = now_ms() - w->started_ms;
    const char *wanted = given(j, "print-after");
    w->total_ms += event->is_pipeline ? 0 : ms;
    if (wanted &&
        (strcmp(wanted, event->name) == 0 || (strcmp(wanted, "all") == 0 && !event->is_pipeline)))
        print_graph(w, event);
    if (event->is_pipeline)
        return;
    if (given(j, "time-passes"))
        fprintf(stderr, "%10.3f ms  %s%s\n", ms, event->name, event->changed ? "" : " (no change)");
    if (given(j, "dump-dir"))
        dump_numbered(j, event->graph, event->index + 1, event->name);
    if (given(j, "check-each"))
        check_each_pass(&w->check, event);
}

/* Whether the name is a whole item of the pipeline, and not in an option's value. */
static bool lists_pass(const char *pipeline, const char *name) {
    bool is_quoted = false;
    char before = ',';
    for (const char *at = pipeline; *at; at++) {
        if (!is_quoted && (before == ',' || before == '(') && starts_with(at, name) &&
            strchr(",() \t\n", at[strlen(name)]))
            return true;
        is_quoted ^= *at == '"' && before != '\\';
        if (!isspace((unsigned char)*at))
            before = *at;
    }
    return false;
}

static const char *pipeline_of(job *j) {
    int count = 0;
    const fxq_setting *parts = option_settings(j, "passes", &count);
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += strlen(parts[i].value) + 1;
    char *passes = count ? allocate(j, size, 1) : NULL;
    if (!passes)
        return RULES_PASS;
    char *end = passes;
    for (int i = 0; i < count; i++)
        end = stpcpy(stpcpy(end, i ? "," : ""), parts[i].value);
    return given(j, "rules") && !lists_pass(passes, RULES_PASS)
               ? formatted(j, RULES_PASS ",%s", passes)
               : passes;
}

/* The library reads no YAML of its own accord. */
static void load_targets(job *j, const char *pipeline) {
    for (const char *at = pipeline; (at = strstr(at, "target"));) {
        at += strlen("target");
        at += strspn(at, " ");
        if (*at != '=')
            continue;
        at += 1 + strspn(at + 1, " ");
        bool is_quoted = *at == '"';
        at += is_quoted;
        fxq_target_load(j->ctx,
                        formatted(j, "%.*s", (int)strcspn(at, is_quoted ? "\"" : ",) \t\n"), at));
    }
}

static void run_pipeline(watcher *w) {
    job *j = w->j;
    const char *pipeline = pipeline_of(j);
    load_targets(j, pipeline);
    fxq_graph *copy = NULL;
    if (given(j, "check-each")) {
        w->check = check_each_start(j);
        copy = fxq_graph_clone(j->model);
    }
    fxq_graph *graph = copy ? copy : j->model;
    if (given(j, "dump-dir") && ok(j))
        dump_numbered(j, graph, 0, "input");
    bool was_ok = ok(j);
    fxq_run_passes(graph, pipeline,
                   &(fxq_pass_options){sizeof(fxq_pass_options), given(j, "verify-each"), w,
                                       before_pass, after_pass});
    check_each_explain(&w->check, pipeline);
    blame_file(j, was_ok, j->model_path);
    if (ok(j) && given(j, "time-passes"))
        fprintf(stderr, "%10.3f ms  in all\n", w->total_ms);
    if (ok(j) && given(j, "print-after") && !w->printed)
        note(j, LOG_WARNING, "the pass that --print-after names did not run");
    save_graph(j, graph, given(j, "output"), given(j, "weights"));
    fxq_graph_free(copy);
}

static void run(job *j) {
    watcher w = {j, fxq_rules_new(j->ctx)};
    if (given(j, "rules")) {
        fxq_rules_load(w.rules, given(j, "rules"));
        fxq_register_pass(j->ctx, &(fxq_pass_def){sizeof(fxq_pass_def), RULES_PASS,
                                                  "the rules of --rules", run_rules, .user = &w});
    }
    for (int i = 0; given(j, "list") && fxq_pass_name(j->ctx, i); i++)
        printf("%-18s%s\n", fxq_pass_name(j->ctx, i), fxq_pass_summary(j->ctx, i));
    if (!given(j, "list") && load_model(j))
        run_pipeline(&w);
    fxq_rules_free(w.rules);
}

const command opt_command = {
    "opt",
    "MODEL [--passes A,B,...] [--rules FILE] [-o OUT] | --list",
    "Run passes and rules, and write the result as dump does",
    {options, input_options, dump_options, drawing_options, data_options},
    check,
    run,
};
