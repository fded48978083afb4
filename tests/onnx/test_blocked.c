/* Files whose channels ONNX Runtime has put in blocks, against the networks that they came from. */
#include "onnx/sketch.h"

#include "base/text/text.h"

enum { SIDE = 3, TAPS = SIDE * SIDE };

#define NCHWC "com.microsoft.nchwc."
#define SAME "<pads=[1 1 1 1]>"

/* The weights of a network, as they were and as they are saved. */
typedef struct twins {
    int block;
    bool is_trained; /* its filters then differ in size */
    text plain, saved;
} twins;

static void add_weight(text *to, const char *name, int outputs, int inputs, const float *values) {
    text_format(to, "weight %s f32[%d %d %d %d]{", name, outputs, inputs, SIDE, SIDE);
    for (int i = 0; i < outputs * inputs * TAPS; i++)
        text_format(to, "%g ", (double)values[i]);
    text_add(to, "}\n");
}

static void add_filters(twins *t, const char *name, int outputs, int inputs) {
    const int size = t->block;
    const int across = inputs < size ? 1 : size;
    const int padded_outputs = (int)round_up(outputs, size);
    const int padded_inputs = (int)round_up(inputs, across);
    float *plain = ARENA_NEW(scratch, float, outputs *inputs *TAPS);
    float *saved = ARENA_NEW(scratch, float, padded_outputs *padded_inputs *TAPS);
    for (int o = 0, next = 0; o < outputs; o++) {
        const float scale = t->is_trained ? random_real(0.02F, 0.5F) : 0.2F;
        for (int i = 0; i < inputs; i++) {
            const int tile = o / size * (padded_inputs / across) + i / across;
            for (int tap = 0; tap < TAPS; tap++)
                saved[((tile * TAPS + tap) * across + i % across) * size + o % size] =
                    plain[next++] = scale * random_real(-1, 1);
        }
    }
    add_weight(&t->plain, name, outputs, inputs, plain);
    add_weight(&t->saved, name, padded_outputs, padded_inputs, saved);
}

static fxq_graph *network(int channels, text *weights, const char *nodes) {
    const char *sketch = arena_format(scratch, "(x:f32[n, %d, 4, 5]) -> (y) { %s %s }", channels,
                                      text_string(weights), nodes);
    text_free(weights);
    return import_sketch(sketch);
}

static void assert_same(twins *t, int channels, const char *plain, const char *saved) {
    const fxq_graph *original = network(channels, &t->plain, plain);
    const fxq_graph *restored = network(channels, &t->saved, saved);
    assert_ok();
    const fxq_tensor *x = random_inputs(original);
    ck_assert_double_gt(sqnr_db(interpret(original, x), interpret(restored, x)), 120);
}

static twins with_whole_blocks(int block, bool is_trained) {
    twins t = {block, is_trained, {.ctx = ctx}, {.ctx = ctx}};
    add_filters(&t, "a", 32, 3);
    add_filters(&t, "b", 32, 32);
    add_filters(&t, "c", 32, 32);
    return t;
}

static const char residual[] = "h = " NCHWC "Conv" SAME "(x, a) k = " NCHWC "Conv" SAME "(h, b)\n"
                               "s = " NCHWC "Conv" SAME "(k, c, _, h)\n"
                               "y = " NCHWC "ReorderOutput<channels=32>(s)";

START_TEST(trained_weights_show_the_size_of_a_block) {
    twins t = with_whole_blocks(8 << _i, true);
    assert_same(
        &t, 3, "h = Conv" SAME "(x, a) k = Conv" SAME "(h, b) s = Conv" SAME "(k, c) y = Add(s, h)",
        residual);
}

START_TEST(one_trained_window_is_enough) {
    twins t = {8 << _i, true, {.ctx = ctx}, {.ctx = ctx}};
    add_filters(&t, "a", 32, 64);
    assert_same(&t, 64, "y = Conv(x, a)",
                "r = " NCHWC "ReorderInput(x) h = " NCHWC "Conv(r, a)\n"
                "y = " NCHWC "ReorderOutput<channels=32>(h)");
}

START_TEST(a_size_that_nothing_shows_is_not_guessed) {
    twins t = with_whole_blocks(8 << _i, false);
    text_free(&t.plain);
    network(3, &t.saved, residual);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "show which; use the original, or optimize that again");
}

START_TEST(padding_shows_the_size_of_a_block) {
    twins t = {8 << _i, false, {.ctx = ctx}, {.ctx = ctx}};
    add_filters(&t, "a", 20, 20);
    assert_same(&t, 20, "h = Conv" SAME "(x, a) y = Transpose<perm=[0 2 3 1]>(h)",
                "r = " NCHWC "ReorderInput(x) h = " NCHWC "Conv" SAME "(r, a)\n"
                "y = " NCHWC "ReorderOutput<channels=20, channels_last=1>(h)");
}

START_TEST(a_broadcast_between_blocks_shows_their_size) {
    twins t = {8 << _i, false, {.ctx = ctx}, {.ctx = ctx}};
    add_filters(&t, "a", 16, 1);
    text_format(&t.saved, "weight split s64[5]{0 %d 0 0 %d} weight join s64[4]{0 16 0 0}",
                16 / t.block, t.block);
    assert_same(&t, 16,
                "weight twice f32[4]{1 1 2 2} h = Conv<group=16>(x, a) g = GlobalAveragePool(h)\n"
                "m = Mul(h, g) u = Resize(m, _, twice) y = MaxPool<kernel_shape=[2 2]>(u)",
                "r = " NCHWC "ReorderInput(x) h = " NCHWC "Conv<group=16>(r, a)\n"
                "g = " NCHWC "GlobalAveragePool(h) hs = Reshape(h, split) gs = Reshape(g, split)\n"
                "ms = Mul(hs, gs) m = Reshape(ms, join) u = " NCHWC
                "Upsample<scales=[1 1 2 2]>(m)\n"
                "p = " NCHWC "MaxPool<kernel_shape=[2 2]>(u)\n"
                "y = " NCHWC "ReorderOutput<channels=16>(p)");
}

START_TEST(what_depends_on_the_layout_is_refused) {
    import_sketch("(x:f32[1 16 2 2]) -> (y) { r = " NCHWC "ReorderInput(x) y = Softmax(r) }");
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "(Softmax): it is not supported on channels");
    import_sketch("(x:f32[1 16 2 2]) -> (y) { y = " NCHWC "ReorderInput(x) }");
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "output 'y' has its channels in blocks");
    twins t = {4, true, {.ctx = ctx}, {.ctx = ctx}};
    add_filters(&t, "a", 4, 3);
    text_free(&t.plain);
    network(3, &t.saved, "h = " NCHWC "Conv(x, a) y = " NCHWC "ReorderOutput<channels=4>(h)");
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "but not of 8 or 16 channels");
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, trained_weights_show_the_size_of_a_block, 0, 2);
    tcase_add_loop_test(tests, one_trained_window_is_enough, 0, 2);
    tcase_add_loop_test(tests, a_size_that_nothing_shows_is_not_guessed, 0, 2);
    tcase_add_loop_test(tests, padding_shows_the_size_of_a_block, 0, 2);
    tcase_add_loop_test(tests, a_broadcast_between_blocks_shows_their_size, 0, 2);
    tcase_add_test(tests, what_depends_on_the_layout_is_refused);
}
