/* libfxq-dump: XML and drawings. Graphviz keeps global state, so draw from one thread at a time. */
#ifndef FXQ_DUMP_H
#define FXQ_DUMP_H

#include <fxq/file.h>

FXQ_BEGIN_DECLS

enum {
    FXQ_DUMP_COMPACT = 2, /* draw constants inside the nodes that read them */
};

/* Takes FXQ_DUMP_WEIGHTS. */
FXQ_API fxq_status fxq_save_xml(const fxq_graph *graph, const char *path, unsigned flags);

/* The path's extension names the format: .dot, .svg, .png or .pdf. Takes FXQ_DUMP_COMPACT. */
FXQ_API fxq_status fxq_save_drawing(const fxq_graph *graph, const char *path, unsigned flags);

FXQ_END_DECLS
#endif
