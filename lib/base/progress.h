/* Telling the host how far a long call has come, which is also where it can cancel.
 *
 * Stages nest, and the host hears only of the outermost: steps of the inner ones repeat its report.
 * Those that give a bool give false once the context has an error. */
#ifndef FXQ_BASE_PROGRESS_H
#define FXQ_BASE_PROGRESS_H

#include "base/context.h"

/* `total` may be an estimate. Always follow with progress_end(), and only then check for errors. */
void progress_begin(fxq_context *ctx, const char *stage, int64_t total);
bool progress_end(fxq_context *ctx);

/* For the function that began the innermost stage. The first reports when a report is due. The
 * second always does, and is for steps that a user counts, such as samples. */
bool progress_reach(fxq_context *ctx, int64_t done);
bool progress_announce(fxq_context *ctx, int64_t done);

/* progress_reach() for steps so short that most must skip it. */
static inline bool progress_at_element(fxq_context *ctx, int64_t done) {
    return (done + 1) % 4096 != 0 || progress_reach(ctx, done);
}
/* For any long loop. */
bool progress_poll(fxq_context *ctx);

#endif
