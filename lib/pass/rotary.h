/* The guards and replacements of the rules that recognize rotary embeddings. */
#ifndef FXQ_PASS_ROTARY_H
#define FXQ_PASS_ROTARY_H

#include "pass/rewrite.h"

/* For x * cosine + turned * sine. */
bool rotates_whole(const fxq_match *m);
fxq_node *fuse_whole_rotation(fxq_graph *g, const fxq_match *m);
/* For a concat of first = a * cosine - b * sine and b * cosine + a * sine. */
bool rotates_by_pair(const fxq_match *m);
fxq_node *fuse_rotation_by_pair(fxq_graph *g, const fxq_match *m);
/* For a concat of a rotated slice and another slice: whether that is the channels after it. */
bool keeps_the_rest(const fxq_match *m);

#endif
