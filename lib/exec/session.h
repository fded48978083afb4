#ifndef FXQ_EXEC_SESSION_H
#define FXQ_EXEC_SESSION_H

#include "exec/plan.h"

typedef struct growing_buffer {
    char *memory;
    size_t capacity;
} growing_buffer;

struct fxq_session {
    fxq_context *ctx;
    const fxq_program *program;
    fxq_session_options options;
    arena arena;
    pool *pool;
    binding binding;
    bool is_bound;
    memory_plan plan;
    kernel_call *calls; /* by step */
    growing_buffer activations;
    growing_buffer carried; /* inputs that were results of the last run */
    fxq_tensor *inputs, *outputs;
};

#endif
