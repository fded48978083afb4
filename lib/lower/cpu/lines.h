/* Sharing among threads the lines along one axis of a dense tensor. */
#ifndef FXQ_LOWER_CPU_LINES_H
#define FXQ_LOWER_CPU_LINES_H

#include "kernels/reduce.h"
#include "kernels/used.h"
#include "lower/cpu/cpu.h"
#include "ops/reduce.h"

/* The input is [blocks, length, width], and the result [blocks, results, width]. The sizes of their
 * elements are in bytes. An item of work is a stretch of one block's columns. */
typedef struct line_grid {
    int64_t blocks, length, width, results, x_size, y_size;
} line_grid;

/* For a call whose result differs from its input along `axis` alone. */
line_grid grid_along(const op_call *c, int64_t axis);
work_split grid_work(const line_grid *g);

/* The lines of as many items from `*first` on as make one set. Moves `*first` past them. */
line_set take_lines(const line_grid *g, const void *x, void *y, int64_t *first, int64_t end);

/* For work whose items need scratch space: it is cut into this many parts, each with its own. */
int64_t count_parts(work_split work, int threads);

/* Sets the fold that finds the maximum or the minimum of a type. False if there is none. */
bool extreme_fold(fxq_dtype dtype, bool smallest, fold_kind *kind, uint64_t *flip);

/* A reduction in one or more stages. Each but the last leaves its results in scratch space. */
typedef struct reduction_plan {
    bool multiplies; /* then `kind` is a scan_kind, and otherwise a fold_kind */
    int kind;
    uint64_t flip;
    int count;
    struct {
        line_grid grid;
        int64_t results_at;
        int64_t pieces, pieces_at; /* if lines are too few for the threads, they are cut up */
    } stages[MOST_REDUCTION_STAGES];
} reduction_plan;

/* Fills in the stages of a plan that has its kind. Returns the bytes of scratch space. */
int64_t plan_reduction(reduction_plan *plan, const reduction_stages *stages, int threads);
void run_reduction(const kernel_call *k, const reduction_plan *plan, void *y);

#endif
