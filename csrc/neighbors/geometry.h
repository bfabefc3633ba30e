// Some metrics are an increasing function of a sum, or a maximum, over coordinate differences. That
// sum is the "reduced" distance. Trees and filters prune by it, and report the metric's own value.
#pragma once

#include "distances/pairs.h"

typedef enum { NO_NORM, SQUARES, ABSOLUTES, LARGEST } norm;

// A cosine distance is half the squared chord up to rounding, which grows with the width. A small
// one is computed from the chord itself, so nearly parallel rows can still be told apart.
INLINE double chord_slack(const pairs *source, double distance) {
    double relative = (double)(source->rows.n_cols + 8) * 0x1p-50;
    return distance < SMALL_ANGLE / 2 ? relative * distance + 0x1p-1070 : relative;
}

// Under cosine, a zero row has no direction and is at distance 1 from every other row. Kernels read
// it as the origin, which seems nearer than that to every row. So lower bounds hold for it, but
// upper bounds do not.
INLINE bool is_zero_row(const matrix *X, int64_t row) { return scale_of(X, row) == 0; }

// Returns the distance between a query and the equal column of the same number. For a zero row that
// is 0 only if the queries and columns are one set, and otherwise 1.
INLINE double distance_to_itself(const pairs *source, int64_t row) {
    return !source->same && is_zero_row(&source->rows, row);
}

// Prepares rows for methods that need upper bounds too. `out` is X itself if it has no zero row.
// Otherwise it is a copy of the unit rows in which each zero row lies far from all the others.
status isolate_zero_rows(arena *memory, const matrix *X, matrix *out) PER_ISA(isolate_zero_rows);

INLINE norm norm_of(const pairs *source) {
    if (is_sparse(&source->rows) || source->weights) return NO_NORM;
    switch (source->kind) {
    case SQEUCLIDEAN:
    case EUCLIDEAN:
    case ARC:
    case COSINE: return SQUARES;
    case MANHATTAN: return ABSOLUTES;
    case CHEBYSHEV: return LARGEST;
    default: return NO_NORM;
    }
}

// Returns a norm for pruning a tree. For MINKOWSKI it is one that never exceeds the metric.
INLINE norm pruning_norm(const pairs *source) {
    return source->kind != MINKOWSKI ? norm_of(source) : source->p > 2 ? LARGEST : SQUARES;
}

// Converts a reduced distance to the metric's value, for all kinds but COSINE and MINKOWSKI.
INLINE double distance_from_reduced(metric_kind kind, double reduced) {
    return kind == EUCLIDEAN ? sqrt(reduced)
           : kind == ARC     ? arc_of_squared_chord(reduced)
                             : reduced;
}

// Converts `distance` to a reduced distance, allowing for rounding. With side = 1, no pair within
// `distance` exceeds the result. With side = -1, every pair below the result is nearer than
// `distance`.
INLINE double reduced_bound(const pairs *source, double distance, int side) {
    if (distance <= 0) return distance;
    switch (source->kind) {
    case EUCLIDEAN: return distance * distance * (1 + side * 0x1p-50);
    case COSINE: return 2 * distance + side * chord_slack(source, distance);
    case MINKOWSKI: // No reduced distance proves a pair near. The margin covers exp and log.
        return side < 0 ? 0 : (source->p > 2 ? distance : distance * distance) * (1 + 0x1p-30);
    case ARC: {
        if (distance >= M_PI && side > 0) return INFINITY;
        double chord = 2 * sin(fmin(distance, M_PI) / 2);
        return chord * chord * (1 + side * 0x1p-48);
    }
    default: return distance;
    }
}
