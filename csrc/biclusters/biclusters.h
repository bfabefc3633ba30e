// Submatrices whose rows rise and fall together.
#pragma once

#include "runtime/dispatch.h"
#include "runtime/pool.h"

typedef struct {
    matrix masked, original; // Dense, of one shape. Earlier biclusters are noise in the first.
    double origin;           // It is subtracted from every value, so that means stay accurate.
    double limit;            // The greatest mean squared residue.
    double negligible;       // A row or column that scores at most this may always join.
    double alpha;            // At least 1.
} bicluster_problem;

// Flags the rows and columns of one bicluster, and gives its residue in `original`.
status find_bicluster(context *ctx, const bicluster_problem *problem, uint8_t *rows,
                      uint8_t *columns, double *residue) PER_ISA(find_bicluster);
