#include "io/target/values.h"

#include "base/text/text.h"

#include <math.h>
#include <string.h>

#define BLANKS " \t"

const char *value_text(yaml_file *file, const yaml_pair *pair) {
    if (pair->value->type != YAML_SCALAR_NODE || yaml_is_null(pair->value)) {
        yaml_refuse(file, pair->key_node, "`%.100s` needs a single value", pair->key);
        return NULL;
    }
    return yaml_scalar(file, pair->value);
}

unsigned value_word(yaml_file *file, const yaml_pair *pair, const target_word *words) {
    const char *name = value_text(file, pair);
    const target_word *found = word_named(words, name);
    if (found || !name)
        return found ? found->value : 0;
    text choices = {.ctx = file->arena->ctx};
    for (const target_word *w = words; w->name; w++)
        if (word_for(words, w->value) == w->name)
            text_add_item(&choices, w->name);
    yaml_refuse(file, pair->value, "`%.100s` cannot be '%.100s'; choose from %s", pair->key, name,
                text_string(&choices));
    text_free(&choices);
    return 0;
}

bool value_switch(yaml_file *file, const yaml_pair *pair) {
    static const target_word switches[] = {{"true", 1}, {"false", 0}, {"yes", 1}, {"no", 0},
                                           {"on", 1},   {"off", 0},   {"y", 1},   {"n", 0},
                                           {"1", 1},    {"0", 0},     {0}};
    return value_word(file, pair, switches);
}

/* NaN unless the whole text is a number, a fraction or a power of two. */
static double number_in(const char *start) {
    const char *at = start;
    double first = parse_real(start, &at, false);
    if (at == start)
        return NAN;
    at += strspn(at, BLANKS);
    char sign = *at;
    if (sign != '/' && sign != '^')
        return sign ? NAN : first;
    start = at + 1 + strspn(at + 1, BLANKS);
    double second = parse_real(start, &at, false);
    if (at == start || at[strspn(at, BLANKS)] || second == 0)
        return at != start && !*at && sign == '^' && first == 2 ? 1 : NAN;
    return sign == '/'                                                   ? first / second
           : first == 2 && fabs(second) < 256 && second == floor(second) ? ldexp(1, (int)second)
                                                                         : NAN;
}

static double value_number(yaml_file *file, const yaml_pair *pair, double most, bool is_whole) {
    const char *written = value_text(file, pair);
    double number = written ? number_in(written) : 0;
    if (fabs(number) <= most && (!is_whole || number == floor(number)))
        return number;
    yaml_refuse(file, pair->value, "`%.100s` must be a %snumber%s, not '%.100s'", pair->key,
                is_whole ? "whole " : "",
                isfinite(number) && fabs(number) > most ? " of 32 bits" : "", written);
    return 0;
}

float value_real(yaml_file *file, const yaml_pair *pair) {
    return (float)value_number(file, pair, 0x1p127, false);
}

int32_t value_integer(yaml_file *file, const yaml_pair *pair) {
    return (int32_t)value_number(file, pair, INT32_MAX, true);
}

yaml_pairs value_items(yaml_file *file, const yaml_pair *pair) {
    yaml_pairs items = {0};
    const yaml_node_t *item = NULL;
    if (pair->value->type != YAML_SEQUENCE_NODE && !yaml_is_null(pair->value))
        (void)VEC_PUSH(file->arena, &items, *pair);
    while (pair->value->type == YAML_SEQUENCE_NODE &&
           (item = yaml_item(file, pair->value, items.count)))
        (void)VEC_PUSH(file->arena, &items, ((yaml_pair){pair->key, item, item}));
    return items;
}

void value_names(yaml_file *file, const yaml_pair *pair, setting_list *names) {
    yaml_pairs items = value_items(file, pair);
    for (size_t i = 0; i < items.count; i++) {
        const char *at = value_text(file, &items.at[i]);
        const char *place = yaml_place(file, items.at[i].value);
        while (at && *(at += strspn(at, "," BLANKS)) && !failed(file->arena->ctx)) {
            size_t length = strcspn(at, ",");
            while (strchr(BLANKS, at[length - 1]))
                length--;
            fxq_setting name = {pair->key, arena_substring(file->arena, at, length), NULL, place};
            (void)VEC_PUSH(file->arena, names, name);
            at += length;
        }
    }
}

const char *op_spelling(arena *a, const char *name) {
    char *spelled = name ? arena_string(a, name) : NULL;
    bool is_custom = spelled && strchr(spelled, '.');
    for (char *c = spelled; c && *c && !is_custom; c++)
        *c = (char)(*c == '-' ? '_' : *c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    return spelled && strcmp(spelled, "other_layers") == 0 ? "other-layers" : spelled;
}
