#include "support/models.h"

static fxq_graph *awkward(void) {
    return parse(
        "%s",
        "%x = placeholder \"a \\\"b\\\" \\\\ \\x0a \xc3\xa9 \\xff\" : f32[\"batch size\", n]\n"
        "%f = get_attr \"\" : f32[5] = [-0.0, inf, -inf, nan, 1e-45]\n"
        "%d = get_attr : f64[] = [0.1]\n"
        "%h = get_attr : f16[2] = [65504, 0.333]\n"
        "%i = get_attr : s64[2] = [-9223372036854775808, 9223372036854775807]\n"
        "%none = get_attr : bool[0, 3] = []\n"
        "%input = reshape(%x, shape=[n*\"batch size\"]) from \"<\\x01>\" in \"a.b\"\n"
        "%p = choose_qparams(%x, axis=1, method=symmetric)\n"
        "%z = getitem(%p, index=1)\n"
        "output(%f, %d, %h, %i, %none, \"\" = %input, %z)");
}

static fxq_graph *example(int index) {
    fxq_graph *(*const makers[])(void) = {awkward, small_cnn, small_encoder};
    fxq_graph *g = makers[index]();
    assert_ok();
    return g;
}

START_TEST(text_and_native_files_read_back_the_same) {
    for (int i = 0; i < 3; i++) {
        fxq_graph *g = example(i);
        for (unsigned flags = 0; flags <= FXQ_DUMP_WEIGHTS; flags++)
            ck_assert_str_eq(text_of(keep(fxq_parse(ctx, text_of(g, flags))), flags),
                             text_of(g, flags));
        fxq_save(g, "model.fxq");
        fxq_save_text(g, "model.fxir", FXQ_DUMP_WEIGHTS);
        ck_assert_str_eq(text_of(keep(fxq_load(ctx, "model.fxq")), FXQ_DUMP_WEIGHTS),
                         text_of(g, FXQ_DUMP_WEIGHTS));
        ck_assert_str_eq(text_of(keep(fxq_load(ctx, "model.fxir")), FXQ_DUMP_WEIGHTS),
                         text_of(g, FXQ_DUMP_WEIGHTS));
    }
}
END_TEST

START_TEST(line_ends_marks_and_comments_change_nothing) {
    const char source[] =
        "\xef\xbb\xbf# note\r\nfxir 1\r\n%x = placeholder : f32[2] # why\r\noutput(%x)\r\n";
    write_file("a", source, sizeof source - 1);
    ck_assert_str_eq(text_of(keep(fxq_load(ctx, "a")), 0),
                     "fxir 1\n%x = placeholder \"x\" : f32[2]\noutput(\"x\" = %x)\n");
}
END_TEST

START_TEST(text_errors_give_the_place_and_the_cause) {
    static const char *const cases[][2] = {
        {"%y = relu(%z)", "[format] line 3, column 11: %z is not defined"},
        {"%x = relu(%x)", "[format] line 3, column 1: %x is defined twice"},
        {"%y = rule(%x)", "[unsupported] there is no op 'rule'"},
        {"%y = relu(%x) : f32[3]", "[format] its arguments give f32[2]"},
        {"%y = softmax(%x, axis=2)", "`axis` has 2"},
        {"%y = pad(%x, mode=fold)", "must be one of constant, reflect, edge"},
        {"%y = relu(%x, %x)", "at most 1 arguments"},
        {"%c = get_attr : u8[1] = [256]", "[format] 256 does not fit u8"},
        {"%c = get_attr : f32[2] = [1]", "[format] its list has fewer"},
        {"%c = get_attr : f32[1] = [1, 2]", "[format] its list has more"},
        {"%c = get_attr : f32[99999999999] = [1]",
         sizeof(size_t) == 4 ? "[unsupported] a 32-bit program" : "[format] its list has fewer"},
        {"%c = get_attr : f32[1] = @0", "[format] outside the stored data"},
        {"%c = get_attr \"open : f32[]", "[format] no closing quote"},
        {"%y = getitem(%x, index=0)", "%x is not a tuple"},
        {"output(%x) more", "[format] expected the end of the text, found 'more'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_ptr_null(parse("%%x = placeholder : f32[2]\n%s\noutput(%%x)", cases[i][0]));
        assert_error(cases[i][1]);
    }
    fxq_parse(ctx, "fxir 3");
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "needs a newer fxq");
    fxq_parse(ctx, "fxir 0");
    assert_refusal(FXQ_ERROR_FORMAT, "0 is not a version");
}
END_TEST

START_TEST(no_cut_text_is_taken_for_a_graph) {
    const char *whole = text_of(awkward(), 0);
    for (size_t length = 0; length + 1 < strlen(whole); length++) {
        ck_assert_ptr_null(fxq_parse(ctx, arena_substring(scratch, whole, length)));
        assert_bad_input("line ");
    }
}
END_TEST

START_TEST(a_summary_cannot_be_run_or_saved) {
    fxq_graph *g = keep(fxq_parse(ctx, text_of(small_cnn(), 0)));
    fxq_compile(g, NULL);
    assert_error("'w1' is only a summary");
    fxq_save(g, "model.fxq");
    assert_error("'w1' is only a summary");
}
END_TEST

START_TEST(any_changed_or_missing_byte_is_noticed) {
    fxq_save(awkward(), "good.fxq");
    size_t size = 0;
    char *bytes = read_file("good.fxq", &size);
    for (size_t i = 0; i < size; i++) {
        bytes[i] ^= 0x10;
        write_file("bad.fxq", bytes, size);
        bytes[i] ^= 0x10;
        ck_assert_ptr_null(fxq_load(ctx, "bad.fxq"));
        assert_bad_input("bad.fxq: ");
        write_file("bad.fxq", bytes, i);
        ck_assert_ptr_null(fxq_load(ctx, "bad.fxq"));
        assert_refusal(FXQ_ERROR_FORMAT, i ? "cut off" : "empty");
    }
    bytes[8] = 2;
    write_file("new.fxq", bytes, size);
    fxq_load(ctx, "new.fxq");
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "format version 2 needs a newer fxq");
}
END_TEST

START_TEST(a_loaded_model_can_be_saved_over_its_own_file) {
    fxq_graph *g = small_cnn();
    fxq_save(g, "model.fxq");
    fxq_graph *loaded = keep(fxq_load(ctx, "model.fxq"));
    fxq_save(loaded, "model.fxq");
    fxq_save(small_encoder(), "model.fxq");
    ck_assert_str_eq(text_of(loaded, FXQ_DUMP_WEIGHTS), text_of(g, FXQ_DUMP_WEIGHTS));
}
END_TEST

START_TEST(a_literal_keeps_the_sign_of_its_zero) {
    fxq_graph *g = parse("%%x = placeholder : f32[1]\n%%y = pad(%%x, after=1, value=-0.0)\n"
                         "output(%%y)");
    assert_contains(text_of(g, 0), "value=-0.0");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, text_and_native_files_read_back_the_same);
    tcase_add_test(tests, line_ends_marks_and_comments_change_nothing);
    tcase_add_test(tests, text_errors_give_the_place_and_the_cause);
    tcase_add_test(tests, no_cut_text_is_taken_for_a_graph);
    tcase_add_test(tests, a_summary_cannot_be_run_or_saved);
    tcase_add_test(tests, any_changed_or_missing_byte_is_noticed);
    tcase_add_test(tests, a_loaded_model_can_be_saved_over_its_own_file);
    tcase_add_test(tests, a_literal_keeps_the_sign_of_its_zero);
}
