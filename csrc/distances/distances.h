// Whole-table operations of the distance engine, and the passes over rows that precede them.
#pragma once

#include "distances/pairs.h"

// Writes the table to `out`, as `real`. For `same` pairs one triangle is computed and mirrored.
status distance_matrix(context *ctx, const pairs *source, void *out) PER_BUILD(distance_matrix);

typedef struct {
    int32_t column;
    double distance;
    double runner_up; // This is a lower bound on the distance to any other column.
} nearest_two;

// Finds the nearest of `columns` for at most BLOCK_ROWS rows. Ties go to the first.
status nearest_in_blocks(const pairs *source, selection rows, selection columns,
                         block_scratch *scratch, nearest_two *found) PER_ISA(nearest_in_blocks);

// Finds the largest absolute stored value. The result is NaN or infinity if X holds one.
status largest_magnitude(const context *ctx, const matrix *X,
                         double *magnitude) PER_BUILD(largest_magnitude);

// Computes the shift and scale that make each row a unit vector. The shift is its mean, unless
// `shifts` is NULL. The scale is the inverse of its norm after the shift, or 0 for a zero row.
status unit_row_factors(const context *ctx, const matrix *X, double *shifts,
                        double *scales) PER_ISA(unit_row_factors);
