/* Seeds for the model readers, from the other suites' cases. Small ones run faster and waste fewer
 * mutations, so most are a single node. */
#include "fuzz/seeds.h"

#include "io/onnx/message.h"
#include "io/packed.h"
#include "onnx/sketch.h"
#include "ops/operator_cases.h"
#include "support/models.h"

#include <fxq/dump.h>
#include <fxq/edit.h>
#include <fxq/io.h>
#include <jansson.h>
#include <zip.h>

enum { MOST_SEED_BYTES = 1 << 13, MOST_SEED_NODES = 16, MOST_ARCHIVE_BYTES = 5000 };

/* True the first time that it is asked about a key. */
static bool is_new(const char *key) {
    static map seen;
    return !map_find(&seen, key) && map_insert(&seen, scratch, key);
}

/* Calls the function with each case of the files, from its second line up to the ending. */
static void each_case(const char *pattern, const char *ending, void (*take)(const char *source)) {
    for (const char **path = files_like(source_path(pattern)); *path; path++) {
        char *next = strstr(read_file(*path, NULL), "=== ");
        for (char *source = next; source; source = next) {
            source = strchr(source + 1, '\n');
            next = strstr(source, "\n=== ");
            char *own =
                arena_substring(scratch, source, next ? (size_t)(next - source) : strlen(source));
            if (strstr(own, ending))
                *strstr(own, ending) = '\0';
            if (takes_next_source())
                take(own);
        }
    }
}

static void (*save_graph)(const fxq_graph *g);

/* One for each op, rank and set of literals. */
static void save_nodes(const fxq_graph *g) {
    EACH_NODE(n, g) {
        if (!n->op || is_tuple(n) || n->arg_count > MAX_PARAMS)
            continue;
        const fxq_node *call = is_call(n, &op_getitem) ? arg(n, 0) : n;
        const char *key = arena_format(scratch, "%s %d", call->target, n->results->rank);
        fxq_literal literal;
        for (int i = 0; fxq_node_literal(call, i, &literal); i++)
            key = arena_format(scratch, "%s %s", key, literal.name);
        fxq_node *inputs[MAX_PARAMS];
        int count = 0;
        for (int i = 0; i < call->arg_count; i++)
            if (arg(call, i) && arg(call, i)->op)
                inputs[count++] = arg(call, i);
        fxq_graph *part = is_new(key) ? fxq_graph_extract(g, inputs, count, &n, 1) : NULL;
        if (part)
            save_graph(part);
        fxq_graph_free(part);
    }
}

/* Takes over the graph, which may be NULL. */
static void save_parts(fxq_graph *g) {
    if (g && g->id_count <= MOST_SEED_NODES)
        save_graph(g);
    for (int lowered = 0; g && lowered < 2 && !failed(ctx); lowered++) {
        save_nodes(g);
        fxq_error_clear(ctx);
        if (!lowered)
            fxq_run_passes(g, "simplify, lower, cpu", NULL);
    }
    fxq_graph_free(g);
    fxq_error_clear(ctx);
}

static void save_text_case(const char *source) {
    /* The cases of export have every unused value as an output. */
    bool open_ended = !strstr(source, "\noutput(");
    fxq_graph *g =
        with_random_weights(arena_format(scratch, "%s\n%s", source, open_ended ? "output()" : ""));
    EACH_NODE(n, g) {
        if (open_ended && n->op && !n->uses && !is_tuple(n))
            fxq_add_output(g, n->name, n);
    }
    save_parts(fxq_graph_clone(g));
}

static void save_sketch(const char *source) {
    save_model(sketch_model(source), seed_name(".onnx"));
}

static void save_imported_sketch(const char *source) {
    save_model(sketch_model(source), ".onnx");
    save_parts(fxq_import(ctx, ".onnx", NULL));
    remove(".onnx");
}

static void save_graphs(void (*save)(const fxq_graph *g)) {
    save_graph = save;
    each_case("tests/export/ops.cases", "\n---", save_text_case);
    each_case("tests/pass/cases/*.cases", "\n---", save_text_case);
    each_case("tests/onnx/structure.cases", "\n> ", save_imported_sketch);
}

/* A call's declared type would refuse most changes to its arguments. */
static void save_as_text(const fxq_graph *g) {
    char *source = (char *)text_of(g, 0);
    for (char *at = strstr(source, ") : "); at; at = strstr(at, ") : ")) {
        const char *end = strchr(++at, '\n');
        memmove(at, end, strlen(end) + 1);
    }
    write_file(seed_name(".fxir"), source, strlen(source));
}

static void save_as_native(const fxq_graph *g) {
    fxq_save(g, seed_name(".fxq"));
}

static void save_as_xml(const fxq_graph *g) {
    fxq_save_xml(g, seed_name(".xml"), 0);
}

static void save_as_onnx(const fxq_graph *g) {
    fxq_export_onnx(g, seed_name(".onnx"));
    fxq_error_clear(ctx);
}

void seed_text(void) {
    save_graphs(save_as_text);
}

void seed_native(void) {
    save_graphs(save_as_native);
}

void seed_xml(void) {
    save_graphs(save_as_xml);
}

static void save_with_external_data(void) {
    Onnx__Model *model = sketch_model("(x:f32[n]) -> (y) { weight w f32[1]{0} y = Add(x w) }");
    Onnx__Entry entries[] = {ONNX__ENTRY__INIT, ONNX__ENTRY__INIT, ONNX__ENTRY__INIT};
    char *const pairs[][2] = {{"location", EXTERNAL_FILE}, {"offset", "8"}, {"length", "4"}};
    Onnx__Tensor *t = model->graph->initializers[0];
    t->has_location = t->location = 1;
    t->external = (Onnx__Entry *[]){entries, entries + 1, entries + 2};
    for (; t->n_external < COUNT_OF(pairs); t->n_external++) {
        entries[t->n_external].key = pairs[t->n_external][0];
        entries[t->n_external].value = pairs[t->n_external][1];
    }
    save_model(model, seed_name(".onnx"));
}

static void *unpack_file(const ProtobufCMessageDescriptor *type, const char *path) {
    size_t size = 0;
    const char *bytes = read_file(path, &size);
    return size <= MOST_SEED_BYTES ? message_unpack(scratch, type, bytes, size) : NULL;
}

/* ONNX's own node tests, where they are installed. All inputs but the first become weights. */
static void save_node_test(const char *path) {
    Onnx__Model *model = unpack_file(&onnx__model__descriptor, path);
    if (!model || model->graph->n_nodes != 1)
        return;
    Onnx__Graph *g = model->graph;
    const char *key = arena_format(scratch, "%s %zu", g->nodes[0]->op, g->n_inputs);
    for (size_t i = 0; i < g->nodes[0]->n_attributes; i++)
        key = arena_format(scratch, "%s %s", key, g->nodes[0]->attributes[i]->name);
    if (!is_new(key))
        return;
    g->initializers = ARENA_NEW(scratch, Onnx__Tensor *, g->n_inputs);
    g->n_initializers = 0;
    for (size_t i = 1; i < g->n_inputs; i++) {
        const char *input = arena_format(scratch, "%.*s/test_data_set_0/input_%zu.pb",
                                         (int)(strrchr(path, '/') - path), path, i);
        g->initializers[g->n_initializers] = unpack_file(&onnx__tensor__descriptor, input);
        g->n_initializers += g->initializers[g->n_initializers] != NULL;
    }
    save_model(model, seed_name(".onnx"));
}

static const char blocked_channels[] =
    "(x:f32[n 3 2 2]) -> (y) { weight w f32[8 3 1 1]{1 2 3 4 5 6 7 8 8 7 6 5 4 3 2 1 1 3 5 7 2 4 6 "
    "8}\n"
    "h = com.microsoft.nchwc.Conv(x w) u = com.microsoft.nchwc.Upsample<scales=[1 1 2 2]>(h)\n"
    "p = com.microsoft.nchwc.MaxPool<kernel_shape=[2 2]>(u) s = Add(p p)\n"
    "y = com.microsoft.nchwc.ReorderOutput<channels=5>(s) }";

void seed_onnx(void) {
    save_with_external_data();
    each_case("tests/onnx/structure.cases", "\n> ", save_sketch);
    operator_case unused;
    for (const char **source = operator_cases(); *source; source++)
        if (takes_next_source())
            save_operator_case(&unused, *source, seed_name(".onnx"));
    save_sketch(blocked_channels);
    save_graphs(save_as_onnx);
    const char *folder = setting("FXQ_ONNX_TESTS", "/usr/share/libonnx-testdata/data");
    for (const char **path = files_like(arena_format(scratch, "%s/node/*/model.onnx", folder));
         *path; path++)
        if (takes_next_source())
            save_node_test(*path);
}

static json_t *at_path(json_t *value, const char *first, const char *second) {
    return json_object_get(json_object_get(value, first), second);
}

/* Copies the types of the tensors that the value names, and lists each as `role`. */
static void declare_tensors(json_t *value, json_t *known, json_t *types, const char *role,
                            json_t *specs) {
    const char *name = json_string_value(json_object_get(value, "name"));
    if (name && json_object_size(value) == 1 && !json_object_get(types, name) &&
        json_object_set(types, name, json_object_get(known, name)) == 0)
        json_array_append_new(specs, json_pack("{s{s{sO}}}", role, "arg", "as_tensor", value));
    for (size_t i = 0; i < json_array_size(value); i++)
        declare_tensors(json_array_get(value, i), known, types, role, specs);
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        declare_tensors(json_object_iter_value(at), known, types, role, specs);
}

static void save_exported_node(json_t *node, json_t *known) {
    json_t *types = json_object();
    json_t *inputs = json_array();
    json_t *outputs = json_array();
    declare_tensors(json_object_get(node, "inputs"), known, types, "user_input", inputs);
    declare_tensors(json_object_get(node, "outputs"), known, types, "user_output", outputs);
    json_object_del(node, "metadata");
    json_t *program = json_pack("{s{s{s[O]so}s{soso}}s{si}}", "graph_module", "graph", "nodes",
                                node, "tensor_values", types, "signature", "input_specs", inputs,
                                "output_specs", outputs, "schema_version", "major", 8);
    char *printed = json_dumps(program, JSON_COMPACT);
    const char *members =
        arena_format(scratch,
                     MEMBER_MARK "archive_format\npt2" MEMBER_MARK "archive_version\n0" MEMBER_MARK
                                 "data/weights/model.pt\n" MEMBER_MARK
                                 "data/constants/model.pt\n" MEMBER_MARK "models/model.json\n%s",
                     printed);
    write_file(seed_name(".members"), members, strlen(members));
    free(printed);
    json_decref(program);
}

static void save_exported_nodes(const char *source) {
    json_t *program = json_loads(source, 0, NULL);
    json_t *graph = at_path(program, "graph_module", "graph");
    for (size_t i = 0; i < json_array_size(json_object_get(graph, "nodes")); i++) {
        json_t *node = json_array_get(json_object_get(graph, "nodes"), i);
        if (is_new(arena_format(scratch, "%s %zu",
                                json_string_value(json_object_get(node, "target")),
                                json_array_size(json_object_get(node, "inputs")))))
            save_exported_node(node, json_object_get(graph, "tensor_values"));
    }
    json_decref(program);
}

typedef void member_taker(const char *name, const char *content, size_t size);

/* Lists the members after that mark. Discards the zip file. */
static void list_members(text *list, zip_t *zip, const char *mark, member_taker *take) {
    zip_stat_t entry;
    for (uint64_t i = 0; zip_stat_index(zip, i, 0, &entry) == 0; i++) {
        char *content = arena_alloc(scratch, entry.size + 1, 1);
        zip_file_t *file = zip_fopen_index(zip, i, 0);
        ck_assert_int_eq(zip_fread(file, content, entry.size), entry.size);
        zip_fclose(file);
        text_format(list, "%s%s\n", mark, entry.name);
        const size_t start = list->length;
        if (strncmp(content, "PK\3\4", 4) == 0)
            list_members(list, open_zip_in_memory(ctx, content, entry.size, "member"), INNER_MARK,
                         NULL);
        else
            text_append(list, content, entry.size);
        if (take)
            take(entry.name, arena_substring(scratch, list->chars + start, list->length - start),
                 list->length - start);
    }
    zip_discard(zip);
}

static void take_program(const char *name, const char *content, size_t size) {
    (void)size;
    if (strstr(name, "models/model.json"))
        save_exported_nodes(content);
}

static void save_archive(const char *path) {
    text members = {.ctx = ctx};
    list_members(&members, zip_open(path, ZIP_RDONLY, NULL), MEMBER_MARK, take_program);
    size_t size = 0;
    const char *bytes = read_file(path, &size);
    if (size <= MOST_ARCHIVE_BYTES ||
        (strstr(path, "/torchao_") && members.length <= MOST_INPUT_BYTES)) {
        write_file(seed_name(".pt2"), bytes, size);
        write_file(seed_name(".members"), members.chars, members.length);
    }
    text_free(&members);
}

void seed_pt2(void) {
    for (const char **path = files_like(source_path("tests/pt2/data/*.pt2")); *path; path++)
        if (takes_next_source())
            save_archive(*path);
}

static void take_subclass(const char *name, const char *content, size_t size) {
    (void)name;
    if (strncmp(content, INNER_MARK, strlen(INNER_MARK)) == 0)
        write_file(seed_name(".members"), content, size);
}

void seed_subclass(void) {
    for (const char **path = files_like(source_path("tests/pt2/data/torchao_*.pt2")); *path;
         path++) {
        text members = {.ctx = ctx};
        list_members(&members, zip_open(*path, ZIP_RDONLY, NULL), MEMBER_MARK, take_subclass);
        text_free(&members);
    }
}
