/* The microkernels of norms.h. */
#include "kernels/norms.h"

#include "kernels/lines/lines.h"
#include "kernels/simd/maths.h"

INLINE vf row_value(row_factor f, int64_t row, float neutral) {
    return vf_set(f.values && !f.by_column ? f.values[row] : neutral);
}

INLINE const float *column_values(row_factor f) {
    return f.by_column ? f.values : NULL;
}

INLINE vf value_at(const float *columns, int64_t at, int64_t n, vf of_row) {
    return columns ? load_floats(columns + at, n) : of_row;
}

/* The peak is taken off first, so one part of log2(e) is exact enough. */
INLINE vf raise_vector(const float *x, vf peak, bool keeps_exponents, float *y, int n) {
    const vf exponents = load_floats(x, n) - peak;
    const vf weights = vf_exp2_quick(exponents * LOG2_E);
    store_floats(y, keeps_exponents ? exponents : weights, n);
    return vf_first(weights, n, 0);
}

static void raise_rows(const row_map *job) {
    enum { PARTS = PARTIAL_SUMS / LANES };
    const row_map m = *job;
    const float *centres = column_values(m.centre);
    for (int64_t r = 0; r < m.rows; r++) {
        const float *x = m.x + r * m.x_step;
        float *y = m.y + r * m.y_step;
        const vf centre = row_value(m.centre, r, 0);
        vf sums[PARTS] = {{0}};
        EACH_BLOCK(PARTIAL_SUMS, i, count, m.length, {
            __builtin_prefetch(x + i + m.ahead);
            EACH_OF(v, PARTS) {
                const int n = lanes_in(count, v);
                const int64_t at = i + (int64_t)v * LANES;
                if (n)
                    sums[v] += raise_vector(x + at, value_at(centres, at, n, centre),
                                            m.keeps_exponents, y + at, n);
            }
        });
        EACH_OF(v, PARTS) {
            if (m.partials)
                vf_store(m.partials + r * PARTIAL_SUMS + (int64_t)v * LANES, sums[v], LANES);
        }
    }
}

/* A layer norm is bound by its loads, so two rows share those of the weight and the bias. */
INLINE void normalize_pair(const row_map *m, int64_t first) {
    const vf centres[] = {row_value(m->centre, first, 0), row_value(m->centre, first + 1, 0)};
    const vf scales[] = {row_value(m->scale, first, 1), row_value(m->scale, first + 1, 1)};
    EACH_VECTOR(i, n, m->length, {
        const vf weight = load_floats(m->weight.values + i, n);
        const vf bias = load_floats(m->bias.values + i, n);
        EACH_OF(r, 2) {
            vf x = load_floats(m->x + (first + r) * m->x_step + i, n);
            store_floats(m->y + (first + r) * m->y_step + i,
                         (x - centres[r]) * scales[r] * weight + bias, n);
        }
    });
}

/* Adding -0 changes nothing, where 0 would change the sign of a zero. */
static void normalize(const row_map *job) {
    const row_map m = *job;
    const float *weights = column_values(m.weight);
    const float *biases = column_values(m.bias);
    int64_t r = 0;
    for (; !IS_PORTABLE && weights && biases && r + 1 < m.rows; r += 2)
        normalize_pair(&m, r);
    for (; r < m.rows; r++) {
        const float *x = m.x + r * m.x_step;
        float *y = m.y + r * m.y_step;
        const vf centre = row_value(m.centre, r, 0);
        const vf scale = row_value(m.scale, r, 1);
        const vf weight = row_value(m.weight, r, 1);
        const vf bias = row_value(m.bias, r, -0.0F);
        EACH_VECTOR(i, n, m.length, {
            vf normal = (load_floats(x + i, n) - centre) * scale;
            store_floats(
                y + i, normal * value_at(weights, i, n, weight) + value_at(biases, i, n, bias), n);
        });
    }
}

static void finish_softmax(const row_map *job, const float *inverses) {
    const row_map m = *job;
    for (int64_t r = 0; r < m.rows; r++) {
        const float *x = m.x + r * m.x_step;
        float *y = m.y + r * m.y_step;
        const float inverse = inverses[r];
        EACH_VECTOR(i, n, m.length, {
            vf raised = load_floats(x + i, n);
            store_floats(y + i, m.keeps_exponents ? raised + inverse : raised * inverse, n);
        });
    }
}

static void invert(float *totals, int64_t count, bool logarithm) {
    EACH_PART(LANES, i, n, count) {
        vf total = load_floats(totals + i, n);
        store_floats(totals + i, logarithm ? -vf_log(total) : 1 / total, n);
    }
}

static void invert_spreads(float *totals, int64_t count, float length, float eps) {
    EACH_PART(LANES, i, n, count) {
        store_floats(totals + i, 1 / vf_sqrt(load_floats(totals + i, n) / length + eps), n);
    }
}

const norm_kernels FOR_ISA(norms) = {raise_rows, normalize, invert, invert_spreads, finish_softmax};
