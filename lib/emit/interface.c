/* NAME.h: the functions, and a macro for each fact about the arena, the inputs and the outputs. */
#include "emit/emitter.h"

#include <math.h>

/* The 16-bit floats are given as their bits. */
static const char *const c_types[DTYPE_COUNT] = {
    [FXQ_F32] = "float",    [FXQ_F64] = "double",   [FXQ_F16] = "uint16_t", [FXQ_BF16] = "uint16_t",
    [FXQ_U8] = "uint8_t",   [FXQ_U16] = "uint16_t", [FXQ_U32] = "uint32_t", [FXQ_U64] = "uint64_t",
    [FXQ_S8] = "int8_t",    [FXQ_S16] = "int16_t",  [FXQ_S32] = "int32_t",  [FXQ_S64] = "int64_t",
    [FXQ_BOOL] = "uint8_t",
};

typedef struct port {
    const char *kind; /* "INPUT" or "OUTPUT" */
    int index;
    const char *name;
    const fxq_tensor *type;
    const fxq_node *node;
} port;

static text *begin_macro(const emitter *e, text *out, const port *p, const char *fact) {
    text_format(out, "#define %s_%s_%d_%s ", e->capitals, p->kind, p->index, fact);
    return out;
}

/* Values that are not codes stand for themselves. */
static void add_scale(const emitter *e, text *out, const port *p) {
    fxq_qparams q = {sizeof q};
    const bool has_codes = !dtypes[p->type->dtype].is_float && fxq_node_qparams(p->node, &q);
    const fxq_tensor *scale = has_codes ? constant_of(q.scale) : NULL;
    const fxq_tensor *zero_point = has_codes ? constant_of(q.zero_point) : NULL;
    if (has_codes &&
        (!scale || !zero_point || !is_scalar(scale) || !isfinite(element_real(scale, 0))))
        return;
    text_add_real(begin_macro(e, out, p, "SCALE"), has_codes ? element_real(scale, 0) : 1, true);
    text_add(out, "f\n");
    text_format(begin_macro(e, out, p, "ZERO_POINT"), "(%lld)\n",
                has_codes ? (long long)element_integer(zero_point, 0) : 0);
}

static void add_port(const emitter *e, text *out, const port *p) {
    text_add(out, "\n");
    add_c_string(begin_macro(e, out, p, "NAME"), p->name);
    text_add(out, "\n");
    text_format(begin_macro(e, out, p, "TYPE"), "%s /* %s */\n", c_types[p->type->dtype],
                dtype_names[p->type->dtype]);
    text_format(begin_macro(e, out, p, "RANK"), "%d\n", p->type->rank);
    text_add(begin_macro(e, out, p, "SHAPE"), p->type->rank ? "{" : "{1");
    for (int axis = 0; axis < p->type->rank; axis++)
        text_format(out, "%s%lld", axis ? ", " : "", (long long)p->type->shape[axis]);
    text_add(out, "}\n");
    text_format(begin_macro(e, out, p, "COUNT"), "%lld\n", (long long)tensor_count(p->type));
    text_format(begin_macro(e, out, p, "BYTES"), "%zu\n", tensor_bytes(p->type));
    add_scale(e, out, p);
}

static void add_ports(const emitter *e, text *out) {
    const fxq_graph *g = e->model;
    text_format(out, "#define %s_INPUT_COUNT %zu\n", e->capitals, g->inputs.count);
    text_format(out, "#define %s_OUTPUT_COUNT %d\n", e->capitals, g->output->arg_count);
    for (size_t i = 0; i < g->inputs.count; i++) {
        const port p = {"INPUT", (int)i, g->inputs.at[i]->target, &e->inputs[i], g->inputs.at[i]};
        add_port(e, out, &p);
        if (e->sources[i] >= 0)
            text_format(begin_macro(e, out, &p, "STATE_OFFSET"), "%lld /* from output %d */\n",
                        (long long)e->state_offsets[i], e->sources[i]);
    }
    for (int i = 0; i < g->output->arg_count; i++) {
        const fxq_tensor type = squeezed_output(g, i, e->outputs[i]);
        add_port(e, out, &(port){"OUTPUT", i, g->output_names.at[i], &type, arg(g->output, i)});
    }
}

static void add_functions(const emitter *e, text *out) {
    text_add(out, "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
    text_format(
        out,
        "/* Inputs and outputs are dense, in the model's order, and outside the arena, which has\n"
        " * %s_ARENA_BYTES and is aligned to 64 bytes. Returns 0 on success, or else:\n"
        " *   1  the model refuses the data, as it does an index that is out of range\n"
        " *   2  NaN would have to be quantized\n"
        " *   3  the arena is not aligned\n"
        " *   4  floats do not round as they must: compile with -ffp-contract=off, and run in the\n"
        " *      default rounding mode */\n"
        "int %s_run(void *arena, const void *const *inputs, void *const *outputs);\n",
        e->capitals, e->name);
    if (e->has_state)
        text_format(
            out,
            "\n/* Sets the state to zeros. Call it before the first run. The state is the arena's\n"
            " * first %s_STATE_BYTES, and its places in `inputs` and `outputs` are ignored. */\n"
            "void %s_reset(void *arena);\n",
            e->capitals, e->name);
    text_add(out, "\n#ifdef __cplusplus\n}\n#endif\n#endif\n");
}

void write_interface(emitter *e, output_file *file) {
    const char *flags = carried_string(e->isa->detail);
    text out = {.ctx = e->ctx};
    text_format(&out,
                "/* Written by fxq %s, with the kernels for %s. Compile with GCC or Clang:\n *\n"
                " *     cc -std=c11 -O2%s%s -c *.c\n */\n",
                fxq_version(), *flags ? fxq_program_isa(e->session->program) : "any processor",
                *flags ? " " : "", flags);
    text_format(&out, "#ifndef %s_EMITTED_H\n#define %s_EMITTED_H\n\n#include <stdint.h>\n\n",
                e->capitals, e->capitals);
    text_format(&out, "#define %s_ARENA_BYTES %lld\n", e->capitals, (long long)e->arena_bytes);
    if (e->has_state)
        text_format(&out, "#define %s_STATE_BYTES %lld\n", e->capitals, (long long)e->state_bytes);
    add_ports(e, &out);
    add_functions(e, &out);
    write_string(file, text_string(&out));
    text_free(&out);
}
