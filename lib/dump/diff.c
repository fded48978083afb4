/* What changed between two graphs, in linear time.
 *
 * Each node of the second graph looks for its twin in the first: a node with the same content whose
 * arguments correspond. Failing that it corresponds to the node that it took the place of, so that
 * one change does not make everything after it look new. */
#include "base/checksum.h"
#include "base/map.h"
#include "base/os/float_mode.h"
#include "base/text/text.h"

#include <fxq/dump.h>
#include <string.h>

typedef struct pairing {
    const fxq_node *partner;
    uint64_t identity; /* in the first graph: its id, or for a constant a hash of its value */
    const fxq_node *next_twin; /* in the first graph: the next node with the same key */
    int position;              /* of an input, which is how it is given */
    bool unchanged, listed;    /* in the second graph */
} pairing;

typedef struct differ {
    fxq_context *ctx;
    const fxq_graph *graphs[2];
    pairing *pairings[2]; /* by node id */
    arena arena;
    map twins;
    text key, out;
} differ;

enum { BEFORE, AFTER };

static pairing *pairing_of(const differ *d, int side, const fxq_node *n) {
    return &d->pairings[side][fxq_node_id(n)];
}

static void add_owned(text *to, const fxq_graph *graph, char *part) {
    text_format(to, " %s", part ? part : "");
    fxq_text_free(fxq_graph_context(graph), part);
}

/* All of a node but its name, labels and arguments. */
static void describe_content(differ *d, int side, const fxq_node *n) {
    const fxq_graph *g = d->graphs[side];
    const fxq_tensor *type = fxq_node_tensor(n);
    fxq_node_kind kind = fxq_node_get_kind(n);
    text_clear(&d->key);
    text_format(&d->key, "%d %s", (int)kind, kind == FXQ_GET_ATTR ? "" : fxq_node_target(n));
    if (type)
        add_owned(&d->key, g, fxq_type_text(g, type));
    if (type && type->data)
        text_format(&d->key, " %llx",
                    (unsigned long long)checksum(type->data, fxq_tensor_bytes(type), 0));
    else if (kind == FXQ_GET_ATTR)
        add_owned(&d->key, g, fxq_elements_text(n, 0));
    if (kind == FXQ_PLACEHOLDER)
        text_add_integer(&d->key, pairing_of(d, side, n)->position);
    fxq_literal literal;
    for (int i = 0; fxq_node_literal(n, i, &literal); i++) {
        text_add(&d->key, literal.name);
        add_owned(&d->key, g, fxq_literal_text(g, &literal));
    }
    for (int i = 0; kind == FXQ_OUTPUT && i < fxq_node_arg_count(n); i++)
        text_add_quoted(&d->key, fxq_graph_output_name(g, i));
}

/* Arguments go by their identities in the first graph. */
static const char *key_of(differ *d, int side, const fxq_node *n) {
    describe_content(d, side, n);
    for (int i = 0; i < fxq_node_arg_count(n); i++) {
        const fxq_node *value = fxq_node_arg(n, i);
        const fxq_node *known =
            value && side == AFTER ? pairing_of(d, AFTER, value)->partner : value;
        text_format(&d->key, " %s%zx",
                    known   ? ""
                    : value ? "new"
                            : "none",
                    known ? (size_t)pairing_of(d, BEFORE, known)->identity : 0);
    }
    return text_string(&d->key);
}

static bool is_free(const differ *d, int side, const fxq_node *n) {
    return n && !pairing_of(d, side, n)->partner;
}

static void pair(const differ *d, const fxq_node *before, const fxq_node *after) {
    pairing_of(d, BEFORE, before)->partner = after;
    pairing_of(d, AFTER, after)->partner = before;
}

static bool has_key(differ *d, const fxq_node *before, const char *key) {
    return strcmp(key_of(d, BEFORE, before), key) == 0;
}

/* A twin of the same name is the best, and the first free one next. */
static const fxq_node *find_twin(differ *d, const fxq_node *n) {
    map_entry *entry = map_find(&d->twins, key_of(d, AFTER, n));
    if (!entry)
        return NULL;
    const fxq_node *namesake = fxq_graph_find(d->graphs[BEFORE], fxq_node_name(n));
    if (is_free(d, BEFORE, namesake) && has_key(d, namesake, entry->key))
        return namesake;
    while (entry->pointer && !is_free(d, BEFORE, entry->pointer))
        entry->pointer = (void *)pairing_of(d, BEFORE, entry->pointer)->next_twin;
    return entry->pointer;
}

/* Equal constants are interchangeable, so it does not matter which of them pair up. */
static void identify(differ *d) {
    for (const fxq_node *n = fxq_graph_first(d->graphs[BEFORE]); n; n = fxq_node_next(n)) {
        const char *value = fxq_node_get_kind(n) == FXQ_GET_ATTR ? key_of(d, BEFORE, n) : NULL;
        pairing_of(d, BEFORE, n)->identity =
            value ? checksum(value, strlen(value), 0) : fxq_node_id(n);
    }
}

static void pair_forward(differ *d) {
    for (const fxq_node *n = fxq_graph_last(d->graphs[BEFORE]); n && !failed(d->ctx);
         n = fxq_node_previous(n)) {
        map_entry *entry = map_insert(&d->twins, &d->arena, key_of(d, BEFORE, n));
        if (entry) {
            pairing_of(d, BEFORE, n)->next_twin = entry->pointer;
            entry->pointer = (void *)n;
        }
    }
    for (const fxq_node *n = fxq_graph_first(d->graphs[AFTER]); n && !failed(d->ctx);
         n = fxq_node_next(n)) {
        const fxq_node *partner = find_twin(d, n);
        const fxq_node *namesake = fxq_graph_find(d->graphs[BEFORE], fxq_node_name(n));
        if (!partner && is_free(d, BEFORE, namesake) &&
            fxq_node_get_kind(namesake) == fxq_node_get_kind(n))
            partner = namesake;
        if (partner)
            pair(d, partner, n);
    }
}

/* Unpaired arguments in the same slot of a pair correspond too. Then each pair is judged. */
static void pair_backward(differ *d) {
    for (const fxq_node *n = fxq_graph_last(d->graphs[AFTER]); n && !failed(d->ctx);
         n = fxq_node_previous(n)) {
        const fxq_node *partner = pairing_of(d, AFTER, n)->partner;
        if (!partner)
            continue;
        for (int i = 0; i < fxq_node_arg_count(n); i++)
            if (is_free(d, AFTER, fxq_node_arg(n, i)) &&
                is_free(d, BEFORE, fxq_node_arg(partner, i)))
                pair(d, fxq_node_arg(partner, i), fxq_node_arg(n, i));
        const map_entry *entry = map_find(&d->twins, key_of(d, AFTER, n));
        pairing_of(d, AFTER, n)->unchanged = entry && has_key(d, partner, entry->key);
    }
}

static void add_line(differ *d, int side, const fxq_node *n) {
    text_add(&d->out, side == BEFORE ? "-" : "+");
    add_owned(&d->out, d->graphs[side], fxq_node_text(n, 0));
    text_add(&d->out, "\n");
}

/* In the second graph's order, with each removed node before the first survivor that followed it.
 */
static void list_changes(differ *d) {
    const fxq_node *old = fxq_graph_first(d->graphs[BEFORE]);
    for (const fxq_node *n = fxq_graph_first(d->graphs[AFTER]); n && !failed(d->ctx);
         n = fxq_node_next(n)) {
        pairing *own = pairing_of(d, AFTER, n);
        own->listed = true;
        for (; old && (is_free(d, BEFORE, old) ||
                       pairing_of(d, AFTER, pairing_of(d, BEFORE, old)->partner)->listed);
             old = fxq_node_next(old))
            if (is_free(d, BEFORE, old))
                add_line(d, BEFORE, old);
        if (own->partner && !own->unchanged)
            add_line(d, BEFORE, own->partner);
        if (!own->unchanged)
            add_line(d, AFTER, n);
    }
}

char *fxq_diff_text(const fxq_graph *before, const fxq_graph *after) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(before);
    if (failed(ctx) || failed(fxq_graph_context(after)))
        return NULL;
    differ d = {
        ctx, {before, after}, .arena = {.ctx = ctx}, .key = {.ctx = ctx}, .out = {.ctx = ctx}};
    for (int side = BEFORE; side <= AFTER; side++) {
        d.pairings[side] = ARENA_NEW(&d.arena, pairing, fxq_graph_id_limit(d.graphs[side]));
        for (int i = 0; d.pairings[side] && i < fxq_graph_input_count(d.graphs[side]); i++)
            pairing_of(&d, side, fxq_graph_input(d.graphs[side], i))->position = i;
    }
    if (d.pairings[BEFORE] && d.pairings[AFTER]) {
        identify(&d);
        pair_forward(&d);
        pair_backward(&d);
        list_changes(&d);
    }
    text_free(&d.key);
    arena_free(&d.arena);
    return text_finish(&d.out);
}
