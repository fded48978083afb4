/* From a graph to a program: the backend's passes, the order of the steps, regions, and kernels. */
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "exec/schedule.h"
#include "ir/formats/print.h"
#include "ir/loops.h"
#include "lower/backend.h"
#include "lower/backends/backends.h"
#include "ops/layer.h"

/* A result must not point into the caller's input, which may be gone when it is read. */
static void copy_passed_inputs(fxq_graph *g) {
    for (use *u = g->output->args; u < g->output->args + g->output->arg_count; u++) {
        const fxq_node *source = u->value;
        while (has_trait(source, OP_VIEW))
            source = arg(source, 0);
        fxq_node *copy =
            source->kind == FXQ_PLACEHOLDER ? CALL(g, &op_expand, NULL, u->value) : NULL;
        if (copy)
            use_set(u, copy);
    }
}

static void add_passes(text *pipeline, const registered_backend *b) {
    const bool is_cpu = strcmp(b->def.name, "cpu") == 0;
    /* A kernel that the caller has added to cpu may count on the usual layouts. */
    if (is_cpu && b->converters.count == b->builtin_count)
        text_add(pipeline, "simplify, lower(keep_int8), cpu(any_layout)");
    else
        add_backend_passes(pipeline, b);
    /* Other backends have converters for the plain ops, as may the caller for cpu. */
    if (is_cpu) {
        text_add(pipeline, ", merge-moves");
        add_kept_ops(pipeline, b, b->builtin_count);
        text_add(pipeline, ", fuse-elementwise");
        add_kept_ops(pipeline, b, b->builtin_count);
    }
}

/* Rewrites the graph for the backend, and finds its regions. The result borrows the graph. */
static partition *prepare_graph(fxq_graph *g, const registered_backend *b,
                                const fxq_compile_options *options) {
    text pipeline = {.ctx = g->ctx};
    add_passes(&pipeline, b);
    b->run_passes(g, text_string(&pipeline), &(fxq_pass_options){sizeof(fxq_pass_options)});
    text_free(&pipeline);
    if (b->has_callers_code)
        error_prefix(g->ctx, "backend '%s'", b->def.name);
    copy_passed_inputs(g);
    schedule_graph(g, options);
    return partition_new(g, b, options->min_region_size);
}

/* Reads the options into `own`. NULL after an error. */
static const registered_backend *chosen_backend(const fxq_graph *g, fxq_compile_options *own,
                                                const fxq_compile_options *options) {
    if (!g || !options_read(g->ctx, own, sizeof *own, options))
        return NULL;
    return backend_find(g->ctx, own->backend);
}

/* Gives the weights that layers will pack huge pages. Those that a file or another graph keeps in
 * memory get one block. The others are freed as they are packed, so they reserve nothing. */
static void expect_weights(fxq_program *p) {
    size_t all = 0;
    size_t kept = 0;
    for (size_t i = 0; i < p->steps.count; i++) {
        const fxq_node *n = p->steps.at[i].node;
        const fxq_node *w = n->op->layer && n->op->layer->is_lowered ? weight_of(n) : NULL;
        if (p->steps.at[i].region != NO_REGION || !constant_of(w))
            continue;
        all += tensor_bytes(w->results);
        kept += w->constant->owner || w->constant->references > 1 ? tensor_bytes(w->results) : 0;
    }
    if (all >= HUGE_PAGE_BYTES / 2)
        p->arena.block_bytes = HUGE_PAGE_BYTES;
    arena_expect(&p->arena, kept);
}

enum { RUNS_PASSES = 1 << 0, KEEPS_CONSTANTS = 1 << 1 };

static fxq_program *compile(fxq_graph *g, const fxq_compile_options *options, unsigned flags) {
    fxq_compile_options own;
    const registered_backend *b = chosen_backend(g, &own, options);
    const instruction_set *isa = b ? instruction_set_find(g->ctx, own.isa) : NULL;
    if (!isa || !graph_check_runnable(g) || !check_loops(g->ctx, g)) {
        fxq_graph_free(g);
        return NULL;
    }
    fxq_context *ctx = g->ctx;
    g->unindexed = g->unindexed || !b->has_callers_code;
    progress_begin(ctx, "compiling", 2);
    /* The passes may fuse away the op that shows an input's zero point. */
    arena early = {.ctx = ctx};
    const size_t input_count = g->inputs.count;
    const int64_t *zeros = zeros_of_inputs(&early, g);
    partition *parts = flags & RUNS_PASSES ? prepare_graph(g, b, &own) : partition_new(g, b, 0);
    if (parts && !b->builtin_count)
        hand_back_leftovers(parts);
    bool runs_regions = parts && b->def.run;
    fxq_program *p =
        runs_regions ? program_with_regions(g, delegate_of(parts, isa->kernels)) : program_new(g);
    if (p && zeros && g->inputs.count == input_count)
        memcpy(p->input_zeros, zeros, input_count * sizeof *zeros);
    arena_free(&early);
    if (p) {
        p->isa = isa->kernels;
        /* Only `reference` has no fallback, and it is plain C on any processor. */
        p->isa_name = b->fallback ? isa->name : "scalar";
        if (b->fallback)
            expect_weights(p);
        /* A constant is let go when its last reader has packed it. */
        for (const fxq_node *n = flags & KEEPS_CONSTANTS ? g->first : NULL; n; n = n->next)
            p->readers[n->id] += n->kind == FXQ_GET_ATTR;
    }
    for (size_t i = 0; p && parts && i < p->steps.count && progress_reach(ctx, 1); i++)
        if (p->steps.at[i].region == NO_REGION)
            choose_kernel(parts, p, &p->steps.at[i]);
    if (!runs_regions)
        partition_free(parts);
    if (progress_end(ctx))
        return p;
    fxq_program_free(p);
    return NULL;
}

fxq_program *compile_owned(fxq_graph *g, const fxq_compile_options *options) {
    return compile(g, options, RUNS_PASSES);
}

fxq_program *compile_keeping_constants(fxq_graph *g, const fxq_compile_options *options) {
    return compile(g, options, RUNS_PASSES | KEEPS_CONSTANTS);
}

fxq_program *compile_as_it_is(fxq_graph *g) {
    return compile(g, NULL, 0);
}

/* A caller's code may look nodes up, under the names that fxq_partition_new() shows. The built-in
 * backends do not, so they get the cheaper copy, which has no index of names. */
fxq_program *fxq_compile(const fxq_graph *graph, const fxq_compile_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_compile_options own;
    const registered_backend *b = chosen_backend(graph, &own, options);
    if (!b)
        return NULL;
    return compile_owned(
        b->has_callers_code ? fxq_graph_clone(graph) : graph_clone_unindexed(graph), options);
}

fxq_partition *fxq_partition_new(const fxq_graph *graph, const fxq_compile_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_compile_options own;
    const registered_backend *b = chosen_backend(graph, &own, options);
    fxq_graph *g = b && graph_check_runnable(graph) ? fxq_graph_clone(graph) : NULL;
    partition *p = g ? prepare_graph(g, b, &own) : NULL;
    if (p)
        note_own_kernels(p);
    if (p && !failed(g->ctx))
        return &p->shown;
    partition_free(p);
    fxq_graph_free(g);
    return NULL;
}

void fxq_partition_free(fxq_partition *shown) {
    fxq_graph *g = shown ? ((partition *)shown)->graph : NULL;
    partition_free(shown);
    fxq_graph_free(g);
}
