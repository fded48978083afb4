#include "support/models.h"

#include "exec/state/state.h"
#include "support/lent.h"

enum { MOST_ENDS = 8 };

/* A decoder in small: positions, a mask that is partly steady, and two caches. */
static const char decoder[] =
    "%x = placeholder : f32[b, t, 8]\n"
    "%attention_mask = placeholder : s64[b, total]\n"
    "%position_ids = placeholder : s64[b, t]\n"
    "%pk = placeholder \"past_key_values.0.key\" : f32[b, 2, p, 4]\n"
    "%pv = placeholder \"past_key_values.0.value\" : f32[b, 2, p, 4]\n"
    "%w = get_attr : f32[8, 8] = range(-1, 1)\n%scale = get_attr : f32[] = [0.5]\n"
    "%at = cast(%position_ids)\n%at3 = reshape(%at, shape=[b, t, 1])\n%wave = sin(%at3)\n"
    "%placed = add(%x, %wave)\n%h = linear(%placed, %w)\n"
    "%split = reshape(%h, shape=[b, t, 2, 4])\n%q = transpose(%split, perm=[0, 2, 1, 3])\n"
    "%nv = relu(%q)\n%k = concat(%pk, %q, axis=2)\n%v = concat(%pv, %nv, axis=2)\n"
    "%before = dims(values=[p], scalar=true)\n%own = iota(count=t)\n%row = add(%own, %before)\n"
    "%rows = reshape(%row, shape=[t, 1])\n%columns = iota(count=p + t)\n"
    "%seen = less_equal(%columns, %rows)\n%causal = cast(%seen)\n%given = cast(%attention_mask)\n"
    "%given4 = reshape(%given, shape=[b, 1, 1, total])\n%both = mul(%causal, %given4)\n"
    "%mask = log(%both)\n%a = attention(%q, %k, %v, %scale, %mask)\n%y = tanh(%a)\n"
    "output(\"y\" = %y, \"present.0.key\" = %k, \"present.0.value\" = %v)";

static const char recurrent[] =
    "%x = placeholder : f32[b, t, 8]\n%h = placeholder : f32[n, 8]\n"
    "%w = get_attr : f32[8, 8] = range(-1, 1)\n%m = sum(%x, axes=[1])\n"
    "%flat = reshape(%m, shape=[b, 8])\n%l = linear(%h, %w)\n%s = add(%l, %flat)\n"
    "%next = tanh(%s)\n%y = neg(%next)\noutput(\"y\" = %y, \"next\" = %next)";

/* Reads the past itself, and the present through a view. */
static const char other_readers[] =
    "%x = placeholder : f32[b, t, 8]\n%past = placeholder : f32[b, p, 8]\n"
    "%old = sum(%past, axes=[1])\n%old3 = reshape(%old, shape=[b, 1, 8])\n"
    "%mixed = add(%x, %old3)\n%new = tanh(%mixed)\n%all = concat(%past, %new, %x, axis=1)\n"
    "%flat = reshape(%all, shape=[b, 8*p + 16*t])\n%y = sigmoid(%flat)\n"
    "output(\"y\" = %y, \"next\" = %all)";

static const char window[] =
    "%x = placeholder : f32[b, t, 8]\n%past = placeholder : f32[b, p, 8]\n"
    "%all = concat(%past, %x, axis=1)\n%y = sum(%all, axes=[1])\n"
    "%last = slice(%all, axis=1, start=p + t - min(p + t, 5), count=min(p + t, 5))\n"
    "output(\"y\" = %y, \"next\" = %last)";

/* The first call takes one branch, which also makes a state that the other leaves alone. */
static const char merged[] =
    "%x = placeholder : f32[b, t, 8]\n%use_cache_branch = placeholder : bool[1]\n"
    "%past = placeholder \"past_key_values.self\" : f32[b, p, 8]\n"
    "%cross = placeholder \"past_key_values.cross\" : f32[b, e, 8]\n"
    "%read = read_sizes(%use_cache_branch, sizes=[cached])\n"
    "%first = relu(%x)\n%made = concat(%x, %first, axis=1)\n%all = concat(%past, %first, axis=1)\n"
    "%s0 = sum(%made, axes=[1])\n%a = sum(%all, axes=[1])\n"
    "%c = sum(%cross, axes=[1])\n%s1 = add(%a, %c)\n"
    "%shaped0 = reshape(%s0, shape=[b, 8])\n%shaped1 = reshape(%s1, shape=[b, 8])\n"
    "%y = choose(%shaped0, %shaped1, index=cached, shape=[b, 8])\n"
    "%self = choose(%first, %all, index=cached, shape=[b, t + cached*p, 8])\n"
    "%nothing = get_attr : f32[0, 1, 8] = []\n"
    "%kept = choose(%made, %nothing, index=cached, "
    "shape=[b - b*cached, 2*t + cached - 2*t*cached, 8])\n"
    "output(\"y\" = %y, \"present.self\" = %self, \"present.cross\" = %kept)";

static const struct {
    const char *source, *pair;
    bool appends, can_be_cut, is_narrow;
} models[] = {
    {decoder, NULL, true, true}, {merged, NULL, true, true},
    {recurrent, "next=h"},       {other_readers, "next=past", true, true},
    {window, "next=past"},       {decoder, NULL, true, true, true},
};

static const fxq_graph *model_at(int index) {
    fxq_graph *g = with_random_weights(models[index].source);
    if (models[index].is_narrow)
        fxq_run_passes(g, "narrow-cache", NULL);
    return g;
}

static fxq_session *with_state(const fxq_graph *g, const char *pair, int64_t limit) {
    fxq_session *s = open_session(g, NULL, NULL, 2);
    fxq_keep_state(s, &(fxq_state_options){sizeof(fxq_state_options), &pair, pair != NULL, limit});
    return s;
}

static fxq_tensor tokens(int64_t batch, int64_t count) {
    return random_tensor((fxq_tensor){FXQ_F32, 3, {batch, count, 8}});
}

static fxq_tensor own_copy(const fxq_tensor *t) {
    fxq_tensor copy = *t;
    copy.data = arena_alloc(scratch, 1, tensor_bytes(t) + 1);
    if (tensor_count(t))
        memcpy(copy.data, t->data, tensor_bytes(t));
    return copy;
}

static fxq_tensor counting(fxq_dtype dtype, int64_t batch, int64_t count, int64_t first, int rise) {
    fxq_tensor t = own_copy((fxq_tensor[]){random_tensor((fxq_tensor){dtype, 2, {batch, count}})});
    for (int64_t i = 0; i < batch * count; i++)
        element_set_integer(&t, i, first + i % count * rise);
    return t;
}

/* What a caller would do by hand, with a session that keeps nothing. */
typedef struct by_hand {
    const fxq_graph *graph;
    fxq_session *session;
    const int *sources;
    fxq_tensor inputs[MOST_ENDS];
    int64_t length;
    bool lends; /* memory to the session that it is compared with */
} by_hand;

static by_hand start_by_hand(const fxq_graph *g, const int *sources, int64_t batch) {
    by_hand h = {g, open_session(g, NULL, NULL, 1), sources};
    for (size_t i = 0; i < g->inputs.count; i++) {
        fxq_tensor type = *g->inputs.at[i]->results;
        for (int axis = 0; axis < type.rank; axis++)
            type.shape[axis] = dim_is_constant(type.shape[axis]) ? type.shape[axis]
                               : axis                            ? 0
                                                                 : batch;
        h.inputs[i] = type;
        h.inputs[i].data = arena_alloc(scratch, 1, tensor_bytes(&type) + 1);
    }
    return h;
}

static const fxq_tensor *run_by_hand(by_hand *h, fxq_tensor x) {
    const int count = (int)h->graph->inputs.count;
    h->inputs[0] = x;
    for (int i = 0; i < count; i++) {
        const char *name = h->graph->inputs.at[i]->target;
        if (strcmp(name, "attention_mask") == 0)
            h->inputs[i] = counting(FXQ_S64, x.shape[0], h->length + x.shape[1], 1, 0);
        if (strcmp(name, "position_ids") == 0)
            h->inputs[i] = counting(FXQ_S64, x.shape[0], x.shape[1], h->length, 1);
        if (strcmp(name, "use_cache_branch") == 0)
            element_set_integer(&h->inputs[i], 0, h->length > 0);
    }
    const fxq_tensor *outputs = fxq_run(h->session, h->inputs, count);
    assert_ok();
    for (int i = 0; i < count; i++)
        if (h->sources[i] >= 0 && tensor_count(&outputs[h->sources[i]]))
            h->inputs[i] = own_copy(&outputs[h->sources[i]]);
    h->length += x.shape[1];
    return outputs;
}

static void assert_same_call(fxq_session *s, by_hand *h, fxq_tensor x) {
    const fxq_tensor *actual =
        h->lends ? run_in_lent_memory(h->graph, s, &x, 1) : fxq_run(s, &x, 1);
    assert_ok();
    ck_assert(same_bytes(run_by_hand(h, x), actual));
    for (size_t i = 0; i < h->graph->inputs.count; i++) {
        if (h->sources[i] < 0)
            continue;
        ck_assert(!actual[h->sources[i]].data && same_type(&actual[h->sources[i]], &h->inputs[i]));
        ck_assert(same_bytes(&h->inputs[i], fxq_state_get(s, h->graph->inputs.at[i]->target)));
    }
}

START_TEST(state_gives_the_bits_of_feeding_outputs_back) {
    const fxq_graph *g = model_at(_i);
    fxq_session *s = with_state(g, models[_i].pair, 0);
    assert_ok();
    ck_assert_int_eq(s->state->values[0].append != NULL, models[_i].appends);
    for (int64_t batch = 1; batch <= 3; batch++) {
        by_hand h = start_by_hand(g, s->state->sources, batch);
        fxq_state_truncate(s, 0);
        for (int call = 0; call < 60; call++)
            assert_same_call(s, &h, tokens(batch, call % 20 > 2 ? 1 : random_int(1, 90)));
    }
}
END_TEST

START_TEST(state_lasts_through_runs_in_lent_memory) {
    const fxq_graph *g = model_at(_i);
    fxq_session *s = with_state(g, models[_i].pair, 0);
    by_hand h = start_by_hand(g, s->state->sources, 2);
    for (int call = 0; call < 60; call++) {
        h.lends = call % 30 < 26;
        assert_same_call(s, &h, tokens(2, call % 20 > 2 ? 1 : random_int(1, 30)));
    }
}
END_TEST

START_TEST(a_copy_goes_on_alone_and_a_cut_takes_calls_back) {
    const fxq_graph *g = model_at(_i);
    fxq_session *s = with_state(g, models[_i].pair, 0);
    fxq_session *saved = with_state(g, models[_i].pair, 0);
    by_hand h = start_by_hand(g, s->state->sources, 2);
    for (int call = 0; call < 4; call++)
        assert_same_call(s, &h, tokens(2, 2));
    const int64_t length = fxq_state_length(s);
    fxq_state_copy(saved, s);
    for (int round = 0; round < 3; round++) {
        by_hand branch = h;
        for (int call = 0; call < 4; call++)
            assert_same_call(s, &branch, tokens(2, 1));
        if (round == 1 && models[_i].can_be_cut)
            fxq_state_truncate(s, length);
        else
            fxq_state_copy(s, saved);
    }
    assert_same_call(saved, &h, tokens(2, 1));
    fxq_state_truncate(s, 1);
    if (!models[_i].can_be_cut)
        assert_error(length ? "cannot be cut back" : "cannot cut a cache of 0 rows back to 1");
    assert_ok();
}
END_TEST

START_TEST(state_that_is_read_can_be_set) {
    const fxq_graph *g = model_at(_i);
    fxq_session *s = with_state(g, models[_i].pair, 0);
    fxq_session *other = with_state(g, models[_i].pair, 0);
    by_hand h = start_by_hand(g, s->state->sources, 2);
    assert_same_call(s, &h, tokens(2, 3));
    fxq_run(other, (fxq_tensor[]){tokens(1, 4)}, 1);
    for (size_t i = 0; i < s->state->count; i++) {
        const char *name = s->state->values[i].input->target;
        fxq_state_set(other, name, fxq_state_get(s, name));
    }
    assert_same_call(other, &h, tokens(2, 1));
}
END_TEST

static bool cancel(void *user, const char *stage, int64_t done, int64_t total) {
    (void)user, (void)stage;
    return done < total - 1;
}

START_TEST(a_failed_call_leaves_the_state_as_it_was) {
    const fxq_graph *g = model_at(_i);
    fxq_session *s = with_state(g, models[_i].pair, 0);
    by_hand h = start_by_hand(g, s->state->sources, 2);
    for (int call = 0; call < 8; call++) {
        const fxq_tensor x = tokens(2, call % 4 ? 1 : 150);
        fxq_run(s, (fxq_tensor[]){random_tensor((fxq_tensor){FXQ_F32, 3, {2, 1, 7}})}, 1);
        assert_error("input 'x'");
        for (long failing = 1; failing <= 2 && call % 4 == 0; failing++) {
            memory.fail_at = memory.allocations + failing;
            const fxq_tensor *y = fxq_run(s, &x, 1);
            memory.fail_at = 0;
            if (y)
                ck_assert(same_bytes(run_by_hand(&h, x), y));
            else
                assert_refusal(FXQ_ERROR_MEMORY, "out of memory");
        }
        ctx->options.progress = cancel;
        ctx->testing.reports_every_step = true;
        fxq_run(s, &x, 1);
        assert_refusal(FXQ_ERROR_CANCELLED, "cancelled");
        ctx->options.progress = NULL;
        assert_same_call(s, &h, x);
    }
}
END_TEST

START_TEST(a_cache_stops_at_its_limit) {
    const fxq_graph *g = with_random_weights(_i ? window : decoder);
    fxq_session *s = with_state(g, _i ? "next=past" : NULL, 4);
    by_hand h = start_by_hand(g, s->state->sources, 1);
    assert_same_call(s, &h, tokens(1, 3));
    fxq_run(s, (fxq_tensor[]){tokens(1, 2)}, 1);
    assert_error(_i ? "state 'past': the cache would have 5 rows, past its limit of 4"
                    : "state 'past_key_values.0.key': the cache would have 5 rows");
    assert_same_call(s, &h, tokens(1, 1));
}
END_TEST

START_TEST(mistakes_are_named) {
    static const char *const cases[][2] = {
        {"next", "state 'next': expected OUTPUT=INPUT"},
        {"n*=h", "as many `*` on each side"},
        {"n*=p*", "state 'n*=p*': the model has no output and input of such names"},
        {"next=x", "output 'next' is f32["},
        {NULL, "state 'present.*=past_key_values.*'"},
    };
    const fxq_graph *g = with_random_weights(recurrent);
    fxq_session *s = open_session(g, NULL, NULL, 1);
    fxq_state_truncate(s, 0);
    assert_error("keeps no state");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fxq_keep_state(s, &(fxq_state_options){sizeof(fxq_state_options), cases[i], !!cases[i][0]});
        assert_error(cases[i][1]);
    }
    fxq_keep_state(s,
                   &(fxq_state_options){sizeof(fxq_state_options), (const char *[]){"next=h"}, 1});
    const fxq_tensor x = tokens(1, 1);
    fxq_run(s, NULL, 0);
    assert_error("input 'x': it is not state, so it must be given");
    fxq_run(s, (fxq_tensor[]){x, x}, 2);
    assert_error("input 'h': the session keeps it");
    fxq_state_set(s, "h", &x);
    assert_error("state 'h': expected f32[n, 8], but got f32[1, 1, 8]");
    fxq_state_get(s, "x");
    assert_error("keeps no state in input 'x'");
    fxq_state_copy(s, with_state(with_random_weights(window), "next=past", 0));
    assert_error("keeps no state in input 'h'");
    ck_assert_ptr_nonnull(fxq_run(s, &x, 1));
}
END_TEST

/* Sums along axis 1, and counts its bindings. */
typedef struct bound_sum {
    int64_t batch, rows, capacity, width;
} bound_sum;
static int sum_bindings, other_bindings;
static bool sum_declines;

static int64_t bind_sum(const fxq_kernel_setup *setup, void *bound) {
    const fxq_tensor *x = setup->args[0];
    *(bound_sum *)bound = (bound_sum){x->shape[0], x->shape[1], setup->stored[0]->shape[1], 8};
    sum_bindings++;
    return 0;
}

static bool run_sum(const fxq_kernel_call *call) {
    const bound_sum *b = call->bound;
    for (int64_t i = 0; !sum_declines && i < b->batch * b->width; i++) {
        const float *x = (const float *)call->in[0] + i / b->width * b->capacity * b->width;
        float sum = 0;
        for (int64_t row = 0; row < b->rows; row++)
            sum += x[row * b->width + i % b->width];
        ((float *)call->out[0])[i] = sum;
    }
    return !sum_declines;
}

static int64_t count_binding(const fxq_kernel_setup *setup, void *bound) {
    (void)setup, (void)bound;
    other_bindings++;
    return FXQ_KERNEL_DECLINES;
}

START_TEST(a_token_binds_only_what_grows_and_copies_nothing) {
    static const fxq_kernel sum = {sizeof sum, "sum",   sizeof(bound_sum),
                                   bind_sum,   run_sum, .reads_with_room = 1};
    static const fxq_kernel counted = {sizeof counted, "counted", 1, count_binding, run_sum};
    fxq_register_converter(ctx, "cpu",
                           &(fxq_converter_def){sizeof(fxq_converter_def), "sum", .kernel = &sum});
    fxq_register_converter(
        ctx, "cpu", &(fxq_converter_def){sizeof(fxq_converter_def), "floor", .kernel = &counted});
    const fxq_graph *g = parse("%s", "%x = placeholder : f32[b, t, 8]\n"
                                     "%past = placeholder : f32[b, p, 8]\n%new = floor(%x)\n"
                                     "%all = concat(%past, %new, axis=1)\n"
                                     "%y = sum(%all, axes=[1])\n"
                                     "output(\"y\" = %y, \"next\" = %all)");
    fxq_session *s = with_state(g, "next=past", _i ? 1000 : 0);
    sum_bindings = other_bindings = 0;
    float exact[16] = {0};
    const fxq_tensor x = tokens(2, 1);
    long allocations = 0;
    for (int call = 0; call < 1000; call++) {
        allocations = call == 1 ? memory.allocations : allocations;
        sum_declines = call == 999;
        ck_assert(!s->state->values[0].dense[PRESENT].memory);
        const fxq_tensor *y = fxq_run(s, &x, 1);
        assert_ok();
        for (int i = 0; i < 16; i++)
            ck_assert_float_eq(((float *)y->data)[i], exact[i] += floorf(((float *)x.data)[i]));
    }
    ck_assert(sum_bindings == 1000 && other_bindings == 1);
    ck_assert_int_le(memory.allocations - allocations, _i ? 1 : 5);
    ck_assert_uint_lt(fxq_session_arena_bytes(s), 1000);
}
END_TEST

START_TEST(a_narrow_cache_takes_half_the_memory_and_is_never_copied) {
    fxq_graph *narrow = with_random_weights(decoder);
    fxq_session *wide = with_state(narrow, NULL, 0);
    fxq_run_passes(narrow, "narrow-cache", NULL);
    fxq_session *s = with_state(narrow, NULL, 0);
    const fxq_tensor x = tokens(2, 1);
    for (int call = 0; call < 300; call++)
        ck_assert_double_gt(sqnr_db(fxq_run(wide, &x, 1), fxq_run(s, &x, 1)), 60);
    const state_value *v = s->state->values;
    ck_assert(2 * v->memory.capacity == wide->state->values->memory.capacity);
    ck_assert(!v->dense[PAST].memory && !v->dense[PRESENT].memory);
    ck_assert_uint_lt(fxq_session_arena_bytes(s),
                      fxq_session_arena_bytes(wide) + v->memory.capacity / 2);
    fxq_state_copy(wide, s);
    ck_assert(
        same_bytes(fxq_state_get(s, v->input->target), fxq_state_get(wide, v->input->target)));
}
END_TEST

START_TEST(fixed_state_is_swapped) {
    fxq_session *s = with_state(with_random_weights(recurrent), "next=h", 0);
    const fxq_tensor x = tokens(2, 1);
    const state_value *v = s->state->values;
    fxq_run(s, &x, 1);
    const long allocations = memory.allocations;
    for (int call = 0; call < 4; call++) {
        fxq_run(s, &x, 1);
        ck_assert_ptr_eq(bound(&s->binding, v->output)->data, v->memory.memory);
        ck_assert_ptr_eq(bound(&s->binding, v->input)->data, v->next.memory);
    }
    ck_assert_int_eq(memory.allocations, allocations);
}
END_TEST

START_TEST(state_that_passes_through_stays_where_it_is) {
    const fxq_graph *g =
        _i ? with_random_weights(merged)
           : parse("%s",
                   "%x = placeholder : f32[b, t, 8]\n%p = placeholder \"past_key_values.cross\" "
                   ": f32[b, 1, 8]\n%y = add(%x, %p)\noutput(%y, \"present.cross\" = %p)");
    fxq_session *s = with_state(g, NULL, 0);
    const fxq_tensor x = tokens(2, 1);
    const state_value *v = &s->state->values[_i];
    fxq_run(s, &x, 1);
    const char *place = v->memory.memory;
    fxq_run(s, &x, 1);
    assert_ok();
    ck_assert(v->outcome == UNCHANGED && v->memory.memory == place);
}
END_TEST

START_TEST(a_cache_that_grows_by_what_the_data_says_starts_empty) {
    fxq_session *s = with_state(
        parse("%s", "%x = placeholder : f32[t]\n%count = placeholder : s64[1]\n"
                    "%past = placeholder : f32[p]\n%read = read_sizes(%count, sizes=[n])\n"
                    "%new = slice(%x, axis=0, count=n)\n%all = concat(%past, %new, axis=0)\n"
                    "output(\"next\" = %all)"),
        "next=past", 4);
    const fxq_tensor in[] = {{FXQ_F32, 1, {3}, (float[]){1, 2, 3}},
                             {FXQ_S64, 1, {1}, (int64_t[]){2}}};
    ck_assert(fxq_run(s, in, 2) && fxq_run(s, in, 2) && !fxq_run(s, in, 2));
    assert_error("past its limit of 4");
    ck_assert(same_bytes(&(fxq_tensor){FXQ_F32, 1, {4}, (float[]){1, 2, 1, 2}},
                         fxq_state_get(s, "past")));
}
END_TEST

START_TEST(state_takes_its_batch_from_the_axis_that_it_meets) {
    fxq_session *s =
        with_state(parse("%s", "%x = placeholder : f32[t, b, 8]\n%h = placeholder : f32[n, 8]\n"
                               "%m = sum(%x, axes=[0])\n%flat = reshape(%m, shape=[b, 8])\n"
                               "%next = add(%h, %flat)\noutput(\"next\" = %next)"),
                   "next=h", 0);
    fxq_run(s, (fxq_tensor[]){tokens(5, _i)}, 1);
    assert_ok();
    ck_assert_int_eq(fxq_state_get(s, "h")->shape[0], _i);
}
END_TEST

/* As exporters spell it: the mask has a length of its own, and the keys take part of the scale. */
START_TEST(attention_reads_a_cache_in_place_whatever_is_broadcast) {
    const int heads = _i ? 1 : 3;
    const fxq_graph *plain = parse(
        "%%q = placeholder : f32[b, 3, t, 4]\n%%new = placeholder : f32[b, %d, t, 4]\n"
        "%%attention_mask = placeholder : f32[b, total]\n"
        "%%pk = placeholder \"past_key_values.k\" : f32[b, %d, p, 4]\n"
        "%%pv = placeholder \"past_key_values.v\" : f32[b, %d, p, 4]\n"
        "%%c = get_attr : f32[1] = [0.7]\n%%nv = relu(%%new)\n"
        "%%k = concat(%%pk, %%new, axis=2)\n%%v = concat(%%pv, %%nv, axis=2)\n"
        "%%kt = transpose(%%k, perm=[0, 1, 3, 2])\n%%ks = mul(%%kt, %%c)\n%%qs = div(%%q, %%c)\n"
        "%%mask = reshape(%%attention_mask, shape=[b, 1, 1, total])\n%%s = matmul(%%qs, %%ks)\n"
        "%%masked = add(%%s, %%mask)\n%%w = softmax(%%masked, axis=3)\n%%y = matmul(%%w, %%v)\n"
        "output(%%y, \"present.k\" = %%k, \"present.v\" = %%v)",
        heads, heads, heads);
    fxq_graph *fused = keep(fxq_graph_clone(plain));
    fxq_run_passes(fused, "simplify, narrow-cache", NULL);
    fxq_session *s = with_state(fused, NULL, 0);
    fxq_session *spelled = with_state(plain, NULL, 0);
    for (int count = 3; count > 0; count--) {
        const fxq_tensor in[] = {random_tensor((fxq_tensor){FXQ_F32, 4, {2, 3, count, 4}}),
                                 random_tensor((fxq_tensor){FXQ_F32, 4, {2, heads, count, 4}})};
        ck_assert_double_gt(sqnr_db(fxq_run(spelled, in, 2), fxq_run(s, in, 2)), 55);
    }
    for (const state_value *v = s->state->values; v < s->state->values + 2; v++)
        ck_assert(v->past->results->dtype == FXQ_F16 && !v->dense[PRESENT].memory);
}
END_TEST

void add_tests(TCase *tests) {
    const int count = (int)COUNT_OF(models);
    tcase_add_loop_test(tests, state_gives_the_bits_of_feeding_outputs_back, 0, count);
    tcase_add_loop_test(tests, state_lasts_through_runs_in_lent_memory, 0, count);
    tcase_add_loop_test(tests, a_copy_goes_on_alone_and_a_cut_takes_calls_back, 0, count);
    tcase_add_loop_test(tests, state_that_is_read_can_be_set, 0, count);
    tcase_add_loop_test(tests, a_failed_call_leaves_the_state_as_it_was, 0, count);
    tcase_add_loop_test(tests, a_cache_stops_at_its_limit, 0, 2);
    tcase_add_test(tests, mistakes_are_named);
    tcase_add_test(tests, a_cache_that_grows_by_what_the_data_says_starts_empty);
    tcase_add_loop_test(tests, state_takes_its_batch_from_the_axis_that_it_meets, 1, 4);
    tcase_add_loop_test(tests, attention_reads_a_cache_in_place_whatever_is_broadcast, 0, 2);
    tcase_add_loop_test(tests, a_token_binds_only_what_grows_and_copies_nothing, 0, 2);
    tcase_add_test(tests, a_narrow_cache_takes_half_the_memory_and_is_never_copied);
    tcase_add_test(tests, fixed_state_is_swapped);
    tcase_add_loop_test(tests, state_that_passes_through_stays_where_it_is, 0, 2);
}
