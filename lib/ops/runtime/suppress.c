/* Non-maximum suppression. */
#include "ops/runtime/runtime.h"

#include "base/sort.h"

#include <math.h>

enum { BOXES, SCORES, MOST_OVERLAP, LEAST_SCORE };

typedef struct nms_attrs {
    fxq_dim most;
    int centered;
} nms_attrs;

typedef struct candidate {
    int64_t index;
    float score, low[2], high[2];
} candidate;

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

static candidate candidate_of(const float *box, bool centered, int64_t index, float score) {
    candidate result = {index, score};
    for (int axis = 0; axis < 2; axis++) {
        float a = box[axis];
        float b = box[axis + 2];
        result.low[axis] = centered ? a - b / 2 : fminf(a, b);
        result.high[axis] = centered ? a + b / 2 : fmaxf(a, b);
    }
    return result;
}

static float area(const candidate *box) {
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

static bool overlap_exceeds(const candidate *a, const candidate *b, float limit) {
    float shared = 1;
    for (int axis = 0; axis < 2; axis++) {
        float low = a->low[axis] > b->low[axis] ? a->low[axis] : b->low[axis];
        float high = a->high[axis] < b->high[axis] ? a->high[axis] : b->high[axis];
        if (high <= low)
            return false;
        shared *= high - low;
    }
    return shared / (area(a) + area(b) - shared) > limit;
}

static int best_first(const void *left, const void *right) {
    const candidate *a = left;
    const candidate *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Leaves the boxes that are kept for one class at the front of the list, and gives their number. */
static int64_t suppress(const op_call *c, int64_t batch, int64_t label, candidate *list) {
    const nms_attrs *a = c->attrs;
    int64_t length = c->in[SCORES]->shape[2];
    const float *boxes = (const float *)c->in[BOXES]->data + batch * length * 4;
    const float *scores =
        (const float *)c->in[SCORES]->data + (batch * c->in[SCORES]->shape[1] + label) * length;
    const float *least = c->in[LEAST_SCORE] ? c->in[LEAST_SCORE]->data : NULL;
    float limit = c->in[MOST_OVERLAP] ? *(const float *)c->in[MOST_OVERLAP]->data : 0;
    int64_t count = 0;
    for (int64_t i = 0; i < length; i++)
        if (least ? scores[i] > *least : !isnan(scores[i]))
            list[count++] = candidate_of(boxes + 4 * i, a->centered, i, scores[i]);
    sort_in_room(list, count, sizeof *list, best_first);
    int64_t kept = 0;
    for (int64_t i = 0; i < count && kept < a->most; i++) {
        int64_t rival = 0;
        while (rival < kept && !overlap_exceeds(&list[rival], &list[i], limit))
            rival++;
        if (rival == kept)
            list[kept++] = list[i];
    }
    return kept;
}

static void eval_nms(const op_call *c) {
    const fxq_tensor *scores = c->in[SCORES];
    int64_t *rows = memset(c->out[0].data, 0, tensor_bytes(&c->out[0]));
    int64_t total = 0;
    candidate *list =
        c->out[0].shape[0] ? work_memory(c->ctx, 2 * (size_t)scores->shape[2], sizeof *list) : NULL;
    for (int64_t batch = 0; list && batch < scores->shape[0]; batch++)
        for (int64_t label = 0; label < scores->shape[1]; label++)
            for (int64_t i = 0, kept = suppress(c, batch, label, list); i < kept; i++)
                memcpy(rows + 3 * total++, (int64_t[]){batch, label, list[i].index},
                       3 * sizeof *rows);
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
