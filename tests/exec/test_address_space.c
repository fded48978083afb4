/* Small models that ask for over 4 GiB. A 32-bit program refuses them, and no size wraps around on
 * the way. With 64 bits, the allocator is asked for the same bytes, and declines. */
#include "support/support.h"

#include <stdio.h>

enum { IS_32_BIT = sizeof(size_t) == 4, MOST_GIVEN_BYTES = 16 << 20 };

static void *(*usual_allocate)(void *user, size_t bytes, size_t alignment);

static void *allocate_little(void *user, size_t bytes, size_t alignment) {
    return bytes <= MOST_GIVEN_BYTES ? usual_allocate(user, bytes, alignment) : NULL;
}

static void decline_large_blocks(void) {
    usual_allocate = ctx->options.allocate;
    ctx->options.allocate = allocate_little;
}

static void assert_too_large(fxq_status code, const char *bytes) {
    ck_assert_int_eq(strstr(fxq_error_message(ctx), "a 32-bit program") != NULL, IS_32_BIT);
    assert_refusal(IS_32_BIT ? code : FXQ_ERROR_MEMORY, bytes);
}

START_TEST(a_count_reaches_the_allocator_whole) {
    const int64_t count = ((int64_t)1 << 32) + 64;
    decline_large_blocks();
    ck_assert_ptr_null(work_memory(ctx, count, 1));
    assert_too_large(FXQ_ERROR_MEMORY, "4294967360 bytes");
    ck_assert_ptr_null(mem_alloc(ctx, count / 4, 4));
    assert_too_large(FXQ_ERROR_MEMORY, "4294967360 bytes");
    ck_assert_ptr_null(ARENA_NEW(&(arena){ctx}, char, count - MEMORY_ALIGNMENT));
    assert_too_large(FXQ_ERROR_MEMORY, "4294967360 bytes");
    ck_assert(fxq_tensor_bytes(&(fxq_tensor){FXQ_U8, 1, {count}}) ==
              (IS_32_BIT ? SIZE_MAX : (uint64_t)count));
}
END_TEST

/* Each output has 1 GiB, so only their sum is too large. */
START_TEST(an_arena_of_5_gib_is_refused) {
    fxq_save(
        parse("%soutput(%%y1, %%y2, %%y3, %%y4, %%y5)",
              repeated("%x# = placeholder : f32[1]\n%y# = expand(%x#, shape=[268435456])\n", 5)),
        "small.fxq");
    const fxq_graph *g = keep(fxq_load(ctx, "small.fxq"));
    assert_ok();
    decline_large_blocks();
    ck_assert_ptr_null(run_on(g, random_inputs(g), _i ? "cpu" : "reference", NULL, 1));
    assert_too_large(FXQ_ERROR_MEMORY, "5368709120 bytes");
}
END_TEST

START_TEST(inputs_that_make_a_tensor_of_4_gib_are_refused) {
    const fxq_graph *g = parse("%%a = placeholder : f32[n, 1]\n%%b = placeholder : f32[m]\n"
                               "%%y = add(%%a, %%b)\noutput(%%y)");
    const fxq_tensor inputs[] = {random_tensor((fxq_tensor){FXQ_F32, 2, {32769, 1}}),
                                 random_tensor((fxq_tensor){FXQ_F32, 1, {32768}})};
    decline_large_blocks();
    ck_assert_ptr_null(_i ? run_on(g, inputs, "cpu", NULL, 1) : interpret(g, inputs));
    assert_too_large(FXQ_ERROR_UNSUPPORTED, "4295098368 bytes");
}
END_TEST

#if SIZE_MAX == UINT32_MAX
static const char *const declarations[] = {
    "%x = placeholder : f32[5, 268435456]",
    "%x = get_attr : f32[5, 268435456] = [1]",
    "%x = get_attr : f32[5, 268435456] = range(-1, 1)",
    "%x = get_attr : f32[5, 268435456] = @0",
};

START_TEST(a_declared_tensor_of_5_gib_is_refused) {
    ck_assert_ptr_null(parse("%s\noutput(%%x)", declarations[_i]));
    assert_too_large(FXQ_ERROR_UNSUPPORTED, "5368709120 bytes");
}
END_TEST

/* The hole makes the file's size, in 32 bits, what its header says. */
START_TEST(a_file_of_4_gib_is_refused) {
    size_t size = 0;
    fxq_save(parse("%%x = placeholder : f32[1]\noutput(%%x)"), "large.fxq");
    read_file("large.fxq", &size);
    const int64_t larger = ((int64_t)1 << 32) + (int64_t)size;
    FILE *file = fopen("large.fxq", "r+b");
    ck_assert(file && fseeko(file, larger - 1, SEEK_SET) == 0 && fputc(0, file) == 0);
    ck_assert_int_eq(fclose(file), 0);
    ck_assert_ptr_null(fxq_load(ctx, "large.fxq"));
    assert_too_large(FXQ_ERROR_UNSUPPORTED, arena_format(scratch, "%lld bytes", (long long)larger));
    ck_assert_int_eq(remove("large.fxq"), 0);
}
END_TEST
#endif

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_count_reaches_the_allocator_whole);
    tcase_add_loop_test(tests, an_arena_of_5_gib_is_refused, 0, 2);
    tcase_add_loop_test(tests, inputs_that_make_a_tensor_of_4_gib_are_refused, 0, 2);
#if SIZE_MAX == UINT32_MAX
    tcase_add_loop_test(tests, a_declared_tensor_of_5_gib_is_refused, 0, COUNT_OF(declarations));
    tcase_add_test(tests, a_file_of_4_gib_is_refused);
#endif
}
