/* Quantizes a Fashion-MNIST classifier, then compares float and int8 on the test images.
 *
 *     fashion-demo MODEL.onnx DATASET_FOLDER OUT_FOLDER
 *
 * Calibration uses training images only, and they are saved for trying the fxq command on. Exits
 * with 1 if int8 loses more than 0.3 points. */
#include <fxq/dump.h>
#include <fxq/fxq.h>
#include <fxq/io.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <zlib.h>

enum { SIDE = 28, PIXELS = SIDE * SIDE, CLASSES = 10, PATH_BYTES = 4096 };
enum { CALIBRATION_IMAGES = 512, TEST_IMAGES = 10000, MOST_ANSWERS_LOST = 30 };
enum { IMAGES_HEADER = 16, LABELS_HEADER = 8 };

typedef struct images {
    uint8_t pixels[TEST_IMAGES][PIXELS];
    uint8_t labels[TEST_IMAGES];
    float scaled[PIXELS];
    fxq_tensor input;
} images;

typedef struct score {
    int right;
    double median_ms;
} score;

static void read_idx(fxq_context *ctx, const char *folder, const char *name, long header, void *to,
                     int bytes) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s-ubyte.gz", folder, name);
    gzFile file = gzopen(path, "rb");
    if (!file || gzseek(file, header, SEEK_SET) != header ||
        gzread(file, to, (unsigned)bytes) != bytes) {
        char message[2 * PATH_BYTES];
        snprintf(message, sizeof message, "%s: cannot read %d bytes of Fashion-MNIST", path, bytes);
        fxq_error_set(ctx, FXQ_ERROR_IO, message);
    }
    if (file)
        gzclose(file);
}

static const fxq_tensor *image_at(void *user, int64_t index) {
    images *set = user;
    for (int i = 0; i < PIXELS; i++)
        set->scaled[i] = (float)set->pixels[index][i] / 255;
    set->input = (fxq_tensor){FXQ_F32, 4, {1, 1, SIDE, SIDE}, set->scaled};
    return &set->input;
}

static void save_samples(fxq_context *ctx, images *set, const char *path) {
    static float scaled[CALIBRATION_IMAGES][PIXELS];
    for (int i = 0; i < CALIBRATION_IMAGES; i++)
        memcpy(scaled[i], image_at(set, i)->data, sizeof scaled[i]);
    fxq_tensor all = {FXQ_F32, 4, {CALIBRATION_IMAGES, 1, SIDE, SIDE}, scaled};
    fxq_save_arrays(ctx, path, (const char *[]){"image"}, &all, 1);
}

static double now_ms(void) {
    struct timespec t;
    timespec_get(&t, TIME_UTC);
    return (double)t.tv_sec * 1e3 + (double)t.tv_nsec / 1e6;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static score evaluate(fxq_context *ctx, const char *model_path, images *set) {
    static double times[TEST_IMAGES];
    fxq_graph *graph = fxq_import(ctx, model_path, NULL);
    fxq_program *program = fxq_compile(graph, NULL);
    fxq_session *session = fxq_session_new(
        ctx, program, &(fxq_session_options){sizeof(fxq_session_options), .threads = 1});
    score result = {0};
    for (int i = 0; i < TEST_IMAGES; i++) {
        const fxq_tensor *input = image_at(set, i);
        double start = now_ms();
        const fxq_tensor *output = fxq_run(session, input, 1);
        times[i] = now_ms() - start;
        if (!output)
            break;
        const float *logits = output->data;
        int best = 0;
        for (int k = 1; k < CLASSES; k++)
            best = logits[k] > logits[best] ? k : best;
        result.right += best == set->labels[i];
    }
    qsort(times, TEST_IMAGES, sizeof *times, ascending);
    result.median_ms = times[TEST_IMAGES / 2];
    fxq_session_free(session);
    fxq_program_free(program);
    fxq_graph_free(graph);
    return result;
}

static void print_row(const char *label, const char *path, score s) {
    struct stat file = {0};
    stat(path, &file);
    printf("%-6s %7.2f%% %6.0f kB %7.3f ms\n", label, 100.0 * s.right / TEST_IMAGES,
           (double)file.st_size / 1000, s.median_ms);
}

int main(int argc, char **argv) {
    static images set;
    if (argc != 4) {
        fputs("usage: fashion-demo MODEL.onnx DATASET_FOLDER OUT_FOLDER\n", stderr);
        return 2;
    }
    char int8_path[PATH_BYTES];
    char svg_path[PATH_BYTES];
    char samples_path[PATH_BYTES];
    snprintf(int8_path, sizeof int8_path, "%s/fashion-int8.fxq", argv[3]);
    snprintf(svg_path, sizeof svg_path, "%s/fashion-int8.svg", argv[3]);
    snprintf(samples_path, sizeof samples_path, "%s/fashion-samples.npz", argv[3]);

    fxq_context *ctx = fxq_context_new(NULL);
    fxq_graph *model = fxq_import(ctx, argv[1], NULL);
    read_idx(ctx, argv[2], "train-images-idx3", IMAGES_HEADER, set.pixels,
             CALIBRATION_IMAGES * PIXELS);
    fxq_samples samples = {
        .size = sizeof samples, .count = CALIBRATION_IMAGES, .user = &set, .read = image_at};
    fxq_graph *quantized = fxq_quantize(model, &samples, NULL);
    fxq_save(quantized, int8_path);
    fxq_save_drawing(quantized, svg_path,
                     &(fxq_drawing_options){sizeof(fxq_drawing_options), .compact = true});
    save_samples(ctx, &set, samples_path);

    read_idx(ctx, argv[2], "t10k-images-idx3", IMAGES_HEADER, set.pixels, TEST_IMAGES * PIXELS);
    read_idx(ctx, argv[2], "t10k-labels-idx1", LABELS_HEADER, set.labels, TEST_IMAGES);
    score before = evaluate(ctx, argv[1], &set);
    score after = evaluate(ctx, int8_path, &set);

    if (fxq_error_status(ctx) == FXQ_OK) {
        printf("Fashion-MNIST, %d test images, one at a time on one thread\n\n", TEST_IMAGES);
        printf("%-6s %8s %9s %10s\n", "", "accuracy", "size", "latency");
        print_row("float", argv[1], before);
        print_row("int8", int8_path, after);
        printf("\nmodel:   %s\ndrawing: %s\nsamples: %s\n", int8_path, svg_path, samples_path);
    }
    if (before.right - after.right > MOST_ANSWERS_LOST)
        fxq_error_set(ctx, FXQ_ERROR_INVALID, "int8 lost more than 0.3 points of accuracy");
    bool failed = fxq_error_status(ctx) != FXQ_OK;
    if (failed)
        fprintf(stderr, "fashion-demo: %s\n", fxq_error_message(ctx));
    fxq_graph_free(quantized);
    fxq_graph_free(model);
    fxq_context_free(ctx);
    return failed;
}
