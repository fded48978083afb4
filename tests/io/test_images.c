#include "io/image_files.h"

#include <fxq/data.h>
#include <sys/stat.h>

#define OPTIONS(...) ((fxq_data_options){sizeof(fxq_data_options), FXQ_DATA_SAMPLES, __VA_ARGS__})
#define ANY_SIZE "u8[n, h, w, 3]"

static fxq_samples *open_as(const char *type, const char *path, fxq_data_options options) {
    return fxq_data_open(parse("%%x = placeholder : %s\noutput(%%x)", type), path, &options);
}

/* The first sample, or a tensor with no data after an error. */
static fxq_tensor first(const char *type, const char *path, fxq_data_options options) {
    fxq_samples *data = open_as(type, path, options);
    const fxq_tensor *sample = data ? data->read(data->user, 0) : NULL;
    fxq_tensor copy = sample ? *sample : (fxq_tensor){0};
    copy.data = sample ? arena_copy(scratch, sample->data, tensor_bytes(sample)) : NULL;
    fxq_data_free(data);
    return copy;
}

/* As in "1x2: 3 4". */
static const char *shown(const char *type, const char *path, fxq_data_options options) {
    fxq_tensor t = first(type, path, options);
    assert_ok();
    const char *all = "";
    for (int axis = 0; axis < t.rank; axis++)
        all =
            arena_format(scratch, "%s%d%s", all, (int)t.shape[axis], axis + 1 < t.rank ? "x" : ":");
    for (int64_t i = 0; i < tensor_count(&t); i++)
        all = arena_format(scratch, "%s %.4g", all, element_real(&t, i));
    return all;
}

START_TEST(every_kind_of_png_reads_as_a_viewer_shows_it) {
    static const struct {
        int type, depth;
        const char *rows, *expected;
    } cases[] = {
        {PNG_COLOR_TYPE_GRAY, 1, "\x40", "0 0 0 255 255 255"},
        {PNG_COLOR_TYPE_GRAY, 16, "\x01\x01\x80\x80", "1 1 1 128 128 128"},
        {PNG_COLOR_TYPE_GA, 8, "\x07\xff\x00\x33", "7 7 7 204 204 204"},
        {PNG_COLOR_TYPE_RGB, 8, "\1\2\3\4\5\6", "1 2 3 4 5 6"},
        {PNG_COLOR_TYPE_RGBA, 8, "\1\2\3\0\4\5\6\xff", "255 255 255 4 5 6"},
        {PNG_COLOR_TYPE_PALETTE, 4, "\x01", "255 255 255 4 5 6"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_png("a.png", (image){2, 1, cases[i].type, cases[i].depth, cases[i].rows, 0, _i});
        ck_assert_str_eq(shown(ANY_SIZE, "a.png", OPTIONS(0)),
                         arena_format(scratch, "1x1x2x3: %s", cases[i].expected));
    }
    assert_contains(shown(ANY_SIZE, "a.png", OPTIONS(.background = "black")), ": 0 0 0 4");
    assert_contains(shown(ANY_SIZE, "a.png", OPTIONS(.background = "none")), ": 1 2 3 4");
}
END_TEST

START_TEST(every_kind_of_jpeg_reads_as_a_viewer_shows_it) {
    write_flat_jpeg("grey", (image){1, 1, JCS_GRAYSCALE, 1, "\x50", 1, _i});
    ck_assert_str_eq(shown(ANY_SIZE, "grey", OPTIONS(0)), "1x1x1x3: 80 80 80");
    write_flat_jpeg("a.jpg", (image){2, 1, JCS_RGB, 3, "\xfe\0\0", 6, _i});
    ck_assert_str_eq(shown(ANY_SIZE, "a.jpg", OPTIONS(0)), "1x2x1x3: 254 0 0 254 0 0");
    write_flat_jpeg("a.jpg", (image){1, 1, JCS_CMYK, 4, "\xff\x64\0\x33", 99, _i});
    ck_assert_str_eq(shown(ANY_SIZE, "a.jpg", OPTIONS(0)), "1x1x1x3: 51 20 0");
}
END_TEST

START_TEST(all_eight_orientations_are_turned_upright) {
    static const char *const upright[] = {
        "1x2x3: 1 2 3 4 5 6", "1x2x3: 3 2 1 6 5 4", "1x2x3: 6 5 4 3 2 1", "1x2x3: 4 5 6 1 2 3",
        "1x3x2: 1 4 2 5 3 6", "1x3x2: 4 1 5 2 6 3", "1x3x2: 6 3 5 2 4 1", "1x3x2: 3 6 2 5 1 4"};
    for (uint8_t i = 0; i < 8; i++) {
        write_png("a.png", (image){3, 2, PNG_COLOR_TYPE_GRAY, 8, "\1\2\3\4\5\6", i + 1});
        ck_assert_str_eq(shown("u8[n, h, w]", "a.png", OPTIONS(0)), upright[i]);
    }
}
END_TEST

START_TEST(the_input_decides_layout_channels_and_range) {
    write_png("a.png", (image){2, 1, PNG_COLOR_TYPE_RGB, 8, "\xff\x33\0\0\x66\xff"});
    ck_assert_str_eq(shown("f32[1, 3, 1, 2]", "a.png", OPTIONS(0)), "1x3x1x2: 1 0 0.2 0.4 0 1");
    ck_assert_str_eq(shown("f32[1, 2, 3]", "a.png", OPTIONS(.layout = "nhwc", .pixel_max = 10)),
                     "1x2x3: 10 2 0 0 4 10");
    ck_assert_str_eq(shown("u8[n, 1, h, w]", "a.png", OPTIONS(0)), "1x1x1x2: 106 89");
    ck_assert_str_eq(shown("s8[n, h, w, 3]", "a.png", OPTIONS(0)),
                     "1x1x2x3: 127 -77 -128 -128 -26 127");
    ck_assert_str_eq(
        shown("f32[n, c, h, w]", "a.png",
              OPTIONS(.channel_order = "bgr", .mean = {0.5F, 0, 1}, .std = {0.5F, 2, 1})),
        "1x3x1x2: -1 1 0.1 0.2 0 -1");
    ck_assert_uint_eq(warnings.length, 0);
    first("f32[n, 3, h, w]", "a.png", OPTIONS(.mean = {127, 127, 127}));
    assert_contains(text_string(&warnings), "pixels run from 0 to 1");
    ck_assert_str_eq(
        shown(ANY_SIZE, "a.png", OPTIONS(.mean = {0.5F, 0.5F, 0.5F}, .std = {0.2F, 0.2F, 0.2F})),
        "1x1x2x3: 255 51 0 0 102 255");
    assert_contains(text_string(&warnings), "the mean and std are not applied");
}
END_TEST

START_TEST(images_are_cropped_padded_or_stretched) {
    write_png("a.png", (image){4, 2, PNG_COLOR_TYPE_GRAY, 8, "\0\x46\x8c\xd2\0\x46\x8c\xd2"});
    ck_assert_str_eq(shown("u8[1, 2, 2]", "a.png", OPTIONS(0)), "1x2x2: 70 140 70 140");
    /* The triangle is twice as wide when halving: (3 * 0 + 3 * 70 + 140) / 7. */
    ck_assert_str_eq(shown("u8[1, 2, 2]", "a.png", OPTIONS(.fit = "stretch")),
                     "1x2x2: 50 160 50 160");
    ck_assert_str_eq(shown("u8[1, h, w]", "a.png", OPTIONS(.width = 2, .height = 3, .fit = "pad")),
                     "1x3x2: 0 0 50 160 0 0");
    ck_assert_str_eq(shown("u8[1, 1, w]", "a.png", OPTIONS(.layout = "nchw")), "1x1x2: 50 160");
    ck_assert_str_eq(shown("u8[1, 2, 2]", "a.png", OPTIONS(.shorter_side = 14)),
                     "1x2x2: 100 110 100 110");
}
END_TEST

START_TEST(a_flat_image_stays_flat_at_any_size) {
    for (int round = 0; round < 60; round++) {
        int longest = round % 4 ? 40 : 3000;
        write_flat_jpeg("a.jpg", (image){(int)random_int(1, longest), (int)random_int(1, 40),
                                         JCS_GRAYSCALE, 1, "\xc8", (uint8_t)random_int(1, 8)});
        fxq_data_options options =
            OPTIONS(.width = (int)random_int(1, 50), .height = (int)random_int(1, 50),
                    .fit = round % 2 ? "crop" : "stretch",
                    .interpolation = round % 3 ? "bilinear" : "bicubic");
        fxq_tensor t = first(ANY_SIZE, "a.jpg", options);
        ck_assert(t.data && t.shape[1] == options.height && t.shape[2] == options.width);
        int wrong = 0;
        for (int64_t i = 0; i < tensor_count(&t); i++)
            wrong += element_integer(&t, i) != 200;
        ck_assert_int_eq(wrong, 0);
    }
}
END_TEST

START_TEST(a_folder_gives_its_images_in_order_and_skips_the_rest) {
    ck_assert(mkdir("in", 0700) == 0 && mkdir("in/folder.png", 0700) == 0);
    write_png("in/b.PNG", (image){1, 1, PNG_COLOR_TYPE_GRAY, 8, "\2"});
    write_flat_jpeg("in/a.JPEG", (image){1, 1, JCS_GRAYSCALE, 1, "\1"});
    write_png("in/c.jpg", (image){1, 1, PNG_COLOR_TYPE_GRAY, 8, "\3"});
    write_file("in/labels.npy", "", 0);
    ck_assert_str_eq(shown("u8[4, 1, 1, 1]", "in", OPTIONS(0)), "4x1x1x1: 1 2 3 1");
    assert_contains(text_string(&warnings), "in/labels.npy: skipped");
    assert_contains(text_string(&warnings), "in/folder.png: skipped");
    assert_contains(text_string(&warnings), "the last call repeats");
    fxq_samples *data = open_as(ANY_SIZE, "in/", OPTIONS(2));
    ck_assert(data->count == 2 && data->stackable);
    fxq_data_free(data);
}
END_TEST

START_TEST(what_cannot_be_read_or_fitted_is_refused) {
    write_flat_jpeg("a.jpg", (image){30, 30, JCS_RGB, 3, "abc"});
    first("f32[n, 784]", "a.jpg", OPTIONS(0));
    assert_error("a.jpg: input 'x' is f32[n, 784], but an image needs 3 or 4 axes");
    first("f32[1, 4, 8, 8]", "a.jpg", OPTIONS(0));
    assert_error("needs 1 or 3 channels");
    first("f32[1, 3, 8, 8]", "a.jpg", OPTIONS(.width = 9, .height = 8));
    assert_error("does not fit");
    first(ANY_SIZE, "a.jpg", OPTIONS(.width = 60000, .height = 60000));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "an input of 60000 x 60000 pixels is too large");
    size_t size = 0;
    char *bytes = read_file("a.jpg", &size);
    char *frame = memmem(bytes, size, "\xff\xc0", 2);
    memset(frame + 5, 0xee, 4);
    write_file("a.jpg", bytes, size);
    first(ANY_SIZE, "a.jpg", OPTIONS(0));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "a.jpg: the image is too large: 61166 x 61166");
    write_file("a.jpg", "<html>", 6);
    first(ANY_SIZE, "a.jpg", OPTIONS(0));
    assert_refusal(FXQ_ERROR_FORMAT, "a.jpg: expected a JPEG or PNG image");
}
END_TEST

START_TEST(a_cut_or_damaged_file_is_refused_or_read_safely) {
    const char *path = _i ? "a.png" : "a.jpg";
    if (_i)
        write_png(path, (image){2, 2, PNG_COLOR_TYPE_RGB, 8, "abcdefghijkl", 6, true});
    else
        write_flat_jpeg(path, (image){20, 20, JCS_RGB, 3, "abc", 6, true});
    size_t size = 0;
    char *bytes = read_file(path, &size);
    /* A PNG file ends in 12 bytes that say nothing. */
    for (size_t cut = 0; cut < size - (_i ? 12 : 0); cut++) {
        write_file(path, bytes, cut);
        ck_assert_ptr_null(first("u8[1, 4, 4, 3]", path, OPTIONS(0)).data);
        assert_refusal(FXQ_ERROR_FORMAT, path);
        bytes[cut] ^= 4;
        write_file(path, bytes, size);
        bytes[cut] ^= 4;
        if (!first("u8[1, 4, 4, 3]", path, OPTIONS(0)).data)
            assert_refusal(FXQ_ERROR_FORMAT, path);
    }
}
END_TEST

START_TEST(no_changed_byte_of_a_png_file_changes_its_pixels) {
    write_png("a.png", (image){2, 1, PNG_COLOR_TYPE_PALETTE, 4, "\x01", 6});
    fxq_tensor good = first(ANY_SIZE, "a.png", OPTIONS(0));
    size_t size = 0;
    char *bytes = read_file("a.png", &size);
    for (size_t i = 0; i < size; i++) {
        bytes[i] ^= 1;
        write_file("a.png", bytes, size);
        bytes[i] ^= 1;
        fxq_tensor t = first(ANY_SIZE, "a.png", OPTIONS(0));
        if (t.data)
            ck_assert(same_bytes(&t, &good));
        else
            assert_refusal(FXQ_ERROR_FORMAT, "a.png: ");
    }
}
END_TEST

START_TEST(a_png_is_turned_by_exif_that_follows_its_pixels) {
    write_png("a.png",
              (image){3, 1, PNG_COLOR_TYPE_GRAY, 8, "\1\2\3", 8, _i, .has_late_exif = true});
    ck_assert_str_eq(shown("u8[n, h, w, 1]", "a.png", OPTIONS()), "1x3x1x1: 3 2 1");
    /* The size that is checked on opening is the turned one too. */
    fxq_data_free(fxq_data_open(parse("%%x = placeholder : u8[1, h, w, 1]\n"
                                      "%%y = reshape(%%x, shape=[h])\noutput(%%y)"),
                                "a.png", NULL));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_png_is_turned_by_exif_that_follows_its_pixels, 0, 2);
    tcase_add_test(tests, no_changed_byte_of_a_png_file_changes_its_pixels);
    tcase_add_loop_test(tests, every_kind_of_png_reads_as_a_viewer_shows_it, 0, 2);
    tcase_add_loop_test(tests, every_kind_of_jpeg_reads_as_a_viewer_shows_it, 0, 2);
    tcase_add_test(tests, all_eight_orientations_are_turned_upright);
    tcase_add_test(tests, the_input_decides_layout_channels_and_range);
    tcase_add_test(tests, images_are_cropped_padded_or_stretched);
    tcase_add_test(tests, a_flat_image_stays_flat_at_any_size);
    tcase_add_test(tests, a_folder_gives_its_images_in_order_and_skips_the_rest);
    tcase_add_test(tests, what_cannot_be_read_or_fitted_is_refused);
    tcase_add_loop_test(tests, a_cut_or_damaged_file_is_refused_or_read_safely, 0, 2);
}
