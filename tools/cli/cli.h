/* The fxq command. It uses the public headers alone. */
#ifndef FXQ_CLI_H
#define FXQ_CLI_H

#include <fxq/dump.h>
#include <fxq/fxq.h>
#include <fxq/io.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(at) __attribute__((format(printf, (at), (at) + 1)))

enum { EXIT_USAGE = 2 };

typedef enum option_id {
    OPT_NONE,
    OPT_OUTPUT,
    OPT_CALIB,
    OPT_DYNAMIC,
    OPT_METHOD,
    OPT_TARGET,
    OPT_INPUT,
    OPT_REPEATS,
    OPT_WARMUP,
    OPT_PROFILE,
    OPT_PASSES,
    OPT_LIST,
    OPT_VERIFY_EACH,
    OPT_RULES,
    OPT_TIME_PASSES,
    OPT_PRINT_AFTER,
    OPT_DUMP_DIR,
    OPT_CHECK_EACH,
    OPT_TOLERANCE,
    OPT_WEIGHTS,
    OPT_COMPACT,
    OPT_AROUND,
    OPT_DEPTH,
    OPT_COLLAPSE,
    OPT_UNLIMITED,
    OPT_BACKEND,
    OPT_ISA,
    OPT_THREADS,
    OPT_JSON,
    OPT_COUNT,
} option_id;

/* One run of the command. main() frees what the helpers below have put here. */
typedef struct job {
    const char *model_path, *second_path;
    const char *given[OPT_COUNT]; /* each option's value, "" for a flag, or NULL */
    fxq_context *ctx;
    fxq_graph *model;
    fxq_samples *data;
    json_t *report; /* printed at the end under --json */
    void **blocks;
    size_t block_count;
} job;

typedef struct command {
    const char *name, *usage, *summary;
    option_id options[OPT_COUNT];
    /* Says what is wrong with the command line, before anything is read. May be NULL. */
    const char *(*check)(const job *j);
    /* A failure is an error in j->ctx. */
    void (*run)(job *j);
    bool takes_two_models;
} command;

extern const command quantize_command, run_command, bench_command, info_command, dump_command,
    opt_command, diff_command;

/* options.c */

/* Gives EXIT_USAGE after a message, EXIT_SUCCESS after help, or -1 to go on. */
int parse_arguments(job *j, const command *c, char **argv);
int number_option(const job *j, option_id id, int fallback);

/* common.c */

static inline bool ok(const job *j) {
    return fxq_error_status(j->ctx) == FXQ_OK;
}

PRINTF_LIKE(2) void fail(job *j, const char *format, ...);
/* Puts the path before the message, if the error is new since `was_ok`. */
void blame_file(job *j, bool was_ok, const char *path);
/* Zeroed, and freed with the job. NULL after an error. */
void *allocate(job *j, size_t count, size_t size);
/* Prints to standard output unless the report is wanted as JSON. */
PRINTF_LIKE(2) void say(const job *j, const char *format, ...);
/* Control characters from a file must not reach the terminal. */
void print_safely(FILE *stream, const char *string);
void print_message(const char *level, const char *message);
json_t *json_name(const char *name);
bool ends_with(const char *path, const char *extension);

double now_ms(void);

fxq_graph *read_graph(job *j, const char *path);
bool load_model(job *j);
/* The first call's inputs from `path`, or without one the types of small inputs. */
const fxq_tensor *first_inputs(job *j, const char *path, fxq_data_use use);
/* The same as for calibration, for counting alone: NULL with a warning if no small sizes fit. */
const fxq_tensor *inputs_to_count(job *j, const char *path);
fxq_program *compile(job *j, const fxq_graph *graph);
fxq_session *new_session(job *j, const fxq_program *program);
/* Prints "label name  f32[1, 3]", and adds the same to a list of the report. */
void report_tensor(job *j, const char *label, const char *list, const char *name,
                   const fxq_tensor *type);
void report_cost(job *j, const fxq_cost *cost, bool counted);
/* As in "11.7 M", in a buffer that lasts as long as the job. */
const char *scaled(job *j, int64_t amount, const char *unit);

/* save.c */

#define DUMP_OPTIONS \
    OPT_OUTPUT, OPT_WEIGHTS, OPT_COMPACT, OPT_AROUND, OPT_DEPTH, OPT_COLLAPSE, OPT_UNLIMITED

/* Says what is wrong with the output's extension or with the drawing options, or gives NULL. */
const char *check_graph_output(const job *j, bool must_run);
/* Prints the text to standard output, and frees it. */
void print_text(job *j, char *text);
/* A NULL path is text on standard output. */
void save_graph(job *j, const fxq_graph *graph, const char *path, bool with_weights);

#endif
