/* Resampling some axes to new sizes. */
#include "ops/resize.h"

#include "base/arena.h"
#include "base/arith.h"
#include "ops/floats.h"
#include "ops/interpolate.h"

enum { X = RESIZE_X, SCALES = RESIZE_SCALES, ROI = RESIZE_ROI };

typedef resize_mapping mapping;

typedef enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL_FOR_NN,
    TF_CROP_AND_RESIZE,
} coordinate_mode;

static const char *const coordinate_modes[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL,
};

typedef enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL } rounding_mode;

static const char *const rounding_modes[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                             "ceil", NULL};

/* PyTorch finds positions in f32, and which of its kernels does so depends on the layout. */
typedef enum { NOT_PYTORCH, CHANNELS_FIRST, CHANNELS_LAST } pytorch_layout;

static const char *const pytorch_layouts[] = {"no", "channels_first", "channels_last", NULL};

static bool infer_resize(const op_call *c) {
    const resize_attrs *a = c->attrs;
    fxq_dim count = a->axes.count;
    unsigned seen = 0;
    *c->out = *c->in[X];
    for (int i = 0; i < count && i < a->sizes.count; i++) {
        if (c->in[X]->shape[a->axes.at[i]] == 0 && a->sizes.at[i] > 0)
            return REFUSE(c, "an empty axis cannot grow");
        c->out->shape[a->axes.at[i]] = a->sizes.at[i];
        seen |= 1U << a->axes.at[i];
    }
    if (a->sizes.count != count || __builtin_popcount(seen) != count)
        return REFUSE(c, "`axes` must be distinct, with one of `sizes` for each");
    if (c->in[SCALES] && !has_sizes(c, c->in[SCALES], &count, 1))
        return REFUSE(c, "`scales` must have a value for each of `axes`");
    if (a->pytorch && a->coordinates == TF_CROP_AND_RESIZE)
        return REFUSE(c, "`pytorch` cannot crop");
    return (c->in[ROI] ? has_sizes(c, c->in[ROI], (fxq_dim[]){2 * count}, 1)
                       : a->coordinates != TF_CROP_AND_RESIZE) ||
           REFUSE(c, "`roi` must have a start for each of `axes`, and then an end for each");
}

mapping resize_mapping_of(const resize_attrs *a, const fxq_tensor *const *in, int index) {
    mapping m = {a, (double)in[X]->shape[a->axes.at[index]], (double)a->sizes.at[index]};
    m.is_scaled = in[SCALES] != NULL;
    m.wanted = m.is_scaled ? m.in * element_real(in[SCALES], index) : m.out;
    m.start = in[ROI] ? element_real(in[ROI], index) : 0;
    m.end = in[ROI] ? element_real(in[ROI], a->axes.count + index) : 1;
    m.step = a->coordinates == ALIGN_CORNERS ? (m.in - 1) / fmax(m.out - 1, 1)
             : m.is_scaled                   ? 1 / element_real(in[SCALES], index)
                                             : m.in / m.out;
    return m;
}

static bool scale_fits_sizes(const mapping *m) {
    return m->wanted >= m->out / 2 && m->wanted <= 2 * m->out + 1;
}

/* ONNX 1.21 aligns the corners with the fractional size, and later releases with the whole. */
static bool has_ambiguous_corners(const mapping *m) {
    return m->attrs->coordinates == ALIGN_CORNERS && (float)m->wanted != (float)m->out;
}

bool resize_mapping_is_valid(const mapping *m) {
    return scale_fits_sizes(m) && !has_ambiguous_corners(m);
}

static mapping checked_mapping(const op_call *c, int index) {
    mapping m = resize_mapping_of(c->attrs, c->in, index);
    if (!scale_fits_sizes(&m))
        error_set(c->ctx, FXQ_ERROR_INVALID, "a scale of %g does not take a size of %g to %g",
                  m.wanted / m.in, m.in, m.out);
    if (has_ambiguous_corners(&m))
        error_set(c->ctx, FXQ_ERROR_UNSUPPORTED,
                  "align_corners is ambiguous where a scale gives the size %g; give sizes instead",
                  m.wanted);
    return m;
}

/* A scale such as 1/3 is not exact, and rounding to its precision finds the whole number meant. */
static double unscaled(const mapping *m, double position) {
    double exact = position * m->in / m->wanted;
    return m->is_scaled ? (float)exact : exact;
}

static double source_of(const mapping *m, double position) {
    double fraction = m->out > 1 ? position / (m->wanted - 1) : 0.5;
    switch (m->attrs->coordinates) {
    case HALF_PIXEL_SYMMETRIC:
        return m->in / 2 * (1 - m->out / m->wanted) + unscaled(m, position + 0.5) - 0.5;
    case PYTORCH_HALF_PIXEL:
        return m->out > 1 ? unscaled(m, position + 0.5) - 0.5 : 0;
    case ALIGN_CORNERS:
        return m->out > 1 ? position * (m->in - 1) / (m->out - 1) : 0;
    case ASYMMETRIC:
        return unscaled(m, position);
    case TF_HALF_PIXEL_FOR_NN:
        return unscaled(m, position + 0.5);
    case TF_CROP_AND_RESIZE:
        return (float)((m->start + fraction * (m->end - m->start)) * (m->in - 1));
    default:
        return unscaled(m, position + 0.5) - 0.5;
    }
}

/* NaN goes to the start. */
static int64_t nearest_inside(const mapping *m, double position) {
    return (int64_t)(position > m->in - 1 ? m->in - 1 : position > 0 ? position : 0);
}

static int64_t nearest_source(const mapping *m, int64_t position) {
    double source = source_of(m, (double)position);
    if (m->attrs->coordinates == HALF_PIXEL_SYMMETRIC)
        source = (float)source; /* or its two divisions would break ties at random */
    int mode = m->attrs->rounding;
    source += mode == PREFER_FLOOR ? -0.5 : mode == PREFER_CEIL ? 0.5 : 0;
    return nearest_inside(m, mode == PREFER_FLOOR || mode == CEIL ? ceil(source) : floor(source));
}

/* PyTorch's CPU kernel for channels-last images, which also takes all small 2-D results. */
static bool takes_image_kernel(const resize_attrs *a) {
    enum { MOST_SMALL_SIDES = 128 };
    return a->pytorch == CHANNELS_LAST ||
           (a->axes.count == 2 && a->sizes.at[0] + a->sizes.at[1] <= MOST_SMALL_SIDES);
}

/* Each rounding is where PyTorch has one, since it decides the positions that are nearly whole. Its
 * general kernel subtracts a half in a fused multiply-add, and adds it again. */
static int64_t pytorch_nearest_source(const mapping *m, fxq_dtype dtype, int64_t position) {
    bool by_centres = m->attrs->coordinates != ASYMMETRIC;
    bool is_general = !takes_image_kernel(m->attrs);
    bool in_f64 = is_general && dtype == FXQ_F64;
    bool ignores_scale = !is_general && !by_centres && (m->out == m->in || m->out == 2 * m->in);
    double step = ignores_scale ? m->in / m->out : in_f64 ? m->step : (float)m->step;
    double source = ((double)position + (by_centres ? 0.5 : 0)) * step;
    if (is_general && by_centres && !in_f64)
        source = (float)(source - 0.5) + 0.5;
    return nearest_inside(m, (float)source);
}

void nearest_sources(const mapping *m, fxq_dtype dtype, int64_t *sources) {
    for (int64_t k = 0; k < (int64_t)m->out; k++)
        sources[k] = m->attrs->pytorch ? pytorch_nearest_source(m, dtype, k) : nearest_source(m, k);
}

/* For each axis, the input position of each output position; NULL where they are the same. */
typedef struct picks {
    const op_call *call;
    int64_t *sources[FXQ_MAX_RANK];
    int last_axis;
} picks;

/* Inlining the recursion would only add bulk. */
static __attribute__((noinline)) void pick(const picks *p, int axis, const char *x, char *y) {
    const op_call *c = p->call;
    size_t size = dtypes[c->out->dtype].size;
    size_t from_step = (size_t)shape_product(c->in[X], axis + 1, c->out->rank) * size;
    size_t step = (size_t)shape_product(c->out, axis + 1, c->out->rank) * size;
    const int64_t *sources = p->sources[axis];
    for (int64_t i = 0; i < c->out->shape[axis]; i++, y += step) {
        const char *from = x + (size_t)(sources ? sources[i] : i) * from_step;
        if (axis == p->last_axis)
            copy_element(y, from, step);
        else if (sources && i && sources[i] == sources[i - 1])
            memcpy(y, y - step, step);
        else
            pick(p, axis + 1, from, y);
    }
}

static void eval_nearest(const op_call *c) {
    const resize_attrs *a = c->attrs;
    int64_t total = 0;
    for (int i = 0; i < a->axes.count; i++)
        total += a->sizes.at[i];
    int64_t *sources = work_memory(c->ctx, total, sizeof *sources);
    picks p = {c};
    for (int i = 0; sources && i < a->axes.count; i++) {
        mapping m = checked_mapping(c, i);
        nearest_sources(&m, c->out->dtype, p.sources[a->axes.at[i]] = sources);
        sources += a->sizes.at[i];
        p.last_axis = (int)max64(p.last_axis, a->axes.at[i]);
    }
    if (!failed(c->ctx))
        pick(&p, 0, c->in[X]->data, c->out->data);
}

/* Antialiasing widens the kernel by the factor that the axis shrinks by. */
static double kernel_width(const mapping *m) {
    return m->attrs->antialias && m->wanted < m->in ? m->in / m->wanted : 1;
}

static int64_t most_weights(const mapping *m) {
    return (int64_t)fmin(m->in, 2 * (1 + m->attrs->cubic) * kernel_width(m) + 2) + 1;
}

static double pytorch_source(const mapping *m, double position) {
    double step = (float)m->step;
    if (m->attrs->coordinates == ALIGN_CORNERS)
        return (float)(position * step);
    if (m->attrs->antialias)
        return (float)((position + 0.5) * step) - 0.5;
    return (float)((position + 0.5) * step - 0.5);
}

/* Whether a tap whose weight is zero is read, so that a NaN shows through it. */
static bool weighs_by_zero(const resize_attrs *a) {
    return a->pytorch || a->zero_taps;
}

/* A tap beyond an edge adds its weight to the edge, unless it is excluded. */
static mixture mixture_at(const mapping *m, int64_t position, float *room) {
    const resize_attrs *a = m->attrs;
    /* But for plain bicubic, PyTorch copies an axis that keeps its size, whatever the scale. */
    if (a->pytorch && m->in == m->out && (!a->cubic || a->antialias)) {
        *room = 1;
        return (mixture){position, 1, room};
    }
    double source = (a->pytorch ? pytorch_source : source_of)(m, (double)position);
    if (a->coordinates == TF_CROP_AND_RESIZE && !(source >= 0 && source <= m->in - 1))
        return (mixture){0};
    source = a->cubic || a->antialias ? source : fmax(source, 0);
    double width = kernel_width(m);
    double low = floor(source - (1 + a->cubic) * width) + 1;
    double reach = source + (1 + a->cubic) * width;
    double high = weighs_by_zero(a) ? floor(reach) : ceil(reach) - 1;
    if (a->pytorch && a->antialias) {
        float support = (float)((1 + a->cubic) * width);
        low = floor((double)((float)(source + 0.5) - support) + 0.5);
        high = floor((double)((float)(source + 0.5) + support) + 0.5) - 1;
        high = fmin(high, low + floor(2 * (double)support) + 1); /* far out, floats are coarse */
    }
    mixture mix = {nearest_inside(m, low), nearest_inside(m, high) - nearest_inside(m, low) + 1};
    mix.weights = memset(room, 0, (size_t)mix.count * sizeof *room);
    double total = 0;
    for (int64_t k = (int64_t)low; k <= (int64_t)high; k++) {
        double distance = ((double)k - source) / width;
        double weight = a->cubic ? cubic_weight(distance, a->cubic_a) : linear_weight(distance);
        int64_t inside = nearest_inside(m, (double)k);
        weight = a->exclude_outside && inside != k ? 0 : weight;
        mix.weights[inside - mix.first] += (float)weight;
        total += weight;
    }
    for (int64_t k = 0; k < mix.count && total != 1; k++)
        mix.weights[k] = (float)(mix.weights[k] / total);
    return mix;
}

/* Room for the mixtures of an axis at any scale that is valid. */
static int64_t mixture_bytes(const resize_attrs *a, int64_t in, int64_t out) {
    const mapping widest = {a, (double)in, (double)out, .wanted = (double)out / 2};
    int64_t each = (int64_t)sizeof(mixture) + most_weights(&widest) * (int64_t)sizeof(float);
    return round_up(size_mul(out, each), MEMORY_ALIGNMENT);
}

mixtures make_mixtures(const mapping *m, void *room) {
    mixture *at = room;
    const int64_t count = (int64_t)m->out;
    float *weights = (float *)(at + count);
    for (int64_t i = 0; i < count; i++) {
        at[i] = mixture_at(m, i, weights);
        weights += at[i].count;
    }
    return (mixtures){at, count, weighs_by_zero(m->attrs), m->attrs->outside};
}

/* Axes that shrink go first, so that no partial result is larger than both the input and the
 * result. The last listed axis, which is the costliest if the channels are first, is done while the
 * tensor is smallest. The order does not depend on the layout. */
int_list resize_order(const resize_attrs *a, const fxq_tensor *x) {
    int_list order = {0};
    for (int i = 0; i < a->axes.count; i++)
        if (a->sizes.at[i] < x->shape[a->axes.at[i]])
            order.at[order.count++] = i;
    for (int i = a->axes.count - 1; i >= 0; i--)
        if (a->sizes.at[i] >= x->shape[a->axes.at[i]])
            order.at[order.count++] = i;
    return order;
}

static void mix_block(const mixtures *m, const mixture *mix, const float *x, float *y,
                      int64_t inner) {
    for (int64_t i = 0; i < inner; i++)
        y[i] = mix->count ? 0 : m->outside;
    for (int64_t k = 0; k < mix->count; k++)
        if (mix->weights[k] != 0 || m->weighs_by_zero)
            add_scaled(y, x + (mix->first + k) * inner, mix->weights[k], inner);
}

static void resize_axis(const mixtures *m, int axis, const fxq_tensor *x, const fxq_tensor *y) {
    int64_t inner = shape_product(y, axis + 1, y->rank);
    for (int64_t row = 0, rows = shape_product(y, 0, axis); row < rows; row++)
        for (int64_t i = 0; i < m->count; i++)
            mix_block(m, &m->at[i], (const float *)x->data + row * x->shape[axis] * inner,
                      (float *)y->data + (row * m->count + i) * inner, inner);
}

resize_room resize_room_for(const resize_attrs *a, const fxq_tensor *x) {
    const int_list order = resize_order(a, x);
    resize_room room = {0};
    fxq_tensor y = *x;
    for (int i = 0; i < order.count; i++) {
        fxq_dim *size = &y.shape[a->axes.at[order.at[i]]];
        room.mixtures = max64(room.mixtures, mixture_bytes(a, *size, a->sizes.at[order.at[i]]));
        *size = a->sizes.at[order.at[i]];
        if (i < order.count - 1)
            room.tensor = max64(room.tensor, round_up((int64_t)tensor_bytes(&y), MEMORY_ALIGNMENT));
    }
    room.total = room.mixtures + (order.count > 2 ? 2 : 1) * room.tensor;
    return room;
}

static void eval_resize(const op_call *c) {
    const resize_attrs *a = c->attrs;
    fxq_tensor x = *c->in[X];
    const int_list order = resize_order(a, &x);
    const resize_room room = resize_room_for(a, &x);
    char *work = work_memory(c->ctx, 1, room.total);
    if (order.count == 0)
        eval_view(c);
    for (int i = 0; work && i < order.count; i++) {
        const mapping m = checked_mapping(c, (int)order.at[i]);
        if (failed(c->ctx))
            return;
        const mixtures mixes = make_mixtures(&m, work);
        const int axis = (int)a->axes.at[order.at[i]];
        fxq_tensor y = x;
        y.shape[axis] = mixes.count;
        y.data = i < order.count - 1 ? work + room.mixtures + i % 2 * room.tensor : c->out->data;
        resize_axis(&mixes, axis, &x, &y);
        x = y;
    }
}

/* An output of an axis that shrinks may mix all the inputs that it covers. */
static int64_t resize_steps(const op_call *c) {
    int64_t steps = 1;
    for (int axis = 0; axis < c->out->rank; axis++)
        steps = size_mul(steps, ceil_div(c->in[X]->shape[axis], c->out->shape[axis]));
    return steps;
}

#define RESIZE_PARAMS(types)                                         \
    PARAMS({"x", (types), 1}, {"scales", T_FLOAT, .optional = true}, \
           {"roi", T_FLOAT, .optional = true})
#define RESIZE_FIELDS                                                        \
    FIELD(AXES, resize_attrs, axes, 0), FIELD(DIMS, resize_attrs, sizes, 0), \
        WORD_FIELD(resize_attrs, coordinates, coordinate_modes, HALF_PIXEL), \
        WORD_FIELD(resize_attrs, pytorch, pytorch_layouts, NOT_PYTORCH)

const fxq_op op_resize_nearest = {
    .name = "resize_nearest",
    RESIZE_PARAMS(T_ANY),
    ATTRS(resize_attrs, RESIZE_FIELDS,
          WORD_FIELD(resize_attrs, rounding, rounding_modes, PREFER_FLOOR)),
    .traits = OP_MOVES_DATA | OP_ANY_LAYOUT,
    .infer = infer_resize,
    .eval = eval_nearest,
};

const fxq_op op_resize = {
    .name = "resize",
    RESIZE_PARAMS(T_F32),
    ATTRS(resize_attrs, RESIZE_FIELDS, FLAG_FIELD(resize_attrs, cubic),
          FIELD(FLOAT, resize_attrs, cubic_a, -0.75), FLAG_FIELD(resize_attrs, antialias),
          FLAG_FIELD(resize_attrs, exclude_outside), FLAG_FIELD(resize_attrs, zero_taps),
          FIELD(FLOAT, resize_attrs, outside, 0)),
    .traits = OP_ANY_LAYOUT,
    .infer = infer_resize,
    .eval = eval_resize,
    .steps_per_element = resize_steps,
};
