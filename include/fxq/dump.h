/* libfxq-dump: XML, drawings, plans, summaries and differences. */
#ifndef FXQ_DUMP_H
#define FXQ_DUMP_H

#include <fxq/backend.h>
#include <fxq/file.h>
#include <fxq/harm.h>
#include <fxq/plan.h>

FXQ_BEGIN_DECLS

/* Takes FXQ_DUMP_WEIGHTS. */
FXQ_API fxq_status fxq_save_xml(const fxq_graph *graph, const char *path, unsigned flags);
/* Whether the first bytes of a file are those of an XML document. */
FXQ_API bool fxq_is_xml(const void *bytes, size_t count);
/* Reads UTF-8. A document type declaration is refused, so no entity or other file is ever loaded.
 * The graph is for fxq_graph_free(). */
FXQ_API fxq_graph *fxq_load_xml(fxq_context *ctx, const char *path);

/* Without `compact`, `around`, `collapse` or `unlimited`, a graph of over 50 calls is drawn as an
 * overview: compact, with a frame for each repeated block and a box for each module in it. */
typedef struct fxq_drawing_options {
    size_t size;
    /* Draw constants and shape arithmetic inside the nodes that read them, and quantize and
     * dequantize as edges. */
    bool compact;
    /* Draw only the nodes within `depth` edges (default 3) of the node with this name or origin. */
    const char *around;
    int depth;
    /* Draw each module whose path has this many parts as one box. */
    int collapse;
    /* Draw all that was asked for, however long it takes. Otherwise a graph too large to lay out in
     * seconds is collapsed further, with a note in the drawing and a warning. */
    bool unlimited;
    /* Colour the layers by this ranking of them. */
    const fxq_harm *harm;
    /* Frame its regions. The graph that is drawn must be its own. */
    const fxq_partition *partition;
} fxq_drawing_options;

/* The extension names the format: .dot, .svg, .png or .pdf. A name without one gets ".svg".
 * Graphviz keeps global state, so threads take turns in this function and the next, and the host
 * must not use Graphviz meanwhile. For all but .dot it also sets the process's LC_NUMERIC to "C",
 * and then back. */
FXQ_API fxq_status fxq_save_drawing(const fxq_graph *graph, const char *path,
                                    const fxq_drawing_options *options);

/* One HTML page that needs no other file: the ranking in `options->harm`, its histograms, and the
 * drawing. The title may be NULL. */
FXQ_API fxq_status fxq_save_report(const fxq_graph *graph, const char *path, const char *title,
                                   const fxq_drawing_options *options);

/* The extension names the format: .svg for a chart of the arena over time, or .txt. */
FXQ_API fxq_status fxq_save_plan(fxq_context *ctx, const fxq_plan *plan, const char *path);

/* These return text for fxq_text_free(). */

/* A table of the steps, and one of the buffers. */
FXQ_API char *fxq_plan_text(fxq_context *ctx, const fxq_plan *plan);

/* Counts by node kind and by op. The header may be NULL. */
FXQ_API char *fxq_summary_text(const fxq_graph *graph, const char *header);
/* The statements that were removed ("-"), added ("+") or changed (both), or "" if the graphs
 * compute the same thing in the same way. Nodes that were only renamed or reordered are not listed.
 */
FXQ_API char *fxq_diff_text(const fxq_graph *before, const fxq_graph *after);

FXQ_END_DECLS
#endif
