// Exact neighbor queries. Results are ordered by (distance, column).
#pragma once

#include "neighbors/search.h"

// With `skip_self`, query i does not find column i.

// A list starts out full of placeholders with this column, which sort after every real pair.
#define NO_COLUMN INT32_MAX

// If a query has too few neighbors, the remaining entries get column -1 and an infinite distance.
typedef struct {
    int64_t n_kept; // Only this many of each query's k nearest are stored.
    int64_t *columns;
    double *distances;
    double *farthest;      // Unless NULL, it gets each query's distance to its k-th nearest.
    int32_t *bare_columns; // Unless NULL, it is written instead of `columns` and `distances`.
} knn_output;

INLINE void write_nearest(const knn_output *out, int64_t row, const int32_t *columns,
                          const double *distances) {
    int64_t n_kept = out->n_kept;
    for (int64_t rank = 0, at = row * n_kept; rank < n_kept; rank++, at++) {
        int32_t column = columns[rank] == NO_COLUMN ? -1 : columns[rank];
        if (out->bare_columns) out->bare_columns[at] = column;
        else {
            out->columns[at] = column;
            out->distances[at] = distances[rank];
        }
    }
}

status knn(context *ctx, const neighbor_problem *problem, int64_t k, bool skip_self,
           const knn_output *out) PER_ISA(knn);

// Up to this k, the lists that `knn_by_pairs` keeps for all rows at once are small.
#define LONGEST_SHARED_LIST 256

// This does the work of `knn` when `can_search_pairs` is true.
status knn_by_pairs(context *ctx, const searcher *search, int n_workers, int64_t k, bool skip_self,
                    const knn_output *out) PER_ISA(knn_by_pairs);

// Finds k other rows for each row of `same` pairs, with their exact distances. On average they
// include at least the share `recall` of its k nearest. If that would be no faster than `knn`, it
// writes nothing and sets `is_done` to false.
status approximate_knn(context *ctx, const neighbor_problem *problem, int64_t k, double recall,
                       uint64_t seed, const knn_output *out, bool *is_done)
    PER_ISA(approximate_knn);

// Counts the columns within `radius` of each query, inclusive, in a table of queries x n_classes.
// `classes` has each column's class. It may be NULL if there is only one.
status count_within(context *ctx, const neighbor_problem *problem, double radius, bool skip_self,
                    const int32_t *classes, int64_t n_classes,
                    int64_t *counts) PER_ISA(count_within);

// Lists the columns that `count_within` counted. `starts` holds the running sums of the counts,
// from 0.
status list_within(context *ctx, const neighbor_problem *problem, double radius, bool skip_self,
                   const int64_t *starts, int32_t *columns, double *distances) PER_ISA(list_within);
