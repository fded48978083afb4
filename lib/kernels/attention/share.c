/* Sharing attention's heads and queries among threads. */
#include "kernels/attention.h"
#include "kernels/attention/task.h"

#include <string.h>

/* Handing work to another core costs about as much as this many multiply-adds. */
enum { LEAST_TASK_MACS = 1 << 17 };
/* With this many heads for each thread, an uneven share wastes less than packing them twice. */
enum { ENOUGH_HEADS = 8 };

/* Gives the floats of one thread's scratch space. Each room is aligned if the first is. */
static int64_t measure_rooms(const attention_layout *l, int64_t floats[ROOM_COUNT]) {
    int64_t size = round_up(l->size, MOST_LANES);
    int64_t value_size = round_up(l->value_size, MOST_LANES);
    int64_t packed_keys = l->queries > PANEL_VECTORS ? round_up(l->keys, KEY_BLOCK) : 0;
    floats[ROOM_QUERIES] = size * MOST_PANEL_QUERIES;
    floats[ROOM_SCORES] = floats[ROOM_MASKS] = (int64_t)KEY_BLOCK * MOST_PANEL_QUERIES;
    for (room r = ROOM_BLOCK_SUMS; r <= ROOM_WHOLE_SUMS; r++)
        floats[r] = value_size * MOST_PANEL_QUERIES;
    floats[ROOM_ONE_BLOCK] = size * KEY_BLOCK;
    floats[ROOM_KEYS] = size * packed_keys;
    floats[ROOM_VALUES] = value_size * packed_keys;
    for (room r = ROOM_KEY_SCALES; r <= ROOM_HIGHEST_MASKS; r++)
        floats[r] = l->int8 ? packed_keys : 0;
    floats[ROOM_DONE] = l->int8 ? round_up(ceil_div(l->queries, sizeof(float)), MOST_LANES) : 0;
    int64_t total = 0;
    for (room r = 0; r < ROOM_COUNT; r++)
        total += floats[r];
    return total;
}

int64_t attention_bind(attention_plan *plan, const attention_layout *layout, int threads) {
    const attention_layout *l = layout;
    int64_t heads = l->samples * l->heads;
    /* Reading the keys and values costs as much as a few queries do. */
    int64_t head_macs = size_mul(l->queries + 4, l->keys * (l->size + l->value_size));
    int64_t most_parts =
        min64(ceil_div(l->queries, MOST_PANEL_QUERIES), ceil_div(head_macs, LEAST_TASK_MACS));
    int64_t parts = 1;
    while (parts < most_parts && heads * parts % threads &&
           heads * parts < (int64_t)ENOUGH_HEADS * threads)
        parts++;
    int64_t floats[ROOM_COUNT];
    *plan =
        (attention_plan){*l, ceil_div(LEAST_TASK_MACS, head_macs), parts, measure_rooms(l, floats)};
    return size_mul(plan->thread_floats, threads * (int64_t)sizeof(float));
}

typedef struct attention_job {
    const attention_plan *plan;
    const attention_kernels *kernels;
    attention_operands operands;
    float *scratch;
    int64_t room_floats[ROOM_COUNT];
} attention_job;

static void run_task(const void *context, int64_t task, int thread) {
    const attention_job *job = context;
    const attention_plan *plan = job->plan;
    const attention_layout *l = &plan->layout;
    int64_t panels = ceil_div(l->queries, MOST_PANEL_QUERIES);
    int64_t part = task % plan->parts;
    attention_task t = {
        .first = panels * part / plan->parts * MOST_PANEL_QUERIES,
        .end = min64(panels * (part + 1) / plan->parts * MOST_PANEL_QUERIES, l->queries),
        .rooms = {job->scratch + thread * plan->thread_floats},
    };
    for (room r = 1; r < ROOM_COUNT; r++)
        t.rooms[r] = t.rooms[r - 1] + job->room_floats[r - 1];
    bool *done = l->int8 ? (bool *)t.rooms[ROOM_DONE] : NULL;
    int64_t first = task / plan->parts * plan->heads_per_task;
    for (int64_t i = first; i < min64(first + plan->heads_per_task, l->samples * l->heads); i++) {
        t.head = attention_head(job->operands, i);
        if (done) {
            memset(done + t.first, 0, (size_t)(t.end - t.first));
            job->kernels->codes(&t, done);
        }
        job->kernels->floats(&t, done);
    }
}

/* Exporters often expand a padding mask to every query. One row is much cheaper to apply. */
static bool has_equal_rows(const attention_layout *l, const float *mask) {
    size_t bytes = (size_t)((l->queries - 1) * l->mask.token) * sizeof *mask;
    for (int64_t sample = 0; sample < (l->mask.sample ? l->samples : 1); sample++) {
        for (int64_t head = 0; head < (l->mask.head ? l->heads : 1); head++) {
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
    measure_rooms(&l, job.room_floats);
    pool_run(workers, ceil_div(l.samples * l.heads, plan->heads_per_task) * plan->parts, run_task,
             &job);
}
