#include "io/target/words.h"

const target_word class_words[] = {
    {"weighted", FXQ_CLASS_WEIGHTED},       {"own", FXQ_CLASS_OWN},
    {"sharing", FXQ_CLASS_SHARING},         {"fixed", FXQ_CLASS_FIXED},
    {"unsupported", FXQ_CLASS_UNSUPPORTED}, {0},
};

const target_word granularity_words[] = {
    {"tensor", FXQ_PER_TENSOR}, {"channel", FXQ_PER_CHANNEL}, {"row", FXQ_PER_ROW}, {0}};

const target_word bias_words[] = {
    {"float", FXQ_F32},   {"s32", FXQ_S32},   {"s64", FXQ_S64},   {"f32", FXQ_F32},
    {"float32", FXQ_F32}, {"int32", FXQ_S32}, {"int64", FXQ_S64}, {0},
};

const target_word codes_flag_words[] = {
    {"symmetric", FXQ_CODES_SYMMETRIC},       {"power-of-two", FXQ_CODES_POWER_OF_TWO},
    {"reduce-range", FXQ_CODES_REDUCE_RANGE}, {"paired", FXQ_CODES_PAIRED},
    {"as-onnx", FXQ_CODES_AS_ONNX},           {0},
};

const target_word op_flag_words[] = {
    {"dynamic", FXQ_OP_DYNAMIC},
    {"blocks", FXQ_OP_BLOCKS},
    {"weight-only", FXQ_OP_WEIGHT_ONLY},
    {"gives-codes", FXQ_OP_GIVES_CODES},
    {"depthwise-scales", FXQ_OP_DEPTHWISE_SCALES},
    {0},
};

const target_word target_flag_words[] = {
    {"sparing", FXQ_TARGET_SPARING},
    {"int8-attention", FXQ_TARGET_INT8_ATTENTION},
    {"any-encoding", FXQ_TARGET_ANY_ENCODING},
    {0},
};

static char folded(char c) {
    return (char)(c == '_' ? '-' : c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

const target_word *word_named(const target_word *words, const char *name) {
    for (; name && words->name; words++) {
        size_t same = 0;
        while (name[same] && folded(name[same]) == words->name[same])
            same++;
        if (!name[same] && !words->name[same])
            return words;
    }
    return NULL;
}

const char *word_for(const target_word *words, unsigned value) {
    while (words->name && words->value != value)
        words++;
    return words->name;
}
