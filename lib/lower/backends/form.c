/* The form of graph that a backend asks for: QDQ or lowered, its layout, and its 8-bit types. */
#include "lower/backend.h"
#include "lower/backends/backends.h"
#include "lower/qdq.h"

static bool is(const char *value, const char *choice) {
    return value && strcmp(value, choice) == 0;
}

static bool check_choice(fxq_context *ctx, const char *member, const char **value,
                         const char *first, const char *second) {
    if (!*value)
        return true;
    if (!is(*value, first) && !is(*value, second))
        return FAIL(ctx, FXQ_ERROR_INVALID, "`%s` must be \"%s\" or \"%s\", not \"%s\"", member,
                    first, second, *value);
    *value = is(*value, first) ? first : second;
    return true;
}

bool read_form(fxq_context *ctx, fxq_backend_def *def) {
    if (!check_choice(ctx, "form", &def->form, "qdq", "lowered") ||
        !check_choice(ctx, "layout", &def->layout, "channels-first", "channels-last") ||
        !check_choice(ctx, "activations", &def->activations, "u8", "s8") ||
        !check_choice(ctx, "weights", &def->weights, "u8", "s8"))
        return false;
    if (!def->form && (def->layout || def->activations || def->weights))
        def->form = "lowered";
    if (!def->weights && def->activations)
        def->weights = "s8";
    return !is(def->form, "lowered") || !is(def->weights, "u8") ||
           FAIL(ctx, FXQ_ERROR_INVALID, "u8 `weights` need the `form` \"qdq\"");
}

/* If `x` only reshapes or transposes dequantized codes, adds the same moves of those codes, and
 * gives their dequantize. Otherwise NULL. */
static fxq_node *moved_as_codes(fxq_node *x, int most_moves) {
    if (is_call(x, &op_dequantize))
        return is_per_tensor(x) ? x : NULL;
    const bool is_move = most_moves > 0 && (is_call(x, &op_reshape) || is_call(x, &op_transpose));
    const fxq_node *d = is_move ? moved_as_codes(arg(x, 0), most_moves - 1) : NULL;
    return d ? convert_like(d, CALL(x->graph, x->op, x->attrs, conversion_of(d).codes)) : NULL;
}

/* A pattern matches only nodes that follow each other, and whose inner ones have no other users. */
static void attach_dequantize(fxq_graph *g) {
    enum { MOST_MOVES = 4 };
    EACH_NODE(n, g) {
        fxq_node *x = n->op && n->op->layer ? input_of(n) : NULL;
        if (!x || is_call(x, &op_dequantize))
            continue;
        graph_insert_before(g, x);
        node_replace(x, moved_as_codes(x, MOST_MOVES));
    }
    pass_run(g, &pass_dce);
    EACH_NODE(n, g) {
        while (is_call(n, &op_dequantize) && n->uses && n->uses->next && !failed(g->ctx)) {
            graph_insert_before(g, n);
            fxq_node *own = convert_like(n, conversion_of(n).codes);
            if (own)
                use_set(n->uses, own);
        }
    }
}

const pass pass_attach_dequantize = {
    "attach-dequantize", "give each reader of a dequantize a copy of its own, right before it",
    attach_dequantize};

void add_kept_ops(text *pipeline, const registered_backend *b, size_t first) {
    text_add(pipeline, "(keep=\"");
    for (size_t i = first; i < b->converters.count; i++)
        text_format(pipeline, "%s,", b->converters.at[i]->op->name);
    text_add(pipeline, "\")");
}

void add_backend_passes(text *pipeline, const registered_backend *b) {
    const fxq_backend_def *def = &b->def;
    if (def->passes && !def->form) {
        text_add(pipeline, def->passes);
        return;
    }
    text_add(pipeline, "simplify");
    if (is(def->form, "qdq")) {
        if (is(def->layout, "channels-last"))
            text_add(pipeline, ", channels-last(qdq), canonicalize, cse, fold, dce");
    } else if (is(def->layout, "channels-first")) {
        text_add(pipeline, ", lower, fuse-float");
    } else {
        text_add(pipeline, ", lower, cpu");
        add_kept_ops(pipeline, b, 0);
    }
    if (def->activations)
        text_format(pipeline, ", set-signs(activations=%s, weights=%s)", def->activations,
                    def->weights);
    else if (def->weights)
        text_format(pipeline, ", set-signs(weights=%s)", def->weights);
    if (is(def->form, "qdq"))
        text_add(pipeline, ", attach-dequantize");
    if (def->passes && *def->passes)
        text_format(pipeline, ", %s", def->passes);
}

static bool has_activations_of(const fxq_node *n, fxq_dtype dtype) {
    if (n->op == &op_quantize_dynamic || n->op == &op_choose_qparams)
        return ((const quantize_attrs *)n->attrs)->dtype == (int)dtype;
    const coded ends[] = {coded_arg(n, OPERAND_INPUT), coded_arg(n, OPERAND_RESULT)};
    for (const coded *end = ends; end < ends + COUNT_OF(ends); end++)
        if (end->scale && end->encoding.dtype == dtype && !constant_of(end->codes))
            return true;
    return is_int8_op_on(n, dtype);
}

const char *why_not_in_form(const fxq_backend_def *def, const fxq_node *n) {
    if (is(def->form, "qdq") &&
        (is_int8_op_on(n, FXQ_U8) || is_int8_op_on(n, FXQ_S8) || is_integer_op(n)))
        return "the model has it lowered already, and the backend takes QDQ form";
    if (def->layout && has_trait(n, OP_WINDOWED) &&
        ((const layer_attrs *)n->attrs)->channels_last != is(def->layout, "channels-last"))
        return "the model has it in another layout than the backend's";
    if (def->activations && has_activations_of(n, is(def->activations, "u8") ? FXQ_S8 : FXQ_U8))
        return "its codes cannot have the backend's type without a change of result";
    return NULL;
}
