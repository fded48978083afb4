/* Reading pickles as data. Python's pickletools.dis() explains the bytes. */
#include "support/support.h"

#include "io/pt2/pickle.h"

#define BYTES(literal) literal, sizeof(literal) - 1

/* For a test that gets a result to free. */
static arena values;

static const pickled *read_bytes(const char *bytes, size_t size) {
    static const char *const known[] = {"shapes.Box", NULL};
    /* A read past the end of this copy faults. */
    fxq_tensor copy = random_tensor((fxq_tensor){FXQ_U8, 1, {(fxq_dim)size}});
    memcpy(copy.data, bytes, size);
    values = (arena){.ctx = ctx};
    const pickled *result = pickle_read(&values, copy.data, size, known);
    if (!result)
        arena_free(&values);
    return result;
}

/* Box(7, 300, -2, -2**39, True, {"k": [None, 0.0]}) */
static const char box[] = "\x80\x02"
                          "cshapes\nBox\nq\0(K\7M\x2c\1J\xfe\xff\xff\xff\x8a\5\0\0\0\0\x80\x88"
                          "}X\1\0\0\0k](NG\0\0\0\0\0\0\0\0estR.";

START_TEST(a_call_is_recorded_with_its_arguments) {
    static const int64_t numbers[] = {7, 300, -2, -((int64_t)1 << 39), 1};
    const pickled *whole = read_bytes(BYTES(box));
    assert_ok();
    ck_assert_ptr_null(pickled_arguments(whole, "shapes.Ball"));
    const pickled *arguments = pickled_arguments(whole, "shapes.Box");
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        ck_assert_int_eq(pickled_item(arguments, i)->integer, numbers[i]);
    const pickled *dict = pickled_as(pickled_item(arguments, 5), PICKLED_DICT);
    ck_assert_str_eq(pickled_text(pickled_item(dict, 0), PICKLED_STRING), "k");
    ck_assert_ptr_nonnull(pickled_as(pickled_item(pickled_item(dict, 1), 1), PICKLED_FLOAT));
    ck_assert_ptr_null(pickled_item(arguments, 6));
    arena_free(&values);
}

START_TEST(a_list_may_hold_itself) {
    const pickled *list = read_bytes(BYTES("]q\0h\0a."));
    assert_ok();
    ck_assert_ptr_eq(pickled_item(list, 0), list);
    arena_free(&values);
}

START_TEST(a_pickle_that_is_cut_anywhere_is_refused) {
    for (size_t size = 1; size < sizeof box - 1; size++) {
        ck_assert_ptr_null(read_bytes(box, size));
        assert_refusal(FXQ_ERROR_FORMAT, "cut off or damaged");
    }
}

static const struct {
    const char *bytes;
    size_t size;
    const char *error;
} refusals[] = {
    {BYTES("cshapes\nBall\n."), "[unsupported] names shapes.Ball, which is not among"},
    {BYTES("\x80\4N."), "[unsupported] protocol 2, not 4"},
    {BYTES("(ishapes\nBox\n."), "[unsupported] opcode 0x69"},
    {BYTES("NN\x93."), "[unsupported] opcode 0x93"},
    {BYTES("."), "[format] damaged"},
    {BYTES("NN."), "[format] damaged"},
    {BYTES("Nt."), "[format] damaged"},      /* no mark */
    {BYTES("N(\x85t."), "[format] damaged"}, /* an operand below the mark */
    {BYTES("h\0."), "[format] damaged"},
    {BYTES("Nr\xff\xff\xff\x7f."), "[format] damaged"},
    {BYTES("}(Nu."), "[format] damaged"}, /* a key without a value */
    {BYTES(")Na."), "[format] damaged"},  /* appending to a tuple */
    {BYTES("X\xff\xff\xff\xff."), "[format] damaged"},
    {BYTES("\x8a\x09ghijklmno."), "[format] damaged"},
};

START_TEST(refuses_what_is_unknown_or_damaged) {
    ck_assert_ptr_null(read_bytes(refusals[_i].bytes, refusals[_i].size));
    assert_error(refusals[_i].error);
}

START_TEST(depth_and_size_have_limits) {
    const char *marks = repeated("(", MOST_PICKLE_BYTES + 1);
    ck_assert_ptr_null(read_bytes(marks, 65));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "nested over 64 deep");
    ck_assert_ptr_null(read_bytes(marks, MOST_PICKLE_BYTES + 1));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "over 65536 bytes");
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_call_is_recorded_with_its_arguments);
    tcase_add_test(tests, a_list_may_hold_itself);
    tcase_add_test(tests, a_pickle_that_is_cut_anywhere_is_refused);
    tcase_add_loop_test(tests, refuses_what_is_unknown_or_damaged, 0, COUNT_OF(refusals));
    tcase_add_test(tests, depth_and_size_have_limits);
}
