/* Quantization is not part of a type, so a value's parameters are read from the ops around it. */
#include "ir/graph.h"
#include "ops/lowered.h"

#include <fxq/quantize.h>

/* The scale is that argument, and the zero point the next. */
static bool read_at(const fxq_node *op, int scale, fxq_qparams *found) {
    if (scale < 0 || scale + 1 >= op->arg_count || !arg(op, scale))
        return false;
    bool has_axis = op->op == &op_quantize || op->op == &op_dequantize;
    found->scale = arg(op, scale);
    found->zero_point = arg(op, scale + 1);
    found->axis = has_axis ? (int)((const quantize_attrs *)op->attrs)->axis : 0;
    return true;
}

static bool from_maker(const fxq_node *n, fxq_qparams *found) {
    bool converts = n->op == &op_quantize || n->op == &op_dequantize;
    return n->op && read_at(n, converts ? QUANTIZE_SCALE : op_param_index(n->op, "y_scale"), found);
}

/* A lowered op's "a" is followed by "a_scale". */
static bool has_own_scale(const fxq_op *op, int index) {
    if (!op || index + 1 >= op_param_count(op))
        return false;
    const char *name = op->params[index].name;
    const char *next = op->params[index + 1].name;
    return strncmp(next, name, strlen(name)) == 0 && strcmp(next + strlen(name), "_scale") == 0;
}

static bool from_reader(const fxq_node *n, fxq_qparams *found) {
    EACH_USE(u, n) {
        int index = (int)(u - u->user->args);
        bool read_as_codes =
            u->user->op == &op_dequantize ? index == QUANTIZE_X : has_own_scale(u->user->op, index);
        if (read_as_codes && T_CODE & 1U << n->results->dtype && read_at(u->user, index + 1, found))
            return true;
    }
    return false;
}

bool fxq_node_qparams(const fxq_node *node, fxq_qparams *params) {
    fxq_qparams found = {params->size};
    const fxq_node *n = fxq_node_tensor(node) ? node : NULL;
    while (n && !from_maker(n, &found) && !from_reader(n, &found)) {
        bool selects =
            n->op == &op_max_pool || (has_trait(n, OP_MOVES_DATA) && op_arg_is_data(n->op, 0));
        n = selects && T_CODE & 1U << n->results->dtype ? arg(n, 0) : NULL;
    }
    /* After a move, an axis may no longer be the same one. */
    if (!n || (n != node && found.scale->results->rank > 0))
        return false;
    memcpy(params, &found, params->size < sizeof found ? params->size : sizeof found);
    return true;
}
