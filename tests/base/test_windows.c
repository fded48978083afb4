/* What lib/base/os/windows does in its own way. */
#include "support/models.h"

#include "base/os/c_locale.h"
#include "base/os/input.h"

#include <locale.h>
#include <wchar.h>
#include <windows.h>
#include <xmmintrin.h>

static const char *loaded(const char *path) {
    loaded_file whole;
    file_load(ctx, path, &whole);
    assert_ok();
    const char *copy = arena_substring(scratch, (const char *)whole.bytes, whole.size);
    file_unload(&whole);
    return copy;
}

static int count_files(void) {
    WIN32_FIND_DATAW entry;
    HANDLE list = FindFirstFileW(L"*", &entry);
    int count = 0;
    do
        count += !(entry.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY);
    while (FindNextFileW(list, &entry));
    FindClose(list);
    return count;
}

START_TEST(paths_are_utf8_and_bytes_stay_as_they_are) {
    const char *path = "caf\xc3\xa9 \xe6\xa8\xa1\xf0\x9f\x99\x82";
    for (int round = 0; round < 2; round++)
        file_save(ctx, path, "a\nb\r\n\x1a.", 7);
    ck_assert(GetFileAttributesW(L"caf\u00e9 \u6a21\U0001f642") != INVALID_FILE_ATTRIBUTES);
    ck_assert_str_eq(loaded(path), "a\nb\r\n\x1a.");
    ck_assert_int_eq(count_files(), 1);
    file_save(ctx, "caf\xe9", "a", 1);
    assert_refusal(FXQ_ERROR_IO, "(error 1113)");
}
END_TEST

START_TEST(a_path_may_pass_260_characters) {
    const char *path = arena_format(scratch, "./%s", repeated("a", 250));
    file_save(ctx, path, "long", 4);
    ck_assert_str_eq(loaded(path), "long");
    wchar_t full[1024] = L"\\\\?\\";
    wchar_t name[251] = {0};
    GetFullPathNameW(wmemset(name, 'a', 250), 1000, full + 4, NULL);
    ck_assert(wcslen(full) > MAX_PATH && DeleteFileW(full));
}
END_TEST

START_TEST(files_are_replaced_together_or_not_at_all) {
    const char *const paths[] = {"first", ".\\second"};
    output_file files[2];
    for (int i = 0; i < 2; i++) {
        write_file(paths[i], "old", 3);
        ck_assert(output_check(ctx, paths[i]) && output_open(ctx, paths[i], &files[i]));
        output_write(&files[i], "new", 3);
    }
    /* Another program has the file open, and does not let it be moved. */
    HANDLE reader = CreateFileW(L"first", GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, 0);
    if (!_i)
        CloseHandle(reader);
    output_close_all(files, 2);
    if (_i) {
        assert_refusal(FXQ_ERROR_IO, "cannot replace the file");
        CloseHandle(reader);
    }
    for (int i = 0; i < 2; i++)
        ck_assert_str_eq(loaded(paths[i]), _i ? "old" : "new");
    ck_assert_int_eq(count_files(), 2);
}
END_TEST

/* As when the process is killed. */
START_TEST(an_unfinished_output_vanishes_with_its_handle) {
    output_file file;
    ck_assert(output_open(ctx, "out", &file));
    ck_assert_int_eq(count_files(), 1);
    CloseHandle(LongToHandle(file.descriptor));
    ck_assert_int_eq(count_files(), 0);
    arena_free(&file.arena);
}
END_TEST

START_TEST(devices_and_folders_are_told_from_files) {
    ck_assert(output_check(ctx, "NUL"));
    file_save(ctx, "NUL", "a", 1);
    assert_ok();
    ck_assert_int_eq(count_files(), 0);
    static const char *const refusals[][2] = {
        {".", "not a folder"}, {"NUL", "not a pipe or device"}, {"absent", "(error 2)"}};
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        ck_assert_ptr_null(fxq_load(ctx, refusals[i][0]));
        assert_refusal(FXQ_ERROR_IO, refusals[i][1]);
    }
    ck_assert(!output_check(ctx, "absent/out"));
    assert_refusal(FXQ_ERROR_IO, "(error 3)");
}
END_TEST

START_TEST(a_file_that_changes_while_it_is_read_is_noticed) {
    input_file file;
    write_file("in", "old", 3);
    ck_assert(input_open(ctx, "in", &file));
    write_file("in", "newer", 5);
    ck_assert(!input_check_unchanged(&file));
    assert_refusal(FXQ_ERROR_IO, "changed while");
    input_close(&file);
}
END_TEST

START_TEST(a_decimal_comma_changes_no_text) {
    const char *source = text_of(small_cnn(), FXQ_DUMP_WEIGHTS);
    ck_assert(setlocale(LC_ALL, "German") && *localeconv()->decimal_point == ',');
    const char *again = text_of(keep(fxq_parse(ctx, source)), FXQ_DUMP_WEIGHTS);
    const char *mixed = arena_format(scratch, "%s, %*.*f%% %lld,%g,%c", "1,5", 6, 2, 0.25,
                                     1LL << 40, 1e-7 / 8, 'e');
    const char *end = NULL;
    const double whole = parse_real("1,5", &end, false);
    setlocale(LC_ALL, "C");
    ck_assert(strcmp(again, source) == 0);
    ck_assert_str_eq(mixed, "1,5,   0.25% 1099511627776,1.25e-08,e");
    ck_assert(whole == 1 && *end == ',');
}
END_TEST

/* Flush to zero, round down, and trap on every exception. */
START_TEST(the_hosts_float_mode_changes_no_bit_and_stays) {
    enum { HOSTILE = 0x8040 | 0x2000 };
    fxq_graph *g = small_encoder();
    const fxq_tensor *inputs = random_inputs(g);
    const fxq_tensor *expected = run_on(g, inputs, NULL, NULL, 1);
    const unsigned before = _mm_getcsr();
    _mm_setcsr(HOSTILE);
    const fxq_tensor *actual = run_on(g, inputs, NULL, NULL, 3);
    const unsigned after = _mm_getcsr();
    _mm_setcsr(before);
    ck_assert(same_bytes(actual, expected));
    ck_assert_uint_eq(after, HOSTILE);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, paths_are_utf8_and_bytes_stay_as_they_are);
    tcase_add_test(tests, a_path_may_pass_260_characters);
    tcase_add_loop_test(tests, files_are_replaced_together_or_not_at_all, 0, 2);
    tcase_add_test(tests, an_unfinished_output_vanishes_with_its_handle);
    tcase_add_test(tests, devices_and_folders_are_told_from_files);
    tcase_add_test(tests, a_file_that_changes_while_it_is_read_is_noticed);
    tcase_add_test(tests, a_decimal_comma_changes_no_text);
    tcase_add_test(tests, the_hosts_float_mode_changes_no_bit_and_stays);
}
