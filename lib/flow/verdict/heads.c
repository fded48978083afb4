#include "flow/verdict/heads.h"

#include "base/arith.h"
#include "base/maths/doubles.h"
#include "ops/ops.h"

/* Rows are of the same thing if their difference has at most this share of their energy: 20 dB. */
#define MOST_DIFFERENCE 0.01

enum { MOST_ROWS = 32 }; /* of one call */

typedef struct table {
    const fxq_tensor *tensor;
    int64_t rows, width;
} table;

static table table_of(const fxq_tensor *t, int row_axes) {
    table found = {t, 1, 1};
    for (int axis = 0; axis < t->rank; axis++)
        *(axis < row_axes ? &found.rows : &found.width) *= t->shape[axis];
    return found;
}

static double cell(const table *t, int64_t row, int64_t column) {
    return real_at(t->tensor, row * t->width + column);
}

/* The nearest row of `actual`, or -1 if none is of the same thing. */
static int64_t find_row(const table *exact, int64_t row, const table *actual) {
    double least = 0;
    for (int64_t i = 0; i < exact->width; i++)
        least += MOST_DIFFERENCE * squared(cell(exact, row, i));
    int64_t found = -1;
    for (int64_t step = 0; step < actual->rows; step++) {
        int64_t other = (row + step) % actual->rows; /* it is most often in the same place */
        double distance = 0;
        for (int64_t i = 0; i < exact->width && distance < least; i++)
            distance += squared(cell(actual, other, i) - cell(exact, row, i));
        found = distance < least ? other : found;
        least = distance < least ? distance : least;
    }
    return found;
}

/* Each pair has the float model's table first. */
static void add_matching_rows(arena *a, tally *t, scored_call call, const table entries[2],
                              const table results[2]) {
    int64_t count = min64(entries->rows, MOST_ROWS);
    arena scratch = {.ctx = a->ctx};
    fxq_tensor kept[2] = {{FXQ_F32, 1}, {FXQ_F32, 1}};
    for (int side = 0; side < 2; side++)
        kept[side].data = ARENA_NEW(&scratch, float, count * results->width + 1);
    for (int64_t k = 0; k < count && !failed(a->ctx); k++) {
        int64_t rows[2] = {k * entries->rows / count};
        rows[1] = find_row(&entries[0], rows[0], &entries[1]);
        for (int side = 0; side < 2 && rows[1] >= 0; side++)
            for (int64_t i = 0; i < results->width; i++)
                ((float *)kept[side].data)[kept[side].shape[0]++] =
                    (float)cell(&results[side], rows[side], i);
    }
    if (kept->shape[0])
        tally_add(a, t, call, 1, (compared){&kept[0], &kept[1]}, (compared){&kept[0]}, 0);
    arena_free(&scratch);
}

void tally_add_heads(arena *a, tally *t, scored_call call, const fxq_tensor *expected,
                     const reading *theirs, const fxq_tensor *actual) {
    for (int i = 0; i < t->reading.head_count && theirs->head_count == t->reading.head_count; i++) {
        const head_ends *own = &t->reading.heads[i];
        const head_ends *other = &theirs->heads[i];
        if (!own->entry || !own->result || !other->entry || !other->result)
            continue;
        const table entries[] = {table_of(&expected[own->entry], own->row_axes),
                                 table_of(&actual[other->entry], own->row_axes)};
        const table results[] = {table_of(&expected[own->result], own->row_axes),
                                 table_of(&actual[other->result], own->row_axes)};
        if (entries[0].width == entries[1].width && results[0].width == results[1].width &&
            entries[1].rows == results[1].rows)
            add_matching_rows(a, &t->heads[i], call, entries, results);
    }
}
