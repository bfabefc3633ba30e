// Empty clusters, in rising order, take the rows farthest from their centers. Ties: the lowest row.
//
// A row is passed over if it has no weight, is its cluster's last, or lies on its center up to
// rounding. Every refill therefore lowers the inertia, and refills cannot go on for ever.
#include "containers/heap.h"
#include "kmeans/lloyd.h"

#define ROUNDING_NOISE (4 * DBL_EPSILON)

status costliest_rows(const context *ctx, const assignment *rows, int32_t *offered,
                      int64_t *count) {
    SCOPED_ARENA(memory);
    double *noise;
    heap kept = {.items = offered}; // Keys are negated costs, so the cheapest row is on top.
    ALLOCATE(&memory, kept.keys, rows->k);
    ALLOCATE_ZEROS(&memory, noise, rows->k);
    for (int64_t at = 0; rows->centers && at < rows->k * rows->d; at++) {
        double rounding = rows->centers[at] * ROUNDING_NOISE;
        noise[at / rows->d] += rounding * rounding;
    }
    for (int32_t row = 0; row < rows->n; row++) {
        double cost = rows->costs[row];
        if (row % VALUES_PER_CHECKPOINT == 0) TRY(checkpoint(ctx));
        if (!(cost > noise[rows->labels[row]] && weight_of(rows->weights, row) > 0)) continue;
        if (kept.count < rows->k) heap_push(&kept, GREATEST_ON_TOP, -cost, row);
        else if (-cost < kept.keys[0]) heap_replace_top(&kept, GREATEST_ON_TOP, -cost, row);
    }
    *count = kept.count;
    return sort_by_key(ctx, kept.keys, kept.items, kept.count);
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
    double *errors, total;
    int64_t *sizes, count;
    int32_t *offered, *donors, *targets;
    ALLOCATE(&memory, errors, km->n);
    ALLOCATE(&memory, sizes, km->k);
    ALLOCATE(&memory, offered, km->k);
    ALLOCATE(&memory, donors, km->k);
    ALLOCATE(&memory, targets, km->k);
    TRY(total_error(&km->search, km->labels, NULL, errors, &total));
    assignment rows = {km->n, km->k, km->d, km->labels, errors, km->problem->weights, km->centers};
    TRY(costliest_rows(km->ctx, &rows, offered, &count));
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
