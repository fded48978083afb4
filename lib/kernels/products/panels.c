/* The packer of the GEMM's panels, whose layout ../tiles/gemm.h describes. Each filter is first
 * written as a *line*, in the order in which the GEMM reads its input, and the lines are then
 * transposed into a panel's columns. */
#include "kernels/products/panels.h"

#include <assert.h>
#include <math.h>
#include <string.h>

typedef struct packer {
    packed_panels layout;
    const product_weights *weights;
    const window_kernels *windows;
    tile_shape tile;
    bool depthwise;
    int64_t taps, depth;     /* of a filter; the depth is its taps times its inputs */
    int64_t words;           /* in a line */
    int64_t merged;          /* so many groups are treated as one, with zeros between them */
    int64_t groups, filters; /* after merging; the filters are those of one group */
    bool whole_lines;        /* a run covers a line of the window, rather than one tap */
    int64_t bytes;
    char *memory;
    /* Working memory. */
    char *lines;       /* one for each column of a panel */
    char *zero_points; /* a filter's worth of them; NULL if all are 0 */
} packer;

static bool has_codes(const packer *p) {
    return p->layout.epilogue.kind != PRODUCT_FLOAT;
}

static int64_t line_bytes(const packer *p) {
    return p->words * p->tile.depth * p->layout.element_size;
}

static const char *filter_at(const packer *p, int64_t channel) {
    return (const char *)p->weights->data + channel * p->depth * p->layout.element_size;
}

/* Groups with few filters would leave most of a vector empty, so neighbours are merged. Floats are
 * not, since a zero times another group's infinity would be NaN. */
static void choose_groups(packer *p) {
    int64_t groups = p->weights->groups;
    int64_t filters = p->weights->filters / groups;
    p->merged = 1;
    for (int64_t m = 2; has_codes(p) && !p->depthwise && m * filters <= p->tile.lanes; m++)
        p->merged = groups % m == 0 ? m : p->merged;
    p->groups = p->depthwise ? 1 : groups / p->merged;
    p->filters = p->weights->filters / p->groups;
}

/* Each run is padded to whole words. Without groups or gaps, a line of the window is one run. */
static void choose_runs(packer *p) {
    packed_panels *l = &p->layout;
    const product_weights *w = p->weights;
    int64_t inputs = w->inputs * p->merged;
    p->whole_lines = !p->depthwise && p->groups == 1 && w->x.dilation == 1;
    int64_t run_length = p->depthwise ? w->y.taps : p->whole_lines ? w->x.taps * inputs : inputs;
    l->run_words = ceil_div(run_length, p->tile.depth);
    l->runs_x = p->whole_lines ? 1 : w->x.taps;
    l->runs_y = p->depthwise ? 1 : w->y.taps;
    l->reads_past = run_length % p->tile.depth != 0;
    p->words = l->runs_x * l->runs_y * l->run_words;
}

/* Where the inputs of one tap start in a line, in elements. */
static int64_t tap_place(const packer *p, int64_t y, int64_t x) {
    int64_t run = p->layout.run_words * p->tile.depth;
    return p->depthwise     ? x * run + y
           : p->whole_lines ? y * run + x * p->weights->inputs * p->merged
                            : (y * p->weights->x.taps + x) * run;
}

/* Adds a part to the packed weights, and returns its offset. */
static int64_t reserve(packer *p, int64_t bytes) {
    int64_t offset = p->bytes;
    p->bytes += round_up(bytes, MEMORY_ALIGNMENT);
    return offset;
}

static bool has_large_values(const product_weights *w, int64_t depth) {
    const product_epilogue *e = &w->epilogue;
    float sum = (float)depth * UINT8_MAX * UINT8_MAX;
    bool large = false;
    for (int64_t i = 0; e->kind == PRODUCT_CODES_TO_CODES && !large && i < w->filters; i++) {
        const product_channel *c = &w->channels[i];
        float bound =
            e->curve.kind == CURVE_NONE
                ? (sum + fabsf(c->shift * e->shift_factor)) * c->scale +
                      UINT8_MAX * fabsf(e->residual_scale)
                : (sum * c->scale + fabsf(c->shift) + 1) * (1 + fabsf(e->curve.a)) * c->reciprocal;
        large = !(bound < 0x1p30F);
    }
    return large;
}

static packer lay_out(const product *self, const product_weights *w) {
    packer p = {.weights = w, .tile = self->tile, .depthwise = is_depthwise(w)};
    packed_panels *l = &p.layout;
    l->epilogue = w->epilogue;
    l->channels = w->groups * w->inputs;
    l->filters = w->filters;
    l->element_size = has_codes(&p) ? 1 : sizeof(float);
    p.taps = w->y.taps * w->x.taps;
    p.depth = p.taps * w->inputs;
    l->has_large_values = has_large_values(w, p.depth);
    choose_groups(&p);
    choose_runs(&p);
    int64_t columns = p.groups * round_up(p.filters, p.tile.lanes);
    l->panel_count = p.groups * ceil_div(p.filters, p.tile.columns);
    l->weight_bytes = columns * line_bytes(&p);
    reserve(&p, sizeof *l);
    l->panels = reserve(&p, l->panel_count * (int64_t)sizeof(packed_panel));
    l->columns = reserve(&p, columns * column_bytes(l));
    l->weights = reserve(&p, l->weight_bytes);
    l->zero_points = w->has_zero_points ? reserve(&p, l->weight_bytes) : 0;
    return p;
}

static void fill_column(const packer *p, const gemm_columns *to, int j, int64_t channel) {
    const product_channel *c = &p->weights->channels[channel];
    if (!to->weight_sum) { /* floats */
        ((float *)to->start)[j] = c->shift;
        return;
    }
    int32_t sum = total_of((const int8_t *)filter_at(p, channel), p->depth, false) -
                  c->zero_point * (int32_t)p->depth;
    ((int32_t *)to->start)[j] = (p->tile.code_offset - p->layout.epilogue.input_zero) * sum;
    ((int32_t *)to->weight_sum)[j] = sum;
    ((float *)to->scale)[j] = c->scale;
    ((float *)to->shift)[j] = c->shift;
    ((float *)to->reciprocal)[j] = c->reciprocal;
}

/* A strided copy. There is a loop for each element size, so that each element is one move. */
static void copy_apart(char *restrict to, int64_t to_step, const char *restrict from,
                       int64_t from_step, int64_t count, int64_t size) {
    for (int64_t i = 0; size == 1 && i < count; i++)
        to[i * to_step] = from[i * from_step];
    for (int64_t i = 0; size == 2 && i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, 2);
    for (int64_t i = 0; size == 4 && i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, 4);
}

/* Reorders a filter, which is stored [input][y][x], into its line. */
static void make_line(const packer *p, char *line, const char *filter, int64_t channel) {
    const product_weights *w = p->weights;
    int64_t size = p->layout.element_size;
    int64_t skipped = channel % p->filters / (p->filters / p->merged) * w->inputs;
    if (p->merged > 1)
        memset(line, 0, (size_t)line_bytes(p));
    for (int64_t y = 0; y < w->y.taps; y++)
        for (int64_t x = 0; x < w->x.taps; x++, filter += size)
            copy_apart(line + (tap_place(p, y, x) + skipped) * size, size, filter, p->taps * size,
                       w->inputs, size);
}

/* Each line becomes a column of the panel. */
static void transpose_lines(const packer *p, char *to, const char *lines, int count) {
    int64_t word_bytes = p->tile.depth * p->layout.element_size;
    if (word_bytes == sizeof(float)) {
        p->windows->pack_floats((float *)to, (const float *)lines, p->words, 1, count, p->words);
        return;
    }
    for (int j = 0; j < count; j++)
        copy_apart(to + j * word_bytes, round_up(count, p->tile.lanes) * word_bytes,
                   lines + j * p->words * word_bytes, word_bytes, p->words, word_bytes);
}

/* A fast way to pack an int8 convolution whose words each hold one tap of four inputs. The filters
 * are transposed as they are stored. A word's bytes then come from the same places in every column,
 * so vectors can gather them. */
static void regroup_taps(const packer *p, const packed_panel *panel, uint32_t *packed) {
    int64_t width = round_up(panel->column_count, p->tile.lanes);
    int64_t fours = p->weights->inputs / GEMM_WORD;
    int64_t taps = p->taps;
    assert(p->words == fours * taps);
    transpose_lines(p, p->lines, filter_at(p, panel->first_channel), panel->column_count);
    for (int64_t four = 0; four < fours; four++) {
        for (int64_t t = 0; t < taps; t++) {
            uint32_t *restrict to = packed + (t * fours + four) * width;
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
    char *to = p->memory + p->layout.weights + panel->weights;
    bool filters_are_lines = p->taps == 1 && p->depth == p->words * p->tile.depth && p->merged == 1;
    if (filters_are_lines) {
        transpose_lines(p, to, filter_at(p, panel->first_channel), panel->column_count);
    } else if (p->tile.depth == GEMM_WORD && p->weights->inputs % GEMM_WORD == 0 &&
               p->merged == 1) {
        regroup_taps(p, panel, (uint32_t *)to);
    } else {
        for (int j = 0; j < panel->column_count; j++)
            make_line(p, p->lines + j * line_bytes(p), filter_at(p, panel->first_channel + j),
                      panel->first_channel + j);
        transpose_lines(p, to, p->lines, panel->column_count);
    }
}

/* A second panel, with each weight's zero point in its place. */
static void pack_zero_points(const packer *p, const packed_panel *panel) {
    for (int j = 0; j < panel->column_count; j++) {
        int64_t channel = panel->first_channel + j;
        memset(p->zero_points, p->weights->channels[channel].zero_point, (size_t)p->depth);
        make_line(p, p->lines + j * line_bytes(p), p->zero_points, channel);
    }
    transpose_lines(p, p->memory + p->layout.zero_points + panel->weights, p->lines,
                    panel->column_count);
}

/* The first filter of panel `index` of a group's `count`. A narrow tile is slow, so the last two
 * panels share their vectors evenly. */
static int64_t panel_start(const packer *p, int64_t index, int64_t count) {
    int64_t start = min64(index * p->tile.columns, p->filters);
    if (p->depthwise || index == 0 || index != count - 1)
        return start;
    int64_t before = start - p->tile.columns;
    return before + ceil_div(ceil_div(p->filters - before, p->tile.lanes), 2) * p->tile.lanes;
}

/* `columns_before` counts those of the earlier panels, with their padding. */
static packed_panel place_panel(const packer *p, int64_t index, int64_t columns_before) {
    int64_t per_group = p->layout.panel_count / p->groups;
    int64_t group = index / per_group;
    int64_t first = panel_start(p, index % per_group, per_group);
    int64_t count = panel_start(p, index % per_group + 1, per_group) - first;
    return (packed_panel){
        .weights = columns_before * line_bytes(p),
        .columns = columns_before * column_bytes(&p->layout),
        .first_channel = group * p->filters + first,
        .first_input = p->depthwise ? first : group * p->merged * p->weights->inputs,
        .column_count = (int)count,
        .width = (int)round_up(count, p->tile.lanes),
    };
}

static bool pack_panels(const packer *p) {
    packed_panels *l = memcpy(p->memory, &p->layout, sizeof p->layout);
    packed_panel *panels = (packed_panel *)(p->memory + l->panels);
    int64_t columns = 0;
    for (packed_panel *panel = panels; panel < panels + l->panel_count; panel++) {
        *panel = place_panel(p, panel - panels, columns);
        columns += panel->width;
        pack_weights(p, panel);
        if (p->tile.saturates && !pairs_fit((const int8_t *)l + l->weights + panel->weights,
                                            panel->width * line_bytes(p))) {
            memset(p->memory, 0, (size_t)(l->weights + columns * line_bytes(p)));
            return false;
        }
        if (p->zero_points)
            pack_zero_points(p, panel);
        gemm_columns values = panel_columns(l, panel);
        for (int j = 0; j < panel->column_count; j++)
            fill_column(p, &values, j, panel->first_channel + j);
    }
    assert(columns * line_bytes(p) == l->weight_bytes);
    return true;
}

static bool pack(const product *self, const kernel_set *isa, const product_weights *w, arena *work,
                 void *memory) {
    if (self->tile.saturates && w->has_zero_points)
        return false;
    packer p = lay_out(self, w);
    p.windows = isa->windows;
    p.memory = memory;
    int64_t widest = min64(round_up(p.filters, p.tile.lanes), p.tile.columns);
    p.lines = arena_alloc(work, p.words * widest, GEMM_WORD);
    p.zero_points = w->has_zero_points ? ARENA_NEW(work, char, p.depth) : NULL;
    return !failed(work->ctx) && pack_panels(&p);
}

static int64_t packed_bytes(const product *self, const product_weights *w) {
    return lay_out(self, w).bytes;
}

const product_packer panel_packer = {packed_bytes, pack};

packed_panels panels_layout(const product *self, const product_weights *w, int64_t *line_room) {
    packer p = lay_out(self, w);
    *line_room = round_up(min64(p.filters, p.tile.columns) * line_bytes(&p), MEMORY_ALIGNMENT);
    return p.layout;
}

void panels_place(const product *self, const product_weights *w, packed_panels *packed) {
    packer p = lay_out(self, w);
    *packed = p.layout;
    packed_panel *panels = (packed_panel *)((char *)packed + packed->panels);
    for (int64_t i = 0, columns = 0; i < packed->panel_count; columns += panels[i++].width)
        panels[i] = place_panel(&p, i, columns);
}

void panels_fill(const product *self, const kernel_set *isa, const product_weights *w,
                 packed_panels *packed, int64_t first, int64_t end, void *lines) {
    packer p = lay_out(self, w);
    assert(!has_codes(&p));
    p.windows = isa->windows;
    p.memory = (char *)packed;
    p.lines = lines;
    for (int64_t i = first; i < end; i++)
        pack_weights(&p, panel_at(packed, i));
}
