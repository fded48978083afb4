/* Reading the text form. */
#ifndef FXQ_IR_FORMATS_PARSE_H
#define FXQ_IR_FORMATS_PARSE_H

#include "ir/graph.h"

/* `stored` holds the bytes that "@OFFSET" constants refer to, or is NULL. */
fxq_graph *graph_parse(fxq_context *ctx, const char *source, constant *stored);

/* Past a byte order mark, white space and comments, is the first word "fxir"? */
bool looks_like_text(const char *bytes, size_t count);

#endif
