/* Writing a graph in the format that the file's extension names. */
#include "cli.h"

static fxq_status save_native(const fxq_graph *graph, const char *path, unsigned flags) {
    (void)flags;
    return fxq_save(graph, path);
}

typedef struct format {
    const char *extension;
    fxq_status (*save)(const fxq_graph *graph, const char *path,
                       unsigned flags); /* NULL for a drawing */
} format;

static const format formats[] = {{".svg"},
                                 {".dot"},
                                 {".png"},
                                 {".pdf"},
                                 {".fxq", save_native},
                                 {".fxir", fxq_save_text},
                                 {".xml", fxq_save_xml}};

static const format *format_of(const char *path) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (ends_with(path, formats[i].extension))
            return &formats[i];
    return strchr(strrchr(path, '/') ? strrchr(path, '/') : path, '.') ? NULL : &formats[0];
}

const char *check_graph_output(const job *j, bool must_run) {
    const char *path = j->given[OPT_OUTPUT];
    const format *f = path ? format_of(path) : NULL;
    if (path && (!f || (must_run && !f->save)))
        return must_run
                   ? "the output's name must end in .fxq, .fxir or .xml"
                   : "the output's name must end in .fxq, .fxir, .xml, .dot, .svg, .png or .pdf";
    for (int id = OPT_COMPACT; id <= OPT_UNLIMITED; id++)
        if (j->given[id] && (!f || f->save))
            return "the drawing options need -o with a .dot, .svg, .png or .pdf file";
    return j->given[OPT_DEPTH] && !j->given[OPT_AROUND] ? "--depth needs --around" : NULL;
}

void print_text(job *j, char *text) {
    if (text)
        fputs(text, stdout);
    fxq_text_free(j->ctx, text);
}

void save_graph(job *j, const fxq_graph *graph, const char *path, bool with_weights) {
    unsigned flags = with_weights ? FXQ_DUMP_WEIGHTS : 0;
    if (!path)
        print_text(j, fxq_graph_text(graph, flags));
    else if (format_of(path)->save)
        format_of(path)->save(graph, path, flags);
    else
        fxq_save_drawing(
            graph, path,
            &(fxq_drawing_options){sizeof(fxq_drawing_options), j->given[OPT_COMPACT],
                                   j->given[OPT_AROUND], number_option(j, OPT_DEPTH, 0),
                                   number_option(j, OPT_COLLAPSE, 0), j->given[OPT_UNLIMITED]});
}
