/* The little arithmetic that would otherwise need libm. Inline and
 * async-signal-safe; good to about twelve digits. */
#ifndef PROF_BASE_MATHS_H
#define PROF_BASE_MATHS_H

#include <stdint.h>
#include <string.h>

#define PROF_LN_2 0.6931471805599453

/* The natural logarithm of a positive normal number. */
static inline double prof_log(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    int exponent = (int)(bits >> 52) - 1023;
    bits = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1023) << 52;
    memcpy(&x, &bits, sizeof x);
    /* Now 1 <= x < 2, and ln x = 2 atanh z with z at most a third. */
    double z = (x - 1) / (x + 1);
    double sum = 0;
    for (int odd = 23; odd >= 1; odd -= 2)
        sum = sum * z * z + 1.0 / odd;
    return exponent * PROF_LN_2 + 2 * z * sum;
}

/* e^x - 1 for x <= 0, accurate near 0 too. */
static inline double prof_expm1(double x) {
    if (x < -40)
        return -1;
    int halvings = 0;
    for (; x < -0.0625; halvings++)
        x /= 2;
    double result = 0;
    for (int term = 8; term >= 1; term--)
        result = (result + 1) * x / term;
    for (; halvings > 0; halvings--)
        result *= result + 2;
    return result;
}

/* 0 for x <= 0. */
static inline double prof_sqrt(double x) {
    if (x <= 0)
        return 0;
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits = (bits >> 1) + (UINT64_C(1023) << 51); /* halving the exponent gives a first guess */
    double root;
    memcpy(&root, &bits, sizeof root);
    for (int step = 0; step < 5; step++)
        root = (root + x / root) / 2;
    return root;
}

#endif
