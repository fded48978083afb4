/* Binding a session without running it, for the emitter in libfxq-io. libfxq exports these as it
 * does the helpers of base/. */
#ifndef FXQ_LOWER_AHEAD_H
#define FXQ_LOWER_AHEAD_H

#include "exec/session.h"

/* Binds the first stage of a new session to the types of the graph's inputs. */
bool ahead_bind_inputs(fxq_session *s, const fxq_tensor *types);
/* Binds the stage that follows a bound one. If that one ends by reading a bool, this is its value.
 */
bool ahead_bind_after(fxq_session *s, size_t stage, bool condition);

/* Whether a kernel is the library's own, and not a caller's. */
bool ahead_is_builtin(fxq_context *ctx, const kernel *k);
/* The bytes of work_memory() that the call's eval asks for. It evaluates the call on zeros. */
size_t ahead_work_bytes(const op_call *c);

#endif
