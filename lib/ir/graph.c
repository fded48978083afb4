/* Making and editing nodes. */
#include "ir/graph.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

/* Leaves room for 2^36 appended nodes, and 27 halvings between any two. */
#define ORDER_GAP ((uint64_t)1 << 27)

bool is_absent_or_constant(const fxq_node *n) {
    return !n || constant_of(n);
}

void blame(fxq_context *ctx, const fxq_node *n) {
    text label = {.ctx = ctx};
    if (n->name)
        text_format(&label, "node %%%s", n->name);
    if (*n->origin) {
        text_add(&label, n->name ? " from " : "node ");
        text_add_quoted(&label, n->origin);
    }
    if (label.length)
        error_prefix(ctx, "%s", label.chars);
    if (!ctx->node[0])
        snprintf(ctx->node, sizeof ctx->node, "%s", *n->origin || !n->name ? n->origin : n->name);
    text_free(&label);
}

void graph_inherit_origin(fxq_graph *g, const fxq_node *n) {
    g->insert.origin = n ? n->origin : "";
    g->insert.scope = n ? n->scope : "";
}

void graph_insert_before(fxq_graph *g, fxq_node *n) {
    g->insert.before = n ? n : g->output;
    graph_inherit_origin(g, n);
}

void graph_insert_after(fxq_graph *g, fxq_node *n) {
    g->insert.before = node_next(n);
    graph_inherit_origin(g, n);
}

static fxq_node *successor(const fxq_graph *g) {
    return g->insert.before->erased ? node_next(g->insert.before) : g->insert.before;
}

/* Spreads out the shortest run of following nodes whose labels span more than its length squared,
 * which makes insertion amortised logarithmic (Dietz and Sleator). */
static void assign_order(fxq_node *n) {
    uint64_t start = n->previous ? n->previous->order : 0;
    uint64_t slots = 2;
    const fxq_node *end = n->next;
    for (; end->next && end->order - start <= slots * slots; end = end->next)
        slots++;
    uint64_t gap = (end->order - start) / slots;
    for (; n != end; n = n->next)
        n->order = start += gap < ORDER_GAP ? gap : ORDER_GAP;
}

static fxq_node *node_new(fxq_graph *g, fxq_node_kind kind, int arg_count, int result_count) {
    if (g->id_count >= MOST_GRAPH_NODES) {
        error_set(g->ctx, FXQ_ERROR_UNSUPPORTED, "a graph may have at most %d nodes",
                  MOST_GRAPH_NODES);
        return NULL;
    }
    fxq_node *n = ARENA_NEW(&g->node_arena, fxq_node, 1);
    use *args = ARENA_NEW(&g->arena, use, arg_count);
    fxq_tensor *results = ARENA_NEW(&g->arena, fxq_tensor, result_count);
    if (!n || !args || !results)
        return NULL;
    *n = (fxq_node){.kind = kind, .graph = g, .arg_count = arg_count, .args = args};
    n->results = kind == FXQ_OUTPUT ? NULL : results;
    n->origin = g->insert.origin;
    n->scope = g->insert.scope;
    return n;
}

static const char *choose_name(fxq_node *n, const char *candidate) {
    fxq_graph *g = n->graph;
    if (g->unindexed)
        return g->next_name ? arena_string(&g->arena, g->next_name)
               : candidate  ? name_with_id(&g->arena, candidate, g->id_count)
                            : NULL;
    return g->next_name ? node_name_keep(&g->names, &g->arena, g->next_name, n)
                        : node_name_new(&g->names, &g->arena, candidate, n);
}

static void release_path(fxq_graph *g, const char *path) {
    if (!g->unindexed)
        path_give_up(&g->paths, path);
}

/* Names a finished node, and puts it at the insertion point and on its arguments' use lists. */
static fxq_node *node_link(fxq_node *n, const char *candidate) {
    fxq_graph *g = n->graph;
    n->name = choose_name(n, g->suggested_name ? g->suggested_name : candidate);
    g->next_name = g->suggested_name = NULL;
    if (!n->name)
        return NULL;
    n->id = g->id_count++;
    g->edits++;
    g->op_bits |= n->op ? op_bit(n->op) : 0;
    g->traits |= n->op ? n->op->traits : 0;
    n->next = successor(g);
    n->previous = n->next->previous;
    n->next->previous = n;
    *(n->previous ? &n->previous->next : &g->first) = n;
    assign_order(n);
    for (int axis = 0; axis < n->results->rank; axis++)
        dim_note_extent(&g->dims, n->results->shape[axis]);
    for (use *u = n->args; u < n->args + n->arg_count; u++) {
        u->user = n;
        use_set(u, u->value);
    }
    return n;
}

fxq_graph *fxq_graph_new(fxq_context *ctx) {
    fxq_graph *g = failed(ctx) ? NULL : mem_zeroed(ctx, 1, sizeof *g);
    if (!g)
        return NULL;
    g->ctx = g->arena.ctx = g->node_arena.ctx = ctx;
    g->dims.arena = &g->arena;
    graph_inherit_origin(g, NULL);
    fxq_node *output = node_new(g, FXQ_OUTPUT, 0, 0);
    if (output) {
        output->name = output->target = node_name_new(&g->names, &g->arena, "output", output);
        output->id = g->id_count++;
        output->order = UINT64_MAX;
        g->first = g->output = g->insert.before = output;
    }
    if (!failed(ctx))
        return g;
    fxq_graph_free(g);
    return NULL;
}

void fxq_graph_free(fxq_graph *graph) {
    if (!graph)
        return;
    EACH_NODE(n, graph) {
        constant_release(n->constant);
    }
    arena_free(&graph->node_arena);
    arena_free(&graph->arena);
    mem_free(graph->ctx, graph);
}

static bool check_room(const fxq_graph *g, size_t count, const char *what) {
    return count < MOST_GRAPH_ENDS || FAIL(g->ctx, FXQ_ERROR_UNSUPPORTED,
                                           "a graph may have at most %d %s", MOST_GRAPH_ENDS, what);
}

static bool check_input(const fxq_graph *g, const char *name, const fxq_tensor *type) {
    if (map_pointer(&g->inputs_by_name, name))
        return FAIL(g->ctx, FXQ_ERROR_INVALID, "there is already an input of that name");
    return check_room(g, g->inputs.count, "inputs") && type_check(&g->dims, type);
}

fxq_node *fxq_add_input(fxq_graph *graph, const char *name, const fxq_tensor *type) {
    if (!graph || failed(graph->ctx) || !check_given(graph->ctx, name, "an input's name") ||
        !check_given(graph->ctx, type, "an input's type"))
        return NULL;
    if (!check_input(graph, name, type)) {
        dim_explain_huge(graph->ctx, type->shape, type->rank <= FXQ_MAX_RANK ? type->rank : 0);
        error_prefix(graph->ctx, "input '%s'", name);
        return NULL;
    }
    fxq_node *n = node_new(graph, FXQ_PLACEHOLDER, 0, 1);
    if (!n || !VEC_PUSH(&graph->arena, &graph->inputs, n))
        return NULL;
    n->results[0] = type_of(type);
    map_entry *named = map_insert(&graph->inputs_by_name, &graph->arena, name);
    n->target = named ? named->key : NULL;
    fxq_node **slot = &graph->inputs.at[graph->inputs.count - 1];
    if (!named || !node_link(n, name)) {
        graph->inputs.count--;
        return NULL;
    }
    named->pointer = n;
    for (; slot > graph->inputs.at && slot[-1]->order > n->order; slot--)
        *slot = slot[-1];
    return *slot = n;
}

fxq_node *graph_constant(fxq_graph *g, const char *path, constant *value) {
    fxq_node *n = value && !failed(g->ctx) ? node_new(g, FXQ_GET_ATTR, 0, 1) : NULL;
    if (n) {
        n->results[0] = value->tensor;
        n->target = g->unindexed ? arena_substring(&g->arena, path, name_passed_length(path))
                                 : path_take(&g->paths, &g->arena, path, n);
    }
    if (n && n->target && node_link(n, n->target)) {
        n->constant = value;
        return n;
    }
    if (n && n->target)
        release_path(g, n->target);
    constant_release(value);
    return NULL;
}

fxq_node *graph_scalar(fxq_graph *g, const char *path, fxq_dtype dtype, double value) {
    constant *c = constant_new(g->ctx, &(fxq_tensor){.dtype = dtype});
    if (c)
        element_set_real(&c->tensor, 0, value);
    return graph_constant(g, path, c);
}

fxq_node *graph_getitem(fxq_graph *g, fxq_node *tuple, int index) {
    return CALL(g, &op_getitem, &(getitem_attrs){index}, tuple);
}

bool check_member(const fxq_graph *g, const fxq_node *n) {
    return (n->graph == g && !n->erased) ||
           FAIL(g->ctx, FXQ_ERROR_INVALID, "%%%s %s", n->name,
                n->graph == g ? "has been erased" : "belongs to another graph");
}

bool check_value(const fxq_graph *g, const fxq_node *value, const fxq_node *place,
                 bool wants_tuple) {
    const char *fault = value->order >= place->order     ? "is not defined yet"
                        : is_tuple(value) == wants_tuple ? NULL
                        : wants_tuple                    ? "is not a tuple"
                                                         : "is a tuple: use getitem";
    return check_member(g, value) &&
           (!fault || FAIL(g->ctx, FXQ_ERROR_INVALID, "%%%s %s", value->name, fault));
}

/* Checks the axis literals, and rewrites negative ones, which only a new node can have. */
static bool normalise_axes(const fxq_node *n) {
    /* A scalar accepts axis 0, so that the default needs no exception. */
    int rank = n->arg_count && arg(n, 0) && arg(n, 0)->results->rank ? arg(n, 0)->results->rank : 1;
    EACH_FIELD(f, n->op->fields) {
        int count = 0;
        fxq_dim *axes = field_ints(f, (void *)n->attrs, &count);
        for (int i = 0; i < count && (f->kind == FIELD_AXIS || f->kind == FIELD_AXES); i++) {
            if (axes[i] < -rank || axes[i] >= rank)
                return FAIL(n->graph->ctx, FXQ_ERROR_INVALID,
                            "%s: `%s` has %lld, but the argument has %d axes", n->op->name, f->name,
                            (long long)axes[i], rank);
            if (axes[i] < 0)
                axes[i] += rank;
        }
    }
    return true;
}

op_call node_call(const fxq_node *n, const fxq_tensor **in, fxq_tensor *out) {
    for (int i = 0; i < n->arg_count; i++)
        in[i] = arg(n, i) ? arg(n, i)->results : NULL;
    return (op_call){n->op, n->graph->ctx, &n->graph->dims, n->arg_count, in, n->attrs, out};
}

static bool infer_getitem(const fxq_node *n, fxq_tensor *out) {
    int64_t index = ((const getitem_attrs *)n->attrs)->index;
    if (!arg(n, 0) || index < 0 || index >= arg(n, 0)->op->tuple_size)
        return FAIL(n->graph->ctx, FXQ_ERROR_INVALID, "getitem needs a tuple and an `index` in it");
    *out = arg(n, 0)->results[index];
    return true;
}

bool node_infer(const fxq_node *n, fxq_tensor *out) {
    if (n->op == &op_getitem)
        return infer_getitem(n, out);
    if (!normalise_axes(n))
        return false;
    fxq_context *ctx = n->graph->ctx;
    const fxq_tensor *few[MAX_PARAMS];
    const fxq_tensor **in =
        n->arg_count <= MAX_PARAMS ? few : mem_alloc(ctx, (size_t)n->arg_count, sizeof(void *));
    if (!in)
        return false;
    op_call call = node_call(n, in, out);
    bool ok = op_infer(&call);
    if (in != few)
        mem_free(ctx, in);
    return ok;
}

static bool take_declared_types(fxq_node *n, const fxq_tensor *declared) {
    for (int i = 0; i < op_result_count(n->op) && type_check(&n->graph->dims, &declared[i]); i++)
        n->results[i] = type_of(&declared[i]);
    return !failed(n->graph->ctx);
}

static bool fill_call(fxq_node *n, const void *attrs, fxq_node *const *args, int count,
                      const fxq_tensor *declared) {
    fxq_graph *g = n->graph;
    const fxq_op *op = n->op;
    if (count < 0 || count > n->arg_count)
        return FAIL(g->ctx, FXQ_ERROR_INVALID, "%s takes at most %d arguments, not %d", op->name,
                    n->arg_count, count);
    for (int i = 0; i < count; i++) {
        if (args[i] && !check_value(g, args[i], successor(g), op == &op_getitem))
            return false;
        n->args[i].value = args[i];
    }
    void *own = arena_alloc(&g->arena, 1, op->attrs_size);
    if (!own)
        return false;
    if (attrs)
        memcpy(own, attrs, op->attrs_size);
    else
        fields_set_defaults(op->fields, own);
    n->attrs = own;
    if (declared && has_trait(n, OP_UNREGISTERED))
        return take_declared_types(n, declared);
    g->ill_typed = !node_infer(n, n->results) && g->ctx->status == FXQ_ERROR_INVALID;
    return !failed(g->ctx);
}

fxq_node *graph_call(fxq_graph *g, const fxq_op *op, const void *attrs, fxq_node *const *args,
                     int count) {
    return graph_call_declared(g, op, attrs, args, count, NULL);
}

/* What a call's name is made from: its op's name, without a custom op's namespace. */
static const char *name_stem(fxq_graph *g, const fxq_op *op) {
    return op->traits & (OP_CUSTOM | OP_UNREGISTERED)
               ? name_from_target(&g->arena, strrchr(op->name, '.') + 1)
               : op->name;
}

fxq_node *graph_call_declared(fxq_graph *g, const fxq_op *op, const void *attrs,
                              fxq_node *const *args, int count, const fxq_tensor *declared) {
    if (failed(g->ctx))
        return NULL;
    int slots = op->traits & OP_VARIADIC && count > 0 ? count : op_param_count(op);
    fxq_node *n = node_new(g, FXQ_CALL_FUNCTION, slots, op_result_count(op));
    if (!n)
        return NULL;
    n->op = op;
    n->target = op->name;
    if (fill_call(n, attrs, args, count, declared))
        return node_link(n, name_stem(g, op));
    n->name = g->next_name;
    g->next_name = NULL;
    blame(g->ctx, n);
    return NULL;
}

fxq_node *graph_copy_call(fxq_graph *g, const fxq_node *model, fxq_node *const *args) {
    int results = op_result_count(model->op);
    fxq_node *n = failed(g->ctx) ? NULL : node_new(g, FXQ_CALL_FUNCTION, model->arg_count, results);
    if (!n)
        return NULL;
    n->op = model->op;
    n->target = model->target;
    n->attrs = arena_copy(&g->arena, model->attrs, n->op->attrs_size);
    memcpy(n->results, model->results, (size_t)results * sizeof *n->results);
    for (int i = 0; i < n->arg_count; i++)
        n->args[i].value = args[i];
    return n->attrs ? node_link(n, model->name) : NULL;
}

static void use_unlink(use *u) {
    if (u->link) {
        *u->link = u->next;
        if (u->next)
            u->next->link = u->link;
    }
    u->link = NULL;
}

void use_set(use *u, fxq_node *value) {
    u->user->graph->edits++;
    use_unlink(u);
    u->value = value;
    if (!value)
        return;
    u->next = value->uses;
    if (u->next)
        u->next->link = &u->next;
    u->link = &value->uses;
    value->uses = u;
}

/* The slots are list links, so they cannot simply be copied to a larger array. */
static bool grow_output(fxq_graph *g) {
    fxq_node *output = g->output;
    use *slots = ARENA_NEW(&g->arena, use, g->output_names.capacity);
    if (!slots)
        return false;
    for (int i = 0; i < output->arg_count; i++) {
        slots[i].user = output;
        use_set(&slots[i], arg(output, i));
        use_unlink(&output->args[i]);
    }
    output->args = slots;
    return true;
}

static bool add_output(fxq_graph *g, const char *name, fxq_node *value) {
    if (!value)
        return FAIL(g->ctx, FXQ_ERROR_INVALID, "it has no value");
    if (map_pointer(&g->outputs_by_name, name))
        return FAIL(g->ctx, FXQ_ERROR_INVALID, "there is already an output of that name");
    map_entry *named = map_insert(&g->outputs_by_name, &g->arena, name);
    size_t capacity = g->output_names.capacity;
    if (!named || !check_room(g, g->output_names.count, "outputs") ||
        !check_value(g, value, g->output, false) ||
        !VEC_PUSH(&g->arena, &g->output_names, named->key))
        return false;
    if (capacity != g->output_names.capacity && !grow_output(g)) {
        g->output_names.count--;
        g->output_names.capacity = capacity;
        return false;
    }
    named->pointer = g->output;
    use *slot = &g->output->args[g->output->arg_count++];
    slot->user = g->output;
    use_set(slot, value);
    return true;
}

fxq_status fxq_add_output(fxq_graph *graph, const char *name, fxq_node *value) {
    if (graph && !failed(graph->ctx) && check_given(graph->ctx, name, "an output's name") &&
        !add_output(graph, name, value))
        error_prefix(graph->ctx, "output '%s'", name);
    return status_of(graph ? graph->ctx : NULL);
}

fxq_status fxq_graph_set_squeezed_axes(fxq_graph *graph, int output, unsigned axes) {
    if (!graph || failed(graph->ctx))
        return status_of(graph ? graph->ctx : NULL);
    if (output < 0 || output >= graph->output->arg_count)
        error_set(graph->ctx, FXQ_ERROR_INVALID, "there is no output %d", output);
    else if (axes >> arg(graph->output, output)->results->rank)
        error_set(graph->ctx, FXQ_ERROR_INVALID, "output '%s' lacks an axis that it is to squeeze",
                  graph->output_names.at[output]);
    else if (axes != fxq_graph_squeezed_axes(graph, output)) {
        while (graph->squeezed_axes.count <= (size_t)output)
            if (!VEC_PUSH(&graph->arena, &graph->squeezed_axes, 0))
                return status_of(graph->ctx);
        graph->squeezed_axes.at[output] = axes;
    }
    return status_of(graph->ctx);
}

void node_replace_uses(fxq_node *from, fxq_node *to) {
    from->replacement = to;
    to->replacement = NULL; /* or two nodes could come to lead to each other */
    for (use *u = from->uses, *next = NULL; u; u = next) {
        next = u->next;
        if (u->user != to)
            use_set(u, to);
    }
}

static bool is_dead(const fxq_node *n) {
    return n && !n->uses && !n->erased && !has_trait(n, OP_DEFINES_SIZES | OP_CHECKS) &&
           (n->kind == FXQ_CALL_FUNCTION || n->kind == FXQ_GET_ATTR);
}

void node_drop_data(fxq_node *n) {
    constant_release(n->constant);
    n->constant = NULL;
    n->results->data = NULL;
}

static void node_unlink(fxq_node *n) {
    fxq_graph *g = n->graph;
    n->erased = true;
    g->edits++;
    n->next->previous = n->previous;
    *(n->previous ? &n->previous->next : &g->first) = n->next;
    if (n->kind == FXQ_GET_ATTR) {
        release_path(g, n->target);
        node_drop_data(n);
    }
}

void node_erase(fxq_node *n) {
    assert(!n->uses && !n->erased && n != n->graph->output);
    fxq_graph *g = n->graph;
    node_unlink(n);
    for (use *u = n->args; u < n->args + n->arg_count; u++)
        use_unlink(u);
    size_t kept = 0;
    for (size_t i = 0; n->kind == FXQ_PLACEHOLDER && i < g->inputs.count; i++)
        if (g->inputs.at[i] != n)
            g->inputs.at[kept++] = g->inputs.at[i];
    if (n->kind == FXQ_PLACEHOLDER) {
        g->inputs.count--;
        map_find(&g->inputs_by_name, n->target)->pointer = NULL;
    }
}

void node_erase_dead(fxq_node *n) {
    if (!is_dead(n))
        return;
    node_unlink(n);
    for (fxq_node *stack = n; stack;) {
        fxq_node *dead = stack;
        stack = dead->next_dead;
        for (use *u = dead->args; u < dead->args + dead->arg_count; u++) {
            use_unlink(u);
            if (is_dead(u->value)) {
                node_unlink(u->value);
                u->value->next_dead = stack;
                stack = u->value;
            }
        }
    }
}

bool node_replace(fxq_node *from, fxq_node *to) {
    if (!to)
        return false;
    node_replace_uses(from, to);
    node_erase_dead(from);
    return true;
}

void node_inherit_path(fxq_node *n, const fxq_node *erased) {
    fxq_graph *g = n->graph;
    map_entry *path = erased->kind == FXQ_GET_ATTR && !g->unindexed
                          ? map_find(&g->paths.used, erased->target)
                          : NULL;
    if (!path || path->pointer)
        return;
    path_give_up(&g->paths, n->target);
    path->pointer = n;
    n->target = path->key;
}
