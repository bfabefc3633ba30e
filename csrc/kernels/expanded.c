// The Gaussian kernel of wide rows, from their dot products and squared norms. Unlike gaussian.c it
// leaves the origin where it is, so it is not used for data that lies far from the origin.
#include "kernels/kernels.h"
#include "simd/vec.h"

// With fewer rows on either side, the norms would cost more than they save.
#define FEWEST_ROWS 64

typedef struct {
    const matrix *X;
    double *squares, limit;
    atomic_bool is_too_far;
} norms_job;

static status measure_rows(void *argument, int64_t task, __attribute__((unused)) int worker) {
    norms_job *job = argument;
    const matrix *X = job->X;
    selection rows = block_of(X->n_rows, FEWEST_ROWS, task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        vec sums = {0};
        for (int64_t j = 0; j < X->n_cols; j += LANES) {
            vec x = wide_load_first_as(X->type, X->values, row * X->n_cols + j,
                                       min_int(LANES, X->n_cols - j));
            sums = vec_fma(sums, x, x);
        }
        job->squares[row] = sum_of_lanes(sums);
        if (!(job->squares[row] <= job->limit)) job->is_too_far = true;
    }
    return OK;
}

// `squares` is NULL if a row is too far from the origin.
static status find_squares(const context *ctx, arena *memory, const matrix *X, double gamma,
                           const double **squares) {
    norms_job job = {X,
                     .limit = fmin(MOST_NORM_TIMES_WIDTH / gamma / (double)(X->n_cols + 2), 1e300)};
    ALLOCATE(memory, job.squares, X->n_rows);
    TRY(parallel_for(ctx, ceil_div(X->n_rows, FEWEST_ROWS), measure_rows, &job));
    *squares = job.is_too_far ? NULL : job.squares;
    return OK;
}

status expand_kernel(const context *ctx, arena *memory, const mercer_kernel **kernel) {
    const mercer_kernel *given = *kernel;
    const pairs *source = &given->factors->source;
    if (given->n_factors > 1 || given->factors->kind != KERNEL_EXPONENTIAL ||
        source->kind != SQEUCLIDEAN || is_sparse(&source->rows) || !is_costly(given) ||
        min_int(given->n_rows, given->n_columns) < FEWEST_ROWS)
        return OK;
    kernel_factor *factor;
    mercer_kernel *expanded;
    ALLOCATE(memory, factor, 1);
    ALLOCATE(memory, expanded, 1);
    *factor = *given->factors;
    TRY(find_squares(ctx, memory, &source->rows, factor->gamma, &factor->row_squares));
    TRY(find_squares(ctx, memory, &source->columns, factor->gamma, &factor->column_squares));
    if (!factor->row_squares || !factor->column_squares) return OK;
    factor->kind = KERNEL_EXPANDED;
    factor->source = (pairs){.kind = DOT, .rows = source->rows, .columns = source->columns};
    *expanded = (mercer_kernel){factor, 1, given->n_rows, given->n_columns};
    *kernel = expanded;
    return OK;
}
