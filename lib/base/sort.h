#ifndef FXQ_BASE_SORT_H
#define FXQ_BASE_SORT_H

#include "base/arith.h"

#include <stdbool.h>
#include <string.h>

static inline int compare_reals(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline int compare_integers(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* A merge sort for ops, since qsort() may allocate. `items` has room for as many again behind them.
 */
static inline void sort_in_room(void *items, int64_t count, size_t size,
                                int (*compare)(const void *, const void *)) {
    char *from = items;
    char *to = from + (size_t)count * size;
    for (int64_t width = 1; width < count; width *= 2) {
        for (int64_t next = 0; next < count;) {
            int64_t left = next;
            int64_t middle = min64(left + width, count);
            for (int64_t right = middle, end = min64(middle + width, count); next < end; next++) {
                bool takes_left =
                    left < middle && (right == end || compare(from + (size_t)left * size,
                                                              from + (size_t)right * size) <= 0);
                memcpy(to + (size_t)next * size,
                       from + (size_t)(takes_left ? left++ : right++) * size, size);
            }
        }
        char *sorted = to;
        to = from;
        from = sorted;
    }
    memmove(items, from, (size_t)count * size);
}

#endif
