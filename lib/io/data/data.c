/* Opening a file or a folder as samples. */
#include "io/data/data.h"

#include "base/arith.h"
#include "base/os/float_mode.h"
#include "base/sort.h"
#include "base/tensor.h"

#include <fxq/measure.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS_TRIED = 1024 };

static bool may_be_batches(data_set *set) {
    int count = fxq_graph_input_count(set->graph);
    fxq_dim *inner = ARENA_NEW(&set->arena, fxq_dim, (size_t)count * FXQ_MAX_RANK + 1);
    size_t inner_count = 0;
    if (!inner)
        return false;
    for (int i = 0; i < count; i++)
        for (int axis = 1; axis < declared_type(set, i)->rank; axis++)
            inner[inner_count++] = declared_type(set, i)->shape[axis];
    qsort(inner, inner_count, sizeof *inner, compare_integers);
    for (int i = 0; i < count; i++) {
        const fxq_tensor *type = declared_type(set, i);
        if (set->sources && (is_optional(set, i) || type->rank == 0))
            continue;
        if (type->rank == 0 || (fxq_dim_is_constant(type->shape[0])
                                    ? type->shape[0] != 1
                                    : bsearch(type->shape, inner, inner_count, sizeof *inner,
                                              compare_integers) != NULL))
            return false;
    }
    return count > 0;
}

/* Counting binds the whole graph to these sizes, which is the check that is wanted here. */
static bool binds(const data_set *set, const fxq_tensor *types) {
    return fxq_graph_cost(set->graph, types, &(fxq_cost){sizeof(fxq_cost)}) == FXQ_OK;
}

bool is_one_call(const data_set *set, const fxq_tensor *types) {
    if (set->has_batch_axis || set->sources || failed(set->ctx))
        return false;
    /* Exporters leave axis 0 free in models that work only when it is 1. */
    bool runs_whole = binds(set, types);
    if (!must_stop(set->ctx))
        fxq_error_clear(set->ctx);
    return runs_whole;
}

static bool takes_rows(const data_set *set, fxq_tensor *types, int64_t rows) {
    for (int i = 0; i < fxq_graph_input_count(set->graph); i++)
        types[i].shape[0] = rows;
    bool taken = binds(set, types);
    if (!must_stop(set->ctx))
        fxq_error_clear(set->ctx);
    return taken;
}

int64_t rows_per_call(const data_set *set, fxq_tensor *types) {
    int64_t total = types[0].shape[0];
    int64_t rows = 1;
    if (total < 2 || set->sources || failed(set->ctx))
        return 1;
    while (!takes_rows(set, types, rows))
        if (++rows > min64(total, MOST_ROWS_TRIED) || failed(set->ctx))
            return 1;
    while (!set->has_batch_axis && rows <= total / 2 && takes_rows(set, types, 2 * rows))
        rows *= 2;
    return rows;
}

static bool is_fixed(const fxq_tensor *type) {
    bool fixed = true;
    for (int axis = 0; axis < type->rank; axis++)
        fixed = fixed && fxq_dim_is_constant(type->shape[axis]);
    return fixed;
}

/* Of the largest value that depends on the inputs' sizes. */
static int64_t largest_value_bytes(const data_set *set, const fxq_tensor *types) {
    int count = fxq_graph_input_count(set->graph);
    fxq_input_shape *shapes = mem_alloc(set->ctx, (size_t)count, sizeof *shapes);
    for (int i = 0; shapes && i < count; i++) {
        shapes[i] =
            (fxq_input_shape){fxq_node_target(fxq_graph_input(set->graph, i)), types[i].rank};
        memcpy(shapes[i].shape, types[i].shape, sizeof shapes[i].shape);
    }
    fxq_graph *pinned = shapes ? fxq_graph_clone_pinned(set->graph, shapes, count) : NULL;
    int64_t largest = 0;
    for (const fxq_node *n = fxq_graph_first(set->graph),
                        *copy = pinned ? fxq_graph_first(pinned) : NULL;
         n && copy; n = fxq_node_next(n), copy = fxq_node_next(copy))
        if (fxq_node_tensor(n) && !is_fixed(fxq_node_tensor(n)) && is_fixed(fxq_node_tensor(copy)))
            largest = max64(largest, (int64_t)tensor_bytes(fxq_node_tensor(copy)));
    fxq_graph_free(pinned);
    mem_free(set->ctx, shapes);
    return largest;
}

/* Each call reads all the weights, so a model with more of them gets larger calls. */
int64_t bounded_calls(const data_set *set, fxq_tensor *types) {
    enum { LEAST_VALUE_BYTES = 1 << 20, WEIGHTS_PER_VALUE = 8 };
    int64_t total = types[0].shape[0];
    fxq_cost cost = {sizeof cost};
    if (!set->splits_batches || total < 2 || fxq_graph_cost(set->graph, NULL, &cost) != FXQ_OK ||
        !takes_rows(set, types, total))
        return 1;
    int64_t allowed = max64(LEAST_VALUE_BYTES, cost.constant_bytes / WEIGHTS_PER_VALUE);
    int64_t calls = min64(total, ceil_div(largest_value_bytes(set, types), allowed));
    /* The model may check for a least number of rows. */
    while (calls > 1 && !(takes_rows(set, types, total / calls) &&
                          takes_rows(set, types, ceil_div(total, calls))))
        calls /= 2;
    calls = max64(calls, 1);
    for (int i = 0; i < fxq_graph_input_count(set->graph); i++)
        types[i].shape[0] = ceil_div(total, calls);
    return calls;
}

void admit_types(data_set *set, fxq_tensor *types) {
    bool *stackable = &set->samples.stackable;
    /* The sizes of a call with state depend on the calls before it, so only a run checks them. */
    if (set->sources) {
        *stackable = set->options.use == FXQ_DATA_SAMPLES && !set->is_folder;
        return;
    }
    *stackable = binds(set, types) && *stackable && set->has_batch_axis;
    for (int i = 0; i < fxq_graph_input_count(set->graph); i++)
        *stackable = *stackable && types[i].shape[0] == 1;
}

static data_set *new_set(const fxq_graph *graph, const fxq_data_options *options) {
    fxq_context *ctx = fxq_graph_context(graph);
    data_set *set = failed(ctx) ? NULL : mem_alloc(ctx, 1, sizeof *set);
    if (!set)
        return NULL;
    *set = (data_set){{sizeof(fxq_samples), .stackable = true}, ctx, graph, .arena = {.ctx = ctx}};
    if (options_read(ctx, &set->options, sizeof set->options, options) && set->options.limit < 0)
        error_set(ctx, FXQ_ERROR_INVALID, "the limit on samples cannot be negative");
    if (set->options.state) {
        set->sources = ARENA_NEW(&set->arena, int, fxq_graph_input_count(graph));
        fxq_state_sources(graph, set->options.state, set->sources);
    }
    set->may_be_batched = may_be_batches(set);
    set->has_batch_axis =
        set->may_be_batched && !set->sources && fxq_graph_has_batch_axis(graph, false);
    check_not_newer(ctx, (unsigned)set->options.use <= FXQ_DATA_BOUNDED_CALLS);
    set->splits_batches = set->options.use == FXQ_DATA_BOUNDED_CALLS && set->has_batch_axis &&
                          fxq_graph_has_batch_axis(graph, true);
    const char **kept[] = {&set->options.layout, &set->options.channel_order};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        *kept[i] = *kept[i] ? arena_string(&set->arena, *kept[i]) : NULL;
    return set;
}

static fxq_samples *open_set(data_set *set, file_kind kind) {
    progress_begin(set->ctx, "opening", (int64_t)set->paths.count);
    if (!failed(set->ctx))
        (kind == IMAGES ? open_images : open_arrays)(set);
    progress_end(set->ctx);
    if (set->options.limit)
        set->samples.count =
            min64(set->samples.count - set->added_calls, set->options.limit) + set->added_calls;
    if (!failed(set->ctx))
        return &set->samples;
    fxq_data_free(&set->samples);
    return NULL;
}

fxq_samples *fxq_data_open(const fxq_graph *graph, const char *path,
                           const fxq_data_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    data_set *set = new_set(graph, options);
    if (!set)
        return NULL;
    bool listable = !failed(set->ctx) && check_given(set->ctx, path, "a path");
    return open_set(set, listable ? list_files(set, path) : OTHERS);
}

fxq_samples *fxq_data_from_arrays(const fxq_graph *graph, const fxq_tensor *arrays,
                                  int64_t batch_count, const fxq_data_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    data_set *set = new_set(graph, options);
    if (!set)
        return NULL;
    if (batch_count <= 0)
        error_set(set->ctx, FXQ_ERROR_INVALID, "there are no samples");
    check_given(set->ctx, arrays, "arrays");
    set->batches = arrays;
    for (long long i = 0; i < batch_count && !failed(set->ctx); i++) {
        const char *label = arena_format(&set->arena, "batch %lld", i);
        (void)VEC_PUSH(&set->arena, &set->paths, label);
    }
    return open_set(set, ARRAYS);
}

void fxq_data_free(fxq_samples *samples) {
    data_set *set = (data_set *)samples;
    if (!set)
        return;
    if (set->close)
        set->close(samples->user);
    arena_free(&set->arena);
    mem_free(set->ctx, set);
}
