/* --state, for the commands that run, calibrate or compare models. */
#ifndef FXQ_CLI_STATE_H
#define FXQ_CLI_STATE_H

#include "cli.h"

#define STATE_OPTION                                                                             \
    {                                                                                            \
        "state", REPEATED, "OUTPUT=INPUT",                                                       \
            "keep each call's OUTPUT as the next call's INPUT; * matches the same text on both " \
            "sides"                                                                              \
    }

extern const option state_options[];

/* NULL unless the options ask for state. Freed with the job. */
const fxq_state_options *state_options_of(job *j);
/* As fxq_state_sources() gives them, after load_model(). NULL without state. */
const int *state_sources(job *j);
/* Does nothing without state. */
void keep_state(job *j, fxq_session *session);
/* Makes the inputs of state blank. If `starts` is a session, those that have data set its state. */
void take_out_state(job *j, const int *sources, fxq_tensor *inputs, fxq_session *starts);
/* Opens `path` as j->data. With state, that is a stream of whole calls. */
bool open_samples(job *j, const char *path, const fxq_quantize_options *running);

#endif
