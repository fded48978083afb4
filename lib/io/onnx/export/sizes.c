/* Sizes that depend on free dimensions, as ONNX nodes that compute them. */
#include "base/text/text.h"
#include "io/onnx/export/exporter.h"

#include <fxq/file.h>
#include <stdlib.h>

typedef struct extent {
    const fxq_node *node;
    int axis;
} extent;

char *size_formula(exporter *ex, fxq_dim size) {
    fxq_literal literal = int_literal(NULL, size);
    char *printed = fxq_literal_text(ex->graph, &literal);
    char *copy = arena_string(&ex->arena, or_empty(printed));
    fxq_text_free(ex->ctx, printed);
    return copy ? copy : "";
}

char *size_name(exporter *ex, fxq_dim size) {
    char *name = size_formula(ex, size);
    text plain = {.ctx = ex->ctx};
    if (*name == '"' && strcmp(text_add_unescaped(&plain, name + 1, '"'), "\"") == 0)
        name = arena_string(&ex->arena, text_string(&plain));
    text_free(&plain);
    return name;
}

static bool is_input(const fxq_node *n) {
    return fxq_node_get_kind(n) == FXQ_PLACEHOLDER;
}

/* A second reader of a layer's float result would keep runtimes from fusing it with its quantize,
 * so codes are preferred. */
void note_extents(exporter *ex, const fxq_node *n) {
    const fxq_tensor *type = fxq_node_tensor(n);
    for (int axis = 0; type && axis < type->rank; axis++) {
        map_entry *entry =
            fxq_dim_is_constant(type->shape[axis])
                ? NULL
                : map_insert(&ex->extents, &ex->arena, size_formula(ex, type->shape[axis]));
        const extent *old = entry ? entry->pointer : NULL;
        if (entry && (!old || (!is_input(old->node) && type_at(old->node)->dtype == FXQ_F32 &&
                               fxq_node_is_call(n, "quantize"))))
            entry->pointer = arena_copy(&ex->arena, &(extent){n, axis}, sizeof(extent));
    }
}

bool is_input_extent(exporter *ex, fxq_dim size) {
    const extent *e = map_pointer(&ex->extents, size_formula(ex, size));
    return e && is_input(e->node);
}

bool are_constant(const fxq_dim *dims, int count) {
    for (int i = 0; i < count; i++)
        if (!fxq_dim_is_constant(dims[i]))
            return false;
    return true;
}

/* The value that was computed or read before, or else one read from a shape. NULL if neither. */
static value known_size(exporter *ex, const char *key) {
    value size = map_pointer(&ex->shared, key);
    const extent *e = size ? NULL : map_pointer(&ex->extents, key);
    return e ? spell(ex, VALUES(value_of(ex, e->node)), "Shape(a, start=%d, end=%d)", e->axis,
                     e->axis + 1)
             : size;
}

static value remember(exporter *ex, const char *key, value size) {
    map_entry *entry = map_insert(&ex->shared, &ex->arena, key);
    if (entry)
        entry->pointer = (char *)size;
    return size;
}

void remember_size(exporter *ex, fxq_dim size, value known) {
    remember(ex, size_formula(ex, size), known);
}

static value read_sum(exporter *ex, const char **at);

/* Integer Div truncates, so the remainder is taken off first. */
static value read_function(exporter *ex, const char *name, const char **at) {
    static const struct {
        const char *name, *spelling;
    } functions[] = {
        {"floordiv", "Div(Sub(a, Mod(a, b)), b)"},
        {"sum", "Add(a, b)"},
        {"product", "Mul(a, b)"},
        {"min", "Min(a, b)"},
        {"max", "Max(a, b)"},
        {"broadcast", "Where(Equal(a, [1]), b, a)"},
    };
    value operands[2];
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        *at += strspn(*at, i ? ", " : "(");
        operands[i] = read_sum(ex, at);
    }
    *at += **at == ')';
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (strcmp(name, functions[i].name) == 0)
            return spell(ex, operands, 2, "%s", functions[i].spelling);
    return REFUSED(ex, "sizes with %s() cannot be written", name);
}

static value read_factor(exporter *ex, const char **at) {
    const char *start = *at;
    if (is_digit(*start) || (*start == '-' && is_digit(start[1])))
        return integers_value(ex, &(int64_t){strtoll(start, (char **)at, 10)}, 1);
    if (*start == '-')
        return (*at)++, spell(ex, VALUES(read_factor(ex, at)), "Neg(a)");
    text ignored = {.ctx = ex->ctx};
    if (*start == '"' && *(*at = text_add_unescaped(&ignored, start + 1, '"')))
        (*at)++;
    text_free(&ignored);
    while (is_word_char(**at))
        (*at)++;
    const char *name = or_empty(arena_substring(&ex->arena, start, (size_t)(*at - start)));
    if (**at == '(')
        return read_function(ex, name, at);
    value size = known_size(ex, name);
    return size ? remember(ex, name, size) : REFUSED(ex, "no input gives the size %s", name);
}

static value read_product(exporter *ex, const char **at) {
    value product = read_factor(ex, at);
    while (**at == '*') {
        (*at)++;
        product = add_node(ex, "Mul", VALUES(product, read_factor(ex, at)));
    }
    return product;
}

static value read_sum(exporter *ex, const char **at) {
    value sum = read_product(ex, at);
    while (strncmp(*at, " + ", 3) == 0 || strncmp(*at, " - ", 3) == 0) {
        const char *op = (*at)[1] == '+' ? "Add" : "Sub";
        *at += 3;
        sum = add_node(ex, op, VALUES(sum, read_product(ex, at)));
    }
    return sum;
}

static value size_value(exporter *ex, fxq_dim size) {
    const char *key = size_formula(ex, size);
    const char *at = key;
    value known = known_size(ex, key);
    return remember(ex, key, known ? known : read_sum(ex, &at));
}

value sizes_value(exporter *ex, const fxq_dim *dims, int count) {
    if (are_constant(dims, count))
        return integers_value(ex, dims, count);
    value parts[2 * FXQ_MAX_RANK];
    for (int i = 0; i < count; i++)
        parts[i] = fxq_dim_is_constant(dims[i]) ? integers_value(ex, &dims[i], 1)
                                                : size_value(ex, dims[i]);
    if (count == 1)
        return parts[0];
    value joined = add_node(ex, "Concat", parts, count);
    add_attribute(ex, int_literal("axis", 0));
    return joined;
}

value scalar_size(exporter *ex, fxq_dim size) {
    return fxq_dim_is_constant(size)
               ? scalar_value(ex, FXQ_S64, (double)size)
               : spell(ex, VALUES(sizes_value(ex, &size, 1)), "Squeeze(a, [0])");
}
