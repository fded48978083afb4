/* What the drawing and the page of a comparison share. */
#ifndef FXQ_DUMP_REPORT_H
#define FXQ_DUMP_REPORT_H

#include "base/text/text.h"
#include "dump/view.h"

/* The palest colour is for layers that are this much better than the worst. */
enum { COLOURED_SPAN_DB = 30, HARM_SHADES = 6 };

/* From the worst. */
extern const char *const harm_shades[HARM_SHADES];

/* report_colour.c */

/* `layer` is an index into the ranking, or -1. */
const char *harm_colour(const fxq_harm *harm, int layer);
/* As in "12.3 dB" or "exact". */
void add_decibels(text *t, double db);
/* By box: the most harmful layer in it, or -1. NULL if the view has no ranking. `boxes`, if it is
 * not NULL, gets for each layer that is drawn the number of its box, from 1. */
const int *layers_of_boxes(view *v, size_t *boxes);

/* drawing.c */

/* Adds an SVG document. `boxes` is as above, and box N has the id "boxN". */
void add_svg_drawing(text *t, const fxq_graph *graph, const fxq_drawing_options *options,
                     size_t *boxes);

#endif
