// Columns sorted once, which both kinds of tree keep sorted by partitioning them stably.
#pragma once

#include "simd/compress.h"
#include "simd/exp_log.h"
#include "tree/tree.h"

// Fills d columns of `count` entries, for the listed rows. Missing values come last, and equal ones
// in the order of the list.
status sort_columns(const context *ctx, const matrix *X, const int32_t *rows, int64_t count,
                    entry *columns) PER_ISA(sort_columns);

// Lists the rows of positive weight.
status weighted_rows(arena *memory, const training_set *data, int32_t **rows,
                     int64_t *count) PER_ISA(weighted_rows);

// Copies the entries of the rows of positive weight, and counts them. May write one more.
INLINE int64_t keep_weighted(const entry *from, int64_t count, const double *weights, entry *to) {
    int64_t n_kept = 0;
    for (int64_t i = 0; i < count; i++) {
        to[n_kept] = from[i];
        n_kept += weight_of(weights, from[i].row) > 0;
    }
    return n_kept;
}

INLINE vec load_entries(const entry *from) {
    vec bits;
    memcpy(&bits, from, sizeof bits);
    return bits;
}

// Stores the chosen ones. May write a whole vector.
INLINE void store_entries(entry *to, vec entries, unsigned chosen) {
    vec packed = chosen_lanes(entries, chosen);
    memcpy(to, &packed, sizeof packed);
}

// The lanes at which the next entry has another key. Reads LANES + 1 entries.
INLINE mask key_changes(const entry *at) {
    ivec differences = ((ivec)load_entries(at) ^ (ivec)load_entries(at + 1)) & UINT32_MAX;
    return lanes_less(splat(1), (vec)(differences | (ivec)splat(1)));
}

INLINE int64_t count_present(const entry *column, int64_t count) {
    while (count > 0 && column[count - 1].key == MISSING_KEY) count--;
    return count;
}

// Returns a threshold between two neighboring values. It is below the upper one even if they are
// adjacent doubles.
INLINE double midpoint(double lower, double upper) {
    double middle = lower / 2 + upper / 2;
    return middle < upper && middle >= lower ? middle : lower;
}

// The sum of x log x over `count` numbers, of which those not above 0 count as 0.
INLINE double sum_x_log_x(const double *values, int64_t count) {
    vec sums = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        vec x = vec_load_first(values + i, min_int(LANES, count - i));
        sums += vec_where(lanes_less(splat(0), x), x * vec_log(vec_abs(x)), splat(0));
    }
    return sum_of_lanes(sums);
}
