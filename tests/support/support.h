/* What every suite gets: a context that counts its memory, seeded random data, and a scratch folder
 * as the working directory. Whatever these helpers return is freed after the test, and then any
 * block still allocated fails it. */
#ifndef FXQ_TESTS_SUPPORT_H
#define FXQ_TESTS_SUPPORT_H

#include "base/arith.h"
#include "ir/graph.h"
#include "support/system.h"

#include <check.h>
#include <fxq/fxq.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Check writes the place of each assertion that holds to a file, which is slow under emulation. */
#if defined(FXQ_QUIET_ASSERTIONS)
#define _mark_point(file, line) ((void)0)
#endif

/* Each suite defines this. If it adds no test, the suite is reported as skipped. */
void add_tests(TCase *tests);
extern const char *suite_name; /* the program's last argument */

extern fxq_context *ctx;
extern arena *scratch;
extern text warnings;

typedef struct memory_log {
    long allocations, live;
    long fail_at; /* the number of the allocation that fails; 0 for none */
} memory_log;
extern memory_log memory;

#define assert_ok() ck_assert_msg(!failed(ctx), "%s", fxq_error_message(ctx))
/* Each checks the error's code and that its message has that text in it, and clears the error. */
void assert_refusal(fxq_status code, const char *part);
/* The code is FXQ_ERROR_INVALID. A table of cases can give another in front of the text, as in
 * "[format] cut off"; the others are [io] and [unsupported]. */
void assert_error(const char *part);
/* For random damage, which may make a file malformed, wrong or unsupported. */
void assert_bad_input(const char *part);
void assert_contains(const char *whole, const char *part);

fxq_graph *keep(fxq_graph *g);
PRINTF_LIKE(1) fxq_graph *parse(const char *format, ...);
const char *text_of(const fxq_graph *g, unsigned flags);
fxq_node *node_named(const fxq_graph *g, const char *name);
int count_ops(const fxq_graph *g, const char *op);

void seed(uint64_t value);
int64_t random_int(int64_t low, int64_t high);
float random_real(float low, float high);
/* Floats from -1 to 1, 8-bit codes over their whole range, other integers 0 or 1. The data ends
 * where a page that cannot be touched begins. */
fxq_tensor random_tensor(fxq_tensor type);
void free_random_tensors(void);
/* Free dimensions get small sizes. */
const fxq_tensor *random_inputs(const fxq_graph *g);

extern uint64_t session_flags; /* of the sessions that the next three open */
/* Runs each node on its op's eval, with no pass first. */
const fxq_tensor *interpret(const fxq_graph *g, const fxq_tensor *inputs);
fxq_session *open_session(const fxq_graph *g, const char *backend, const char *isa, int threads);
const fxq_tensor *run_on(const fxq_graph *g, const fxq_tensor *inputs, const char *backend,
                         const char *isa, int threads);

/* Fails unless the types are equal. */
double sqnr_db(const fxq_tensor *expected, const fxq_tensor *actual);
bool same_bytes(const fxq_tensor *a, const fxq_tensor *b);

/* Copies of the piece. In each, '#' is its number, from 1, and '^' the number before. */
const char *repeated(const char *piece, int count);

/* A path under the project's root. */
const char *source_path(const char *relative);
/* The environment's value, or else the fallback. */
const char *setting(const char *name, const char *fallback);
/* With a NUL added; `size` may be NULL. */
char *read_file(const char *path, size_t *size);
void write_file(const char *path, const void *bytes, size_t size);

#endif
