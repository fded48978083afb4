#include "state.h"

static const option options[] = {
    {"output", SCALAR, "DIR/NAME.c", "the source to write, with NAME.h beside it",
     .writes = source_files},
    {"isa", SCALAR, "NAME", "whose kernels to write; scalar is portable C", "scalar", ISA_CHOICES},
    STATE_OPTION,
    {0},
};

static const char *check(const job *j) {
    const char *path = given(j, "output");
    return !path ? "expected -o DIR/NAME.c"
           : strlen(path) < 2 || strcmp(path + strlen(path) - 2, ".c") != 0
               ? "the output's name must end in .c"
               : NULL;
}

/* A model may have a branch that --shape does not suit, which only fxq_emit_c() can allow for. */
static bool load_with_any_branch(job *j) {
    if (load_model(j) || !given(j, "shape") || fxq_error_status(j->ctx) != FXQ_ERROR_INVALID ||
        !*fxq_error_node(j->ctx))
        return ok(j);
    fxq_error_clear(j->ctx);
    j->model = fxq_import(j->ctx, j->model_path, NULL);
    return ok(j);
}

static void run(job *j) {
    if (!load_with_any_branch(j))
        return;
    const char *path = given(j, "output");
    const fxq_compile_options how = compile_options_of(j);
    fxq_emit_options emit = {sizeof emit, &how, state_options_of(j)};
    emit.shapes = read_shapes(j, &emit.shape_count);
    fxq_emit_summary s = {sizeof s};
    if (fxq_emit_c(j->model, path, &emit, &s) != FXQ_OK) {
        blame_file(j, !starts_with(fxq_error_message(j->ctx), path), j->model_path);
        return;
    }
    say(j, "%lld steps for %s: an arena of %s, and %s of constants\n", (long long)s.steps, s.isa,
        scaled(j, s.arena_bytes, "B"), scaled(j, s.constant_bytes, "B"));
    json_object_update_new(j->report,
                           json_pack("{ss sI sI sI sI}", "isa", s.isa, "steps", (json_int_t)s.steps,
                                     "arena_bytes", (json_int_t)s.arena_bytes, "state_bytes",
                                     (json_int_t)s.state_bytes, "constant_bytes",
                                     (json_int_t)s.constant_bytes));
}

const command emit_command = {
    "emit",
    "MODEL -o DIR/NAME.c",
    "Write a model as C that needs no library",
    {options, scheduler_options, json_options},
    check,
    run,
};
