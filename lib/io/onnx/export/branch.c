/* Turning `choose` back into If, and loops into Loop. Each node goes into the innermost subgraph
 * that holds all its readers, so that it runs no more often than it does here. */
#include "base/text/text.h"
#include "io/onnx/export/exporter.h"

enum { DEEPEST_BRANCH = 100 };

typedef struct region {
    struct region *outer;
    int depth;
    const fxq_node *loop;             /* whose body it is, or NULL */
    VEC(fxq_node *) nodes;            /* from the last back */
    VEC(struct junction *) junctions; /* likewise */
} region;

/* The calls of `choose` that become one If. It is written in the place of the first listed. */
typedef struct junction {
    VEC(fxq_node *) choices;
    region *cases;
    size_t place;
} junction;

/* Places count back from the end of the graph. */
typedef struct demand {
    region *home; /* NULL if nothing reads the node */
    size_t place, first_reader;
    junction *opens;
    region *body; /* of a `repeat` */
} demand;

typedef struct layout {
    exporter *ex;
    demand *demands; /* by node id */
    map definers;    /* a symbol's text, to the call that reads it */
    map carriers;    /* and to the `choose` whose shape has it */
} layout;

static demand *demand_of(const layout *l, const fxq_node *n) {
    return &l->demands[fxq_node_id(n)];
}

static void require(const layout *l, const fxq_node *n, region *reader, size_t place) {
    demand *d = demand_of(l, n);
    region *home = d->home ? d->home : reader;
    while (home != reader) {
        if (home->depth > reader->depth)
            home = home->outer;
        else
            reader = reader->outer;
    }
    d->home = home;
    d->first_reader = place;
}

static const char *end_of_name(const layout *l, const char *at) {
    text ignored = {.ctx = l->ex->ctx};
    if (*at == '"' && *(at = text_add_unescaped(&ignored, at + 1, '"')))
        at++;
    text_free(&ignored);
    while (is_word_char(*at))
        at++;
    return at;
}

static void require_symbols(const layout *l, fxq_dim size, region *reader, size_t place) {
    for (const char *at = fxq_dim_is_constant(size) ? "" : size_formula(l->ex, size); *at;) {
        const char *end = end_of_name(l, at);
        const char *name = or_empty(arena_substring(&l->ex->arena, at, (size_t)(end - at)));
        const fxq_node *source = map_pointer(&l->carriers, name);
        if (!source || demand_of(l, source)->place)
            source = map_pointer(&l->definers, name);
        if (source)
            require(l, source, reader, place);
        at = end > at ? end : at + 1;
    }
}

static void note_symbols(layout *l, fxq_node *n) {
    bool chooses = fxq_node_is_call(n, "choose");
    fxq_literal symbols = chooses || fxq_node_is_call(n, "read_sizes")
                              ? literal_of(n, chooses ? "shape" : "sizes")
                              : (fxq_literal){0};
    for (int i = 0; i < symbols.count; i++) {
        const char *name = size_formula(l->ex, symbols.ints[i]);
        const fxq_node *definer = map_pointer(&l->definers, name);
        map_entry *entry =
            !chooses || (definer && fxq_node_is_call(arg_of(definer, 0), "choose"))
                ? map_insert(chooses ? &l->carriers : &l->definers, &l->ex->arena, name)
                : NULL;
        if (entry && !entry->pointer)
            entry->pointer = n;
    }
}

static bool can_join(const layout *l, const junction *j, const fxq_node *n) {
    const fxq_node *model = j->choices.at[0];
    bool same = integer_of(model, "index") == integer_of(n, "index") &&
                fxq_node_arg_count(model) == fxq_node_arg_count(n) &&
                demand_of(l, n)->first_reader < j->place;
    for (int i = 0; same && i < fxq_node_arg_count(n); i++)
        same = !arg_of(n, i) == !arg_of(model, i);
    return same;
}

static junction *junction_for(const layout *l, const fxq_node *n) {
    arena *memory = &l->ex->arena;
    demand *d = demand_of(l, n);
    region *home = d->home;
    if (home->junctions.count && can_join(l, home->junctions.at[home->junctions.count - 1], n))
        return home->junctions.at[home->junctions.count - 1];
    junction *j = d->opens = ARENA_NEW(memory, junction, 1);
    region *cases = ARENA_NEW(memory, region, fxq_node_arg_count(n));
    if (home->depth == DEEPEST_BRANCH)
        (void)REFUSED(l->ex, "branches are nested over %d deep", DEEPEST_BRANCH);
    if (failed(l->ex->ctx) || !VEC_PUSH(memory, &home->junctions, j))
        return NULL;
    *j = (junction){.cases = cases, .place = d->place};
    for (int i = 0; i < fxq_node_arg_count(n); i++)
        cases[i] = (region){home, home->depth + 1};
    return j;
}

/* Where the call's arguments are computed. A `loop` lies in its body, but reads from outside. */
static region *region_read_by(const layout *l, const fxq_node *n) {
    demand *d = demand_of(l, n);
    if (fxq_node_is_call(n, "loop") && d->home->outer)
        return d->home->outer;
    if (!fxq_node_is_call(n, "repeat"))
        return d->home;
    if (d->home->depth == DEEPEST_BRANCH)
        (void)REFUSED(l->ex, "loops are nested over %d deep", DEEPEST_BRANCH);
    return d->body = arena_copy(&l->ex->arena, &(region){d->home, d->home->depth + 1, arg_of(n, 0)},
                                sizeof(region));
}

/* ONNX draws anew in each trip, so noise stays out of the loops whose trips are not its keys. */
static region *home_of_noise(const fxq_node *n, region *home) {
    for (const region *r = home; r; r = r->outer) {
        bool is_key = false;
        for (int i = 0; i < fxq_node_arg_count(n); i++)
            is_key = is_key || arg_of(n, i) == r->loop;
        home = r->loop && !is_key ? r->outer : home;
    }
    return home;
}

static void place_call(const layout *l, fxq_node *n) {
    demand *d = demand_of(l, n);
    if (fxq_node_is_call(n, "random"))
        d->home = home_of_noise(n, d->home);
    region *reader = region_read_by(l, n);
    junction *j = fxq_node_is_call(n, "choose") ? junction_for(l, n) : NULL;
    if (!reader || !VEC_PUSH(&l->ex->arena, &d->home->nodes, n) ||
        (j && !VEC_PUSH(&l->ex->arena, &j->choices, n)))
        return;
    for (int i = 0; i < fxq_node_arg_count(n); i++)
        if (arg_of(n, i))
            require(l, arg_of(n, i), j ? &j->cases[i] : reader, d->place);
    fxq_literal literal;
    for (int i = 0; !fxq_node_is_call(n, "read_sizes") && fxq_node_literal(n, i, &literal); i++)
        for (int k = 0; k < literal.count && !(j && strcmp(literal.name, "shape") == 0); k++)
            require_symbols(l, literal.ints[k], reader, d->place);
}

static void write_region(const layout *l, const region *r);
static void write_cases(const layout *l, const junction *j, int first, int end, value *results);

static map copy_of(exporter *ex, map m) {
    m.entries =
        m.capacity ? arena_copy(&ex->arena, m.entries, m.capacity * sizeof *m.entries) : NULL;
    return m.entries ? m : (map){0};
}

/* What is computed inside cannot be seen from outside, so the caches are put back afterwards. */
exporter open_subgraph(exporter *ex) {
    exporter around = *ex;
    memset(&ex->nodes, 0, sizeof ex->nodes);
    ex->shared = copy_of(ex, ex->shared);
    ex->extents = copy_of(ex, ex->extents);
    return around;
}

Onnx__Graph *close_subgraph(exporter *ex, const exporter *around, const char *name,
                            Onnx__Value **outputs, size_t count) {
    Onnx__Graph *graph = ARENA_NEW(&ex->arena, Onnx__Graph, 1);
    if (!graph)
        return NULL;
    for (size_t i = 0; i < ex->nodes.count; i++)
        ex->nodes.at[i]->name = unique_name(ex, &ex->node_names, ex->nodes.at[i]->name);
    onnx__graph__init(graph);
    graph->name = unique_name(ex, &ex->node_names, name);
    graph->nodes = ex->nodes.at;
    graph->n_nodes = ex->nodes.count;
    graph->outputs = outputs;
    graph->n_outputs = count;
    ex->nodes = around->nodes;
    ex->shared = around->shared;
    ex->extents = around->extents;
    return graph;
}

static Onnx__Graph *write_branch(const layout *l, const junction *j, int first, int end) {
    exporter *ex = l->ex;
    Onnx__Value **outputs = ARENA_NEW(&ex->arena, Onnx__Value *, j->choices.count);
    value *results = ARENA_NEW(&ex->arena, value, j->choices.count);
    if (failed(ex->ctx))
        return NULL;
    const exporter around = open_subgraph(ex);
    write_cases(l, j, first, end, results);
    for (size_t i = 0; i < j->choices.count && !failed(ex->ctx); i++) {
        ex->node = j->choices.at[i];
        outputs[i] = describe(ex, add_node(ex, "Identity", &results[i], 1), type_at(ex->node));
    }
    return close_subgraph(ex, &around, "branch", outputs, j->choices.count);
}

void add_subgraph(exporter *ex, const char *name, Onnx__Graph *graph) {
    Onnx__Attribute *a = add_attribute(ex, int_literal(name, 0));
    if (!a)
        return;
    a->has_integer = false;
    a->kind = ONNX__ATTRIBUTE__KIND__GRAPH;
    a->graph = graph;
}

/* Halves the range of cases until one is left. ONNX cannot raise an error, so a case that would be
 * one goes the way of a neighbour. */
static void write_cases(const layout *l, const junction *j, int first, int end, value *results) {
    exporter *ex = l->ex;
    fxq_node *model = j->choices.at[0];
    while (!arg_of(model, first))
        first++;
    while (!arg_of(model, end - 1))
        end--;
    if (end - first == 1) {
        write_region(l, &j->cases[first]);
        for (size_t i = 0; i < j->choices.count; i++)
            results[i] = value_of(ex, arg_of(j->choices.at[i], first));
        return;
    }
    int middle = (first + end) / 2;
    ex->node = model;
    value index = sizes_value(ex, &(fxq_dim){integer_of(model, "index")}, 1);
    Onnx__Graph *low = write_branch(l, j, first, middle);
    Onnx__Graph *high = write_branch(l, j, middle, end);
    results[0] = spell(ex, VALUES(index), "If(GreaterOrEqual(a, [%d]))", middle);
    for (size_t i = 1; i < j->choices.count; i++)
        results[i] = add_output(ex);
    add_subgraph(ex, "then_branch", high);
    add_subgraph(ex, "else_branch", low);
}

/* A branch of one node. The rank of its result may vary, so it declares none. */
static Onnx__Graph *write_step(exporter *ex, value x, const char *spelling) {
    const exporter around = open_subgraph(ex);
    Onnx__Value *result = describe(ex, spell(ex, VALUES(x), "%s", spelling), type_at(ex->node));
    if (result)
        result->type->tensor->shape = NULL;
    return close_subgraph(
        ex, &around, "branch",
        (Onnx__Value **)arena_copy(&ex->arena, (Onnx__Value *[]){result}, sizeof(Onnx__Value *)),
        1);
}

/* As PyTorch writes `squeeze`: an If for each axis. The last goes first, so that none has moved. */
value squeezed_value(exporter *ex, unsigned axes) {
    value x = value_of(ex, ex->node);
    value is_one[FXQ_MAX_RANK] = {0};
    for (int axis = 0; axis < FXQ_MAX_RANK; axis++)
        if (axes >> axis & 1)
            is_one[axis] = spell(ex, VALUES(x), "Equal(Gather(Shape(a), [%d]), [1])", axis);
    for (int axis = FXQ_MAX_RANK; axis-- > 0;) {
        if (!is_one[axis])
            continue;
        Onnx__Graph *without =
            write_step(ex, x, or_empty(arena_format(&ex->arena, "Squeeze(a, [%d])", axis)));
        Onnx__Graph *with = write_step(ex, x, "Identity(a)");
        x = add_node(ex, "If", &is_one[axis], 1);
        add_subgraph(ex, "then_branch", without);
        add_subgraph(ex, "else_branch", with);
    }
    return x;
}

static void write_junction(const layout *l, const junction *j) {
    value *results = ARENA_NEW(&l->ex->arena, value, j->choices.count);
    if (results)
        write_cases(l, j, 0, fxq_node_arg_count(j->choices.at[0]), results);
    for (size_t i = 0; i < j->choices.count && !failed(l->ex->ctx); i++) {
        l->ex->values[fxq_node_id(j->choices.at[i])].items[0] = results[i];
        note_extents(l->ex, j->choices.at[i]);
    }
}

typedef struct loop_body {
    const layout *layout;
    const region *region;
} loop_body;

static void write_body(const void *work) {
    const loop_body *body = work;
    write_region(body->layout, body->region);
}

static void write_region(const layout *l, const region *r) {
    for (size_t i = r->nodes.count; i-- > 0 && !failed(l->ex->ctx);) {
        fxq_node *n = r->nodes.at[i];
        if (demand_of(l, n)->opens)
            write_junction(l, demand_of(l, n)->opens);
        else if (demand_of(l, n)->body)
            write_loop(l->ex, n, write_body, &(loop_body){l, demand_of(l, n)->body});
        else if (!fxq_node_is_call(n, "choose"))
            write_node(l->ex, n);
    }
}

void write_nodes(exporter *ex) {
    layout l = {ex, ARENA_NEW(&ex->arena, demand, fxq_graph_id_limit(ex->graph))};
    region top = {0};
    size_t place = 0;
    fxq_graph_verify(ex->graph); /* for how its loops nest */
    for (fxq_node *n = fxq_graph_first(ex->graph); n; n = fxq_node_next(n))
        note_symbols(&l, n);
    for (fxq_node *n = fxq_graph_last(ex->graph); n && !failed(ex->ctx); n = fxq_node_previous(n)) {
        demand *d = demand_of(&l, n);
        d->place = ++place;
        if (fxq_node_get_kind(n) != FXQ_CALL_FUNCTION)
            d->home = &top;
        if (d->home)
            place_call(&l, n);
    }
    write_region(&l, &top);
}
