/* A target also needs a row in seeds.c. */
#include "fuzz/data.h"

const fuzz_target fuzz_targets[] = {
    {"onnx", fuzz_onnx, mutate_onnx},
    {"pt2", fuzz_pt2, mutate_words},
    {"subclass", fuzz_subclass},
    {"fxq", fuzz_native, mutate_native},
    {"text", fuzz_text, mutate_statements},
    {"xml", fuzz_xml, mutate_words},
    {"npy", fuzz_arrays, mutate_npy},
    {"npz", fuzz_arrays, mutate_npz},
    {"image", fuzz_image, mutate_image},
    {"yaml", fuzz_yaml, mutate_yaml},
    {"target", fuzz_target_file, mutate_target_file},
    {"rules", fuzz_rules, mutate_rules},
    {"statistics", fuzz_statistics, mutate_statistics},
    {0},
};
