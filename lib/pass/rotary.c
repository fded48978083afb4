/* Recognizing rotary embeddings. Models take a head's channels apart, as two halves or as the even
 * and the odd ones, and then spell the rotation in one of two ways:
 *
 *   whole    x * cos + join(-b, a) * sin
 *   by pair  join(a * cos - b * sin, b * cos + a * sin) */
#include "pass/rotary.h"

#include "ops/rotary.h"
#include "pass/reshape.h"

static fxq_node *behind_reshapes(fxq_node *n) {
    while (is_call(n, &op_reshape))
        n = arg(n, 0);
    return n;
}

/* The first or the second channel of each pair of `whole`. */
typedef struct pair_part {
    fxq_node *whole; /* NULL if the node is no such part */
    int64_t which;
    fxq_dim pairs; /* 0 if the pairs are neighbours, as they are at any length of a row */
} pair_part;

static pair_part part_of(fxq_node *n) {
    n = behind_reshapes(n);
    if (!is_call(n, &op_slice) && !is_call(n, &op_gather))
        return (pair_part){0};
    const fxq_tensor *from = arg(n, 0)->results;
    fxq_node *whole = behind_reshapes(arg(n, 0));
    if (n->op == &op_gather) {
        const fxq_tensor *index = constant_of(arg(n, 1));
        bool fits = index && is_scalar(index) && last_dim(from) == 2 &&
                    ((const gather_attrs *)n->attrs)->axis == from->rank - 1;
        return fits ? (pair_part){whole, element_integer(index, 0)} : (pair_part){0};
    }
    const slice_attrs *a = n->attrs;
    if (a->axis != from->rank - 1 || !dim_is_constant(a->count) || a->count < 1 ||
        last_dim(from) != 2 * a->count)
        return (pair_part){0};
    if (a->step == 2 || a->count == 1)
        return (pair_part){whole, a->start};
    return a->step == 1 && (a->start == 0 || a->start == a->count)
               ? (pair_part){whole, a->start != 0, a->count}
               : (pair_part){0};
}

/* The first part, if `a` and `b` are the two parts of one tensor, which `join` puts back. */
static pair_part matching_parts(fxq_node *a, fxq_node *b, const fxq_node *join) {
    pair_part first = part_of(a);
    pair_part second = part_of(b);
    bool joins = ((const axis_attrs *)join->attrs)->axis == join->results->rank - 1 &&
                 same_shape(arg(join, 0)->results, arg(join, 1)->results) &&
                 last_dim(arg(join, 0)->results) == (first.pairs ? first.pairs : 1);
    return joins && first.whole == second.whole && first.which == 0 && second.which == 1 &&
                   first.pairs == second.pairs && join->results->dtype == FXQ_F32
               ? first
               : (pair_part){0};
}

/* The tables have one entry for each of the row's `length` elements. */
static bool has_tables(const fxq_match *m, const fxq_tensor *row) {
    const fxq_tensor *cosine = fxq_match_value(m, "cosine")->results;
    return row->rank && cosine->rank && cosine->rank <= row->rank &&
           dim_is_constant(last_dim(row)) && last_dim(cosine) == last_dim(row) &&
           same_shape(cosine, fxq_match_value(m, "sine")->results);
}

static pair_part whole_rotation(const fxq_match *m) {
    fxq_node *x = fxq_match_value(m, "x");
    fxq_node *turned = fxq_match_value(m, "turned");
    const fxq_node *join = behind_reshapes(turned);
    if (!is_call(join, &op_concat) || join->arg_count != 2 ||
        !is_call(behind_reshapes(arg(join, 0)), &op_neg) ||
        !same_shape(x->results, turned->results) || !has_tables(m, x->results))
        return (pair_part){0};
    pair_part p = matching_parts(arg(join, 1), arg(behind_reshapes(arg(join, 0)), 0), join);
    fxq_dim size = last_dim(x->results);
    return p.whole == behind_reshapes(x) && (p.pairs ? size == 2 * p.pairs : size % 2 == 0)
               ? p
               : (pair_part){0};
}

static pair_part rotation_by_pair(const fxq_match *m) {
    fxq_node *a = fxq_match_value(m, "a");
    fxq_node *b = fxq_match_value(m, "b");
    pair_part p = matching_parts(a, b, fxq_match_root(m));
    return p.whole && same_shape(a->results, b->results) && has_tables(m, a->results) &&
                   (!p.pairs || p.pairs == last_dim(a->results))
               ? p
               : (pair_part){0};
}

/* The unfused ops broadcast `x` against the tables, and `rotary` does not. An expand to `frame`
 * does it instead, and costs nothing at sizes that turn out equal. */
static fxq_node *rotate(fxq_graph *g, const fxq_match *m, fxq_node *x, const fxq_tensor *frame,
                        rotary_attrs attrs) {
    shape_attrs wide = {{frame->rank}};
    memcpy(wide.shape.at, frame->shape, sizeof wide.shape.at);
    wide.shape.at[frame->rank - 1] = 1;
    if (x &&
        memcmp(frame->shape, x->results->shape, (size_t)(frame->rank - 1) * sizeof(fxq_dim)) != 0)
        x = CALL(g, &op_expand, &wide, x);
    fxq_node *y =
        CALL(g, &op_rotary, &attrs, x, fxq_match_value(m, "cosine"), fxq_match_value(m, "sine"));
    return reshape_to(g, y, fxq_match_root(m)->results);
}

bool rotates_whole(const fxq_match *m) {
    return whole_rotation(m).whole != NULL;
}

fxq_node *fuse_whole_rotation(fxq_graph *g, const fxq_match *m) {
    return rotate(g, m, fxq_match_value(m, "x"), fxq_match_root(m)->results,
                  (rotary_attrs){.interleaved = !whole_rotation(m).pairs});
}

bool rotates_by_pair(const fxq_match *m) {
    return rotation_by_pair(m).whole != NULL;
}

fxq_node *fuse_rotation_by_pair(fxq_graph *g, const fxq_match *m) {
    pair_part p = rotation_by_pair(m);
    fxq_tensor type = *fxq_match_value(m, "a")->results;
    type.shape[type.rank - 1] *= 2;
    return rotate(g, m, reshape_to(g, p.whole, &type), fxq_match_value(m, "first")->results,
                  (rotary_attrs){.interleaved = !p.pairs, .by_pair = true});
}

bool keeps_the_rest(const fxq_match *m) {
    const fxq_node *root = fxq_match_root(m);
    const slice_attrs *turned = arg(arg(root, 0), ROTARY_INPUT)->attrs;
    const slice_attrs *rest = arg(root, 1)->attrs;
    int last = root->results->rank - 1;
    return ((const axis_attrs *)root->attrs)->axis == last && turned->axis == last &&
           rest->axis == last && rest->start == turned->count;
}
