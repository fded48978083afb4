/* Walking a graph's nodes, and those of the graphs that they call. */
#include "io/pt2/reader.h"

#include "base/progress.h"
#include "base/text/text.h"

typedef VEC(const char *) name_list;

static const char *target_of(const json_t *node) {
    const char *target = string_member(node, "target");
    return target +
           (strncmp(target, "torch.ops.", strlen("torch.ops.")) == 0 ? strlen("torch.ops.") : 0);
}

static const json_t *argument_at(const json_t *node, size_t index) {
    return member(json_array_get(member(node, "inputs"), index), "arg");
}

static const json_t *graph_at(const json_t *node, size_t index) {
    return member(member(argument_at(node, index), "as_graph"), "graph");
}

/* Lists are flattened, and a result that is None has no name. */
static name_list result_names(reader *r, const json_t *node) {
    name_list names = {0};
    for (size_t i = 0; i < json_array_size(member(node, "outputs")); i++) {
        const json_t *output = json_array_get(member(node, "outputs"), i);
        const json_t *list = member(output, "as_tensors");
        for (size_t k = 0; k < (list ? json_array_size(list) : 1); k++)
            if (!VEC_PUSH(r->arena, &names,
                          list ? string_member(json_array_get(list, k), "name") : name_of(output)))
                return names;
    }
    while (names.count && !names.at[names.count - 1])
        names.count--;
    return names;
}

/* Older archives name only the results. */
static const char *label_of(reader *r, const json_t *node) {
    if (*string_member(node, "name"))
        return string_member(node, "name");
    name_list names = result_names(r, node);
    return names.count ? or_empty(names.at[0]) : "";
}

/* The stack is "key,path,class" for each module, between semicolons. A path may have commas within
 * parentheses, as in "layers.slice(None, 2, None)". */
static const char *scope_of(reader *r, const json_t *node) {
    const char *stack = string_member(member(node, "metadata"), "nn_module_stack");
    const char *commas[2] = {0};
    int depth = 0;
    for (const char *at = stack; *at; at++) {
        depth += (*at == '(') - (*at == ')');
        if (*at == ',' && depth == 0) {
            commas[0] = commas[1];
            commas[1] = at;
        }
    }
    return commas[0] ? or_empty(arena_substring(r->arena, commas[0] + 1,
                                                (size_t)(commas[1] - commas[0] - 1)))
                     : "";
}

/* Imports the graph at that position among the node's arguments, on the values given. */
static aten_value *call_graph(reader *r, const json_t *node, size_t position, aten_value operands) {
    frame inner = {graph_at(node, position)};
    const json_t *inputs = member(inner.graph, "inputs");
    const json_t *outputs = member(inner.graph, "outputs");
    if (json_array_size(inputs) != (size_t)operands.count ||
        json_array_size(outputs) < result_names(r, node).count)
        return DAMAGED(r, "the graph that it calls has other inputs or outputs");
    for (int i = 0; i < operands.count; i++)
        define(r, &inner, name_of(json_array_get(inputs, (size_t)i)), operands.items[i]);
    const char *origin = r->origin;
    const char *scope = r->scope;
    uint64_t inputs_read = r->inputs_read;
    import_nodes(r, &inner);
    r->inputs_read = inputs_read;
    fxq_graph_set_origin(r->graph, r->origin = origin, r->scope = scope);
    aten_value *results = ARENA_NEW(r->arena, aten_value, json_array_size(outputs) + 1);
    for (size_t i = 0; results && i < json_array_size(outputs); i++)
        results[i] = read_value(r, &inner, json_array_get(outputs, i));
    return failed(r->ctx) ? NULL : results;
}

static aten_value arguments_from(reader *r, frame *f, const json_t *node, size_t first) {
    size_t end = json_array_size(member(node, "inputs"));
    aten_value *items = ARENA_NEW(r->arena, aten_value, end + 1);
    aten_value list = {.kind = ATEN_LIST, .items = items};
    for (size_t i = first; items && i < end; i++) {
        items[list.count] = read_value(r, f, argument_at(node, i));
        items[list.count++].name = string_member(json_array_get(member(node, "inputs"), i), "name");
    }
    return list;
}

/* no_grad() and autocast() wrap a graph, whose operands follow it. */
static aten_value *inline_graph(reader *r, frame *f, const json_t *node) {
    size_t position = 0;
    while (argument_at(node, position) && !graph_at(node, position))
        position++;
    return call_graph(r, node, position, arguments_from(r, f, node, position + 1));
}

/* Its checks apply only if `taken` is not zero. */
static aten_value *call_branch(reader *r, const json_t *node, size_t position, aten_value operands,
                               fxq_dim taken) {
    sizes outer = r->branches;
    /* A check refuses a list that is too long for it. */
    if (outer.count <= FXQ_MAX_RANK)
        r->branches.at[r->branches.count++] = taken;
    aten_value *results = call_graph(r, node, position, operands);
    r->branches = outer;
    return results;
}

/* Both branches join the graph, and `choose` runs only the one that is taken. */
static aten_value *branch(reader *r, frame *f, const json_t *node) {
    aten_value predicate = read_value(r, f, argument_at(node, 0));
    fxq_dim taken = COMPOSE(r, read_size, aten_node(&r->aten, &predicate, FXQ_BOOL), false);
    aten_value operands = read_value(r, f, argument_at(node, 3));
    aten_value *chosen = call_branch(r, node, 1, operands, taken);
    const aten_value *other =
        chosen ? call_branch(r, node, 2, operands, DIM(r, SUB, 1, taken)) : NULL;
    name_list names = result_names(r, node);
    for (size_t i = 0; other && i < names.count; i++) {
        const aten_type *type = recorded_type(r, f, names.at[i]);
        if (!type || type->is_complex)
            return UNSUPPORTED(r, "a branch cannot give a complex tensor");
        fxq_node *if_true = aten_node(&r->aten, &chosen[i], type->tensor.dtype);
        fxq_node *if_false = aten_node(&r->aten, &other[i], type->tensor.dtype);
        fxq_tensor joint = *type_at(if_false);
        for (int axis = 0; axis < joint.rank; axis++) {
            fxq_dim more = DIM(r, SUB, type_at(if_true)->shape[axis], joint.shape[axis]);
            joint.shape[axis] = DIM(r, ADD, joint.shape[axis], DIM(r, MUL, more, taken));
        }
        fxq_node *y =
            emit(r, "choose", ARGS(if_false, if_true),
                 WITH(int_literal("index", taken), list_literal("shape", joint.shape, joint.rank)));
        chosen[i] = (aten_value){.kind = ATEN_TENSOR, .tensor = aten_wrap(&r->aten, y, type, NULL)};
    }
    return other ? chosen : NULL;
}

static aten_value *access_subclass(reader *r, frame *f, const json_t *node) {
    name_list names = result_names(r, node);
    if (names.count != 1 || !names.at[0])
        return DAMAGED(r, "expected one result");
    aten_value value = inner_tensor(r, f, arguments_from(r, f, node, 0), names.at[0]);
    return failed(r->ctx) ? NULL : arena_copy(r->arena, &value, sizeof value);
}

static aten_value *apply_operator(reader *r, frame *f, const json_t *node) {
    name_list names = result_names(r, node);
    aten_value arguments = arguments_from(r, f, node, 0);
    if (names.count)
        arguments = without_subclasses(r, target_of(node), arguments);
    aten_type *types = ARENA_NEW(r->arena, aten_type, names.count + 1);
    for (size_t i = 0; types && i < names.count; i++) {
        const aten_type *type = recorded_type(r, f, names.at[i]);
        types[i] = type ? *type : types[i];
    }
    aten_call call = {target_of(node), arguments.items, arguments.count, types, (int)names.count};
    const aten_call *kept = arena_copy(r->arena, &call, sizeof call);
    aten_value *results = ARENA_NEW(r->arena, aten_value, names.count + 1);
    aten_tensor **tensors = failed(r->ctx) ? NULL : aten_apply(&r->aten, kept);
    for (size_t i = 0; tensors && i < names.count; i++)
        results[i] = (aten_value){.kind = ATEN_TENSOR, .tensor = tensors[i]};
    if (tensors)
        follow_squeezed_axes(r, call.target, arguments, results);
    if (tensors && names.count == 1 &&
        member(member(f->graph, "sym_bool_values"), or_empty(names.at[0])))
        note_margin(r, call.target, arguments, results);
    return tensors ? results : NULL;
}

typedef void check_importer(reader *r, aten_value arguments);

static check_importer *check_importer_of(const char *target) {
    static const struct {
        const char *prefix;
        check_importer *import;
    } checks[] = {
        {"aten._assert_scalar.", add_assertion},
        {"aten._assert_async.", add_assertion},
        {"aten.sym_constrain_range.", constrain_number},
        {"aten.sym_constrain_range_for_size.", constrain_size},
    };
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (strncmp(target, checks[i].prefix, strlen(checks[i].prefix)) == 0)
            return checks[i].import;
    return NULL;
}

static aten_value *apply_check(reader *r, frame *f, const json_t *node) {
    if (result_names(r, node).count)
        return DAMAGED(r, "expected no result");
    check_importer_of(target_of(node))(r, arguments_from(r, f, node, 0));
    return NULL;
}

typedef aten_value *node_importer(reader *r, frame *f, const json_t *node);

static node_importer *importer_of(reader *r, const char *target) {
    static const struct {
        const char *target;
        node_importer *import;
    } special[] = {
        {"export.access_subclass_inner_tensor.default", access_subclass},
        {"higher_order.wrap_with_set_grad_enabled", inline_graph},
        {"higher_order.wrap_with_autocast", inline_graph},
        {"higher_order.cond", branch},
    };
    for (size_t i = 0; i < COUNT_OF(special); i++)
        if (strcmp(target, special[i].target) == 0)
            return special[i].import;
    return check_importer_of(target)         ? apply_check
           : aten_supports(&r->aten, target) ? apply_operator
                                             : NULL;
}

/* A node that computes a size needs no import: the archive has its value as an expression. */
static const json_t *size_result(const json_t *graph, const json_t *node) {
    const json_t *outputs = member(node, "outputs");
    const char *name = json_array_size(outputs) == 1 ? name_of(json_array_get(outputs, 0)) : NULL;
    return name ? member(member(graph, "sym_int_values"), name) : NULL;
}

static void list_unsupported(reader *r, const json_t *graph, map *seen, text *missing) {
    for (size_t i = 0; i < json_array_size(member(graph, "nodes")) && !failed(r->ctx); i++) {
        const json_t *node = json_array_get(member(graph, "nodes"), i);
        const char *target = target_of(node);
        for (size_t k = 0; k < json_array_size(member(node, "inputs")); k++)
            list_unsupported(r, graph_at(node, k), seen, missing);
        if (size_result(graph, node) || importer_of(r, target) || map_find(seen, target) ||
            !map_insert(seen, r->arena, target))
            continue;
        text_add_item(missing, "");
        text_add_escaped(missing, target);
        text_add(missing, " (node ");
        text_add_quoted(missing, label_of(r, node));
        text_add(missing, ")");
    }
}

void check_operators(reader *r, const json_t *graph) {
    text missing = {.ctx = r->ctx};
    map seen = {0};
    list_unsupported(r, graph, &seen, &missing);
    if (seen.count && !failed(r->ctx)) {
        error_set(r->ctx, FXQ_ERROR_UNSUPPORTED,
                  "unsupported operator%s: %s; docs/pt2.md lists the supported ones, and "
                  "run_decompositions() turns many others into them",
                  seen.count > 1 ? "s" : "", text_string(&missing));
        error_set_cause(r->ctx, FXQ_CAUSE_OPERATOR, -1);
    }
    text_free(&missing);
}

static bool reads_a_number(const char *target) {
    return strcmp(target, "aten.item.default") == 0 ||
           strcmp(target, "aten._local_scalar_dense.default") == 0;
}

static bool has_read_sizes_since(const reader *r, size_t first_id) {
    for (const fxq_node *n = fxq_node_previous(fxq_graph_last(r->graph));
         n && fxq_node_id(n) >= first_id; n = fxq_node_previous(n))
        if (fxq_node_is_call(n, "read_sizes"))
            return true;
    return false;
}

static void check_recorded_shape(reader *r, const frame *f, const char *name, aten_tensor *tensor) {
    const json_t *shape =
        member(member(member(f->graph, "tensor_values"), or_empty(name)), "sizes");
    for (size_t axis = 0; tensor && axis < json_array_size(shape) && axis < FXQ_MAX_RANK; axis++)
        check_recorded_size(r, name, (int)axis, json_array_get(shape, axis),
                            aten_read_type(&r->aten, tensor)->shape[axis]);
}

static void import_node(reader *r, frame *f, const json_t *node) {
    name_list names = result_names(r, node);
    aten_value size = {.kind = ATEN_INT};
    const aten_value *results = &size;
    node_importer *import = importer_of(r, target_of(node));
    size_t first_id = fxq_graph_id_limit(r->graph);
    r->inputs_read = 0;
    if (reads_a_number(target_of(node)) ||
        !read_size(r, size_result(f->graph, node), &size.integer))
        results = import ? import(r, f, node)
                         : UNSUPPORTED(r, "this size has no expression that is supported");
    else
        arguments_from(r, f, node, 0); /* to learn which inputs it depends on */
    bool sized_by_data = import == apply_operator && has_read_sizes_since(r, first_id);
    for (size_t i = 0; results && i < names.count; i++) {
        define_result(r, f, names.at[i], results[i]);
        if (sized_by_data)
            check_recorded_shape(r, f, names.at[i], results[i].tensor);
    }
}

void import_nodes(reader *r, frame *f) {
    size_t count = json_array_size(member(f->graph, "nodes"));
    progress_begin(r->ctx, "loading", (int64_t)count);
    for (size_t i = 0; i < count && progress_reach(r->ctx, (int64_t)i); i++) {
        const json_t *node = json_array_get(member(f->graph, "nodes"), i);
        r->origin = label_of(r, node);
        r->scope = scope_of(r, node);
        fxq_graph_set_origin(r->graph, r->origin, r->scope);
        import_node(r, f, node);
        /* The core names the node in its own errors. */
        if (failed(r->ctx) && !*fxq_error_node(r->ctx)) {
            error_prefix(r->ctx, "node \"%s\" (%s)", r->origin, target_of(node));
            error_set_node(r->ctx, r->origin);
        }
    }
    progress_end(r->ctx);
}
