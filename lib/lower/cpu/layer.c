/* Conv and linear, float and int8: stating a node as the numbers that kernels/product.h takes. */
#include "kernels/computed.h"
#include "lower/cpu/cpu.h"

static const fxq_tensor *weight_of(const op_call *c) {
    return c->in[operand_position(c->op, OPERAND_WEIGHT)];
}

static bool is_conv(const op_call *c) {
    return c->op->traits & OP_WINDOWED;
}

static bool has_zero_points(const coded_tensor *weight) {
    for (int64_t i = 0, count = weight->scale ? tensor_count(weight->scale) : 0; i < count; i++)
        if (coded_qparams(weight, i).zero_point != 0)
            return true;
    return false;
}

/* The vector epilogue has no case for NaN, so none may arise. */
static bool requantizes_finitely(const lowered_layer *l, int64_t channel) {
    if (((const layer_attrs *)l->call->attrs)->function)
        return isfinite(0x1p32F * sum_unit(l, 0, channel) + 2 * bias_at(l, channel)) &&
               isfinite(1 / coded_qparams(&l->y, channel).scale);
    requantizer r = requantizer_at(l, channel);
    return isfinite(r.bias * r.bias_factor) && r.multiplier > 0 && isfinite(r.multiplier) &&
           (!l->residual.codes || isfinite(residual_ratio(l)));
}

static const char *check_codes(const fxq_layer *layer) {
    const op_call *c = offered_call(layer);
    const lowered_layer l = lowered_layer_of(c);
    if (is_conv(c) && !has_plain_window(c))
        return NOT_PLAIN_WINDOW;
    if (!is_sound_layer(layer->root, c))
        return NOT_SOUND_LAYER;
    if (!product_sums_fit(weights_per_output(l.weight.codes), has_zero_points(&l.weight)))
        return "its sums could overflow int32";
    for (int64_t channel = 0; l.y.scale && channel < l.weight.codes->shape[0]; channel++)
        if (!requantizes_finitely(&l, channel))
            return "its requantization could overflow";
    return NULL;
}

static const char *check_window(const fxq_layer *layer) {
    const op_call *c = offered_call(layer);
    return is_conv(c) && !has_plain_window(c) ? NOT_PLAIN_WINDOW : NULL;
}

static const char *check_floats(const fxq_layer *layer) {
    const op_call *c = offered_call(layer);
    if (check_window(layer))
        return NOT_PLAIN_WINDOW;
    bool is_constant = weight_of(c)->data && tensor_count(weight_of(c)) > 0 &&
                       is_absent_or_constant(coded_arg(layer->root, OPERAND_BIAS).codes);
    return is_constant ? NULL : "its weight is empty, or its weight or bias is not constant";
}

/* An axis along which each result reads its own pixel alone. */
static window_axis pointwise_axis(int64_t pixels) {
    return (window_axis){pixels, pixels, .taps = 1, .stride = 1, .dilation = 1};
}

/* The filters' taps, stride and dilation along the last spatial axis but `back`. */
static window_axis filter_axis(const op_call *c, int back) {
    const layer_attrs *a = c->attrs;
    int i = weight_of(c)->rank - 3 - back;
    if (i < 0)
        return pointwise_axis(0);
    return (window_axis){.taps = weight_of(c)->shape[2 + i],
                         .stride = i < a->stride.count ? a->stride.at[i] : 1,
                         .dilation = i < a->dilation.count ? a->dilation.at[i] : 1};
}

/* All but the pointers. */
static product_weights weights_of(const lowered_layer *l) {
    const op_call *c = l->call;
    return (product_weights){
        .filters = l->weight.codes->shape[0],
        .groups = is_conv(c) ? ((const layer_attrs *)c->attrs)->groups : 1,
        .inputs = l->weight.codes->shape[1],
        .y = filter_axis(c, 1),
        .x = filter_axis(c, 0),
        .has_zero_points = has_zero_points(&l->weight),
        .epilogue = epilogue_numbers(l),
    };
}

static void pack_layer(const kernel_setup *setup) {
    const op_call *c = setup->op;
    const kernel_packing *into = setup->packing;
    const lowered_layer l = lowered_layer_of(c);
    const fxq_tensor *weight = l.weight.codes;
    arena work = {.ctx = c->ctx};
    product_channel *channels = ARENA_NEW(&work, product_channel, weight->shape[0]);
    product_weights w = weights_of(&l);
    w.data = weight->data;
    w.channels = channels;
    if (channels) {
        for (int64_t i = 0; i < w.filters; i++)
            channels[i] = channel_numbers(&l, &w.epilogue, i);
        into->result->data = product_pack(into->arena, setup->isa, &w, &into->result->bytes);
    }
    arena_free(&work);
}

static window_axis axis_of(const window *w, int axis) {
    return (window_axis){w->in[axis],       w->out[axis],    w->kernel[axis], w->stride[axis],
                         w->dilation[axis], w->before[axis], w->after[axis]};
}

/* A linear layer or a pointwise convolution becomes one long line of pixels, which tiles best. */
static product_sizes sizes_of(const op_call *c, int threads) {
    int64_t rows = shape_product(c->out, 0, c->out->rank - 1);
    product_sizes line = {1, pointwise_axis(1), pointwise_axis(rows), threads};
    if (!is_conv(c))
        return line;
    window w = window_of(c, weight_of(c));
    bool pointwise = w.taps == 1;
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        pointwise = pointwise && w.stride[axis] == 1 && !w.before[axis] && !w.after[axis];
    return pointwise ? line
                     : (product_sizes){w.images, axis_of(&w, HEIGHT), axis_of(&w, WIDTH), threads};
}

static int64_t bind_layer(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const product_sizes sizes = sizes_of(c, setup->threads);
    bound_layer *b = bound;
    b->places = layer_places_of(c);
    return product_bind(setup->isa, setup->packed, &sizes, &b->plan);
}

static bool run_layer(const kernel_call *k) {
    const bound_layer *b = k->bound;
    product_run(&(product_call){
        .isa = k->isa,
        .packed = k->packed,
        .plan = &b->plan,
        .input = k->in[0],
        .residual = k->in[b->places.residual],
        .out = k->out[0],
        .row_scales = b->places.input_scale < 0 ? NULL : k->in[b->places.input_scale],
        .row_zeros = b->places.input_zero < 0 ? NULL : k->in[b->places.input_zero],
        .row_step = b->places.row_step,
        .scratch = k->scratch,
        .pool = k->pool,
    });
    return true;
}

static int64_t bind_computed(const kernel_setup *setup, void *bound) {
    const lowered_layer l = lowered_layer_of(setup->op);
    if (tensor_count(l.weight.codes) == 0)
        return FXQ_KERNEL_DECLINES;
    const product_weights w = weights_of(&l);
    const product_sizes sizes = sizes_of(setup->op, setup->threads);
    return computed_bind(setup->isa, &w, &sizes, bound);
}

/* A float layer has one argument for each operand. */
static bool run_computed(const kernel_call *k) {
    const product_call call = {
        .isa = k->isa,
        .input = k->in[OPERAND_INPUT],
        .residual = k->in[OPERAND_RESIDUAL],
        .out = k->out[0],
        .scratch = k->scratch,
        .pool = k->pool,
    };
    computed_run(call, k->bound, k->in[OPERAND_WEIGHT], k->in[OPERAND_BIAS]);
    return true;
}

static const kernel computed = {sizeof(kernel),        "gemm-computed",
                                sizeof(computed_plan), bind_computed,
                                run_computed,          .overwrites = 1U << OPERAND_RESIDUAL};

#define LAYER_KERNEL                                                                       \
    sizeof(bound_layer), bind_layer, run_layer, pack_layer, .packs = 1U << OPERAND_WEIGHT, \
                                                            .overwrites = 1U << OPERAND_RESIDUAL
static const kernel codes = {sizeof(kernel), "gemm-int8", LAYER_KERNEL};
static const kernel floats = {sizeof(kernel), "gemm-float", LAYER_KERNEL};

const fxq_converter_def cpu_layers[] = {
    KERNEL_ROW("qconv", &codes, check_codes),
    KERNEL_ROW("qlinear", &codes, check_codes),
    KERNEL_ROW("fused_conv", &floats, check_floats),
    KERNEL_ROW("fused_linear", &floats, check_floats),
    KERNEL_ROW("fused_conv", &computed, check_window),
    KERNEL_ROW("fused_linear", &computed, check_window),
    {0},
};
