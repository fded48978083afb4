/* libfxq-xnnpack: a backend that runs on XNNPACK. It is built only where XNNPACK is found. */
#ifndef FXQ_XNNPACK_H
#define FXQ_XNNPACK_H

#include <fxq/context.h>

FXQ_BEGIN_DECLS

/* Adds the backend "xnnpack" to the context. XNNPACK's memory comes from malloc(), and each session
 * starts threads of its own for it. */
FXQ_API fxq_status fxq_register_xnnpack(fxq_context *ctx);

FXQ_END_DECLS
#endif
