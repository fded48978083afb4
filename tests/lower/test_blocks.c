/* Block weights: the stored form, the ops against doubles, and every kernel against eval. */
#include "exec/session.h"
#include "lower/places.h"
#include "ops/blocks.h"
#include "support/models.h"

#include <fxq/measure.h>

#define TEXT(...) arena_format(scratch, __VA_ARGS__)
#define PICK(...) \
    ((const int[]){__VA_ARGS__}[random_int(0, COUNT_OF(((const int[]){__VA_ARGS__})) - 1)])

static const char *shape_text(fxq_tensor t) {
    return TEXT("%s[%d, %d, %d]", dtype_names[t.dtype], (int)t.shape[0], (int)t.shape[1],
                (int)t.shape[2]);
}

static const char *layout_text(const block_layout *l) {
    return TEXT("rows=%d, columns=%d, bits=%d, block=%d", (int)l->rows, (int)l->columns,
                (int)l->bits, (int)l->block);
}

/* Defines %codes, %scale and %zero at random, padding included, and gives them as arguments. */
static const char *random_matrix(const block_layout *l, const char **arguments) {
    fxq_dtype zero = (fxq_dtype)PICK(FXQ_BOOL, FXQ_U8, FXQ_U8, FXQ_F32, FXQ_F16);
    *arguments = zero == FXQ_BOOL ? "%codes, %scale, none" : "%codes, %scale, %zero";
    return TEXT("%%codes = get_attr : %s = range(0, 255)\n%%scale = get_attr : %s = range(%s)\n"
                "%%zero = get_attr : %s = range(0, %d)\n",
                shape_text(block_codes_type(l)),
                shape_text(block_params_type(l, (fxq_dtype)PICK(FXQ_F32, FXQ_F16))),
                PICK(0, 1, 1) ? "-0.1, 0.1" : "0, 0.0001",
                shape_text(block_params_type(l, zero == FXQ_BOOL ? FXQ_U8 : zero)),
                zero == FXQ_U8 || l->bits == 8 ? 255 : 15);
}

static block_layout random_layout(void) {
    return (block_layout){PICK(1, 7, 16, 17, 32, 40, 49, 130), PICK(1, 5, 8, 32, 45, 128, 300, 600),
                          PICK(4, 8), PICK(0, 8, 16, 24, 32, 32, 64, 128, 256)};
}

static int random_x_block(const block_layout *l) {
    int length = PICK(0, 8, 16, 24, 32, 128);
    return !length || rounded_block_suits(l, length) ? length : (int)usual_rounded_block(l);
}

/* Takes %x and %r, of those many rows. */
static fxq_graph *random_layer(const block_layout *l, const char *rows, int x_block) {
    const char *arguments = NULL;
    const char *matrix = random_matrix(l, &arguments);
    return with_random_weights(
        TEXT("%%x = placeholder : f32[%s, %d]\n%%r = placeholder : f32[%s, %d]\n%s"
             "%%b = get_attr : f32[%d] = range(-1, 1)\n%%n = neg(%%r)\n"
             "%%y = block_linear(%%x, %s, %s, %s, %s, x_block=%d%s)\noutput(%%y)",
             rows, (int)l->columns, rows, (int)l->rows, matrix, (int)l->rows, arguments,
             PICK(0, 1) ? "%b" : "none", PICK(0, 1) ? "%n" : "none", layout_text(l), x_block,
             PICK(0, 0, 1) ? ", min=-0.5, max=2" : ""));
}

/* Processors differ in the bits of NaN. */
static bool same_floats(const fxq_tensor *a, const fxq_tensor *b) {
    const float *x = a->data;
    const float *y = b->data;
    for (int64_t i = 0; i < tensor_count(a); i++)
        if (!(isnan(x[i]) && isnan(y[i])) && (x[i] != y[i] || signbit(x[i]) != signbit(y[i])))
            return false;
    return same_type(a, b);
}

static void assert_same_everywhere(const fxq_graph *g, const fxq_tensor *inputs) {
    const fxq_tensor *expected = interpret(g, inputs);
    place p;
    EACH_PLACE(p) {
        ck_assert_msg(same_floats(expected, run_on(g, inputs, p.backend, p.isa, p.threads)),
                      "%s differs in\n%.1500s", p.isa ? p.isa : p.backend, text_of(g, 0));
    }
}

static int count_kernels(const fxq_graph *g, const char *name) {
    const fxq_program *p = open_session(g, "cpu", NULL, 1)->program;
    int count = 0;
    for (size_t i = 0; i < p->steps.count; i++)
        count += p->steps.at[i].kernel && strcmp(p->steps.at[i].kernel->name, name) == 0;
    return count;
}

/* By the last step, which must have packed none. */
static const void *weights_read(const fxq_graph *g) {
    const fxq_program *p = open_session(g, "cpu", NULL, 1)->program;
    const step *layer = &p->steps.at[p->steps.count - 1];
    ck_assert_uint_eq(layer->packed.bytes, 0);
    return coded_arg(layer->node, OPERAND_WEIGHT).codes->results->data;
}

/* Files hold this form, so the bytes are spelled out. */
START_TEST(the_stored_form_is_as_documented) {
    block_layout l = {18, 10, 4, 8};
    uint8_t packed[2][3 + 1][16][4] = {{{{0}}}};
    const uint8_t codes[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
    block_pack_row(&l, packed[0][0][0], 17, codes);
    ck_assert_mem_eq(packed[0][2][1], "\x51\x62\x73\x84", 4);
    ck_assert_mem_eq(packed[0][3][1], "\x09\x0a\0\0", 4);
    ck_assert_int_eq(block_param_index(&l, 17, 1), 49);
    l.bits = 8;
    memset(packed, 0, sizeof packed);
    block_pack_row(&l, packed[0][0][0], 17, codes);
    ck_assert_mem_eq(packed[1][1][1], "\x05\x06\x07\x08", 4);
    uint8_t back[sizeof codes];
    block_unpack_row(&l, packed[0][0][0], 17, back);
    ck_assert_mem_eq(back, codes, sizeof codes);
}
END_TEST

START_TEST(a_block_is_rounded_with_a_scale_that_just_holds_it) {
    static const struct {
        float x[2], scale;
        int8_t codes[2];
    } cases[] = {
        {{127.49F, -2.5F}, 1, {127, -2}},
        {{-127.5F, 3}, 1.25F, {-102, 2}},
        {{3, 0.1F}, 0x1.cp-6F, {110, 4}},
        {{0, -0.0F}, 0x1p-126F, {0, 0}},
        {{0x1p-125F, 0x1p-149F}, 0x1p-126F, {2, 0}},
        {{0x1p111F, 1}, 0x1.4p104F, {102, 0}},
    };
    int8_t codes[2];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert(round_block(cases[i].x, 2, codes) == cases[i].scale);
        ck_assert_mem_eq(codes, cases[i].codes, 2);
    }
    /* Around each step of the scale, the largest value uses most of the codes and overflows none.
     */
    for (int i = 0; i < 1024; i++) {
        const float x = 1 + (float)i / 1024;
        round_block((float[]){nextafterf(x, 0), -x}, 2, codes);
        ck_assert(codes[1] >= -127 && codes[1] <= -101);
        round_block((float[]){nextafterf(x, 0)}, 1, codes);
        ck_assert_int_ge(codes[0], 101);
    }
    ck_assert(isnan(round_block((float[]){1, INFINITY}, 2, codes)));
    ck_assert(isnan(round_block((float[]){NAN, 1}, 2, codes)));
}
END_TEST

/* The interpreter runs the stored graph in floats, and a backend its lowered form. */
START_TEST(lowering_keeps_the_meaning_and_never_expands) {
    seed((uint64_t)_i);
    block_layout l = random_layout();
    l.rows++; /* a transpose with a size of 1 becomes a reshape */
    l.columns++;
    const int x_block = random_x_block(&l);
    const char *arguments = NULL;
    const char *matrix = random_matrix(&l, &arguments);
    fxq_graph *g = with_random_weights(
        TEXT("%%x = placeholder : f32[2, 3, %d]\n%s%%i = get_attr : s64[2, 2] = [0, -1, %d, 0]\n"
             "%%w = dequantize_blocks(%s, %s)\n%%q = round_blocks(%%x, block=%d)\n"
             "%%t = transpose(%%w, perm=[1, 0])\n%%m = matmul(%s, %%t)\n%%y = relu(%%m)\n"
             "%%e = gather(%%w, %%i)\noutput(%%y, %%e)",
             (int)l.columns, matrix, (int)l.rows / 2, arguments, layout_text(&l),
             x_block ? x_block : 8, x_block ? "%q" : "%x"));
    const fxq_tensor *inputs = random_inputs(g);
    const fxq_tensor *expected = interpret(g, inputs);
    const fxq_tensor *actual = run_on(g, inputs, "cpu", NULL, 1);
    ck_assert_double_ge(sqnr_db(expected, actual), 100);
    ck_assert(same_bytes(&expected[1], &actual[1]));
    ck_assert_int_eq(count_kernels(g, x_block ? "blocks-int8" : "blocks-float"), 1);
    fxq_cost before = {sizeof before};
    fxq_cost after = before;
    fxq_run_passes(g, "dce", NULL);
    fxq_graph_cost(g, inputs, &before);
    fxq_run_passes(g, "simplify, lower, cpu", NULL);
    fxq_graph_cost(g, inputs, &after);
    assert_ok();
    ck_assert_int_eq(count_ops(g, "dequantize_blocks") + count_ops(g, "relu"), 0);
    ck_assert_int_le(after.constant_bytes, before.constant_bytes);
    ck_assert_int_eq(after.int8_macs, x_block ? 6 * l.rows * l.columns : 0);
}
END_TEST

START_TEST(integer_products_agree_with_doubles) {
    const block_layout l = {20, 77, _i ? 8 : 4, 32};
    fxq_graph *g = with_random_weights(
        TEXT("%%x = placeholder : f32[1, 77]\n%%codes = get_attr : %s = range(0, 255)\n"
             "%%s = get_attr : f16[2, 3, 16] = range(-1, 1)\n"
             "%%z = get_attr : u8[2, 3, 16] = range(0, 15)\n"
             "%%y = block_linear(%%x, %%codes, %%s, %%z, %s, x_block=16)\noutput(%%y)",
             shape_text(block_codes_type(&l)), layout_text(&l)));
    const fxq_tensor *x = random_inputs(g);
    ((float *)x->data)[3] = 1000;
    double sums[20] = {0};
    float rounded_sums[20];
    for (int64_t row = 0; row < l.rows; row++) {
        uint8_t codes[77];
        block_unpack_row(&l, node_named(g, "codes")->results->data, row, codes);
        for (int64_t k = 0; k < l.columns; k++) {
            int8_t rounded[16];
            double unit =
                round_block((float *)x->data + k / 16 * 16, min64(16, 77 - k / 16 * 16), rounded);
            ck_assert_double_le(fabs(unit * rounded[k % 16] - element_real(x, k)), unit / 2);
            int64_t at = block_param_index(&l, row, k / 32);
            sums[row] += unit * rounded[k % 16] * element_real(node_named(g, "s")->results, at) *
                         (codes[k] - element_real(node_named(g, "z")->results, at));
        }
        rounded_sums[row] = (float)sums[row];
    }
    ck_assert_double_ge(sqnr_db(&(fxq_tensor){FXQ_F32, 2, {1, 20}, rounded_sums}, interpret(g, x)),
                        125);
}
END_TEST

START_TEST(kernels_give_the_bytes_of_eval) {
    static const float odd[] = {0, 1e-42F, 127.5F, -3e4F, 1e30F, 3e38F, INFINITY, NAN};
    seed((uint64_t)_i);
    for (int round = 0; round < 40; round++) {
        const block_layout l = random_layout();
        fxq_graph *g = random_layer(&l, TEXT("%d", PICK(1, 1, 2, 3, 5, 7, 13)), random_x_block(&l));
        const fxq_tensor *inputs = random_inputs(g);
        for (int i = PICK(0, 0, 1, 3); i > 0; i--)
            ((float *)inputs->data)[random_int(0, tensor_count(inputs) - 1)] =
                odd[random_int(0, COUNT_OF(odd) - 1)];
        assert_same_everywhere(g, inputs);
    }
}
END_TEST

START_TEST(tall_and_deep_layers_are_cut_into_chunks) {
    static const struct {
        block_layout weights;
        const char *rows;
        int x_block;
    } cases[] = {
        {{40, 40, 4, 32}, "601", 32}, {{40, 40, 8, 0}, "601", 0},   {{70, 8300, 4, 32}, "1", 0},
        {{17, 8300, 8, 0}, "5", 64},  {{300, 600, 4, 64}, "1", 32}, {{9, 8, 4, 8}, "0", 8},
    };
    fxq_graph *g = random_layer(&cases[_i].weights, cases[_i].rows, cases[_i].x_block);
    assert_same_everywhere(g, random_inputs(g));
}
END_TEST

/* The largest sums of either sign, which must neither saturate nor leave the base's binade. */
START_TEST(extreme_codes_are_exact) {
    const block_layout l = {16, 256, _i & 1 ? 8 : 4, 128};
    const int code = _i & 2 ? 255 : 0;
    fxq_graph *g = with_random_weights(
        TEXT("%%x = placeholder : f32[%d, 256]\n%%codes = get_attr : %s = range(%d, %d)\n"
             "%%s = get_attr : f32[1, 2, 16] = range(1, 2)\n"
             "%%z = get_attr : u8[1, 2, 16] = range(%d, %d)\n"
             "%%y = block_linear(%%x, %%codes, %%s, %%z, %s, x_block=128)\noutput(%%y)",
             _i & 4 ? 6 : 2, shape_text(block_codes_type(&l)), code, code, 255 - code, 255 - code,
             layout_text(&l)));
    const fxq_tensor *x = random_inputs(g);
    for (int64_t i = 0; i < tensor_count(x); i++)
        element_set_real(x, i, i / 256 % 2 ? -127 : 127);
    assert_same_everywhere(g, x);
}
END_TEST

START_TEST(int8_weights_of_a_float_layer_stay_as_they_are_and_keep_their_bits) {
    const int outputs = (const int[]){230, 241, 259}[_i % 3];
    const char *each = _i ? TEXT("%d", outputs) : "";
    fxq_graph *g = with_random_weights(TEXT(
        "%%x = placeholder : f32[%d, 301]\n%%q = get_attr : s8[%d, 301] = range(-128, 127)\n"
        "%%s = get_attr : f32[%s] = range(0.01, 0.1)\n%%z = get_attr : s32[%s] = range(-9, 9)\n"
        "%%w = dequantize(%%q, %%s, %%z, qmin=-128, qmax=127, dtype=s8)\n"
        "%%y = linear(%%x, %%w)\noutput(%%y)",
        _i % 2 ? 5 : 1, outputs, each, each));
    ck_assert_ptr_eq(weights_read(g), node_named(g, "q")->results->data);
    assert_same_everywhere(g, random_inputs(g));
    ck_assert_int_eq(count_kernels(g, "blocks-float"), 1);
    fxq_run_passes(g, "simplify, lower, cpu", NULL);
    ck_assert_int_eq(count_ops(g, "fused_linear"), 1); /* which is what other backends take */
}
END_TEST

START_TEST(compiling_copies_no_weights) {
    const block_layout l = {1024, 1024, 4, 32};
    fxq_graph *g = random_layer(&l, "1", 32);
    ck_assert_ptr_eq(weights_read(g), node_named(g, "codes")->results->data);
}
END_TEST

START_TEST(a_layout_that_does_not_fit_is_named) {
    static const struct {
        const char *call, *error;
    } cases[] = {
        {"dequantize_blocks(%c, %s, rows=3, columns=40, bits=5)", "`bits` must be 4 or 8"},
        {"dequantize_blocks(%c, %s, rows=3, columns=40, block=20)", "`block` must be a multiple"},
        {"dequantize_blocks(%c, %s, columns=40)", "`rows` and `columns`"},
        {"dequantize_blocks(%c, %s, rows=17, columns=40)", "codes must have the shape [2, 5, 64]"},
        {"dequantize_blocks(%c, %s, rows=3, columns=40, block=8)", "scales must have the shape"},
        {"dequantize_blocks(%c, %s, %c, rows=3, columns=40)", "zero points must have the shape"},
        {"block_linear(%x, %p, %s, rows=3, columns=40)", "an s8 `weight` must be"},
        {"round_blocks(%x, block=256)", "from 8 to 128"},
        {"block_linear(%x, %c, %s, rows=3, columns=39)", "the last size of `x`"},
        {"block_linear(%x, %c, %s, rows=3, columns=40, x_block=64)", "divides `block`"},
        {"block_linear(%x, %c, %s, none, none, %x, rows=3, columns=40)", "`residual`"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        parse("%s", TEXT("%%x = placeholder : f32[40]\n%%c = placeholder : u8[1, 5, 64]\n"
                         "%%p = placeholder : s8[3, 40]\n"
                         "%%s = placeholder : f32[1, 2, 16]\n%%y = %s\noutput(%%y)",
                         cases[i].call));
        assert_error(cases[i].error);
    }
}
END_TEST

START_TEST(a_row_outside_the_table_is_an_error) {
    fxq_graph *g = with_random_weights(
        "%i = placeholder : s32[1]\n%c = get_attr : u8[1, 5, 64] = range(0, 255)\n"
        "%s = get_attr : f32[1, 2, 16] = range(0, 1)\n"
        "%w = dequantize_blocks(%c, %s, rows=3, columns=40)\n"
        "%y = gather(%w, %i, nonnegative=true)\noutput(%y)");
    fxq_run(open_session(g, "cpu", NULL, 1),
            &(fxq_tensor){FXQ_S32, 1, {1}, &(int32_t){_i ? 3 : -1}}, 1);
    assert_error("is outside axis 0, whose size is 3");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_stored_form_is_as_documented);
    tcase_add_test(tests, a_block_is_rounded_with_a_scale_that_just_holds_it);
    tcase_add_loop_test(tests, lowering_keeps_the_meaning_and_never_expands, 0, 20);
    tcase_add_loop_test(tests, integer_products_agree_with_doubles, 0, 2);
    tcase_add_loop_test(tests, kernels_give_the_bytes_of_eval, 0, 8);
    tcase_add_loop_test(tests, tall_and_deep_layers_are_cut_into_chunks, 0, 6);
    tcase_add_loop_test(tests, extreme_codes_are_exact, 0, 8);
    tcase_add_loop_test(tests, int8_weights_of_a_float_layer_stay_as_they_are_and_keep_their_bits,
                        0, 6);
    tcase_add_test(tests, compiling_copies_no_weights);
    tcase_add_test(tests, a_layout_that_does_not_fit_is_named);
    tcase_add_loop_test(tests, a_row_outside_the_table_is_an_error, 0, 2);
}
