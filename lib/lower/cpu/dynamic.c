/* Choosing scales and zero points during a run, and quantizing with them. */
#include "lower/cpu/elementwise.h"

/* A *row* is the elements that share a scale. */
typedef struct bound_dynamic {
    int64_t rows, length;
    int64_t pieces; /* into which the threads cut each row; 1 if they take whole rows */
    qparams_method method;
    code_range codes;
    float eps;
    bool gives_codes, is_signed;
} bound_dynamic;

/* Less than this is not worth a thread. */
enum { LEAST_PIECE = 1 << 15 };

static int64_t bind_dynamic(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const quantize_attrs *a = c->attrs;
    coded_tensor y = chosen_tensors(c);
    int64_t rows = tensor_count(y.scale);
    int64_t length = scale_run_length(y.encoding, c->in[0]);
    int64_t pieces =
        rows < setup->threads ? min64(max64(length / LEAST_PIECE, 1), setup->threads) : 1;
    *(bound_dynamic *)bound = (bound_dynamic){rows,
                                              length,
                                              pieces,
                                              (qparams_method)a->method,
                                              code_range_of(y.encoding),
                                              a->eps,
                                              y.codes,
                                              a->dtype == FXQ_S8};
    return !length ? -1 : pieces > 1 ? rows * pieces * (int64_t)sizeof(value_range) : 0;
}

static value_range range_of(const kernel_call *k, int64_t first, int64_t count) {
    const float *x = (const float *)k->in[0] + first;
    value_range range;
    if (!k->isa->codes->range(x, count, &range.min, &range.max)) {
        kernel_lost_nan(k);
        range = EMPTY_RANGE;
        range_include(&range, x, count);
    }
    return range;
}

static void choose_for_row(const kernel_call *k, int64_t row, value_range range) {
    const bound_dynamic *b = k->bound;
    qparams p = qparams_choose(b->method, range, b->codes, b->eps);
    ((float *)k->out[b->gives_codes])[row] = p.scale;
    ((int32_t *)k->out[b->gives_codes + 1])[row] = p.zero_point;
}

/* Signed codes are made as unsigned ones that are 128 higher. */
static void quantize_in_row(const kernel_call *k, int64_t row, int64_t first, int64_t count) {
    const bound_dynamic *b = k->bound;
    const code_kernels *kernels = k->isa->codes;
    const float *x = (const float *)k->in[0] + first;
    uint8_t *y = (uint8_t *)k->out[0] + first;
    const float scale = ((const float *)k->out[1])[row];
    const int32_t zero_point = ((const int32_t *)k->out[2])[row];
    const int32_t offset = b->is_signed ? 128 : 0;
    code_limits limits = {zero_point + offset, (int32_t)b->codes.qmin + offset,
                          (int32_t)b->codes.qmax + offset};
    if (b->method == METHOD_ATEN)
        kernels->quantize_shifted(x, scale, (float)zero_point, limits, y, count);
    else
        kernels->quantize(x, scale, b->method == METHOD_ONNX, limits, y, count);
    if (b->is_signed)
        kernels->flip_signs(y, count);
}

/* Takes as many rows at a time as stay in the cache between their two readings. */
static void whole_rows(const void *job, int64_t first, int64_t end) {
    enum { CACHED_FLOATS = 6 << 10 };
    const kernel_call *k = job;
    const bound_dynamic b = *(const bound_dynamic *)k->bound;
    int64_t most = min64(max64(CACHED_FLOATS / b.length, 1), ROWS_AT_ONCE);
    for (; first < end; first += most) {
        int64_t last = min64(first + most, end);
        value_range ranges[ROWS_AT_ONCE];
        for (int64_t row = first; row < last; row++)
            ranges[row - first] = range_of(k, row * b.length, b.length);
        for (int64_t row = first; row < last; row++)
            choose_for_row(k, row, ranges[row - first]);
        for (int64_t row = first; b.gives_codes && row < last; row++)
            quantize_in_row(k, row, row * b.length, b.length);
    }
}

/* The first element of a piece. Within a row, pieces are whole cache lines apart. */
static int64_t piece_start(const bound_dynamic *b, int64_t piece) {
    return piece / b->pieces * b->length +
           piece % b->pieces * (b->length / b->pieces / MEMORY_ALIGNMENT * MEMORY_ALIGNMENT);
}

static void measure_piece(const void *job, int64_t piece, int thread) {
    (void)thread;
    const kernel_call *k = job;
    int64_t first = piece_start(k->bound, piece);
    ((value_range *)k->scratch)[piece] =
        range_of(k, first, piece_start(k->bound, piece + 1) - first);
}

static void quantize_piece(const void *job, int64_t piece, int thread) {
    (void)thread;
    const kernel_call *k = job;
    const bound_dynamic *b = k->bound;
    int64_t first = piece_start(b, piece);
    quantize_in_row(k, piece / b->pieces, first, piece_start(b, piece + 1) - first);
}

static bool run_dynamic(const kernel_call *k) {
    const bound_dynamic *b = k->bound;
    if (b->pieces == 1) {
        run_ranges(k->pool, b->rows, 2 * b->length, whole_rows, k);
        return true;
    }
    pool_run(k->pool, b->rows * b->pieces, measure_piece, k);
    const value_range *measured = k->scratch;
    for (int64_t row = 0; row < b->rows; row++) {
        value_range range = EMPTY_RANGE;
        for (int64_t piece = 0; piece < b->pieces; piece++)
            range = range_union(range, *measured++);
        choose_for_row(k, row, range);
    }
    if (b->gives_codes)
        pool_run(k->pool, b->rows * b->pieces, quantize_piece, k);
    return true;
}

static const kernel choosing = {sizeof(kernel), "choose-qparams", sizeof(bound_dynamic),
                                bind_dynamic, run_dynamic};
static const kernel quantizing = {sizeof(kernel), "quantize-dynamic", sizeof(bound_dynamic),
                                  bind_dynamic, run_dynamic};

static const char *check_bytes(const fxq_layer *layer) {
    return has_byte_codes(chosen_encoding(offered_call(layer)->attrs)) ? NULL
                                                                       : "its codes are not bytes";
}

const fxq_converter_def cpu_dynamic[] = {
    KERNEL_ROW("choose_qparams", &choosing, NULL),
    KERNEL_ROW("quantize_dynamic", &quantizing, check_bytes),
    {0},
};
