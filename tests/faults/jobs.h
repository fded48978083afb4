/* The library's work on small models, as jobs that the suites repeat under each kind of fault. */
#ifndef FXQ_TESTS_FAULTS_JOBS_H
#define FXQ_TESTS_FAULTS_JOBS_H

#include "support/models.h"

typedef struct job {
    const char *name;
    /* It frees all that it makes, and does no arithmetic on floats of its own. */
    void (*run)(const void *detail);
    const void *detail;
    const char *stage; /* one that it must report, if it can take long */
} job;

extern const job jobs[];
extern const int job_count;

/* Makes the models and files that the jobs read. */
void prepare_jobs(void);
/* A digest of all that the job produced. After an error, it checks that its objects still work. */
uint64_t run_job(const job *j);

/* For jobs in other files. */

/* Adds the tensor, which may be NULL, to the digest. */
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
