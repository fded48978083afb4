/* Which nodes a drawing shows, and which of them share a box. It knows nothing of Graphviz. */
#ifndef FXQ_DUMP_VIEW_H
#define FXQ_DUMP_VIEW_H

#include "base/map.h"

#include <fxq/dump.h>

/* Deeper parts of a module's path are not told apart. */
enum { MOST_LEVELS = 16 };

/* Where a node goes in a drawing of blocks. Equal paths are equal pointers. */
typedef struct block_place {
    const char *block;  /* the path of the block that frames it; NULL outside any */
    const char *module; /* the path of its box; NULL if it lies directly in an open module */
} block_place;

typedef struct view_box {
    const fxq_node *first, *last;
    const char *module; /* the path of the module that it stands for, or NULL */
    const char *block;  /* the path of the block that frames it, or NULL */
    int64_t node_count;
    int64_t rank; /* an estimate of its row */
    bool follows_input;
    int region; /* of its calls; -1 for none */
    bool has_calls;
    bool is_mixed;      /* its calls are not all in one region, nor all outside any */
    int reading_blocks; /* how many other blocks read it */
    const char *last_reading_block;
    bool has_main_input; /* it reads a box that few blocks read */
} view_box;

typedef struct arrow {
    size_t from, to;       /* indices of boxes */
    const fxq_node *value; /* the reader's own argument, which may be a dequantize of the source */
    /* It carries what many blocks read besides their main input, as an attention mask is. Only the
     * first such arrow from a box is drawn; the later readers name the value in their labels. */
    bool is_aside, is_hidden;
} arrow;

typedef struct view {
    const fxq_graph *graph;
    fxq_drawing_options options; /* with `compact` and `collapse` as they turned out */
    arena arena;
    const fxq_node *centre; /* the node that `around` names */
    bool *in_reach;         /* by node id: whether it is near enough to the centre */
    /* By node id, for a value that depends on no input's elements, but only on constants and sizes:
     * the constant or the call without arguments that its first arguments lead back to. */
    const fxq_node **fixed_source;
    const block_place *places; /* by node id; NULL unless blocks are drawn */
    size_t *box_of;            /* by node id: 1 + the box's index, or 0 */
    int64_t run_size; /* if modules do not make few enough boxes, this many nodes share each */
    bool is_overview; /* no option chose the detail, and the graph is too long to read in full */
    bool reduced;     /* it was too large to lay out as asked */
    VEC(view_box) boxes;
    VEC(arrow) arrows;
} view;

/* Always follow with arena_free(&v->arena). */
bool view_make(view *v, const fxq_graph *graph, const fxq_drawing_options *options);

/* Whether the node is in a box. A compact view folds constants, quantize pairs and shape arithmetic
 * into the boxes and arrows of their readers. */
bool view_shows(const view *v, const fxq_node *n);

/* The node that an argument is drawn as coming from: in a compact view, the one before any quantize
 * and dequantize. */
const fxq_node *view_source(const view *v, const fxq_node *value);

/* Whether it is a quantize, a dequantize, or computes a dynamic scale for them. */
bool is_part_of_pair(const fxq_node *n);

#endif
