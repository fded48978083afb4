/* Max and average pools. */
#include "ops/window.h"

#include <float.h>
#include <math.h>

bool infer_pool(const op_call *c) {
    const int_list *kernel = &((const layer_attrs *)c->attrs)->kernel;
    return infer_window(c, kernel->at, kernel->count);
}

int64_t pool_taps(const op_call *c) {
    return window_of(c, NULL).taps;
}

typedef struct peak {
    double value;
    int64_t pixel;
} peak;

/* The first maximum, or the last NaN. A window that lies wholly in the padding gives the lowest
 * finite value, at pixel -1. */
static peak window_peak(const op_call *c, const window *w, place p) {
    peak best = {-INFINITY, -1};
    EACH_TAP(t, w, p.pixel) {
        if (t.pixel < 0)
            continue;
        double value = element_real(c->in[0], window_input(w, p.image, p.channel, t.pixel));
        if (best.pixel < 0 || value > best.value || isnan(value))
            best = (peak){value, t.pixel};
    }
    return best.pixel < 0 ? (peak){-FLT_MAX, -1} : best;
}

static double window_average(const op_call *c, const window *w, place p) {
    double total = 0;
    EACH_TAP(t, w, p.pixel) {
        if (t.pixel >= 0)
            total += element_real(c->in[0], window_input(w, p.image, p.channel, t.pixel));
    }
    return total / (double)window_divisor(w, c->attrs, p.pixel);
}

static void eval_pool(const op_call *c) {
    window w = window_of(c, NULL);
    for (int64_t i = 0, count = tensor_count(c->out); i < count; i++) {
        place p = window_place(&w, i);
        if (c->op == &op_argmax_pool)
            element_set_integer(c->out, i, window_peak(c, &w, p).pixel);
        else
            element_set_real(c->out, i,
                             c->op == &op_avg_pool ? window_average(c, &w, p)
                                                   : window_peak(c, &w, p).value);
    }
}

static bool infer_argmax_pool(const op_call *c) {
    bool ok = infer_pool(c);
    c->out->dtype = FXQ_S64;
    return ok;
}

const fxq_op op_argmax_pool = {
    .name = "argmax_pool",
    .traits = OP_WINDOWED,
    PARAMS({"x", T_F32 | T_U8 | T_S8, 3}),
    ATTRS(layer_attrs, POOL_FIELDS),
    .infer = infer_argmax_pool,
    .eval = eval_pool,
    .steps_per_element = pool_taps,
};

const fxq_op op_max_pool = {
    .name = "max_pool",
    .traits = OP_WINDOWED,
    PARAMS({"x", T_F32 | T_U8 | T_S8, 3}),
    ATTRS(layer_attrs, POOL_FIELDS),
    .infer = infer_pool,
    .eval = eval_pool,
    .steps_per_element = pool_taps,
};

const fxq_op op_avg_pool = {
    .name = "avg_pool",
    .traits = OP_WINDOWED,
    PARAMS({"x", T_F32, 3}),
    ATTRS(layer_attrs, AVG_POOL_FIELDS),
    .infer = infer_pool,
    .eval = eval_pool,
    .steps_per_element = pool_taps,
};
