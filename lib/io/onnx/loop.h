/* ONNX's Loop and Scan. */
#ifndef FXQ_IO_ONNX_LOOP_H
#define FXQ_IO_ONNX_LOOP_H

#include "io/onnx/structure.h"

/* An entry of a list that has zeros by default. */
static inline int64_t listed(const Onnx__Attribute *list, size_t index) {
    return list && index < list->n_integers ? list->integers[index] : 0;
}

/* control.c */

bool check_outputs(importer *im, const Onnx__Graph *graph, size_t least);

/* loop.c: the rows' functions */

fxq_node *import_loop(importer *im);
fxq_node *import_scan(importer *im);

/* unroll.c: the body once for each trip, of a node that loop.c has checked */

void unroll_loop(importer *im);
void unroll_scan(importer *im);

#endif
