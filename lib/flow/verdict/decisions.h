/* The decisions that an output's scores make, in float and quantized. */
#ifndef FXQ_FLOW_VERDICT_DECISIONS_H
#define FXQ_FLOW_VERDICT_DECISIONS_H

#include "flow/verdict/padding.h"
#include "flow/verdict/reading.h"

typedef struct decision {
    int32_t winner; /* the class, in float */
    bool is_clear;
    float margin;        /* of the winner over the next class, in float */
    float shift;         /* what quantizing adds to that; below -margin, the decision changes */
    float height, depth; /* of the highest score above the mean, and of the lowest below it */
} decision;

typedef VEC(decision) decision_list;

/* From one line of scores to the next that is read, so that a large output costs little time. */
int64_t line_step(int64_t count, int64_t length, int64_t most);

/* Adds at most about `most`, spread evenly. */
void add_decisions(arena *a, decision_list *list, const reading *r, const position_view *positions,
                   const fxq_tensor *exact, const fxq_tensor *actual, int64_t most);

/* Sorts them by class, and tells the clear ones from near ties. `in_nats` is for logits. */
void mark_clear_decisions(decision_list *list, bool in_nats);
/* Whether rows of this many scores stand out as a trained classifier's do. */
bool look_like_logits(const decision_list *list, int64_t classes);

typedef struct decision_count {
    int64_t equal, clear, changed;
    double strain; /* the mean over the classes of the clear margins' squared relative shifts */
} decision_count;

decision_count count_decisions(const decision_list *list);
/* Whether the clear decisions would hold, in every class, were the errors `factor` times as large.
 */
bool decisions_hold(const decision_list *list, double factor);

#endif
