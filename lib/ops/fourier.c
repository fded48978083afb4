/* The discrete Fourier transform. Complex numbers lie along the last axis. */
#include "ops/ops.h"

#include "base/arith.h"
#include "base/maths/doubles.h"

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

static phasor times(phasor a, phasor b) {
    return (phasor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

typedef struct transform {
    int64_t length;
    phasor *roots; /* of unity, in the direction of the transform */
    phasor *signal, *spectrum, *spare;
} transform;

/* Of an odd number. */
static int64_t smallest_factor(int64_t n) {
    for (int64_t factor = 3; factor * factor <= n; factor += 2)
        if (n % factor == 0)
            return factor;
    return n;
}

/* Joins the spectra of `parts` interleaved signals, at frequency `k` of each. */
static void join(const transform *t, phasor *y, int64_t k, int64_t parts, int64_t each,
                 int64_t stride) {
    if (parts == 2) {
        phasor even = y[k];
        phasor odd = times(y[each + k], t->roots[k * stride]);
        y[k] = (phasor){even.re + odd.re, even.im + odd.im};
        y[each + k] = (phasor){even.re - odd.re, even.im - odd.im};
        return;
    }
    for (int64_t p = 0; p < parts; p++)
        t->spare[p] = times(y[p * each + k], t->roots[p * k * stride]);
    for (int64_t q = 0; q < parts; q++) {
        phasor sum = t->spare[0];
        for (int64_t p = 1, turn = q; p < parts; p++, turn += turn + q < parts ? q : q - parts) {
            phasor term = times(t->spare[p], t->roots[turn * each * stride]);
            sum = (phasor){sum.re + term.re, sum.im + term.im};
        }
        y[q * each + k] = sum;
    }
}

/* Cooley and Tukey's, by each prime factor in turn. `n * stride` is the whole length. */
static void fft(const transform *t, const phasor *x, phasor *y, int64_t n, int64_t stride) {
    int64_t parts = n % 2 ? smallest_factor(n) : 2;
    int64_t each = n % 2 ? n / parts : n / 2;
    for (int64_t p = 0; p < parts; p++) {
        if (each == 1)
            y[p] = x[p * stride];
        else
            fft(t, x + p * stride, y + p * each, each, stride * parts);
    }
    for (int64_t k = 0; k < each; k++)
        join(t, y, k, parts, each, stride);
}

/* The signal is cut or filled with zeros to the length. Half a spectrum is mirrored. */
static void read_line(const op_call *c, const transform *t, int64_t line) {
    const dft_attrs *a = c->attrs;
    const fxq_tensor *x = c->in[0];
    axis_lines lines = lines_along(x, a->axis);
    int64_t start = line_start(lines, line * last_dim(x));
    for (int64_t k = 0; k < t->length; k++) {
        bool mirrored = gives_reals(a) && 2 * k > t->length;
        int64_t from = mirrored ? t->length - k : k;
        int64_t at = start + min64(from, lines.length) * lines.stride;
        phasor value = {from < lines.length ? element_real(x, at) : 0,
                        from < lines.length && last_dim(x) == 2 ? element_real(x, at + 1) : 0};
        t->signal[k] = (phasor){value.re, mirrored ? -value.im : value.im};
    }
}

static void write_line(const op_call *c, const transform *t, int64_t line) {
    const dft_attrs *a = c->attrs;
    axis_lines lines = lines_along(c->out, a->axis);
    int64_t start = line_start(lines, line * last_dim(c->out));
    double divisor = a->inverse ? (double)t->length : 1;
    for (int64_t k = 0; k < lines.length; k++) {
        element_set_real(c->out, start + k * lines.stride, t->spectrum[k].re / divisor);
        if (!gives_reals(a))
            element_set_real(c->out, start + k * lines.stride + 1, t->spectrum[k].im / divisor);
    }
}

/* Most are products of two others, which is cheaper than a sine and as good to a few bits. */
static void find_roots(phasor *roots, int64_t n, bool inverse) {
    enum { FINE = 16 };
    for (int64_t k = 0; k < n; k++) {
        if (2 * k > n)
            roots[k] = (phasor){roots[n - k].re, -roots[n - k].im};
        else if (k > FINE && k % FINE && 4 * k != n && 2 * k != n)
            roots[k] = times(roots[k - k % FINE], roots[k % FINE]);
        else
            roots[k] = phasor_at(inverse || !k ? k : n - k, n);
    }
}

static void eval_dft(const op_call *c) {
    const dft_attrs *a = c->attrs;
    int64_t n = a->length;
    phasor *memory = work_memory(c->ctx, 4 * (size_t)n, sizeof *memory);
    if (!memory)
        return;
    transform t = {n, memory, memory + n, memory + 2 * n, memory + 3 * n};
    find_roots(t.roots, n, a->inverse);
    int64_t lines = lines_along(c->out, a->axis).count / last_dim(c->out);
    for (int64_t line = 0; line < lines; line++) {
        read_line(c, &t, line);
        fft(&t, t.signal, t.spectrum, n, 1);
        write_line(c, &t, line);
    }
}

/* The sum of the length's prime factors. */
static int64_t dft_steps(const op_call *c) {
    int64_t steps = 0;
    for (int64_t n = ((const dft_attrs *)c->attrs)->length; n > 1;) {
        int64_t factor = n % 2 ? smallest_factor(n) : 2;
        steps += factor;
        n /= factor;
    }
    return steps;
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
