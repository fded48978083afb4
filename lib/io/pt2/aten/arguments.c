/* Reading the arguments and result types of the call that is being imported. */
#include "io/pt2/aten/ops.h"

static const aten_value none = {"", ATEN_NONE};

const aten_value *positional(aten *a, int position) {
    if (position >= a->frame->call->argument_count) {
        error_set(a->ctx, FXQ_ERROR_FORMAT, "argument %d is missing", position);
        return &none;
    }
    a->frame->was_read[position] = true;
    return &a->frame->call->arguments[position];
}

const aten_value *named(aten *a, const char *name) {
    for (int i = 0; i < a->frame->call->argument_count; i++)
        if (strcmp(a->frame->call->arguments[i].name, name) == 0)
            return positional(a, i);
    return &none;
}

static void *expected(aten *a, const aten_value *value, const char *what) {
    if (value->kind == ATEN_TENSOR)
        return UNSUPPORTED(a, "expected `%s` to be %s, but it depends on the data",
                           or_empty(value->name), what);
    return INVALID(a, "expected `%s` to be %s", or_empty(value->name), what);
}

fxq_node *node_of(aten *a, const aten_value *value) {
    return value->kind == ATEN_TENSOR ? aten_read(a, value->tensor)
           : is_given(value)          ? expected(a, value, "a tensor")
                                      : NULL;
}

fxq_node *operand(aten *a, int position) {
    const aten_value *value = positional(a, position);
    return is_given(value) ? node_of(a, value) : expected(a, value, "a tensor");
}

fxq_node *aten_node(aten *a, const aten_value *value, fxq_dtype dtype) {
    if (value->kind == ATEN_TENSOR)
        return emit_cast(a, aten_read(a, value->tensor), dtype);
    if (value->kind == ATEN_FLOAT)
        return emit_scalar(a, dtype, value->real);
    return value->kind == ATEN_INT || value->kind == ATEN_BOOL
               ? COMPOSE(a, size, value->integer, dtype)
               : expected(a, value, "a tensor or a number");
}

fxq_node *promoted(aten *a, int position) {
    return aten_node(a, positional(a, position), result_dtype(a));
}

fxq_node *single(aten *a, const aten_value *value) {
    fxq_node *x = node_of(a, value);
    if (x && !dtypes[type_at(x)->dtype].is_float)
        return UNSUPPORTED(a, "expected `%s` to hold floats", or_empty(value->name));
    return emit_cast(a, x, FXQ_F32);
}

fxq_node *single_at(aten *a, int position) {
    return operand(a, position) ? single(a, positional(a, position)) : NULL;
}

fxq_dim size_of(aten *a, const aten_value *value, fxq_dim fallback) {
    if (value->kind == ATEN_INT || value->kind == ATEN_BOOL)
        return value->integer;
    if (is_given(value))
        expected(a, value, "an integer");
    return fallback;
}

int64_t int_argument(aten *a, const char *name, int64_t fallback) {
    const aten_value *value = named(a, name);
    fxq_dim integer = size_of(a, value, fallback);
    if (fxq_dim_is_constant(integer))
        return integer;
    error_set(a->ctx, FXQ_ERROR_UNSUPPORTED, "`%s` may not depend on a free dimension", name);
    return fallback;
}

double real_argument(aten *a, const char *name, double fallback) {
    const aten_value *value = named(a, name);
    return value->kind == ATEN_FLOAT ? value->real
           : is_given(value)         ? (double)int_argument(a, name, 0)
                                     : fallback;
}

const char *text_argument(aten *a, const char *name, const char *fallback) {
    const aten_value *value = named(a, name);
    if (is_given(value) && value->kind != ATEN_WORD)
        expected(a, value, "a string");
    return value->kind == ATEN_WORD ? value->word : fallback;
}

sizes sizes_of(aten *a, const aten_value *value) {
    sizes list = {0};
    if (value->kind != ATEN_LIST)
        return (sizes){is_given(value), {size_of(a, value, 0)}};
    if (value->count > (int)COUNT_OF(list.at))
        error_set(a->ctx, FXQ_ERROR_UNSUPPORTED, "`%s` has more than %zu values", value->name,
                  COUNT_OF(list.at));
    for (; list.count < value->count && !failed(a->ctx); list.count++)
        list.at[list.count] = size_of(a, &value->items[list.count], 0);
    return list;
}

int axis_argument(aten *a, const char *name, int fallback, const fxq_node *x) {
    return axis_of(a, int_argument(a, name, fallback), (int)max64(type_at(x)->rank, 1));
}

const aten_value *list_at(aten *a, int position) {
    const aten_value *value = positional(a, position);
    if (value->kind == ATEN_LIST)
        return value;
    expected(a, value, "a list");
    return &none;
}

const aten_type *current_result(const aten *a) {
    return &a->frame->call->results[a->frame->index];
}

fxq_dtype result_dtype(const aten *a) {
    return current_result(a)->tensor.dtype;
}

fxq_dim result_size(aten *a, int axis) {
    const aten_type *type = current_result(a);
    if (axis < 0 || axis >= type->tensor.rank)
        error_set(a->ctx, FXQ_ERROR_INVALID, "the recorded result has no axis %d", axis);
    else if (type->unknown_sizes >> axis & 1)
        error_set(a->ctx, FXQ_ERROR_UNSUPPORTED,
                  "the size of the result's axis %d depends on the data, or on the free dimensions "
                  "in too complex a way",
                  axis);
    return failed(a->ctx) ? 0 : type->tensor.shape[axis];
}

const fxq_tensor *result_type(aten *a) {
    for (int axis = 0; axis < current_result(a)->tensor.rank; axis++)
        result_size(a, axis);
    return &current_result(a)->tensor;
}

void give(aten *a, int index, fxq_node *value) {
    if (index < a->frame->call->result_count)
        a->frame->results[index] = value;
}
