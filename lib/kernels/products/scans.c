/* Passes over all of a layer's weights, written so that the compiler vectorizes them. They have a
 * file of their own because total_of() takes twice as long when it is inlined. */
#include "kernels/products/panels.h"

#include <stdlib.h>

/* Both forms are written as distances between bytes, for which processors have one instruction. */
int32_t total_of(const int8_t *weights, int64_t count, bool magnitudes) {
    const uint8_t origin = magnitudes ? 128 : 0;
    int32_t total = 0;
    for (int64_t k = 0; k < count; k++)
        total += abs((uint8_t)(weights[k] + 128) - origin);
    return total - (128 - origin) * (int32_t)count;
}

bool pairs_fit(const int8_t *weights, int64_t count) {
    enum { LIMIT = INT16_MAX / UINT8_MAX };
    uint16_t largest = 0;
    for (int64_t i = 0; i < count; i += 2) {
        uint16_t shifted = (uint16_t)(weights[i] + weights[i + 1] + LIMIT);
        largest = shifted > largest ? shifted : largest;
    }
    return largest <= 2 * LIMIT;
}
