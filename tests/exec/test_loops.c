/* Loops: running, counting, cancelling and quantizing them. */
#include "support/models.h"

#include <fxq/measure.h>
#include <fxq/pass.h>

/* `bias` comes from outside and is last read early in the body, where its memory is tempting. */
static const char *const cell =
    "%x = placeholder : f32[n, t, 16]\n%w = get_attr : f32[16, 16] = range(-0.3, 0.3)\n"
    "%u = get_attr : f32[16, 16] = range(-0.3, 0.3)\n%mean = mean(%x, axes=[1])\n"
    "%flat = reshape(%mean, shape=[n, 16])\n%bias = neg(%flat)\n%trip = loop(%flat, most=t)\n"
    "%h = loop_value(%trip, shape=[n, 16])\n%moved = add(%bias, %h)\n"
    "%item = gather(%x, %trip, axis=1)\n%a = linear(%item, %w)\n%b = linear(%moved, %u)\n"
    "%sum = add(%a, %b)\n%next = tanh(%sum)\n%trips = repeat(%trip, none, %next, %next)\n"
    "%all = loop_value(%trips, slot=1, shape=[t, n, 16])\n"
    "%y = transpose(%all, perm=[1, 0, 2])\noutput(%y)";

/* The same steps, one after another. */
static fxq_graph *unrolled_cell(const fxq_graph *looped, int trips) {
    text t = {.ctx = ctx};
    text_add(&t, "%x = placeholder : f32[n, t, 16]\n%w = get_attr : f32[16, 16] = range(0, 1)\n"
                 "%u = get_attr : f32[16, 16] = range(0, 1)\n%mean = mean(%x, axes=[1])\n"
                 "%h0 = reshape(%mean, shape=[n, 16])\n%bias = neg(%h0)\n"
                 "%i0 = get_attr : s64[] = [0]\n%one = get_attr : s64[] = [1]\n");
    text_add(&t, repeated("%m# = add(%bias, %h^)\n%x# = gather(%x, %i^, axis=1)\n"
                          "%i# = add(%i^, %one)\n%a# = linear(%x#, %w)\n%b# = linear(%m#, %u)\n"
                          "%s# = add(%a#, %b#)\n%h# = tanh(%s#)\n"
                          "%r# = reshape(%h#, shape=[n, 1, 16])\n",
                          trips));
    text_format(&t, "%%y = concat(%saxis=1)\noutput(%%y)", repeated("%r#, ", trips));
    fxq_graph *g = with_random_weights(text_string(&t));
    text_free(&t);
    for (const char *const *name = (const char *[]){"w", "u", NULL}; *name; name++) {
        const fxq_tensor *weight = node_named(looped, *name)->results;
        memcpy(node_named(g, *name)->results->data, weight->data, tensor_bytes(weight));
    }
    return g;
}

static fxq_tensor sequences(int64_t batch, int64_t steps) {
    return random_tensor((fxq_tensor){FXQ_F32, 3, {batch, steps, 16}});
}

START_TEST(a_loop_gives_the_bits_of_its_steps) {
    seed((uint64_t)_i);
    fxq_graph *g = with_random_weights(cell);
    const fxq_tensor x = sequences(random_int(1, 5), 1 + _i);
    const fxq_tensor *expected = interpret(unrolled_cell(g, 1 + _i), &x);
    ck_assert(same_bytes(expected, interpret(g, &x)));
    ck_assert(same_bytes(expected, run_on(g, &x, "reference", NULL, 1)));
    ck_assert(same_bytes(expected, run_on(g, &x, "cpu", NULL, 1 + _i % 2)));
}
END_TEST

START_TEST(trips_allocate_nothing_and_need_no_more_arena) {
    fxq_graph *g = with_random_weights(cell);
    fxq_session *s = open_session(g, NULL, NULL, 1);
    const fxq_tensor x = sequences(1, 500);
    ck_assert_ptr_nonnull(fxq_run(s, &x, 1));
    ck_assert_uint_lt(fxq_session_arena_bytes(s), 3 * tensor_bytes(&x));
    long before = memory.allocations;
    ck_assert_ptr_nonnull(fxq_run(s, &x, 1));
    ck_assert_int_eq(memory.allocations, before);
}
END_TEST

/* A session with state binds again only the steps whose sizes change, and a body's do not. */
START_TEST(a_state_passes_through_a_loop_that_sometimes_makes_no_trip) {
    fxq_graph *g = parse("%%x = placeholder : f32[n]\n%%past = placeholder : f32[]\n"
                         "%%one = get_attr : f32[] = [1]\n%%trip = loop(%%past, most=n)\n"
                         "%%v = loop_value(%%trip)\n%%next = add(%%v, %%one)\n"
                         "%%trips = repeat(%%trip, none, %%next)\n"
                         "%%total = loop_value(%%trips)\n%%y = neg(%%total)\noutput(%%y, %%total)");
    fxq_session *s = open_session(g, NULL, NULL, 1);
    fxq_keep_state(
        s, &(fxq_state_options){sizeof(fxq_state_options), &(const char *){"total=past"}, 1});
    for (int call = 0, total = 0; call < 8; call++) {
        const fxq_tensor inputs[2] = {random_tensor((fxq_tensor){FXQ_F32, 1, {call % 3}})};
        const fxq_tensor *y = fxq_run(s, inputs, 2);
        assert_ok();
        total += call % 3;
        ck_assert_float_eq(*(float *)y->data, (float)-total);
    }
}
END_TEST

START_TEST(every_trip_is_counted) {
    fxq_cost cost = {sizeof cost};
    fxq_graph_cost(with_random_weights(cell), &(fxq_tensor){FXQ_F32, 3, {3, 7, 16}}, &cost);
    assert_ok();
    ck_assert_int_eq(cost.macs, (int64_t)3 * 7 * 2 * 16 * 16);
}
END_TEST

static const fxq_tensor *read_sequences(void *user, int64_t index) {
    (void)user;
    seed((uint64_t)index);
    const fxq_tensor x = sequences(1, 12);
    return arena_copy(scratch, &x, sizeof x);
}

START_TEST(a_body_is_quantized_from_all_its_trips) {
    fxq_graph *g = with_random_weights(cell);
    const fxq_samples samples = {sizeof samples, .count = 24, .read = read_sequences};
    fxq_graph *q = keep(fxq_quantize(g, &samples, OPTIONS({"repair", _i ? "true" : "false"})));
    assert_ok();
    const fxq_tensor x = sequences(2, 20);
    fxq_cost cost = {sizeof cost};
    fxq_graph_cost(q, &x, &cost);
    ck_assert(cost.macs > 0 && cost.int8_macs == cost.macs);
    const fxq_tensor *y = run_on(q, &x, "cpu", NULL, 1);
    ck_assert(same_bytes(y, run_on(q, &x, "reference", NULL, 1)));
    ck_assert_double_gt(sqnr_db(interpret(g, &x), y), 28);
}
END_TEST

START_TEST(rows_stay_apart_unless_a_trip_mixes_them) {
    static const char *const steps[] = {"neg(%a)", "softmax(%a, axis=0)"};
    /* The rows reach the second slot only on the second trip. */
    fxq_graph *g =
        parse("%%x = placeholder : f32[3, 4]\n%%zero = get_attr : f32[3, 4] = range(0, 0)\n"
              "%%trip = loop(%%zero, %%zero, most=5)\n%%a = loop_value(%%trip, shape=[3, 4])\n"
              "%%b = %s\n%%trips = repeat(%%trip, none, %%x, %%b)\n"
              "%%y = loop_value(%%trips, slot=1, shape=[3, 4])\noutput(%%y)",
              steps[_i]);
    ck_assert_int_eq(fxq_graph_has_batch_axis(g, true), _i == 0);
}
END_TEST

START_TEST(loops_that_start_alike_stay_apart) {
    fxq_graph *g = parse("%%x = placeholder : f32[]\n%s%%y = sub(%%y1, %%y2)\noutput(%%y)",
                         repeated("%k# = get_attr : f32[] = [#]\n%t# = loop(%x, most=3)\n"
                                  "%v# = loop_value(%t#)\n%n# = add(%v#, %k#)\n"
                                  "%e# = repeat(%t#, none, %n#)\n%y# = loop_value(%e#)\n",
                                  2));
    fxq_run_passes(g, "simplify", NULL);
    const fxq_tensor x = {FXQ_F32, .data = &(float){1}};
    ck_assert_float_eq(*(float *)run_on(g, &x, "cpu", NULL, 1)->data, -3);
}
END_TEST

static bool stop_at_100(void *user, const char *stage, int64_t done, int64_t total) {
    ck_assert_int_le(done, total);
    return strcmp(stage, "running") != 0 || ++*(int *)user < 100;
}

START_TEST(an_endless_loop_can_be_cancelled) {
    fxq_graph *g = parse("%%x = placeholder : f32[2]\n%%trip = loop(%%x)\n"
                         "%%v = loop_value(%%trip, shape=[2])\n%%n = neg(%%v)\n"
                         "%%trips = repeat(%%trip, none, %%n)\n"
                         "%%y = loop_value(%%trips, shape=[2])\noutput(%%y)");
    fxq_session *s = open_session(g, NULL, NULL, 1);
    const fxq_context_options usual = ctx->options;
    int reports = 0;
    ctx->options.progress = stop_at_100;
    ctx->options.user = &reports;
    ctx->testing.reports_every_step = true;
    const fxq_tensor *x = random_inputs(g);
    if (_i)
        fxq_run(s, x, 1);
    else
        fxq_interpret(g, x, 1, NULL, NULL);
    ctx->options = usual;
    assert_refusal(FXQ_ERROR_CANCELLED, "cancelled while running");
}
END_TEST

START_TEST(misuse_is_an_error) {
    static const char *const cases[][2] = {
        {"%e = repeat(%t, none, %v)\n%y = neg(%v)", "a value of a loop that has ended"},
        {"%e = repeat(%t, none)\n%y = loop_value(%e, shape=[2])", "a value for each argument"},
        {"%e = repeat(%t, none, %v)\n%y = loop_value(%e, slot=1)", "that has that `slot`"},
        {"%s = loop(most=2)\n%e = repeat(%t, none, %v)\n%y = repeat(%s, none)", "the innermost"},
        {"%y = repeat(%x, none)", "the innermost"},
        {"%y = repeat(%t, %x, %v)", "a bool scalar"},
        {"%n = concat(%v, %v)\n%e = repeat(%t, none, %n)\n%y = loop_value(%e, shape=[2])",
         "slot 0 holds f32[4], not f32[2]"},
        {"%r = read_sizes(%t, sizes=[k])\n%n = iota(count=k)\n%y = repeat(%t, none, %v, %n)",
         "slot 1 holds s64[0], not s64[1]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fxq_graph *g = keep(fxq_parse(
            ctx, arena_format(scratch,
                              "fxir 1\n%%x = placeholder : f32[2]\n%%t = loop(%%x, most=2)\n"
                              "%%v = loop_value(%%t, shape=[2])\n%s\noutput(%%y)",
                              cases[i][0])));
        const fxq_tensor x = {FXQ_F32, 1, {2}, (float[]){1, 2}};
        fxq_program *program = _i ? fxq_compile(g, NULL) : NULL;
        fxq_session *s = program ? fxq_session_new(ctx, program, NULL) : NULL;
        if (s)
            fxq_run(s, &x, 1);
        else if (g && !_i)
            fxq_interpret(g, &x, 1, NULL, NULL);
        assert_error(cases[i][1]);
        fxq_session_free(s);
        fxq_program_free(program);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_loop_gives_the_bits_of_its_steps, 0, 6);
    tcase_add_test(tests, trips_allocate_nothing_and_need_no_more_arena);
    tcase_add_test(tests, a_state_passes_through_a_loop_that_sometimes_makes_no_trip);
    tcase_add_test(tests, every_trip_is_counted);
    tcase_add_loop_test(tests, a_body_is_quantized_from_all_its_trips, 0, 2);
    tcase_add_loop_test(tests, rows_stay_apart_unless_a_trip_mixes_them, 0, 2);
    tcase_add_test(tests, loops_that_start_alike_stay_apart);
    tcase_add_loop_test(tests, an_endless_loop_can_be_cancelled, 0, 2);
    tcase_add_loop_test(tests, misuse_is_an_error, 0, 2);
}
