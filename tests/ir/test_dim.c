#include "support/support.h"

#include "ir/lexer.h"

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
    return (valued){dim_apply(t, op, a.dim, b.dim), results[op]};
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
    ck_assert(!dim_is_nonnegative(t, e.dim) || e.value >= 0);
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

void add_tests(TCase *tests) {
    tcase_add_test(tests, expressions_have_one_form);
    tcase_add_test(tests, simplifying_keeps_the_value_and_the_text_reads_back);
    tcase_add_test(tests, long_sums_and_products_keep_their_value_and_read_back);
    tcase_add_test(tests, overflow_is_an_error);
}
