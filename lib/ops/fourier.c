/* The discrete Fourier transform. Complex numbers lie along the last axis. */
#include "ops/ops.h"

#include "base/arith.h"
#include "ops/fft.h"

typedef struct dft_attrs {
    int64_t axis;
    fxq_dim length;
    int inverse, onesided;
} dft_attrs;

static bool gives_reals(const dft_attrs *a) {
    return a->inverse && a->onesided;
}

static bool infer_dft(const op_call *c) {
    const dft_attrs *a = c->attrs;
    const fxq_tensor *x = c->in[0];
    if (a->axis == x->rank - 1 ||
        !(dims_may_equal(c->dims, last_dim(x), 1) || dims_may_equal(c->dims, last_dim(x), 2)))
        return REFUSE(c, "the last axis must hold 1 or 2 parts of a number, and is not `axis`");
    if (dim_is_constant(a->length) && (a->length < 1 || a->length > INT32_MAX))
        return REFUSE(c, "`length` must be from 1 to %d", INT32_MAX);
    *c->out = *x;
    c->out->shape[a->axis] = a->onesided && !a->inverse
                                 ? dim_add(c->dims, dim_div(c->dims, a->length, 2), 1)
                                 : a->length;
    c->out->shape[x->rank - 1] = gives_reals(a) ? 1 : 2;
    return true;
}

static double real_at(const fxq_tensor *t, int64_t index) {
    return t->dtype == FXQ_F32 ? ((const float *)t->data)[index] : element_real(t, index);
}

static void set_real(const fxq_tensor *t, int64_t index, double value) {
    if (t->dtype == FXQ_F32)
        ((float *)t->data)[index] = (float)value;
    else
        element_set_real(t, index, value);
}

/* The signal is cut or filled with zeros to the length. Half a spectrum is mirrored. An inverse
 * transform is the forward one between two conjugations. */
static void read_line(const op_call *c, int64_t line, phasors *signal, int lane) {
    const dft_attrs *a = c->attrs;
    const fxq_tensor *x = c->in[0];
    const axis_lines lines = lines_along(x, a->axis);
    int64_t start = line_start(lines, line * last_dim(x));
    bool is_complex = last_dim(x) == 2;
    for (int64_t k = 0; k < a->length; k++) {
        bool mirrored = gives_reals(a) && 2 * k > a->length;
        int64_t from = mirrored ? a->length - k : k;
        int64_t at = start + min64(from, lines.length) * lines.stride;
        double im = from < lines.length && is_complex ? real_at(x, at + 1) : 0;
        signal[k].re[lane] = from < lines.length ? real_at(x, at) : 0;
        signal[k].im[lane] = a->inverse && !mirrored ? 0 - im : im;
    }
}

static void write_line(const op_call *c, int64_t line, const phasors *spectrum, int lane) {
    const dft_attrs *a = c->attrs;
    const axis_lines lines = lines_along(c->out, a->axis);
    int64_t start = line_start(lines, line * last_dim(c->out));
    double n = (double)a->length;
    for (int64_t k = 0; k < lines.length; k++) {
        double re = spectrum[k].re[lane];
        double im = spectrum[k].im[lane];
        set_real(c->out, start + k * lines.stride, a->inverse ? re / n : re);
        if (!gives_reals(a))
            set_real(c->out, start + k * lines.stride + 1, a->inverse ? 0 - im / n : im);
    }
}

static void eval_dft(const op_call *c) {
    fft_plan plan;
    if (!fft_prepare(c->ctx, &plan, ((const dft_attrs *)c->attrs)->length))
        return;
    int64_t lines =
        lines_along(c->out, ((const dft_attrs *)c->attrs)->axis).count / last_dim(c->out);
    for (int64_t line = 0; line < lines; line += FFT_LANES) {
        for (int lane = 0; lane < FFT_LANES; lane++)
            read_line(c, min64(line + lane, lines - 1), plan.signal, lane);
        const phasors *spectrum = fft_run(&plan);
        for (int lane = 0; lane < FFT_LANES && line + lane < lines; lane++)
            write_line(c, line + lane, spectrum, lane);
    }
}

static int64_t dft_steps(const op_call *c) {
    return fft_steps(((const dft_attrs *)c->attrs)->length);
}

const fxq_op op_dft = {
    .name = "dft",
    PARAMS({"x", T_FLOAT, 2}),
    ATTRS(dft_attrs, FIELD(AXIS, dft_attrs, axis, -2), FIELD(DIM, dft_attrs, length, 0),
          FLAG_FIELD(dft_attrs, inverse), FLAG_FIELD(dft_attrs, onesided)),
    .infer = infer_dft,
    .eval = eval_dft,
    .steps_per_element = dft_steps,
};
