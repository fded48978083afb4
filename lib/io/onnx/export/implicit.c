/* For TensorRT's implicit quantization: a float model, and ranges by the names of its tensors. */
#include "base/os/c_locale.h"
#include "base/os/float_mode.h"
#include "base/text/text.h"
#include "io/onnx/export/exporter.h"

#include <errno.h>
#include <fxq/edit.h>
#include <fxq/file.h>
#include <fxq/io.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct ranged_value {
    const fxq_node *node;
    fxq_range range;
} ranged_value;

typedef struct implicit_ranges {
    VEC(ranged_value) values;
    VEC(fxq_range) named;
} implicit_ranges;

static void refuse_node(exporter *ex, const fxq_node *n) {
    error_set(ex->ctx, FXQ_ERROR_UNSUPPORTED,
              "node \"%s\" (%s): implicit quantization takes only pairs of static, symmetric s8 "
              "conversions; quantize for the target tensorrt",
              *fxq_node_origin(n) ? fxq_node_origin(n) : fxq_node_name(n), fxq_node_target(n));
}

static bool has_constant_params(fxq_operand q) {
    return type_at(q.scale)->data && type_at(q.zero_point)->data;
}

static fxq_node *dequantized_weight(exporter *ex, fxq_operand w) {
    const fxq_tensor *codes = type_at(w.codes);
    const fxq_tensor *scale = type_at(w.scale);
    const fxq_tensor *zero = type_at(w.zero_point);
    fxq_tensor reals = *codes;
    reals.dtype = FXQ_F32;
    int64_t inner = shape_product(codes, w.encoding.axis + 1, codes->rank);
    reals.data = mem_alloc(ex->ctx, 1, tensor_bytes(&reals));
    for (int64_t i = 0, count = reals.data ? tensor_count(codes) : 0; i < count; i++) {
        int64_t c = scale->rank ? i / inner % scale->shape[0] : 0;
        ((float *)reals.data)[i] = (float)(element_integer(codes, i) - element_integer(zero, c)) *
                                   ((const float *)scale->data)[c];
    }
    fxq_node *weight = fxq_add_constant(ex->graph, fxq_node_target(w.codes), &reals);
    mem_free(ex->ctx, reals.data);
    return weight;
}

static bool is_symmetric(fxq_operand q) {
    return has_constant_params(q) && q.encoding.dtype == FXQ_S8 &&
           q.encoding.per == FXQ_PER_TENSOR && element_integer(type_at(q.zero_point), 0) == 0;
}

/* Other tools leave out a relu that unsigned codes imply, so only symmetric pairs can be dropped.
 */
static fxq_node *unquantized(exporter *ex, const fxq_node *d) {
    fxq_operand read = converted_codes(d);
    const fxq_node *q = read.codes;
    fxq_operand written = converted_codes(q);
    ranged_value found = {arg_of(q, 0)};
    if (stored_codes(d) && has_constant_params(read))
        return dequantized_weight(ex, read);
    if (!fxq_node_is_call(q, "quantize") || !is_symmetric(written) || !is_symmetric(read) ||
        element_real(type_at(written.scale), 0) != element_real(type_at(read.scale), 0))
        refuse_node(ex, d);
    else if (fxq_node_dynamic_range(d, &found.range) == FXQ_OK)
        (void)VEC_PUSH(&ex->arena, &ex->implicit->values, found);
    return failed(ex->ctx) ? NULL : arg_of(q, 0);
}

void drop_conversions(exporter *ex) {
    for (fxq_node *n = fxq_graph_first(ex->graph); n && !failed(ex->ctx); n = fxq_node_next(n)) {
        if (!fxq_node_is_call(n, "dequantize"))
            continue;
        fxq_graph_insert_before(ex->graph, n);
        fxq_node *plain = unquantized(ex, n);
        if (plain && fxq_node_replace_uses(n, plain, NULL, NULL) == FXQ_OK)
            fxq_node_erase(n);
    }
    for (fxq_node *n = fxq_graph_first(ex->graph); n && !failed(ex->ctx); n = fxq_node_next(n))
        if (fxq_node_is_call(n, "quantize") && fxq_node_users(n, NULL, 0) > 0)
            refuse_node(ex, n);
    if (ex->implicit->values.count == 0)
        error_set(ex->ctx, FXQ_ERROR_INVALID,
                  "no activation is quantized, so there are no ranges; quantize with samples, for "
                  "the target tensorrt");
}

static void name_range(exporter *ex, map *places, const char *name, fxq_range range) {
    implicit_ranges *r = ex->implicit;
    map_entry *place = map_insert(places, &ex->arena, name);
    range.name = name;
    if (place && !place->number && VEC_PUSH(&ex->arena, &r->named, range))
        place->number = (int64_t)r->named.count;
    if (!failed(ex->ctx) && place && range.max > r->named.at[place->number - 1].max)
        r->named.at[place->number - 1] = range;
}

/* A value that is quantized twice gets the wider range, and a reshape that of its argument. */
void name_ranges(exporter *ex, const map *renamed, const map *read) {
    const implicit_ranges *r = ex->implicit;
    fxq_range *by_id = ARENA_NEW(&ex->arena, fxq_range, fxq_graph_id_limit(ex->graph));
    map places = {0};
    for (const ranged_value *v = r->values.at; by_id && v < r->values.at + r->values.count; v++)
        if (v->range.max > by_id[fxq_node_id(v->node)].max)
            by_id[fxq_node_id(v->node)] = v->range;
    for (fxq_node *n = fxq_graph_first(ex->graph); by_id && n; n = fxq_node_next(n)) {
        fxq_range *own = &by_id[fxq_node_id(n)];
        if (!own->name && (fxq_node_is_call(n, "reshape") || fxq_node_is_call(n, "transpose")))
            *own = by_id[fxq_node_id(arg_of(n, 0))];
        const char *name = own->name ? value_of(ex, n) : "";
        name = map_find(renamed, name) ? map_pointer(renamed, name) : name;
        if (*name && map_find(read, name))
            name_range(ex, &places, name, *own);
    }
}

/* For free(). */
static char *ranges_as_json(exporter *ex) {
    const implicit_ranges *r = ex->implicit;
    json_t *all = json_object();
    for (const fxq_range *at = r->named.at; at < r->named.at + r->named.count; at++)
        if (json_object_set_new(all, at->name, json_pack("[ff]", at->min, at->max)) != 0)
            error_set(ex->ctx, FXQ_ERROR_INVALID, "JSON cannot hold the name or the range of '%s'",
                      at->name);
    locale_t host = c_locale_enter_if_wide_point();
    char *json = json_dumps(all, JSON_INDENT(1) | JSON_SORT_KEYS);
    c_locale_leave(host);
    json_decref(all);
    if (!json)
        error_set(ex->ctx, FXQ_ERROR_MEMORY, "out of memory");
    return json;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const fxq_range *)a)->name, ((const fxq_range *)b)->name);
}

/* TensorRT's own format, which is the only text that ONNX Runtime's provider reads: a header, and
 * the bits of each tensor's scale. */
static void add_cache(exporter *ex, text *out) {
    const implicit_ranges *r = ex->implicit;
    if (r->named.count)
        qsort(r->named.at, r->named.count, sizeof *r->named.at, by_name);
    text_add(out, "TRT-8600-EntropyCalibration2\n");
    for (size_t i = 0; i < r->named.count; i++) {
        const char *name = r->named.at[i].name;
        float scale = (float)(r->named.at[i].max / INT8_MAX);
        uint32_t bits = 0;
        memcpy(&bits, &scale, sizeof bits);
        if (strchr(name, '\n') || !isfinite(scale))
            error_set(ex->ctx, FXQ_ERROR_INVALID,
                      "the range of '%s' needs finite ends and a name on one line", name);
        else if (strchr(name, ':'))
            warn(ex->ctx,
                 "ONNX Runtime cuts the name '%s' in calibration.cache at its colon, and so gives "
                 "TensorRT no range for it; rename it, or use ranges.json",
                 name);
        text_format(out, "%s: %08" PRIx32 "\n", name, bits);
    }
}

static void stage_text(exporter *ex, const char *path, const char *content, output_file *file) {
    if (content && output_open(ex->ctx, path, file))
        output_write(file, content, strlen(content));
}

/* No old file is replaced until all three are written, since they are right only together. */
void write_implicit(exporter *ex, Onnx__Model *model, const char *folder, size_t limit) {
    text cache = {.ctx = ex->ctx};
    add_cache(ex, &cache);
    const char *table = failed(ex->ctx) ? NULL : text_string(&cache);
    char *json = table ? ranges_as_json(ex) : NULL;
    const char *path = arena_format(&ex->arena, "%s/model.onnx", folder);
    bool is_new = !failed(ex->ctx) && mkdir(folder, 0777) == 0;
    if (!is_new && errno != EEXIST)
        file_error(ex->ctx, "make the folder");
    output_file files[2 + MODEL_FILES] = {0};
    stage_text(ex, arena_format(&ex->arena, "%s/calibration.cache", folder), table, &files[0]);
    stage_text(ex, arena_format(&ex->arena, "%s/ranges.json", folder), json, &files[1]);
    if (!failed(ex->ctx))
        stage_model(ex, model, path, limit, files + 2);
    output_close_all(files, COUNT_OF(files));
    if (is_new && failed(ex->ctx))
        rmdir(folder);
    text_free(&cache);
    free(json);
}

fxq_status fxq_export_implicit(const fxq_graph *graph, const char *folder) {
    IN_DEFAULT_FLOAT_MODE;
    export_as(graph, folder, MOST_MESSAGE_BYTES, &(implicit_ranges){0});
    return status_of(fxq_graph_context(graph));
}
