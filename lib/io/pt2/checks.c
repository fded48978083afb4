/* What export assumed and what the model asserts, as `check` nodes. */
#include "io/pt2/reader.h"

#include "base/text/text.h"

#include <fxq/file.h>

/* The core's limit on a message. */
enum { MOST_MESSAGE_BYTES = 319, MOST_INPUTS_NAMED = 4 };

static void name_inputs(const reader *r, text *message, uint64_t inputs) {
    int count = (int)min64(__builtin_popcountll(inputs), MOST_INPUTS_NAMED);
    text_add(message, count > 1 ? "inputs " : count ? "input " : "");
    for (int i = 0; i < count; i++, inputs &= inputs - 1)
        text_format(message, "'%s'%s", r->arguments.at[__builtin_ctzll(inputs)],
                    i + 1 < count ? ", " : ": ");
}

static bool is_certain(term holds) {
    const fxq_tensor *known = type_at(holds.node);
    return holds.node ? known->data && tensor_count(known) == 1 && element_integer(known, 0)
                      : fxq_dim_is_constant(holds.size) && holds.size >= 0;
}

static void add_check(reader *r, const char *lead, const guard *g) {
    term holds = truth_of(r, g->value);
    if (is_certain(holds) || failed(r->ctx))
        return;
    text message = {.ctx = r->ctx};
    name_inputs(r, &message, g->inputs);
    text_format(&message, "%s%s", lead, g->text);
    size_t length = (size_t)min64((int64_t)message.length, MOST_MESSAGE_BYTES);
    while (length && (text_string(&message)[length] & 0xc0) == 0x80) /* inside a character */
        length--;
    emit(r, "check", ARGS(holds.node),
         WITH(int_literal("margin", holds.size),
              list_literal("when", r->branches.at, r->branches.count),
              word_literal("message", arena_substring(r->arena, text_string(&message), length)),
              list_literal("got", g->got.at, g->got.count)));
    text_free(&message);
}

void check_size(reader *r, const char *what, fxq_dim size, const char *relation, fxq_dim bound) {
    char *bound_text = fxq_literal_text(r->graph, (fxq_literal[]){int_literal(NULL, bound)});
    add_check(
        r, "the model was exported for ",
        &(guard){combined(r, term_operator_for(relation), integer_term(size), integer_term(bound)),
                 arena_format(r->arena, "%s %s %s", what, relation, or_empty(bound_text)),
                 r->inputs_read,
                 {1, {size}}});
    fxq_text_free(r->ctx, bound_text);
}

void check_recorded_size(reader *r, const char *name, int axis, const json_t *recorded,
                         fxq_dim actual) {
    fxq_dim size = 0;
    if (read_size(r, recorded, &size) && size != actual)
        check_size(r,
                   axis < 0 ? name : or_empty(arena_format(r->arena, "%s.shape[%d]", name, axis)),
                   actual, "==", size);
}

/* As in PyTorch, a range that starts at 2 also takes the sizes 0 and 1. */
static void check_range(reader *r, const char *what, fxq_dim size, const json_t *range) {
    const json_t *least = member(range, "min_val");
    const json_t *most = member(range, "max_val");
    if (json_integer_value(least) > 2)
        check_size(r, what, size, ">=", json_integer_value(least));
    if (json_is_integer(most) && json_integer_value(most) >= 0 &&
        json_integer_value(most) < MAX_BYTES)
        check_size(r, what, size, "<=", json_integer_value(most));
}

static const char *key_of(reader *r, fxq_dim size) {
    return or_empty(arena_format(r->arena, "%lld", (long long)size));
}

/* A range's key is a symbol, or an expression such as "2*s0 + 1". */
static map ranges_by_size(reader *r, const frame *f) {
    map ranges = {0};
    const char *code = NULL;
    json_t *range = NULL;
    json_object_foreach((json_t *)member(r->archive.program, "range_constraints"), code, range) {
        guard size;
        map_entry *entry = read_guard(r, f, code, &size) && !size.value.node
                               ? map_insert(&ranges, r->arena, key_of(r, size.value.size))
                               : NULL;
        if (entry)
            entry->pointer = range;
    }
    return ranges;
}

/* Sizes that are equal share a range, which only the first needs. */
static void check_input_size(reader *r, map *ranges, const char *what, const json_t *recorded,
                             fxq_dim actual) {
    fxq_dim size = 0;
    map_entry *entry = read_size(r, recorded, &size) ? map_find(ranges, key_of(r, size)) : NULL;
    if (entry) {
        check_range(r, or_empty(what), actual, entry->pointer);
        entry->pointer = NULL;
    }
}

static void check_ranges(reader *r, const frame *f) {
    map ranges = ranges_by_size(r, f);
    for (size_t i = 0; i < r->arguments.count && !failed(r->ctx); i++) {
        const char *name = r->arguments.at[i];
        const aten_value *input = map_pointer(&f->values, name);
        if (!input)
            continue;
        r->inputs_read = input->inputs;
        const json_t *shape = member(member(member(f->graph, "tensor_values"), name), "sizes");
        const fxq_tensor *type = type_at(aten_read(&r->aten, input->tensor));
        check_input_size(r, &ranges, name, member(member(f->graph, "sym_int_values"), name),
                         input->integer);
        for (int axis = 0; axis < type->rank; axis++) {
            const json_t *recorded = json_array_get(shape, (size_t)axis);
            check_input_size(r, &ranges, arena_format(r->arena, "%s.shape[%d]", name, axis),
                             recorded, type->shape[axis]);
            check_recorded_size(r, name, axis, recorded, type->shape[axis]);
        }
    }
}

/* Here every tensor is dense, and no result depends on strides. */
static bool is_about_memory(const char *code) {
    return strstr(code, ".stride()") || strstr(code, ".storage_offset()") ||
           strstr(code, "IsNonOverlappingAndDense");
}

void check_user_inputs(reader *r, const frame *f) {
    const json_t *guards = member(r->archive.program, "guards_code");
    check_ranges(r, f);
    for (size_t i = 0; i < json_array_size(guards) && !failed(r->ctx); i++) {
        const char *code = or_empty(json_string_value(json_array_get(guards, i)));
        guard g;
        if (is_about_memory(code))
            continue;
        if (read_guard(r, f, code, &g))
            add_check(r, "the model was exported for ", &g);
        else
            error_set(r->ctx, FXQ_ERROR_UNSUPPORTED, "it is not understood");
        error_prefix(r->ctx, "the guard `%.200s`", code);
    }
}

/* False for a value that only a node holds. */
static bool as_term(const aten_value *value, term *t) {
    *t = value->has_margin ? (term){value->margin, NULL, true} : integer_term(value->integer);
    return value->has_margin || value->kind == ATEN_INT || value->kind == ATEN_BOOL;
}

/* The archive records a condition that is asserted as plain "true", so it is worked out from the
 * arguments. */
void note_margin(reader *r, const char *target, aten_value arguments, aten_value *result) {
    term terms[2];
    for (int i = 0; i < arguments.count; i++)
        if (i >= 2 || !as_term(&arguments.items[i], &terms[i]))
            return;
    const term_operator *op = term_operators;
    const char *name = strchr(target, '.') ? strchr(target, '.') + 1 : "";
    while (op->symbol && strcmp(or_empty(op->name), name) != 0)
        op++;
    if (arguments.count == 1 && strcmp(name, "sym_not") == 0)
        terms[0] = negated(r, terms[0]);
    else if (arguments.count == 2 && op->name)
        terms[0] = combined(r, op, terms[0], terms[1]);
    else
        return;
    result->margin = terms[0].size;
    result->has_margin = !terms[0].node;
    result->integer = arguments.items[0].integer;
}

static const aten_value *argument_named(aten_value arguments, const char *name) {
    for (int i = 0; i < arguments.count; i++)
        if (strcmp(arguments.items[i].name, name) == 0 && arguments.items[i].kind != ATEN_NONE)
            return &arguments.items[i];
    return NULL;
}

/* PyTorch's own messages are "Runtime assertion failed for expression u0 >= 1 on node 'ge'". */
static const char *gist_of(reader *r, const char *message) {
    static const char lead[] = "Runtime assertion failed for expression ";
    const char *start = message + (strncmp(message, lead, strlen(lead)) == 0 ? strlen(lead) : 0);
    const char *end = start > message ? strstr(start, " on node '") : NULL;
    return end ? arena_substring(r->arena, start, (size_t)(end - start)) : message;
}

void add_assertion(reader *r, aten_value arguments) {
    const aten_value *message = argument_named(arguments, "assert_msg");
    if (arguments.count == 0) {
        error_set(r->ctx, FXQ_ERROR_FORMAT, "argument 0 is missing");
        return;
    }
    const aten_value *condition = &arguments.items[0];
    guard g = {.inputs = r->inputs_read};
    g.text = message && message->word ? gist_of(r, message->word) : "a value must not be zero";
    if (!as_term(condition, &g.value))
        g.value = (term){0, aten_node(&r->aten, condition, FXQ_BOOL), true};
    else if (!fxq_dim_is_constant(condition->integer))
        g.got = (sizes){1, {condition->integer}};
    add_check(r, "the model asserts: ", &g);
}

static void constrain(reader *r, aten_value arguments, const aten_value *least) {
    const aten_value *size = argument_named(arguments, "size");
    const aten_value *most = argument_named(arguments, "max");
    least = argument_named(arguments, "min") ? argument_named(arguments, "min") : least;
    if (!size || size->kind != ATEN_INT) {
        error_set(r->ctx, FXQ_ERROR_UNSUPPORTED, "expected `size` to be an integer");
        return;
    }
    if (least)
        check_size(r, "a number", size->integer, ">=", least->integer);
    if (most)
        check_size(r, "a number", size->integer, "<=", most->integer);
}

void constrain_number(reader *r, aten_value arguments) {
    constrain(r, arguments, NULL);
}

void constrain_size(reader *r, aten_value arguments) {
    constrain(r, arguments, &(aten_value){.kind = ATEN_INT});
}
