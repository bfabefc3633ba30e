// Choosing which of several near rows to keep, given the pairs that a radius join has listed.
#pragma once

#include "runtime/matrix.h"
#include "runtime/pool.h"

// Takes n rows in order, and keeps each unless it is paired with an earlier row that was kept.
// Pair i is of the rows earlier[i] <= later[i]. A pair of a row with itself has no effect.
status keep_in_order(const context *ctx, const int32_t *earlier, const int32_t *later,
                     int64_t n_pairs, int64_t n, uint8_t *is_kept);

// For each row, this holds the nearest kept row before it that has been offered so far.
typedef struct {
    const int32_t *turns;     // Rows are taken in the order of these numbers.
    const int32_t *next_copy; // This links a row to the next one that equals it, or is -1.
    int64_t *nearest;
    double *distances;
} replacements;

// Offers kept[i] to rows[i], and to each of its copies, at distances[i]. Ties: the lowest row.
status offer_kept_rows(const context *ctx, const replacements *best, const int32_t *kept,
                       const int32_t *rows, const double *distances, int64_t n_pairs);
