/* Writing a graph in the format that the file's extension names. */
#include "cli.h"

const option dump_options[] = {
    {"output", SCALAR, "OUT", "the file to write", .writes = model_files},
    {"weights", SWITCH, NULL, "write every weight in text and XML, not a summary"},
    {0},
};

const option implicit_options[] = {
    {"implicit", SCALAR, "DIR", "also write a float model and its ranges, for older TensorRT",
     .writes = implicit_folder},
    {0},
};

const option drawing_options[] = {
    {"compact", SWITCH, NULL, "draw each call, with constants and shape arithmetic inside it"},
    {"around", SCALAR, "NODE", "draw only the neighbours of the node with that name or origin"},
    {"depth", SCALAR, "N", "how many edges --around reaches", "3", WHOLE(1, 1000)},
    {"collapse", SCALAR, "LEVEL", "draw each module at that depth of the path as one box",
     WHOLE(1, 100)},
    {"unlimited", SWITCH, NULL, "draw no overview and collapse nothing, however slow it is"},
    {0},
};

static fxq_status save_native(const fxq_graph *graph, const char *path, unsigned flags) {
    (void)flags;
    return fxq_save(graph, path);
}

static fxq_status save_onnx(const fxq_graph *graph, const char *path, unsigned flags) {
    (void)flags;
    return fxq_export_onnx(graph, path);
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
                                 {".onnx", save_onnx},
                                 {".fxir", fxq_save_text},
                                 {".xml", fxq_save_xml}};

static const format *format_of(const char *path) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (ends_with(path, formats[i].extension))
            return &formats[i];
    return strchr(strrchr(path, '/') ? strrchr(path, '/') : path, '.') ? NULL : &formats[0];
}

bool is_drawing(const char *path) {
    return format_of(path) && !format_of(path)->save;
}

const char *check_drawing_options(const job *j, bool draws) {
    for (const option *row = drawing_options; row->name && !draws; row++)
        if (given_as_flag(j, row->name))
            return "the drawing options need -o with a .dot, .svg, .png or .pdf file";
    return given_as_flag(j, "depth") && !given(j, "around") ? "--depth needs --around" : NULL;
}

const char *check_graph_output(const job *j, bool must_run) {
    const char *path = given(j, "output");
    const format *f = path ? format_of(path) : NULL;
    if (path && (!f || (must_run && !f->save)))
        return must_run ? "the output's name must end in .fxq, .onnx, .fxir or .xml"
                        : "the output's name must end in .fxq, .onnx, .fxir, .xml, .dot, .svg, "
                          ".png or .pdf";
    return check_drawing_options(j, f && !f->save);
}

fxq_drawing_options drawing_options_of(const job *j) {
    return (fxq_drawing_options){sizeof(fxq_drawing_options),  given(j, "compact"),
                                 given(j, "around"),           number_option(j, "depth"),
                                 number_option(j, "collapse"), given(j, "unlimited")};
}

void print_text(job *j, char *text) {
    if (text)
        fputs(text, stdout);
    check_stdout(j);
    fxq_text_free(j->ctx, text);
}

void save_graph(job *j, const fxq_graph *graph, const char *path, bool with_weights) {
    unsigned flags = with_weights ? FXQ_DUMP_WEIGHTS : 0;
    fxq_drawing_options drawing = drawing_options_of(j);
    if (!path)
        print_text(j, fxq_graph_text(graph, flags));
    else if (format_of(path)->save)
        format_of(path)->save(graph, path, flags);
    else
        fxq_save_drawing(graph, path, &drawing);
}
