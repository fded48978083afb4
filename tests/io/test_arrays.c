#include "support/support.h"

#include <fxq/data.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

static const fxq_data_options as_calls = {sizeof as_calls, FXQ_DATA_CALLS};

static fxq_graph *taking(const char *type) {
    return parse("%%x = placeholder : %s\noutput(%%x)", type);
}

static fxq_tensor save(const char *path, fxq_tensor type) {
    fxq_tensor t = random_tensor(type);
    fxq_save_arrays(ctx, path, (const char *[]){"any"}, &t, 1);
    return t;
}

static void write_npy(const char *path, const char *dictionary, const void *elements, size_t size) {
    size_t length = strlen(dictionary);
    char *bytes = arena_format(scratch, "\x93NUMPY\x01%c%c%c%s%*s", 0, (int)length, 0, dictionary,
                               (int)size, "");
    memcpy(bytes + 10 + length, elements, size);
    write_file(path, bytes, 10 + length + size);
}

/* Reads the calls in that order, and checks them against the rows of `whole`. */
static void assert_calls(const fxq_graph *g, const char *path, fxq_data_use purpose,
                         const fxq_tensor *whole, int64_t calls) {
    fxq_samples *data =
        fxq_data_open(g, path, &(fxq_data_options){sizeof(fxq_data_options), purpose});
    assert_ok();
    ck_assert_int_eq(data->count, calls);
    fxq_tensor part = *whole;
    if (part.rank)
        part.shape[0] /= calls;
    for (int64_t i = 0; i < 2 * calls; i++) {
        int64_t call = i < calls ? i : random_int(0, calls - 1);
        part.data = element_address(whole, call * tensor_count(&part));
        ck_assert(same_bytes(data->read(data->user, call), &part));
    }
    fxq_data_free(data);
}

START_TEST(every_dtype_reads_back) {
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        fxq_tensor t =
            save(dtype % 2 ? "a.npy" : "a.npz", (fxq_tensor){(fxq_dtype)dtype, dtype % 3, {3, 5}});
        const char *type = arena_format(scratch, "%s[%s]", dtype_names[dtype],
                                        (const char *[]){"", "n", "n, 5"}[dtype % 3]);
        assert_calls(taking(type), dtype % 2 ? "a.npy" : "a.npz", FXQ_DATA_CALLS, &t, 1);
    }
}
END_TEST

START_TEST(the_header_is_what_numpy_reads) {
    save("a.npy", (fxq_tensor){FXQ_F32, 1, {3}});
    size_t size = 0;
    const char *bytes = read_file("a.npy", &size);
    ck_assert(size == 128 + 12 && memcmp(bytes, "\x93NUMPY\x01\x00\x76\x00", 10) == 0 &&
              bytes[127] == '\n');
    assert_contains(bytes + 10, "{'descr': '<f4', 'fortran_order': False, 'shape': (3, ), }");
}
END_TEST

START_TEST(axis_0_counts_samples_when_it_can) {
    fxq_tensor t = save("a.npz", (fxq_tensor){FXQ_F32, 2, {6, 4}});
    assert_calls(taking("f32[n, 4]"), "a.npz", FXQ_DATA_CALLS, &t, 1);
    assert_calls(taking("f32[n, 4]"), "a.npz", FXQ_DATA_SAMPLES, &t, 6);
    assert_calls(taking("f32[1, 4]"), "a.npz", FXQ_DATA_CALLS, &t, 6);
    assert_calls(taking("f32[6, 4]"), "a.npz", FXQ_DATA_SAMPLES, &t, 1);
    ck_assert(mkdir("calls", 0700) == 0 && rename("a.npz", "calls/a.npz") == 0);
    assert_calls(taking("f32[tokens, 4]"), "calls", FXQ_DATA_SAMPLES, &t, 1);
    t = save("a.npz", (fxq_tensor){FXQ_F32, 2, {4, 4}});
    assert_calls(taking("f32[n, n]"), "a.npz", FXQ_DATA_SAMPLES, &t, 1);
}
END_TEST

START_TEST(a_deflated_archive_is_read_and_its_checksum_checked) {
    fxq_tensor t = save("a.npy", (fxq_tensor){FXQ_S64, 2, {5, 9000}});
    zip_t *zip = zip_open("a.npz", ZIP_CREATE, NULL);
    ck_assert(zip_file_add(zip, "x.npy", zip_source_file(zip, "a.npy", 0, -1), 0) == 0 &&
              zip_close(zip) == 0);
    size_t size = 0;
    read_file("a.npz", &size);
    ck_assert_uint_lt(size, tensor_bytes(&t) / 4);
    assert_calls(taking("s64[1, 9000]"), "a.npz", FXQ_DATA_CALLS, &t, 5);

    save("b.npz", (fxq_tensor){FXQ_F32, 1, {500}});
    char *bytes = read_file("b.npz", &size);
    bytes[1000] ^= 1;
    write_file("b.npz", bytes, size);
    fxq_samples *data = fxq_data_open(taking("f32[n]"), "b.npz", &as_calls);
    ck_assert_ptr_null(data->read(data->user, 0));
    assert_refusal(FXQ_ERROR_FORMAT, "b.npz: input 'x': the archive is damaged");
    fxq_data_free(data);
}
END_TEST

START_TEST(column_major_big_endian_and_wider_arrays_are_converted) {
    write_npy("a.npy", "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3)}\n",
              "\0\1\0\4\0\2\0\5\0\3\0\6", 12);
    assert_calls(taking("s16[n, 3]"), "a.npy", FXQ_DATA_SAMPLES,
                 &(fxq_tensor){FXQ_S16, 2, {2, 3}, (int16_t[]){1, 2, 3, 4, 5, 6}}, 2);
    write_npy("a.npy", "{'descr':'<f8','fortran_order':False,'shape':(2,)}\n", (double[]){0.1, 2},
              16);
    assert_calls(taking("f32[n]"), "a.npy", FXQ_DATA_SAMPLES,
                 &(fxq_tensor){FXQ_F32, 1, {2}, (float[]){0.1F, 2}}, 2);
    fxq_data_open(taking("f32[n]"), "a.npy", &as_calls);
    assert_error("a.npy: input 'x': expected f32[n], but got f64[2]");
}
END_TEST

START_TEST(a_folder_is_read_in_order_of_name) {
    ck_assert(mkdir("in", 0700) == 0);
    fxq_data_open(taking("f32[1]"), "in", &as_calls);
    assert_error("in: expected .npy or .npz files");
    float values[] = {1, 2, 3};
    fxq_save_arrays(ctx, "in/b.NPY", NULL, &(fxq_tensor){FXQ_F32, 1, {1}, values + 2}, 1);
    fxq_save_arrays(ctx, "in/a.npz", (const char *[]){"labels", "x"},
                    (fxq_tensor[]){{FXQ_U8, .data = values}, {FXQ_F32, 1, {2}, values}}, 2);
    write_file("in/notes.txt", "", 0);
    assert_calls(taking("f32[1]"), "in", FXQ_DATA_CALLS, &(fxq_tensor){FXQ_F32, 1, {3}, values}, 3);
    assert_contains(text_string(&warnings), "in/notes.txt: skipped");
    assert_contains(text_string(&warnings), "no input 'labels'");
}
END_TEST

START_TEST(wrong_data_is_refused_with_what_was_expected) {
    save("a.npz", (fxq_tensor){FXQ_F32, 2, {6, 4}});
    fxq_data_open(taking("f32[1, 5]"), "a.npz", NULL);
    assert_error("a.npz: input 'x': expected f32[1, 5], but got f32[6, 4]");
    fxq_data_open(
        parse("%s", "%any = placeholder : f32[6, 4]\n%b = placeholder : s64[2]\noutput(%b)"),
        "a.npz", &as_calls);
    assert_error(
        "a.npz: input 'b': expected an array of that name, of type s64[2]; the file has \"any\"");
    save("none.npz", (fxq_tensor){FXQ_F32, 2, {0, 4}});
    fxq_data_open(taking("f32[n, 4]"), "none.npz", NULL);
    assert_error("at least one sample");
    write_npy("a.npy", "{'descr': '|O', 'fortran_order': False, 'shape': (1,)}\n", "", 0);
    fxq_data_open(taking("f32[n]"), "a.npy", &as_calls);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "its element type is '|O'");
    write_npy("a.npy", "{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999,)}\n", "",
              0);
    fxq_data_open(taking("f32[n]"), "a.npy", &as_calls);
    assert_refusal(FXQ_ERROR_FORMAT, "cut off");
}
END_TEST

START_TEST(every_cut_file_is_refused) {
    fxq_graph *g = taking("f32[n]");
    const char *path = _i ? "a.npy" : "a.npz";
    save(path, (fxq_tensor){FXQ_F32, 1, {4}});
    size_t size = 0;
    const char *bytes = read_file(path, &size);
    while (size--) {
        write_file(path, bytes, size);
        ck_assert_ptr_null(fxq_data_open(g, path, &as_calls));
        assert_refusal(FXQ_ERROR_FORMAT, size < 2 ? path : "cut off");
    }
}
END_TEST

static bool is_stackable(const fxq_graph *g, const char *path) {
    fxq_samples *data = fxq_data_open(g, path, NULL);
    assert_ok();
    bool stackable = data->stackable;
    fxq_data_free(data);
    return stackable;
}

START_TEST(calls_have_as_many_rows_as_the_checks_allow) {
    static const struct {
        const char *margin, *op;
        int64_t rows, calls;
    } models[] = {
        {"2 - n", "neg", 1, 10},
        {"min(n - 4, 8 - n)", "neg", 4, 3},
        {"2*floordiv(n, 2) - n", "neg", 2, 5},
        {"6 - n", "cumsum", 4, 3},
        {"10 - n", "cumsum", 10, 1},
    };
    fxq_tensor whole = save("a.npy", (fxq_tensor){FXQ_F32, 2, {10, 3}});
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        fxq_graph *g = parse("%%x = placeholder : f32[n, 3]\n%%c = check(margin=%s)\n"
                             "%%y = %s(%%x)\noutput(%%y)",
                             models[i].margin, models[i].op);
        fxq_samples *data = fxq_data_open(g, "a.npy", NULL);
        assert_ok();
        ck_assert_int_eq(data->count, models[i].calls);
        fxq_tensor last = {
            FXQ_F32, 2, {models[i].rows, 3}, element_address(&whole, 3 * (10 - models[i].rows))};
        for (int64_t call = 0; call < data->count; call++)
            ck_assert(same_bytes(data->read(data->user, call), &last) == (call == data->count - 1));
        fxq_data_free(data);
    }
}
END_TEST

START_TEST(only_single_rows_of_a_free_batch_may_be_stacked) {
    save("a.npz", (fxq_tensor){FXQ_F32, 2, {4, 4}});
    ck_assert(is_stackable(taking("f32[n, 4]"), "a.npz"));
    ck_assert(!is_stackable(taking("f32[1, 4]"), "a.npz"));
    ck_assert(!is_stackable(taking("f32[n, n]"), "a.npz"));
    ck_assert(!is_stackable(
        parse("%s", "%x = placeholder : f32[n, 4]\n%y = reshape(%x, shape=[4])\noutput(%y)"),
        "a.npz"));
    ck_assert(mkdir("in", 0700) == 0);
    save("in/a.npy", (fxq_tensor){FXQ_F32, 2, {1, 4}});
    save("in/b.npy", (fxq_tensor){FXQ_F32, 2, {1, 7}});
    ck_assert(is_stackable(taking("f32[n, m]"), "in"));
    save("in/c.npy", (fxq_tensor){FXQ_F32, 2, {5, 4}});
    ck_assert(!is_stackable(taking("f32[n, m]"), "in"));
}
END_TEST

START_TEST(the_limit_counts_samples_and_spares_later_files) {
    ck_assert(mkdir("in", 0700) == 0);
    save("in/a.npy", (fxq_tensor){FXQ_F32, 1, {3}});
    fxq_tensor second = save("in/b.npy", (fxq_tensor){FXQ_F32, 1, {3}});
    write_file("in/c.npy", "damaged", 7);
    fxq_samples *data = fxq_data_open(
        taking("f32[1]"), "in", &(fxq_data_options){sizeof(fxq_data_options), FXQ_DATA_SAMPLES, 4});
    assert_ok();
    second.shape[0] = 1;
    ck_assert(data->count == 4 && same_bytes(data->read(data->user, 3), &second));
    fxq_data_free(data);
}
END_TEST

START_TEST(integers_are_converted_only_if_they_fit) {
    fxq_save_arrays(ctx, "a.npy", NULL, &(fxq_tensor){FXQ_S64, 1, {2}, (int64_t[]){-7, 1LL << 40}},
                    1);
    fxq_samples *data = fxq_data_open(taking("s32[n]"), "a.npy", NULL);
    ck_assert(
        same_bytes(data->read(data->user, 0), &(fxq_tensor){FXQ_S32, 1, {1}, (int32_t[]){-7}}));
    ck_assert_ptr_null(data->read(data->user, 1));
    assert_error("the value 1099511627776 does not fit s32");
    fxq_data_free(data);
    fxq_data_open(taking("f32[n]"), "a.npy", NULL);
    assert_error("expected f32[n], but got s64[2]");
}
END_TEST

START_TEST(a_large_column_major_array_is_read_in_parts) {
    enum { ROWS = 900, MIDDLE = 50, LAST = 100, COUNT = ROWS * MIDDLE * LAST };
    int32_t *stored = ARENA_NEW(scratch, int32_t, COUNT);
    for (int i = 0; i < COUNT; i++)
        stored[i] = (i % ROWS * MIDDLE + i / ROWS % MIDDLE) * LAST + i / ROWS / MIDDLE;
    write_npy("a.npy", "{'descr': '<i4', 'fortran_order': True, 'shape': (900, 50, 100)}\n", stored,
              sizeof *stored * COUNT);
    zip_t *zip = zip_open("a.npz", ZIP_CREATE, NULL);
    ck_assert(zip_file_add(zip, "x.npy", zip_source_file(zip, "a.npy", 0, -1), 0) == 0 &&
              zip_set_file_compression(zip, 0, ZIP_CM_STORE, 0) == 0 && zip_close(zip) == 0);
    fxq_samples *data = fxq_data_open(taking("s32[n, 50, 100]"), _i ? "a.npy" : "a.npz", NULL);
    int wrong = 0;
    for (int step = 0; step < ROWS; step += 13) {
        int row = (step + 20) % ROWS;
        const int32_t *values = data->read(data->user, row)->data;
        for (int i = 0; i < MIDDLE * LAST; i++)
            wrong += values[i] != row * MIDDLE * LAST + i;
    }
    ck_assert_int_eq(wrong, 0);
    fxq_data_free(data);
}
END_TEST

START_TEST(a_stored_archive_is_read_in_any_order) {
    fxq_tensor t = save("a.npz", (fxq_tensor){FXQ_F32, 2, {9, 5000}});
    assert_calls(taking("f32[n, 5000]"), "a.npz", FXQ_DATA_SAMPLES, &t, 9);
}
END_TEST

START_TEST(batches_in_memory_are_cut_and_converted) {
    fxq_graph *g = taking("f32[n, 2]");
    float narrow[] = {0, 1, 2, 3};
    double wide[] = {4, 5, 6, 7, 8, 9};
    fxq_tensor batches[] = {{FXQ_F32, 2, {2, 2}, narrow}, {FXQ_F64, 2, {3, 2}, wide}};
    fxq_data_options options = {sizeof options, FXQ_DATA_SAMPLES};
    fxq_samples *data = fxq_data_from_arrays(g, batches, 2, &options);
    assert_ok();
    ck_assert(data->count == 5 && data->stackable);
    for (int i = 0; i < 20; i++) {
        int64_t row = random_int(0, 4);
        float expected[] = {2.0F * (float)row, 2.0F * (float)row + 1};
        ck_assert(
            same_bytes(data->read(data->user, row), &(fxq_tensor){FXQ_F32, 2, {1, 2}, expected}));
    }
    fxq_data_free(data);

    ck_assert(!fxq_data_from_arrays(g, batches, 0, &options));
    assert_error("no samples");
    batches[1].shape[1] = 1;
    ck_assert(!fxq_data_from_arrays(g, batches, 2, &options));
    assert_error("batch 1: input 'x'");
    batches[0].data = NULL;
    ck_assert(!fxq_data_from_arrays(g, batches, 2, &options));
    assert_error("batch 0: input 'x': expected data");
}
END_TEST

START_TEST(a_header_that_does_not_fit_its_array_is_refused) {
    fxq_graph *g = taking("u8[n]");
    write_npy("a.npy", "{'descr': '|u1', 'fortran_order': False, 'shape': (2,)}\n", "abcde", 5);
    fxq_data_open(g, "a.npy", NULL);
    assert_refusal(FXQ_ERROR_FORMAT, "followed by 3 bytes that its shape does not account for");
    write_npy("a.npy", "{'descr': '?u1', 'fortran_order': False, 'shape': (2,)}\n", "ab", 2);
    fxq_data_open(g, "a.npy", NULL);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "its element type is '?u1'");
    write_file("a.npy", "\x93NUMPY\4\0\0\0\0\0", 12);
    fxq_data_open(g, "a.npy", NULL);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "format version 4, which needs a newer fxq");
}
END_TEST

START_TEST(no_changed_byte_of_an_archive_changes_its_array) {
    fxq_graph *g = taking("u8[n]");
    fxq_tensor t = save("a.npz", (fxq_tensor){FXQ_U8, 1, {39}});
    size_t size = 0;
    char *bytes = read_file("a.npz", &size);
    for (size_t i = 0; i < 2 * size; i++) {
        char *changed = arena_copy(scratch, bytes, size);
        changed[i / 2] ^= i % 2 ? 1 : 0x40;
        write_file("b.npz", changed, size);
        fxq_samples *data = fxq_data_open(
            g, "b.npz", &(fxq_data_options){sizeof(fxq_data_options), FXQ_DATA_CALLS});
        const fxq_tensor *read = data ? data->read(data->user, 0) : NULL;
        if (read)
            ck_assert(same_bytes(read, &t));
        else
            assert_bad_input("b.npz: ");
        fxq_data_free(data);
    }
}
END_TEST

START_TEST(any_byte_but_zero_is_true) {
    write_npy("a.npy", "{'descr': '|b1', 'fortran_order': False, 'shape': (3,)}\n", "\0\2\xff", 3);
    assert_calls(taking("bool[n]"), "a.npy", FXQ_DATA_CALLS,
                 &(fxq_tensor){FXQ_BOOL, 1, {3}, (uint8_t[]){0, 1, 1}}, 1);
}
END_TEST

START_TEST(a_file_that_shrinks_is_noticed) {
    save("a.npy", (fxq_tensor){FXQ_F32, 2, {2, 9000}});
    fxq_samples *data = fxq_data_open(taking("f32[1, 9000]"), "a.npy", NULL);
    ck_assert(truncate("a.npy", 200) == 0 && !data->read(data->user, 1));
    assert_refusal(FXQ_ERROR_IO, "a.npy: input 'x': the file changed while it was in use");
    fxq_data_free(data);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_header_that_does_not_fit_its_array_is_refused);
    tcase_add_test(tests, no_changed_byte_of_an_archive_changes_its_array);
    tcase_add_test(tests, any_byte_but_zero_is_true);
    tcase_add_test(tests, a_file_that_shrinks_is_noticed);
    tcase_add_test(tests, batches_in_memory_are_cut_and_converted);
    tcase_add_test(tests, calls_have_as_many_rows_as_the_checks_allow);
    tcase_add_test(tests, only_single_rows_of_a_free_batch_may_be_stacked);
    tcase_add_test(tests, the_limit_counts_samples_and_spares_later_files);
    tcase_add_test(tests, integers_are_converted_only_if_they_fit);
    tcase_add_loop_test(tests, a_large_column_major_array_is_read_in_parts, 0, 2);
    tcase_add_test(tests, a_stored_archive_is_read_in_any_order);
    tcase_add_test(tests, every_dtype_reads_back);
    tcase_add_test(tests, the_header_is_what_numpy_reads);
    tcase_add_test(tests, axis_0_counts_samples_when_it_can);
    tcase_add_test(tests, a_deflated_archive_is_read_and_its_checksum_checked);
    tcase_add_test(tests, column_major_big_endian_and_wider_arrays_are_converted);
    tcase_add_test(tests, a_folder_is_read_in_order_of_name);
    tcase_add_test(tests, wrong_data_is_refused_with_what_was_expected);
    tcase_add_loop_test(tests, every_cut_file_is_refused, 0, 2);
}
