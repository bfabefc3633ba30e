// The product of a graph with a block of vectors, fused with the rest of a Chebyshev step.
#include "graph/graph.h"
#include "linalg/sparse.h"

#define VALUES_PER_TASK (1 << 16)

typedef struct {
    const matrix *A;
    const double *factors, *current;
    double *earlier;
    int64_t width, rows_per_task;
} step_job;

INLINE void step_columns(int n_vecs, const step_job *job, int64_t row, int64_t first) {
    vec sums[2 * SPARSE_VECS];
    sparse_product(n_vecs, false, job->A, row, job->current + first, job->width, sums);
    FOR_UNROLLED(v, n_vecs) {
        int64_t at = row * job->width + first + v * LANES;
        vec_store(job->earlier + at, job->factors[0] * sums[v] +
                                         job->factors[1] * vec_load(job->current + at) +
                                         job->factors[2] * vec_load(job->earlier + at));
    }
}

static status step_rows(void *argument, int64_t task, int worker) {
    (void)worker;
    const step_job job = *(step_job *)argument;
    selection rows = block_of(job.A->n_rows, job.rows_per_task, task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        int64_t j = 0;
        for (; j + 8 * LANES <= job.width; j += 8 * LANES) step_columns(8, &job, row, j);
        for (; j + 4 * LANES <= job.width; j += 4 * LANES) step_columns(4, &job, row, j);
        for (; j + 2 * LANES <= job.width; j += 2 * LANES) step_columns(2, &job, row, j);
        if (j < job.width) step_columns(1, &job, row, j);
    }
    return OK;
}

status recurrence_step(const context *ctx, const matrix *A, const double *factors, int64_t width,
                       const double *current, double *earlier) {
    step_job job = {A,       factors, current,
                    earlier, width,   ceil_div(VALUES_PER_TASK, mean_row_length(A) * width)};
    return parallel_for(ctx, ceil_div(A->n_rows, job.rows_per_task), step_rows, &job);
}
