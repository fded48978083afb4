/* Data as people have it: class folders, arrays in another layout, and batches of any size. */
#include "support/models.h"

#include <fxq/data.h>
#include <sys/stat.h>
#include <unistd.h>

#define WITH(...) (&(fxq_data_options){sizeof(fxq_data_options), __VA_ARGS__})

static fxq_graph *taking(const char *type) {
    return parse("%%x = placeholder : %s\n%%y = relu(%%x)\noutput(%%y)", type);
}

static void save(const char *path, fxq_tensor t) {
    fxq_save_arrays(ctx, path, (const char *[]){"x"}, &t, 1);
}

/* The elements of every call, as in "1 2 | 3 4 |". */
static const char *shown(fxq_samples *data) {
    assert_ok();
    const char *all = "";
    for (int64_t call = 0; call < data->count; call++) {
        const fxq_tensor *t = data->read(data->user, call);
        assert_ok();
        for (int64_t i = 0; i < tensor_count(t); i++)
            all = arena_format(scratch, "%s%.4g ", all, element_real(t, i));
        all = arena_format(scratch, "%s%s", all, call + 1 < data->count ? "| " : "|");
    }
    fxq_data_free(data);
    return all;
}

static void save_number(const char *path, float number) {
    save(path, (fxq_tensor){FXQ_F32, 2, {1, 1}, &number});
}

START_TEST(class_folders_are_read_whole) {
    static const char *const folders[] = {"d", "d/cat", "d/dog", "d/dog/pup", "d/.cache"};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        ck_assert_int_eq(mkdir(folders[i], 0700), 0);
    static const char *const files[] = {"d/cat/a.npy", "d/cat/b.npy",     "d/cat/c.npy",
                                        "d/dog/a.npy", "d/dog/pup/a.npy", "d/.cache/a.npy"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        save_number(files[i], (float)i + 1);
    ck_assert_int_eq(symlink("..", "d/cat/circle"), 0);
    const fxq_graph *g = taking("f32[1, 1]");
    ck_assert_str_eq(shown(fxq_data_open(g, "d", NULL)), "1 | 2 | 3 | 4 | 5 |");
    ck_assert_str_eq(shown(fxq_data_open(g, "d/", WITH(.limit = 4))), "1 | 4 | 5 | 2 |");
    ck_assert_str_eq(shown(fxq_data_open(g, "d", WITH(FXQ_DATA_CALLS, 2))), "1 | 2 |");
    ck_assert_str_eq(text_string(&warnings), "");
    ck_assert_str_eq(shown(fxq_data_open(g, "d/dog", NULL)), "4 |");
    assert_contains(text_string(&warnings), "d/dog/pup: skipped");
}
END_TEST

START_TEST(a_folder_of_another_format_says_which) {
    ck_assert_int_eq(mkdir("d", 0700), 0);
    write_file("d/a.safetensors", "\2\0\0\0\0\0\0\0{}", 10);
    fxq_data_open(taking("f32[1]"), "d", NULL);
    assert_error("found none, and d/a.safetensors is a safetensors file");
}
END_TEST

static const struct {
    const char *input;
    fxq_tensor array; /* its elements count from 0 */
    fxq_data_options options;
    const char *expected; /* or the error, after a '!' */
} fits[] = {
    {"f32[1, 2, 2]", {FXQ_F32, 2, {2, 2}}, {0}, "0 1 2 3 |"},
    {"f32[n, 3]", {FXQ_F32, 1, {3}}, {.use = FXQ_DATA_CALLS}, "0 1 2 |"},
    {"f32[2, 3]", {FXQ_F32, 1, {3}}, {0}, "!f32[3]"},
    {"f32[n, 1]", {FXQ_F32, 1, {3}}, {0}, "!f32[3]"},
    {"f32[n, 3, 1, 2]", {FXQ_F32, 4, {2, 1, 2, 3}}, {0}, "0 3 1 4 2 5 | 6 9 7 10 8 11 |"},
    {"f32[1, 3, h, w]", {FXQ_F64, 3, {1, 2, 3}}, {0}, "0 3 1 4 2 5 |"},
    {"u8[1, 1, 2, 3]", {FXQ_U8, 4, {1, 3, 1, 2}}, {.use = FXQ_DATA_CALLS}, "0 2 4 1 3 5 |"},
    {"f32[1, 3, h, w]", {FXQ_F32, 4, {1, 3, 1, 3}}, {0}, "0 1 2 3 4 5 6 7 8 |"},
    {"f32[1, 5, 1, 2]", {FXQ_F32, 4, {1, 1, 2, 5}}, {0}, "!f32[1, 1, 2, 5]"},
    {"f32[n, 3, 1, 2]", {FXQ_U8, 4, {1, 3, 1, 2}}, {0}, "!--pixel-max 1 or --pixel-max 255"},
    {"f32[n, 3]", {FXQ_U8, 2, {1, 3}}, {.use = FXQ_DATA_CALLS, .pixel_max = 510}, "0 2 4 |"},
    {"f32[n, 3]", {FXQ_U8, 2, {1, 3}}, {.mean = {1, 2, 3}}, "!one --mean"},
    {"f32[n, 3, 1, 2]",
     {FXQ_U8, 3, {1, 2, 3}},
     {.pixel_max = 255, .mean = {1, 0, 0}, .std = {1, 2, 1}, .channel_order = "bgr"},
     "1 4 0.5 2 0 3 |"},
    {"f16[n, 1, 2, 3]",
     {FXQ_U8, 4, {1, 1, 2, 3}},
     {.pixel_max = 255, .mean = {0, 1, 2}},
     "0 0 0 3 3 3 |"},
};

START_TEST(an_array_is_fitted_to_its_input_or_refused) {
    const fxq_graph *g = parse("%%x = placeholder : %s\noutput(%%x)", fits[_i / 2].input);
    fxq_tensor array = random_tensor(fits[_i / 2].array);
    for (int64_t i = 0; i < tensor_count(&array); i++)
        element_set_real(&array, i, (double)i);
    save("a.npy", array);
    fxq_data_options options = fits[_i / 2].options;
    options.size = sizeof options;
    fxq_samples *data =
        _i % 2 ? fxq_data_open(g, "a.npy", &options) : fxq_data_from_arrays(g, &array, 1, &options);
    const char *expected = fits[_i / 2].expected;
    if (*expected == '!')
        assert_error(expected + 1);
    else
        ck_assert_str_eq(shown(data), expected);
}
END_TEST

START_TEST(a_large_batch_goes_in_bounded_calls) {
    const fxq_graph *g = taking("f32[n, 4000]");
    for (int round = 0; round < 6; round++) {
        fxq_tensor all = random_tensor((fxq_tensor){FXQ_F32, 2, {random_int(70, 400), 4000}});
        save("a.npz", all);
        const fxq_data_options *options = WITH(FXQ_DATA_BOUNDED_CALLS, .limit = round / 4);
        fxq_samples *data = round % 2 ? fxq_data_open(g, "a.npz", options)
                                      : fxq_data_from_arrays(g, &all, 1, options);
        ck_assert(data && data->count > 1 && data->read(data->user, data->count - 1));
        size_t done = 0;
        for (int64_t call = 0; call < data->count; call++) {
            const fxq_tensor *part = data->read(data->user, call);
            ck_assert_uint_le(tensor_bytes(part), 1100000);
            ck_assert(memcmp(part->data, (char *)all.data + done, tensor_bytes(part)) == 0);
            done += tensor_bytes(part);
        }
        ck_assert_uint_eq(done, tensor_bytes(&all));
        fxq_data_free(data);
    }
}
END_TEST

START_TEST(rows_that_cannot_be_joined_again_stay_one_call) {
    static const char *const bodies[] = {"softmax(%x, axis=0)", "transpose(%x, perm=[1, 0])"};
    const fxq_graph *g =
        parse("%%x = placeholder : f32[n, 4000]\n%%y = %s\noutput(%%y)", bodies[_i]);
    fxq_tensor all = random_tensor((fxq_tensor){FXQ_F32, 2, {300, 4000}});
    fxq_samples *data = fxq_data_from_arrays(g, &all, 1, WITH(FXQ_DATA_BOUNDED_CALLS));
    ck_assert(data && data->count == 1);
    fxq_data_free(data);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, class_folders_are_read_whole);
    tcase_add_test(tests, a_folder_of_another_format_says_which);
    tcase_add_loop_test(tests, an_array_is_fitted_to_its_input_or_refused, 0, 2 * COUNT_OF(fits));
    tcase_add_test(tests, a_large_batch_goes_in_bounded_calls);
    tcase_add_loop_test(tests, rows_that_cannot_be_joined_again_stay_one_call, 0, 2);
}
