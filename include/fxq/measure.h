/* What a graph costs, and how close two programs' results are. */
#ifndef FXQ_MEASURE_H
#define FXQ_MEASURE_H

#include <fxq/backend.h>
#include <fxq/quantize.h>

FXQ_BEGIN_DECLS

typedef struct fxq_cost {
    size_t size;
    int64_t macs;      /* multiply-adds of one call */
    int64_t int8_macs; /* those on codes, 16-bit ones too, lowered or still behind a dequantize */
    int64_t constant_bytes;
    int64_t claimed_macs; /* those that a backend takes; 0 but from fxq_partition_cost() */
} fxq_cost;

/* Counts at the types of `inputs`, one for each graph input. Without them, only the bytes are
 * counted. A graph whose sizes or branches depend on data is run if the inputs have any, and
 * otherwise all its branches count. Set `cost->size` first. */
FXQ_API fxq_status fxq_graph_cost(const fxq_graph *graph, const fxq_tensor *inputs, fxq_cost *cost);
/* The same on the first sample; or, if data steers the graph, the mean over up to 32 of them. */
FXQ_API fxq_status fxq_graph_cost_on(const fxq_graph *graph, const fxq_samples *samples,
                                     fxq_cost *cost);
/* Counts the partition's graph: on the samples, or if they are NULL at `inputs`. "cpu" and
 * "reference" claim everything. */
FXQ_API fxq_status fxq_partition_cost(const fxq_partition *shown, const fxq_tensor *inputs,
                                      const fxq_samples *samples, fxq_cost *cost);

/* Fills `inputs` with small types that the graph accepts, and no data. */
FXQ_API fxq_status fxq_graph_small_inputs(const fxq_graph *graph, fxq_tensor *inputs);

/* True if the graph proves that axis 0 of its inputs is a batch: no row affects another, so rows
 * may be split into calls or joined. That is not so where the axis is time or tokens. With
 * `in_outputs`, each output must also hold the rows' results in order along its axis 0. */
FXQ_API bool fxq_graph_has_batch_axis(const fxq_graph *graph, bool in_outputs);

/* The signal-to-noise ratio in decibels, of one tensor. NaN if the shapes differ, or if an element
 * that is not finite in one is not the same in the other. */
FXQ_API double fxq_sqnr_db(const fxq_tensor *exact, const fxq_tensor *approximate);

/* Runs both sessions on every sample, and gives each output's signal-to-noise ratio in decibels
 * with `exact` as the signal: infinity where they agree, NaN where `approximate` is not finite.
 * Elements that are not finite in `exact` are left out. The call uses both sessions' contexts. */
FXQ_API fxq_status fxq_compare_outputs(fxq_session *exact, fxq_session *approximate,
                                       const fxq_samples *samples, double *sqnr_db);

FXQ_END_DECLS
#endif
