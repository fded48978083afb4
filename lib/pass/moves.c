#include "pass/moves.h"

#include "ops/ops.h"
#include "pass/reshape.h"

static void widen(dim_table *t, fxq_tensor *shape, const fxq_tensor *other) {
    for (int back = 1; back <= other->rank; back++) {
        fxq_dim *size = &shape->shape[shape->rank - back];
        *size = dim_apply(t, FXQ_DIM_BROADCAST, *size, other->shape[other->rank - back]);
    }
}

static void delay_expand(fxq_graph *g, fxq_node *n) {
    const fxq_tensor *whole = n->results;
    fxq_tensor narrow = {whole->dtype, whole->rank, {1, 1, 1, 1, 1, 1, 1, 1}};
    fxq_node *args[MAX_PARAMS];
    int rank = 0;
    bool any = false;
    bool all = true;
    for (int i = 0; i < n->arg_count; i++) {
        bool expands = is_call(arg(n, i), &op_expand);
        args[i] = expands ? arg(arg(n, i), 0) : arg(n, i);
        if (!args[i])
            continue;
        any = any || expands;
        all = all && (expands || is_scalar(args[i]->results));
        rank = args[i]->results->rank > rank ? args[i]->results->rank : rank;
    }
    for (int i = 0; any && i < n->arg_count; i++)
        if (args[i])
            widen(&g->dims, &narrow, args[i]->results);
    if (!any)
        return;
    bool is_whole = rank == whole->rank && same_shape(&narrow, whole);
    fxq_tensor expanded = *whole;
    widen(&g->dims, &expanded, &narrow);
    if (!is_whole && !(all && same_shape(&expanded, whole)))
        return;
    shape_attrs to = {{whole->rank}};
    memcpy(to.shape.at, whole->shape, sizeof to.shape.at);
    graph_insert_before(g, n);
    fxq_node *y = graph_call(g, n->op, n->attrs, args, n->arg_count);
    node_replace(n, is_whole ? y : CALL(g, &op_expand, &to, y));
}

void delay_expands(fxq_graph *g) {
    if (!graph_may_call(g, &op_expand))
        return;
    EACH_NODE(n, g) {
        if (has_trait(n, OP_ELEMENTWISE) && !has_trait(n, OP_CUSTOM) && n->arg_count <= MAX_PARAMS)
            delay_expand(g, n);
    }
}

/* The finest axes of which both sides of a reshape are made. Axes of size 1 have none. */
typedef struct pieces {
    int count;
    fxq_dim sizes[FXQ_MAX_RANK];
    int axes[2][FXQ_MAX_RANK]; /* the axis that each lies in, before and after the reshape */
} pieces;

/* a / b, or 0 unless that is certain to be a size. */
static fxq_dim exact_quotient(dim_table *t, fxq_dim a, fxq_dim b) {
    fxq_dim quotient = dim_div(t, a, b);
    return dim_is_size(t, quotient) && dim_mul(t, quotient, b) == a ? quotient : 0;
}

static bool find_pieces(const fxq_node *before, const fxq_node *after, pieces *p) {
    dim_table *t = &after->graph->dims;
    const fxq_tensor *sides[] = {before->results, after->results};
    int axis[] = {-1, -1};
    fxq_dim left[] = {1, 1}; /* of each side's present axis */
    for (p->count = 0;; p->count++) {
        for (int s = 0; s < 2; s++)
            while (left[s] == 1 && axis[s] + 1 < sides[s]->rank)
                left[s] = sides[s]->shape[++axis[s]];
        if (left[0] == 1 || left[1] == 1 || !left[0] || !left[1] || p->count == FXQ_MAX_RANK)
            return left[0] == 1 && left[1] == 1;
        int larger = left[0] == left[1] || exact_quotient(t, left[0], left[1]) ? 0 : 1;
        p->sizes[p->count] = left[1 - larger];
        p->axes[0][p->count] = axis[0];
        p->axes[1][p->count] = axis[1];
        left[larger] = left[0] == left[1] ? 1 : exact_quotient(t, left[larger], left[1 - larger]);
        left[1 - larger] = 1;
    }
}

static const fxq_dim *perm_of(const fxq_node *n) {
    return ((const transpose_attrs *)n->attrs)->perm.at;
}

/* The shape of the transpose's argument, cut into the pieces. `places` gets each one's axis. */
static fxq_tensor split_source(const fxq_node *transpose, const pieces *p, int *places) {
    fxq_tensor split = {0};
    for (int axis = 0; axis < transpose->results->rank; axis++) {
        for (int i = 0; i < p->count; i++) {
            if (perm_of(transpose)[p->axes[0][i]] == axis) {
                places[i] = split.rank;
                split.shape[split.rank++] = p->sizes[i];
            }
        }
    }
    return split;
}

static fxq_node *joined_transpose(const fxq_node *outer, const fxq_node *inner, const pieces *p) {
    fxq_graph *g = outer->graph;
    int places[FXQ_MAX_RANK] = {0};
    fxq_tensor split = split_source(inner, p, places);
    transpose_attrs both = {{0}};
    for (int axis = 0; axis < outer->results->rank; axis++)
        for (int i = 0; i < p->count; i++)
            if (p->axes[1][i] == perm_of(outer)[axis])
                both.perm.at[both.perm.count++] = places[i];
    return reshape_to(g, CALL(g, &op_transpose, &both, reshape_to(g, arg(inner, 0), &split)),
                      outer->results);
}

static bool is_only_transposed(const fxq_node *n) {
    EACH_USE(u, n) {
        if (u->user->op != &op_transpose)
            return false;
    }
    return true;
}

static void join_after(fxq_node *reshape) {
    pieces p;
    if (!is_only_transposed(reshape) || !find_pieces(arg(reshape, 0), reshape, &p))
        return;
    while (reshape->uses && !failed(reshape->graph->ctx)) {
        fxq_node *outer = reshape->uses->user;
        graph_insert_before(outer->graph, outer);
        node_replace(outer, joined_transpose(outer, arg(reshape, 0), &p));
    }
}

/* The place on axis 0 that a slice or a gather takes alone, or -1. */
static int64_t selected_place(const fxq_node *n) {
    if (is_call(n, &op_slice)) {
        const slice_attrs *a = n->attrs;
        return a->axis == 0 && a->count == 1 && dim_is_constant(a->start) ? a->start : -1;
    }
    const fxq_tensor *index = is_call(n, &op_gather) ? constant_of(arg(n, 1)) : NULL;
    return index && is_scalar(index) && ((const gather_attrs *)n->attrs)->axis == 0
               ? element_integer(index, 0)
               : -1;
}

static bool is_only_unbound(const fxq_node *n) {
    fxq_dim size = n->results->rank ? n->results->shape[0] : 0;
    int64_t parts = 0;
    EACH_USE(u, n) {
        if (u != u->user->args || selected_place(u->user) < 0 || selected_place(u->user) >= size)
            return false;
        parts++;
    }
    return parts > 1 && parts <= size;
}

/* Models take the query, the key and the value out of one product by a transpose, and then a
 * selection of each. Selecting first leaves transposes that attention can absorb. */
static void select_before(fxq_node *transpose, fxq_node *whole) {
    fxq_graph *g = whole->graph;
    pieces p;
    if (!is_only_unbound(whole) || !find_pieces(transpose, whole, &p) ||
        p.sizes[0] != whole->results->shape[0])
        return;
    int places[FXQ_MAX_RANK] = {0};
    fxq_tensor split = split_source(transpose, &p, places);
    transpose_attrs order = {{p.count}};
    for (int i = 0; i < p.count; i++)
        order.perm.at[i] = places[i];
    graph_insert_before(g, transpose);
    fxq_node *source = reshape_to(g, arg(transpose, 0), &split);
    while (whole->uses && !failed(g->ctx)) {
        fxq_node *part = whole->uses->user;
        slice_attrs one = {places[0], selected_place(part), 1, 1};
        graph_insert_before(g, part);
        fxq_node *y = CALL(g, &op_transpose, &order, CALL(g, &op_slice, &one, source));
        node_replace(part, reshape_to(g, y, part->results));
    }
}

void join_transposes(fxq_graph *g) {
    if (!graph_may_call(g, &op_transpose))
        return;
    EACH_NODE(n, g) {
        if (!is_call(n, &op_transpose))
            continue;
        fxq_node *reshape = is_call(only_user(n), &op_reshape) ? only_user(n) : NULL;
        if (reshape)
            join_after(reshape);
        if (!n->erased)
            select_before(n, reshape ? reshape : n);
    }
}
