/* Finding a model's repeated blocks, such as a transformer's layers, from its module paths. */
#ifndef FXQ_DUMP_BLOCKS_H
#define FXQ_DUMP_BLOCKS_H

#include "dump/view.h"

/* By node id, in the view's arena. NULL if the graph has no block. */
const block_place *find_blocks(view *v);

#endif
