/* Compile time: laying a layer's weights and parameters out for the GEMM. */
#include "lower/cpu/layer.h"

/* Taking off the weights' zero points needs room in the sums. */
enum { MOST_DEPTH_WITH_ZERO_POINTS = GEMM_MOST_DEPTH / 4 };

typedef struct packer {
    packed_layer layer;
    const op_call *call;
    arena *arena;
    const window_kernels *windows;
    gemm_shape shape;
    const fxq_tensor *weight;
    int64_t per_word, words; /* elements in a word, and words in a filter */
    int64_t merged;          /* so many groups are treated as one, with zeros between them */
    int64_t groups, filters; /* after merging; the filters are those of one group */
    int64_t *tap_places;     /* where each tap's inputs start in a line, in elements */
    char *weights;           /* all panels */
    char *lines;             /* a panel's filters, each in the order in which the GEMM reads it */
    char *zero_points;       /* a filter's worth of them; NULL if all are 0 */
} packer;

static bool is_quantized(const op_call *c) {
    return c->count == Q_ARGS;
}

static bool is_conv(const op_call *c) {
    return c->op == &op_qconv || c->op == &op_fused_conv;
}

static bool has_zero_points(const op_call *c) {
    for (int64_t i = 0; is_quantized(c) && i < tensor_count(c->in[Q_WEIGHT_ZERO]); i++)
        if (qparams_at(c->in + Q_WEIGHT_SCALE, i).zero_point != 0)
            return true;
    return false;
}

/* The vector epilogue has no case for NaN, so none may arise. */
static bool requantizes_finitely(const op_call *c, int64_t channel) {
    if (layer_curve(c->attrs).kind != CURVE_NONE)
        return isfinite(0x1p32F * layer_unit(c, 0, channel) + 2 * layer_bias(c, channel)) &&
               isfinite(1 / result_qparams(c, channel).scale);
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
    if (!is_sound_layer(n, c) ||
        weights_per_output(c->in[Q_WEIGHT]) >
            (has_zero_points(c) ? (int64_t)MOST_DEPTH_WITH_ZERO_POINTS : GEMM_MOST_DEPTH))
        return false;
    for (int64_t channel = 0; c->in[Q_Y_SCALE] && channel < c->in[Q_WEIGHT]->shape[0]; channel++)
        if (!requantizes_finitely(c, channel))
            return false;
    return true;
}

static void describe_epilogue(packed_layer *p, const op_call *c) {
    const layer_attrs *a = c->attrs;
    gemm *g = &p->model;
    g->min = a->min;
    g->max = a->max;
    if (!is_quantized(c))
        return;
    g->kind = c->in[Q_Y_SCALE] ? GEMM_CODES_TO_CODES : GEMM_CODES_TO_FLOAT;
    g->curve = layer_curve(c->attrs);
    p->per_row = c->in[Q_X_SCALE]->rank || !c->in[Q_X_SCALE]->data || !c->in[Q_X_ZERO]->data;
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

/* Groups with few filters would leave most of a vector empty. Floats are not merged, since a zero
 * times another group's infinity would be NaN. */
static void choose_groups(packer *p) {
    int64_t groups = is_conv(p->call) ? ((const layer_attrs *)p->call->attrs)->groups : 1;
    int64_t filters = p->weight->shape[0] / groups;
    p->layer.depthwise = groups > 1 && filters == 1 && p->weight->shape[1] == 1;
    p->merged = 1;
    for (int64_t m = 2;
         is_quantized(p->call) && !p->layer.depthwise && m * filters <= p->shape.lanes; m++)
        p->merged = groups % m == 0 ? m : p->merged;
    p->groups = p->layer.depthwise ? 1 : groups / p->merged;
    p->filters = p->weight->shape[0] / p->groups;
}

/* Each run is padded to whole words. Without groups or gaps, a line of the window is one run. */
static void choose_runs(packer *p) {
    packed_layer *l = &p->layer;
    const int_list *dilation =
        is_conv(p->call) ? &((const layer_attrs *)p->call->attrs)->dilation : &(const int_list){0};
    int64_t width = p->weight->rank > 2 ? last_dim(p->weight) : 1;
    int64_t height = p->weight->rank == 4 ? p->weight->shape[2] : 1;
    int64_t inputs = p->weight->shape[1] * p->merged;
    bool whole_lines = !l->depthwise && p->groups == 1 &&
                       (!dilation->count || dilation->at[dilation->count - 1] == 1);
    int64_t run_length = l->depthwise ? height : whole_lines ? width * inputs : inputs;
    l->run_words = ceil_div(run_length, p->per_word);
    l->runs_x = whole_lines ? 1 : width;
    l->runs_y = l->depthwise ? 1 : height;
    l->reads_past = run_length % p->per_word != 0;
    p->words = l->runs_x * l->runs_y * l->run_words;
    int64_t run = l->run_words * p->per_word;
    for (int64_t y = 0; y < height; y++)
        for (int64_t x = 0; x < width; x++)
            p->tap_places[y * width + x] = l->depthwise  ? x * run + y
                                           : whole_lines ? y * run + x * inputs
                                                         : (y * width + x) * run;
}

static void fill_column(const packer *p, const gemm_columns *to, int j, int64_t channel) {
    const op_call *c = p->call;
    if (!is_quantized(c)) {
        const fxq_tensor *bias = c->in[FUSED_BIAS];
        ((float *)to->start)[j] = bias ? ((const float *)bias->data)[channel] : 0;
        return;
    }
    int64_t depth = weights_per_output(p->weight);
    const int8_t *weights = (const int8_t *)p->weight->data + channel * depth;
    qparams w = layer_qparams(c, Q_WEIGHT_SCALE, channel);
    int32_t sum = total_of(weights, depth, false) - w.zero_point * (int32_t)depth;
    int32_t x_zero = p->layer.per_row ? 0 : layer_qparams(c, Q_X_SCALE, 0).zero_point;
    requantizer r = {layer_bias(c, channel), 1,
                     p->layer.per_row ? w.scale : layer_unit(c, 0, channel)};
    if (c->in[Q_Y_SCALE] && p->layer.model.curve.kind == CURVE_NONE)
        r = requantizer_of(c, channel);
    ((int32_t *)to->start)[j] = (p->shape.code_offset - x_zero) * sum;
    ((int32_t *)to->weight_sum)[j] = sum;
    ((float *)to->scale)[j] = r.multiplier;
    ((float *)to->shift)[j] = r.bias;
    ((float *)to->reciprocal)[j] = c->in[Q_Y_SCALE] ? 1 / result_qparams(c, channel).scale : 0;
}

/* With the size spelled out, each element is one move. */
static void copy_apart(char *restrict to, int64_t to_step, const char *restrict from,
                       int64_t from_step, int64_t count, int64_t size) {
    for (int64_t i = 0; size == 1 && i < count; i++)
        to[i * to_step] = from[i * from_step];
    for (int64_t i = 0; size == 2 && i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, 2);
    for (int64_t i = 0; size == 4 && i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, 4);
}

/* A filter is stored [input][tap]. */
static void make_line(const packer *p, char *line, const char *filter, int64_t channel) {
    int64_t size = p->layer.element_size;
    int64_t inputs = p->weight->shape[1];
    int64_t taps = shape_product(p->weight, 2, p->weight->rank);
    int64_t skipped = channel % p->filters / (p->filters / p->merged) * inputs;
    if (p->merged > 1)
        memset(line, 0, (size_t)(p->words * p->per_word * size));
    for (int64_t t = 0; t < taps; t++)
        copy_apart(line + (p->tap_places[t] + skipped) * size, size, filter + t * size, taps * size,
                   inputs, size);
}

/* Each line becomes a column of the panel. */
static void transpose_lines(const packer *p, char *to, const char *lines, int count) {
    int64_t word_bytes = p->per_word * p->layer.element_size;
    if (word_bytes == sizeof(float)) {
        p->windows->pack_floats((float *)to, (const float *)lines, p->words, 1, count, p->words);
        return;
    }
    for (int j = 0; j < count; j++)
        copy_apart(to + j * word_bytes, round_up(count, p->shape.lanes) * word_bytes,
                   lines + j * p->words * word_bytes, word_bytes, p->words, word_bytes);
}

/* A word has one tap of four inputs. With the filters transposed as they are stored, its bytes come
 * from the same places in every column, so that vectors can gather them. */
static void regroup_taps(const packer *p, const packed_panel *panel) {
    int64_t width = round_up(panel->column_count, p->shape.lanes);
    int64_t fours = p->weight->shape[1] / GEMM_WORD;
    int64_t taps = p->words / fours;
    transpose_lines(p, p->lines,
                    element_address(p->weight, panel->first_channel * p->words * GEMM_WORD),
                    panel->column_count);
    for (int64_t four = 0; four < fours; four++) {
        for (int64_t t = 0; t < taps; t++) {
            uint32_t *restrict to = (uint32_t *)panel->weights + (t * fours + four) * width;
            const uint32_t *from[GEMM_WORD];
            unsigned shift[GEMM_WORD];
            for (int k = 0; k < GEMM_WORD; k++) {
                int64_t byte = (four * GEMM_WORD + k) * taps + t;
                from[k] = (const uint32_t *)p->lines + byte / GEMM_WORD * width;
                shift[k] = (unsigned)(byte % GEMM_WORD * 8);
            }
            for (int64_t j = 0; j < width; j++)
                to[j] = (from[0][j] >> shift[0] & 0xff) | (from[1][j] >> shift[1] & 0xff) << 8 |
                        (from[2][j] >> shift[2] & 0xff) << 16 | from[3][j] >> shift[3] << 24;
        }
    }
}

static void pack_weights(const packer *p, const packed_panel *panel) {
    int64_t depth = weights_per_output(p->weight);
    int64_t line_bytes = p->words * p->per_word * p->layer.element_size;
    bool in_order =
        depth == p->weight->shape[1] && depth == p->words * p->per_word && p->merged == 1;
    if (!in_order && p->per_word == GEMM_WORD && p->weight->shape[1] % GEMM_WORD == 0 &&
        p->merged == 1 && !p->zero_points) {
        regroup_taps(p, panel);
        return;
    }
    for (int j = 0; j < panel->column_count && !in_order; j++) {
        int64_t channel = panel->first_channel + j;
        make_line(p, p->lines + j * line_bytes, element_address(p->weight, channel * depth),
                  channel);
    }
    transpose_lines(p, (char *)panel->weights,
                    in_order ? element_address(p->weight, panel->first_channel * depth) : p->lines,
                    panel->column_count);
    for (int j = 0; j < panel->column_count && p->zero_points; j++) {
        int64_t channel = panel->first_channel + j;
        memset(p->zero_points, layer_qparams(p->call, Q_WEIGHT_SCALE, channel).zero_point,
               (size_t)depth);
        make_line(p, p->lines + j * line_bytes, p->zero_points, channel);
    }
    if (p->zero_points)
        transpose_lines(p, (char *)panel->zero_points, p->lines, panel->column_count);
}

static void pack_panel(const packer *p, packed_panel *panel) {
    int64_t width = round_up(panel->column_count, p->shape.lanes);
    int64_t word_bytes = p->per_word * p->layer.element_size;
    bool quantized = is_quantized(p->call);
    float *values = ARENA_NEW(p->arena, float, (quantized ? 5 : 1) * width);
    char *zero_points =
        p->zero_points
            ? ARENA_NEW(p->arena, char, round_up(width * p->words * word_bytes, MEMORY_ALIGNMENT))
            : NULL;
    if (failed(p->arena->ctx))
        return;
    panel->zero_points = zero_points;
    panel->columns =
        quantized ? (gemm_columns){values, (const int32_t *)values + width, values + 2 * width,
                                   values + 3 * width, values + 4 * width}
                  : (gemm_columns){values};
    for (int j = 0; j < panel->column_count; j++)
        fill_column(p, &panel->columns, j, panel->first_channel + j);
    pack_weights(p, panel);
}

/* A narrow tile is slow, so the last two share their vectors evenly. */
static int64_t panel_start(const packer *p, int64_t index, int64_t count) {
    int64_t start = min64(index * p->shape.columns, p->filters);
    if (p->layer.depthwise || index == 0 || index != count - 1)
        return start;
    int64_t before = start - p->shape.columns;
    return before + ceil_div(ceil_div(p->filters - before, p->shape.lanes), 2) * p->shape.lanes;
}

static void pack_panels(packer *p) {
    packed_layer *l = &p->layer;
    int64_t column_bytes = p->words * p->per_word * l->element_size;
    int64_t panels_per_group = ceil_div(p->filters, p->shape.columns);
    l->panel_count = p->groups * panels_per_group;
    l->weight_bytes = p->groups * round_up(p->filters, p->shape.lanes) * column_bytes;
    l->panels = ARENA_NEW(p->arena, packed_panel, l->panel_count);
    if (p->weights)
        memset(p->weights, 0, (size_t)l->weight_bytes);
    else
        p->weights = ARENA_NEW(p->arena, char, round_up(l->weight_bytes, MEMORY_ALIGNMENT));
    char *next = p->weights;
    for (int64_t i = 0; i < l->panel_count && !failed(p->arena->ctx); i++) {
        int64_t group = i / panels_per_group;
        int64_t first = panel_start(p, i % panels_per_group, panels_per_group);
        int64_t end = panel_start(p, i % panels_per_group + 1, panels_per_group);
        l->panels[i] = (packed_panel){
            .weights = next,
            .first_channel = group * p->filters + first,
            .first_input = l->depthwise ? first : group * p->merged * p->weight->shape[1],
            .column_count = (int)(end - first),
        };
        pack_panel(p, &l->panels[i]);
        next += round_up(l->panels[i].column_count, p->shape.lanes) * column_bytes;
    }
}

/* A second call must have words no longer than the first's, since it reuses that memory. */
static void pack_for(packer *p, const kernel_set *isa) {
    p->layer.isa = isa;
    p->shape = isa->gemm->shape;
    p->per_word = elements_per_word(p->shape, p->layer.model.kind);
    p->layer.left_size = GEMM_WORD / p->per_word;
    choose_groups(p);
    arena scratch = {.ctx = p->arena->ctx};
    p->tap_places = ARENA_NEW(&scratch, int64_t, shape_product(p->weight, 2, p->weight->rank));
    if (p->tap_places) {
        choose_runs(p);
        p->lines = arena_alloc(
            &scratch,
            (size_t)(p->words * min64(round_up(p->filters, p->shape.lanes), p->shape.columns)),
            GEMM_WORD);
        if (has_zero_points(p->call))
            p->zero_points = ARENA_NEW(&scratch, char, weights_per_output(p->weight));
        pack_panels(p);
    }
    arena_free(&scratch);
}

const void *layer_pack(arena *a, const kernel_set *isa, const op_call *c) {
    packer p = {.call = c, .arena = a, .windows = isa->windows};
    packed_layer *l = &p.layer;
    l->weight = is_quantized(c) ? Q_WEIGHT : FUSED_WEIGHT;
    l->residual = is_quantized(c) ? Q_RESIDUAL : FUSED_RESIDUAL;
    p.weight = c->in[l->weight];
    l->element_size = (int64_t)dtypes[p.weight->dtype].size;
    describe_epilogue(l, c);
    isa = is_quantized(c) && isa->dots ? isa->dots : isa;
    l->suits_winograd = !has_zero_points(c) && winograd_suits(isa, c, p.weight);
    bool tries_pairs = isa->paired && is_quantized(c) && !has_zero_points(c);
    if (tries_pairs)
        pack_for(&p, isa->paired);
    if (!tries_pairs || (!failed(a->ctx) && !pairs_fit((const int8_t *)p.weights, l->weight_bytes)))
        pack_for(&p, isa);
    return arena_copy(a, l, sizeof *l);
}
