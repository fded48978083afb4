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
INLINE vf raise_vector(const float *x, vf peak, float *y, int n) {
    vf weights = vf_exp2_quick((load_floats(x, n) - peak) * LOG2_E);
    store_floats(y, weights, n);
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
                    sums[v] += raise_vector(x + at, value_at(centres, at, n, centre), y + at, n);
            }
        });
        EACH_OF(v, PARTS) {
            if (m.partials)
                vf_store(m.partials + r * PARTIAL_SUMS + (int64_t)v * LANES, sums[v], LANES);
        }
    }
}

/* Adding -0 changes nothing, where 0 would change the sign of a zero. */
static void normalize(const row_map *job) {
    const row_map m = *job;
    const float *weights = column_values(m.weight);
    const float *biases = column_values(m.bias);
    for (int64_t r = 0; r < m.rows; r++) {
        const float *x = m.x + r * m.x_step;
        float *y = m.y + r * m.y_step;
        const vf centre = row_value(m.centre, r, 0);
        const vf scale = row_value(m.scale, r, 1);
        const vf weight = row_value(m.weight, r, 1);
        const vf bias = row_value(m.bias, r, -0.0F);
        EACH_VECTOR(i, n, m.length, {
            __builtin_prefetch(x + i + m.ahead);
            vf normal = (load_floats(x + i, n) - centre) * scale;
            store_floats(
                y + i, normal * value_at(weights, i, n, weight) + value_at(biases, i, n, bias), n);
        });
    }
}

static void invert(float *totals, int64_t count, bool logarithm) {
    EACH_PART(LANES, i, n, count) {
        vf total = load_floats(totals + i, n);
        store_floats(totals + i, logarithm ? -vf_log(total) : 1 / total, n);
    }
}

const norm_kernels FOR_ISA(norms) = {raise_rows, normalize, invert};
