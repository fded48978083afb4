/* How users read each output, as far as the graph shows it. */
#ifndef FXQ_FLOW_VERDICT_READING_H
#define FXQ_FLOW_VERDICT_READING_H

#include "ir/graph.h"

#include <fxq/verdict.h>

typedef enum decision_kind {
    DECIDES_NOTHING,
    DECIDES_BY_LARGEST, /* along the class axis */
    DECIDES_BY_SMALLEST,
    DECIDES_BY_SIGN, /* of each element */
} decision_kind;

/* A *head* is a run of layers on what was selected, such as those that give each box its mask. */
typedef struct head_ends {
    int entry, result; /* their indices among the outputs; 0 if they cannot be seen */
    int row_axes;      /* the leading axes of both, which count the things that were selected */
} head_ends;

enum { MOST_HEADS = 4 };

/* An output's *evidence* is the float value from which it was decided: the logits behind labels or
 * probabilities, or the scores before a selection. Only that tells a near tie from a clear case. */
typedef struct reading {
    fxq_reading kind;
    decision_kind decides;
    int class_axis; /* of the evidence */
    int evidence;   /* its index among the outputs; the output's own if it has no other */
    bool is_probability;
    bool may_be_scores;   /* a layer gives it, and only its values can tell what it is */
    bool is_classifier;   /* it has the shape of an image classifier's head */
    bool is_map;          /* it comes from a convolution, whose features are peaked like logits */
    bool is_embedding;    /* a transformer's wide, normalized features, perhaps pooled */
    bool is_selected;     /* its elements may change places, as boxes do after suppression */
    bool predicts_tokens; /* the evidence is a language model's logits, along its last axis */
    bool is_cache;        /* that model reads it back, so its logits show what the errors here do */
    int head_count;       /* of a selected output: those that its evidence does not show */
    head_ends heads[MOST_HEADS];
} reading;

/* For a simplified graph. Adds the evidence and the heads' ends to its outputs, and gives a reading
 * for each of the outputs that it had. */
reading *expose_evidence(arena *a, fxq_graph *g);

#endif
