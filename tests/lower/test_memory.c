/* The scheduler and the memory plan, on random graphs of random sizes. */
#include "exec/schedule.h"
#include "exec/session.h"
#include "support/models.h"

#define TEXT(...) arena_format(scratch, __VA_ARGS__)

static const char *const schedulers[] = {"post-order", "clustering", "shortest-path", "look-ahead",
                                         "best"};

static fxq_compile_options with_scheduler(const char *name) {
    return (fxq_compile_options){sizeof(fxq_compile_options), .scheduler = name};
}

/* Values are [n, width], and each reads recent ones. Those that nothing reads are the outputs. */
static fxq_graph *random_graph(void) {
    enum { VALUES = 40 };
    int widths[VALUES] = {8};
    bool read[VALUES] = {0};
    const char *source = "%v0 = placeholder : f32[n, 8]\n";
    for (int i = 1; i < VALUES; i++) {
        int a = (int)random_int(max64(i - 8, 0), i - 1);
        int b = (int)random_int(max64(i - 8, 0), i - 1);
        int kind = (int)random_int(0, widths[a] + widths[b] < 300 ? 4 : 3);
        const int new_widths[] = {widths[a], widths[a], (int)random_int(1, 200), widths[a],
                                  widths[a] + widths[b]};
        widths[i] = new_widths[kind];
        const char *const forms[] = {
            TEXT("%%v%d = tanh(%%v%d)", i, a),
            TEXT("%%r%d = reshape(%%v%d, shape=[1, n, %d])\n%%s%d = softmax(%%r%d)\n"
                 "%%v%d = reshape(%%s%d, shape=[n, %d])",
                 i, a, widths[a], i, i, i, i, widths[a]),
            TEXT("%%w%d = get_attr : f32[%d, %d] = range(-0.3, 0.3)\n%%v%d = linear(%%v%d, %%w%d)",
                 i, widths[i], widths[a], i, a, i),
            TEXT("%%m%d = amax(%%v%d, axes=[1])\n%%v%d = mul(%%v%d, %%m%d)", i, b, i, a, i),
            TEXT("%%v%d = concat(%%v%d, %%v%d, axis=1)", i, a, b),
        };
        source = TEXT("%s%s\n", source, forms[kind]);
        read[a] = true;
        read[b] = read[b] || kind >= 3;
    }
    const char *outputs = "";
    for (int i = 1; i < VALUES; i++)
        outputs = read[i] ? outputs : TEXT("%s%s%%v%d", outputs, *outputs ? ", " : "", i);
    return with_random_weights(TEXT("%soutput(%s)", source, outputs));
}

static void assert_no_overlap(const memory_plan *plan) {
    const block *end = plan->blocks + plan->block_count;
    for (const block *a = plan->blocks; a < end; a++) {
        const int64_t room = a->outer ? a->outer->bytes : plan->bytes;
        ck_assert(a->offset >= 0 && a->offset % MEMORY_ALIGNMENT == 0 &&
                  a->offset + a->bytes <= room);
        if (a->outer) {
            ck_assert(a->outer->first_step <= a->first_step && a->last_step <= a->outer->last_step);
            continue;
        }
        for (const block *b = a + 1; b < end; b++)
            if (!b->outer && a->bytes && b->bytes && b->first_step <= a->last_step &&
                a->first_step <= b->last_step && a->offset < b->offset + b->bytes &&
                b->offset < a->offset + a->bytes)
                ck_abort_msg("blocks of steps %zu and %zu overlap", a->first_step, b->first_step);
    }
    ck_assert_int_ge(plan->bytes, plan->live_bytes);
}

START_TEST(every_order_and_plan_gives_the_same_results) {
    seed((uint64_t)_i);
    fxq_graph *g = random_graph();
    fxq_compile_options options = with_scheduler(schedulers[_i % COUNT_OF(schedulers)]);
    fxq_program *program = fxq_compile(g, &options);
    fxq_session *session = fxq_session_new(ctx, program, NULL);
    assert_ok();
    ck_assert_int_eq(fxq_graph_verify(program->graph), FXQ_OK);
    for (int round = 0; round < 3; round++) {
        fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 2, {random_int(1, 30), 8}});
        const fxq_tensor *expected = interpret(g, &x);
        const fxq_tensor *actual = fxq_run(session, &x, 1);
        for (int i = 0; i < fxq_graph_output_count(g); i++)
            ck_assert_double_gt(sqnr_db(&expected[i], &actual[i]), 80);
        assert_no_overlap(&session->plan);
    }
    fxq_session_free(session);
    fxq_program_free(program);
}
END_TEST

static int64_t peak_with(const fxq_graph *g, fxq_compile_options options) {
    fxq_graph *copy = keep(fxq_graph_clone(g));
    int64_t peak = schedule_graph(copy, &options);
    fxq_graph_verify(copy);
    return peak;
}

START_TEST(best_is_no_worse_than_any_other) {
    seed((uint64_t)_i);
    fxq_graph *g = random_graph();
    for (size_t i = 0; i < COUNT_OF(schedulers); i++)
        ck_assert_int_le(peak_with(g, with_scheduler(NULL)),
                         peak_with(g, with_scheduler(schedulers[i])));
    assert_ok();
}
END_TEST

/* As written, three branches of 4,000 bytes are live together. */
START_TEST(each_scheduler_finishes_one_branch_before_the_next) {
    fxq_graph *g = parse("%%x = placeholder : f32[1]\n%%a = expand(%%x, shape=[1000])\n"
                         "%%b = expand(%%x, shape=[1000])\n%%c = expand(%%x, shape=[1000])\n"
                         "%%sa = sum(%%a, axes=[0])\n%%sb = sum(%%b, axes=[0])\n"
                         "%%sc = sum(%%c, axes=[0])\noutput(%%sa, %%sb, %%sc)");
    ck_assert_int_eq(peak_with(g, with_scheduler(schedulers[_i])), 4012);
}
END_TEST

/* One sweep from the bottom would leave the third value no gap but above the second. */
START_TEST(a_chain_needs_only_its_two_largest_neighbours) {
    fxq_graph *g =
        parse("%%x = placeholder : f32[16]\n%%a = pad(%%x, after=16)\n%%b = pad(%%a, after=16)\n"
              "%%c = pad(%%b, after=16)\n%%d = pad(%%c, after=16)\noutput(%%d)");
    fxq_session *session = open_session(g, "cpu", NULL, 1);
    ck_assert_ptr_nonnull(fxq_run(session, random_inputs(g), 1));
    ck_assert_uint_eq(fxq_session_arena_bytes(session), (64 + 80) * sizeof(float));
}
END_TEST

/* Vectors that are sliced, joined and changed in place, at sizes that are mostly aligned. */
static fxq_graph *random_slices_and_joins(void) {
    enum { VALUES = 24 };
    int sizes[VALUES] = {256};
    bool read[VALUES] = {0};
    const char *source = "%v0 = placeholder : f32[256]\n";
    for (int i = 1; i < VALUES; i++) {
        int a = (int)random_int(max64(i - 5, 0), i - 1);
        int b = (int)random_int(max64(i - 5, 0), i - 1);
        int kind = (int)random_int(0, sizes[a] + sizes[b] < 2000 ? 4 : 3);
        int start = (int)random_int(0, sizes[a] / 32) * 16;
        int count = (int)random_int(1, sizes[a] - start);
        count -= count > 16 && random_int(0, 5) ? count % 16 : 0;
        const int new_sizes[] = {sizes[a], sizes[a], count, sizes[a], sizes[a] + sizes[b]};
        sizes[i] = new_sizes[kind];
        const char *const forms[] = {
            TEXT("%%v%d = add(%%v%d, %%v%d)", i, a, a),
            TEXT("%%v%d = slice(%%v%d, start=%d, count=%d, step=-1)", i, a, sizes[a] - 1, sizes[a]),
            TEXT("%%v%d = slice(%%v%d, start=%d, count=%d)", i, a, start, count),
            TEXT("%%m%d = slice(%%v%d)\n%%v%d = sub(%%v%d, %%m%d)", i, b, i, a, i),
            TEXT("%%v%d = concat(%%v%d, %%v%d)", i, a, b),
        };
        source = TEXT("%s%s\n", source, forms[kind]);
        read[a] = true;
        read[b] = read[b] || kind >= 3;
    }
    const char *outputs = "";
    for (int i = 1; i < VALUES; i++)
        outputs = read[i] ? outputs : TEXT("%s%s%%v%d", outputs, *outputs ? ", " : "", i);
    return parse("%soutput(%s)", source, outputs);
}

START_TEST(nesting_changes_no_result_and_takes_no_more_memory) {
    seed((uint64_t)_i);
    fxq_graph *g = random_slices_and_joins();
    fxq_session *nested = open_session(g, "cpu", NULL, 1);
    fxq_session *plain = open_session(g, "cpu", NULL, 1);
    for (size_t i = 0; i < plain->program->steps.count; i++)
        if (plain->program->steps.at[i].detail == &may_share_memory)
            plain->program->steps.at[i].detail = NULL;
    for (int round = 0; round < 2; round++) {
        const fxq_tensor *x = random_inputs(g);
        const fxq_tensor *expected = interpret(g, x);
        const fxq_tensor *actual = fxq_run(nested, x, 1);
        ck_assert_ptr_nonnull(fxq_run(plain, x, 1));
        memset(x->data, 0, tensor_bytes(x));
        for (int i = 0; i < fxq_graph_output_count(g); i++)
            ck_assert(same_bytes(&expected[i], &actual[i]));
    }
    assert_no_overlap(&nested->plan);
    ck_assert_uint_le(fxq_session_arena_bytes(nested), fxq_session_arena_bytes(plain));
}
END_TEST

START_TEST(contiguous_parts_and_slices_take_no_memory_of_their_own) {
    fxq_graph *g =
        parse("%%x = placeholder : f32[n, 4, 64]\n%%h = slice(%%x, axis=1, start=1, count=2)\n"
              "%%a = neg(%%h)\n%%b = abs(%%x)\n%%j = concat(%%a, %%b, axis=1)\n"
              "%%y = slice(%%j, axis=1, start=1, count=4)\noutput(%%y)");
    fxq_session *session = open_session(g, "cpu", NULL, 1);
    for (int batch = 1; batch <= 2; batch++) {
        const fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 3, {batch, 4, 64}});
        ck_assert(same_bytes(interpret(g, &x), fxq_run(session, &x, 1)));
        ck_assert_uint_eq(fxq_session_arena_bytes(session), (batch == 1 ? 6 : 24) * 256);
    }
}
END_TEST

START_TEST(wrong_options_are_refused) {
    fxq_graph *g = parse("%%x = placeholder : f32[1]\n%%y = relu(%%x)\noutput(%%y)");
    fxq_compile_options options = with_scheduler("quickest");
    ck_assert_ptr_null(fxq_compile(g, &options));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "shortest-path");
    options = (fxq_compile_options){sizeof options, .look_ahead_depth = 17};
    ck_assert_ptr_null(fxq_compile(g, &options));
    assert_error("from 1 to 16");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_order_and_plan_gives_the_same_results, 0, 50);
    tcase_add_loop_test(tests, best_is_no_worse_than_any_other, 0, 10);
    tcase_add_loop_test(tests, each_scheduler_finishes_one_branch_before_the_next, 0,
                        COUNT_OF(schedulers));
    tcase_add_test(tests, a_chain_needs_only_its_two_largest_neighbours);
    tcase_add_loop_test(tests, nesting_changes_no_result_and_takes_no_more_memory, 0, 200);
    tcase_add_test(tests, contiguous_parts_and_slices_take_no_memory_of_their_own);
    tcase_add_test(tests, wrong_options_are_refused);
}
