/* Views and in-place writes, in a graph that has neither.
 *
 * A write to a view is put back into its parent, and so on up to the owner of the memory. Every
 * other view of that memory is then out of date, and is made again from its parent when it is next
 * read. */
#include "io/pt2/aten/ops.h"

/* Bounds the recursion of aten_read(). */
enum { MOST_NESTED_VIEWS = 256 };

aten_tensor *aten_wrap(aten *a, fxq_node *node, const aten_type *type, const char *weight) {
    if (type && type->is_complex)
        return wrap_parts(a, split_pairs(a, node), type, weight);
    aten_tensor *tensor = ARENA_NEW(&a->arena, aten_tensor, 1);
    if (tensor)
        *tensor = (aten_tensor){node, type, .base = tensor, .weight = weight};
    return tensor;
}

aten_tensor *first_tensor(const aten_frame *frame) {
    for (int i = 0; i < frame->call->argument_count; i++) {
        const aten_value *value = &frame->call->arguments[i];
        if (value->kind == ATEN_LIST)
            return frame->index < value->count ? value->items[frame->index].tensor : NULL;
        if (value->kind != ATEN_WORD)
            return value->tensor;
    }
    return NULL;
}

aten_tensor *tensor_of_result(aten *a, fxq_node *node, sharing how) {
    const aten_call *call = a->frame->call;
    aten_tensor *tensor = aten_wrap(a, node, &call->results[a->frame->index], NULL);
    if (!tensor)
        return NULL;
    tensor->source = *a->frame;
    if (how == COPIES)
        return tensor;
    tensor->parent = first_tensor(a->frame);
    tensor->base = tensor->parent->base;
    tensor->writes = tensor->base->writes;
    tensor->depth = tensor->parent->depth + 1;
    tensor->may_be_copy = how == MAY_SHARE;
    return tensor;
}

static bool check_traceable(aten *a, const aten_tensor *view) {
    if (view->may_be_copy)
        return FAIL(a->ctx, FXQ_ERROR_UNSUPPORTED,
                    "a tensor is written in place, and it is not known whether %s made a view of "
                    "it or a copy; call run_decompositions() before saving",
                    view->source.call->target);
    return view->depth <= MOST_NESTED_VIEWS ||
           FAIL(a->ctx, FXQ_ERROR_UNSUPPORTED,
                "a tensor is written in place under more than %d views", MOST_NESTED_VIEWS);
}

fxq_node *aten_read(aten *a, aten_tensor *tensor) {
    if (!tensor || failed(a->ctx))
        return NULL;
    if (tensor->parts[0])
        return UNSUPPORTED(a, "expected a real tensor, not a complex one");
    if (!tensor->node)
        return UNSUPPORTED(a, "result %d of %s is not supported", tensor->source.index,
                           tensor->source.call->target);
    if (tensor->writes != tensor->base->writes && check_traceable(a, tensor)) {
        aten_frame *outer = a->frame;
        a->frame = &tensor->source;
        tensor->node = tensor->source.row->import(a);
        tensor->writes = tensor->base->writes;
        a->frame = outer;
    }
    return failed(a->ctx) ? NULL : tensor->node;
}

const fxq_tensor *aten_read_type(aten *a, aten_tensor *tensor) {
    return type_at(aten_read(a, tensor && tensor->parts[0] ? tensor->parts[0] : tensor));
}

static fxq_node *put_into_parent(aten *a, aten_tensor *view, fxq_node *value) {
    if (!view->source.row->view->put_back)
        return UNSUPPORTED(a,
                           "a write through the view that %s makes is not supported; call "
                           "run_decompositions() before saving",
                           view->source.call->target);
    fxq_node *whole = check_traceable(a, view) ? aten_read(a, view->parent) : NULL;
    aten_frame *outer = a->frame;
    a->frame = &view->source;
    whole = whole ? view->source.row->view->put_back(a, whole, value) : NULL;
    a->frame = outer;
    return whole;
}

void aten_refuse_state(aten *a, const char *weight) {
    error_set(a->ctx, FXQ_ERROR_UNSUPPORTED,
              "the model changes '%s' as it runs, but a graph keeps no state between runs; was it "
              "exported before eval() was called?",
              weight);
}

void forbid_writes(aten *a, aten_tensor *tensor) {
    if (!tensor)
        return;
    tensor->base->hidden_view = a->frame->call->target;
    forbid_writes(a, tensor->parts[0]);
    forbid_writes(a, tensor->parts[1]);
}

void write_tensor(aten *a, aten_tensor *tensor, fxq_node *value) {
    if (tensor->base->hidden_view)
        error_set(a->ctx, FXQ_ERROR_UNSUPPORTED,
                  "a write to memory of which %s has made a view is not supported; call "
                  "run_decompositions() before saving",
                  tensor->base->hidden_view);
    if (tensor->base->weight)
        aten_refuse_state(a, tensor->base->weight);
    int64_t writes = tensor->base->writes + 1;
    for (; tensor && !failed(a->ctx); tensor = tensor->parent) {
        fxq_node *whole = tensor->parent ? put_into_parent(a, tensor, value) : NULL;
        tensor->node = value;
        tensor->writes = writes;
        value = whole;
    }
}

bool is_contiguous(const aten_type *type) {
    int64_t expected = 1;
    for (int axis = type->tensor.rank - 1; axis >= 0; axis--) {
        if (type->layout.sizes[axis] != 1 && type->layout.strides[axis] != expected)
            return false;
        expected = size_mul(expected, type->layout.sizes[axis]);
    }
    return true;
}

bool same_strides(const aten_type *a, const aten_type *b) {
    for (int axis = 0; axis < a->tensor.rank; axis++)
        if (a->layout.sizes[axis] != 1 && a->layout.strides[axis] != b->layout.strides[axis])
            return false;
    return true;
}
