/* The replacements of the rules that recognize attention. Each gives NULL to decline. */
#ifndef FXQ_PASS_ATTENTION_H
#define FXQ_PASS_ATTENTION_H

#include "pass/rewrite.h"

/* For a matmul of weights and values. */
fxq_node *fuse_attention(fxq_graph *g, const fxq_match *m);
/* For an attention whose mask is an expand, which the op has no need of. */
fxq_node *narrow_mask(fxq_graph *g, const fxq_match *m);
/* For an attention whose keys and values have each head repeated, which `group` stands for. */
fxq_node *group_heads(fxq_graph *g, const fxq_match *m);

#endif
