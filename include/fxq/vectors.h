/* Test vectors: what each step of one run reads and writes. See docs/integers.md. */
#ifndef FXQ_VECTORS_H
#define FXQ_VECTORS_H

#include <fxq/run.h>

FXQ_BEGIN_DECLS

typedef struct fxq_vector {
    size_t size;
    /* Unique within its step. An input has the name of the op's argument, or "x0", "x1" and so on
     * if the op takes any number. An output is "result", or for a tuple "result0" and so on. The
     * tensors of a region have their nodes' names. */
    const char *name;
    const fxq_node *node; /* that it is the value of */
    fxq_tensor tensor;
} fxq_vector;

typedef struct fxq_vector_step {
    size_t size;
    const fxq_node *node; /* in the backend's graph, with the literals; as in fxq_step */
    const char *kernel;
    int input_count, output_count;
    const fxq_vector *const *inputs; /* with the constants, and without absent arguments */
    const fxq_vector *const *outputs;
} fxq_vector_step;

typedef struct fxq_vectors {
    size_t size;
    int64_t step_count;
    const fxq_vector_step *const *steps; /* as they ran, so a loop's body recurs */
} fxq_vectors;

/* Compiles the graph, runs it once on one thread, and keeps a copy of every value. A backend's
 * region is one step. For fxq_vectors_free(). It borrows nothing from the graph or the inputs. */
FXQ_API fxq_vectors *fxq_vectors_new(const fxq_graph *graph, const fxq_compile_options *options,
                                     const fxq_tensor *inputs, int input_count);
FXQ_API void fxq_vectors_free(fxq_vectors *shown);

FXQ_END_DECLS
#endif
