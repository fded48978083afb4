/* Small files of data, settings, rules and statistics that ask for much, each under a cap on memory
 * and processor time. docs/limits.md has the limits. */
#include "io/data/npy.h"
#include "io/image_files.h"
#include "quant/stats/stats.h"
#include "support/models.h"

#include "base/checksum.h"

#include <fxq/config.h>
#include <fxq/data.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

static const char *const option_names[] = {"ops", NULL};

static fxq_graph *taking(const char *type) {
    return parse("%%x = placeholder : %s\noutput(%%x)", type);
}

static void read_first(const char *type, const char *path, fxq_data_use purpose) {
    fxq_samples *data = fxq_data_open(
        taking(type), path, &(fxq_data_options){sizeof(fxq_data_options), .use = purpose});
    if (data)
        data->read(data->user, 0);
    fxq_data_free(data);
}

static void write_text(const char *path, const char *string) {
    write_file(path, string, strlen(string));
}

static void load_rules_and_rewrite(fxq_graph *g, const char *path) {
    fxq_rules *rules = fxq_rules_new(ctx);
    fxq_rules_load(rules, path);
    fxq_rewrite(g, rules);
    fxq_rules_free(rules);
}

START_TEST(no_reader_waits_for_a_pipe_or_drains_a_device) {
    ck_assert(mkfifo("pipe", 0600) == 0 && mkfifo("pipe.png", 0600) == 0 &&
              mkdir("in", 0700) == 0 && symlink("/dev/zero", "in/a.npy") == 0);
    static const char *const paths[] = {"pipe", "pipe.png", "/dev/zero", "in"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        read_first("f32[1, 3, 2, 2]", paths[i], FXQ_DATA_CALLS);
        assert_refusal(FXQ_ERROR_IO, "expected a regular file, not a pipe or device");
        fxq_stats_load(ctx, paths[i]);
        assert_refusal(FXQ_ERROR_IO, "expected a regular file");
        load_rules_and_rewrite(NULL, paths[i]);
        assert_refusal(FXQ_ERROR_IO, "expected a regular file");
    }
    fxq_config_load(ctx, "pipe", option_names);
    assert_refusal(FXQ_ERROR_IO, "pipe: nothing is written to the pipe");
    fxq_config_load(ctx, "/dev/zero", option_names);
    assert_refusal(FXQ_ERROR_FORMAT, "at most 4 MiB");
}
END_TEST

/* Arrays */

static void put(text *t, uint64_t number, size_t bytes) {
    text_append(t, (const char *)&number, bytes);
}

/* What a member's two headers have in common. Both leave the sizes to the extra field. */
static void put_member_fields(text *t, int method) {
    put(t, 45, 4);
    put(t, (uint64_t)method, 2);
    put(t, 0, 8);
    put(t, UINT64_MAX, 8);
    put(t, strlen("x.npy"), 2);
    put(t, 20, 2);
}

static void put_name_and_sizes(text *t, uint64_t unpacked, uint64_t packed) {
    text_add(t, "x.npy");
    put(t, 1 | 16 << 16, 4);
    put(t, unpacked, 8);
    put(t, packed, 8);
}

/* An archive that lists an array of that type, but holds its header and then `filler` bytes. */
static void write_forged_npz(fxq_tensor type, bool column_major, int method, size_t filler,
                             int copies, int ends) {
    char header[NPY_HEADER_BYTES] = "";
    size_t length = npy_format(header, &type);
    for (size_t i = 0; column_major && i < strlen("False"); i++)
        ((char *)memmem(header, length, "order': ", 8))[8 + i] = "True "[i];
    text t = {.ctx = ctx};
    uint64_t unpacked = length + tensor_bytes(&type);
    uint64_t packed = method == ZIP_CM_STORE && filler == 0 ? unpacked : length + filler;
    text_add(&t, "PK\3\4");
    put_member_fields(&t, method);
    put_name_and_sizes(&t, unpacked, packed);
    if (method != ZIP_CM_STORE) /* the start of a block that is not compressed */
        put(&t, UINT16_MAX << 8, 5);
    text_append(&t, header, length);
    text_append(&t, arena_alloc(scratch, filler, 1), filler);
    size_t directory = t.length;
    for (int i = 0; i < copies; i++) {
        text_append(&t, "PK\1\2\55", 6);
        put_member_fields(&t, method);
        put(&t, 0, 8);
        put(&t, 0, 6);
        put_name_and_sizes(&t, unpacked, packed);
    }
    size_t directory_bytes = t.length - directory;
    for (int i = 0; i < ends; i++) {
        text_append(&t, "PK\5\6\0\0\0", 8);
        put(&t, (uint64_t)copies << 16 | (uint64_t)copies, 4);
        put(&t, directory << 32 | directory_bytes, 8);
        put(&t, 0, 2);
    }
    write_file("a.npz", t.chars, t.length);
    text_free(&t);
}

static const struct {
    int64_t rows, columns;
    bool column_major;
    int method;
    size_t filler;
    int copies, ends;
    const char *error;
} archives[] = {
    {1, 1L << 36, false, ZIP_CM_STORE, 0, 1, 1,
     "[format] too short for an array of 68719476864 bytes"},
    {1, 1L << 36, false, ZIP_CM_STORE, 9, 1, 1, "[format] too short for an array"},
    {1, 1L << 29, false, ZIP_CM_DEFLATE, 9999, 1, 1, "[format] too short for an array"},
    {1, 1L << 31, false, ZIP_CM_DEFLATE, 3 << 20, 1, 1,
     "[unsupported] unpacks to over 1 GiB for one call"},
    {1 << 20, 17 << 10, true, ZIP_CM_DEFLATE, 17 << 20, 1, 1,
     "[unsupported] over 16 GiB in Fortran order"},
    {1, 1L << 36, false, ZIP_CM_BZIP2, 99, 1, 1, "[unsupported] its compression method is 12"},
    {1, 0, false, ZIP_CM_STORE, 0, 2, 1, "[format] two arrays of that name"},
    {1, 0, false, ZIP_CM_STORE, 0, 30000, 2900, "[format] it has 2900 end records"},
};

START_TEST(an_archive_is_not_taken_at_its_word) {
    write_forged_npz((fxq_tensor){FXQ_U8, 2, {archives[_i].rows, archives[_i].columns}},
                     archives[_i].column_major, archives[_i].method, archives[_i].filler,
                     archives[_i].copies, archives[_i].ends);
    read_first("u8[n, m]", "a.npz", FXQ_DATA_SAMPLES);
    assert_error(archives[_i].error);
}
END_TEST

START_TEST(empty_samples_cannot_be_without_number) {
    fxq_save_arrays(ctx, "a.npy", NULL, &(fxq_tensor){FXQ_U8, 2, {1L << 40, 0}}, 1);
    read_first("u8[n, m]", "a.npy", FXQ_DATA_SAMPLES);
    assert_error("the 1099511627776 samples have no elements");
}
END_TEST

/* Images */

static char *find_marker(char *bytes, size_t size, const char *marker) {
    char *at = memmem(bytes, size, marker, 2);
    ck_assert_ptr_nonnull(at);
    return at;
}

/* Puts `count` copies of the piece before that marker of a.jpg. */
static void insert_in_jpeg(const char *marker, const void *piece, size_t length, int count) {
    size_t size = 0;
    char *bytes = read_file("a.jpg", &size);
    size_t at = (size_t)(find_marker(bytes, size, marker) - bytes);
    text t = {.ctx = ctx};
    text_append(&t, bytes, at);
    while (count--)
        text_append(&t, piece, length);
    text_append(&t, bytes + at, size - at);
    write_file("a.jpg", t.chars, t.length);
    text_free(&t);
}

START_TEST(a_few_bytes_cannot_claim_many_pixels) {
    /* Arithmetic coding goes on without data. */
    write_flat_jpeg("a.jpg", (image){8, 8, JCS_RGB, 3, "abc", .arithmetic = true});
    size_t size = 0;
    char *bytes = read_file("a.jpg", &size);
    memset(find_marker(bytes, size, "\xff\xc9") + 5, 0x2c, 4);
    write_file("a.jpg", bytes, size);
    read_first("f32[1, 3, h, w]", "a.jpg", FXQ_DATA_SAMPLES);
    assert_refusal(FXQ_ERROR_FORMAT, "bytes are too few for 11308 x 11308 pixels");

    /* As dense as a real file gets. */
    enum { SIDE = 4096 };
    write_png("a.png",
              (image){SIDE, SIDE, PNG_COLOR_TYPE_GRAY, 1, arena_alloc(scratch, SIDE, SIDE / 8)});
    fxq_data_free(fxq_data_open(taking("f32[1, 3, 2, 2]"), "a.png", NULL));
    assert_ok();
    bytes = read_file("a.png", &size);
    write_file("a.png", bytes, size / 2);
    fxq_data_open(taking("f32[1, 3, 2, 2]"), "a.png", NULL);
    assert_refusal(FXQ_ERROR_FORMAT, "bytes are too few for 4096 x 4096 pixels");

    write_flat_jpeg("a.jpg", (image){2600, 1, JCS_GRAYSCALE, 1, "a"});
    read_first("f32[1, 3, 224, w]", "a.jpg", FXQ_DATA_SAMPLES);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "an input of 582400 x 224 pixels is too large");
}
END_TEST

START_TEST(markers_and_scans_cannot_take_long) {
    write_flat_jpeg("a.jpg", (image){2, 1, JCS_GRAYSCALE, 1, "a", 6, true});
    insert_in_jpeg("\xff\xe1", "\xff\xe1\0\2", 4, 1000000);
    read_first("u8[1, 1, h, w]", "a.jpg", FXQ_DATA_SAMPLES);
    assert_ok();

    /* The first scan, of the blocks' means, is valid however often it comes. */
    write_flat_jpeg("a.jpg", (image){8, 8, JCS_GRAYSCALE, 1, "a", 1, true, true});
    static const char scan[] = "\xff\xda\0\x08\1\1\0\0\0\0";
    insert_in_jpeg("\xff\xda", scan, sizeof scan - 1, 300);
    read_first("u8[1, 1, h, w]", "a.jpg", FXQ_DATA_SAMPLES);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "more than 256 scans");
}
END_TEST

START_TEST(exif_directories_cannot_go_round) {
    enum { ENTRIES = 5400 };
    text t = {.ctx = ctx};
    text_append(&t,
                "\xff\xe1\xfd\x32"
                "Exif\0\0II*\0\x08\0\0",
                18);
    put(&t, ENTRIES, 2);
    for (int i = 0; i < ENTRIES; i++)
        text_append(&t, "\x69\x87\4\0\1\0\0\0\x08\0\0", 12);
    write_flat_jpeg("a.jpg", (image){1, 1, JCS_GRAYSCALE, 1, "a"});
    insert_in_jpeg("\xff\xe1", t.chars, t.length, 1);
    text_free(&t);
    read_first("u8[1, 1, h, w]", "a.jpg", FXQ_DATA_SAMPLES);
    assert_refusal(FXQ_ERROR_FORMAT, "a.jpg: the image's EXIF data has too many entries");
}
END_TEST

/* YAML */

static const struct {
    const char *head, *piece;
    int count;
    const char *tail, *error;
} documents[] = {
    {"", "[", 1000000, "", "[format] the nesting is too deep"},
    {"", "- ", 1000000, "", "[format] the nesting is too deep"},
    {"ops: [", "a,", 2000000, "]", "[format] too many values"},
    {"ops: [", "&a# a,", 300000, "]", "[format] too many anchors"},
    {"", "%TAG !a#! a\n", 200000, "---\nops: a", "[unsupported] c.yaml:1: %TAG is not supported"},
    {"---\n", "%TAG !a#! a\n", 200000, "---\nops: a",
     "[unsupported] c.yaml:2: %TAG is not supported"},
    {"x-0: &a0 {ops: a}\n", "x-#: &a# {<<: [*a^, *a^, *a^]}\n", 30, "<<: *a30",
     "expands to too many values"},
    {"", " ", 5000000, "", "[format] at most 4 MiB"},
};

START_TEST(yaml_past_a_limit_is_refused) {
    write_text("c.yaml", arena_format(scratch, "%s%s%s", documents[_i].head,
                                      repeated(documents[_i].piece, documents[_i].count),
                                      documents[_i].tail));
    ck_assert_ptr_null(fxq_config_load(ctx, "c.yaml", option_names));
    assert_error(documents[_i].error);
}
END_TEST

/* Rules */

static const char *nested(const char *opener, int depth, const char *core) {
    return arena_format(scratch, "%s%s%s", repeated(opener, depth), core, repeated(")", depth));
}

/* A full tree of adds, whose last leaf is that. */
static const char *sums(int depth, const char *last) {
    return depth ? arena_format(scratch, "add(%s, %s)", sums(depth - 1, "x"), sums(depth - 1, last))
                 : last;
}

START_TEST(rules_cannot_work_without_end) {
    const char *tall = nested("abs(", 40, "x");
    const char *const cases[][2] = {
        {repeated("r: abs(x) -> x\n", 100000), "[unsupported] at most 1 MiB of rules"},
        {arena_format(scratch, "r: %s -> x", nested("abs(", 100000, "x")),
         "[format] at most 48 terms"},
        {"a: add(x, y) -> sub(x, y)\nb: sub(x, y) -> add(x, y)", "keeps firing"},
        {arena_format(scratch, "r: add(x, y) -> add(%s, y)", tall), "rule 'r' keeps firing"},
        {repeated(arena_format(scratch, "r#: add(x, y) ->? cast(%s, dtype=s8)\n", tall), 3000),
         "[unsupported] too many replacements were built and dropped"},
        {arena_format(scratch, "r: add(%s, %s) -> x", sums(3, "x"), sums(4, "7")),
         "[unsupported] matching takes too many steps"},
    };
    fxq_graph *g = parse("%%x0 = placeholder : f32[2]\n%soutput(%%x200)",
                         repeated("%x# = add(%x^, %x^)\n", 200));
    write_text("rules", cases[_i][0]);
    load_rules_and_rewrite(g, "rules");
    assert_error(cases[_i][1]);
    ck_assert_int_eq(fxq_graph_verify(g), FXQ_OK);
}
END_TEST

/* Statistics */

static fxq_stats *stats_of_one_value(float value) {
    fxq_graph *g = taking("f32[1]");
    fxq_tensor input = {FXQ_F32, 1, {1}, &value};
    fxq_samples *data = fxq_data_from_arrays(g, &input, 1, NULL);
    fxq_stats *stats = fxq_calibrate(g, data, NULL);
    fxq_data_free(data);
    assert_ok();
    return stats;
}

START_TEST(statistics_cannot_multiply_their_histograms) {
    enum { COUNT_AT = 80, ENTRIES_AT = 88, COPIES = 100000 };
    fxq_stats *stats = stats_of_one_value(0);
    fxq_stats_save(stats, "a.stats");
    fxq_stats_free(stats);
    size_t size = 0;
    const char *bytes = read_file("a.stats", &size);
    text t = {.ctx = ctx};
    text_append(&t, bytes, COUNT_AT);
    put(&t, COPIES, 8);
    for (int i = 0; i < COPIES; i++)
        text_append(&t, bytes + ENTRIES_AT, size - ENTRIES_AT - 8);
    put(&t, checksum(t.chars, t.length, 0), 8);
    write_file("a.stats", t.chars, t.length);
    text_free(&t);
    ck_assert_ptr_null(fxq_stats_load(ctx, "a.stats"));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "over 8192 tensors of nothing but zeros");
}
END_TEST

START_TEST(merging_has_limits_on_shards_and_counts) {
    fxq_stats *into = stats_of_one_value(1);
    fxq_stats *from = stats_of_one_value(2);
    into->entries.at[0].seen.count = MOST_COUNT;
    fxq_stats_merge(into, from);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "over 2^56 values");
    while (into->shards.count < MOST_SHARDS)
        ck_assert(VEC_PUSH(&into->arena, &into->shards, ((shard){0, 1, 2})));
    fxq_stats_merge(into, from);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "at most 16384 shards");
    fxq_stats_free(into);
    fxq_stats_free(from);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_caps, NULL);
    tcase_add_test(tests, no_reader_waits_for_a_pipe_or_drains_a_device);
    tcase_add_loop_test(tests, an_archive_is_not_taken_at_its_word, 0, COUNT_OF(archives));
    tcase_add_test(tests, empty_samples_cannot_be_without_number);
    tcase_add_test(tests, exif_directories_cannot_go_round);
    tcase_add_test(tests, a_few_bytes_cannot_claim_many_pixels);
    tcase_add_test(tests, markers_and_scans_cannot_take_long);
    tcase_add_loop_test(tests, yaml_past_a_limit_is_refused, 0, COUNT_OF(documents));
    tcase_add_loop_test(tests, rules_cannot_work_without_end, 0, 6);
    tcase_add_test(tests, statistics_cannot_multiply_their_histograms);
    tcase_add_test(tests, merging_has_limits_on_shards_and_counts);
}
