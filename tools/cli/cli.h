/* The fxq command. It uses the public headers alone. */
#ifndef FXQ_CLI_H
#define FXQ_CLI_H

#include "options.h"

#include <fxq/dump.h>
#include <fxq/fxq.h>
#include <fxq/io.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(at) __attribute__((format(printf, (at), (at) + 1)))

enum { EXIT_USAGE = 2, MESSAGE_BYTES = 4096, MOST_GROUPS = 12 };

typedef enum log_level { LOG_ERROR, LOG_WARNING, LOG_INFO, LOG_DEBUG } log_level;

typedef struct job_log {
    log_level level;
    bool has_bar, bar_is_drawn;
    char stage[64];
    double stage_started_ms, drawn_ms;
} job_log;

typedef struct command {
    const char *name, *usage, *summary;
    const option *options[MOST_GROUPS + 1]; /* groups, besides those that every command has */
    /* Says what is wrong with the options, before anything is read. May be NULL. */
    const char *(*check)(const job *j);
    /* A failure is an error in j->ctx. */
    void (*run)(job *j);
    bool takes_two_models;
} command;

/* One run of the command. main() frees what the helpers below have put here. */
struct job {
    const command *command;
    const char *model_path, *second_path;
    option_values options;
    fxq_config *config;
    const char *section; /* of the configuration, or NULL */
    job_log log;
    bool misused; /* the error is the command line's */
    fxq_context *ctx;
    fxq_graph *model;
    fxq_samples *data;
    fxq_samples *calls;   /* if set, `data` is a stream of these */
    bool has_exact_reals; /* in the report, as a scale that is a power of two must be */
    json_t *report;       /* printed at the end under --json */
    struct planned_output *outputs;
    void **blocks;
    size_t block_count;
};

extern const command quantize_command, calibrate_command, compare_command, run_command,
    bench_command, info_command, plan_command, emit_command, target_command, dump_command,
    opt_command, diff_command;

/* commands.c */

#define ISA_CHOICES "auto, scalar, avx2, avx512, avxvnni, avx512vnni, neon, i8mm"

extern const command *const commands[]; /* NULL at the end */
extern const option backend_options[], scheduler_options[], machine_options[], json_options[];

int option_count(const command *c);
/* Both give NULL if there is no such row. */
const option *option_at(const command *c, int index);
const option *find_option(const command *c, const char *name);
/* In any command. */
bool is_option_name(const char *name);
void print_usage(FILE *stream);
void print_help(const command *c);
/* "-o" for --output; otherwise NULL. */
const char *short_flag(const option *row);
/* The row's help, with its choices and default. */
void describe_option(const option *row, void (*write)(const char *string));

/* man_page.c and completion.c, which follow from the commands' tables */

void print_man_page(void);
void print_bash_completion(void);

/* backends.c */

/* The one that --backend names, unless it is built in. */
void register_backend(job *j);
/* The model as --backend would run it. NULL after an error. */
fxq_partition *partition_model(job *j);
/* `inputs` and `cost` are those of the whole model. Without inputs nothing is counted. */
void report_claims(job *j, const fxq_tensor *inputs, const fxq_cost *cost);

/* config.c */

extern const option config_options[];

void read_config(job *j);
void print_config(job *j);

/* log.c */

void start_log(job *j);
PRINTF_LIKE(3) void note(job *j, log_level level, const char *format, ...);
/* The library's progress callback; `user` is the job. */
bool show_progress(void *user, const char *stage, int64_t done, int64_t total);
void erase_progress(job *j);

/* common.c */

static inline bool ok(const job *j) {
    return fxq_error_status(j->ctx) == FXQ_OK;
}

PRINTF_LIKE(2) void fail(job *j, const char *format, ...);
/* The same, with the exit status of a wrong command line. */
PRINTF_LIKE(2) void misuse(job *j, const char *format, ...);
/* Puts the path before the message, if the error is new since `was_ok`. */
void blame_file(job *j, bool was_ok, const char *path);
/* Zeroed, and freed with the job. NULL after an error. */
void *allocate(job *j, size_t count, size_t size);
/* Doubles an array whenever its count reaches a power of two. NULL leaves it as it was. */
void *room_for_one_more(void *items, size_t count, size_t size);
/* Freed with the job. Empty after an error. */
PRINTF_LIKE(2) const char *formatted(job *j, const char *format, ...);
/* Prints to standard output unless the report is wanted as JSON. */
PRINTF_LIKE(2) void say(const job *j, const char *format, ...);
/* Call it right after printing, while errno still has the cause. */
void check_stdout(const job *j);
/* Control characters from a file must not reach the terminal. */
void print_safely(FILE *stream, const char *string);
void print_report(const job *j);
json_t *json_name(const char *name);
/* JSON has no infinity, so exact is 999. NaN is null. */
json_t *json_decibels(double db);
bool starts_with(const char *string, const char *prefix);
bool ends_with(const char *path, const char *extension);

double now_ms(void);

fxq_compile_options compile_options_of(const job *j);
fxq_program *compile(job *j, const fxq_graph *graph);
/* Prints "label name  f32[1, 3]", and adds the same to a list of the report. */
void report_tensor(job *j, const char *label, const char *list, const char *name,
                   const fxq_tensor *type);
void report_cost(job *j, const fxq_cost *cost, bool counted);
/* As in "11.7 M", in a buffer that lasts as long as the job. */
const char *scaled(job *j, int64_t amount, const char *unit);

/* inputs.c */

/* Every command has these, and read_graph() applies them. */
extern const option model_options[];
/* --input, and the options that open_data() applies. */
extern const option input_options[], data_options[];

/* What --shape gives. */
const fxq_input_shape *read_shapes(job *j, int *count);
fxq_graph *read_graph(job *j, const char *path);
bool load_model(job *j);
fxq_data_options data_options_of(job *j);
/* Sets j->data, after load_model(). */
bool open_data(job *j, const char *path, fxq_data_use use);
/* The first call's inputs from `path`, or without one the types of small inputs. */
const fxq_tensor *first_inputs(job *j, const char *path, fxq_data_use use);
/* The same as for calibration, for counting alone: NULL with a warning if no small sizes fit. */
const fxq_tensor *inputs_to_count(job *j, const char *path);

/* outputs.c */

extern const option output_options[];

/* For an option's `writes`. */
void plain_file(job *j, const char *path);
void model_files(job *j, const char *path);
/* Nothing unless the extension is a drawing's. */
void drawing_file(job *j, const char *path);
void implicit_folder(job *j, const char *path);
/* NAME.c and NAME.h, in a folder that is made if need be. */
void source_files(job *j, const char *path);
void dump_folder(job *j, const char *path);
void vector_folder(job *j, const char *path);

/* Before the work: checks that each output can be written, and is no other output and no input. */
void plan_outputs(job *j);
/* The library's use_file callback; `user` is the job. */
void guard_file(void *user, const char *path, bool is_output);
/* Removes a folder that was made for outputs, if it has got none. */
void remove_unused_folder(void);

/* verdict.c */

/* Prints the worst outputs, and reports them all. `is_forecast` says that the figures are meant for
 * new data, and warns of poor ones. */
void report_verdict(job *j, const fxq_verdict *verdict, bool is_forecast);

/* save.c */

/* -o and --weights, --implicit, and the drawing options. */
extern const option dump_options[], implicit_options[], drawing_options[];

/* Says what is wrong with the output's extension or with the drawing options, or gives NULL. */
const char *check_graph_output(const job *j, bool must_run);
const char *check_drawing_options(const job *j, bool draws);
bool is_drawing(const char *path);
fxq_drawing_options drawing_options_of(const job *j);
/* Prints the text to standard output, and frees it. */
void print_text(job *j, char *text);
/* A NULL path is text on standard output. */
void save_graph(job *j, const fxq_graph *graph, const char *path, bool with_weights);

#endif
