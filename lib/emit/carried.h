/* The library's own kernels and ops as C text, which carry/carry.py makes from their sources when
 * fxq is built. Any selection of the declarations that has all that they need, in their order, is
 * one C file in which every name is static. All strings are offsets into `strings`. */
#ifndef FXQ_EMIT_CARRIED_H
#define FXQ_EMIT_CARRIED_H

#include <stdint.h>

/* A function, an object, a type or an #include. */
typedef struct carried_declaration {
    uint32_t path; /* of its source file; may be empty */
    uint32_t
        lacks; /* unless this is empty, it stands for a function that emitted code cannot have */
    uint32_t first_piece, piece_count;
} carried_declaration;

/* A stretch of a declaration's text. Each link is a declaration that it needs, or else
 * `declaration_count` plus a condition that it makes true. */
typedef struct carried_piece {
    uint32_t text, first_link;
    uint16_t link_count;
    /* If the condition is not 0 and does not hold, `span` pieces from this one on become "0". */
    uint16_t condition, span;
} carried_piece;

/* What the emitter's own text may name. */
typedef struct carried_entry {
    uint32_t key;       /* "kernel NAME", "op NAME", "isa NAME", or a function of runtime.c */
    uint32_t addresses; /* as C: the kernel's `run`, the op and its `eval`, or the kernel_set */
    uint32_t
        detail; /* an instruction set's compiler flags, or a kernel's bound type; may be empty */
    uint32_t declaration;
} carried_entry;

typedef struct carried_sources {
    const char *strings;
    const carried_declaration *declarations;
    const carried_piece *pieces;
    const uint32_t *links;
    /* ".member" guards a pointer in a struct, and holds if some code reads a member of that name.
     * "group.item" comes from kernels/used.h. */
    const uint32_t *conditions;
    const carried_entry *entries;
    uint32_t declaration_count, piece_count, condition_count, entry_count;
    uint32_t floats; /* an empty declaration that each function which computes with floats needs */
} carried_sources;

extern const carried_sources carried;

#endif
