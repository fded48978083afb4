/* In place of those of MinGW's functions that are wrong by more than their last bits. */
#include <math.h>

/* MinGW's reduce an angle by 66 bits of pi, and raise to a whole power by repeated products. These
 * are the ones in Microsoft's DLL, which MinGW's hide. */
extern double (*__imp_sin)(double), (*__imp_cos)(double), (*__imp_pow)(double, double);

double sin(double x) {
    return __imp_sin(x);
}

double cos(double x) {
    return __imp_cos(x);
}

double pow(double x, double y) {
    return __imp_pow(x, y);
}

/* MinGW's cancels near 1. */
double acosh(double x) {
    if (x > 0x1p28)
        return log(x) + M_LN2;
    return x < 1 ? NAN : log1p((x - 1) + sqrt((x - 1) * (x + 1)));
}

/* MinGW's take the double below 0.5 to 1. */
static double half_away(double x) {
    const double whole = trunc(x);
    return fabs(x - whole) >= 0.5 ? whole + copysign(1, x) : whole;
}

double round(double x) {
    return half_away(x);
}

/* GCC would turn a call of round() here into one of llround(). */
long long llround(double x) {
    return (long long)half_away(x);
}
