/* Ordering a graph's calls so that few bytes are live at once. */
#ifndef FXQ_EXEC_SCHEDULE_H
#define FXQ_EXEC_SCHEDULE_H

#include "ir/graph.h"

#include <fxq/run.h>

/* Reorders the graph by the options' scheduler. Returns the new order's peak of live bytes, with a
 * nominal value for each free size, or -1 after an error. */
int64_t schedule_graph(fxq_graph *g, const fxq_compile_options *options);

#endif
