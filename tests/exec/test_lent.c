/* Runs in the caller's buffers and arena. */
#include "exec/session.h"
#include "support/lent.h"
#include "support/models.h"

enum { MOST_OUTPUTS = 6, ROOM = 4096 };

#define X "%x = placeholder : f32[n]\n"
#define SELECTED                                                                 \
    "%zero = get_attr : f32[] = [0]\n%mask = less(%zero, %x)\n"                  \
    "%ones = cast(%mask, dtype=s64)\n%total = sum(%ones, axes=[0])\n"            \
    "%read = read_sizes(%total, sizes=[k])\n%places = nonzero(%mask, count=k)\n" \
    "%flat = reshape(%places, shape=[k])\n%kept = gather(%x, %flat)\n"

static const char pair[] = X "%a = neg(%x)\n%s = cumsum(%a)\n%b = cast(%s, dtype=f64)\n"
                             "%t = cumsum(%b)\noutput(\"a\" = %a, \"t\" = %t)";
static const char selecting[] = X SELECTED "%late = abs(%x)\noutput(%mask, %kept, %late)";

static const char *const sources[] = {
    pair,
    selecting,
    /* An input, a constant, and one value three times. */
    X "%c = get_attr : f32[3] = [1, 2, 3]\n%y = neg(%x)\n%v = reshape(%y, shape=[1, n])\n"
      "output(%x, %c, %v, %y, \"again\" = %y)",
    /* Values that depend only on sizes: an output, its view, and one that a session would keep. */
    X "%i = iota(count=n)\n%f = cast(%i)\n%v = reshape(%f, shape=[1, n])\n%y = add(%v, %x)\n"
      "%s = cumsum(%f)\n%z = mul(%s, %x)\noutput(%v, %y, %z)",
    /* Outputs that later steps view, would write over, or would nest in their own results. */
    X "%a = neg(%x)\n%part = slice(%a, count=n - 1)\n%b = cumsum(%part)\n%c = abs(%b)\n"
      "%j = concat(%a, %c)\n%same = expand(%j, shape=[2*n - 1])\n%y = cumsum(%same)\n"
      "output(%a, %j, %y)",
    /* One of a tuple's results. */
    X "%both = topk(%x, count=2)\n%v = getitem(%both, index=0)\n%i = getitem(%both, index=1)\n"
      "%y = neg(%v)\noutput(%y, %i)",
    /* A loop whose body grows, and reads an output. */
    X "%a = abs(%x)\n%trip = loop(%x, most=3)\n%read = read_sizes(%trip, sizes=[i])\n"
      "%v = loop_value(%trip, shape=[n + i*n])\n%s = cumsum(%v)\n%next = concat(%s, %a)\n"
      "%trips = repeat(%trip, none, %next)\n%y = loop_value(%trips, shape=[4*n])\noutput(%a, %y)",
    /* And one whose body shrinks, so that its last trip does not need the most. */
    X "%all = concat(%x, %x, %x, %x)\n%trip = loop(%all, most=3)\n"
      "%read = read_sizes(%trip, sizes=[i])\n%v = loop_value(%trip, shape=[4*n - i*n])\n"
      "%s = cumsum(%v)\n%next = slice(%s, count=3*n - i*n)\n%trips = repeat(%trip, none, %next)\n"
      "%y = loop_value(%trips, shape=[n])\noutput(%y)",
};

static fxq_tensor floats(int64_t count) {
    return random_tensor((fxq_tensor){FXQ_F32, 1, {count}});
}

static fxq_buffer room(size_t bytes) {
    return (fxq_buffer){arena_alloc(scratch, 1, ROOM), bytes};
}

static void assert_right(const fxq_graph *g, const fxq_tensor *x, const fxq_tensor *actual) {
    assert_ok();
    const fxq_tensor *expected = interpret(g, x);
    for (int i = 0; i < fxq_graph_output_count(g); i++)
        ck_assert_msg(same_bytes(&expected[i], &actual[i]), "output %d", i);
}

/* Lends the outputs that `lent` has a bit for, and spoils them afterwards. */
static void run_with_buffers(const fxq_graph *g, fxq_session *s, fxq_tensor x, int64_t lent) {
    const int count = fxq_graph_output_count(g);
    fxq_buffer outputs[MOST_OUTPUTS] = {{0}};
    for (int i = 0; i < count; i++)
        outputs[i] = lent >> i & 1 ? room(ROOM) : outputs[i];
    const fxq_tensor *results = fxq_run_into(s, &x, 1, outputs, count, NULL);
    assert_right(g, &x, results);
    for (int i = 0; i < count; i++) {
        ck_assert(!outputs[i].data || results[i].data == outputs[i].data);
        if (outputs[i].data)
            memset(outputs[i].data, 0xff, ROOM);
    }
}

START_TEST(results_are_the_same_in_any_memory) {
    const fxq_graph *g = parse("%s", sources[_i]);
    fxq_session *s = open_session(g, NULL, NULL, 2);
    for (int round = 0; round < 12; round++) {
        const int64_t count = 16 * random_int(1, 3);
        const int64_t lent = random_int(0, (1 << MOST_OUTPUTS) - 1);
        for (int again = 0; again < 3; again++) {
            const fxq_tensor x = floats(count);
            if (round % 4 == 0)
                assert_right(g, &x, run_in_lent_memory(g, s, &x, 1));
            else if (round % 4 == 3)
                assert_right(g, &x, fxq_run(s, &x, 1));
            else
                run_with_buffers(g, s, x, round % 4 == 1 ? -1 : lent);
        }
    }
}
END_TEST

/* The session cannot tell from the address that another has used the arena. */
START_TEST(an_arena_holds_nothing_between_runs) {
    const fxq_graph *g = parse("%s", sources[_i]);
    const int count = fxq_graph_output_count(g);
    fxq_session *s = open_session(g, NULL, NULL, 1);
    const fxq_buffer work = room(ROOM);
    fxq_buffer outputs[MOST_OUTPUTS];
    for (int i = 0; i < count; i++)
        outputs[i] = room(ROOM);
    for (int call = 0; call < 3; call++) {
        const fxq_tensor x = floats(16);
        memset(work.data, 0xff, ROOM);
        assert_right(g, &x, fxq_run_into(s, &x, 1, outputs, count, &work));
    }
}
END_TEST

static void note_result(void *user, const fxq_step *done) {
    *(void **)user = done->result->data;
}

START_TEST(kernels_write_straight_into_the_buffer_and_nothing_is_allocated) {
    const fxq_graph *g = small_cnn();
    fxq_program *program = fxq_compile(g, NULL);
    void *written = NULL;
    fxq_session *s = fxq_session_new(
        ctx, program,
        &(fxq_session_options){sizeof(fxq_session_options), 1, &written, note_result});
    fxq_tensor x = {FXQ_F32, 4, {2, 3, 16, 16}};
    fxq_buffer work = {0};
    const fxq_tensor *type = fxq_run_sizes(s, &x, 1, &work.bytes);
    assert_ok();
    ck_assert(same_type(type, &(fxq_tensor){FXQ_F32, 2, {2, 5}}) && !type->data);
    work.data = arena_alloc(scratch, 1, work.bytes);
    x = random_tensor(x);
    const fxq_buffer outputs[] = {room(40), room(40)};
    const long allocations = memory.allocations;
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        ck_assert(fxq_run_into(s, &x, 1, &outputs[i], 1, &work));
        ck_assert_ptr_eq(written, outputs[i].data);
    }
    ck_assert_int_eq(memory.allocations, allocations);
    ck_assert_ptr_null(s->stages->activations.memory);
    ck_assert_uint_eq(fxq_session_arena_bytes(s), work.bytes);
    ck_assert(memcmp(run_on(g, &x, NULL, NULL, 1)->data, outputs[1].data, 40) == 0);
    fxq_session_free(s);
    fxq_program_free(program);
}
END_TEST

START_TEST(a_size_that_depends_on_data_is_unknown_until_a_run) {
    fxq_session *s = open_session(parse("%s", selecting), NULL, NULL, 1);
    const fxq_tensor x = {FXQ_F32, 1, {4}, (float[]){1, -2, 3, 4}};
    for (int call = 0; call < 2; call++) {
        const fxq_tensor *types = fxq_run_sizes(s, &x, 1, NULL);
        assert_ok();
        ck_assert(types[0].shape[0] == 4 && types[2].shape[0] == 4);
        ck_assert_int_eq(types[1].shape[0], FXQ_UNKNOWN_SIZE);
        ck_assert_int_eq(fxq_run(s, &x, 1)[1].shape[0], 3);
    }
    const fxq_tensor *kept = fxq_run(s, &x, 1) + 1;
    size_t bytes = 0;
    const fxq_tensor other = {FXQ_F32, 1, {4}, (float[]){-1, 5, -3, 6}};
    ck_assert_int_eq(fxq_run_sizes(s, &other, 1, &bytes)[1].shape[0], 2);
    ck_assert(same_bytes(kept, &(fxq_tensor){FXQ_F32, 1, {3}, (float[]){1, 3, 4}}));

    const fxq_buffer outputs[] = {room(4), room(8), room(16)};
    ck_assert(fxq_run_into(s, &other, 1, outputs, 3, &(fxq_buffer){room(0).data, bytes}));
    fxq_run_into(s, &x, 1, outputs, 3, NULL);
    assert_error("needs 12 bytes, but its buffer has 8");
    fxq_run_into(s, &x, 1, outputs, 3, &(fxq_buffer){room(0).data, 0});
    assert_error("the arena has 0 bytes, but the run needs at least");
}
END_TEST

START_TEST(unfit_memory_is_refused_and_the_session_goes_on) {
    const fxq_graph *g = parse("%s", pair);
    fxq_session *s = open_session(g, NULL, NULL, 1);
    char *const at = room(ROOM).data;
    const fxq_tensor x = {FXQ_F32, 1, {16}, memcpy(at + 512, floats(16).data, 64)};
    char *const own = fxq_run(s, &x, 1)->data;
    const fxq_buffer a = {at, 64};
    const fxq_buffer t = {at + 64, 128};
    const fxq_buffer work = {at + 1024, 1024};
    const struct {
        fxq_buffer outputs[2], arena;
        const char *error;
    } cases[] = {
        {{{at, 63}, t}, work, "output 'a' needs 64 bytes, but its buffer has 63"},
        {{a, {0}}, work, "output 't' needs 128 bytes, but its buffer has 0"},
        {{a, {at + 68, 128}}, work, "the buffer of output 't' must be aligned to 8 bytes"},
        {{a, t}, {at + 1056, 1024}, "the arena must be aligned to 64 bytes"},
        {{a, t}, {at + 1024, 64}, "the arena has 64 bytes, but the run needs "},
        {{a, {at + 56, 128}}, work, "the buffer of output 't' overlaps the buffer of output 'a'"},
        {{{at + 452, 64}, t}, work, "the buffer of output 'a' overlaps input 'x'"},
        {{{at + 572, 64}, t}, work, "the buffer of output 'a' overlaps input 'x'"},
        {{a, t}, {at + 256, 1024}, "the arena overlaps input 'x'"},
        {{a, {at + 2040, 128}}, work, "the buffer of output 't' overlaps the arena"},
        {{{own, 64}, t}, work, "overlaps the session's own memory"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert(!fxq_run_into(s, &x, 1, cases[i].outputs, 2, &cases[i].arena));
        assert_error(cases[i].error);
        assert_right(g, &x, fxq_run_into(s, &x, 1, (fxq_buffer[]){a, t}, 2, &work));
    }
    fxq_run_into(s, &x, 1, &a, 1, NULL);
    assert_error("the model has 2 outputs, but got 1 buffers");
    fxq_run_into(s, &x, 1, NULL, 0, &work);
    assert_error("but got 0 buffers");
    fxq_run_sizes(s, &(fxq_tensor){FXQ_S8, 1, {16}}, 1, NULL);
    assert_error("input 'x': expected f32[n]");
}
END_TEST

START_TEST(a_copy_that_does_not_fit_leaves_the_state_as_it_was) {
    fxq_session *s = open_session(
        parse("%s", "%x = placeholder : f32[2]\n%h = placeholder : f32[2]\n%next = add(%h, %x)\n"
                    "output(\"y\" = %next, \"again\" = %next, \"next\" = %next)"),
        NULL, NULL, 1);
    fxq_keep_state(s,
                   &(fxq_state_options){sizeof(fxq_state_options), (const char *[]){"next=h"}, 1});
    const fxq_tensor x = {FXQ_F32, 1, {2}, (float[]){1, 2}};
    fxq_buffer outputs[] = {room(8), room(4), {0}};
    fxq_run_into(s, &x, 1, outputs, 3, NULL);
    assert_error("output 'again' needs 8 bytes");
    outputs[1].bytes = 8;
    for (int call = 1; call <= 3; call++) {
        ck_assert(fxq_run_into(s, &x, 1, outputs, 3, NULL));
        ck_assert(((float *)outputs[0].data)[1] == (float)(2 * call));
        ck_assert(((float *)outputs[1].data)[0] == (float)call);
        memset(outputs[0].data, 0xff, 8);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, results_are_the_same_in_any_memory, 0, COUNT_OF(sources));
    tcase_add_loop_test(tests, an_arena_holds_nothing_between_runs, 0, COUNT_OF(sources));
    tcase_add_test(tests, kernels_write_straight_into_the_buffer_and_nothing_is_allocated);
    tcase_add_test(tests, a_size_that_depends_on_data_is_unknown_until_a_run);
    tcase_add_test(tests, unfit_memory_is_refused_and_the_session_goes_on);
    tcase_add_test(tests, a_copy_that_does_not_fit_leaves_the_state_as_it_was);
}
