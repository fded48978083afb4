/* What libFuzzer and the `fuzz` suite share. It needs neither of them, and a fault aborts. */
#ifndef FXQ_TESTS_FUZZ_H
#define FXQ_TESTS_FUZZ_H

#include "base/arena.h"
#include "base/arith.h"

#include <fxq/fxq.h>

enum { MOST_INPUT_BYTES = 1 << 16 };

/* Makes a change that chance would rarely make, within `room` bytes, and gives the new size. */
typedef size_t fuzz_mutator(uint8_t *bytes, size_t size, size_t room);

typedef struct fuzz_target {
    const char *name;
    /* Reads the bytes, uses and frees what they hold, and leaves any error in the context. */
    void (*read)(fxq_context *context, const uint8_t *bytes, size_t size);
    fuzz_mutator *mutate; /* may be NULL */
} fuzz_target;

/* Ends with a NULL name. */
extern const fuzz_target fuzz_targets[];

/* True if the bytes were accepted. Aborts on a leak, on an error without a message, and when more
 * memory is asked for than an input of MOST_INPUT_BYTES can justify. */
bool fuzz_one(const fuzz_target *target, const uint8_t *bytes, size_t size);
/* For the rest of this input, a larger block is refused, which is no fault. */
void fuzz_refuse_blocks_over(size_t bytes);
/* Aborts unless it holds. */
void fuzz_require(bool holds, const fxq_context *context, const char *what);
/* Writes a file in the working directory, and gives its name back. */
const char *fuzz_file(const char *name, const void *bytes, size_t size);

/* mutate.c */

void fuzz_seed(uint64_t value);
size_t fuzz_below(size_t limit);
/* Mostly small, and sometimes at the edge of a type. */
int64_t fuzz_integer(void);
/* Puts the text in place of `length` bytes, if there is room, and gives the new size. */
size_t fuzz_splice(uint8_t *bytes, size_t size, size_t room, size_t at, size_t length,
                   const char *replacement);
/* Changes a number or a word, in one place or in all. */
fuzz_mutator mutate_words;

/* models.c and model_mutators.c */

void fuzz_onnx(fxq_context *context, const uint8_t *bytes, size_t size);
void fuzz_pt2(fxq_context *context, const uint8_t *bytes, size_t size);
void fuzz_subclass(fxq_context *context, const uint8_t *bytes, size_t size);
void fuzz_native(fxq_context *context, const uint8_t *bytes, size_t size);
void fuzz_text(fxq_context *context, const uint8_t *bytes, size_t size);
void fuzz_xml(fxq_context *context, const uint8_t *bytes, size_t size);
fuzz_mutator mutate_onnx, mutate_native, mutate_statements;

/* An input of `pt2` that starts with this is zipped first. Each mark is followed by a member's
 * name, a line feed and its content. */
#define MEMBER_MARK "\n=== "
/* The same within a member that is a zip file too, and in an input of `subclass`. */
#define INNER_MARK "\n--- "
/* The file that is beside every ONNX input, for its external data. */
#define EXTERNAL_FILE "weights"

#endif
