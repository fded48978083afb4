/* A function for each form of tile: what it multiplies, its rows and its vectors. A form that is
 * larger than this build's tile, or that it never calls, compiles to an empty function. */
#include "kernels/tiles/sums.h"

/* clang-format off */
#define FOR_SHAPES(X, kind)                                                                        \
    FOR_WIDTHS(X, kind, 1) FOR_WIDTHS(X, kind, 2) FOR_WIDTHS(X, kind, 3)                           \
    FOR_WIDTHS(X, kind, 4) FOR_WIDTHS(X, kind, 5) FOR_WIDTHS(X, kind, 6)
#define FOR_FORMS(X) FOR_SHAPES(X, CODES) FOR_SHAPES(X, FLOATS) FOR_SHAPES(X, PAIRS)
/* clang-format on */

INLINE void multiply(const tile *t, tile_form f) {
    if (f.rows > TILE_ROWS || f.vectors > TILE_VECTORS || (f.kind == FORM_FLOATS && CODES_ONLY))
        return;
    sums s;
    form_sums(&s, t, f);
    store_sums(t->sums, &s, f);
}

#define DEFINE_FORM(kind, rows, vectors)                          \
    static void tile_##kind##_##rows##x##vectors(const tile *t) { \
        multiply(t, (tile_form){(rows), (vectors), FORM_##kind}); \
    }
#define LIST_FORM(kind, rows, vectors)     \
    [FORM_##kind][(rows)-1][(vectors)-1] = \
        IF_USED(dense, kind, IF_USED(width, vectors, tile_##kind##_##rows##x##vectors)),

FOR_FORMS(DEFINE_FORM)

tile_function *const FOR_ISA(tile_forms)[FORM_COUNT][MOST_ROWS][MOST_VECTORS] = {
    FOR_FORMS(LIST_FORM)};
