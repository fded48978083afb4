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

/* NULL past the last. */
const job *job_at(int index);
int job_count(void);

/* Makes the models and files that the jobs read. */
void prepare_jobs(void);
/* A digest of all that the job produced. After an error, it checks that its objects still work. */
uint64_t run_job(const job *j);

#endif
