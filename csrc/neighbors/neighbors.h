// Exact neighbour queries. Results are ordered by (distance, column).
#pragma once

#include "neighbors/search.h"

// With `skip_self`, query i does not find column i.

// Fills k columns and distances for each query. Places that stay empty get -1 and infinity.
status knn(context *ctx, const neighbor_problem *problem, int64_t k, bool skip_self,
           int64_t *columns, double *distances) PER_ISA(knn);

// The number of columns within `radius` of each query, inclusive.
status count_within(context *ctx, const neighbor_problem *problem, double radius, bool skip_self,
                    int64_t *counts) PER_ISA(count_within);

// Those columns. `starts` holds the running sums of the counts, from 0.
status list_within(context *ctx, const neighbor_problem *problem, double radius, bool skip_self,
                   const int64_t *starts, int32_t *columns, double *distances) PER_ISA(list_within);
