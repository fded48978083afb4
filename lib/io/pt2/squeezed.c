/* Free axes that `squeeze` is asked to drop.
 *
 * Export assumes that such a size is not 1, and records no guard. When it is 1, PyTorch drops the
 * axis, whereas a value here has one rank. The numbers still agree until an operator names an axis
 * whose position has moved, so only that is checked: pool(x).squeeze() and a linear layer run on
 * one sample. */
#include "io/pt2/reader.h"

static const fxq_tensor *type_of_value(reader *r, const aten_value *value) {
    return aten_read_type(&r->aten, value->tensor);
}

/* A number stands for a list of itself. */
static aten_value as_list(const aten_value *value) {
    return value->kind == ATEN_LIST ? *value : (aten_value){.items = value, .count = 1};
}

static const char *const squeezes[] = {"aten.squeeze.default",
                                       "aten.squeeze.dim",
                                       "aten.squeeze.dims",
                                       "aten.squeeze_copy.default",
                                       "aten.squeeze_copy.dim",
                                       "aten.squeeze_copy.dims",
                                       NULL};
/* Arguments, by their names in ATen's schemas. */
static const char *const axis_arguments[] = {
    "dim",     "dims",  "dim0",  "dim1",   "dim2",        "dimension", "start_dim",
    "end_dim", "axis0", "axis1", "source", "destination", NULL};
static const char *const shape_arguments[] = {"size", "shape", NULL};

static bool is_among(const char *const *names, const char *name) {
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

/* The result's axes that a squeeze was asked to drop, but whose sizes are free. */
static unsigned left_by_squeeze(const fxq_tensor *x, aten_value arguments) {
    unsigned asked = arguments.count > 1 ? 0 : ~0U;
    aten_value axes = arguments.count > 1 ? as_list(&arguments.items[1]) : (aten_value){0};
    for (int i = 0; i < axes.count && x->rank; i++)
        asked |= 1U << (axes.items[i].integer % x->rank + x->rank) % x->rank;
    unsigned left = 0;
    for (int axis = 0, position = 0; axis < x->rank; axis++) {
        bool is_asked = asked >> axis & 1;
        left |= (unsigned)(is_asked && !fxq_dim_is_constant(x->shape[axis])) << position;
        position += !is_asked || x->shape[axis] != 1;
    }
    return left;
}

/* Whether `named` is another axis once `dropped` is gone. If it is none, PyTorch gives no result to
 * differ from. */
static bool moves(int64_t named, int dropped, int rank) {
    return named >= 0 ? named >= dropped && named < rank - 1
                      : named + rank <= dropped && named > -rank;
}

static bool names_a_moved_axis(aten_value arguments, int dropped, int rank) {
    for (int i = 0; i < arguments.count; i++) {
        aten_value axes = as_list(&arguments.items[i]);
        for (int k = 0; is_among(axis_arguments, arguments.items[i].name) && k < axes.count; k++)
            if (axes.items[k].kind == ATEN_INT && moves(axes.items[k].integer, dropped, rank))
                return true;
    }
    return false;
}

static bool has_axis(const fxq_tensor *type, const fxq_tensor *like, int axis) {
    return type->rank == like->rank && type->shape[axis] == like->shape[axis];
}

/* A new shape brings the axis back, and so does broadcasting with a tensor that has it. */
static bool restores_axis(reader *r, aten_value arguments, const fxq_tensor *x, int axis) {
    for (int i = 0; i < arguments.count; i++) {
        const aten_value *other = &arguments.items[i];
        if (is_among(shape_arguments, other->name) ||
            (other->tensor && !(other->squeezed_axes >> axis & 1) &&
             has_axis(type_of_value(r, other), x, axis)))
            return true;
    }
    return false;
}

static void follow_operand(reader *r, const aten_value *operand, aten_value arguments,
                           aten_value *result) {
    const fxq_tensor *x = type_of_value(r, operand);
    for (int axis = 0; axis < x->rank; axis++) {
        if (!(operand->squeezed_axes >> axis & 1))
            continue;
        if (names_a_moved_axis(arguments, axis, x->rank))
            check_size(r, "a size that `squeeze` may drop", x->shape[axis], "!=", 1);
        else if (has_axis(type_of_value(r, result), x, axis) &&
                 !restores_axis(r, arguments, x, axis))
            result->squeezed_axes |= 1U << axis;
    }
}

void follow_squeezed_axes(reader *r, const char *target, aten_value arguments, aten_value *result) {
    if (!result->tensor || !arguments.count)
        return;
    if (is_among(squeezes, target) && arguments.items[0].tensor) {
        result->squeezed_axes = left_by_squeeze(type_of_value(r, arguments.items), arguments);
        return;
    }
    for (int i = 0; i < arguments.count; i++) {
        aten_value operands = as_list(&arguments.items[i]);
        for (int k = 0; k < operands.count; k++)
            if (operands.items[k].squeezed_axes)
                follow_operand(r, &operands.items[k], arguments, result);
    }
}
