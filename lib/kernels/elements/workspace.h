/* A thread's memory for one block, which is on its stack and is cut into slots. */
#ifndef FXQ_KERNELS_ELEMENTS_WORKSPACE_H
#define FXQ_KERNELS_ELEMENTS_WORKSPACE_H

#include "kernels/elements.h"

/* Each slot ends with a margin, for what spread() writes beyond its result. */
enum { WORKSPACE_BYTES = 24 << 10, SLOT_MARGIN = 64 };

#endif
