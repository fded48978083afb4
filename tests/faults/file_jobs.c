/* Jobs that read or write a file. */
#include "faults/job_parts.h"

#include <fxq/config.h>
#include <fxq/data.h>
#include <fxq/dump.h>
#include <fxq/io.h>

static void import(const void *path) {
    note_graph(fxq_import(ctx, path, NULL));
}

static void load_xml(const void *path) {
    note_graph(fxq_load_xml(ctx, path));
}

static void save(const void *path) {
    const fxq_graph *g = cnn_int8.graph;
    if (has_extension(path, ".fxq"))
        fxq_save(g, path);
    else if (has_extension(path, ".fxir"))
        fxq_save_text(g, path, 0);
    else if (has_extension(path, ".xml"))
        fxq_save_xml(g, path, FXQ_DUMP_WEIGHTS);
    else
        fxq_save_drawing(g, path, NULL);
    note_file(path);
}

static void export(const void *detail) {
    fxq_export_onnx(((const model *)detail)->graph, "out.onnx");
    note_file("out.onnx");
}

static void export_implicit(const void *detail) {
    fxq_export_implicit(((const model *)detail)->graph, "out");
    note_file("out/ranges.json");
    note_file("out/calibration.cache");
}

static void export_unpaired(const void *target) {
    fxq_graph *g =
        quantized(&(recipe){&lopsided, {{"target", target}, {"weight", "minmax(paired=false)"}}});
    fxq_export_onnx(g, "out.onnx");
    fxq_graph_free(g);
    g = fxq_import(ctx, "out.onnx", NULL);
    fxq_run_passes(g, "saturate-pairs", NULL);
    note_text(failed(ctx) ? NULL : fxq_graph_text(g, FXQ_DUMP_WEIGHTS));
    fxq_graph_free(g);
}

static void emit(const void *detail) {
    const model *m = detail;
    const fxq_tensor *x = first_sample(m);
    fxq_input_shape shapes[4];
    const int count = fxq_graph_input_count(m->graph);
    for (int i = 0; i < count; i++) {
        shapes[i] = (fxq_input_shape){fxq_node_target(fxq_graph_input(m->graph, i)), x[i].rank};
        memcpy(shapes[i].shape, x[i].shape, sizeof x[i].shape);
    }
    fxq_emit_summary summary = {sizeof summary};
    fxq_emit_c(m->graph, "out.c",
               &(fxq_emit_options){sizeof(fxq_emit_options), .shape_count = count, shapes},
               &summary);
    note(&summary.constant_bytes, sizeof summary.constant_bytes);
}

static void describe(const void *detail) {
    (void)detail;
    note_text(fxq_summary_text(cnn_int8.graph, NULL));
    note_text(fxq_diff_text(cnn.graph, cnn_int8.graph));
}

static void read_samples(const void *path) {
    fxq_samples *data = fxq_data_open(cnn.graph, path, NULL);
    note_tensor(data ? data->read(data->user, 0) : NULL);
    fxq_graph *g = failed(ctx) ? NULL : fxq_graph_clone(cnn.graph);
    fxq_set_input_type(g, FXQ_U8, data, NULL);
    note_text(failed(ctx) ? NULL : fxq_graph_text(g, FXQ_DUMP_WEIGHTS));
    fxq_graph_free(g);
    fxq_data_free(data);
}

static void read_image(const void *path) {
    fxq_samples *data = fxq_data_open(
        cnn.graph, path, &(fxq_data_options){sizeof(fxq_data_options), .width = 3, .height = 3});
    note_tensor(data ? data->read(data->user, 0) : NULL);
    fxq_data_free(data);
}

static void read_class_folders(const void *path) {
    fxq_samples *data = fxq_data_open(cnn.graph, path,
                                      &(fxq_data_options){sizeof(fxq_data_options), .limit = 2,
                                                          .pixel_max = 1, .layout = "nchw"});
    note_tensor(data ? data->read(data->user, 1) : NULL);
    fxq_data_free(data);
}

static void read_bounded_calls(const void *path) {
    fxq_samples *data = fxq_data_open(
        cnn.graph, path, &(fxq_data_options){sizeof(fxq_data_options), FXQ_DATA_BOUNDED_CALLS});
    note_tensor(data ? data->read(data->user, 1) : NULL);
    fxq_data_free(data);
}

static void read_settings(const void *path) {
    fxq_config *config = fxq_config_load(ctx, path, (const char *[]){"percentile", "smooth", NULL});
    fxq_quantize_options options = {sizeof options};
    if (config) {
        options.settings = fxq_config_settings(config, NULL, &options.setting_count);
        fxq_quantize_check(ctx, &options);
        note_text(fxq_config_text(ctx, options.settings, options.setting_count));
    }
    fxq_config_free(config);
}

static void save_samples(const void *path) {
    fxq_save_arrays(ctx, path, (const char *[]){"image"}, first_sample(&cnn), 1);
    note_file(path);
}

static void save_settings(const void *path) {
    fxq_config_save(ctx, path, (fxq_setting[]){{"percentile", "99.5"}, {"op", "a", "b"}}, 2);
    note_file(path);
}

static void draw_blocks_of_a_custom_op(const void *path) {
    text source = {.ctx = ctx};
    text_add(&source, "fxir 1\n%v0 = placeholder : f32[n]\n");
    for (int i = 1; i <= 52; i++)
        text_format(&source,
                    "%%v%d = acme.step(%%v%d, %%v0, mode=up) : f32[n] in \"layer.%d.mlp\"\n", i,
                    i - 1, i / 13);
    text_add(&source, "output(%v52)");
    /* The stand-in for the op lasts as long as its context, so this job has one of its own. */
    fxq_context *own = failed(ctx) ? NULL : fxq_context_new(&ctx->options);
    if (own)
        own->testing = ctx->testing;
    fxq_graph *g = own ? fxq_parse(own, text_string(&source)) : NULL;
    if (fxq_save_drawing(g, path, NULL) != FXQ_OK)
        fxq_error_set(ctx, own ? own->status : FXQ_ERROR_MEMORY,
                      own ? own->message : "out of memory");
    note_file(path);
    fxq_graph_free(g);
    fxq_context_free(own);
    text_free(&source);
}

#define PT2(name) FXQ_SOURCE_ROOT "/tests/pt2/data/" name ".pt2"

const job file_jobs[] = {
    {"load float ONNX", import, "float.onnx", "loading"},
    {"load quantized ONNX", import, "int8.onnx", "loading"},
    {"load ONNX with a branch", import, "staged.onnx", "loading"},
    {"load .pt2", import, PT2("encoder"), "loading"},
    {"load quantized .pt2", import, PT2("quantized"), "loading"},
    {"load torchao's .pt2", import, PT2("torchao_small"), "loading"},
    {"load .fxq", import, "int8.fxq", "checking"},
    {"load text", import, "int8.fxir", "loading"},
    {"load XML", load_xml, "int8.xml", "loading"},
    {"read samples", read_samples, "samples.npz", "opening"},
    {"read class folders", read_class_folders, "classes", "opening"},
    {"read a batch in parts", read_bounded_calls, "batch.npy", "opening"},
    {"read a PNG", read_image, "image.png", "opening"},
    {"read a JPEG", read_image, "image.jpg"},
    {"read settings", read_settings, "settings.yaml"},
    {"save .fxq", save, "out.fxq"},
    {"save text", save, "out.fxir", "writing"},
    {"save XML", save, "out.xml", "writing"},
    {"save DOT", save, "out.dot"},
    {"draw blocks of a custom op", draw_blocks_of_a_custom_op, "out.dot"},
    {"save arrays", save_samples, "out.npz"},
    {"save settings", save_settings, "out.yaml"},
    {"summarise and diff", describe},
    {"export", export, &cnn_int8},
    {"export a branch", export, &staged},
    {"export a loop", export, &looped},
    {"export weights as u8", export_unpaired, "onnxruntime"},
    {"imitate saturation", export_unpaired, "xnnpack"},
    {"export ranges", export_implicit, &lopsided_for_tensorrt},
    {"emit a loop", emit, &looped, "emitting"},
    {"load ONNX with block weights", import, "blocks.onnx", "loading"},
    {"load a squeezed output", import, "noisy.fxir", "loading"},
    {"export block weights", export, &language_blocks},
    {"export noise and a squeezed output", export, &noisy},
    {"emit int8 layers", emit, &lopsided_int8, "emitting"},
    {0},
};
