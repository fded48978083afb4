#include "ir/op/unregistered.h"

#include "base/registry.h"

#include <math.h>
#include <string.h>

bool refuse_unregistered(fxq_context *ctx, const char *op) {
    return FAIL(ctx, FXQ_ERROR_UNSUPPORTED,
                "the custom op '%s' is not registered; a program must call fxq_register_op() "
                "before it loads the graph",
                op);
}

static bool infer_unregistered(const op_call *c) {
    return refuse_unregistered(c->ctx, c->op->name);
}

static void eval_unregistered(const op_call *c) {
    refuse_unregistered(c->ctx, c->op->name);
}

static bool ends_value(lexer l, const char *at) {
    l.at = at;
    return lex_peek(&l) == ',' || lex_peek(&l) == ')';
}

/* A name is a size if the graph has such a symbol, and otherwise a word. So is `inf`, which prints
 * the same either way. */
static fxq_literal_kind kind_at(lexer l, const dim_table *dims) {
    char first = lex_peek(&l);
    if (first == '[')
        return FXQ_LITERAL_INTS;
    const char *digits = l.at + (first == '-');
    const char *end = l.at;
    parse_real(l.at, &end, true);
    if ((is_digit(first) || first == '-') && end != l.at && ends_value(l, end))
        return end == digits + strspn(digits, "0123456789") ? FXQ_LITERAL_INT : FXQ_LITERAL_FLOAT;
    if (!is_word_char(first) || !ends_value(l, l.at + word_length(l.at)))
        return FXQ_LITERAL_INT;
    return map_find(&dims->by_text, lex_word(&l)) ? FXQ_LITERAL_INT : FXQ_LITERAL_WORD;
}

void outline_read_literal(call_outline *call, const char *name, lexer *l, dim_table *dims) {
    fxq_literal value = lex_literal(l, dims, kind_at(*l, dims));
    value.name = name;
    int slot = 0;
    while (slot < call->literal_count && strcmp(call->literals[slot].name, name) != 0)
        slot++;
    if (slot == MOST_CUSTOM_LITERALS) {
        error_set(l->arena->ctx, FXQ_ERROR_UNSUPPORTED, "a custom op has at most %d literals",
                  MOST_CUSTOM_LITERALS);
        return;
    }
    call->literals[slot] = value;
    call->literal_count += slot == call->literal_count;
}

/* Only literals that differ from their default are printed, so these defaults are values that no
 * file can give. The empty list is the exception, but is the default of every real op too. */
static field field_for(arena *a, const fxq_literal *literal, size_t index) {
    field f = {arena_string(a, literal->name), FIELD_DIMS, index * sizeof(int_list)};
    if (literal->kind == FXQ_LITERAL_INT) {
        f.kind = FIELD_DIM;
        f.fallback = (double)DIM_UNSET;
    } else if (literal->kind == FXQ_LITERAL_FLOAT) {
        f.kind = FIELD_FLOAT;
        f.fallback = NAN;
    } else if (literal->kind == FXQ_LITERAL_WORD) {
        const char *words[] = {"", arena_string(a, literal->word), NULL};
        f.kind = FIELD_WORD;
        f.words = arena_copy(a, words, sizeof words);
    }
    return f;
}

static fxq_op *make_stand_in(arena *a, const call_outline *call) {
    param *params = ARENA_NEW(a, param, call->arg_count + 1);
    field *fields = ARENA_NEW(a, field, call->literal_count + 1);
    for (int i = 0; params && i < call->arg_count; i++)
        params[i] = (param){"x", T_ANY, .optional = true};
    for (int i = 0; fields && i < call->literal_count; i++)
        fields[i] = field_for(a, &call->literals[i], (size_t)i);
    fxq_op op = {.name = arena_string(a, call->name),
                 .params = params,
                 .fields = fields,
                 .attrs_size = (size_t)call->literal_count * sizeof(int_list),
                 .tuple_size = call->result_count > 1 ? call->result_count : 0,
                 .traits = OP_UNREGISTERED | OP_KEEP,
                 .infer = infer_unregistered,
                 .eval = eval_unregistered};
    fxq_op *copy = arena_copy(a, &op, sizeof op);
    return failed(a->ctx) ? NULL : copy;
}

/* Calls of one outline share a stand-in, so loading a file again takes no more memory. */
static const fxq_op *find_or_make(registry *r, const call_outline *call) {
    text key = {.ctx = r->arena.ctx};
    text_format(&key, "%s %d %d", call->name, call->arg_count, call->result_count);
    for (const fxq_literal *l = call->literals; l < call->literals + call->literal_count; l++)
        text_format(&key, " %s %d=%s", l->name, (int)l->kind, l->word ? l->word : "");
    map_entry *entry = failed(key.ctx) ? NULL : map_insert(&r->stand_ins, &r->arena, key.chars);
    text_free(&key);
    if (entry && !entry->pointer)
        entry->pointer = make_stand_in(&r->arena, call);
    return entry ? entry->pointer : NULL;
}

const fxq_op *unregistered_op(const call_outline *call, const dim_table *dims,
                              attrs_buffer *attrs) {
    fxq_context *ctx = dims->arena->ctx;
    if (call->result_count == 0)
        error_set(ctx, FXQ_ERROR_UNSUPPORTED,
                  "there is no op '%s'; register it, or declare the type of its result",
                  call->name);
    if (call->arg_count > MAX_PARAMS)
        error_set(ctx, FXQ_ERROR_UNSUPPORTED, "a custom op has at most %d arguments", MAX_PARAMS);
    registry *r = registry_of(ctx);
    const fxq_op *op = r ? find_or_make(r, call) : NULL;
    for (int i = 0; op && i < call->literal_count; i++)
        field_set(dims, &op->fields[i], attrs, &call->literals[i]);
    return failed(ctx) ? NULL : op;
}
