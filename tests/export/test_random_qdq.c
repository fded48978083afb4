/* Random QDQ graphs in other tools' spellings. Every scale is a power of two and every sum is
 * small, so float arithmetic is exact and lowering may not change a bit. */
#include "support/models.h"

#include <fxq/io.h>
#include <stdarg.h>

enum { GRAPHS = 150, BLOCKS = 3 };

/* Every value is f32[n, 4, 4, 4], and is named by its number. */
typedef struct writer {
    text source;
    int count;
} writer;

PRINTF_LIKE(2) static int line(writer *w, const char *format, ...) {
    char statement[512];
    va_list args;
    va_start(args, format);
    vsnprintf(statement, sizeof statement, format, args);
    va_end(args);
    text_format(&w->source, "%%v%d = %s\n", ++w->count, statement);
    return w->count;
}

typedef struct params {
    int scale, zero_point;
    const char *codes;
} params;

static const char *const code_ranges[] = {"dtype=u8", "qmax=200", "qmin=-128, qmax=127, dtype=s8",
                                          "qmin=-127, qmax=127, dtype=s8"};

static params random_params(writer *w) {
    int64_t kind = random_int(0, 3);
    int scale = line(w, "get_attr : f32[] = [%g]", ldexp(1, (int)random_int(-6, -4)));
    int zero = line(w, "get_attr : s32[] = [%d]", (int)random_int(60, 140) - (kind > 1 ? 128 : 0));
    return (params){scale, zero, code_ranges[kind]};
}

static int pair(writer *w, int x, params p) {
    int q = line(w, "quantize(%%v%d, %%v%d, %%v%d, %s, divide=%s)", x, p.scale, p.zero_point,
                 p.codes, random_int(0, 1) ? "true" : "false");
    if (random_int(0, 3) == 0)
        q = line(w, "transpose(%%v%d, perm=[0, 2, 1, 3])", q);
    return line(w, "dequantize(%%v%d, %%v%d, %%v%d, %s)", q, p.scale, p.zero_point, p.codes);
}

static int maybe_move(writer *w, int x) {
    switch (random_int(0, 5)) {
    case 0:
        return line(w, "transpose(%%v%d, perm=[0, 3, 1, 2])", x);
    case 1:
        return line(w, "max_pool(%%v%d, kernel=[2, 2], pad_after=[1, 1])", x);
    case 2:
        return line(w, "slice(%%v%d, axis=1, start=2, count=4)",
                    line(w, "concat(%%v%d, %%v%d, axis=1)", x, x));
    default:
        return x;
    }
}

static int weight(writer *w, int axis) {
    bool is_signed = random_int(0, 1);
    int codes = line(w, "get_attr : %s[4, 4] = range(%s)", is_signed ? "s8" : "u8",
                     is_signed ? "-128, 127" : "0, 255");
    int zero = (int)random_int(0, 1) * 3 + (is_signed ? 0 : 128);
    bool per_axis = random_int(0, 1);
    int scale =
        line(w, "get_attr : f32%s",
             per_axis ? "[4] = [0.0078125, 0.015625, 0.00390625, 0.0078125]" : "[] = [0.0078125]");
    zero = per_axis ? line(w, "get_attr : s32[4] = [%d, %d, %d, %d]", zero, zero, zero - 1, zero)
                    : line(w, "get_attr : s32[] = [%d]", zero);
    return line(w, "dequantize(%%v%d, %%v%d, %%v%d, axis=%d, %s)", codes, scale, zero,
                random_int(0, 7) ? axis : 1 - axis, code_ranges[is_signed ? 2 : 0]);
}

static int layer(writer *w, int x) {
    bool is_conv = random_int(0, 1);
    int v = weight(w, !is_conv);
    int y = is_conv
                ? line(w, "conv(%%v%d, %%v%d)", x, line(w, "reshape(%%v%d, shape=[4, 4, 1, 1])", v))
                : line(w, "matmul(%%v%d, %%v%d)", x, v);
    const char *shape = random_int(0, 1) ? "4, 1, 1" : "4";
    if (random_int(0, 2) == 0)
        y = line(w, "mul(%%v%d, %%v%d)", y,
                 line(w, "get_attr : f32[%s] = [1, -0.5, 2, -1]", shape));
    if (random_int(0, 1))
        y = line(w, "add(%%v%d, %%v%d)", y,
                 line(w, "get_attr : f32[%s] = [0.25, -1, 0, 0.5]", shape));
    return y;
}

static int maybe_activate(writer *w, int x) {
    int64_t kind = random_int(0, 3);
    return kind == 0   ? line(w, "relu(%%v%d)", x)
           : kind == 1 ? line(w, "clamp(%%v%d, min=-0.75, max=1.5)", x)
                       : x;
}

static fxq_graph *random_graph(void) {
    writer w = {{.ctx = ctx}};
    params p = random_params(&w);
    int x = pair(&w, line(&w, "placeholder : f32[n, 4, 4, 4]"), p);
    for (int block = 0; block < BLOCKS; block++) {
        int y = layer(&w, maybe_move(&w, x));
        p = random_int(0, 2) ? random_params(&w) : p;
        if (random_int(0, 2) == 0)
            y = pair(&w, y, p);
        if (random_int(0, 2) == 0)
            y = line(&w, "add(%%v%d, %%v%d)", y, x);
        x = pair(&w, maybe_move(&w, maybe_activate(&w, y)), p);
    }
    text_format(&w.source, "output(%%v%d)", x);
    fxq_graph *g = with_random_weights(text_string(&w.source));
    text_free(&w.source);
    return g;
}

START_TEST(lowering_and_export_keep_every_bit) {
    int lowered = 0;
    for (uint64_t i = 0; i < GRAPHS; i++) {
        seed(i);
        fxq_graph *g = random_graph();
        const fxq_tensor *inputs = random_inputs(g);
        const fxq_tensor *expected = interpret(g, inputs);
        fxq_export_onnx(g, "model.onnx");
        const fxq_graph *forms[] = {g, keep(fxq_import(ctx, "model.onnx", NULL))};
        for (size_t k = 0; k < COUNT_OF(forms); k++)
            ck_assert_msg(sqnr_db(expected, run_on(forms[k], inputs, "cpu", NULL, 1)) == INFINITY,
                          "graph %d, form %zu", (int)i, k);
        fxq_run_passes(g, "simplify, lower", NULL);
        lowered += count_ops(g, "qconv") + count_ops(g, "qlinear");
    }
    /* One weight in 16 has scales along its inputs, and a concat may come between. */
    ck_assert_int_gt(lowered, GRAPHS * BLOCKS * 2 / 3);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, lowering_and_export_keep_every_bit);
}
