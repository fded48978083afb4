/* A plan as two tables: the steps and the buffers. */
#include "base/os/file.h"
#include "base/os/float_mode.h"
#include "dump/plan.h"

#include <string.h>

void add_node_label(text *t, const fxq_node *n) {
    text_add_escaped(t, *fxq_node_origin(n) ? fxq_node_origin(n) : fxq_node_name(n));
}

void add_plan_totals(text *t, const fxq_plan *plan) {
    text_format(t, "arena %lld bytes; peak of live bytes %lld", (long long)plan->arena_bytes,
                (long long)plan->peak_bytes);
    for (int i = 0; i < plan->step_count; i++) {
        if (plan->steps[i]->live_bytes == plan->peak_bytes) {
            text_format(t, ", at step %d", i);
            return;
        }
    }
}

/* As in "f32[1, 8] in 3", where 3 is the buffer. */
static void add_result(text *t, const fxq_plan *plan, const fxq_plan_value *v) {
    text_format(t, "%s[", fxq_dtype_name(v->type.dtype));
    for (int axis = 0; axis < v->type.rank; axis++)
        text_format(t, "%s%lld", axis ? ", " : "", (long long)v->type.shape[axis]);
    if (v->buffer == FXQ_NO_BUFFER) {
        text_add(t, "] outside");
        return;
    }
    text_format(t, "] in %d", v->buffer);
    if (v->offset != plan->buffers[v->buffer]->offset)
        text_format(t, "+%lld", (long long)(v->offset - plan->buffers[v->buffer]->offset));
}

static void add_step(text *t, const fxq_plan *plan, int index) {
    const fxq_plan_step *s = plan->steps[index];
    text cell = {.ctx = t->ctx};
    text_format(&cell, "%*s", 2 * s->loop_depth, "");
    if (s->region >= 0)
        text_format(&cell, "region %d", s->region);
    else
        text_add(&cell, fxq_node_target(s->node));
    text_format(t, "%6d  %-16s ", index, text_string(&cell));
    text_clear(&cell);
    text_add_escaped(&cell, s->kernel);
    text_add(&cell, s->runs_once ? ", once" : "");
    text_format(t, "%-20s %10lld  ", text_string(&cell), (long long)s->live_bytes);
    text_clear(&cell);
    for (int i = 0; i < s->result_count; i++) {
        text_add(&cell, i ? "; " : "");
        add_result(&cell, plan, s->results[i]);
    }
    text_format(t, "%-32s ", text_string(&cell));
    add_node_label(t, s->node);
    text_add(t, "\n");
    text_free(&cell);
}

char *fxq_plan_text(fxq_context *ctx, const fxq_plan *plan) {
    if (failed(ctx) || !check_given(ctx, plan, "a plan"))
        return NULL;
    text out = {.ctx = ctx};
    text_format(&out, "%6s  %-16s %-20s %10s  %-32s %s\n", "step", "op", "kernel", "live bytes",
                "result, in buffer", "node");
    for (int i = 0; i < plan->step_count; i++)
        add_step(&out, plan, i);
    text_format(&out, "\n%6s %11s %11s %6s %6s  %s\n", "buffer", "offset", "bytes", "first", "last",
                "first written by");
    for (int i = 0; i < plan->buffer_count; i++) {
        const fxq_plan_buffer *b = plan->buffers[i];
        text_format(&out, "%6d %11lld %11lld %6d %6d  ", i, (long long)b->offset,
                    (long long)b->bytes, b->first_step, b->last_step);
        add_node_label(&out, b->node);
        text_add(&out, b->is_scratch ? " (scratch)\n" : "\n");
    }
    text_add(&out, "\n");
    add_plan_totals(&out, plan);
    text_add(&out, "\n");
    return text_finish(&out);
}

fxq_status fxq_save_plan(fxq_context *ctx, const fxq_plan *plan, const char *path) {
    IN_DEFAULT_FLOAT_MODE;
    if (failed(ctx) || !check_given(ctx, plan, "a plan") || !check_given(ctx, path, "a path"))
        return status_of(ctx);
    if (has_extension(path, ".svg")) {
        save_plan_chart(ctx, plan, path);
    } else if (has_extension(path, ".txt")) {
        char *tables = fxq_plan_text(ctx, plan);
        if (tables)
            file_save(ctx, path, tables, strlen(tables));
        fxq_text_free(ctx, tables);
    } else {
        error_set(ctx, FXQ_ERROR_INVALID, "%s: the name must end in .svg or .txt", path);
    }
    return status_of(ctx);
}
