/* Ops that move elements by a fixed pattern. */
#include "ops/moves.h"
#include "exec/plan.h"
#include "kernels/copies.h"
#include "lower/cpu/cpu.h"

typedef struct bound_copy {
    int64_t start; /* in bytes */
    copy_plan plan;
} bound_copy;

static int64_t bind_copy(const kernel_setup *setup, strides from, int64_t start, bound_copy *b) {
    const fxq_tensor *y = setup->results;
    const int64_t size = (int64_t)dtypes[y->dtype].size;
    const strides to = broadcast_strides(y, y->rank);
    copy_axis axes[FXQ_MAX_RANK];
    for (int i = 0; i < y->rank; i++)
        axes[i] = (copy_axis){y->shape[i], from.at[i] * size, to.at[i] * size};
    b->start = start * size;
    copy_bind(setup->isa, axes, y->rank, size, &b->plan);
    return 0;
}

static int64_t bind_transpose(const kernel_setup *setup, void *bound) {
    return bind_copy(setup, transposed_strides(setup->op), 0, bound);
}

static int64_t bind_expand(const kernel_setup *setup, void *bound) {
    return bind_copy(setup, broadcast_strides(setup->args[0], setup->results->rank), 0, bound);
}

static int64_t bind_slice(const kernel_setup *setup, void *bound) {
    int64_t start = 0;
    strides from = sliced_strides(setup->op, &start);
    return bind_copy(setup, from, start, bound);
}

static bool run_copy(const kernel_call *k) {
    const bound_copy *b = k->bound;
    copy_run(k->isa, &b->plan, (const char *)k->in[0] + b->start, k->out[0], k->pool);
    return true;
}

static const kernel slicing = {sizeof(kernel), "slice", sizeof(bound_copy), bind_slice, run_copy};
static const kernel expanding = {sizeof(kernel), "expand", sizeof(bound_copy), bind_expand,
                                 run_copy};
static const kernel transposing = {sizeof(kernel), "transpose", sizeof(bound_copy), bind_transpose,
                                   run_copy};

/* Concat and pad write their result's rows in several parts. They do a few rows at a time, so that
 * those stay in the cache from one part to the next. */
enum { CACHED_BYTES = 8 << 10, LEAST_ROWS = 8 };

/* Threads share the rows, or if those are few, the columns. */
typedef struct row_split {
    work_split work;
    int64_t rows, columns;
    int64_t band; /* the columns of an item, or 0 if an item is a row */
} row_split;

static row_split split_rows(int64_t rows, int64_t columns, int64_t column_bytes) {
    enum { FEW_ROWS = 32, BAND_BYTES = 256 };
    const int64_t band = ceil_div(BAND_BYTES, column_bytes);
    const work_split by_rows = {rows, columns * column_bytes / (int64_t)sizeof(float)};
    const work_split by_bands = {ceil_div(columns, band),
                                 rows * band * column_bytes / (int64_t)sizeof(float)};
    return rows < FEW_ROWS && by_bands.items > rows ? (row_split){by_bands, rows, columns, band}
                                                    : (row_split){by_rows, rows, columns, 0};
}

typedef struct rectangle {
    int64_t first_row, end_row, first_column, end_column;
} rectangle;

static rectangle rectangle_of(const row_split *s, int64_t first, int64_t end) {
    return s->band ? (rectangle){0, s->rows, first * s->band, min64(end * s->band, s->columns)}
                   : (rectangle){first, end, 0, s->columns};
}

/* A row is all that lies at one index of the axes before the joined one, and a column is a byte. */
typedef struct bound_concat {
    work_split work;
    row_split split;
    int64_t count;
    int64_t part_bytes[]; /* of each argument's row */
} bound_concat;

static int64_t bind_concat(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const int axis = (int)((const axis_attrs *)c->attrs)->axis;
    const int64_t unit =
        shape_product(c->out, axis + 1, c->out->rank) * (int64_t)dtypes[c->out->dtype].size;
    bound_concat *b = bound;
    b->split = split_rows(shape_product(c->out, 0, axis), c->out->shape[axis] * unit, 1);
    b->work = b->split.work;
    b->count = c->count;
    for (int i = 0; i < c->count; i++)
        b->part_bytes[i] = c->in[i]->shape[axis] * unit;
    return 0;
}

static void concat_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const bound_concat *b = k->bound;
    const rectangle r = rectangle_of(&b->split, first, end);
    const int64_t row_bytes = b->split.columns;
    const int64_t most = max64(CACHED_BYTES / row_bytes, LEAST_ROWS);
    for (int64_t row = r.first_row; row < r.end_row; row += most) {
        for (int64_t i = 0, start = 0; i < b->count; start += b->part_bytes[i++]) {
            const int64_t length = b->part_bytes[i];
            const int64_t low = max64(start, r.first_column);
            const int64_t high = min64(start + length, r.end_column);
            if (low >= high)
                continue;
            const uint8_t *from = (const uint8_t *)k->in[i] + row * length + (low - start);
            uint8_t *to = (uint8_t *)k->out[0] + row * row_bytes + low;
            const copy_grid g = {
                {1}, {min64(most, r.end_row - row), length, row_bytes}, high - low};
            if (from != to) /* the memory plan may have put the part in its place */
                k->isa->copies->copy(from, to, &g);
        }
    }
}
RANGE_KERNEL(concat, bound_concat, bind_concat, .name = "concat",
             .bound_bytes_per_argument = sizeof(int64_t));

typedef struct padded_axis {
    int64_t in, out, before;
} padded_axis;

/* The columns are the last padded axis, and a unit is all that lies at one of them. */
typedef struct bound_pad {
    work_split work;
    row_split split;
    padded_axis axes[FXQ_MAX_RANK + 1]; /* at least two; those that are not padded are merged */
    int count, mode;
    int64_t unit, element_size;
    uint64_t value;
} bound_pad;

static bool is_padded(padded_axis a) {
    return a.in != a.out || a.before != 0;
}

static int64_t bind_pad(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const pad_axes_attrs a = pads_of(c->op, c->attrs);
    const int64_t size = (int64_t)dtypes[c->out->dtype].size;
    bound_pad *b = bound;
    *b = (bound_pad){.axes = {{1, 1}}, 1, a.mode, size, size};
    element_set_real(&(fxq_tensor){c->out->dtype, .data = &b->value}, 0, a.value);
    for (int axis = 0; axis < c->out->rank; axis++) {
        padded_axis next = {c->in[0]->shape[axis], c->out->shape[axis]};
        padded_axis *last = &b->axes[b->count - 1];
        for (int i = 0; i < a.axes.count; i++)
            next.before = a.axes.at[i] == axis ? a.before.at[i] : next.before;
        if (is_padded(next) || is_padded(*last))
            b->axes[b->count++] = next;
        else
            last->in = last->out *= next.out;
    }
    if (!is_padded(b->axes[b->count - 1]))
        b->unit *= b->axes[--b->count].out;
    while (b->count < 2)
        b->axes[b->count++] = (padded_axis){1, 1};
    const int64_t columns = b->axes[b->count - 1].out;
    b->split = split_rows((int64_t)tensor_bytes(c->out) / (columns * b->unit), columns, b->unit);
    b->work = b->split.work;
    return 0;
}

/* Neighbouring positions of the result whose sources are evenly spaced. */
typedef struct pad_run {
    int64_t source; /* -1 for the constant */
    int64_t count, step;
} pad_run;

static pad_run run_from(int mode, padded_axis a, int64_t position, int64_t most) {
    position -= a.before;
    const int64_t source = pad_source(mode, position, a.in);
    const bool is_inside = source == position && source >= 0;
    if (!is_inside && (mode == PAD_CONSTANT || mode == PAD_EDGE || a.in == 1))
        return (pad_run){source, position < 0 ? min64(-position, most) : most, 0};
    if (!is_inside && mode == PAD_REFLECT && pad_source(mode, position + 1, a.in) < source)
        return (pad_run){source, min64(source, most), -1};
    return (pad_run){source, min64(a.in - source, most), 1};
}

/* Makes the rectangle's columns in a run of rows, of which `to` is the first. */
static void pad_rows(const kernel_call *k, const rectangle *r, pad_run rows, uint8_t *to) {
    const bound_pad *b = k->bound;
    const padded_axis width = b->axes[b->count - 1];
    const int64_t unit = b->unit;
    const int64_t size = b->element_size;
    for (int64_t column = r->first_column; column < r->end_column;) {
        const int64_t most = r->end_column - column;
        const pad_run run =
            rows.source < 0 ? (pad_run){-1, most} : run_from(b->mode, width, column, most);
        const void *from = &b->value;
        copy_grid g = {{rows.count, 0, width.out * unit}, {run.count * unit / size, 0, size}, size};
        if (run.source >= 0) {
            from = (const uint8_t *)k->in[0] + (rows.source * width.in + run.source) * unit;
            g.rows.from = rows.step * width.in * unit;
            g = (copy_grid){g.rows, {run.count, run.step * unit, unit}, unit};
        }
        k->isa->copies->copy(from, to + column * unit, &g);
        column += run.count;
    }
}

/* Which matrix of the input that of the result repeats, or -1 for the constant. */
static int64_t source_matrix(const bound_pad *b, int64_t matrix) {
    int64_t source = 0;
    int64_t stride = 1;
    for (int i = b->count - 3; i >= 0; i--) {
        const padded_axis a = b->axes[i];
        const int64_t at = pad_source(b->mode, matrix % a.out - a.before, a.in);
        if (at < 0)
            return -1;
        source += at * stride;
        stride *= a.in;
        matrix /= a.out;
    }
    return source;
}

static void pad_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const bound_pad *b = k->bound;
    const rectangle r = rectangle_of(&b->split, first, end);
    const padded_axis height = b->axes[b->count - 2];
    const int64_t row_bytes = b->split.columns * b->unit;
    const int64_t cached = max64(CACHED_BYTES / row_bytes, LEAST_ROWS);
    for (int64_t row = r.first_row; row < r.end_row;) {
        const int64_t position = row % height.out;
        const int64_t most = min64(min64(height.out - position, r.end_row - row), cached);
        const int64_t matrix = source_matrix(b, row / height.out);
        pad_run rows = matrix < 0 ? (pad_run){-1, most} : run_from(b->mode, height, position, most);
        rows.source += rows.source < 0 ? 0 : matrix * height.in;
        pad_rows(k, &r, rows, (uint8_t *)k->out[0] + row * row_bytes);
        row += rows.count;
    }
}
RANGE_KERNEL(pad, bound_pad, bind_pad, .name = "pad");

#define SHARING_ROW(op, its_kernel) \
    { sizeof(fxq_converter_def), (op), .detail = &may_share_memory, .kernel = (its_kernel) }

const fxq_converter_def cpu_moves[] = {
    KERNEL_ROW("transpose", &transposing, NULL),
    KERNEL_ROW("expand", &expanding, NULL),
    SHARING_ROW("slice", &slicing),
    SHARING_ROW("slice_axes", &slicing),
    SHARING_ROW("concat", &concat_step),
    KERNEL_ROW("pad", &pad_step, NULL),
    KERNEL_ROW("pad_axes", &pad_step, NULL),
    {0},
};
