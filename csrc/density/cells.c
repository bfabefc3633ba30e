// The non-empty cells of a regular grid, found by hashing, in time linear in the rows.
#include "density/density.h"
#include "runtime/random.h"

#define VALUES_PER_TASK (1 << 15)

typedef struct {
    const matrix *X;
    const double *low, *high;
    double n_intervals;
    uint16_t *intervals;
} interval_job;

// The highest value belongs to the last interval, and a constant feature has just one.
static status quantize_rows(void *argument, int64_t task, int worker) {
    (void)worker;
    const interval_job job = *(interval_job *)argument;
    const matrix X = *job.X;
    selection rows = block_of(X.n_rows, ceil_div(VALUES_PER_TASK, X.n_cols), task);
    for (int64_t j = 0; j < X.n_cols; j++) {
        double low = job.low[j], high = job.high[j], width = high > low ? high - low : 1;
        for (int64_t at = rows.first * X.n_cols + j, i = 0; i < rows.count; i++, at += X.n_cols) {
            double value = stored_value(&X, at);
            double interval = smaller((value - low) * job.n_intervals / width, job.n_intervals - 1);
            job.intervals[at] = (uint16_t)(value < low || value > high ? OUTSIDE_GRID : interval);
        }
    }
    return OK;
}

status find_intervals(const context *ctx, const matrix *X, const double *low, const double *high,
                      int64_t n_intervals, uint16_t *intervals) {
    interval_job job = {X, low, high, (double)n_intervals, intervals};
    return parallel_for(ctx, ceil_div(X->n_rows, ceil_div(VALUES_PER_TASK, X->n_cols)),
                        quantize_rows, &job);
}

typedef struct {
    const context *ctx;
    const uint16_t *intervals;
    int64_t n, d, n_shards;
    uint32_t *hashes;
    int32_t *firsts;
} hash_job;

static status hash_rows(void *argument, int64_t task, int worker) {
    (void)worker;
    const hash_job *job = argument;
    selection rows = block_of(job->n, ceil_div(VALUES_PER_TASK, job->d), task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        generator mixer = {0};
        for (int64_t j = 0; j < job->d; j++)
            mixer.state = (mixer.state + job->intervals[row * job->d + j]) * 0x9e3779b97f4a7c15u;
        job->hashes[row] = (uint32_t)random_bits(&mixer);
    }
    return OK;
}

// A shard is a range of hashes, so equal rows fall in the same shard, which sees them in order.
static status match_shard(void *argument, int64_t shard, int worker) {
    (void)worker;
    SCOPED_ARENA(memory);
    const hash_job *job = argument;
    uint64_t n_shards = job->n_shards, count = 0, size = 2;
    for (int64_t row = 0; row < job->n; row++)
        count += job->hashes[row] * n_shards >> 32 == (uint64_t)shard;
    while (size < 2 * count) size *= 2;
    int32_t *slots; // A row's number plus one.
    ALLOCATE_ZEROS(&memory, slots, size);
    for (int64_t row = 0; row < job->n; row++) {
        if (row % VALUES_PER_TASK == 0) TRY(checkpoint(job->ctx));
        if (job->hashes[row] * n_shards >> 32 != (uint64_t)shard) continue;
        uint64_t at = job->hashes[row] & (size - 1);
        const uint16_t *own = job->intervals + row * job->d;
        while (slots[at] &&
               memcmp(own, job->intervals + (slots[at] - 1) * job->d, job->d * sizeof *own))
            at = (at + 1) & (size - 1);
        if (!slots[at]) slots[at] = (int32_t)row + 1;
        job->firsts[row] = slots[at] - 1;
    }
    return OK;
}

status first_equal_rows(const context *ctx, const uint16_t *intervals, int64_t n, int64_t d,
                        int32_t *firsts) {
    SCOPED_ARENA(memory);
    hash_job job = {ctx, intervals, n, d, workers_for(ctx, n / VALUES_PER_TASK), NULL, firsts};
    ALLOCATE(&memory, job.hashes, n);
    TRY(parallel_for(ctx, ceil_div(n, ceil_div(VALUES_PER_TASK, d)), hash_rows, &job));
    return parallel_for(ctx, job.n_shards, match_shard, &job);
}
