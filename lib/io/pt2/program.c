/* From an exported program to a graph: its signature, around its nodes. */
#include "io/pt2/reader.h"

#include <fxq/pass.h>

static const json_t *sizes_of_input(const frame *f, const char *name) {
    return member(member(member(f->graph, "tensor_values"), or_empty(name)), "sizes");
}

static const char *user_input_name(const json_t *spec) {
    return name_of(member(member(spec, "user_input"), "arg"));
}

/* A size such as 2*s0 + 1, where no input has s0 itself, becomes a free dimension that gives s0. */
static void add_user_input(reader *r, frame *f, const char *name) {
    const aten_type *recorded = recorded_type(r, f, name);
    aten_type *type = recorded ? arena_copy(r->arena, recorded, sizeof *recorded) : NULL;
    if (type && type->is_complex)
        error_set(r->ctx, FXQ_ERROR_UNSUPPORTED,
                  "an input cannot be complex; take its parts along a last axis, and call "
                  "torch.view_as_complex()");
    if (!type || failed(r->ctx))
        return;
    for (int axis = 0; axis < type->tensor.rank; axis++) {
        const json_t *size = json_array_get(sizes_of_input(f, name), (size_t)axis);
        if (!read_size(r, size, &type->tensor.shape[axis])) {
            type->tensor.shape[axis] = fxq_dim_symbol(r->graph, NULL);
            solve_size(r, size, &type->tensor.shape[axis]);
        }
    }
    fxq_tensor outside = type->tensor;
    outside.dtype = type->is_half ? FXQ_F16 : outside.dtype;
    fxq_node *node = emit_cast(r, fxq_add_input(r->graph, name, &outside), type->tensor.dtype);
    /* torch.compile passes tensors' free sizes as integers too. */
    aten_value value = {.kind = ATEN_INT};
    if (!read_size(r, member(member(f->graph, "sym_int_values"), name), &value.integer))
        value = (aten_value){.kind = ATEN_TENSOR, .tensor = aten_wrap(&r->aten, node, type, NULL)};
    define_result(r, f, name, value);
}

/* Guards count the constant inputs too. */
static void note_argument(reader *r, const char *name) {
    r->inputs_read = r->arguments.count < 64 ? (uint64_t)1 << r->arguments.count : 0;
    (void)VEC_PUSH(r->arena, &r->arguments, name);
}

static void add_input(reader *r, frame *f, const json_t *spec) {
    const char *tag = tag_of(spec);
    const json_t *detail = member(spec, tag);
    const char *path = string_member(detail, or_empty(arena_format(r->arena, "%s_name", tag)));
    if (user_input_name(spec)) {
        note_argument(r, user_input_name(spec));
        add_user_input(r, f, user_input_name(spec));
        error_prefix(r->ctx, "input '%s'", user_input_name(spec));
    } else if (strcmp(tag, "constant_input") == 0) {
        note_argument(r, string_member(detail, "name"));
        define(r, f, string_member(detail, "name"), read_value(r, f, member(detail, "value")));
    } else if (*path && strcmp(tag, "custom_obj") != 0) {
        map_entry *entry =
            map_insert(&r->placeholders, r->arena, string_member(member(detail, "arg"), "name"));
        if (entry)
            entry->pointer = (void *)path;
    } else {
        error_set(r->ctx, FXQ_ERROR_UNSUPPORTED, "an input of the kind '%s' is not supported", tag);
    }
}

static void add_inputs(reader *r, frame *f, const json_t *specs) {
    for (size_t i = 0; i < json_array_size(specs); i++) {
        const json_t *shape = sizes_of_input(f, user_input_name(json_array_get(specs, i)));
        for (size_t axis = 0; axis < json_array_size(shape); axis++)
            solve_size(r, json_array_get(shape, axis), NULL);
    }
    for (size_t i = 0; i < json_array_size(specs) && !failed(r->ctx); i++)
        add_input(r, f, json_array_get(specs, i));
}

static void add_user_output(reader *r, frame *f, const json_t *argument, map *taken) {
    aten_value value = read_value(r, f, argument);
    const aten_type *type = recorded_type(r, f, name_of(argument));
    if (value.kind == ATEN_NONE || !type)
        return;
    fxq_dtype dtype = type->is_half              ? FXQ_F16
                      : value.kind == ATEN_FLOAT ? FXQ_F64
                      : value.kind == ATEN_BOOL  ? FXQ_BOOL
                                                 : type->tensor.dtype;
    const char *name = name_of(argument) ? name_of(argument) : "output";
    while (name && map_find(taken, name))
        name = arena_format(r->arena, "%s_%d", name, fxq_graph_output_count(r->graph));
    if (!name || !map_insert(taken, r->arena, name))
        return;
    fxq_add_output(r->graph, name,
                   type->is_complex ? aten_pairs(&r->aten, &value, dtype)
                                    : aten_node(&r->aten, &value, dtype));
    fxq_graph_set_squeezed_axes(r->graph, fxq_graph_output_count(r->graph) - 1,
                                value.squeezed_axes);
}

/* A write to an input stays inside the graph, as it does before decomposition. */
static void add_outputs(reader *r, frame *f, const json_t *specs) {
    map taken = {0};
    fxq_graph_set_origin(r->graph, r->origin = "", r->scope = "");
    for (size_t i = 0; i < json_array_size(specs) && !failed(r->ctx); i++) {
        const char *tag = tag_of(json_array_get(specs, i));
        const json_t *detail = member(json_array_get(specs, i), tag);
        if (strcmp(tag, "user_output") == 0)
            add_user_output(r, f, member(detail, "arg"), &taken);
        else if (strcmp(tag, "buffer_mutation") == 0 || strcmp(tag, "parameter_mutation") == 0)
            aten_refuse_state(
                &r->aten, string_member(detail, *tag == 'b' ? "buffer_name" : "parameter_name"));
        else if (strcmp(tag, "user_input_mutation") != 0)
            error_set(r->ctx, FXQ_ERROR_UNSUPPORTED, "an output of the kind '%s' is not supported",
                      tag);
    }
    if (taken.count == 0)
        error_set(r->ctx, FXQ_ERROR_FORMAT, "the model has no outputs");
}

fxq_graph *pt2_import(fxq_context *ctx, const input_file *file) {
    reader r = {ctx, fxq_graph_new(ctx), &r.aten.arena, .origin = "", .scope = ""};
    r.aten = (aten){ctx, r.graph, {.ctx = ctx}};
    if (r.graph && archive_open(&r, file)) {
        const json_t *module = member(r.archive.program, "graph_module");
        frame top = {member(module, "graph")};
        check_operators(&r, top.graph);
        add_inputs(&r, &top, member(member(module, "signature"), "input_specs"));
        r.argument_names =
            member(member(json_array_get(member(module, "module_call_graph"), 0), "signature"),
                   "forward_arg_names");
        check_user_inputs(&r, &top);
        import_nodes(&r, &top);
        add_outputs(&r, &top, member(member(module, "signature"), "output_specs"));
        fxq_run_passes(r.graph, "dce", NULL);
        aten_finish(&r.aten);
    }
    archive_close(&r);
    arena_free(r.arena);
    if (!failed(ctx))
        return r.graph;
    fxq_graph_free(r.graph);
    return NULL;
}
