// Near the optimum most rows are classified with near certainty, and have little curvature. A step
// that leaves them out of the Hessian is nearly as good, and its sweeps read much less. The
// gradient is still exact, so the optimum is the same.
#include <math.h>

#include "linear/lasso.h"
#include "simd/vec.h"

// An entry is dropped if its square is below this share of the mean square in its column.
#define SLIGHT 0.05
#define COORDINATES_PER_TASK 64
#define ROWS_PER_TASK 16384

typedef struct {
    const quadratic *model;
    feature_column *columns;
    double *roots; // The square roots of the rows' curvatures.
} thinning;

static status take_roots(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const thinning *job = argument;
    const objective *goal = job->model->goal;
    selection rows = block_of(goal->problem->X.n_rows, ROWS_PER_TASK, task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        job->roots[row] = sqrt(goal->table[row]);
    return OK;
}

static void thin_column(coordinate *x, const double *roots, feature_column *thin) {
    const feature_column whole = *x->column;
    double squares = 0;
    for (int64_t i = 0; i < whole.count; i++) {
        double value = thin->values[i] = whole.values[i] * roots[whole.rows ? whole.rows[i] : i];
        squares += value * value;
    }
    double least = SLIGHT * squares / (double)max_int(whole.count, 1);
    int64_t n_kept = 0;
    for (int64_t i = 0; i < whole.count; i++) {
        double value = thin->values[n_kept] = thin->values[i];
        thin->rows[n_kept] = whole.rows ? whole.rows[i] : (int32_t)i;
        bool is_kept = value * value > least;
        n_kept += is_kept;
    }
    thin->count = n_kept;
    x->ridge += fmax(0, squares - dot(thin->values, thin->values, n_kept));
    x->column = thin;
}

static status thin_some(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const thinning *job = argument;
    selection part = block_of(job->model->count, COORDINATES_PER_TASK, task);
    for (int64_t i = part.first, unchecked = 0; i < part.first + part.count; i++) {
        TRY(check_after(job->model->goal->ctx, job->columns[i].count, &unchecked));
        thin_column(&job->model->coordinates[i], job->roots, &job->columns[i]);
    }
    return OK;
}

status thin_columns(quadratic *model, arena *memory) {
    const context *ctx = model->goal->ctx;
    thinning job = {model, .roots = model->changes};
    int64_t n_values = 0;
    for (int64_t i = 0; i < model->count; i++) n_values += model->coordinates[i].column->count;
    double *values;
    int32_t *rows;
    ALLOCATE(memory, job.columns, model->count);
    ALLOCATE(memory, values, n_values);
    ALLOCATE(memory, rows, n_values);
    for (int64_t i = 0, at = 0; i < model->count; i++) {
        int64_t count = model->coordinates[i].column->count;
        job.columns[i] = (feature_column){values + at, rows + at, count};
        at += count;
    }
    TRY(parallel_for(ctx, ceil_div(model->goal->problem->X.n_rows, ROWS_PER_TASK), take_roots,
                     &job));
    return parallel_for(ctx, ceil_div(model->count, COORDINATES_PER_TASK), thin_some, &job);
}
