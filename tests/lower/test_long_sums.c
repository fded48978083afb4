/* Sums of very many like values, which drift if they are added one by one in float. */
#include "lower/places.h"
#include "support/models.h"

#define FILLED(name, shape, value) \
    "%" name " = get_attr : f32[" shape "] = range(" value ", " value ")\n"

/* With every element of %x at 0.1, each result is 0.1 too. */
static const struct {
    const char *shape, *body;
} means[] = {
    {"1, 3, 700, 600", "%y = avg_pool(%x, kernel=[700, 600])"},
    {"1, 2, 400000", "%y = avg_pool(%x, kernel=[400000])"},
    {"1, 300, 40, 50", "%y = mean(%x, axes=[2, 3])"},
    {"400000, 2", "%y = mean(%x, axes=[0])"},
    {"7, 250000", FILLED("w", "3, 250000", "4e-6") "%y = linear(%x, %w)"},
    {"1, 100, 51, 52", FILLED("w", "2, 100, 50, 50", "4e-6") "%y = conv(%x, %w)"},
    {"1, 250000", "%t = transpose(%x, perm=[1, 0])\n%p = matmul(%x, %t)\n" FILLED(
                      "k", "", "4e-5") "%y = mul(%p, %k)"},
    {"1, 1, 250000, 1",
     FILLED("q", "1, 1, 2, 1", "1") FILLED("s", "", "1") "%y = attention(%q, %x, %x, %s)"},
    /* One higher score makes the other terms of the sum inexact: 1 + 999999 e^-1 in all. */
    {"999999",
     FILLED("top", "1", "1.1") FILLED(
         "k", "",
         "36788.00733") "%all = concat(%top, %x)\n%w = softmax(%all)\n"
                        "%first = slice(%w, axis=0, start=0, count=1)\n%y = mul(%first, %k)"},
};

START_TEST(a_mean_of_like_values_is_that_value) {
    fxq_graph *g = with_random_weights(arena_format(
        scratch, "%%x = placeholder : f32[%s]\n%s\noutput(%%y)", means[_i].shape, means[_i].body));
    const fxq_tensor *x = random_inputs(g);
    for (int64_t i = 0, count = tensor_count(x); i < count; i++)
        ((float *)x->data)[i] = 0.1F;
    place p;
    EACH_PLACE(p) {
        const fxq_tensor *y = run_on(g, x, p.backend, p.isa, p.threads);
        assert_ok();
        for (int64_t i = 0; i < tensor_count(y); i++)
            ck_assert_double_eq_tol(element_real(y, i), 0.1, 3e-6);
    }
}
END_TEST

/* With random values, so that each piece must meet its own weights. */
START_TEST(deep_layers_agree_with_their_definition) {
    static const char *const deep[] = {
        "%x = placeholder : f32[9, 8500]\n%w = get_attr : f32[70, 8500] = range(-1, 1)\n"
        "%b = get_attr : f32[70] = range(-9, 9)\n%l = linear(%x, %w, %b)\n%y = "
        "relu(%l)\noutput(%y)",
        "%x = placeholder : f32[1, 1100, 5, 6]\n%w = get_attr : f32[5, 1100, 3, 3] = range(-1, 1)\n"
        "%y = conv(%x, %w, dilation=[1, 2], pad_before=[1, 1])\noutput(%y)",
        "%x = placeholder : f32[2, 270, 40, 30]\n"
        "%y = avg_pool(%x, kernel=[38, 29])\noutput(%y)",
    };
    fxq_graph *g = with_random_weights(deep[_i]);
    const fxq_tensor *x = random_inputs(g);
    const fxq_tensor *expected = interpret(g, x);
    place p;
    EACH_PLACE(p) {
        ck_assert_double_gt(sqnr_db(expected, run_on(g, x, p.backend, p.isa, p.threads)), 110);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_mean_of_like_values_is_that_value, 0, COUNT_OF(means));
    tcase_add_loop_test(tests, deep_layers_agree_with_their_definition, 0, 3);
}
