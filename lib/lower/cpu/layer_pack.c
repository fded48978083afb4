/* Compile time: laying a layer's weights and parameters out for the GEMM. */
#include "lower/cpu/layer.h"

static bool is_quantized(const op_call *c) {
    return c->count == Q_ARGS;
}

static bool is_conv(const op_call *c) {
    return c->op == &op_qconv || c->op == &op_fused_conv;
}

/* The vector epilogue has no case for NaN, so none may arise. */
static bool requantizes_finitely(const op_call *c, int64_t channel) {
    requantizer r = requantizer_of(c, channel);
    return isfinite(r.bias * r.bias_factor) && r.multiplier > 0 && isfinite(r.multiplier) &&
           (!c->in[Q_RESIDUAL] || isfinite(residual_multiplier(c)));
}

bool layer_is_supported(const fxq_node *n, const op_call *c) {
    if (is_conv(c) && !has_plain_window(c))
        return false;
    if (!is_quantized(c))
        return c->in[FUSED_WEIGHT]->data && tensor_count(c->in[FUSED_WEIGHT]) > 0 &&
               is_absent_or_constant(arg(n, FUSED_BIAS));
    if (!is_sound_layer(n, c) || weights_per_output(c->in[Q_WEIGHT]) > GEMM_MOST_DEPTH)
        return false;
    for (int64_t channel = 0; channel < c->in[Q_WEIGHT]->shape[0]; channel++)
        if (layer_qparams(c, Q_WEIGHT_SCALE, channel).zero_point != 0 ||
            (c->in[Q_Y_SCALE] && !requantizes_finitely(c, channel)))
            return false;
    return true;
}

static void describe_epilogue(packed_layer *p, const op_call *c) {
    const layer_attrs *a = c->attrs;
    gemm *g = &p->model;
    g->min = a->min;
    g->max = a->max;
    g->kind = !is_quantized(c)   ? GEMM_FLOAT
              : c->in[Q_Y_SCALE] ? GEMM_CODES_TO_CODES
                                 : GEMM_CODES_TO_FLOAT;
    if (is_quantized(c) && is_conv(c))
        p->padding = (uint8_t)layer_qparams(c, Q_X_SCALE, 0).zero_point;
    if (g->kind != GEMM_CODES_TO_CODES)
        return;
    qparams y = layer_qparams(c, Q_Y_SCALE, 0);
    g->limits = limits_of(y, output_codes(a, y));
    g->shift_factor = requantizer_of(c, 0).bias_factor;
    if (c->in[Q_RESIDUAL]) {
        g->residual_scale = residual_multiplier(c);
        g->residual_zero = layer_qparams(c, Q_RESIDUAL_SCALE, 0).zero_point;
    }
}

static void fill_column(gemm_columns *to, int j, const op_call *c, int64_t channel) {
    const fxq_tensor *bias = c->in[is_quantized(c) ? Q_BIAS : FUSED_BIAS];
    float shift = bias ? ((const float *)bias->data)[channel] : 0;
    if (!is_quantized(c)) {
        to->bias[j] = shift;
        return;
    }
    int64_t depth = weights_per_output(c->in[Q_WEIGHT]);
    const int8_t *weights = (const int8_t *)c->in[Q_WEIGHT]->data + channel * depth;
    int32_t sum = 0;
    for (int64_t k = 0; k < depth; k++)
        sum += weights[k];
    to->weight_sum[j] = sum;
    to->scale[j] = layer_qparams(c, Q_WEIGHT_SCALE, channel).scale;
    to->shift[j] = shift;
    if (c->in[Q_Y_SCALE]) {
        requantizer r = requantizer_of(c, channel);
        to->start[j] = -layer_qparams(c, Q_X_SCALE, 0).zero_point * sum;
        to->scale[j] = r.multiplier;
        to->shift[j] = r.bias;
    }
}

/* A filter is stored [input][tap], and the GEMM reads it [tap][input], with each run padded to
 * whole words. `line` has room for that, and keeps its zeros in the padding. */
static void reorder_filter(const packed_layer *p, const fxq_tensor *weight, int64_t channel,
                           char *line) {
    int64_t inputs = weight->shape[1];
    int64_t taps = shape_product(weight, 2, weight->rank);
    int64_t taps_per_run = p->whole_lines && weight->rank > 2 ? last_dim(weight) : 1;
    const char *filter = element_address(weight, channel * inputs * taps);
    if (taps == 1) {
        memcpy(line, filter, (size_t)(inputs * p->element_size));
        return;
    }
    for (int64_t t = 0; t < taps; t++) {
        char *to = line + t / taps_per_run * p->model.source.run_words * GEMM_WORD +
                   t % taps_per_run * inputs * p->element_size;
        for (int64_t i = 0; i < inputs; i++)
            copy_element(to + i * p->element_size, filter + (i * taps + t) * p->element_size,
                         (size_t)p->element_size);
    }
}

static void describe_runs(packed_layer *p, const op_call *c, int64_t groups) {
    const fxq_tensor *weight = c->in[p->weight];
    const int_list *dilation = &((const layer_attrs *)c->attrs)->dilation;
    int64_t width = weight->rank > 2 ? last_dim(weight) : 1;
    gemm_source *s = &p->model.source;
    p->model.depthwise = groups > 1 && weight->shape[0] == groups && weight->shape[1] == 1;
    p->whole_lines = groups == 1 && (!dilation->count || dilation->at[dilation->count - 1] == 1);
    int64_t run_bytes = (p->whole_lines ? width : 1) * weight->shape[1] * p->element_size;
    s->run_words = ceil_div(run_bytes, GEMM_WORD);
    s->runs_x = p->whole_lines ? 1 : width;
    s->runs_y = weight->rank == 4 ? weight->shape[2] : 1;
}

static void pack_panel(packed_layer *p, packed_panel *panel, arena *a, gemm_shape shape,
                       const op_call *c, char *line) {
    const gemm_source *s = &p->model.source;
    int64_t words = s->runs_x * s->runs_y * s->run_words;
    int64_t width = round_up(panel->column_count, shape.lanes);
    char *weights = (char *)panel->weights;
    gemm_columns *columns = ARENA_NEW(a, gemm_columns, 1);
    panel->columns = columns;
    for (int j = 0; columns && j < panel->column_count; j++) {
        fill_column(columns, j, c, panel->first_channel + j);
        reorder_filter(p, c->in[p->weight], panel->first_channel + j, line);
        for (int64_t word = 0; word < words; word++)
            memcpy(weights + (word * width + j) * GEMM_WORD, line + word * GEMM_WORD, GEMM_WORD);
    }
}

const void *layer_pack(arena *a, const kernel_set *isa, const op_call *c) {
    gemm_shape shape = isa->gemm->shape;
    packed_layer p = {.weight = is_quantized(c) ? Q_WEIGHT : FUSED_WEIGHT,
                      .residual = is_quantized(c) ? Q_RESIDUAL : FUSED_RESIDUAL};
    const fxq_tensor *weight = c->in[p.weight];
    int64_t groups = is_conv(c) ? ((const layer_attrs *)c->attrs)->groups : 1;
    p.element_size = (int64_t)dtypes[weight->dtype].size;
    describe_epilogue(&p, c);
    describe_runs(&p, c, groups);

    const gemm_source *s = &p.model.source;
    int64_t words = s->runs_x * s->runs_y * s->run_words;
    int64_t run_elements = weights_per_output(weight) / (s->runs_x * s->runs_y);
    p.reads_past = p.model.depthwise ? groups % shape.lanes != 0
                                     : run_elements * p.element_size % GEMM_WORD != 0;
    groups = p.model.depthwise ? 1 : groups;
    int64_t filters = weight->shape[0] / groups;
    int64_t panels_per_group = ceil_div(filters, shape.columns);
    p.panel_count = groups * panels_per_group;
    p.weight_bytes = groups * round_up(filters, shape.lanes) * words * GEMM_WORD;
    p.panels = ARENA_NEW(a, packed_panel, p.panel_count);
    char *next = ARENA_NEW(a, char, round_up(p.weight_bytes, MEMORY_ALIGNMENT));
    char *line = mem_zeroed(a->ctx, (size_t)words, GEMM_WORD);
    for (int64_t i = 0; p.panels && next && line && i < p.panel_count; i++) {
        int64_t group = i / panels_per_group;
        int64_t first = i % panels_per_group * shape.columns;
        p.panels[i] = (packed_panel){next, NULL, group * filters + first,
                                     p.model.depthwise ? first : group * weight->shape[1],
                                     (int)min64(filters - first, shape.columns)};
        pack_panel(&p, &p.panels[i], a, shape, c, line);
        next += panel_bytes(shape, filters - first, words);
    }
    mem_free(a->ctx, line);
    return arena_copy(a, &p, sizeof p);
}
