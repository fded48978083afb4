/* A decoder's cache: keys and values that are an input with new tokens appended. */
#ifndef FXQ_PASS_CACHE_H
#define FXQ_PASS_CACHE_H

#include "pass/pass.h"

/* Has attention read each cache as float16, while the graph's inputs and outputs keep their types:
 *
 *   held = concat(cast(past, f16), cast(clamp(new), f16))
 *   attention(query, held, ...)
 *   present = cast(held, f32)
 *
 * The casts of `past` and `present` cancel from one call to the next, so a session keeps such a
 * state in float16, and skips both. With `only_halves`, it leaves alone the inputs that are f32. */
void narrow_caches(fxq_graph *g, bool only_halves);
bool has_narrow_cache(const fxq_graph *g);

extern const pass pass_narrow_cache;

#endif
