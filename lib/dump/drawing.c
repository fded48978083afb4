/* Drawings through Graphviz. */
#include "base/file.h"
#include "base/text.h"

#include <fxq/dump.h>
#include <gvc.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_LINE = 72,
    /* Past this many nodes a careful layout takes minutes. */
    MOST_NODES_CAREFULLY = 400,
};

typedef struct drawing {
    fxq_context *ctx;
    const fxq_graph *source;
    Agraph_t *graph;
    bool compact;
    text label;
} drawing;

static void set(void *object, const char *name, const char *value) {
    agsafeset(object, (char *)name, (char *)value, "");
}

static void set_default(const drawing *d, int kind, const char *name, const char *value) {
    agattr(d->graph, kind, (char *)name, (char *)value);
}

/* Graphviz reads backslash escapes and entities even in a plain label. `line` must be printable. */
static void add_line(drawing *d, const char *line) {
    int shown = 0;
    for (const char *c = line; *c; c++) {
        if ((*c & 0xc0) != 0x80 && shown++ == LONGEST_LINE) {
            text_add(&d->label, "...");
            break;
        }
        if (*c == '\\' || *c == '&')
            text_add(&d->label, *c == '&' ? "&amp;" : "\\\\");
        else
            text_append(&d->label, c, 1);
    }
    text_add(&d->label, "\\n");
}

static void add_name(drawing *d, const char *name) {
    text escaped = {.ctx = d->ctx};
    text_add_escaped(&escaped, name);
    if (escaped.length)
        add_line(d, escaped.chars);
    text_free(&escaped);
}

/* Adds "name = value", and frees the value. */
static void add_pair(drawing *d, const char *name, char *value) {
    text line = {.ctx = d->ctx};
    text_add_escaped(&line, name);
    text_format(&line, "%s%s", *name ? " = " : "", value ? value : "");
    add_line(d, text_string(&line));
    text_free(&line);
    fxq_text_free(d->ctx, value);
}

static void add_constant(drawing *d, const fxq_node *n) {
    const fxq_tensor *value = fxq_node_tensor(n);
    add_pair(d, fxq_node_target(n),
             fxq_tensor_count(value) == 1 ? fxq_elements_text(n, 0)
                                          : fxq_type_text(d->source, value));
}

static bool is_8_bit(const fxq_node *n) {
    const fxq_tensor *type = n ? fxq_node_tensor(n) : NULL;
    return type && (type->dtype == FXQ_U8 || type->dtype == FXQ_S8);
}

static const char *colour_of(const fxq_node *n) {
    static const char *const by_kind[] = {[FXQ_PLACEHOLDER] = "#c8e6c9",
                                          [FXQ_GET_ATTR] = "#eeeeee",
                                          [FXQ_CALL_FUNCTION] = "#d6e6fb",
                                          [FXQ_OUTPUT] = "#e3d3f2"};
    bool int8 =
        fxq_node_get_kind(n) == FXQ_CALL_FUNCTION && (is_8_bit(n) || is_8_bit(fxq_node_arg(n, 0)));
    return int8 ? "#ffe0b2" : by_kind[fxq_node_get_kind(n)];
}

static Agnode_t *shape_of(const drawing *d, const fxq_node *n) {
    return agnode(d->graph, (char *)fxq_node_name(n), 1);
}

static bool is_drawn(const drawing *d, const fxq_node *n) {
    return !d->compact || fxq_node_get_kind(n) != FXQ_GET_ATTR;
}

static void draw_edge(drawing *d, const fxq_node *from, const fxq_node *to) {
    Agedge_t *edge = agedge(d->graph, shape_of(d, from), shape_of(d, to), NULL, 1);
    if (!fxq_node_tensor(from) || fxq_node_get_kind(from) == FXQ_GET_ATTR)
        return;
    text_clear(&d->label);
    text_add(&d->label, " ");
    add_pair(d, "", fxq_type_text(d->source, fxq_node_tensor(from)));
    set(edge, "label", text_string(&d->label));
}

static void describe_node(drawing *d, const fxq_node *n) {
    if (fxq_node_get_kind(n) == FXQ_GET_ATTR) {
        add_constant(d, n);
        return;
    }
    add_name(d, fxq_node_target(n));
    add_name(d, fxq_node_origin(n));
    fxq_literal literal;
    for (int i = 0; fxq_node_literal(n, i, &literal); i++)
        add_pair(d, literal.name, fxq_literal_text(d->source, &literal));
    for (int i = 0; i < fxq_node_arg_count(n); i++) {
        if (fxq_node_get_kind(n) == FXQ_OUTPUT)
            add_name(d, fxq_graph_output_name(d->source, i));
        if (fxq_node_arg(n, i) && !is_drawn(d, fxq_node_arg(n, i)))
            add_constant(d, fxq_node_arg(n, i));
    }
}

static void draw_node(drawing *d, const fxq_node *n) {
    text_clear(&d->label);
    describe_node(d, n);
    set(shape_of(d, n), "label", text_string(&d->label));
    set(shape_of(d, n), "fillcolor", colour_of(n));
    for (int i = 0; i < fxq_node_arg_count(n); i++)
        if (fxq_node_arg(n, i) && is_drawn(d, fxq_node_arg(n, i)))
            draw_edge(d, fxq_node_arg(n, i), n);
}

static void draw_graph(drawing *d) {
    set_default(d, AGRAPH, "ranksep", "0.25");
    set_default(d, AGNODE, "shape", "box");
    set_default(d, AGNODE, "style", "filled,rounded");
    set_default(d, AGNODE, "color", "#78909c");
    set_default(d, AGNODE, "fontname", "Helvetica");
    set_default(d, AGNODE, "fontsize", "10");
    set_default(d, AGEDGE, "color", "#546e7a");
    set_default(d, AGEDGE, "fontname", "Helvetica");
    set_default(d, AGEDGE, "fontsize", "9");
    for (const fxq_node *n = fxq_graph_first(d->source); n && !failed(d->ctx); n = fxq_node_next(n))
        if (is_drawn(d, n))
            draw_node(d, n);
    if (agnnodes(d->graph) > MOST_NODES_CAREFULLY) {
        set_default(d, AGRAPH, "nslimit", "0.2");
        set_default(d, AGRAPH, "mclimit", "0.1");
        set_default(d, AGRAPH, "splines", "line");
    }
}

static bool render(const drawing *d, const char *format, FILE *stream) {
    if (strcmp(format, "dot") == 0)
        return agwrite(d->graph, stream) == 0;
    GVC_t *engine = gvContext();
    bool laid_out = engine && gvLayout(engine, d->graph, "dot") == 0;
    bool rendered = laid_out && gvRender(engine, d->graph, format, stream) == 0;
    if (laid_out)
        gvFreeLayout(engine, d->graph);
    if (engine)
        gvFreeContext(engine);
    return rendered;
}

/* Rendered to memory, since Graphviz exits if a write fails. */
static void save(const drawing *d, const char *format, const char *path) {
    char *bytes = NULL;
    size_t count = 0;
    FILE *stream = open_memstream(&bytes, &count);
    agerrlevel_t level = agseterr(AGMAX);
    bool rendered = stream && render(d, format, stream);
    agseterr(level);
    if (!stream || fclose(stream) != 0 || !rendered || count == 0)
        error_set(d->ctx, FXQ_ERROR_UNSUPPORTED, "%s: Graphviz could not draw the graph as %s",
                  path, format);
    file_save(d->ctx, path, bytes, count);
    free(bytes);
}

fxq_status fxq_save_drawing(const fxq_graph *graph, const char *path, unsigned flags) {
    static const char *const extensions[] = {".dot", ".svg", ".png", ".pdf"};
    fxq_context *ctx = fxq_graph_context(graph);
    if (failed(ctx))
        return status_of(ctx);
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        if (!has_extension(path, extensions[i]))
            continue;
        drawing d = {
            ctx, graph, agopen("fxq", Agdirected, NULL), flags & FXQ_DUMP_COMPACT, {.ctx = ctx}};
        draw_graph(&d);
        save(&d, extensions[i] + 1, path);
        text_free(&d.label);
        agclose(d.graph);
        return ctx->status;
    }
    error_set(ctx, FXQ_ERROR_UNSUPPORTED,
              "%s: expected a name that ends in .dot, .svg, .png or .pdf", path);
    return ctx->status;
}
