/* A caller's op, as a descriptor like any other. */
#include "base/float_mode.h"
#include "base/registry.h"
#include "ir/lexer.h"
#include "ir/op.h"

#include <fxq/op.h>

enum { MOST_LITERALS = 6 };

_Static_assert(MOST_LITERALS * sizeof(int_list) <= sizeof(attrs_buffer), "a slot for each literal");

typedef struct custom_op {
    fxq_op op;
    fxq_op_def def;
    const char *namespace;
    param params[MAX_PARAMS + 1];
    field fields[MOST_LITERALS + 1];
} custom_op;

static bool call_back(const op_call *c, const char *(*callback)(const fxq_op_call *)) {
    const custom_op *custom = c->op->detail;
    fxq_literal literals[MOST_LITERALS];
    for (int i = 0; i < custom->def.literal_count; i++)
        literals[i] = field_get(&custom->fields[i], c->attrs);
    const char *fault = callback(&(fxq_op_call){sizeof(fxq_op_call), custom->def.user, c->count,
                                                c->in, literals, c->out, c});
    return !fault || REFUSE(c, "%s", fault);
}

static bool infer_custom(const op_call *c) {
    return call_back(c, ((const custom_op *)c->op->detail)->def.infer);
}

static void eval_custom(const op_call *c) {
    call_back(c, ((const custom_op *)c->op->detail)->def.eval);
}

fxq_dim fxq_op_call_dim(const fxq_op_call *call, fxq_dim_op op, fxq_dim a, fxq_dim b) {
    return dim_apply_checked(((const op_call *)call->internal)->dims, op, a, b);
}

static void read_params(arena *a, const char *list, param *params) {
    lexer l = {a, list, list};
    for (int i = 0; lex_peek(&l) && (i == 0 || lex_expect(&l, ",")); i++) {
        if (i == MAX_PARAMS) {
            error_set(a->ctx, FXQ_ERROR_UNSUPPORTED, "an op has at most %d arguments", MAX_PARAMS);
            return;
        }
        params[i] = (param){lex_word(&l), T_ANY};
        params[i].optional = lex_accept(&l, "?");
    }
}

static const char *const *read_choices(arena *a, const char *list) {
    VEC(const char *) words = {0};
    lexer l = {a, list, list};
    do
        (void)VEC_PUSH(a, &words, lex_word(&l));
    while (lex_peek(&l) && lex_expect(&l, ","));
    return VEC_PUSH(a, &words, NULL) ? words.at : NULL;
}

static void read_field(arena *a, const fxq_literal *literal, custom_op *custom, size_t index) {
    static const field_kind kinds[] = {[FXQ_LITERAL_INT] = FIELD_DIM,
                                       [FXQ_LITERAL_INTS] = FIELD_DIMS,
                                       [FXQ_LITERAL_FLOAT] = FIELD_FLOAT,
                                       [FXQ_LITERAL_WORD] = FIELD_WORD};
    bool word = literal->kind == FXQ_LITERAL_WORD;
    double fallback = literal->kind == FXQ_LITERAL_INT ? (double)literal->ints[0]
                      : word                           ? 0
                                                       : literal->real;
    if (!literal->name || !is_identifier(literal->name) || strcmp(literal->name, "none") == 0 ||
        field_find(custom->fields, literal->name) || (size_t)literal->kind >= COUNT_OF(kinds) ||
        (word && !literal->word) ||
        (literal->kind == FXQ_LITERAL_INT && (fallback > 0x1p53 || fallback < -0x1p53)))
        error_set(a->ctx, FXQ_ERROR_INVALID,
                  "literal %zu needs a name of its own, a kind, and a default within 2^53", index);
    else
        custom->fields[index] =
            (field){arena_string(a, literal->name), kinds[literal->kind], index * sizeof(int_list),
                    fallback, word ? read_choices(a, literal->word) : NULL};
}

static bool check_definition(fxq_context *ctx, const fxq_op_def *def) {
    lexer l = {&ctx->registry->arena, def->name, def->name};
    if (!strchr(def->name, '.') || is_digit(*def->name) || strcmp(lex_dotted(&l), def->name) != 0)
        return FAIL(ctx, FXQ_ERROR_INVALID, "the name must be like \"namespace.op\"");
    if (op_find(ctx, def->name))
        return FAIL(ctx, FXQ_ERROR_INVALID, "it is already registered");
    if (!def->infer || !def->eval)
        return FAIL(ctx, FXQ_ERROR_INVALID, "it needs `infer` and `eval`");
    return ((unsigned)def->literal_count <= MOST_LITERALS &&
            (unsigned)def->tuple_size <= MAX_RESULTS && def->tuple_size != 1) ||
           FAIL(ctx, FXQ_ERROR_UNSUPPORTED,
                "an op has at most %d literals, and a tuple 2 to %d items", MOST_LITERALS,
                MAX_RESULTS);
}

static void add_op(registry *r, custom_op *custom) {
    const fxq_op_def *def = &custom->def;
    read_params(&r->arena, def->args ? def->args : "", custom->params);
    for (size_t i = 0; i < (size_t)def->literal_count && !failed(r->arena.ctx); i++)
        read_field(&r->arena, &def->literals[i], custom, i);
    custom->namespace =
        arena_substring(&r->arena, def->name, (size_t)(strrchr(def->name, '.') - def->name));
    map_entry *entry = failed(r->arena.ctx) ? NULL : map_insert(&r->ops, &r->arena, def->name);
    if (!entry)
        return;
    custom->op = (fxq_op){entry->key,          custom->params,
                          custom->fields,      (size_t)def->literal_count * sizeof(int_list),
                          def->tuple_size,     .infer = infer_custom,
                          .eval = eval_custom, .detail = custom};
    entry->pointer = &custom->op;
}

fxq_status fxq_register_op(fxq_context *ctx, const fxq_op_def *def) {
    IN_DEFAULT_FLOAT_MODE;
    registry *r = registry_of(ctx);
    custom_op *custom = r ? ARENA_NEW(&r->arena, custom_op, 1) : NULL;
    if (!custom || !options_read(ctx, &custom->def, sizeof custom->def, def))
        return status_of(ctx);
    custom->def.name = custom->def.name ? custom->def.name : "";
    if (check_definition(ctx, &custom->def))
        add_op(r, custom);
    error_prefix(ctx, "op '%s'", custom->def.name);
    return ctx->status;
}

const char *fxq_op_namespace(fxq_context *ctx, const char *op) {
    const fxq_op *found = op_find(ctx, op);
    return !found                         ? NULL
           : found->infer == infer_custom ? ((const custom_op *)found->detail)->namespace
                                          : "fxq";
}

bool fxq_op_has_arg(fxq_context *ctx, const char *op, const char *name) {
    const fxq_op *found = op_find(ctx, op);
    return found && (op_param_index(found, name) >= 0 || field_find(found->fields, name));
}
