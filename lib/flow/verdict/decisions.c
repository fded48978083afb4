#include "flow/verdict/decisions.h"

#include "base/arith.h"
#include "base/maths/doubles.h"
#include "base/sort.h"
#include "ops/ops.h"

#include <math.h>
#include <stdlib.h>

/* A margin is clear at this share of the height that the class's winners usually have. */
#define CLEAR_SHARE 0.2
/* A class of nothing but near ties must not make them clear, so there is a least margin too. */
#define LEAST_CLEAR_SHARE 0.05
#define LEAST_CLEAR_NATS 0.5
/* Of the clear decisions, and of those of one class. */
#define MOST_SHAKEN 0.04
#define MOST_SHAKEN_IN_CLASS 0.1

enum { LEAST_SHAKEN = 2, LEAST_IN_CLASS = 3, MANY_CLASSES = 16 };

static decision decide_by_sign(double exact, double actual) {
    double side = exact > 0 ? 1 : -1;
    return (decision){exact > 0, false, (float)fabs(exact), (float)(side * (actual - exact)),
                      (float)fabs(exact)};
}

/* Scores of minus infinity are classes that cannot win. The margin is NaN if none can. */
static decision decide_in_line(const fxq_tensor *exact, const fxq_tensor *actual, int64_t start,
                               axis_lines lines, double side) {
    double best[2] = {-INFINITY, -INFINITY};
    double lowest = INFINITY;
    double sum = 0;
    int64_t count = 0;
    int64_t winner = 0;
    for (int64_t i = 0; i < lines.length; i++) {
        double score = side * real_at(exact, start + i * lines.stride);
        if (!isfinite(score))
            continue;
        winner = score > best[0] ? i : winner;
        best[1] = score > best[0] ? best[0] : score > best[1] ? score : best[1];
        best[0] = score > best[0] ? score : best[0];
        lowest = score < lowest ? score : lowest;
        sum += score;
        count++;
    }
    double rival = -INFINITY;
    for (int64_t i = 0; i < lines.length; i++) {
        double score = side * real_at(actual, start + i * lines.stride);
        rival = i != winner && score > rival ? score : rival;
    }
    double margin = count > 1 ? best[0] - best[1] : NAN;
    double mean = sum / (double)max64(count, 1);
    return (decision){
        (int32_t)winner,
        false,
        (float)margin,
        (float)(side * real_at(actual, start + winner * lines.stride) - rival - margin),
        (float)(best[0] - mean),
        (float)(mean - lowest)};
}

int64_t line_step(int64_t count, int64_t length, int64_t most) {
    enum { MOST_SCORES = 1 << 15, LEAST_LINES = 2 };
    /* An odd step does not keep to one column of an image. */
    return count / min64(most, max64(MOST_SCORES / length, LEAST_LINES)) | 1;
}

void add_decisions(arena *a, decision_list *list, const reading *r, const position_view *positions,
                   const fxq_tensor *exact, const fxq_tensor *actual, int64_t most) {
    if (!r->decides || !same_shape(exact, actual) || !tensor_count(exact))
        return;
    axis_lines lines = r->decides == DECIDES_BY_SIGN ? (axis_lines){tensor_count(exact), 1, 1}
                                                     : lines_along(exact, r->class_axis);
    for (int64_t line = 0, step = line_step(lines.count, lines.length, most); line < lines.count;
         line += step) {
        int64_t start = line_start(lines, line);
        if (is_hidden(positions, start))
            continue;
        decision d = r->decides == DECIDES_BY_SIGN
                         ? decide_by_sign(real_at(exact, start), real_at(actual, start))
                         : decide_in_line(exact, actual, start, lines,
                                          r->decides == DECIDES_BY_SMALLEST ? -1 : 1);
        d.shift = isnan(d.shift) ? -INFINITY : d.shift;
        if (isfinite(d.margin) && !VEC_PUSH(a, list, d))
            return;
    }
}

/* The order is total, since sums follow it and qsort() may leave equal items in any order. */
static int by_class_and_height(const void *left, const void *right) {
    const decision *a = left;
    const decision *b = right;
    const double firsts[] = {a->winner, a->height, a->margin, a->shift};
    const double seconds[] = {b->winner, b->height, b->margin, b->shift};
    int order = 0;
    for (size_t i = 0; !order && i < COUNT_OF(firsts); i++)
        order = compare_reals(&firsts[i], &seconds[i]);
    return order;
}

static size_t end_of_class(const decision_list *list, size_t first) {
    size_t end = first;
    while (end < list->count && list->at[end].winner == list->at[first].winner)
        end++;
    return end;
}

void mark_clear_decisions(decision_list *list, bool in_nats) {
    if (!list->count)
        return;
    qsort(list->at, list->count, sizeof *list->at, by_class_and_height);
    double usual_height = 0;
    for (size_t first = 0, end = 0; first < list->count; first = end) {
        end = end_of_class(list, first);
        usual_height +=
            list->at[(first + end) / 2].height * (double)(end - first) / (double)list->count;
    }
    double least = fmin(LEAST_CLEAR_SHARE * usual_height, in_nats ? LEAST_CLEAR_NATS : INFINITY);
    for (size_t first = 0, end = 0; first < list->count; first = end) {
        end = end_of_class(list, first);
        double clear = fmax(least, CLEAR_SHARE * list->at[(first + end) / 2].height);
        for (size_t i = first; i < end; i++)
            list->at[i].is_clear = list->at[i].margin > clear;
    }
}

/* Embeddings and regressions spread as far below their mean as above it. */
bool look_like_logits(const decision_list *list, int64_t classes) {
    size_t peaked = 0;
    for (size_t i = 0; i < list->count; i++) {
        const decision *d = &list->at[i];
        peaked += d->height > 2 && d->height < 40 && d->height > 1.1 * d->depth;
    }
    return classes >= MANY_CLASSES && 4 * peaked > 3 * list->count;
}

decision_count count_decisions(const decision_list *list) {
    decision_count total = {0};
    int64_t classes = 0;
    for (size_t first = 0, end = 0; first < list->count; first = end) {
        end = end_of_class(list, first);
        int64_t clear = 0;
        double strain = 0;
        for (const decision *d = list->at + first; d < list->at + end; d++) {
            bool changed = d->shift != 0 && d->shift <= -d->margin;
            total.equal += !changed;
            total.changed += changed && d->is_clear;
            clear += d->is_clear;
            strain += d->is_clear ? fmin(squared(d->shift / d->margin), 10) : 0;
        }
        total.clear += clear;
        total.strain += clear ? strain / (double)clear : 0;
        classes += clear > 0;
    }
    total.strain /= (double)max64(classes, 1);
    return total;
}

/* A margin that grew by its own size could as well have shrunk, so both count. That doubles what a
 * few rare events can show. One alone may be chance. */
bool decisions_hold(const decision_list *list, double factor) {
    int64_t all_clear = 0;
    int64_t all_shaken = 0;
    for (size_t first = 0, end = 0; first < list->count; first = end) {
        end = end_of_class(list, first);
        int64_t clear = 0;
        int64_t shaken = 0;
        for (const decision *d = list->at + first; d < list->at + end; d++) {
            clear += d->is_clear;
            shaken += d->is_clear && factor * fabsf(d->shift) >= d->margin;
        }
        if (clear >= LEAST_IN_CLASS && shaken >= LEAST_SHAKEN &&
            (double)shaken > MOST_SHAKEN_IN_CLASS * (double)clear)
            return false;
        all_clear += clear;
        all_shaken += shaken;
    }
    return all_shaken < LEAST_SHAKEN || (double)all_shaken <= MOST_SHAKEN * (double)all_clear;
}
