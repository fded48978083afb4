/* Moving as few multiply-adds as possible out of static int8 or 4 bits, until a goal is met. */
#ifndef FXQ_FLOW_REPAIR_SEARCH_H
#define FXQ_FLOW_REPAIR_SEARCH_H

#include "flow/repair/trial.h"

/* The share of the layers' work that may be in float unasked, with what hazards put there. */
#define MOST_IN_FLOAT 0.5

/* Both functions judge the policy as it stands, and give at most 1 if it meets the goal. */
typedef struct goal {
    void *user;
    double (*estimate)(void *user); /* quick, and roughly the sum of the layers' parts */
    double (*measure)(void *user);
} goal;

typedef struct search search;

typedef enum search_kind {
    SEARCH_BY_REQUEST, /* it may move any layer */
    SEARCH_TO_REPAIR,  /* only those that no setting names */
    /* Only those of them that have 4 bits. Their last resort is then 8 bits in place of float, and
     * their work is their size. */
    SEARCH_TO_WIDEN,
} search_kind;

/* NULL if there is nothing to move. It lives in the arena. */
search *search_open(arena *a, trial *t, search_kind kind);
/* That of all the layers together. */
double search_work(const search *s);
/* Whether some layer has static ranges and no dynamic form. */
bool search_has_fixed_ranges(const search *s);
/* Measures the harm of each layer. */
void search_measure(search *s, const goal *g);
/* Ranks the moves, and keeps the best that together put at most that share of the layers' work in
 * float. A share of 1 sets no limit. Gives the share that they take. */
double search_rank(search *s, double most_in_float);
/* Makes every move, or none. */
void search_make_all(search *s, bool all);
/* Leaves the policy with the cheapest moves that it finds to meet the goal, which all of them
 * together must do. `before` is the measure without any. */
void search_least(search *s, const goal *g, double before);
/* Tells the caller's callback and the policy's notes of the moves. False if no layer is left. */
bool search_report(search *s, const char *reason);

/* Moves the nodes to float without a search, and tells the caller's callback. */
void move_to_float(trial *t, const fxq_node *const *nodes, size_t count);

#endif
