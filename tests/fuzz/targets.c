/* A target also needs a row in seeds.c. */
#include "fuzz/fuzz.h"

const fuzz_target fuzz_targets[] = {
    {"onnx", fuzz_onnx, mutate_onnx},    {"pt2", fuzz_pt2, mutate_words},
    {"fxq", fuzz_native, mutate_native}, {"text", fuzz_text, mutate_statements},
    {"xml", fuzz_xml, mutate_words},     {0},
};
