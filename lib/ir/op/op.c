#include "ir/op/op.h"

#include "base/arith.h"
#include "base/registry.h"

#include <string.h>

const fxq_op op_getitem = {
    .name = "getitem",
    PARAMS({"tuple", T_ANY}),
    ATTRS(getitem_attrs, FIELD(INT, getitem_attrs, index, -1)),
    .traits = OP_CHEAP,
};

const fxq_op *op_find(const fxq_context *ctx, const char *name) {
    for (const fxq_op *const *op = all_ops; *op; op++)
        if (strcmp((*op)->name, name) == 0)
            return *op;
    return ctx && ctx->registry ? map_pointer(&ctx->registry->ops, name) : NULL;
}

int op_param_index(const fxq_op *op, const char *name) {
    int index = op_param_count(op) - 1;
    while (index >= 0 && strcmp(op->params[index].name, name) != 0)
        index--;
    return index;
}

int op_param_count(const fxq_op *op) {
    int count = 0;
    while (op->params && op->params[count].name)
        count++;
    return count;
}

int op_result_count(const fxq_op *op) {
    return op->tuple_size ? op->tuple_size : 1;
}

static const param *param_at(const fxq_op *op, int index) {
    return &op->params[op->traits & OP_VARIADIC ? 0 : index];
}

bool op_arg_is_data(const fxq_op *op, int index) {
    return param_at(op, index)->dtypes == T_ANY;
}

int64_t op_macs(const op_call *c) {
    int64_t macs = 0;
    if (c->op->macs_per_element && tensor_count(c->out) > 0 &&
        __builtin_mul_overflow(tensor_count(c->out), c->op->macs_per_element(c), &macs))
        return INT64_MAX;
    return macs;
}

/* A loop over the other axes of an empty tensor takes time too. */
static int64_t places_in(const fxq_tensor *t) {
    int64_t places = 1;
    for (int axis = 0; axis < t->rank; axis++)
        places *= max64(t->shape[axis], 1);
    return places;
}

int64_t op_work(const op_call *c) {
    int64_t (*each)(const op_call *) =
        c->op->macs_per_element ? c->op->macs_per_element : c->op->steps_per_element;
    int64_t work = each && tensor_count(c->out) ? size_mul(tensor_count(c->out), each(c)) : 0;
    for (int i = 0; i < op_result_count(c->op); i++)
        work += places_in(&c->out[i]);
    for (int i = 0; i < c->count && work <= MAX_BYTES; i++)
        if (c->in[i] && !(c->op->traits & OP_MOVES_DATA && op_arg_is_data(c->op, i)))
            work += places_in(c->in[i]);
    return work;
}

bool is_concrete(const fxq_tensor *type) {
    for (int axis = 0; axis < type->rank; axis++)
        if (!dim_is_constant(type->shape[axis]))
            return false;
    return true;
}

void type_print(text *out, const dim_table *dims, const fxq_tensor *type) {
    fxq_literal shape = {.kind = FXQ_LITERAL_INTS, .count = type->rank};
    memcpy(shape.ints, type->shape, sizeof shape.ints);
    text_add(out, dtype_names[type->dtype]);
    literal_print(out, dims, &shape);
}

bool type_check(const dim_table *dims, const fxq_tensor *type) {
    fxq_tensor known = *type;
    for (int axis = 0; axis < type->rank && axis < FXQ_MAX_RANK; axis++) {
        fxq_dim size = type->shape[axis];
        if (dim_is_constant(size))
            continue;
        if (!dim_check(dims, size))
            return false;
        if (!dim_is_nonnegative(dims, size) && dim_is_less(dims, size, 0))
            return FAIL(dims->arena->ctx, FXQ_ERROR_INVALID, "axis %d always has a negative size",
                        axis);
        known.shape[axis] = 1;
    }
    return tensor_check(dims->arena->ctx, &known);
}

static bool refuse_dtype(const op_call *c, const param *p) {
    text wanted = {.ctx = c->ctx};
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (p->dtypes & 1U << dtype)
            text_add_item(&wanted, dtype_names[dtype]);
    error_set(c->ctx, FXQ_ERROR_INVALID, "`%s` must be of type %s", p->name, text_string(&wanted));
    text_free(&wanted);
    return false;
}

static bool check_arguments(const op_call *c) {
    for (int i = 0; i < c->count; i++) {
        const param *p = param_at(c->op, i);
        if (!c->in[i] && !p->optional)
            return REFUSE(c, "`%s` is missing", p->name);
        if (c->in[i] && !(p->dtypes & 1U << c->in[i]->dtype))
            return refuse_dtype(c, p);
        if (c->in[i] && c->in[i]->rank < p->min_rank)
            return REFUSE(c, "`%s` must have at least %d axes", p->name, p->min_rank);
    }
    return true;
}

static void describe_call(const op_call *c) {
    text call = {.ctx = c->ctx};
    for (int i = 0; i < c->count && call.length < ERROR_MESSAGE_BYTES; i++) {
        if (!c->in[i])
            continue;
        text_add_item(&call, "");
        type_print(&call, c->dims, c->in[i]);
    }
    error_prefix(c->ctx, "%s(%s)", c->op->name, text_string(&call));
    text_free(&call);
}

bool op_infer(const op_call *c) {
    for (int i = 0; i < op_result_count(c->op); i++)
        c->out[i] = (fxq_tensor){0};
    bool ok = check_arguments(c) && c->op->infer(c) && !failed(c->ctx);
    /* An inference that starts from an argument's type copies its pointer, even if it then fails.
     */
    for (int i = 0; i < op_result_count(c->op); i++) {
        c->out[i].data = NULL;
        ok = ok && type_check(c->dims, &c->out[i]);
    }
    if (!ok)
        describe_call(c);
    return ok;
}

void op_eval(const op_call *c) {
    for (int i = 0; i < op_result_count(c->op); i++) {
        if (tensor_count(&c->out[i]) > 0) {
            c->op->eval(c);
            return;
        }
    }
}
