// Empty clusters, in rising order, take the rows farthest from their centers. Ties: the lowest row.
//
// A row is passed over if it has no weight, is its cluster's last, or lies on its center up to
// rounding. Every refill therefore lowers the inertia, and refills cannot go on for ever.
#include "containers/heap.h"
#include "kmeans/lloyd.h"

#define ROUNDING_NOISE (4 * DBL_EPSILON)

// The given squared distances of dense rows were summed across vector lanes, so their last digits
// depend on the instruction set. A row that may cost more than `least` is measured again in feature
// order. Sparse rows are summed alike everywhere.
static double deciding_cost(const assignment *rows, int32_t row, double least) {
    double cost = rows->costs[row];
    if (!rows->X || is_sparse(rows->X)) return cost;
    int64_t d = rows->X->n_cols;
    if (cost * (1 + (double)(d + 8) * 2 * DBL_EPSILON) <= least) return cost;
    matrix centers = dense_matrix(rows->centers, FLOAT64, rows->k, d);
    return exact_squared_distance(rows->X, row, &centers, rows->labels[row]);
}

status costliest_rows(const context *ctx, const assignment *rows, int32_t *offered, double *costs,
                      int64_t *count) {
    SCOPED_ARENA(memory);
    double *noise;
    heap kept = {costs, offered, 0}; // Keys are negated costs, so the cheapest row is on top.
    int64_t d = rows->X ? rows->X->n_cols : 0, unchecked = 0;
    ALLOCATE_ZEROS(&memory, noise, rows->k);
    for (int64_t at = 0; at < rows->k * d; at++) {
        double rounding = rows->centers[at] * ROUNDING_NOISE;
        noise[at / d] += rounding * rounding;
    }
    for (int32_t row = 0; row < rows->n; row++) {
        TRY(check_after(ctx, 1 + d, &unchecked));
        double least = noise[rows->labels[row]];
        if (kept.count == rows->k) least = fmax(least, -kept.keys[0]);
        double cost = deciding_cost(rows, row, least);
        if (!(cost > least && weight_of(rows->weights, row) > 0)) continue;
        if (kept.count < rows->k) heap_push(&kept, GREATEST_ON_TOP, -cost, row);
        else heap_replace_top(&kept, GREATEST_ON_TOP, -cost, row);
    }
    *count = kept.count;
    TRY(sort_by_key(ctx, kept.keys, kept.items, kept.count));
    for (int64_t i = 0; i < kept.count; i++) costs[i] = -costs[i];
    return OK;
}

void refill_targets(const int32_t *donors, int64_t count, int64_t *sizes, int64_t k,
                    int32_t *targets) {
    int32_t empty = 0;
    for (int64_t i = 0; i < count; i++) {
        while (empty < k && sizes[empty] > 0) empty++;
        targets[i] = empty < k && sizes[donors[i]] > 1 ? empty : NO_CLUSTER;
        if (targets[i] == NO_CLUSTER) continue;
        sizes[donors[i]]--;
        sizes[empty]++;
    }
}

status refill_empty_clusters(lloyd_state *km, int64_t *n_refilled) {
    *n_refilled = 0;
    int64_t first_empty = 0;
    while (first_empty < km->k && count_members(km, first_empty) > 0) first_empty++;
    if (first_empty == km->k) return OK;

    SCOPED_ARENA(memory);
    double *errors, *costs, total;
    int64_t *sizes, count;
    int32_t *offered, *donors, *targets;
    ALLOCATE(&memory, errors, km->n);
    ALLOCATE(&memory, costs, km->k);
    ALLOCATE(&memory, sizes, km->k);
    ALLOCATE(&memory, offered, km->k);
    ALLOCATE(&memory, donors, km->k);
    ALLOCATE(&memory, targets, km->k);
    TRY(total_error(&km->search, km->labels, NULL, errors, &total));
    assignment rows = {km->n,           km->k,      km->labels, errors, km->problem->weights,
                       &km->problem->X, km->centers};
    TRY(costliest_rows(km->ctx, &rows, offered, costs, &count));
    for (int64_t c = 0; c < km->k; c++) sizes[c] = count_members(km, c);
    for (int64_t i = 0; i < count; i++) donors[i] = km->labels[offered[i]];
    refill_targets(donors, count, sizes, km->k, targets);
    for (int64_t i = 0; i < count; i++) {
        if (targets[i] == NO_CLUSTER) continue;
        move_row(km, offered[i], targets[i]);
        ++*n_refilled;
    }
    return OK;
}
