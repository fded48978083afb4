/* The formats that the core reads and writes alone: .fxq and text. See docs/formats.md.
 *
 * In every library, a save that fails or is interrupted leaves an existing file as it was. A pipe,
 * a device or a descriptor such as /dev/stdout is written in place. What has been loaded does not
 * depend on its file, and a file that is written to while it is being read gives an error. */
#ifndef FXQ_FILE_H
#define FXQ_FILE_H

#include <fxq/graph.h>

FXQ_BEGIN_DECLS

typedef enum fxq_dump_flag {
    FXQ_DUMP_WEIGHTS = 1, /* write every constant in full; otherwise large ones are summarised */
} fxq_dump_flag;

/* Whether the first bytes of a file are those of a .fxq file or a text graph. */
FXQ_API bool fxq_is_native(const void *bytes, size_t count);

/* Both give a graph for fxq_graph_free(). The first reads a .fxq file or a text graph. A
 * custom op that is not registered yet keeps the types that the file declares: the graph can be
 * read and saved, but running it is an error. */
FXQ_API fxq_graph *fxq_load(fxq_context *ctx, const char *path);
FXQ_API fxq_graph *fxq_parse(fxq_context *ctx, const char *source);

/* Adds the node of one statement of the text form, such as "%y = relu(%x)". */
FXQ_API fxq_node *fxq_add_statement(fxq_graph *graph, const char *source);

FXQ_API fxq_status fxq_save(const fxq_graph *graph, const char *path);
FXQ_API fxq_status fxq_save_text(const fxq_graph *graph, const char *path, unsigned flags);

/* These return text that the caller gives to fxq_text_free(). */
FXQ_API char *fxq_graph_text(const fxq_graph *graph, unsigned flags);
/* The node's statement. */
FXQ_API char *fxq_node_text(const fxq_node *node, unsigned flags);
/* As in "f32[batch, 10]". */
FXQ_API char *fxq_type_text(const fxq_graph *graph, const fxq_tensor *type);
/* The value alone, as in "[2, 2]". */
FXQ_API char *fxq_literal_text(const fxq_graph *graph, const fxq_literal *literal);
/* A constant's elements, as in "[0.5, 1.0]", or their summary. */
FXQ_API char *fxq_elements_text(const fxq_node *node, unsigned flags);
/* `ctx` is the context of the call that gave the text. */
FXQ_API void fxq_text_free(fxq_context *ctx, char *string);

/* Fails if a save to this path would be refused, as when its folder is missing. Changes nothing. */
FXQ_API fxq_status fxq_check_output(fxq_context *ctx, const char *path);
/* Writes a file of the caller's own as every save does: whole or not at all. */
FXQ_API fxq_status fxq_save_bytes(fxq_context *ctx, const char *path, const void *bytes,
                                  size_t count);

FXQ_END_DECLS
#endif
