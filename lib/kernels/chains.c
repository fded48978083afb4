#include "kernels/chains.h"

#include "kernels/simd/maths.h"

/* Eight chains keep the multipliers busy, and more of them share their loads. */
enum { MOST_ROWS = 4, MOST_VECTORS = 8 };

/* Only a tile of one vector may have fewer `lanes` than LANES. */
INLINE void multiply_tile(const plain_product *p, int64_t row, int64_t column, int rows,
                          int vectors, int lanes) {
    const float *left = p->left + row * p->left_step;
    const float *right = p->right + column;
    float *out = p->out + row * p->out_step + column;
    vf sums[MOST_ROWS][MOST_VECTORS];
    EACH_OF(r, rows) {
        EACH_OF(v, vectors) {
            const float *from = out + r * p->out_step + (ptrdiff_t)v * LANES;
            sums[r][v] = p->continues ? vf_load(from, lanes) : vf_set(0);
        }
    }
    for (int64_t k = 0; k < p->depth; k++) {
        EACH_OF(v, vectors) {
            vf weights = vf_load(right + k * p->right_step + (ptrdiff_t)v * LANES, lanes);
            EACH_OF(r, rows) {
                sums[r][v] = vf_fma(vf_set(left[r * p->left_step + k]), weights, sums[r][v]);
            }
        }
    }
    EACH_OF(r, rows) {
        EACH_OF(v, vectors) {
            vf_store(out + r * p->out_step + (ptrdiff_t)v * LANES, sums[r][v], lanes);
        }
    }
}

/* Does as many whole tiles as fit from `column` on, and returns the column after them. */
INLINE int64_t multiply_tiles(const plain_product *p, int64_t row, int64_t column, int rows,
                              int vectors) {
    if (vectors > (rows == MOST_ROWS ? TILE_VECTORS : MOST_VECTORS / rows))
        return column;
    for (; column + (int64_t)vectors * LANES <= p->columns; column += (int64_t)vectors * LANES)
        multiply_tile(p, row, column, rows, vectors, LANES);
    return column;
}

/* The same for bands of that many rows. */
INLINE int64_t multiply_rows(const plain_product *p, int64_t row, int rows) {
    for (; row + rows <= p->rows; row += rows) {
        int64_t column = multiply_tiles(p, row, 0, rows, MOST_VECTORS);
        column = multiply_tiles(p, row, column, rows, 4);
        column = multiply_tiles(p, row, column, rows, 2);
        for (; column < p->columns; column += LANES)
            multiply_tile(p, row, column, rows, 1, (int)min64(LANES, p->columns - column));
    }
    return row;
}

static void multiply(const plain_product *product) {
    const plain_product p = *product; /* a copy, since vector stores could change anything */
    int64_t row = multiply_rows(&p, 0, MOST_ROWS);
    row = multiply_rows(&p, row, 2);
    multiply_rows(&p, row, 1);
}

enum { DOT_VECTORS = DOT_CHAINS / LANES };

/* Lanes past the end add zero times zero, which can change only the sign of a zero. */
INLINE float dot_piece(const float *a, const float *b, int64_t terms) {
    vf sums[DOT_VECTORS] = {{0}};
    EACH_BLOCK((int64_t)DOT_CHAINS, i, n, terms, EACH_OF(v, DOT_VECTORS) {
        int64_t at = i + (int64_t)v * LANES;
        if (lanes_in(n, v))
            sums[v] =
                vf_fma(vf_load(a + at, lanes_in(n, v)), vf_load(b + at, lanes_in(n, v)), sums[v]);
    });
    float chains[DOT_CHAINS];
    memcpy(chains, sums, sizeof chains);
    return add_by_halves(chains);
}

static void dot_products(const float *a, int64_t terms, const float *b, float *y, int64_t rows) {
    for (int64_t row = 0; row < rows; row++) {
        float total = 0;
        for (int64_t k = 0; k < terms; k += DOT_PIECE)
            total += dot_piece(a + row * terms + k, b + k, min64(DOT_PIECE, terms - k));
        y[row] = total;
    }
}

static void repeat_row(const float *row, int64_t length, float *y, int64_t y_step, int64_t count) {
    for (int64_t copy = 0; copy < count; copy++)
        EACH_VECTOR(i, n, length, vf_store(y + copy * y_step + i, vf_load(row + i, n), n));
}

/* With factors, each value is a chain of one term. */
INLINE void add_run(float *y, const float *values, const float *factors, int64_t count) {
    EACH_VECTOR(i, n, count, {
        vf value = vf_load(values + i, n);
        value = factors ? vf_fma(vf_load(factors + i, n), value, vf_set(0)) : value;
        vf_store(y + i, vf_load(y + i, n) + value, n);
    });
}

static void add_windows(const overlap *job) {
    const overlap o = *job;
    bool taps_touch = o.dilation == 1 && o.channels == o.line_step && !o.factors;
    for (int64_t pixel = 0; pixel < o.pixels; pixel++) {
        int64_t start = o.start + pixel * o.stride;
        int64_t tap = start < o.first ? ceil_div(o.first - start, o.dilation) : 0;
        int64_t end = start + (o.taps - 1) * o.dilation < o.end
                          ? o.taps
                          : ceil_div(max64(o.end - start, 0), o.dilation);
        int64_t run_taps = taps_touch ? end - tap : 1;
        for (; tap < end; tap += run_taps) {
            float *y = o.line + (start + tap * o.dilation) * o.line_step;
            const float *values = o.windows + pixel * o.window_step + tap * o.channels;
            if (o.factors)
                add_run(y, values, o.factors + pixel * o.factor_step, o.channels);
            else
                add_run(y, values, NULL, run_taps * o.channels);
        }
    }
}

static void squash(bool is_tanh, float *x, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        int n = (int)min64(LANES, count - i);
        vf value = vf_load(x + i, n);
        vf_store(x + i, is_tanh ? vf_tanh(value) : vf_sigmoid(value), n);
    }
}

const chain_kernels FOR_ISA(chains) = {multiply, dot_products, repeat_row, add_windows, squash};
