/* The activation functions that an int8 layer can end with. base/curve.h has their forms. */
#include "ops/lowered.h"

const char *const function_names[] = {"none",      "silu",        "sigmoid",    "gelu", "gelu_tanh",
                                      "hardswish", "hardsigmoid", "leaky_relu", NULL};

#define LOG2_E 1.44269504F

curve layer_curve(const layer_attrs *a) {
    /* In the order of the names. GELU's terms are a minimax fit, good to 3e-5. */
    const curve curves[] = {
        {CURVE_NONE},
        {CURVE_LOGISTIC, true, -LOG2_E},
        {CURVE_LOGISTIC, false, -LOG2_E},
        {CURVE_ODD_LOGISTIC, true, -2.30112134F, -0.106775724F, 0.0010142634F},
        {CURVE_ODD_LOGISTIC, true, -2.3022082F, -0.10294324F},
        {CURVE_RAMP, true, 1.0F / 6, 0.5F},
        {CURVE_RAMP, false, a->alpha, a->beta},
        {CURVE_STEP, true, a->alpha},
    };
    return curves[a->function];
}

static float power_plus_one(float t) {
    static const float terms[] = {CURVE_POWER_TERMS};
    float whole = nearbyintf(t);
    float value = terms[0];
    for (size_t i = 1; i < COUNT_OF(terms); i++)
        value = fmaf(value, t - whole, terms[i]);
    return fmaf(value, isnan(t) ? t : ldexpf(1, (int)whole), 1);
}

float curve_value(curve c, float x) {
    float top = c.gates ? x : 1;
    if (c.kind == CURVE_NONE)
        return x;
    if (c.kind == CURVE_RAMP)
        return top * clamp_float(fmaf(x, c.a, c.b), 0, 1);
    if (c.kind == CURVE_STEP)
        return top * (x < 0 ? c.a : 1);
    float square = fminf(x * x, CURVE_SQUARE_LIMIT);
    float slope = fmaf(fmaf(c.c, square, c.b), square, c.a);
    return top / power_plus_one(clamp_float(x * slope, -CURVE_POWER_LIMIT, CURVE_POWER_LIMIT));
}
