/* Arrays, in files or in memory, as a model's inputs: matching them, and cutting them into calls.
 */
#include "io/data/data.h"

#include "base/arith.h"
#include "base/os/float_mode.h"
#include "base/text/text.h"
#include "io/data/array_file.h"
#include "io/data/array_fit.h"

#include <fxq/file.h>
#include <stdlib.h>

typedef struct source {
    const char *path;
    const fxq_tensor *batch; /* in place of a file: a tensor for each input */
    int64_t first_call, calls;
} source;

/* How much of an input's array a call gets. With state, an array may be missing, and a scalar or a
 * first state is not cut. */
typedef enum share { A_PART, THE_WHOLE, NOTHING } share;

typedef struct data {
    data_set *set;
    fxq_context *ctx;
    int input_count, required_count;
    source *sources;
    size_t source_count;
    fxq_tensor *admitted; /* the last types that were checked */
    /* The file that is open, with an entry for each input. */
    const source *current;
    array_file file;
    array **arrays;
    array_fit *fits;
    share *shares;
    int64_t split_rows; /* of a batch that is shared out evenly among its calls; else 0 */
    fxq_tensor *inputs;
    int64_t held; /* the call that is in `inputs`, or -1 */
} data;

static const char *input_name(const data *d, int index) {
    return fxq_node_target(fxq_graph_input(d->set->graph, index));
}

static array *find_array(const data *d, int index) {
    const array_file *file = &d->file;
    array *named = NULL;
    const bool takes_any =
        file->count == 1 && d->required_count == 1 && !is_optional(d->set, index);
    for (array *a = file->arrays; a < file->arrays + file->count; a++) {
        if (strcmp(a->name, input_name(d, index)) != 0 && !takes_any)
            continue;
        if (named)
            error_set(d->ctx, FXQ_ERROR_FORMAT, "the archive has two arrays of that name");
        named = a;
    }
    if (named || is_optional(d->set, index))
        return failed(d->ctx) ? NULL : named;
    text found = {.ctx = d->ctx};
    for (const array *a = file->arrays; file->zip && a < file->arrays + file->count; a++) {
        text_add_item(&found, "");
        text_add_quoted(&found, a->name);
    }
    char *type = fxq_type_text(d->set->graph, declared_type(d->set, index));
    error_set(d->ctx, FXQ_ERROR_INVALID,
              "expected an array of that name, of type %s; the file has %s", type ? type : "",
              !file->zip     ? "one array without a name, and several inputs need an .npz file"
              : found.length ? found.chars
                             : "none");
    fxq_text_free(d->ctx, type);
    text_free(&found);
    return NULL;
}

static bool fits_from(const fxq_tensor *given, const fxq_tensor *wanted, int first_axis) {
    bool fits = given->dtype == wanted->dtype && given->rank == wanted->rank;
    for (int axis = first_axis; fits && axis < given->rank; axis++)
        fits =
            !fxq_dim_is_constant(wanted->shape[axis]) || given->shape[axis] == wanted->shape[axis];
    return fits;
}

/* The length of axis 0 in the first array that the model needs. */
static int64_t total_rows(const data *d) {
    for (int i = 0; i < d->input_count; i++)
        if (!is_optional(d->set, i) && d->inputs[i].rank > 0)
            return d->inputs[i].shape[0];
    return 0;
}

/* Gives the number of calls in the open file, and leaves the types of one in `inputs`. */
static int64_t cut_into_calls(data *d) {
    const int64_t total = total_rows(d);
    bool whole = true;
    bool cuttable = d->set->may_be_batched && (!d->set->sources || total > 0);
    for (int i = 0; i < d->input_count; i++) {
        const fxq_tensor *wanted = declared_type(d->set, i);
        const bool has_rows = wanted->rank > 0 && d->inputs[i].shape[0] == total &&
                              (!fxq_dim_is_constant(wanted->shape[0]) || wanted->shape[0] == 1);
        if (d->shares[i] == A_PART && d->set->sources && !has_rows &&
            (wanted->rank == 0 || is_optional(d->set, i)))
            d->shares[i] = THE_WHOLE;
        if (d->shares[i] != A_PART)
            continue;
        whole = whole && fits_from(&d->inputs[i], wanted, 0);
        cuttable =
            cuttable && fits_from(&d->inputs[i], wanted, 1) && d->inputs[i].shape[0] == total;
    }
    if (cuttable && whole && d->set->splits_batches) {
        d->split_rows = d->inputs[0].shape[0];
        return bounded_calls(d->set, d->inputs);
    }
    if (!cuttable || (whole && (d->set->options.use != FXQ_DATA_SAMPLES || d->set->is_folder)))
        return 1;
    if (whole && d->inputs[0].shape[0] > 1 && is_one_call(d->set, d->inputs))
        return 1;
    int64_t rows = whole ? rows_per_call(d->set, d->inputs) : 1;
    for (int i = 0; i < d->input_count; i++)
        if (d->shares[i] == A_PART)
            d->inputs[i].shape[0] = rows;
    return total / rows + (total % rows > 0);
}

/* Where the call starts in the whole array. If rows are left over, the last call overlaps the one
 * before it. */
static int64_t first_element(const fxq_tensor *whole, const fxq_tensor *part, int64_t call) {
    return min64(call * tensor_count(part), tensor_count(whole) - tensor_count(part));
}

static void close_source(void *user) {
    data *d = user;
    array_file_close(&d->file);
    d->current = NULL;
    d->held = -1;
    d->split_rows = 0;
}

static const fxq_tensor *find_stored(data *d, const source *s, int index) {
    if (s->batch) {
        const fxq_tensor *t = &s->batch[index];
        if (!t->data && !t->rank && is_optional(d->set, index))
            return NULL;
        bool sound =
            tensor_check(d->ctx, t) && (!tensor_bytes(t) || check_given(d->ctx, t->data, "data"));
        return sound ? t : NULL;
    }
    array *a = d->arrays[index] = find_array(d, index);
    return a && array_read_header(&d->file, a) ? &a->header.type : NULL;
}

/* A few bytes could otherwise stand for any amount of memory, or for any number of calls. */
static bool check_calls(data *d, int64_t calls) {
    bool is_empty = true;
    for (int i = 0; i < d->input_count; i++) {
        if (d->shares[i] == NOTHING)
            continue;
        int64_t count = tensor_count(&d->inputs[i]);
        is_empty = is_empty && (count == 0 || d->shares[i] == THE_WHOLE);
        if (!d->current->batch && !array_check_part(&d->file, d->arrays[i], count)) {
            error_prefix(d->ctx, "input '%s'", input_name(d, i));
            return false;
        }
    }
    return calls <= 1 || !is_empty ||
           FAIL(d->ctx, FXQ_ERROR_INVALID, "the %lld samples have no elements", (long long)calls);
}

static int64_t open_source(data *d, const source *s) {
    close_source(d);
    d->file = (array_file){{.ctx = d->ctx}};
    if (!s->batch && !array_file_open(d->ctx, s->path, &d->file))
        return 0;
    for (int i = 0; i < d->input_count; i++) {
        const fxq_tensor *stored = find_stored(d, s, i);
        d->shares[i] = stored ? A_PART : NOTHING;
        d->inputs[i] = stored ? fit_array(d->set, i, stored, &d->fits[i]) : (fxq_tensor){0};
        if (failed(d->ctx)) {
            error_prefix(d->ctx, "input '%s'", input_name(d, i));
            return 0;
        }
    }
    d->current = s;
    int64_t calls = cut_into_calls(d);
    return check_calls(d, calls) ? calls : 0;
}

/* Gives the input its number of rows in this call, and says where the call starts in the array. The
 * first calls of a split batch get the rows that are left over. */
static int64_t place_call(const data *d, const fxq_tensor *whole, fxq_tensor *part, int64_t call) {
    if (!d->split_rows)
        return first_element(whole, part, call);
    int64_t rows = d->split_rows / d->current->calls;
    int64_t spare = d->split_rows % d->current->calls;
    part->shape[0] = rows + (call < spare);
    return (call * rows + min64(call, spare)) * (tensor_count(whole) / d->split_rows);
}

static void read_input(data *d, int index, int64_t call) {
    const fxq_tensor *batch = d->current->batch;
    const fxq_tensor *whole = batch ? &batch[index] : &d->arrays[index]->header.type;
    fxq_tensor *to = &d->inputs[index];
    bool is_converted = whole->dtype != to->dtype || d->fits[index].moves_channels;
    /* Until a call has been placed, the input has the type of the largest. */
    if (!to->data && (is_converted || !batch))
        to->data = arena_alloc(&d->file.arena, tensor_bytes(to), 1);
    int64_t first = place_call(d, whole, to, call);
    fxq_tensor stored = *to;
    stored.dtype = whole->dtype;
    void *unconverted = is_converted && !batch ? mem_alloc(d->ctx, tensor_bytes(&stored), 1) : NULL;
    if (batch)
        stored.data = whole->data ? element_address(whole, first) : NULL;
    else if (is_converted)
        stored.data = unconverted;
    if (!batch && !failed(d->ctx))
        array_read(&d->file, d->arrays[index], first, tensor_count(to), stored.data);
    if (!is_converted)
        to->data = stored.data;
    else if (!failed(d->ctx))
        convert_array(d->set, &d->fits[index], to, &stored);
    mem_free(d->ctx, unconverted);
}

static int compare_call(const void *call, const void *entry) {
    int64_t offset = *(const int64_t *)call - ((const source *)entry)->first_call;
    return offset < 0 ? -1 : offset >= ((const source *)entry)->calls;
}

static const fxq_tensor *read_call(void *user, int64_t index) {
    IN_DEFAULT_FLOAT_MODE;
    data *d = user;
    const source *s = bsearch(&index, d->sources, d->source_count, sizeof *s, compare_call);
    if (!s)
        error_set(d->ctx, FXQ_ERROR_INVALID, "there is no sample %lld", (long long)index);
    if (!s || failed(d->ctx))
        return NULL;
    /* Going back in a deflated array means starting it again. */
    if (index == d->held)
        return d->inputs;
    if (s != d->current && open_source(d, s) != s->calls)
        error_set(d->ctx, FXQ_ERROR_IO, "the file changed while it was in use");
    for (int i = 0; i < d->input_count && !failed(d->ctx); i++) {
        if (d->shares[i] != NOTHING)
            read_input(d, i, d->shares[i] == A_PART ? index - s->first_call : 0);
        error_prefix(d->ctx, "input '%s'", input_name(d, i));
    }
    d->held = index;
    if (!failed(d->ctx))
        return d->inputs;
    error_prefix(d->ctx, "%s", s->path);
    close_source(d);
    return NULL;
}

static void note_unused_arrays(const data *d) {
    for (const array *a = d->file.arrays; a < d->file.arrays + d->file.count; a++)
        if (!a->header_bytes)
            warn(d->ctx, "%s: the model has no input '%s', so that array is ignored",
                 d->current->path, a->name);
}

static void check_source(data *d, source *s) {
    s->first_call = d->set->samples.count;
    s->calls = open_source(d, s);
    d->set->samples.count += s->calls;
    d->set->added_calls += d->split_rows && s->calls ? s->calls - 1 : 0;
    if (s->calls == 0)
        error_set(d->ctx, FXQ_ERROR_INVALID, "expected at least one sample along axis 0");
    bool is_new = s == d->sources;
    for (int i = 0; i < d->input_count; i++) {
        is_new = is_new || !same_type(&d->admitted[i], &d->inputs[i]);
        d->admitted[i] = d->inputs[i];
    }
    if (is_new && !failed(d->ctx))
        admit_types(d->set, d->admitted);
    if (s == d->sources && !s->batch && !failed(d->ctx))
        note_unused_arrays(d);
    error_prefix(d->ctx, "%s", s->path);
}

void open_arrays(data_set *set) {
    data *d = ARENA_NEW(&set->arena, data, 1);
    if (!d)
        return;
    *d = (data){set, set->ctx, fxq_graph_input_count(set->graph)};
    d->sources = ARENA_NEW(&set->arena, source, set->paths.count);
    d->admitted = ARENA_NEW(&set->arena, fxq_tensor, d->input_count);
    d->arrays = ARENA_NEW(&set->arena, array *, d->input_count);
    d->fits = ARENA_NEW(&set->arena, array_fit, d->input_count);
    d->shares = ARENA_NEW(&set->arena, share, d->input_count);
    for (int i = 0; i < d->input_count; i++)
        d->required_count += !is_optional(set, i);
    d->inputs = ARENA_NEW(&set->arena, fxq_tensor, d->input_count);
    set->samples.user = d;
    set->samples.read = read_call;
    set->close = close_source;
    for (; d->source_count < set->paths.count && wants_more(set, d->source_count);
         d->source_count++) {
        source *s = &d->sources[d->source_count];
        s->path = set->paths.at[d->source_count];
        s->batch = set->batches ? set->batches + d->source_count * (size_t)d->input_count : NULL;
        check_source(d, s);
    }
}
