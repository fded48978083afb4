#include "base/maths/maths.h"

#include "base/maths/circular.h"
#include "base/maths/logarithm.h"

#include <string.h>

#define DEFINE_MATHS(name)              \
    float maths_##name(float x) {       \
        return vf_##name(vf_set(x))[0]; \
    }
MATHS_FUNCTIONS(DEFINE_MATHS)

float maths_pow(float x, float y) {
    return vf_pow(vf_set(x), vf_set(y))[0];
}

float maths_atan2(float y, float x) {
    return vf_atan2(vf_set(y), vf_set(x))[0];
}

/* The angle is an integer times a power of two. The bits of 2 / pi that this power lifts above 2
 * give whole turns, so only the 96 after them are multiplied (Payne and Hanek's method). */
int count_right_angles(float angle, float *rest) {
    /* 2 / pi, with the point after the first word. */
    static const uint32_t bits[] = {0,          0xa2f9836e, 0x4e441529, 0xfc2757d1,
                                    0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};
    uint32_t raw = 0;
    memcpy(&raw, &angle, sizeof raw);
    uint64_t whole = (raw & 0x7fffff) | 0x800000;
    uint32_t first = (raw >> 23) - 120;
    uint64_t parts[3];
    for (uint32_t i = 0, word = first / 32; i < 3; i++, word++)
        parts[i] =
            whole * (uint32_t)(((uint64_t)bits[word] << 32 | bits[word + 1]) >> (32 - first % 32));
    /* In units of 2^-62 right angles. */
    uint64_t turn = (parts[0] << 32) + parts[1] + (parts[2] >> 32);
    *rest = isinf(angle) ? NAN : (float)((double)(int64_t)(turn << 2) * (M_PI_2 * 0x1p-64));
    return (int)((turn + ((uint64_t)1 << 61)) >> 62);
}
