// Agglomerative clustering and HDBSCAN on each problem of a batch. Only the labels are kept.
#include "batch/batch.h"

static status build_tree_of(context *ctx, const matrix *X, double magnitude,
                            const hierarchy_jobs *jobs, linkage_route route, double *cores,
                            double *Z) {
    SCOPED_ARENA(memory);
    int64_t n = X->n_rows;
    neighbor_problem problem = {pairs_within(X, jobs->metric), magnitude};
    if (route == BY_TABLE) {
        double *table;
        ALLOCATE(&memory, table, n * (n - 1) / 2);
        return table_linkage(ctx, jobs->method, n, &problem.source, NULL, table, Z);
    }
    if (jobs->method == WARD) return ward_linkage(ctx, X, route == BY_TREE, Z);
    reachability reach = jobs->reach;
    reach.use_tree = route == BY_TREE;
    return single_linkage(ctx, &problem, &reach, cores, Z);
}

static status solve_hierarchy(void *argument, context *ctx, int64_t at, double magnitude,
                              outcome *result) {
    SCOPED_ARENA(memory);
    const batch *all = ((solver_input *)argument)->all;
    const hierarchy_jobs *jobs = ((solver_input *)argument)->jobs;
    const matrix *X = &all->problems[at];
    int64_t n = X->n_rows, k = jobs->n_clusters, *labels;
    double *Z, *cores, *unused;
    *result = DECLINED;
    if (jobs->routes[at] == BY_PYTHON) return OK;
    ALLOCATE(&memory, Z, 4 * n);
    ALLOCATE(&memory, cores, n);
    ALLOCATE(&memory, labels, n);
    TRY(build_tree_of(ctx, X, magnitude, jobs, jobs->routes[at], cores, Z));
    if (k < 0) {
        ALLOCATE(&memory, unused, 2 * n);
        TRY(select_clusters(Z, n, &jobs->rule, labels, unused, unused + n, NULL));
    } else {
        for (int64_t i = 0; jobs->n_clusters == 0 && i < n - 1; i++)
            k += Z[4 * i + 2] >= jobs->threshold;
        TRY(number_as_scikit_learn(Z, n, k + (jobs->n_clusters == 0), labels));
    }
    store_labels(all, at, labels);
    *result = SOLVED;
    return OK;
}

status hierarchy_batch(context *ctx, const batch *all, const hierarchy_jobs *jobs) {
    return solve_each(ctx, all, NULL, solve_hierarchy, &(solver_input){all, jobs});
}
