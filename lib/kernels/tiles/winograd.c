/* 3x3 convolution of stride 1 by Winograd's F(4x4, 3x3): 36 multiplications for a patch of 16
 * results, rather than 144.
 *
 * For a 6x6 patch d of one input channel and a 3x3 filter g, the results are
 *
 *     A' [(G g G') * (B' d B)] A         where * multiplies element by element.
 *
 * The sum over input channels moves inside the brackets, so each of the 36 *positions* is an
 * ordinary GEMM of patches by filters. TRANSFORM_INPUT is B', WEIGHT_AT is G and TRANSFORM_SUMS is
 * A', all in base/layer_order.h. Each is applied down the columns and then along the rows.
 *
 * In int8 the result is exact, although the usual G has fractions:
 *
 * 1. The rows of G are multiplied by 4, -6, -6, 24, 24 and 1, which makes them integers, and the
 *    matching columns of A' by 24 over those. Two passes make each result 24 * 24 = 576 times the
 *    true sum S.
 * 2. The magnitudes in a row of B' add up to at most 10, and in a row of G to at most 7. So a
 *    transformed code is within 100 * 255 and a transformed weight within 49 * 128: both fit int16.
 * 3. Their sums may overflow int32, but only additions and multiplications follow, so 576 S is
 *    still right modulo 2^32.
 * 4. 576 is 9 * 64. Multiplying by the inverse of 9 modulo 2^32 leaves 64 S, and an arithmetic
 *    shift leaves S, provided that |S| < 2^25. ../products/patches.c accepts only weights for which
 *    no codes can break that.
 *
 * Weights are transformed from their ordinary panel at each use. That costs a few percent, and
 * spares eight times their memory and its bandwidth. */
#include "kernels/tiles/tiles.h"

enum { SIDE = WINOGRAD_SIDE, OUT = WINOGRAD_OUT, TAPS = 3, POSITIONS = SIDE * SIDE };
enum { PATCHES_PER_BLOCK = GEMM_BLOCK_ROWS / OUT };

static_assert(!WINOGRAD_CODE_PATCHES || !CODE_OFFSET, "the transforms take codes as they are");

typedef uint32_t wrapping __attribute__((vector_size(sizeof(vi))));
typedef int16_t shorts __attribute__((vector_size(sizeof(vi))));

/* Applies a transform down the columns of a patch, and then along its rows. */
#define BOTH_PASSES(transform, type, size, from, ...)                                         \
    do {                                                                                      \
        type half[SIDE][size];                                                                \
        UNROLLED                                                                              \
        for (int j = 0; j < SIDE; j++) {                                                      \
            type column[] = {from(0, j), from(1, j), from(2, j),                              \
                             from(3, j), from(4, j), from(5, j)};                             \
            transform(type, half[j], column[0], column[1], column[2], column[3], column[4],   \
                      column[5]);                                                             \
        }                                                                                     \
        UNROLLED                                                                              \
        for (int i = 0; i < (size); i++) {                                                    \
            type line[size];                                                                  \
            transform(type, line, half[0][i], half[1][i], half[2][i], half[3][i], half[4][i], \
                      half[5][i]);                                                            \
            UNROLLED                                                                          \
            for (int j = 0; j < (size); j++)                                                  \
                __VA_ARGS__;                                                                  \
        }                                                                                     \
    } while (0)

typedef struct patch {
    int64_t image, y, x; /* of its first result */
} patch;

INLINE patch patch_at(const winograd_source *s, int64_t index) {
    int64_t across = ceil_div(s->x.out, OUT);
    int64_t down = ceil_div(s->y.out, OUT);
    return (patch){index / across / down, index / across % down * OUT, index % across * OUT};
}

static void transform_float_patch(const uint8_t *const pixels[SIDE][SIDE], int64_t words, char *to,
                                  int64_t position_bytes) {
#define PIXEL(i, j) vf_load((const float *)pixels[i][j] + word, LANES)
    for (int64_t word = 0; word < words; word += LANES, to += sizeof(vf))
        BOTH_PASSES(TRANSFORM_INPUT, vf, SIDE, PIXEL,
                    *(vf *)(to + (i * SIDE + j) * position_bytes) = line[j]);
#undef PIXEL
}

static void transform_code_patch(const uint8_t *const pixels[SIDE][SIDE], int64_t words, char *to,
                                 int64_t position_bytes) {
#define PIXEL(i, j) ((shorts)widen_codes(pixels[i][j] + 2 * word))
    for (int64_t word = 0; word < words; word += LANES, to += sizeof(vi))
        BOTH_PASSES(TRANSFORM_INPUT, shorts, SIDE, PIXEL,
                    *(shorts *)(to + (i * SIDE + j) * position_bytes) = line[j]);
#undef PIXEL
}

void FOR_ISA(winograd_input)(const winograd_source *s, product_kind kind) {
    assert(s->channels % (is_float(kind) ? LANES : 2 * LANES) == 0);
    winograd_room room = winograd_room_for(PANEL, kind, s->channels, s->patches);
    int64_t pixel_bytes = s->channels * (is_float(kind) ? GEMM_WORD : 1);
    uint8_t *padding = memset(s->scratch + room.padding, s->padding, (size_t)pixel_bytes);
    for (int64_t index = 0; index < s->patches; index++) {
        patch p = patch_at(s, s->first_patch + index);
        const uint8_t *pixels[SIDE][SIDE];
        for (int i = 0; i < SIDE; i++) {
            for (int j = 0; j < SIDE; j++) {
                int64_t y = p.y + i - s->y.before;
                int64_t x = p.x + j - s->x.before;
                bool inside = y >= 0 && y < s->y.in && x >= 0 && x < s->x.in;
                pixels[i][j] = inside
                                   ? s->base + ((p.image * s->y.in + y) * s->x.in + x) * pixel_bytes
                                   : padding;
            }
        }
        (is_float(kind) ? transform_float_patch : transform_code_patch)(
            (const uint8_t *const(*)[SIDE])pixels, room.words,
            s->scratch + index * room.words * GEMM_WORD, room.input_step);
    }
}

/* Makes the panels of row `i` of the positions, from nine taps that lie `count` vectors apart. */
#define TRANSFORM_WEIGHTS(type, i, tap, to, position_step)                                       \
    do {                                                                                         \
        type across[TAPS];                                                                       \
        UNROLLED                                                                                 \
        for (int x = 0; x < TAPS; x++)                                                           \
            across[x] = WEIGHT_AT(i, tap(x), tap(TAPS + x), tap(2 * TAPS + x));                  \
        UNROLLED                                                                                 \
        for (int j = 0; j < SIDE; j++)                                                           \
            ((type *)(to))[j * (position_step)] = WEIGHT_AT(j, across[0], across[1], across[2]); \
    } while (0)

INLINE void transform_weight_row(const gemm *g, const winograd_room *room, int vectors, int i,
                                 vi *to) {
    int64_t count = room->words * vectors;
    int64_t step = room->weight_step / (int64_t)sizeof(vi);
    const char *panel = g->panel;
    if (is_float(g->kind)) {
#define TAP(t) ((const vf *)panel)[(t)*count + at]
        for (int64_t at = 0; at < count; at++)
            TRANSFORM_WEIGHTS(vf, i, TAP, to + at, step);
#undef TAP
        return;
    }
    const int pairs = CODES_PER_WORD / 2;
#define TAP(t) ((shorts)widen_weights(from + (t) * (count * LANES * 2), pair))
    for (int64_t word = room->words / pairs; word > 0; word--, to += (pairs - 1) * vectors) {
        for (int v = 0; v < vectors; v++, to++, panel += weight_bytes(FORM_CODES)) {
            const char *from = panel;
            UNROLLED
            for (int pair = 0; pair < pairs; pair++)
                TRANSFORM_WEIGHTS(shorts, i, TAP, to + (ptrdiff_t)pair * vectors, step);
        }
    }
#undef TAP
}

static void transform_weights(const gemm *g, const winograd_room *room, int vectors, int row,
                              vi *to) {
    UNROLLED
    for (int i = 0; i < SIDE; i++)
        if (i == row)
            transform_weight_row(g, room, vectors, i, to);
}

static void multiply_positions(const gemm *g, const winograd_source *s, const winograd_room *room,
                               int vectors) {
    static const sum_row nothing;
    tile_kind kind = is_float(g->kind) ? FORM_FLOATS : FORM_PAIRS;
    gemm_source runs = {.runs_x = 1, .runs_y = 1, .run_words = room->words};
    tile t = {.runs = &runs, .start = &nothing};
    char *weights = s->scratch + room->weights;
    /* The tiles each fetch a share of the next panel. */
    int64_t tap_bytes = room->words * vectors * (kind == FORM_FLOATS ? GEMM_WORD : 2) * LANES;
    int64_t words_in_all = POSITIONS * ceil_div(s->patches, TILE_ROWS) * room->words;
    t.prefetch = g->upcoming ? g->upcoming : g->panel;
    t.prefetch_step = g->upcoming ? TAPS * TAPS * tap_bytes / words_in_all : 0;
    for (int position = 0; position < POSITIONS; position++) {
        if (position % SIDE == 0)
            transform_weights(g, room, vectors, position / SIDE, (vi *)weights);
        t.weights = weights + position % SIDE * room->weight_step;
        const uint8_t *left = (const uint8_t *)s->scratch + position * room->input_step;
        for (int64_t done = 0; done < s->patches;) {
            int rows = next_tile_rows(s->patches - done);
            t.sums = (sum_row *)(s->scratch + room->sums + position * room->sum_step) + done;
            for (int r = 0; r < rows; r++, done++)
                t.rows[r] = left + done * room->words * GEMM_WORD;
            FOR_ISA(tile_forms)[kind][rows - 1][vectors - 1](&t);
            t.prefetch += t.prefetch_step * room->words;
        }
    }
}

/* Divides by 576 = 9 * 2^6, as step 4 of the overview says. The constant is 1/9 modulo 2^32. */
INLINE vi exact_sum(wrapping scaled) {
    return (vi)(scaled * 0x38e38e39U) >> 6;
}

static void transform_sums(const gemm *g, const char *from, int64_t step, int vectors,
                           sum_row lines[][GEMM_BLOCK_ROWS], int x) {
    for (int v = 0; v < vectors; v++, from += sizeof(vi)) {
        vi start = vi_load((const int32_t *)g->columns.start + (ptrdiff_t)v * LANES);
#define FLOAT_SUM(i, j) (*(const vf *)(from + ((i)*SIDE + (j)) * step))
#define CODE_SUM(i, j) (*(const wrapping *)(from + ((i)*SIDE + (j)) * step))
        if (is_float(g->kind))
            BOTH_PASSES(TRANSFORM_SUMS, vf, OUT, FLOAT_SUM,
                        lines[i][x + j].floats[v] = line[j] * PATCH_UNIT + (vf)start);
        else
            BOTH_PASSES(TRANSFORM_SUMS, wrapping, OUT, CODE_SUM,
                        lines[i][x + j].codes[v] = exact_sum(line[j]) + start);
    }
}

void FOR_ISA(winograd)(const gemm *g, const winograd_source *s) {
    assert(!g->zero_panel);
    winograd_room room = winograd_room_for(PANEL, g->kind, s->channels, s->patches);
    int vectors = vectors_of(g);
    multiply_positions(g, s, &room, vectors);
    sum_row lines[OUT][GEMM_BLOCK_ROWS];
    for (int64_t done = 0; done < s->patches;) {
        patch p = patch_at(s, s->first_patch + done);
        int width = (int)min64(min64(s->patches - done, PATCHES_PER_BLOCK) * OUT, s->x.out - p.x);
        for (int x = 0; x < width; x += OUT, done++)
            transform_sums(g, s->scratch + room.sums + done * (int64_t)sizeof(sum_row),
                           room.sum_step, vectors, lines, x);
        for (int i = 0; i < OUT && p.y + i < s->y.out; i++)
            FOR_BASE(finish)(g, lines[i], (p.image * s->y.out + p.y + i) * s->x.out + p.x, width);
    }
}
