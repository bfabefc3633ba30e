// k-medians and k-medoids on each problem of a batch, with the starts and the steps that their
// estimators take. A problem that leaves a cluster empty is declined.
//
// The loop of k-medians repeats core/_kmeans/_alternate.py. In C it needs no GIL, which makes it
// about 8 times as fast on groups of 200 rows.
#include "batch/batch.h"
#include "medoids/state.h"
#include "prototypes/prototypes.h"
#include "simd/pack.h"

typedef struct {
    double *centers, *earlier, *costs, *second;
    int32_t *seeds, *labels;
    bool *is_used;
} workspace;

static status allocate(arena *memory, const matrix *X, int64_t k, workspace *w) {
    ALLOCATE(memory, w->centers, k * X->n_cols);
    ALLOCATE(memory, w->earlier, k * X->n_cols);
    ALLOCATE(memory, w->costs, X->n_rows);
    ALLOCATE(memory, w->second, X->n_rows);
    ALLOCATE(memory, w->seeds, k);
    ALLOCATE(memory, w->labels, X->n_rows);
    ALLOCATE(memory, w->is_used, k);
    return OK;
}

static void center_on_seeds(const matrix *X, int64_t k, const workspace *w) {
    for (int64_t at = 0, d = X->n_cols; at < k * d; at++)
        w->centers[at] = stored_value(X, w->seeds[at / d] * d + at % d);
}

// `inertia` is NaN if a cluster is empty.
static status assign(context *ctx, const matrix *X, int64_t k, metric_kind metric,
                     const workspace *w, double *inertia) {
    pairs source = {.kind = metric,
                    .rows = dense_matrix(w->centers, FLOAT64, k, X->n_cols),
                    .columns = *X,
                    .deciding = true};
    TRY(two_nearest_centers(ctx, &source, w->labels, w->costs, w->second));
    memset(w->is_used, 0, k);
    *inertia = 0;
    for (int64_t row = 0; row < X->n_rows; row++) {
        w->is_used[w->labels[row]] = true;
        *inertia += w->costs[row];
    }
    if (memchr(w->is_used, false, k)) *inertia = NAN;
    return OK;
}

static void keep_fit(const batch *all, const kmeans_jobs *jobs, int64_t at, const workspace *w,
                     double inertia, int64_t n_iter) {
    const matrix *X = &all->problems[at];
    jobs->inertia[at] = inertia;
    jobs->n_iter[at] = n_iter;
    memcpy(jobs->centers + jobs->center_starts[at], w->centers,
           jobs->n_clusters[at] * X->n_cols * sizeof(double));
    memcpy(all->labels + all->row_starts[at], w->labels, X->n_rows * sizeof *w->labels);
}

static status solve_kmedians(void *argument, context *ctx, int64_t at, double magnitude,
                             outcome *result) {
    SCOPED_ARENA(memory);
    const batch *all = ((solver_input *)argument)->all;
    const kmeans_jobs *jobs = ((solver_input *)argument)->jobs;
    const matrix *X = &all->problems[at];
    int64_t k = jobs->n_clusters[at], size = k * X->n_cols;
    workspace w;
    TRY(allocate(&memory, X, k, &w));
    *result = DECLINED;
    for (int64_t start = 0; start < jobs->n_init; start++) {
        double inertia;
        int64_t n_iter = 0;
        TRY(kmedians_plusplus(ctx, &(kmeans_problem){*X, NULL, k, magnitude}, default_trials(k),
                              jobs->uniforms + start * uniforms_per_start(k), w.seeds));
        center_on_seeds(X, k, &w);
        for (double shift = 1; n_iter < jobs->options.max_iter && !has_settled(0, shift, 0);
             n_iter++) {
            TRY(assign(ctx, X, k, MANHATTAN, &w, &inertia));
            if (isnan(inertia)) return OK;
            memcpy(w.earlier, w.centers, size * sizeof *w.centers);
            TRY(cluster_medians(ctx, &(partition){*X, NULL, w.labels, k}, w.centers));
            shift = 0;
            for (int64_t j = 0; j < size; j++)
                shift += (w.centers[j] - w.earlier[j]) * (w.centers[j] - w.earlier[j]);
        }
        for (int64_t j = 0; X->type == FLOAT32 && j < size; j++) w.centers[j] = (float)w.centers[j];
        TRY(assign(ctx, X, k, MANHATTAN, &w, &inertia));
        if (isnan(inertia)) return OK;
        if (start > 0 && inertia >= jobs->inertia[at] * (1 - SAME_INERTIA)) continue;
        keep_fit(all, jobs, at, &w, inertia, n_iter);
    }
    *result = SOLVED;
    return OK;
}

status kmedians_batch(context *ctx, const batch *all, const kmeans_jobs *jobs) {
    return solve_each(ctx, all, jobs->n_clusters, solve_kmedians, &(solver_input){all, jobs});
}

static status solve_kmedoids(void *argument, context *ctx, int64_t at, double magnitude,
                             outcome *result) {
    (void)magnitude;
    SCOPED_ARENA(memory);
    const batch *all = ((solver_input *)argument)->all;
    const medoid_jobs *jobs = ((solver_input *)argument)->jobs;
    const kmeans_jobs *common = &jobs->common;
    const matrix *X = &all->problems[at];
    int64_t k = common->n_clusters[at];
    pairs source = pairs_within(X, jobs->metric);
    workspace w;
    TRY(allocate(&memory, X, k, &w));
    *result = DECLINED;
    for (int64_t start = 0; start < common->n_init; start++) {
        int64_t n_seeds;
        medoid_result fit;
        double inertia;
        TRY(spread_rows(ctx, &source, NULL, NULL, k, default_trials(k),
                        common->uniforms + start * uniforms_per_start(k), w.seeds, &n_seeds));
        if (n_seeds < k) return OK;
        TRY(kmedoids(ctx, &source, jobs->method, false, common->options.max_iter, k, NULL, NULL,
                     w.seeds, &fit));
        center_on_seeds(X, k, &w);
        TRY(assign(ctx, X, k, jobs->metric, &w, &inertia));
        if (isnan(inertia) || !fit.converged) return OK;
        if (start > 0 && inertia >= common->inertia[at] * (1 - SAME_COST)) continue;
        keep_fit(all, common, at, &w, inertia, fit.n_iter);
        memcpy(jobs->medoids + at * k, w.seeds, k * sizeof *w.seeds);
    }
    *result = SOLVED;
    return OK;
}

status kmedoids_batch(context *ctx, const batch *all, const medoid_jobs *jobs) {
    return solve_each(ctx, all, jobs->common.n_clusters, solve_kmedoids,
                      &(solver_input){all, jobs});
}
