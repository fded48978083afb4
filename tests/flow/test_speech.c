/* Speech synthesizers: the layers that time them stay in float, and sound is judged as sound. */
#include "onnx/sketch.h"
#include "support/models.h"

#define WEIGHT(name, shape) "%" name " = get_attr : f32[" shape "] = range(-0.4, 0.4)\n"
#define SCALAR(name, value) "%" name " = get_attr : f32[] = [" value "]\n"

/* clang-format off */
/* The layers `early` and `last` give the number `%value`, and `voice` reads what is made of that. */
static const char synthesizer[] =
    "%%x = placeholder : f32[1, 16]\n"
    "%%a = get_attr : f32[16, 16] = range(-0.4, 0.4)\n"
    "%%b = get_attr : f32[1, 16] = range(-0.4, 0.4)\n"
    "%%v = get_attr : f32[8, 16, 3] = range(-0.4, 0.4)\n"
    "%%many = get_attr : f32[] = [2000]\n"
    "%%early = linear(%%x, %%a)\n"
    "%%hidden = tanh(%%early)\n"
    "%%last = linear(%%hidden, %%b)\n"
    "%%value = sigmoid(%%last)\n"
    "%%column = reshape(%%x, shape=[1, 16, 1])\n"
    "%s"
    "%%voice = conv(%%frames, %%v, pad_before=[1], pad_after=[1])\n"
    "output(%%voice)";

static const struct {
    const char *nodes, *reason; /* NULL if nothing is to stay in float */
} timings[] = {
    {"%scaled = mul(%value, %many)\n%up = ceil(%scaled)\n%count = cast(%up, dtype=s64)\n"
     "%read = read_sizes(%count, sizes=[length])\n"
     "%frames = expand(%column, shape=[1, 16, length])\n", "a length is computed"},
    {"%steps = expand(%value, shape=[1, 1, 500])\n%phase = cumsum(%steps, axis=2)\n"
     "%wave = sin(%phase)\n%frames = mul(%column, %wave)\n", "a phase is computed"},
    {"%joined = concat(%value, %x, axis=1)\n%signal = reshape(%joined, shape=[1, 17, 1])\n"
     "%spectrum = dft(%signal, axis=1, length=17)\n"
     "%re = slice(%spectrum, axis=2)\n%im = slice(%spectrum, axis=2, start=1)\n"
     "%angle = atan2(%im, %re)\n%row = reshape(%angle, shape=[1, 1, 17])\n"
     "%frames = mul(%column, %row)\n", "a phase is computed"},
    /* A count of decisions, as a detector has. */
    {"%passes = less(%value, %many)\n%count = cast(%passes, dtype=s64)\n"
     "%read = read_sizes(%count, sizes=[length])\n"
     "%frames = expand(%column, shape=[1, 16, length])\n", NULL},
    /* The size of a box that was kept, as Mask R-CNN has. */
    {"%boxes = expand(%value, shape=[1, 1, 4])\n%scores = reshape(%value, shape=[1, 1, 1])\n"
     "%nms = nms(%boxes, %scores, %many, most=1)\n%rows = getitem(%nms, index=0)\n"
     "%row = slice(%rows, axis=1, start=2)\n%box = gather_elements(%value, %row, axis=1)\n"
     "%scaled = mul(%box, %many)\n%count = cast(%scaled, dtype=s64)\n"
     "%read = read_sizes(%count, sizes=[length])\n"
     "%frames = expand(%column, shape=[1, 16, length])\n", NULL},
};
/* clang-format on */

static const fxq_setting modes[] = {
    {"dynamic", "false"}, {"dynamic", "true"}, {"weight-only", "true"}, {"float16", "true"}};

static bool has_float_weight(const fxq_graph *q, const char *name) {
    EACH_NODE(n, q) {
        if (n->kind == FXQ_GET_ATTR && strcmp(n->target, name) == 0)
            return n->results->dtype == FXQ_F32;
    }
    return false;
}

START_TEST(what_sets_a_length_or_a_phase_stays_in_float) {
    const char *reason = timings[_i / COUNT_OF(modes)].reason;
    const fxq_setting *mode = &modes[_i % COUNT_OF(modes)];
    fxq_graph *g = with_random_weights(
        arena_format(scratch, synthesizer, timings[_i / COUNT_OF(modes)].nodes));
    const fxq_samples samples = random_samples(g, 12);
    fxq_verdict *v = NULL;
    const fxq_graph *q =
        keep(fxq_quantize(g, mode == modes ? &samples : NULL,
                          &(fxq_quantize_options){sizeof(fxq_quantize_options), mode, 1,
                                                  .threads = 1, .verdict = &v}));
    assert_ok();
    ck_assert(has_float_weight(q, "a") == (reason != NULL));
    if (reason) {
        assert_contains(v->repairs[0], reason);
        ck_assert(has_float_weight(q, "b") && !has_float_weight(q, "v"));
        const fxq_samples others = random_samples(g, 8);
        ck_assert_double_gt(agreement_db(g, q, &others), 25);
    }
    fxq_verdict_free(v);
}
END_TEST

START_TEST(a_model_that_only_gives_a_length_is_quantized) {
    fxq_graph *g = with_random_weights("%x = placeholder : f32[1, 16]\n" WEIGHT(
        "a", "1, 16") "%y = linear(%x, %a)\n%e = exp(%y)\n%count = cast(%e, dtype=s64)\n"
                      "%read = read_sizes(%count, sizes=[length])\n%z = iota(count=length)\n"
                      "output(%z)");
    ck_assert(!has_float_weight(keep(fxq_quantize(g, NULL, OPTIONS({"dynamic", "true"}))), "a"));
}
END_TEST

/* 8,192 samples from 128, through the nodes that make `%y` of `%sound`. */
static fxq_graph *vocoder(const char *ending) {
    seed(1);
    return with_random_weights(arena_format(
        scratch,
        "%%x = placeholder : f32[1, 16, 128]\n%%w = get_attr : f32[16, 1, 64] = range(-1, 1)\n"
        "%%sound = conv_transpose(%%x, %%w, stride=[64])\n%s\noutput(%%y)",
        ending));
}

static const struct {
    const char *ending;
    double distance;
    fxq_grade grade;
} sounds[] = {
    {"%y = neg(%sound)", 0, FXQ_GRADE_GOOD},
    {SCALAR("gain", "1.4125") "%y = mul(%sound, %gain)", 3, FXQ_GRADE_POOR},
    {SCALAR("gain", "0.5") "%y = mul(%sound, %gain)", 6, FXQ_GRADE_USELESS},
};

START_TEST(sound_is_judged_by_its_spectrogram) {
    const fxq_graph *exact = vocoder("%y = reshape(%sound, shape=[1, 1, 8192])");
    const fxq_samples samples = random_samples(exact, 2);
    fxq_verdict *v = fxq_judge(exact, vocoder(sounds[_i].ending), &samples, NULL);
    assert_ok();
    ck_assert_double_eq_tol(v->outputs[0]->spectral_distance_db, sounds[_i].distance, 0.05);
    ck_assert(v->grade == sounds[_i].grade && v->outputs[0]->typical_db < 10);
    assert_contains(v->outputs[0]->summary, "a spectral distance of");
    fxq_verdict_free(v);
}
END_TEST

START_TEST(sound_of_another_length_is_not_good) {
    static const char cut[] =
        "%%n = get_attr : s64[] = [%d]\n%%r = read_sizes(%%n, sizes=[length])\n"
        "%%y = slice(%%sound, axis=2, count=length)";
    const fxq_graph *exact = vocoder(arena_format(scratch, cut, 8192));
    const fxq_samples samples = random_samples(exact, 2);
    fxq_verdict *v = fxq_judge(exact, vocoder(arena_format(scratch, cut, 8191)), &samples, NULL);
    assert_ok();
    ck_assert(v->grade == FXQ_GRADE_POOR);
    assert_contains(v->outputs[0]->summary, "another length in 2 samples");
    fxq_verdict_free(v);
}
END_TEST

/* Both are judged as numbers, so a change of sign makes them useless. */
static const char *const waveforms[] = {
    /* A filter, which is given its phases. */
    "%x = placeholder : f32[1, 1, 8192]\n"
    "%y = conv(%x, %w)\noutput(%y)",
    /* An inverse STFT picks where its windows are not zero, which selects nothing by data. */
    "%x = placeholder : f32[n]\n%z = mul(%x, %w)\n"
    "%i = iota(count=n)\n%all = equal(%i, %i)\n%at = nonzero(%all, count=n)\n"
    "%y = gather(%z, %at, axis=2)\noutput(%y)",
};

START_TEST(other_signals_must_keep_their_values) {
    static const char scaled[] = "%%w = get_attr : f32[1, 1, 1] = [%d]\n%s";
    const fxq_graph *exact = parse(scaled, 1, waveforms[_i]);
    const fxq_samples samples = random_samples(exact, 2);
    fxq_verdict *v = fxq_judge(exact, parse(scaled, -1, waveforms[_i]), &samples, NULL);
    assert_ok();
    ck_assert(v->grade == FXQ_GRADE_USELESS && isnan(v->outputs[0]->spectral_distance_db));
    fxq_verdict_free(v);
}
END_TEST

START_TEST(a_spectrum_has_the_angles_that_pytorch_gives) {
    fxq_graph *g =
        import_sketch("(x:f32[1 4 1]) -> (y) { weight zero s64[]{0} weight one s64[]{1}"
                      "  weight none f32[]{0} weight pi f32[]{3.1415927}"
                      "  z = DFT(x) re = Gather<axis=2>(z, zero) im = Gather<axis=2>(z, one)"
                      "  ratio = Div(im, re) a = Atan(ratio) up = Add(a, pi) down = Sub(a, pi)"
                      "  above = Greater(im, none) turned = Where(above, up, down)"
                      "  left = Less(re, none) y = Where(left, turned, a) }");
    /* Its spectrum is -4, -2 - 2i, 0, -2 + 2i. */
    const fxq_tensor *y =
        run_on(g, &(fxq_tensor){FXQ_F32, 3, {1, 4, 1}, (float[]){-2, 0, 0, -2}}, NULL, NULL, 1);
    const double angles[] = {M_PI, -0.75 * M_PI, 0, 0.75 * M_PI};
    for (int i = 0; i < 4; i++)
        ck_assert_double_eq_tol(element_real(y, i), angles[i], 1e-6);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, what_sets_a_length_or_a_phase_stays_in_float, 0,
                        COUNT_OF(timings) * COUNT_OF(modes));
    tcase_add_test(tests, a_model_that_only_gives_a_length_is_quantized);
    tcase_add_loop_test(tests, sound_is_judged_by_its_spectrogram, 0, COUNT_OF(sounds));
    tcase_add_test(tests, sound_of_another_length_is_not_good);
    tcase_add_loop_test(tests, other_signals_must_keep_their_values, 0, COUNT_OF(waveforms));
    tcase_add_test(tests, a_spectrum_has_the_angles_that_pytorch_gives);
}
