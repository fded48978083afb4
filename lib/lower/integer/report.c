/* The error for a graph that would keep some float arithmetic. */
#include "lower/integer/lowering.h"

#define NO_FORM "it has no integer form"

static bool is_float_value(const fxq_node *n) {
    for (int i = 0; i < node_result_count(n); i++)
        if (dtypes[n->results[i].dtype].is_float)
            return true;
    return false;
}

static bool uses_floats(const fxq_node *n) {
    bool found = is_float_value(n);
    for (int i = 0; i < n->arg_count; i++)
        found = found || (arg(n, i) && !constant_of(arg(n, i)) && is_float_value(arg(n, i)));
    return found;
}

/* NULL for a node that is free of floats, or is float only because one that gets a reason is. */
static const char *reason_for(const lowering *l, const fxq_node *n) {
    if (n->kind == FXQ_PLACEHOLDER) {
        EACH_USE(u, n) {
            if (u->user->kind == FXQ_OUTPUT && is_float_value(n))
                return "it is an output, and nothing quantizes it";
        }
    }
    if (!n->op || n->op == &op_getitem || !uses_floats(n) || is_stored_codes(n) ||
        (is_noted_formula(l, n) && n->results->dtype == FXQ_F32))
        return NULL;
    if (conversion_of(n).scale)
        return grid_of(n).scale > 0 ? NULL : "it needs one constant scale for the whole tensor";
    const char *refusal = n->id < l->state_count ? l->states[n->id].refusal : NULL;
    return refusal ? refusal : NO_FORM;
}

typedef struct offence {
    const char *op, *reason;
    VEC(const fxq_node *) nodes;
} offence;

static void add_offence(text *out, const offence *o, size_t room) {
    const size_t end = out->length + room;
    text_format(out, "%s (", o->op);
    size_t shown = 0;
    for (; shown < o->nodes.count; shown++) {
        const fxq_node *n = o->nodes.at[shown];
        const char *name = *n->origin ? n->origin : n->name ? n->name : "";
        if (shown && out->length + strlen(name) + strlen(o->reason) > end)
            break;
        text_add(out, shown ? ", " : "");
        text_add_quoted(out, name);
    }
    if (shown < o->nodes.count)
        text_format(out, " and %zu more", o->nodes.count - shown);
    text_format(out, "): %s", o->reason);
}

void refuse_floats(lowering *l) {
    enum { MESSAGE_BYTES = ERROR_MESSAGE_BYTES * 3 / 4 };
    fxq_context *ctx = l->graph->ctx;
    VEC(offence) all = {0};
    EACH_NODE(n, l->graph) {
        const char *reason = failed(ctx) ? NULL : reason_for(l, n);
        if (!reason)
            continue;
        const char *op = n->op ? n->op->name : "input";
        size_t i = 0;
        while (i < all.count &&
               (strcmp(all.at[i].op, op) != 0 || strcmp(all.at[i].reason, reason) != 0))
            i++;
        if (i < all.count || VEC_PUSH(&l->arena, &all, ((offence){op, reason})))
            (void)VEC_PUSH(&l->arena, &all.at[i].nodes, n);
    }
    if (!all.count || failed(ctx))
        return;
    text list = {.ctx = ctx};
    for (size_t i = 0; i < all.count; i++) {
        text_add(&list, i ? "; " : "");
        add_offence(&list, &all.at[i], MESSAGE_BYTES / all.count);
    }
    error_set(ctx, FXQ_ERROR_UNSUPPORTED, "no float is allowed, but these would need it: %s",
              text_string(&list));
    const fxq_node *first = all.at[0].nodes.at[0];
    error_set_node(ctx, *first->origin || !first->name ? first->origin : first->name);
    text_free(&list);
}
