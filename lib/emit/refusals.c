/* What keeps a model from being emitted. */
#include "emit/emitter.h"

enum { MOST_LISTED = 8 };

typedef struct obstacles {
    text list;
    int count;
} obstacles;

/* False once the list is full. */
static bool add_obstacle(obstacles *o) {
    if (o->count > 0 && o->count < MOST_LISTED)
        text_add(&o->list, "; ");
    return ++o->count <= MOST_LISTED;
}

static bool refuse(obstacles *o, const char *advice) {
    if (o->count > MOST_LISTED)
        text_format(&o->list, "; and %d more", o->count - MOST_LISTED);
    if (o->count)
        error_set(o->list.ctx, FXQ_ERROR_UNSUPPORTED, "cannot be emitted: %s%s",
                  text_string(&o->list), advice);
    text_free(&o->list);
    return !failed(o->list.ctx);
}

bool check_input_sizes(emitter *e) {
    obstacles found = {{.ctx = e->ctx}};
    for (size_t i = 0; i < e->model->inputs.count; i++) {
        const fxq_tensor *type = &e->inputs[i];
        bool is_fixed = true;
        for (int axis = 0; axis < type->rank; axis++)
            is_fixed = is_fixed && fxq_dim_is_constant(type->shape[axis]);
        if (is_fixed || !add_obstacle(&found))
            continue;
        text_format(&found.list, "input '%s' has the shape ", e->model->inputs.at[i]->target);
        for (int axis = 0; axis < type->rank; axis++) {
            text_add(&found.list, axis ? "x" : "");
            if (fxq_dim_is_constant(type->shape[axis]))
                text_add_integer(&found.list, type->shape[axis]);
            else
                text_add(&found.list, "?");
        }
    }
    return refuse(&found, ". Fix each free size, as --shape does");
}

const carried_entry *step_entry(const fxq_op *op, const kernel *k) {
    return k ? find_entry("kernel ", k->name) : find_entry("op ", op->name);
}

static void add_node(text *out, const fxq_node *n) {
    text_format(out, "node '%s' (%s", n->name, n->op->name);
    if (n->origin && *n->origin)
        text_format(out, ", from '%s'", n->origin);
    text_add(out, ")");
}

void blame_node(emitter *e, const fxq_node *n) {
    error_set_node(e->ctx, n->name);
    error_prefix(e->ctx, "node '%s' (%s)", n->name, n->op->name);
}

/* Each value of one bool gets steps of its own. Other data could lead to any sizes. */
static bool reads_one_bool(const fxq_node *n) {
    return arg(n, 0)->results->dtype == FXQ_BOOL && is_scalar(arg(n, 0)->results);
}

static const char *obstacle_in(fxq_context *ctx, const step *s) {
    if (has_trait(s->node, OP_CUSTOM | OP_UNREGISTERED))
        return "is a custom op, whose source fxq does not have";
    if (s->kernel && !fxqbase_is_builtin(ctx, s->kernel))
        return "has a custom kernel, whose source fxq does not have";
    if (has_trait(s->node, OP_DEFINES_SIZES) && !reads_one_bool(s->node))
        return "takes a size from data";
    if (strcmp(s->node->op->name, "run_key") == 0)
        return "seeds random numbers, which only a session draws; make the noise an input";
    return NULL;
}

bool check_steps(emitter *e, const fxq_program *p) {
    obstacles found = {{.ctx = e->ctx}};
    const fxq_node *first = NULL;
    for (const step *s = p->steps.at; s < p->steps.at + p->steps.count; s++) {
        const char *reason = obstacle_in(e->ctx, s);
        if (!reason || !add_obstacle(&found))
            continue;
        first = first ? first : s->node;
        add_node(&found.list, s->node);
        text_format(&found.list, " %s", reason);
    }
    if (!refuse(&found, "") && first)
        error_set_node(e->ctx, first->name);
    return !failed(e->ctx);
}
