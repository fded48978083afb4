#ifndef FXQ_LOWER_EPILOGUE_H
#define FXQ_LOWER_EPILOGUE_H

#include "ir/graph.h"

/* Fuses into a conv, linear, qconv or qlinear whichever of these alone use its result, in this
 * order: an add, a relu or clamp, and for the last two ops a quantize. */
void absorb_epilogue(fxq_node *layer);

#endif
