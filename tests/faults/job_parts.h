/* What the files of jobs share. */
#ifndef FXQ_TESTS_FAULTS_JOB_PARTS_H
#define FXQ_TESTS_FAULTS_JOB_PARTS_H

#include "faults/jobs.h"

/* Each ends in a row of zeros. */
extern const job file_jobs[], quantize_jobs[], run_jobs[];

typedef struct model {
    fxq_graph *graph;
    fxq_samples samples;
} model;

extern model cnn, encoder, lopsided, staged, looped, rewritten, hazardous, padded, sequence, cached;
extern model language, language_blocks, recurrent, recurrent_int8, noisy;
extern model cnn_int8, encoder_int8, lopsided_int8, lopsided_for_tensorrt, rewritten_int8;

const fxq_tensor *first_sample(const model *m);

typedef struct recipe {
    const model *model;
    fxq_setting settings[5];
} recipe;

#define RECIPE(model, ...) \
    &(const recipe) {      \
        &(model), {        \
            __VA_ARGS__    \
        }                  \
    }

fxq_graph *quantized(const recipe *r);
/* On one thread. */
fxq_session *new_session(const fxq_program *program);

/* These add to the job's digest, and accept NULL. They free a text or a graph. */
void note(const void *bytes, size_t count);
void note_text(char *printed);
void note_graph(fxq_graph *g);
void note_file(const char *path);
void note_tensor(const fxq_tensor *t);

typedef struct kept_error {
    fxq_status status;
    char message[ERROR_MESSAGE_BYTES];
} kept_error;

/* Sets the error aside for a look at what the failed call left. */
kept_error take_error(void);

/* lent_jobs.c */
extern const char lent_layers[], lent_loop[], lent_state[];
void run_in_own_arena(const void *source);

#endif
