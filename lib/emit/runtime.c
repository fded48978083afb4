/* What emitted code has in place of a session, a thread pool and a context. It is carried as text
 * like the kernels, and is never linked into the library. The emitter's own text names all that
 * starts with `emitted_`. */
#include "base/os/pool.h"
#include "ir/op/op.h"

#include <fxq/backend.h>

int pool_threads(const pool *p) {
    (void)p;
    return 1;
}

void pool_run(pool *p, int64_t count, pool_task *task, const void *job) {
    (void)p;
    for (int64_t i = 0; i < count; i++)
        task(job, i, 0);
}

void error_set(fxq_context *ctx, fxq_status status, const char *format, ...) {
    (void)format;
    if (ctx)
        ctx->status = status;
}

/* The op `check` composes a message, which nobody can read here. */
void text_add(text *t, const char *string) {
    (void)t, (void)string;
}

void dim_print(text *out, const dim_table *t, fxq_dim d) {
    (void)out, (void)t, (void)d;
}

const char *text_string(const text *t) {
    (void)t;
    return "";
}

void text_free(text *t) {
    (void)t;
}

void *work_memory(fxq_context *ctx, uint64_t count, uint64_t size) {
    if (!size || count <= ctx->work.capacity / size)
        return ctx->work.memory;
    ctx->status = FXQ_ERROR_MEMORY;
    return NULL;
}

/* Where an operand lies: `base` is one of these, or EMITTED_INPUT plus the input's index. */
enum { EMITTED_ABSENT, EMITTED_ARENA, EMITTED_CONSTANT, EMITTED_INPUT };

typedef struct emitted_place {
    uint32_t base, offset;
} emitted_place;

typedef struct emitted_step {
    bool (*run)(const fxq_kernel_call *call);
    emitted_place bound, packed, scratch;
    uint32_t first_place, argument_count, result_count;
} emitted_step;

typedef struct emitted_frame {
    const emitted_step *steps;
    const emitted_place *places; /* each step's arguments, and then its results */
    const struct fxq_kernel_set *isa;
    const unsigned char *constants;
    unsigned char *arena;
    const void *const *inputs;
    const void **arguments; /* room for those of any step */
} emitted_frame;

/* As emit/interface.c documents them. */
enum { EMITTED_BAD_DATA = 1, EMITTED_LOST_NAN, EMITTED_BAD_ARENA, EMITTED_BAD_ROUNDING };

int emitted_run_steps(const emitted_frame *f, uint32_t first, uint32_t end);
bool emitted_evaluate(const fxq_kernel_call *k, const fxq_op *op, void (*eval)(const op_call *c),
                      fxq_tensor *types, const fxq_tensor **in, int count, size_t work_bytes);
bool emitted_rounds_exactly(void);

static const void *emitted_address(const emitted_frame *f, emitted_place p) {
    if (p.base == EMITTED_ABSENT)
        return NULL;
    const unsigned char *base = p.base == EMITTED_ARENA      ? f->arena
                                : p.base == EMITTED_CONSTANT ? f->constants
                                                             : f->inputs[p.base - EMITTED_INPUT];
    return base + p.offset;
}

int emitted_run_steps(const emitted_frame *f, uint32_t first, uint32_t end) {
    for (const emitted_step *s = f->steps + first; s < f->steps + end; s++) {
        const emitted_place *next = f->places + s->first_place;
        void *results[MAX_RESULTS];
        atomic_bool lost_nan = false;
        for (uint32_t i = 0; i < s->argument_count; i++)
            f->arguments[i] = emitted_address(f, *next++);
        for (uint32_t i = 0; i < s->result_count; i++)
            results[i] = (void *)emitted_address(f, *next++);
        const fxq_kernel_call call = {
            .bound = emitted_address(f, s->bound),
            .in = f->arguments,
            .out = results,
            .scratch = (void *)emitted_address(f, s->scratch),
            .packed = emitted_address(f, s->packed),
            .isa = f->isa,
            .lost_nan = &lost_nan,
        };
        if (!s->run(&call))
            return EMITTED_BAD_DATA;
        if (lost_nan)
            return EMITTED_LOST_NAN;
        /* The next step may use this one's memory for another type. */
        __asm__ volatile("" ::: "memory");
    }
    return 0;
}

/* A step that has no kernel. Its literals are in place of the bound struct. `types` has those of
 * its `count` arguments and then of its results, and `in` has room for the arguments. */
bool emitted_evaluate(const fxq_kernel_call *k, const fxq_op *op, void (*eval)(const op_call *c),
                      fxq_tensor *types, const fxq_tensor **in, int count, size_t work_bytes) {
    fxq_context ctx = {.work = {k->scratch, work_bytes}};
    for (int i = 0; i < count; i++) {
        types[i].data = (void *)k->in[i];
        in[i] = k->in[i] ? &types[i] : NULL;
    }
    for (int i = 0; i < op_result_count(op); i++)
        types[count + i].data = k->out[i];
    eval(&(op_call){op, &ctx, NULL, count, in, k->bound, types + count, k->lost_nan});
    return !failed(&ctx);
}

/* False if the compiler has fused a multiply and an add against the pragma, as Clang does under
 * -ffp-contract=fast, or if the thread does not round to nearest. */
bool emitted_rounds_exactly(void) {
    volatile float factor = 0x1.001p0F;
    volatile float rounded_square = 0x1.002p0F;
    volatile float over_half_a_unit = 0x1.8p-24F;
    return factor * factor - rounded_square == 0 && 1 + over_half_a_unit > 1;
}
