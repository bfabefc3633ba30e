// Each cluster's weighted median of each feature, by selection (Hoare 1961). Where the weight
// divides evenly between two values, the median is their midpoint.
#include "prototypes/prototypes.h"
#include "runtime/random.h"
#include "simd/pack.h"

// Features gathered in one pass over a cluster's rows: it trades scratch memory for cache misses.
#define SLAB 4
#define PREFETCH_AHEAD 16

void sort_by_cluster(const partition *clusters, int32_t *order, int64_t *starts) {
    int64_t n = clusters->X.n_rows, k = clusters->n_clusters;
    memset(starts, 0, (k + 1) * sizeof *starts);
    for (int64_t row = 0; row < n; row++)
        starts[clusters->labels[row]] += weight_of(clusters->weights, row) > 0;
    for (int64_t c = 0; c < k; c++) starts[c + 1] += starts[c];
    for (int64_t row = n - 1; row >= 0; row--)
        if (weight_of(clusters->weights, row) > 0)
            order[--starts[clusters->labels[row]]] = (int32_t)row;
}

// Moves the values below the pivot, or those above it, to the front, with no branch on them.
INLINE int64_t keep_side(bool below, double pivot, double *values, double *weights, int64_t count) {
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = values[kept] = values[i];
        if (weights) weights[kept] = weights[i];
        kept += below ? value < pivot : value > pivot;
    }
    return kept;
}

// Overwrites both arrays. `weights` may be NULL.
INLINE double median_of(double *values, double *weights, int64_t count) {
    generator rng = {0};
    double lead = 0; // The weight discarded below, less that discarded above.
    double floor = -INFINITY, ceiling = INFINITY; // The nearest values discarded.
    while (count > 0) {
        double pivot = values[random_below(&rng, count)], below = 0, above = 0, level = 0;
        if (weights) {
            for (int64_t i = 0; i < count; i++) {
                below += values[i] < pivot ? weights[i] : 0;
                above += values[i] > pivot ? weights[i] : 0;
                level += values[i] == pivot ? weights[i] : 0;
            }
        } else {
            int64_t n_below = 0, n_above = 0;
            for (int64_t i = 0; i < count; i++) {
                n_below += values[i] < pivot;
                n_above += values[i] > pivot;
            }
            below = (double)n_below;
            above = (double)n_above;
            level = (double)(count - n_below - n_above);
        }
        double balance = lead + below - above;
        if (fabs(balance) < level) return pivot;
        if (balance > 0) {
            lead -= level + above;
            ceiling = pivot;
            count = keep_side(true, pivot, values, weights, count);
        } else {
            lead += level + below;
            floor = pivot;
            count = keep_side(false, pivot, values, weights, count);
        }
    }
    return isinf(floor) ? ceiling : isinf(ceiling) ? floor : (floor + ceiling) / 2;
}

typedef struct {
    const context *ctx;
    const partition *clusters;
    int32_t *order;
    int64_t *starts, n_slabs, scratch_size;
    double *scratch, *out;
} medians_job;

static status select_slab(void *argument, int64_t task, int worker) {
    medians_job *job = argument;
    const matrix X = job->clusters->X;
    int64_t c = task / job->n_slabs, count = job->starts[c + 1] - job->starts[c];
    selection features = block_of(X.n_cols, SLAB, task % job->n_slabs);
    const int32_t *members = job->order + job->starts[c];
    double *weights = job->scratch + worker * job->scratch_size, *columns = weights + count;
    for (int64_t i = 0; i < count; i++) {
        const char *later = dense_row(&X, members[min_int(i + PREFETCH_AHEAD, count - 1)]);
        __builtin_prefetch(later + features.first * item_size(X.type));
        for (int64_t j = 0; j < features.count; j++)
            columns[j * count + i] = stored_value(&X, members[i] * X.n_cols + features.first + j);
    }
    for (int64_t j = 0; count > 0 && j < features.count; j++) {
        double *median = job->out + c * X.n_cols + features.first + j;
        TRY(checkpoint(job->ctx));
        if (job->clusters->weights) {
            for (int64_t i = 0; i < count; i++) weights[i] = job->clusters->weights[members[i]];
            *median = median_of(columns + j * count, weights, count);
        } else {
            *median = median_of(columns + j * count, NULL, count);
        }
    }
    return OK;
}

status cluster_medians(context *ctx, const partition *clusters, double *out) {
    SCOPED_ARENA(memory);
    int64_t k = clusters->n_clusters, d = clusters->X.n_cols, largest = 0;
    medians_job job = {ctx, clusters, .n_slabs = ceil_div(d, SLAB), .out = out};
    ALLOCATE(&memory, job.order, clusters->X.n_rows);
    ALLOCATE(&memory, job.starts, k + 1);
    sort_by_cluster(clusters, job.order, job.starts);
    for (int64_t c = 0; c < k; c++) largest = max_int(largest, job.starts[c + 1] - job.starts[c]);
    job.scratch_size = (1 + min_int(d, SLAB)) * largest;
    ALLOCATE(&memory, job.scratch, workers_for(ctx, k * job.n_slabs) * job.scratch_size);
    return parallel_for(ctx, k * job.n_slabs, select_slab, &job);
}
