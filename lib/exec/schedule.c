/* One list scheduler: of the calls whose arguments are ready, a priority picks the next. */
#include "exec/schedule.h"

#include "base/arith.h"
#include "base/progress.h"
#include "base/text/text.h"
#include "ir/loops.h"

enum {
    NOMINAL_SIZE = 32,
    /* Only so many of the calls that became ready last compete, which keeps the cost linear. */
    MOST_CANDIDATES = 16,
    DEFAULT_DEPTH = 3,
    MOST_DEPTH = 16,
    DEFAULT_LIMIT = 256,
    /* `best` looks ahead only in graphs of up to this many calls. */
    MOST_CALLS_SEARCHED = 4096,
};

typedef struct value_state {
    const fxq_node *owner; /* of its memory: itself, or what it is a view or an item of */
    int64_t bytes;         /* of an owner */
    int64_t unread;        /* of an owner: the uses still to come, through views too */
    int waiting;           /* for so many arguments */
    size_t place, stage, made_at, post_order;
} value_state;

typedef struct scheduler {
    value_state *values; /* by node id */
    fxq_node **calls;    /* in the graph's order */
    fxq_node **ready, **order;
    size_t count, ready_count, done;
    int64_t live, peak;
    int depth, limit, budget;
} scheduler;

/* The lower, the sooner. */
typedef struct priority {
    int64_t first, second;
} priority;

static bool is_sooner(priority a, priority b) {
    return a.first != b.first ? a.first < b.first : a.second < b.second;
}

static value_state *state(const scheduler *s, const fxq_node *n) {
    return &s->values[n->id];
}

/* Of the memory that argument `index` lies in; NULL for none, an input or a constant. */
static value_state *buffer_read(const scheduler *s, const fxq_node *n, int index) {
    const fxq_node *owner = arg(n, index) ? state(s, arg(n, index))->owner : NULL;
    return owner ? state(s, owner) : NULL;
}

/* Runs the call (`sign` 1) or takes that back (-1), as far as memory goes. Returns the live bytes
 * while it runs. */
static int64_t account(scheduler *s, const fxq_node *n, int sign) {
    int64_t during = s->live += sign * state(s, n)->bytes;
    for (int i = 0; i < n->arg_count; i++) {
        value_state *read = buffer_read(s, n, i);
        if (read && (sign > 0 ? --read->unread : read->unread++) == 0)
            s->live -= sign * read->bytes;
    }
    return during;
}

static int64_t growth(scheduler *s, const fxq_node *n) {
    int64_t before = s->live;
    account(s, n, 1);
    int64_t after = s->live;
    account(s, n, -1);
    return after - before;
}

static bool waits_for(const scheduler *s, const fxq_node *user, const fxq_node *value) {
    return user->op && value && value->op && state(s, user)->stage == state(s, value)->stage;
}

/* Takes the call out of the ready list, and adds those that it makes ready. */
static fxq_node *take(scheduler *s, size_t index) {
    fxq_node *n = s->ready[index];
    s->ready[index] = s->ready[--s->ready_count];
    EACH_USE(u, n) {
        if (waits_for(s, u->user, n) && --state(s, u->user)->waiting == 0)
            s->ready[s->ready_count++] = u->user;
    }
    return n;
}

static void put_back(scheduler *s, size_t index, fxq_node *n) {
    EACH_USE(u, n) {
        if (waits_for(s, u->user, n) && state(s, u->user)->waiting++ == 0)
            s->ready_count--;
    }
    s->ready[s->ready_count++] = s->ready[index];
    s->ready[index] = n;
}

static size_t first_candidate(const scheduler *s) {
    return s->ready_count > MOST_CANDIDATES ? s->ready_count - MOST_CANDIDATES : 0;
}

static priority by_post_order(scheduler *s, size_t index) {
    return (priority){(int64_t)state(s, s->ready[index])->post_order};
}

/* Readers stay next to what they read. */
static priority by_clustering(scheduler *s, size_t index) {
    const fxq_node *n = s->ready[index];
    int64_t newest = 0;
    for (int i = 0; i < n->arg_count; i++)
        if (buffer_read(s, n, i))
            newest = max64(newest, (int64_t)state(s, arg(n, i))->made_at);
    return (priority){-newest, growth(s, n)};
}

/* The call with the fewest reads to go before a buffer is free. */
static priority by_shortest_path(scheduler *s, size_t index) {
    const fxq_node *n = s->ready[index];
    int64_t nearest = INT64_MAX;
    for (int i = 0; i < n->arg_count; i++)
        if (buffer_read(s, n, i))
            nearest = min64(nearest, buffer_read(s, n, i)->unread);
    return (priority){nearest, growth(s, n)};
}

/* The lowest peak, and then the fewest live bytes, that `depth` calls from this one on can reach.
 */
static priority explore(scheduler *s, size_t index, int depth, int64_t peak) {
    fxq_node *n = take(s, index);
    peak = max64(peak, account(s, n, 1));
    priority best = {peak, s->live};
    for (size_t i = s->ready_count; depth > 1 && i > first_candidate(s) && s->budget > 0; i--) {
        s->budget--;
        priority reached = explore(s, i - 1, depth - 1, peak);
        best = i == s->ready_count || is_sooner(reached, best) ? reached : best;
    }
    account(s, n, -1);
    put_back(s, index, n);
    return best;
}

static priority by_look_ahead(scheduler *s, size_t index) {
    s->budget = s->limit / (int)(s->ready_count - first_candidate(s));
    return explore(s, index, s->depth, s->peak);
}

typedef struct strategy {
    const char *name;
    priority (*rank)(scheduler *s, size_t index);
} strategy;

static const strategy strategies[] = {
    {"best", NULL},
    {"post-order", by_post_order},
    {"clustering", by_clustering},
    {"shortest-path", by_shortest_path},
    {"look-ahead", by_look_ahead},
};

static size_t pick(scheduler *s, const strategy *how) {
    size_t best = first_candidate(s);
    priority soonest = {INT64_MAX, INT64_MAX};
    for (size_t i = best; s->ready_count > 1 && i < s->ready_count; i++) {
        priority own = how->rank(s, i);
        bool earlier = !is_sooner(soonest, own) &&
                       state(s, s->ready[i])->place < state(s, s->ready[best])->place;
        if (is_sooner(own, soonest) || earlier) {
            soonest = own;
            best = i;
        }
    }
    return best;
}

static void append(scheduler *s, fxq_node *n) {
    s->peak = max64(s->peak, account(s, n, 1));
    s->order[s->done++] = n;
    state(s, n)->made_at = s->done;
}

/* Fills `order` and `peak`, and leaves the rest as it was. Without a strategy, it keeps the graph's
 * order. */
static void try_strategy(scheduler *s, const strategy *how) {
    s->peak = 0;
    for (s->done = 0; s->done < s->count && !how;)
        append(s, s->calls[s->done]);
    while (s->done < s->count) {
        size_t end = s->done;
        while (end < s->count &&
               state(s, s->calls[end])->stage == state(s, s->calls[s->done])->stage)
            end++;
        for (size_t i = end; i > s->done; i--) {
            fxq_node *n = s->calls[i - 1];
            for (int k = 0; k < n->arg_count; k++)
                state(s, n)->waiting += waits_for(s, n, arg(n, k));
            if (state(s, n)->waiting == 0)
                s->ready[s->ready_count++] = n;
        }
        while (s->ready_count > 0)
            append(s, take(s, progress_poll(s->ready[0]->graph->ctx) ? pick(s, how) : 0));
    }
    for (size_t i = s->count; i > 0; i--)
        account(s, s->order[i - 1], -1);
}

/* Each is at most 2^40, so that the sum over any graph fits. */
static int64_t nominal_bytes(const fxq_node *n) {
    int64_t total = 0;
    for (const fxq_tensor *t = n->results; t < n->results + node_result_count(n); t++) {
        int64_t bytes = (int64_t)dtypes[t->dtype].size;
        for (int axis = 0; axis < t->rank; axis++)
            bytes =
                size_mul(bytes, dim_is_constant(t->shape[axis]) ? t->shape[axis] : NOMINAL_SIZE);
        total += bytes;
    }
    return min64(total, (int64_t)1 << 40);
}

/* Lists the calls. A barrier is a stage of its own, so nothing moves across it. So is
 * a check, whose message says more than that of a later call which relies on it.
 * Returns what no order can beat: the most that one call needs of its first argument and result. */
static int64_t describe(scheduler *s, const fxq_graph *g) {
    size_t stage = 0;
    int64_t least_peak = 0;
    EACH_NODE(n, g) {
        for (int i = 0; i < n->arg_count; i++)
            if (buffer_read(s, n, i))
                buffer_read(s, n, i)->unread++;
        if (!n->op)
            continue;
        value_state *own = state(s, n);
        bool shares = n->op == &op_getitem || has_trait(n, OP_VIEW);
        own->owner = shares ? state(s, arg(n, 0))->owner : n;
        own->bytes = shares ? 0 : nominal_bytes(n);
        bool stands_alone = is_barrier(n) || has_trait(n, OP_CHECKS);
        own->stage = stage += stands_alone;
        stage += stands_alone;
        own->place = s->count;
        s->calls[s->count++] = n;
        const value_state *first = n->arg_count ? buffer_read(s, n, 0) : NULL;
        least_peak = max64(least_peak, own->bytes + (first ? first->bytes : 0));
    }
    return least_peak;
}

/* Depth first from the outputs. `ready` is the stack, and `waiting` counts the arguments seen. */
static void number_in_post_order(scheduler *s, const fxq_graph *g) {
    size_t number = 0;
    s->ready[0] = g->output;
    for (size_t depth = 1; depth > 0;) {
        const fxq_node *n = s->ready[depth - 1];
        value_state *own = state(s, n);
        if (own->waiting == n->arg_count) {
            own->waiting = 0;
            own->post_order = ++number;
            depth--;
            continue;
        }
        fxq_node *next = arg(n, own->waiting++);
        if (next && next->op && !state(s, next)->post_order)
            s->ready[depth++] = next;
    }
}

/* Inputs and constants go first. */
static void relink(fxq_graph *g, fxq_node *const *order, size_t count) {
    fxq_node head = {0};
    fxq_node *last = &head;
    for (fxq_node *n = g->first; n != g->output; n = n->next)
        last = n->op ? last : (last->next = n);
    for (size_t i = 0; i < count; i++)
        last = last->next = order[i];
    last->next = g->output;
    g->first = head.next;
    g->first->previous = NULL;
    for (fxq_node *n = g->first; n != g->output; n = n->next) {
        n->next->previous = n;
        n->order = (n->previous ? n->previous->order : 0) + ((uint64_t)1 << 20);
    }
    g->edits++;
}

static int64_t choose_order(scheduler *s, fxq_graph *g, const strategy *wanted) {
    int64_t least_peak = describe(s, g);
    try_strategy(s, NULL);
    int64_t peak = s->peak;
    if (!wanted->rank && peak <= least_peak)
        return peak;
    number_in_post_order(s, g);
    for (const strategy *how = strategies + 1; how < strategies + COUNT_OF(strategies); how++) {
        bool affordable = how->rank != by_look_ahead || s->count <= MOST_CALLS_SEARCHED;
        if (wanted->rank ? how != wanted : !affordable)
            continue;
        try_strategy(s, how);
        if (wanted->rank || s->peak < peak) {
            peak = s->peak;
            relink(g, s->order, s->count);
        }
    }
    return peak;
}

int64_t schedule_graph(fxq_graph *g, const fxq_compile_options *options) {
    const strategy *wanted = FIND_NAMED(g->ctx, "scheduler", options->scheduler, strategies);
    scheduler s = {
        .depth = options->look_ahead_depth ? options->look_ahead_depth : DEFAULT_DEPTH,
        .limit = options->look_ahead_limit ? options->look_ahead_limit : DEFAULT_LIMIT,
    };
    if (s.depth < 1 || s.depth > MOST_DEPTH || s.limit < 1)
        error_set(g->ctx, FXQ_ERROR_INVALID,
                  "`look_ahead_depth` must be from 1 to %d, and `look_ahead_limit` at least 1",
                  MOST_DEPTH);
    arena scratch = {.ctx = g->ctx};
    s.values = ARENA_NEW(&scratch, value_state, g->id_count);
    s.calls = ARENA_NEW(&scratch, fxq_node *, g->id_count);
    s.ready = ARENA_NEW(&scratch, fxq_node *, g->id_count);
    s.order = ARENA_NEW(&scratch, fxq_node *, g->id_count);
    int64_t peak = failed(g->ctx) ? -1 : choose_order(&s, g, wanted);
    arena_free(&scratch);
    return peak;
}
