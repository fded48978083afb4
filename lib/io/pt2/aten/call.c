/* Finding a call's row, running it, and checking what it gives against what PyTorch inferred. */
#include "io/pt2/aten/ops.h"

#include <stdio.h>

static const aten_op *const tables[] = {
    aten_math_ops,     aten_reduction_ops, aten_view_ops,      aten_creation_ops,
    aten_movement_ops, aten_index_ops,     aten_product_ops,   aten_window_ops,
    aten_norm_ops,     aten_recurrent_ops, aten_quantized_ops, aten_affine_ops,
};

/* These either show in the result's type or change no value. */
static const char *const always_ignored =
    " dtype device layout memory_format pin_memory non_blocking ";

static void index_row(aten *a, const aten_op *row) {
    for (const char *name = row->names; *name; name += strspn(name, " ")) {
        size_t length = strcspn(name, " ");
        const char *key = arena_substring(&a->arena, name, length);
        map_entry *entry = key ? map_insert(&a->rows, &a->arena, key) : NULL;
        if (entry)
            entry->pointer = (void *)row;
        name += length;
    }
}

/* Python's own arithmetic on sizes shares the rows of ATen's. */
static const char *without_namespace(const char *target) {
    static const char *const prefixes[] = {"aten.",  "_operator.", "math.",
                                           "torch.", "torchao.",   "quantized_decomposed."};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(target, prefixes[i], strlen(prefixes[i])) == 0)
            return target + strlen(prefixes[i]);
    return "";
}

/* Tries the name with its overload and then without. */
static const aten_op *find_overload(aten *a, const char *name, int length, const char *overload) {
    char key[128];
    snprintf(key, sizeof key, "%.*s%s", length, name, overload);
    const aten_op *row = map_pointer(&a->rows, key);
    key[min64(length, sizeof key - 1)] = '\0';
    return row ? row : map_pointer(&a->rows, key);
}

static const aten_op *find_row(aten *a, const char *target, bool *in_place) {
    for (size_t i = a->rows.count ? COUNT_OF(tables) : 0; i < COUNT_OF(tables); i++)
        for (const aten_op *row = tables[i]; row->names; row++)
            index_row(a, row);
    const char *name = without_namespace(target);
    int length = (int)strcspn(name, ".");
    const aten_op *row = find_overload(a, name, length, name + length);
    /* `x &= y` is __iand__, which has its pure form's row. */
    *in_place = strncmp(name, "__i", 3) == 0;
    if (!row && length > 1 && name[length - 1] == '_') {
        row = find_overload(a, name, length - 1, name + length);
        /* The likes of squeeze_ change no element, and later calls name their result. */
        *in_place = row && !row->view;
    }
    return row && row->import ? row : NULL;
}

bool aten_supports(aten *a, const char *target) {
    bool in_place = false;
    return find_row(a, target, &in_place) != NULL;
}

static bool is_listed(const char *list, const char *name) {
    size_t length = strlen(name);
    for (const char *at = list; at && *at; at = strchr(at + 1, ' '))
        if (strncmp(at + 1, name, length) == 0 && at[1 + length] == ' ')
            return true;
    return false;
}

static void check_all_read(aten *a) {
    const aten_frame *frame = a->frame;
    for (int i = 0; i < frame->call->argument_count; i++) {
        const aten_value *value = &frame->call->arguments[i];
        if (!frame->was_read[i] && is_given(value) && !is_listed(always_ignored, value->name) &&
            !is_listed(frame->row->ignored, value->name))
            error_set(a->ctx, FXQ_ERROR_UNSUPPORTED, "the argument `%s` is not supported",
                      value->name);
    }
}

static fxq_node *conformed(aten *a, fxq_node *node, const aten_type *expected) {
    const fxq_tensor *type = type_at(node);
    bool fits = type->rank == expected->tensor.rank;
    for (int axis = 0; fits && axis < type->rank; axis++) {
        fxq_dim size = expected->tensor.shape[axis];
        fits = expected->unknown_sizes >> axis & 1 || size == type->shape[axis] ||
               !fxq_dim_is_constant(size) || !fxq_dim_is_constant(type->shape[axis]);
    }
    if (node && !fits)
        return INVALID(a, "the arguments do not give the shape that PyTorch recorded");
    return node ? emit_cast(a, node, expected->tensor.dtype) : NULL;
}

static aten_tensor *finish_result(aten *a, bool in_place) {
    aten_frame *frame = a->frame;
    const aten_view *view = frame->row->view;
    fxq_node *node =
        conformed(a, frame->results[frame->index], &frame->call->results[frame->index]);
    aten_tensor *self = first_tensor(frame);
    if (in_place) {
        write_tensor(a, self, node);
        return self;
    }
    return tensor_of_result(a, node,
                            !view || !self ? COPIES
                            : view->shares ? view->shares(a)
                                           : SHARES);
}

aten_tensor **aten_apply(aten *a, const aten_call *call) {
    bool in_place = false;
    aten_frame frame = {call, find_row(a, call->target, &in_place), 0,
                        ARENA_NEW(&a->arena, bool, call->argument_count + 1),
                        ARENA_NEW(&a->arena, fxq_node *, call->result_count + 1)};
    aten_tensor **results = ARENA_NEW(&a->arena, aten_tensor *, call->result_count + 1);
    if (!frame.row || failed(a->ctx))
        return UNSUPPORTED(a, "this operator is not supported");
    if (in_place && (call->result_count != 1 || !first_tensor(&frame)))
        return INVALID(a, "expected a tensor to write to, and one result");
    a->frame = &frame;
    for (; frame.index < call->result_count && !failed(a->ctx); frame.index++) {
        if (frame.index == 0 || frame.row->each || frame.row->view)
            frame.results[frame.index] = frame.row->import(a);
        if (!failed(a->ctx))
            results[frame.index] = finish_result(a, in_place);
    }
    if (call->result_count)
        check_all_read(a);
    a->frame = NULL;
    return failed(a->ctx) ? NULL : results;
}
