/* Jobs that compile a graph and run it. */
#include "faults/job_parts.h"

#include <fxq/data.h>
#include <fxq/dump.h>

static void compile_and_run(const void *detail) {
    const model *m = detail;
    int count = fxq_graph_input_count(m->graph);
    fxq_program *program = fxq_compile(m->graph, NULL);
    fxq_session *s = new_session(program);
    const fxq_tensor *result = fxq_run(s, first_sample(m), count);
    ck_assert(!result == failed(ctx));
    note_tensor(result);
    if (s && !result) {
        kept_error e = take_error();
        fxq_session *fresh = new_session(program);
        ck_assert(
            same_bytes(fxq_run(s, first_sample(m), count), fxq_run(fresh, first_sample(m), count)));
        fxq_session_free(fresh);
        fxq_error_set(ctx, e.status, e.message);
    }
    fxq_session_free(s);
    fxq_program_free(program);
}

static const fxq_state_options cache_pair = {sizeof cache_pair, (const char *[]){"next=past"}, 1};

static float frame_values[12] = {1, -2, 3, 4, 5, -6, 7, 8, 9, 1, 2, 3};
static const fxq_tensor frames = {FXQ_F32, 3, {3, 1, 4}, frame_values};

static void run_with_state(const void *detail) {
    const fxq_tensor *x = detail;
    fxq_program *program = fxq_compile(cached.graph, NULL);
    fxq_session *sessions[] = {new_session(program), new_session(program)};
    fxq_keep_state(sessions[0], &cache_pair);
    fxq_keep_state(sessions[1], &cache_pair);
    for (int call = 0; call < 3; call++)
        note_tensor(fxq_run(sessions[0], x, 1));
    fxq_state_copy(sessions[1], sessions[0]);
    fxq_state_truncate(sessions[1], 1);
    note_tensor(fxq_run(sessions[1], x, 1));
    fxq_state_set(sessions[0], "past", fxq_state_get(sessions[1], "past"));
    note_tensor(fxq_run(sessions[0], x, 1));
    fxq_session_free(sessions[0]);
    fxq_session_free(sessions[1]);
    fxq_program_free(program);
}

static void judge_stream(const void *detail) {
    const fxq_tensor arrays[2] = {*(const fxq_tensor *)detail};
    fxq_samples *calls =
        fxq_data_from_arrays(cached.graph, arrays, 1,
                             &(fxq_data_options){sizeof(fxq_data_options), .state = &cache_pair});
    fxq_samples *stream = fxq_stream_new(cached.graph, calls, &cache_pair, OPTIONS({0}));
    fxq_verdict *v = fxq_judge(cached.graph, cached.graph, stream,
                               &(fxq_judge_options){sizeof(fxq_judge_options), .threads = 1});
    ck_assert(!v == failed(ctx));
    fxq_verdict_free(v);
    fxq_stream_free(stream);
    fxq_data_free(calls);
}

static void plan(const void *detail) {
    const model *m = detail;
    fxq_program *program = fxq_compile(m->graph, NULL);
    fxq_session *session =
        fxq_session_new(ctx, program, &(fxq_session_options){sizeof(fxq_session_options), 1});
    fxq_plan *made = fxq_plan_new(session, first_sample(m), fxq_graph_input_count(m->graph));
    char *tables = fxq_plan_text(ctx, made);
    if (tables)
        note(tables, strlen(tables));
    fxq_text_free(ctx, tables);
    fxq_save_plan(ctx, made, "out.svg");
    fxq_plan_free(made);
    fxq_session_free(session);
    fxq_program_free(program);
}

/* The backend takes nothing, so every layer is handed back. */
static void run_in_another_form(const void *name) {
    const fxq_compile_options options = {sizeof options, name};
    fxq_cost cost = {sizeof cost};
    fxq_partition *p = fxq_partition_new(cnn_int8.graph, &options);
    fxq_partition_cost(p, first_sample(&cnn_int8), NULL, &cost);
    note(&cost, sizeof cost);
    fxq_partition_free(p);
    fxq_program *program = fxq_compile(cnn_int8.graph, &options);
    fxq_session *session =
        fxq_session_new(ctx, program, &(fxq_session_options){sizeof(fxq_session_options), 1});
    const fxq_tensor *y = fxq_run(session, first_sample(&cnn_int8), 1);
    if (y)
        note_tensor(y);
    fxq_session_free(session);
    fxq_program_free(program);
}

static void note_value(void *user, const fxq_node *node, const fxq_tensor *values, int count) {
    (void)user, (void)node, (void)count;
    note_tensor(values);
}

static void interpret_and_count(const void *detail) {
    const model *m = detail;
    fxq_cost cost = {sizeof cost};
    fxq_interpret(m->graph, first_sample(m), fxq_graph_input_count(m->graph), note_value, NULL);
    fxq_graph_cost(m->graph, first_sample(m), &cost);
    note(&cost, sizeof cost);
}

static void lower_to_integers(const void *pipeline) {
    fxq_graph *g = fxq_graph_clone(cnn_int8.graph);
    fxq_run_passes(g, pipeline, NULL);
    fxq_vectors *all = fxq_vectors_new(g, NULL, first_sample(&cnn_int8), 1);
    for (int64_t i = 0; all && i < all->step_count; i++)
        note_tensor(&all->steps[i]->outputs[0]->tensor);
    fxq_vectors_free(all);
    fxq_graph_free(g);
}

const job run_jobs[] = {
    {"run with state", run_with_state, &frames, "running"},
    {"judge a stream", judge_stream, &frames, "comparing outputs"},
    {"run in float", compile_and_run, &cnn, "compiling"},
    {"run in int8", compile_and_run, &cnn_int8, "running"},
    {"run an encoder", compile_and_run, &encoder_int8, "running"},
    {"run a recurrent layer in int8", compile_and_run, &recurrent_int8, "running"},
    {"run a loop", compile_and_run, &looped, "running"},
    {"run in stages", compile_and_run, &staged, "running"},
    {"run layers that are rewritten", compile_and_run, &rewritten, "running"},
    {"run them in int8", compile_and_run, &rewritten_int8, "running"},
    {"run in QDQ form", run_in_another_form, "qdq", "compiling"},
    {"run on signed codes", run_in_another_form, "lowered", "compiling"},
    {"record integer steps", lower_to_integers, "lower-integers(floats=allowed)", "running"},
    {"run in lent memory", run_in_own_arena, lent_layers, "running"},
    {"run in stages in lent memory", run_in_own_arena, lent_loop, "running"},
    {"run with state in lent memory", run_in_own_arena, lent_state, "running"},
    {"plan a loop", plan, &looped, "running"},
    {"interpret a loop", interpret_and_count, &looped, "running"},
    {"interpret", interpret_and_count, &staged, "running"},
    {"run block weights", compile_and_run, &language_blocks, "running"},
    {"draw noise and squeeze", compile_and_run, &noisy, "running"},
    {0},
};
