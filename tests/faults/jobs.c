#include "faults/job_parts.h"

#include "base/checksum.h"

static uint64_t digest;

void note(const void *bytes, size_t count) {
    digest = checksum(bytes, count, digest);
}

void note_text(char *printed) {
    if (printed)
        note(printed, strlen(printed));
    fxq_text_free(ctx, printed);
}

void note_graph(fxq_graph *g) {
    ck_assert_msg(!g == failed(ctx), "a graph and an error, or neither: %s", ctx->message);
    note_text(fxq_graph_text(g, FXQ_DUMP_WEIGHTS));
    fxq_graph_free(g);
}

void note_file(const char *path) {
    size_t size = 0;
    const char *bytes = failed(ctx) ? "" : read_file(path, &size);
    note(bytes, size);
}

void note_tensor(const fxq_tensor *t) {
    if (t)
        note(t->data, tensor_bytes(t));
}

const fxq_tensor *first_sample(const model *m) {
    return m->samples.read(m->samples.user, 0);
}

kept_error take_error(void) {
    kept_error e = {ctx->status};
    memcpy(e.message, ctx->message, sizeof e.message);
    fxq_error_clear(ctx);
    return e;
}

fxq_graph *quantized(const recipe *r) {
    fxq_quantize_options options = {sizeof options, .settings = r->settings, .threads = 1};
    while (r->settings[options.setting_count].name)
        options.setting_count++;
    return fxq_quantize(r->model->graph, &r->model->samples, &options);
}

fxq_session *new_session(const fxq_program *program) {
    return fxq_session_new(ctx, program, &(fxq_session_options){sizeof(fxq_session_options), 1});
}

const job *job_at(int index) {
    const job *const tables[] = {file_jobs, quantize_jobs, run_jobs};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const job *j = tables[i]; j->name; j++)
            if (index-- == 0)
                return j;
    return NULL;
}

int job_count(void) {
    int count = 0;
    while (job_at(count))
        count++;
    return count;
}

uint64_t run_job(const job *j) {
    digest = 0;
    j->run(j->detail);
    return digest;
}
