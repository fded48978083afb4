/* NaN never becomes an ordinary answer, on any backend or instruction set. */
#include "support/models.h"

#define TEXT(...) arena_format(scratch, __VA_ARGS__)

typedef struct place {
    const char *backend, *isa;
    int threads;
} place;

/* The reference backend, and then cpu on each instruction set that the processor has. */
static bool place_at(int index, place *p) {
    *p = (place){index ? "cpu" : "reference", NULL, 1 + index % 2 * 2};
    for (int i = 0; index && fxq_isa_name(i); i++) {
        p->isa = fxq_isa_name(i);
        index -= fxq_isa_available(p->isa);
    }
    return !index;
}

#define EACH_PLACE(p) for (int index = 0; place_at(index, &(p)); index++)

#define PARAMETERS                                                    \
    "%s = get_attr : f32[] = [0.01]\n%z = get_attr : s32[] = [100]\n" \
    "%ones = get_attr : f32[70] = range(1, 1)\n%zs = get_attr : s32[70] = range(9, 9)\n"
#define CODES_OF_Y "%c = quantize(%y, %s, %z)\n%d = dequantize(%c, %s, %z)\n"
#define FIRST_ITEM "\n%q = getitem(%t, index=0)"

/* Each makes the codes %q from %x, f32[rows, 70]. %y has the same type, and no NaN. */
static const char *const quantizers[] = {
    "%q = quantize(%x, %s, %z)",
    "%q = quantize(%x, %s, %z, divide=true)",
    "%q = quantize(%x, %s, %z, dtype=s8, qmin=-128, qmax=127)",
    "%q = quantize(%x, %ones, %zs, axis=1)",
    "%t = quantize_native(%x, %s, %z)" FIRST_ITEM,
    "%t = quantize_dynamic(%x)" FIRST_ITEM,
    "%t = quantize_dynamic(%x, axis=1, method=onnx)" FIRST_ITEM,
    "%t = quantize_dynamic(%x, method=aten)" FIRST_ITEM,
    CODES_OF_Y "%a = add(%x, %d)\n%r = relu(%a)\n%q = quantize(%r, %s, %z)",
    CODES_OF_Y "%a = mul(%d, %x)\n%q = quantize(%a, %s, %z)",
    "%gate = get_attr : f32[70] = range(1, 2)\n%a = mul(%x, %gate)\n%q = quantize(%a, %s, %z)",
};

START_TEST(quantizing_nan_fails_the_run_and_names_the_input) {
    fxq_graph *g = with_random_weights(TEXT(
        "%%y = placeholder : f32[rows, 70]\n%%x = placeholder : f32[rows, 70]\n%s%s\noutput(%%q)",
        PARAMETERS, quantizers[_i]));
    place p;
    EACH_PLACE(p) {
        fxq_session *s = open_session(g, p.backend, p.isa, p.threads);
        for (int round = 0; round < 12; round++) {
            fxq_tensor type = {FXQ_F32, 2, {round ? random_int(1, 9) : 2000, 70}};
            fxq_tensor inputs[] = {random_tensor(type), random_tensor(type)};
            int64_t count = tensor_count(&type);
            int64_t at = round % 2 ? random_int(0, count - 1) : count - 1 - round;
            element_set_real(&inputs[1], at, NAN);
            ck_assert(!fxq_run(s, inputs, 2));
            assert_contains(fxq_error_message(ctx), "node %");
            assert_error("NaN cannot be quantized, and input 'x' holds one");
            element_set_real(&inputs[1], at, 3e38);
            ck_assert(fxq_run(s, inputs, 2));
        }
    }
}
END_TEST

/* Each gives the codes %q of a NaN that it makes from the codes %c or the floats %x. */
static const char *const makers[] = {
    "%r = sqrt(%x)\n%q = quantize(%r, %s, %z)",
    "%d = dequantize(%c, %s, %z)\n%r = log(%d)\n%q = quantize(%r, %s, %z)",
    "%k = get_attr : f32[2] = [1, nan]\n%q = quantize(%k, %s, %z)",
    "%k = get_attr : f32[] = [nan]\n%q = quantize(%x, %k, %z)",
    "%w = get_attr : s8[1, 2] = [1, 2]\n%b = get_attr : f32[1] = [nan]\n"
    "%q = qlinear(%c, %s, %z, %w, %s, %z, %b, %s, %z)",
    "%w = get_attr : s8[1, 2] = [1, 2]\n%b = get_attr : f32[1] = [nan]\n"
    "%q = qlinear(%c, %s, %z, %w, %s, %z, %b, %s, %z, function=silu)",
};

START_TEST(a_nan_that_the_model_computes_is_reported_too) {
    fxq_graph *g = with_random_weights(
        TEXT("%%x = placeholder : f32[2]\n%%c = placeholder : u8[2]\n%s%s\noutput(%%q)", PARAMETERS,
             makers[_i]));
    fxq_tensor inputs[] = {{FXQ_F32, 1, {2}, (float[]){1, -1}},
                           {FXQ_U8, 1, {2}, (uint8_t[]){200, 3}}};
    place p;
    EACH_PLACE(p) {
        ck_assert(!run_on(g, inputs, p.backend, p.isa, p.threads));
        assert_error("NaN cannot be quantized, and the model computed one");
    }
    fxq_interpret(g, inputs, 2, NULL, NULL);
    assert_error("node %q: NaN cannot be quantized");
}
END_TEST

START_TEST(infinities_saturate_and_an_allowed_nan_gives_the_zero_point) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[3]\n%k = placeholder : f32[]\n" PARAMETERS
        "%q = quantize(%x, %s, %z)\n%a = mul(%x, %k)\n%p = quantize(%a, %s, %z)\noutput(%q, %p)");
    float x[] = {INFINITY, -INFINITY, 1};
    fxq_tensor inputs[] = {{FXQ_F32, 1, {3}, x}, {FXQ_F32, 0, {0}, (float[]){INFINITY}}};
    for (int allowed = 0; allowed < 2; allowed++) {
        session_flags = allowed ? FXQ_RUN_ALLOW_NAN : 0;
        x[2] = allowed ? NAN : 1;
        place p;
        EACH_PLACE(p) {
            const fxq_tensor *y = run_on(g, inputs, p.backend, p.isa, p.threads);
            assert_ok();
            ck_assert_mem_eq(y[0].data, ((uint8_t[]){255, 0, allowed ? 100 : 200}), 3);
            ck_assert_mem_eq(y[1].data, ((uint8_t[]){255, 0, allowed ? 100 : 255}), 3);
        }
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, quantizing_nan_fails_the_run_and_names_the_input, 0,
                        COUNT_OF(quantizers));
    tcase_add_loop_test(tests, a_nan_that_the_model_computes_is_reported_too, 0, COUNT_OF(makers));
    tcase_add_test(tests, infinities_saturate_and_an_allowed_nan_gives_the_zero_point);
}
