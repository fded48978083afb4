/* What TensorRT's implicit quantization takes: a range for each tensor, or a table of them. */
#include "base/os/float_mode.h"
#include "ops/quantize.h"

#include <fxq/quantize.h>
#include <math.h>
#include <stdlib.h>

fxq_status fxq_node_dynamic_range(const fxq_node *node, fxq_range *range) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = node ? node->graph->ctx : NULL;
    if (!node || failed(ctx) || !check_given(ctx, range, "a range"))
        return status_of(ctx);
    coded_tensor q = tensors_of(coded_value(node));
    if (!has_constant_qparams(q) || !is_scalar(q.scale) || !has_byte_codes(q.encoding)) {
        error_set(ctx, FXQ_ERROR_INVALID,
                  "a dynamic range needs u8 or s8 codes with one set scale");
        blame(ctx, node);
        return ctx->status;
    }
    double scale = element_real(q.scale, 0);
    int64_t zero_point = element_integer(q.zero_point, 0);
    *range = (fxq_range){node->name, (double)(dtypes[q.encoding.dtype].lowest - zero_point) * scale,
                         (double)(dtypes[q.encoding.dtype].highest - zero_point) * scale};
    return FXQ_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const fxq_range *)a)->name, ((const fxq_range *)b)->name);
}

/* As Python prints it. C differs only in which of these large numbers get an exponent. */
static void add_number(text *out, double value) {
    if (value < 1e15 || value >= 1e17) {
        text_add_real(out, value, false);
    } else if (value < 1e16) {
        text_format(out, "%lld.0", (long long)value);
    } else {
        long long digits = (long long)value;
        for (long long unit = 10; unit <= 10000000000000000; unit *= 10) {
            long long rounded = ((long long)value + unit / 2) / unit * unit;
            digits = (double)rounded == value ? rounded : digits;
        }
        text_format(out, "%lld.%016lld", digits / 10000000000000000, digits % 10000000000000000);
        while (!failed(out->ctx) && strchr("0.", out->chars[out->length - 1]))
            out->chars[--out->length] = '\0';
        text_add(out, "e+16");
    }
}

static void add_line(text *out, const fxq_range *range) {
    double magnitude = fmax(fabs(range->min), fabs(range->max));
    text_format(out, "%s ", range->name);
    add_number(out, magnitude);
    text_add(out, "\n");
}

char *fxq_calibration_table_text(fxq_context *ctx, const fxq_range *ranges, int count) {
    IN_DEFAULT_FLOAT_MODE;
    if (failed(ctx) || (count > 0 && !check_given(ctx, ranges, "ranges")))
        return NULL;
    arena a = {.ctx = ctx};
    text out = {.ctx = ctx};
    for (int i = 0; i < count; i++)
        if (!ranges[i].name || strchr(ranges[i].name, '\n') || !isfinite(ranges[i].min) ||
            !isfinite(ranges[i].max))
            error_set(ctx, FXQ_ERROR_INVALID, "range %d needs finite ends and a name on one line",
                      i);
    fxq_range *sorted =
        count > 0 && !failed(ctx) ? arena_copy(&a, ranges, (size_t)count * sizeof *ranges) : NULL;
    if (sorted)
        qsort(sorted, (size_t)count, sizeof *sorted, by_name);
    text_add(&out, "");
    for (int i = 0; sorted && i < count; i++)
        add_line(&out, &sorted[i]);
    arena_free(&a);
    return text_finish(&out);
}
