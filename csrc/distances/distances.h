// Whole-table operations of the distance engine, and the passes over rows that precede them.
#pragma once

#include "distances/pairs.h"

// Writes the table to `out`, as `real`. For `same` pairs one triangle is computed and mirrored.
status distance_matrix(context *ctx, const pairs *source, void *out) PER_BUILD(distance_matrix);

typedef struct {
    int32_t column;
    double distance;
    double runner_up; // At most the distance to any other column.
} nearest_two;

// The nearest of `columns` for at most BLOCK_ROWS rows. Ties: the first.
status nearest_in_blocks(const pairs *source, selection rows, selection columns,
                         block_scratch *scratch, nearest_two *found) PER_ISA(nearest_in_blocks);

// The largest absolute stored value; NaN or infinity if there is one.
status largest_magnitude(const context *ctx, const matrix *X,
                         double *magnitude) PER_BUILD(largest_magnitude);

// What makes each row a unit vector: its mean, unless `shifts` is NULL, and the inverse of its norm
// after that shift, or 0 for a row with no direction.
status unit_row_factors(const context *ctx, const matrix *X, double *shifts,
                        double *scales) PER_ISA(unit_row_factors);
