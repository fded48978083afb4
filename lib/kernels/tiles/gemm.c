/* Cutting a panel's rows into tiles. gemm.h has the overview. A full tile with a common epilogue is
 * *fused*: its sums become results in their registers. Other tiles store theirs for finish.c. */
#include "kernels/tiles/endings.h"
#include "kernels/tiles/sums.h"

/* The rows of the left side that are still to come. */
typedef struct feed {
    int64_t row, end;
    cursor place;
    const uint8_t *next;
    const char *prefetch;
    int64_t prefetch_step;
} feed;

INLINE const uint8_t *row_address(const gemm_source *s, cursor c) {
    return s->base + c.image * s->image_step + c.y * s->y_step + c.x * s->x_step;
}

INLINE void take_rows(tile *t, feed *f, const gemm_source *s, int rows) {
    if (f->place.x + rows < s->width) {
        EACH_OF(r, TILE_ROWS) {
            t->rows[r] = f->next + min64(r, rows) * s->x_step;
        }
        f->next += rows * s->x_step;
        f->place.x += rows;
        return;
    }
    EACH_OF(r, TILE_ROWS) {
        t->rows[r] = f->next;
        if (r >= rows)
            continue;
        if (++f->place.x < s->width) {
            f->next += s->x_step;
        } else {
            next_line(&f->place, s->height);
            f->next = row_address(s, f->place);
        }
    }
}

/* The tiles each fetch a share of the next panel. */
INLINE void take_prefetch(tile *t, feed *f, const gemm_source *s) {
    t->prefetch = f->prefetch;
    t->prefetch_step = f->prefetch_step;
    f->prefetch += f->prefetch_step * s->runs_x * s->runs_y * s->run_words;
}

INLINE void end_tile(const gemm *g, const sums *formed, int64_t row, row_width w, ending end) {
    if (end >= FLOATS_AS_THEY_ARE) {
        EACH_OF(r, TILE_ROWS) {
            end_in_floats(g, formed->codes[r], formed->floats[r], row + r, w, end);
        }
        return;
    }
    const int together = rows_packed_together(w);
    vb codes[TILE_ROWS];
    UNROLLED
    for (int r = 0; r < TILE_ROWS; r += together) {
        int rows = (int)min64(together, TILE_ROWS - r);
        codes[r] = requantize(g, formed->codes + r, row + r, rows, w, end == CODES_PLUS_RESIDUAL);
        if (end == CODES_ALONE)
            store_codes(g, codes[r], row + r, rows, w);
    }
    /* A residual read just after a store beside it would wait for that store. */
    UNROLLED
    for (int r = 0; r < TILE_ROWS; r += together)
        if (end == CODES_PLUS_RESIDUAL)
            store_codes(g, codes[r], row + r, (int)min64(together, TILE_ROWS - r), w);
}

/* Full tiles whose sums become results without leaving their registers. */
INLINE void run_fused(const gemm *job, const gemm_source *source, feed *rows, ending end,
                      int vectors) {
    const gemm g = *job;
    const gemm_source s = *source;
    const tile_form form = {TILE_ROWS, vectors,
                            end == FLOATS_AS_THEY_ARE ? FORM_FLOATS : FORM_CODES};
    feed f = *rows;
    for (; f.end - f.row >= 2 * TILE_ROWS - 2 || f.end - f.row == TILE_ROWS; f.row += TILE_ROWS) {
        tile t = {.runs = &s, .weights = g.panel, .start = g.columns.start};
        take_prefetch(&t, &f, &s);
        take_rows(&t, &f, &s, TILE_ROWS);
        sums formed;
        form_sums(&formed, &t, form);
        const gemm late = *read_anew(job);
        const row_width width =
            STORES_ANY_LENGTH ? width_of(&late, vectors) : (row_width){vectors, vectors * LANES};
        end_tile(&late, &formed, f.row, width, end);
    }
    *rows = f;
}

/* Whether to compile a fused tile for this epilogue and width; if not, run_in_blocks() does all the
 * rows. Int8 layers with float results get only the full width: they are usually deep, so fusing
 * saves little. */
INLINE bool is_worth_its_code(ending end, int vectors) {
    if (IS_PORTABLE)
        return false;
    if (end == FLOATS_AS_THEY_ARE)
        return !CODES_ONLY && vectors <= TILE_VECTORS;
    return end < FLOATS_AS_THEY_ARE ? vectors <= TILE_VECTORS : vectors == TILE_VECTORS;
}

#define DEFINE_RUN(end, vectors)                                                           \
    static void fused_##end##_##vectors(const gemm *g, const gemm_source *s, feed *rows) { \
        if (is_worth_its_code((end), (vectors)))                                           \
            run_fused(g, s, rows, (end), (vectors));                                       \
    }
#define LIST_RUN(end, vectors) \
    [end][(vectors)-1] = IF_USED(ending, end, IF_USED(width, vectors, fused_##end##_##vectors)),
/* clang-format off */
#define FOR_RUNS(X)                                                                                \
    FOR_WIDTHS(X, CODES_ALONE) FOR_WIDTHS(X, CODES_PLUS_RESIDUAL) FOR_WIDTHS(X, FLOATS_AS_THEY_ARE) \
    FOR_WIDTHS(X, FLOATS_ALIKE) FOR_WIDTHS(X, FLOATS_BY_ROW)
/* clang-format on */

FOR_RUNS(DEFINE_RUN)

typedef void fused_run(const gemm *g, const gemm_source *s, feed *rows);
static fused_run *const fused_runs[ENDING_COUNT][MOST_VECTORS] = {FOR_RUNS(LIST_RUN)};

static void take_off_zero_points(const gemm *g, tile_function *multiply, tile t, int rows) {
    static const sum_row nothing;
    sum_row excess[TILE_ROWS];
    sum_row *formed = t.sums;
    t.weights = g->zero_panel;
    t.start = &nothing;
    t.sums = excess;
    multiply(&t);
    subtract_sums(formed, excess, rows, vectors_of(g));
}

static bool is_deep(const gemm *g, const gemm_source *s) {
    return MAY_USE(extra, deep) && is_float(g->kind) &&
           s->runs_x * s->runs_y * s->run_words > LONGEST_CHAIN;
}

static void add_piece(const gemm *g, tile_function *multiply, tile piece, int rows) {
    sum_row part[TILE_ROWS];
    sum_row *totals = piece.sums;
    piece.sums = part;
    multiply(&piece);
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors_of(g); v++)
            totals[r].floats[v] += part[r].floats[v];
}

/* Gives `count` words of a row from number `first` on, as one run. If they lie in several, they are
 * gathered in `room`. */
static const uint8_t *piece_of(const uint8_t *row, const gemm_source *s, int64_t first,
                               int64_t count, float *room) {
    int64_t word = first % s->run_words;
    for (int64_t run = first / s->run_words, done = 0; done < count; run++, word = 0) {
        const uint8_t *from = row + run / s->runs_x * s->run_y_step +
                              run % s->runs_x * s->run_x_step + word * GEMM_WORD;
        int64_t words = min64(count - done, s->run_words - word);
        if (words == count)
            return from;
        memcpy(room + done, from, (size_t)words * GEMM_WORD);
        done += words;
    }
    return (const uint8_t *)room;
}

/* A deep sum, as base/layer_order.h defines it. */
static __attribute__((noinline)) void multiply_in_pieces(const gemm *g, tile_function *multiply,
                                                         tile t, int rows) {
    static const sum_row nothing;
    const gemm_source *s = t.runs;
    float gathered[TILE_ROWS][CHAIN_PIECE];
    gemm_source one_run = {.runs_x = 1, .runs_y = 1};
    tile piece = t;
    piece.runs = &one_run;
    memset(t.sums, 0, (size_t)rows * sizeof *t.sums);
    int64_t depth = s->runs_x * s->runs_y * s->run_words;
    for (int64_t word = 0; word < depth; word += CHAIN_PIECE) {
        one_run.run_words = min64(CHAIN_PIECE, depth - word);
        for (int r = 0; r < rows; r++)
            piece.rows[r] = piece_of(t.rows[r], s, word, one_run.run_words, gathered[r]);
        add_piece(g, multiply, piece, rows);
        piece.start = &nothing;
        piece.weights += one_run.run_words * vectors_of(g) * weight_bytes(FORM_FLOATS);
        piece.prefetch += one_run.run_words * t.prefetch_step;
    }
}

/* Tiles that are not fused. An activation curve is applied to a block of many rows, which hides its
 * latency. Other epilogues follow each tile, so that stores which miss the cache overlap the next.
 */
static void run_in_blocks(const gemm *g, const gemm_source *s, feed f) {
    tile_kind kind = is_float(g->kind) ? FORM_FLOATS : FORM_CODES;
    int vectors = vectors_of(g);
    int block_rows = g->curve.kind != CURVE_NONE ? (int)GEMM_BLOCK_ROWS : TILE_ROWS;
    sum_row block[GEMM_BLOCK_ROWS];
    tile t = {.runs = s, .weights = g->panel, .start = g->columns.start};
    for (int held = 0; f.row < f.end;) {
        int rows = next_tile_rows(f.end - f.row);
        tile_function *multiply = FOR_ISA(tile_forms)[kind][rows - 1][vectors - 1];
        take_prefetch(&t, &f, s);
        t.sums = block + held;
        take_rows(&t, &f, s, rows);
        if (is_deep(g, s))
            multiply_in_pieces(g, multiply, t, rows);
        else
            multiply(&t);
        if (g->zero_panel)
            take_off_zero_points(g, multiply, t, rows);
        f.row += rows;
        held += rows;
        if (f.row == f.end || held + TILE_ROWS > block_rows) {
            FOR_BASE(finish)(g, block, f.row - held, held);
            held = 0;
        }
    }
}

void FOR_ISA(gemm)(const gemm *g, const gemm_source *s, int64_t first, int64_t end) {
    assert(first < end && s->run_words > 0 && g->column_count > 0 && g->column_count <= PANEL);
    feed f = {first, end, cursor_at(first, s->height, s->width)};
    f.next = row_address(s, f.place);
    f.prefetch = g->upcoming ? g->upcoming : g->panel;
    int64_t word_bytes = vectors_of(g) * weight_bytes(is_float(g->kind) ? FORM_FLOATS : FORM_CODES);
    if (g->upcoming)
        f.prefetch_step = min64(word_bytes / ceil_div(end - first, TILE_ROWS), MEMORY_ALIGNMENT);
    if (ends_plainly(g) && !is_deep(g, s) && (STORES_ANY_LENGTH || g->column_count % LANES == 0))
        fused_runs[ending_of(g)][vectors_of(g) - 1](g, s, &f);
    if (f.row < end)
        run_in_blocks(g, s, f);
}

void FOR_ISA(copy_codes)(void *to, const uint8_t *from, uint8_t padding, int64_t count) {
    uint16_t *restrict wide = to;
    if (CODES_PER_WORD == (int)GEMM_WORD && from)
        memcpy(to, from, (size_t)count);
    else if (CODES_PER_WORD == (int)GEMM_WORD)
        memset(to, padding, (size_t)count);
    else
        for (int64_t i = 0; i < count; i++)
            wide[i] = from ? from[i] : padding;
}
