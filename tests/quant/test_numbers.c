/* Parameters, codes and int8 arithmetic against the vectors, to the bit. */
#include "quant/vectors.h"

#include "ops/lowered.h"

static bool check_qparams(json_t *c) {
    observer_attrs a = observer_of_type(word_at(c, "dtype"));
    a.reduce_range = flag_at(c, "reduce_range");
    a.symmetric = flag_at(c, "symmetric");
    a.eps = (float)real_of(GET(c, "eps"));
    EACH_ITEM(end, GET(c, "custom")) {
        a.codes.at[a.codes.count++] = (int64_t)real_of(end);
    }
    fxq_graph *g = keep(fxq_graph_new(ctx));
    CALL(g, &op_observer, &a, graph_scalar(g, "x", FXQ_F32, 0));
    if (flag_at(c, "error")) {
        assert_error("observer");
        return true;
    }
    ck_assert(observer_encoding(&a).qmin == int_at(c, "qmin") &&
              observer_encoding(&a).qmax == int_at(c, "qmax"));
    EACH_ITEM(row, GET(c, "rows")) {
        value_range range = {(float)real_of(GET(row, "min")), (float)real_of(GET(row, "max"))};
        if (!GET(row, "defect"))
            assert_qparams(observer_qparams(&a, range), GET(row, "scale"), GET(row, "zero_point"));
    }
    return true;
}

/* Finishes the graph, and checks it on eval, on the reference backend and on every instruction set.
 */
static void assert_everywhere(fxq_node *result, const fxq_tensor *inputs, const json_t *expected) {
    assert_ok();
    fxq_graph *g = result->graph;
    fxq_add_output(g, result->name, result);
    int last = fxq_graph_output_count(g) - 1;
    assert_values(interpret(g, inputs) + last, expected);
    assert_values(run_on(g, inputs, "reference", NULL, 1) + last, expected);
    for (int i = 0; fxq_isa_name(i); i++)
        if (fxq_isa_available(fxq_isa_name(i)))
            assert_values(run_on(g, inputs, "cpu", fxq_isa_name(i), 1) + last, expected);
}

static fxq_node *constant_from(fxq_graph *g, fxq_dtype dtype, const json_t *values,
                               const json_t *shape) {
    fxq_tensor t = tensor_of(dtype, values, shape);
    return json_is_null(values) ? NULL : fxq_add_constant(g, "c", &t);
}

static bool check_quantize(json_t *c) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_tensor values = tensor_of(FXQ_F32, GET(c, "x"), GET(c, "shape"));
    fxq_node *x = fxq_add_input(g, "x", &values);
    if (is_word(c, "kind", "float16")) {
        assert_everywhere(CALL(g, &op_cast, NULL, CALL(g, &op_cast, &(cast_attrs){FXQ_F16}, x)),
                          &values, GET(c, "dq"));
        return true;
    }
    quantize_attrs a = {int_at(c, "axis"), int_at(c, "qmin"), int_at(c, "qmax"),
                        dtype_named(word_at(c, "dtype"))};
    fxq_node *scale = constant_from(g, FXQ_F32, GET(c, "scale"), NULL);
    fxq_node *zero = constant_from(g, FXQ_S32, GET(c, "zero_point"), NULL);
    fxq_node *q = CALL(g, &op_quantize, &a, x, scale, zero);
    assert_everywhere(q, &values, GET(c, "q"));
    assert_everywhere(CALL(g, &op_dequantize, &a, q, scale, zero), &values, GET(c, "dq"));
    if (GET(c, "q_native"))
        assert_everywhere(graph_getitem(g, CALL(g, &op_quantize_native, &a, x, scale, zero), 0),
                          &values, GET(c, "q_native"));
    a.divide = true;
    if (GET(c, "q_onnx"))
        assert_everywhere(CALL(g, &op_quantize, &a, x, scale, zero), &values, GET(c, "q_onnx"));
    return true;
}

static bool check_choice(json_t *c) {
    static const char *const methods[] = {"decomposed", "decomposed_symmetric", "onnx_dynamic",
                                          "aten"};
    fxq_tensor values = tensor_of(FXQ_F32, GET(c, "x"), NULL);
    EACH_ITEM(result, GET(c, "results")) {
        for (int method = 0; method < (int)COUNT_OF(methods); method++) {
            if (!is_word(result, "method", methods[method]) || GET(result, "defect"))
                continue;
            fxq_graph *g = keep(fxq_graph_new(ctx));
            quantize_attrs a = {0,
                                int_at(result, "qmin"),
                                int_at(result, "qmax"),
                                int_at(result, "qmin") < 0 ? FXQ_S8 : FXQ_U8,
                                .method = method,
                                .eps = DEFAULT_EPS};
            fxq_node *chosen = CALL(g, &op_quantize_dynamic, &a, fxq_add_input(g, "x", &values));
            assert_everywhere(graph_getitem(g, chosen, 1), &values, GET(result, "scale"));
            assert_everywhere(graph_getitem(g, chosen, 2), &values, GET(result, "zero_point"));
            if (method == METHOD_ONNX)
                assert_everywhere(graph_getitem(g, chosen, 0), &values, GET(c, "q_onnx_dynamic"));
        }
    }
    return true;
}

static int_list list_at(const json_t *c, const char *key) {
    int_list list = {0};
    EACH_ITEM(item, GET(c, key)) {
        list.at[list.count++] = (int64_t)real_of(item);
    }
    return list;
}

static layer_attrs layer_attrs_of(const json_t *c) {
    return (layer_attrs){.stride = list_at(c, "stride"),
                         .dilation = list_at(c, "dilation"),
                         .pad_before = list_at(c, "padding"),
                         .pad_after = list_at(c, "padding"),
                         .groups = int_at(c, "groups"),
                         .min = flag_at(c, "relu") ? 0 : -INFINITY,
                         .max = INFINITY,
                         .qmax = 255};
}

/* The case's scale and zero point, which are `index` of their lists, or all of them if it is -1. */
static coded with_params(fxq_graph *g, fxq_node *codes, const json_t *scales, const json_t *zeros,
                         int index) {
    return (coded){
        codes,
        constant_from(g, FXQ_F32, index < 0 ? scales : json_array_get(scales, (size_t)index), NULL),
        constant_from(g, FXQ_S32, index < 0 ? zeros : json_array_get(zeros, (size_t)index), NULL)};
}

static fxq_node *layer_from(const json_t *c, fxq_graph *g, coded x, const coded *y) {
    coded operands[] = {
        x,
        with_params(g, constant_from(g, FXQ_S8, GET(c, "w"), GET(c, "w_shape")), GET(c, "w_scale"),
                    GET(c, "w_zero_point"), flag_at(c, "per_channel") ? -1 : 0),
        {constant_from(g, FXQ_F32, GET(c, "bias"), NULL)},
    };
    layer_attrs a = layer_attrs_of(c);
    return call_coded(g, GET(c, "stride") ? &op_qconv : &op_qlinear, &a, operands, 3, y);
}

static bool check_layer(json_t *c) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_tensor x = tensor_of(FXQ_U8, GET(c, "x"), GET(c, "x_shape"));
    coded input =
        with_params(g, fxq_add_input(g, "x", &x), GET(c, "x_scale"), GET(c, "x_zero_point"), -1);
    coded y = with_params(g, NULL, GET(c, "y_scale"), GET(c, "y_zero_point"), -1);
    assert_everywhere(layer_from(c, g, input, &y), &x, GET(c, "y"));
    return true;
}

/* The recorded codes come from saturated sums. The right ones are worked out here, in f64. */
static bool check_no_saturation(json_t *c) {
    fxq_tensor x = tensor_of(FXQ_U8, GET(c, "x"), GET(c, "x_shape"));
    fxq_tensor w = tensor_of(FXQ_S8, GET(c, "w"), GET(c, "w_shape"));
    json_t *exact = json_array();
    for (int64_t at = 0; at < x.shape[0] * w.shape[0]; at++) {
        size_t column = (size_t)(at % w.shape[0]);
        size_t channel = flag_at(c, "per_channel") ? column : 0;
        double sum = 0;
        for (int64_t k = 0; k < w.shape[1]; k++)
            sum += (element_real(&x, at / w.shape[0] * w.shape[1] + k) -
                    real_of(GET(c, "x_zero_point"))) *
                   (element_real(&w, (int64_t)column * w.shape[1] + k) -
                    real_of(json_array_get(GET(c, "w_zero_point"), channel)));
        sum =
            sum * real_of(GET(c, "x_scale")) * real_of(json_array_get(GET(c, "w_scale"), channel)) +
            real_of(json_array_get(GET(c, "bias"), column));
        double code =
            nearbyint((flag_at(c, "relu") ? fmax(sum, 0) : sum) / real_of(GET(c, "y_scale")));
        json_array_append_new(
            exact, json_real(fmin(fmax(code + real_of(GET(c, "y_zero_point")), 0), 255)));
    }
    json_object_set_new(c, "y", exact);
    return check_layer(c);
}

static bool check_dynamic_linear(json_t *c) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_tensor x = tensor_of(FXQ_F32, GET(c, "x"), GET(c, "x_shape"));
    quantize_attrs a = {
        .qmax = flag_at(c, "reduce_range") ? 127 : 255, .dtype = FXQ_U8, .method = METHOD_ATEN};
    fxq_node *chosen = CALL(g, &op_quantize_dynamic, &a, fxq_add_input(g, "x", &x));
    assert_everywhere(layer_from(c, g, take_items(g, chosen), NULL), &x, GET(c, "y"));
    return true;
}

static bool check_add(json_t *c) {
    if (!is_word(c, "path", "scalar"))
        return false;
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_tensor inputs[] = {tensor_of(FXQ_U8, GET(c, "a"), NULL),
                           tensor_of(FXQ_U8, GET(c, "b"), NULL)};
    coded terms[3]; /* the last is the result */
    for (int i = 0; i < 3; i++)
        terms[i] = with_params(g, i < 2 ? fxq_add_input(g, i ? "b" : "a", &inputs[i]) : NULL,
                               GET(c, "scales"), GET(c, "zero_points"), i);
    layer_attrs a = layer_attrs_of(c);
    assert_everywhere(call_coded(g, &op_qadd, &a, terms, 2, &terms[2]), inputs, GET(c, "y"));
    return true;
}

static const topic topics[] = {
    {"qparams", 35, check_qparams},
    {"saturation", 6, check_no_saturation},
    {"quantize", 55, check_quantize},
    {"choose_qparams", 30, check_choice},
    {"linear", 25, check_layer},
    {"conv", 28, check_layer},
    {"linear_dynamic", 22, check_dynamic_linear},
    {"add", 12, check_add},
};

START_TEST(numbers_match) {
    each_case(&topics[_i]);
}
END_TEST

START_TEST(the_peers_defects_are_not_copied) {
    code_range u8 = {0, 255};
    code_range s32 = {INT32_MIN, INT32_MAX};
    ck_assert(qparams_choose(METHOD_AFFINE, (value_range){-3e38F, 3e38F}, u8, 0).scale ==
              (float)(2.0 * 3e38F / 255));
    ck_assert_int_eq(qparams_choose(METHOD_AFFINE, (value_range){-3000, 1000}, s32, 0).zero_point,
                     1 << 30);
    ck_assert_int_eq(quantize_value(1e30F, (qparams){1, 5}, s32), INT32_MAX);
    ck_assert_int_eq(quantize_value(-1e30F, (qparams){1, -5}, (code_range){-128, 127}), -128);
    ck_assert_int_eq(quantize_value(NAN, (qparams){1, 7}, u8), 7);
    ck_assert_int_eq(
        qparams_choose(METHOD_SYMMETRIC, (value_range){-1, 1}, (code_range){0, 127}, 0).zero_point,
        63);
    value_range range = EMPTY_RANGE;
    ck_assert_int_eq(range_include(&range, (float[]){NAN, 2, INFINITY, -1, -INFINITY}, 5), 3);
    ck_assert(range.min == -1 && range.max == 2);
}
END_TEST

void add_number_tests(TCase *tests) {
    tcase_add_loop_test(tests, numbers_match, 0, COUNT_OF(topics));
    tcase_add_test(tests, the_peers_defects_are_not_copied);
}
