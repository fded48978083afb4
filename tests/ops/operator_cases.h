/* Reads operators.cases. Each case is a model of one node, whose first input has free sizes and
 * whose others are constants. */
#ifndef FXQ_TESTS_OPS_OPERATOR_CASES_H
#define FXQ_TESTS_OPS_OPERATOR_CASES_H

#include "support/support.h"

#include "onnx.pb-c.h"

enum { MOST_ITEMS = 24 };

typedef struct operator_case {
    Onnx__Node node;
    Onnx__Graph graph;
    Onnx__Opset opset;
    const fxq_tensor *input, *expected[MOST_ITEMS];
} operator_case;

/* The text of each case, and then NULL. */
const char **operator_cases(void);
/* Fills in `e`, and writes the case as an ONNX file. */
void save_operator_case(operator_case *e, const char *written, const char *path);

#endif
