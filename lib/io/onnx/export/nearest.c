/* PyTorch's nearest interpolation, as a gather along each axis. */
#include "io/onnx/export/exporter.h"

/* Runtimes round positions otherwise than PyTorch does, which shows unless pixels just repeat. */
bool picks_other_pixels(exporter *ex) {
    enum { MOST_REPEATS = 8 };
    const fxq_node *n = ex->node;
    const fxq_tensor *scales = type_at(arg_of(n, 1));
    fxq_literal axes = literal_of(n, "axes");
    if (word_is(n, "pytorch", "no"))
        return false;
    for (int i = 0; i < axes.count; i++) {
        fxq_dim in = type_at(arg_of(n, 0))->shape[axes.ints[i]];
        int times = 1;
        while (times <= MOST_REPEATS && DIM(ex, MUL, in, times) != type_at(n)->shape[axes.ints[i]])
            times++;
        if (times > MOST_REPEATS ||
            (arg_of(n, 1) && !(scales->data && element_real(scales, i) == times)))
            return true;
    }
    return false;
}

#define IN_F32(x) "Cast(Cast(" x ", to=1), to=11)"

/* As pytorch_nearest_source() in lib/ops/resize.c. */
static value pytorch_positions(exporter *ex, int index, int axis, value is_general) {
    const fxq_node *n = ex->node;
    value count = scalar_size(ex, type_at(n)->shape[axis]);
    value in = cast_value(ex, scalar_size(ex, type_at(arg_of(n, 0))->shape[axis]), FXQ_F64);
    value out = cast_value(ex, count, FXQ_F64);
    value places = cast_value(
        ex, add_node(ex, "Range", VALUES(scalar_size(ex, 0), count, scalar_size(ex, 1))), FXQ_F64);
    ex->numbers = FXQ_F64;
    value ratio = spell(ex, VALUES(in, out), "Div(a, b)");
    value step = arg_of(n, 1) ? spell(ex, VALUES(arg_value(ex, 1), scalar_size(ex, index)),
                                      "Div(1, Cast(Gather(a, b), to=11))")
                              : ratio;
    if (word_is(n, "coordinates", "asymmetric")) {
        step = spell(ex, VALUES(ratio, step, is_general),
                     "Where(And(Not(c), Or(Equal(a, 1), Equal(a, 0.5))), a, b)");
        places = spell(ex, VALUES(places, step), "Mul(a, " IN_F32("b") ")");
    } else {
        places = spell(ex, VALUES(places, step), "Mul(Add(a, 0.5), " IN_F32("b") ")");
        places = spell(ex, VALUES(places, is_general),
                       "Where(b, Add(" IN_F32("Sub(a, 0.5)") ", 0.5), a)");
    }
    return spell(ex, VALUES(places, in), "Cast(Min(" IN_F32("a") ", Sub(b, 1)), to=7)");
}

value gather_pixels(exporter *ex) {
    enum { MOST_SMALL_SIDES = 128 };
    fxq_literal axes = literal_of(ex->node, "axes");
    fxq_literal extents = literal_of(ex->node, "sizes");
    fxq_dim sides = word_is(ex->node, "pytorch", "channels_last") ? 0
                    : axes.count == 2 ? DIM(ex, ADD, extents.ints[0], extents.ints[1])
                                      : MOST_SMALL_SIDES + 1;
    value is_general =
        add_node(ex, "Greater", VALUES(scalar_size(ex, sides), scalar_size(ex, MOST_SMALL_SIDES)));
    value x = arg_value(ex, 0);
    for (int i = 0; i < axes.count; i++) {
        int axis = (int)axes.ints[i];
        x = spell(ex, VALUES(x, pytorch_positions(ex, i, axis, is_general)),
                  "Gather(a, b, axis=%d)", axis);
    }
    return x;
}
