/* Transcendental functions of doubles, with the same bits on every machine. They serve where a few
 * values decide something, as in quantizing, and are good to a few units in the last place. */
#ifndef FXQ_BASE_MATHS_DOUBLES_H
#define FXQ_BASE_MATHS_DOUBLES_H

#include <stdint.h>

double double_exp(double x);
double double_log(double x);
/* For x > 0. It loses as many bits as y log(x) has before its point. */
double double_pow(double x, double y);

static inline double squared(double x) {
    return x * x;
}

/* Of a ratio of powers. */
double decibels_of(double ratio);
double ratio_of_decibels(double decibels);

typedef struct phasor {
    double re, im;
} phasor;

/* The point of the unit circle at `part / whole` of a turn, for 0 <= part < whole < 2^50. */
phasor phasor_at(int64_t part, int64_t whole);

#endif
