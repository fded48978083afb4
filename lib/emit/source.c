/* NAME.c: the kernels, the tables of steps, the functions of NAME.h, and last the constants. */
#include "emit/emitter.h"

static const char preamble[] =
    "#include <stdbool.h>\n"
    "#include <stddef.h>\n"
    "#include <stdint.h>\n"
    "\n"
    "/* Results are defined to the bit, so the compiler may not fuse a multiply and an add. */\n"
    "#if defined(__clang__)\n"
    "#pragma STDC FP_CONTRACT OFF\n"
    "#pragma clang diagnostic ignored \"-Weverything\"\n"
    "#elif defined(__GNUC__)\n"
    "#pragma GCC optimize(\"fp-contract=off\", \"no-strict-aliasing\")\n"
    "#pragma GCC diagnostic ignored \"-Wmissing-field-initializers\"\n"
    "#pragma GCC diagnostic ignored \"-Woverlength-strings\"\n"
    "#pragma GCC diagnostic ignored \"-Wpedantic\"\n"
    "#pragma GCC diagnostic ignored \"-Wpsabi\"\n"
    "#pragma GCC diagnostic ignored \"-Wshadow\"\n"
    "#pragma GCC diagnostic ignored \"-Wunused-const-variable\"\n"
    "#pragma GCC diagnostic ignored \"-Wunused-function\"\n"
    "#pragma GCC diagnostic ignored \"-Wunused-variable\"\n"
    "#else\n"
    "#error \"this file needs the C extensions of GCC or Clang\"\n"
    "#endif\n"
    "\n"
    "/* The steps' structs are stored as their bytes. */\n"
    "_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(int) == 4 &&\n"
    "                   sizeof(struct { char a; int64_t b; }) == 16,\n"
    "               \"the machine must be little-endian, and align int64_t to 8 bytes\");\n";

static const char float_preamble[] =
    "#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || \\\n"
    "    defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__)\n"
    "#error \"-ffast-math, and each of its parts, would change the results\"\n"
    "#elif __FLT_EVAL_METHOD__ == 1 || __FLT_EVAL_METHOD__ == 2\n"
    "#error \"floats must be computed in their own precision\"\n"
    "#endif\n";

/* lib/meson.build says why the library's own build has these. */
static const char vector_preamble[] = "#if !defined(__clang__)\n"
                                      "#pragma GCC optimize(\"no-tree-ter\")\n"
                                      "#if defined(__aarch64__)\n"
                                      "#pragma GCC optimize(\"no-schedule-insns\")\n"
                                      "#endif\n"
                                      "#endif\n";

static void add_tables(const emitter *e, text *out) {
    text_format(out, "\n/* The model. */\n\n");
    text_format(out, "static _Alignas(64) const unsigned char emitted_constants[%lld];\n\n",
                (long long)e->constant_bytes + 1);
    text_add(out, text_string(&e->declarations));
    text_format(out, "static const emitted_step emitted_steps[] = {\n%s};\n\n",
                e->step_count ? text_string(&e->steps) : "    {0},\n");
    text_format(out, "static const emitted_place emitted_places[] = {\n%s};\n\n",
                e->step_count ? text_string(&e->places) : "    {0},\n");
}

static void add_reset(const emitter *e, text *out) {
    const fxq_graph *g = e->session->program->graph;
    text_format(out,
                "void %s_reset(void *arena);\n"
                "void %s_reset(void *arena) {\n    __builtin_memset(arena, 0, %lld);\n",
                e->name, e->name, (long long)e->state_bytes);
    for (size_t i = 0; i < g->inputs.count; i++) {
        const int64_t zero = e->sources[i] >= 0 ? e->session->program->input_zeros[i] : 0;
        const int bits = 8 * (int)dtypes[e->inputs[i].dtype].size;
        if (zero)
            text_format(out,
                        "    for (long i = 0; i < %lld; i++)\n"
                        "        ((uint%d_t *)((char *)arena + %lld))[i] = (uint%d_t)%lld;\n",
                        (long long)tensor_count(&e->inputs[i]), bits,
                        (long long)e->state_offsets[i], bits, (long long)zero);
    }
    text_add(out, "}\n\n");
}

static void add_functions(const emitter *e, text *out) {
    const char *parameters = "void *arena, const void *const *inputs, void *const *outputs";
    text_format(out, "int %s_run(%s);\n", e->name, parameters);
    text_format(out, "int %s_run(%s) {\n", e->name, parameters);
    text_format(out, "    const void *arguments[%lld] = {0};\n",
                (long long)max64(e->most_arguments, MAX_PARAMS));
    text_format(out,
                "    unsigned char *const memory = arena;\n"
                "    const emitted_frame frame = {emitted_steps, emitted_places, %s,\n"
                "                                 emitted_constants, memory, inputs, arguments};\n"
                "    int status = 0;\n"
                "    (void)frame, (void)status, (void)outputs;\n"
                "    if (!memory || (uintptr_t)memory %% 64 != 0)\n"
                "        return EMITTED_BAD_ARENA;\n",
                carried_string(e->isa->addresses));
    if (e->has_declaration[carried.floats])
        text_add(out, "    if (!emitted_rounds_exactly())\n        return EMITTED_BAD_ROUNDING;\n");
    text_format(out, "%s}\n\n", text_string(&e->body));
    if (e->has_state)
        add_reset(e, out);
    text_format(out, "static _Alignas(64) const unsigned char emitted_constants[%lld] =\n",
                (long long)e->constant_bytes + 1);
}

void write_preamble(const emitter *e, output_file *file) {
    write_string(file, preamble);
    write_string(file, e->has_declaration[carried.floats] ? float_preamble : "");
    write_string(file, *carried_string(e->isa->detail) ? vector_preamble : "");
}

void write_source(emitter *e, output_file *file) {
    text out = {.ctx = e->ctx};
    text_format(
        &out,
        "/* Written by fxq %s, from a model and from fxq's own kernels. The header beside this\n"
        " * file says how to compile and call it. */\n",
        fxq_version());
    write_string(file, text_string(&out));
    write_preamble(e, file);
    write_code(e, file);
    text_clear(&out);
    add_tables(e, &out);
    add_functions(e, &out);
    write_string(file, text_string(&out));
    text_free(&out);
    write_bytes(e->ctx, file, e->constants.at, e->constants.count);
    write_string(file, ";\n");
}
