#include "lower/cpu/layer.h"

#include <stdlib.h>

/* Both are written as distances between bytes, for which processors have one instruction. */
int32_t total_of(const int8_t *weights, int64_t count, bool magnitudes) {
    const uint8_t origin = magnitudes ? 128 : 0;
    int32_t total = 0;
    for (int64_t k = 0; k < count; k++)
        total += abs((uint8_t)(weights[k] + 128) - origin);
    return total - (128 - origin) * (int32_t)count;
}
