/* Non-maximum suppression. */
#include "ops/runtime/runtime.h"

#include "base/arith.h"

#include <math.h>

enum { BOXES, SCORES, MOST_OVERLAP, LEAST_SCORE };

typedef struct nms_attrs {
    fxq_dim most;
    int centered;
} nms_attrs;

typedef struct candidate {
    int64_t index;
    float score;
} candidate;

enum { GROUP = 16 };

/* The sides of a few boxes, laid out so that the compiler compares them with vectors. */
typedef struct box_group {
    float low[2][GROUP], high[2][GROUP], area[GROUP];
} box_group;

typedef struct box {
    float low[2], high[2], area;
} box;

static bool infer_nms(const op_call *c) {
    const fxq_tensor *boxes = c->in[BOXES];
    const fxq_tensor *scores = c->in[SCORES];
    if (boxes->rank != 3 || scores->rank != 3 || !dims_may_equal(c->dims, boxes->shape[2], 4) ||
        !dims_may_equal(c->dims, boxes->shape[0], scores->shape[0]) ||
        !dims_may_equal(c->dims, boxes->shape[1], scores->shape[2]))
        return REFUSE(c,
                      "expected boxes of [batch, count, 4] and scores of [batch, classes, count]");
    for (int i = MOST_OVERLAP; i <= LEAST_SCORE; i++)
        if (c->in[i] && is_concrete(c->in[i]) && tensor_count(c->in[i]) != 1)
            return REFUSE(c, "`%s` must have one element", c->op->params[i].name);
    fxq_dim most = ((const nms_attrs *)c->attrs)->most;
    fxq_dim each = dim_apply(c->dims, FXQ_DIM_MIN, most, scores->shape[2]);
    c->out[0] = (fxq_tensor){
        FXQ_S64,
        2,
        {dim_mul(c->dims, dim_mul(c->dims, scores->shape[0], scores->shape[1]), each), 3}};
    c->out[1] = (fxq_tensor){FXQ_S64};
    return true;
}

static box box_of(const float *numbers, bool centered) {
    box result;
    for (int axis = 0; axis < 2; axis++) {
        float a = numbers[axis];
        float b = numbers[axis + 2];
        result.low[axis] = centered ? a - b / 2 : a < b || isnan(b) ? a : b;
        result.high[axis] = centered ? a + b / 2 : a > b || isnan(b) ? a : b;
    }
    result.area = (result.high[0] - result.low[0]) * (result.high[1] - result.low[1]);
    return result;
}

/* Whether the box overlaps one of the group's first `count` by more than the limit. */
static bool overlaps_any(const box_group *g, int count, box b, float limit) {
    int found = 0;
    for (int i = 0; i < GROUP; i++) {
        float sides[2];
        for (int axis = 0; axis < 2; axis++) {
            float low = g->low[axis][i] > b.low[axis] ? g->low[axis][i] : b.low[axis];
            float high = g->high[axis][i] < b.high[axis] ? g->high[axis][i] : b.high[axis];
            sides[axis] = high - low;
        }
        float shared = sides[0] * sides[1];
        found |= (i < count) & (sides[0] > 0) & (sides[1] > 0) &
                 (shared / (g->area[i] + b.area - shared) > limit);
    }
    return found;
}

static void keep_box(box_group *kept, int64_t place, box b) {
    box_group *g = &kept[place / GROUP];
    if (place % GROUP == 0)
        *g = (box_group){0};
    for (int axis = 0; axis < 2; axis++) {
        g->low[axis][place % GROUP] = b.low[axis];
        g->high[axis][place % GROUP] = b.high[axis];
    }
    g->area[place % GROUP] = b.area;
}

static bool is_better(candidate a, candidate b) {
    return (a.score > b.score) | ((a.score == b.score) & (a.index < b.index));
}

/* Puts the candidate at that place of a heap, or below it. The best is at the top. */
static void sift_down(candidate *heap, int64_t count, int64_t place, candidate moved) {
    for (int64_t child = 2 * place + 1; child < count; child = 2 * place + 1) {
        child += child + 1 < count && is_better(heap[child + 1], heap[child]);
        if (!is_better(heap[child], moved))
            break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = moved;
}

/* Writes a row for each box that is kept for one class, and gives their number. Few of the
 * candidates are usually looked at, so they are taken from a heap and not sorted. */
static int64_t suppress(const op_call *c, int64_t batch, int64_t label, candidate *heap,
                        int64_t *rows) {
    const nms_attrs *a = c->attrs;
    int64_t length = c->in[SCORES]->shape[2];
    const float *boxes = (const float *)c->in[BOXES]->data + batch * length * 4;
    const float *scores =
        (const float *)c->in[SCORES]->data + (batch * c->in[SCORES]->shape[1] + label) * length;
    const float *least = c->in[LEAST_SCORE] ? c->in[LEAST_SCORE]->data : NULL;
    float limit = c->in[MOST_OVERLAP] ? *(const float *)c->in[MOST_OVERLAP]->data : 0;
    int64_t count = 0;
    for (int64_t i = 0; i < length; i++) {
        heap[count] = (candidate){i, scores[i]};
        count += least ? scores[i] > *least : !isnan(scores[i]);
    }
    for (int64_t i = count / 2 - 1; i >= 0; i--)
        sift_down(heap, count, i, heap[i]);
    box_group *groups = (box_group *)(heap + length);
    int64_t kept = 0;
    while (count > 0 && kept < a->most) {
        const int64_t index = heap->index;
        count--;
        sift_down(heap, count, 0, heap[count]);
        const box b = box_of(boxes + 4 * index, a->centered);
        int64_t rival = 0;
        while (rival < kept &&
               !overlaps_any(&groups[rival / GROUP], (int)min64(kept - rival, GROUP), b, limit))
            rival += GROUP;
        if (rival < kept)
            continue;
        memcpy(rows + 3 * kept, (int64_t[]){batch, label, index}, 3 * sizeof *rows);
        keep_box(groups, kept++, b);
    }
    return kept;
}

static void eval_nms(const op_call *c) {
    const fxq_tensor *scores = c->in[SCORES];
    int64_t *rows = memset(c->out[0].data, 0, tensor_bytes(&c->out[0]));
    int64_t total = 0;
    candidate *heap = c->out[0].shape[0] ? work_memory(c->ctx, ceil_div(scores->shape[2], GROUP),
                                                       GROUP * sizeof *heap + sizeof(box_group))
                                         : NULL;
    for (int64_t batch = 0; heap && batch < scores->shape[0]; batch++)
        for (int64_t label = 0; label < scores->shape[1]; label++)
            total += suppress(c, batch, label, heap, rows + 3 * total);
    *(int64_t *)c->out[1].data = total;
}

static int64_t nms_steps(const op_call *c) {
    return c->in[SCORES]->shape[2];
}

const fxq_op op_nms = {
    .name = "nms",
    PARAMS({"boxes", T_F32}, {"scores", T_F32}, {"most_overlap", T_F32, .optional = true},
           {"least_score", T_F32, .optional = true}),
    ATTRS(nms_attrs, FIELD(DIM, nms_attrs, most, 0), FLAG_FIELD(nms_attrs, centered)),
    .tuple_size = 2,
    .infer = infer_nms,
    .eval = eval_nms,
    .steps_per_element = nms_steps,
};
