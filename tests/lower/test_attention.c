/* Attention in float and with int8 products: the kernels against eval, and eval against double. */
#include "lower/places.h"

#include <float.h>

#define TEXT(...) arena_format(scratch, __VA_ARGS__)
#define PICK(...) \
    ((const int[]){__VA_ARGS__}[random_int(0, COUNT_OF(((const int[]){__VA_ARGS__})) - 1)])

enum { QUERY, KEY, VALUE, MASK };

/* `in` has the operands, whose elements a test may change. Each of them starts between -1 and 1. */
typedef struct problem {
    int samples, heads, queries, keys, size, value_size;
    const char *mask; /* its shape; NULL for none */
    bool tokens_first;
    float scale;
    int group; /* 0 for 1 */
    bool has_halves;
    const fxq_tensor *in;
} problem;

static const char *shape_of(const problem *p, int heads, int tokens, int size) {
    return TEXT("%d, %d, %d, %d", p->samples, p->tokens_first ? tokens : heads,
                p->tokens_first ? heads : tokens, size);
}

static fxq_graph *graph_of(const problem *p, const char *literals) {
    int group = p->group ? p->group : 1;
    const char *dtype = p->has_halves ? "f16" : "f32";
    return parse("%%q = placeholder : f32[%s]\n%%k = placeholder : %s[%s]\n"
                 "%%v = placeholder : %s[%s]\n%s%%s = get_attr : f32[] = [%.9g]\n"
                 "%%y = attention(%%q, %%k, %%v, %%s%s, tokens_first=%s, group=%d%s)\noutput(%%y)",
                 shape_of(p, p->heads * group, p->queries, p->size), dtype,
                 shape_of(p, p->heads, p->keys, p->size), dtype,
                 shape_of(p, p->heads, p->keys, p->value_size),
                 p->mask ? TEXT("%%m = placeholder : f32[%s]\n", p->mask) : "", (double)p->scale,
                 p->mask ? ", %m" : "", p->tokens_first ? "true" : "false", group, literals);
}

static problem with_inputs(problem p) {
    p.in = random_inputs(graph_of(&p, ""));
    return p;
}

static float *data_of(const problem *p, int operand) {
    return p->in[operand].data;
}

static bool same_floats(const float *a, const float *b, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (isnan(a[i]) ? !isnan(b[i]) : a[i] != b[i] || !signbit(a[i]) != !signbit(b[i]))
            return false;
    return true;
}

/* The result of eval, once every kernel has been seen to give it too. */
static const fxq_tensor *result_of(const problem *p, const char *literals) {
    fxq_graph *g = graph_of(p, literals);
    const fxq_tensor *expected = interpret(g, p->in);
    place where;
    EACH_PLACE(where) {
        if (!where.isa)
            continue;
        const fxq_tensor *y = run_on(g, p->in, where.backend, where.isa, where.threads);
        assert_ok();
        ck_assert_msg(same_floats(expected->data, y->data, tensor_count(y)), "%s differs in\n%s",
                      where.isa, text_of(g, 0));
    }
    return expected;
}

#define INT8 ", int8=true"

static void fill_mask(const problem *p) {
    static const float hiding[] = {-INFINITY, -FLT_MAX, -1e4F, -1e30F, -100};
    float low = hiding[random_int(0, COUNT_OF(hiding) - 1)];
    int pattern = PICK(0, 1, 2, 3, 4);
    int64_t length = p->in[MASK].rank ? last_dim(&p->in[MASK]) : 1;
    int64_t shown = random_int(0, length);
    for (int64_t i = 0; i < tensor_count(&p->in[MASK]); i++) {
        int64_t key = i % length;
        bool is_hidden[] = {false, key >= shown, key<shown, key> i / length % p->queries,
                            random_int(0, 1)};
        float *value = data_of(p, MASK) + i;
        *value = is_hidden[pattern] ? low : pattern % 4 ? 0 : *value;
    }
}

/* Extreme elements, and tokens that are far louder or quieter than the rest. */
static void spoil(const problem *p) {
    static const float special[] = {NAN, INFINITY, -INFINITY, 1e25F, 3e12F, 2000, -0.0F};
    static const float factors[] = {0, 1e-30F, 1e-3F, 30, 1e4F, 1e11F};
    const fxq_tensor *t = &p->in[random_int(QUERY, p->mask ? MASK : VALUE)];
    int64_t at = random_int(0, tensor_count(t) - 1);
    int64_t length = t->rank ? last_dim(t) : 1;
    float factor = factors[random_int(0, COUNT_OF(factors) - 1)];
    if (random_int(0, 2) == 0)
        element_set_real(t, at, special[random_int(0, COUNT_OF(special) - 1)]);
    else
        for (int64_t i = at - at % length; i < at - at % length + length; i++)
            element_set_real(t, i, element_real(t, i) * factor);
}

/* Checks the kernels with one of eight kinds of mask, some faults and some flags. */
static void try_at_random(problem p, int kind, const char *literals) {
    const char *masks[] = {
        NULL,
        "",
        TEXT("%d", p.keys),
        TEXT("%d, 1", p.queries),
        TEXT("%d, %d", p.queries, p.keys),
        TEXT("%d, 1, 1, %d", p.samples, p.keys),
        TEXT("%d, 1, %d, %d", p.samples, p.queries, p.keys),
        TEXT("%d, %d, %d", p.heads * (p.group ? p.group : 1), p.queries, p.keys),
    };
    p.mask = masks[kind % COUNT_OF(masks)];
    p = with_inputs(p);
    if (p.mask)
        fill_mask(&p);
    for (int faults = PICK(0, 0, 1, 4); faults > 0; faults--)
        spoil(&p);
    result_of(&p, TEXT("%s%s%s%s", literals, PICK(0, 0, 1) ? ", nan_to_zero=true" : "",
                       PICK(0, 1) ? ", masked_to_zero=true" : "",
                       PICK(0, 1) ? ", mask_fills=true" : ""));
}

START_TEST(kernels_give_the_bits_of_eval) {
    seed((uint64_t)_i);
    problem p = {PICK(1, 1, 2),
                 PICK(1, 1, 3),
                 _i % 2 ? PICK(17, 32, 35, 70) : PICK(1, 2, 3, 5, 16, 18, 33, 40),
                 PICK(1, 3, 16, 63, 64, 65, 134),
                 PICK(1, 6, 16, 33),
                 PICK(1, 8, 19, 32, 70),
                 .tokens_first = PICK(false, true),
                 .scale = (float)PICK(-1, 1, 2, 8) / 4};
    try_at_random(p, _i / 2, _i % 2 ? INT8 : "");
}
END_TEST

START_TEST(decoders_kernels_give_the_bits_of_eval) {
    seed((uint64_t)_i);
    bool is_int8 = _i % 3 == 0;
    problem p = {PICK(1, 1, 2),
                 PICK(1, 2),
                 is_int8 ? PICK(17, 23, 70) : PICK(1, 1, 2, 7, 12, 40, 70),
                 .size = PICK(6, 16, 32),
                 .value_size = PICK(3, 16, 64, 70),
                 .tokens_first = PICK(false, false, true),
                 .scale = 0.5F,
                 .group = PICK(1, 2, 3, 5),
                 .has_halves = PICK(false, true)};
    p.keys = p.queries < 8 ? PICK(1, 9, 64, 200, 700) : p.queries + PICK(-3, 0, 0, 61, 130);
    const char *band =
        PICK(0, 1, 1) ? TEXT(", causal=true, window=%d", PICK(0, 0, 1, 20, 100)) : "";
    try_at_random(
        p, PICK(0, 0, 0, 4, 6, _i),
        TEXT("%s%s%s", is_int8 ? INT8 : "", band, PICK(0, 0, 0, 1) ? ", softcap=1.5" : ""));
}
END_TEST

/* Threads split the keys of so few rows, here across two spans. */
START_TEST(a_long_cache_has_the_bits_of_eval) {
    problem p =
        with_inputs((problem){1, 1, 2, 4300, 32, 16, .scale = 2, .group = 3, .has_halves = _i});
    result_of(&p, _i ? ", causal=true, window=1000" : "");
}
END_TEST

START_TEST(a_band_is_the_same_as_its_mask) {
    enum { QUERIES = 70, KEYS = 150, WINDOW = 75 };
    problem masked = with_inputs((problem){1, 1, QUERIES, KEYS, 16, 16, "70, 150", .scale = 0.5F});
    for (int i = 0; i < QUERIES * KEYS; i++) {
        int age = KEYS - QUERIES + i / KEYS - i % KEYS;
        data_of(&masked, MASK)[i] = age >= 0 && age < WINDOW ? 0 : _i % 2 ? -FLT_MAX : -INFINITY;
    }
    problem banded = masked;
    banded.mask = NULL;
    const char *products = _i / 2 ? INT8 : "";
    const char *literals = TEXT("%s, causal=true, window=%d", products, WINDOW);
    ck_assert(same_bytes(result_of(&masked, products), result_of(&banded, literals)));
    /* Only the last query sees the last value. */
    data_of(&banded, VALUE)[KEYS * 16 - 1] = NAN;
    const float *y = result_of(&banded, literals)->data;
    for (int i = 0; i < QUERIES * 16; i++)
        ck_assert_int_eq(isnan(y[i]) != 0, i == QUERIES * 16 - 1);
}
END_TEST

/* For one head, whose mask is absent or whole. */
static const fxq_tensor *in_double(const problem *p) {
    fxq_tensor y = random_tensor((fxq_tensor){FXQ_F32, 4, {1, 1, p->queries, p->value_size}});
    double *weights = ARENA_NEW(scratch, double, p->keys);
    for (int i = 0; i < p->queries; i++) {
        double total = 0;
        for (int j = 0; j < p->keys; j++) {
            double score = p->mask ? data_of(p, MASK)[i * p->keys + j] : 0;
            for (int c = 0; c < p->size; c++)
                score += (double)p->scale * data_of(p, QUERY)[i * p->size + c] *
                         data_of(p, KEY)[j * p->size + c];
            total += weights[j] = exp(score);
        }
        for (int c = 0; c < p->value_size; c++) {
            double sum = 0;
            for (int j = 0; j < p->keys; j++)
                sum += weights[j] * data_of(p, VALUE)[j * p->value_size + c];
            element_set_real(&y, (int64_t)i * p->value_size + c, sum / total);
        }
    }
    return arena_copy(scratch, &y, sizeof y);
}

START_TEST(both_forms_are_close_to_double) {
    static const problem sizes[] = {
        {1, 1, 20, 7, 64, 64, .scale = 0.5F},
        {1, 1, 40, 150, 32, 16, "40, 150", .scale = 1},
        {1, 1, 17, 4200, 4, 3, .scale = 2},
    };
    problem p = with_inputs(sizes[_i]);
    const fxq_tensor *exact = in_double(&p);
    ck_assert_double_gt(sqnr_db(exact, result_of(&p, "")), 128);
    double db = sqnr_db(exact, result_of(&p, INT8));
    ck_assert_msg(db > 35 && db < 60, "%.1f dB", db);
}
END_TEST

START_TEST(int8_results_do_not_depend_on_hidden_tokens) {
    enum { TOKENS = 90, SIZE = 16, KEPT = 70 };
    bool is_causal = _i;
    problem p = with_inputs((problem){1, 1, TOKENS, TOKENS, SIZE, SIZE, "90, 90", .scale = 0.5F});
    for (int i = 0; i < TOKENS * TOKENS; i++)
        data_of(&p, MASK)[i] = i % TOKENS > (is_causal ? i / TOKENS : KEPT - 1) ? -FLT_MAX : 0;
    const fxq_tensor *before = result_of(&p, INT8);
    for (int operand = QUERY; operand <= VALUE; operand++)
        for (int i = KEPT * SIZE; i < TOKENS * SIZE; i++)
            data_of(&p, operand)[i] = random_real(-1e6F, 1e6F);
    ck_assert(same_floats(before->data, result_of(&p, INT8)->data, (int64_t)KEPT * SIZE));
    ck_assert(!same_floats(before->data, result_of(&p, "")->data, (int64_t)KEPT * SIZE));
}
END_TEST

/* The first key takes most of the weight, and each of the others would round to no code at all. */
START_TEST(many_small_weights_keep_their_sum) {
    int keys = _i ? 1500 : 64;
    problem p = with_inputs((problem){1, 1, 17, keys, 1, 1, .scale = 1});
    for (int i = 0; i < p.queries; i++)
        data_of(&p, QUERY)[i] = 1;
    for (int j = 0; j < keys; j++) {
        data_of(&p, KEY)[j] = j ? 0 : 6.5F;
        data_of(&p, VALUE)[j] = j ? 1 : -1;
    }
    double small = (keys - 1) * exp(-6.5);
    ck_assert_double_eq_tol(element_real(result_of(&p, INT8), 0), (small - 1) / (small + 1), 0.005);
}
END_TEST

START_TEST(queries_that_int8_would_harm_stay_in_float) {
    enum { SIZE = 16, LOUD = 5, MASKED = 11 };
    problem p = with_inputs((problem){1, 1, 20, 30, SIZE, SIZE, "20, 30", .scale = 0.5F});
    for (int c = 0; c < SIZE; c++)
        data_of(&p, QUERY)[LOUD * SIZE + c] *= 100;
    for (int j = 0; j < p.keys; j++)
        data_of(&p, MASK)[MASKED * p.keys + j] = -1e4F;
    const float *exact = result_of(&p, "")->data;
    const float *coded = result_of(&p, INT8)->data;
    for (int64_t i = 0; i < p.queries; i++)
        ck_assert_int_eq(same_floats(exact + i * SIZE, coded + i * SIZE, SIZE),
                         i == LOUD || i == MASKED);
    /* An offset that all keys share changes no weight, but leaves few codes for the rest. */
    for (int64_t j = 0; j < p.keys; j++)
        data_of(&p, KEY)[j * SIZE] += 200;
    ck_assert(same_bytes(result_of(&p, ""), result_of(&p, INT8)));
}
END_TEST

START_TEST(int8_keeps_nan_where_float_has_it) {
    problem p = with_inputs((problem){1, 2, 20, 30, 8, 8, "20, 30", .scale = 0.5F});
    data_of(&p, _i)[43] = NAN;
    const fxq_tensor *exact = result_of(&p, "");
    const fxq_tensor *coded = result_of(&p, INT8);
    int count = 0;
    for (int64_t i = 0; i < tensor_count(exact); i++) {
        ck_assert(!isnan(element_real(exact, i)) == !isnan(element_real(coded, i)));
        count += isnan(element_real(coded, i)) != 0;
    }
    ck_assert_int_eq(count, ((const int[]){8, 160, 20, 16}[_i]));
}
END_TEST

START_TEST(no_keys_give_zeros) {
    problem p = with_inputs((problem){2, 2, 20, 0, 4, 3, .scale = 1});
    const fxq_tensor *y = result_of(&p, _i ? INT8 : "");
    for (int64_t i = 0; i < tensor_count(y); i++)
        ck_assert(element_real(y, i) == 0);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, kernels_give_the_bits_of_eval, 0, 112);
    tcase_add_loop_test(tests, decoders_kernels_give_the_bits_of_eval, 0, 96);
    tcase_add_loop_test(tests, a_long_cache_has_the_bits_of_eval, 0, 2);
    tcase_add_loop_test(tests, a_band_is_the_same_as_its_mask, 0, 4);
    tcase_add_loop_test(tests, both_forms_are_close_to_double, 0, 3);
    tcase_add_loop_test(tests, int8_results_do_not_depend_on_hidden_tokens, 0, 2);
    tcase_add_loop_test(tests, many_small_weights_keep_their_sum, 0, 2);
    tcase_add_test(tests, queries_that_int8_would_harm_stay_in_float);
    tcase_add_loop_test(tests, int8_keeps_nan_where_float_has_it, QUERY, MASK + 1);
    tcase_add_loop_test(tests, no_keys_give_zeros, 0, 2);
}
