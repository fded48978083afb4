/* The proof that axis 0 is a batch, against running the rows together and apart. */
#include "support/models.h"

#include <fxq/io.h>

#define START "%x = placeholder : f32[n, 4, 6]\n%w = get_attr : f32[6, 6] = range(-1, 1)\n"
#define END "\n%y = linear(%a, %w)\noutput(%y)"
#define INTEGER(name, value) "%" name " = get_attr : s64[] = [" value "]\n"
#define FLAT_INDICES                                                                    \
    "%r = iota(count=n)\n%c = reshape(%r, shape=[n, 1])\n%t = iota(count=4)\n" INTEGER( \
        "four", "4") "%base = mul(%c, %four)\n%flat = reshape(%x, shape=[4*n, 6])\n"

static const struct {
    bool is_batch;
    const char *middle;
} cases[] = {
    {true, "%a = cumsum(%x, axis=1)"},
    {false, "%a = cumsum(%x, axis=0)"},
    {true, "%a = softmax(%x, axis=1)"},
    {false, "%a = softmax(%x, axis=0)"},
    {false, "%m = mean(%x, axes=[0])\n%a = sub(%x, %m)"},
    {false, "%p = pad(%x, axis=0, before=1, after=-1)\n%a = add(%x, %p)"},
    {false, "%a = slice(%x, axis=0, start=n - 1, count=n, step=-1)"},
    {true,
     "%f = reshape(%x, shape=[4*n, 6])\n%s = layer_norm(%f)\n%a = reshape(%s, shape=[n, 4, 6])"},
    {false, "%f = reshape(%x, shape=[4, n, 6])\n%a = transpose(%f, perm=[1, 0, 2])"},
    {true, "%k = transpose(%x, perm=[0, 2, 1])\n%s = matmul(%x, %k)\n%a = matmul(%s, %x)"},
    {false, "%f = reshape(%x, shape=[4*n, 6])\n%k = transpose(%f, perm=[1, 0])\n"
            "%s = matmul(%f, %k)\n%v = matmul(%s, %f)\n%a = reshape(%v, shape=[n, 4, 6])"},
    {true, "%k = get_attr : f32[4, 4, 3] = range(-1, 1)\n"
           "%a = conv(%x, %k, pad_before=[1], pad_after=[1])"},
    {false, "%k = get_attr : f32[6, 6, 3] = range(-1, 1)\n%t = transpose(%x, perm=[1, 2, 0])\n"
            "%c = conv(%t, %k, pad_before=[1], pad_after=[1])\n%a = transpose(%c, perm=[2, 0, 1])"},
    {false,
     "%k = get_attr : f32[6, 6] = range(-1, 1)\n%r = rnn(%x, %k, %w)\n%a = getitem(%r, index=0)"},
    {true, "%t = transpose(%x, perm=[1, 0, 2])\n%r = rnn(%t, %w, %w)\n%a = getitem(%r, index=1)"},
    {true, "%k = get_attr : f32[1, 1, 6] = range(-1, 1)\n%e = expand(%k, shape=[n, 1, 6])\n"
           "%a = concat(%e, %x, axis=1)"},
    {false,
     "%k = get_attr : f32[9, 1, 6] = range(-1, 1)\n%p = slice(%k, count=n)\n%a = add(%x, %p)"},
    {false, "%d = dims(values=[n], scalar=true)\n%f = cast(%d, dtype=f32)\n%a = div(%x, %f)"},
    {true, FLAT_INDICES "%i = add(%base, %t)\n%a = gather(%flat, %i)"},
    {false, FLAT_INDICES "%i = sub(%base, %t)\n%a = gather(%flat, %i)"},
};

static bool rows_run_alike_apart(const fxq_graph *g) {
    fxq_tensor all = random_tensor((fxq_tensor){FXQ_F32, 3, {3, 4, 6}});
    const fxq_tensor *together = interpret(g, &all);
    bool alike = true;
    for (int row = 0; row < 3; row++) {
        fxq_tensor one = {FXQ_F32, 3, {1, 4, 6}, element_address(&all, (int64_t)row * 24)};
        const fxq_tensor *apart = interpret(g, &one);
        alike = alike && memcmp(apart->data, element_address(together, row * tensor_count(apart)),
                                tensor_bytes(apart)) == 0;
    }
    return alike;
}

START_TEST(the_proof_agrees_with_running_rows_apart) {
    fxq_graph *g =
        with_random_weights(arena_format(scratch, "%s%s%s", START, cases[_i].middle, END));
    ck_assert_msg(fxq_graph_has_batch_axis(g, false) == cases[_i].is_batch, "%s", cases[_i].middle);
    ck_assert(fxq_graph_has_batch_axis(g, true) == cases[_i].is_batch);
    ck_assert(rows_run_alike_apart(g) == cases[_i].is_batch);

    fxq_tensor rows = random_tensor((fxq_tensor){FXQ_F32, 3, {7, 4, 6}});
    fxq_samples *data = fxq_data_from_arrays(g, &rows, 1, NULL);
    assert_ok();
    ck_assert_int_eq(data->count, cases[_i].is_batch ? 7 : 1);
    ck_assert(data->stackable == cases[_i].is_batch);
    fxq_data_free(data);
}
END_TEST

START_TEST(whole_networks_are_proved_in_float_and_in_int8) {
    fxq_graph *g = _i ? small_encoder() : small_cnn();
    fxq_samples samples = random_samples(g, 8);
    ck_assert(fxq_graph_has_batch_axis(g, true));
    ck_assert(fxq_graph_has_batch_axis(keep(fxq_quantize(g, &samples, NULL)), true));
    ck_assert(
        fxq_graph_has_batch_axis(keep(fxq_quantize(g, NULL, OPTIONS({"dynamic", "true"}))), true));
    /* One scale for the whole call ties the rows together. */
    ck_assert(!fxq_graph_has_batch_axis(
        keep(fxq_quantize(g, NULL, OPTIONS({"dynamic", "true"}, {"target", "onnxruntime"}))),
        false));
}
END_TEST

START_TEST(an_output_may_have_the_batch_elsewhere) {
    fxq_graph *g = with_random_weights(START "%a = transpose(%x, perm=[1, 0, 2])" END);
    ck_assert(fxq_graph_has_batch_axis(g, false) && !fxq_graph_has_batch_axis(g, true));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_proof_agrees_with_running_rows_apart, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, whole_networks_are_proved_in_float_and_in_int8, 0, 2);
    tcase_add_test(tests, an_output_may_have_the_batch_elsewhere);
}
