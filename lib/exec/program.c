#include "exec/program.h"

#include "ops/operand.h"
#include "ops/quantize.h"

#include <assert.h>

bool leaves_region(const int *regions, const fxq_node *n) {
    EACH_USE(u, n) {
        if (u->user->op == &op_getitem ? leaves_region(regions, u->user)
                                       : regions[u->user->id] != regions[n->id])
            return true;
    }
    return false;
}

static int region_of(const fxq_program *p, const fxq_node *n) {
    return p->delegate.regions ? p->delegate.regions[n->id] : NO_REGION;
}

static bool assign_buffers(fxq_program *p, const step *s, bool has_step) {
    const fxq_node *n = s->node;
    int64_t *own = &p->buffer_of[n->id];
    if (n->op == &op_getitem && p->buffer_of[arg(n, 0)->id] != NO_BUFFER) {
        *own = p->buffer_of[arg(n, 0)->id] + ((const getitem_attrs *)n->attrs)->index;
    } else if (!has_step) {
        *own = NO_BUFFER;
    } else if (step_is_view(s)) {
        *own = p->buffer_of[arg(n, 0)->id];
    } else {
        *own = (int64_t)p->last_step.count;
        for (int i = 0; i < op_result_count(n->op); i++)
            if (!VEC_PUSH(&p->arena, &p->last_step, p->steps.count))
                return false;
    }
    return true;
}

/* All that a region reads and writes is in use when it runs. */
static void end_region(fxq_program *p, const fxq_node *last) {
    int region = region_of(p, last);
    step *s = p->steps.count ? &p->steps.at[p->steps.count - 1] : NULL;
    if (!s || s->region != region)
        return;
    s->ends_region = true;
    for (const fxq_node *n = last; n && region_of(p, n) == region; n = n->previous) {
        int64_t own = p->buffer_of[n->id];
        for (int i = 0; own != NO_BUFFER && i < node_result_count(n); i++)
            p->last_step.at[own + i] = p->steps.count - 1;
        for (const use *u = n->args; u < n->args + n->arg_count; u++)
            if (u->value && p->buffer_of[u->value->id] != NO_BUFFER)
                p->last_step.at[p->buffer_of[u->value->id]] = p->steps.count - 1;
    }
}

/* Steps keep the graph's order. */
static bool schedule(fxq_program *p, const fxq_node *n) {
    step s = {n, .region = region_of(p, n)};
    if (n->previous && region_of(p, n->previous) != NO_REGION &&
        region_of(p, n->previous) != s.region)
        end_region(p, n->previous);
    bool has_step = n->op && n->op != &op_getitem &&
                    (s.region == NO_REGION || leaves_region(p->delegate.regions, n));
    if (!assign_buffers(p, &s, has_step))
        return false;
    if (n->op == &op_getitem)
        return true;
    for (const use *u = n->args; u < n->args + n->arg_count; u++) {
        if (!u->value)
            continue;
        p->readers[u->value->id]++;
        if (p->buffer_of[u->value->id] != NO_BUFFER)
            p->last_step.at[p->buffer_of[u->value->id]] = n->op ? p->steps.count : SIZE_MAX;
    }
    return !has_step || VEC_PUSH(&p->arena, &p->steps, s);
}

int64_t *zeros_of_inputs(arena *a, const fxq_graph *g) {
    int64_t *zeros = ARENA_NEW(a, int64_t, g->inputs.count);
    for (size_t i = 0; zeros && i < g->inputs.count; i++) {
        const fxq_tensor *zero_point = constant_of(coded_value(g->inputs.at[i]).zero_point);
        if (zero_point && tensor_count(zero_point) == 1)
            zeros[i] = element_integer(zero_point, 0);
    }
    return zeros;
}

fxq_program *program_new(fxq_graph *g) {
    return program_with_regions(g, (delegate){0});
}

fxq_program *program_with_regions(fxq_graph *g, delegate d) {
    fxq_program *p = failed(g->ctx) ? NULL : mem_zeroed(g->ctx, 1, sizeof *p);
    if (!p) {
        if (d.free)
            d.free(d.detail);
        fxq_graph_free(g);
        return NULL;
    }
    p->graph = g;
    p->delegate = d;
    p->arena.ctx = g->ctx;
    p->buffer_of = ARENA_NEW(&p->arena, int64_t, g->id_count);
    p->readers = ARENA_NEW(&p->arena, size_t, g->id_count);
    p->input_zeros = zeros_of_inputs(&p->arena, g);
    bool ok = p->buffer_of && p->readers && !failed(g->ctx);
    for (const fxq_node *n = g->first; ok && n; n = n->next)
        ok = schedule(p, n);
    if (ok)
        return p;
    fxq_program_free(p);
    return NULL;
}

unsigned operand_arguments(const fxq_op *op, unsigned operands) {
    unsigned arguments = 0;
    for (int i = 0; operands >> i; i++) {
        int position = operands & 1U << i ? operand_position(op, i) : -1;
        arguments |= position < 0 ? 0 : 1U << position;
    }
    return arguments;
}

kernel_setup program_kernel_setup(const fxq_program *p, const step *s, const op_call *c) {
    return (kernel_setup){
        sizeof(kernel_setup),     s->detail, c->count,      .args = c->in,  .results = c->out,
        .packed = s->packed.data, .op = c,   .isa = p->isa, .stored = c->in};
}

void program_set_kernel(fxq_program *p, step *s, const kernel *k, const void *detail,
                        const op_call *c) {
    assert(s->region == NO_REGION && (k->pack || !k->packs));
    s->kernel = k;
    s->overwrites = operand_arguments(c->op, k->overwrites);
    s->detail = detail;
    if (k->pack) {
        kernel_packing packing = {&p->arena, &s->packed};
        kernel_setup setup = program_kernel_setup(p, s, c);
        setup.packing = &packing;
        k->pack(&setup);
    }
    unsigned packed = failed(c->ctx) ? 0 : operand_arguments(c->op, k->packs);
    for (int i = 0; packed >> i; i++) {
        fxq_node *value = arg(s->node, i);
        if (constant_of(value) && packed & 1U << i && --p->readers[value->id] == 0)
            node_drop_data(value);
    }
}

void fxq_program_free(fxq_program *program) {
    if (!program)
        return;
    if (program->delegate.free)
        program->delegate.free(program->delegate.detail);
    fxq_graph_free(program->graph);
    arena_free(&program->arena);
    mem_free(program->arena.ctx, program);
}

const char *fxq_program_isa(const fxq_program *program) {
    return program->isa_name;
}
