#include "exec/program.h"

static bool assign_buffers(fxq_program *p, const fxq_node *n) {
    int64_t *own = &p->buffer_of[n->id];
    if (!n->op) {
        *own = NO_BUFFER;
    } else if (n->op == &op_getitem) {
        *own = p->buffer_of[arg(n, 0)->id] + ((const getitem_attrs *)n->attrs)->index;
    } else if (has_trait(n, OP_VIEW)) {
        *own = p->buffer_of[arg(n, 0)->id];
    } else {
        *own = (int64_t)p->last_step.count;
        for (int i = 0; i < op_result_count(n->op); i++)
            if (!VEC_PUSH(&p->arena, &p->last_step, p->steps.count))
                return false;
    }
    return true;
}

/* Steps keep the graph's order. */
static bool schedule(fxq_program *p, const fxq_node *n) {
    if (!assign_buffers(p, n))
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
    return !n->op || VEC_PUSH(&p->arena, &p->steps, (step){n});
}

fxq_program *program_new(fxq_graph *g) {
    fxq_program *p = failed(g->ctx) ? NULL : mem_zeroed(g->ctx, 1, sizeof *p);
    if (!p) {
        fxq_graph_free(g);
        return NULL;
    }
    p->graph = g;
    p->arena.ctx = g->ctx;
    p->buffer_of = ARENA_NEW(&p->arena, int64_t, g->id_count);
    p->readers = ARENA_NEW(&p->arena, size_t, g->id_count);
    bool ok = p->buffer_of && p->readers;
    for (const fxq_node *n = g->first; ok && n; n = n->next)
        ok = schedule(p, n);
    if (ok)
        return p;
    fxq_program_free(p);
    return NULL;
}

void program_drop_packed(fxq_program *p, const step *s) {
    for (int i = 0; i < s->node->arg_count; i++) {
        fxq_node *value = arg(s->node, i);
        if (value && s->kernel->packs & 1U << i && --p->readers[value->id] == 0)
            node_drop_data(value);
    }
}

void fxq_program_free(fxq_program *program) {
    if (!program)
        return;
    fxq_graph_free(program->graph);
    arena_free(&program->arena);
    mem_free(program->arena.ctx, program);
}

const char *fxq_program_isa(const fxq_program *program) {
    return program->isa_name;
}
