/* The public functions that wrap the graph's internals. */
#include "base/checksum.h"
#include "base/os/float_mode.h"
#include "ir/graph.h"

#include <string.h>

fxq_context *fxq_graph_context(const fxq_graph *graph) {
    return graph ? graph->ctx : NULL;
}

bool fxq_dim_is_constant(fxq_dim dim) {
    return dim_is_constant(dim);
}

fxq_dim fxq_dim_symbol(fxq_graph *graph, const char *name) {
    return graph ? dim_symbol(&graph->dims, name) : 0;
}

fxq_dim fxq_dim_apply(fxq_graph *graph, fxq_dim_op op, fxq_dim a, fxq_dim b) {
    if (!graph)
        return 0;
    dim_table *t = &graph->dims;
    if (op != FXQ_DIM_MIN && op != FXQ_DIM_MAX)
        return dim_apply_checked(t, op, a, b);
    return !failed(graph->ctx) && dim_check(t, a) && dim_check(t, b) ? dim_clamp(t, op, a, b) : 0;
}

/* With `elements` the constant is left blank, and otherwise it is a copy. */
static fxq_node *add_constant(fxq_graph *graph, const char *path, const fxq_tensor *value,
                              void **elements) {
    IN_DEFAULT_FLOAT_MODE;
    if (!graph || failed(graph->ctx) || !check_given(graph->ctx, path, "a constant's path") ||
        !check_given(graph->ctx, value, "a constant's value"))
        return NULL;
    fxq_node *n =
        graph_constant(graph, path, (elements ? constant_new : constant_copy)(graph->ctx, value));
    graph->given_elements += n ? tensor_count(n->results) : 0;
    if (elements)
        *elements = n ? n->results->data : NULL;
    error_prefix(graph->ctx, "constant '%s'", path);
    return n;
}

fxq_node *fxq_add_constant(fxq_graph *graph, const char *path, const fxq_tensor *value) {
    return add_constant(graph, path, value, NULL);
}

fxq_node *fxq_add_blank_constant(fxq_graph *graph, const char *path, const fxq_tensor *type,
                                 void **elements) {
    return graph && check_given(graph->ctx, elements, "a place for the elements' address")
               ? add_constant(graph, path, type, elements)
               : NULL;
}

static bool read_literals(fxq_graph *g, const fxq_op *op, const fxq_literal *literals, int count,
                          void *attrs) {
    fields_set_defaults(op->fields, attrs);
    for (const fxq_literal *l = literals; count > 0; count--, l++) {
        if (!check_given(g->ctx, l->name, "a literal's name"))
            return false;
        const field *f = field_find(op->fields, l->name);
        if (!f)
            return FAIL(g->ctx, FXQ_ERROR_INVALID, "there is no literal `%s`", l->name);
        if (!field_set(&g->dims, f, attrs, l))
            return false;
    }
    return true;
}

fxq_node *fxq_add_call(fxq_graph *graph, const char *op, fxq_node *const *args, int arg_count,
                       const fxq_literal *literals, int literal_count) {
    IN_DEFAULT_FLOAT_MODE;
    if (!graph || failed(graph->ctx) || !check_given(graph->ctx, op, "an op's name"))
        return NULL;
    const fxq_op *found = op_find(graph->ctx, op);
    attrs_buffer attrs = {{0}};
    if (!found) {
        error_set(graph->ctx, FXQ_ERROR_UNSUPPORTED, "there is no such op");
    } else if (read_literals(graph, found, literals, literal_count, &attrs)) {
        fxq_node *n = graph_call(graph, found, &attrs, args, arg_count);
        EACH_FIELD(f, n ? NULL : found->fields) {
            fxq_literal given = field_get(f, &attrs);
            dim_explain_huge(graph->ctx, given.ints, given.count);
        }
        return n;
    }
    error_prefix(graph->ctx, "%s", op);
    blame(graph->ctx, &(fxq_node){.origin = graph->insert.origin});
    return NULL;
}

static void relabel(fxq_graph *g, const char **label, const char *wanted) {
    size_t length = wanted ? name_passed_length(wanted) : 0;
    if (!wanted || strncmp(*label, wanted, length) != 0 || (*label)[length])
        *label = wanted ? arena_substring(&g->arena, wanted, length) : "";
    if (!*label)
        *label = "";
}

void fxq_graph_set_origin(fxq_graph *graph, const char *origin, const char *scope) {
    if (!graph)
        return;
    relabel(graph, &graph->insert.origin, origin);
    relabel(graph, &graph->insert.scope, scope);
}

void fxq_graph_add_source(fxq_graph *graph, const void *bytes, size_t size) {
    if (!graph || !size || !check_given(graph->ctx, bytes, "bytes"))
        return;
    graph->source += checksum(bytes, size, 0);
    graph->edits_at_source = graph->edits;
}

int fxq_graph_input_count(const fxq_graph *graph) {
    return (int)graph->inputs.count;
}

fxq_node *fxq_graph_input(const fxq_graph *graph, int index) {
    return (size_t)index < graph->inputs.count ? graph->inputs.at[index] : NULL;
}

int fxq_graph_output_count(const fxq_graph *graph) {
    return graph->output->arg_count;
}

fxq_node *fxq_graph_output(const fxq_graph *graph, int index) {
    return fxq_node_arg(graph->output, index);
}

const char *fxq_graph_output_name(const fxq_graph *graph, int index) {
    return (size_t)index < graph->output_names.count ? graph->output_names.at[index] : NULL;
}

unsigned fxq_graph_squeezed_axes(const fxq_graph *graph, int output) {
    return (size_t)output < graph->squeezed_axes.count ? graph->squeezed_axes.at[output] : 0;
}

fxq_node *fxq_graph_first(const fxq_graph *graph) {
    return graph->first;
}

fxq_node *fxq_node_next(const fxq_node *node) {
    return node_next(node);
}

fxq_node *fxq_graph_last(const fxq_graph *graph) {
    return graph->output;
}

fxq_node *fxq_node_previous(const fxq_node *node) {
    return node_previous(node);
}

size_t fxq_graph_id_limit(const fxq_graph *graph) {
    return graph->id_count;
}

size_t fxq_node_id(const fxq_node *node) {
    return node->id;
}

fxq_node_kind fxq_node_get_kind(const fxq_node *node) {
    return node->kind;
}

const char *fxq_node_kind_name(fxq_node_kind kind) {
    static const char *const names[] = {"placeholder", "get_attr", "call_function", "output"};
    return (size_t)kind < COUNT_OF(names) ? names[kind] : NULL;
}

const char *fxq_node_name(const fxq_node *node) {
    return node->name;
}

const char *fxq_node_target(const fxq_node *node) {
    return node->target;
}

bool fxq_node_is_call(const fxq_node *node, const char *op) {
    return node && node->op && strcmp(node->target, op) == 0;
}

const char *fxq_node_origin(const fxq_node *node) {
    return node->origin;
}

const char *fxq_node_scope(const fxq_node *node) {
    return node->scope;
}

const fxq_tensor *fxq_node_tensor(const fxq_node *node) {
    return is_tuple(node) ? NULL : node->results;
}

const fxq_tensor *fxq_node_item(const fxq_node *node, int index) {
    return node->op && index >= 0 && index < node->op->tuple_size ? &node->results[index] : NULL;
}

int fxq_node_arg_count(const fxq_node *node) {
    return node->arg_count;
}

fxq_node *fxq_node_arg(const fxq_node *node, int index) {
    return index >= 0 && index < node->arg_count ? arg(node, index) : NULL;
}

bool fxq_node_literal(const fxq_node *node, int index, fxq_literal *literal) {
    IN_DEFAULT_FLOAT_MODE;
    EACH_FIELD(f, node->op ? node->op->fields : NULL) {
        if (!field_is_default(f, node->attrs) && index-- == 0) {
            *literal = field_get(f, node->attrs);
            return true;
        }
    }
    return false;
}

bool fxq_node_find_literal(const fxq_node *node, const char *name, fxq_literal *literal) {
    IN_DEFAULT_FLOAT_MODE;
    const field *f = node->op ? field_find(node->op->fields, name) : NULL;
    if (f)
        *literal = field_get(f, node->attrs);
    return f != NULL;
}
