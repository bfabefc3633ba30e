// How far each row lies from its own cluster's center.
#include "simd/vec.h"
#include "validity/validity.h"

#define VALUES_IN_TASK (1 << 16)

typedef struct {
    const matrix *X;
    const int32_t *labels;
    const double *centers;
    double *out;
    int64_t task_rows;
} spread_job;

static status measure_rows(void *argument, int64_t task, int worker) {
    (void)worker;
    const spread_job job = *(spread_job *)argument;
    selection rows = block_of(job.X->n_rows, job.task_rows, task);
    int64_t d = job.X->n_cols;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        vec sum = {0};
        for (int64_t j = 0; j < d; j += LANES) {
            int64_t count = min_int(LANES, d - j);
            vec gap = wide_load_first_as(job.X->type, job.X->values, row * d + j, count) -
                      vec_load_first(job.centers + job.labels[row] * d + j, count);
            sum = vec_fma(sum, gap, gap);
        }
        job.out[row] = sum_of_lanes(sum);
    }
    return OK;
}

status squared_errors(context *ctx, const matrix *X, const int32_t *labels, const double *centers,
                      double *out) {
    spread_job job = {X, labels, centers, out, ceil_div(VALUES_IN_TASK, X->n_cols)};
    return parallel_for(ctx, ceil_div(X->n_rows, job.task_rows), measure_rows, &job);
}
