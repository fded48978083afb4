/* Adding a backend. docs/backends.md is the guide.
 *
 * A backend says in which form it wants the graph, and has converters, which take the nodes
 * that they support in one of two ways:
 *
 * - With a `kernel`, a converter computes one node, in fxq's memory and on its threads.
 * - With `convert`, it adds nodes to a network of the backend's own. Such nodes are grouped into
 *   regions. Each session has a network built for each region, and again when the sizes change.
 *
 * The other nodes run on the kernels of "cpu". Sessions call back from their own threads, at the
 * same time, and share only `user`, `detail` and packed weights.
 *
 * Callbacks that return text give NULL, or else what is wrong. The text is copied at once. */
#ifndef FXQ_BACKEND_H
#define FXQ_BACKEND_H

#include <fxq/run.h>

FXQ_BEGIN_DECLS

typedef enum fxq_value_role {
    FXQ_VALUE_INNER, /* in a support test, all but constants are */
    FXQ_VALUE_CONSTANT,
    FXQ_VALUE_INPUT,
    FXQ_VALUE_OUTPUT, /* layers of the region may read it too */
} fxq_value_role;

/* A tensor as a backend sees it. It lasts as long as its network, or its support test. */
typedef struct fxq_value {
    size_t size;
    const fxq_node *node;
    fxq_value_role role;
    /* Only a support test sees free sizes. A constant always has `data`, which lasts as long as the
     * program. An input or an output has it during `run`, perhaps somewhere else each time. */
    const fxq_tensor *tensor;
    /* For codes with constant parameters, and for the floats dequantized from them: 1, or the
     * size of `axis`. Otherwise 0. */
    int64_t scale_count;
    const float *scales;
    const int32_t *zero_points;
    int axis;
    double min, max; /* the dynamic range, over all channels */
    intptr_t handle; /* the backend's own; it starts as 0 */
} fxq_value;

/* A region, in one session and at one set of sizes. */
typedef struct fxq_network {
    size_t size;
    void *user;    /* the backend's */
    void *session; /* as `open_session` set it */
    void *state;   /* the backend's own; it starts as NULL */
    int region;    /* from 0, in the order in which they run */
    int input_count, output_count;
    fxq_value *const *inputs, *const *outputs;
} fxq_network;

/* A node, or a match of a pattern. Borrowed for the length of a callback. */
typedef struct fxq_layer {
    size_t size;
    const void *detail;   /* the converter's */
    fxq_network *network; /* NULL in a support test */
    const fxq_node *root;
    fxq_value *result; /* NULL for a tuple: its values are those of its `getitem` users */
    const void *internal;
} fxq_layer;

/* These three lend their results. Misuse gives NULL or zeros, and fails the compile or the run. */

/* By a variable of the pattern, or else by the name of the root's argument. NULL if it is absent.
 */
FXQ_API fxq_value *fxq_layer_arg(const fxq_layer *layer, const char *name);
/* A converter may ask for its own nodes, the region's inputs and constants, and the results of its
 * earlier layers. */
FXQ_API fxq_value *fxq_layer_value(const fxq_layer *layer, const fxq_node *node);
/* Of one of the layer's nodes. Defaults are filled in, axes are not negative, a window's lists have
 * an item for each spatial axis, and in a converter sizes are numbers. */
FXQ_API fxq_literal fxq_layer_literal(const fxq_layer *layer, const fxq_node *node,
                                      const char *name);

/* What a kernel's `pack` and `bind` see. Borrowed for the length of the callback. */
typedef struct fxq_kernel_setup {
    size_t size;
    const void *detail; /* the converter's */
    int arg_count;
    int threads; /* the session's; 0 in `pack` */
    /* An absent argument is NULL. Only constants have data, and sizes may be free in `pack`. */
    const fxq_tensor *const *args;
    const fxq_tensor *results;
    const void *packed; /* what `pack` wrote */
    /* The library's own. */
    const void *op;
    const struct fxq_kernel_set *isa;
    void *packing;
    /* Each argument as it lies in memory. That is `args[i]`, unless the kernel has the argument in
     * `reads_with_room`: one axis may then be longer here, and only its first rows are in use. */
    const fxq_tensor *const *stored;
} fxq_kernel_setup;

/* All that a kernel's `run` sees. */
typedef struct fxq_kernel_call {
    size_t size;
    const void *bound;     /* what `bind` wrote */
    const void *const *in; /* the elements of each argument; NULL for an absent one */
    void *const *out;      /* and of each result */
    void *scratch;         /* aligned to 64 bytes */
    const void *packed;
    /* The library's own. */
    const struct fxq_kernel_set *isa;
    void *pool, *lost_nan;
} fxq_kernel_call;

enum { FXQ_KERNEL_DECLINES = -1 };

/* Computes one node in place of its op's own, slow definition. It is not bound or run for an empty
 * result. An elementwise op's result may always lie where an argument of its size does. */
typedef struct fxq_kernel {
    size_t size;
    const char *name; /* for fxq_step and profiles */
    size_t bound_bytes;
    /* When sizes change: fills in `bound`, and returns the bytes of scratch space that `run` needs.
     * FXQ_KERNEL_DECLINES leaves these sizes to the op's definition. */
    int64_t (*bind)(const fxq_kernel_setup *setup, void *bound);
    /* False, before anything is written, leaves this run to the op's definition, which names the
     * error in bad data. */
    bool (*run)(const fxq_kernel_call *call);
    /* Once, when compiling: lays out constants in fxq_kernel_packed_memory(). May be NULL. */
    void (*pack)(const fxq_kernel_setup *setup);
    /* Bit masks of the op's arguments, numbered without its scales and zero points: bit 1 is the
     * weight of both conv and qconv. The run fails if a kernel with `packs` declines, or if one
     * with either returns false. */
    unsigned packs;      /* constants that only `pack` reads, so that the program may free them */
    unsigned overwrites; /* the result may take their memory, when it is the same size */
    size_t bound_bytes_per_argument; /* for a bound struct that ends with an array */
    /* A bit for each argument, scales and zero points counted too, whose strides `bind` takes from
     * the setup's `stored`. The kernel then reads a session's growing state where it lies, with
     * spare room along the axis that grows. Other kernels get a dense copy. */
    uint64_t reads_with_room;
} fxq_kernel;

/* The node's literal, filled in as by fxq_layer_literal(). An unknown name is an error. */
FXQ_API fxq_literal fxq_kernel_literal(const fxq_kernel_setup *setup, const char *name);
/* For `pack`: the zeroed block that becomes `packed`, and lasts as long as the program. NULL fails
 * the compile. */
FXQ_API void *fxq_kernel_packed_memory(const fxq_kernel_setup *setup, size_t bytes);
/* For `run`: calls the task for each index below `count`, on the session's threads, and waits.
 * `thread` is below the setup's `threads`, and no two running tasks have the same. */
typedef void fxq_kernel_task(const void *job, int64_t index, int thread);
FXQ_API void fxq_kernel_parallel(const fxq_kernel_call *call, int64_t count, fxq_kernel_task *task,
                                 const void *job);

/* The first four stand for the literal of that name having other than its default. */
enum {
    FXQ_ATTENTION_GROUP = 1 << 0,
    FXQ_ATTENTION_CAUSAL = 1 << 1,
    FXQ_ATTENTION_WINDOW = 1 << 2,
    FXQ_ATTENTION_SOFTCAP = 1 << 3,
    FXQ_ATTENTION_F16 = 1 << 4, /* its keys and values are f16 */
};

/* It has either `convert` or `kernel`. */
typedef struct fxq_converter_def {
    size_t size;
    const char *pattern; /* an op's name, or a pattern as in docs/rewriting.md */
    /* Says why not. What it accepts must convert at any sizes. May be NULL, to accept all. */
    const char *(*supports)(const fxq_layer *layer);
    /* Adds to the network. Layers come in an order in which they can run. One with an empty result
     * is left out, as is one that only a branch that is not taken needs. */
    const char *(*convert)(const fxq_layer *layer);
    const void *detail;       /* kept as it is, for the callbacks */
    const fxq_kernel *kernel; /* for one op, not a pattern */
    /* The forms of `attention` that it handles besides the plain one. It is offered no node that
     * has another. */
    uint64_t attention_forms;
} fxq_converter_def;

enum {
    /* For a backend that may turn NaN into a number, as quantizing and many clamps do. A run in
     * which a region's f32 inputs are not all finite computes it without the backend, slowly. */
    FXQ_BACKEND_FINITE_ONLY = 1 << 0,
    /* Each layer is a region of its own, whatever `min_region_size` is. */
    FXQ_BACKEND_SINGLE_LAYERS = 1 << 1,
};

/* `name` is required, and so is `run` if a converter has `convert`. */
typedef struct fxq_backend_def {
    size_t size;
    const char *name;
    void *user;
    int min_region_size; /* in nodes; smaller regions stay on "cpu" */
    /* For what a session's networks share, such as threads. If it fails, nothing is closed. */
    const char *(*open_session)(void *user, int threads, void **session);
    void (*close_session)(void *user, void *session);
    /* Before the first converter, and after the last. */
    const char *(*begin)(fxq_network *network);
    const char *(*finish)(fxq_network *network);
    /* Reads the inputs and fills in the outputs, which do not overlap them. */
    const char *(*run)(fxq_network *network);
    /* Follows every `begin`, even one that failed. */
    void (*release)(fxq_network *network);
    uint64_t flags;
    /* The pipeline, as fxq_run_passes() takes it, that prepares a graph for this backend. It may
     * name registered passes. The default is "simplify, lower, cpu", except that conv_transpose,
     * qconv_transpose and group_norm stay whole if the backend has a converter for them. */
    const char *passes;
    /* The graph that it gets. If any of these is set, `passes` run after fxq has made that graph. A
     * node that cannot be brought into it is not offered. */
    const char *form;        /* "lowered" (default) or "qdq" */
    const char *layout;      /* "channels-first" or "channels-last"; default: last if lowered */
    const char *activations; /* 8-bit codes are "u8" or "s8"; default: u8 if lowered */
    const char *weights;     /* "s8", or in QDQ form "u8"; default: s8 if `activations` is set */
} fxq_backend_def;

/* Both copy the definition. The context's graphs can then be compiled for the backend by name. Of
 * the converters that support a node, the one added first gets it, but a region comes before a
 * kernel. Converters may be added to "cpu" and "reference" too, and come before their own. */
FXQ_API fxq_status fxq_register_backend(fxq_context *ctx, const fxq_backend_def *def);
FXQ_API fxq_status fxq_register_converter(fxq_context *ctx, const char *backend_name,
                                          const fxq_converter_def *def);

/* The graph that fxq_compile() offers the backend, and what the backend takes of it. */
typedef struct fxq_partition {
    size_t size;
    const char *backend;
    const fxq_graph *graph; /* after the backend's passes, in the order in which it runs */
    int region_count;
    /* By fxq_node_id(). */
    const int *regions;         /* -1 outside them */
    const char *const *reasons; /* why the backend does not take a call; otherwise NULL */
} fxq_partition;

/* For fxq_partition_free(). It borrows nothing from the graph. */
FXQ_API fxq_partition *fxq_partition_new(const fxq_graph *graph,
                                         const fxq_compile_options *options);
FXQ_API void fxq_partition_free(fxq_partition *shown);

FXQ_END_DECLS
#endif
