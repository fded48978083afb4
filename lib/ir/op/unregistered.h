/* Stand-ins for custom ops that a file calls but the context has not registered.
 *
 * Such a call keeps the arguments, literals and result types that the file declares, so the graph
 * can be read, drawn, compared and saved again. Nothing can infer or evaluate it. */
#ifndef FXQ_IR_OP_UNREGISTERED_H
#define FXQ_IR_OP_UNREGISTERED_H

#include "ir/formats/lexer.h"
#include "ir/op/op.h"

/* What a statement shows of its op. */
typedef struct call_outline {
    const char *name;
    int arg_count, result_count;
    int literal_count;
    fxq_literal literals[MOST_CUSTOM_LITERALS];
} call_outline;

/* Reads the value of the literal `name`, whose kind follows from how it is written. */
void outline_read_literal(call_outline *call, const char *name, lexer *l, dim_table *dims);

/* The stand-in for calls of this outline, which lasts as long as the context. `attrs` gets the
 * literals. NULL after an error. */
const fxq_op *unregistered_op(const call_outline *call, const dim_table *dims, attrs_buffer *attrs);

/* Sets the error for using a stand-in in a way that needs the real op, and is false. */
bool refuse_unregistered(fxq_context *ctx, const char *op);

#endif
