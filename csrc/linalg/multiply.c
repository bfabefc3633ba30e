// Each task fills one block of the result. It stages both operands as doubles, a run of terms at a
// time, so its memory does not grow with the problem.
#include "linalg/linalg.h"
#include "linalg/products.h"
#include "linalg/sparse.h"
#include "runtime/memory.h"
#include "simd/pack.h"

// A task's block of the result is whole tiles on every instruction set. A run has RUN terms.
#define TASK_ROWS 96
#define TASK_COLUMNS 96
#define RUN 64

typedef struct {
    double left[TASK_ROWS * RUN], right[RUN * TASK_COLUMNS], untransposed[TASK_COLUMNS * RUN];
    double sums[TASK_ROWS * TASK_COLUMNS];
} product_scratch;

typedef struct {
    const context *ctx;
    const matrix *A, *B;
    bool transposed;
    int64_t n_columns, n_across;
    double *padded; // If A is sparse, this holds B with its rows padded to whole vectors.
    product_scratch *scratch;
    double *out;
} product_job;

static status dense_block(const product_job *job, selection rows, selection columns,
                          product_scratch *own) {
    int64_t width = round_up(columns.count, LANES), unchecked = 0;
    memset(own->sums, 0, rows.count * width * sizeof(double));
    for (int64_t first = 0; first < job->A->n_cols; first += RUN) {
        selection run = slice(all_features(job->A), first, RUN);
        stage_rows(job->A, rows, run, NULL, own->left, RUN);
        if (job->transposed) {
            memset(own->right, 0, run.count * width * sizeof(double));
            stage_rows(job->B, columns, run, NULL, own->untransposed, RUN);
            transpose(own->untransposed, RUN, columns.count, run.count, own->right, width);
        } else {
            stage_rows(job->B, run, columns, NULL, own->right, width);
        }
        products terms = {own->right, run.count, width, width, own->left, 1, RUN, rows.count};
        add_products_in_order(&terms, own->sums, width);
        TRY(check_after(job->ctx, rows.count * width, &unchecked));
    }
    return OK;
}

static void sparse_block(const product_job *job, selection rows, selection columns, double *sums) {
    int64_t width = round_up(columns.count, LANES), stride = round_up(job->n_columns, LANES);
    for (int64_t i = 0; i < rows.count; i++)
        for (int64_t j = 0; j < width; j += LANES) {
            vec sum;
            sparse_product(1, true, job->A, rows.first + i, job->padded + columns.first + j, stride,
                           &sum);
            vec_store(sums + i * width + j, sum);
        }
}

static status fill_block(void *argument, int64_t task, int worker) {
    const product_job *job = argument;
    product_scratch *own = &job->scratch[worker];
    selection rows = block_of(job->A->n_rows, TASK_ROWS, task / job->n_across);
    selection columns = block_of(job->n_columns, TASK_COLUMNS, task % job->n_across);
    if (is_sparse(job->A)) sparse_block(job, rows, columns, own->sums);
    else TRY(dense_block(job, rows, columns, own));
    for (int64_t i = 0; i < rows.count; i++)
        memcpy(job->out + (rows.first + i) * job->n_columns + columns.first,
               own->sums + i * round_up(columns.count, LANES), columns.count * sizeof(double));
    return OK;
}

status multiply(const context *ctx, const matrix *A, const matrix *B, bool transposed,
                double *out) {
    SCOPED_ARENA(memory);
    int64_t n_columns = transposed ? B->n_rows : B->n_cols;
    product_job job = {ctx,       A, B, transposed, n_columns, ceil_div(n_columns, TASK_COLUMNS),
                       .out = out};
    if (is_sparse(A)) {
        int64_t stride = round_up(n_columns, LANES);
        ALLOCATE(&memory, job.padded, B->n_rows * stride);
        stage_rows(B, row_range(0, B->n_rows), all_features(B), NULL, job.padded, stride);
    }
    int64_t n_tasks = ceil_div(A->n_rows, TASK_ROWS) * job.n_across;
    ALLOCATE(&memory, job.scratch, workers_for(ctx, n_tasks));
    return parallel_for(ctx, n_tasks, fill_block, &job);
}
