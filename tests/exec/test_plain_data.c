/* What kernels pack and bind is plain data: its bytes serve another program, at another address. */
#include "exec/session.h"
#include "lower/places.h"
#include "support/models.h"

#include <dlfcn.h>

#define PARAMETERS                                                  \
    "%s = get_attr : f32[] = [0.02]\n%z = get_attr : s32[] = [9]\n" \
    "%ws = get_attr : f32[] = [0.001]\n%wz = get_attr : s32[] = [0]\n"
#define PADDED "pad_before=[1, 1], pad_after=[1, 1]"

/* Together they reach every kernel, and every product of each instruction set. */
static const struct {
    const char *source, *kernel;
} examples[] = {
    {"%x = placeholder : u8[1, 32, 26, 27]\n%w = get_attr : s8[40, 32, 3, 3] = range(-60, 60)\n"
     "%v = get_attr : s8[40, 32, 3, 3] = range(-128, 127)\n" PARAMETERS
     "%a = qconv(%x, %s, %z, %w, %ws, %wz, none, %s, %z, " PADDED ")\n"
     "%b = qconv(%x, %s, %z, %v, %ws, %wz, none, %s, %z, %a, %s, %z, " PADDED ")\n"
     "%c = qconv(%x, %s, %z, %w, %ws, %z, " PADDED ")\noutput(%b, %c)",
     "gemm-int8"},
    {"%x = placeholder : u8[2, 24, 9, 9]\n%w = get_attr : s8[24, 1, 3, 3] = range(-60, 60)\n"
     "%v = get_attr : s8[24, 1, 5, 5] = range(-128, 127)\n" PARAMETERS
     "%a = qconv(%x, %s, %z, %w, %ws, %wz, none, %s, %z, groups=24)\n"
     "%b = qconv(%a, %s, %z, %v, %ws, %wz, none, %s, %z, groups=24)\n"
     "%c = qadd(%b, %s, %z, %b, %s, %z, %s, %z)\n%t = get_attr : u8[256] = range(0, 255)\n"
     "%d = lookup(%c, %t)\n%e = qavg_pool(%d, %s, %z, %s, %z, kernel=[2, 2])\n"
     "%f = dequantize(%e, %s, %z)\noutput(%f)",
     "pool"},
    {"%x = placeholder : f32[5, 30]\n%w = get_attr : s8[70, 30] = range(-60, 60)\n" PARAMETERS
     "%d = quantize_dynamic(%x, axis=1)\n%q = getitem(%d, index=0)\n%qs = getitem(%d, index=1)\n"
     "%qz = getitem(%d, index=2)\n%y = qlinear(%q, %qs, %qz, %w, %ws, %wz)\n"
     "%c = quantize(%y, %s, %z)\noutput(%y, %c)",
     "quantize-dynamic"},
    {"%x = placeholder : f32[1, 32, 14, 14]\n%w = get_attr : f32[32, 32, 3, 3] = range(-1, 1)\n"
     "%v = get_attr : f32[32, 1, 3, 3] = range(-1, 1)\n%u = get_attr : f32[7, 32, 1, 1] = "
     "range(-1, 1)\n%a = conv(%x, %w, " PADDED ")\n%b = conv(%a, %v, groups=32)\n"
     "%c = conv(%b, %u)\n%d = tanh(%c)\noutput(%d)",
     "gemm-float"},
    {"%x = placeholder : f32[1, 32, 14, 14]\n%w = placeholder : f32[32, 32, 3, 3]\n"
     "%v = placeholder : f32[32, 1, 3, 3]\n%u = placeholder : f32[70, 12]\n"
     "%b = placeholder : f32[32]\n%a = conv(%x, %w, %b, " PADDED ")\n%r = add(%a, %x)\n"
     "%c = conv(%r, %v, %b, groups=32)\n%y = linear(%c, %u)\noutput(%y)",
     "gemm-computed"},
    {"%x = placeholder : f32[2, 6, 5, 4]\n%w = get_attr : f32[6, 70, 3, 2] = range(-1, 1)\n"
     "%y = conv_transpose(%x, %w, stride=[2, 2])\noutput(%y)",
     "transposed-float"},
    {"%x = placeholder : f32[7, 40]\n%c = get_attr : u8[2, 5, 64] = range(0, 255)\n"
     "%s = get_attr : f16[2, 2, 16] = range(0, 1)\n%q = round_blocks(%x)\n"
     "%w = dequantize_blocks(%c, %s, rows=20, columns=40)\n%a = linear(%q, %w)\n"
     "%b = linear(%x, %w)\noutput(%a, %b)",
     "blocks-int8"},
    {"%q = placeholder : f32[2, 3, 9, 8]\n%m = placeholder : f32[9, 9]\n"
     "%s = get_attr : f32[] = [0.7]\n%a = attention(%q, %q, %q, %s, %m)\n%n = layer_norm(%a)\n"
     "%p = matmul(%m, %n)\n%f = softmax(%p)\n%h = slice(%f, axis=3, start=1, count=4, step=1)\n"
     "%j = concat(%h, %q, axis=3)\noutput(%j)",
     "attention-float"},
    {"%q = placeholder : f32[1, 2, 20, 8]\n%s = get_attr : f32[] = [0.7]\n"
     "%a = attention(%q, %q, %q, %s, int8=true)\noutput(%a)",
     "attention-int8"},
    {"%x = placeholder : f32[2, 3, 8]\n%t = placeholder : f32[3, 6]\n"
     "%y = rotary(%x, %t, %t)\noutput(%y)",
     "rotary"},
    {"%x = placeholder : f32[6, 2, 19]\n%w = get_attr : f32[20, 19] = range(-1, 1)\n"
     "%r = get_attr : f32[20, 5] = range(-1, 1)\n%all = lstm(%x, %w, %r)\n"
     "%y = getitem(%all, index=0)\n%t = placeholder : s8[3, 21]\n%s = placeholder : f32[3, 1]\n"
     "%z = placeholder : s32[3, 1]\n%e = dequantize(%t, %s, %z, dtype=s8, qmin=-128, qmax=127)\n"
     "output(%y, %e)",
     "recurrent"},
    {"%x = placeholder : f32[6, 2, 15]\n%r = get_attr : s8[15, 5] = range(-100, 100)\n"
     "%s = get_attr : f32[] = [0.01]\n%z = get_attr : s32[] = [0]\n%all = qgru(%x, %r, %s, %z)\n"
     "%y = getitem(%all, index=0)\noutput(%y)",
     "recurrent-int8"},
    {"%x = placeholder : f32[2, 6, 5, 30]\n%p = avg_pool(%x, kernel=[2, 3])\n"
     "%n = group_norm(%p, groups=3)\n%l = log_softmax(%n, axis=1)\n%c = cumsum(%l, axis=2)\n"
     "%m = mean(%c, axes=[1, 3])\n%a = argmax(%c, axis=1)\n%t = topk(%c, count=20)\n"
     "%v = getitem(%t, index=0)\n%w = argmax_pool(%x, kernel=[2, 2])\noutput(%m, %a, %v, %w)",
     "reduce"},
    {"%x = placeholder : f32[2, 3, 20, 30]\n%i = placeholder : s64[2, 3, 4, 30]\n"
     "%p = pad(%x, axis=3, before=2, mode=reflect)\n%t = transpose(%p, perm=[0, 2, 3, 1])\n"
     "%g = gather_elements(%x, %i, axis=2)\n%s = scatter_elements(%x, %i, %g, axis=2, reduce=add)\n"
     "%n = resize_nearest(%s, axes=[2, 3], sizes=[40, 60])\n"
     "%r = resize(%n, axes=[2, 3], sizes=[9, 2])\n%y = grid_sample(%x, %r)\noutput(%t, %y)",
     "resize"},
    {"%x = placeholder : s8[2, 6, 5, 9]\n%w = get_attr : s8[6, 6, 3, 3] = range(-128, 127)\n"
     "%b = get_attr : s32[6] = range(0, 9999999)\n%s = get_attr : s8[6] = range(-9, -3)\n"
     "%t = get_attr : s32[256] = range(0, 99999999)\n%c = int_conv(%x, %w, %b, %b, %s, " PADDED
     ")\n"
     "%a = int_add(%c, %x)\n%p = int_avg_pool(%a, kernel=[2, 2])\n%y = int_softmax(%p, %t, "
     "shift=8)\n"
     "output(%y)",
     "integer-layer"},
};

/* A pointer to a function or to a static table would survive a move, so this breaks it. It is not
 * simply refused, because a struct's padding may hold the top of an address left on the stack.
 * With 32 bits, ordinary numbers look like addresses, so nothing is broken. */
static void break_static_addresses(char *data, size_t bytes) {
    for (size_t at = 0; at + sizeof(uint64_t) <= bytes; at += sizeof(uint64_t)) {
        union {
            uint64_t bits;
            void *address;
        } word;
        Dl_info image;
        memcpy(&word, data + at, sizeof word);
        if (sizeof word.address == sizeof word.bits && word.bits >> 40 &&
            dladdr(word.address, &image))
            word.bits &= (1ULL << 40) - 1;
        memcpy(data + at, &word, sizeof word);
    }
}

static void spoil(const void *data, size_t bytes) {
    memset((void *)data, 0xA5, bytes);
}

/* Returns an aligned copy, and spoils the original. */
static void *move_away(const void *data, size_t bytes) {
    void *copy = memcpy(arena_alloc(scratch, 1, bytes + MEMORY_ALIGNMENT), data, bytes);
    break_static_addresses(copy, bytes);
    spoil(data, bytes);
    return copy;
}

/* Gives a bound session the packed weights and bound structs of a twin, and spoils its own. */
static void transplant(fxq_session *to, const fxq_session *from) {
    for (size_t i = 0; i < to->program->steps.count; i++) {
        step *s = &to->program->steps.at[i];
        if (!to->calls[i].kernel)
            continue;
        size_t bound_bytes = kernel_bound_bytes(s->kernel, s->node->arg_count);
        spoil(to->calls[i].bound, bound_bytes);
        to->calls[i].bound = move_away(from->calls[i].bound, bound_bytes);
        if (!s->kernel->pack)
            continue;
        packed_weights twin = from->program->steps.at[i].packed;
        ck_assert(twin.bytes > 0 && twin.bytes == s->packed.bytes);
        spoil(s->packed.data, twin.bytes);
        s->packed.data = move_away(twin.data, twin.bytes);
    }
}

static bool runs_kernel(const fxq_session *s, const char *name) {
    for (size_t i = 0; i < s->program->steps.count; i++)
        if (s->calls[i].kernel && strcmp(s->calls[i].kernel->name, name) == 0)
            return true;
    return false;
}

START_TEST(packed_and_bound_data_outlive_their_program) {
    fxq_graph *g = with_random_weights(examples[_i].source);
    const fxq_tensor *inputs = random_inputs(g);
    int count = fxq_graph_input_count(g);
    place p;
    EACH_PLACE(p) {
        const fxq_tensor *expected = run_on(g, inputs, p.backend, p.isa, p.threads);
        fxq_session *heir = open_session(g, p.backend, p.isa, p.threads);
        fxq_program *program =
            fxq_compile(g, &(fxq_compile_options){sizeof(fxq_compile_options), .backend = p.backend,
                                                  .isa = p.isa});
        fxq_session *twin = fxq_session_new(
            ctx, program,
            &(fxq_session_options){sizeof(fxq_session_options), .threads = p.threads});
        const fxq_tensor *earlier = fxq_run(heir, inputs, count);
        fxq_run(twin, inputs, count);
        assert_ok();
        ck_assert(!p.isa || runs_kernel(heir, examples[_i].kernel));
        transplant(heir, twin);
        fxq_session_free(twin);
        fxq_program_free(program);
        for (int i = 0; i < fxq_graph_output_count(g); i++)
            spoil(earlier[i].data, tensor_bytes(&earlier[i]));

        long allocations = memory.allocations;
        const fxq_tensor *actual = fxq_run(heir, inputs, count);
        assert_ok();
        ck_assert_int_eq(memory.allocations, allocations);
        for (int i = 0; i < fxq_graph_output_count(g); i++)
            ck_assert(same_bytes(&expected[i], &actual[i]));
    }
}
END_TEST

/* Winograd's method leaves such an input to the dense product, whose scratch space is planned too.
 */
START_TEST(an_infinity_in_a_float_convolution_allocates_nothing) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[2, 32, 14, 300]\n%w = get_attr : f32[32, 32, 3, 3] = range(-1, 1)\n"
        "%y = conv(%x, %w, pad_before=[1, 2], pad_after=[2, 0])\noutput(%y)");
    const fxq_tensor *x = random_inputs(g);
    fxq_session *session = open_session(g, "cpu", NULL, 3);
    fxq_run(session, x, 1);
    element_set_real(x, 1000, INFINITY);
    long allocations = memory.allocations;
    const fxq_tensor *y = fxq_run(session, x, 1);
    ck_assert_int_eq(memory.allocations, allocations);
    ck_assert_double_gt(sqnr_db(interpret(g, x), y), 100);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, packed_and_bound_data_outlive_their_program, 0, COUNT_OF(examples));
    tcase_add_test(tests, an_infinity_in_a_float_convolution_allocates_nothing);
}
