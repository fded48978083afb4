/* The models and files that the jobs work on. */
#include "faults/job_parts.h"

#include "io/image_files.h"

#include <fxq/data.h>
#include <fxq/dump.h>
#include <fxq/io.h>
#include <sys/stat.h>

model cnn, encoder, lopsided, staged, looped, rewritten, hazardous, padded, sequence, cached;
model language, language_blocks, recurrent, recurrent_int8, noisy;
model cnn_int8, encoder_int8, lopsided_int8, lopsided_for_tensorrt, rewritten_int8;

static model with_samples(fxq_graph *g) {
    return (model){g, random_samples(g, 2)};
}

static model quantized_model(const recipe *r) {
    return (model){keep(quantized(r)), r->model->samples};
}

/* An outlier sample, and a layer that only float can mend; a mask; and an axis of time. */
static void make_models_to_judge(void) {
    hazardous.graph = with_random_weights(
        "%x = placeholder : f32[n, 4]\n%u = get_attr : f32[4, 4] = range(-1, 1)\n"
        "%w = get_attr : f32[8, 4] = range(-1, 1)\n%k = get_attr : f32[1, 4] = range(300, 301)\n"
        "%o = add(%x, %k)\n%p = linear(%o, %u)\n%c = linear(%k, %u)\n%d = sub(%p, %c)\n"
        "%y = linear(%d, %w)\noutput(%y)");
    hazardous.samples = random_samples(hazardous.graph, 9);
    *(float *)first_sample(&hazardous)->data = 100;
    padded =
        with_samples(parse("%s", "%x = placeholder : f32[1, 8, 2]\n%m = placeholder : bool[1, 8]\n"
                                 "%y = argmax(%x, axis=2)\noutput(%y)"));
    sequence = (model){with_random_weights(
        "%x = placeholder : f32[t, 4]\n%w = get_attr : f32[4, 4] = range(-1, 1)\n"
        "%s = cumsum(%x)\n%y = linear(%s, %w)\noutput(%y)")};
    sequence.samples = random_samples(sequence.graph, 1);
    *(fxq_tensor *)first_sample(&sequence) = random_tensor((fxq_tensor){FXQ_F32, 2, {32, 4}});
}

static void make_models(void) {
    cnn = with_samples(small_cnn());
    encoder = with_samples(small_encoder());
    /* A tied head, and a layer whose weights' offset costs it most of its 4 bits. */
    language = with_samples(with_random_weights(
        "%ids = placeholder : s64[n, t]\n%table = get_attr : f32[72, 16] = range(-1, 1)\n"
        "%w = get_attr : f32[16, 16] = range(-1, 1)\n%g = get_attr : f32[16] = range(-3, 3)\n"
        "%offset = get_attr : f32[16, 16] = range(1, 1.2)\n"
        "%e = gather(%table, %ids)\n%l = linear(%e, %w)\n%h = linear(%l, %w)\n"
        "%normed = rms_norm(%h, %g)\n%y = linear(%normed, %table)\n"
        "%centred = layer_norm(%e)\n%z = linear(%centred, %offset)\noutput(%y, %z)"));
    /* One loud channel gives the accuracy passes and the floor something to do. */
    lopsided = with_samples(with_random_weights(
        "%x = placeholder : f32[64, 4]\n"
        "%w = get_attr : f32[4, 4] = range(-1, 1)\n%b = get_attr : f32[4] = range(-0.1, 0.1)\n"
        "%loud = get_attr : f32[4] = [1.0, 40.0, 1.0, 1.0]\n%quiet = div(%w, %loud)\n"
        "%n = layer_norm(%x, %loud, %b)\n%a = linear(%n, %quiet, %b) from \"first\"\n"
        "%r = relu(%a)\n%y = linear(%r, %w, %b) from \"second\"\noutput(%y)"));
    fxq_graph_set_metadata(lopsided.graph, "stride", "32");
    staged = with_samples(
        with_random_weights("%x = placeholder : f32[n]\n%long = placeholder : bool[]\n"
                            "%read = read_sizes(%long, sizes=[taken])\n%doubled = concat(%x, %x)\n"
                            "%either = choose(%x, %doubled, index=taken, shape=[n + n*taken])\n"
                            "%y = leaky_relu(%either)\noutput(%y)"));
    looped = with_samples(with_random_weights(
        "%x = placeholder : f32[n]\n%trip = loop(%x, most=3)\n%v = loop_value(%trip, shape=[n])\n"
        "%next = mul(%v, %x)\n%trips = repeat(%trip, none, %next, %v)\n"
        "%y = loop_value(%trips, slot=1, shape=[3, n])\noutput(%y)"));
    rewritten = with_samples(with_random_weights(
        "%x = placeholder : f32[1, 2, 2, 3, 3]\n%v = get_attr : f32[4] = range(1, 2)\n"
        "%w = get_attr : f32[2, 2, 2, 1, 1] = range(-1, 1)\n"
        "%u = get_attr : f32[4, 4, 3] = range(-1, 1)\n"
        "%a = conv(%x, %w, pad_before=[1, 0, 0])\n%b = conv(%x, %w, pad_after=[1, 0, 0])\n"
        "%j = concat(%a, %b, axis=1)\n%n = batch_norm(%j, %v, %v, %v, %v)\n%r = relu(%n)\n"
        "%p = max_pool(%r, kernel=[2, 1, 1])\n%line = reshape(%p, shape=[1, 4, 9])\n"
        "%t = conv_transpose(%line, %u, %v, stride=[2])\n"
        "%y = group_norm(%t, %v, %v, groups=2)\noutput(%y)"));
    cached = with_samples(
        with_random_weights("%x = placeholder : f32[b, 1, 4]\n%past = placeholder : f32[b, p, 4]\n"
                            "%next = concat(%past, %x, axis=1)\n%y = sum(%next, axes=[1])\n"
                            "output(\"y\" = %y, \"next\" = %next)"));
    recurrent = with_samples(with_random_weights(
        "%x = placeholder : f32[2, 1, 16]\n%w = get_attr : f32[240, 16] = range(-1, 1)\n"
        "%r = get_attr : f32[240, 80] = range(-0.1, 0.1)\n%all = gru(%x, %w, %r)\n"
        "%y = getitem(%all, index=0)\noutput(%y)"));
    noisy = with_samples(with_random_weights(
        "%x = placeholder : f32[n, 4]\n%w = get_attr : f32[4, 4] = range(-1, 1)\n"
        "%key = run_key()\n%noise = random(%key, shape=[n, 4], stream=1, normal=true)\n"
        "%sum = add(%x, %noise)\n%y = linear(%sum, %w)\noutput(\"y\" = %y)"));
    fxq_graph_set_squeezed_axes(noisy.graph, 0, 1);
    language_blocks = quantized_model(RECIPE(language, {"weight-bits", "4"}, {"repair", "false"}));
    recurrent_int8 = quantized_model(RECIPE(recurrent, {"dynamic", "true"}));
    cnn_int8 = quantized_model(RECIPE(cnn, {0}));
    encoder_int8 = quantized_model(RECIPE(encoder, {"dynamic", "true"}));
    rewritten_int8 = quantized_model(RECIPE(rewritten, {"repair", "false"}));
    lopsided_int8 = quantized_model(RECIPE(lopsided, {0}));
    lopsided_for_tensorrt = quantized_model(RECIPE(lopsided, {"target", "tensorrt"}));
}

void prepare_jobs(void) {
    static const char yaml[] = "percentile: 99.5\nsmooth: false\n";
    static const char rules[] = "invert: div(a, b) -> mul(a, pow(b, -1.0))\n";
    make_models();
    make_models_to_judge();
    for (const char *const *form = (const char *[]){"qdq", "lowered", NULL}; *form; form++)
        fxq_register_backend(ctx,
                             &(fxq_backend_def){sizeof(fxq_backend_def), *form, .form = *form,
                                                .layout = "channels-first", .activations = "s8"});
    fxq_tensor pixels = random_tensor((fxq_tensor){FXQ_U8, 3, {8, 8, 3}});
    fxq_tensor batch = random_tensor((fxq_tensor){FXQ_F32, 4, {50, 3, 64, 64}});
    ck_assert(mkdir("classes", 0700) == 0 && mkdir("classes/a", 0700) == 0 &&
              mkdir("classes/b", 0700) == 0);
    fxq_save_arrays(ctx, "classes/a/0.npy", NULL, &pixels, 1);
    fxq_save_arrays(ctx, "classes/b/0.npy", NULL, &pixels, 1);
    fxq_save_arrays(ctx, "batch.npy", NULL, &batch, 1);
    write_file("a.rules", rules, strlen(rules));
    fxq_export_onnx(encoder.graph, "float.onnx");
    fxq_export_onnx(cnn_int8.graph, "int8.onnx");
    fxq_export_onnx(staged.graph, "staged.onnx");
    fxq_export_onnx(language_blocks.graph, "blocks.onnx");
    fxq_save_text(noisy.graph, "noisy.fxir", FXQ_DUMP_WEIGHTS);
    fxq_save(cnn_int8.graph, "int8.fxq");
    fxq_save_text(lopsided_int8.graph, "int8.fxir", FXQ_DUMP_WEIGHTS);
    fxq_save_xml(lopsided_int8.graph, "int8.xml", FXQ_DUMP_WEIGHTS);
    fxq_tensor wide = random_tensor((fxq_tensor){FXQ_F64, 4, {2, 3, 4, 4}});
    fxq_save_arrays(ctx, "samples.npz", (const char *[]){"image"}, &wide, 1);
    write_png("image.png", (image){2, 1, PNG_COLOR_TYPE_RGB, 8, "\xff\x33\1\2\x66\xff"});
    write_flat_jpeg("image.jpg", (image){8, 8, JCS_RGB, 3, "\xff\x33\1"});
    write_file("settings.yaml", yaml, strlen(yaml));
    fxq_stats *stats = fxq_calibrate(lopsided.graph, &lopsided.samples, OPTIONS({"shard", "1/2"}));
    fxq_stats_save(stats, "second.stats");
    fxq_stats_free(stats);
    assert_ok();
}
