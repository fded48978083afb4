/* fxq_emit_c(): its options, its names and its two files. */
#include "emit/emitter.h"

#include "base/os/float_mode.h"
#include "base/progress.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* Offsets are 32 bits wide, and linkers for 64-bit machines stop at the same size. */
static const int64_t most_bytes = INT32_MAX;

static bool choose_names(emitter *e, const char *path) {
    const char *file = path + folder_length(path);
    const size_t length = strlen(file);
    if (length <= strlen(".c") || strcmp(file + length - strlen(".c"), ".c") != 0)
        return FAIL(e->ctx, FXQ_ERROR_INVALID, "%s: expected a name like DIR/NAME.c", path);
    if (is_digit(*file) || !is_word_char(*file))
        return FAIL(
            e->ctx, FXQ_ERROR_INVALID,
            "%s: the file's name must start with a letter, since C's names are made from it", path);
    char *name = arena_substring(&e->arena, file, length - strlen(".c"));
    char *capitals = arena_substring(&e->arena, file, length - strlen(".c"));
    for (size_t i = 0; name && capitals && name[i]; i++) {
        name[i] = (char)(is_word_char(name[i]) ? name[i] : '_');
        capitals[i] = (char)(name[i] >= 'a' ? name[i] - 'a' + 'A' : name[i]);
    }
    e->name = name;
    e->capitals = capitals;
    return name && capitals;
}

/* Pinning lets the compiler fold all that depends on sizes, but it refuses a graph in which any
 * branch does not suit them. Such a graph is compiled as it is, and gets its sizes when it is
 * bound. */
static fxq_graph *pin_sizes(emitter *e, const fxq_emit_options *options) {
    fxq_graph *pinned = options->shape_count ? fxq_graph_clone_pinned(e->model, options->shapes,
                                                                      options->shape_count)
                                             : NULL;
    if (fxq_error_status(e->ctx) == FXQ_ERROR_INVALID && *fxq_error_node(e->ctx) &&
        e->model->traits & OP_CHOOSES)
        fxq_error_clear(e->ctx);
    e->model = pinned ? pinned : e->model;
    e->inputs = ARENA_NEW(&e->arena, fxq_tensor, e->model->inputs.count);
    for (size_t i = 0; i < e->model->inputs.count && !failed(e->ctx); i++) {
        const fxq_node *n = e->model->inputs.at[i];
        e->inputs[i] = *n->results;
        for (int k = 0; k < options->shape_count; k++) {
            const fxq_input_shape *pin = &options->shapes[k];
            for (int axis = 0; strcmp(pin->name, n->target) == 0 && axis < pin->rank; axis++)
                if (pin->shape[axis] >= 0)
                    e->inputs[i].shape[axis] = pin->shape[axis];
        }
    }
    return pinned;
}

static bool find_state(emitter *e, const fxq_state_options *state) {
    const size_t count = e->model->inputs.count;
    e->sources = ARENA_NEW(&e->arena, int, count);
    e->state_offsets = ARENA_NEW(&e->arena, int64_t, count);
    e->has_state = state != NULL;
    for (size_t i = 0; e->sources && i < count; i++)
        e->sources[i] = FXQ_INPUT_GIVEN;
    return !failed(e->ctx) && (!state || fxq_state_sources(e->model, state, e->sources) == FXQ_OK);
}

static bool check_size(const emitter *e, const char *what, int64_t bytes) {
    return bytes < most_bytes || FAIL(e->ctx, FXQ_ERROR_UNSUPPORTED,
                                      "cannot be emitted: its %s would take 2 GiB or more", what);
}

static bool record(emitter *e, const fxq_program *program) {
    e->isa = find_entry("isa ", fxq_program_isa(program));
    e->uses = ARENA_NEW(&e->arena, code_uses *, carried.entry_count);
    e->outputs = ARENA_NEW(&e->arena, fxq_tensor, e->model->output->arg_count);
    e->session = fxq_session_new(e->ctx, program,
                                 &(fxq_session_options){sizeof(fxq_session_options), .threads = 1});
    e->arena_bytes = MEMORY_ALIGNMENT; /* C has no empty array */
    return !failed(e->ctx) && check_steps(e, program) &&
           call_entry(e, find_entry("", "emitted_run_steps")) && trace_program(e) &&
           check_size(e, "arena", e->arena_bytes) && check_size(e, "weights", e->constant_bytes) &&
           select_code(e);
}

static void write_files(emitter *e, const char *path) {
    const char *folder = arena_substring(&e->arena, path, (size_t)folder_length(path));
    const char *paths[] = {arena_format(&e->arena, "%.*sh", (int)strlen(path) - 1, path), path};
    void (*const writers[])(emitter *, output_file *) = {write_interface, write_source};
    if (failed(e->ctx))
        return;
    const bool is_new = *folder && mkdir(folder, 0777) == 0;
    output_file files[COUNT_OF(paths)] = {0};
    for (size_t i = 0; i < COUNT_OF(paths) && !failed(e->ctx); i++) {
        if (output_open(e->ctx, paths[i], &files[i]))
            writers[i](e, &files[i]);
        error_prefix(e->ctx, "%s", paths[i]);
    }
    const bool was_written = !failed(e->ctx);
    output_close_all(files, COUNT_OF(files));
    if (was_written)
        error_prefix(e->ctx, "%s", path);
    if (is_new && failed(e->ctx))
        rmdir(folder);
}

static void summarize(const emitter *e, fxq_emit_summary *summary) {
    const fxq_emit_summary own = {summary->size,  fxq_program_isa(e->session->program),
                                  e->step_count,  e->arena_bytes,
                                  e->state_bytes, e->constant_bytes};
    memcpy(summary, &own, summary->size < sizeof own ? summary->size : sizeof own);
}

static void emit(emitter *e, const char *path, const fxq_emit_options *options,
                 fxq_emit_summary *summary) {
    fxq_compile_options how;
    if (failed(e->ctx) || !options_read(e->ctx, &how, sizeof how, options->compile) ||
        !choose_names(e, path) || !check_input_sizes(e) || !find_state(e, options->state))
        return;
    if (how.backend && strcmp(how.backend, "cpu") != 0) {
        error_set(e->ctx, FXQ_ERROR_UNSUPPORTED, "only the backend 'cpu' can be emitted");
        return;
    }
    how.size = sizeof how;
    how.isa = how.isa ? how.isa : fxq_isa_name(0);
    fxq_program *program = fxq_compile(e->model, &how);
    if (program && progress_reach(e->ctx, 1) && record(e, program))
        write_files(e, path);
    if (summary && !failed(e->ctx))
        summarize(e, summary);
    fxq_session_free(e->session);
    fxq_program_free(program);
}

fxq_status fxq_emit_c(const fxq_graph *graph, const char *path, const fxq_emit_options *options,
                      fxq_emit_summary *summary) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(graph);
    fxq_emit_options own;
    if (failed(ctx) || !check_given(ctx, path, "a path") ||
        !options_read(ctx, &own, sizeof own, options))
        return status_of(ctx);
    emitter e = {ctx, {.ctx = ctx}, graph};
    text *texts[] = {&e.steps, &e.places, &e.declarations, &e.body};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        texts[i]->ctx = ctx;
    progress_begin(ctx, "emitting", 2);
    fxq_graph *pinned = pin_sizes(&e, &own);
    emit(&e, path, &own, summary);
    fxq_graph_free(pinned);
    progress_end(ctx);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        text_free(texts[i]);
    arena_free(&e.arena);
    return status_of(ctx);
}
