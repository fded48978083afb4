/* Finding a call's row, running it, and checking what it gives against what PyTorch inferred. */
#include "io/pt2/aten/ops.h"

#include <stdio.h>

static const aten_op *const tables[] = {
    aten_math_ops,      aten_reduction_ops, aten_view_ops,    aten_creation_ops, aten_movement_ops,
    aten_index_ops,     aten_product_ops,   aten_window_ops,  aten_norm_ops,     aten_recurrent_ops,
    aten_quantized_ops, aten_affine_ops,    aten_complex_ops, aten_fourier_ops,  aten_random_ops,
};

/* These either show in the result's type or change no value. */
static const char *const always_ignored =
    " dtype device layout memory_format pin_memory non_blocking ";

static void index_row(aten *a, map *rows, const aten_op *row) {
    for (const char *name = row->names; *name; name += strspn(name, " ")) {
        size_t length = strcspn(name, " ");
        const char *key = arena_substring(&a->arena, name, length);
        map_entry *entry = key ? map_insert(rows, &a->arena, key) : NULL;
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
static const aten_op *find_overload(const map *rows, const char *name, int length,
                                    const char *overload) {
    char key[128];
    snprintf(key, sizeof key, "%.*s%s", length, name, overload);
    const aten_op *row = map_pointer(rows, key);
    key[min64(length, sizeof key - 1)] = '\0';
    return row ? row : map_pointer(rows, key);
}

static void index_rows(aten *a) {
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const aten_op *row = tables[i]; row->names; row++)
            index_row(a, &a->rows, row);
    for (const aten_op *row = aten_complex_forms; row->names; row++)
        index_row(a, &a->complex_rows, row);
}

static const aten_op *find_row(aten *a, const map *rows, const char *target, bool *in_place) {
    if (!a->rows.count)
        index_rows(a);
    const char *name = without_namespace(target);
    int length = (int)strcspn(name, ".");
    const aten_op *row = find_overload(rows, name, length, name + length);
    /* `x &= y` is __iand__, which has its pure form's row. */
    *in_place = strncmp(name, "__i", 3) == 0;
    if (!row && length > 1 && name[length - 1] == '_') {
        row = find_overload(rows, name, length - 1, name + length);
        /* The likes of squeeze_ change no element, and later calls name their result. */
        *in_place = row && !row->view;
    }
    return row && (row->import || row->apply) ? row : NULL;
}

bool aten_supports(aten *a, const char *target) {
    bool in_place = false;
    return find_row(a, &a->rows, target, &in_place) != NULL;
}

bool is_listed(const char *list, const char *name) {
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

static aten_tensor *finish_complex(aten *a, bool in_place) {
    const aten_type *type = current_result(a);
    complex_parts z = {conformed(a, a->frame->results[a->frame->index], type)};
    z.im = conformed(a, a->frame->imaginary, type);
    if (!z.re || !z.im)
        return INVALID(a, "the arguments do not give the complex result that PyTorch recorded");
    if (!in_place)
        return wrap_parts(a, z, type, NULL);
    aten_tensor *self = first_tensor(a->frame);
    write_tensor(a, self->parts[0], z.re);
    write_tensor(a, self->parts[1], z.im);
    return self;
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

static const aten_op *row_for(aten *a, const aten_call *call, bool *in_place) {
    const aten_op *row = find_row(a, &a->rows, call->target, in_place);
    if (!row || row->takes_complex || !has_complex_values(call))
        return row;
    row = find_row(a, &a->complex_rows, call->target, in_place);
    return row ? row : UNSUPPORTED(a, "this operator is not supported on complex tensors");
}

aten_tensor **aten_apply(aten *a, const aten_call *call) {
    bool in_place = false;
    aten_frame frame = {call, row_for(a, call, &in_place), 0,
                        ARENA_NEW(&a->arena, bool, call->argument_count + 1),
                        ARENA_NEW(&a->arena, fxq_node *, call->result_count + 1)};
    aten_tensor **results = ARENA_NEW(&a->arena, aten_tensor *, call->result_count + 1);
    if (!frame.row || failed(a->ctx))
        return UNSUPPORTED(a, "this operator is not supported");
    if (frame.row->apply)
        return frame.row->apply(a, call);
    aten_tensor *self = first_tensor(&frame);
    if (in_place &&
        (call->result_count != 1 || !self || self->type->is_complex != call->results->is_complex))
        return INVALID(a, "expected a tensor to write to, and one result");
    a->frame = &frame;
    for (; frame.index < call->result_count && !failed(a->ctx); frame.index++) {
        if (frame.index == 0 || frame.row->each || frame.row->view)
            frame.results[frame.index] = frame.row->import(a);
        if (!failed(a->ctx))
            results[frame.index] = current_result(a)->is_complex ? finish_complex(a, in_place)
                                                                 : finish_result(a, in_place);
    }
    if (frame.row->hides_view) {
        forbid_writes(a, self);
        forbid_writes(a, results[0]);
    }
    if (call->result_count)
        check_all_read(a);
    a->frame = NULL;
    return failed(a->ctx) ? NULL : results;
}
