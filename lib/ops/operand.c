/* Only this file knows where an operand's codes, scale and zero point lie among the arguments. */
#include "ops/operand.h"

#include <assert.h>

enum { NOWHERE = -1 };

static const param *param_for(const fxq_op *op, int position) {
    return &op->params[op->traits & OP_VARIADIC ? 0 : position];
}

int operand_position(const fxq_op *op, int operand) {
    if (op->traits & OP_VARIADIC)
        return operand;
    for (int i = 0, seen = 0; op->params && op->params[i].name; i++)
        if (op->params[i].kind == PARAM_OPERAND && seen++ == operand)
            return i;
    return NOWHERE;
}

int operand_at_position(const fxq_op *op, int position) {
    int operand = 0;
    for (int i = 0; i < position; i++)
        operand += param_for(op, i)->kind == PARAM_OPERAND;
    return param_for(op, position)->kind == PARAM_OPERAND ? operand : NOWHERE;
}

/* For a call with `count` arguments, which only a variadic op leaves open. */
static operand_positions locate(const fxq_op *op, int count, int operand) {
    operand_positions at = {operand_position(op, operand), NOWHERE, NOWHERE};
    if (at.codes >= count)
        at.codes = NOWHERE;
    else if (at.codes != NOWHERE && param_for(op, at.codes + 1)->kind == PARAM_SCALE)
        at.scale = at.codes + 1;
    for (int i = 0; operand == OPERAND_RESULT && i < count; i++)
        if (param_for(op, i)->kind == PARAM_RESULT_SCALE)
            at.scale = i;
    if (at.scale != NOWHERE) {
        at.zero_point = at.scale + 1;
        assert(at.zero_point < count && op->params[at.zero_point].kind == PARAM_ZERO_POINT);
    }
    return at;
}

operand_positions positions_of(const fxq_op *op, int operand) {
    return locate(op, op_param_count(op), operand);
}

static encoding encoding_in(const fxq_op *op, const void *attrs, operand_positions at,
                            const fxq_tensor *codes, const fxq_tensor *scale) {
    if (!codes)
        return (encoding){0};
    encoding e = encoding_of_type(codes->dtype);
    if (scale && op->params[at.scale].describe)
        e = op->params[at.scale].describe(attrs, codes);
    return scale ? encoding_with_scales(e, codes, scale) : e;
}

static const fxq_tensor *tensor_or_null(const fxq_node *n) {
    return n ? n->results : NULL;
}

coded coded_arg(const fxq_node *n, int operand) {
    assert(n->op);
    operand_positions at = locate(n->op, n->arg_count, operand);
    coded found = {operand == OPERAND_RESULT ? (fxq_node *)n
                   : at.codes == NOWHERE     ? NULL
                                             : arg(n, at.codes)};
    if (found.codes && at.scale != NOWHERE && arg(n, at.scale)) {
        found.scale = arg(n, at.scale);
        found.zero_point = arg(n, at.zero_point);
    }
    found.encoding =
        encoding_in(n->op, n->attrs, at, tensor_or_null(found.codes), tensor_or_null(found.scale));
    return found;
}

coded_tensor coded_operand(const op_call *c, int operand) {
    operand_positions at = locate(c->op, c->count, operand);
    coded_tensor found = {operand == OPERAND_RESULT ? c->out
                          : at.codes == NOWHERE     ? NULL
                                                    : c->in[at.codes]};
    if (at.scale != NOWHERE) {
        found.scale = c->in[at.scale];
        found.zero_point = c->in[at.zero_point];
    }
    found.encoding = encoding_in(c->op, c->attrs, at, found.codes, found.scale);
    return found;
}

coded_tensor tensors_of(coded operand) {
    return (coded_tensor){tensor_or_null(operand.codes), tensor_or_null(operand.scale),
                          tensor_or_null(operand.zero_point), operand.encoding};
}

fxq_node *call_coded(fxq_graph *g, const fxq_op *op, const void *attrs, const coded *operands,
                     int count, const coded *result) {
    fxq_node *args[MAX_PARAMS] = {0};
    int arg_count = op_param_count(op);
    for (int operand = result ? OPERAND_RESULT : 0; operand < count; operand++) {
        const coded *given = operand == OPERAND_RESULT ? result : &operands[operand];
        operand_positions at = locate(op, arg_count, operand);
        assert(at.scale != NOWHERE || !given->scale);
        if (at.codes != NOWHERE)
            args[at.codes] = given->codes;
        if (at.scale != NOWHERE) {
            args[at.scale] = given->scale;
            args[at.zero_point] = given->zero_point;
        }
    }
    return graph_call(g, op, attrs, args, arg_count);
}

bool has_sound_qparams(coded_tensor t) {
    if (!has_constant_qparams(t))
        return false;
    const dtype_info *type = &dtypes[t.encoding.dtype];
    for (int64_t i = 0, count = tensor_count(t.scale); i < count; i++) {
        qparams p = coded_qparams(&t, i);
        if (!(p.scale > 0 && isfinite(p.scale)) || p.zero_point < type->lowest ||
            p.zero_point > type->highest)
            return false;
    }
    return true;
}

bool fxq_node_operand(const fxq_node *call, const char *name, fxq_operand *operand) {
    coded found = {0};
    if (call && call->op) {
        int position = name ? op_param_index(call->op, name) : NOWHERE;
        int index = position == NOWHERE ? NOWHERE : operand_at_position(call->op, position);
        if (!name || index != NOWHERE)
            found = coded_arg(call, name ? index : OPERAND_RESULT);
    }
    fxq_operand whole = {operand->size, found.codes, found.scale, found.zero_point, found.encoding};
    memcpy(operand, &whole, operand->size < sizeof whole ? operand->size : sizeof whole);
    return found.codes;
}
