// Each cluster's weighted mean. The rows are cut into parts by the problem's shape alone, and the
// parts' sums are merged in order.
#include "prototypes/prototypes.h"
#include "simd/two_sum.h"

// A part has this many rows for each cluster. More parts would cost more to merge than they save.
#define ROWS_PER_SHARE 256
#define MOST_PARTS 64
#define VALUES_BETWEEN_CHECKS (1 << 20)

typedef struct {
    const context *ctx;
    const partition *clusters;
    const double *about;
    int64_t n_parts, stride;
    double *sums;    // n_parts x n_clusters x (`stride` values, then their errors)
    double *weights; // n_parts x n_clusters x (value, error)
    double *out;
} means_job;

static status sum_part(void *argument, int64_t part, int worker) {
    (void)worker;
    means_job *job = argument;
    const partition clusters = *job->clusters;
    int64_t n = clusters.X.n_rows, d = clusters.X.n_cols, stride = job->stride, unchecked = 0;
    for (int64_t row = n * part / job->n_parts; row < n * (part + 1) / job->n_parts; row++) {
        int64_t label = clusters.labels[row], share = part * clusters.n_clusters + label;
        double weight = weight_of(clusters.weights, row);
        if (weight == 0) continue;
        ADD_EXACTLY(job->weights[2 * share], job->weights[2 * share + 1], weight);
        for (int64_t j = 0; j < d; j += LANES) {
            int64_t count = min_int(LANES, d - j);
            vec x = wide_load_first_as(clusters.X.type, clusters.X.values, row * d + j, count);
            if (job->about) {
                x -= vec_load_first(job->about + label * d + j, count);
                x *= x;
            }
            double *sum = job->sums + 2 * share * stride + j;
            if (weight == 1) add_vector(sum, stride, x);
            else add_scaled(sum, stride, weight, x);
        }
        if ((unchecked += stride) < VALUES_BETWEEN_CHECKS) continue;
        unchecked = 0;
        TRY(checkpoint(job->ctx));
    }
    return OK;
}

static status merge_parts(void *argument, int64_t cluster, int worker) {
    (void)worker;
    means_job *job = argument;
    int64_t k = job->clusters->n_clusters, d = job->clusters->X.n_cols;
    double weight = 0, lost = 0;
    for (int64_t share = cluster; share < job->n_parts * k; share += k) {
        ADD_EXACTLY(weight, lost, job->weights[2 * share]);
        lost += job->weights[2 * share + 1];
    }
    for (int64_t j = 0; weight > 0 && j < d; j += LANES) {
        vec sum = {0}, error = {0};
        for (int64_t share = cluster; share < job->n_parts * k; share += k) {
            ADD_EXACTLY(sum, error, vec_load(job->sums + 2 * share * job->stride + j));
            error += vec_load(job->sums + (2 * share + 1) * job->stride + j);
        }
        vec mean = mean_of(sum, error, weight, lost);
        if (!isfinite(sum_of_lanes(mean))) return OVERFLOWED;
        vec_store_first(job->out + cluster * d + j, mean, min_int(LANES, d - j));
    }
    return OK;
}

status cluster_means(context *ctx, const partition *clusters, const double *about, double *out) {
    SCOPED_ARENA(memory);
    int64_t k = clusters->n_clusters;
    means_job job = {ctx, clusters, about, .out = out};
    job.n_parts = clamp_int(clusters->X.n_rows / k / ROWS_PER_SHARE, 1, MOST_PARTS);
    job.stride = round_up(clusters->X.n_cols, LANES);
    ALLOCATE_ZEROS(&memory, job.sums, job.n_parts * k * 2 * job.stride);
    ALLOCATE_ZEROS(&memory, job.weights, job.n_parts * k * 2);
    TRY(parallel_for(ctx, job.n_parts, sum_part, &job));
    return parallel_for(ctx, k, merge_parts, &job);
}
