/* Recording what a run would do, as tables of steps and as the statements of NAME_run().
 *
 * The arena starts with the state. Each stage of the session follows with the block that the
 * session has planned for it. A stage that ends by reading a bool is followed once for each value,
 * so every path through the branches has steps of its own, and ends by copying out the results. A
 * loop's body is recorded once, and jumps back. */
#include "emit/emitter.h"

#include "base/progress.h"
#include "ir/loops.h"

enum { MOST_PATHS = 256, BOUND_ALIGNMENT = 8, CONSTANT_ALIGNMENT = 16 };

/* The memory that carries or collects one of a loop's values. */
typedef struct slot {
    location at;
    fxq_tensor type; /* of one trip's value */
} slot;

typedef struct traced_loop {
    int label; /* of the body's start */
    bool makes_trips;
    slot *slots;
    int slot_count;
} traced_loop;

typedef struct tracer {
    emitter *e;
    fxq_session *session;
    location *values;   /* by node id, with room for each result of a tuple */
    location *packed;   /* by step */
    traced_loop *loops; /* by the id of the `loop` */
    int64_t top;        /* of the arena's memory that is in use on this path */
    int64_t steps_run;  /* those after them wait for a statement */
    int labels, paths;
    bool has_outputs;
    const char *first_failure;
} tracer;

static bool has_op(const fxq_node *n, const char *name) {
    return n->op && strcmp(n->op->name, name) == 0;
}

static int results_of(const op_call *c) {
    return c->op->tuple_size ? c->op->tuple_size : 1;
}

static location take_memory(tracer *t, int64_t bytes) {
    const location start = {IN_ARENA, t->top};
    t->top += round_up(bytes, MEMORY_ALIGNMENT);
    t->e->arena_bytes = max64(t->e->arena_bytes, t->top);
    return start;
}

static location add_constant(emitter *e, const void *data, size_t bytes, int64_t alignment) {
    const constant_part part = {data, round_up(e->constant_bytes, alignment), (int64_t)bytes};
    if (data && VEC_PUSH(&e->arena, &e->constants, part))
        e->constant_bytes = part.offset + part.bytes;
    return (location){IN_CONSTANTS, part.offset};
}

static const fxq_tensor *type_at(const tracer *t, const fxq_node *n) {
    return bound(&t->session->binding, n);
}

static location *value_slot(const tracer *t, const fxq_node *n) {
    const bool is_item = has_op(n, "getitem");
    const int64_t index = is_item ? ((const getitem_attrs *)n->attrs)->index : 0;
    return &t->values[(is_item ? arg(n, 0) : n)->id * MAX_RESULTS] + index;
}

/* A constant is stored when something first reads it. Kernels get an address for an empty value. */
static location value_of(const tracer *t, const fxq_node *n) {
    if (!n || (n->kind == FXQ_GET_ATTR && !constant_of(n)))
        return (location){NOWHERE};
    location *at = value_slot(t, n);
    if (tensor_count(type_at(t, n)) == 0)
        return (location){IN_CONSTANTS};
    if (n->kind == FXQ_GET_ATTR && at->base == NOWHERE)
        *at = add_constant(t->e, n->results->data, tensor_bytes(n->results), CONSTANT_ALIGNMENT);
    return *at;
}

/* Statements. */

static const char *address(const tracer *t, location at) {
    arena *a = &t->e->arena;
    const char *base = at.base == IN_ARENA ? "memory"
                       : at.base == IN_CONSTANTS
                           ? "emitted_constants"
                           : arena_format(a, "(const char *)inputs[%d]", at.base - IN_FIRST_INPUT);
    const char *sum = base ? arena_format(a, "%s + %lld", base, (long long)at.offset) : NULL;
    return sum ? sum : "";
}

/* The text to add a statement to, after one that runs the steps so far. */
static text *statements(tracer *t) {
    emitter *e = t->e;
    if (t->steps_run < e->step_count)
        text_format(&e->body,
                    "    if ((status = emitted_run_steps(&frame, %lld, %lld)) != 0)\n"
                    "        return status;\n",
                    (long long)t->steps_run, (long long)e->step_count);
    t->steps_run = e->step_count;
    return &e->body;
}

static void copy(tracer *t, const char *to, location from, const fxq_tensor *type) {
    if (to && tensor_count(type))
        text_format(statements(t), "    __builtin_memcpy(%s, %s, %zu);\n", to, address(t, from),
                    tensor_bytes(type));
}

/* Steps. */

static void add_location(text *out, location at) {
    text_format(out, "{%d, %lld}, ", at.base, (long long)at.offset);
}

static void add_type(text *out, const fxq_tensor *type) {
    text_format(out, "        {%d, %d, {", type ? (int)type->dtype : 0, type ? type->rank : 0);
    for (int axis = 0; type && axis < type->rank; axis++)
        text_format(out, "%lld, ", (long long)type->shape[axis]);
    text_add(out, type && type->rank ? "}},\n" : "0}},\n");
}

/* Gives the name of a function that runs the step as a kernel would. */
static const char *add_evaluation(emitter *e, const carried_entry *entry, const op_call *c,
                                  size_t work_bytes) {
    text *out = &e->declarations;
    text_format(out, "static bool emitted_step_%lld(const fxq_kernel_call *k) {\n",
                (long long)e->step_count);
    text_format(out, "    const fxq_tensor *in[%d];\n    fxq_tensor types[] = {\n", c->count + 1);
    for (int i = 0; i < c->count + results_of(c); i++)
        add_type(out, i < c->count ? c->in[i] : &c->out[i - c->count]);
    text_format(out, "    };\n    return emitted_evaluate(k, %s, types, in, %d, %zu);\n}\n\n",
                carried_string(entry->addresses), c->count, work_bytes);
    call_entry(e, find_entry("", "emitted_evaluate"));
    return arena_format(&e->arena, "&emitted_step_%lld", (long long)e->step_count);
}

typedef struct step_parts {
    const char *function;
    location bound, packed, scratch;
    uint64_t unread; /* a bit for each argument */
} step_parts;

static step_parts kernel_parts(tracer *t, size_t index, code_uses *uses, location scratch) {
    emitter *e = t->e;
    const step *s = &t->session->program->steps.at[index];
    const bound_step *b = &t->session->calls[index];
    const size_t bytes = kernel_bound_bytes(b->kernel, b->op->count);
    if (s->packed.data && t->packed[index].base == NOWHERE)
        t->packed[index] = add_constant(e, s->packed.data, s->packed.bytes, MEMORY_ALIGNMENT);
    return (step_parts){
        .bound = add_constant(e, arena_copy(&e->arena, b->bound, bytes), bytes, BOUND_ALIGNMENT),
        .packed = t->packed[index],
        .scratch = scratch,
        .unread = note_uses(uses, t->session->program, s, b),
    };
}

/* An eval's working memory lies above all that is in use. */
static step_parts eval_parts(tracer *t, const carried_entry *entry, const op_call *c) {
    emitter *e = t->e;
    const size_t bytes = c->op->attrs_size;
    const size_t work_bytes = fxqbase_work_bytes(c);
    const location work = take_memory(t, (int64_t)work_bytes);
    t->top = work.offset;
    return (step_parts){
        add_evaluation(e, entry, c, work_bytes),
        add_constant(e, bytes ? arena_copy(&e->arena, c->attrs, bytes) : NULL, bytes,
                     BOUND_ALIGNMENT),
        .scratch = work,
    };
}

static void add_step(tracer *t, size_t index, location scratch) {
    emitter *e = t->e;
    const fxq_node *n = t->session->program->steps.at[index].node;
    const bound_step *b = &t->session->calls[index];
    const carried_entry *entry = step_entry(n->op, b->kernel);
    if (!entry)
        error_set(e->ctx, FXQ_ERROR_UNSUPPORTED, "fxq does not carry its source");
    else if (b->kernel && !e->uses[entry - carried.entries] && *carried_string(entry->detail))
        text_format(&e->declarations,
                    "_Static_assert(sizeof(%s) == %zu, \"its layout differs\");\n",
                    carried_string(entry->detail), b->kernel->bound_bytes);
    code_uses *uses = entry ? call_entry(e, entry) : NULL;
    if (!uses)
        return;
    const step_parts parts =
        b->kernel ? kernel_parts(t, index, uses, scratch) : eval_parts(t, entry, b->op);
    text_format(&e->steps, "    {%s, ",
                parts.function ? parts.function : carried_string(entry->addresses));
    add_location(&e->steps, parts.bound);
    add_location(&e->steps, parts.packed);
    add_location(&e->steps, parts.scratch);
    text_format(&e->steps, "%lld, %d, %d}, ", (long long)e->place_count, n->arg_count,
                results_of(b->op));
    add_c_comment(&e->steps, n->origin && *n->origin ? n->origin : n->name);
    text_add(&e->steps, "\n");
    text_add(&e->places, "    ");
    for (int i = 0; i < n->arg_count; i++)
        add_location(&e->places, value_of(t, i < 64 && parts.unread >> i & 1 ? NULL : arg(n, i)));
    for (int i = 0; i < results_of(b->op); i++)
        add_location(&e->places, value_slot(t, n)[i]);
    text_add(&e->places, "\n");
    e->step_count++;
    e->place_count += n->arg_count + results_of(b->op);
    e->most_arguments = max64(e->most_arguments, n->arg_count);
}

/* Loops, as exec/trips.c runs them. */

static const fxq_node *loop_of(const fxq_node *n) {
    while (!has_op(n, "loop"))
        n = arg(n, 0);
    return n;
}

static const char *trip_count(const tracer *t, const fxq_node *n) {
    const char *count = arena_format(&t->e->arena, "*(int64_t *)(%s)", address(t, value_of(t, n)));
    return count ? count : "";
}

static bool check_slot(const tracer *t, const slot *s, int64_t trips, const fxq_tensor *type) {
    return (int64_t)tensor_bytes(&s->type) * trips == (int64_t)tensor_bytes(type) ||
           FAIL(t->e->ctx, FXQ_ERROR_UNSUPPORTED,
                "cannot be emitted: a value of the loop changes its size from trip to trip");
}

static void begin_loop(tracer *t, const fxq_node *n, const loop_attrs *a) {
    traced_loop *l = &t->loops[n->id];
    *l = (traced_loop){++t->labels, a->most && a->when, ARENA_NEW(&t->e->arena, slot, n->arg_count),
                       carried_count(n)};
    for (int i = 0; l->slots && i < l->slot_count; i++) {
        const fxq_tensor *type = type_at(t, arg(n, i));
        l->slots[i] = (slot){take_memory(t, (int64_t)tensor_bytes(type)), *type};
        copy(t, address(t, l->slots[i].at), value_of(t, arg(n, i)), type);
    }
    text_format(statements(t), "    %s = 0;\n", trip_count(t, n));
    if (l->makes_trips)
        text_format(statements(t), "trip_%d:\n", l->label);
}

/* Appends the value to a slot that has room for every trip's. */
static void collect(tracer *t, const fxq_node *loop, slot *s, const fxq_node *value) {
    const int64_t most = ((const loop_attrs *)t->session->binding.calls[loop->id].attrs)->most;
    const int64_t bytes = (int64_t)tensor_bytes(type_at(t, value));
    if (most < 0)
        error_set(t->e->ctx, FXQ_ERROR_UNSUPPORTED,
                  "cannot be emitted: the loop collects values over any number of trips");
    *s = (slot){take_memory(t, size_mul(max64(most, 0), bytes)), *type_at(t, value)};
    copy(t,
         arena_format(&t->e->arena, "%s + %s * %lld", address(t, s->at), trip_count(t, loop),
                      (long long)bytes),
         value_of(t, value), &s->type);
}

static void end_trip(tracer *t, const fxq_node *n) {
    const fxq_node *loop = loop_of(n);
    const fxq_node *condition = arg(n, REPEAT_CONDITION);
    traced_loop *l = &t->loops[loop->id];
    const int count = n->arg_count - REPEAT_FIRST_SLOT;
    slot *slots = ARENA_NEW(&t->e->arena, slot, count);
    for (int i = 0; slots && i < count; i++) {
        const fxq_node *value = arg(n, REPEAT_FIRST_SLOT + i);
        slots[i] = i < carried_count(loop) ? l->slots[i] : slots[i];
        if (l->makes_trips && i >= carried_count(loop))
            collect(t, loop, &slots[i], value);
        else if (l->makes_trips && check_slot(t, &slots[i], 1, type_at(t, value)))
            copy(t, address(t, slots[i].at), value_of(t, value), &slots[i].type);
    }
    l->slots = slots ? slots : l->slots;
    text *out = statements(t);
    text_format(out, "    %s = %s%s;\n", trip_count(t, n), l->makes_trips ? "++" : "",
                trip_count(t, loop));
    if (!l->makes_trips)
        return;
    text_format(out, "    if (%s != %lld", trip_count(t, n),
                (long long)((const loop_attrs *)t->session->binding.calls[loop->id].attrs)->most);
    if (condition)
        text_format(out, " && *(%s)", address(t, value_of(t, condition)));
    text_format(out, ")\n        goto trip_%d;\n", l->label);
}

static void read_slot(tracer *t, const fxq_node *n, const op_call *c) {
    const fxq_node *loop = loop_of(n);
    const int64_t index = ((const loop_value_attrs *)c->attrs)->slot;
    const slot *s = &t->loops[loop->id].slots[index];
    const bool is_collected = index >= carried_count(loop);
    const int64_t most = ((const loop_attrs *)t->session->binding.calls[loop->id].attrs)->most;
    if (!check_slot(t, s, is_collected ? most : 1, c->out))
        return;
    /* A condition may have ended the loop before it filled the slot. */
    if (is_collected && tensor_count(c->out))
        text_format(statements(t), "    if (%s != %lld)\n        return EMITTED_BAD_DATA;\n",
                    trip_count(t, loop), (long long)most);
    copy(t, address(t, value_of(t, n)), s->at, c->out);
}

/* Stages. */

static bool has_elements(const op_call *c) {
    for (int i = 0; i < results_of(c); i++)
        if (tensor_count(&c->out[i]))
            return true;
    return false;
}

/* As compute() in exec/session.c. The stage's block starts at `start`. */
static void trace_step(tracer *t, const run_stage *stage, int64_t start, size_t index) {
    const step *s = &t->session->program->steps.at[index];
    const fxq_node *n = s->node;
    const bound_step *b = &t->session->calls[index];
    const char *memory = stage->activations.memory;
    location *results = value_slot(t, n);
    if (b->is_view || step_is_view(s)) {
        *results = value_of(t, arg(n, 0));
        results->offset += b->is_view ? b->view_offset : 0;
        return;
    }
    for (int i = 0; i < results_of(b->op); i++)
        results[i] = (location){IN_ARENA, start + ((char *)b->op->out[i].data - memory)};
    const location first = b->is_idle ? value_of(t, arg(n, 0)) : (location){NOWHERE};
    if (has_op(n, "loop"))
        begin_loop(t, n, b->op->attrs);
    else if (has_op(n, "repeat"))
        end_trip(t, n);
    else if (has_op(n, "loop_value"))
        read_slot(t, n, b->op);
    else if (has_elements(b->op) && (first.base != IN_ARENA || first.offset != results->offset))
        add_step(t, index, (location){IN_ARENA, start + ((char *)b->scratch - memory)});
}

static void check_output(const tracer *t, int index, const fxq_tensor *type) {
    emitter *e = t->e;
    const char *name = e->model->output_names.at[index];
    if (t->has_outputs && !same_type(type, &e->outputs[index]))
        error_set(e->ctx, FXQ_ERROR_UNSUPPORTED,
                  "cannot be emitted: the shape of output '%s' depends on a branch", name);
    e->outputs[index] = type_of(type);
    for (size_t i = 0; i < e->model->inputs.count; i++)
        if (e->sources[i] == index && !same_type(type, &e->inputs[i]))
            error_set(e->ctx, FXQ_ERROR_UNSUPPORTED,
                      "cannot be emitted: the state changes its shape from input '%s' to output "
                      "'%s', as a cache that grows does",
                      e->model->inputs.at[i]->target, name);
}

/* A slice that is a view may leave a result in the state's own memory, so the new state is gathered
 * before any of the old is replaced. */
static void end_path(tracer *t) {
    emitter *e = t->e;
    const fxq_node *output = t->session->program->graph->output;
    location *results = ARENA_NEW(&e->arena, location, output->arg_count);
    for (int i = 0; results && i < output->arg_count; i++) {
        const fxq_tensor *type = type_at(t, arg(output, i));
        check_output(t, i, type);
        results[i] = value_of(t, arg(output, i));
        if (!is_state_output(e, i)) {
            copy(t, arena_format(&e->arena, "outputs[%d]", i), results[i], type);
        } else if (results[i].base == IN_ARENA && results[i].offset < e->state_bytes) {
            const location aside = take_memory(t, (int64_t)tensor_bytes(type));
            copy(t, address(t, aside), results[i], type);
            results[i] = aside;
        }
    }
    for (size_t i = 0; results && i < e->model->inputs.count; i++)
        if (e->sources[i] >= 0)
            copy(t, address(t, (location){IN_ARENA, e->state_offsets[i]}), results[e->sources[i]],
                 &e->outputs[e->sources[i]]);
    text_add(statements(t), "    return 0;\n");
    t->has_outputs = true;
}

/* A branch that is not valid at these sizes fails only if the data takes it. */
static bool bind_branch(tracer *t, size_t stage, bool condition) {
    fxq_context *ctx = t->e->ctx;
    if (fxqbase_bind_after(t->session, stage, condition))
        return true;
    if (fxq_error_status(ctx) != FXQ_ERROR_INVALID)
        return false;
    if (!t->first_failure)
        t->first_failure = arena_string(&t->e->arena, fxq_error_message(ctx));
    if (t->first_failure)
        fxq_error_clear(ctx);
    text_add(statements(t), "    return EMITTED_BAD_DATA;\n");
    return false;
}

static void trace_from(tracer *t, size_t stage);

static void trace_branches(tracer *t, size_t stage, const fxq_node *reader) {
    const int label = ++t->labels;
    const int64_t top = t->top;
    if (++t->paths > MOST_PATHS) {
        error_set(t->e->ctx, FXQ_ERROR_UNSUPPORTED,
                  "cannot be emitted: data chooses among over %d paths through the branches",
                  MOST_PATHS);
        blame_node(t->e, reader);
        return;
    }
    text_format(statements(t), "    if (*(%s))\n        goto branch_%d;\n",
                address(t, value_of(t, arg(reader, 0))), label);
    if (bind_branch(t, stage, false))
        trace_from(t, stage + 1);
    t->top = top;
    text_format(statements(t), "branch_%d:\n", label);
    if (!failed(t->e->ctx) && bind_branch(t, stage, true))
        trace_from(t, stage + 1);
}

/* From a stage that is bound to the end of every path. */
static void trace_from(tracer *t, size_t stage) {
    fxq_session *s = t->session;
    for (;; stage++) {
        const run_stage *own = &s->stages[stage];
        const int64_t start = take_memory(t, own->bytes).offset;
        for (size_t i = own->first; i < own->end; i++) {
            if (s->calls[i].op)
                trace_step(t, own, start, i);
            if (!progress_poll(t->e->ctx)) {
                blame_node(t->e, s->program->steps.at[i].node);
                return;
            }
        }
        if (stage + 1 == s->stage_count) {
            end_path(t);
            return;
        }
        const fxq_node *last = s->program->steps.at[own->end - 1].node;
        if (s->calls[own->end - 1].op && has_trait(last, OP_DEFINES_SIZES)) {
            trace_branches(t, stage, last);
            return;
        }
        if (!(t->paths > 1 ? bind_branch(t, stage, false) : fxqbase_bind_after(s, stage, false)))
            return;
    }
}

bool trace_program(emitter *e) {
    const fxq_program *p = e->session->program;
    const fxq_graph *g = p->graph;
    tracer t = {
        e,
        e->session,
        ARENA_NEW(&e->arena, location, g->id_count * MAX_RESULTS),
        ARENA_NEW(&e->arena, location, p->steps.count),
        ARENA_NEW(&e->arena, traced_loop, g->id_count),
        .paths = 1,
    };
    if (failed(e->ctx) || !fxqbase_bind_inputs(e->session, e->inputs))
        return false;
    for (size_t i = 0; i < g->inputs.count; i++) {
        const fxq_node *n = g->inputs.at[i];
        e->state_offsets[i] = t.top;
        *value_slot(&t, n) = e->sources[i] < 0
                                 ? (location){IN_FIRST_INPUT + (int)i}
                                 : take_memory(&t, (int64_t)tensor_bytes(&e->inputs[i]));
    }
    e->state_bytes = t.top;
    trace_from(&t, 0);
    if (!t.has_outputs && t.first_failure)
        error_set(e->ctx, FXQ_ERROR_INVALID, "%s", t.first_failure);
    return !failed(e->ctx);
}
