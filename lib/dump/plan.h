/* What the text and the chart of a plan share. */
#ifndef FXQ_DUMP_PLAN_H
#define FXQ_DUMP_PLAN_H

#include "base/text/text.h"

#include <fxq/dump.h>

/* The node's name in the source model, or else its own, with escapes. */
void add_node_label(text *t, const fxq_node *n);
/* One line, without its end: the arena's size and the peak. */
void add_plan_totals(text *t, const fxq_plan *plan);

void save_plan_chart(fxq_context *ctx, const fxq_plan *plan, const char *path);

#endif
