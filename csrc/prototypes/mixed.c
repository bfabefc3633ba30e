// The centers of k-prototypes (Huang 1998): means of the numbers, and modes of the categories.
#include "prototypes/prototypes.h"

typedef struct {
    const context *ctx;
    const partition *clusters;
    const int64_t *n_levels;
    int64_t *firsts; // Each feature's first place among a thread's totals, and then their number.
    int32_t *order;
    int64_t *starts;
    double *totals, *out;
} prototype_job;

// A number has three totals: its weight, its weighted gaps from its first value, which keeps the
// digits of far values, and that value. A category has one for each level.
static status find_prototype(void *argument, int64_t cluster, int worker) {
    const prototype_job *job = argument;
    const matrix *X = &job->clusters->X;
    int64_t d = X->n_cols, unchecked = 0;
    double *totals = job->totals + worker * round_up(job->firsts[d], 8),
           *center = job->out + cluster * d;
    memset(totals, 0, job->firsts[d] * sizeof *totals);
    for (int64_t at = job->starts[cluster]; at < job->starts[cluster + 1]; at++) {
        const double *row = dense_row(X, job->order[at]);
        double weight = weight_of(job->clusters->weights, job->order[at]);
        for (int64_t j = 0; j < d; j++) {
            double *own = totals + job->firsts[j];
            if (isnan(row[j])) continue;
            if (job->n_levels[j]) {
                own[(int64_t)row[j]] += weight;
            } else {
                if (own[0] == 0) own[2] = row[j];
                own[0] += weight;
                own[1] += weight * (row[j] - own[2]);
            }
        }
        TRY(check_after(job->ctx, d, &unchecked));
    }
    for (int64_t j = 0; j < d; j++) {
        const double *own = totals + job->firsts[j];
        int64_t mode = 0;
        for (int64_t level = 1; level < job->n_levels[j]; level++)
            if (own[level] > own[mode]) mode = level;
        if (own[mode] > 0) center[j] = job->n_levels[j] ? (double)mode : own[2] + own[1] / own[0];
    }
    return OK;
}

status cluster_prototypes(context *ctx, const partition *clusters, const int64_t *n_levels,
                          double *out) {
    SCOPED_ARENA(memory);
    int64_t d = clusters->X.n_cols, k = clusters->n_clusters;
    prototype_job job = {ctx, clusters, n_levels, .out = out};
    ALLOCATE_ZEROS(&memory, job.firsts, d + 1);
    for (int64_t j = 0; j < d; j++) job.firsts[j + 1] = job.firsts[j] + max_int(n_levels[j], 3);
    ALLOCATE(&memory, job.order, clusters->X.n_rows);
    ALLOCATE(&memory, job.starts, k + 1);
    ALLOCATE(&memory, job.totals, workers_for(ctx, k) * round_up(job.firsts[d], 8));
    sort_by_cluster(clusters, job.order, job.starts);
    return parallel_for(ctx, k, find_prototype, &job);
}
