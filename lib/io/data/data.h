/* What the two kinds of sample, arrays and images, share. */
#ifndef FXQ_IO_DATA_DATA_H
#define FXQ_IO_DATA_DATA_H

#include "base/arena.h"
#include "base/progress.h"

#include <fxq/data.h>

typedef VEC(const char *) path_list;

typedef struct data_set {
    fxq_samples samples; /* first, so that the caller's pointer is ours */
    fxq_context *ctx;
    const fxq_graph *graph;
    fxq_data_options
        options; /* its strings, but layout and channel_order, last only while opening */
    arena arena;
    path_list paths;           /* for batches in memory, what messages call them */
    const fxq_tensor *batches; /* NULL for files */
    int *sources;              /* by input, from fxq_state_sources(); NULL without state */
    bool is_folder;
    bool may_be_batched; /* each input's axis 0 is 1, or is free and stands on no other axis */
    bool has_batch_axis; /* it is free, and the graph proves that its rows are independent */
    bool splits_batches; /* for FXQ_DATA_BOUNDED_CALLS, where that is proved safe */
    int64_t added_calls; /* by that splitting; the limit on samples does not count them */
    void (*close)(void *user); /* may be NULL */
} data_set;

typedef enum file_kind { ARRAYS, IMAGES, OTHERS } file_kind;

/* Fills `paths` from a file or a folder, and says what they hold. */
file_kind list_files(data_set *set, const char *path);
/* Each checks the files, up to the limit, and fills `samples`. */
void open_arrays(data_set *set);
void open_images(data_set *set);

static inline const fxq_tensor *declared_type(const data_set *set, int input) {
    return fxq_node_tensor(fxq_graph_input(set->graph, input));
}

static inline bool is_optional(const data_set *set, int input) {
    return set->sources && set->sources[input] != FXQ_INPUT_GIVEN;
}

/* Before each file, of which `checked` came earlier. */
static inline bool wants_more(const data_set *set, size_t checked) {
    return progress_reach(set->ctx, (int64_t)checked) &&
           (!set->options.limit || set->samples.count - set->added_calls < set->options.limit);
}

/* Whether arrays that fit the inputs must stay whole, since axis 0 may be time or tokens. */
bool is_one_call(const data_set *set, const fxq_tensor *types);
/* For cutting arrays of these types, whose first sizes it overwrites. A batch is cut as finely as
 * the model's checks allow. What may be time is left in long pieces. */
int64_t rows_per_call(const data_set *set, fxq_tensor *types);
/* Into how many calls a batch of these types must go, so that none needs much memory. */
int64_t bounded_calls(const data_set *set, fxq_tensor *types);
/* Checks that the graph takes a sample of these types, and updates `stackable`. */
void admit_types(data_set *set, fxq_tensor *types);

#endif
