/* What each kernel's steps use of the code that kernels/used.h marks. A kernel that has no row here
 * gets all of it. */
#include "emit/emitter.h"

#include "kernels/elements.h"
#include "lower/cpu/pools.h"

typedef struct used_step {
    const kernel_set *isa;
    const void *packed, *bound;
    const op_call *call;
} used_step;

static uint64_t elementwise_uses(code_uses *u, const used_step *s) {
#define ELEMENT_NAME(op, from, to) #op "_" #from "_" #to,
    static const char *const names[] = {ELEMENT_FUNCTIONS(ELEMENT_NAME)};
    const element_program *p = s->bound;
    for (int i = 0; i < p->instruction_count; i++)
        use_item(u, "element", names[p->code[i].action.function]);
    return 0;
}

/* The packed weights have the bias and all scales, but for those that come with each call. */
static uint64_t layer_uses(code_uses *u, const used_step *s) {
    const bound_layer *b = s->bound;
    const layer_places *at = &b->places;
    uint64_t read = 1U | 1U << at->residual;
    if (product_uses(u, s->isa, s->packed, &b->plan, s->call->in[at->residual]))
        read |= 1U << at->input_scale | 1U << at->input_zero;
    return ~read;
}

static uint64_t computed_layer_uses(code_uses *u, const used_step *s) {
    computed_uses(u, s->isa, s->bound);
    return 0;
}

static uint64_t float_product_uses(code_uses *u, const used_step *s) {
    (void)s;
    matrix_uses(u);
    return 0;
}

static uint64_t recurrent_code_uses(code_uses *u, const used_step *s) {
    dynamic_linear_uses(u, s->isa);
    return 0;
}

static void use_fold(code_uses *u, fold_kind kind) {
    static const char *const names[FOLD_KINDS] = {
        [FOLD_SUM] = "SUM",
        [FOLD_MAX] = "MAX",
        [FOLD_SUM_S32] = "SUM_S32",
        [FOLD_SUM_S64] = "SUM_S64",
        [FOLD_SUM_CODES] = "SUM_CODES",
        [FOLD_MAX_U8] = "MAX_U8",
        [FOLD_MAX_S32] = "MAX_S32",
        [FOLD_MAX_S64] = "MAX_S64",
        [FOLD_PEAK] = "PEAK",
        [FOLD_SQUARES] = "SQUARES",
    };
    use_item(u, "fold", names[kind]);
    use_item(u, "fold", names[fold_sequel(kind)]);
}

/* The bound struct starts with the plan. */
static uint64_t reduction_uses(code_uses *u, const used_step *s) {
    const reduction_plan *plan = s->bound;
    if (plan->multiplies)
        use_item(u, "fold", "products");
    else
        use_fold(u, plan->kind);
    return 0;
}

static uint64_t pool_uses(code_uses *u, const used_step *s) {
    const bound_pool *b = s->bound;
    use_fold(u, b->plan.kind);
    speak_for(u, "pool");
    if (b->plan.count)
        return 0;
    use_item(u, "pool", "windows");
    if (b->method != POOL_BY_AXES)
        use_item(u, "pool", b->method == POOL_PLANES ? "PLANES" : "DIRECTLY");
    else if (b->plan.kind == FOLD_SUM || b->plan.kind == FOLD_SUM_CODES)
        use_item(u, "pool", "averages");
    return 0;
}

static uint64_t softmax_uses(code_uses *u, const used_step *s) {
    (void)s;
    use_fold(u, FOLD_PEAK);
    use_fold(u, FOLD_MAX);
    use_fold(u, FOLD_SUM);
    return 0;
}

static uint64_t norm_uses(code_uses *u, const used_step *s) {
    (void)s;
    use_fold(u, FOLD_SUM);
    use_fold(u, FOLD_SQUARES);
    return 0;
}

static const struct {
    const char *kernel;
    uint64_t (*note)(code_uses *u, const used_step *s);
} rows[] = {
    {"elementwise", elementwise_uses},
    {"gemm-int8", layer_uses},
    {"gemm-float", layer_uses},
    {"gemm-computed", computed_layer_uses},
    {"matmul-float", float_product_uses},
    {"transposed-float", float_product_uses},
    {"blocks-float", float_product_uses},
    {"blocks-int8", float_product_uses},
    {"recurrent-int8", recurrent_code_uses},
    {"pool", pool_uses},
    {"reduce", reduction_uses},
    {"softmax", softmax_uses},
    {"layer_norm", norm_uses},
};

uint64_t note_uses(code_uses *u, const fxq_program *p, const step *s, const bound_step *b) {
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (strcmp(rows[i].kernel, b->kernel->name) == 0)
            return rows[i].note(u, &(used_step){p->isa, s->packed.data, b->bound, b->op});
    return 0;
}
