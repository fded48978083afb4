/* A short graph is drawn node by node. A longer one gets an overview, unless an option says what to
 * show: it is made compact, and its blocks become frames (see blocks.c). Whatever is then still too
 * large for Graphviz is reduced further. */
#include "dump/view.h"

#include "base/arith.h"
#include "dump/blocks.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Graphviz's time grows faster than the square of the *cost*: the number of arrows plus the ranks
 * that they cross. */
enum { MOST_COST = 2500, MOST_BOXES_READABLE = 500 };
enum { MOST_CALLS_IN_FULL = 50, DEFAULT_DEPTH = 3, FEWEST_SIDE_READERS = 3 };

bool is_part_of_pair(const fxq_node *n) {
    return fxq_node_is_call(n, "quantize") || fxq_node_is_call(n, "dequantize") ||
           fxq_node_is_call(fxq_node_is_call(n, "getitem") ? fxq_node_arg(n, 0) : n,
                            "choose_qparams");
}

static bool is_folded(const view *v, const fxq_node *n) {
    return v->options.compact && n != v->centre &&
           (v->fixed_source[fxq_node_id(n)] || is_part_of_pair(n));
}

bool view_shows(const view *v, const fxq_node *n) {
    return (!v->centre || v->in_reach[fxq_node_id(n)]) && !is_folded(v, n);
}

const fxq_node *view_source(const view *v, const fxq_node *value) {
    while (is_part_of_pair(value) && is_folded(v, value))
        value = fxq_node_arg(value, 0);
    return value;
}

/* Calls are never folded where the reader came to see them: near a chosen node, in a graph without
 * inputs, or as float layers that a ranking or a partition speaks of. */
static bool may_fold_call(const view *v, const fxq_node *n) {
    const fxq_tensor *type = fxq_node_tensor(n);
    bool is_index = type && (type->dtype == FXQ_S64 || type->dtype == FXQ_BOOL);
    return is_part_of_pair(n) || (!v->centre && fxq_graph_input_count(v->graph) > 0 &&
                                  (is_index || !(v->options.harm || v->options.partition)));
}

static const fxq_node *find_fixed_source(const view *v, const fxq_node *n) {
    if (fxq_node_get_kind(n) != FXQ_CALL_FUNCTION || !may_fold_call(v, n))
        return fxq_node_get_kind(n) == FXQ_GET_ATTR ? n : NULL;
    const fxq_node *source = n;
    for (int i = fxq_node_arg_count(n); source && i-- > 0;)
        if (fxq_node_arg(n, i))
            source = v->fixed_source[fxq_node_id(fxq_node_arg(n, i))];
    return source;
}

static const fxq_node *find_centre(const view *v) {
    const fxq_node *found =
        fxq_graph_find(v->graph, v->options.around + (*v->options.around == '%'));
    /* Several nodes may have one origin. The last gives its value, quantize pairs aside. */
    for (const fxq_node *n = fxq_graph_last(v->graph); n && !found; n = fxq_node_previous(n)) {
        bool call = fxq_node_get_kind(n) == FXQ_CALL_FUNCTION;
        found = strcmp(call ? fxq_node_origin(n) : fxq_node_target(n), v->options.around) == 0 &&
                        !is_part_of_pair(n)
                    ? n
                    : NULL;
    }
    if (!found)
        error_set(v->arena.ctx, FXQ_ERROR_INVALID, "no node has the name or the origin '%s'",
                  v->options.around);
    return found;
}

/* Each sweep reaches one edge further. Nothing is reached through a constant, which many may share.
 */
static void mark_neighbours(view *v) {
    int *distance = ARENA_NEW(&v->arena, int, fxq_graph_id_limit(v->graph));
    if (!distance)
        return;
    v->in_reach[fxq_node_id(v->centre)] = true;
    bool grew = true;
    for (int step = 1; grew && step <= (v->options.depth ? v->options.depth : DEFAULT_DEPTH);
         step++) {
        grew = false;
        for (const fxq_node *n = fxq_graph_first(v->graph); n; n = fxq_node_next(n)) {
            for (int i = 0; i < fxq_node_arg_count(n) && !is_folded(v, n); i++) {
                const fxq_node *from = fxq_node_arg(n, i) ? view_source(v, fxq_node_arg(n, i)) : n;
                const fxq_node *inside = v->in_reach[fxq_node_id(n)] ? n : from;
                size_t outside = fxq_node_id(inside == n ? from : n);
                if (!v->in_reach[fxq_node_id(inside)] || v->in_reach[outside] ||
                    distance[fxq_node_id(inside)] == step ||
                    (fxq_node_get_kind(inside) == FXQ_GET_ATTR && inside != v->centre))
                    continue;
                grew = v->in_reach[outside] = true;
                distance[outside] = step;
            }
        }
    }
}

/* The length of the path's first `parts` parts; 0 if it has fewer. */
static size_t module_length(const char *scope, int parts) {
    size_t length = 0;
    for (int part = 0; part < parts; part++) {
        if (!scope[length])
            return 0;
        length += (part > 0) + strcspn(scope + length + (part > 0), ".");
    }
    return length;
}

/* The newest box that the node reads from, by its number; `all_same` says if it is the only one. */
static size_t newest_source_box(const view *v, const fxq_node *n, bool *all_same) {
    size_t newest = 0;
    *all_same = true;
    for (int i = 0; i < fxq_node_arg_count(n); i++) {
        const fxq_node *value = fxq_node_arg(n, i);
        size_t box = value ? v->box_of[fxq_node_id(view_source(v, value))] : 0;
        *all_same = *all_same && (!box || !newest || box == newest);
        newest = box > newest ? box : newest;
    }
    return newest;
}

/* shared_box() for a drawing of blocks, in which arrows lead only from older boxes to newer ones.
 */
static int64_t *box_among_blocks(view *v, const fxq_node *n, map *modules, int64_t *own) {
    block_place place = v->places[fxq_node_id(n)];
    bool all_same = false;
    size_t newest = newest_source_box(v, n, &all_same);
    if (place.module) {
        map_entry *entry = map_insert(modules, &v->arena, place.module);
        /* A module that is called again, as a shared activation is, gets another box. */
        if (entry && (size_t)entry->number < newest)
            entry->number = 0;
        return entry ? &entry->number : NULL;
    }
    /* Calls in no closed module, such as those that build a mask, share a box along a chain. */
    const view_box *before = newest && all_same ? &v->boxes.at[newest - 1] : NULL;
    bool joins = before && !before->module && before->block == place.block &&
                 fxq_node_get_kind(before->first) == FXQ_CALL_FUNCTION;
    *own = joins ? (int64_t)newest : 0;
    return own;
}

/* The slot for the number of the box that the node shares, which is 0 until the box is made. NULL
 * if it shares none. */
static int64_t *shared_box(view *v, const fxq_node *n, map *modules, int64_t *run,
                           const char **module) {
    if (n == v->centre || fxq_node_get_kind(n) == FXQ_OUTPUT)
        return NULL;
    if (v->places) {
        *module = v->places[fxq_node_id(n)].module;
        return box_among_blocks(v, n, modules, run);
    }
    if (v->run_size) {
        *run = *run && v->boxes.at[*run - 1].node_count < v->run_size ? *run : 0;
        return run;
    }
    size_t length = module_length(fxq_node_scope(n), v->options.collapse);
    const char *path = length ? arena_substring(&v->arena, fxq_node_scope(n), length) : NULL;
    map_entry *entry = path ? map_insert(modules, &v->arena, path) : NULL;
    *module = entry ? entry->key : NULL;
    return entry ? &entry->number : NULL;
}

static int64_t add_arrows(view *v, const fxq_node *n, map *seen) {
    size_t to = v->box_of[fxq_node_id(n)] - 1;
    int64_t added = 0;
    for (int i = 0; i < fxq_node_arg_count(n); i++) {
        const fxq_node *value = fxq_node_arg(n, i);
        size_t from = value ? v->box_of[fxq_node_id(view_source(v, value))] : 0;
        if (from-- == 0 || from == to)
            continue;
        char key[48];
        snprintf(key, sizeof key, "%zx %zx", from, to);
        if (map_find(seen, key))
            continue;
        added += map_insert(seen, &v->arena, key) &&
                 VEC_PUSH(&v->arena, &v->arrows, ((arrow){from, to, value}));
        v->boxes.at[to].follows_input |= v->boxes.at[from].follows_input;
        if (from < to)
            v->boxes.at[to].rank = max64(v->boxes.at[to].rank, v->boxes.at[from].rank + 1);
    }
    return added;
}

static void mark_side_arrows(view *v) {
    arrow *end = v->arrows.at + v->arrows.count;
    for (const arrow *a = v->arrows.at; a < end; a++) {
        view_box *from = &v->boxes.at[a->from];
        const char *block = v->boxes.at[a->to].block;
        if (block && block != from->block && block != from->last_reading_block) {
            from->reading_blocks++;
            from->last_reading_block = block;
        }
    }
    for (const arrow *a = v->arrows.at; a < end; a++)
        v->boxes.at[a->to].has_main_input |=
            v->boxes.at[a->from].reading_blocks < FEWEST_SIDE_READERS;
    for (arrow *a = v->arrows.at; a < end; a++) {
        const view_box *to = &v->boxes.at[a->to];
        a->is_aside = v->boxes.at[a->from].reading_blocks >= FEWEST_SIDE_READERS && to->block &&
                      to->has_main_input;
        for (const arrow *earlier = v->arrows.at; a->is_aside && !a->is_hidden && earlier < a;
             earlier++)
            a->is_hidden = earlier->is_aside && earlier->from == a->from &&
                           view_source(v, earlier->value) == view_source(v, a->value);
    }
}

static void note_region(const view *v, view_box *b, const fxq_node *n) {
    if (!v->options.partition || fxq_node_get_kind(n) != FXQ_CALL_FUNCTION)
        return;
    int region = v->options.partition->regions[fxq_node_id(n)];
    b->is_mixed = b->is_mixed || (b->has_calls && b->region != region);
    b->region = b->is_mixed ? -1 : region;
    b->has_calls = true;
}

/* Makes the boxes and arrows. False if they are too many to draw, and they may then be unfinished.
 */
static bool group(view *v) {
    map modules = {0};
    map arrows = {0};
    int64_t run = 0;
    int64_t cost = 0;
    v->boxes.count = v->arrows.count = 0;
    for (const fxq_node *n = fxq_graph_first(v->graph); n; n = fxq_node_next(n)) {
        v->box_of[fxq_node_id(n)] = 0;
        if (!view_shows(v, n))
            continue;
        const char *module = NULL;
        int64_t own = 0;
        int64_t *number = shared_box(v, n, &modules, &run, &module);
        number = number ? number : &own;
        view_box fresh = {n, n, module, v->places ? v->places[fxq_node_id(n)].block : NULL,
                          .region = -1};
        if (!*number && VEC_PUSH(&v->arena, &v->boxes, fresh))
            *number = (int64_t)v->boxes.count;
        if (failed(v->arena.ctx))
            return true;
        assert(*number > 0 && (size_t)*number <= v->boxes.count);
        v->box_of[fxq_node_id(n)] = (size_t)*number;
        v->boxes.at[*number - 1].last = n;
        v->boxes.at[*number - 1].node_count++;
        v->boxes.at[*number - 1].follows_input |= fxq_node_get_kind(n) == FXQ_PLACEHOLDER;
        note_region(v, &v->boxes.at[*number - 1], n);
        cost += add_arrows(v, n, &arrows);
        if (!v->options.unlimited && (cost > MOST_COST || v->boxes.count > MOST_BOXES_READABLE))
            return false;
    }
    if (v->places && v->arrows.count)
        mark_side_arrows(v);
    /* What depends on no input is placed just above its first reader, not at the top. */
    for (size_t i = v->arrows.count; i-- > 0;) {
        view_box *from = &v->boxes.at[v->arrows.at[i].from];
        from->rank = from->follows_input ? from->rank : v->boxes.at[v->arrows.at[i].to].rank - 1;
    }
    for (const arrow *a = v->arrows.at; a < v->arrows.at + v->arrows.count; a++)
        cost += a->is_hidden ? 0 : llabs(v->boxes.at[a->to].rank - v->boxes.at[a->from].rank);
    return v->options.unlimited || cost <= MOST_COST;
}

/* From the least loss of detail to the most: compact, then ever larger modules, then runs of nodes.
 */
static void reduce(view *v) {
    v->reduced = v->options.compact = true;
    v->places = NULL;
    int deepest = v->options.collapse ? v->options.collapse : MOST_LEVELS;
    for (v->options.collapse = deepest; v->options.collapse > 0; v->options.collapse--) {
        if (group(v)) {
            bool any_module = false;
            for (size_t i = 0; i < v->boxes.count; i++)
                any_module = any_module || v->boxes.at[i].module;
            v->options.collapse = any_module ? v->options.collapse : 0;
            return;
        }
    }
    for (v->run_size = 4; !group(v);)
        v->run_size *= 4;
}

static bool wants_overview(const view *v) {
    int64_t calls = 0;
    for (const fxq_node *n = fxq_graph_first(v->graph); n; n = fxq_node_next(n))
        calls += fxq_node_get_kind(n) == FXQ_CALL_FUNCTION && !is_part_of_pair(n);
    return calls > MOST_CALLS_IN_FULL && !v->options.compact && !v->options.around &&
           !v->options.collapse && !v->options.unlimited;
}

bool view_make(view *v, const fxq_graph *graph, const fxq_drawing_options *options) {
    fxq_context *ctx = fxq_graph_context(graph);
    *v = (view){graph, .arena = {.ctx = ctx}};
    if (!options_read(ctx, &v->options, sizeof v->options, options))
        return false;
    if (v->options.partition && v->options.partition->graph != graph)
        return FAIL(ctx, FXQ_ERROR_INVALID, "a partition can be drawn only with its own graph");
    v->in_reach = ARENA_NEW(&v->arena, bool, fxq_graph_id_limit(graph));
    v->box_of = ARENA_NEW(&v->arena, size_t, fxq_graph_id_limit(graph));
    v->fixed_source = ARENA_NEW(&v->arena, const fxq_node *, fxq_graph_id_limit(graph));
    v->centre = v->options.around ? find_centre(v) : NULL;
    if (!v->in_reach || !v->box_of || !v->fixed_source || failed(ctx))
        return false;
    for (const fxq_node *n = fxq_graph_first(graph); n; n = fxq_node_next(n))
        v->fixed_source[fxq_node_id(n)] = find_fixed_source(v, n);
    if (v->centre)
        mark_neighbours(v);
    v->is_overview = wants_overview(v);
    v->options.compact = v->options.compact || v->options.collapse > 0 || v->is_overview;
    /* A ranking and a partition speak of single nodes, which a module's box would hide. */
    if (v->is_overview && !v->options.harm && !v->options.partition)
        v->places = find_blocks(v);
    if (!group(v))
        reduce(v);
    return !failed(ctx);
}
