/* From a graph to a program. */
#include "exec/schedule.h"
#include "ir/print.h"
#include "lower/cpu/cpu.h"

static const backend backends[] = {
    {"cpu", &pass_cpu,
     (const converter *const[]){cpu_layers, cpu_matmuls, cpu_pointwise, cpu_windows,
                                reference_converters, NULL}},
    {"reference", NULL, (const converter *const[]){reference_converters, NULL}},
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
    const fxq_tensor *in[MAX_PARAMS];
    if (s->node->arg_count > MAX_PARAMS)
        return;
    op_call call = node_call(s->node, in, s->node->results);
    const converter *chosen = find_converter(b, s->node, &call);
    if (!chosen)
        return;
    s->kernel = chosen->kernel;
    s->packed = chosen->pack ? chosen->pack(&p->arena, p->isa, &call) : NULL;
    if (!failed(call.ctx))
        program_drop_packed(p, s);
}

fxq_program *compile_owned(fxq_graph *g, const fxq_compile_options *options) {
    if (!g)
        return NULL;
    fxq_context *ctx = g->ctx;
    fxq_compile_options own;
    options_read(ctx, &own, sizeof own, options);
    const backend *b = FIND_NAMED(ctx, "backend", own.backend, backends);
    const instruction_set *isa = instruction_set_find(ctx, own.isa);
    if (!b || !isa || !graph_check_weights(g)) {
        fxq_graph_free(g);
        return NULL;
    }
    g->unindexed = true;
    pass_run(g, &pass_simplify);
    pass_run(g, &pass_lower);
    if (b->prepare)
        pass_run(g, b->prepare);
    copy_passed_inputs(g);
    schedule_graph(g, &own);

    fxq_program *p = program_new(g);
    if (!p)
        return NULL;
    p->isa = &isa->kernels;
    p->isa_name = b->prepare ? isa->name : fxq_isa_name(0);
    for (size_t i = 0; i < p->steps.count && !failed(ctx); i++)
        choose_kernel(p, b, &p->steps.at[i]);
    if (!failed(ctx))
        return p;
    fxq_program_free(p);
    return NULL;
}

fxq_program *fxq_compile(const fxq_graph *graph, const fxq_compile_options *options) {
    return compile_owned(graph_clone_unindexed(graph), options);
}
