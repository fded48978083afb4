/* Binding a session without running it, for the emitter in libfxq-io. libfxq exports these for
 * that library alone. */
#ifndef FXQ_LOWER_AHEAD_H
#define FXQ_LOWER_AHEAD_H

#include "exec/session.h"

/* Binds the first stage of a new session to the types of the graph's inputs. */
FXQ_API bool fxqbase_bind_inputs(fxq_session *s, const fxq_tensor *types);
/* Binds the stage that follows a bound one. If that one ends by reading a bool, this is its value.
 */
FXQ_API bool fxqbase_bind_after(fxq_session *s, size_t stage, bool condition);

/* Whether a kernel is the library's own, and not a caller's. */
FXQ_API bool fxqbase_is_builtin(fxq_context *ctx, const kernel *k);
/* The bytes of work_memory() that the call's eval asks for. It evaluates the call on zeros. */
FXQ_API size_t fxqbase_work_bytes(const op_call *c);

#endif
