// Whole tables of kernel values.
#include "kernels/kernels.h"
#include "simd/vec.h"

// String kernels are so slow that even a small table is worth dividing among threads.
#define STRING_BLOCK 48
#define DIAGONAL_BLOCK 16

typedef struct {
    context *ctx;
    const mercer_kernel *kernel;
    kernel_scratch *scratch;
    bool symmetric;
    int64_t side, n_across, n_tasks;
    dtype type;
    void *out;
} gram_job;

// Copies a strided table. False if a value is not finite in the type that it is stored as.
INLINE bool store_table(dtype type, const double *in, int64_t row_step, int64_t column_step,
                        selection rows, selection columns, const gram_job *job) {
    int64_t n_columns = job->kernel->n_columns, n_bad = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t start = (rows.first + i) * n_columns + columns.first;
        for (int64_t j = 0; j < columns.count; j++) {
            double value = in[i * row_step + j * column_step];
            n_bad += !(fabs(value) <= (type == FLOAT32 ? FLT_MAX : DBL_MAX));
            if (type == FLOAT32) ((float *)job->out)[start + j] = (float)value;
            else ((double *)job->out)[start + j] = value;
        }
    }
    return n_bad == 0;
}

static status fill_block(void *argument, int64_t task, int worker) {
    const gram_job *job = argument;
    kernel_scratch *own = &job->scratch[worker];
    // Consecutive tasks take different rows, since threads that write the same rows would contend
    // for the same page faults.
    int64_t n_bands = job->n_tasks / job->n_across, band = task % n_bands, across = task / n_bands;
    if (job->symmetric && across < band) return OK;
    selection rows = block_of(job->kernel->n_rows, job->side, band);
    selection columns = block_of(job->kernel->n_columns, job->side, across);
    TRY(kernel_block(job->kernel, rows, columns, own));
    for (int64_t i = 0; job->symmetric && across == band && i < rows.count; i++)
        for (int64_t j = 0; j < i; j++)
            own->values[i * own->stride + j] = own->values[j * own->stride + i];
    if (!store_table(job->type, own->values, own->stride, 1, rows, columns, job)) return OVERFLOWED;
    if (job->symmetric && across > band)
        store_table(job->type, own->values, 1, own->stride, columns, rows, job);
    report_progress(job->ctx, (double)task / (double)job->n_tasks);
    return OK;
}

status gram_matrix(context *ctx, const mercer_kernel *kernel, bool symmetric, dtype type,
                   void *out) {
    SCOPED_ARENA(memory);
    gram_job job = {ctx,          kernel,    .symmetric = symmetric, .side = BLOCK_ROWS,
                    .type = type, .out = out};
    for (int64_t f = 0; f < kernel->n_factors; f++)
        if (kernel->factors[f].kind == KERNEL_SUBSEQUENCE) job.side = STRING_BLOCK;
    job.n_across = ceil_div(kernel->n_columns, job.side);
    job.n_tasks = job.n_across * ceil_div(kernel->n_rows, job.side);
    TRY(allocate_kernel_scratch(ctx, &memory, kernel, workers_for(ctx, job.n_tasks), &job.scratch));
    return parallel_for(ctx, job.n_tasks, fill_block, &job);
}

static status fill_diagonal_block(void *argument, int64_t task, int worker) {
    const gram_job *job = argument;
    selection rows = block_of(job->kernel->n_rows, DIAGONAL_BLOCK, task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        TRY(checkpoint(job->ctx));
        TRY(kernel_block(job->kernel, row_range(row, 1), row_range(row, 1), &job->scratch[worker]));
        if (!isfinite(((double *)job->out)[row] = *job->scratch[worker].values)) return OVERFLOWED;
    }
    return OK;
}

status gram_diagonal(context *ctx, const mercer_kernel *kernel, double *out) {
    SCOPED_ARENA(memory);
    gram_job job = {ctx, kernel, .n_tasks = ceil_div(kernel->n_rows, DIAGONAL_BLOCK), .out = out};
    TRY(allocate_kernel_scratch(ctx, &memory, kernel, workers_for(ctx, job.n_tasks), &job.scratch));
    return parallel_for(ctx, job.n_tasks, fill_diagonal_block, &job);
}
