#include "ir/formats/print.h"

#include "base/arith.h"
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "ir/op/unregistered.h"

#include <fxq/file.h>

#include <math.h>

enum { MOST_ELEMENTS_SHOWN = 16 };

size_t stored_bytes(const fxq_tensor *t) {
    return (size_t)round_up((int64_t)tensor_bytes(t), MEMORY_ALIGNMENT);
}

bool graph_check_weights(const fxq_graph *g) {
    EACH_NODE(n, g) {
        if (n->kind == FXQ_GET_ATTR && !constant_of(n))
            return FAIL(g->ctx, FXQ_ERROR_INVALID,
                        "constant '%s' is only a summary: the graph was dumped without its weights",
                        n->target);
    }
    return true;
}

bool graph_check_runnable(const fxq_graph *g) {
    for (const fxq_node *n = g->traits & OP_UNREGISTERED ? g->first : NULL; n; n = n->next) {
        if (has_trait(n, OP_UNREGISTERED)) {
            refuse_unregistered(g->ctx, n->op->name);
            blame(g->ctx, n);
            return false;
        }
    }
    return graph_check_weights(g);
}

static void print_summary(text *out, const constant *c) {
    const fxq_tensor *t = &c->tensor;
    double low = t->data ? INFINITY : c->low;
    double high = t->data ? -INFINITY : c->high;
    for (int64_t i = 0, count = t->data ? tensor_count(t) : 0; i < count; i++) {
        double value = element_real(t, i);
        low = value < low ? value : low;
        high = value > high ? value : high;
    }
    text_add(out, "range(");
    text_add_real(out, (float)low, true);
    text_add(out, ", ");
    text_add_real(out, (float)high, true);
    text_add(out, ")");
}

static void print_elements(text *out, const constant *c, unsigned flags) {
    const fxq_tensor *t = &c->tensor;
    int64_t count = tensor_count(t);
    if (!t->data || (count > MOST_ELEMENTS_SHOWN && !(flags & FXQ_DUMP_WEIGHTS))) {
        print_summary(out, c);
        return;
    }
    text_add(out, "[");
    progress_begin(out->ctx, "writing", count);
    for (int64_t i = 0; i < count && progress_at_element(out->ctx, i); i++) {
        text_add(out, i == 0 ? "" : i % MOST_ELEMENTS_SHOWN ? ", " : ",\n    ");
        if (dtypes[t->dtype].is_float)
            text_add_real(out, element_real(t, i), t->dtype != FXQ_F64);
        else if (t->dtype == FXQ_U64)
            text_format(out, "%llu", (unsigned long long)element_integer(t, i));
        else
            text_add_integer(out, element_integer(t, i));
    }
    progress_end(out->ctx);
    text_add(out, "]");
}

static void add_both(text *out, const char *first, const char *second) {
    text_add(out, first);
    text_add(out, second);
}

static void print_call(text *out, const fxq_node *n) {
    int count = n->arg_count;
    while (count > 0 && !arg(n, count - 1))
        count--;
    add_both(out, n->op->name, "(");
    for (int i = 0; i < count; i++) {
        text_add(out, i ? ", " : "");
        add_both(out, arg(n, i) ? "%" : "none", arg(n, i) ? arg(n, i)->name : "");
    }
    EACH_FIELD(f, n->op->fields) {
        if (field_is_default(f, n->attrs))
            continue;
        fxq_literal value = field_get(f, n->attrs);
        add_both(out, count++ ? ", " : "", f->name);
        text_add(out, "=");
        literal_print(out, &n->graph->dims, &value);
    }
    text_add(out, ")");
}

void node_print_type(text *out, const fxq_node *n) {
    text_add(out, is_tuple(n) ? "(" : n->results ? "" : "none");
    for (int i = 0; n->results && i < node_result_count(n); i++) {
        text_add(out, i ? ", " : "");
        type_print(out, &n->graph->dims, &n->results[i]);
    }
    text_add(out, is_tuple(n) ? ")" : "");
}

static void print_label(text *out, const char *keyword, const char *label) {
    text_add(out, keyword);
    text_add_quoted(out, label);
}

static void print_node(text *out, const fxq_node *n, unsigned flags, uint64_t *offset) {
    add_both(out, "%", n->name);
    text_add(out, " = ");
    if (n->op) {
        print_call(out, n);
    } else {
        text_add(out, fxq_node_kind_name(n->kind));
        print_label(out, " ", n->target);
    }
    text_add(out, " : ");
    node_print_type(out, n);
    if (n->kind == FXQ_GET_ATTR && flags & PRINT_OFFSETS) {
        text_add(out, " = @");
        text_add_integer(out, (int64_t)*offset);
        *offset += stored_bytes(n->results);
    } else if (n->constant) {
        text_add(out, " = ");
        print_elements(out, n->constant, flags);
    }
    if (*n->origin)
        print_label(out, " from ", n->origin);
    if (*n->scope)
        print_label(out, " in ", n->scope);
}

static void print_outputs(text *out, const fxq_graph *g) {
    text_add(out, "output(");
    for (int i = 0; i < g->output->arg_count; i++) {
        print_label(out, i ? ", " : "", g->output_names.at[i]);
        text_format(out, " = %%%s", arg(g->output, i)->name);
        for (unsigned axes = fxq_graph_squeezed_axes(g, i); axes; axes &= axes - 1)
            text_format(out, " squeeze %d", __builtin_ctz(axes));
    }
    text_add(out, ")");
}

void graph_print(text *out, const fxq_graph *g, unsigned flags) {
    uint64_t offset = 0;
    text_format(out, "fxir %d\n", g->metadata.count || g->squeezed_axes.count ? TEXT_VERSION : 1);
    for (size_t i = 0; i < g->metadata.count; i++) {
        print_label(out, "metadata ", g->metadata.at[i].key);
        print_label(out, " = ", g->metadata.at[i].value);
        text_add(out, "\n");
    }
    int64_t done = 0;
    progress_begin(g->ctx, "writing", (int64_t)g->id_count);
    for (const fxq_node *n = g->first; n != g->output && progress_reach(g->ctx, done++);
         n = n->next) {
        print_node(out, n, flags, &offset);
        text_add(out, "\n");
    }
    progress_end(g->ctx);
    print_outputs(out, g);
    text_add(out, "\n");
}

static bool check_flags(const fxq_graph *g, unsigned flags) {
    return check_not_newer(g->ctx, !(flags & ~FXQ_DUMP_WEIGHTS));
}

char *fxq_node_text(const fxq_node *node, unsigned flags) {
    IN_DEFAULT_FLOAT_MODE;
    if (!node || !check_flags(node->graph, flags))
        return NULL;
    text out = {.ctx = node->graph->ctx};
    if (node->kind == FXQ_OUTPUT)
        print_outputs(&out, node->graph);
    else
        print_node(&out, node, flags, &(uint64_t){0});
    return text_finish(&out);
}

char *fxq_graph_text(const fxq_graph *graph, unsigned flags) {
    IN_DEFAULT_FLOAT_MODE;
    if (!graph || !check_flags(graph, flags))
        return NULL;
    text out = {.ctx = graph->ctx};
    graph_print(&out, graph, flags);
    return text_finish(&out);
}

char *fxq_type_text(const fxq_graph *graph, const fxq_tensor *type) {
    if (!graph || !type_check(&graph->dims, type))
        return NULL;
    text out = {.ctx = graph->ctx};
    type_print(&out, &graph->dims, type);
    return text_finish(&out);
}

char *fxq_literal_text(const fxq_graph *graph, const fxq_literal *literal) {
    IN_DEFAULT_FLOAT_MODE;
    if (!graph)
        return NULL;
    text out = {.ctx = graph->ctx};
    literal_print(&out, &graph->dims, literal);
    return text_finish(&out);
}

char *fxq_elements_text(const fxq_node *node, unsigned flags) {
    IN_DEFAULT_FLOAT_MODE;
    if (!node || !check_flags(node->graph, flags))
        return NULL;
    text out = {.ctx = node->graph->ctx};
    if (node->constant)
        print_elements(&out, node->constant, flags);
    else
        error_set(out.ctx, FXQ_ERROR_INVALID, "%%%s holds no constant", node->name);
    return text_finish(&out);
}

void fxq_text_free(fxq_context *ctx, char *string) {
    mem_free(ctx, string);
}

fxq_status fxq_save_text(const fxq_graph *graph, const char *path, unsigned flags) {
    IN_DEFAULT_FLOAT_MODE;
    if (!graph || !check_flags(graph, flags))
        return status_of(fxq_graph_context(graph));
    text out = {.ctx = graph->ctx};
    graph_print(&out, graph, flags);
    file_save(graph->ctx, path, out.chars, out.length);
    text_free(&out);
    return graph->ctx->status;
}
