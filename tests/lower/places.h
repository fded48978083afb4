/* Everywhere that a graph can run without a registered backend. */
#ifndef FXQ_TESTS_LOWER_PLACES_H
#define FXQ_TESTS_LOWER_PLACES_H

#include "support/support.h"

typedef struct place {
    const char *backend, *isa;
    int threads;
} place;

/* The reference backend, and then cpu on each instruction set that the processor has. */
static inline bool place_at(int index, place *p) {
    *p = (place){index ? "cpu" : "reference", NULL, 1 + index % 2 * 2};
    for (int i = 0; index && fxq_isa_name(i); i++) {
        p->isa = fxq_isa_name(i);
        index -= fxq_isa_available(p->isa);
    }
    return !index;
}

#define EACH_PLACE(p) for (int index = 0; place_at(index, &(p)); index++)

#endif
