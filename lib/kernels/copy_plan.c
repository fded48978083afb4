/* Planning a strided copy, and running the plan. See copies.h. */
#include "kernels/copies.h"

#include "kernels/ranges.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    TILE_BYTES = 8 << 10,
    LINE_BYTES = 64,
    /* Below this many bytes, a pattern takes longer to make than it saves. */
    LEAST_SHUFFLED_BYTES = 1024,
    /* A smaller matrix is too little work for a call of the transposing microkernel. */
    LEAST_MATRIX_BYTES = 512,
};

typedef struct axis_list {
    copy_axis at[MOST_COPY_AXES];
    int count;
    int64_t unit;
} axis_list;

/* Drops axes of size 1, merges neighbours, and takes a short contiguous row as the unit. */
static axis_list simplified(const copy_axis *axes, int count, int64_t element_size) {
    axis_list list = {.unit = element_size};
    for (const copy_axis *a = axes; a < axes + count; a++) {
        copy_axis *last = list.count ? &list.at[list.count - 1] : NULL;
        if (a->size == 1)
            continue;
        if (last && last->from == a->from * a->size && last->to == a->to * a->size)
            *last = (copy_axis){last->size * a->size, a->from, a->to};
        else
            list.at[list.count++] = *a;
    }
    const copy_axis last = list.count ? list.at[list.count - 1] : (copy_axis){0};
    if (last.from == list.unit && last.to == list.unit && last.size * list.unit <= TILE_BYTES) {
        list.unit *= last.size;
        list.count--;
    }
    return list;
}

static copy_axis take_axis(axis_list *list, int index) {
    if (index < 0)
        return (copy_axis){1};
    copy_axis taken = list->at[index];
    memmove(&list->at[index], &list->at[index + 1], (size_t)(--list->count - index) * sizeof taken);
    return taken;
}

/* Contiguous lanes of the result, and the byte that each comes from. */
typedef struct stretch {
    int64_t lane_bytes, piece_lanes;
    int64_t lanes, low, high;
    int64_t sources[MOST_PIECES * MOST_LANES];
} stretch;

/* 0 if the axis does not continue the stretch in the result. */
static int64_t most_repeats(const stretch *s, copy_axis a) {
    bool continues = a.to == s->lanes * s->lane_bytes;
    return continues ? min64(MOST_PIECES * s->piece_lanes / s->lanes, a.size) : 0;
}

static void repeat_stretch(stretch *s, int64_t times, int64_t step) {
    for (int64_t i = s->lanes; i < times * s->lanes; i++)
        s->sources[i] = s->sources[i - s->lanes] + step;
    s->lanes *= times;
    s->low += min64((times - 1) * step, 0);
    s->high += max64((times - 1) * step, 0);
}

/* From the first lane of a window to its last. */
static int64_t window_reach(const stretch *s) {
    return (s->piece_lanes - 1) * s->lane_bytes;
}

/* The fewest repeats along the axis that make whole pieces, or else the most that fit. */
static int64_t repeats_for_pieces(const stretch *s, copy_axis a) {
    const int64_t most = most_repeats(s, a);
    int64_t times = 1;
    while (times < most && (times * s->lanes % s->piece_lanes ||
                            s->high - s->low + (times - 1) * llabs(a.from) < window_reach(s)))
        times++;
    return times;
}

/* Returns the number of windows, which may be too many. They stay between the stretch's lowest and
 * highest sources, and so inside the operand. */
static int64_t make_piece(const stretch *s, int64_t first_lane, copy_piece *piece) {
    const int64_t *sources = s->sources + first_lane;
    const int shift = __builtin_ctzll((uint64_t)s->lane_bytes);
    memset(piece->picks, NOT_PICKED, sizeof piece->picks);
    piece->to = first_lane * s->lane_bytes;
    unsigned missing = (1U << s->piece_lanes) - 1;
    int64_t windows = 0;
    for (int k = 0; k < MOST_WINDOWS; k++) {
        int64_t start = s->high - window_reach(s);
        windows += missing != 0;
        for (int i = 0; missing >> i; i++)
            start = missing >> i & 1 ? min64(start, sources[i]) : start;
        for (int i = 0; missing >> i; i++) {
            if (missing >> i & 1 && sources[i] - start <= window_reach(s)) {
                piece->picks[k][i] = (uint8_t)((sources[i] - start) >> shift);
                missing &= ~(1U << i);
            }
        }
        piece->from[k] = start;
    }
    return missing ? MOST_WINDOWS + 1 : windows;
}

/* Makes the inner axes a pattern, which becomes the list's unit. False, with the list unchanged, if
 * their sources are too scattered for that to pay. */
static bool make_pattern(axis_list *list, int64_t lane_bytes, int64_t piece_lanes,
                         copy_plan *plan) {
    stretch s = {lane_bytes, piece_lanes, .lanes = 1};
    repeat_stretch(&s, list->unit / lane_bytes, lane_bytes);
    int axis = list->count - 1;
    for (; axis > 0 && most_repeats(&s, list->at[axis]) == list->at[axis].size; axis--)
        repeat_stretch(&s, list->at[axis].size, list->at[axis].from);
    const copy_axis a = list->at[axis];
    const int64_t times = repeats_for_pieces(&s, a);
    repeat_stretch(&s, times, a.from);
    if (s.lanes < piece_lanes || s.high - s.low < window_reach(&s))
        return false;
    copy_pattern *p = &plan->pattern;
    p->lane_bytes = lane_bytes;
    p->windows = p->count = 0;
    for (int64_t lane = 0; lane < s.lanes; lane += piece_lanes) {
        int64_t windows =
            make_piece(&s, min64(lane, s.lanes - piece_lanes), &p->pieces[p->count++]);
        p->windows = max64(p->windows, windows);
        if (windows > MOST_WINDOWS || windows * list->unit > piece_lanes * lane_bytes)
            return false;
    }
    const int64_t rest = a.size % times;
    plan->overlap = (copy_axis){rest > 0, rest * a.from, rest * a.to};
    list->at[axis] = (copy_axis){a.size / times, times * a.from, times * a.to};
    list->count = axis + 1;
    list->unit = s.lanes * lane_bytes;
    return true;
}

/* Words fill wider vectors than bytes do. */
static bool find_pattern(const copy_kernels *kernels, axis_list *list, copy_plan *plan) {
    const int64_t word = sizeof(int32_t);
    bool has_words = kernels->word_lanes && list->unit % word == 0;
    for (int i = 0; i < list->count; i++)
        has_words = has_words && list->at[i].from % word == 0;
    return kernels->shuffle &&
           ((has_words && make_pattern(list, word, kernels->word_lanes, plan)) ||
            make_pattern(list, 1, PIECE_BYTES, plan));
}

/* Where the columns skip through the source, the axis that reads what they skip, so that a tile
 * uses the whole of each cache line. Otherwise the next axis of the result. */
static int choose_rows(const axis_list *list) {
    const int last = list->count - 1;
    int best = last;
    for (int i = 0; i < last && list->unit < LINE_BYTES; i++)
        if (list->at[i].from != 0 && llabs(list->at[i].from) < llabs(list->at[best].from))
            best = i;
    return best == last ? last - 1 : best;
}

static copy_method choose_method(const kernel_set *isa, axis_list *list, copy_plan *plan) {
    const int64_t unit = list->unit;
    if (list->count == 0 || unit >= PIECE_BYTES)
        return COPY_UNITS;
    const copy_axis columns = list->at[list->count - 1];
    const copy_axis rows = list->count > 1 ? list->at[choose_rows(list)] : (copy_axis){1};
    const bool is_square = rows.from == unit && columns.to == unit && !(unit & (unit - 1)) &&
                           min64(rows.size, columns.size) * unit >= PIECE_BYTES;
    if (is_square && rows.size * columns.size * unit >= LEAST_MATRIX_BYTES)
        return COPY_TRANSPOSED;
    int64_t bytes = unit;
    for (int i = 0; i < list->count; i++)
        bytes *= list->at[i].size;
    const bool has_plain_rows =
        (columns.from == unit || columns.from == 0) && columns.size * unit >= LINE_BYTES;
    if (bytes >= LEAST_SHUFFLED_BYTES && !has_plain_rows && find_pattern(isa->copies, list, plan))
        return COPY_SHUFFLED;
    return is_square ? COPY_TRANSPOSED : COPY_UNITS;
}

/* The last tile along an axis also takes what is left over, so none is too narrow to transpose. */
static void choose_tiles(copy_plan *p) {
    const copy_grid *g = &p->grid;
    assert(g->unit > 0);
    const int64_t units = max64(TILE_BYTES / (g->unit * p->layers.size), 1);
    const bool is_crosswise = g->rows.from != 0 && llabs(g->rows.from) < llabs(g->columns.from);
    const int64_t least_rows =
        is_crosswise ? min64(g->rows.size, ceil_div(LINE_BYTES, g->unit)) : 1;
    p->tile_columns = max64(units / least_rows, 1);
    if (p->tile_columns > PIECE_BYTES)
        p->tile_columns -= p->tile_columns % PIECE_BYTES;
    p->tile_columns = min64(p->tile_columns, g->columns.size);
    p->tile_rows = min64(round_up(max64(units / p->tile_columns, 1), least_rows), g->rows.size);
    p->row_tiles = g->rows.size / p->tile_rows;
    p->column_tiles = g->columns.size / p->tile_columns;
    p->tiles = p->row_tiles * p->column_tiles;
    for (int i = 0; i < p->outer_count; i++)
        p->tiles *= p->outer[i].size;
}

void copy_bind(const kernel_set *isa, const copy_axis *axes, int count, int64_t element_size,
               copy_plan *plan) {
    axis_list list = simplified(axes, count, element_size);
    plan->overlap = (copy_axis){0};
    plan->method = choose_method(isa, &list, plan);
    const int rows = choose_rows(&list);
    plan->grid.columns = take_axis(&list, list.count - 1);
    plan->grid.rows = take_axis(&list, rows);
    plan->grid.unit = list.unit;
    plan->layers = (copy_axis){1};
    const copy_axis few = plan->grid.rows;
    /* A grid that is far less than a tile takes a longer axis for its rows. */
    if (plan->method != COPY_TRANSPOSED && list.count > 0 &&
        list.at[list.count - 1].size > few.size &&
        few.size * plan->grid.columns.size * list.unit <= TILE_BYTES / 4) {
        plan->layers = few;
        plan->grid.rows = take_axis(&list, list.count - 1);
    }
    plan->outer_count = list.count;
    memcpy(plan->outer, list.at, sizeof plan->outer);
    choose_tiles(plan);
}

typedef struct copy_job {
    const copy_kernels *kernels;
    const copy_plan *plan;
    const uint8_t *x;
    uint8_t *y;
} copy_job;

static void copy_tile(const copy_job *j, int64_t from, int64_t to, int64_t row_tile,
                      int64_t column_tile) {
    const copy_plan *p = j->plan;
    const int64_t row = row_tile * p->tile_rows;
    const int64_t column = column_tile * p->tile_columns;
    const bool ends_rows = column_tile == p->column_tiles - 1;
    copy_grid g = p->grid;
    g.rows.size = row_tile == p->row_tiles - 1 ? g.rows.size - row : p->tile_rows;
    g.columns.size = ends_rows ? g.columns.size - column : p->tile_columns;
    const uint8_t *x = j->x + (from + row * g.rows.from + column * g.columns.from);
    uint8_t *y = j->y + (to + row * g.rows.to + column * g.columns.to);
    if (p->method != COPY_SHUFFLED) {
        (p->method == COPY_TRANSPOSED ? j->kernels->transpose : j->kernels->copy)(x, y, &g);
        return;
    }
    j->kernels->shuffle(x, y, &g, &p->pattern);
    if (ends_rows && p->overlap.size) {
        const int64_t last = g.columns.size - 1;
        g.columns.size = 1;
        j->kernels->shuffle(x + (last * g.columns.from + p->overlap.from),
                            y + (last * g.columns.to + p->overlap.to), &g, &p->pattern);
    }
}

static void copy_tiles(const void *job, int64_t first, int64_t end) {
    const copy_job *j = job;
    const copy_plan *p = j->plan;
    int64_t column = first % p->column_tiles;
    int64_t row = first / p->column_tiles % p->row_tiles;
    int64_t rest = first / p->column_tiles / p->row_tiles;
    int64_t at[MOST_COPY_AXES];
    int64_t from = 0;
    int64_t to = 0;
    for (int i = p->outer_count - 1; i >= 0; rest /= p->outer[i--].size) {
        at[i] = rest % p->outer[i].size;
        from += at[i] * p->outer[i].from;
        to += at[i] * p->outer[i].to;
    }
    for (; first < end; first++) {
        for (int64_t i = 0; i < p->layers.size; i++)
            copy_tile(j, from + i * p->layers.from, to + i * p->layers.to, row, column);
        if (++column < p->column_tiles)
            continue;
        column = 0;
        if (++row < p->row_tiles)
            continue;
        row = 0;
        for (int i = p->outer_count - 1; i >= 0; i--) {
            const int64_t move = at[i] + 1 < p->outer[i].size ? 1 : -at[i];
            at[i] += move;
            from += move * p->outer[i].from;
            to += move * p->outer[i].to;
            if (at[i])
                break;
        }
    }
}

void copy_run(const kernel_set *isa, const copy_plan *plan, const void *x, void *y, pool *workers) {
    const int64_t tile_bytes =
        plan->layers.size * plan->tile_rows * plan->tile_columns * plan->grid.unit;
    run_ranges(workers, plan->tiles, tile_bytes / (int64_t)sizeof(float), copy_tiles,
               &(copy_job){isa->copies, plan, x, y});
}

typedef struct whole_job {
    const uint8_t *x;
    uint8_t *y;
    int64_t bytes;
} whole_job;

static void copy_lines(const void *job, int64_t first, int64_t end) {
    const whole_job *j = job;
    first *= LINE_BYTES;
    memcpy(j->y + first, j->x + first, (size_t)(min64(end * LINE_BYTES, j->bytes) - first));
}

void copy_whole(const void *x, void *y, int64_t bytes, pool *workers) {
    run_ranges(workers, ceil_div(bytes, LINE_BYTES), LINE_BYTES / sizeof(float), copy_lines,
               &(whole_job){x, y, bytes});
}
