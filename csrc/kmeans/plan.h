// The choice of how k-means assigns rows to centers. It never affects the result.
#pragma once

#include "kmeans/search.h"

typedef enum {
    // These two keep no bounds, and so suit a single assignment.
    KMEANS_DIRECT, // Exact distances, for a few rows (few_rows.c).
    KMEANS_SCAN,   // Each row against every center (filter.c, or sparse_search.c).
    // These keep bounds between iterations, to skip the rows whose label provably holds.
    KMEANS_HAMERLY, // One bound for each row (hamerly.c).
    KMEANS_BUNDLES, // One for each center and bundle of near rows (bundle_bounds.c).
    KMEANS_ELKAN,   // One for each center and row (elkan.c).
    // This suits wide rows, in any number of assignments (screened.c).
    KMEANS_SCREEN,
    N_KMEANS_ROUTES
} kmeans_route;

// A job's `n_assignments` has this value if it needs labels but no sums.
#define LABELS_ONLY 0

typedef struct {
    kmeans_route route;
    // Bundles are made from labels, so that route starts with Hamerly's bounds. It changes over at
    // once if it is forced. Otherwise it waits until those bounds prove weak, and it never changes
    // after the assignment `last_chance`, because too few would be left to repay the bundling.
    bool is_forced;
    int64_t last_chance;
    screen map; // For KMEANS_SCREEN.
} kmeans_plan;

// Chooses the route for this many assignments. A route can be forced on the engine "kmeans".
status plan_kmeans(const context *ctx, arena *memory, const kmeans_problem *problem,
                   const double *centers, int64_t n_assignments,
                   kmeans_plan *plan) PER_ISA(plan_kmeans);

// Decides, from a sample, whether to look for equal rows before a fit (distinct.c). The routes
// "all" and "distinct" can be forced on the engine "kmeans_rows".
status plan_collapsing(const context *ctx, const kmeans_problem *problem, int64_t max_iter,
                       bool *may_collapse) PER_ISA(plan_collapsing);
bool collapsing_pays(const kmeans_problem *problem, int64_t n_distinct) PER_ISA(collapsing_pays);

// Reports that this route has begun to run.
void note_kmeans_route(const context *ctx, kmeans_route route) PER_ISA(note_kmeans_route);
