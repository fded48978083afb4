/* Reading the recorded outputs of PyTorch and ONNX Runtime in data/vectors, or in FXQ_VECTORS. */
#ifndef FXQ_TESTS_VECTORS_H
#define FXQ_TESTS_VECTORS_H

#include "ops/quantize.h"
#include "support/support.h"

#include <jansson.h>

/* `check` says whether the case is one that binds fxq, and at least `least` must be. */
typedef struct topic {
    const char *name;
    size_t least;
    bool (*check)(json_t *c);
} topic;

json_t *load_topic(const char *name);
/* Checks each case that does not record a peer's defect. */
void each_case(const topic *t);

#define GET(object, key) json_object_get((object), (key))
#define EACH_ITEM(item, list)                                                  \
    for (size_t item##_at = 0; item##_at < json_array_size(list); item##_at++) \
        for (json_t *item = json_array_get((list), item##_at); (item); (item) = NULL)

double real_of(const json_t *number);
int64_t int_at(const json_t *object, const char *key);
const char *word_at(const json_t *object, const char *key);
bool is_word(const json_t *object, const char *key, const char *word);
bool flag_at(const json_t *object, const char *key);
fxq_dtype dtype_named(const char *name);

/* A number is a scalar. A list is a vector, unless it comes with a shape. */
fxq_tensor tensor_of(fxq_dtype dtype, const json_t *values, const json_t *shape);
void assert_values(const fxq_tensor *actual, const json_t *expected);

observer_attrs observer_of_type(const char *dtype);
void assert_qparams(qparams p, const json_t *scale, const json_t *zero_point);

void add_calibrator_tests(TCase *tests);
void add_rule_tests(TCase *tests);
void add_number_tests(TCase *tests);
void add_graph_tests(TCase *tests);

#endif
