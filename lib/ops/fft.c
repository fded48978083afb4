/* Stockham's form of the fast Fourier transform. Each pass takes one factor out of the length, and
 * writes into the other of two arrays in such an order that no shuffle is needed at the end.
 *
 * A pass costs as much as its factor. So a length n with a large prime factor uses Bluestein's
 * method: since 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with the *chirp*
 * e^(i pi k^2 / n), between two products with its conjugate. That convolution is done by transforms
 * whose length is padded to a power of two. */
#include "ops/fft.h"

#include "base/arith.h"

#include <string.h>

enum { LARGEST_RADIX = 31 };

/* 0 if there is none up to LARGEST_RADIX. */
static int next_radix(int64_t n) {
    if (n % 2 == 0)
        return n % 4 ? 2 : 4;
    for (int factor = 3; factor <= LARGEST_RADIX; factor += 2)
        if (n % factor == 0)
            return factor;
    return 0;
}

static int64_t padded_length(int64_t length) {
    int64_t rest = length;
    while (rest > 1 && next_radix(rest))
        rest /= next_radix(rest);
    int64_t padded = 1;
    while (padded < 2 * length - 1)
        padded *= 2;
    return rest == 1 ? length : padded;
}

int64_t fft_steps(int64_t length) {
    int64_t padded = padded_length(length);
    int64_t steps = 0;
    for (int64_t n = padded; n > 1; n /= next_radix(n))
        steps += next_radix(n);
    return padded == length ? steps : 2 * steps * ceil_div(padded, length);
}

static phasors plus(phasors a, phasors b) {
    return (phasors){a.re + b.re, a.im + b.im};
}

static phasors minus(phasors a, phasors b) {
    return (phasors){a.re - b.re, a.im - b.im};
}

static phasors times(phasors a, phasor b) {
    return (phasors){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static phasors conjugate(phasors a) {
    return (phasors){a.re, -a.im};
}

/* Each of the next three transforms one element from each of some parts, which lie `apart`. The
 * results lie `run` apart. */

static void butterfly_2(const phasors *x, int64_t apart, phasors *y, int64_t run) {
    y[0] = plus(x[0], x[apart]);
    y[run] = minus(x[0], x[apart]);
}

static void butterfly_4(const phasors *x, int64_t apart, phasors *y, int64_t run) {
    phasors even_sum = plus(x[0], x[2 * apart]);
    phasors even_gap = minus(x[0], x[2 * apart]);
    phasors odd_sum = plus(x[apart], x[3 * apart]);
    phasors odd_gap = minus(x[apart], x[3 * apart]);
    phasors turned = {odd_gap.im, -odd_gap.re};
    y[0] = plus(even_sum, odd_sum);
    y[run] = plus(even_gap, turned);
    y[2 * run] = minus(even_sum, odd_sum);
    y[3 * run] = minus(even_gap, turned);
}

static void butterfly_odd(const phasors *x, int64_t apart, phasors *y, int64_t run, int radix,
                          const phasor *roots) {
    for (int j = 0; j < radix; j++) {
        phasors sum = x[0];
        for (int k = 1, turn = j; k < radix; k++, turn += turn + j < radix ? j : j - radix)
            sum = plus(sum, j ? times(x[k * apart], roots[turn * apart]) : x[k * apart]);
        y[j * run] = sum;
    }
}

/* Returns whichever of the two arrays has the result. */
static phasors *transform(const fft_plan *plan, phasors *x, phasors *y) {
    for (int64_t run = 1; run < plan->padded;) {
        int radix = next_radix(plan->padded / run);
        int64_t apart = plan->padded / radix;
        for (int64_t first = 0; first < apart; first += run) {
            phasors *to = y + first * radix;
            for (int64_t i = 0; i < run; i++) {
                if (radix == 4)
                    butterfly_4(x + first + i, apart, to + i, run);
                else if (radix == 2)
                    butterfly_2(x + first + i, apart, to + i, run);
                else
                    butterfly_odd(x + first + i, apart, to + i, run, radix, plan->roots);
                for (int j = 1; first && j < radix; j++)
                    to[j * run + i] = times(to[j * run + i], plan->roots[j * first]);
            }
        }
        phasors *done = y;
        y = x;
        x = done;
        run *= radix;
    }
    return x;
}

/* Most are products of two others, which is cheaper than a sine and as good to a few bits. */
static void find_roots(phasor *roots, int64_t n) {
    enum { FINE = 16 };
    for (int64_t k = 0; k < n; k++) {
        if (2 * k > n) {
            roots[k] = (phasor){roots[n - k].re, -roots[n - k].im};
        } else if (k > FINE && k % FINE && 4 * k != n && 2 * k != n) {
            phasor a = roots[k - k % FINE];
            phasor b = roots[k % FINE];
            roots[k] = (phasor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
        } else {
            roots[k] = phasor_at((n - k) % n, n);
        }
    }
}

/* Keeps the chirp's conjugate. The filter is its spectrum, divided by the padded length. */
static void find_chirp(const fft_plan *plan) {
    int64_t n = plan->length;
    memset(plan->signal, 0, (size_t)plan->padded * sizeof *plan->signal);
    for (int64_t k = 0; k < n; k++) {
        phasor chirp = phasor_at(k * k % (2 * n), 2 * n);
        plan->chirp[k] = (phasor){chirp.re, -chirp.im};
        plan->signal[k] = (phasors){{chirp.re}, {chirp.im}};
        plan->signal[(plan->padded - k) % plan->padded] = plan->signal[k];
    }
    const phasors *spectrum = transform(plan, plan->signal, plan->spare);
    double padded = (double)plan->padded;
    for (int64_t k = 0; k < plan->padded; k++)
        plan->filter[k] = (phasor){spectrum[k].re[0] / padded, spectrum[k].im[0] / padded};
}

bool fft_prepare(fxq_context *ctx, fft_plan *plan, int64_t length) {
    int64_t padded = padded_length(length);
    size_t tables = padded == length ? 1 : 3;
    phasors *memory = work_memory(ctx, padded, 2 * sizeof(phasors) + tables * sizeof(phasor));
    if (!memory)
        return false;
    *plan = (fft_plan){memory, length, padded, memory + padded, (phasor *)(memory + 2 * padded)};
    find_roots(plan->roots, padded);
    if (padded != length) {
        plan->filter = plan->roots + padded;
        plan->chirp = plan->filter + padded;
        find_chirp(plan);
    }
    return true;
}

const phasors *fft_run(const fft_plan *plan) {
    phasors *x = plan->signal;
    if (!plan->chirp)
        return transform(plan, x, plan->spare);
    for (int64_t k = 0; k < plan->padded; k++)
        x[k] = k < plan->length ? times(x[k], plan->chirp[k]) : (phasors){{0}};
    const phasors *y = transform(plan, x, plan->spare);
    for (int64_t k = 0; k < plan->padded; k++)
        x[k] = conjugate(times(y[k], plan->filter[k]));
    y = transform(plan, x, plan->spare);
    for (int64_t k = 0; k < plan->length; k++)
        x[k] = times(conjugate(y[k]), plan->chirp[k]);
    return x;
}
