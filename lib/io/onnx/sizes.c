/* Tensors that hold sizes: constants, expressions over free dimensions, or data. */
#include "io/onnx/quantized/quantized.h"
#include "io/onnx/structure.h"

enum { MOST_SIZES = COUNT_OF((sizes){0}.at), MOST_STEPS = 100, MOST_LITERALS = 8 };

sizes copy_sizes(importer *im, const fxq_tensor *list) {
    sizes result = {0};
    if (tensor_count(list) > MOST_SIZES)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "a list has more than %d sizes", MOST_SIZES);
    for (; !failed(im->ctx) && result.count < tensor_count(list); result.count++) {
        int64_t value = element_integer(list, result.count);
        /* Below this lie the numbers that stand for symbols. To ONNX they all mean "the start". */
        result.at[result.count] = max64(value, INT64_MIN / 2);
    }
    return result;
}

bool has_fixed_shape(const fxq_tensor *type) {
    for (int axis = 0; axis < type->rank; axis++)
        if (!fxq_dim_is_constant(type->shape[axis]))
            return false;
    return true;
}

static const char *key_of_size(importer *im, fxq_dim size) {
    return or_empty(arena_format(&im->arena, "%lld", (long long)size));
}

static fxq_dim new_symbol(importer *im, bool may_be_negative, int index) {
    const char *name =
        may_be_negative ? arena_format(&im->arena, "$%zu_%d", im->sizes_read.count, index) : NULL;
    fxq_dim symbol = fxq_dim_symbol(im->graph, name);
    if (name)
        map_insert(&im->signed_sizes, &im->arena, key_of_size(im, symbol));
    return symbol;
}

/* A tensor is read once, so that everything made from it has the same sizes. */
static sizes read_at_run_time(importer *im, fxq_node *value, bool may_be_negative) {
    const char *key = arena_format(&im->arena, "%zu", fxq_node_id(value));
    const sizes *known = key ? map_pointer(&im->sizes_read, key) : NULL;
    if (known || !key)
        return known ? *known : (sizes){0};
    sizes read = {(int)tensor_count(type_at(value))};
    for (int i = 0; i < read.count; i++)
        read.at[i] = new_symbol(im, may_be_negative, i);
    for (int first = 0; first < read.count; first += FXQ_MAX_RANK)
        emit(im, "read_sizes", ARGS(value),
             WITH(list_literal("sizes", read.at + first,
                               (int)min64(read.count - first, FXQ_MAX_RANK)),
                  int_literal("first", first)));
    map_entry *entry = map_insert(&im->sizes_read, &im->arena, key);
    if (entry)
        entry->pointer = arena_copy(&im->arena, &read, sizeof read);
    return read;
}

/* How many of the leading arguments hold the elements that the call rearranges; 0 for other ops. */
static int count_sources(const fxq_node *n) {
    static const char *const movers[] = {"concat",  "expand", "gather",
                                         "reshape", "slice",  "transpose"};
    bool moves = fxq_node_is_call(n, "cast") && type_at(n)->dtype == FXQ_S64 &&
                 !dtypes[type_at(fxq_node_arg(n, 0))->dtype].is_float;
    for (size_t i = 0; i < COUNT_OF(movers); i++)
        moves = moves || fxq_node_is_call(n, movers[i]);
    int count = !moves ? 0 : fxq_node_is_call(n, "concat") ? fxq_node_arg_count(n) : 1;
    for (int i = 0; i < count; i++) {
        const fxq_tensor *source = type_at(fxq_node_arg(n, i));
        if (count > MOST_SIZES || !has_fixed_shape(source) || tensor_count(source) > MOST_SIZES)
            return 0;
    }
    return count;
}

/* Repeats the call on its sources' element numbers. The result has no data unless that folds. */
static const fxq_tensor *trace_elements(importer *im, const fxq_node *n, int source_count) {
    fxq_node *args[MOST_SIZES];
    fxq_literal literals[MOST_LITERALS];
    int64_t numbers[MOST_SIZES];
    for (int i = 0, next = 0; i < fxq_node_arg_count(n); i++) {
        args[i] = fxq_node_arg(n, i);
        if (i >= source_count)
            continue;
        fxq_tensor tags = *type_at(args[i]);
        tags.dtype = FXQ_S64;
        tags.data = numbers;
        for (int64_t k = 0; k < tensor_count(&tags); k++)
            numbers[k] = next++;
        args[i] = fxq_add_constant(im->graph, "element_numbers", &tags);
    }
    int count = 0;
    while (count < MOST_LITERALS && fxq_node_literal(n, count, &literals[count]))
        count++;
    return type_at(emit(im, fxq_node_target(n), args, fxq_node_arg_count(n), literals, count));
}

/* Follows elements back to where they were made, so that one size from data does not make those
 * beside it unknown. `steps` bounds the search. */
static sizes find_sizes(importer *im, fxq_node *value, bool may_be_negative, int *steps) {
    const fxq_tensor *type = type_at(value);
    sizes found = {0};
    fxq_literal literal;
    if (type->data || tensor_count(type) == 0)
        return copy_sizes(im, type);
    if (fxq_node_is_call(value, "dims") && fxq_node_find_literal(value, "values", &literal)) {
        for (; found.count < literal.count; found.count++)
            found.at[found.count] = literal.ints[found.count];
        return found;
    }
    int sources = (*steps)-- > 0 ? count_sources(value) : 0;
    const fxq_tensor *origins = sources ? trace_elements(im, value, sources) : type;
    if (!origins->data)
        return read_at_run_time(im, value, may_be_negative && type->dtype != FXQ_BOOL);
    sizes pool = {0};
    for (int i = 0; i < sources; i++) {
        sizes part = find_sizes(im, fxq_node_arg(value, i), may_be_negative, steps);
        for (int k = 0; k < part.count; k++)
            pool.at[pool.count++] = part.at[k];
    }
    for (; found.count < tensor_count(origins); found.count++)
        found.at[found.count] = pool.at[element_integer(origins, found.count)];
    return found;
}

static sizes sizes_of(importer *im, const fxq_node *value, bool may_be_negative) {
    const fxq_tensor *type = type_at(value);
    const char *source = !value                    ? ""
                         : *fxq_node_origin(value) ? fxq_node_origin(value)
                                                   : fxq_node_target(value);
    sizes result = {0};
    if (!value || failed(im->ctx))
        return result;
    if (!type->data && dtypes[type->dtype].is_float)
        error_set(im->ctx, FXQ_ERROR_INVALID, "expected integer sizes, but '%s' gives floats",
                  source);
    else if (!has_fixed_shape(type) || tensor_count(type) > MOST_SIZES)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
                  "expected '%s' to give a fixed number of sizes, at most %d", source, MOST_SIZES);
    else
        result = find_sizes(im, (fxq_node *)value, may_be_negative,
                            &(int){may_be_negative ? MOST_STEPS : 0});
    return failed(im->ctx) ? (sizes){0} : result;
}

sizes known_sizes(importer *im, const fxq_node *value) {
    return sizes_of(im, value, true);
}

sizes known_extents(importer *im, const fxq_node *value) {
    return sizes_of(im, value, false);
}

fxq_dim is_negative(importer *im, fxq_dim value) {
    return DIM(im, MIN, DIM(im, MAX, DIM(im, SUB, 0, value), 0), 1);
}

/* Expressions over the inputs' sizes are taken at their word; only data may stand for 0 or -1. */
static bool is_from_data(importer *im, fxq_dim size) {
    return !fxq_dim_is_constant(size) && map_find(&im->signed_sizes, key_of_size(im, size));
}

/* Gives the chosen sizes symbols of their own, or each Reshape would lengthen the last's formulas.
 */
static void shorten(importer *im, sizes *list, unsigned chosen) {
    sizes picked = {0};
    for (int i = 0; i < list->count; i++)
        if (chosen & 1U << i)
            picked.at[picked.count++] = list->at[i];
    fxq_node *values = COMPOSE(im, sizes, picked.at, picked.count);
    if (!values || type_at(values)->data)
        return;
    picked = read_at_run_time(im, values, false);
    for (int i = 0, taken = 0; i < list->count; i++)
        if (chosen & 1U << i)
            list->at[i] = picked.at[taken++];
}

sizes resolve_reshape(importer *im, const fxq_tensor *x, sizes to, bool copies_zeros) {
    unsigned from_data = 0;
    int inferred = -1;
    fxq_dim rest = 1;
    for (int axis = 0; axis < to.count; axis++) {
        fxq_dim size = to.at[axis];
        bool unknown = is_from_data(im, size);
        from_data |= (unsigned)unknown << axis;
        if (size == -1 && inferred < 0) {
            inferred = axis;
            continue;
        }
        fxq_dim magnitude = unknown ? DIM(im, MAX, size, DIM(im, SUB, 0, size)) : size;
        if (copies_zeros && axis < x->rank && (unknown || size == 0)) {
            fxq_dim copied =
                DIM(im, MUL, DIM(im, SUB, 1, DIM(im, MIN, magnitude, 1)), x->shape[axis]);
            to.at[axis] = DIM(im, ADD, size, copied);
            magnitude = DIM(im, MAX, magnitude, copied);
        }
        rest = DIM(im, MUL, rest, magnitude);
    }
    if (inferred < 0 && !from_data)
        return to;
    fxq_dim quotient = DIM(im, FLOOR_DIV, product_of(im, x->shape, x->rank),
                           from_data ? DIM(im, MAX, rest, 1) : rest);
    if (inferred >= 0)
        to.at[inferred] = quotient;
    for (int axis = 0; axis < to.count && inferred < 0; axis++) {
        if (from_data & 1U << axis) /* -1 becomes the quotient, and anything lower stays negative */
            to.at[axis] = DIM(im, ADD, to.at[axis],
                              DIM(im, MUL,
                                  DIM(im, SUB, is_negative(im, to.at[axis]),
                                      is_negative(im, DIM(im, ADD, to.at[axis], 1))),
                                  DIM(im, ADD, DIM(im, MAX, quotient, 0), 1)));
    }
    if (from_data)
        shorten(im, &to, from_data | (inferred >= 0 ? 1U << inferred : 0));
    return to;
}
