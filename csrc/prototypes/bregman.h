// Bregman divergences D(x, c) = phi(x) - phi(c) - grad phi(c) . (x - c), in forms that stay
// accurate where x is near c. `coterie.core` defines the same ones for Python.
#pragma once

#include <math.h>

#include "runtime/matrix.h"

typedef enum {
    BREGMAN_SQUARED,       // phi = sum x^2. Mahalanobis is this on whitened rows.
    BREGMAN_KL,            // phi = sum x log x - x, for x >= 0.
    BREGMAN_ITAKURA_SAITO, // phi = -sum log x, for x > 0.
    BREGMAN_CUSTOM,        // The caller supplies values of phi and its gradient.
} divergence_kind;

// x / c - 1 - log(x / c), for positive x and c.
static inline double itakura_saito_term(double x, double c) {
    double t = (x - c) / c;
    if (fabs(t) < 0x1p-10)
        return t * t * (1.0 / 2 - t * (1.0 / 3 - t * (1.0 / 4 - t * (1.0 / 5 - t * (1.0 / 6)))));
    return t - (fabs(t) < 0.5 ? log1p(t) : log(x) - log(c));
}

// x log(x / c) - x + c, which is infinite where c is 0 and x is not.
static inline double kl_term(double x, double c) {
    if (x == 0) return c;
    if (c == 0) return INFINITY;
    return c < 2 * x ? x * itakura_saito_term(c, x) : (c - x) - x * (log(c) - log(x));
}

// One feature's share of any divergence but a custom one.
INLINE double divergence_term(divergence_kind kind, double x, double c) {
    if (kind == BREGMAN_KL) return kl_term(x, c);
    return kind == BREGMAN_ITAKURA_SAITO ? itakura_saito_term(x, c) : (x - c) * (x - c);
}
