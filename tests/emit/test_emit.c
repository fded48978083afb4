/* Emitted C is compiled under the sanitizers, and must give the bytes of a session. */
#include "emit/emitter.h"
#include "lower/backends/backends.h"
#include "support/models.h"
#include "support/whole_models.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEXT(...) arena_format(scratch, __VA_ARGS__)
#define STRICT "cc -std=c11 -Wall -Wextra -Werror"
#define SANITIZED STRICT " -fsanitize=address,undefined -fno-sanitize-recover=all"

/* Gives the exit status. Standard error goes to the file `errors`. */
static int shell(const char *command) {
    const int status = system(TEXT("(%s) 2>errors", command)); // NOLINT(cert-env33-c)
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void must_run(const char *command) {
    const int status = shell(command);
    ck_assert_msg(status == 0, "%s gave %d: %.3000s", command, status, read_file("errors", NULL));
}

/* Those that the header's first comment gives. */
static const char *flags_in(const char *header) {
    const char *start = strstr(read_file(header, NULL), "-O2") + strlen("-O2");
    return arena_substring(scratch, start, (size_t)(strstr(start, " -c ") - start));
}

static void emit(const fxq_graph *g, const char *path, const char *isa, const char *pair) {
    const fxq_compile_options compile = {sizeof compile, .isa = isa};
    const fxq_state_options state = {sizeof state, &pair, 1};
    fxq_emit_c(g, path,
               &(fxq_emit_options){sizeof(fxq_emit_options), &compile, pair ? &state : NULL}, NULL);
}

static void build_driver(const char *compiler) {
    assert_ok();
    must_run(TEXT("%s %s -I. model.c %s -lm -o driver", compiler, flags_in("model.h"),
                  source_path("tests/emit/driver.c")));
}

/* The calls that a session has made, as the driver reads and writes them. */
typedef struct calls {
    text inputs, outputs, sizes;
    int count;
} calls;

static calls no_calls(void) {
    return (calls){{ctx}, {ctx}, {ctx}};
}

/* State has no data. */
static void add_tensors(calls *c, text *to, const fxq_tensor *tensors, int count) {
    for (int i = 0; i < count; i++) {
        const size_t bytes = tensors[i].data ? tensor_bytes(&tensors[i]) : 0;
        if (bytes)
            text_append(to, tensors[i].data, bytes);
        text_format(&c->sizes, " %zu", bytes);
    }
}

static void add_call(calls *c, fxq_session *s, const fxq_graph *g, const fxq_tensor *inputs) {
    const fxq_tensor *outputs = fxq_run(s, inputs, fxq_graph_input_count(g));
    assert_ok();
    text_clear(&c->sizes);
    add_tensors(c, &c->inputs, inputs, fxq_graph_input_count(g));
    text_add(&c->sizes, " /");
    add_tensors(c, &c->outputs, outputs, fxq_graph_output_count(g));
    c->count++;
}

static const char *driver_command(const calls *c) {
    write_file("inputs", text_string(&c->inputs), c->inputs.length);
    return TEXT("ASAN_OPTIONS=detect_leaks=0 ./driver %d 0 %s <inputs >outputs", c->count,
                text_string(&c->sizes));
}

static void free_calls(calls *c) {
    text_free(&c->inputs);
    text_free(&c->outputs);
    text_free(&c->sizes);
}

static void check_calls(calls *c) {
    must_run(driver_command(c));
    size_t size = 0;
    const char *outputs = read_file("outputs", &size);
    ck_assert(size > 0 && size == c->outputs.length);
    ck_assert(memcmp(outputs, c->outputs.chars, size) == 0);
    free_calls(c);
}

static void check_random_calls(const fxq_graph *g) {
    fxq_session *s = open_session(g, NULL, NULL, 1);
    calls c = no_calls();
    for (int i = 0; i < 2; i++)
        add_call(&c, s, g, random_inputs(g));
    check_calls(&c);
}

static fxq_graph *quantized(fxq_graph *g, fxq_setting setting) {
    const fxq_samples samples = random_samples(g, 2);
    return setting.name ? keep(fxq_quantize(g, &samples, OPTIONS(setting, {"repair", "false"})))
                        : g;
}

/* An emulated build runs sets that the processor lacks. */
#if defined(FXQ_EMULATE_SIMD)
#define FASTEST "scalar"
#else
#define FASTEST "auto"
#endif

static const struct {
    const char *source, *isa;
    fxq_setting setting;
} spread[] = {
    {cnn, "scalar", {"method", "minmax"}},
    {cnn, "scalar"},
    {cnn, FASTEST, {"method", "minmax"}},
    {transformer, "scalar", {"dynamic", "true"}},
    {recurrent, "scalar"},
};

START_TEST(a_model_gives_the_bytes_of_a_session) {
    const fxq_graph *g = quantized(with_random_weights(spread[_i].source), spread[_i].setting);
    emit(g, "model.c", spread[_i].isa, NULL);
    build_driver(SANITIZED);
    check_random_calls(g);
}
END_TEST

/* clang-format off */
static const char small[] =
    "%x = placeholder : f32[1, 3, 9, 9]\n"
    WEIGHT("stem", "8, 3, 3, 3", "0.4") WEIGHT("deep", "8, 1, 3, 3", "0.6")
    WEIGHT("b", "8", "0.2") WEIGHT("head", "5, 8", "0.5")
    "%c1 = conv(%x, %stem, %b, stride=[2, 2], " PADDED ")\n"
    "%r1 = relu(%c1)\n"
    "%c2 = conv(%r1, %deep, %b, groups=8, " PADDED ")\n"
    "%m = avg_pool(%c2, kernel=[5, 5])\n"
    "%flat = reshape(%m, shape=[1, 8])\n"
    "%logits = linear(%flat, %head)\n"
    "%y = softmax(%logits)\n"
    "output(%y)\n";
/* clang-format on */

START_TEST(an_integer_model_needs_no_float_registers) {
    const char *target = source_path("examples/targets/integer-npu.yaml");
    fxq_target_load(ctx, target);
    const fxq_graph *g = quantized(with_random_weights(small), (fxq_setting){"target", target});
    emit(g, "model.c", NULL, NULL);
    build_driver(SANITIZED);
    check_random_calls(g);
    must_run(STRICT " -Os -mgeneral-regs-only -c model.c");
    fxq_qparams input = {sizeof input};
    ck_assert(fxq_node_qparams(fxq_graph_input(g, 0), &input));
    assert_contains(read_file("model.h", NULL), TEXT("#define MODEL_INPUT_0_SCALE %.9gf\n",
                                                     element_real(constant_of(input.scale), 0)));
    assert_contains(read_file("model.h", NULL), "#define MODEL_OUTPUT_0_TYPE int8_t");
}
END_TEST

/* State, a loop that collects, and a branch that the data chooses. */
static const char controlled[] =
    "%x = placeholder : f32[3, 4]\n%past = placeholder : f32[4]\n%flag = placeholder : bool[]\n"
    "%r = read_sizes(%flag, sizes=[taken])\n%negated = neg(%past)\n%doubled = add(%past, %past)\n"
    "%start = choose(%negated, %doubled, index=taken, shape=[4])\n"
    "%trip = loop(%start, most=3)\n%h = loop_value(%trip, shape=[4])\n"
    "%row = gather(%x, %trip)\n%next = sub(%h, %row)\n%trips = repeat(%trip, none, %next, %next)\n"
    "%all = loop_value(%trips, slot=1, shape=[3, 4])\n%last = loop_value(%trips, shape=[4])\n"
    "output(\"all\" = %all, \"last\" = %last)";

START_TEST(state_lasts_through_loops_and_branches) {
    const fxq_graph *g = parse("%s", controlled);
    emit(g, "model.c", NULL, "last=past");
    build_driver(SANITIZED);
    fxq_session *s = open_session(g, NULL, NULL, 1);
    fxq_keep_state(
        s, &(fxq_state_options){sizeof(fxq_state_options), &(const char *){"last=past"}, 1});
    calls c = no_calls();
    for (int i = 0; i < 5; i++)
        add_call(&c, s, g,
                 (fxq_tensor[]){random_inputs(g)[0], {0}, {FXQ_BOOL, .data = &(bool){i % 3}}});
    check_calls(&c);
}
END_TEST

/* Builds the emitted model, and gives a session that keeps the same state. */
static fxq_session *emitted_with_state(const fxq_graph *g) {
    emit(g, "model.c", NULL, "next=past");
    build_driver(SANITIZED);
    fxq_session *s = open_session(g, NULL, NULL, 1);
    fxq_keep_state(
        s, &(fxq_state_options){sizeof(fxq_state_options), &(const char *){"next=past"}, 1});
    return s;
}

START_TEST(state_that_is_dequantized_starts_at_its_zero_point) {
    const fxq_graph *g = parse("%%x = placeholder : f32[3]\n%%past = placeholder : u8[3]\n"
                               "%%s = get_attr : f32[] = [0.5]\n%%z = get_attr : s32[] = [100]\n"
                               "%%h = dequantize(%%past, %%s, %%z)\n%%y = add(%%h, %%x)\n"
                               "%%next = quantize(%%y, %%s, %%z, dtype=u8, qmin=0, qmax=255)\n"
                               "output(\"y\" = %%y, \"next\" = %%next)");
    fxq_session *s = emitted_with_state(g);
    calls c = no_calls();
    add_call(&c, s, g, (fxq_tensor[]){{FXQ_F32, 1, {3}, (float[]){1, 2, 3}}, {0}});
    for (int i = 0; i < 3; i++) {
        float y = 0;
        memcpy(&y, c.outputs.chars + (size_t)i * sizeof y, sizeof y);
        ck_assert_float_eq(y, (float)(i + 1));
    }
    check_calls(&c);
}
END_TEST

START_TEST(state_of_codes_starts_at_its_zero_point) {
    const fxq_graph *g =
        parse("%%x = placeholder : s16[3]\n%%past = placeholder : s16[3]\n"
              "%%s = get_attr : f32[] = [0.5]\n%%z = get_attr : s32[] = [-300]\n"
              "%%h = encoded(%%past, %%s, %%z, qmin=-32768, qmax=32767)\n%%next = sub(%%h, %%x)\n"
              "%%y = add(%%h, %%x)\noutput(\"y\" = %%y, \"next\" = %%next)");
    fxq_session *s = emitted_with_state(g);
    calls c = no_calls();
    add_call(&c, s, g, (fxq_tensor[]){{FXQ_S16, 1, {3}, (int16_t[]){1, 2, 3}}, {0}});
    ck_assert(memcmp(c.outputs.chars, (int16_t[]){-299, -298, -297}, 6) == 0);
    check_calls(&c);
}
END_TEST

/* The first branch suits only a length of 2, and is bound before the second. */
START_TEST(a_branch_that_the_sizes_do_not_suit_fails_only_when_it_is_taken) {
    const fxq_graph *g =
        parse("%%x = placeholder : f32[n]\n%%flag = placeholder : bool[]\n"
              "%%r = read_sizes(%%flag, sizes=[taken])\n%%pair = reshape(%%x, shape=[2])\n"
              "%%low = amin(%%pair, axes=[0])\n%%high = amax(%%x, axes=[0])\n"
              "%%y = choose(%%low, %%high, index=taken, shape=[1])\noutput(%%y)");
    const fxq_input_shape three = {"x", 1, {3}};
    fxq_emit_c(g, "model.c",
               &(fxq_emit_options){sizeof(fxq_emit_options), .shape_count = 1, &three}, NULL);
    build_driver(SANITIZED);
    calls c = no_calls();
    const fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 1, {3}});
    add_call(&c, open_session(g, NULL, NULL, 1), g,
             (fxq_tensor[]){x, {FXQ_BOOL, .data = &(bool){true}}});
    c.inputs.chars[c.inputs.length - 1] = false;
    ck_assert_int_eq(shell(driver_command(&c)), 1);
    c.inputs.chars[c.inputs.length - 1] = true;
    check_calls(&c);
}
END_TEST

START_TEST(bad_data_gives_a_status) {
    const fxq_graph *g =
        parse("%%x = placeholder : f32[2]\n%%i = placeholder : s32[]\n"
              "%%s = get_attr : f32[] = [0.5]\n%%z = get_attr : s32[] = [0]\n"
              "%%q = quantize(%%x, %%s, %%z)\n%%y = gather(%%q, %%i)\noutput(%%y)");
    emit(g, "model.c", NULL, NULL);
    build_driver(SANITIZED);
    const struct {
        float x[2];
        int32_t index;
    } inputs[] = {{{1, 2}, 1}, {{1, 2}, 2}, {{NAN, 2}, 1}};
    for (int status = 0; status < (int)COUNT_OF(inputs); status++) {
        write_file("inputs", &inputs[status], sizeof *inputs);
        ck_assert_int_eq(shell("ASAN_OPTIONS=detect_leaks=0 ./driver 1 0 8 4 / 1 <inputs >outputs"),
                         status);
    }
}
END_TEST

static const char products_and_sums[] =
    "%a = placeholder : f32[64]\n%b = placeholder : f32[64]\n%h = placeholder : f32[64, 1, "
    "1]\n" WEIGHT("w", "4, 1", "1")
        WEIGHT("u", "4, 1", "1") "%l = lstm(%h, %w, %u)\n%states = getitem(%l, index=0)\n%t = "
                                 "tanh(%a)\n%y = mul(%t, %b)\n"
                                 "output(%y, %states)";

/* GCC's own dialect fuses wherever the processor can. */
START_TEST(flags_that_fuse_or_reorder_change_no_bit) {
    const fxq_graph *g = with_random_weights(products_and_sums);
    emit(g, "model.c", NULL, NULL);
    build_driver("cc -O2 -march=native");
    check_random_calls(g);
    ck_assert_int_ne(shell("cc -ffast-math -fsyntax-only model.c"), 0);
    assert_contains(read_file("errors", NULL), "would change the results");
}
END_TEST

/* The names of the files are also those of functions in the kernels. */
START_TEST(two_models_link_and_have_no_variables_or_imports) {
    emit(parse("%%x = placeholder : f32[2, 3]\n%%y = transpose(%%x, perm=[1, 0])\noutput(%%y)"),
         "both/copy.c", NULL, NULL);
    emit(parse("%%x = placeholder : f32[2, 3]\n%%y = neg(%%x)\noutput(%%y)"), "both/pool.c", NULL,
         NULL);
    assert_ok();
    must_run(STRICT
             " -O1 -fno-pic -fno-stack-protector -c both/*.c && cc -r -nostdlib *.o -o joined");
    must_run("nm joined | awk '$(NF - 1) !~ /^[trn]$/ && $NF !~ /^mem(cpy|move|set)$/ "
             "{ print $(NF - 1), $NF }' >symbols");
    ck_assert_str_eq(read_file("symbols", NULL), "T copy_run\nT pool_run\n");
    ck_assert(strstr(read_file("both/copy.c", NULL), "run_copy"));
    ck_assert(!strstr(read_file("both/pool.c", NULL), "run_copy"));
    ck_assert(
        !strstr(read_file("both/pool.c", NULL), "static __attribute__((noinline)) unsigned exp"));
}
END_TEST

START_TEST(names_from_the_model_stay_text) {
    const char *name = "*/ #error \"a\"\n/* ?\?/\n\\ %s\r\xff";
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_node *x = fxq_add_input(g, name, &(fxq_tensor){FXQ_F32, 1, {2}});
    fxq_graph_set_origin(g, name, name);
    fxq_add_output(g, name, CALL(g, op_find(ctx, "neg"), NULL, x));
    emit(g, "my model-2.c", NULL, NULL);
    assert_ok();
    const char *program = "#include \"my model-2.h\"\n#include <stdio.h>\n"
                          "int main(void) { return fputs(MY_MODEL_2_INPUT_0_NAME, stdout) < 0 ||\n"
                          "                        my_model_2_run(NULL, NULL, NULL) != 3; }\n";
    write_file("main.c", program, strlen(program));
    must_run(STRICT " *.c -lm -o main && ./main >name");
    ck_assert_str_eq(read_file("name", NULL), name);
}
END_TEST

static const struct {
    const char *source, *path, *pair, *message;
} refusals[] = {
    {"%x = placeholder : f32[n, 3]\n%y = placeholder : f32[m]\noutput(%x, %y)", "m.c", NULL,
     "[unsupported] input 'x' has the shape ?x3; input 'y' has the shape ?. Fix each"},
    {"%x = placeholder : s64[1]\n%first = read_sizes(%x, sizes=[a])\n%i = iota(count=a)\n"
     "%second = read_sizes(%x, sizes=[b])\n%k = iota(count=b)\noutput(%i, %k)",
     "m.c", NULL, "[unsupported] node 'first' (read_sizes) takes a size from data; node 'second'"},
    {"%x = placeholder : f32[4]\n%f = placeholder : bool[]\n%r = read_sizes(%f, sizes=[n])\n"
     "%y = slice(%x, count=n)\noutput(\"y\" = %y)",
     "m.c", NULL, "[unsupported] the shape of output 'y' depends on a branch"},
    {"%x = placeholder : f32[2]\noutput(%x)", "m.c", "a=b", "no output and input of such names"},
    {"%x = placeholder : f32[2]\noutput(%x)", "2d.c", NULL, "must start with a letter"},
    {"%x = placeholder : f32[2]\noutput(%x)", "m.h", NULL, "expected a name like DIR/NAME.c"},
    {"%x = placeholder : f32[2]\noutput(%x)", "no/such/m.c", NULL, "[io] no/such/m.h"},
};

START_TEST(a_refusal_names_its_cause_and_leaves_no_file) {
    emit(parse("%s", refusals[_i].source), refusals[_i].path, NULL, refusals[_i].pair);
    assert_error(refusals[_i].message);
    must_run("! ls *.[ch]");
}
END_TEST

static bool is_carried(const fxq_op *op) {
    return !op->eval || step_entry(op, NULL) || strcmp(op->name, "expression") == 0;
}

/* With every entry called and no mark left out, the text must still be C. */
START_TEST(every_kernel_and_op_is_carried_whole) {
    for (const fxq_op *const *op = all_ops; *op; op++)
        ck_assert_msg(is_carried(*op), "%s", (*op)->name);
    for (const registered_backend *b = backend_find(ctx, NULL); b; b = b->fallback)
        for (size_t i = 0; i < b->converters.count; i++)
            ck_assert(step_entry(NULL, b->converters.at[i]->def.kernel));
    emitter e = {ctx, {.ctx = ctx}, .isa = find_entry("isa ", fxq_isa_name(_i))};
    e.uses = ARENA_NEW(&e.arena, code_uses *, carried.entry_count);
    for (uint32_t i = 0; i < carried.entry_count; i++)
        if (strncmp(carried_string(carried.entries[i].key), "isa ", strlen("isa ")) != 0)
            call_entry(&e, &carried.entries[i]);
    output_file file;
    ck_assert_msg(select_code(&e), "%s", fxq_error_message(ctx));
    output_open(ctx, "all.c", &file);
    write_preamble(&e, &file);
    write_code(&e, &file);
    output_close(&file);
    must_run(TEXT(STRICT " -std=%s11 -fsyntax-only %s all.c", _i ? "gnu" : "c",
                  carried_string(e.isa->detail)));
    arena_free(&e.arena);
}
END_TEST

void add_tests(TCase *tests) {
    int sets = 0;
    while (fxq_isa_name(sets))
        sets++;
    /* Each whole model and each instruction set takes seconds to compile. */
    const bool is_long = setting("FXQ_SWEEP", NULL);
    tcase_add_loop_test(tests, a_model_gives_the_bytes_of_a_session, 0,
                        is_long ? COUNT_OF(spread) : 1);
    tcase_add_test(tests, an_integer_model_needs_no_float_registers);
    tcase_add_test(tests, state_lasts_through_loops_and_branches);
    tcase_add_test(tests, state_that_is_dequantized_starts_at_its_zero_point);
    tcase_add_test(tests, state_of_codes_starts_at_its_zero_point);
    tcase_add_test(tests, a_branch_that_the_sizes_do_not_suit_fails_only_when_it_is_taken);
    tcase_add_test(tests, bad_data_gives_a_status);
    tcase_add_test(tests, flags_that_fuse_or_reorder_change_no_bit);
    tcase_add_test(tests, two_models_link_and_have_no_variables_or_imports);
    tcase_add_test(tests, names_from_the_model_stay_text);
    tcase_add_loop_test(tests, a_refusal_names_its_cause_and_leaves_no_file, 0, COUNT_OF(refusals));
    tcase_add_loop_test(tests, every_kernel_and_op_is_carried_whole, is_long ? 0 : sets - 1, sets);
}
