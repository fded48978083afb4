/* The elementwise microkernels of one instruction set. Each gives the bits of its op's eval. */
#include "kernels/elements/casts.h"
#include "kernels/elements/codes.h"
#include "kernels/elements/floats.h"
#include "kernels/elements/plain.h"
#include "kernels/elements/quotients.h"
#include "kernels/used.h"

static void spread(const char *x, char *y, int64_t count, int64_t times, int size) {
    typedef uint64_t words __attribute__((vector_size(sizeof(vf))));
    typedef uint64_t narrow_words __attribute__((vector_size(16)));
    const int64_t bytes = times * size;
    for (; count > 0; count--, x += size, y += bytes) {
        uint64_t word = size == 4   ? *(const uint32_t *)x * 0x0000000100000001U
                        : size == 1 ? *(const uint8_t *)x * 0x0101010101010101U
                        : size == 2 ? *(const uint16_t *)x * 0x0001000100010001U
                                    : *(const uint64_t *)x;
        words wide = word + (words){0};
        narrow_words narrow = {word, word};
        if (bytes <= (int64_t)sizeof narrow)
            memcpy(y, &narrow, sizeof narrow);
        else
            for (int64_t at = 0; at < bytes; at += sizeof wide)
                memcpy(y + at, &wide, sizeof wide);
    }
}

typedef struct microkernel {
    element_function *run;
    uint8_t round, sizes[3], result_size;
} microkernel;

#define ROW(op, from, to)                                                                    \
    {IF_USED(element, op##_##from##_##to, op##_##from##_##to),                               \
     op##_##from##_##to##_round,                                                             \
     {op##_##from##_##to##_first, op##_##from##_##to##_others, op##_##from##_##to##_others}, \
     sizeof(type_##to)},
static const microkernel microkernels[] = {OWN_FUNCTIONS(ROW)};

/* Runs the microkernel on its last elements, from `done` on, by giving it a whole round. */
static __attribute__((noinline)) void finish(const void *const in[3], char *out, int64_t done,
                                             int count, const element_action *l) {
    enum { WIDTH = sizeof(vb) };
    const microkernel *m = &microkernels[l->function];
    vb padded[4][sizeof(int64_t)];
    const void *own[3];
    NOT_UNROLLED
    for (int i = 0; i < 3; i++) {
        own[i] = i && in[i] == in[0] && m->sizes[i] == m->sizes[0] ? own[0] : padded[i];
        const uint8_t *from = (const uint8_t *)in[i] + done * l->step[i] * m->sizes[i];
        const int bytes = count * m->sizes[i];
        const int wanted = own[i] == padded[i] ? m->round * m->sizes[i] : 0;
        NOT_UNROLLED
        for (int at = 0; at < wanted; at += WIDTH)
            padded[i][at / WIDTH] =
                at < bytes ? vb_load(from + at, (int)min64(bytes - at, WIDTH)) : (vb){0};
    }
    m->run(own[0], own[1], own[2], padded[3], m->round, l);
    NOT_UNROLLED
    for (int at = 0, bytes = count * m->result_size; at < bytes; at += WIDTH)
        vb_store((uint8_t *)out + done * m->result_size + at, padded[3][at / WIDTH],
                 (int)min64(bytes - at, WIDTH));
}

/* The same for the usual case, in which a round is one vector of words throughout. */
INLINE void finish_words(const char *x, const char *y, char *out, int64_t done, int count,
                         const element_action *l) {
    const microkernel *m = &microkernels[l->function];
    const int64_t skipped = done * m->result_size;
    const int words = count * m->result_size / (int)sizeof(float);
    vf own[] = {vf_load((const float *)(x + skipped * l->step[0]), words),
                vf_load((const float *)(y + skipped * l->step[1]), words)};
    m->run(&own[0], &own[1], own, own, m->round, l);
    vf_store((float *)(out + skipped), own[0], words);
}

static __attribute__((noinline)) unsigned apply_unevenly(const void *x, const void *y,
                                                         const void *z, void *out, int64_t count,
                                                         const element_action *l) {
    const microkernel *m = &microkernels[l->function];
    const int left = (int)(count & (m->round - 1));
    const int64_t whole = count - left;
    if (m->result_size >= sizeof(float) && m->sizes[0] == m->result_size)
        finish_words(x, y, out, whole, left, l);
    else
        finish((const void *[]){x, y, z}, out, whole, left, l);
    return whole ? m->run(x, y, z, out, whole, l) : 0;
}

extern const element_kernels elements_avx2;

static unsigned apply(const void *x, const void *y, const void *z, void *out, int64_t count,
                      const element_action *l) {
#if defined(FXQ_SIMD_AVX512)
    if (l->function >= COUNT_OF(microkernels))
        return elements_avx2.apply(x, y, z, out, count, l);
#endif
    const microkernel *m = &microkernels[l->function];
    return (count & (m->round - 1) ? apply_unevenly : m->run)(x, y, z, out, count, l);
}

const element_kernels FOR_ISA(elements) = {apply, spread};
