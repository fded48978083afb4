/* The kernels that move, index and resample, at random shapes: each gives its eval's bytes. */
#include "exec/session.h"
#include "lower/places.h"
#include "support/models.h"

#define TEXT(...) arena_format(scratch, __VA_ARGS__)
#define PICK(...) \
    ((const int[]){__VA_ARGS__}[random_int(0, COUNT_OF(((const int[]){__VA_ARGS__})) - 1)])
#define PICK_WORD(...) \
    ((const char *[]){__VA_ARGS__}[random_int(0, COUNT_OF(((const char *[]){__VA_ARGS__})) - 1)])

static const char *list_text(const int *values, int count) {
    const char *list = "";
    for (int i = 0; i < count; i++)
        list = TEXT("%s%s%d", list, i ? ", " : "", values[i]);
    return list;
}

/* Short axes beside long ones, up to enough elements for several tiles and threads. */
static void random_shape(int *shape, int rank, int most) {
    const int first = (int)random_int(0, rank - 1);
    for (int i = 0; i < rank; i++) {
        int *size = &shape[(first + i) % rank];
        *size = (int)min64(PICK(1, 2, 2, 3, 3, 4, 5, 8, 16, 17, 29, 58, 64, 130, 700), most);
        most /= *size;
    }
}

static const char *random_dtype(void) {
    return PICK_WORD("u8", "u8", "s16", "f32", "f32", "s64");
}

/* Integers get random bytes, since most would otherwise be 0. */
static const fxq_tensor *varied_inputs(const fxq_graph *g) {
    const fxq_tensor *inputs = random_inputs(g);
    for (int i = 0; i < fxq_graph_input_count(g); i++)
        for (size_t k = 0, bytes = tensor_bytes(&inputs[i]);
             k < bytes && !dtypes[inputs[i].dtype].is_float; k++)
            ((uint8_t *)inputs[i].data)[k] = (uint8_t)((k + (size_t)i) * 2654435761U >> 13);
    return inputs;
}

static bool same_but_for_nans(const fxq_tensor *a, const fxq_tensor *b) {
    for (int64_t i = 0, count = a->dtype == FXQ_F32 ? tensor_count(a) : 0; i < count; i++)
        if (isnan(((float *)a->data)[i]) && isnan(((float *)b->data)[i]))
            memcpy(element_address(b, i), element_address(a, i), sizeof(float));
    return same_bytes(a, b);
}

static void assert_ran_on_kernels(const fxq_session *s) {
    for (size_t i = 0; i < s->program->steps.count; i++) {
        const op_call *c = s->calls[i].op;
        ck_assert_msg(s->calls[i].kernel || c->op->traits & OP_VIEW || !tensor_count(c->out),
                      "%s has no kernel", c->op->name);
    }
}

/* The graph has one output. */
static void compare(const fxq_graph *g, const fxq_tensor *inputs) {
    const fxq_tensor *expected = interpret(g, inputs);
    assert_ok();
    place p;
    EACH_PLACE(p) {
        if (!p.isa || strstr(p.isa, "vnni")) /* those differ from their bases only in products */
            continue;
        fxq_session *session = open_session(g, p.backend, p.isa, p.threads);
        const fxq_tensor *actual = fxq_run(session, inputs, fxq_graph_input_count(g));
        assert_ok();
        assert_ran_on_kernels(session);
        ck_assert_msg(same_but_for_nans(expected, actual), "%s differs in\n%.1800s", p.isa,
                      text_of(g, 0));
    }
}

static void compare_calls(const int *shape, int rank, const char *calls) {
    fxq_graph *g = parse("%%x = placeholder : %s[%s]\n%s\noutput(%%y)", random_dtype(),
                         list_text(shape, rank), calls);
    assert_ok();
    compare(g, varied_inputs(g));
}

enum { MOST_ELEMENTS = 90000, MOST_RANK = 5 };

START_TEST(transposes) {
    seed((uint64_t)_i);
    const int rank = PICK(2, 2, 3, 3, 4, 5);
    int shape[MOST_RANK];
    int perm[MOST_RANK] = {0};
    random_shape(shape, rank, MOST_ELEMENTS);
    for (int i = 1; i < rank; i++) {
        const int other = (int)random_int(0, i - (i == rank - 1));
        perm[i] = perm[other];
        perm[other] = i;
    }
    compare_calls(shape, rank, TEXT("%%y = transpose(%%x, perm=[%s])", list_text(perm, rank)));
}
END_TEST

START_TEST(expansions) {
    seed((uint64_t)_i);
    const int rank = PICK(1, 2, 3, 4);
    int shape[MOST_RANK];
    random_shape(shape, rank, MOST_ELEMENTS);
    const char *calls = TEXT("%%y = expand(%%x, shape=[%s])", list_text(shape, rank));
    for (int i = 0; i < rank; i++)
        shape[i] = PICK(1, shape[i]);
    compare_calls(shape, rank, calls);
}
END_TEST

START_TEST(slices_of_several_axes) {
    seed((uint64_t)_i);
    const int rank = PICK(1, 2, 3, 4);
    int shape[MOST_RANK];
    random_shape(shape, rank, MOST_ELEMENTS);
    const char *calls = "%v0 = expand(%x)";
    for (int i = 0; i < rank; i++) {
        const int gap = PICK(1, 1, 1, 2, 3, -1, -1, -2);
        const int skipped = (int)random_int(0, PICK(0, shape[i] / 3));
        const int most = (shape[i] - 1 - skipped) / abs(gap) + 1;
        calls = TEXT("%s\n%%v%d = slice(%%v%d, axis=%d, start=%d, count=%d, step=%d)", calls, i + 1,
                     i, i, gap > 0 ? skipped : shape[i] - 1 - skipped,
                     PICK(most, most, (most + 1) / 2), gap);
    }
    compare_calls(shape, rank, TEXT("%s\n%%y = expand(%%v%d)", calls, rank));
}
END_TEST

START_TEST(pads_of_several_axes) {
    seed((uint64_t)_i);
    const int rank = PICK(1, 2, 3, 4);
    int shape[MOST_RANK];
    random_shape(shape, rank, MOST_ELEMENTS / 3);
    const char *mode = (const char *[]){"constant", "reflect", "edge", "wrap"}[_i % 4];
    const char *calls = "%v0 = expand(%x)";
    for (int i = 0; i < rank; i++) {
        const int far = rank < 3 ? 21 : 4;
        calls = TEXT("%s\n%%v%d = pad(%%v%d, axis=%d, before=%d, after=%d, mode=%s, value=%d)",
                     calls, i + 1, i, i, PICK(0, 0, 0, 1, 2, far, -shape[i] / 2),
                     PICK(0, 0, 0, 1, far, -shape[i] / 3), mode, _i % 5 ? 7 : i);
    }
    compare_calls(shape, rank, TEXT("%s\n%%y = expand(%%v%d)", calls, rank));
}
END_TEST

START_TEST(joins) {
    seed((uint64_t)_i);
    int shape[3];
    random_shape(shape, 3, MOST_ELEMENTS);
    const int axis = _i % 3;
    compare_calls(shape, 3,
                  TEXT("%%p = slice(%%x, axis=%d, count=%d)\n%%y = concat(%%p, %%x, %%p, axis=%d)",
                       axis, (int)random_int(0, shape[axis]), axis));
}
END_TEST

START_TEST(a_join_and_a_quantized_batch_norm_are_one_step) {
    seed((uint64_t)_i);
    const int rows = PICK(1, 7, 33, 300);
    const int widths[] = {PICK(8, 12, 32, 64, 77), PICK(8, 16, 32, 130)};
    const int width = _i % 3 ? 2 * widths[0] + widths[1] : widths[0];
    fxq_graph *g = with_random_weights(
        TEXT("%%a = placeholder : f32[2, %d, %d]\n%%b = placeholder : f32[2, %d, %d]\n"
             "%%f = get_attr : f32[1, %d] = range(-2, 2)\n%%h = get_attr : f32[%d] = range(-1, 1)\n"
             "%%s = get_attr : f32[] = [0.011]\n%%z = get_attr : s32[] = [%d]\n"
             "%%j = concat(%%a%s, axis=2)\n%%m = mul(%%j, %%f)\n"
             "%%y = qadd(%%m, none, none, %%h, none, none, %%s, %%z%s)\noutput(%%y)",
             rows, widths[0], rows, widths[1], width, width, PICK(0, 77, 255),
             _i % 3 ? ", %b, %a" : "", PICK_WORD("", ", min=0", ", min=-0.3, max=0.7")));
    const fxq_tensor *inputs = random_inputs(g);
    element_set_real(inputs, random_int(0, tensor_count(inputs) - 1),
                     PICK(1, -1) * (double)INFINITY);
    compare(g, inputs);
    element_set_real(inputs, random_int(0, tensor_count(inputs) - 1), NAN);
    fxq_session *session = open_session(g, "cpu", NULL, 2);
    ck_assert(count_ops(session->program->graph, "qaffine") == 1 &&
              count_ops(session->program->graph, "concat") == 0);
    ck_assert_ptr_null(fxq_run(session, inputs, 2));
    assert_error("NaN");
    session_flags = FXQ_RUN_ALLOW_NAN;
    compare(g, inputs);
    fxq_run_passes(g, "merge-moves", NULL);
    compare(g, inputs);
    session_flags = 0;
}
END_TEST

START_TEST(an_empty_input_is_padded) {
    compare_calls(
        (const int[]){3, 0, 0}, 3,
        "%p = pad(%x, axis=1, before=2, value=5)\n%y = pad(%p, axis=2, after=9, value=5)");
}
END_TEST

/* The graph's second input has the indices, which go through that many axes in turn. One is then
 * made too large, and the error must name it. */
static void compare_indexed(const fxq_graph *g, const int *sizes, int depth, bool negative) {
    assert_ok();
    const fxq_tensor *inputs = varied_inputs(g);
    const int64_t count = tensor_count(&inputs[1]);
    for (int64_t i = 0; i < count; i++)
        element_set_integer(&inputs[1], i,
                            random_int(negative ? -sizes[i % depth] : 0, sizes[i % depth] - 1));
    compare(g, inputs);
    const int64_t bad = random_int(0, count - 1);
    const int size = sizes[bad % depth];
    const int index = PICK(size, -size - 1);
    element_set_integer(&inputs[1], bad, index);
    fxq_session *session = open_session(g, "cpu", NULL, 2);
    ck_assert_ptr_null(fxq_run(session, inputs, fxq_graph_input_count(g)));
    assert_error(TEXT("index %d is outside axis", index));
}

static const char *indexed_inputs(const char *dtype, const int *shape, int rank,
                                  const char *index_shape) {
    return TEXT("%%x = placeholder : %s[%s]\n%%i = placeholder : %s[%s]", dtype,
                list_text(shape, rank), PICK_WORD("s64", "s64", "s32"), index_shape);
}

/* A dtype, and a reduction that has a kernel for it. */
static void random_scatter(const char **dtype, const char **reduce) {
    *dtype = random_dtype();
    *reduce = strcmp(*dtype, "f32") == 0   ? PICK_WORD("none", "add", "mul", "min", "max")
              : strcmp(*dtype, "s64") == 0 ? PICK_WORD("none", "add", "min", "max")
                                           : "none";
}

START_TEST(gathers) {
    seed((uint64_t)_i);
    int shape[3];
    random_shape(shape, 3, MOST_ELEMENTS);
    const int axis = _i % 3;
    const int size = shape[axis];
    const char *index_shape = _i % 7 ? TEXT("%d", size) : "";
    shape[axis] = PICK(1, 2, 9);
    compare_indexed(parse("%s\n%%y = gather(%%x, %%i, axis=%d)\noutput(%%y)",
                          indexed_inputs(random_dtype(), shape, 3, index_shape), axis),
                    &shape[axis], 1, _i % 2);
}
END_TEST

START_TEST(elements_are_gathered_and_scattered) {
    seed((uint64_t)_i);
    int listed[3];
    int shape[3];
    int given[3];
    random_shape(listed, 3, MOST_ELEMENTS / 2);
    const int axis = _i % 3;
    for (int i = 0; i < 3; i++) {
        shape[i] = i == axis ? PICK(1, 2, 9) : listed[i] + PICK(0, 0, 0, 1);
        given[i] = PICK(listed[i], listed[i], 1);
    }
    const char *dtype = NULL;
    const char *reduce = NULL;
    random_scatter(&dtype, &reduce);
    const char *start = TEXT("%s\n%%u = placeholder : %s[%s]\n%%e = expand(%%i, shape=[%s])",
                             indexed_inputs(dtype, shape, 3, list_text(given, 3)), dtype,
                             list_text(listed, 3), list_text(listed, 3));
    /* The flip lets the scatter work in place. */
    const char *calls = _i % 2 ? TEXT("%%y = gather_elements(%%x, %%e, axis=%d)", axis)
                               : TEXT("%%f = slice(%%x, start=%d, count=%d, step=-1)\n"
                                      "%%y = scatter_elements(%%%s, %%e, %%u, axis=%d, reduce=%s)",
                                      shape[0] - 1, shape[0], PICK_WORD("x", "f"), axis, reduce);
    compare_indexed(parse("%s\n%s\noutput(%%y)", start, calls), &shape[axis], 1, PICK(0, 1));
}
END_TEST

START_TEST(blocks_are_gathered_and_scattered) {
    seed((uint64_t)_i);
    int shape[4];
    random_shape(shape, 4, 2000);
    const bool scatters = _i % 2;
    const int batch = scatters ? 0 : PICK(0, 1);
    const int depth = PICK(1, 2, 3);
    const int count = PICK(1, 5, 40);
    const char *dtype = NULL;
    const char *reduce = NULL;
    random_scatter(&dtype, &reduce);
    const char *start = indexed_inputs(
        dtype, shape, 4, TEXT("%s%d, %d", batch ? TEXT("%d, ", shape[0]) : "", count, depth));
    const char *calls =
        scatters
            ? TEXT("%%u = placeholder : %s[%d, %s]\n%%y = scatter_nd(%%x, %%i, %%u, reduce=%s)",
                   dtype, count, list_text(shape + depth, 4 - depth), reduce)
            : TEXT("%%y = gather_nd(%%x, %%i, batch_axes=%d)", batch);
    compare_indexed(parse("%s\n%s\noutput(%%y)", start, calls), shape + batch, depth, PICK(0, 1));
}
END_TEST

/* The literals for resizing some neighbouring axes. */
static const char *random_resize(const int *shape) {
    const int count = PICK(1, 2, 2, 2, 3);
    const int first = (int)random_int(0, 4 - count);
    const int factor = PICK(0, 0, 2, count < 3 ? 3 : 1);
    int axes[3];
    int sizes[3];
    for (int i = 0; i < count; i++) {
        axes[i] = first + i;
        sizes[i] = factor ? factor * shape[axes[i]]
                          : (int)random_int(1, PICK(2, shape[axes[i]], 2 * shape[axes[i]]));
    }
    return TEXT("axes=[%s], sizes=[%s], coordinates=%s", list_text(axes, count),
                list_text(sizes, count), PICK_WORD("half_pixel", "asymmetric", "align_corners"));
}

START_TEST(nearest_resizes) {
    seed((uint64_t)_i);
    int shape[4];
    random_shape(shape, 4, 10000);
    compare_calls(shape, 4,
                  TEXT("%%y = resize_nearest(%%x, %s, rounding=%s)", random_resize(shape),
                       PICK_WORD("floor", "round_prefer_floor", "ceil")));
}
END_TEST

START_TEST(interpolating_resizes) {
    seed((uint64_t)_i);
    int shape[4];
    random_shape(shape, 4, 10000);
    const char *literals = _i % 8 ? random_resize(shape)
                                  : "none, %roi, axes=[1, 3], sizes=[7, 150], outside=3, "
                                    "coordinates=tf_crop_and_resize";
    fxq_graph *g = parse("%%x = placeholder : f32[%s]\n%%roi = placeholder : f32[4]\n"
                         "%%y = resize(%%x, %s, cubic=%s, antialias=%s, zero_taps=%s)\noutput(%%y)",
                         list_text(shape, 4), literals, PICK_WORD("true", "false"),
                         PICK_WORD("true", "false"), PICK_WORD("true", "false"));
    assert_ok();
    const fxq_tensor *inputs = random_inputs(g);
    element_set_real(inputs, random_int(0, tensor_count(inputs) - 1), INFINITY);
    compare(g, inputs);
}
END_TEST

/* Interpolating a plane gives the plane, so the answer is known. */
static double plane_at(int64_t channel, double y, double x) {
    return 1 + (double)channel + 0.25 * y - 0.125 * x;
}

enum { HEIGHT = 40, WIDTH = 50 };

static void fill_with_planes(const fxq_tensor *t) {
    for (int64_t i = 0; i < tensor_count(t); i++) {
        const int64_t line = i / WIDTH;
        element_set_real(t, i,
                         plane_at(line / HEIGHT, (double)(line % HEIGHT), (double)(i % WIDTH)));
    }
}

START_TEST(grid_samples_are_accurate_on_any_threads) {
    const int channels = (const int[]){1, 4, 7}[_i];
    const int64_t points = 900;
    fxq_graph *g =
        parse("%%x = placeholder : f32[2, %d, 40, 50]\n%%g = placeholder : f32[2, 30, 30, 2]\n"
              "%%y = grid_sample(%%x, %%g, align_corners=true)\noutput(%%y)",
              channels);
    const fxq_tensor *inputs = random_inputs(g);
    fill_with_planes(inputs);
    compare(g, inputs);
    const fxq_tensor *y = interpret(g, inputs);
    for (int64_t i = 0; i < tensor_count(y); i++) {
        const float *at =
            (float *)inputs[1].data + 2 * (i / points / channels * points + i % points);
        const double exact =
            plane_at(i / points, (at[1] + 1.0) / 2 * (HEIGHT - 1), (at[0] + 1.0) / 2 * (WIDTH - 1));
        if (fabs(element_real(y, i) - exact) > 6e-6)
            ck_abort_msg("%.9g is not %.9g", element_real(y, i), exact);
    }
}
END_TEST

/* The mean of a plane over a bin is its value at the centre, however many samples there are. */
START_TEST(box_averages_are_accurate_on_any_threads) {
    fxq_graph *g =
        parse("%%x = placeholder : f32[2, 5, 40, 50]\n%%b = placeholder : f32[1, 4]\n"
              "%%i = placeholder : s64[1]\n"
              "%%y = roi_align(%%x, %%b, %%i, height=2, width=4, samples=%d)\noutput(%%y)",
              (const int[]){0, 2, 64}[_i]);
    const fxq_tensor *inputs = random_inputs(g);
    fill_with_planes(inputs);
    memcpy(inputs[1].data, (float[]){4, 2, 44, 34}, 4 * sizeof(float));
    element_set_integer(&inputs[2], 0, 1);
    compare(g, inputs);
    const fxq_tensor *y = interpret(g, inputs);
    for (int i = 0; i < 5 * 8; i++) {
        const int row = i % 8 / 4;
        const double exact = plane_at(5 + i / 8, 10 + 16 * row, 9 + 10 * (i % 4));
        ck_assert_double_eq_tol(element_real(y, i), exact, 2e-5);
    }
    element_set_integer(&inputs[2], 0, 2);
    ck_assert_ptr_null(fxq_run(open_session(g, "cpu", NULL, 2), inputs, 3));
    assert_error("image 2 is outside a batch of 2");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, transposes, 0, 120);
    tcase_add_loop_test(tests, expansions, 0, 50);
    tcase_add_loop_test(tests, slices_of_several_axes, 0, 80);
    tcase_add_loop_test(tests, pads_of_several_axes, 0, 80);
    tcase_add_loop_test(tests, joins, 0, 30);
    tcase_add_loop_test(tests, a_join_and_a_quantized_batch_norm_are_one_step, 0, 24);
    tcase_add_test(tests, an_empty_input_is_padded);
    tcase_add_loop_test(tests, gathers, 0, 40);
    tcase_add_loop_test(tests, elements_are_gathered_and_scattered, 0, 80);
    tcase_add_loop_test(tests, blocks_are_gathered_and_scattered, 0, 40);
    tcase_add_loop_test(tests, nearest_resizes, 0, 50);
    tcase_add_loop_test(tests, interpolating_resizes, 0, 64);
    tcase_add_loop_test(tests, grid_samples_are_accurate_on_any_threads, 0, 3);
    tcase_add_loop_test(tests, box_averages_are_accurate_on_any_threads, 0, 3);
}
