#include "support/support.h"

#include "base/checksum.h"
#include "base/os/pool.h"
#include "base/text/pattern.h"

#include <unistd.h>

START_TEST(map_keeps_every_key_as_it_grows) {
    map m = {0};
    for (int i = 0; i < 5000; i++)
        map_insert(&m, scratch, arena_format(scratch, "key%d", i))->number = i;
    for (int i = 0; i < 5000; i++)
        ck_assert_int_eq(map_find(&m, arena_format(scratch, "key%d", i))->number, i);
    ck_assert_ptr_null(map_find(&m, "key5000"));
}
END_TEST

START_TEST(checksum_notices_any_changed_bit) {
    uint8_t bytes[101] = {0};
    uint64_t whole = checksum(bytes, sizeof bytes, 0);
    for (size_t bit = 0; bit < 8 * sizeof bytes; bit++) {
        bytes[bit / 8] ^= 1 << bit % 8;
        ck_assert_uint_ne(checksum(bytes, sizeof bytes, 0), whole);
        bytes[bit / 8] = 0;
    }
    ck_assert_uint_ne(checksum(bytes, sizeof bytes - 1, 0), whole);
}
END_TEST

START_TEST(floats_read_back_exactly) {
    text t = {.ctx = ctx};
    for (int i = 0; i < 20000; i++) {
        float value = ldexpf(random_real(-1, 1), (int)random_int(-149, 127));
        const char *end = NULL;
        text_clear(&t);
        text_add_real(&t, value, true);
        ck_assert(parse_real(t.chars, &end, true) == value && !*end);
    }
    text_clear(&t);
    text_add_real(&t, 0.1F, true);
    text_add_real(&t, -2, true);
    ck_assert_str_eq(t.chars, "0.1-2.0");
    text_free(&t);
}
END_TEST

START_TEST(quoting_escapes_controls_and_broken_utf8) {
    text t = {.ctx = ctx};
    text_add_quoted(&t, "a\"\\\n\x1b \xc3\xa9 \xc3 \xed\xa0\x80 \xef\xbf\xbe");
    ck_assert_str_eq(t.chars,
                     "\"a\\\"\\\\\\x0a\\x1b \xc3\xa9 \\xc3 \\xed\\xa0\\x80 \\xef\\xbf\\xbe\"");
    text_free(&t);
}
END_TEST

START_TEST(every_half_survives_a_round_trip) {
    for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
        uint16_t half = (uint16_t)bits;
        fxq_tensor t = {FXQ_F16, .data = &half};
        double value = element_real(&t, 0);
        element_set_real(&t, 0, value);
        ck_assert(isnan(value) ? isnan(element_real(&t, 0)) : half == bits);
    }
}
END_TEST

static void count_task(const void *job, int64_t task, int thread) {
    ((int *)job)[task] += thread < 5 ? 1 : 1000;
}

START_TEST(pool_runs_each_task_once_awake_or_asleep) {
    pool *p = pool_new(ctx, 5);
    for (int round = 0; round < 300; round++) {
        int runs[40] = {0};
        int64_t count = random_int(0, 40);
        if (round % 100 == 0)
            usleep(50000);
        pool_run(p, count, count_task, runs);
        for (int i = 0; i < 40; i++)
            ck_assert_int_eq(runs[i], i < count);
    }
    pool_free(p);
}
END_TEST

START_TEST(options_of_other_sizes_are_understood) {
    struct {
        size_t size;
        int64_t known, newer;
    } theirs = {sizeof theirs, 7, 0}, ours;
    ck_assert(options_read(ctx, &ours, 2 * sizeof(int64_t), &theirs) && ours.known == 7);
    theirs.newer = 1;
    options_read(ctx, &ours, 2 * sizeof(int64_t), &theirs);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "newer version");
    theirs.size = 2 * sizeof(int64_t);
    ck_assert(options_read(ctx, &ours, sizeof ours, &theirs) && ours.newer == 0);
    theirs.size = 0;
    options_read(ctx, &ours, sizeof ours, &theirs);
    assert_error("`size`");
}
END_TEST

START_TEST(names_chosen_to_collide_in_one_map_are_spread_in_the_next) {
    enum { SLOTS = 256, CHOSEN = 100 };
    map studied = {0};
    map attacked = {0};
    bool is_hit[SLOTS] = {0};
    int slots_hit = 0;
    for (int i = 0; attacked.count < CHOSEN; i++) {
        const char *name = arena_format(scratch, "%d_is_longer_than_a_stride_of_the_checksum", i);
        if (map_insert(&studied, scratch, name)->hash % SLOTS)
            continue;
        uint64_t slot = map_insert(&attacked, scratch, name)->hash % SLOTS;
        slots_hit += !is_hit[slot];
        is_hit[slot] = true;
    }
    ck_assert_int_gt(slots_hit, CHOSEN / 2);
}
END_TEST

static const struct {
    const char *pattern, *found, *missed;
} patterns[] = {
    {"^(?:enc|dec)\\.\\d+?$", "dec.12", "dec."},
    {"[^\\w.]\\D", "a/b", "a.b/1"},
    {"\\bfc\\b", "a.fc.1", "a_fc"},
    {"^[][:upper:][.-.]]{2,3}$", "]A-", "]A-A"},
    {"^(a*)*(|b)c)", "aabc)", "aabc"},
    {"(a|aa)+b", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab",
     "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"},
};

START_TEST(a_pattern_finds_one_string_and_misses_another) {
    text_pattern *p = pattern_compile(scratch, patterns[_i].pattern);
    ck_assert(p && pattern_finds(p, patterns[_i].found, false));
    ck_assert(!pattern_finds(p, patterns[_i].missed, false));
}
END_TEST

START_TEST(a_bad_pattern_is_refused_with_the_reason) {
    const char *const refusals[][2] = {
        {"(a", "( is not closed"},
        {"[a-", "[ is not closed"},
        {"[z-a]", "runs backwards"},
        {"[[:word:]]", "no such class"},
        {"a|*", "nothing to repeat"},
        {"a{2,1}", "expected {N}"},
        {"a\\", "ends with a backslash"},
        {"(a)\\1", "refers back"},
        {"(a{999}){99999999999}", "repeats too much"},
        {repeated("(", 5000), "nested too deeply"},
        {arena_format(scratch, "a%s", repeated("{1}", 5000)), "nested too deeply"},
    };
    arena a = {.ctx = ctx};
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        ck_assert_ptr_null(pattern_compile(&a, refusals[i][0]));
        assert_error(refusals[i][1]);
    }
    arena_free(&a);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_pattern_finds_one_string_and_misses_another, 0,
                        COUNT_OF(patterns));
    tcase_add_test(tests, a_bad_pattern_is_refused_with_the_reason);
    tcase_add_test(tests, map_keeps_every_key_as_it_grows);
    tcase_add_test(tests, checksum_notices_any_changed_bit);
    tcase_add_test(tests, floats_read_back_exactly);
    tcase_add_test(tests, quoting_escapes_controls_and_broken_utf8);
    tcase_add_test(tests, every_half_survives_a_round_trip);
    tcase_add_test(tests, pool_runs_each_task_once_awake_or_asleep);
    tcase_add_test(tests, options_of_other_sizes_are_understood);
    tcase_add_test(tests, names_chosen_to_collide_in_one_map_are_spread_in_the_next);
}
