/* Interpreting a model takes seconds, and a pass may make hundreds of rewrites, so the outputs are
 * checked once for each pass. When a pass has changed them, the pipeline is replayed on fresh
 * clones to bisect that pass's *moments*: the points just before and just after each use of a rule.
 *
 * If the first bad moment follows a rule, a last replay fails in that rule's hook, and the library
 * puts the pass, the rule and the node before the message. Otherwise the change was made by plain C
 * code, and the first node whose value differs is named. */
#include "check_each.h"

#include <math.h>

static bool is_float(fxq_dtype dtype) {
    return dtype == FXQ_F32 || dtype == FXQ_F64 || dtype == FXQ_F16 || dtype == FXQ_BF16;
}

/* In dB, or NaN if they cannot be compared. */
static double agreement(const fxq_tensor *old, const fxq_tensor *now) {
    return old->dtype == now->dtype ? fxq_sqnr_db(old, now) : NAN;
}

static bool agree(const job *j, const fxq_tensor *old, const fxq_tensor *now) {
    return agreement(old, now) >= (is_float(old->dtype) ? real_option(j, "tolerance") : INFINITY);
}

static fxq_tensor copy_of(job *j, const fxq_tensor *value) {
    fxq_tensor copy = *value;
    copy.data = allocate(j, fxq_tensor_bytes(value), 1);
    if (copy.data && value->data)
        memcpy(copy.data, value->data, fxq_tensor_bytes(value));
    return copy;
}

/* One interpretation of a graph. */
typedef struct trace {
    job *j;
    fxq_tensor *outputs;
    fxq_tensor *values; /* by node id, below `id_limit`: recorded if empty, or else compared */
    size_t id_limit;
    const fxq_node *first_changed;
} trace;

static void visit(void *user, const fxq_node *node, const fxq_tensor *values, int count) {
    trace *t = user;
    for (int i = 0; fxq_node_get_kind(node) == FXQ_OUTPUT && i < count; i++)
        t->outputs[i] = copy_of(t->j, &values[i]);
    if (fxq_node_get_kind(node) != FXQ_CALL_FUNCTION || fxq_node_id(node) >= t->id_limit ||
        t->first_changed)
        return;
    fxq_tensor *old = &t->values[fxq_node_id(node)];
    if (!old->data)
        *old = copy_of(t->j, values);
    else if (!agree(t->j, old, values))
        t->first_changed = node;
}

static bool run_trace(trace *t, const result_check *c, const fxq_graph *graph) {
    t->outputs = allocate(c->j, (size_t)fxq_graph_output_count(graph), sizeof *t->outputs);
    return fxq_interpret(graph, c->inputs, fxq_graph_input_count(graph), visit, t) == FXQ_OK;
}

static const char *describe_change(const trace *t, const fxq_graph *graph, int output) {
    const fxq_node *n = t->first_changed ? t->first_changed : fxq_graph_output(graph, output);
    const char *from = fxq_node_origin(n);
    return formatted(t->j, "; the change first shows at node %%%s%s", fxq_node_name(n),
                     *from ? formatted(t->j, " from \"%s\"", from) : "");
}

/* Sets an error unless the graph gives the expected outputs. */
static bool keeps_result(trace *t, const result_check *c, const fxq_graph *graph) {
    job *j = c->j;
    for (int i = 0, count = run_trace(t, c, graph) ? fxq_graph_output_count(graph) : 0;
         i < count && ok(j); i++) {
        if (agree(j, &c->expected[i], &t->outputs[i]))
            continue;
        double db = agreement(&c->expected[i], &t->outputs[i]);
        fail(j, "it changes the result: output '%s' %s%s", fxq_graph_output_name(graph, i),
             isnan(db) ? "has another type, or other infinities or NaNs"
                       : formatted(j, "agrees only to %.1f dB with what it was", db),
             t->values ? describe_change(t, graph, i) : "");
    }
    return ok(j);
}

result_check check_each_start(job *j) {
    result_check c = {j, first_inputs(j, given(j, "input"), FXQ_DATA_CALLS)};
    trace t = {j};
    run_trace(&t, &c, j->model);
    c.expected = t.outputs;
    return c;
}

void check_each_pass(result_check *c, const fxq_pass_event *event) {
    if (!event->changed || !ok(c->j))
        return;
    trace t = {c->j};
    c->culprit = event->index;
    c->has_culprit = !keeps_result(&t, c, event->graph);
    c->expected = c->has_culprit ? c->expected : t.outputs;
}

/* A run of the pipeline that ends within the culprit pass, always by setting an error. */
typedef struct replay {
    const result_check *check;
    int64_t probe; /* the moment at which to check the outputs, from 1; or one of those below */
    int64_t moments;
    bool in_culprit, follows_rule;
    bool found_nothing; /* the error only stops the run */
    trace trace;
} replay;

enum { COUNT_MOMENTS = -1, COMPARE_NODES = -2 };

static void stop(replay *r) {
    r->found_nothing = ok(r->check->j);
    fail(r->check->j, "it changes the result, but not when it is run again");
}

static void before_pass(void *user, const fxq_pass_event *event) {
    replay *r = user;
    r->in_culprit = !event->is_pipeline && event->index == r->check->culprit;
    if (!r->in_culprit || r->probe != COMPARE_NODES)
        return;
    r->trace.id_limit = fxq_graph_id_limit(event->graph);
    r->trace.values = allocate(r->trace.j, r->trace.id_limit, sizeof *r->trace.values);
    run_trace(&r->trace, r->check, event->graph);
}

static void after_pass(void *user, const fxq_pass_event *event) {
    replay *r = user;
    if (r->in_culprit && r->probe == COMPARE_NODES)
        keeps_result(&r->trace, r->check, event->graph);
    if (r->in_culprit)
        stop(r);
}

static void at_moment(void *user, const fxq_rule_event *event) {
    replay *r = user;
    if (!r->in_culprit || ++r->moments != r->probe)
        return;
    r->follows_rule = event->value != NULL;
    keeps_result(&r->trace, r->check, event->graph);
    stop(r);
}

/* False after an error that is not the graph's fault, and so must not be cleared. */
static bool run_replay(replay *r, const result_check *c, const char *pipeline, int64_t probe) {
    fxq_context *ctx = c->j->ctx;
    if (fxq_error_status(ctx) == FXQ_ERROR_MEMORY || fxq_error_status(ctx) == FXQ_ERROR_CANCELLED)
        return false;
    fxq_error_clear(ctx);
    *r = (replay){c, probe, .trace = {c->j}};
    fxq_graph *graph = fxq_graph_clone(c->j->model);
    fxq_run_passes(graph, pipeline,
                   &(fxq_pass_options){sizeof(fxq_pass_options), false, r, before_pass, after_pass,
                                       at_moment, at_moment});
    fxq_graph_free(graph);
    return true;
}

void check_each_explain(const result_check *c, const char *pipeline) {
    replay r;
    if (!c->has_culprit || !run_replay(&r, c, pipeline, COUNT_MOMENTS))
        return;
    int64_t good = 0;
    int64_t bad = r.moments + 1;
    bool follows_rule = false;
    while (bad - good > 1 && run_replay(&r, c, pipeline, (good + bad) / 2)) {
        *(r.found_nothing ? &good : &bad) = r.probe;
        follows_rule = r.found_nothing ? follows_rule : r.follows_rule;
    }
    run_replay(&r, c, pipeline, follows_rule ? bad : COMPARE_NODES);
}
