#include "support/support.h"

#include "ir/formats/lexer.h"

static const char *simplified(dim_table *t, const char *source) {
    lexer l = {scratch, source, source};
    text out = {.ctx = ctx};
    dim_print(&out, t, lex_dim(&l, t));
    const char *copy = arena_string(scratch, text_string(&out));
    text_free(&out);
    return copy;
}

START_TEST(expressions_have_one_form) {
    static const char *const cases[][2] = {
        {"b*a + 1 - a*b", "1"},
        {"floordiv(b*s*384, s*32*b)", "12"},
        {"floordiv(2*h + 3, 2)", "h + 1"},
        {"floordiv(floordiv(h - 1, 2) + 1, 2)", "floordiv(h + 1, 4)"},
        {"floordiv(a*b + a, b + 1)", "a"},
        {"min(s, s + 2)", "s"},
        {"max(0, s)", "s"},
        {"min(9223372036854775807, s)", "s"},
        {"broadcast(s, 1)", "s"},
        {"broadcast(s, 4)", "4"},
        {"broadcast(min(512, s), s)", "s"},
        {"broadcast(t, s)", "broadcast(s, t)"},
        {"-\"a b\" - 2", "-\"a b\" - 2"},
    };
    dim_table t = {scratch};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_str_eq(simplified(&t, cases[i][0]), cases[i][1]);
}
END_TEST

typedef struct valued {
    fxq_dim dim;
    int64_t value;
} valued;

static bool clamps_strongly;

static valued random_expression(dim_table *t, const valued *symbols, int depth) {
    if (depth == 0) {
        int64_t number = random_int(-3, 9);
        return random_int(0, 1) ? symbols[random_int(0, 1)] : (valued){number, number};
    }
    valued a = random_expression(t, symbols, depth - 1);
    valued b = random_expression(t, symbols, (int)random_int(0, depth > 1));
    fxq_dim_op op = (fxq_dim_op)random_int(FXQ_DIM_ADD, FXQ_DIM_MAX);
    if (op == FXQ_DIM_FLOOR_DIV && b.value == 0)
        return a;
    int64_t quotient = b.value ? (int64_t)floor((double)a.value / (double)b.value) : 0;
    int64_t results[] = {a.value + b.value, a.value - b.value,       a.value * b.value,
                         quotient,          min64(a.value, b.value), max64(a.value, b.value)};
    bool clamps = clamps_strongly && op >= FXQ_DIM_MIN;
    return (valued){(clamps ? dim_clamp : dim_apply)(t, op, a.dim, b.dim), results[op]};
}

static void assert_holds(const dim_table *t, const valued *symbols, size_t count, valued e) {
    int64_t *values = ARENA_NEW(t->arena, int64_t, t->expressions.count);
    for (size_t i = 0; i < t->expressions.count; i++)
        values[i] = i < count ? symbols[i].value : DIM_UNSET;
    dim_evaluate_all(t, values);
    text printed = {.ctx = ctx};
    dim_print(&printed, t, e.dim);
    ck_assert_msg((dim_is_constant(e.dim) ? e.dim : values[dim_index(e.dim)]) == e.value, "%s",
                  printed.chars);
    ck_assert(!dim_never_negative(t, e.dim) || e.value >= 0);
    ck_assert_str_eq(simplified(&(dim_table){t->arena}, printed.chars), printed.chars);
    text_free(&printed);
}

START_TEST(simplifying_keeps_the_value_and_the_text_reads_back) {
    arena a = {.ctx = ctx};
    for (int round = 0; round < 4000; round++) {
        dim_table t = {&a};
        valued symbols[2];
        for (int i = 0; i < 2; i++)
            symbols[i] = (valued){dim_symbol(&t, i ? "m" : "n"), random_int(0, 20)};
        valued e = random_expression(&t, symbols, (int)random_int(1, 4));
        assert_ok();
        assert_holds(&t, symbols, 2, e);
        arena_free(&a);
    }
}
END_TEST

START_TEST(stronger_clamps_keep_the_value_and_the_text_reads_back) {
    arena a = {.ctx = ctx};
    clamps_strongly = true;
    for (int round = 0; round < 8000; round++) {
        dim_table t = {&a};
        valued symbols[2];
        for (int i = 0; i < 2; i++)
            symbols[i] = (valued){dim_symbol(&t, i ? "m" : "n"), random_int(0, round % 9)};
        valued x = random_expression(&t, symbols, (int)random_int(1, 3));
        valued y = random_expression(&t, symbols, (int)random_int(0, 3));
        valued distance = {dim_clamp(&t, FXQ_DIM_MAX, dim_sub(&t, x.dim, y.dim), 0),
                           max64(x.value - y.value, 0)};
        assert_ok();
        assert_holds(&t, symbols, 2, distance);
        arena_free(&a);
    }
    clamps_strongly = false;
}
END_TEST

START_TEST(the_clamps_of_slices_are_simplified) {
    /* What is clamped at 0, and the result. */
    static const char *const cases[][2] = {
        {"n - max(n - 1, 0)", "min(n, 1)"},
        {"n*min(n, 1) - n", "0"},
        {"h*w*min(h*w + 2*n, 1) + 2*n*min(h*w + 2*n, 1) - h*w", "2*n"},
        {"n - floordiv(n, 2)", "-floordiv(n, 2) + n"},
        {"floordiv(n + 3, 4)*4 - n", "4*floordiv(n + 3, 4) - n"},
        {"floordiv(n, 4)*4 - n", "0"},
        {"min(n, 8) - min(n, 3)", "-min(n, 3) + min(n, 8)"},
        {"n - 1", "max(n - 1, 0)"},
        {"m*min(n, 1) - m + 1", "max(m*min(n, 1) - m + 1, 0)"},
    };
    fxq_graph *g = keep(fxq_graph_new(ctx));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        lexer given = {scratch, cases[i][0], cases[i][0]};
        lexer wanted = {scratch, cases[i][1], cases[i][1]};
        fxq_dim clamped = fxq_dim_apply(g, FXQ_DIM_MAX, lex_dim(&given, &g->dims), 0);
        ck_assert_msg(clamped == lex_dim(&wanted, &g->dims), "%s", cases[i][0]);
        assert_ok();
    }
    /* Stored graphs declare types in the plain form. */
    ck_assert_str_eq(simplified(&g->dims, "max(n - max(n - 1, 0), 0)"),
                     "max(-max(n - 1, 0) + n, 0)");
}
END_TEST

START_TEST(long_sums_and_products_keep_their_value_and_read_back) {
    enum { SYMBOLS = 9 };
    arena a = {.ctx = ctx};
    for (int round = 0; round < 300; round++) {
        dim_table t = {&a};
        valued pool[4 * SYMBOLS];
        for (int i = 0; i < SYMBOLS; i++)
            pool[i] = (valued){dim_symbol(&t, NULL), random_int(0, 3)};
        int count = SYMBOLS;
        while (count < (int)COUNT_OF(pool)) {
            valued x = pool[count - random_int(1, 3)];
            valued y = pool[random_int(0, count / 2)];
            fxq_dim_op op = (fxq_dim_op)random_int(FXQ_DIM_ADD, FXQ_DIM_FLOOR_DIV);
            if (llabs(x.value) < 1000 && (op != FXQ_DIM_FLOOR_DIV || y.value))
                x = (valued){dim_apply(&t, op, x.dim, y.dim), dim_apply(&t, op, x.value, y.value)};
            pool[count++] = x;
        }
        assert_ok();
        assert_holds(&t, pool, SYMBOLS, pool[count - 1]);
        arena_free(&a);
    }
    dim_table t = {scratch};
    ck_assert_str_eq(simplified(&t, "a*b*c*d*e*f*g"), "product(a*b*c*d*e*f, g)");
}
END_TEST

START_TEST(overflow_is_an_error) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_dim_apply(g, FXQ_DIM_MUL, INT64_MAX, 2);
    assert_error("overflows");
    fxq_dim_apply(g, FXQ_DIM_FLOOR_DIV, fxq_dim_symbol(g, "n"), 0);
    assert_error("divided by zero");
}
END_TEST

static void add_vector(fxq_graph *g, fxq_dim size) {
    fxq_add_input(g, "x", &(fxq_tensor){FXQ_F32, 1, {size}});
}

START_TEST(arithmetic_in_c_on_a_symbolic_size_is_refused) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_dim n = fxq_dim_symbol(g, "n");
    fxq_dim m = fxq_dim_symbol(g, "m");
    fxq_node *x = fxq_add_input(g, "given", &(fxq_tensor){FXQ_F32, 1, {n}});
    add_vector(g, n + 1);
    assert_error("the size n was changed by +1 in C");
    fxq_dim_apply(g, FXQ_DIM_MUL, m - 1, 2);
    assert_error("the size m was changed by -1 in C");
    uint64_t bits = (uint64_t)n;
    const uint64_t slips[] = {bits - 1,  bits + (1U << 22),  bits * 2,           bits * 3,
                              bits * 64, bits + (uint64_t)m, bits * (uint64_t)m, (uint64_t)(n / 2),
                              -bits,     (uint64_t)(n - m)};
    for (size_t i = 0; i < COUNT_OF(slips); i++) {
        add_vector(g, (fxq_dim)slips[i]);
        assert_bad_input("compute with fxq_dim_apply()");
        fxq_add_call(g, "reshape", &x, 1,
                     &(fxq_literal){"shape", FXQ_LITERAL_INTS, 1, {(fxq_dim)slips[i]}}, 1);
        assert_bad_input("compute with fxq_dim_apply()");
        fxq_add_call(g, "slice", &x, 1,
                     &(fxq_literal){"start", FXQ_LITERAL_INT, 1, {(fxq_dim)slips[i]}}, 1);
        assert_bad_input("compute with fxq_dim_apply()");
    }
}
END_TEST

START_TEST(a_size_serves_a_clone_but_no_other_graph) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_graph *other = keep(fxq_graph_new(ctx));
    fxq_dim n = fxq_dim_symbol(g, "n");
    fxq_dim_symbol(other, "m");
    add_vector(keep(fxq_graph_clone(g)), n);
    assert_ok();
    add_vector(other, n);
    assert_error("is a size of another graph");
}
END_TEST

#define SIZED_INPUTS                                                                    \
    "fxir 1\n%x = placeholder : f32[t, 3]\n%longer = placeholder : f32[t + 2, 3]\n"     \
    "%longest = placeholder : f32[t + 3, 3]\n%cache = placeholder : f32[t + past, 3]\n" \
    "%wide = placeholder : f32[3, t + 1]\n%places = placeholder : s64[t + 1, 3]\n%y = "

START_TEST(sizes_that_can_never_agree_are_refused_when_the_node_is_made) {
    /* A call that is refused, the cause, and a near miss that some sizes make legal. */
    static const char *const cases[][3] = {
        {"reshape(%x, shape=[t, 4])", "has 4*t elements", "reshape(%x, shape=[t, t])"},
        {"reshape(%x, shape=[7])", "has 7 elements", "reshape(%x, shape=[6])"},
        {"reshape(%longer, shape=[0])", "has 0 elements", "reshape(%x, shape=[0])"},
        {"add(%longer, %longest)", "do not broadcast", "add(%x, %longer)"},
        {"expand(%longer, shape=[2*t + 5, 3])", "do not broadcast", "expand(%x, shape=[2*t, 3])"},
        {"concat(%x, %longer, axis=1)", "axis 0 differ", "concat(%x, %cache, axis=1)"},
        {"matmul(%wide, %x)", "inner sizes differ", "matmul(%x, %wide)"},
        {"slice(%x, start=1, count=t)", "reaches outside", "slice(%x, start=1, count=t - 1)"},
        {"slice(%x, start=t)", "reaches outside", "slice(%x, start=t, count=past)"},
        {"slice(%x, start=t - 1, count=t + 1, step=-1)", "reaches outside",
         "slice(%x, start=t - 1, count=t, step=-1)"},
        {"pad(%x, after=-2*t - 1)", "negative size", "pad(%x, after=-1)"},
        {"topk(%x, axis=0, count=t + 1)", "`count` is t + 1", "topk(%x, axis=0, count=5)"},
        {"gather_elements(%x, %places, axis=1)", "longer than", "gather_elements(%x, %places)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        keep(fxq_parse(ctx, arena_format(scratch, "%s%s\noutput()", SIZED_INPUTS, cases[i][2])));
        assert_ok();
        keep(fxq_parse(ctx, arena_format(scratch, "%s%s\noutput()", SIZED_INPUTS, cases[i][0])));
        ck_assert_msg(fxq_error_status(ctx) == FXQ_ERROR_INVALID, "%s", cases[i][0]);
        assert_error(cases[i][1]);
    }
}
END_TEST

START_TEST(a_saved_graph_with_such_a_node_still_opens) {
    fxq_graph *g = parse("%s", "%x = placeholder : f32[t, 3]\n"
                               "%y = reshape(%x, shape=[t, 4]) : f32[t, 4]\noutput(%y)");
    assert_contains(text_string(&warnings), "cannot run: node %y: reshape(f32[t, 3])");
    ck_assert_int_eq(fxq_graph_verify(keep(fxq_graph_clone(g))), FXQ_OK);
    ck_assert_int_eq(interpret(g, &(fxq_tensor){FXQ_F32, 2, {0, 3}})->shape[1], 4);
    fxq_interpret(g, &(fxq_tensor){FXQ_F32, 2, {1, 3}, (float[3]){0}}, 1, NULL, NULL);
    assert_error("the new shape has 4 elements");
}
END_TEST

START_TEST(a_declared_type_does_not_excuse_a_statement_that_is_added) {
    fxq_graph *g = parse("%s", "%x = placeholder : f32[t, 3]\noutput(%x)");
    ck_assert_ptr_null(fxq_add_statement(g, "%y = reshape(%x, shape=[t, 4]) : f32[t, 4]"));
    assert_error("the new shape has");
}
END_TEST

START_TEST(no_proof_contradicts_the_numbers) {
    arena a = {.ctx = ctx};
    int conflicts = 0;
    int orders = 0;
    for (int round = 0; round < 8000; round++) {
        dim_table t = {&a};
        valued symbols[2];
        for (int i = 0; i < 2; i++)
            symbols[i] = (valued){dim_symbol(&t, i ? "m" : "n"), random_int(0, 3)};
        valued x = random_expression(&t, symbols, (int)random_int(0, 2));
        valued y = random_expression(&t, symbols, (int)random_int(0, 2));
        bool symbolic = !dim_is_constant(x.dim);
        bool conflict = !dims_may_equal(&t, x.dim, y.dim);
        bool less = dim_is_less(&t, x.dim, y.dim);
        ck_assert(!conflict || x.value != y.value || (x.value == 0 && x.dim && y.dim));
        ck_assert(!less || x.value < y.value);
        conflicts += conflict && symbolic;
        orders += less && symbolic;
        arena_free(&a);
    }
    ck_assert(conflicts > 200 && orders > 50);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, arithmetic_in_c_on_a_symbolic_size_is_refused);
    tcase_add_test(tests, a_size_serves_a_clone_but_no_other_graph);
    tcase_add_test(tests, sizes_that_can_never_agree_are_refused_when_the_node_is_made);
    tcase_add_test(tests, a_saved_graph_with_such_a_node_still_opens);
    tcase_add_test(tests, a_declared_type_does_not_excuse_a_statement_that_is_added);
    tcase_add_test(tests, no_proof_contradicts_the_numbers);
    tcase_add_test(tests, expressions_have_one_form);
    tcase_add_test(tests, simplifying_keeps_the_value_and_the_text_reads_back);
    tcase_add_test(tests, stronger_clamps_keep_the_value_and_the_text_reads_back);
    tcase_add_test(tests, the_clamps_of_slices_are_simplified);
    tcase_add_test(tests, long_sums_and_products_keep_their_value_and_read_back);
    tcase_add_test(tests, overflow_is_an_error);
}
