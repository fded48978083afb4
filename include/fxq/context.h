/* The context, and the rules that hold for every function whose comment does not say otherwise.
 *
 * Errors. The first one sticks to the context. Until fxq_error_clear(), calls that build or run do
 * nothing and return NULL or that status. They accept NULL handles too, so a caller can make a
 * series of calls and check once.
 *
 * Ownership. An object belongs to the context that it was made with, or to that of the graph that
 * it was made from, and the context must outlive it.
 * - A returned object or text that is not const is the caller's. Its comment names the function
 *   that frees it, which accepts NULL.
 * - A const result, and any node, is borrowed from the object that it was read from. One that was
 *   read from no object is static.
 * - Arguments, and all that they point to, need last only for the call. The exceptions are
 *   callbacks and `user`, which are kept as they are.
 *
 * Threads. A context and all its objects are for one thread at a time, even to read. Contexts are
 * independent of one another, and a function that takes neither a context nor an object of one is
 * safe from any thread. Callbacks run on the thread that made the call.
 *
 * Growth. A struct that starts with `size` may gain members at its end, so it is never in an array
 * or inside another struct. In one that you fill, zero the whole and set `size` to its sizeof. Zero
 * means the default, and NULL options mean all defaults. The other structs never change. An enum
 * may gain values. A member, flag or value that this version does not know is refused. */
#ifndef FXQ_CONTEXT_H
#define FXQ_CONTEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The libraries export only functions, which a Windows program calls without `dllimport`. */
#if !defined(_WIN32)
#define FXQ_API __attribute__((visibility("default")))
#elif defined(FXQ_EXPORTS)
#define FXQ_API __declspec(dllexport)
#else
#define FXQ_API
#endif

#ifdef __cplusplus
#define FXQ_BEGIN_DECLS extern "C" {
#define FXQ_END_DECLS }
#else
#define FXQ_BEGIN_DECLS
#define FXQ_END_DECLS
#endif

FXQ_BEGIN_DECLS

typedef enum fxq_status {
    FXQ_OK,
    FXQ_ERROR_MEMORY,
    FXQ_ERROR_IO,          /* a file could not be read or written */
    FXQ_ERROR_FORMAT,      /* a file is damaged, or is not what it should be */
    FXQ_ERROR_INVALID,     /* a wrong argument, type or shape */
    FXQ_ERROR_UNSUPPORTED, /* legal, but beyond this version or this processor */
    FXQ_ERROR_CANCELLED,   /* a progress callback said to stop */
} fxq_status;

/* What an error is about, for a caller that acts on it. Messages are for people, and may change. */
typedef enum fxq_cause {
    FXQ_CAUSE_OTHER,
    FXQ_CAUSE_SETTING,  /* one of the caller's settings is wrong, or names no node */
    FXQ_CAUSE_SAMPLE,   /* a sample could not be read, or the model could not run on it */
    FXQ_CAUSE_OPERATOR, /* a model has an operator that its importer does not know */
} fxq_cause;

typedef struct fxq_context fxq_context;

/* One share of a parallel loop. */
typedef void fxq_task(void *job, int index);

typedef struct fxq_context_options {
    size_t size;
    void *user; /* passed to the functions below */
    /* Give both or neither. `alignment` is a power of two that divides `bytes`. */
    void *(*allocate)(void *user, size_t bytes, size_t alignment);
    void (*release)(void *user, void *memory);
    void (*warn)(void *user, const char *message);
    /* The host's thread pool; with one, fxq starts no thread. It calls task(job, i) once for each i
     * below `count`, and returns when all those calls have. They never wait for one another, so any
     * threads may make them, in any order. `count` is at most the `threads` of the session or job.
     */
    void (*parallel_for)(void *user, int count, fxq_task *task, void *job);
    /* Told how far a long call has come, on that call's thread: for each sample, trial or layer,
     * and otherwise ten times a second. `total` may grow. A stage's last report, and only that, has
     * `done` equal to it. Returning false ends the call with FXQ_ERROR_CANCELLED. It may use the
     * context only for fxq_error_set(). */
    bool (*progress)(void *user, const char *stage, int64_t done, int64_t total);
    /* Told of each file before it is read or written, perhaps more than once. That includes those
     * that the caller did not name, such as external weights. To refuse one it calls
     * fxq_error_set(), which is all that it may use the context for. */
    void (*use_file)(void *user, const char *path, bool is_output);
} fxq_context_options;

/* An option by name, as a command line or a configuration file gives it. A list is a setting for
 * each item, and a mapping one for each key. */
typedef struct fxq_setting {
    const char *name;   /* as the flag is spelled, less the dashes before it */
    const char *value;  /* "true" or "false" for a switch */
    const char *key;    /* NULL, but in a mapping */
    const char *source; /* for messages, as in "fxq.yaml:12"; may be NULL */
} fxq_setting;

/* Of the library that is loaded, as in "0.1.0". */
FXQ_API const char *fxq_version(void);

/* For fxq_context_free(). NULL when memory runs out, the options are malformed or `allocate`
 * ignores the alignment. */
FXQ_API fxq_context *fxq_context_new(const fxq_context_options *options);
FXQ_API void fxq_context_free(fxq_context *ctx);

/* Strings are borrowed until the error is cleared, and empty when there is nothing to say. */
FXQ_API fxq_status fxq_error_status(const fxq_context *ctx);
FXQ_API const char *fxq_error_message(const fxq_context *ctx);
/* The end of the message: what is wrong, without the file, pass, node or setting before it. */
FXQ_API const char *fxq_error_reason(const fxq_context *ctx);
FXQ_API const char *fxq_error_node(const fxq_context *ctx);
/* Unless it is NULL, `index` gets the position of the setting or the sample, or else -1. */
FXQ_API fxq_cause fxq_error_cause(const fxq_context *ctx, int64_t *index);
FXQ_API void fxq_error_clear(fxq_context *ctx);

/* Lets a callback report its own failure. An earlier error is kept. */
FXQ_API void fxq_error_set(fxq_context *ctx, fxq_status status, const char *message);

FXQ_END_DECLS
#endif
