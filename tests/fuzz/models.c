/* The model readers. What they accept goes on through printing, passes, compiling and running. */
#include "fuzz/fuzz.h"

#include "base/checksum.h"
#include "ir/graph.h"
#include "ir/loops.h"

#include <fxq/dump.h>
#include <fxq/io.h>
#include <stdlib.h>
#include <zip.h>

/* A valid model may take any time to run, so only those with small tensors are run. */
enum { MOST_TENSOR_BYTES = 1 << 16, MOST_ARENA_BYTES = 1 << 23, MOST_WORK = 1 << 19 };

/* Spreads the elements over the range. */
static void fill(const fxq_tensor *t, double low, double high) {
    for (int64_t i = 0, count = tensor_count(t); i < count; i++)
        element_set_real(t, i, low + (high - low) * (double)((i * 5 + 1) % 8) / 7);
}

/* A summary lets a mutation change a constant's shape. */
static void fill_summaries(fxq_graph *g) {
    EACH_NODE(n, g) {
        if (n->kind != FXQ_GET_ATTR || constant_of(n) ||
            tensor_bytes(n->results) > MOST_TENSOR_BYTES)
            continue;
        constant *c = constant_new(g->ctx, n->results);
        if (!c)
            return;
        fill(&c->tensor, n->constant->low, n->constant->high);
        constant_release(n->constant);
        n->constant = c;
        n->results->data = c->tensor.data;
    }
}

static void check_text_reads_back(const fxq_graph *g) {
    char *printed = fxq_graph_text(g, 0);
    fxq_graph_free(printed ? fxq_parse(g->ctx, printed) : NULL);
    fuzz_require(!failed(g->ctx) || g->ctx->status == FXQ_ERROR_MEMORY, g->ctx,
                 "a graph that reads back from its text");
    fxq_text_free(g->ctx, printed);
}

static bool has_fixed_sizes(const op_call *c) {
    bool fixed = is_concrete(c->out);
    for (int i = 0; i < c->count; i++)
        fixed = fixed && (!c->in[i] || is_concrete(c->in[i]));
    EACH_FIELD(f, c->op->fields) {
        fxq_literal value = field_get(f, c->attrs);
        for (int i = 0; i < value.count; i++)
            fixed = fixed && dim_is_constant(value.ints[i]);
    }
    return fixed;
}

/* Of all the graph's loops together, as if they were nested. */
static bool may_make_many_trips(const fxq_graph *g) {
    enum { MOST_TRIPS = 64 };
    int64_t trips = 1;
    EACH_NODE(n, g) {
        fxq_dim most = is_call(n, &op_loop) ? ((const loop_attrs *)n->attrs)->most : 1;
        if (most < 0 || most > MOST_TRIPS || (trips *= most ? most : 1) > MOST_TRIPS)
            return true;
    }
    return false;
}

static bool is_slow(arena *a, const fxq_graph *g, const fxq_tensor *inputs) {
    fxq_input_shape *shapes = ARENA_NEW(a, fxq_input_shape, g->inputs.count);
    for (size_t i = 0; shapes && i < g->inputs.count; i++) {
        shapes[i] = (fxq_input_shape){g->inputs.at[i]->target, inputs[i].rank};
        memcpy(shapes[i].shape, inputs[i].shape, sizeof inputs[i].shape);
    }
    fxq_graph *pinned =
        g->dims.expressions.count ? fxq_graph_clone_pinned(g, shapes, (int)g->inputs.count) : NULL;
    fxq_error_clear(g->ctx);
    bool slow = may_make_many_trips(pinned ? pinned : g);
    EACH_NODE(n, pinned ? pinned : g) {
        const fxq_tensor *in[MAX_PARAMS];
        if (!n->op || is_call(n, &op_getitem) || n->arg_count > MAX_PARAMS)
            continue;
        op_call call = node_call(n, in, n->results);
        slow = slow || (has_fixed_sizes(&call) && op_work(&call) > MOST_WORK);
    }
    fxq_graph_free(pinned);
    return slow;
}

static fxq_tensor *make_inputs(arena *a, const fxq_graph *g) {
    fxq_tensor *inputs = ARENA_NEW(a, fxq_tensor, g->inputs.count);
    if (inputs)
        fxq_graph_small_inputs(g, inputs);
    for (size_t i = 0; inputs && i < g->inputs.count && !failed(g->ctx); i++) {
        inputs[i].data =
            tensor_check(g->ctx, &inputs[i]) ? arena_alloc(a, 1, tensor_bytes(&inputs[i])) : NULL;
        if (inputs[i].data)
            fill(&inputs[i], dtypes[inputs[i].dtype].is_float ? -1 : 0, 2);
    }
    return inputs;
}

static void run_on_backend(const fxq_graph *g, const fxq_tensor *inputs, const char *backend) {
    fxq_error_clear(g->ctx);
    fxq_program *p = fxq_compile(g, &(fxq_compile_options){sizeof(fxq_compile_options), backend});
    fxq_session *s =
        fxq_session_new(g->ctx, p, &(fxq_session_options){sizeof(fxq_session_options), 1});
    fxq_run(s, inputs, (int)g->inputs.count);
    fxq_session_free(s);
    fxq_program_free(p);
}

/* The backends also run what the interpreter refuses, since each must check indices itself. */
static void run(const fxq_graph *g) {
    arena a = {.ctx = g->ctx};
    fuzz_refuse_blocks_over(MOST_TENSOR_BYTES);
    const fxq_tensor *inputs = make_inputs(&a, g);
    if (!failed(g->ctx) && !is_slow(&a, g, inputs) &&
        fxq_interpret(g, inputs, (int)g->inputs.count, NULL, NULL) != FXQ_ERROR_MEMORY) {
        fuzz_refuse_blocks_over(MOST_ARENA_BYTES);
        run_on_backend(g, inputs, "reference");
        run_on_backend(g, inputs, "cpu");
    }
    arena_free(&a);
}

static void require_valid(const fxq_graph *g) {
    fxq_error_clear(g->ctx);
    fxq_status status = fxq_graph_verify(g);
    fuzz_require(status == FXQ_OK || status == FXQ_ERROR_MEMORY, g->ctx, "a valid graph");
    fxq_error_clear(g->ctx);
}

static void use_graph(fxq_context *context, fxq_graph *g) {
    fuzz_require(!g == failed(context), context, "either a graph or an error");
    if (!g)
        return;
    require_valid(g);
    check_text_reads_back(g);
    fill_summaries(g);
    run(g);
    fxq_error_clear(context);
    fuzz_refuse_blocks_over(MOST_ARENA_BYTES);
    fxq_run_passes(g, "simplify, lower, cpu", NULL);
    require_valid(g);
    fxq_graph_free(g);
}

void fuzz_onnx(fxq_context *context, const uint8_t *bytes, size_t size) {
    static bool has_weights;
    has_weights = has_weights || fuzz_file(EXTERNAL_FILE, (float[64]){1, 2, 3}, sizeof(float[64]));
    use_graph(context, fxq_import(context, fuzz_file("model", bytes, size), NULL));
}

static bool starts_with_mark(const char *at, const char *end, const char *mark) {
    return (size_t)(end - at) >= strlen(mark) && memcmp(at, mark, strlen(mark)) == 0;
}

static zip_source_t *member_source(const char *at, const char *end);

static void add_member(zip_t *zip, const char *name, zip_source_t *source) {
    int64_t index = zip_file_add(zip, name, source, 0);
    if (index < 0)
        zip_source_free(source);
    else
        zip_set_file_compression(zip, (uint64_t)index, ZIP_CM_STORE, 0);
}

/* Closes the zip file. */
static void zip_members(zip_t *zip, const char *at, const char *end, const char *mark) {
    for (const char *next = NULL; at < end; at = next) {
        at += strlen(mark);
        next = memmem(at, (size_t)(end - at), mark, strlen(mark));
        next = next ? next : end;
        const char *content = memchr(at, '\n', (size_t)(next - at));
        if (!content)
            continue;
        char *name = strndup(at, (size_t)(content++ - at));
        add_member(zip, name, member_source(content, next));
        free(name);
    }
    if (zip_close(zip) != 0)
        zip_discard(zip);
}

static zip_source_t *member_source(const char *at, const char *end) {
    if (!starts_with_mark(at, end, INNER_MARK))
        return zip_source_buffer_create(at, (size_t)(end - at), 0, NULL);
    zip_source_t *source = zip_source_buffer_create(NULL, 0, 0, NULL);
    zip_source_keep(source);
    zip_members(zip_open_from_source(source, ZIP_TRUNCATE, NULL), at, end, INNER_MARK);
    return source;
}

void fuzz_pt2(fxq_context *context, const uint8_t *bytes, size_t size) {
    const char *chars = (const char *)bytes;
    if (starts_with_mark(chars, chars + size, MEMBER_MARK))
        zip_members(zip_open("model", ZIP_CREATE | ZIP_TRUNCATE, NULL), chars, chars + size,
                    MEMBER_MARK);
    else
        fuzz_file("model", bytes, size);
    use_graph(context, fxq_import(context, "model", NULL));
}

/* The input is the only weight of a program, which gives its codes. Quotes are swapped for JSON's.
 */
void fuzz_subclass(fxq_context *context, const uint8_t *bytes, size_t size) {
    /* clang-format off */
    char program[] =
        MEMBER_MARK "archive_format\npt2"
        MEMBER_MARK "archive_version\n0"
        MEMBER_MARK "data/constants/model_constants_config.json\n{}"
        MEMBER_MARK "data/weights/model_weights_config.json\n"
        "{'config': {'w': {'path_name': 'w', 'use_pickle': true}}}"
        MEMBER_MARK "models/model.json\n"
        "{'schema_version': {'major': 8}, 'graph_module': {"
        "  'signature': {"
        "    'input_specs': [{'parameter': {'arg': {'name': 'w'}, 'parameter_name': 'w'}}],"
        "    'output_specs': [{'user_output': {'arg': {'as_tensor': {'name': 'y'}}}}]},"
        "  'graph': {"
        "    'nodes': [{"
        "      'target': 'torch.ops.export.access_subclass_inner_tensor.default',"
        "      'inputs': [{'arg': {'as_tensor': {'name': 'w'}}}, {'arg': {'as_string': 'qdata'}}],"
        "      'outputs': [{'as_tensor': {'name': 'y'}}]}],"
        "    'tensor_values': {"
        "      'y': {'dtype': 2, 'layout': 7, 'sizes': [{'as_int': 5}, {'as_int': 32}]}}}}}";
    /* clang-format on */
    for (char *quote = strchr(program, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    zip_t *zip = zip_open("model", ZIP_CREATE | ZIP_TRUNCATE, NULL);
    add_member(zip, "data/weights/w",
               member_source((const char *)bytes, (const char *)bytes + size));
    zip_members(zip, program, program + strlen(program), MEMBER_MARK);
    fxq_graph *g = fxq_import(context, "model", NULL);
    fuzz_require(!g == failed(context), context, "either a graph or an error");
    if (g)
        require_valid(g);
    fxq_graph_free(g);
}

/* Repairs the checksum, as docs/formats.md defines it. */
void fuzz_native(fxq_context *context, const uint8_t *bytes, size_t size) {
    enum { SUM_AT = 56, HEADER_BYTES = 64, BLOCK_BYTES = 1 << 16 };
    arena a = {.ctx = context};
    uint8_t *copy = arena_copy(&a, bytes, size);
    if (size >= HEADER_BYTES) {
        uint64_t sum = checksum(copy, SUM_AT, 0);
        for (size_t at = HEADER_BYTES; at < size; at += BLOCK_BYTES)
            sum = checksum(copy + at, (size_t)min64(BLOCK_BYTES, (int64_t)(size - at)), sum);
        memcpy(copy + SUM_AT, &sum, sizeof sum);
    }
    use_graph(context, fxq_load(context, fuzz_file("model", copy, size)));
    arena_free(&a);
}

void fuzz_text(fxq_context *context, const uint8_t *bytes, size_t size) {
    use_graph(context, fxq_load(context, fuzz_file("model", bytes, size)));
}

void fuzz_xml(fxq_context *context, const uint8_t *bytes, size_t size) {
    use_graph(context, fxq_load_xml(context, fuzz_file("model", bytes, size)));
}
