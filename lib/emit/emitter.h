/* Writing a model as C that needs nothing of fxq. docs/emit.md is the manual.
 *
 * The model is compiled for `cpu` and bound as for a run, on one thread. trace.c then records what
 * that run would do: each step's kernel, its bound struct, and where its operands lie. select.c
 * picks what those kernels reach out of the library's own source text (carried.h), and source.c and
 * interface.c write the two files. */
#ifndef FXQ_EMIT_EMITTER_H
#define FXQ_EMIT_EMITTER_H

#include "base/os/file.h"
#include "base/text/text.h"
#include "emit/carried.h"
#include "kernels/uses.h"
#include "lower/ahead.h"

#include <fxq/io.h>

/* As the bases of an emitted_place in runtime.c. */
enum { NOWHERE, IN_ARENA, IN_CONSTANTS, IN_FIRST_INPUT };

typedef struct location {
    int base;
    int64_t offset;
} location;

/* A part of the one array that holds weights and bound structs. */
typedef struct constant_part {
    const void *data;
    int64_t offset, bytes;
} constant_part;

typedef struct emitter {
    fxq_context *ctx;
    arena arena;
    const fxq_graph *model;
    fxq_tensor *inputs;          /* their types, with the sizes that the caller has fixed */
    const char *name, *capitals; /* that start the names of the functions, and of the macros */
    const carried_entry *isa;
    fxq_session *session;
    /* By input: the output that it comes from, or a negative number; and its offset in the arena.
     */
    int *sources;
    int64_t *state_offsets;
    int64_t state_bytes;
    bool has_state;

    /* From trace.c. */
    fxq_tensor *outputs; /* their types */
    text steps, places;  /* the rows of those two tables */
    text
        declarations; /* a function for each step that has no kernel, and a check for each kernel */
    text body;        /* of NAME_run() */
    int64_t step_count, place_count, most_arguments;
    VEC(constant_part) constants;
    int64_t constant_bytes, arena_bytes;
    code_uses **uses; /* by carried entry; NULL for one that no step calls */

    /* From select.c. */
    bool *has_declaration, *has_piece;
} emitter;

static inline const char *carried_string(uint32_t offset) {
    return carried.strings + offset;
}

static inline bool is_state_output(const emitter *e, int output) {
    for (size_t i = 0; i < e->model->inputs.count; i++)
        if (e->sources[i] == output)
            return true;
    return false;
}

/* trace.c */

bool trace_program(emitter *e);

/* refusals.c */

/* Both name all that keeps the model from being emitted. */
bool check_input_sizes(emitter *e);
bool check_steps(emitter *e, const fxq_program *p);
/* The code that runs a step by that kernel, or without one by its op's eval. NULL if none does. */
const carried_entry *step_entry(const fxq_op *op, const kernel *k);
/* Says which node an error is about. */
void blame_node(emitter *e, const fxq_node *n);

/* uses.c */

/* Notes what the step's kernel uses. Gives a bit for each argument that its `run` never reads. */
uint64_t note_uses(code_uses *u, const fxq_program *p, const step *s, const bound_step *b);

/* select.c */

/* The key is the two strings joined. NULL if there is no such entry. */
const carried_entry *find_entry(const char *kind, const char *name);
/* Marks the entry as called, and gives its uses. NULL after an error. */
code_uses *call_entry(emitter *e, const carried_entry *entry);
/* Sets `has_declaration` and `has_piece`, for all the entries that are called. */
bool select_code(emitter *e);
void write_code(const emitter *e, output_file *file);

/* literals.c */

/* A C string with any bytes in it. */
void add_c_string(text *out, const char *string);
/* A comment that shows the string, whatever that holds. */
void add_c_comment(text *out, const char *string);
void write_string(output_file *file, const char *string);
/* The initializer of an array of bytes that has those parts, and zeros between them. */
void write_bytes(fxq_context *ctx, output_file *file, const constant_part *parts, size_t count);

/* source.c and interface.c: NAME.c and NAME.h */

/* What must come before the carried code. */
void write_preamble(const emitter *e, output_file *file);
void write_source(emitter *e, output_file *file);
void write_interface(emitter *e, output_file *file);

#endif
