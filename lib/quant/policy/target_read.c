/* Checking a target's definition, and looking up the names in it. */
#include "base/registry.h"
#include "base/text/suggest.h"
#include "ops/recurrent.h"
#include "quant/policy/target.h"

#include <stdlib.h>

/* Low enough to erase no real signal, and high enough that a bias divided by the product of two
 * scales stays finite. */
#define LEAST_SCALE 0x1p-48F
#define OTHER_LAYERS "other-layers"

/* Weights of so few bits gain much from clipping their largest. */
enum { MOST_BITS_CLIPPED = 6 };
enum { CODES_FLAGS = 2 * FXQ_CODES_AS_ONNX - 1, OP_FLAGS = 2 * FXQ_OP_DEPTHWISE_SCALES - 1 };

typedef struct reader {
    fxq_context *ctx;
    arena *arena;
    const fxq_target_def *def;
    quant_target *target;
} reader;

#define REFUSE_IF(r, is_wrong, ...) ((is_wrong) && !FAIL((r)->ctx, FXQ_ERROR_INVALID, __VA_ARGS__))

/* If there is an error, puts the part and its place before it. */
static bool blame_part(const reader *r, const char *source, const char *part) {
    if (source)
        error_prefix(r->ctx, "%s: %.100s", source, part);
    else
        error_prefix(r->ctx, "target '%s': %.100s", r->def->name, part);
    return !failed(r->ctx);
}

observer default_observer(void) {
    observer o = {&op_observer};
    fields_set_defaults(op_observer.fields, &o.attrs);
    return o;
}

bool check_observer(fxq_context *ctx, const observer *o) {
    fxq_tensor result;
    const fxq_tensor *const in[] = {&(fxq_tensor){FXQ_F32, 1, {1}}};
    return op_observer.infer(&(op_call){&op_observer, ctx, NULL, 1, in, &o->attrs, &result});
}

/* What each of a target's three encodings allows. */
typedef struct codes_use {
    const char *name;
    fxq_granularity finest;
    const char *granularities;
    unsigned flags;
    bool is_dynamic;
} codes_use;

enum { STATIC_FLAGS = FXQ_CODES_SYMMETRIC | FXQ_CODES_POWER_OF_TWO | FXQ_CODES_REDUCE_RANGE };

static const codes_use for_activations = {"activations", FXQ_PER_TENSOR, "tensor", STATIC_FLAGS};
static const codes_use for_weights = {"weights", FXQ_PER_CHANNEL, "tensor or channel",
                                      STATIC_FLAGS | FXQ_CODES_PAIRED};
static const codes_use for_dynamic = {"dynamic-activations", FXQ_PER_ROW, "tensor or row",
                                      STATIC_FLAGS | FXQ_CODES_AS_ONNX, true};

static bool check_codes(const reader *r, const codes_use *kind, const fxq_target_codes *c) {
    bool may_be_wide = !kind->is_dynamic;
    bool is_lopsided = c->dtype != FXQ_U8 && llabs((int64_t)c->qmin + c->qmax) > 1;
    int exponent = 0;
    return check_not_newer(r->ctx, !(c->flags & ~(unsigned)CODES_FLAGS)) &&
           !REFUSE_IF(
               r, c->dtype != FXQ_U8 && c->dtype != FXQ_S8 && !(may_be_wide && c->dtype == FXQ_S16),
               "the `type` must be %s", may_be_wide ? "u8, s8 or s16" : "u8 or s8") &&
           !REFUSE_IF(r, c->per != FXQ_PER_TENSOR && c->per != kind->finest, "`per` must be %s",
                      kind->granularities) &&
           !REFUSE_IF(r, c->flags & ~kind->flags, "%s",
                      c->flags & ~kind->flags & FXQ_CODES_PAIRED
                          ? "only weights can be `paired`"
                          : "only dynamic activations can be `as-onnx`") &&
           !REFUSE_IF(r, c->flags & FXQ_CODES_SYMMETRIC && is_lopsided,
                      "symmetric codes must reach as far on both sides of 0, not from %d to %d",
                      c->qmin, c->qmax) &&
           !REFUSE_IF(r, !(c->least_scale >= 0 && c->least_scale <= 1),
                      "`least-scale` must be from 0 to 1") &&
           !REFUSE_IF(r,
                      c->flags & FXQ_CODES_POWER_OF_TWO && frexpf(c->least_scale, &exponent) > 0.5F,
                      "`least-scale` must be a power of two, as the scales are");
}

static bool read_codes(const reader *r, const codes_use *kind, const fxq_target_codes *c,
                       observer *o) {
    observer_attrs *a = &o->attrs;
    if (check_codes(r, kind, c)) {
        a->dtype = (int)c->dtype;
        a->codes = (int_list){c->qmin || c->qmax ? 2 : 0, {c->qmin, c->qmax}};
        a->per_channel = c->per != FXQ_PER_TENSOR;
        a->dynamic = kind->is_dynamic;
        a->eps = c->least_scale != 0 ? c->least_scale : LEAST_SCALE;
        a->symmetric = (c->flags & FXQ_CODES_SYMMETRIC) != 0;
        a->power_of_two = (c->flags & FXQ_CODES_POWER_OF_TWO) != 0;
        a->reduce_range = (c->flags & FXQ_CODES_REDUCE_RANGE) != 0;
        a->paired = (c->flags & FXQ_CODES_PAIRED) != 0;
        a->onnx = (c->flags & FXQ_CODES_AS_ONNX) != 0;
        check_observer(r->ctx, o);
    }
    return blame_part(r, c->source, kind->name);
}

static bool read_encodings(const reader *r) {
    const fxq_target_codes *dynamic = &r->def->dynamic_activations;
    quant_target *t = r->target;
    t->activation = t->dynamic_activation = t->weight = default_observer();
    if (!read_codes(r, &for_activations, &r->def->activations, &t->activation) ||
        !read_codes(r, &for_weights, &r->def->weights, &t->weight))
        return false;
    if (t->weight.attrs.power_of_two ||
        observer_encoding(&t->weight.attrs).bits <= MOST_BITS_CLIPPED)
        t->weight.attrs.method = RANGE_MSE;
    return (dynamic->dtype == FXQ_F32 && !dynamic->source) ||
           read_codes(r, &for_dynamic, dynamic, &t->dynamic_activation);
}

static bool read_arithmetic(const reader *r) {
    const fxq_target_arithmetic *a = &r->def->arithmetic;
    bool is_integer = requantizes_by_integers(r->def);
    (void)(REFUSE_IF(r, is_integer && a->bias != FXQ_S32 && a->bias != FXQ_S64,
                     "unless `requantize` is float, the `bias` must be s32 or s64") ||
           REFUSE_IF(r, !is_integer && a->bias != FXQ_F32 && a->bias != FXQ_S32,
                     "if `requantize` is float, the `bias` must be float or s32"));
    return blame_part(r, a->source, "arithmetic");
}

static bool read_blocks(const reader *r) {
    const fxq_target_blocks *b = &r->def->blocks;
    (void)(REFUSE_IF(r,
                     (b->least || b->most) && (b->least <= 0 || b->least % 8 ||
                                               b->most < b->least || b->most > MOST_BLOCK),
                     "`least` must be a multiple of 8, and `most` from that to %d", MOST_BLOCK) ||
           REFUSE_IF(r, b->are_powers_of_two && b->least & (b->least - 1),
                     "`least` must be a power of two, as the lengths are"));
    return blame_part(r, b->source, "blocks");
}

/* `other` is a word that is valid there too. */
static const fxq_op *find_op(const reader *r, const char *name, const char *other) {
    const fxq_op *op = check_given(r->ctx, name, "an op's name") ? op_find(r->ctx, name) : NULL;
    if (op || failed(r->ctx))
        return op;
    suggestion hint = {name};
    for (const fxq_op *const *known = all_ops; *known; known++)
        suggest(&hint, (*known)->name);
    if (other)
        suggest(&hint, other);
    error_set(r->ctx, FXQ_ERROR_INVALID, "there is no op '%.100s'; the nearest is '%s'", name,
              hint.nearest);
    return NULL;
}

static void read_fused_ops(const reader *r, const char *list, target_op *row) {
    for (const char *at = list; at && *(at += strspn(at, ", ")) && !failed(r->ctx);) {
        size_t length = strcspn(at, ", ");
        const fxq_op *op = find_op(r, arena_substring(r->arena, at, length), NULL);
        at += length;
        if (op &&
            !REFUSE_IF(
                r, op != &op_add && !(op->traits & OP_ELEMENTWISE && op_param_count(op) == 1),
                "it cannot fuse '%s', but only an add or an activation function", op->name) &&
            !op_list_has(&row->fuses, op))
            (void)VEC_PUSH(r->arena, &row->fuses, op);
    }
}

/* A result has its input's parameters only if it cannot leave that range. Where PyTorch shares
 * them all the same, as in an add with a scalar, a target may too. */
static bool may_share(const fxq_op *op) {
    return !op->layer && !op->macs_per_element && op != &op_softmax;
}

static bool check_recurrent(const reader *r, const target_op *row, const fxq_target_op *def) {
    return !REFUSE_IF(r,
                      row->roles & ~(unsigned)(ROLE_RECURRENT | ROLE_WEIGHT_ONLY) ||
                          (def->fuses && *def->fuses),
                      "a recurrent layer fuses nothing, and can only be `weight-only`") &&
           !REFUSE_IF(r, r->def->weights.dtype != FXQ_S8, "a recurrent layer needs s8 weights");
}

/* Not one that steers the run, takes a tuple apart or is itself a part of quantizing. */
static bool computes_one_value(const fxq_op *op) {
    bool steers = op->traits & (OP_KEEP | OP_CHOOSES | OP_CHECKS | OP_DEFINES_SIZES);
    return !op->tuple_size && op_param_count(op) && op != &op_getitem && op != &op_quantize &&
           (!steers || op->traits & OP_CUSTOM);
}

static bool check_class(const reader *r, const target_op *row) {
    const fxq_op *op = row->op;
    bool is_layer = !op || (op->layer && !op->layer->is_lowered);
    bool has_weight =
        is_layer || op == &op_gather || (op->traits & OP_CUSTOM && op_param_count(op) > 1);
    bool is_weighted = row->class == FXQ_CLASS_WEIGHTED;
    bool is_used = row->class != FXQ_CLASS_UNSUPPORTED;
    return !REFUSE_IF(r, is_weighted && !has_weight,
                      "only a layer or a gather can be `weighted`") &&
           !REFUSE_IF(r, is_used && is_layer && !is_weighted,
                      "a layer is `weighted` or `unsupported`") &&
           !REFUSE_IF(r, is_used && op && !computes_one_value(op),
                      "only an op that computes one tensor from others can be quantized") &&
           !REFUSE_IF(r, row->class == FXQ_CLASS_SHARING && !may_share(op),
                      "its result cannot share its input's range") &&
           !REFUSE_IF(r, !is_weighted && row->roles & ~(unsigned)ROLE_GIVES_CODES,
                      "only a weighted op can be dynamic, weight-only, in blocks or depthwise");
}

static bool check_roles(const reader *r, const target_op *row) {
    bool reads_rows = row->op && row->op->layer && !(row->op->traits & (OP_WINDOWED | OP_CUSTOM));
    return !REFUSE_IF(r, row->roles & ROLE_DYNAMIC && !reads_rows,
                      "only a linear layer can be `dynamic`") &&
           !REFUSE_IF(r, row->roles & ROLE_BLOCKS && !reads_rows && !(row->roles & ROLE_TABLE),
                      "only a linear layer or a gather can have `blocks`") &&
           !REFUSE_IF(r, row->roles & ROLE_DYNAMIC && !has_dynamic_activations(r->target),
                      "it is `dynamic`, but the target has no `dynamic-activations`");
}

static bool check_fixed(const reader *r, const target_op *row) {
    observer_attrs a = r->target->activation.attrs;
    a.reduce_range = false;
    encoding e = observer_encoding(&a);
    qparams p = row->fixed;
    int exponent = 0;
    if (row->class != FXQ_CLASS_FIXED)
        return !REFUSE_IF(r, p.scale != 0 || p.zero_point,
                          "only a `fixed` op has a scale and a zero point");
    return !REFUSE_IF(r, !(p.scale > 0 && isnormal(p.scale)), "it needs a positive `scale`") &&
           !REFUSE_IF(r, a.power_of_two && frexpf(p.scale, &exponent) != 0.5F,
                      "its `scale` must be a power of two, as those of activations are") &&
           !REFUSE_IF(r, p.zero_point < e.qmin || p.zero_point > e.qmax,
                      "its `zero-point` must be a code, from %lld to %lld", (long long)e.qmin,
                      (long long)e.qmax) &&
           !REFUSE_IF(
               r, a.symmetric && p.zero_point != observer_qparams(&a, (value_range){0}).zero_point,
               "its `zero-point` must be that of symmetric activations");
}

/* Whether an earlier row takes every node that this one would. */
static bool is_hidden(const quant_target *t, const target_op *row) {
    for (size_t i = 0; i < t->ops.count; i++)
        if (t->ops.at[i].op == row->op && (!t->ops.at[i].when || t->ops.at[i].when == row->when))
            return true;
    return !row->op && t->other_layers.when;
}

static bool read_row(const reader *r, const fxq_target_op *def) {
    quant_target *t = r->target;
    bool is_other = def->op && strcmp(def->op, OTHER_LAYERS) == 0;
    target_op row = {is_other ? NULL : find_op(r, def->op, OTHER_LAYERS), def->op_class, def->flags,
                     .fixed = {def->scale, def->zero_point}};
    if (row.op == &op_gather && row.class == FXQ_CLASS_WEIGHTED)
        row.roles |= ROLE_TABLE;
    if ((row.op == &op_rnn || row.op == &op_gru || row.op == &op_lstm) &&
        row.class == FXQ_CLASS_WEIGHTED)
        row.roles |= ROLE_RECURRENT;
    if (!failed(r->ctx) &&
        check_not_newer(r->ctx, (unsigned)row.class <= FXQ_CLASS_SHARING &&
                                    !(def->flags & ~(unsigned)OP_FLAGS)) &&
        (row.roles & ROLE_RECURRENT ? check_recurrent(r, &row, def) : check_class(r, &row)) &&
        check_roles(r, &row) && check_fixed(r, &row)) {
        row.when = condition_for(r->ctx, &row, def->when);
        read_fused_ops(r, def->fuses, &row);
    }
    if (!failed(r->ctx) && !REFUSE_IF(r, is_hidden(t, &row), "an earlier row hides this one")) {
        if (is_other)
            t->other_layers = row;
        else
            (void)VEC_PUSH(r->arena, &t->ops, row);
    }
    return blame_part(r, def->source, def->op ? def->op : "ops");
}

/* An activation function that has no row of its own still joins a unit. */
static void add_fused_rows(const reader *r, op_list fused) {
    for (size_t i = 0; i < fused.count; i++)
        if (fused.at[i] != &op_add && !is_hidden(r->target, &(target_op){fused.at[i]}))
            (void)VEC_PUSH(r->arena, &r->target->ops, (target_op){fused.at[i]});
}

static bool read_ops(const reader *r) {
    quant_target *t = r->target;
    for (int i = 0; i < r->def->op_count; i++)
        if (!read_row(r, &r->def->ops[i]))
            return false;
    for (size_t i = 0, listed = t->ops.count; i < listed; i++)
        add_fused_rows(r, t->ops.at[i].fuses);
    add_fused_rows(r, t->other_layers.fuses);
    return !failed(r->ctx);
}

static void forbid_float(const reader *r) {
    const char *clash = !requantizes_by_integers(r->def)     ? "`requantize` must name a rounding"
                        : is_sparing(r->target)              ? "it cannot be `sparing`"
                        : has_dynamic_activations(r->target) ? "it has no `dynamic-activations`"
                        : r->def->blocks.least               ? "it has no `blocks`"
                        : r->def->flags & FXQ_TARGET_INT8_ATTENTION ? "it has no `int8-attention`"
                                                                    : NULL;
    r->target->forbids_float = !REFUSE_IF(r, clash, "if a target forbids float, %s", clash);
}

static bool read_forbidden(const reader *r, const fxq_setting *item) {
    if (item->value && strcmp(item->value, "float") == 0) {
        forbid_float(r);
    } else {
        const fxq_op *op = find_op(r, item->value, "float");
        if (op && !op_list_has(&r->target->forbidden, op))
            (void)VEC_PUSH(r->arena, &r->target->forbidden, op);
    }
    return blame_part(r, item->source, "forbid");
}

const quant_target *target_read(arena *a, const fxq_target_def *def) {
    reader r = {a->ctx, a, def, def ? arena_copy(a, &(quant_target){def}, sizeof *r.target) : NULL};
    if (!r.target || !check_not_newer(a->ctx, def->flags < 2 * FXQ_TARGET_ANY_ENCODING) ||
        !read_encodings(&r) || !read_arithmetic(&r) || !read_blocks(&r) || !read_ops(&r))
        return NULL;
    for (int i = 0; i < def->forbidden_count; i++)
        if (!read_forbidden(&r, &def->forbidden[i]))
            return NULL;
    return r.target;
}

const fxq_target_def *fxq_find_target(fxq_context *ctx, const char *name) {
    if (failed(ctx) || !check_given(ctx, name, "a target's name"))
        return NULL;
    for (int i = 0; builtin_target(i); i++)
        if (strcmp(target_name(i), name) == 0)
            return builtin_target(i);
    const fxq_target_def *def = ctx->registry ? map_pointer(&ctx->registry->targets, name) : NULL;
    if (def)
        return def;
    text names = {.ctx = ctx};
    for (int i = 0; target_name(i); i++)
        text_add_item(&names, target_name(i));
    error_set(ctx, FXQ_ERROR_UNSUPPORTED, "there is no target '%.200s'; choose from %s%s", name,
              text_string(&names),
              strpbrk(name, "./") ? ", or first read the file with fxq_target_load()" : "");
    text_free(&names);
    return NULL;
}
