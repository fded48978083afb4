/* Recording test vectors. Each result is copied when its step ends, since a later step may write
 * over it, and the steps that read it share that copy. */
#include "base/os/float_mode.h"
#include "exec/session.h"
#include "lower/backend.h"

#include <fxq/vectors.h>

typedef struct recording {
    fxq_vectors shown;
    arena arena;
    fxq_program *program;
    fxq_session *session;
    const fxq_tensor **latest; /* by node id: the copies of its results, once it has some */
    VEC(const fxq_vector_step *) steps;
} recording;

typedef VEC(const fxq_vector *) vector_list;

static void keep_values(recording *r, const fxq_node *n) {
    const int count = node_result_count(n);
    fxq_tensor *copies =
        arena_copy(&r->arena, bound(&r->session->binding, n), (size_t)count * sizeof *copies);
    for (int i = 0; copies && i < count; i++) {
        const size_t bytes = tensor_bytes(&copies[i]);
        copies[i].data = bytes ? arena_copy(&r->arena, copies[i].data, bytes) : copies;
    }
    r->latest[n->id] = copies;
}

/* NULL for a value that this run has not made, as in a branch that was not taken. */
static const fxq_tensor *value_of(recording *r, const fxq_node *n) {
    if (n->op == &op_getitem) {
        const fxq_tensor *tuple = r->latest[arg(n, 0)->id];
        return tuple ? tuple + ((const getitem_attrs *)n->attrs)->index : NULL;
    }
    if (n->kind == FXQ_PLACEHOLDER && !r->latest[n->id])
        keep_values(r, n);
    return n->kind == FXQ_GET_ATTR ? n->results : r->latest[n->id];
}

static void add_vector(recording *r, vector_list *list, const char *name, const fxq_node *n,
                       const fxq_tensor *value) {
    const fxq_vector v = {sizeof v, name, n, value ? *value : (fxq_tensor){0}};
    if (value)
        (void)VEC_PUSH(&r->arena, list, arena_copy(&r->arena, &v, sizeof v));
}

static void add_results(recording *r, vector_list *list, const char *name, const fxq_node *n) {
    keep_values(r, n);
    for (int i = 0; r->latest[n->id] && i < node_result_count(n); i++)
        add_vector(r, list, is_tuple(n) ? arena_format(&r->arena, "%s%d", name, i) : name, n,
                   r->latest[n->id] + i);
}

static void list_call(recording *r, const fxq_node *n, vector_list *inputs, vector_list *outputs) {
    for (int i = 0; i < n->arg_count; i++) {
        const char *name =
            has_trait(n, OP_VARIADIC) ? arena_format(&r->arena, "x%d", i) : n->op->params[i].name;
        if (arg(n, i))
            add_vector(r, inputs, name, arg(n, i), value_of(r, arg(n, i)));
    }
    add_results(r, outputs, "result", n);
}

static bool is_listed(const vector_list *list, const fxq_node *n) {
    for (size_t i = 0; i < list->count; i++)
        if (list->at[i] && list->at[i]->node == n)
            return true;
    return false;
}

/* A region's nodes are consecutive. */
static void list_region(recording *r, const fxq_node *member, vector_list *inputs,
                        vector_list *outputs) {
    const int *regions = r->program->delegate.regions;
    const int region = regions[member->id];
    const fxq_node *n = member;
    while (n->previous && regions[n->previous->id] == region)
        n = n->previous;
    for (; regions[n->id] == region; n = n->next) {
        if (n->op == &op_getitem || !n->op || r->session->binding.skipped[n->id])
            continue;
        for (int i = 0; i < n->arg_count; i++) {
            const fxq_node *x = arg(n, i);
            if (x && (!x->op || regions[x->id] != region) && !is_listed(inputs, x))
                add_vector(r, inputs, x->name, x, value_of(r, x));
        }
        if (leaves_region(regions, n))
            add_results(r, outputs, n->name, n);
    }
}

static void record_step(void *user, const fxq_step *done) {
    recording *r = user;
    vector_list inputs = {0};
    vector_list outputs = {0};
    const bool is_region = r->program->steps.at[done->index].region != NO_REGION;
    (is_region ? list_region : list_call)(r, done->node, &inputs, &outputs);
    const fxq_vector_step shown = {sizeof shown,       done->node, done->kernel, (int)inputs.count,
                                   (int)outputs.count, inputs.at,  outputs.at};
    (void)VEC_PUSH(&r->arena, &r->steps, arena_copy(&r->arena, &shown, sizeof shown));
}

fxq_vectors *fxq_vectors_new(const fxq_graph *graph, const fxq_compile_options *options,
                             const fxq_tensor *inputs, int input_count) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(graph);
    recording *r = failed(ctx) ? NULL : mem_zeroed(ctx, 1, sizeof *r);
    if (!r)
        return NULL;
    r->arena.ctx = ctx;
    r->program = compile_keeping_constants(fxq_graph_clone(graph), options);
    if (r->program) {
        r->latest = ARENA_NEW(&r->arena, const fxq_tensor *, r->program->graph->id_count);
        r->session =
            fxq_session_new(ctx, r->program,
                            &(fxq_session_options){sizeof(fxq_session_options), 1, r, record_step});
        fxq_run(r->session, inputs, input_count);
        fxq_session_free(r->session);
    }
    r->shown = (fxq_vectors){sizeof r->shown, (int64_t)r->steps.count, r->steps.at};
    if (!failed(ctx))
        return &r->shown;
    fxq_vectors_free(&r->shown);
    return NULL;
}

void fxq_vectors_free(fxq_vectors *shown) {
    recording *r = (recording *)shown;
    if (!r)
        return;
    fxq_program_free(r->program);
    arena_free(&r->arena);
    mem_free(r->arena.ctx, r);
}
