/* Carrying out the ops of ir/loops.h, for a session or the interpreter. Slots lie outside the
 * memory plan, and keep their memory from run to run.
 *
 * In a session `loop` and `repeat` each end a stage. A stage has memory of its own, so what a body
 * reads from outside lasts for all its trips. */
#ifndef FXQ_EXEC_TRIPS_H
#define FXQ_EXEC_TRIPS_H

#include "ir/loops.h"
#include "ir/sizes/bind.h"

typedef struct running_loops {
    const binding *binding;
    struct running_loop **by_id; /* of the `loop`; NULL if the graph has none */
} running_loops;

/* Also checks the graph's loops. Errors go to the binding's context. */
bool loops_init(running_loops *loops, const binding *b);
void loops_free(running_loops *loops);

/* Runs a call of a loop op, whose result has its memory. True if a trip follows: the run must then
 * go on after the `loop`, and `stage` is as it was for that. */
bool loops_step(const running_loops *loops, const fxq_node *n, size_t *stage);

#endif
