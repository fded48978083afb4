/* Finding the largest or smallest elements of lines.
 *
 * For the best few, each element gets an unsigned *key* that is lower the better it is. Once there
 * are enough candidates, only an element that beats the worst of them is looked at, and vectors
 * skip the rest of a row of floats. A few candidates are kept in order. Many are gathered as they
 * come, and are sorted and cut back whenever they fill their buffer. Columns and short rows of
 * floats are instead ranked a vector of lines at a time, if few are wanted. */
#include "kernels/reduce.h"

#include <assert.h>
#include <string.h>

/* Keys. */

typedef struct key_format {
    int64_t size;
    bool is_float;
    uint64_t flip;
} key_format;

static key_format format_of(fxq_dtype dtype, bool smallest) {
    const int bits = 8 * (int)dtypes[dtype].size;
    const bool is_signed = !dtypes[dtype].is_float && dtypes[dtype].lowest < 0;
    return (key_format){bits / 8, dtypes[dtype].is_float,
                        (smallest ? 0 : UINT64_MAX >> (64 - bits)) ^
                            ((uint64_t)is_signed << (bits - 1))};
}

/* Rises with the value. The zeros are equal, and so are all NaNs, which are the highest. */
static inline uint32_t float_order(float x) {
    uint32_t bits = 0;
    x += 0.0F;
    memcpy(&bits, &x, sizeof bits);
    return isnan(x) ? UINT32_MAX : bits ^ (-(bits >> 31) | 1U << 31);
}

static inline uint64_t key_at(key_format f, const void *x, int64_t index) {
    return f.flip ^ (f.is_float    ? float_order(((const float *)x)[index])
                     : f.size == 8 ? ((const uint64_t *)x)[index]
                     : f.size == 4 ? ((const uint32_t *)x)[index]
                     : f.size == 2 ? ((const uint16_t *)x)[index]
                                   : ((const uint8_t *)x)[index]);
}

/* The best one. */

static int64_t find_integer_extreme(key_format f, bool last, const void *x, const line_set *s) {
    const int64_t direction = last ? -1 : 1;
    int64_t found = last ? s->length - 1 : 0;
    uint64_t best = UINT64_MAX;
    f.is_float = false;
    for (int64_t left = s->length, k = found; left > 0; left--, k += direction) {
        uint64_t key = key_at(f, x, k * s->step);
        found = key < best ? k : found;
        best = key < best ? key : best;
    }
    return found;
}

/* Finds the extremes of as many rows as stay in the cache, and then where they are. */
static void find_row_extremes(const kernel_set *isa, extreme_search search, const line_set *s) {
    enum { MOST_ROWS = 64, CACHED_FLOATS = 4096 };
    const int64_t most = min64(round_up(ceil_div(CACHED_FLOATS, s->length), 4), MOST_ROWS);
    float extremes[MOST_ROWS];
    line_set part = *s;
    part.flip = search.smallest ? 1U << 31 : 0;
    part.centres = extremes;
    for (int64_t b = 0; b < s->blocks; b += most) {
        part.x = (const float *)s->x + b * s->x_block;
        part.blocks = min64(s->blocks - b, most);
        part.y = extremes;
        fold_lines(isa, FOLD_MAX, &part);
        part.y = (int64_t *)s->y + b;
        isa->reductions->find_centres(&part, search.last);
    }
}

static void find_in_short_rows(const kernel_set *isa, extreme_search search, const line_set *s) {
    _Alignas(64) float turned[SHORT_ROW * TURNED_ROWS];
    for (int64_t b = 0; b < s->blocks; b += TURNED_ROWS) {
        const line_set columns = {turned,
                                  (int64_t *)s->y + b,
                                  1,
                                  s->length,
                                  min64(s->blocks - b, TURNED_ROWS),
                                  .step = TURNED_ROWS};
        turn_floats(isa, (const float *)s->x + b * s->x_block, s->x_block, turned, TURNED_ROWS,
                    columns.width, s->length);
        isa->reductions->find_column_extremes(&columns, search);
    }
}

void find_extremes(const kernel_set *isa, extreme_search search, const line_set *s) {
    const key_format f = format_of(search.dtype, search.smallest);
    if (f.is_float && has_short_rows(s))
        find_in_short_rows(isa, search, s);
    else if (f.is_float && s->step == 1)
        find_row_extremes(isa, search, s);
    else if (f.is_float)
        isa->reductions->find_column_extremes(s, search);
    for (int64_t b = 0; !f.is_float && b < s->blocks; b++)
        for (int64_t j = 0; j < s->width; j++)
            ((int64_t *)s->y)[b * s->y_block + j] = find_integer_extreme(
                f, search.last, (const char *)s->x + (b * s->x_block + j) * f.size, s);
}

/* The best few. */

enum { MOST_KEPT_IN_ORDER = 40, FILTERED_AT_ONCE = 64 };

typedef struct candidate {
    uint64_t key;
    int64_t position;
} candidate;

typedef struct shortlist {
    candidate *items, *spare;
    int64_t count, wanted, capacity;
    const candidate *worst; /* that an element must beat; NULL until there are enough */
} shortlist;

static int64_t capacity_for(int64_t wanted, int64_t length) {
    return wanted <= MOST_KEPT_IN_ORDER ? wanted : min64(4 * wanted, length);
}

int64_t find_best_scratch(best_search search, int64_t length) {
    return 2 * capacity_for(search.count, length) * (int64_t)sizeof(candidate);
}

/* A radix sort, which keeps equal keys in their order. */
static void sort_and_cut(shortlist *l) {
    const int64_t count = l->count;
    uint64_t varying = 0;
    for (int64_t i = 0; i < count; i++)
        varying |= l->items[i].key ^ l->items[0].key;
    for (int shift = 0; shift < 64; shift += 8) {
        if (!(varying >> shift & UINT8_MAX))
            continue;
        candidate *from = l->items;
        candidate *to = l->spare;
        uint32_t starts[UINT8_MAX + 1] = {0};
        for (int64_t i = 0; i < count; i++)
            starts[from[i].key >> shift & UINT8_MAX]++;
        for (uint32_t digit = 0, before = 0; digit <= UINT8_MAX; digit++) {
            before += starts[digit];
            starts[digit] = before - starts[digit];
        }
        for (int64_t i = 0; i < count; i++)
            to[starts[from[i].key >> shift & UINT8_MAX]++] = from[i];
        l->items = to;
        l->spare = from;
    }
    l->count = l->wanted;
    l->worst = &l->items[l->wanted - 1];
}

static inline void consider(shortlist *l, candidate c) {
    if (l->worst && c.key >= l->worst->key)
        return;
    if (l->wanted > MOST_KEPT_IN_ORDER) {
        l->items[l->count++] = c;
        if (l->count == l->capacity)
            sort_and_cut(l);
        return;
    }
    int64_t at = l->worst ? l->count - 1 : l->count++;
    for (; at > 0 && l->items[at - 1].key > c.key; at--)
        l->items[at] = l->items[at - 1];
    l->items[at] = c;
    l->worst = l->count == l->wanted ? &l->items[l->wanted - 1] : NULL;
}

static void list_best(const kernel_set *isa, best_search search, const void *x, const line_set *s,
                      shortlist *l) {
    const key_format f = format_of(search.dtype, search.smallest);
    assert(x);
    const float sign = search.smallest ? -1 : 1;
    const float *floats = f.is_float && s->step == 1 ? x : NULL;
    for (int64_t first = 0, count = 0; first < s->length; first += count) {
        /* At first nearly every element beats the worst, which then changes quickly. */
        count = min64(s->length - first, min64(max64(first, l->wanted), FILTERED_AT_ONCE));
        assert(count > 0);
        uint64_t bits = UINT64_MAX >> (64 - count);
        if (floats && l->worst)
            bits = isa->reductions->above(floats + first, (int)count, sign,
                                          sign * floats[l->worst->position]);
        for (; bits; bits &= bits - 1) {
            int64_t k = first + __builtin_ctzll(bits);
            consider(l, (candidate){key_at(f, x, k * s->step), k});
        }
    }
    if (l->count > l->wanted || !l->worst)
        sort_and_cut(l);
}

/* Makes element `position` of line (b, j) its result `k`. */
static inline void give(const line_set *s, int64_t size, int64_t b, int64_t j, int64_t k,
                        int64_t position, int64_t *positions) {
    const int64_t to = b * s->y_block + k * s->y_step + j;
    positions[to] = position;
    copy_element((char *)s->y + to * size,
                 (const char *)s->x + (b * s->x_block + position * s->step + j) * size,
                 (size_t)size);
}

enum { RANKED_AT_ONCE = 32, LONGEST_TURNED = 128 };

/* Rows are turned into columns first. */
static void rank_lines(const kernel_set *isa, best_search search, const line_set s,
                       int64_t *positions) {
    _Alignas(64) float turned[LONGEST_TURNED][RANKED_AT_ONCE];
    int32_t found[MOST_RANKED][RANKED_AT_ONCE];
    const bool are_rows = s.step == 1;
    const int64_t lines = are_rows ? s.blocks : s.width;
    for (int64_t b = 0; b < (are_rows ? 1 : s.blocks); b++) {
        for (int64_t first = 0; first < lines; first += RANKED_AT_ONCE) {
            const float *x =
                (const float *)s.x + (are_rows ? first * s.x_block : b * s.x_block + first);
            const line_set tile = {are_rows ? turned[0] : x,
                                   found,
                                   1,
                                   s.length,
                                   min64(lines - first, RANKED_AT_ONCE),
                                   .step = are_rows ? RANKED_AT_ONCE : s.step,
                                   .y_step = RANKED_AT_ONCE};
            if (are_rows)
                turn_floats(isa, x, s.x_block, turned[0], RANKED_AT_ONCE, tile.width, s.length);
            isa->reductions->rank_columns(&tile, search.smallest, search.count);
            for (int64_t k = 0; k < search.count; k++)
                for (int64_t i = 0; i < tile.width; i++)
                    give(&s, sizeof *x, are_rows ? first + i : b, are_rows ? 0 : first + i, k,
                         found[k][i], positions);
        }
    }
}

void find_best(const kernel_set *isa, best_search search, const line_set *s, int64_t *positions,
               void *scratch) {
    if (search.dtype == FXQ_F32 && search.count <= MOST_RANKED &&
        (s->step > 1 || s->length <= LONGEST_TURNED)) {
        rank_lines(isa, search, *s, positions);
        return;
    }
    const int64_t size = (int64_t)dtypes[search.dtype].size;
    const int64_t capacity = capacity_for(search.count, s->length);
    for (int64_t b = 0; b < s->blocks; b++) {
        for (int64_t j = 0; j < s->width; j++) {
            shortlist l = {scratch, (candidate *)scratch + capacity, 0, search.count, capacity};
            list_best(isa, search, (const char *)s->x + (b * s->x_block + j) * size, s, &l);
            for (int64_t k = 0; k < search.count; k++)
                give(s, size, b, j, k, l.items[k].position, positions);
        }
    }
}
