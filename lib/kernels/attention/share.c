/* Sharing attention's heads, rows and keys among threads. */
#include "kernels/attention.h"
#include "kernels/attention/task.h"
#include "kernels/ranges.h"

#include <string.h>

/* Handing work to another core costs about as much as this many multiply-adds. */
enum { LEAST_TASK_MACS = 1 << 17 };
/* With this many heads for each thread, an uneven share wastes less than splitting them. */
enum { ENOUGH_HEADS = 8 };
/* Up to this many rows do not repay packing a whole head. */
enum { MOST_FEW_ROWS = MOST_PANEL_QUERIES * 3 / 4 };

static int64_t head_partial_floats(const attention_layout *l, int64_t keys) {
    return size_mul(ceil_div(keys, KEY_BLOCK),
                    min64(row_count(l), MOST_PANEL_QUERIES) * partial_floats(l));
}

/* Gives the floats of one thread's rooms before ROOM_PARTIALS. Each is aligned if the first is. */
static int64_t measure_rooms(const attention_plan *plan, int64_t floats[ROOM_PARTIALS]) {
    const attention_layout *l = &plan->layout;
    int64_t size = round_up(l->size, MOST_LANES);
    int64_t value_size = round_up(l->value_size, MOST_LANES);
    int64_t packed_keys = plan->has_few_rows ? 0 : round_up(l->keys, KEY_BLOCK);
    floats[ROOM_QUERIES] = size * MOST_PANEL_QUERIES;
    floats[ROOM_SCORES] = floats[ROOM_MASKS] = (int64_t)KEY_BLOCK * MOST_PANEL_QUERIES;
    for (room r = ROOM_BLOCK_SUMS; r <= ROOM_WHOLE_SUMS; r++)
        floats[r] = value_size * MOST_PANEL_QUERIES;
    floats[ROOM_ONE_BLOCK] = size * KEY_BLOCK;
    floats[ROOM_DENSE_BLOCK] = max64(size, MOST_STRETCH) * KEY_BLOCK;
    floats[ROOM_KEYS] = size * packed_keys;
    floats[ROOM_VALUES] = value_size * packed_keys;
    floats[ROOM_WIDE_KEYS] = l->has_halves ? floats[ROOM_KEYS] : 0;
    floats[ROOM_WIDE_VALUES] = l->has_halves ? floats[ROOM_VALUES] : 0;
    for (room r = ROOM_KEY_SCALES; r <= ROOM_VALUE_INVERSES; r++)
        floats[r] = l->int8 ? packed_keys : 0;
    floats[ROOM_DONE] = l->int8 ? round_up(ceil_div(row_count(l), sizeof(float)), MOST_LANES) : 0;
    int64_t total = 0;
    for (room r = 0; r < ROOM_PARTIALS; r++)
        total += floats[r];
    return total;
}

/* The keys that any query sees, from the start of a block. */
static key_range keys_in_use(const attention_layout *l) {
    return (key_range){band_of(l, 0).first / KEY_BLOCK * KEY_BLOCK, l->keys};
}

static int64_t masks_by_sample(const attention_layout *l) {
    return l->mask.sample ? l->samples : 1;
}

/* The shared scratch space has the partial results of each head whose keys may be split, or else a
 * shown_keys for each row of the mask. */
int64_t attention_bind(attention_plan *plan, const attention_layout *layout, int64_t key_room,
                       int threads) {
    const attention_layout *l = layout;
    int64_t heads = l->samples * l->heads;
    int64_t rows = row_count(l);
    int64_t keys = l->keys - keys_in_use(l).first;
    bool is_few = !l->int8 && rows <= (l->keys >= KEY_BLOCK ? MOST_FEW_ROWS : PANEL_VECTORS);
    bool may_split = threads > 1 && heads < (int64_t)ENOUGH_HEADS * threads;
    /* Reading the keys and values costs as much as a few rows do. */
    int64_t head_macs = size_mul(rows + 4, keys * (l->size + l->value_size));
    int64_t most_parts =
        min64(is_few ? ceil_div(keys, KEY_BLOCK) : ceil_div(rows, MOST_PANEL_QUERIES),
              ceil_div(head_macs, LEAST_TASK_MACS));
    int64_t parts = 1;
    while (may_split && parts < most_parts && heads * parts % threads &&
           heads * parts < (int64_t)ENOUGH_HEADS * threads)
        parts++;
    *plan =
        (attention_plan){*l, parts > 1 ? 1 : ceil_div(LEAST_TASK_MACS, head_macs), parts, is_few};
    int64_t partials = head_partial_floats(l, is_few ? key_room : l->keys);
    int64_t floats[ROOM_PARTIALS];
    int64_t shown = masks_by_sample(l) * l->queries * (int64_t)(sizeof(shown_keys) / sizeof(float));
    plan->shared_floats = is_few ? size_mul(may_split * heads, partials)
                                 : round_up(l->mask_key_step * shown, MOST_LANES);
    plan->thread_floats = measure_rooms(plan, floats) + (is_few && may_split ? 0 : partials);
    return size_mul(plan->shared_floats + size_mul(plan->thread_floats, threads), sizeof(float));
}

typedef struct attention_job {
    const attention_plan *plan;
    const attention_kernels *kernels;
    attention_operands operands;
    float *scratch;
    shown_keys *shown; /* by sample of the mask, and query; may be NULL */
    bool only_finishes;
    int64_t room_floats[ROOM_PARTIALS];
} attention_job;

static void attend_by_panels(const attention_job *job, attention_task *t) {
    const attention_layout *l = t->head.layout;
    attention_layout wide = *l;
    if (l->has_halves) {
        wide.has_halves = false;
        wide.key.token = round_up(l->size, MOST_LANES);
        wide.value.token = round_up(l->value_size, MOST_LANES);
        job->kernels->widen(t->head.key, true, l->key.token, l->keys, l->size,
                            t->rooms[ROOM_WIDE_KEYS], wide.key.token);
        job->kernels->widen(t->head.value, true, l->value.token, l->keys, l->value_size,
                            t->rooms[ROOM_WIDE_VALUES], wide.value.token);
        t->head.key = t->rooms[ROOM_WIDE_KEYS];
        t->head.value = t->rooms[ROOM_WIDE_VALUES];
    }
    t->head.layout = &wide;
    bool *done = l->int8 ? memset(t->rooms[ROOM_DONE], 0, (size_t)row_count(l)) : NULL;
    if (done)
        job->kernels->codes(t, done);
    job->kernels->floats(t, done);
    t->head.layout = l;
}

static void attend_few(const attention_job *job, const attention_task *t, int64_t part) {
    const attention_layout *l = t->head.layout;
    attention_row rows[MOST_FEW_ROWS];
    few_rows few = {t, rows, (int)row_count(l)};
    for (int i = 0; i < few.count; i++)
        rows[i] = row_of_head(&t->head, i / l->group, i % l->group);
    key_range all = keys_in_use(l);
    int64_t blocks = ceil_div(all.end - all.first, KEY_BLOCK);
    int64_t parts = job->plan->parts;
    if (!job->only_finishes)
        job->kernels->sum_few(&few,
                              (key_range){all.first + blocks * part / parts * KEY_BLOCK,
                                          all.first + blocks * (part + 1) / parts * KEY_BLOCK});
    if (job->only_finishes || parts == 1)
        job->kernels->finish_few(&few);
}

/* Parts take turns at the panels, so that a causal head's long rows are shared evenly. */
static void run_task(const void *context, int64_t task, int thread) {
    const attention_job *job = context;
    const attention_plan *plan = job->plan;
    const attention_layout *l = &plan->layout;
    int64_t parts = job->only_finishes ? 1 : plan->parts;
    attention_task t = {
        .first = task % parts * MOST_PANEL_QUERIES,
        .skip = (parts - 1) * MOST_PANEL_QUERIES,
        .rooms = {job->scratch + plan->shared_floats + thread * plan->thread_floats},
    };
    for (room r = 1; r < ROOM_COUNT; r++)
        t.rooms[r] = t.rooms[r - 1] + job->room_floats[r - 1];
    int64_t first = task / parts * plan->heads_per_task;
    for (int64_t i = first; i < min64(first + plan->heads_per_task, l->samples * l->heads); i++) {
        t.head = attention_head(job->operands, i);
        t.shown = job->shown ? job->shown + i / l->heads % masks_by_sample(l) * l->queries : NULL;
        if (plan->has_few_rows && plan->shared_floats)
            t.rooms[ROOM_PARTIALS] = job->scratch + i * head_partial_floats(l, l->keys);
        if (plan->has_few_rows)
            attend_few(job, &t, task % parts);
        else
            attend_by_panels(job, &t);
    }
}

static void find_shown_range(const void *context, int64_t first, int64_t end) {
    const attention_job *job = context;
    const attention_layout *l = job->operands.layout;
    for (int64_t i = first; i < end; i++) {
        int64_t query = i % l->queries;
        const float *mask =
            job->operands.mask + i / l->queries * l->mask.sample + query * l->mask.token;
        job->shown[i] = job->kernels->find_shown(mask, band_of(l, query));
    }
}

/* Exporters often expand a padding mask to every query. One row is much cheaper to apply. */
static bool has_equal_rows(const attention_layout *l, const float *mask) {
    size_t bytes = (size_t)((l->queries - 1) * l->mask.token) * sizeof *mask;
    for (int64_t sample = 0; sample < masks_by_sample(l); sample++) {
        for (int64_t head = 0; head < (l->mask.head ? l->heads * l->group : 1); head++) {
            const float *rows = mask + head_offset(l->mask, sample, head);
            if (memcmp(rows, rows + l->mask.token, bytes) != 0)
                return false;
        }
    }
    return true;
}

void attention_run(const attention_plan *plan, const kernel_set *isa, attention_operands operands,
                   void *scratch, pool *workers) {
    attention_layout l = plan->layout;
    if (l.mask.token && has_equal_rows(&l, operands.mask))
        l.mask.token = 0;
    operands.layout = &l;
    attention_job job = {plan, isa->attention, operands, scratch};
    measure_rooms(plan, job.room_floats);
    /* A mask that differs by query is read once here, and then only where it adds something. */
    if (!plan->has_few_rows && l.mask_key_step && l.mask.token && !l.mask.head) {
        job.shown = scratch;
        run_ranges(workers, masks_by_sample(&l) * l.queries, l.keys, find_shown_range, &job);
    }
    int64_t tasks = ceil_div(l.samples * l.heads, plan->heads_per_task);
    pool_run(workers, tasks * plan->parts, run_task, &job);
    job.only_finishes = plan->has_few_rows && plan->parts > 1;
    if (job.only_finishes)
        pool_run(workers, tasks, run_task, &job);
}
