// Many independent problems in one call, each solved within a task. Outputs are laid end to end in
// the problems' order. All problems read the same random numbers, so none depends on another.
#pragma once

#include "density/density.h"
#include "kmeans/kmeans.h"
#include "mixture/mixture.h"

typedef enum {
    SOLVED,
    FEW_DISTINCT_ROWS, // Solved, with empty clusters.
    NOT_CONVERGED,     // Solved as far as the iterations went.
    TOO_FEW_ROWS,
    NOT_FINITE,
    OUT_OF_RANGE,
    COLLAPSED,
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

// `least_rows` has an entry for each problem, or is NULL for 1.
status solve_each(context *ctx, const batch *all, const int64_t *least_rows, problem_solver solve,
                  void *job) PER_ISA(solve_each);

// Greedy k-means++ takes this many trials, and this many uniform numbers.
INLINE int64_t default_trials(int64_t k) { return 2 + (int64_t)__builtin_log((double)k); }
INLINE int64_t uniforms_per_start(int64_t k) { return 1 + (k - 1) * default_trials(k); }

// The best of `n_init` runs of `kmeans_plusplus` and `lloyd`, on one thread and with no weights.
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
} kmeans_jobs;

status kmeans_batch(context *ctx, const batch *all, const kmeans_jobs *jobs) PER_ISA(kmeans_batch);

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
