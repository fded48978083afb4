/* The trigonometric functions and their inverses. See lanes.h. */
#ifndef FXQ_BASE_MATHS_CIRCULAR_H
#define FXQ_BASE_MATHS_CIRCULAR_H

#include "base/maths/lanes.h"
#include "base/maths/maths.h"

/* The sum of these three is pi / 2, to 72 bits. */
#define RIGHT_ANGLE 0x1.921fb6p0F
#define RIGHT_ANGLE_LOW -0x1.777a5cp-25F
#define RIGHT_ANGLE_LOWEST -0x1.ee59dap-50F

/* The sine and cosine of what is left of an angle after a whole number of right angles, which is in
 * the low bits of `quadrant`. */
typedef struct reduced_angle {
    vf sine, cosine;
    vbits quadrant;
} reduced_angle;

/* Beyond this, three parts of pi / 2 are too few. */
#define LARGE_ANGLE 0x1p17F

/* Takes the angles, and corrects what is left of the large ones and their count plus ROUNDER. */
static __attribute__((noinline, cold, unused)) void reduce_large_angles(vf parts[3]) {
    for (int i = 0; i < LANES; i++) {
        float rest = parts[1][i];
        if (parts[0][i] > LARGE_ANGLE)
            parts[2][i] = ROUNDER + (float)count_right_angles(parts[0][i], &rest);
        parts[1][i] = rest;
    }
}

INLINE reduced_angle reduce_angle(vf size) {
    vf shifted = vf_fma(size, vf_set((float)M_2_PI), vf_set(ROUNDER));
    vf n = shifted - ROUNDER;
    vf r = vf_fma(n, vf_set(-RIGHT_ANGLE), size);
    r = vf_fma(n, vf_set(-RIGHT_ANGLE_LOWEST), vf_fma(n, vf_set(-RIGHT_ANGLE_LOW), r));
    if (vi_any(size > LARGE_ANGLE)) {
        vf parts[] = {size, r, shifted};
        reduce_large_angles(parts);
        r = parts[1];
        shifted = parts[2];
    }
    vf square = r * r;
    return (reduced_angle){
        vf_fma(r * square, POLYNOMIAL(square, -0.0001950554F, 0.00833209511F, -0.166666538F), r),
        POLYNOMIAL(square, 2.44286439e-05F, -0.00138872908F, 0.0416666456F, -0.5F, 1),
        (vbits)shifted};
}

INLINE vf sine_in_quadrant(reduced_angle a, vbits quadrant) {
    return vf_flip(vf_where((quadrant & 1) == 0, a.sine, a.cosine), quadrant << 30);
}

INLINE vf vf_sin(vf x) {
    reduced_angle a = reduce_angle(vf_abs(x));
    return vf_flip(sine_in_quadrant(a, a.quadrant), (vbits)x);
}

INLINE vf vf_cos(vf x) {
    reduced_angle a = reduce_angle(vf_abs(x));
    return sine_in_quadrant(a, a.quadrant + 1);
}

INLINE vf vf_tan(vf x) {
    reduced_angle a = reduce_angle(vf_abs(x));
    vi even = (a.quadrant & 1) == 0;
    return vf_flip(vf_where(even, a.sine, -a.cosine) / vf_where(even, a.cosine, a.sine), (vbits)x);
}

/* asin(t) up to 1/2, and acos(t) / 2 from there. */
INLINE vf small_arc(vf t) {
    const vf half = vf_set(0.5F);
    vf square = vf_if_less(t, half, t * t, vf_fma(t, -half, half));
    vf sine = vf_if_less(t, half, t, vf_sqrt(square));
    return vf_fma(sine * square,
                  POLYNOMIAL(square, 0.0421584137F, 0.0241847374F, 0.0454691537F, 0.0749530941F,
                             0.166667521F),
                  sine);
}

/* That many right angles, less `angle`. */
INLINE vf right_angles_less(float count, vf angle) {
    return count * RIGHT_ANGLE - (angle - count * RIGHT_ANGLE_LOW);
}

INLINE vf vf_asin(vf x) {
    vf arc = small_arc(vf_abs(x));
    return vf_with_sign(vf_if_less(vf_abs(x), vf_set(0.5F), arc, right_angles_less(1, arc + arc)),
                        x);
}

INLINE vf vf_acos(vf x) {
    vf arc = small_arc(vf_abs(x));
    vf near_axis = vf_if_less(x, vf_set(0), right_angles_less(2, arc + arc), arc + arc);
    return vf_if_less(vf_abs(x), vf_set(0.5F), right_angles_less(1, vf_with_sign(arc, x)),
                      near_axis);
}

/* The angle of the point (across, up), neither of which is negative. */
INLINE vf first_quadrant_angle(vf up, vf across) {
    vf t = vf_if_less(across, up, across, up) / vf_if_less(across, up, up, across);
    vf square = t * t;
    vf angle =
        vf_fma(t * square,
               POLYNOMIAL(square, 0.00292022014F, -0.0163660422F, 0.0432087891F, -0.0755195245F,
                          0.106658801F, -0.142110229F, 0.199937686F, -0.333331525F),
               t);
    return vf_if_less(across, up, right_angles_less(1, angle), angle);
}

INLINE vf vf_atan(vf x) {
    return vf_with_sign(first_quadrant_angle(vf_abs(x), vf_set(1)), x);
}

INLINE vf vf_atan2(vf y, vf x) {
    vf up = vf_abs(y);
    /* Two zeros, or two infinities, have no ratio. */
    vf diagonal = vf_if_less(vf_set(0), up, vf_set(RIGHT_ANGLE / 2), up);
    vf angle = vf_where(up == vf_abs(x), diagonal, first_quadrant_angle(up, vf_abs(x)));
    return vf_with_sign(vf_where((vi)x >> 31, right_angles_less(2, angle), angle), y);
}

#endif
