// What the methods share: a record of merges, and the search for the cheapest one.
#pragma once

#include "hierarchy/hierarchy.h"
#include "simd/two_sum.h"

// Each merge names its two clusters by any one of their rows.
typedef struct {
    int64_t n, count;
    int32_t *first, *second;
    double *heights;
} merge_list;

status merges_init(merge_list *merges, arena *memory, int64_t n) PER_ISA(merges_init);

INLINE void record_merge(merge_list *merges, int32_t first, int32_t second, double height) {
    int64_t at = merges->count++;
    merges->first[at] = first;
    merges->second[at] = second;
    merges->heights[at] = height;
}

// With `by_height`, merges are sorted first; equal heights keep their order. Destroys the heights.
status write_linkage(const context *ctx, merge_list *merges, bool by_height,
                     double *Z) PER_ISA(write_linkage);

// Clusters in numbered slots, with a cost for merging any two.
typedef struct cost_model {
    int64_t n_slots;
    int64_t slots_per_task;
    // This gives one row of each slot's initial cluster. NULL means row i for slot i.
    const int32_t *rows;
    // out[j] = the cost of merging `slot` with j, for each j of `others` that is open and not
    // `slot`. Straight after a merge into `slot`, every open slot is asked for exactly once, with
    // `is_new`. Runs on any thread.
    status (*costs)(struct cost_model *self, int64_t slot, selection others, bool is_new,
                    const double *closed, double *out);
    // Merges slot a into the higher slot b, and returns the height.
    status (*merge)(struct cost_model *self, int64_t a, int64_t b, double cost, double *height);
} cost_model;

// Always merges the cheapest pair, until one cluster is left. It assumes nothing about the costs.
status merge_greedily(context *ctx, cost_model *model, merge_list *merges) PER_ISA(merge_greedily);

// Finds the edges of the minimum spanning tree, in no order, by the best method for the problem.
status spanning_merges(context *ctx, const neighbor_problem *problem, const reachability *options,
                       double *cores, merge_list *merges) PER_ISA(spanning_merges);

status boruvka(context *ctx, const neighbor_problem *problem, const reachability *options,
               double *cores, merge_list *merges) PER_ISA(boruvka);

// Runs Prim's method on wide rows. If no screen would save time, it only sets `is_done` to false.
status screened_prim(context *ctx, const neighbor_problem *problem, const reachability *options,
                     double *cores, merge_list *merges, bool *is_done) PER_ISA(screened_prim);

// Moves the mean (high, low) this share of the way to the other mean. A mean is stored as a rounded
// value and its rounding error, so that differences of means stay accurate far from the origin.
INLINE void move_mean(double *high, double *low, double other_high, double other_low,
                      double share) {
    double step = *low + ((other_high - *high) + (other_low - *low)) * share;
    *low = 0;
    ADD_EXACTLY(*high, *low, step);
}

// Half the square of Ward's height between the means in rows a and b.
INLINE double ward_cost(const double *high, const double *low, int64_t d, int64_t a, double a_size,
                        int64_t b, double b_size) {
    double sum = 0;
    for (int64_t j = 0; j < d; j++) {
        double gap = (high[a * d + j] - high[b * d + j]) + (low[a * d + j] - low[b * d + j]);
        sum += gap * gap;
    }
    return sum * (a_size * b_size / (a_size + b_size));
}

// Moves the mean in row b this share of the way to that in row a.
INLINE void merge_means(double *high, double *low, int64_t d, int64_t a, int64_t b, double share) {
    for (int64_t j = 0; j < d; j++)
        move_mean(&high[b * d + j], &low[b * d + j], high[a * d + j], low[a * d + j], share);
}

// Returns the index of the first minimum. It may read up to a vector past the end of `values`.
INLINE int64_t index_of_min(const double *values, int64_t count) {
    vec least = splat(INFINITY), positions = {0}, here = real_lane_numbers();
    for (int64_t i = 0; i < count; i += LANES, here += LANES) {
        vec x = vec_load(values + i);
        mask lower = lanes_less(x, least) & lanes_less(here, splat((double)count));
        least = vec_where(lower, x, least);
        positions = vec_where(lower, here, positions);
    }
    return (int64_t)min_of_lanes(
        vec_where(lanes_equal(least, splat(min_of_lanes(least))), positions, splat(INFINITY)));
}
