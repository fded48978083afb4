/* Running passes by name. */
#ifndef FXQ_PASS_H
#define FXQ_PASS_H

#include <fxq/graph.h>

FXQ_BEGIN_DECLS

typedef struct fxq_pass_options {
    size_t size;
    bool verify_each; /* run the verifier after every pass */
} fxq_pass_options;

/* `names` is a comma-separated list of passes and pipelines. Nothing runs if a name is unknown.
 * After any other error the graph is valid but may be partly rewritten. */
FXQ_API fxq_status fxq_run_passes(fxq_graph *graph, const char *names,
                                  const fxq_pass_options *options);

/* Both give NULL past the last pass. */
FXQ_API const char *fxq_pass_name(int index);
FXQ_API const char *fxq_pass_summary(int index);

FXQ_END_DECLS
#endif
