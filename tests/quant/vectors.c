#include "quant/vectors.h"

static size_t case_index;

json_t *load_topic(const char *name) {
    const char *path = arena_format(
        scratch, "%s/%s.json", setting("FXQ_VECTORS", source_path("tests/data/vectors")), name);
    json_t *file = json_load_file(path, JSON_DECODE_INT_AS_REAL, NULL);
    ck_assert_msg(file, "cannot read %s", path);
    return file;
}

void each_case(const topic *t) {
    json_t *file = load_topic(t->name);
    size_t checked = 0;
    for (case_index = 0; case_index < json_array_size(GET(file, "cases")); case_index++) {
        json_t *c = json_array_get(GET(file, "cases"), case_index);
        checked += !GET(c, "defect") && t->check(c);
        ck_assert_msg(!failed(ctx), "%s, case %zu: %s", t->name, case_index,
                      fxq_error_message(ctx));
    }
    ck_assert_uint_ge(checked, getenv("FXQ_VECTORS") ? 1 : t->least);
    json_decref(file);
}

double real_of(const json_t *number) {
    return json_is_string(number) ? strtod(json_string_value(number), NULL)
                                  : json_number_value(number);
}

int64_t int_at(const json_t *object, const char *key) {
    return (int64_t)real_of(GET(object, key));
}

const char *word_at(const json_t *object, const char *key) {
    return json_is_string(GET(object, key)) ? json_string_value(GET(object, key)) : "";
}

bool is_word(const json_t *object, const char *key, const char *word) {
    return strcmp(word_at(object, key), word) == 0;
}

bool flag_at(const json_t *object, const char *key) {
    return json_is_true(GET(object, key));
}

/* A 4-bit type stands for any that convert does not support. */
fxq_dtype dtype_named(const char *name) {
    static const char *const spellings[DTYPE_COUNT] = {
        [FXQ_U8] = " u8 uint8 quint8 ",   [FXQ_S8] = " s8 int8 qint8 ",
        [FXQ_S32] = " s32 int32 qint32 ", [FXQ_F16] = " float16 ",
        [FXQ_F32] = " float32 ",          [FXQ_BOOL] = " quint4x2 ",
    };
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (spellings[dtype] && strstr(spellings[dtype], arena_format(scratch, " %s ", name)))
            return (fxq_dtype)dtype;
    ck_abort_msg("unknown type %s", name);
    abort();
}

fxq_tensor tensor_of(fxq_dtype dtype, const json_t *values, const json_t *shape) {
    fxq_tensor t = {dtype, !shape && json_is_array(values), {(int64_t)json_array_size(values)}};
    EACH_ITEM(size, shape) {
        t.shape[t.rank++] = (int64_t)real_of(size);
    }
    t = random_tensor(t);
    for (int64_t i = 0; i < tensor_count(&t); i++)
        element_set_real(
            &t, i, real_of(json_is_array(values) ? json_array_get(values, (size_t)i) : values));
    return t;
}

void assert_values(const fxq_tensor *actual, const json_t *expected) {
    ck_assert_msg(!failed(ctx), "case %zu: %s", case_index, fxq_error_message(ctx));
    fxq_tensor wanted = tensor_of(actual->dtype, expected, NULL);
    ck_assert_int_eq(tensor_count(actual), tensor_count(&wanted));
    for (int64_t i = 0; i < tensor_count(actual); i++) {
        double x = element_real(actual, i);
        double y = element_real(&wanted, i);
        if (x != y && !(isnan(x) && isnan(y)))
            ck_abort_msg("case %zu, element %d: %.9g, not %.9g", case_index, (int)i, x, y);
    }
}

observer_attrs observer_of_type(const char *dtype) {
    observer_attrs a;
    fields_set_defaults(op_observer.fields, &a);
    a.dtype = (int)dtype_named(dtype);
    return a;
}

void assert_qparams(qparams p, const json_t *scale, const json_t *zero_point) {
    assert_values(&(fxq_tensor){FXQ_F32, .data = &p.scale}, scale);
    assert_values(&(fxq_tensor){FXQ_S32, .data = &p.zero_point}, zero_point);
}

void add_tests(TCase *tests) {
    add_calibrator_tests(tests);
    add_rule_tests(tests);
    add_number_tests(tests);
    add_graph_tests(tests);
}
