/* ONNX models that are quantized already. ONNX's node tests cover the standard operators' values;
 * these cover ONNX Runtime's, and that layers reach the int8 ops. */
#include "onnx/sketch.h"

typedef struct example {
    const char *nodes;
    const char *input, *expected;
    const char *lowered; /* an op that lowering must make, or NULL */
} example;

/* With s and z the codes 10, 12, 14... stand for 0, 1, 2..., and with one and none for themselves.
 */
#define WEIGHTS                                                                             \
    "weight s f32[]{0.5} weight z u8[]{10} weight one f32[1]{1} weight none u8[1]{0} "      \
    "weight w s8[2, 2]{1 2 -3 4} weight ws f32[2]{1 2} weight wz s8[2]{0 0} "               \
    "weight filter u8[2, 1, 1, 1]{130 127} weight middle u8[]{128} weight b s32[2]{20 30} " \
    "weight fb f32[2]{100 200} "
#define MS "com.microsoft."

static const example examples[] = {
    {"d = DequantizeLinear(x, s, z) v = DequantizeLinear(w, ws, wz) m = MatMul(d, v) y = Add(m, "
     "fb)",
     "u8[1, 2]{12 14}", "f32[1, 2]{95 220}", "qlinear"},
    {"y = QLinearMatMul(x, s, z, w, ws, wz, one, z)", "u8[1, 2]{12 14}", "u8[1, 2]{5 30}",
     "qlinear"},
    {"y = " MS "QGemm<transB=1, alpha=2>(x, s, z, w, ws, wz, b)", "u8[1, 2]{12 14}",
     "f32[1, 2]{30 80}", "qlinear"},
    {"y = " MS "QGemm(x, s, z, w, ws, wz, b, one, none)", "u8[1, 2]{12 14}", "u8[1, 2]{5 50}",
     "qlinear"},
    {"y = QLinearConv(x, s, z, filter, one, middle, one, none, b)", "u8[1, 1, 1, 2]{12 14}",
     "u8[1, 2, 1, 2]{12 14 14 13}", "qconv"},
    {"y = " MS "QLinearConv<channels_last=1>(x, s, z, filter, one, middle, one, none, b)",
     "u8[1, 1, 2, 1]{12 14}", "u8[1, 1, 2, 2]{12 14 14 13}", "qconv"},
    {"y = " MS "QLinearAdd(x, s, z, x, one, _, one)", "u8[2]{12 14}", "u8[2]{13 16}"},
    {"y = " MS "QLinearMul(x, s, z, x, one, none, s, z)", "u8[2]{12 14}", "u8[2]{34 66}"},
    {"y = " MS "QLinearLeakyRelu<alpha=0.25>(x, s, z, s, z)", "u8[2]{2 14}", "u8[2]{8 14}"},
    {"weight t f32[]{0.01} y = " MS "QLinearSigmoid(x, s, z, t)", "u8[2]{10 12}", "u8[2]{50 73}"},
    {"weight t f32[]{0.01} y = " MS "QLinearSoftmax<opset=11, axis=0>(x, s, z, t, none)",
     "u8[2, 2]{10 10 10 10}", "u8[2, 2]{25 25 25 25}"},
    {"weight t f32[]{0.01} y = " MS "QLinearSoftmax<opset=11>(x, s, z, t, none)",
     "u8[1, 2, 2]{10 10 10 12}", "u8[1, 2, 2]{50 50 27 73}"},
    {"y = " MS "QLinearGlobalAveragePool<channels_last=1>(x, s, z, one, none)",
     "u8[1, 1, 2, 2]{12 20 16 24}", "u8[1, 1, 1, 2]{2 6}", "qavg_pool"},
    {"y = " MS "QLinearAveragePool<kernel_shape=[2]>(x, s, z, one, none)", "u8[1, 1, 3]{12 16 28}",
     "u8[1, 1, 2]{2 6}", "qavg_pool"},
    {"y = " MS "QLinearReduceMean<axes=[0], keepdims=0>(x, s, z, one, none)", "u8[2]{12 16}",
     "u8[]{2}"},
    {"y = " MS "QLinearConcat<axis=0>(one, none, x, s, z, x, one, none)", "u8[1]{14}",
     "u8[2]{2 14}"},
    {"weight c bool[2]{1 0} y = " MS "QLinearWhere(c, x, s, z, x, one, none, one, none)",
     "u8[2]{14 14}", "u8[2]{2 14}"},
    {"q, qs, qz = DynamicQuantizeLinear(x) i = MatMulInteger(q, w, qz, wz) f = Cast<to=1>(i) "
     "both = Mul(qs, ws) y = Mul(f, both)",
     "f32[1, 2]{-10 500}", "f32[1, 2]{-1510 3960}", "qlinear"},
    {"q, qs, qz = DynamicQuantizeLinear(x) i = ConvInteger(q, filter, qz, middle) f = "
     "Cast<to=1>(i) "
     "both = Mul(qs, s) y = Mul(f, both)",
     "f32[1, 1, 1, 2]{-10 500}", "f32[1, 2, 1, 2]{-10 500 5 -250}", "qconv"},
    {"y = " MS "DynamicQuantizeMatMul(x, w, ws, _, fb)", "f32[1, 2]{-10 500}",
     "f32[1, 2]{-1410 4160}", "qlinear"},
    {"y = " MS "MatMulIntegerToFloat(x, w, s, ws, z, wz, fb)", "u8[1, 2]{12 14}",
     "f32[1, 2]{95 220}", "qlinear"},
    {"weight bs f32[2, 2]{1 10 2 20} y = DequantizeLinear<axis=0, block_size=2>(x, bs)",
     "s8[3, 2]{1 2 3 4 5 6}", "f32[3, 2]{1 20 3 40 10 120}"},
    {"weight wide s16[]{-300} y = QuantizeLinear(x, s, wide)", "f32[3]{1.25 -1e9 1000}",
     "s16[3]{-298 -32768 1700}"},
    /* Each gate's sum is 1 * x, and all its functions are the usual ones. */
    {"weight lw s8[1, 1, 4]{2 2 2 2} weight lr s8[1, 1, 4]{0 0 0 0} weight ls f32[1, 4]{0.5 0.5 "
     "0.5 0.5} "
     "weight lz s8[1, 4]{0 0 0 0} weight rz s8[1]{0} "
     "all, y = " MS "DynamicQuantizeLSTM<hidden_size=1>(x, lw, lr, _, _, _, _, _, ls, lz, one, rz)",
     "f32[1, 1, 1]{1}", "f32[1, 1, 1]{0.36960635}"},
};

static fxq_graph *model_for(const char *input, const char *nodes) {
    return import_sketch(arena_format(scratch, "(x:%.*s) -> (y) { " WEIGHTS "%s }",
                                      (int)strcspn(input, "{"), input, nodes));
}

static void assert_gives(const fxq_graph *g, const fxq_tensor *input, const fxq_tensor *expected) {
    assert_ok();
    double least = dtypes[expected->dtype].is_float ? 120 : INFINITY;
    ck_assert_double_ge(sqnr_db(expected, interpret(g, input)), least);
    ck_assert_double_ge(sqnr_db(expected, run_on(g, input, "reference", NULL, 1)), least);
    ck_assert_double_ge(sqnr_db(expected, run_on(g, input, "cpu", NULL, 1)), least);
}

START_TEST(example_holds) {
    example e = examples[_i];
    fxq_graph *g = model_for(e.input, e.nodes);
    fxq_tensor input = sketch_tensor(&e.input);
    fxq_tensor expected = sketch_tensor(&e.expected);
    assert_gives(g, &input, &expected);
    fxq_run_passes(g, "simplify, lower", NULL);
    ck_assert_msg(!e.lowered || count_ops(g, e.lowered) == 1, "%s", text_of(g, 0));
}
END_TEST

START_TEST(a_sum_that_stays_an_integer_is_exact) {
    enum { TERMS = 3001 };
    fxq_tensor x = random_tensor((fxq_tensor){FXQ_U8, 2, {1, TERMS}});
    int32_t sum = 0;
    for (uint8_t *code = x.data; code < (uint8_t *)x.data + TERMS; code++) {
        *code |= 0xe0;
        sum += (*code - 10) * *code;
    }
    ck_assert_int_ne((int32_t)(float)sum, sum);
    fxq_graph *g = model_for("u8[1, 3001]", "t = Transpose(x) y = MatMulInteger(x, t, z)");
    assert_gives(g, &x, &(fxq_tensor){FXQ_S32, 2, {1, 1}, &sum});
    g = model_for("u8[1, 3001, 1]", "y = ConvInteger(x, x, z)");
    assert_gives(g, &(fxq_tensor){FXQ_U8, 3, {1, TERMS, 1}, x.data},
                 &(fxq_tensor){FXQ_S32, 3, {1, 1, 1}, &sum});
}
END_TEST

START_TEST(malformed_models_are_refused) {
    static const char *const cases[][3] = {
        {"u8[1, n]", "t = Transpose(x) y = MatMulInteger(x, t)",
         "[unsupported] fixed length of at most"},
        {"f32[1, 2]", "y = MatMulInteger(x, w)", "8-bit codes"},
        {"s64[2]", "y = DequantizeLinear(x, s)", "[unsupported] codes of type s64"},
        {"u8[2, 3]", "y = DequantizeLinear(x, ws)", "vectors along `axis`"},
        {"u8[2]", "y = DequantizeLinear<axis=3>(x, ws)", "axis 3"},
        {"u8[2, 9]", "y = DequantizeLinear<block_size=2>(x, w)", "does not suit `block_size`"},
        {"u8[2]", "y = DequantizeLinear<axis=0, block_size=-1>(x, ws)", "positive size"},
        {"u8[2]", "y = QLinearConv(x, s, z)", "input 3 is missing"},
        {"u8[2]", "y = " MS "QLinearConcat<axis=0>(s, z)", "three inputs for each part"},
        {"f32[1, 1, 1]", "y = " MS "DynamicQuantizeLSTM(x, z, z, _, _, _, _, _, s, z, s, z)",
         "3 axes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_ptr_null(model_for(cases[i][0], cases[i][1]));
        assert_error(cases[i][2]);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, example_holds, 0, COUNT_OF(examples));
    tcase_add_test(tests, a_sum_that_stays_an_integer_is_exact);
    tcase_add_test(tests, malformed_models_are_refused);
}
