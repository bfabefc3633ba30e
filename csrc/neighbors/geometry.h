// Metrics that are a rising function of a sum, or a maximum, over coordinate differences: the
// "reduced" distance. Trees and filters prune by that, and report the metric's own value.
#pragma once

#include "distances/pairs.h"

typedef enum { NO_NORM, SQUARES, ABSOLUTES, LARGEST } norm;

// A cosine distance is half the squared chord up to rounding, which grows with the width. A small
// one is computed from the chord itself, so nearly parallel rows can still be told apart.
INLINE double chord_slack(const pairs *source, double distance) {
    double relative = (double)(source->rows.n_cols + 8) * 0x1p-50;
    return distance < SMALL_ANGLE / 2 ? relative * distance + 0x1p-1070 : relative;
}

// Under cosine, a row of zeros has no direction and is at the distance 1 from every other row. It
// is read as the origin, which is nearer than that to everything. So lower bounds hold for it, and
// upper bounds do not.
INLINE bool is_blank(const matrix *X, int64_t row) { return scale_of(X, row) == 0; }

// Where the queries equal the columns. A blank row is at 0 from itself only if the two are one set.
INLINE double distance_to_itself(const pairs *source, int64_t row) {
    return !source->same && is_blank(&source->rows, row);
}

// For methods that need upper bounds too: X itself if it has no blank row, and else a copy of its
// unit rows in which each blank one lies far from all the others.
status isolate_blank_rows(arena *memory, const matrix *X, matrix *out) PER_ISA(isolate_blank_rows);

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

// A tree can be searched under Minkowski's other powers too, by a norm that is never larger.
INLINE norm pruning_norm(const pairs *source) {
    return source->kind != MINKOWSKI ? norm_of(source) : source->p > 2 ? LARGEST : SQUARES;
}

// The metric's value, for all kinds but COSINE and MINKOWSKI.
INLINE double distance_from_reduced(metric_kind kind, double reduced) {
    return kind == EUCLIDEAN ? sqrt(reduced)
           : kind == ARC     ? arc_of_squared_chord(reduced)
                             : reduced;
}

// No pair within `distance` has a larger reduced distance (side = 1); every pair with a smaller one
// is nearer than `distance` (side = -1).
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
