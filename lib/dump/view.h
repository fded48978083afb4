/* Which nodes a drawing shows, and which of them share a box. It knows nothing of Graphviz. */
#ifndef FXQ_DUMP_VIEW_H
#define FXQ_DUMP_VIEW_H

#include "base/map.h"

#include <fxq/dump.h>

typedef struct view_box {
    const fxq_node *first, *last;
    const char *module; /* if it stands for one */
    int64_t node_count;
    int64_t rank; /* an estimate of its row */
    bool follows_input;
    int region;               /* of its calls; -1 for none */
    bool has_calls, is_mixed; /* they are not all in the same region, or all outside */
} view_box;

typedef struct arrow {
    size_t from, to;
    const fxq_node *value; /* as its reader sees it */
} arrow;

typedef struct view {
    const fxq_graph *graph;
    fxq_drawing_options options; /* with `compact` and `collapse` as they turned out */
    arena arena;
    const fxq_node *centre;
    bool *in_reach;   /* by node id */
    size_t *box_of;   /* by node id: 1 + the box's index, or 0 */
    int64_t run_size; /* if modules do not make few enough boxes, this many nodes share each */
    bool reduced;     /* further than was asked */
    VEC(view_box) boxes;
    VEC(arrow) arrows;
} view;

/* Always follow with arena_free(&v->arena). */
bool view_make(view *v, const fxq_graph *graph, const fxq_drawing_options *options);

/* The node that an argument is drawn as coming from: in a compact view, the one before any quantize
 * and dequantize. */
const fxq_node *view_source(const view *v, const fxq_node *value);

#endif
