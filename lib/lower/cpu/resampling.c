/* Resizing and sampling. A resize's tables grow with its sizes and may depend on its arguments, so
 * each run makes them, in scratch space. */
#include "kernels/copies.h"
#include "kernels/indexed.h"
#include "lower/cpu/cpu.h"
#include "ops/resize.h"
#include "ops/sample.h"

enum { RESIZE_ARGUMENTS = RESIZE_ROI + 1 };

typedef struct bound_resize {
    resize_attrs attrs;
    fxq_tensor in[RESIZE_ARGUMENTS], out; /* without data */
    int count;
} bound_resize;

static bound_resize resize_of(const op_call *c) {
    bound_resize b = {*(const resize_attrs *)c->attrs, .out = type_of(c->out), .count = c->count};
    for (int i = 0; i < c->count; i++)
        if (c->in[i])
            b.in[i] = type_of(c->in[i]);
    return b;
}

/* Gives a mapping for each of the literal `axes`. False leaves the run to eval, which says why. */
static bool find_mappings(const kernel_call *k, const bound_resize *b, resize_mapping *mappings) {
    fxq_tensor tensors[RESIZE_ARGUMENTS];
    const fxq_tensor *in[RESIZE_ARGUMENTS] = {0};
    for (int i = 0; i < b->count; i++) {
        tensors[i] = b->in[i];
        tensors[i].data = (void *)k->in[i];
        in[i] = k->in[i] ? &tensors[i] : NULL;
    }
    for (int i = 0; i < b->attrs.axes.count; i++) {
        mappings[i] = resize_mapping_of(&b->attrs, in, i);
        if (!resize_mapping_is_valid(&mappings[i]))
            return false;
    }
    return true;
}

typedef struct bound_nearest {
    bound_resize resize;
    /* If each size is a multiple of the input's: the copy that repeats each element. */
    bool may_repeat;
    copy_plan repeats;
} bound_nearest;

static int64_t bind_nearest(const kernel_setup *setup, void *bound) {
    bound_nearest *b = bound;
    b->resize = resize_of(setup->op);
    const fxq_tensor *x = setup->args[RESIZE_X];
    const fxq_tensor *y = setup->results;
    const int64_t size = (int64_t)dtypes[y->dtype].size;
    const int_list *sizes = &b->resize.attrs.sizes;
    copy_axis axes[MOST_COPY_AXES];
    int count = 0;
    b->may_repeat = true;
    for (int i = 0; i < y->rank; i++) {
        const int64_t times = y->shape[i] / x->shape[i];
        const int64_t to = shape_product(y, i + 1, y->rank) * size;
        axes[count++] =
            (copy_axis){x->shape[i], shape_product(x, i + 1, x->rank) * size, times * to};
        axes[count++] = (copy_axis){times, 0, to};
        b->may_repeat = b->may_repeat && y->shape[i] % x->shape[i] == 0;
    }
    if (b->may_repeat)
        copy_bind(setup->isa, axes, count, size, &b->repeats);
    int64_t positions = 0;
    for (int i = 0; i < sizes->count; i++)
        positions += sizes->at[i];
    return positions * (int64_t)sizeof(int64_t);
}

/* A line runs along the last axis that is resized. */
typedef struct nearest_job {
    const kernel_call *call;
    const int64_t *sources[FXQ_MAX_RANK]; /* NULL for an axis that is left alone */
    int last_axis;
    int64_t unit;
} nearest_job;

static void nearest_lines(const void *job, int64_t first, int64_t end) {
    const nearest_job *j = job;
    const bound_resize *b = &((const bound_nearest *)j->call->bound)->resize;
    const fxq_dim *in = b->in[RESIZE_X].shape;
    const fxq_dim *out = b->out.shape;
    const indexed_line line = {j->sources[j->last_axis], out[j->last_axis], j->unit, 0, j->unit};
    const int64_t bytes = line.count * j->unit;
    for (int64_t previous = -1; first < end; first++) {
        int64_t from = 0;
        int64_t stride = in[j->last_axis] * j->unit;
        for (int64_t axis = j->last_axis - 1, rest = first; axis >= 0; rest /= out[axis--]) {
            const int64_t at = rest % out[axis];
            from += (j->sources[axis] ? j->sources[axis][at] : at) * stride;
            stride *= in[axis];
        }
        uint8_t *to = (uint8_t *)j->call->out[0] + first * bytes;
        if (from == previous)
            memcpy(to, to - bytes, (size_t)bytes);
        else
            gather_line((const uint8_t *)j->call->in[RESIZE_X] + from, to, &line);
        previous = from;
    }
}

/* Sources never turn back, so the first and the last of each repeat tell. */
static bool repeats_each(const int64_t *sources, int64_t in, int64_t out) {
    for (int64_t i = 0, times = out / in; i < in; i++, sources += times)
        if (sources[0] != i || sources[times - 1] != i)
            return false;
    return true;
}

static bool run_nearest(const kernel_call *k) {
    const bound_nearest *b = k->bound;
    const int_list *axes = &b->resize.attrs.axes;
    const fxq_tensor *y = &b->resize.out;
    resize_mapping mappings[FXQ_MAX_RANK];
    if (!find_mappings(k, &b->resize, mappings))
        return false;
    nearest_job j = {k};
    bool repeats = b->may_repeat;
    int64_t *sources = k->scratch;
    for (int i = 0; i < axes->count; i++) {
        const int axis = (int)axes->at[i];
        nearest_sources(&mappings[i], y->dtype, sources);
        repeats = repeats && repeats_each(sources, (int64_t)mappings[i].in, y->shape[axis]);
        j.sources[axis] = sources;
        j.last_axis = (int)max64(j.last_axis, axis);
        sources += y->shape[axis];
    }
    j.unit = shape_product(y, j.last_axis + 1, y->rank) * (int64_t)dtypes[y->dtype].size;
    if (repeats)
        copy_run(k->isa, &b->repeats, k->in[RESIZE_X], k->out[0], k->pool);
    else
        run_ranges(k->pool, shape_product(y, 0, j.last_axis),
                   y->shape[j.last_axis] * ceil_div(j.unit, sizeof(float)), nearest_lines, &j);
    return true;
}

static int64_t bind_interpolation(const kernel_setup *setup, void *bound) {
    bound_resize *b = bound;
    *b = resize_of(setup->op);
    return b->attrs.axes.count ? resize_room_for(&b->attrs, &b->in[RESIZE_X]).total
                               : FXQ_KERNEL_DECLINES;
}

/* Resizing the middle axis of [rows, in, inner]. */
typedef struct axis_job {
    const copy_kernels *kernels;
    mixtures mixes;
    const float *x;
    float *y;
    int64_t rows, in, inner;
} axis_job;

static mixtures some_mixtures(const axis_job *j, int64_t first, int64_t end) {
    mixtures some = j->mixes;
    some.at += first;
    some.count = end - first;
    return some;
}

/* Vectors run along `inner`. An item is one position of one row of the result. */
static void mix_positions(const void *job, int64_t first, int64_t end) {
    const axis_job *j = job;
    const int64_t out = j->mixes.count;
    for (int64_t row = first / out; row * out < end; row++) {
        const int64_t start = max64(first - row * out, 0);
        const mixtures some = some_mixtures(j, start, min64(end - row * out, out));
        j->kernels->mix(&some, j->x + row * j->in * j->inner, 0,
                        j->y + (row * out + start) * j->inner, j->inner);
    }
}

/* Where `inner` is too short for vectors, a *slab* of rows is transposed, so that vectors run
 * across the rows. That is done for a few columns at a time. */
enum { SLAB_ROWS = 32, SLAB_COLUMNS = 128, LEAST_SLAB_ROWS = 4, LEAST_INNER = 8 };

typedef struct input_span {
    int64_t low, high;
} input_span;

/* The end of the outputs from `first` on that fit a slab with their inputs. */
static int64_t fitting_outputs(const axis_job *j, int64_t first, input_span *span) {
    const int64_t most = SLAB_COLUMNS / j->inner;
    const int64_t last = min64(j->mixes.count, first + most);
    *span = (input_span){j->in, 0};
    for (; first < last; first++) {
        const mixture *m = &j->mixes.at[first];
        const input_span wider = {min64(span->low, m->first),
                                  max64(span->high, m->first + m->count)};
        if (m->count && wider.high - wider.low > most)
            break;
        *span = m->count ? wider : *span;
    }
    return first;
}

static void mix_slab(const axis_job *j, int64_t row, int64_t rows) {
    _Alignas(MEMORY_ALIGNMENT) float inputs[SLAB_COLUMNS * SLAB_ROWS];
    _Alignas(MEMORY_ALIGNMENT) float outputs[SLAB_COLUMNS * SLAB_ROWS];
    const int64_t size = sizeof(float);
    const int64_t out = j->mixes.count;
    for (int64_t first = 0, end = 0; first < out; first = end) {
        input_span span;
        end = fitting_outputs(j, first, &span);
        if (end == first) {
            for (int64_t i = row; i < row + rows; i++)
                mix_positions(j, i * out + first, i * out + first + 1);
            end++;
            continue;
        }
        const mixtures some = some_mixtures(j, first, end);
        if (span.low < span.high)
            j->kernels->transpose(
                (const uint8_t *)(j->x + (row * j->in + span.low) * j->inner), (uint8_t *)inputs,
                &(copy_grid){{(span.high - span.low) * j->inner, size, rows * size},
                             {rows, j->in * j->inner * size, size},
                             size});
        j->kernels->mix(&some, inputs, span.low, outputs, rows * j->inner);
        j->kernels->transpose((const uint8_t *)outputs,
                              (uint8_t *)(j->y + (row * out + first) * j->inner),
                              &(copy_grid){{rows, size, out * j->inner * size},
                                           {some.count * j->inner, rows * size, size},
                                           size});
    }
}

static void mix_slabs(const void *job, int64_t first, int64_t end) {
    const axis_job *j = job;
    for (int64_t row = first * SLAB_ROWS; row < end * SLAB_ROWS; row += SLAB_ROWS)
        mix_slab(j, row, min64(SLAB_ROWS, j->rows - row));
}

static bool run_interpolation(const kernel_call *k) {
    const bound_resize *b = k->bound;
    resize_mapping mappings[FXQ_MAX_RANK];
    if (!find_mappings(k, b, mappings))
        return false;
    fxq_tensor t = b->in[RESIZE_X];
    const int_list order = resize_order(&b->attrs, &t);
    const resize_room room = resize_room_for(&b->attrs, &t);
    const float *x = k->in[RESIZE_X];
    for (int i = 0; i < order.count; i++) {
        const int axis = (int)b->attrs.axes.at[order.at[i]];
        void *partial = (char *)k->scratch + room.mixtures + i % 2 * room.tensor;
        const axis_job j = {k->isa->copies,
                            make_mixtures(&mappings[order.at[i]], k->scratch),
                            x,
                            i < order.count - 1 ? partial : k->out[0],
                            shape_product(&t, 0, axis),
                            t.shape[axis],
                            shape_product(&t, axis + 1, t.rank)};
        const int64_t out = j.mixes.count;
        if (j.inner < LEAST_INNER && j.rows >= LEAST_SLAB_ROWS)
            run_ranges(k->pool, ceil_div(j.rows, SLAB_ROWS), SLAB_ROWS * (j.in + out) * j.inner,
                       mix_slabs, &j);
        else
            run_ranges(k->pool, j.rows * out, (1 + j.in / out) * j.inner, mix_positions, &j);
        t.shape[axis] = out;
        x = j.y;
    }
    return true;
}

static int64_t bind_sampling(const kernel_setup *setup, void *bound) {
    *(sampling *)bound = sampling_of(setup->op);
    return 0;
}

static sampling sampling_with_data(const kernel_call *k) {
    sampling s = *(const sampling *)k->bound;
    s.x.data = (void *)k->in[0];
    s.places.data = (void *)k->in[1];
    s.y.data = k->out[0];
    return s;
}

static void share_points(const kernel_call *k, const sampling *s, range_task *task) {
    enum { POINT_COST = 64, CHANNEL_COST = 8 };
    const int64_t channels = s->y.shape[1];
    run_ranges(k->pool, tensor_count(&s->y) / channels, POINT_COST + CHANNEL_COST * channels, task,
               s);
}

static bool run_grid_sample(const kernel_call *k) {
    const sampling s = sampling_with_data(k);
    share_points(k, &s, sample_grid_points);
    return true;
}

static bool run_roi_align(const kernel_call *k) {
    sampling s = sampling_with_data(k);
    s.images.data = (void *)k->in[2];
    if (!check_boxes(&s, NULL))
        return false;
    share_points(k, &s, sample_box_points);
    return true;
}

static const kernel nearest = {sizeof(kernel), "resize-nearest", sizeof(bound_nearest),
                               bind_nearest, run_nearest};
static const kernel interpolation = {sizeof(kernel), "resize", sizeof(bound_resize),
                                     bind_interpolation, run_interpolation};
static const kernel grid = {sizeof(kernel), "sample", sizeof(sampling), bind_sampling,
                            run_grid_sample};
static const kernel boxes = {sizeof(kernel), "sample-boxes", sizeof(sampling), bind_sampling,
                             run_roi_align};

const fxq_converter_def cpu_resampling[] = {
    KERNEL_ROW("resize_nearest", &nearest, NULL),
    KERNEL_ROW("resize", &interpolation, NULL),
    KERNEL_ROW("grid_sample", &grid, NULL),
    KERNEL_ROW("roi_align", &boxes, NULL),
    {0},
};
