/* Removing nodes that are unused or computed twice. */
#include "ir/loops.h"
#include "ir/sizes/needs.h"
#include "pass/pass.h"

static void remove_dead(fxq_graph *g) {
    erase_unread_sizes(g);
    EACH_NODE_REVERSED(n, g) {
        node_erase_dead(n);
    }
}

const pass pass_dce = {"dce", "remove nodes that no output depends on", remove_dead};

static void describe(text *key, const fxq_node *n) {
    text_clear(key);
    text_add(key, n->op->name);
    bool swapped = has_trait(n, OP_COMMUTATIVE) && arg(n, 0)->id > arg(n, 1)->id;
    for (int i = 0; i < n->arg_count; i++) {
        const fxq_node *value = arg(n, swapped ? 1 - i : i);
        text_append(key, " ", 1);
        text_add_integer(key, value ? (int64_t)value->id : 0);
    }
    EACH_FIELD(f, n->op->fields) {
        text_append(key, ";", 1);
        if (field_is_default(f, n->attrs))
            continue;
        fxq_literal value = field_get(f, n->attrs);
        literal_print(key, &n->graph->dims, &value);
    }
}

/* A twin reads the same arguments, so an argument with one use rules it out. */
static bool may_have_twin(const fxq_node *n) {
    for (int i = 0; i < n->arg_count; i++)
        if (arg(n, i) && only_user(arg(n, i)))
            return false;
    /* Loops that start alike have different bodies. */
    return n->op && n->uses && n->op != &op_loop;
}

static void merge_twins(fxq_graph *g) {
    arena scratch = {.ctx = g->ctx};
    text key = {.ctx = g->ctx};
    map seen = {0};
    EACH_NODE(n, g) {
        if (!may_have_twin(n))
            continue;
        describe(&key, n);
        map_entry *first = failed(g->ctx) ? NULL : map_insert(&seen, &scratch, key.chars);
        if (!first)
            break;
        if (!node_replace(n, first->pointer))
            first->pointer = n;
    }
    text_free(&key);
    arena_free(&scratch);
}

const pass pass_cse = {"cse", "merge calls with the same op and arguments", merge_twins};
