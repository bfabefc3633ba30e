// The softmax's Hessian in floats: its product with a vector, and its blocks for a preconditioner.
// They only steer conjugate gradients: objectives and gradients, which decide where a fit ends, are
// always in double.
#include "linalg/products.h"
#include "linear/linear.h"
#include "runtime/memory.h"
#include "simd/pack.h"

// This many rows stay in the cache from computing their scores to adding their sums.
#define CHUNK (8 * TILE_ROWS)
#define MOST_BLOCKS 64
#define LEAST_BLOCK_ROWS (32 * CHUNK)
// The number of sampled rows that stay in the cache while their products are added.
#define SLAB 128
// The number of outputs whose sums one task merges.
#define MERGED_OUTPUTS 4

typedef struct {
    const context *ctx;
    const linear_pass *pass;
    frame coordinates;
    int64_t stride, width; // The features and the intercept, and the outputs, in whole vectors.
    int64_t block_rows, n_blocks;
    float *by_feature; // The model divided by `scale`, transposed.
    double scale;
    float *partials; // For each block, a row for each output.
    float *scratch;  // For each worker, a chunk of rows and of their scores.
} rough_job;

// Each row becomes (x - origin, 1, 0 ...).
static void stage_chunk(const rough_job *job, selection rows, float *staged) {
    const matrix *X = &job->pass->X;
    stage_rows(X, rows, all_features(X), job->pass->origin ? &job->coordinates : NULL, staged,
               job->stride);
    for (int64_t i = 0; i < rows.count; i++) staged[i * job->stride + X->n_cols] = 1;
}

static void apply_curvature(const rough_job *job, selection rows, float *z) {
    const linear_pass *pass = job->pass;
    int64_t k = pass->n_outputs, n = pass->X.n_rows;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++, z += job->width) {
        const double *p = pass->table + row;
        double mean = 0;
        for (int64_t c = 0; c < k; c++) mean += p[c * n] * z[c];
        for (int64_t c = 0; c < k; c++) {
            double factor = pass->costs[row] * p[c * n] * (z[c] - mean);
            z[c] = fabs(factor) < 1e-20 ? 0 : (float)factor; // Subnormal floats are slow.
        }
    }
}

static status sum_block(void *argument, int64_t block, int worker) {
    const rough_job *job = argument;
    const matrix *X = &job->pass->X;
    int64_t k = job->pass->n_outputs, stride = job->stride, width = job->width, unchecked = 0;
    float *staged = job->scratch + worker * CHUNK * (stride + width), *z = staged + CHUNK * stride;
    float *sums = memset(job->partials + block * k * stride, 0, k * stride * sizeof *sums);
    selection all = block_of(X->n_rows, job->block_rows, block);
    for (int64_t first = 0; first < all.count; first += CHUNK) {
        selection rows = slice(all, first, CHUNK), next = slice(all, first + rows.count, CHUNK);
        lookahead ahead = {(uintptr_t)dense_row(X, next.first),
                           next.count * X->n_cols * item_size(X->type)};
        stage_chunk(job, rows, staged);
        store_products(&(products){job->by_feature, X->n_cols + 1, width, width, staged, 1, stride,
                                   rows.count},
                       z, width);
        apply_curvature(job, rows, z);
        add_products(&(products){staged, rows.count, stride, stride, z, width, 1, k, ahead}, 1,
                     sums, stride);
        TRY(check_after(job->ctx, CHUNK * stride * k / 16, &unchecked));
    }
    return OK;
}

static status merge_outputs(void *argument, int64_t task, int worker) {
    (void)worker;
    const rough_job *job = argument;
    int64_t k = job->pass->n_outputs, size = job->pass->X.n_cols + 1;
    selection outputs = block_of(k, MERGED_OUTPUTS, task);
    for (int64_t c = outputs.first; c < outputs.first + outputs.count; c++) {
        double *out = memset(job->pass->sums + c * size, 0, size * sizeof *out);
        for (int64_t block = 0; block < job->n_blocks; block++)
            for (int64_t j = 0; j < size; j++)
                out[j] += job->partials[(block * k + c) * job->stride + j] * job->scale;
    }
    return OK;
}

status run_rough_curvature(const context *ctx, const linear_pass *pass) {
    SCOPED_ARENA(memory);
    int64_t n = pass->X.n_rows, size = pass->X.n_cols + 1, k = pass->n_outputs;
    rough_job job = {ctx, pass, {pass->origin, 1}, round_up(size, LANES), round_up(k, LANES)};
    job.block_rows =
        round_up(max_int(max_int(LEAST_BLOCK_ROWS, 16 * k), ceil_div(n, MOST_BLOCKS)), CHUNK);
    job.n_blocks = ceil_div(n, job.block_rows);
    ALLOCATE_ZEROS(&memory, job.by_feature, size * job.width);
    ALLOCATE(&memory, job.partials, job.n_blocks * k * job.stride);
    ALLOCATE_ZEROS(&memory, job.scratch,
                   workers_for(ctx, job.n_blocks) * CHUNK * (job.stride + job.width));
    job.scale = DBL_MIN;
    for (int64_t at = 0; at < k * size; at++)
        if (fabs(pass->model[at]) > job.scale) job.scale = fabs(pass->model[at]);
    for (int64_t c = 0; c < k; c++)
        for (int64_t j = 0; j < size; j++)
            job.by_feature[j * job.width + c] = (float)(pass->model[c * size + j] / job.scale);
    TRY(parallel_for(ctx, job.n_blocks, sum_block, &job));
    return parallel_for(ctx, ceil_div(k, MERGED_OUTPUTS), merge_outputs, &job);
}

status add_rough_squares(const context *ctx, const matrix *X, const double *origin, selection rows,
                         const double *weights, double *sums, int64_t sums_stride) {
    SCOPED_ARENA(memory);
    int64_t size = X->n_cols + 1, stride = round_up(size, LANES);
    float *slab, *squares;
    ALLOCATE_ZEROS(&memory, slab, SLAB * stride);
    ALLOCATE_ZEROS(&memory, squares, size * stride);
    for (int64_t first = 0; first < rows.count; first += SLAB) {
        selection part = slice(rows, first, SLAB);
        stage_rows(X, part, all_features(X), origin ? &(frame){origin, 1} : NULL, slab, stride);
        for (int64_t i = 0; i < part.count; i++) {
            float root = weights[first + i] < 1e-20 ? 0 : (float)sqrt(weights[first + i]);
            slab[i * stride + X->n_cols] = 1;
            for (int64_t j = 0; j < size; j++) slab[i * stride + j] *= root;
        }
        for (int64_t r = 0; r < size; r += TILE_ROWS)
            add_gram_rows(slab, part.count, stride, 1, r, min_int(TILE_ROWS, size - r), squares);
        TRY(checkpoint(ctx));
    }
    for (int64_t r = 0; r < size; r++)
        for (int64_t j = r; j < size; j++) sums[r * sums_stride + j] += squares[r * stride + j];
    return OK;
}
