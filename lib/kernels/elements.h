/* The engine for elementwise expressions with broadcasting.
 *
 * A *program* is a list of instructions, each of which applies one microkernel to operands or to
 * earlier results. The engine cuts the result into blocks, and runs the whole program on one block
 * before the next, so that values in between never leave the first-level cache. A microkernel sees
 * only contiguous elements, or one element repeated. An operand that is neither within a block,
 * such as a short row of biases, is first copied out in full, and that copy serves for as many
 * blocks as it stays the same. */
#ifndef FXQ_KERNELS_ELEMENTS_H
#define FXQ_KERNELS_ELEMENTS_H

#include "base/os/pool.h"
#include "kernels/kernels.h"

#include <fxq/tensor.h>

/* The microkernels, as X(op, the operands' type, the result's type). `where` is listed by width. */
/* clang-format off */
#define ON_FLOATS(X, op) X(op, F32, F32)
#define ON_NUMBERS(X, type)                                                                        \
    X(add, type, type) X(sub, type, type) X(mul, type, type) X(minimum, type, type)                \
    X(maximum, type, type) X(neg, type, type) X(abs, type, type) X(equal, type, BOOL)              \
    X(less, type, BOOL) X(less_equal, type, BOOL)
#define ON_BITS(X, type)                                                                           \
    X(bitwise_and, type, type) X(bitwise_or, type, type) X(bitwise_xor, type, type)                \
    X(shift_left, type, type) X(shift_right, type, type)
#define COSTLY_ELEMENT_FUNCTIONS(X)                                                                \
    ON_FLOATS(X, exp) ON_FLOATS(X, sigmoid) ON_FLOATS(X, silu) ON_FLOATS(X, tanh)                  \
    ON_FLOATS(X, softplus) ON_FLOATS(X, mish) ON_FLOATS(X, erf) ON_FLOATS(X, gelu)                 \
    ON_FLOATS(X, gelu_tanh) ON_FLOATS(X, elu) ON_FLOATS(X, log) ON_FLOATS(X, sin)                  \
    ON_FLOATS(X, cos) ON_FLOATS(X, pow)
#define CHEAP_ELEMENT_FUNCTIONS(X)                                                                 \
    ON_NUMBERS(X, F32) ON_FLOATS(X, div) ON_FLOATS(X, relu) ON_FLOATS(X, clamp)                    \
    ON_FLOATS(X, leaky_relu) ON_FLOATS(X, hardsigmoid) ON_FLOATS(X, hardswish) ON_FLOATS(X, sqrt)  \
    ON_FLOATS(X, reciprocal) ON_FLOATS(X, floor) ON_FLOATS(X, ceil) ON_FLOATS(X, round)            \
    ON_FLOATS(X, sign) X(where, S32, S32) X(quantize, F32, U8) X(quantize, F32, S8)                \
    X(dequantize, U8, F32) X(dequantize, S8, F32) X(cast, F16, F32) X(cast, F32, F16)              \
    X(cast, S32, F32) X(cast, F32, S32) X(cast, U8, F32) X(cast, F32, U8) X(cast, BOOL, F32)       \
    X(cast, F32, BOOL)
/* The rest are rare, or wait for memory, so they gain little from the widest vectors. */
#define LESSER_CHEAP_FUNCTIONS(X)                                                                  \
    X(isnan, F32, BOOL) X(quantize, F32, S32) X(dequantize, S32, F32) X(where, U8, U8)             \
    X(where, U16, U16) X(where, S64, S64) X(not, BOOL, BOOL) X(and, BOOL, BOOL) X(or, BOOL, BOOL)  \
    X(equal, BOOL, BOOL) X(add, U8, U8) X(sub, U8, U8) X(bitwise_and, U8, U8)                      \
    X(bitwise_or, U8, U8) X(bitwise_xor, U8, U8) ON_NUMBERS(X, S32) ON_BITS(X, S32)                \
    ON_NUMBERS(X, S64) ON_BITS(X, S64) X(relu, S64, S64) X(sign, S64, S64) ON_NUMBERS(X, F64)      \
    X(div, F64, F64) X(sqrt, F64, F64) X(cast, BF16, F32) X(cast, F32, BF16) X(cast, F64, F32)     \
    X(cast, F32, F64) X(cast, S64, F32) X(cast, F32, S64) X(cast, S64, F64) X(cast, S32, S64)      \
    X(cast, S64, S32) X(cast, BOOL, S64) X(cast, S64, BOOL) X(cast, U32, S64) X(cast, U8, S32)     \
    X(cast, S8, S32) X(cast, S32, U8) X(cast, U16, S32) X(cast, S16, S32) X(cast, S32, U16)        \
    X(cast, BOOL, S32) X(cast, S32, BOOL)
#define LESSER_COSTLY_FUNCTIONS(X)                                                                 \
    ON_FLOATS(X, expm1) ON_FLOATS(X, log1p) ON_FLOATS(X, erfc) ON_FLOATS(X, sinh)                  \
    ON_FLOATS(X, cosh) ON_FLOATS(X, asinh) ON_FLOATS(X, acosh) ON_FLOATS(X, atanh)                 \
    ON_FLOATS(X, tan) ON_FLOATS(X, asin) ON_FLOATS(X, acos) ON_FLOATS(X, atan) ON_FLOATS(X, atan2) \
    ON_FLOATS(X, mod) ON_FLOATS(X, fmod) X(exp, F64, F64) X(div, S64, S64) X(mod, S64, S64)        \
    X(fmod, S64, S64) X(pow, S64, S64)
/* clang-format on */
#define MAIN_ELEMENT_FUNCTIONS(X) COSTLY_ELEMENT_FUNCTIONS(X) CHEAP_ELEMENT_FUNCTIONS(X)
#define LESSER_ELEMENT_FUNCTIONS(X) LESSER_CHEAP_FUNCTIONS(X) LESSER_COSTLY_FUNCTIONS(X)
#define ELEMENT_FUNCTIONS(X) MAIN_ELEMENT_FUNCTIONS(X) LESSER_ELEMENT_FUNCTIONS(X)

#define ELEMENT_INDEX(op, from, to) ELEMENT_##op##_##from##_##to,
enum { ELEMENT_FUNCTIONS(ELEMENT_INDEX) ELEMENT_FUNCTION_COUNT };

/* An operand that is repeated has this many copies, or as many as there are results. */
enum { ELEMENT_COPIES = 64 };

/* What a microkernel is told besides its memory. */
typedef struct element_action {
    uint8_t function; /* an ELEMENT_ index */
    uint8_t step[3];  /* of each operand: 1, or 0 if it is repeated */
    bool divides;     /* of quantize */
    union {
        float real[2];    /* min and max, or alpha and beta */
        int32_t codes[2]; /* the lowest and the highest */
    };
} element_action;

enum { ELEMENTS_LOST_NAN = 1, ELEMENTS_DIVIDED_BY_ZERO = 2 };

typedef struct element_kernels {
    /* Runs a microkernel, and returns those flags. After the second it has written nothing. The
     * result may overwrite an operand of the same width. Operands that the op lacks may be any
     * others. */
    unsigned (*apply)(const void *x, const void *y, const void *z, void *out, int64_t count,
                      const element_action *l);
    /* Repeats each of `count` elements `times` times. It may write 64 bytes more. */
    void (*spread)(const char *x, char *y, int64_t count, int64_t times, int size);
} element_kernels;

enum { MOST_ELEMENT_OPERANDS = 10, MOST_INSTRUCTIONS = 64 };

/* Values are numbered: first the operands, and then each instruction's result. */
typedef struct element_instruction {
    element_action action;
    uint8_t in[3];
    uint8_t size;     /* of an element of the result */
    bool is_repeated; /* so are all of its operands, so ELEMENT_COPIES results will do */
    uint16_t slot;    /* the result's offset in a thread's workspace */
} element_instruction;

typedef struct element_operand {
    int64_t stride[FXQ_MAX_RANK]; /* in bytes */
    uint8_t size;
    /* The first axis from which on it is contiguous, and the first from which on it is repeated. */
    uint8_t dense_from, repeated_from;
    uint16_t slot;
} element_operand;

/* Plain data. The instructions are followed by an element_operand for each operand. A block is up
 * to `chunk` indices along the axis `split`, with all of the axes after it. */
typedef struct element_program {
    int operand_count, instruction_count, rank, split;
    int64_t chunk, inner; /* `inner` is the product of those axes */
    int64_t blocks_in_line, blocks, block_cost;
    int64_t size[FXQ_MAX_RANK];
    element_instruction code[];
} element_program;

#define ELEMENT_PROGRAM_BYTES(instructions) \
    (sizeof(element_program) + (instructions) * sizeof(element_instruction) + sizeof(int64_t))

static inline element_operand *element_operands(const element_program *p) {
    return (element_operand *)((char *)p->code +
                               round_up(p->instruction_count * (int64_t)sizeof *p->code,
                                        sizeof(int64_t)));
}

/* The caller has set the two counts, and each instruction's action (but for its steps), operands
 * and size. This sets the rest. Only the tensors' types are read, and the result must not be empty.
 */
void elements_plan(element_program *p, const fxq_tensor *operands, const fxq_tensor *result);
/* Returns the flags of all the microkernels. */
unsigned elements_run(const element_program *p, const element_kernels *kernels, pool *workers,
                      const void *const *in, void *out);

#endif
