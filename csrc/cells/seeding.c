// Greedy k-means++ (Arthur and Vassilvitskii 2007) on estimated distances. The rows lie across the
// tile's lanes, and each of its rows tries one candidate for the next seed.
#include "cells/seeding.h"

// Draws each candidate by its cost, from its own equal share of the total.
static void draw_candidates(generator *rng, const float *costs, int64_t count,
                            int32_t candidates[TILE_ROWS]) {
    double total = 0, passed = 0;
    for (int64_t i = 0; i < count; i++) total += costs[i];
    int32_t i = 0;
    for (int r = 0; r < TILE_ROWS; r++) {
        double target = total * (r + random_uniform(rng)) / TILE_ROWS;
        while (i + 1 < count && passed + costs[i] <= target) passed += costs[i++];
        candidates[r] = i;
    }
}

// Lowers the weighted estimates to the present costs, where those are less, and returns their sum.
static float apply_candidate(float *estimates, const float *weights, const float *costs,
                             int64_t stride) {
    vec sums = {0};
    for (int64_t i = 0; i < stride; i += LANES) {
        // The padding has no weight, but infinite estimates.
        vec own = vec_min(vec_load(estimates + i), splat(FLT_MAX)) * vec_load(weights + i);
        vec_store(estimates + i, own = vec_min(own, vec_load(costs + i)));
        sums += own;
    }
    return sum_of_lanes(sums);
}

status spread_seeds(const context *ctx, const point_format *format, const matrix *X, selection rows,
                    const double *weights, generator *rng, int64_t k, int32_t *seeds) {
    SCOPED_ARENA(memory);
    int64_t stride = round_up(rows.count, LANES), unchecked = 0;
    points table;
    float *packed, *estimates, *shares, *costs;
    TRY(allocate_points(&memory, format, rows.count, &table));
    ALLOCATE(&memory, packed, packed_size(format, rows.count));
    ALLOCATE(&memory, estimates, TILE_ROWS * stride);
    ALLOCATE_ZEROS(&memory, shares, stride);
    ALLOCATE(&memory, costs, stride);
    round_points(X, rows, &table, 0);
    pack_points(&table, row_range(0, rows.count), packed);
    double heaviest = 0;
    for (int64_t i = 0; i < rows.count; i++)
        heaviest = fmax(heaviest, weight_of(weights, selected(rows, i)));
    for (int64_t i = 0; i < rows.count; i++)
        shares[i] = (float)(weight_of(weights, selected(rows, i)) / heaviest);
    for (int64_t i = 0; i < stride; i++) costs[i] = FLT_MAX;

    for (int64_t seed = 0; seed < k; seed++) {
        int32_t candidates[TILE_ROWS];
        draw_candidates(rng, seed ? costs : shares, rows.count, candidates);
        estimate_distances(&table, row_list(candidates, TILE_ROWS), packed, rows.count, estimates,
                           stride);
        int best = 0;
        float least = INFINITY;
        for (int r = 0; r < TILE_ROWS; r++) {
            float total = apply_candidate(estimates + r * stride, shares, costs, stride);
            best = total < least ? r : best;
            least = fminf(least, total);
        }
        memcpy(costs, estimates + best * stride, stride * sizeof *costs);
        seeds[seed] = (int32_t)selected(rows, candidates[best]);
        TRY(check_after(ctx, rows.count * words_of(format) / 8, &unchecked));
    }
    return OK;
}
