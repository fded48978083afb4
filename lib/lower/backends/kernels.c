/* Choosing a kernel for each node that is in no region, and what a kernel's callbacks may ask. */
#include "lower/backend.h"
#include "lower/backends/backends.h"

#include <assert.h>

static bool packs_only_constants(const kernel *k, const fxq_node *n) {
    unsigned packed = operand_arguments(n->op, k->packs);
    for (int i = 0; i < n->arg_count && packed >> i; i++)
        if (packed >> i & 1 && arg(n, i) && !constant_of(arg(n, i)))
            return false;
    return true;
}

/* The first of the backend's converters whose kernel supports the node, with the caller's before
 * the built-in ones. If there is none, `refusal` is the last reason that one gave, and is otherwise
 * left as it was. */
static const fxq_converter_def *find_kernel(partition *p, const registered_backend *b,
                                            const fxq_node *n, const op_call *call,
                                            const char **refusal) {
    for (size_t i = 0; i < b->converters.count; i++) {
        const registered_converter *c =
            b->converters.at[(b->builtin_count + i) % b->converters.count];
        if (c->op != n->op || !c->def.kernel)
            continue;
        claim alone = {c, n, NULL, {&n, 1}};
        *refusal = why_not_in_form(&b->def, n);
        if (!*refusal)
            *refusal = ask_converter(&(layer_scope){p->arena.ctx, p, &alone, call});
        if (!*refusal && !packs_only_constants(c->def.kernel, n))
            *refusal = "an argument that the kernel packs is not constant";
        if (!*refusal)
            return failed(p->arena.ctx) ? NULL : &c->def;
    }
    return NULL;
}

/* The node at the sizes that the graph knows. It has no `op` if memory ran out. */
static op_call symbolic_call(partition *p, const fxq_node *n, const fxq_tensor *few[MAX_PARAMS]) {
    const fxq_tensor **in =
        n->arg_count <= MAX_PARAMS ? few : ARENA_NEW(&p->arena, const fxq_tensor *, n->arg_count);
    return in ? node_call(n, in, n->results) : (op_call){0};
}

void choose_kernel(partition *p, fxq_program *program, step *s) {
    assert(s->region == NO_REGION);
    const fxq_tensor *few[MAX_PARAMS];
    op_call call = symbolic_call(p, s->node, few);
    const fxq_converter_def *chosen = NULL;
    const char *ignored = NULL;
    const bool is_offered = s->node->id < p->first_unoffered_id;
    const registered_backend *b = is_offered ? p->backend : p->backend->fallback;
    for (; b && call.op && !chosen; b = b->fallback)
        chosen = find_kernel(p, b, s->node, &call, &ignored);
    if (chosen)
        program_set_kernel(program, s, chosen->kernel, chosen->detail, &call);
    if (failed(p->arena.ctx))
        blame(p->arena.ctx, s->node);
}

bool has_own_kernel(partition *p, const fxq_node *n) {
    const fxq_tensor *few[MAX_PARAMS];
    const op_call call = symbolic_call(p, n, few);
    const char *ignored = NULL;
    return call.op && find_kernel(p, p->backend, n, &call, &ignored);
}

void note_own_kernels(partition *p) {
    EACH_NODE(n, p->graph) {
        const char *reason = p->reasons[n->id];
        if (!reason || failed(p->arena.ctx))
            continue;
        const fxq_tensor *few[MAX_PARAMS];
        op_call call = symbolic_call(p, n, few);
        if (n->op == &op_getitem)
            reason = p->reasons[arg(n, 0)->id];
        else if (call.op)
            find_kernel(p, p->backend, n, &call, &reason);
        p->reasons[n->id] = reason ? arena_string(&p->arena, reason) : NULL;
    }
}

const op_call *offered_call(const fxq_layer *layer) {
    const layer_scope *scope = layer->internal;
    assert(scope->call);
    return scope->call;
}

fxq_literal fxq_kernel_literal(const fxq_kernel_setup *setup, const char *name) {
    const op_call *c = setup->op;
    const field *f =
        check_given(c->ctx, name, "a literal's name") ? field_find(c->op->fields, name) : NULL;
    if (f)
        return filled_literal(c->op, f, c->attrs, c->out->rank);
    if (name)
        error_set(c->ctx, FXQ_ERROR_INVALID, "%s has no literal `%s`", c->op->name, name);
    return (fxq_literal){"", .word = ""};
}

void *kernel_packed_memory(const kernel_setup *setup, uint64_t bytes) {
    const kernel_packing *into = setup->packing;
    if (!into || into->result->data) {
        error_set(((const op_call *)setup->op)->ctx, FXQ_ERROR_INVALID,
                  "only `pack` may ask for packed memory, and only once");
        return NULL;
    }
    void *memory = arena_alloc(into->arena, 1, bytes);
    *into->result = (packed_weights){memory, bytes};
    return memory;
}

void *fxq_kernel_packed_memory(const fxq_kernel_setup *setup, size_t bytes) {
    return kernel_packed_memory(setup, bytes);
}

void fxq_kernel_parallel(const fxq_kernel_call *call, int64_t count, fxq_kernel_task *task,
                         const void *job) {
    pool_run(call->pool, count, task, job);
}
