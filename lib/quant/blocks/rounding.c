/* Errors e in a row of weights give its result the mean squared error
 *
 *     sum of variance[c] e[c]^2  +  (sum of mean[c] e[c])^2
 *
 * if the inputs are uncorrelated. Two methods lower that.
 *
 * A *range search* tries several steps and zero points for each block. Each try gives codes, and
 * the scale that fits those best follows by weighted least squares. The try of least error wins.
 *
 * *Error feedback* cancels the second term. Columns are rounded in order, and each leans against
 * the *drift*, the sum of mean * error so far. How far it leans is the least-squares share of that
 * column among those still to come: the update of GPTQ (Frantar et al., 2022), which has a closed
 * form when the Hessian is diagonal plus rank one.
 *
 * The 16 rows of a panel are worked on side by side, so that every loop vectorizes and no sum
 * depends on the width of a vector. */
#include "quant/blocks/rounding.h"

#include "base/arena.h"
#include "base/progress.h"
#include "ops/qparams.h"

#define EACH_ROW(r) for (int r = 0; (r) < BLOCK_PANEL_ROWS; (r)++)

/* Scales are float16 if every row's peak lies between these, or is 0. */
#define LEAST_HALF_PEAK 0x1p-9F
#define MOST_HALF_PEAK 0x1p14F
/* A narrower block is stored as zeros, since the reciprocal of its step could overflow. */
#define LEAST_SPAN 0x1p-110F

/* How many steps the span of a 4-bit block is divided into. Over 15 clips its extremes. */
static const float step_counts[] = {15, 14, 14.35F, 14.7F, 15.3F, 15.6F, 16, 16.4F, 16.9F, 17.6F};

typedef float lanes[BLOCK_PANEL_ROWS];

typedef struct column {
    float reciprocal; /* of its factor */
    float importance; /* of its squared error, once later columns have cancelled what they can */
    float mean, lean;
} column;

typedef struct grids {
    lanes scale, zero;
} grids;

static inline float clamped(float x, float low, float high) {
    x = x > low ? x : low;
    return x < high ? x : high;
}

static inline float nearest_whole(float x) {
    return x + 0x1.8p23F - 0x1.8p23F;
}

static column *describe_columns(arena *a, const rounding_job *job) {
    column *all = ARENA_NEW(a, column, job->layout.columns);
    double later = 1; /* 1 + the sum of mean^2 / variance over the columns after this one */
    for (int64_t c = job->layout.columns - 1; all && c >= 0; c--) {
        double factor = job->column_factors ? job->column_factors[c] : 1;
        double mean = job->inputs ? job->inputs[c].mean * factor : 0;
        double variance = (job->inputs ? job->inputs[c].variance : 1) * factor * factor;
        double importance = variance + mean * mean / later;
        later += mean * mean / variance;
        all[c] = (column){(float)(1 / factor), (float)importance, (float)mean,
                          (float)(mean / variance / later)};
    }
    return all;
}

/* Copies the panel's rows to `x`, a column at a time, and gives their peaks. False if a value is
 * not finite, or so large that a span might not be. */
static bool load_panel(const rounding_job *job, const column *columns, int64_t first,
                       lanes *restrict x, float *peaks) {
    int64_t count = job->layout.columns;
    lanes most = {0};
    lanes spoiled = {0};
    EACH_ROW(r) {
        int64_t row = min64(first + r, job->layout.rows - 1);
        const float *w = job->weights + row * count;
        float factor = job->row_factors ? job->row_factors[row] : 1;
        for (int64_t c = 0; c < count; c++)
            x[c][r] = w[c] * columns[c].reciprocal * factor;
    }
    for (int64_t c = 0; c < count; c++) {
        EACH_ROW(r) {
            most[r] = fabsf(x[c][r]) > most[r] ? fabsf(x[c][r]) : most[r];
            spoiled[r] += x[c][r] * 4 * 0;
        }
    }
    memcpy(peaks, most, sizeof most);
    return !range_include(&(value_range){0}, spoiled, BLOCK_PANEL_ROWS);
}

/* Rounds the block with `per_unit` steps to a unit, and that zero point. Where the scale that fits
 * the codes best explains more of the block than any before, that goes in `best`. */
static void try_grids(const lanes *x, const column *columns, int64_t count, const float *per_unit,
                      const float *zero, grids *restrict best, float *restrict most_explained) {
    lanes products = {0};
    lanes squares = {0};
    lanes low;
    lanes high;
    EACH_ROW(r) {
        low[r] = -zero[r];
        high[r] = 15 - zero[r];
    }
    for (int64_t c = 0; c < count; c++) {
#pragma GCC unroll 4
        for (int quad = 0; quad < BLOCK_PANEL_ROWS; quad += 4) {
            for (int r = quad; r < quad + 4; r++) {
                float code = nearest_whole(clamped(x[c][r] * per_unit[r], low[r], high[r]));
                float weighted = code * columns[c].importance;
                products[r] += weighted * x[c][r];
                squares[r] += weighted * code;
            }
        }
    }
    lanes scale;
    lanes explained;
    EACH_ROW(r) {
        scale[r] = products[r] / squares[r];
        explained[r] = products[r] / sqrtf(squares[r]);
    }
    EACH_ROW(r) {
        bool wins = explained[r] > most_explained[r] && explained[r] < INFINITY;
        best->scale[r] = wins ? scale[r] : best->scale[r];
        best->zero[r] = wins ? zero[r] : best->zero[r];
        most_explained[r] = wins ? explained[r] : most_explained[r];
    }
}

/* Codes of 8 bits gain nothing from a search, and just span the block. */
static grids choose_grids(const lanes *x, const column *columns, int64_t count, float top) {
    lanes low = {0};
    lanes high = {0};
    lanes per_span;
    grids best;
    for (int64_t c = 0; c < count; c++) {
        EACH_ROW(r) {
            low[r] = x[c][r] < low[r] ? x[c][r] : low[r];
            high[r] = x[c][r] > high[r] ? x[c][r] : high[r];
        }
    }
    EACH_ROW(r) {
        per_span[r] = high[r] - low[r] > LEAST_SPAN ? 1 / (high[r] - low[r]) : 0;
        best.scale[r] = per_span[r] > 0 ? (high[r] - low[r]) / top : 0;
        best.zero[r] = nearest_whole(-low[r] * per_span[r] * top);
    }
    lanes explained = {0};
    for (size_t i = 0; top == 15 && i < 2 * COUNT_OF(step_counts); i++) {
        lanes per_unit;
        lanes zero;
        /* The two zero points that come nearest to centring the span. */
        float centre = 7 + (float)(i % 2);
        EACH_ROW(r) {
            per_unit[r] = per_span[r] * step_counts[i / 2];
            zero[r] = clamped(nearest_whole(centre - (low[r] + high[r]) * per_unit[r] / 2), 0, top);
        }
        try_grids(x, columns, count, per_unit, zero, &best, explained);
    }
    return best;
}

/* For a number from 0 to the largest float16. */
static float nearest_half(float x) {
    uint32_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    bits = (uint32_t)max64(bits >> 23, 127 - 14) + 13;
    float rounder = 0;
    memcpy(&rounder, &(uint32_t){bits << 23}, sizeof rounder);
    return x + rounder - rounder;
}

/* Rounds columns `first` up to `end`, into the panel's codes. */
static void store_codes(const block_layout *l, const lanes *x, const column *columns, int64_t first,
                        int64_t end, const grids *g, float *restrict drift,
                        uint8_t *restrict packed) {
    float top = (float)((1 << l->bits) - 1);
    lanes per_unit;
    EACH_ROW(r) {
        per_unit[r] = g->scale[r] > 0 ? 1 / g->scale[r] : 0;
    }
    for (int64_t c = first; c < end; c++) {
        uint32_t words[BLOCK_PANEL_ROWS];
        uint8_t *line = packed + block_column_offset(l, c) - c % BLOCK_WORD_BYTES;
        int shift = (int)(c % BLOCK_WORD_BYTES * 8 + (l->bits == 4 ? c & 4 : 0));
        memcpy(words, line, sizeof words);
        EACH_ROW(r) {
            float wanted = (x[c][r] - drift[r] * columns[c].lean) * per_unit[r];
            float code = nearest_whole(clamped(wanted + g->zero[r], 0, top));
            drift[r] += ((code - g->zero[r]) * g->scale[r] - x[c][r]) * columns[c].mean;
            words[r] |= (uint32_t)(int32_t)code << shift;
        }
        memcpy(line, words, sizeof words);
    }
}

static bool suits_halves(float peak) {
    return peak == 0 || (peak >= LEAST_HALF_PEAK && peak <= MOST_HALF_PEAK);
}

static void round_panel(const block_layout *l, const lanes *x, const column *columns,
                        const float *peaks, int64_t first_row, const rounded_matrix *m) {
    uint8_t *packed = (uint8_t *)m->codes->tensor.data + block_row_offset(l, first_row);
    int64_t index = block_param_index(l, first_row, 0);
    lanes drift = {0};
    for (int64_t c = 0; c < l->columns; c += block_length(l), index += BLOCK_PANEL_ROWS) {
        int64_t count = min64(block_length(l), l->columns - c);
        grids g = choose_grids(x + c, columns + c, count, (float)((1 << l->bits) - 1));
        EACH_ROW(r) {
            g.scale[r] = suits_halves(peaks[r]) ? nearest_half(g.scale[r]) : g.scale[r];
            ((float *)m->scale->tensor.data)[index + r] = g.scale[r];
            ((uint8_t *)m->zero_point->tensor.data)[index + r] = (uint8_t)g.zero[r];
        }
        store_codes(l, x, columns, c, c + count, &g, drift, packed);
    }
}

static constant *new_of_type(fxq_context *ctx, fxq_tensor type) {
    return constant_new(ctx, &type);
}

bool round_matrix(fxq_context *ctx, const rounding_job *job, rounded_matrix *m) {
    const block_layout *l = &job->layout;
    arena scratch = {.ctx = ctx};
    m->codes = new_of_type(ctx, block_codes_type(l));
    m->scale = new_of_type(ctx, block_params_type(l, FXQ_F32));
    m->zero_point = new_of_type(ctx, block_params_type(l, FXQ_U8));
    const column *columns = describe_columns(&scratch, job);
    lanes *x = ARENA_NEW(&scratch, lanes, l->columns);
    bool is_finite = !failed(ctx);
    bool has_halves = true;
    if (is_finite)
        memset(m->codes->tensor.data, 0, tensor_bytes(&m->codes->tensor));
    for (int64_t row = 0; is_finite && row < l->rows && progress_poll(ctx);
         row += BLOCK_PANEL_ROWS) {
        lanes peaks;
        is_finite = load_panel(job, columns, row, x, peaks);
        if (is_finite)
            round_panel(l, (const lanes *)x, columns, peaks, row, m);
        EACH_ROW(r) {
            has_halves = has_halves && suits_halves(peaks[r]);
        }
    }
    constant *halves = is_finite && has_halves && !failed(ctx)
                           ? new_of_type(ctx, block_params_type(l, FXQ_F16))
                           : NULL;
    if (halves) {
        tensor_convert(&halves->tensor, &m->scale->tensor);
        constant_release(m->scale);
        m->scale = halves;
    }
    arena_free(&scratch);
    return is_finite && !failed(ctx);
}
