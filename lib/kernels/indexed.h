/* Gathers and scatters along one line: moving units between a dense list and the places that
 * positions name. These loops wait on memory, so they are the same for all instruction sets. */
#ifndef FXQ_KERNELS_INDEXED_H
#define FXQ_KERNELS_INDEXED_H

#include <fxq/tensor.h>

/* Unit `i` of the list belongs at byte `positions[i] * stride + i * step`. */
typedef struct indexed_line {
    const int64_t *positions;
    int64_t count, stride, step;
    int64_t unit; /* in bytes */
} indexed_line;

void gather_line(const uint8_t *x, uint8_t *list, const indexed_line *line);

typedef void line_scatter(const uint8_t *list, uint8_t *y, const indexed_line *line);
typedef enum { LINE_REPLACE, LINE_ADD, LINE_MUL, LINE_MIN, LINE_MAX } line_reduction;
/* NULL if there is no loop that reduces that type. Units are taken in order. */
line_scatter *line_scatter_for(line_reduction reduction, fxq_dtype dtype);

/* Whether all are from 0 to size - 1. */
bool positions_inside(const int64_t *positions, int64_t count, int64_t size);

#endif
