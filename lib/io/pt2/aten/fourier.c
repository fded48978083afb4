/* torch.fft, the short-time transforms, and their windows. */
#include "io/pt2/aten/ops.h"

/* PyTorch's numbering. The result is divided by the length to half this power. */
typedef enum scaling { UNSCALED, BY_ROOT, BY_LENGTH } scaling;

typedef struct transform {
    sizes axes, lengths;
    bool inverse;
    bool gives_half, takes_half; /* of the spectrum, along the last of the axes */
    scaling scaling;
} transform;

/* A real signal's spectrum is real at 0 and at half the length. Rounding would leave an imaginary
 * part of either sign there, and so flip an angle between pi and -pi. */
static fxq_node *with_real_ends(aten *a, fxq_node *im, int axis, fxq_dim length) {
    fxq_node *bins = COMPOSE(a, iota, type_at(im)->shape[axis], type_at(im)->rank - 1 - axis);
    fxq_node *rest =
        EMIT(a, "mod", COMPOSE(a, with, "mul", bins, 2), COMPOSE(a, size, length, FXQ_S64));
    return COMPOSE(a, fill, COMPOSE(a, with, "equal", rest, 0), 0, im);
}

/* The op's inverse divides by the length already. */
static fxq_node *rescaled(aten *a, fxq_node *x, const transform *t, bool was_divided) {
    double power = was_divided - t->scaling / 2.0;
    if (power == 0)
        return x;
    fxq_node *length = COMPOSE(a, size, product_of(a, t->lengths.at, t->lengths.count), FXQ_F64);
    length = t->scaling == BY_ROOT ? EMIT(a, "sqrt", length) : length;
    return EMIT(a, power > 0 ? "mul" : "div", x, emit_cast(a, length, type_at(x)->dtype));
}

/* The op takes reals only forwards and gives them only backwards. The other direction is the same
 * with a conjugate spectrum. */
static complex_parts transformed(aten *a, complex_parts z, const transform *t) {
    int last = t->axes.count - 1;
    if (failed(a->ctx) || last < 0)
        return z;
    bool is_real = !z.im;
    bool inverse = t->takes_half || (t->inverse && !t->gives_half);
    fxq_node *x = join_parts(a, t->takes_half && !t->inverse ? conjugate(a, z) : z);
    for (int step = 0; step <= last; step++) {
        int i = t->takes_half ? step : last - step;
        x = COMPOSE(a, dft, x, (int)t->axes.at[i], t->lengths.at[i], inverse,
                    i == last && (t->gives_half || t->takes_half));
    }
    x = rescaled(a, x, t, inverse);
    if (t->takes_half)
        return (complex_parts){emit_squeeze(a, x, 1U << type_at(x)->rank >> 1)};
    z = split_pairs(a, x);
    z = t->gives_half && t->inverse ? conjugate(a, z) : z;
    if (is_real && last == 0 && !failed(a->ctx))
        z.im = with_real_ends(a, z.im, (int)t->axes.at[0], t->lengths.at[0]);
    return z;
}

/* The result's sizes are the lengths, except where it is half a spectrum. */
static fxq_node *give_transform(aten *a, complex_parts z, transform t, sizes given) {
    const fxq_tensor *x = type_at(z.re);
    t.takes_half = !current_result(a)->is_complex;
    t.lengths.count = t.axes.count;
    for (int i = 0; i < t.axes.count; i++) {
        int axis = axis_of(a, t.axes.at[i], x->rank);
        t.axes.at[i] = axis;
        t.lengths.at[i] = !t.gives_half || i + 1 < t.axes.count  ? result_size(a, axis)
                          : i < given.count && given.at[i] != -1 ? given.at[i]
                                                                 : x->shape[axis];
    }
    return give_parts(a, transformed(a, z, &t));
}

/* The name is fft_[i][r|h]fft[2|n]: `i` for the inverse, and `r` or `h` if one side is real. */
static fxq_node *named_transform(aten *a) {
    const char *name = strstr(a->frame->call->target, "fft_") + strlen("fft_");
    const char *kind = name + (*name == 'i');
    char extent = strstr(kind, "fft")[strlen("fft")];
    complex_parts z = parts_of(a, positional(a, 0), result_dtype(a));
    sizes given = sizes_of(a, named(a, is_given(named(a, "n")) ? "n" : "s"));
    transform t = {sizes_of(a, named(a, "dim")), .inverse = *name == 'i',
                   .gives_half = *kind != 'f' && current_result(a)->is_complex};
    int all = given.count ? given.count : type_at(z.re)->rank;
    int count = is_given(named(a, "dim")) ? 0 : extent == 'n' ? all : extent == '2' ? 2 : 1;
    for (int axis = -count; axis < 0; axis++)
        t.axes.at[t.axes.count++] = axis;
    const char *norm = text_argument(a, "norm", "backward");
    t.scaling = strcmp(norm, "ortho") == 0                     ? BY_ROOT
                : (strcmp(norm, "backward") == 0) == t.inverse ? BY_LENGTH
                                                               : UNSCALED;
    return give_transform(a, z, t, given);
}

/* What decomposition makes of the others. */
static fxq_node *primitive_transform(aten *a) {
    complex_parts z = parts_of(a, positional(a, 0), result_dtype(a));
    int64_t normalization = int_argument(a, "normalization", UNSCALED);
    if (normalization < UNSCALED || normalization > BY_LENGTH)
        return INVALID(a, "expected `normalization` to be 0, 1 or 2");
    transform t = {sizes_of(a, named(a, "dim")), .scaling = (scaling)normalization};
    t.inverse = !int_argument(a, "forward", current_result(a)->is_complex);
    t.gives_half = int_argument(a, "onesided", false);
    return give_transform(a, z, t, (sizes){0});
}

typedef struct framing {
    fxq_dim length, hop;
    fxq_node *window; /* of that length */
} framing;

static framing read_framing(aten *a) {
    framing f = {size_of(a, positional(a, 1), 1)};
    f.hop = size_of(a, named(a, "hop_length"), DIM(a, FLOOR_DIV, f.length, 4));
    fxq_dim width = size_of(a, named(a, "win_length"), f.length);
    if (fxq_dim_is_constant(f.hop) && f.hop < 1)
        error_set(a->ctx, FXQ_ERROR_INVALID, "expected a positive `hop_length`");
    fxq_node *window =
        COMPOSE(a, expand, evaluate_formula(a, "window=1", result_dtype(a)), &width, 1);
    fxq_dim spare = DIM(a, SUB, f.length, width);
    fxq_dim before = DIM(a, FLOOR_DIV, spare, 2);
    f.window = COMPOSE(a, pad, window, 0, before, DIM(a, SUB, spare, before), "constant", 0);
    return f;
}

/* Along the last axis of [..., frames, samples]. */
static transform frame_transform(aten *a, const framing *f, int axis, bool inverse) {
    scaling plain = inverse ? BY_LENGTH : UNSCALED;
    return (transform){{1, {axis}},
                       {1, {f->length}},
                       inverse,
                       .scaling = int_argument(a, "normalized", false) ? BY_ROOT : plain};
}

static complex_parts last_two_swapped(aten *a, complex_parts z) {
    int last = type_at(z.re)->rank - 1;
    if (last < 1)
        return (complex_parts){INVALID(a, "expected axes for the frequencies and the frames")};
    fxq_node *re = COMPOSE(a, swap, z.re, last - 1, last);
    return (complex_parts){re, z.im ? COMPOSE(a, swap, z.im, last - 1, last) : NULL};
}

/* torch.stft() has padded the signal already. */
static fxq_node *stft(aten *a) {
    complex_parts z = parts_of(a, positional(a, 0), result_dtype(a));
    framing f = read_framing(a);
    if (int_argument(a, "align_to_window", false))
        return UNSUPPORTED(a, "`align_to_window` is not supported");
    int axis = axis_of(a, -1, type_at(z.re)->rank);
    transform t = frame_transform(a, &f, axis + 1, false);
    t.gives_half = int_argument(a, "onesided", !z.im);
    z.re = EMIT(a, "mul", COMPOSE(a, frames, z.re, axis, f.length, f.hop), f.window);
    z.im = z.im ? EMIT(a, "mul", COMPOSE(a, frames, z.im, axis, f.length, f.hop), f.window) : NULL;
    z = last_two_swapped(a, transformed(a, z, &t));
    return current_result(a)->is_complex ? give_parts(a, z) : join_parts(a, z);
}

/* From [..., frames, samples] to the sum of the frames, each at its place in the signal. */
static fxq_node *overlapped(aten *a, fxq_node *frames, int axis, const framing *f) {
    fxq_tensor signal = *type_at(frames);
    fxq_dim count = signal.shape[axis];
    signal.rank = axis + 1;
    signal.shape[axis] = DIM(a, ADD, f->length, DIM(a, MUL, f->hop, DIM(a, SUB, count, 1)));
    fxq_node *places = emit_merge_from(a, COMPOSE(a, taps, count, f->hop, 0, f->length, 1, 0), 0);
    return put_along(a, expanded_like(a, emit_scalar(a, signal.dtype, 0), &signal), axis, places,
                     emit_merge_from(a, frames, axis), "add");
}

/* istft divides by the sum of the squared windows, so PyTorch refuses a sum near zero. */
static void check_no_gap(aten *a, fxq_node *envelope) {
    emit(a, "check", ARGS(EMIT(a, "not", COMPOSE(a, with, "less", envelope, 1e-11))),
         WITH(word_literal("message", "the windows of istft leave a gap")));
}

static fxq_node *istft(aten *a) {
    if (current_result(a)->is_complex)
        return UNSUPPORTED(a, "`return_complex` is not supported");
    complex_parts z = last_two_swapped(a, parts_of(a, positional(a, 0), result_dtype(a)));
    framing f = read_framing(a);
    int axis = axis_of(a, -2, type_at(z.re)->rank);
    transform t = frame_transform(a, &f, axis + 1, true);
    t.takes_half = true;
    fxq_node *frames = EMIT(a, "mul", transformed(a, z, &t).re, f.window);
    fxq_node *weights = COMPOSE(a, expand, EMIT(a, "mul", f.window, f.window),
                                LIST(type_at(frames)->shape[axis], f.length));
    fxq_node *sum = overlapped(a, frames, axis, &f);
    fxq_node *envelope = overlapped(a, weights, 0, &f);
    fxq_node *signal = EMIT(a, "div", sum, envelope);
    fxq_dim start = int_argument(a, "center", true) ? DIM(a, FLOOR_DIV, f.length, 2) : 0;
    fxq_dim rest = DIM(a, SUB, type_at(signal)->shape[axis], start);
    check_no_gap(a, part_of(a, envelope, 0, start, DIM(a, MIN, rest, result_size(a, axis)), 1));
    signal = part_of(a, signal, axis, start, rest, 1);
    return COMPOSE(a, pad, signal, axis, 0, DIM(a, SUB, result_size(a, axis), rest), "constant", 0);
}

static fxq_node *cosine_window(aten *a, const double weights[3]) {
    fxq_dim size = result_size(a, 0);
    fxq_dim period = DIM(a, SUB, size, !int_argument(a, "periodic", true));
    fxq_node *is_single = COMPOSE(a, with, "equal", COMPOSE(a, size, size, FXQ_S64), 1);
    return COMPOSE(a, fill, is_single, 1, COMPOSE(a, cosine_window, size, period, weights));
}

static fxq_node *hann_window(aten *a) {
    return cosine_window(a, (double[3]){0.5, -0.5});
}

static fxq_node *hamming_window(aten *a) {
    return cosine_window(
        a, (double[3]){real_argument(a, "alpha", 0.54), -real_argument(a, "beta", 0.46)});
}

static fxq_node *blackman_window(aten *a) {
    return cosine_window(a, (double[3]){0.42, -0.5, 0.08});
}

/* (offset, offset + 1, ...) modulo the length. */
static fxq_node *rotation(aten *a, fxq_dim length, fxq_dim offset) {
    fxq_node *places = COMPOSE(a, iota, length, 0);
    places = EMIT(a, "add", places, COMPOSE(a, size, offset, FXQ_S64));
    return EMIT(a, "mod", places, COMPOSE(a, size, length, FXQ_S64));
}

static fxq_node *shift(aten *a) {
    fxq_node *x = operand(a, 0);
    sizes axes =
        is_given(named(a, "dim")) ? sizes_of(a, named(a, "dim")) : identity_perm(type_at(x)->rank);
    for (int i = 0; i < axes.count; i++) {
        int axis = axis_of(a, axes.at[i], type_at(x)->rank);
        fxq_dim length = type_at(x)->shape[axis];
        fxq_dim half = DIM(a, FLOOR_DIV, DIM(a, ADD, length, !a->frame->row->detail), 2);
        x = gathered(a, x, axis, rotation(a, length, half));
    }
    return x;
}

static fxq_node *frequencies(aten *a) {
    fxq_dim count = result_size(a, 0);
    fxq_dim negatives = a->frame->row->detail ? 0 : DIM(a, FLOOR_DIV, count, 2);
    fxq_node *bins = rotation(a, count, negatives);
    bins = emit_cast(a, EMIT(a, "sub", bins, COMPOSE(a, size, negatives, FXQ_S64)), FXQ_F64);
    return EMIT(a, "div", bins, evaluate_formula(a, "mul(n, d=1)", FXQ_F64));
}

/* clang-format off */
const aten_op aten_fourier_ops[] = {
    {"fft_fft fft_fft2 fft_fftn fft_ifft fft_ifft2 fft_ifftn fft_rfft fft_rfft2 fft_rfftn "
     "fft_irfft fft_irfft2 fft_irfftn fft_hfft fft_hfft2 fft_hfftn fft_ihfft fft_ihfft2 "
     "fft_ihfftn", named_transform, .takes_complex = true},
    {"_fft_c2c _fft_r2c _fft_c2r", primitive_transform, NULL, " last_dim_size ",
     .takes_complex = true},
    {"stft.default", stft, NULL, " return_complex ", .takes_complex = true},
    {"istft", istft, NULL, " onesided length return_complex ", .takes_complex = true},
    {"hann_window", hann_window, NULL, " window_length "},
    {"hamming_window", hamming_window, NULL, " window_length "},
    {"blackman_window", blackman_window, NULL, " window_length "},
    {"fft_fftshift", shift},
    {"fft_ifftshift", shift, "back"},
    {"fft_fftfreq", frequencies},
    {"fft_rfftfreq", frequencies, "half"},
    {0},
};
/* clang-format on */
