/* Seeds for the targets of data.h. */
#include "fuzz/data.h"
#include "fuzz/seeds.h"
#include "io/image_files.h"
#include "quant/stats/stats.h"
#include "support/models.h"

#include <fxq/config.h>
#include <fxq/io.h>
#include <zip.h>

static fxq_tensor small_array(int dtype) {
    return random_tensor((fxq_tensor){(fxq_dtype)dtype, dtype % 4, {3, 2, 5}});
}

static void replace_in_file(const char *path, const char *old, const char *new) {
    size_t size = 0;
    char *bytes = read_file(path, &size);
    char *at = memmem(bytes, size, old, strlen(old));
    for (size_t i = 0; at && new[i]; i++)
        at[i] = new[i];
    write_file(path, bytes, size);
}

/* Odd types are in Fortran order, and every third is big-endian. */
static const char *write_npy(int dtype) {
    const char *path = seed_name(".npy");
    fxq_tensor t = small_array(dtype);
    fxq_save_arrays(ctx, path, NULL, &t, 1);
    if (dtype % 2)
        replace_in_file(path, "False", "True ");
    if (dtype % 3 == 0)
        replace_in_file(path, "'<f", "'>f");
    return path;
}

void seed_npy(void) {
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        write_npy(dtype);
}

void seed_npz(void) {
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        fxq_tensor pair[] = {small_array(dtype), small_array((dtype + 4) % DTYPE_COUNT)};
        fxq_save_arrays(ctx, seed_name(".npz"), (const char *[]){"x", "y"}, pair, 1 + dtype % 2);
        const char *member = write_npy(dtype);
        zip_t *zip = zip_open(seed_name(".npz"), ZIP_CREATE, NULL);
        ck_assert(zip_file_add(zip, "x.npy", zip_source_file(zip, member, 0, -1), 0) == 0 &&
                  zip_close(zip) == 0 && remove(member) == 0);
    }
}

void seed_image(void) {
    static const int pngs[][2] = {{PNG_COLOR_TYPE_GRAY, 1},  {PNG_COLOR_TYPE_GRAY, 16},
                                  {PNG_COLOR_TYPE_GA, 8},    {PNG_COLOR_TYPE_RGB, 8},
                                  {PNG_COLOR_TYPE_RGBA, 16}, {PNG_COLOR_TYPE_PALETTE, 1}};
    static const int jpegs[][2] = {{JCS_GRAYSCALE, 1}, {JCS_RGB, 3}, {JCS_CMYK, 4}};
    const void *rows = random_tensor((fxq_tensor){FXQ_U8, 3, {5, 9, 8}}).data;
    for (int i = 0; i < 2 * (int)COUNT_OF(pngs); i++) {
        const int *png = pngs[i / 2];
        const int *jpeg = jpegs[i / 4];
        write_png(seed_name(".png"), (image){9, 5, png[0], png[1], rows, (uint8_t)(i % 9), i % 2});
        write_flat_jpeg(seed_name(".jpg"), (image){17 + i, 9, jpeg[0], jpeg[1], rows,
                                                   (uint8_t)(i % 9), i % 2, i / 2 % 2});
    }
}

static void write_texts(const char *const *texts, size_t count, const char *extension) {
    for (size_t i = 0; i < count; i++)
        write_file(seed_name(extension), texts[i], strlen(texts[i]));
}

void seed_yaml(void) {
    static const char *const texts[] = {
        "%YAML 1.1\n---\nmin_sqnr: |\n  25\nops: [a, 'b',]\n...\n",
        "{\"method\": \"a\\tb\", \"ops\": [\"\\u00e9\", null]}",
        "x-s: &a {min-sqnr: 1, ops: &b [a, b]}\n<<: *a\nmodels:\n  m:\n    <<: [*a]\n    ops: *b\n",
        "qconfig:\n  Layer_1: {reduce_range: yes, codes: [0, 127]}\n  ? \"head\"\n  : ~\n",
    };
    write_texts(texts, COUNT_OF(texts), ".yaml");
    const fxq_setting settings[] = {
        {"ops", "a: b", NULL, "default"}, {"qconfig", "none", "/fc"}, {"ops", ""}, {"method"}};
    fxq_config_save(ctx, seed_name(".yaml"), settings, COUNT_OF(settings));
}

void seed_target_files(void) {
    static const char *const names[] = {"cpu", "fbgemm", "onnxruntime", "16x8.yaml",
                                        "integer-npu.yaml"};
    static const char *const texts[] = {
        "base: integer-npu.yaml\nweights: {type: s4}\nbias: s64\nforbid: [float, erf]\n",
        "base: xnnpack\nbias: s32\nops: {tanh: {class: fixed, scale: 1/100}}\n"
        "settings: {exclude: [gelu], qconfig-op: {add: float}, smooth: no}\n",
    };
    write_texts(texts, COUNT_OF(texts), ".yaml");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        fxq_target_load(ctx, names[i]);
        char *yaml = fxq_target_text(ctx, names[i]);
        assert_ok();
        write_file(seed_name(".yaml"), yaml, strlen(yaml));
        fxq_text_free(ctx, yaml);
    }
}

/* A call with every argument, and every literal at its default. */
static void add_call(text *t, const fxq_op *op) {
    attrs_buffer attrs = {{0}};
    fields_set_defaults(op->fields, &attrs);
    text_format(t, "%s(", op->name);
    size_t start = t->length;
    for (int i = 0; i < op_param_count(op); i++)
        text_format(t, "%s%s", i ? ", " : "", i % 2 ? "y" : "x");
    EACH_FIELD(f, op->fields) {
        fxq_literal value = field_get(f, &attrs);
        text_format(t, "%s%s=", t->length > start ? ", " : "", f->name);
        literal_print(t, NULL, &value);
    }
    text_add(t, ")\n");
}

void seed_rules(void) {
    static const char *const texts[] = {
        "# activations\nsilu: mul(x, sigmoid(x)) -> silu(x) when free\n",
        "relu6: clamp(relu(x), min=-inf, max=6) -> clamp(x, min=0, max=6)\n",
        "norm: n@layer_norm(x, w?, y:const) -> add(layer_norm(x, w, none, ..n), y)\n",
        "half: add(x, 0.5) -> sub(x, -0.5)\nfloor: n@sub(x, y:scalar) -> clamp(x, min=$y)\n",
        "pair: dequantize(n@quantize(x, y, z), y, z) -> x\nsign: neg(x) -> mul(x, -1)\n",
        "top: getitem(n@topk(x), index=0) -> slice(x, axis=1, start=0, count=2)\n",
        "join: n@concat(x, y, axis=1) -> neg(reshape(pad(x, axis=1, after=2), shape=[-1, 5]))\n",
        "bias: n@conv(x, w, y:const) -> add(conv(x, w, ..n), reshape(y, shape=[2, 1, 1]))\n",
    };
    write_texts(texts, COUNT_OF(texts), ".rules");
    for (const fxq_op *const *op = all_ops; *op; op++) {
        text t = {.ctx = ctx};
        text_add(&t, "any: exp(n@sub(x, y)) ->? "); /* few ops give the type of the `exp` */
        add_call(&t, *op);
        write_file(seed_name(".rules"), t.chars, t.length);
        text_free(&t);
    }
}

void seed_statistics(void) {
    fxq_graph *g = keep(statistics_model(ctx));
    fxq_samples samples = random_samples(g, 20);
    for (size_t way = 0; way < STATISTICS_WAYS; way++) {
        fxq_quantize_options options = statistics_way(way);
        fxq_stats *stats = fxq_calibrate(g, &samples, &options);
        assert_ok();
        stats->shards.at[0].digest = way + way % 2 * STATISTICS_WAYS;
        fxq_stats_save(stats, seed_name(".stats"));
        fxq_stats_free(stats);
    }
}
