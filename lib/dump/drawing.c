/* Drawings through Graphviz. */
#include "base/os/c_locale.h"
#include "base/os/file.h"
#include "base/os/float_mode.h"
#include "dump/label.h"
#include "dump/report.h"

#include <gvc.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Graphviz frames a subgraph whose name starts with "cluster". */
#define FRAME_PREFIX "cluster_"

typedef struct frame_name {
    char chars[32];
} frame_name;

typedef struct drawing {
    fxq_context *ctx;
    view view;
    Agraph_t *graph;
    text label;
    const int *layers;       /* by box, if there is a ranking */
    frame_name *frame_names; /* by the first box in the frame */
} drawing;

static void set(void *object, const char *name, const char *value) {
    agsafeset(object, (char *)name, (char *)value, "");
}

static void set_default(const drawing *d, int kind, const char *name, const char *value) {
    agattr(d->graph, kind, (char *)name, (char *)value);
}

/* A box goes by its first node, whose name is an identifier. */
static Agnode_t *shape_of(const drawing *d, size_t index) {
    return agnode(d->graph, (char *)fxq_node_name(d->view.boxes.at[index].first), 1);
}

static void set_label(drawing *d, void *object) {
    set(object, "label", text_string(&d->label));
    text_clear(&d->label);
}

static void show_harm(drawing *d, size_t index, Agnode_t *shape) {
    const fxq_harm *harm = d->view.options.harm;
    int layer = d->layers[index];
    char id[32];
    snprintf(id, sizeof id, "box%zu", index + 1);
    set(shape, "id", id);
    set(shape, "fillcolor", harm_colour(harm, layer));
    if (layer >= 0) {
        text_format(&d->label, "#%d: ", layer + 1);
        add_decibels(&d->label, harm->layers[layer]->sqnr_db);
    }
}

/* Puts the shape in the frame of the box `first`, whose title is d->label. */
static void add_to_frame(drawing *d, size_t first, size_t number, Agnode_t *shape,
                         const char *colour) {
    char *name = d->frame_names[first].chars;
    snprintf(name, sizeof(frame_name), FRAME_PREFIX "%zu", number);
    Agraph_t *frame = agsubg(d->graph, name, 1);
    agsubnode(frame, shape, 1);
    set(frame, "style", "rounded");
    set(frame, "bgcolor", colour);
    set(frame, "pencolor", "#90a4ae");
    set(frame, "labeljust", "l");
    set(frame, "fontname", "Helvetica");
    set(frame, "fontsize", "11");
    set_label(d, frame);
}

static void frame_box(drawing *d, size_t index, Agnode_t *shape) {
    const view_box *boxes = d->view.boxes.at;
    const view_box *b = &boxes[index];
    if (b->region < 0 && !b->block)
        return;
    size_t first = 0;
    while (boxes[first].region != b->region || boxes[first].block != b->block)
        first++;
    if (b->block) {
        label_path(&d->label, b->block);
        add_to_frame(d, first, first, shape, "#f5f7f8");
    } else {
        text_format(&d->label, "%s region %d", d->view.options.partition->backend, b->region);
        add_to_frame(d, first, (size_t)b->region, shape, "#fffde7");
    }
}

static void draw_box(drawing *d, size_t index) {
    const view_box *b = &d->view.boxes.at[index];
    Agnode_t *shape = shape_of(d, index);
    label_box(&d->label, &d->view, b);
    if (b->is_mixed)
        text_add(&d->label, "(not all in one region)\\n");
    if (d->layers)
        show_harm(d, index, shape);
    else
        set(shape, "fillcolor", box_colour(&d->view, b));
    set_label(d, shape);
    frame_box(d, index, shape);
    if (b->node_count > 1 && !d->view.places)
        set(shape, "peripheries", "2");
    if (b->first == d->view.centre)
        set(shape, "penwidth", "3");
}

static void draw_arrow(drawing *d, const arrow *a) {
    const view *v = &d->view;
    Agedge_t *edge = agedge(d->graph, shape_of(d, a->from), shape_of(d, a->to), NULL, 1);
    label_arrow(&d->label, v, a);
    set_label(d, edge);
    if (a->is_aside)
        set(edge, "style", "dashed");
    /* Graphviz keeps heavy edges straight, so the blocks line up and the residuals bend. */
    else if (v->places && v->boxes.at[a->to].rank == v->boxes.at[a->from].rank + 1)
        set(edge, "weight", "20");
}

static void add_note(drawing *d) {
    const view *v = &d->view;
    text_add(&d->label, v->reduced ? "The graph is large, so " : "In this overview, ");
    if (v->run_size)
        text_format(&d->label, "up to %lld nodes share a box", (long long)v->run_size);
    else if (v->options.collapse)
        text_format(&d->label, "modules are collapsed at level %d", v->options.collapse);
    else if (v->places)
        text_add(&d->label, "modules are boxes and shape arithmetic is left out");
    else
        text_add(&d->label, "constants, quantize pairs and shape arithmetic are folded in");
    text_format(&d->label, ".%sTo see more, use %s--around NODE or --unlimited.",
                v->reduced ? " " : "\\n", v->places ? "--compact, " : "");
    if (v->reduced)
        warn(d->ctx, "%s", text_string(&d->label));
    set(d->graph, "labelloc", "t");
    set(d->graph, "fontname", "Helvetica");
    set(d->graph, "fontsize", "11");
    set_label(d, d->graph);
}

static void draw_graph(drawing *d) {
    set_default(d, AGRAPH, "ranksep", "0.25");
    /* Graphviz would add this one itself, but only once the process has laid out a graph. */
    set_default(d, AGNODE, "label", "\\N");
    set_default(d, AGNODE, "shape", "box");
    set_default(d, AGNODE, "style", "filled,rounded");
    set_default(d, AGNODE, "color", "#78909c");
    set_default(d, AGNODE, "fontname", "Helvetica");
    set_default(d, AGNODE, "fontsize", "10");
    set_default(d, AGEDGE, "color", "#546e7a");
    set_default(d, AGEDGE, "fontname", "Helvetica");
    set_default(d, AGEDGE, "fontsize", "9");
    /* These bound the two searches that take most of a layout's time. */
    set_default(d, AGRAPH, "nslimit", "4");
    set_default(d, AGRAPH, "mclimit", "0.5");
    /* The older ranking can fail on frames. */
    if (d->view.options.partition || d->view.places)
        set_default(d, AGRAPH, "newrank", "true");
    if (d->view.reduced || d->view.is_overview)
        add_note(d);
    for (size_t i = 0; i < d->view.boxes.count; i++)
        draw_box(d, i);
    for (size_t i = 0; i < d->view.arrows.count; i++)
        if (!d->view.arrows.at[i].is_hidden)
            draw_arrow(d, &d->view.arrows.at[i]);
}

/* Compressing a bitmap takes time by the pixel, and cairo draws none past 32,767 on a side. */
static void limit_pixels(Agraph_t *graph) {
    const double usual_dpi = 96;
    const double most_pixels = 2e7;
    const double longest_side = 30000;
    double width = GD_bb(graph).UR.x / POINTS_PER_INCH + 1;
    double height = GD_bb(graph).UR.y / POINTS_PER_INCH + 1;
    GD_drawing(graph)->dpi = fmin(
        usual_dpi, fmin(sqrt(most_pixels / (width * height)), longest_side / fmax(width, height)));
}

static GVC_t *new_engine(void) {
#if defined(FXQ_LINKS_GRAPHVIZ_PLUGINS)
    extern gvplugin_library_t gvplugin_core_LTX_library;
    extern gvplugin_library_t gvplugin_dot_layout_LTX_library;
    static const lt_symlist_t plugins[] = {
        {"gvplugin_core_LTX_library", &gvplugin_core_LTX_library},
        {"gvplugin_dot_layout_LTX_library", &gvplugin_dot_layout_LTX_library},
        {0},
    };
    /* The system's other plugins would bring a second Graphviz into the process. */
    return gvContextPlugins(plugins, false);
#else
    return gvContext();
#endif
}

/* Graphviz's own words name a plugin that is missing. */
static void refuse_drawing(fxq_context *ctx, const char *format) {
    char *reason = aglasterr();
    error_set(ctx, FXQ_ERROR_UNSUPPORTED, "Graphviz could not draw the graph as %s%s%.*s", format,
              reason ? ": " : "", reason ? (int)strcspn(reason, "\n") : 0, reason ? reason : "");
    free(reason);
}

static bool render(const drawing *d, const char *format, FILE *stream) {
    if (strcmp(format, "dot") == 0)
        return agwrite(d->graph, stream) == 0;
    /* Never freed: Graphviz 2.43's font plugin keeps pointers into it, and reads them next time. */
    static GVC_t *engine;
    engine = engine ? engine : new_engine();
    if (!engine || gvLayout(engine, d->graph, "dot") != 0)
        return false;
    if (strcmp(format, "png") == 0)
        limit_pixels(d->graph);
    bool rendered = gvRender(engine, d->graph, format, stream) == 0;
    gvFreeLayout(engine, d->graph);
    return rendered;
}

/* Graphviz 2.43 orders subgraphs by id, which is the address of its own copy of the name, so frames
 * would come out in another order each time. The hooks below make a frame's id the address of our
 * copy, in `frame_names`, where the order is fixed. */
static bool is_frame_name(int kind, const char *name) {
    return kind == AGRAPH && name && strncmp(name, FRAME_PREFIX, strlen(FRAME_PREFIX)) == 0;
}

static long map_name(void *state, int kind, char *name, IDTYPE *id, int creates) {
    if (!is_frame_name(kind, name))
        return AgIdDisc.map(state, kind, name, id, creates);
    *id = (IDTYPE)(uintptr_t)name;
    return true;
}

static void free_id(void *state, int kind, IDTYPE id) {
    if (!is_frame_name(kind, AgIdDisc.print(state, kind, id)))
        AgIdDisc.free(state, kind, id);
}

/* Rendered to memory, since Graphviz exits if a write fails. */
static void add_rendering(text *t, drawing *d, const char *format, size_t *boxes) {
    /* All of Graphviz keeps global state. */
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    d->layers = layers_of_boxes(&d->view, boxes);
    d->frame_names = ARENA_NEW(&d->view.arena, frame_name, d->view.boxes.count);
    if (failed(d->ctx))
        return;
    pthread_mutex_lock(&turn);
    Agiddisc_t ids = AgIdDisc;
    ids.map = map_name;
    ids.free = free_id;
    Agdisc_t discipline = AgDefaultDisc;
    discipline.id = &ids;
    d->graph = agopen("fxq", Agdirected, &discipline);
    draw_graph(d);
    char *bytes = NULL;
    size_t count = 0;
    FILE *stream = open_memstream(&bytes, &count);
    agerrlevel_t level = agseterr(AGMAX);
    locale_t host = c_locale_enter();
    bool rendered = stream && render(d, format, stream);
    c_locale_leave(host);
    agseterr(level);
    if (!stream || fclose(stream) != 0 || !rendered || count == 0)
        refuse_drawing(d->ctx, format);
    else
        text_append(t, bytes, count);
    free(bytes);
    agclose(d->graph);
    pthread_mutex_unlock(&turn);
    text_free(&d->label);
}

void add_svg_drawing(text *t, const fxq_graph *graph, const fxq_drawing_options *options,
                     size_t *boxes) {
    drawing d = {t->ctx, .label = {.ctx = t->ctx}};
    if (view_make(&d.view, graph, options))
        add_rendering(t, &d, "svg", boxes);
    arena_free(&d.view.arena);
}

static const char *format_of(fxq_context *ctx, const char *path) {
    static const char *const extensions[] = {".dot", ".svg", ".png", ".pdf"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (has_extension(path, extensions[i]))
            return extensions[i] + 1;
    error_set(ctx, FXQ_ERROR_UNSUPPORTED,
              "%s: expected a name that ends in .dot, .svg, .png or .pdf", path);
    return NULL;
}

fxq_status fxq_save_drawing(const fxq_graph *graph, const char *path,
                            const fxq_drawing_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(graph);
    if (failed(ctx) || !check_given(ctx, path, "a path"))
        return status_of(ctx);
    drawing d = {ctx, .label = {.ctx = ctx}};
    if (view_make(&d.view, graph, options) && !strchr(path + folder_length(path), '.'))
        path = arena_format(&d.view.arena, "%s.svg", path);
    const char *format = path && !failed(ctx) ? format_of(ctx, path) : NULL;
    if (format) {
        text bytes = {.ctx = ctx};
        add_rendering(&bytes, &d, format, NULL);
        error_prefix(ctx, "%s", path);
        if (!failed(ctx))
            file_save(ctx, path, bytes.chars, bytes.length);
        text_free(&bytes);
    }
    arena_free(&d.view.arena);
    return status_of(ctx);
}
