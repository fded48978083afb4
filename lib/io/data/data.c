/* Array files as a model's inputs: matching them by name, and cutting them into calls. */
#include "io/data/array_file.h"

#include "base/arith.h"
#include "base/text.h"

#include <dirent.h>
#include <fxq/file.h>
#include <fxq/io.h>
#include <fxq/measure.h>
#include <stdlib.h>

typedef struct source {
    const char *path;
    int64_t first_call, calls;
} source;

typedef struct data {
    fxq_samples samples; /* first, so that the caller's pointer is ours */
    fxq_context *ctx;
    const fxq_graph *graph;
    fxq_data_use use;
    bool is_folder;
    int input_count;
    arena arena;
    VEC(source) sources;
    /* The file that is open, with an entry for each input. */
    const source *current;
    array_file file;
    array **arrays;
    fxq_tensor *inputs;
} data;

static const char *input_name(const data *d, int index) {
    return fxq_node_target(fxq_graph_input(d->graph, index));
}

static const fxq_tensor *declared(const data *d, int index) {
    return fxq_node_tensor(fxq_graph_input(d->graph, index));
}

static array *find_array(const data *d, int index) {
    const array_file *file = &d->file;
    for (array *a = file->arrays; a < file->arrays + file->count; a++)
        if (strcmp(a->name, input_name(d, index)) == 0 || (file->count == 1 && d->input_count == 1))
            return a;
    text found = {.ctx = d->ctx};
    for (const array *a = file->arrays; file->zip && a < file->arrays + file->count; a++) {
        text_add_item(&found, "");
        text_add_quoted(&found, a->name);
    }
    char *type = fxq_type_text(d->graph, declared(d, index));
    error_set(d->ctx, FXQ_ERROR_INVALID,
              "expected an array of that name, of type %s; the file has %s", type ? type : "",
              !file->zip     ? "one array without a name, and several inputs need an .npz file"
              : found.length ? found.chars
                             : "none");
    fxq_text_free(d->ctx, type);
    text_free(&found);
    return NULL;
}

static bool converts(const data *d, fxq_dtype from, fxq_dtype to) {
    return d->use == FXQ_DATA_SAMPLES &&
           ((from == FXQ_F64 && to == FXQ_F32) || (from == FXQ_S32 && to == FXQ_S64));
}

static bool fits_from(const fxq_tensor *given, const fxq_tensor *wanted, int first_axis) {
    bool fits = given->dtype == wanted->dtype && given->rank == wanted->rank;
    for (int axis = first_axis; fits && axis < given->rank; axis++)
        fits =
            !fxq_dim_is_constant(wanted->shape[axis]) || given->shape[axis] == wanted->shape[axis];
    return fits;
}

/* An axis 0 whose size also stands on another axis is no batch. */
static bool may_be_batch(const data *d, const fxq_tensor *type) {
    if (type->rank == 0 || fxq_dim_is_constant(type->shape[0]))
        return type->rank > 0 && type->shape[0] == 1;
    for (int i = 0; i < d->input_count; i++)
        for (int axis = 1; axis < declared(d, i)->rank; axis++)
            if (declared(d, i)->shape[axis] == type->shape[0])
                return false;
    return true;
}

/* Gives the number of calls in the open file, and leaves the types of one in `inputs`. */
static int64_t cut_into_calls(const data *d) {
    bool whole = true;
    bool cuttable = d->input_count > 0;
    for (int i = 0; i < d->input_count; i++) {
        const fxq_tensor *wanted = declared(d, i);
        whole = whole && fits_from(&d->inputs[i], wanted, 0);
        cuttable = cuttable && fits_from(&d->inputs[i], wanted, 1) && may_be_batch(d, wanted) &&
                   d->inputs[i].shape[0] == d->inputs[0].shape[0];
    }
    if (!cuttable || (whole && (d->use == FXQ_DATA_CALLS || d->is_folder)))
        return 1;
    int64_t calls = d->inputs[0].shape[0];
    for (int i = 0; i < d->input_count; i++)
        d->inputs[i].shape[0] = 1;
    return calls;
}

static void close_source(data *d) {
    array_file_close(&d->file);
    d->current = NULL;
}

static int64_t open_source(data *d, const source *s) {
    close_source(d);
    if (!array_file_open(d->ctx, s->path, &d->file))
        return 0;
    for (int i = 0; i < d->input_count; i++) {
        array *a = d->arrays[i] = find_array(d, i);
        if (!a || !array_read_header(&d->file, a)) {
            error_prefix(d->ctx, "input '%s'", input_name(d, i));
            return 0;
        }
        d->inputs[i] = a->header.type;
        if (converts(d, a->header.type.dtype, declared(d, i)->dtype))
            d->inputs[i].dtype = declared(d, i)->dtype;
    }
    d->current = s;
    return cut_into_calls(d);
}

static bool read_input(data *d, int index, int64_t call) {
    array *a = d->arrays[index];
    fxq_tensor *to = &d->inputs[index];
    if (!to->data)
        to->data = arena_alloc(&d->file.arena, tensor_bytes(to), 1);
    fxq_tensor stored = *to;
    stored.dtype = a->header.type.dtype;
    if (stored.dtype != to->dtype)
        stored.data = mem_alloc(d->ctx, tensor_bytes(&stored), 1);
    bool ok = to->data && stored.data &&
              array_read(&d->file, a, call * tensor_count(to), tensor_count(to), stored.data);
    if (stored.dtype != to->dtype) {
        if (ok)
            tensor_convert(to, &stored);
        mem_free(d->ctx, stored.data);
    }
    error_prefix(d->ctx, "input '%s'", input_name(d, index));
    return ok;
}

static int compare_call(const void *call, const void *entry) {
    int64_t offset = *(const int64_t *)call - ((const source *)entry)->first_call;
    return offset < 0 ? -1 : offset >= ((const source *)entry)->calls;
}

static const fxq_tensor *read_call(void *user, int64_t index) {
    data *d = user;
    const source *s = bsearch(&index, d->sources.at, d->sources.count, sizeof *s, compare_call);
    if (!s)
        error_set(d->ctx, FXQ_ERROR_INVALID, "there is no sample %lld", (long long)index);
    if (!s || failed(d->ctx))
        return NULL;
    if (s != d->current && open_source(d, s) != s->calls)
        error_set(d->ctx, FXQ_ERROR_IO, "the file changed while it was in use");
    for (int i = 0; i < d->input_count && !failed(d->ctx); i++)
        read_input(d, i, index - s->first_call);
    if (!failed(d->ctx))
        return d->inputs;
    error_prefix(d->ctx, "%s", s->path);
    close_source(d);
    return NULL;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(((const source *)a)->path, ((const source *)b)->path);
}

static void list_sources(data *d, const char *path) {
    DIR *folder = opendir(path);
    d->is_folder = folder != NULL;
    if (!folder) {
        (void)VEC_PUSH(&d->arena, &d->sources, (source){arena_string(&d->arena, path)});
        return;
    }
    for (const struct dirent *entry = readdir(folder); entry && !failed(d->ctx);
         entry = readdir(folder)) {
        const char *name = entry->d_name;
        if (*name == '.')
            continue;
        if (has_extension(name, ".npy") || has_extension(name, ".npz"))
            (void)VEC_PUSH(&d->arena, &d->sources,
                           (source){arena_format(&d->arena, "%s/%s", path, name)});
        else
            warn(d->ctx, "%s/%s: skipped, since it is not an .npy or .npz file", path, name);
    }
    closedir(folder);
    if (d->sources.count == 0)
        error_set(d->ctx, FXQ_ERROR_INVALID,
                  "%s: expected .npy or .npz files in the folder, found none", path);
    else if (!failed(d->ctx))
        qsort(d->sources.at, d->sources.count, sizeof(source), compare_paths);
}

static void note_unused_arrays(const data *d) {
    for (const array *a = d->file.arrays; a < d->file.arrays + d->file.count; a++)
        if (!a->header_bytes)
            warn(d->ctx, "%s: the model has no input '%s', so that array is ignored",
                 d->current->path, a->name);
}

static void check_source(data *d, source *s) {
    s->first_call = d->samples.count;
    s->calls = open_source(d, s);
    d->samples.count += s->calls;
    if (s->calls == 0)
        error_set(d->ctx, FXQ_ERROR_INVALID, "expected at least one sample along axis 0");
    /* Counting binds the whole graph to these sizes, which is the check that is wanted here. */
    if (fxq_graph_cost(d->graph, d->inputs, &(fxq_cost){sizeof(fxq_cost)}) == FXQ_OK &&
        s == d->sources.at)
        note_unused_arrays(d);
    error_prefix(d->ctx, "%s", s->path);
}

fxq_samples *fxq_data_open(const fxq_graph *graph, const char *path, fxq_data_use use) {
    fxq_context *ctx = fxq_graph_context(graph);
    data *d = failed(ctx) ? NULL : mem_alloc(ctx, 1, sizeof *d);
    if (!d)
        return NULL;
    *d = (data){{sizeof(fxq_samples), 0, d, read_call}, ctx,         graph, use, false,
                fxq_graph_input_count(graph),           {.ctx = ctx}};
    d->arrays = ARENA_NEW(&d->arena, array *, d->input_count);
    d->inputs = ARENA_NEW(&d->arena, fxq_tensor, d->input_count);
    list_sources(d, path);
    for (size_t i = 0; i < d->sources.count && !failed(ctx); i++)
        check_source(d, &d->sources.at[i]);
    if (!failed(ctx))
        return &d->samples;
    fxq_data_free(&d->samples);
    return NULL;
}

void fxq_data_free(fxq_samples *samples) {
    data *d = (data *)samples;
    if (!d)
        return;
    close_source(d);
    arena_free(&d->arena);
    mem_free(d->ctx, d);
}
