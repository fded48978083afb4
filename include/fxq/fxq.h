/* All of libfxq. io.h, dump.h and xnnpack.h each bring in another library. */
#ifndef FXQ_FXQ_H
#define FXQ_FXQ_H

#include <fxq/backend.h>
#include <fxq/context.h>
#include <fxq/edit.h>
#include <fxq/encoding.h>
#include <fxq/file.h>
#include <fxq/graph.h>
#include <fxq/harm.h>
#include <fxq/measure.h>
#include <fxq/op.h>
#include <fxq/pass.h>
#include <fxq/plan.h>
#include <fxq/quantize.h>
#include <fxq/rewrite.h>
#include <fxq/run.h>
#include <fxq/settings.h>
#include <fxq/state.h>
#include <fxq/target.h>
#include <fxq/tensor.h>
#include <fxq/vectors.h>
#include <fxq/verdict.h>

#endif
