/* What fxq_plan_new() reports is what the session does. */
#include "exec/session.h"
#include "lower/mock_backend.h"
#include "support/models.h"

#include <fxq/dump.h>
#include <libxml/parser.h>

#define TEXT(...) arena_format(scratch, __VA_ARGS__)

typedef struct watched {
    fxq_program *program;
    fxq_session *session;
    const fxq_plan *plan; /* NULL while nothing is checked */
    bool *was_seen;       /* by step */
    int last_seen;
} watched;

/* The stages' memories, end to end. */
static char *address_of(const fxq_session *s, int64_t offset) {
    const run_stage *stage = s->stages;
    for (; offset >= (int64_t)stage->bytes; stage++)
        offset -= (int64_t)stage->bytes;
    return stage->activations.memory + offset;
}

static bool is_live(const fxq_plan_buffer *b, int now) {
    return b->first_step <= now && now <= b->last_step;
}

/* A life that is reported too short, or a buffer too small, then spoils the results. */
static void spoil_dead_bytes(const watched *w, int now) {
    bool *live = ARENA_NEW(scratch, bool, w->plan->arena_bytes / 4);
    int64_t live_bytes = 0;
    for (int i = 0; i < w->plan->buffer_count; i++) {
        const fxq_plan_buffer *b = w->plan->buffers[i];
        if (!is_live(b, now))
            continue;
        ck_assert(b->offset >= 0 && b->offset + b->bytes <= w->plan->arena_bytes);
        ck_assert_ptr_null(memchr(live + b->offset / 4, true, (size_t)b->bytes / 4));
        memset(live + b->offset / 4, true, (size_t)b->bytes / 4);
        live_bytes += b->bytes;
    }
    ck_assert_int_eq(live_bytes, w->plan->steps[now]->live_bytes);
    for (int64_t at = 0; at < w->plan->arena_bytes; at += 4)
        if (!live[at / 4])
            memset(address_of(w->session, at), 0x7f, 4);
}

static void check_place(const watched *w, int now, const fxq_plan_value *v, const void *data) {
    if (v->buffer == FXQ_NO_BUFFER || !tensor_count(&v->type))
        return;
    const fxq_plan_buffer *b = w->plan->buffers[v->buffer];
    ck_assert_ptr_eq(data, address_of(w->session, v->offset));
    ck_assert(is_live(b, now) && v->offset >= b->offset);
    ck_assert_int_le(v->offset + (int64_t)tensor_bytes(&v->type), b->offset + b->bytes);
}

static void check_step(void *user, const fxq_step *done) {
    watched *w = user;
    if (!w->plan)
        return;
    int at = 0;
    while (at < w->plan->step_count && w->plan->steps[at]->index != done->index)
        at++;
    ck_assert_int_lt(at, w->plan->step_count);
    const fxq_plan_step *s = w->plan->steps[at];
    ck_assert(at > w->last_seen || s->loop_depth);
    w->was_seen[w->last_seen = at] = true;
    ck_assert(s->node == done->node && s->macs == done->macs);
    ck_assert_str_eq(s->kernel, done->kernel);
    for (int i = 0; i < s->result_count; i++) {
        const fxq_tensor *actual =
            bound(&w->session->binding, s->results[i]->node) + (s->region < 0 ? i : 0);
        ck_assert(same_type(&s->results[i]->type, actual));
        check_place(w, at, s->results[i], actual->data);
    }
    const bound_step *call = &w->session->calls[s->index];
    ck_assert_int_eq(s->scratch != FXQ_NO_BUFFER, call->scratch_bytes > 0);
    if (s->scratch != FXQ_NO_BUFFER) {
        const fxq_plan_buffer *b = w->plan->buffers[s->scratch];
        ck_assert(b->is_scratch && b->bytes >= call->scratch_bytes && is_live(b, at));
        ck_assert_ptr_eq(call->scratch, address_of(w->session, b->offset));
    }
    spoil_dead_bytes(w, at);
}

static watched *watch(const fxq_graph *g, const char *backend) {
    watched *w = ARENA_NEW(scratch, watched, 1);
    w->program = fxq_compile(g, &(fxq_compile_options){sizeof(fxq_compile_options), backend});
    w->session = fxq_session_new(
        ctx, w->program, &(fxq_session_options){sizeof(fxq_session_options), 1, w, check_step});
    assert_ok();
    return w;
}

static void unwatch(const watched *w) {
    fxq_session_free(w->session);
    fxq_program_free(w->program);
}

/* Plans a call, and then runs it under check_step(). The first output must be `expected`. */
static void check_call(watched *w, const fxq_tensor *inputs, int count,
                       const fxq_tensor *expected) {
    fxq_plan *plan = fxq_plan_new(w->session, inputs, count);
    assert_ok();
    w->plan = plan;
    w->was_seen = ARENA_NEW(scratch, bool, plan->step_count);
    w->last_seen = -1;
    const fxq_tensor *results = fxq_run(w->session, inputs, count);
    assert_ok();
    ck_assert(same_bytes(expected, results));
    ck_assert_uint_eq(plan->arena_bytes, fxq_session_arena_bytes(w->session));
    int64_t peak = 0;
    for (int i = 0; i < plan->step_count; i++) {
        ck_assert(w->was_seen[i] || plan->steps[i]->runs_once || w->session->state);
        peak = max64(peak, plan->steps[i]->live_bytes);
    }
    ck_assert_int_eq(plan->peak_bytes, peak);
    w->plan = NULL;
    fxq_plan_free(plan);
}

/* Layers, steps in place, views, slices, joins and steady values, which all reach the output. A
 * barrier now and then starts another stage. */
static fxq_graph *random_graph(bool has_stages) {
    enum { VALUES = 24 };
    int sizes[VALUES] = {64};
    const char *source = "%v0 = placeholder : f32[n, 64]\n%count = placeholder : s64[]\n";
    const char *unread[VALUES] = {0};
    for (int i = 1; i < VALUES; i++) {
        const int a = (int)random_int(max64(i - 5, 0), i - 1);
        const int b = (int)random_int(max64(i - 5, 0), i - 1);
        const int kind = (int)random_int(0, sizes[a] + sizes[b] < 400 ? 6 : 5);
        const int start = (int)random_int(0, sizes[a] / 32) * 16;
        const int part = (int)max64(random_int(1, sizes[a] - start) / 16 * 16, 1);
        const int new_sizes[] = {sizes[a], sizes[a], 16 * (int)random_int(1, 6), part,
                                 sizes[a], sizes[a], sizes[a] + sizes[b]};
        sizes[i] = new_sizes[kind];
        const char *const forms[] = {
            TEXT("%%v%d = tanh(%%v%d)", i, a),
            TEXT("%%r%d = reshape(%%v%d, shape=[1, n, %d])\n%%s%d = softmax(%%r%d)\n"
                 "%%v%d = reshape(%%s%d, shape=[n, %d])",
                 i, a, sizes[a], i, i, i, i, sizes[a]),
            TEXT("%%w%d = get_attr : f32[%d, %d] = range(-0.3, 0.3)\n%%v%d = linear(%%v%d, %%w%d)",
                 i, sizes[i], sizes[a], i, a, i),
            TEXT("%%v%d = slice(%%v%d, axis=1, start=%d, count=%d)", i, a, start, part),
            TEXT("%%i%d = iota(count=%d*n)\n%%c%d = cast(%%i%d)\n"
                 "%%r%d = reshape(%%c%d, shape=[n, %d])\n%%v%d = add(%%v%d, %%r%d)",
                 i, sizes[a], i, i, i, i, sizes[a], i, a, i),
            has_stages ? TEXT("%%b%d = read_sizes(%%count, sizes=[k%d])\n%%p%d = neg(%%v%d)\n"
                              "%%q%d = abs(%%v%d)\n"
                              "%%v%d = choose(%%p%d, %%q%d, index=k%d, shape=[n, %d])",
                              i, i, i, a, i, a, i, i, i, i, sizes[a])
                       : TEXT("%%v%d = neg(%%v%d)", i, a),
            TEXT("%%v%d = concat(%%v%d, %%v%d, axis=1)", i, a, b),
        };
        source = TEXT("%s%s\n", source, forms[kind]);
        unread[a] = NULL;
        unread[i] = TEXT("%%v%d, ", i);
    }
    source = TEXT("%s%%y = concat(", source);
    for (int i = 1; i < VALUES; i++)
        source = TEXT("%s%s", source, unread[i] ? unread[i] : "");
    return with_random_weights(TEXT("%saxis=1)\noutput(%%y)", source));
}

static const char *mock_taking(const char *op, const char *other) {
    static mock_log calls;
    register_mock(ctx, &calls, 0);
    for (const char *const *name = (const char *[]){op, other, NULL}; *name; name++)
        fxq_register_converter(
            ctx, "mock",
            &(fxq_converter_def){sizeof(fxq_converter_def), *name, NULL, mock_convert});
    return "mock";
}

START_TEST(random_graphs_run_as_planned) {
    seed((uint64_t)_i);
    fxq_graph *g = random_graph(_i % 2);
    watched *w = watch(g, _i % 3 == 2 ? mock_taking("tanh", "fused_linear") : "cpu");
    for (int64_t round = 0; round < 3; round++) {
        int64_t branch = round % 2;
        const fxq_tensor inputs[] = {random_tensor((fxq_tensor){FXQ_F32, 2, {1 + round / 2, 64}}),
                                     {FXQ_S64, .data = &branch}};
        check_call(w, inputs, 2, run_on(g, inputs, "cpu", NULL, 1));
    }
    unwatch(w);
}
END_TEST

START_TEST(models_run_as_planned) {
    fxq_graph *g = _i ? small_encoder() : small_cnn();
    const fxq_tensor *inputs = random_inputs(g);
    watched *w = watch(g, "cpu");
    check_call(w, inputs, fxq_graph_input_count(g), run_on(g, inputs, "cpu", NULL, 1));
    unwatch(w);
}
END_TEST

/* `bias` is last read early in the inner body, and must last for all trips of both loops. */
START_TEST(what_a_body_reads_lives_as_long_as_the_loop) {
    fxq_graph *g =
        parse("%%x = placeholder : f32[n]\n%%bias = neg(%%x)\n%%outer = loop(%%x, most=2)\n"
              "%%a = loop_value(%%outer, shape=[n])\n%%inner = loop(%%a, most=3)\n"
              "%%b = loop_value(%%inner, shape=[n])\n%%c = mul(%%b, %%bias)\n%%d = softmax(%%c)\n"
              "%%done = repeat(%%inner, none, %%d)\n%%e = loop_value(%%done, shape=[n])\n"
              "%%f = tanh(%%e)\n%%end = repeat(%%outer, none, %%f)\n"
              "%%y = loop_value(%%end, shape=[n])\noutput(%%y)");
    const fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 1, {40}});
    watched *w = watch(g, "cpu");
    check_call(w, &x, 1, interpret(g, &x));
    fxq_plan *plan = fxq_plan_new(w->session, &x, 1);
    int deepest = 0;
    for (int i = 0; i < plan->step_count; i++)
        deepest = (int)max64(deepest, plan->steps[i]->loop_depth);
    ck_assert_int_eq(deepest, 2);
    fxq_plan_free(plan);
    unwatch(w);
}
END_TEST

START_TEST(planning_leaves_the_state_alone) {
    fxq_graph *g = parse("%%x = placeholder : f32[1, 1, 8]\n%%past = placeholder : f32[1, p, 8]\n"
                         "%%new = tanh(%%x)\n%%all = concat(%%past, %%new, axis=1)\n"
                         "%%e = softmax(%%all, axis=1)\n%%m = amax(%%e, axes=[1])\n%s\n"
                         "output(\"y\" = %%y, \"next\" = %%all)",
                         _i ? "%trip = loop(%m, most=2)\n%v = loop_value(%trip, shape=[1, 1, 8])\n"
                              "%w = tanh(%v)\n%end = repeat(%trip, none, %w)\n"
                              "%y = loop_value(%end, shape=[1, 1, 8])"
                            : "%y = neg(%m)");
    const fxq_state_options pairs = {sizeof pairs, (const char *[]){"next=past"}, 1};
    fxq_session *plain = open_session(g, "cpu", NULL, 1);
    watched *w = watch(g, "cpu");
    fxq_keep_state(plain, &pairs);
    fxq_keep_state(w->session, &pairs);
    for (int length = 1; length <= 100; length++) {
        const fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 3, {1, 1, 8}});
        check_call(w, &x, 1, fxq_run(plain, &x, 1));
        ck_assert_int_eq(fxq_state_length(w->session), length);
    }
    unwatch(w);
}
END_TEST

static void refuse_to_run(void *user, const fxq_step *done) {
    (void)user;
    ck_abort_msg("step %d ran", done->index);
}

START_TEST(types_alone_give_a_plan_and_nothing_runs) {
    fxq_program *program = fxq_compile(
        parse("%%x = placeholder : f32[n, 32]\n%%a = neg(%%x)\n%%b = transpose(%%a, perm=[1, 0])\n"
              "%%c = tanh(%%b)\noutput(%%c)"),
        &(fxq_compile_options){sizeof(fxq_compile_options), "reference"});
    fxq_session *s = fxq_session_new(
        ctx, program, &(fxq_session_options){sizeof(fxq_session_options), 1, NULL, refuse_to_run});
    fxq_plan *plan = fxq_plan_new(s, &(fxq_tensor){FXQ_F32, 2, {2, 32}}, 1);
    assert_ok();
    ck_assert(plan->step_count == 3 && plan->buffer_count == 2);
    ck_assert(plan->arena_bytes == 512 && plan->peak_bytes == 512);
    ck_assert_int_eq(plan->steps[1]->results[0]->buffer, plan->steps[2]->results[0]->buffer);
    fxq_plan_free(plan);
    ck_assert_ptr_null(fxq_plan_new(s, &(fxq_tensor){FXQ_F32, 2, {2, 31}}, 1));
    assert_error("31");
    ck_assert_ptr_null(fxq_plan_new(s, NULL, 0));
    assert_error("input");
    fxq_session_free(s);
    fxq_program_free(program);
}
END_TEST

START_TEST(names_stay_text_in_the_chart) {
    fxq_graph *g = parse("%%x = placeholder : f32[64]\n"
                         "%%y = softmax(%%x) from \"</title><script>&]]>\\x01\\xff\"\noutput(%%y)");
    fxq_plan *plan = fxq_plan_new(open_session(g, "cpu", NULL, 1), random_inputs(g), 1);
    fxq_save_plan(ctx, plan, "plan.svg");
    assert_ok();
    xmlDocPtr chart = xmlReadFile("plan.svg", NULL, XML_PARSE_NONET);
    ck_assert_ptr_nonnull(chart);
    xmlChar *words = xmlNodeGetContent(xmlDocGetRootElement(chart));
    assert_contains((const char *)words, "</title><script>&]]>\\x01\\xff: buffer 0, 256 bytes");
    xmlFree(words);
    xmlFreeDoc(chart);
    fxq_save_plan(ctx, plan, "plan.txt");
    assert_contains(read_file("plan.txt", NULL), "f32[64] in 0");
    fxq_save_plan(ctx, plan, "plan.gif");
    assert_error("plan.gif: the name must end in .svg or .txt");
    fxq_plan_free(plan);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, random_graphs_run_as_planned, 0, 48);
    tcase_add_loop_test(tests, models_run_as_planned, 0, 2);
    tcase_add_test(tests, what_a_body_reads_lives_as_long_as_the_loop);
    tcase_add_loop_test(tests, planning_leaves_the_state_alone, 0, 2);
    tcase_add_test(tests, types_alone_give_a_plan_and_nothing_runs);
    tcase_add_test(tests, names_stay_text_in_the_chart);
}
