/* Loop and Scan, as a body between a `loop` and a `repeat`.
 *
 * The body is first imported for values that keep the shapes that they start with. An axis on which
 * a result then differs *varies*, and the body is imported again with a symbol there, until no more
 * do. The sizes of a value's varying axes are carried in a slot of their own, and read from it. */
#include "io/onnx/loop.h"

#include "io/draws.h"

/* A value that is carried or collected. */
typedef struct loop_result {
    const onnx_value *first; /* NULL if it is collected */
    const onnx_value *next;
    unsigned varying; /* a bit for each axis */
    int slot, sizes_slot;
} loop_result;

typedef struct loop_form {
    const Onnx__Graph *body;
    bool is_scan, is_conditional;
    fxq_dim most, when;
    size_t carried, count;
    loop_result *results;
    const onnx_value **inputs; /* of the body */
    fxq_node **scanned;
    fxq_node **args; /* room for those of `loop` or `repeat` */
} loop_form;

enum { LOOP_FIRST_CARRIED = 2, REPEAT_FIRST_SLOT = 2 };

static const onnx_value *with_tensor(importer *im, const onnx_value *like, fxq_node *tensor) {
    return arena_copy(&im->arena, &(onnx_value){tensor, .half = like->half}, sizeof *like);
}

static fxq_node *slot_value(importer *im, fxq_node *source, int slot, const fxq_tensor *type) {
    return emit(im, "loop_value", ARGS(source),
                WITH(int_literal("slot", slot), word_literal("dtype", dtype_names[type->dtype]),
                     list_literal("shape", type->shape, type->rank)));
}

static fxq_node *varying_sizes(importer *im, const loop_result *r, const fxq_tensor *type) {
    sizes list = {0};
    for (int axis = 0; axis < FXQ_MAX_RANK; axis++)
        if (r->varying & 1U << axis)
            list.at[list.count++] = type->shape[axis];
    return COMPOSE(im, sizes, list.at, list.count);
}

/* The value's type at `source`, which is the `loop` or the `repeat`. */
static fxq_tensor type_in_slot(importer *im, const loop_result *r, fxq_node *source) {
    fxq_tensor type = *type_at((r->first ? r->first : r->next)->tensor);
    if (!r->varying)
        return type;
    fxq_tensor list = {FXQ_S64, 1, {__builtin_popcount(r->varying)}};
    sizes read = known_extents(im, slot_value(im, source, r->sizes_slot, &list));
    for (int axis = 0, taken = 0; axis < type.rank; axis++)
        if (r->varying & 1U << axis)
            type.shape[axis] = read.at[taken++];
    return type;
}

/* Numbers the slots: carried values, then sizes, then collected values. */
static fxq_node *open_loop(importer *im, const loop_form *l) {
    int count = 0;
    for (loop_result *r = l->results; r < l->results + l->carried; r++)
        l->args[r->slot = count++] = r->first->tensor;
    for (loop_result *r = l->results; r < l->results + l->count; r++)
        if (r->varying)
            l->args[r->sizes_slot = count++] =
                varying_sizes(im, r, type_at(r->first ? r->first->tensor : NULL));
    for (size_t i = l->carried; i < l->count; i++)
        l->results[i].slot = count + (int)(i - l->carried);
    return emit(im, "loop", l->args, count,
                WITH(int_literal("most", l->most), int_literal("when", l->when)));
}

static void pick_scanned_items(importer *im, const loop_form *l, fxq_node *trip) {
    const Onnx__Attribute *axes = attribute(im, "scan_input_axes");
    const Onnx__Attribute *backwards = attribute(im, "scan_input_directions");
    for (size_t i = 0; l->carried + i < im->node->n_inputs && !failed(im->ctx); i++) {
        fxq_node *index =
            listed(backwards, i)
                ? EMIT(im, "sub", COMPOSE(im, size, DIM(im, SUB, l->most, 1), FXQ_S64), trip)
                : trip;
        l->inputs[l->carried + i] =
            tensor_value(im, emit(im, "gather", ARGS(l->scanned[i], index),
                                  WITH(int_literal("axis", listed(axes, i)))));
    }
}

static value_list import_trip(importer *im, const loop_form *l, fxq_node *trip) {
    const onnx_value **carried = l->inputs + (l->is_scan ? 0 : LOOP_FIRST_CARRIED);
    for (size_t i = 0; i < l->carried; i++) {
        const loop_result *r = &l->results[i];
        fxq_tensor type = type_in_slot(im, r, trip);
        carried[i] = with_tensor(im, r->first, slot_value(im, trip, r->slot, &type));
    }
    if (l->is_scan) {
        pick_scanned_items(im, l, trip);
    } else {
        const onnx_value *condition = optional_value(im, 1);
        const fxq_tensor *type = type_at(condition ? condition->tensor : NULL);
        fxq_dim ones[FXQ_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
        l->inputs[0] = tensor_value(im, trip);
        l->inputs[1] =
            tensor_value(im, emit_reshape(im, emit_scalar(im, FXQ_BOOL, 1), ones, type->rank));
    }
    const loop_nest nest = {trip, im->loops};
    im->loops = &nest;
    value_list results =
        failed(im->ctx) ? NULL : import_subgraph(im, l->body, l->inputs, im->node->n_inputs);
    im->loops = nest.outer;
    return results;
}

static bool reads_sizes_after(const fxq_node *n) {
    while (n && !fxq_node_is_call(n, "read_sizes"))
        n = fxq_node_next(n);
    return n;
}

/* True only if the size is certain not to come from within a loop. */
static bool is_from_outside(const importer *im, fxq_dim size) {
    for (int i = 0; i < fxq_graph_input_count(im->graph); i++) {
        const fxq_tensor *type = type_at(fxq_graph_input(im->graph, i));
        for (int axis = 0; axis < type->rank; axis++)
            if (type->shape[axis] == size)
                return true;
    }
    return fxq_dim_is_constant(size);
}

/* Takes what a trip gives for the value. True if one more of its axes turns out to vary. */
static bool take_next(importer *im, loop_result *r, const onnx_value *next, bool reads_sizes) {
    fxq_node *tensor = only_tensor(im, next);
    const fxq_tensor *first = type_at(r->first ? r->first->tensor : tensor);
    if (dtypes[first->dtype].is_float && dtypes[type_at(tensor)->dtype].is_float)
        tensor = emit_cast(im, tensor, first->dtype);
    const fxq_tensor *type = type_at(tensor);
    if (type->dtype != first->dtype || type->rank != first->rank)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
                  "a carried value changes its rank or dtype from one trip to the next");
    if (failed(im->ctx))
        return false;
    unsigned before = r->varying;
    for (int axis = 0; axis < type->rank; axis++)
        if (r->first ? type->shape[axis] != first->shape[axis]
                     : reads_sizes && !is_from_outside(im, type->shape[axis]))
            r->varying |= 1U << axis;
    r->next = with_tensor(im, next, tensor);
    return r->varying != before;
}

/* NULL for a condition that always holds. */
static fxq_node *trip_condition(importer *im, const onnx_value *given) {
    fxq_node *condition =
        emit_reshape(im, emit_cast(im, only_tensor(im, given), FXQ_BOOL), (fxq_dim[]){0}, 0);
    return type_at(condition)->data && element_integer(type_at(condition), 0) ? NULL : condition;
}

static fxq_node *close_loop(importer *im, const loop_form *l, fxq_node *trip, fxq_node *condition) {
    fxq_node **slots = l->args + REPEAT_FIRST_SLOT;
    int count = REPEAT_FIRST_SLOT;
    l->args[0] = trip;
    l->args[1] = condition;
    for (const loop_result *r = l->results; r < l->results + l->count; r++) {
        slots[r->slot] = r->next->tensor;
        if (r->varying)
            slots[r->sizes_slot] = varying_sizes(im, r, type_at(r->next->tensor));
        count += 1 + (r->varying != 0);
    }
    return emit(im, "repeat", l->args, count, NULL, 0);
}

/* Gives a Scan's collected values the order and the axis that it asks for. */
static fxq_node *arrange(importer *im, fxq_node *rows, size_t index) {
    const int rank = type_at(rows)->rank;
    const fxq_dim count = type_at(rows)->shape[0];
    int axis = build_axis(im->graph, listed(attribute(im, "scan_output_axes"), index), rank);
    fxq_dim perm[FXQ_MAX_RANK];
    for (int i = 0; i < rank; i++)
        perm[i] = i == axis ? 0 : i + (i < axis);
    if (listed(attribute(im, "scan_output_directions"), index))
        rows = COMPOSE(im, slice, rows, 0, DIM(im, SUB, count, 1), count, -1);
    return COMPOSE(im, transpose, rows, perm, rank);
}

static void define_results(importer *im, const loop_form *l, fxq_node *end) {
    bool is_counted = !fxq_node_arg(end, 1) && l->most != -1;
    for (size_t i = 0; i < im->node->n_outputs && !failed(im->ctx); i++) {
        const loop_result *r = &l->results[i];
        fxq_tensor type = type_in_slot(im, r, end);
        if (!r->first && type.rank == FXQ_MAX_RANK) {
            error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "expected a rank of at most %d", type.rank);
            return;
        }
        if (!r->first) {
            memmove(type.shape + 1, type.shape, (size_t)type.rank++ * sizeof *type.shape);
            type.shape[0] = is_counted && l->when == 1 ? l->most : known_extents(im, end).at[0];
        }
        fxq_node *value = slot_value(im, end, r->slot, &type);
        if (!r->first && l->is_scan)
            value = arrange(im, value, i - l->carried);
        define_value(im, i, with_tensor(im, r->next, value));
    }
}

/* False if more axes turn out to vary. What was made is then left unused. */
static bool try_shapes(importer *im, const loop_form *l) {
    fxq_node *trip = open_loop(im, l);
    value_list results = import_trip(im, l, trip);
    if (!results)
        return true;
    bool reads_sizes = reads_sizes_after(trip);
    bool is_settled = true;
    for (size_t i = 0; i < l->count; i++)
        is_settled &= !take_next(im, &l->results[i], results[!l->is_scan + i], reads_sizes);
    if (!is_settled || failed(im->ctx))
        return failed(im->ctx);
    fxq_node *end =
        close_loop(im, l, trip, l->is_conditional ? trip_condition(im, results[0]) : NULL);
    if (end)
        define_results(im, l, end);
    return true;
}

static void build_loop(importer *im, loop_form *l) {
    l->count = (size_t)max64((int64_t)l->carried, (int64_t)im->node->n_outputs);
    l->results = ARENA_NEW(&im->arena, loop_result, l->count);
    l->inputs = ARENA_NEW(&im->arena, const onnx_value *, im->node->n_inputs);
    l->args = ARENA_NEW(&im->arena, fxq_node *, REPEAT_FIRST_SLOT + 2 * l->count);
    l->body = graph_attribute(im, "body");
    check_outputs(im, l->body, !l->is_scan + l->count);
    for (size_t i = 0; i < l->carried && !failed(im->ctx); i++) {
        l->results[i].first = input_value(im, (int)i + (l->is_scan ? 0 : LOOP_FIRST_CARRIED));
        if (!l->results[i].first)
            return;
        if (!l->results[i].first->tensor)
            error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
                      "a loop that carries a sequence needs a number of trips that is small, and "
                      "known before the model runs; pinning the inputs' shapes may settle it");
    }
    while (!failed(im->ctx) && !try_shapes(im, l)) {
    }
}

static bool is_refusal(const importer *im) {
    return status_of(im->ctx) == FXQ_ERROR_UNSUPPORTED || status_of(im->ctx) == FXQ_ERROR_INVALID;
}

/* A body that needs its trip's number as a constant, or that carries a sequence or changes a rank,
 * can still be unrolled. If that fails too, the first error stands. */
static fxq_node *build_or_unroll(importer *im, loop_form *l) {
    if (failed(im->ctx))
        return NULL;
    build_loop(im, l);
    if (!is_refusal(im))
        return NULL;
    const fxq_status status = status_of(im->ctx);
    char message[ERROR_MESSAGE_BYTES];
    char node[ERROR_NODE_BYTES];
    snprintf(message, sizeof message, "%s", fxq_error_message(im->ctx));
    snprintf(node, sizeof node, "%s", fxq_error_node(im->ctx));
    fxq_error_clear(im->ctx);
    (l->is_scan ? unroll_scan : unroll_loop)(im);
    if (is_refusal(im) && im->work_left >= 0) {
        fxq_error_clear(im->ctx);
        error_set(im->ctx, status, "%s", message);
        error_set_node(im->ctx, node);
    }
    return NULL;
}

static fxq_dim only_size(importer *im, sizes list) {
    if (list.count != 1)
        error_set(im->ctx, FXQ_ERROR_INVALID,
                  "expected a trip count and a condition with one element each");
    return list.at[0];
}

fxq_node *import_loop(importer *im) {
    if (im->node->n_inputs < LOOP_FIRST_CARRIED)
        return INVALID(im, "expected a trip count and a condition");
    fxq_node *count = optional_input(im, 0);
    fxq_node *condition = optional_input(im, 1);
    loop_form l = {.is_conditional = condition != NULL,
                   .most = -1,
                   .when = 1,
                   .carried = im->node->n_inputs - LOOP_FIRST_CARRIED};
    if (count)
        l.most = DIM(im, MAX, only_size(im, known_sizes(im, count)), 0);
    if (condition)
        l.when = only_size(im, known_extents(im, emit_cast(im, condition, FXQ_BOOL)));
    return build_or_unroll(im, &l);
}

fxq_node *import_scan(importer *im) {
    int64_t scanned = int_attribute(im, "num_scan_inputs", 0);
    if (im->opset < 9)
        return UNSUPPORTED(im, "expected opset 9 or later");
    if (scanned < 1 || scanned > (int64_t)im->node->n_inputs)
        return INVALID(im, "`num_scan_inputs` is out of range");
    loop_form l = {.is_scan = true,
                   .when = 1,
                   .carried = im->node->n_inputs - (size_t)scanned,
                   .scanned = ARENA_NEW(&im->arena, fxq_node *, scanned)};
    (void)attribute(im, "scan_output_axes");
    (void)attribute(im, "scan_output_directions");
    for (size_t i = 0; i < (size_t)scanned && !failed(im->ctx); i++) {
        fxq_node *x = input(im, (int)(l.carried + i));
        fxq_tensor type = *type_at(x);
        int axis = build_axis(im->graph, listed(attribute(im, "scan_input_axes"), i), type.rank);
        /* The reshape refuses an axis whose length is not that of the first. */
        type.shape[axis] = l.most = i ? l.most : type.shape[axis];
        l.scanned[i] = emit_reshape(im, x, type.shape, type.rank);
    }
    return build_or_unroll(im, &l);
}
