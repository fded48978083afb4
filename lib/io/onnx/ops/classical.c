/* The operators of ai.onnx.ml that surround a network or spell a linear model. Their weights are
 * attributes, and the features lie along the last axis. */
#include "io/onnx/ops/tables.h"

#include <math.h>

/* A list of f32 or s64, as a vector. NULL if it is absent or empty. */
static fxq_node *listed(importer *im, const char *name, fxq_dtype dtype) {
    const Onnx__Attribute *a = attribute(im, name);
    if (!a || failed(im->ctx))
        return NULL;
    fxq_tensor list = dtype == FXQ_F32
                          ? (fxq_tensor){dtype, 1, {(int64_t)a->n_reals}, a->reals}
                          : (fxq_tensor){dtype, 1, {(int64_t)a->n_integers}, a->integers};
    const char *path = list.shape[0] ? arena_format(&im->arena, "%s.%s", im->origin, name) : NULL;
    return path ? fxq_add_constant(im->graph, path, &list) : NULL;
}

static fxq_node *required(importer *im, const char *name, fxq_dtype dtype) {
    fxq_node *list = listed(im, name, dtype);
    return list ? list : INVALID(im, "expected a list of numbers in `%s`", name);
}

static fxq_dim length_of(const fxq_node *list) {
    return type_at(list)->shape[0];
}

static void refuse_strings(importer *im, const char *name) {
    const Onnx__Attribute *a = attribute(im, name);
    if (a && a->n_words)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "`%s` is not supported: " NO_STRINGS, name);
}

/* A vector, or a matrix with a row for each sample. */
static fxq_node *samples(importer *im) {
    fxq_node *x = input(im, 0);
    int rank = type_at(x)->rank;
    return rank == 1 || rank == 2 ? x : INVALID(im, "expected 1 or 2 axes, not %d", rank);
}

/* The reshape refuses any other number of features, where broadcasting would stretch a lone one. */
static fxq_node *with_features(importer *im, fxq_node *x, fxq_dim count, const char *name) {
    fxq_tensor type = *type_at(x);
    if (type.rank == 0 || (fxq_dim_is_constant(last_dim(&type)) && last_dim(&type) != count))
        return INVALID(im, "`%s` is for %lld features, but the input has %lld", name,
                       (long long)count, type.rank ? (long long)last_dim(&type) : 0);
    type.shape[type.rank - 1] = count;
    return emit_reshape(im, x, type.shape, type.rank);
}

/* One value for each feature of `x`, or one for all, in the dtype of `x`. */
static fxq_node *for_features(importer *im, fxq_node **x, const char *name, fxq_dtype dtype) {
    fxq_node *list = emit_cast(im, required(im, name, dtype), type_at(*x)->dtype);
    if (length_of(list) == 1)
        return emit_squeeze(im, list, 1);
    *x = with_features(im, *x, length_of(list), name);
    return list;
}

static fxq_node *scaler(importer *im) {
    fxq_node *x = input(im, 0);
    x = type_at(x)->dtype == FXQ_F64 ? x : emit_cast(im, x, FXQ_F32);
    fxq_node *offset = for_features(im, &x, "offset", FXQ_F32);
    fxq_node *scale = for_features(im, &x, "scale", FXQ_F32);
    return emit_cast(im, EMIT(im, "mul", EMIT(im, "sub", x, offset), scale), FXQ_F32);
}

static fxq_node *integer_attribute(importer *im, const char *name, int64_t fallback) {
    int64_t value = int_attribute(im, name, fallback);
    return fxq_add_constant(im->graph, "number", &(fxq_tensor){FXQ_S64, .data = &value});
}

static fxq_node *imputer(importer *im) {
    fxq_node *x = input(im, 0);
    float missing = float_attribute(im, "replaced_value_float", 0);
    fxq_node *missing_integer = integer_attribute(im, "replaced_value_int64", 0);
    if (!dtypes[type_at(x)->dtype].is_float) {
        fxq_node *values = for_features(im, &x, "imputed_value_int64s", FXQ_S64);
        fxq_node *found = EMIT(im, "equal", emit_cast(im, x, FXQ_S64), missing_integer);
        return EMIT(im, "where", found, values, x);
    }
    fxq_node *values = for_features(im, &x, "imputed_value_floats", FXQ_F32);
    fxq_node *found =
        isnan(missing) ? EMIT(im, "isnan", x) : COMPOSE(im, with, "equal", x, missing);
    return EMIT(im, "where", found, values, x);
}

static fxq_node *binarizer(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_dtype compared = type_at(x)->dtype == FXQ_F32 ? FXQ_F32 : FXQ_F64;
    fxq_node *threshold = emit_scalar(im, compared, float_attribute(im, "threshold", 0));
    return emit_cast(im, EMIT(im, "less", threshold, emit_cast(im, x, compared)),
                     type_at(x)->dtype);
}

/* A row whose norm is zero stays as it is. */
static fxq_node *normalizer(importer *im) {
    enum { LARGEST, L1, L2 };
    fxq_node *x = emit_cast(im, samples(im), FXQ_F32);
    int kind = CHOICE(im, "norm", "MAX", "L1", "L2");
    fxq_node *terms = kind == L1 ? EMIT(im, "abs", x) : kind == L2 ? EMIT(im, "mul", x, x) : x;
    fxq_node *norm =
        COMPOSE(im, reduce, kind == LARGEST ? "amax" : "sum", terms, 1U << type_at(x)->rank >> 1);
    norm = kind == L2 ? EMIT(im, "sqrt", norm) : norm;
    return EMIT(im, "div", x, COMPOSE(im, fill, COMPOSE(im, with, "equal", norm, 0), 1, norm));
}

/* [samples, outputs]. A vector is one sample. */
static fxq_node *linear_scores(importer *im, int64_t outputs) {
    fxq_node *x = emit_cast(im, samples(im), FXQ_F32);
    x = type_at(x)->rank == 1 ? COMPOSE(im, unsqueeze, x, 0) : x;
    fxq_node *weight = required(im, "coefficients", FXQ_F32);
    fxq_node *bias = listed(im, "intercepts", FXQ_F32);
    if (outputs < 1 || length_of(weight) % outputs || (bias && length_of(bias) != outputs))
        return INVALID(im,
                       "expected a row of `coefficients` and an intercept for each of %lld outputs",
                       (long long)outputs);
    fxq_dim features = length_of(weight) / outputs;
    x = with_features(im, x, features, "coefficients");
    return EMIT(im, "linear", x, emit_reshape(im, weight, LIST(outputs, features)), bias);
}

static fxq_node *linear_regressor(importer *im) {
    const char *transform = word_attribute(im, "post_transform", "NONE");
    if (strcmp(transform, "NONE") != 0)
        return UNSUPPORTED(im, "the `post_transform` '%s' is not supported", transform);
    return linear_scores(im, int_attribute(im, "targets", 1));
}

static fxq_node *linear_classifier(importer *im) {
    refuse_strings(im, "classlabels_strings");
    fxq_node *labels = required(im, "classlabels_ints", FXQ_S64);
    if (length_of(labels) == 1)
        return UNSUPPORTED(im, "expected at least two classes");
    fxq_node *scores = linear_scores(im, length_of(labels));
    const char *transform = word_attribute(im, "post_transform", "NONE");
    if (strcmp(transform, "SOFTMAX") == 0)
        define_output(im, 1, EMIT(im, "softmax", scores));
    else if (strcmp(transform, "LOGISTIC") == 0)
        define_output(im, 1, EMIT(im, "sigmoid", scores));
    else if (strcmp(transform, "NONE") == 0)
        define_output(im, 1, scores);
    else
        return UNSUPPORTED(im, "the `post_transform` '%s' is not supported", transform);
    fxq_node *best = emit(im, "argmax", ARGS(scores), WITH(int_literal("axis", 1)));
    return EMIT(im, "gather", labels, emit_squeeze(im, best, 1U << 1));
}

/* A vector gives a matrix of one row. */
static fxq_node *feature_extractor(importer *im) {
    fxq_node *x = input(im, 0);
    int axis = axis_of(im, -1, type_at(x)->rank);
    fxq_node *y = emit(im, "gather", ARGS(x, emit_merge_from(im, input(im, 1), 0)),
                       WITH(int_literal("axis", axis), int_literal("nonnegative", true)));
    return axis == 0 ? COMPOSE(im, unsqueeze, y, 0) : y;
}

/* A graph has no maps, so the scores stay a matrix, with a column for each label. */
static fxq_node *zip_map(importer *im) {
    const Onnx__Attribute *numbers = attribute(im, "classlabels_int64s");
    const Onnx__Attribute *words = attribute(im, "classlabels_strings");
    size_t count = numbers && numbers->n_integers ? numbers->n_integers
                   : words                        ? words->n_words
                                                  : 0;
    fxq_node *x = with_features(im, samples(im), (int64_t)count, "classlabels");
    return type_at(x)->rank == 1 ? COMPOSE(im, unsqueeze, x, 0) : x;
}

/* Whether each element is each key, along a new last axis. NaN matches NaN. */
static fxq_node *matches(importer *im, fxq_node *x, fxq_node *keys) {
    x = COMPOSE(im, unsqueeze, emit_cast(im, x, type_at(keys)->dtype), type_at(x)->rank);
    fxq_node *same = EMIT(im, "equal", x, keys);
    if (type_at(keys)->dtype != FXQ_F32)
        return emit_cast(im, same, FXQ_F32);
    fxq_node *is_nan = EMIT(im, "isnan", x);
    same = EMIT(im, "or", same, EMIT(im, "and", is_nan, EMIT(im, "isnan", keys)));
    return emit_cast(im, same, FXQ_F32);
}

static fxq_node *one_hot_encoder(importer *im) {
    refuse_strings(im, "cats_strings");
    fxq_node *x = input(im, 0);
    fxq_node *hot = matches(im, x, required(im, "cats_int64s", FXQ_S64));
    if (int_attribute(im, "zeros", 1))
        return hot;
    fxq_node *found = COMPOSE(im, reduce, "amax", hot, 1U << type_at(x)->rank);
    fxq_node *unknown = COMPOSE(im, reduce, "sum", COMPOSE(im, with, "sub", found, 1), ~0U);
    emit(im, "check", ARGS(COMPOSE(im, with, "equal", emit_squeeze(im, unknown, ~0U), 0)),
         WITH(word_literal("message", "a value is none of OneHotEncoder's categories")));
    return hot;
}

static fxq_node *label_encoder(importer *im) {
    static const char *const strings[] = {"keys_strings", "values_strings", "classes_strings"};
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        refuse_strings(im, strings[i]);
    if (attribute(im, "keys_tensor") || attribute(im, "values_tensor"))
        return UNSUPPORTED(im, "expected keys and values as lists, not tensors");
    fxq_node *x = input(im, 0);
    fxq_node *keys = dtypes[type_at(x)->dtype].is_float ? required(im, "keys_floats", FXQ_F32)
                                                        : required(im, "keys_int64s", FXQ_S64);
    fxq_node *values = listed(im, "values_floats", FXQ_F32);
    fxq_node *fallback = values
                             ? emit_scalar(im, FXQ_F32, float_attribute(im, "default_float", -0.0F))
                             : integer_attribute(im, "default_int64", -1);
    values = values ? values : required(im, "values_int64s", FXQ_S64);
    if (length_of(keys) != length_of(values))
        return INVALID(im, "expected a value for each key");
    int last = type_at(x)->rank;
    fxq_node *hot = matches(im, x, keys);
    fxq_node *place =
        emit(im, "argmax", ARGS(hot), WITH(int_literal("axis", last), int_literal("last", true)));
    fxq_node *found = emit_cast(im, COMPOSE(im, reduce, "amax", hot, 1U << last), FXQ_BOOL);
    return emit_squeeze(im, EMIT(im, "where", found, EMIT(im, "gather", values, place), fallback),
                        1U << last);
}

#define ML .domain = "ai.onnx.ml"

const onnx_op onnx_classical_ops[] = {
    {"ArrayFeatureExtractor", feature_extractor, ML},
    {"Binarizer", binarizer, ML},
    {"Imputer", imputer, ML},
    {"LabelEncoder", label_encoder, .ignored = " default_float default_int64 default_string ", ML},
    {"LinearClassifier", linear_classifier, .ignored = " multi_class ", ML},
    {"LinearRegressor", linear_regressor, ML},
    {"Normalizer", normalizer, ML},
    {"OneHotEncoder", one_hot_encoder, ML},
    {"Scaler", scaler, ML},
    {"ZipMap", zip_map, ML},
    {0},
};
