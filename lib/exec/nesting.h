/* Saving copies by placing one block of a memory plan inside another: a contiguous slice stays
 * where it lies in its source, and the contiguous parts of a concat are made where they belong. */
#ifndef FXQ_EXEC_NESTING_H
#define FXQ_EXEC_NESTING_H

#include "exec/plan.h"

/* Nests a stage's blocks wherever that adds nothing to the plan's `live_bytes`, and marks the
 * slices that become views. Buffers must still hold the numbers of their blocks. False if nothing
 * was nested. */
bool nest_blocks(memory_plan *plan, const fxq_program *p, bound_step *calls, size_t first,
                 size_t end);

/* The block that has the memory for this one. Afterwards it is also this one's `outer`. */
block *outermost_block(block *b);

#endif
