/* The notation in which ops are spelled as ONNX nodes. Its texts are ours, so it checks little. */
#include "base/os/c_locale.h"
#include "base/text/text.h"
#include "io/onnx/export/exporter.h"

#include <stdarg.h>
#include <stdio.h>

enum { LONGEST_SPELLING = 512, MOST_ITEMS_IN_CALL = 12 };

typedef struct speller {
    exporter *ex;
    const value *values;
    int count;
    const char *at;
} speller;

static bool accept(speller *s, char c) {
    s->at += strspn(s->at, " ");
    bool found = *s->at == c;
    s->at += found;
    return found;
}

static const char *read_word(speller *s) {
    size_t length = word_length(s->at);
    s->at += length;
    return or_empty(arena_substring(&s->ex->arena, s->at - length, length));
}

static fxq_literal read_literal(speller *s) {
    if (accept(s, '$'))
        return literal_of(s->ex->node, read_word(s));
    if (accept(s, '[')) {
        fxq_literal list = {.kind = FXQ_LITERAL_INTS};
        do
            list.ints[list.count++] =
                (int64_t)parse_real(s->at + strspn(s->at, " "), &s->at, false);
        while (accept(s, ',') || !accept(s, ']'));
        return list;
    }
    if (!is_digit(*s->at) && *s->at != '-')
        return word_literal(NULL, read_word(s));
    const char *start = s->at;
    double number = parse_real(start, &s->at, false);
    bool is_whole = start + strspn(start, "-0123456789") == s->at;
    return is_whole ? int_literal(NULL, (int64_t)number) : float_literal(NULL, number);
}

static value read_value(speller *s);

static value read_call(speller *s, const char *op) {
    value inputs[MOST_ITEMS_IN_CALL];
    fxq_literal attributes[MOST_ITEMS_IN_CALL];
    int input_count = 0;
    int attribute_count = 0;
    do {
        s->at += strspn(s->at, " ");
        if (s->at[word_length(s->at)] != '=') {
            inputs[input_count++] = read_value(s);
            continue;
        }
        const char *name = read_word(s);
        accept(s, '=');
        attributes[attribute_count] = read_literal(s);
        attributes[attribute_count++].name = name;
    } while (accept(s, ','));
    accept(s, ')');
    value result = add_node(s->ex, op, inputs, input_count);
    /* An empty list stands for the default, as it does in the graph. */
    for (int i = 0; i < attribute_count; i++)
        if (attributes[i].kind != FXQ_LITERAL_INTS || attributes[i].count)
            add_attribute(s->ex, attributes[i]);
    return result;
}

static value read_value(speller *s) {
    bool is_own = *s->at == '$';
    fxq_literal l = read_literal(s);
    if (l.kind == FXQ_LITERAL_INTS || (l.kind == FXQ_LITERAL_INT && is_own))
        return sizes_value(s->ex, l.ints, l.count);
    if (l.kind != FXQ_LITERAL_WORD)
        return scalar_value(s->ex, s->ex->numbers,
                            l.kind == FXQ_LITERAL_INT ? (double)l.ints[0] : l.real);
    if (accept(s, '('))
        return read_call(s, l.word);
    int index = *l.word - 'a';
    return index >= 0 && index < s->count ? s->values[index] : "";
}

value spell(exporter *ex, const value *values, int count, const char *format, ...) {
    char spelling[LONGEST_SPELLING];
    va_list args;
    va_start(args, format);
    c_vsnprintf(spelling, sizeof spelling, format, args);
    va_end(args);
    return failed(ex->ctx) ? "" : read_value(&(speller){ex, values, count, spelling});
}
