/* Reading the model and its data, as the options say. */
#include "state.h"

#include <sys/stat.h>

const option model_options[] = {
    {"shape", KEYED, "INPUT=SIZES", "fix an input's free sizes, as in x=1x3x?x?"},
    {0},
};

const option input_options[] = {
    {"input", SCALAR, "DATA", "inputs: an .npz, .npy, JPEG or PNG file, or a folder of them",
     .is_read = true},
    {0},
};

const option data_options[] = {
    {"samples", SCALAR, "N", "read only the first N samples; in run, bench and opt, calls",
     WHOLE(1, 2000000000)},
    {"image-size", SCALAR, "N|WxH", "default: the input's, or where that is free the image's"},
    {"fit", SCALAR, "HOW", "how an image gets that size", "crop", "crop, pad, stretch"},
    {"resize", SCALAR, "N", "resize the shorter side to N before the centre crop", WHOLE(1, 65536)},
    {"interpolation", SCALAR, "NAME", "for resizing", "bilinear", "bilinear, bicubic"},
    {"background", SCALAR, "NAME", "behind transparent pixels", "white", "white, black, none"},
    {"pixel-max", SCALAR, "X", "white, before --mean and --std (default 1; 255 for integers)",
     REAL(1e-9, 1e9)},
    {"mean", LIST, "A,B,C", "subtracted from each channel; one number serves all", REAL(-1e9, 1e9)},
    {"std", LIST, "A,B,C", "then divides each channel", REAL(1e-9, 1e9)},
    {"channel-order", SCALAR, "NAME", "of the input", "rgb", "rgb, bgr"},
    {"layout", SCALAR, "NAME", "of the input, if its shape does not tell", NULL, "nchw, nhwc"},
    {0},
};

/* Reads sizes as in "1x3x8" or "1,3,8", where "?" gives -1. Gives their number, or -1. */
static int parse_sizes(const char *text, fxq_dim *sizes, int most) {
    for (int count = 0; count < most; text++) {
        text += strspn(text, " ");
        size_t length = *text == '?' ? 1 : starts_with(text, "-1") ? 2 : strspn(text, "0123456789");
        if (length == 0 || length > 9)
            return -1;
        sizes[count++] = *text == '?' ? -1 : strtol(text, NULL, 10);
        text += length + strspn(text + length, " ");
        if (!*text || !strchr("xX,", *text))
            return *text ? -1 : count;
    }
    return -1;
}

static void read_image_size(job *j, fxq_data_options *options) {
    int count = 0;
    const fxq_setting *s = option_settings(j, "image-size", &count);
    fxq_dim sizes[2];
    /* With a comma, the order would be anyone's guess. */
    int sides = count && !strchr(s->value, ',') ? parse_sizes(s->value, sizes, 2) : -1;
    if (sides > 0 && sizes[0] > 0 && sizes[sides - 1] > 0) {
        options->width = (int)sizes[0];
        options->height = (int)sizes[sides - 1];
    } else if (count) {
        misuse(j, "%s: the image size must be N or WxH, as in 640x480, not '%s'", s->source,
               s->value);
    }
}

static void read_channels(job *j, const char *name, float values[3]) {
    int count = 0;
    const fxq_setting *s = option_settings(j, name, &count);
    if (count == 2 || count > 3)
        misuse(j, "%s: the %s must be one number or three, not %d", s->source, name, count);
    for (int c = 0; count && c < 3; c++)
        values[c] = strtof(s[c % count].value, NULL);
}

const fxq_input_shape *read_shapes(job *j, int *count) {
    const fxq_setting *s = option_settings(j, "shape", count);
    fxq_input_shape *shapes = allocate(j, (size_t)*count, sizeof *shapes);
    for (int i = 0; shapes && i < *count; i++) {
        shapes[i].name = s[i].key;
        shapes[i].rank = parse_sizes(s[i].value, shapes[i].shape, FXQ_MAX_RANK);
        if (shapes[i].rank < 0)
            misuse(j, "%s: a shape must be up to %d sizes, as in 1x3x?x?, not '%s'", s[i].source,
                   FXQ_MAX_RANK, s[i].value);
    }
    return shapes;
}

fxq_graph *read_graph(job *j, const char *path) {
    char start[256];
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rb") : NULL;
    size_t count = file ? fread(start, 1, sizeof start, file) : 0;
    if (file)
        fclose(file);
    int pinned = 0;
    const fxq_input_shape *shapes = read_shapes(j, &pinned);
    if (!fxq_is_xml(start, count))
        return fxq_import(j->ctx, path,
                          &(fxq_import_options){sizeof(fxq_import_options), pinned, shapes});
    if (pinned)
        fail(j, "%s: --shape cannot change an XML dump; dump it as .fxq first", path);
    return fxq_load_xml(j->ctx, path);
}

bool load_model(job *j) {
    j->model = read_graph(j, j->model_path);
    return j->model != NULL;
}

fxq_data_options data_options_of(job *j) {
    fxq_data_options options = {sizeof options,
                                FXQ_DATA_SAMPLES,
                                number_option(j, "samples"),
                                .fit = given(j, "fit"),
                                .shorter_side = number_option(j, "resize"),
                                .interpolation = given(j, "interpolation"),
                                .background = given(j, "background"),
                                .channel_order = given(j, "channel-order"),
                                .layout = given(j, "layout"),
                                .pixel_max = (float)real_option(j, "pixel-max")};
    read_image_size(j, &options);
    read_channels(j, "mean", options.mean);
    read_channels(j, "std", options.std);
    return options;
}

bool open_data(job *j, const char *path, fxq_data_use use) {
    fxq_data_options options = data_options_of(j);
    options.use = use;
    options.state = state_options_of(j);
    j->data = fxq_data_open(j->model, path, &options);
    if (j->data)
        note(j, LOG_INFO, "%s: %lld to read", path, (long long)j->data->count);
    return j->data != NULL;
}

const fxq_tensor *first_inputs(job *j, const char *path, fxq_data_use use) {
    if (path)
        return open_data(j, path, use) ? j->data->read(j->data->user, 0) : NULL;
    fxq_tensor *types = allocate(j, (size_t)fxq_graph_input_count(j->model), sizeof *types);
    if (types)
        fxq_graph_small_inputs(j->model, types);
    blame_file(j, types != NULL, j->model_path);
    return ok(j) ? types : NULL;
}

const fxq_tensor *inputs_to_count(job *j, const char *path) {
    const fxq_tensor *inputs = first_inputs(j, path, FXQ_DATA_SAMPLES);
    if (!inputs && !path) {
        fxq_error_clear(j->ctx);
        note(j, LOG_WARNING,
             "multiply-adds are not counted: no small sizes suit the model's "
             "free dimensions, and no data was given");
    }
    return inputs;
}
