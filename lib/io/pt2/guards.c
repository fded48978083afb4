/* Conditions that the archive holds as Python, such as "(L['x'].size()[1] % 2) == 0". */
#include "io/pt2/reader.h"

#include "base/text/text.h"

#include <math.h>

enum { MOST_DEPTH = 128, NOT_PRECEDENCE = 3, SIGN_PRECEDENCE = 10 };

typedef struct parser {
    reader *reader;
    const frame *frame;
    const char *at;
    int depth;
    bool gave_up;
    guard *guard;
    text shown;
    const char *shown_to; /* how much of the code `shown` stands for */
} parser;

static term give_up(parser *p) {
    p->gave_up = true;
    return (term){1};
}

static bool is_going(const parser *p) {
    return !p->gave_up && !failed(p->reader->ctx);
}

static bool accept(parser *p, const char *token) {
    const char *at = p->at + strspn(p->at, " \n");
    size_t length = strlen(token);
    bool found = is_going(p) && strncmp(at, token, length) == 0 &&
                 !(is_word_char(token[length - 1]) && is_word_char(at[length]));
    p->at = found ? at + length : p->at;
    return found;
}

static term closed(parser *p, term inside) {
    return accept(p, ")") ? inside : give_up(p);
}

static term expression(parser *p);
static term binary(parser *p, int precedence);

/* Takes one step of a path, ['key'], [0] or .member, and adds it to a name the way that PyTorch
 * names a nested input. */
static bool add_key(parser *p, text *name) {
    const char *key = p->at + 1;
    size_t length = 0;
    if (*p->at == '.' && key[word_length(key)] != '(') {
        length = word_length(key);
        p->at = key + length;
    } else if (*p->at == '[') {
        bool quoted = *key == '\'' || *key == '"';
        length = strcspn(key + quoted, !quoted ? "]" : *key == '"' ? "\"" : "'");
        key += quoted;
        p->at = key + length + (quoted && key[length]);
        p->gave_up = !accept(p, "]");
    } else {
        return false;
    }
    text_add(name, name->length ? "_" : "");
    for (const char *c = key; c < key + length; c++)
        if ((*c & 0xc0) != 0x80) /* one mark for each character, not for each byte */
            text_append(name, is_word_char(*c) ? c : "_", 1);
    return is_going(p);
}

/* An input that is not nested stands where the signature has its name. */
static int input_named(const reader *r, const char *name) {
    size_t count = r->arguments.count;
    for (size_t i = 0; json_array_size(r->argument_names) == count && i < count; i++)
        if (strcmp(or_empty(json_string_value(json_array_get(r->argument_names, i))), name) == 0)
            return (int)i;
    for (size_t i = 0; i < count; i++)
        if (same_but_for_case(r->arguments.at[i], name))
            return (int)i;
    return -1;
}

/* Strict export counts the flattened inputs. Otherwise a path may start with the name of
 * `**kwargs`, which is no part of the input's name. */
static const aten_value *find_input(parser *p, const char **found) {
    const reader *r = p->reader;
    text name = {.ctx = r->ctx};
    add_key(p, &name);
    size_t first_length = name.length;
    bool is_flat = strcmp(text_string(&name), "flat_args") == 0;
    while (add_key(p, &name))
        continue;
    const char *rest = text_string(&name) + (name.length > first_length ? first_length + 1 : 0);
    int64_t index = input_named(r, text_string(&name));
    if (index < 0)
        index = is_flat && is_digit(*rest) ? strtoll(rest, NULL, 10) : input_named(r, rest);
    text_free(&name);
    *found = index >= 0 && (size_t)index < r->arguments.count ? r->arguments.at[index] : NULL;
    return *found ? map_pointer(&p->frame->values, *found) : NULL;
}

static void note_size(guard *g, fxq_dim size) {
    for (int i = 0; i < g->got.count; i++)
        if (g->got.at[i] == size)
            return;
    if (g->got.count < FXQ_MAX_RANK)
        g->got.at[g->got.count++] = size;
}

/* An integer input, or a size of a tensor. */
static term source(parser *p) {
    const char *start = p->at++;
    const char *name = NULL;
    const aten_value *input = find_input(p, &name);
    if (!input)
        return give_up(p);
    text_append(&p->shown, p->shown_to, (size_t)(start - p->shown_to));
    text_add(&p->shown, name);
    fxq_dim size = input->integer;
    if (input->tensor) {
        const fxq_tensor *type = type_at(aten_read(&p->reader->aten, input->tensor));
        int axis = accept(p, ".size()[") && is_digit(*p->at) ? *p->at++ - '0' : FXQ_MAX_RANK;
        if (axis >= type->rank || !accept(p, "]"))
            return give_up(p);
        size = type->shape[axis];
        text_format(&p->shown, ".shape[%d]", axis);
    } else if (input->kind != ATEN_INT) {
        return give_up(p);
    }
    p->shown_to = p->at;
    p->guard->inputs |= input->inputs;
    note_size(p->guard, size);
    return integer_term(size);
}

static term real_term(reader *r, double value) {
    return (term){.node = emit_scalar(r, FXQ_F64, value)};
}

static term number(parser *p) {
    const char *start = p->at;
    double value = parse_real(start, &p->at, false);
    return p->at == start + strspn(start, "0123456789") ? integer_term((int64_t)fmin(value, 0x1p62))
                                                        : real_term(p->reader, value);
}

static term applied(reader *r, const char *op, term x) {
    return (term){.node = EMIT(r, op, node_of_term(r, x, FXQ_F64))};
}

/* Functions of one number that are not an op of the same name. Gives false for any other. */
static bool apply_special(reader *r, const char *name, term *x) {
    if (strcmp(name, "abs") == 0 && !x->node)
        *x = (term){DIM(r, MAX, x->size, DIM(r, SUB, 0, x->size))};
    else if (strcmp(name, "trunc") == 0 || strcmp(name, "int") == 0)
        *x = x->node ? (term){.node = emit_cast(r, x->node, FXQ_S64)} : *x;
    else if (strcmp(name, "log2") == 0)
        *x = combined(r, term_operator_for("/"), applied(r, "log", *x), real_term(r, M_LN2));
    else
        return strcmp(name, "float") == 0 || strcmp(name, "cast_symbool_to_symint_guardless") == 0;
    return true;
}

static term call(parser *p, const char *name) {
    static const char *const ops[] = {"abs",  "floor", "ceil", "round", "sqrt", "exp",
                                      "log",  "sin",   "cos",  "tan",   "sinh", "cosh",
                                      "tanh", "asin",  "acos", "atan"};
    reader *r = p->reader;
    term x = number_of(r, expression(p));
    const term_operator *op = term_operator_for(name);
    while (op && accept(p, ","))
        x = combined(r, op, x, expression(p));
    if (op || apply_special(r, name, &x))
        return closed(p, x);
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        if (strcmp(name, ops[i]) == 0)
            return closed(p, applied(r, name, x));
    return give_up(p);
}

/* A function, a constant, or one of PyTorch's symbols. */
static term named_term(parser *p) {
    static const char *const prefixes[] = {"math.", "torch.sym_", "torch._sym_"};
    reader *r = p->reader;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        p->at += strncmp(p->at, prefixes[i], strlen(prefixes[i])) == 0 ? strlen(prefixes[i]) : 0;
    if (accept(p, "inf"))
        return real_term(r, INFINITY);
    if (accept(p, "True"))
        return (term){0, NULL, true};
    if (accept(p, "False"))
        return (term){-1, NULL, true};
    const char *name = or_empty(arena_substring(r->arena, p->at, word_length(p->at)));
    p->at += strlen(name);
    if (accept(p, "("))
        return call(p, name);
    const map_entry *symbol = map_find(&r->symbols, name);
    return symbol ? (term){symbol->number} : give_up(p);
}

static term operand(parser *p) {
    if (accept(p, "not"))
        return negated(p->reader, binary(p, NOT_PRECEDENCE));
    if (accept(p, "-"))
        return combined(p->reader, term_operator_for("-"), (term){0}, binary(p, SIGN_PRECEDENCE));
    if (accept(p, "("))
        return closed(p, expression(p));
    p->at += strspn(p->at, " \n");
    return is_digit(*p->at) ? number(p) : strncmp(p->at, "L[", 2) == 0 ? source(p) : named_term(p);
}

static const term_operator *next_operator(parser *p, int precedence) {
    const char *start = p->at;
    const term_operator *op = term_operators;
    while (op->symbol && !accept(p, op->symbol))
        op++;
    p->at = op->precedence > precedence ? p->at : start;
    return op->precedence > precedence ? op : NULL;
}

/* Takes the operators that bind more tightly than `precedence`. */
static term binary(parser *p, int precedence) {
    term left = ++p->depth <= MOST_DEPTH ? operand(p) : give_up(p);
    for (const term_operator *op = NULL; (op = next_operator(p, precedence));)
        left = combined(p->reader, op, left, binary(p, op->precedence));
    p->depth--;
    return left;
}

static term expression(parser *p) {
    reader *r = p->reader;
    term chosen = binary(p, 0);
    if (!accept(p, "if"))
        return chosen;
    fxq_node *condition = node_of_term(r, truth_of(r, binary(p, 0)), FXQ_BOOL);
    term other = accept(p, "else") && ++p->depth <= MOST_DEPTH ? expression(p) : give_up(p);
    p->depth--;
    fxq_node *if_true = node_of_term(r, chosen, FXQ_F64);
    return (term){.node = EMIT(r, "where", condition, if_true, node_of_term(r, other, FXQ_F64))};
}

bool read_guard(reader *r, const frame *f, const char *code, guard *g) {
    *g = (guard){0};
    parser p = {r, f, code, .guard = g, .shown = {.ctx = r->ctx}, .shown_to = code};
    g->value = expression(&p);
    text_add(&p.shown, p.shown_to);
    g->text = arena_string(r->arena, text_string(&p.shown));
    text_free(&p.shown);
    return is_going(&p) && !*p.at;
}
