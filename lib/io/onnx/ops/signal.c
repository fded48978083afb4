/* Fourier transforms, and the windows and filters that go with them. */
#include "io/onnx/ops/tables.h"

static fxq_node *dft(importer *im) {
    fxq_node *x = input(im, 0);
    bool inverse = int_attribute(im, "inverse", 0);
    bool onesided = int_attribute(im, "onesided", 0);
    fxq_dim given = optional_input(im, 2) ? size_input(im, 2)
                                          : int_attribute(im, "axis", im->opset < 20 ? 1 : -2);
    int axis = axis_of(im, given, type_at(x)->rank);
    fxq_dim length = type_at(x)->shape[axis];
    if (optional_input(im, 1))
        length = size_input(im, 1);
    else if (inverse && onesided)
        length = DIM(im, MUL, DIM(im, SUB, length, 1), 2);
    return COMPOSE(im, dft, x, axis, length, inverse, onesided);
}

/* PyTorch gives a real signal no axis for the parts of a number. */
static fxq_node *stft(importer *im) {
    fxq_node *x = input(im, 0);
    x = type_at(x)->rank == 2 ? COMPOSE(im, unsqueeze, x, 2) : ranked_input(im, 0, 3);
    fxq_dim step = size_input(im, 1);
    fxq_node *window = ranked_input(im, 2, 1);
    fxq_dim length = optional_input(im, 3) ? size_input(im, 3)
                     : window              ? type_at(window)->shape[0]
                                           : type_at(x)->shape[1];
    fxq_node *frames = COMPOSE(im, frames, x, 1, length, step);
    frames = window ? EMIT(im, "mul", frames, emit_reshape(im, window, LIST(length, 1))) : frames;
    return COMPOSE(im, dft, frames, 2, length, false, int_attribute(im, "onesided", 1));
}

static fxq_node *as_output_type(importer *im, fxq_node *x) {
    im->half = FXQ_F32;
    return emit_cast(im, x, onnx_dtype(im, int_attribute(im, "output_datatype", 1)));
}

static fxq_node *cosine_window(importer *im, const double weights[3]) {
    fxq_dim size = size_input(im, 0);
    fxq_dim period = DIM(im, SUB, size, !int_attribute(im, "periodic", 1));
    return as_output_type(im, COMPOSE(im, cosine_window, size, period, weights));
}

static fxq_node *hann_window(importer *im) {
    return cosine_window(im, (double[3]){0.5, -0.5});
}

static fxq_node *hamming_window(importer *im) {
    bool old = im->opset < 29;
    return cosine_window(im, (double[3]){float_attribute(im, "alpha", old ? 25.0F / 46 : 0.54F),
                                         -float_attribute(im, "beta", old ? 21.0F / 46 : 0.46F)});
}

static fxq_node *blackman_window(importer *im) {
    return cosine_window(im, (double[3]){0.42, -0.5, 0.08});
}

enum { MEL_BINS, DFT_LENGTH, SAMPLE_RATE, LOWEST_HERTZ, HIGHEST_HERTZ, MEL_KNEE_HERTZ = 700 };

static fxq_node *real_input(importer *im, int index) {
    return emit_cast(im, scalar_input(im, index), FXQ_F64);
}

/* The mel scale, but for a factor that cancels. */
static fxq_node *mel_input(importer *im, int index) {
    return EMIT(im, "log1p", COMPOSE(im, with, "div", real_input(im, index), MEL_KNEE_HERTZ));
}

/* The bins of the spectrum at which the triangles start, peak and end. */
static fxq_node *mel_corners(importer *im, fxq_dim count) {
    fxq_node *low = mel_input(im, LOWEST_HERTZ);
    fxq_node *step = EMIT(im, "sub", mel_input(im, HIGHEST_HERTZ), low);
    step = EMIT(im, "div", step, COMPOSE(im, size, count, FXQ_F64));
    fxq_node *mels = EMIT(im, "mul", emit_cast(im, COMPOSE(im, iota, count, 0), FXQ_F64), step);
    fxq_node *hertz =
        COMPOSE(im, with, "mul", EMIT(im, "expm1", EMIT(im, "add", mels, low)), MEL_KNEE_HERTZ);
    fxq_node *bins =
        EMIT(im, "mul", hertz, COMPOSE(im, with, "add", real_input(im, DFT_LENGTH), 1));
    return EMIT(im, "floor", EMIT(im, "div", bins, real_input(im, SAMPLE_RATE)));
}

static fxq_node *mel_weights(importer *im) {
    fxq_dim count = size_input(im, MEL_BINS);
    fxq_node *corners = mel_corners(im, DIM(im, ADD, count, 2));
    fxq_dim rows = DIM(im, ADD, DIM(im, FLOOR_DIV, size_input(im, DFT_LENGTH), 2), 1);
    fxq_node *bins = emit_cast(im, COMPOSE(im, iota, rows, 1), FXQ_F64);
    fxq_node *peaks = COMPOSE(im, slice, corners, 0, 1, count, 1);
    fxq_node *past_peak = EMIT(im, "sub", bins, peaks);
    fxq_node *starts = COMPOSE(im, slice, corners, 0, 0, count, 1);
    fxq_node *ends = COMPOSE(im, slice, corners, 0, 2, count, 1);
    fxq_node *feet = EMIT(im, "where", COMPOSE(im, with, "less", past_peak, 0), starts, ends);
    /* A side with no width falls to zero at the next bin. */
    fxq_node *width =
        COMPOSE(im, with, "maximum", EMIT(im, "abs", EMIT(im, "sub", feet, peaks)), 1);
    fxq_node *height = EMIT(im, "div", EMIT(im, "sub", width, EMIT(im, "abs", past_peak)), width);
    return as_output_type(im, EMIT(im, "relu", height));
}

static bool is_part_of_spectrum(const fxq_node *n) {
    while (fxq_node_is_call(n, "gather") || fxq_node_is_call(n, "slice") ||
           fxq_node_is_call(n, "transpose") || fxq_node_is_call(n, "reshape"))
        n = fxq_node_arg(n, 0);
    return fxq_node_is_call(n, "dft");
}

/* PyTorch exports a spectrum's angle as atan(imaginary / real), which is NaN for an empty bin.
 * Runtimes that transform in float seldom have one, for their rounding noise, but fxq's transform
 * cancels exactly. So such a bin gets the angle 0, as it does in PyTorch. */
static fxq_node *arctangent(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_node *imaginary = fxq_node_is_call(x, "div") ? fxq_node_arg(x, 0) : NULL;
    fxq_node *real = imaginary ? fxq_node_arg(x, 1) : NULL;
    if (!real || !is_part_of_spectrum(real) || !is_part_of_spectrum(imaginary))
        return EMIT(im, "atan", x);
    fxq_node *is_empty = COMPOSE(im, with, "equal", real, 0);
    is_empty = EMIT(im, "and", is_empty, COMPOSE(im, with, "equal", imaginary, 0));
    return COMPOSE(im, fill, is_empty, 0, EMIT(im, "atan", x));
}

/* Whether it is arctangent() of a spectrum, plus a constant. */
static bool is_turned_angle(const fxq_node *n) {
    const fxq_node *angle = fxq_node_is_call(n, "add") ? fxq_node_arg(n, 0) : NULL;
    return fxq_node_is_call(angle, "where") && fxq_node_is_call(fxq_node_arg(angle, 2), "atan") &&
           type_at(fxq_node_arg(n, 1))->data;
}

/* That export then adds pi if the imaginary part is over 0, and else subtracts it. In the first and
 * last bins that part is exactly 0, where PyTorch adds, and rounding noise goes either way. */
static fxq_node *where(importer *im) {
    fxq_node *condition = input(im, 0);
    fxq_node *x = input(im, 1);
    if (fxq_node_is_call(condition, "less") && is_turned_angle(x) &&
        is_part_of_spectrum(fxq_node_arg(condition, 1)))
        condition = EMIT(im, "less_equal", fxq_node_arg(condition, 0), fxq_node_arg(condition, 1));
    return EMIT(im, "where", condition, x, input(im, 2));
}

const onnx_op onnx_signal_ops[] = {
    {"Atan", arctangent},
    {"BlackmanWindow", blackman_window},
    {"DFT", dft},
    {"HammingWindow", hamming_window},
    {"HannWindow", hann_window},
    {"MelWeightMatrix", mel_weights},
    {"STFT", stft},
    {"Where", where},
    {0},
};
