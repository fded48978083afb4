#include "ir/sizes/needs.h"

#include "ir/loops.h"

bool needs_init(needs *wanted, arena *a, const fxq_graph *g) {
    *wanted =
        (needs){g, ARENA_NEW(a, bool, g->id_count), ARENA_NEW(a, bool, g->dims.expressions.count)};
    return wanted->nodes && wanted->sizes;
}

static bool defines_needed_size(const needs *wanted, const fxq_node *n) {
    const int_list *symbols = &((const read_attrs *)n->attrs)->sizes;
    for (int i = 0; i < symbols->count; i++) {
        size_t index = dim_index(symbols->at[i]);
        if (wanted->sizes[index] && !(wanted->given && wanted->given[index]))
            return true;
    }
    return false;
}

bool needs_visit(const needs *wanted, const fxq_node *n) {
    if (has_trait(n, OP_DEFINES_SIZES) && defines_needed_size(wanted, n))
        wanted->nodes[n->id] = true;
    if (!wanted->nodes[n->id])
        return false;
    int64_t chosen = has_trait(n, OP_CHOOSES) && wanted->dim_values
                         ? dim_value(((const choose_attrs *)n->attrs)->index, wanted->dim_values)
                         : DIM_UNSET;
    if (n->op == &op_repeat && wanted->dim_values &&
        makes_no_trip(arg(n, REPEAT_LOOP), wanted->dim_values))
        chosen = REPEAT_LOOP;
    bool needs_all = chosen == DIM_UNSET && !(wanted->only_certain && has_trait(n, OP_CHOOSES));
    for (int i = 0; i < n->arg_count; i++)
        if (arg(n, i) && (needs_all || chosen == i))
            wanted->nodes[arg(n, i)->id] = true;
    EACH_FIELD(f, n->op && !has_trait(n, OP_DEFINES_SIZES) ? n->op->fields : NULL) {
        int count = 0;
        const fxq_dim *sizes = field_ints(f, (void *)n->attrs, &count);
        for (int i = 0; i < count; i++)
            dim_mark(&wanted->graph->dims, sizes[i], wanted->sizes);
    }
    return true;
}

static bool is_check_in_force(const needs *wanted, const fxq_node *n) {
    if (!has_trait(n, OP_CHECKS))
        return false;
    const int_list *when = &((const check_attrs *)n->attrs)->when;
    for (int i = 0; wanted->dim_values && i < when->count; i++)
        if (dim_value(when->at[i], wanted->dim_values) == 0)
            return false;
    return true;
}

void needs_of_outputs(const needs *wanted, const fxq_node *before) {
    const fxq_graph *g = wanted->graph;
    memset(wanted->nodes, 0, g->id_count * sizeof *wanted->nodes);
    memset(wanted->sizes, 0, g->dims.expressions.count * sizeof *wanted->sizes);
    wanted->nodes[g->output->id] = true;
    for (const fxq_node *n = g->output; n != before; n = n->previous) {
        wanted->nodes[n->id] = wanted->nodes[n->id] || is_check_in_force(wanted, n);
        needs_visit(wanted, n);
    }
}

void erase_unread_sizes(fxq_graph *g) {
    arena scratch = {.ctx = g->ctx};
    needs wanted;
    if (g->traits & OP_DEFINES_SIZES && needs_init(&wanted, &scratch, g)) {
        needs_of_outputs(&wanted, NULL);
        EACH_NODE(n, g) {
            if (has_trait(n, OP_DEFINES_SIZES) && !wanted.nodes[n->id] && !n->uses)
                node_erase(n);
        }
    }
    arena_free(&scratch);
}
