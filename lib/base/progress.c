#include "base/progress.h"

#include "base/arith.h"
#include "base/os/system.h"

enum { INTERVAL_MS = 100 };

static bool is_watched(const fxq_context *ctx) {
    return ctx->options.progress && ctx->progress.depth > 0 && !failed(ctx);
}

static void report(fxq_context *ctx) {
    progress_state *p = &ctx->progress;
    p->was_reported = true;
    if (!ctx->options.progress(ctx->options.user, p->stage, p->done, p->total))
        error_set(ctx, FXQ_ERROR_CANCELLED, "cancelled while %s", p->stage);
    p->due_ms = clock_milliseconds() + INTERVAL_MS;
}

void progress_begin(fxq_context *ctx, const char *stage, int64_t total) {
    if (ctx->progress.depth++ == 0 && ctx->options.progress)
        ctx->progress =
            (progress_state){stage, 0, max64(total, 1), clock_milliseconds() + INTERVAL_MS, 1};
}

bool progress_end(fxq_context *ctx) {
    progress_state *p = &ctx->progress;
    if (is_watched(ctx) && p->depth == 1 && p->was_reported) {
        p->done = p->total;
        report(ctx);
    }
    p->depth--;
    return !failed(ctx);
}

bool progress_poll(fxq_context *ctx) {
    if (is_watched(ctx) &&
        (ctx->testing.reports_every_step || clock_milliseconds() >= ctx->progress.due_ms))
        report(ctx);
    return !failed(ctx);
}

bool progress_reach(fxq_context *ctx, int64_t done) {
    progress_state *p = &ctx->progress;
    if (p->depth == 1) {
        p->done = done;
        p->total = max64(p->total, done + 1);
    }
    return progress_poll(ctx);
}

bool progress_announce(fxq_context *ctx, int64_t done) {
    if (ctx->progress.depth == 1)
        ctx->progress.due_ms = 0;
    return progress_reach(ctx, done);
}
