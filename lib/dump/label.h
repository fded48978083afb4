/* The text and colour of a drawing's boxes and arrows, in Graphviz's escapes. */
#ifndef FXQ_DUMP_LABEL_H
#define FXQ_DUMP_LABEL_H

#include "base/text/text.h"
#include "dump/view.h"

void label_box(text *label, const view *v, const view_box *b);
/* A module's path, for its frame. */
void label_path(text *label, const char *path);
void label_arrow(text *label, const view *v, const arrow *a);
const char *box_colour(const view *v, const view_box *b);

#endif
