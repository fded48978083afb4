/* Softmax and the normalizations are a few folds and maps, over as many lines at a time as stay in
 * the cache. */
#include "kernels/norms.h"

enum { MOST_ROWS = 32, MOST_COLUMNS = 256, CACHED_FLOATS = 6 << 10, ROWS_TOGETHER = 4 };

/* The folds advance four rows together, or four pieces of a long one, and finish up to 16. */
static int64_t rows_at_once(int64_t length, int64_t room) {
    int64_t rows = length < (int64_t)ROWS_TOGETHER * SUM_PIECE ? MOST_ROWS : 1;
    while (rows > ROWS_TOGETHER && rows * length > room)
        rows /= 2;
    return rows;
}

static line_set rows_of(const float *x, int64_t rows, int64_t length) {
    return (line_set){x, NULL, rows, length, 1, length, 1, 1, .centre_step = 1};
}

static void fold_into(const kernel_set *isa, fold_kind kind, line_set *s, float *y) {
    s->y = y;
    fold_lines(isa, kind, s);
}

/* Raises at most MOST_ROWS rows of at most a piece, and adds them up. */
static NOT_COPIED void raise_pieces(const kernel_set *isa, row_map *m, float *totals) {
    _Alignas(64) float partials[MOST_ROWS * PARTIAL_SUMS];
    m->partials = partials;
    isa->norms->raise(m);
    m->partials = NULL;
    line_set rows = rows_of(partials, m->rows, PARTIAL_SUMS);
    fold_into(isa, FOLD_SUM, &rows, totals);
}

static float raise_long_row(const kernel_set *isa, const row_map *m, int64_t row) {
    float peaks[MOST_ROWS];
    float pieces[MOST_ROWS];
    double total = 0;
    for (int i = 0; i < MOST_ROWS; i++)
        peaks[i] = m->centre.values[row];
    for (int64_t at = 0; at < m->length;) {
        const int64_t left = m->length - at;
        row_map part = {m->x + row * m->x_step + at,
                        m->y + row * m->y_step + at,
                        min64(max64(left / SUM_PIECE, 1), MOST_ROWS),
                        min64(left, SUM_PIECE),
                        SUM_PIECE,
                        SUM_PIECE,
                        {peaks},
                        .ahead = m->ahead,
                        .keeps_exponents = m->keeps_exponents};
        raise_pieces(isa, &part, pieces);
        for (int64_t i = 0; i < part.rows; i++)
            total += pieces[i];
        at += part.rows * part.length;
    }
    return (float)total;
}

static void softmax_rows_of(const kernel_set *isa, bool logarithm, row_map m) {
    enum { LONGEST_PADDED = 64 };
    _Alignas(64) float padded[MOST_ROWS * LONGEST_PADDED];
    float peaks[MOST_ROWS];
    float totals[MOST_ROWS];
    line_set rows = rows_of(m.x, m.rows, m.length);
    fold_into(isa, FOLD_PEAK, &rows, peaks);
    m.centre.values = peaks;
    m.keeps_exponents = logarithm;
    row_map raised = m;
    /* A load waits long for a store of part of a vector that it overlaps, as the next row's would.
     */
    if (m.length < LONGEST_PADDED) {
        raised.y = padded;
        raised.y_step = round_up(m.length, PARTIAL_SUMS);
    }
    if (m.length <= SUM_PIECE)
        raise_pieces(isa, &raised, totals);
    for (int64_t r = 0; m.length > SUM_PIECE && r < m.rows; r++)
        totals[r] = raise_long_row(isa, &raised, r);
    isa->norms->invert(totals, m.rows, logarithm);
    m.x = raised.y;
    m.x_step = raised.y_step;
    isa->norms->finish_softmax(&m, totals);
}

/* Maps a tile whose columns each have one of `values`. Narrow rows that touch are taken several as
 * one, with the values repeated, to fill the vectors. */
static void map_columns(void (*map)(const row_map *), row_map m, float *values) {
    const int64_t most = m.x_step == m.length && m.length < 64 ? MOST_COLUMNS / m.length : 1;
    const int64_t joined = m.rows >= 4 * most ? most - (most > 16 ? most % 16 : 0) : 1;
    row_map wide = m;
    for (int64_t i = m.length; i < joined * m.length; i++)
        values[i] = values[i - m.length];
    wide.rows /= joined;
    wide.length *= joined;
    wide.y_step = wide.x_step *= joined;
    map(&wide);
    m.rows -= wide.rows * joined;
    if (!m.rows)
        return;
    m.x += wide.rows * wide.x_step;
    m.y += wide.rows * wide.x_step;
    map(&m);
}

static NOT_COPIED void softmax_columns(const kernel_set *isa, bool logarithm, const row_map m) {
    _Alignas(64) float peaks[MOST_COLUMNS];
    _Alignas(64) float totals[MOST_COLUMNS];
    line_set columns = {m.x, NULL, 1, m.rows, m.length, .step = m.x_step};
    row_map next = m;
    fold_into(isa, FOLD_MAX, &columns, peaks);
    next.centre = (row_factor){peaks, true};
    map_columns(isa->norms->raise, next, peaks);
    columns.x = m.y;
    fold_into(isa, FOLD_SUM, &columns, totals);
    isa->norms->invert(totals, m.length, logarithm);
    next = m;
    if (logarithm) {
        for (int64_t j = 0; j < m.length; j++)
            peaks[j] = -peaks[j];
        next.bias = (row_factor){peaks, true};
        map_columns(isa->norms->normalize, next, peaks);
    }
    next.x = m.y;
    *(logarithm ? &next.bias : &next.weight) = (row_factor){totals, true};
    map_columns(isa->norms->normalize, next, totals);
}

static void softmax_short_rows(const kernel_set *isa, bool logarithm, const line_set *s) {
    _Alignas(64) float turned[2][SHORT_ROW * TURNED_ROWS];
    for (int64_t b = 0; b < s->blocks; b += TURNED_ROWS) {
        const int64_t rows = min64(s->blocks - b, TURNED_ROWS);
        turn_floats(isa, (const float *)s->x + b * s->length, s->length, turned[0], rows, rows,
                    s->length);
        softmax_columns(isa, logarithm,
                        (row_map){turned[0], turned[1], s->length, rows, rows, rows});
        turn_floats(isa, turned[1], rows, (float *)s->y + b * s->length, s->length, s->length,
                    rows);
    }
}

void softmax_lines(const kernel_set *isa, bool logarithm, const line_set *s) {
    const float *x = s->x;
    float *y = s->y;
    if (has_short_rows(s)) {
        softmax_short_rows(isa, logarithm, s);
        return;
    }
    if (s->step == 1) {
        /* The cache also holds the results, and the next rows as they are fetched. */
        const int64_t most = rows_at_once(s->length, CACHED_FLOATS / 2);
        for (int64_t b = 0; b < s->blocks; b += most)
            softmax_rows_of(
                isa, logarithm,
                (row_map){x + b * s->length, y + b * s->length, min64(s->blocks - b, most),
                          s->length, s->length, s->length,
                          .ahead = most > 1 && b + 2 * most <= s->blocks ? most * s->length : 0});
        return;
    }
    for (int64_t b = 0; b < s->blocks; b++)
        for (int64_t j = 0; j < s->width; j += MOST_COLUMNS)
            softmax_columns(isa, logarithm,
                            (row_map){x + b * s->x_block + j, y + b * s->x_block + j, s->length,
                                      min64(s->width - j, MOST_COLUMNS), s->step, s->step});
}

static NOT_COPIED void mean_into(const kernel_set *isa, line_set *rows, float *y) {
    fold_into(isa, FOLD_SUM, rows, y);
    divide_sums(isa, y, rows->blocks, rows->length);
}

static NOT_COPIED void find_long_means(const kernel_set *isa, line_set rows, float *means) {
    float guesses[MOST_ROWS];
    line_set starts = rows;
    starts.length = FIRST_GUESS_TERMS;
    mean_into(isa, &starts, guesses);
    rows.centres = guesses;
    mean_into(isa, &rows, means);
    for (int64_t r = 0; r < rows.blocks; r++)
        means[r] += guesses[r];
}

/* Maps a group norm's rows as planes, each with its channel's weight and bias. */
static void normalize_planes(const kernel_set *isa, const row_norm *n, const row_map *groups,
                             int64_t channel) {
    const int64_t per_group = n->length / n->pixels;
    float factors[4][MOST_ROWS];
    row_map m = {
        groups->x,    groups->y,    0,           n->pixels, n->pixels, n->pixels, {factors[0]},
        {factors[1]}, {factors[2]}, {factors[3]}};
    for (int64_t r = 0; r < groups->rows; r++) {
        for (int64_t plane = 0; plane < per_group; plane++) {
            factors[0][m.rows] = groups->centre.values[r];
            factors[1][m.rows] = groups->scale.values[r];
            factors[2][m.rows] = n->weight ? n->weight[channel] : 1;
            factors[3][m.rows] = n->bias ? n->bias[channel] : -0.0F;
            channel = channel + 1 < n->channels ? channel + 1 : 0;
            if (++m.rows < MOST_ROWS)
                continue;
            isa->norms->normalize(&m);
            m.x += m.rows * m.length;
            m.y += m.rows * m.length;
            m.rows = 0;
        }
    }
    isa->norms->normalize(&m);
}

void normalize_rows(const kernel_set *isa, const row_norm *n) {
    const int64_t most = rows_at_once(n->length, CACHED_FLOATS);
    float means[MOST_ROWS] = {0};
    float scales[MOST_ROWS];
    for (int64_t first = 0; first < n->rows; first += most) {
        const int64_t count = min64(n->rows - first, most);
        line_set rows = rows_of(n->x + first * n->length, count, n->length);
        if (n->centres && n->length > SUM_PIECE)
            find_long_means(isa, rows, means);
        else if (n->centres)
            mean_into(isa, &rows, means);
        rows.centres = means;
        fold_into(isa, FOLD_SQUARES, &rows, scales);
        isa->norms->invert_spreads(scales, count, (float)n->length, n->eps);
        row_map m = {rows.x,
                     n->y + first * n->length,
                     count,
                     n->length,
                     n->length,
                     n->length,
                     {means},
                     {scales},
                     {n->weight, true},
                     {n->bias, true}};
        if (n->channels)
            normalize_planes(isa, n, &m,
                             (n->first_channel + first * (n->length / n->pixels)) % n->channels);
        else
            isa->norms->normalize(&m);
    }
}
