/* Operators that the tables spell as formulas. The text is ours, so it is not checked. */
#include "io/pt2/aten/ops.h"

#include "base/text/text.h"

enum { MOST_OPERANDS = 3, WORD_BYTES = 32 };

static fxq_node *variable(aten *a, const char *name, const char **at, fxq_dtype dtype) {
    bool by_position = name[1] == '\0' && *name >= 'x';
    const aten_value *value = by_position ? positional(a, *name - 'x') : named(a, name);
    if (**at != '=')
        return aten_node(a, value, dtype);
    double fallback = parse_real(*at + 1, at, false);
    return is_given(value) ? aten_node(a, value, dtype) : emit_scalar(a, dtype, fallback);
}

static fxq_node *term(aten *a, const char **at, fxq_dtype dtype) {
    *at += strspn(*at, " ");
    if (is_digit(**at) || **at == '-')
        return emit_scalar(a, dtype, parse_real(*at, at, false));
    char name[WORD_BYTES] = "";
    for (size_t length = 0; is_word_char(**at); length++)
        name[length] = *(*at)++;
    if (**at != '(')
        return variable(a, name, at, dtype);
    fxq_node *operands[MOST_OPERANDS];
    int count = 0;
    while (*(*at)++ != ')' && !failed(a->ctx))
        operands[count++] = term(a, at, dtype);
    return emit(a, name, operands, count, NULL, 0);
}

fxq_node *evaluate_formula(aten *a, const char *formula, fxq_dtype dtype) {
    return term(a, &formula, dtype);
}
