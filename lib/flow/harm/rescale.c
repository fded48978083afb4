/* Recovering how a quantizer rescaled the channels between layers.
 *
 * Smoothing and equalization multiply each channel by a factor, in a norm's weights, in a `mul` or
 * in a layer's rows, and divide the next layer's columns by it. The factors are not stored, so they
 * are fitted from the stored and the original weights, layer by layer in graph order. Factors that
 * the next layer does not divide out are a fault and not a rescaling, and are left to show as harm.
 */
#include "flow/harm/weights.h"

#include "base/sort.h"
#include "quant/improve/layers.h"

#include <math.h>
#include <stdlib.h>

/* Relative differences within which two factors count as equal. Factors read from biases get more
 * room than those fitted to weights, because bias correction moves biases. */
#define WEIGHT_SLACK 0.02
#define BIAS_SLACK 0.1
/* A fit that leaves up to this many times the least error is as good. */
#define AS_GOOD 1.5

typedef struct follower {
    arena *arena;
    const layer_weights **reader; /* by id: a layer with changed weights that reads its channels */
    const double **factors;       /* by id: those on its channels; NULL for none */
} follower;

typedef struct matrix {
    layer_view stored;
    const float *original;
} matrix;

static const float *floats_of(const constant *c) {
    return c ? c->tensor.data : NULL;
}

static matrix matrix_of(const layer_weights *w) {
    matrix m = {layer_view_of(w->layer), w->exact[0]->tensor.data};
    m.stored.weights = w->stored[0]->tensor.data;
    return m;
}

static int64_t channels_of(const layer_weights *w) {
    return matrix_of(w).stored.inputs * matrix_of(w).stored.groups;
}

static bool has_rows_and_columns(const layer_weights *w) {
    return is_layer_weight(w->slots[0]);
}

static const fxq_node *source_of_channels(const fxq_node *n) {
    while (may_pass_factors(n) || n->op == &op_clamp)
        n = arg(n, 0);
    /* A gate passes on the factors of a layer that it multiplies. */
    for (int i = 0; n->op == &op_mul && !constant_of(arg(n, 1)) && i < 2; i++)
        if (calls_layer(arg(n, i)) && only_user(arg(n, i)))
            return arg(n, i);
    return n;
}

static double input_factor(const matrix *m, const double *inputs, int64_t row, int64_t column) {
    return inputs ? inputs[first_input_of(&m->stored, row) + column] : 1;
}

/* Sums over a row of the stored weights, and of the original ones divided by the input's factors.
 */
typedef struct row_sums {
    double stored, product, original;
} row_sums;

static row_sums sum_row(const matrix *m, const double *inputs, int64_t row) {
    row_sums s = {0};
    for (int64_t c = 0; c < m->stored.inputs; c++) {
        int64_t i = row_start(&m->stored, row) + c * m->stored.column_step;
        double reciprocal = 1 / input_factor(m, inputs, row, c);
        for (int64_t t = 0; t < m->stored.taps; t++, i++) {
            double original = m->original[i] * reciprocal;
            s.stored += (double)m->stored.weights[i] * m->stored.weights[i];
            s.product += m->stored.weights[i] * original;
            s.original += original * original;
        }
    }
    return s;
}

static double error_with(row_sums s, double factor) {
    return s.stored - 2 * factor * s.product + factor * factor * s.original;
}

/* The relative squared error left between the stored rows and the original ones, when the columns
 * are divided by `inputs` and each row gets its best factor. */
static double misfit(const matrix *m, const double *inputs) {
    double total = 0;
    for (int64_t row = 0; row < m->stored.outputs; row++) {
        row_sums s = sum_row(m, inputs, row);
        total += s.stored > 0 && s.original > 0
                     ? error_with(s, s.product / s.original) / s.stored + 1e-9
                     : 0;
    }
    return total;
}

/* Records the factors on the node's channels, if its reader divides them out. */
static void propose(const follower *f, const fxq_node *n, const double *factors, int64_t count) {
    matrix m = matrix_of(f->reader[n->id]);
    if (factors && count == channels_of(f->reader[n->id]) &&
        misfit(&m, factors) <= AS_GOOD * misfit(&m, NULL))
        f->factors[n->id] = factors;
}

/* Reads factors from the constant of a `mul` or a norm: as its ratio to the float model's constant,
 * or as it stands if the float model has no such node or constant. */
static void follow_constant(const follower *f, const fxq_node *n) {
    const fxq_node *original = f->reader[n->id]->original;
    const fxq_node *other =
        source_of_channels(calls_layer(original) ? input_of(original) : arg(original, 0));
    const fxq_tensor *ours = constant_of(arg(n, 1));
    const fxq_tensor *theirs = other->op == n->op ? constant_of(arg(other, 1)) : NULL;
    int64_t count = ours ? tensor_count(ours) : 0;
    bool is_shared = count && theirs && tensor_count(theirs) == count;
    /* A `mul` that was added may follow one that was there. */
    for (int as_ratio = is_shared; as_ratio >= 0 && !f->factors[n->id]; as_ratio--) {
        double *factors = ARENA_NEW(f->arena, double, count);
        for (int64_t c = 0; factors && c < count; c++) {
            double factor = element_real(ours, c) / (as_ratio ? element_real(theirs, c) : 1);
            factors[c] = isnormal(factor) ? factor : 1;
        }
        propose(f, n, factors, count);
    }
}

static bool is_near(double value, double wanted, double share) {
    return fabs(value - wanted) <= share * fabs(wanted);
}

/* The stored bias over the original one; NaN if there is no bias or the ratio is not positive. */
static double bias_factor(const layer_weights *w, int64_t row) {
    double ratio =
        w->stored[1] ? (double)floats_of(w->stored[1])[row] / floats_of(w->exact[1])[row] : 0;
    return ratio > 0 && isfinite(ratio) ? ratio : NAN;
}

static double row_factor(const layer_weights *w, row_sums s, int64_t row) {
    double fitted = s.product / s.original;
    double from_bias = bias_factor(w, row);
    if (!(fitted > 0 && isfinite(fitted)))
        return isnan(from_bias) ? 1 : from_bias;
    /* Coarsely rounded weights leave the factor vague, and then the bias may know better. */
    double least = error_with(s, fitted);
    return least > WEIGHT_SLACK * WEIGHT_SLACK * s.stored &&
                   error_with(s, from_bias) <= AS_GOOD * least
               ? from_bias
               : fitted;
}

/* The factor that nearly all rows have and their biases lack, or 1. Rescaling changes both alike,
 * so such a factor means that the weights' scale is wrong. */
static double excess_of_weights(const follower *f, const layer_weights *w, const double *rows,
                                int64_t count) {
    double *ratios = ARENA_NEW(f->arena, double, count);
    int64_t known = 0;
    for (int64_t row = 0; ratios && row < count; row++) {
        ratios[known] = rows[row] / bias_factor(w, row);
        known += !isnan(ratios[known]);
    }
    if (!known)
        return 1;
    qsort(ratios, (size_t)known, sizeof *ratios, compare_reals);
    double middle = ratios[known / 2];
    bool agreed = is_near(ratios[known / 4], middle, BIAS_SLACK) &&
                  is_near(ratios[3 * known / 4], middle, BIAS_SLACK);
    return agreed && !is_near(middle, 1, BIAS_SLACK) ? middle : 1;
}

static void follow_rows(const follower *f, const layer_weights *w, const double *inputs) {
    matrix m = matrix_of(w);
    double *rows = ARENA_NEW(f->arena, double, m.stored.outputs);
    if (!rows)
        return;
    for (int64_t row = 0; row < m.stored.outputs; row++)
        rows[row] = row_factor(w, sum_row(&m, inputs, row), row);
    double excess = excess_of_weights(f, w, rows, m.stored.outputs);
    bool any = false;
    for (int64_t row = 0; row < m.stored.outputs; row++) {
        rows[row] /= excess;
        any = any || !is_near(rows[row], 1, WEIGHT_SLACK);
    }
    propose(f, w->layer, any ? rows : NULL, m.stored.outputs);
}

static void rescale(layer_weights *w, const double *inputs, const double *rows) {
    matrix m = matrix_of(w);
    matrix shapes[] = {
        m, {{NULL, m.stored.outputs, 1, 1, 1, .column_step = 1}, floats_of(w->exact[1])}};
    for (int part = 0; part < 2 && w->exact[part]; part++) {
        const matrix *s = &shapes[part];
        constant *rescaled = constant_new(w->layer->graph->ctx, &w->exact[part]->tensor);
        for (int64_t row = 0; rescaled && row < s->stored.outputs; row++)
            for (int64_t c = 0; c < s->stored.inputs; c++) {
                double factor =
                    (rows ? rows[row] : 1) / input_factor(s, part ? NULL : inputs, row, c);
                int64_t i = row_start(&s->stored, row) + c * s->stored.column_step;
                for (int64_t t = 0; t < s->stored.taps; t++, i++)
                    ((float *)rescaled->tensor.data)[i] = (float)(s->original[i] * factor);
            }
        constant_release(w->exact[part]);
        w->exact[part] = rescaled;
    }
}

static void follow_layer(const follower *f, layer_weights *w) {
    const fxq_node *source = source_of_channels(input_of(w->layer));
    bool has_constant =
        source->op == &op_mul || source->op == &op_layer_norm || source->op == &op_rms_norm;
    if (has_constant && f->reader[source->id] == w)
        follow_constant(f, source);
    /* Its readers may take their channels from different axes. */
    const double *inputs =
        channels_of(f->reader[source->id]) == channels_of(w) ? f->factors[source->id] : NULL;
    if (f->reader[w->layer->id])
        follow_rows(f, w, inputs);
    if (inputs || f->factors[w->layer->id])
        rescale(w, inputs, f->factors[w->layer->id]);
}

void follow_rescaling(arena *a, layer_weights *layers, size_t count) {
    size_t ids = count ? layers->layer->graph->id_count : 0;
    follower f = {a, ARENA_NEW(a, const layer_weights *, ids), ARENA_NEW(a, const double *, ids)};
    for (size_t i = count; i-- > 0 && !failed(a->ctx);)
        if (has_rows_and_columns(&layers[i]))
            f.reader[source_of_channels(input_of(layers[i].layer))->id] = &layers[i];
    for (size_t i = 0; i < count && !failed(a->ctx); i++)
        if (has_rows_and_columns(&layers[i]))
            follow_layer(&f, &layers[i]);
}
