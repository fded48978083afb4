/* A caller's op, as a descriptor like any other. */
#include "base/os/float_mode.h"
#include "base/registry.h"
#include "ir/formats/lexer.h"
#include "ir/op/op.h"

#include <fxq/op.h>

_Static_assert(MOST_CUSTOM_LITERALS * sizeof(int_list) <= sizeof(attrs_buffer),
               "a slot for each literal");

typedef struct custom_op {
    fxq_op op;
    fxq_op_def def;
    const char *namespace;
    param params[MAX_PARAMS + 1];
    field fields[MOST_CUSTOM_LITERALS + 1];
    layer_def layer;
    const field *groups; /* of a layer; NULL for one group */
    bool channels_last;
} custom_op;

static bool call_back(const op_call *c, const char *(*callback)(const fxq_op_call *)) {
    const custom_op *custom = c->op->detail;
    fxq_literal literals[MOST_CUSTOM_LITERALS];
    for (int i = 0; i < custom->def.literal_count; i++)
        literals[i] = field_get(&custom->fields[i], c->attrs);
    const char *fault = callback(&(fxq_op_call){sizeof(fxq_op_call), custom->def.user, c->count,
                                                c->in, literals, c->out, c});
    return !fault || REFUSE(c, "%s", fault);
}

static layer_axes custom_axes(const fxq_op *op, const void *attrs, int rank) {
    const custom_op *custom = op->detail;
    return (layer_axes){custom->channels_last ? rank - 1 : 1,
                        custom->groups ? field_get(custom->groups, attrs).ints[0] : 1};
}

/* One for each weight of an output channel. */
static int64_t custom_macs(const op_call *c) {
    int axis = custom_axes(c->op, c->attrs, c->out->rank).channels;
    return tensor_count(c->in[c->op->layer->weight]) / c->out->shape[axis];
}

/* Passes index the weight and the bias by channel, so the shapes must be as the layer declares. */
static bool check_layer_call(const op_call *c) {
    const layer_def *layer = c->op->layer;
    const fxq_tensor *x = c->in[layer->input];
    const fxq_tensor *w = c->in[layer->weight];
    const fxq_tensor *bias = layer->bias == NO_BIAS ? NULL : c->in[layer->bias];
    layer_axes axes = custom_axes(c->op, c->attrs, x->rank);
    if (c->out->dtype != FXQ_F32 || c->out->rank != x->rank)
        return REFUSE(c, "a layer's result must be f32, with the rank of its input");
    if (!dim_is_constant(axes.groups) || axes.groups < 1 ||
        (dim_is_constant(w->shape[0]) && w->shape[0] % axes.groups))
        return REFUSE(c, "the number of groups must divide the weight's first size");
    fxq_dim channels[] = {w->shape[0], dim_mul(c->dims, w->shape[1], axes.groups)};
    fxq_dim outputs = channels[layer->output_axis];
    if (!dims_may_equal(c->dims, x->shape[axes.channels], channels[!layer->output_axis]) ||
        !dims_may_equal(c->dims, c->out->shape[axes.channels], outputs))
        return REFUSE(c, "the weight does not have the channels of the input and the result");
    return !bias || (bias->rank == 1 && dims_may_equal(c->dims, bias->shape[0], outputs)) ||
           REFUSE(c, "the bias must have one value for each channel of the result");
}

static bool infer_custom(const op_call *c) {
    return call_back(c, ((const custom_op *)c->op->detail)->def.infer) &&
           (!c->op->layer || check_layer_call(c));
}

static void eval_custom(const op_call *c) {
    call_back(c, ((const custom_op *)c->op->detail)->def.eval);
}

fxq_dim fxq_op_call_dim(const fxq_op_call *call, fxq_dim_op op, fxq_dim a, fxq_dim b) {
    return dim_apply_checked(((const op_call *)call->internal)->dims, op, a, b);
}

/* In a custom op's arguments, "x, x_scale, x_zero_point" declares a quantized operand, and
 * "y_scale, y_zero_point" a quantized result. The zero point may have any name. */
static void mark_scales(param *params) {
    for (param *p = params; p->name && p[1].name; p++) {
        const char *owner = p > params && p[-1].kind == PARAM_OPERAND ? p[-1].name : NULL;
        if (owner && strncmp(p->name, owner, strlen(owner)) == 0 &&
            strcmp(p->name + strlen(owner), "_scale") == 0)
            p->kind = PARAM_SCALE;
        else if (strcmp(p->name, "y_scale") == 0)
            p->kind = PARAM_RESULT_SCALE;
        else
            continue;
        (++p)->kind = PARAM_ZERO_POINT;
    }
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
    mark_scales(params);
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

/* Gives the position of the argument that has this role in a layer, and restricts it to floats. */
static int read_role(fxq_context *ctx, custom_op *custom, const char *role, const char *name,
                     uint8_t min_rank) {
    int index = name ? op_param_index(&custom->op, name) : -1;
    if (index < 0 || custom->params[index].dtypes != T_ANY) {
        error_set(ctx, FXQ_ERROR_INVALID, "the layer's `%s` must name an argument of its own",
                  role);
        return 0;
    }
    custom->params[index].dtypes = T_F32;
    custom->params[index].min_rank = min_rank;
    return index;
}

static void read_layer(fxq_context *ctx, custom_op *custom) {
    fxq_layer_def def;
    if (!options_read(ctx, &def, sizeof def, custom->def.layer))
        return;
    layer_def *layer = &custom->layer;
    custom->channels_last = def.channel_axis == -1;
    custom->groups = def.groups ? field_find(custom->fields, def.groups) : NULL;
    *layer = (layer_def){.output_axis = def.weight_output_axis, .axes = custom_axes};
    layer->input = read_role(ctx, custom, "input", def.input, custom->channels_last ? 1 : 2);
    layer->weight = read_role(ctx, custom, "weight", def.weight, 2);
    layer->bias = def.bias ? read_role(ctx, custom, "bias", def.bias, 1) : NO_BIAS;
    const char *fault =
        custom->def.tuple_size ? "one result"
        : custom->params[layer->input].optional || custom->params[layer->weight].optional
            ? "an input and a weight that are not optional"
        : def.channel_axis != 1 && def.channel_axis != -1 ? "a `channel_axis` of 1 or -1"
        : (unsigned)def.weight_output_axis > 1            ? "a `weight_output_axis` of 0 or 1"
        : def.groups && (!custom->groups || custom->groups->kind != FIELD_DIM)
            ? "`groups` to name an integer literal"
            : NULL;
    if (fault)
        error_set(ctx, FXQ_ERROR_INVALID, "a layer needs %s", fault);
    custom->op.layer = layer;
    custom->op.macs_per_element = custom_macs;
}

bool is_custom_name(arena *a, const char *name) {
    lexer l = {a, name, name};
    return name && strchr(name, '.') && !is_digit(*name) && strcmp(lex_dotted(&l), name) == 0;
}

static bool check_definition(fxq_context *ctx, const fxq_op_def *def) {
    if (!is_custom_name(&ctx->registry->arena, def->name))
        return FAIL(ctx, FXQ_ERROR_INVALID, "the name must be like \"namespace.op\"");
    if (op_find(ctx, def->name))
        return FAIL(ctx, FXQ_ERROR_INVALID, "it is already registered");
    if (!def->infer || !def->eval)
        return FAIL(ctx, FXQ_ERROR_INVALID, "it needs `infer` and `eval`");
    return ((unsigned)def->literal_count <= MOST_CUSTOM_LITERALS &&
            (unsigned)def->tuple_size <= MAX_RESULTS && def->tuple_size != 1) ||
           FAIL(ctx, FXQ_ERROR_UNSUPPORTED,
                "an op has at most %d literals, and a tuple 2 to %d items", MOST_CUSTOM_LITERALS,
                MAX_RESULTS);
}

static void add_op(registry *r, custom_op *custom) {
    const fxq_op_def *def = &custom->def;
    read_params(&r->arena, def->args ? def->args : "", custom->params);
    for (size_t i = 0; i < (size_t)def->literal_count && !failed(r->arena.ctx); i++)
        read_field(&r->arena, &def->literals[i], custom, i);
    custom->namespace =
        arena_substring(&r->arena, def->name, (size_t)(strrchr(def->name, '.') - def->name));
    custom->op = (fxq_op){.params = custom->params,
                          .fields = custom->fields,
                          .attrs_size = (size_t)def->literal_count * sizeof(int_list),
                          .tuple_size = def->tuple_size,
                          .traits = OP_CUSTOM,
                          .infer = infer_custom,
                          .eval = eval_custom,
                          .detail = custom};
    if (def->layer && !failed(r->arena.ctx))
        read_layer(r->arena.ctx, custom);
    map_entry *entry = failed(r->arena.ctx) ? NULL : map_insert(&r->ops, &r->arena, def->name);
    if (!entry)
        return;
    custom->op.name = entry->key;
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
    return !found                      ? NULL
           : found->traits & OP_CUSTOM ? ((const custom_op *)found->detail)->namespace
                                       : "fxq";
}

bool fxq_op_has_arg(fxq_context *ctx, const char *op, const char *name) {
    const fxq_op *found = op_find(ctx, op);
    return found && (op_param_index(found, name) >= 0 || field_find(found->fields, name));
}
