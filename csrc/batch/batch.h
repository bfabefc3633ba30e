// Many independent problems in one call, each solved within a task. Outputs are laid end to end in
// the problems' order. All problems read the same random numbers, so none depends on another.
#pragma once

#include "density/density.h"
#include "hierarchy/hierarchy.h"
#include "kmeans/kmeans.h"
#include "medoids/medoids.h"
#include "mixture/mixture.h"

typedef enum {
    SOLVED,
    FEW_DISTINCT_ROWS, // Solved, with empty clusters.
    NOT_CONVERGED,     // Solved as far as the iterations went.
    TOO_FEW_ROWS,
    NOT_FINITE,
    OUT_OF_RANGE,
    COLLAPSED,
    DECLINED, // The problem needs a step that only the method's Python driver has.
} outcome;

typedef struct {
    int64_t count;
    const matrix *problems;    // Dense.
    const int64_t *row_starts; // count + 1
    int32_t *labels;           // -1 in a problem that was not solved.
    int32_t *outcomes;
} batch;

// Solves one problem, whose values are finite and in range. OVERFLOWED fails that problem only.
typedef status (*problem_solver)(void *job, context *ctx, int64_t problem, double magnitude,
                                 outcome *result);

// What most solvers get as their `job`.
typedef struct {
    const batch *all;
    const void *jobs;
} solver_input;

INLINE void store_labels(const batch *all, int64_t problem, const int64_t *labels) {
    for (int64_t row = 0; row < all->problems[problem].n_rows; row++)
        all->labels[all->row_starts[problem] + row] = (int32_t)labels[row];
}

// A problem's rows against themselves.
INLINE pairs pairs_within(const matrix *X, metric_kind metric) {
    return (pairs){.kind = metric, .rows = *X, .columns = *X, .same = true, .deciding = true};
}

// `least_rows` has an entry for each problem, or is NULL for 1.
status solve_each(context *ctx, const batch *all, const int64_t *least_rows, problem_solver solve,
                  void *job) PER_ISA(solve_each);

// Greedy k-means++ takes this many trials, and this many uniform numbers.
INLINE int64_t default_trials(int64_t k) { return 2 + (int64_t)__builtin_log((double)k); }
INLINE int64_t uniforms_per_start(int64_t k) { return 1 + (k - 1) * default_trials(k); }

// A later start must beat an earlier one by this share of the inertia, as in
// core/_kmeans/_starts.py.
#define SAME_INERTIA 1e-12

// The best of `n_init` runs of `kmeans_plusplus` and `lloyd`, with the labels of the best.
status seeded_kmeans(context *ctx, const kmeans_problem *problem, const lloyd_options *options,
                     int64_t n_init, const double *uniforms, double *centers, int32_t *labels,
                     lloyd_result *result) PER_ISA(seeded_kmeans);

typedef struct {
    const int64_t *n_clusters, *center_starts;
    lloyd_options options;
    int64_t n_init;
    const double *uniforms;
    double *centers, *inertia;
    int64_t *n_iter;
    const double *weights; // For all rows, or NULL. Each problem has a positive one.
    bool refines;          // A problem of one feature gets its optimum.
} kmeans_jobs;

status kmeans_batch(context *ctx, const batch *all, const kmeans_jobs *jobs) PER_ISA(kmeans_batch);

// The same with Manhattan distances and medians. It has no weights and no tolerance.
status kmedians_batch(context *ctx, const batch *all,
                      const kmeans_jobs *jobs) PER_ISA(kmedians_batch);

// `common.centers` gets the medoids' rows.
typedef struct {
    kmeans_jobs common;
    metric_kind metric;
    medoid_method method;
    int32_t *medoids; // k for each problem.
} medoid_jobs;

status kmedoids_batch(context *ctx, const batch *all,
                      const medoid_jobs *jobs) PER_ISA(kmedoids_batch);

typedef struct {
    metric_kind metric;
    const uint8_t *routes; // For each problem: a `linkage_route`.
    linkage_method method;
    reachability reach;  // For SINGLE.
    int64_t n_clusters;  // If it is positive, the tree is cut into this many clusters.
    double threshold;    // If n_clusters is 0, the tree is cut at this height.
    selection_rule rule; // If n_clusters is negative, HDBSCAN selects clusters by this rule.
} hierarchy_jobs;

typedef enum { BY_SEARCH, BY_TREE, BY_TABLE, BY_PYTHON } linkage_route;

status hierarchy_batch(context *ctx, const batch *all,
                       const hierarchy_jobs *jobs) PER_ISA(hierarchy_batch);

// The mean silhouette of each problem under each of several labelings of all the rows, which lie
// end to end. It is NaN where a labeling has fewer than 2 clusters, as many as rows, or a negative
// label.
status silhouette_batch(context *ctx, const batch *all, metric_kind metric, int64_t n_labelings,
                        const int32_t *labelings, double *scores) PER_ISA(silhouette_batch);

// Problem i is labeled by the points from starts[2 i] up to starts[2 i + 1].
typedef struct {
    metric_kind metric;
    matrix points;
    const int64_t *starts;
    const int32_t *labels;
    double reach;
} labeled_points;

// Gives each row the label of its nearest point, or -1 if that is beyond reach. Ties: the first.
status nearest_batch(context *ctx, const batch *all,
                     const labeled_points *known) PER_ISA(nearest_batch);

// Gives each row of problem i its likeliest component in the mixture numbers[i] of a stack.
status likeliest_batch(context *ctx, const batch *all, const mixture *first,
                       const int64_t *numbers) PER_ISA(likeliest_batch);

// Mixtures of one shape, each started from k-means.
typedef struct {
    mixture first; // The other problems' arrays follow its own.
    em_options options;
    int64_t n_init;
    const double *uniforms;
    double *history; // count x max_iter
    int64_t *n_iter;
} mixture_jobs;

status mixture_batch(context *ctx, const batch *all, const int64_t *least_rows,
                     const mixture_jobs *jobs) PER_ISA(mixture_batch);

typedef struct {
    metric_kind metric; // One that has a norm, and takes rows as they are.
    double eps, min_samples;
    const uint8_t *use_tree; // For each problem.
    uint8_t *is_core;
} dbscan_jobs;

status dbscan_batch(context *ctx, const batch *all, const dbscan_jobs *jobs) PER_ISA(dbscan_batch);
