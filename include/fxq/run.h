/* Compiling and running.
 *
 * A program is immutable, and threads may share it: any number may ask about it, or make sessions
 * of it and run them, while its own context is in use. Each thread's sessions have that thread's
 * own context. Callbacks on those threads may read the program's nodes, but not ask for their text,
 * which would use the program's context.
 *
 * A forked child may run and free a session that was idle, but has none of its other threads. */
#ifndef FXQ_RUN_H
#define FXQ_RUN_H

#include <fxq/graph.h>

FXQ_BEGIN_DECLS

typedef struct fxq_program fxq_program;
typedef struct fxq_session fxq_session;

typedef struct fxq_compile_options {
    size_t size;
    const char *backend;  /* "cpu" (default), "reference", or one registered: see backend.h */
    const char *isa;      /* "auto" (default), or one of fxq_isa_name() that the processor has */
    int min_region_size;  /* in place of a registered backend's own */
    int look_ahead_depth; /* in steps: 1 to 16, by default 3 */
    int look_ahead_limit; /* on the orders tried for each choice; by default 256 */
    /* What orders the steps to save memory: "best" (default), "post-order", "clustering",
     * "look-ahead" or "shortest-path". Results do not depend on it. */
    const char *scheduler;
} fxq_compile_options;

/* The instruction sets of this build, slowest first; NULL past the last. */
FXQ_API const char *fxq_isa_name(int index);
FXQ_API bool fxq_isa_available(const char *name);

/* For fxq_program_free(). The graph is not changed, and may be freed at once. */
FXQ_API fxq_program *fxq_compile(const fxq_graph *graph, const fxq_compile_options *options);
/* Free its sessions first. This uses the program's own context. */
FXQ_API void fxq_program_free(fxq_program *program);
FXQ_API const char *fxq_program_isa(const fxq_program *program);

/* A finished step, borrowed for the callback. Later runs may skip one that reads only sizes. */
typedef struct fxq_step {
    size_t size;
    int index;
    const fxq_node *node; /* in the program's own, lowered graph */
    const char *kernel;
    const fxq_tensor *result; /* the first, for a tuple */
    int64_t macs;
} fxq_step;

/* Codes have no NaN, so a run that quantizes one fails, unless it has this flag. The NaN then
 * counts as 0, and the results do not show it. */
enum { FXQ_RUN_ALLOW_NAN = 1 << 0 };
/* Outputs always have their declared ranks, whatever fxq_graph_squeezed_axes() says. */
enum { FXQ_RUN_KEEP_AXES = 1 << 1 };

typedef struct fxq_session_options {
    size_t size;
    int threads; /* default: the cores that the process may use. Results do not depend on it */
    void *user;
    void (*after_step)(void *user, const fxq_step *step);
    uint64_t flags;
} fxq_session_options;

/* For fxq_session_free(). It belongs to `ctx`, and the program must outlive it. */
FXQ_API fxq_session *fxq_session_new(fxq_context *ctx, const fxq_program *program,
                                     const fxq_session_options *options);
FXQ_API void fxq_session_free(fxq_session *session);

/* Takes one tensor for each input, in the graph's order, and returns one for each output, or NULL.
 * The results are borrowed until the next run, and may be passed to it as inputs. A run at
 * the sizes of the last one allocates nothing. */
FXQ_API const fxq_tensor *fxq_run(fxq_session *session, const fxq_tensor *inputs, int input_count);

typedef struct fxq_buffer {
    void *data;
    size_t bytes;
} fxq_buffer;

enum { FXQ_ARENA_ALIGNMENT = 64, FXQ_UNKNOWN_SIZE = -1 };

/* As fxq_run(), in the caller's memory, which is borrowed only for the call. See docs/embedding.md.
 *
 * `outputs` has a buffer for each output, aligned for its elements. One without `data` leaves that
 * output to the session, unless there is an arena. `lent_arena` may be NULL; it takes the
 * activations and scratch space. None of them may overlap another, or an input. */
FXQ_API const fxq_tensor *fxq_run_into(fxq_session *session, const fxq_tensor *inputs,
                                       int input_count, const fxq_buffer *outputs, int output_count,
                                       const fxq_buffer *lent_arena);
/* The outputs' types for these inputs, borrowed until the next such call; or NULL. An input without
 * data stands for zeros. A size that only a run can tell is FXQ_UNKNOWN_SIZE.
 *
 * Unless `arena_bytes` is NULL, it gets the size of an arena for fxq_run_into(), and every size is
 * known. For that, a model that has a loop, or sizes or branches that depend on data, is run in
 * memory that is then freed. The session's state and last results stay as they are. */
FXQ_API const fxq_tensor *fxq_run_sizes(fxq_session *session, const fxq_tensor *inputs,
                                        int input_count, size_t *arena_bytes);

/* A model's random numbers depend on a seed and on the number of the run. Both start at 0, and each
 * run that succeeds adds 1 to its number. This sets them for the next run. */
FXQ_API void fxq_session_seed(fxq_session *session, uint64_t seed, uint64_t run);

FXQ_API int fxq_session_threads(const fxq_session *session);
/* The memory that the last run needed for activations and scratch space. */
FXQ_API size_t fxq_session_arena_bytes(const fxq_session *session);

/* `values` are the node's tensor, a tuple's tensors, or for the output node the graph's results.
 * They are borrowed for the length of the call. Setting the context's error stops the run. */
typedef void fxq_node_hook(void *user, const fxq_node *node, const fxq_tensor *values, int count);

/* Runs the graph as it is, with no pass and no fast kernel, and calls the hook after every node.
 * Quantizing NaN is an error here too. */
FXQ_API fxq_status fxq_interpret(const fxq_graph *graph, const fxq_tensor *inputs, int input_count,
                                 fxq_node_hook *hook, void *user);

FXQ_END_DECLS
#endif
