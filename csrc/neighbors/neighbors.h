// Exact neighbour queries. Results are ordered by (distance, column).
#pragma once

#include "neighbors/search.h"

// With `skip_self`, query i does not find column i.

// A list starts out full of entries that any pair comes before.
#define NO_COLUMN INT32_MAX

// Places that stay empty get -1 and infinity.
typedef struct {
    int64_t n_kept; // Of the k nearest, the first so many are stored for each query.
    int64_t *columns;
    double *distances;
    double *farthest;      // Unless NULL: each query's distance to the k-th.
    int32_t *bare_columns; // Unless NULL, it takes the place of `columns` and `distances`.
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

// The same, where `can_search_pairs`.
status knn_by_pairs(context *ctx, const searcher *search, int n_workers, int64_t k, bool skip_self,
                    const knn_output *out) PER_ISA(knn_by_pairs);

// For `same` pairs: k other rows for each, with their exact distances, that hold at least the share
// `recall` of its k nearest on average. Where that is no quicker than `knn`, it writes nothing and
// `is_done` is false.
status approximate_knn(context *ctx, const neighbor_problem *problem, int64_t k, double recall,
                       uint64_t seed, const knn_output *out, bool *is_done)
    PER_ISA(approximate_knn);

// The number of columns within `radius` of each query, inclusive.
status count_within(context *ctx, const neighbor_problem *problem, double radius, bool skip_self,
                    int64_t *counts) PER_ISA(count_within);

// Lists the columns that `count_within` counted. `starts` holds the running sums of the counts,
// from 0.
status list_within(context *ctx, const neighbor_problem *problem, double radius, bool skip_self,
                   const int64_t *starts, int32_t *columns, double *distances) PER_ISA(list_within);
