/* Frameworks keep repeated blocks in lists, so the path of each ends in a number:
 * "encoder.layer.3". A *block* is the outermost such module that is neither tiny nor most of the
 * model.
 *
 * A block, and each module that contains one, is *open*: the drawing shows what is inside it. Every
 * other module is closed, and a node belongs to the outermost closed module on its path. So a BERT
 * shows "embeddings" as one box, and then "attention", "intermediate" and "output" in each layer.
 */
#include "dump/blocks.h"

#include "base/text/text.h"

#include <string.h>

enum { FEWEST_BLOCK_CALLS = 4 };

typedef struct module {
    const char *path;
    int64_t calls; /* that are drawn, in it and in the modules within it */
    bool is_open;
} module;

/* The modules around a node, outermost first. */
typedef struct ancestry {
    int count;
    module *at[MOST_LEVELS];
} ancestry;

static size_t part_length(const char *part) {
    return strcspn(part, ".");
}

/* Where the module that starts at `start` ends. A list and an index make one: "layer.3". */
static size_t module_end(const char *scope, size_t start) {
    size_t end = start + part_length(scope + start);
    const char *next = scope + end + 1;
    bool is_index = scope[end] && *next && strspn(next, "0123456789") == part_length(next);
    return is_index ? end + 1 + part_length(next) : end;
}

static ancestry ancestry_of(view *v, map *modules, const fxq_node *n) {
    const char *scope = fxq_node_scope(n);
    ancestry found = {0};
    text path = {.ctx = v->arena.ctx};
    for (size_t end = 0; scope[end] && found.count < MOST_LEVELS;) {
        end = module_end(scope, end + (scope[end] == '.'));
        text_clear(&path);
        text_append(&path, scope, end);
        map_entry *entry = failed(path.ctx) ? NULL : map_insert(modules, &v->arena, path.chars);
        if (entry && !entry->pointer)
            entry->pointer = arena_copy(&v->arena, &(module){entry->key}, sizeof(module));
        if (!entry || !entry->pointer)
            break;
        found.at[found.count++] = entry->pointer;
    }
    text_free(&path);
    return found;
}

static bool is_drawn_call(const view *v, const fxq_node *n) {
    return fxq_node_get_kind(n) == FXQ_CALL_FUNCTION && view_shows(v, n);
}

/* Gives the path of the block among these modules, if any, and opens the way to it. */
static const char *open_block(const ancestry *around, int64_t all_calls) {
    for (int level = 0; level < around->count; level++) {
        const module *m = around->at[level];
        if (!is_digit(m->path[strlen(m->path) - 1]) || m->calls < FEWEST_BLOCK_CALLS ||
            3 * m->calls > 2 * all_calls)
            continue;
        for (int outer = 0; outer <= level; outer++)
            around->at[outer]->is_open = true;
        return m->path;
    }
    return NULL;
}

const block_place *find_blocks(view *v) {
    block_place *places = ARENA_NEW(&v->arena, block_place, fxq_graph_id_limit(v->graph));
    const fxq_node *first = places ? fxq_graph_first(v->graph) : NULL;
    map modules = {0};
    int64_t all_calls = 0;
    for (const fxq_node *n = first; n; n = fxq_node_next(n)) {
        ancestry around = is_drawn_call(v, n) ? ancestry_of(v, &modules, n) : (ancestry){0};
        all_calls += is_drawn_call(v, n);
        for (int level = 0; level < around.count; level++)
            around.at[level]->calls++;
    }
    bool has_block = false;
    for (const fxq_node *n = first; n; n = fxq_node_next(n)) {
        ancestry around = is_drawn_call(v, n) ? ancestry_of(v, &modules, n) : (ancestry){0};
        places[fxq_node_id(n)].block = open_block(&around, all_calls);
        has_block = has_block || places[fxq_node_id(n)].block;
    }
    for (const fxq_node *n = has_block ? first : NULL; n; n = fxq_node_next(n)) {
        ancestry around = is_drawn_call(v, n) ? ancestry_of(v, &modules, n) : (ancestry){0};
        for (int level = around.count; level-- > 0 && !around.at[level]->is_open;)
            places[fxq_node_id(n)].module = around.at[level]->path;
    }
    return has_block ? places : NULL;
}
