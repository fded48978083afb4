/* Choices that are made at run time: a branch, or a value that an operator needs as a constant.
 * Every outcome is imported, and `choose` nodes join them. */
#include "io/onnx/structure.h"

enum { MOST_CHOICES = 24 };

typedef struct choice {
    fxq_dim selector; /* as it was first asked for */
    fxq_dim latest;   /* and in the current attempt, which may have read it anew */
    int count, taken;
} choice;

typedef struct cases {
    struct cases *outer;
    case_function *function;
    const void *work;
    size_t result_count;
    choice choices[MOST_CHOICES];
    int count, reached;
    bool types_differ;
    const char *first_error, *first_culprit;
} cases;

int decide(importer *im, fxq_dim value, int count) {
    cases *own = im->cases;
    if (fxq_dim_is_constant(value) ? value < 0 || value >= count : count < 1)
        error_set(im->ctx, FXQ_ERROR_INVALID, "expected a value from 0 to %d", count - 1);
    if (failed(im->ctx) || fxq_dim_is_constant(value))
        return failed(im->ctx) ? 0 : (int)value;
    const cases *c = own;
    do {
        for (const choice *made = c->choices; made < c->choices + c->reached; made++)
            if (made->latest == value && made->count == count)
                return made->taken;
    } while ((c = c->outer) != NULL);
    if (own->reached == MOST_CHOICES)
        return FAIL(im->ctx, FXQ_ERROR_UNSUPPORTED, "too many of its arguments depend on data");
    if (own->reached == own->count)
        own->choices[own->count++] = (choice){value, value, count};
    choice *next = &own->choices[own->reached++];
    next->latest = value;
    return next->taken;
}

bool is_within_case(const importer *im) {
    return im->cases->outer != NULL;
}

int decide_axis(importer *im, fxq_dim axis, int rank) {
    if (fxq_dim_is_constant(axis))
        return build_axis(im->graph, axis, rank);
    return decide(im, DIM(im, ADD, axis, DIM(im, MUL, is_negative(im, axis), rank)), rank);
}

static fxq_node *emit_choice(importer *im, const choice *made, fxq_node *const *options,
                             const fxq_tensor *type) {
    return fxq_add_call(
        im->graph, "choose", options, made->count,
        WITH(int_literal("index", made->selector), list_literal("shape", type->shape, type->rank)));
}

/* An axis on which the options differ gets a symbol, which is read from the chosen one's sizes. */
static fxq_tensor joint_type(importer *im, const choice *made, fxq_node *const *options,
                             fxq_tensor type) {
    sizes differing = {0};
    for (int axis = 0; axis < type.rank; axis++) {
        bool differs = false;
        for (int i = 0; i < made->count; i++)
            differs =
                differs || (options[i] && type_at(options[i])->shape[axis] != type.shape[axis]);
        if (differs)
            differing.at[differing.count++] = axis;
    }
    fxq_node **lists = differing.count ? ARENA_NEW(&im->arena, fxq_node *, made->count) : NULL;
    if (!lists)
        return type;
    for (int i = 0; i < made->count; i++) {
        sizes own = {0};
        for (; options[i] && own.count < differing.count; own.count++)
            own.at[own.count] = type_at(options[i])->shape[differing.at[own.count]];
        lists[i] = options[i] ? COMPOSE(im, sizes, own.at, own.count) : NULL;
    }
    sizes chosen = known_extents(
        im, emit_choice(im, made, lists, &(fxq_tensor){FXQ_S64, 1, {differing.count}}));
    for (int i = 0; i < chosen.count; i++)
        type.shape[differing.at[i]] = chosen.at[i];
    return type;
}

/* `options` has NULL for each case that cannot run. */
static fxq_node *join_tensors(importer *im, const choice *made, fxq_node **options) {
    fxq_node *first = NULL;
    bool all_same = true;
    for (int i = 0; i < made->count; i++) {
        first = first ? first : options[i];
        all_same = all_same && options[i] == options[0];
        if (!options[i])
            continue;
        if (dtypes[type_at(first)->dtype].is_float && dtypes[type_at(options[i])->dtype].is_float)
            options[i] = emit_cast(im, options[i], type_at(first)->dtype);
        if (type_at(options[i])->dtype != type_at(first)->dtype ||
            type_at(options[i])->rank != type_at(first)->rank)
            im->cases->types_differ = true;
    }
    if (all_same || im->cases->types_differ)
        return first;
    fxq_tensor type = joint_type(im, made, options, *type_at(first));
    return emit_choice(im, made, options, &type);
}

static const onnx_value *join_values(importer *im, const choice *made, const value_list *results,
                                     size_t index) {
    const onnx_value *model = NULL;
    for (int i = 0; i < made->count; i++) {
        const onnx_value *value = results[i] ? results[i][index] : model;
        if (results[i] && !value)
            return NULL;
        model = model ? model : value;
        if (value && (!value->tensor != !model->tensor || value->count != model->count))
            im->cases->types_differ = true;
    }
    onnx_value *joined = model ? arena_copy(&im->arena, model, sizeof *model) : NULL;
    fxq_node **options = ARENA_NEW(&im->arena, fxq_node *, made->count);
    if (!joined || !options || im->cases->types_differ)
        return NULL;
    joined->items = ARENA_NEW(&im->arena, fxq_node *, model->count);
    for (int item = model->tensor ? -1 : 0; item < model->count && !failed(im->ctx); item++) {
        for (int i = 0; i < made->count; i++)
            options[i] = !results[i] ? NULL
                         : item < 0  ? results[i][index]->tensor
                                     : results[i][index]->items[item];
        *(item < 0 ? &joined->tensor : &joined->items[item]) = join_tensors(im, made, options);
    }
    return joined;
}

static value_list join(importer *im, const choice *made, const value_list *results) {
    bool any_runs = false;
    for (int i = 0; i < made->count; i++)
        any_runs = any_runs || results[i];
    size_t count = im->cases->result_count;
    const onnx_value **joined = any_runs ? ARENA_NEW(&im->arena, const onnx_value *, count) : NULL;
    for (size_t i = 0; joined && i < count; i++)
        joined[i] = join_values(im, made, results, i);
    return joined;
}

/* NULL with no error for a case that cannot run. */
static value_list attempt(importer *im, cases *c) {
    c->reached = 0;
    value_list results = c->function(im, c->work);
    if (c->count == 0 || status_of(im->ctx) != FXQ_ERROR_INVALID)
        return results;
    char message[ERROR_MESSAGE_BYTES];
    char node[ERROR_NODE_BYTES];
    snprintf(message, sizeof message, "%s", fxq_error_message(im->ctx));
    snprintf(node, sizeof node, "%s", fxq_error_node(im->ctx));
    fxq_error_clear(im->ctx);
    if (!c->first_error) {
        c->first_error = arena_string(&im->arena, message);
        c->first_culprit = arena_string(&im->arena, node);
    }
    return NULL;
}

/* Tries every outcome of the choices after the first `fixed`, which an attempt brings to light. */
static value_list explore(importer *im, cases *c, int fixed) {
    value_list joined = attempt(im, c);
    for (int last = c->count - 1; last >= fixed; last--) {
        choice *made = &c->choices[last];
        value_list *results = ARENA_NEW(&im->arena, value_list, made->count);
        if (!results)
            return NULL;
        results[0] = joined;
        while (++made->taken < made->count && !failed(im->ctx) && !c->types_differ) {
            c->count = last + 1;
            results[made->taken] = explore(im, c, last + 1);
        }
        if (failed(im->ctx) || c->types_differ)
            return NULL;
        joined = join(im, made, results);
    }
    return joined;
}

value_list import_cases(importer *im, case_function *function, const void *work,
                        size_t result_count) {
    cases c = {im->cases, function, work, result_count};
    im->cases = &c;
    value_list results = explore(im, &c, 0);
    im->cases = c.outer;
    if (!results && !c.types_differ && !failed(im->ctx)) {
        error_set(im->ctx, FXQ_ERROR_INVALID, "%s", c.first_error);
        error_set_node(im->ctx, c.first_culprit);
    }
    return failed(im->ctx) || c.types_differ ? NULL : results;
}
