// The centers of k-prototypes (Huang 1998): means of the numbers, and modes of the categories.
#include "prototypes/prototypes.h"
#include "simd/vec.h"

typedef struct {
    const context *ctx;
    const partition *clusters;
    const int64_t *n_levels;
    int64_t n_categories;
    int32_t *categories; // The features that have levels.
    // The counts of each such feature start at this offset in a thread's totals.
    int64_t *firsts;
    int64_t stride, n_totals;
    int32_t *order;
    int64_t *starts;
    double *totals, *out;
} prototype_job;

// Each feature has three totals, `stride` apart: its weight, its weighted differences from its
// first value, and that value. Using differences keeps precision far from the origin. The totals of
// categorical features are not used.
INLINE void add_numbers(const double *row, int64_t d, double weight, double *totals,
                        int64_t stride) {
    for (int64_t j = 0; j < d; j += LANES) {
        vec x = j + LANES <= d ? vec_load(row + j) : vec_load_first(row + j, d - j);
        vec seen = vec_load(totals + j), zero = {0};
        vec origin = vec_where(lanes_equal(seen, zero), x, vec_load(totals + 2 * stride + j));
        mask is_present = lanes_equal(x, x);
        vec_store(totals + j, seen + vec_where(is_present, splat(weight), zero));
        vec_store(totals + stride + j, vec_load(totals + stride + j) +
                                           vec_where(is_present, weight * (x - origin), zero));
        vec_store(totals + 2 * stride + j, origin);
    }
}

static status find_prototype(void *argument, int64_t cluster, int worker) {
    const prototype_job job = *(prototype_job *)argument;
    const matrix *X = &job.clusters->X;
    int64_t d = X->n_cols, stride = job.stride, unchecked = 0;
    double *totals = job.totals + worker * job.n_totals, *center = job.out + cluster * d;
    memset(totals, 0, job.n_totals * sizeof *totals);
    for (int64_t at = job.starts[cluster]; at < job.starts[cluster + 1]; at++) {
        const double *row = dense_row(X, job.order[at]);
        double weight = weight_of(job.clusters->weights, job.order[at]);
        add_numbers(row, d, weight, totals, stride);
        for (int64_t i = 0; i < job.n_categories; i++) {
            double level = row[job.categories[i]];
            if (!isnan(level)) totals[job.firsts[i] + (int64_t)level] += weight;
        }
        TRY(check_after(job.ctx, d, &unchecked));
    }
    for (int64_t j = 0; j < d; j++)
        if (!job.n_levels[j] && totals[j] > 0)
            center[j] = totals[2 * stride + j] + totals[stride + j] / totals[j];
    for (int64_t i = 0; i < job.n_categories; i++) {
        const double *counts = totals + job.firsts[i];
        int64_t mode = 0;
        for (int64_t level = 1; level < job.n_levels[job.categories[i]]; level++)
            if (counts[level] > counts[mode]) mode = level;
        if (counts[mode] > 0) center[job.categories[i]] = (double)mode;
    }
    return OK;
}

status cluster_prototypes(context *ctx, const partition *clusters, const int64_t *n_levels,
                          double *out) {
    SCOPED_ARENA(memory);
    int64_t d = clusters->X.n_cols, k = clusters->n_clusters;
    prototype_job job = {ctx, clusters, n_levels, .stride = round_up(d, LANES), .out = out};
    ALLOCATE(&memory, job.categories, d);
    ALLOCATE(&memory, job.firsts, d);
    job.n_totals = 3 * job.stride;
    for (int32_t j = 0; j < d; j++) {
        if (!n_levels[j]) continue;
        job.categories[job.n_categories] = j;
        job.firsts[job.n_categories++] = job.n_totals;
        job.n_totals += n_levels[j];
    }
    job.n_totals = round_up(job.n_totals, 2 * CACHE_LINE / sizeof(double));
    ALLOCATE(&memory, job.order, clusters->X.n_rows);
    ALLOCATE(&memory, job.starts, k + 1);
    ALLOCATE(&memory, job.totals, workers_for(ctx, k) * job.n_totals);
    sort_by_cluster(clusters, job.order, job.starts);
    return parallel_for(ctx, k, find_prototype, &job);
}
