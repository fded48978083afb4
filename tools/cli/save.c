/* Writing a graph in the format that the file's extension names. */
#include "cli.h"

static fxq_status save_native(const fxq_graph *graph, const char *path, unsigned flags) {
    (void)flags;
    return fxq_save(graph, path);
}

typedef struct format {
    const char *extension;
    fxq_status (*save)(const fxq_graph *graph, const char *path, unsigned flags);
    bool runs; /* fxq can read it back */
} format;

static const format formats[] = {
    {".fxq", save_native, true}, {".fxir", fxq_save_text, true}, {".xml", fxq_save_xml},
    {".dot", fxq_save_drawing},  {".svg", fxq_save_drawing},     {".png", fxq_save_drawing},
    {".pdf", fxq_save_drawing},
};

static const format *format_of(const char *path) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (ends_with(path, formats[i].extension))
            return &formats[i];
    return NULL;
}

const char *check_graph_path(const char *path, bool must_run) {
    const format *f = path ? format_of(path) : NULL;
    if (!path || (f && (f->runs || !must_run)))
        return NULL;
    return must_run ? "the output's name must end in .fxq or .fxir"
                    : "the output's name must end in .fxq, .fxir, .xml, .dot, .svg, .png or .pdf";
}

void save_graph(job *j, const fxq_graph *graph, const char *path, bool with_weights) {
    unsigned flags =
        (with_weights ? FXQ_DUMP_WEIGHTS : 0) | (j->given[OPT_COMPACT] ? FXQ_DUMP_COMPACT : 0);
    if (path) {
        format_of(path)->save(graph, path, flags);
        return;
    }
    char *text = fxq_graph_text(graph, flags);
    if (text)
        fputs(text, stdout);
    fxq_text_free(j->ctx, text);
}
