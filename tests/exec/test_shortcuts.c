/* Steps that a session skips once it knows the sizes. */
#include "support/models.h"

#include "exec/shortcuts.h"

/* The graph runs as it is written, with no pass that could remove a step. */
typedef struct counted {
    fxq_program *program;
    fxq_session *session;
    int computed, views; /* steps of the last run */
} counted;

static void count_step(void *user, const fxq_step *done) {
    counted *c = user;
    ++*(strcmp(done->kernel, "view") == 0 ? &c->views : &c->computed);
}

static void open_counted(counted *c, const fxq_graph *g) {
    c->program = program_new(fxq_graph_clone(g));
    c->session = fxq_session_new(
        ctx, c->program, &(fxq_session_options){sizeof(fxq_session_options), 1, c, count_step});
    assert_ok();
}

static const fxq_tensor *run_counted(counted *c, const fxq_tensor *inputs, int count) {
    c->computed = c->views = 0;
    return fxq_run(c->session, inputs, count);
}

static void close_counted(const counted *c) {
    fxq_session_free(c->session);
    fxq_program_free(c->program);
}

START_TEST(what_depends_only_on_sizes_runs_once_for_each_binding) {
    fxq_graph *g = parse("%s", "%x = placeholder : f32[n]\n%early = neg(%x)\n%i = iota(count=n)\n"
                               "%f = cast(%i)\n%bias = sqrt(%f)\n%y = add(%bias, %early)\n"
                               "output(%y)");
    counted c;
    open_counted(&c, g);
    static const int64_t lengths[] = {5, 5, 5, 9, 9, 5, 5};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 1, {lengths[i]}});
        ck_assert(same_bytes(interpret(g, &x), run_counted(&c, &x, 1)));
        ck_assert_int_eq(c.computed, i && lengths[i] == lengths[i - 1] ? 2 : 5);
    }
    close_counted(&c);
}
END_TEST

START_TEST(fusing_does_not_pull_such_work_into_each_run) {
    fxq_graph *g = parse("%s", "%x = placeholder : f32[n]\n%i = iota(count=n)\n%f = cast(%i)\n"
                               "%wave = sin(%f)\n%y = add(%x, %wave)\noutput(%y)");
    fxq_run_passes(g, "fuse-elementwise", NULL);
    ck_assert(count_ops(g, "expression") == 1 && count_ops(g, "add") == 1);
}
END_TEST

START_TEST(a_failed_run_keeps_nothing_and_a_result_may_be_written_over) {
    fxq_graph *g = parse("%s", "%at = placeholder : s64[n]\n%t = get_attr : f32[2] = [5, 6]\n"
                               "%y = gather(%t, %at)\n%i = iota(count=n)\n%j = neg(%i)\n"
                               "%k = reshape(%j, shape=[n, 1])\noutput(%k, %y)");
    counted c;
    open_counted(&c, g);
    run_counted(&c, &(fxq_tensor){FXQ_S64, 1, {2}, (int64_t[]){0, 7}}, 1);
    assert_error("outside axis");
    for (int round = 0; round < 3; round++) {
        int64_t *k = run_counted(&c, &(fxq_tensor){FXQ_S64, 1, {2}, (int64_t[]){0, 1}}, 1)->data;
        ck_assert_int_eq(k[1], -1);
        k[1] = 99;
    }
    close_counted(&c);
}
END_TEST

START_TEST(kept_values_have_a_bound_on_their_memory) {
    enum { LAYERS = 6, BYTES = MOST_KEPT_BYTES / 2 };
    fxq_graph *g =
        parse("%%v0 = placeholder : s64[n]\n%s output(%%v%d)",
              repeated("%b# = iota(count=n)\n%v# = maximum(%v^, %b#)\n", LAYERS), LAYERS);
    fxq_tensor x = {FXQ_S64, 1, {BYTES / 8}, arena_alloc(scratch, 1, BYTES)};
    counted c;
    open_counted(&c, g);
    run_counted(&c, &x, 1);
    ck_assert_int_eq(element_integer(run_counted(&c, &x, 1), 77), 77);
    ck_assert_int_eq(c.computed, 2 * LAYERS - 3);
    ck_assert_uint_eq(fxq_session_arena_bytes(c.session), 5 * (size_t)BYTES);
    close_counted(&c);
}
END_TEST

START_TEST(a_move_that_changes_nothing_at_these_sizes_is_a_view) {
    fxq_graph *g = parse("%s", "%x = placeholder : f32[b, n]\n%a = neg(%x)\n"
                               "%t = transpose(%a, perm=[1, 0])\n"
                               "%s = slice(%t, count=min(n, 4))\n%p = pad(%s, after=b - 1)\n"
                               "%y = abs(%p)\noutput(%y, %a)");
    counted c;
    open_counted(&c, g);
    static const int64_t cases[][3] = {{1, 3, 3}, {2, 3, 1}, {1, 5, 2}, {2, 5, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 2, {cases[i][0], cases[i][1]}});
        const fxq_tensor *expected = interpret(g, &x);
        const fxq_tensor *y = run_counted(&c, &x, 1);
        ck_assert(same_bytes(&expected[0], &y[0]) && same_bytes(&expected[1], &y[1]));
        ck_assert_int_eq(c.views, cases[i][2]);
    }
    close_counted(&c);
}
END_TEST

/* Steady and other values, idle moves, in-place ops, concats and stages mix freely. */
START_TEST(no_shortcut_changes_a_result) {
    seed((uint64_t)_i);
    enum { VALUES = 24 };
    const char *body = "%v0 = placeholder : f32[n]\n%k = placeholder : s64[]\n"
                       "%i = iota(count=n)\n%v1 = cast(%i)\n";
    static const char *const unary[][2] = {
        {"neg", ""}, {"expand", ""}, {"reshape", ", shape=[n]"}, {"slice", ", count=n"}};
    for (int v = 2; v < VALUES; v++) {
        int a = (int)random_int(max64(v - 6, 0), v - 1);
        int kind = (int)random_int(0, 6);
        const char *call =
            kind < 4 ? arena_format(scratch, "%s(%%v%d%s)", unary[kind][0], a, unary[kind][1])
                     : arena_format(scratch, "sub(%%v%d, %%v%d)", a, (int)random_int(0, v - 1));
        if (kind == 6) {
            body = arena_format(scratch, "%s%%j%d = concat(%%v%d, %%v%d)\n", body, v, a,
                                (int)random_int(0, v - 1));
            call = arena_format(scratch, "slice(%%j%d, start=%s, count=n)", v, v % 2 ? "n" : "1");
        }
        if (v == VALUES / 2) {
            body = arena_format(scratch,
                                "%s%%r = read_sizes(%%k, sizes=[m])\n"
                                "%%m = dims(values=[m])\n%%shift = cast(%%m)\n",
                                body);
            call = arena_format(scratch, "add(%%v%d, %%shift)", a);
        }
        body = arena_format(scratch, "%s%%v%d = %s\n", body, v, call);
    }
    fxq_graph *g =
        parse("%soutput(%%v%d, %%v%d)", body, VALUES - 1, (int)random_int(2, VALUES - 2));
    /* With no pass, but with the kernels, some of which work in place. */
    fxq_register_backend(
        ctx, &(fxq_backend_def){sizeof(fxq_backend_def), "as_written", .passes = "dce"});
    fxq_session *s = open_session(g, "as_written", NULL, 1);
    for (int round = 0; round < 9; round++) {
        const fxq_tensor inputs[] = {random_tensor((fxq_tensor){FXQ_F32, 1, {round < 5 ? 16 : 3}}),
                                     random_tensor((fxq_tensor){FXQ_S64})};
        const fxq_tensor *expected = interpret(g, inputs);
        const fxq_tensor *y = fxq_run(s, inputs, 2);
        assert_ok();
        ck_assert(same_bytes(&expected[0], &y[0]) && same_bytes(&expected[1], &y[1]));
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, what_depends_only_on_sizes_runs_once_for_each_binding);
    tcase_add_test(tests, fusing_does_not_pull_such_work_into_each_run);
    tcase_add_test(tests, a_failed_run_keeps_nothing_and_a_result_may_be_written_over);
    tcase_add_test(tests, kept_values_have_a_bound_on_their_memory);
    tcase_add_test(tests, a_move_that_changes_nothing_at_these_sizes_is_a_view);
    tcase_add_loop_test(tests, no_shortcut_changes_a_result, 0, 100);
}
