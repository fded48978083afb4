/* Observers and qconfigs as text. */
#include "ir/formats/lexer.h"
#include "quant/policy/policy.h"

#include <stdlib.h>

static const char *skip_blanks(const char *at) {
    return at + strspn(at, " \t\r\n,");
}

/* Dashes and underscores are the same in a word. */
static char *take_word(arena *a, const char **at) {
    const char *start = skip_blanks(*at);
    *at = start + strcspn(start, " \t\r\n,=()");
    return arena_substring(a, start, (size_t)(*at - start));
}

static char *with_underscores(char *word) {
    for (char *dash = word; dash && (dash = strchr(dash, '-')) != NULL;)
        *dash = '_';
    return word;
}

static bool take_mark(const char **at, char mark) {
    const char *next = *at + strspn(*at, " \t");
    *at = *next == mark ? next + 1 : *at;
    return *next == mark;
}

static int index_of(const char *const *words, const char *word) {
    for (int i = 0; words[i]; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return -1;
}

static void set_type(observer_attrs *a, int dtype) {
    a->codes.count = dtype == a->dtype ? a->codes.count : 0;
    a->dtype = dtype;
}

static bool set_method(fxq_context *ctx, observer *o, const char *word) {
    const fxq_op *custom = op_find(ctx, word);
    int method = index_of(field_find(op_observer.fields, "method")->words, word);
    if (strcmp(word, "none") == 0)
        set_type(&o->attrs, FXQ_F32);
    else if (method >= 0 || (is_observer_op(custom) && custom->detail))
        o->op = method >= 0 ? &op_observer : custom;
    else if (*word && strcmp(word, "fixed") != 0 && strcmp(word, "placeholder") != 0)
        return FAIL(ctx, FXQ_ERROR_INVALID,
                    "there is no observer '%s'; choose from minmax, moving-average, percentile, "
                    "entropy, mse, fixed, placeholder, none",
                    word);
    o->attrs.method = method >= 0 ? method : o->attrs.method;
    return true;
}

static bool set_member(arena *a, observer_attrs *attrs, const char *name, const char *value) {
    static const char *const ends[] = {"qmin", "qmax", NULL};
    static const char *const opposites[][2] = {{"affine", "symmetric"},
                                               {"per_tensor", "per_channel"}};
    for (size_t i = 0; i < COUNT_OF(opposites) && !value; i++)
        if (strcmp(name, opposites[i][0]) == 0)
            return set_member(a, attrs, opposites[i][1], "false");
    if (!value && index_of(dtype_names, name) >= 0) {
        set_type(attrs, index_of(dtype_names, name));
        return observer_is_integer(attrs) || attrs->dtype == FXQ_F16 || attrs->dtype == FXQ_F32 ||
               FAIL(a->ctx, FXQ_ERROR_UNSUPPORTED,
                    "an observer's type must be u8, s8, s16, s32, f16 or f32, not %s", name);
    }
    const char *end = "";
    double number = value ? parse_real(value, &end, false) : 0;
    bool whole = value && *value && !*end && fabs(number) < 0x1p53 && number == floor(number);
    const field *f = strcmp(name, "group") != 0 ? field_find(op_observer.fields, name) : NULL;
    if (index_of(ends, name) >= 0 && whole) {
        if (!attrs->codes.count)
            attrs->codes =
                (int_list){2, {dtypes[attrs->dtype].lowest, dtypes[attrs->dtype].highest}};
        attrs->codes.at[index_of(ends, name)] = (int64_t)number;
        return true;
    }
    if (!f)
        return FAIL(
            a->ctx, FXQ_ERROR_INVALID,
            "an observer takes a type, affine, symmetric, per_tensor, per_channel, "
            "reduce_range, power_of_two, dynamic, or a number for axis, qmin, qmax, eps, scale, "
            "zero_point, percentile or averaging_constant; not '%s'",
            name);
    fxq_literal literal = {name, FXQ_LITERAL_WORD, .word = value ? value : "true"};
    if (value && *value && !*end)
        literal = (fxq_literal){name, whole ? FXQ_LITERAL_INT : FXQ_LITERAL_FLOAT, .count = whole,
                                .ints = {whole ? (int64_t)number : 0}, .real = number};
    return field_set(&(dim_table){.arena = a}, f, attrs, &literal);
}

static bool take_observer(arena *a, const char **at, observer *o) {
    const char *method = with_underscores(take_word(a, at));
    if (!method || !set_method(a->ctx, o, method))
        return false;
    for (bool open = take_mark(at, '('); open && !take_mark(at, ')');) {
        const char *name = with_underscores(take_word(a, at));
        const char *value = take_mark(at, '=') ? take_word(a, at) : NULL;
        if (name && !*name)
            return FAIL(a->ctx, FXQ_ERROR_INVALID, "expected a word or ')' at '%s'", *at);
        if (!name || failed(a->ctx) || !set_member(a, &o->attrs, name, value))
            return false;
    }
    if (strcmp(method, "fixed") == 0 && o->attrs.scale == 0)
        return FAIL(a->ctx, FXQ_ERROR_INVALID, "a fixed observer needs `scale`");
    if (strcmp(method, "placeholder") == 0 && observer_is_integer(&o->attrs) && !o->attrs.dynamic)
        return FAIL(a->ctx, FXQ_ERROR_INVALID, "a placeholder must be `dynamic` or `f16`");
    if (o->attrs.scale != 0)
        o->attrs.per_channel = false;
    return check_observer(a->ctx, o);
}

bool observer_parse(arena *a, const char *spec, observer *o) {
    return take_observer(a, &spec, o) &&
           (!*skip_blanks(spec) ||
            FAIL(a->ctx, FXQ_ERROR_INVALID, "expected the end of the observer at '%s'", spec));
}

bool check_blocks(const quant_policy *p, quant_mode mode) {
    if (!p->target->def->blocks.least)
        return FAIL(p->arena.ctx, FXQ_ERROR_UNSUPPORTED, "target '%s' has no block weights",
                    p->target->def->name);
    return ((mode == MODE_DYNAMIC || mode == MODE_WEIGHT_ONLY) && !p->native) ||
           FAIL(p->arena.ctx, FXQ_ERROR_INVALID, "block weights cannot go with %s",
                p->native             ? "the native form"
                : mode == MODE_STATIC ? "static ranges"
                                      : "floats or float16");
}

qconfig *qconfig_of_mode(quant_policy *p, quant_mode mode) {
    if (mode == MODE_DYNAMIC && !has_dynamic_activations(p->target))
        error_set(p->arena.ctx, FXQ_ERROR_UNSUPPORTED, "target '%s' has no dynamic quantization",
                  p->target->def->name);
    qconfig *c =
        mode == MODE_FLOAT || failed(p->arena.ctx) ? NULL : ARENA_NEW(&p->arena, qconfig, 1);
    if (!c)
        return NULL;
    *c = (qconfig){mode == MODE_DYNAMIC ? p->dynamic_activation : p->activation, p->weight};
    if (mode == MODE_WEIGHT_ONLY || mode == MODE_FLOAT16)
        set_type(&c->activation.attrs, FXQ_F32);
    c->bits = mode == MODE_DYNAMIC || mode == MODE_WEIGHT_ONLY ? p->weight_bits : 0;
    c->embedding_bits = p->embedding_bits;
    if (mode == MODE_FLOAT16) {
        c->weight = default_observer();
        c->weight.attrs.dtype = FXQ_F16;
    }
    return c;
}

/* 0 unless the word is a width of block weights. */
static int bits_named(char *word) {
    static const char *const widths[] = {"4_bit", "8_bit", NULL};
    return word ? 4 * (index_of(widths, with_underscores(word)) + 1) : 0;
}

const qconfig *qconfig_parse(quant_policy *p, const char *spec) {
    static const char *const modes[] = {"static", "dynamic", "weight_only", "float16",
                                        "float",  "none",    NULL};
    arena *a = &p->arena;
    const char *at = spec;
    char *word = with_underscores(take_word(a, &at));
    int mode = word ? (int)min64(index_of(modes, word), MODE_FLOAT) : MODE_FLOAT;
    at = mode < 0 ? spec : at;
    if (mode < 0)
        mode = (int)(bits_named(word) && p->mode == MODE_STATIC ? MODE_DYNAMIC : p->mode);
    qconfig *c = qconfig_of_mode(p, (quant_mode)mode);
    bool has_observer = false;
    while (*skip_blanks(at) && !failed(a->ctx)) {
        word = take_word(a, &at);
        bool weight = word && strcmp(word, "weight") == 0;
        if (c && bits_named(word) && check_blocks(p, (quant_mode)mode))
            c->bits = c->embedding_bits = bits_named(word);
        else if (c && word && (weight || strcmp(word, "activation") == 0) && take_mark(&at, '='))
            has_observer = take_observer(a, &at, weight ? &c->weight : &c->activation);
        else
            error_set(a->ctx, FXQ_ERROR_INVALID,
                      "expected static, dynamic, weight-only, float16 or float, then perhaps "
                      "4-bit, 8-bit, activation=OBSERVER or weight=OBSERVER; not '%s'",
                      spec);
    }
    if (has_observer && c->bits)
        error_set(a->ctx, FXQ_ERROR_INVALID, "block weights take no observer");
    return c;
}
