/* From a graph to a program. */
#include "base/float_mode.h"
#include "base/progress.h"
#include "base/registry.h"
#include "exec/schedule.h"
#include "ir/print.h"
#include "lower/cpu/cpu.h"
#include "lower/outside/outside.h"

static const backend backends[] = {
    {"cpu", "simplify, lower, cpu",
     (const converter *const[]){cpu_layers, cpu_matmuls, cpu_pointwise, cpu_pools, cpu_moves,
                                cpu_recurrent, reference_converters, NULL}},
    {"reference", "simplify, lower", (const converter *const[]){reference_converters, NULL}},
};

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

static const converter *find_converter(const backend *b, const fxq_node *n, const op_call *c) {
    for (const converter *const *table = b->tables; *table; table++)
        for (const converter *row = *table; row->op; row++)
            if (row->op == n->op && (!row->supports || row->supports(n, c)))
                return row;
    return NULL;
}

static void choose_kernel(fxq_program *p, const backend *b, step *s) {
    const fxq_tensor *few[MAX_PARAMS];
    const fxq_tensor **in = s->node->arg_count <= MAX_PARAMS
                                ? few
                                : ARENA_NEW(&p->arena, const fxq_tensor *, s->node->arg_count);
    if (!in || s->region != NO_REGION)
        return;
    op_call call = node_call(s->node, in, s->node->results);
    const converter *chosen = find_converter(b, s->node, &call);
    if (chosen)
        program_set_kernel(p, s, chosen->kernel, &call);
}

bool is_builtin_backend(const char *name) {
    for (size_t i = 0; i < COUNT_OF(backends); i++)
        if (strcmp(backends[i].name, name) == 0)
            return true;
    return false;
}

/* What a registered backend leaves runs on the first. */
static const backend *find_backend(fxq_context *ctx, const char *name) {
    if (outside_backend_find(ctx, name))
        return backends;
    if (!name || is_builtin_backend(name))
        return FIND_NAMED(ctx, "backend", name, backends);
    text names = {.ctx = ctx};
    for (size_t i = 0; i < COUNT_OF(backends); i++)
        text_add_item(&names, backends[i].name);
    for (size_t i = 0; ctx->registry && i < ctx->registry->backends.count; i++)
        text_add_item(&names, ctx->registry->backends.at[i]->def.name);
    error_set(ctx, FXQ_ERROR_UNSUPPORTED, "there is no backend '%s'; choose from %s", name,
              text_string(&names));
    text_free(&names);
    return NULL;
}

/* For a backend that names no passes: cpu's, except that ops with a converter stay whole. */
static void run_default_passes(fxq_graph *g, const outside_backend *b) {
    text pipeline = {.ctx = g->ctx};
    text_format(&pipeline, "simplify, lower, cpu(keep=\"");
    for (size_t i = 0; i < b->converters.count; i++)
        text_format(&pipeline, "%s,", b->converters.at[i]->op->name);
    text_format(&pipeline, "\")");
    fxq_run_passes(g, text_string(&pipeline), NULL);
    text_free(&pipeline);
}

static void prepare_graph(fxq_graph *g, const backend *b, const fxq_compile_options *options) {
    const outside_backend *outside = outside_backend_find(g->ctx, options->backend);
    if (outside && !outside->def.passes)
        run_default_passes(g, outside);
    else
        fxq_run_passes(g, outside ? outside->def.passes : b->passes, NULL);
    if (outside)
        error_prefix(g->ctx, "backend '%s'", outside->def.name);
    copy_passed_inputs(g);
    schedule_graph(g, options);
}

fxq_program *compile_owned(fxq_graph *g, const fxq_compile_options *options) {
    if (!g)
        return NULL;
    fxq_context *ctx = g->ctx;
    fxq_compile_options own;
    options_read(ctx, &own, sizeof own, options);
    const backend *b = find_backend(ctx, own.backend);
    const outside_backend *outside = outside_backend_find(ctx, own.backend);
    const instruction_set *isa = instruction_set_find(ctx, own.isa);
    if (!b || !isa || !graph_check_weights(g)) {
        fxq_graph_free(g);
        return NULL;
    }
    g->unindexed = g->unindexed || !outside;
    progress_begin(ctx, "compiling", 2);
    prepare_graph(g, b, &own);
    partition *parts = outside ? partition_new(g, outside, own.min_region_size) : NULL;

    fxq_program *p =
        parts ? program_with_regions(g, delegate_of(parts, &isa->kernels)) : program_new(g);
    if (p) {
        p->isa = &isa->kernels;
        p->isa_name = b == backends ? isa->name : fxq_isa_name(0);
    }
    for (size_t i = 0; p && i < p->steps.count && progress_reach(ctx, 1); i++)
        choose_kernel(p, b, &p->steps.at[i]);
    if (progress_end(ctx))
        return p;
    fxq_program_free(p);
    return NULL;
}

/* A registered backend may look nodes up, and they have the names that fxq_partition_new() shows.
 */
fxq_program *fxq_compile(const fxq_graph *graph, const fxq_compile_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_compile_options own;
    bool indexed = graph && options_read(graph->ctx, &own, sizeof own, options) &&
                   outside_backend_find(graph->ctx, own.backend);
    return compile_owned(indexed ? fxq_graph_clone(graph) : graph_clone_unindexed(graph), options);
}

fxq_partition *fxq_partition_new(const fxq_graph *graph, const fxq_compile_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(graph);
    fxq_compile_options own;
    const backend *b = !failed(ctx) && options_read(ctx, &own, sizeof own, options)
                           ? find_backend(ctx, own.backend)
                           : NULL;
    fxq_graph *g = b && graph_check_weights(graph) ? fxq_graph_clone(graph) : NULL;
    if (!g)
        return NULL;
    const outside_backend *outside = outside_backend_find(ctx, own.backend);
    prepare_graph(g, b, &own);
    partition *p = partition_new(g, outside ? outside : &(outside_backend){{.name = b->name}},
                                 own.min_region_size);
    if (p)
        return &p->shown;
    fxq_graph_free(g);
    return NULL;
}

void fxq_partition_free(fxq_partition *shown) {
    fxq_graph *g = shown ? ((partition *)shown)->graph : NULL;
    partition_free(shown);
    fxq_graph_free(g);
}
