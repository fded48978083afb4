/* Sharing a loop among threads. */
#ifndef FXQ_KERNELS_RANGES_H
#define FXQ_KERNELS_RANGES_H

#include "base/os/pool.h"

/* Handles items `first` to `end - 1`. */
typedef void range_task(const void *job, int64_t first, int64_t end);

/* Splits `count` items among the threads, unless they are too little work. `cost` is roughly the
 * elements that one item touches. */
void run_ranges(pool *workers, int64_t count, int64_t cost, range_task *task, const void *job);

#endif
