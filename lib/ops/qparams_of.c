/* Quantization is not part of a type, so a value's parameters are read from the ops around it. */
#include "ops/integer/integer.h"
#include "ops/quantize.h"

#include <fxq/quantize.h>

static coded from_maker(const fxq_node *n) {
    const bool reads_codes = n->op == &op_dequantize || n->op == &op_encoded;
    return n->op ? coded_arg(n, reads_codes ? OPERAND_INPUT : OPERAND_RESULT) : (coded){0};
}

static coded from_reader(const fxq_node *n) {
    EACH_USE(u, n) {
        const fxq_op *op = u->user->op;
        int operand = op ? operand_at_position(op, (int)(u - u->user->args)) : -1;
        coded read = operand < 0 ? (coded){0} : coded_arg(u->user, operand);
        if (read.scale)
            return read;
    }
    return (coded){0};
}

coded coded_value(const fxq_node *value) {
    for (const fxq_node *n = fxq_node_tensor(value) ? value : NULL; n; n = arg(n, 0)) {
        bool holds_codes = is_code_type(n->results->dtype);
        coded found = from_maker(n);
        if (!found.scale && holds_codes)
            found = from_reader(n);
        /* A move may have changed the axis along which several scales lie. */
        if (found.scale)
            return n == value || found.encoding.per == FXQ_PER_TENSOR ? found : (coded){0};
        bool selects =
            n->op == &op_max_pool || (has_trait(n, OP_MOVES_DATA) && op_arg_is_data(n->op, 0));
        if (!selects || !holds_codes)
            break;
    }
    return (coded){0};
}

bool fxq_node_qparams(const fxq_node *node, fxq_qparams *params) {
    coded q = coded_value(node);
    fxq_qparams found = {params->size, q.encoding.per == FXQ_PER_CHANNEL ? q.encoding.axis : 0,
                         q.scale, q.zero_point};
    if (q.scale)
        memcpy(params, &found, params->size < sizeof found ? params->size : sizeof found);
    return q.scale;
}
