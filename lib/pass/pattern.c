#include "pass/pattern.h"

typedef struct reader {
    lexer lex;
    pattern *pattern;
    dim_table dims;
    bool replacement;
    int terms;
} reader;

#define REJECT(r, ...) error_set((r)->lex.arena->ctx, FXQ_ERROR_FORMAT, __VA_ARGS__)

int pattern_variable(const pattern *p, const char *name) {
    for (int i = 0; i < p->variable_count; i++)
        if (strcmp(p->variables[i], name) == 0)
            return i;
    return NO_VARIABLE;
}

static int use_variable(reader *r, const char *name) {
    pattern *p = r->pattern;
    int index = pattern_variable(p, name);
    if (index != NO_VARIABLE)
        return index;
    if (r->replacement)
        REJECT(r, "'%s' is not bound by the pattern", name);
    else if (p->variable_count == MAX_VARIABLES)
        REJECT(r, "a rule has at most %d variables", MAX_VARIABLES);
    else
        p->variables[p->variable_count++] = name;
    return p->variable_count - 1;
}

static void read_literal(reader *r, term *call, const char *name) {
    term_literal l = {field_find(call->op->fields, name), .variable = NO_VARIABLE};
    if (!l.field) {
        REJECT(r, "%s has no literal `%s`", call->op->name, name);
        return;
    }
    if (r->replacement && l.field->kind == FIELD_FLOAT && lex_accept(&r->lex, "$")) {
        l.variable = use_variable(r, lex_word(&r->lex));
    } else {
        attrs_buffer trial;
        l.value = lex_literal(&r->lex, &r->dims, field_literal_kind(l.field));
        if (r->dims.expressions.count)
            REJECT(r, "a rule's sizes must be constants");
        for (int i = 0; i < l.value.count && !r->replacement; i++)
            if ((l.field->kind == FIELD_AXIS || l.field->kind == FIELD_AXES) && l.value.ints[i] < 0)
                REJECT(r, "a pattern counts axes from 0, so a negative one would never match");
        field_set(&r->dims, l.field, &trial, &l.value);
    }
    (void)VEC_PUSH(r->lex.arena, &call->literals, l);
}

static term *read_term(reader *r);

static void read_item(reader *r, term *call) {
    if (r->replacement && lex_accept(&r->lex, "..")) {
        (void)VEC_PUSH(r->lex.arena, &call->models, use_variable(r, lex_word(&r->lex)));
        return;
    }
    const char *start = r->lex.at;
    const char *word = is_word_char(lex_peek(&r->lex)) ? lex_word(&r->lex) : NULL;
    if (word && lex_accept(&r->lex, "=")) {
        read_literal(r, call, word);
        return;
    }
    r->lex.at = start;
    int most = call->op->traits & OP_VARIADIC ? MAX_PARAMS : op_param_count(call->op);
    if (call->arg_count == most)
        REJECT(r, "%s takes at most %d arguments here", call->op->name, most);
    else
        call->args[call->arg_count++] = read_term(r);
}

static void read_call(reader *r, term *t, const char *op) {
    t->kind = TERM_CALL;
    t->op = op_find(r->lex.arena->ctx, op);
    if (!t->op)
        REJECT(r, "there is no op '%s'", op);
    for (int i = 0; t->op && lex_more(&r->lex, i, ")"); i++)
        read_item(r, t);
}

static void read_variable(reader *r, term *t, const char *name) {
    t->variable = use_variable(r, name);
    if (r->replacement)
        return;
    if (lex_accept(&r->lex, "@")) {
        const char *op = lex_dotted(&r->lex);
        lex_expect(&r->lex, "(");
        read_call(r, t, op);
        return;
    }
    if (lex_accept(&r->lex, ":")) {
        t->must_be_scalar = lex_accept(&r->lex, "scalar");
        t->must_be_constant = !t->must_be_scalar && lex_expect(&r->lex, "const");
    }
    t->optional = lex_accept(&r->lex, "?");
}

static term *read_term(reader *r) {
    if (++r->terms > MAX_TERMS)
        REJECT(r, "each side of a rule has at most %d terms", MAX_TERMS);
    term *t = lex_ok(&r->lex) ? ARENA_NEW(r->lex.arena, term, 1) : NULL;
    if (!t)
        return NULL;
    t->variable = NO_VARIABLE;
    char next = lex_peek(&r->lex);
    if (is_digit(next) || next == '-') {
        t->kind = TERM_NUMBER;
        t->number = lex_real(&r->lex, false);
    } else if (lex_accept(&r->lex, "none")) {
        t->kind = TERM_NONE;
    } else {
        const char *word = lex_dotted(&r->lex);
        (lex_accept(&r->lex, "(") ? read_call : read_variable)(r, t, word);
    }
    return t;
}

void pattern_read(pattern *p, lexer *l, bool replacement) {
    reader r = {*l, p, {l->arena}, replacement};
    const term *t = read_term(&r);
    if (t && !replacement && t->kind != TERM_CALL)
        REJECT(&r, "a pattern must start with a call");
    *(replacement ? &p->after : &p->before) = t;
    *l = r.lex;
}

void pattern_read_whole(pattern *p, arena *a, const char *source, bool replacement) {
    lexer l = {a, source, source};
    pattern_read(p, &l, replacement);
    if (lex_peek(&l))
        lex_unexpected(&l, "the end of the rule");
    lex_locate_error(&l, l.at);
}
