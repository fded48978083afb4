/* Opening a file or a folder as samples. */
#include "io/data/data.h"

#include "base/arith.h"
#include "base/float_mode.h"
#include "base/sort.h"
#include "base/text.h"
#include "io/data/picture.h"

#include <dirent.h>
#include <fxq/measure.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_FILES_NAMED = 10, MOST_ROWS_TRIED = 1024 };

typedef enum file_kind { ARRAYS, IMAGES, OTHERS, KIND_COUNT } file_kind;

static const struct {
    const char *extension;
    file_kind kind;
} extensions[] = {{".npy", ARRAYS}, {".npz", ARRAYS},  {".jpg", IMAGES}, {".jpeg", IMAGES},
                  {".jpe", IMAGES}, {".jfif", IMAGES}, {".png", IMAGES}};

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
    if (set->has_batch_axis || failed(set->ctx))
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
    if (total < 2 || failed(set->ctx))
        return 1;
    while (!takes_rows(set, types, rows))
        if (++rows > min64(total, MOST_ROWS_TRIED) || failed(set->ctx))
            return 1;
    while (!set->has_batch_axis && rows <= total / 2 && takes_rows(set, types, 2 * rows))
        rows *= 2;
    return rows;
}

void admit_types(data_set *set, fxq_tensor *types) {
    bool *stackable = &set->samples.stackable;
    *stackable = binds(set, types) && *stackable && set->has_batch_axis;
    for (int i = 0; i < fxq_graph_input_count(set->graph); i++)
        *stackable = *stackable && types[i].shape[0] == 1;
}

static file_kind kind_by_name(const char *path) {
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return OTHERS;
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (has_extension(path, extensions[i].extension))
            return extensions[i].kind;
    return OTHERS;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void note_skipped(const data_set *set, const path_list *paths, const char *wanted) {
    for (size_t i = 0; i < paths->count && i < MOST_FILES_NAMED; i++)
        warn(set->ctx, "%s: skipped, since it is not %s", paths->at[i], wanted);
    if (paths->count > MOST_FILES_NAMED)
        warn(set->ctx, "%zu more files are skipped too", paths->count - MOST_FILES_NAMED);
}

/* A folder holds the kind of which it has more, so a file of labels or a preview does no harm. */
static file_kind list_folder(data_set *set, DIR *folder, const char *path) {
    path_list lists[KIND_COUNT] = {{0}};
    const char *separator = path[strlen(path) - 1] == '/' ? "" : "/";
    for (const struct dirent *entry = NULL; !failed(set->ctx) && (entry = readdir(folder));) {
        if (*entry->d_name == '.')
            continue;
        const char *file = arena_format(&set->arena, "%s%s%s", path, separator, entry->d_name);
        path_list *list = &lists[file ? kind_by_name(file) : OTHERS];
        (void)VEC_PUSH(&set->arena, list, file);
    }
    file_kind chosen = lists[IMAGES].count > lists[ARRAYS].count ? IMAGES : ARRAYS;
    if (lists[chosen].count == 0)
        error_set(set->ctx, FXQ_ERROR_INVALID,
                  "%s: expected .npy or .npz files, or JPEG or PNG images, in the folder itself; "
                  "found none",
                  path);
    for (int kind = 0; kind < KIND_COUNT && !failed(set->ctx); kind++) {
        if (lists[kind].count)
            qsort((void *)lists[kind].at, lists[kind].count, sizeof(char *), compare_paths);
        if (kind != (int)chosen)
            note_skipped(set, &lists[kind],
                         chosen == IMAGES ? "a JPEG or PNG file" : "an .npy or .npz file");
    }
    set->paths = lists[chosen];
    /* Those past a limit on samples are never opened, but are the user's data all the same. */
    for (size_t i = 0; i < set->paths.count; i++)
        file_announce(set->ctx, set->paths.at[i], false);
    return chosen;
}

static file_kind list_files(data_set *set, const char *path) {
    DIR *folder = opendir(path);
    set->is_folder = folder != NULL;
    if (!folder) {
        const char *copy = arena_string(&set->arena, path);
        (void)VEC_PUSH(&set->arena, &set->paths, copy);
        return is_picture(path) ? IMAGES : kind_by_name(path);
    }
    file_kind kind = list_folder(set, folder, path);
    closedir(folder);
    return kind;
}

static data_set *new_set(const fxq_graph *graph, const fxq_data_options *options) {
    fxq_context *ctx = fxq_graph_context(graph);
    data_set *set = failed(ctx) ? NULL : mem_alloc(ctx, 1, sizeof *set);
    if (!set)
        return NULL;
    *set = (data_set){{sizeof(fxq_samples), .stackable = true}, ctx, graph, .arena = {.ctx = ctx}};
    if (options_read(ctx, &set->options, sizeof set->options, options) && set->options.limit < 0)
        error_set(ctx, FXQ_ERROR_INVALID, "the limit on samples cannot be negative");
    set->may_be_batched = may_be_batches(set);
    set->has_batch_axis = set->may_be_batched && fxq_graph_has_batch_axis(graph, false);
    check_not_newer(ctx, (unsigned)set->options.use <= FXQ_DATA_CALLS);
    return set;
}

static fxq_samples *open_set(data_set *set, file_kind kind) {
    progress_begin(set->ctx, "opening", (int64_t)set->paths.count);
    if (!failed(set->ctx))
        (kind == IMAGES ? open_images : open_arrays)(set);
    progress_end(set->ctx);
    if (set->options.limit)
        set->samples.count = min64(set->samples.count, set->options.limit);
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
