/* The memory of a state, and the calls that read and change it between runs. */
#include "exec/state/state.h"

#include "base/arith.h"
#include "ir/formats/print.h"

/* A cache that is full grows by a quarter, and at least by this many rows. */
enum { LEAST_SPARE_ROWS = 256 };
/* One with a limit gets all its room at once, unless that is more than this. */
enum { MOST_RESERVED_BYTES = 32 << 20 };

bool blame_state(fxq_context *ctx, const state_value *v) {
    error_prefix(ctx, "state '%s'", v->input->target);
    return !failed(ctx);
}

static bool is_within_limit(const fxq_session *s, int64_t rows) {
    return rows <= s->state->limit ||
           FAIL(s->ctx, FXQ_ERROR_INVALID, "the cache would have %lld rows, past its limit of %lld",
                (long long)rows, (long long)s->state->limit);
}

bool state_admits(const fxq_session *s, const state_value *v, const fxq_tensor *type) {
    const fxq_tensor *declared = v->input->results;
    bool fits = type->dtype == declared->dtype && type->rank == declared->rank;
    for (int axis = 0; fits && axis < type->rank; axis++)
        fits =
            type->shape[axis] == declared->shape[axis] || !dim_is_constant(declared->shape[axis]);
    if (fits)
        return v->axis == NOT_A_CACHE || is_within_limit(s, type->shape[v->axis]) ||
               blame_state(s->ctx, v);
    text message = {.ctx = s->ctx};
    type_print(&message, &s->program->graph->dims, declared);
    text_add(&message, ", but got ");
    type_print(&message, &s->binding.no_symbols, type);
    error_set(s->ctx, FXQ_ERROR_INVALID, "expected %s", text_string(&message));
    text_free(&message);
    return blame_state(s->ctx, v);
}

void copy_rows(const fxq_tensor *type, int axis, void *to, int64_t to_capacity, const void *from,
               int64_t from_capacity) {
    if (tensor_count(type) == 0)
        return;
    if (axis == NOT_A_CACHE) {
        memmove(to, from, tensor_bytes(type));
        return;
    }
    const int64_t row =
        shape_product(type, axis + 1, type->rank) * (int64_t)dtypes[type->dtype].size;
    for (int64_t i = 0, count = shape_product(type, 0, axis); i < count; i++)
        memmove((char *)to + i * to_capacity * row, (const char *)from + i * from_capacity * row,
                (size_t)(type->shape[axis] * row));
}

/* copy_rows() from the elements of `from` to those of `to`, which have one shape. */
static void convert_rows(int axis, fxq_tensor to, int64_t to_capacity, fxq_tensor from,
                         int64_t from_capacity) {
    if (to.dtype == from.dtype || tensor_count(&to) == 0) {
        copy_rows(&to, axis, to.data, to_capacity, from.data, from_capacity);
        return;
    }
    const int64_t row = shape_product(&to, axis + 1, to.rank);
    const int64_t length = to.shape[axis] * row;
    for (int64_t i = 0, count = shape_product(&to, 0, axis); i < count; i++)
        tensor_convert(
            &(fxq_tensor){to.dtype, 1, {length}, element_address(&to, i * to_capacity * row)},
            &(fxq_tensor){
                from.dtype, 1, {length}, element_address(&from, i * from_capacity * row)});
}

static fxq_tensor held_tensor(const state_value *v) {
    fxq_tensor held = held_type(v, &v->type);
    held.data = v->memory.memory;
    return held;
}

static size_t held_bytes(const state_value *v, const fxq_tensor *type) {
    const fxq_tensor held = held_type(v, type);
    return tensor_bytes(&held);
}

void state_read(const state_value *v, void *to) {
    fxq_tensor dense = v->type;
    dense.data = to;
    convert_rows(v->axis, dense, v->axis == NOT_A_CACHE ? 0 : dense.shape[v->axis], held_tensor(v),
                 v->capacity);
}

bool reserve_growing(fxq_context *ctx, growing_buffer *b, uint64_t bytes) {
    return buffer_reserve(ctx, b, 1, b->memory && bytes > b->capacity ? bytes + bytes / 2 : bytes);
}

/* Of one row in each of the cache's samples and heads. */
static size_t bytes_per_row(const state_value *v) {
    fxq_tensor row = v->type;
    row.shape[v->axis] = 1;
    return held_bytes(v, &row);
}

void state_retype(session_state *state, state_value *v, const fxq_tensor *type) {
    v->type = type_of(type);
    if (v->axis == NOT_A_CACHE)
        return;
    const size_t row = v->append ? bytes_per_row(v) : 0;
    v->capacity = row ? (int64_t)(v->memory.capacity / row) : type->shape[v->axis];
    state->has_moved = state->has_moved || v->append;
}

void state_swap(fxq_context *ctx, state_value *v) {
    const growing_buffer old = v->memory;
    v->memory = v->next;
    v->next = v->append ? (growing_buffer){0} : old;
    if (v->append)
        mem_free(ctx, old.memory);
}

bool state_start(fxq_session *s, state_value *v, const fxq_tensor *type) {
    if (!tensor_check(s->ctx, type) || !buffer_reserve(s->ctx, &v->memory, 1, tensor_bytes(type)))
        return blame_state(s->ctx, v);
    memset(v->memory.memory, 0, tensor_bytes(type));
    fxq_tensor first = *type;
    first.data = v->memory.memory;
    const int64_t zero = s->program->input_zeros[v->input_index];
    for (int64_t i = 0, count = zero ? tensor_count(type) : 0; i < count; i++)
        element_set_integer(&first, i, zero);
    state_retype(s->state, v, type);
    return true;
}

/* Each cache moves alone, so a model's whole cache is never held twice. */
static bool grow(fxq_session *s, state_value *v, int64_t rows) {
    const int64_t limit = s->state->limit;
    const int64_t capacity = limit <= MOST_RESERVED_BYTES / max64((int64_t)bytes_per_row(v), 1)
                                 ? limit
                                 : min64(rows + max64(rows / 4, LEAST_SPARE_ROWS), limit);
    if (!buffer_reserve(s->ctx, &v->next, capacity, bytes_per_row(v)))
        return false;
    const fxq_tensor held = held_tensor(v);
    copy_rows(&held, v->axis, v->next.memory, capacity, held.data, v->capacity);
    state_swap(s->ctx, v);
    v->capacity = capacity;
    return true;
}

bool state_make_room(fxq_session *s) {
    for (state_value *v = s->state->values; v < s->state->values + s->state->count; v++) {
        const int64_t rows =
            v->append ? dim_value(v->append->results->shape[v->axis], s->binding.dim_values) : 0;
        if (!is_within_limit(s, rows) || (rows > v->capacity && !grow(s, v, rows)))
            return blame_state(s->ctx, v);
    }
    return true;
}

static bool has_state(const fxq_session *s) {
    return s && !failed(s->ctx) &&
           (s->state || FAIL(s->ctx, FXQ_ERROR_INVALID, "the session keeps no state"));
}

static fxq_status status_of_session(const fxq_session *s) {
    return status_of(s ? s->ctx : NULL);
}

int64_t fxq_state_length(const fxq_session *session) {
    int64_t length = 0;
    for (size_t i = 0; session && session->state && i < session->state->count; i++)
        length = max64(length, state_rows(&session->state->values[i]));
    return length;
}

static bool can_truncate(const fxq_session *s, int64_t length) {
    const int64_t now = fxq_state_length(s);
    if (length < 0 || length > now)
        return FAIL(s->ctx, FXQ_ERROR_INVALID, "cannot cut a cache of %lld rows back to %lld",
                    (long long)now, (long long)length);
    for (size_t i = 0; length > 0 && length < now && i < s->state->count; i++) {
        const state_value *v = &s->state->values[i];
        if (v->axis == NOT_A_CACHE ? v->may_stay : state_rows(v) == now && !s->state->dropped)
            continue;
        error_set(s->ctx, FXQ_ERROR_INVALID,
                  "it does not hold a row for each token, so it cannot be cut back; restore a copy "
                  "instead");
        return blame_state(s->ctx, v);
    }
    return true;
}

fxq_status fxq_state_truncate(fxq_session *session, int64_t length) {
    if (!has_state(session) || !can_truncate(session, length))
        return status_of_session(session);
    session_state *state = session->state;
    state->dropped = length ? state->dropped : 0;
    for (state_value *v = state->values; v < state->values + state->count; v++) {
        v->is_set = v->is_set && length > 0;
        if (state_rows(v) <= length)
            continue;
        v->type.shape[v->axis] = length;
        if (v->append)
            continue;
        copy_rows(&v->type, v->axis, v->memory.memory, length, v->memory.memory, v->capacity);
        v->capacity = length;
    }
    return FXQ_OK;
}

static state_value *find_value(fxq_context *ctx, const fxq_session *s, const char *input) {
    if (!check_given(ctx, input, "an input's name"))
        return NULL;
    for (size_t i = 0; s->state && i < s->state->count; i++)
        if (strcmp(s->state->values[i].input->target, input) == 0)
            return &s->state->values[i];
    error_set(ctx, FXQ_ERROR_INVALID, "the session keeps no state in input '%s'", input);
    return NULL;
}

/* All that can fail in giving the state a value of that type. */
static bool prepare_to_assign(fxq_session *s, state_value *v, const fxq_tensor *type) {
    return state_admits(s, v, type) && (held_bytes(v, type) <= v->memory.capacity ||
                                        buffer_reserve(s->ctx, &v->next, 1, held_bytes(v, type)));
}

static void assign(fxq_session *s, state_value *v, const fxq_tensor *type, fxq_tensor from,
                   int64_t from_capacity) {
    if (held_bytes(v, type) > v->memory.capacity)
        state_swap(s->ctx, v);
    state_retype(s->state, v, type);
    convert_rows(v->axis, held_tensor(v), v->capacity, from, from_capacity);
    v->is_set = tensor_count(type) > 0;
}

static bool prepare_to_copy(fxq_session *to, const fxq_session *from) {
    if (!from->state || from->state->count != to->state->count)
        return FAIL(to->ctx, FXQ_ERROR_INVALID, "the two sessions do not keep the same state");
    for (state_value *v = to->state->values; v < to->state->values + to->state->count; v++) {
        const state_value *source = find_value(to->ctx, from, v->input->target);
        if (source && source->axis != v->axis)
            error_set(to->ctx, FXQ_ERROR_INVALID,
                      "state '%s' grows differently in the two sessions", v->input->target);
        if (!source || failed(to->ctx) ||
            (source->is_set && !prepare_to_assign(to, v, &source->type)))
            return false;
    }
    return true;
}

fxq_status fxq_state_copy(fxq_session *to, const fxq_session *from) {
    if (!has_state(to) || !check_given(to->ctx, from, "a session to copy") || to == from ||
        !prepare_to_copy(to, from))
        return status_of_session(to);
    for (state_value *v = to->state->values; v < to->state->values + to->state->count; v++) {
        const state_value *source = find_value(to->ctx, from, v->input->target);
        v->is_set = false;
        if (source && source->is_set)
            assign(to, v, &source->type, held_tensor(source), source->capacity);
    }
    to->state->dropped = from->state->dropped;
    to->key = from->key;
    return FXQ_OK;
}

const fxq_tensor *fxq_state_get(fxq_session *session, const char *input) {
    const state_value *v = has_state(session) ? find_value(session->ctx, session, input) : NULL;
    if (!v)
        return NULL;
    fxq_tensor *shown = &session->state->shown;
    *shown = v->is_set ? v->type : *v->input->results;
    for (int axis = 0; axis < shown->rank; axis++)
        shown->shape[axis] = dim_is_constant(shown->shape[axis]) ? shown->shape[axis] : 0;
    if (!reserve_growing(session->ctx, &session->state->shown_memory, tensor_bytes(shown)))
        return NULL;
    shown->data = session->state->shown_memory.memory;
    if (v->is_set)
        state_read(v, shown->data);
    else
        memset(shown->data, 0, tensor_bytes(shown));
    return shown;
}

fxq_status fxq_state_set(fxq_session *session, const char *input, const fxq_tensor *value) {
    state_value *v = has_state(session) ? find_value(session->ctx, session, input) : NULL;
    if (!v || !check_given(session->ctx, value, "a value"))
        return status_of_session(session);
    if (!tensor_check(session->ctx, value) ||
        (tensor_count(value) && !check_given(session->ctx, value->data, "data"))) {
        blame_state(session->ctx, v);
    } else if (prepare_to_assign(session, v, value)) {
        assign(session, v, value, *value, v->axis == NOT_A_CACHE ? 0 : value->shape[v->axis]);
        session->state->dropped = 0;
    }
    return session->ctx->status;
}
