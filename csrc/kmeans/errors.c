// Squared distances from rows to their own centers, in double.
#include "kmeans/search.h"

// Where less than this share of |c|^2 is left, the sparse shortcut has canceled too many digits.
#define CANCELED 1e-3

INLINE void dense_errors(dtype type, matrix X, const double *centers, const int32_t *labels,
                         selection rows, double *out) {
    int64_t d = X.n_cols, whole = (d - 1) / LANES * LANES;
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = selected(rows, i);
        const double *center = centers + labels[row] * d;
        double scale = scale_of(&X, row);
        vec gap = wide_load_first_as(type, X.values, row * d + whole, d - whole) * scale -
                  vec_load_first(center + whole, d - whole);
        vec sums = gap * gap;
        for (int64_t j = 0; j < whole; j += LANES) {
            gap = wide_load_as(type, X.values, row * d + j) * scale - vec_load(center + j);
            sums += gap * gap;
        }
        out[i] = sum_of_lanes(sums);
    }
}

static double sparse_error(const center_search *search, int64_t row, int64_t label) {
    const matrix *X = search->X;
    const double *center = dense_row(&search->centers, label);
    double norm = search->sparse.squared_norms[label], excess = 0;
    for (int64_t at = X->starts[row]; at < X->starts[row + 1]; at++) {
        double value = stored_value(X, at) * scale_of(X, row);
        excess += value * (value - 2 * center[X->columns[at]]);
    }
    if (norm + excess >= CANCELED * norm) return norm + excess;
    return sparse_difference(X, row, &search->sparse.compressed, label, true);
}

void squared_errors(const center_search *search, const int32_t *labels, selection rows,
                    double *out) {
    const matrix *X = search->X;
    if (is_sparse(X))
        for (int64_t i = 0; i < rows.count; i++)
            out[i] = sparse_error(search, selected(rows, i), labels[selected(rows, i)]);
    else
        WITH_TYPE(X->type, type, dense_errors(type, *X, search->centers.values, labels, rows, out));
}

typedef struct {
    const center_search *search;
    const int32_t *labels;
    const double *weights;
    double *each, *totals;
} error_job;

static status sum_errors(void *argument, int64_t task, int worker) {
    (void)worker;
    error_job *job = argument;
    selection all = block_of(job->search->X->n_rows, job->search->rows_per_task, task);
    vec sums = {0};
    for (int64_t first = 0; first < all.count; first += SEARCH_ROWS) {
        selection rows = slice(all, first, SEARCH_ROWS);
        double buffer[SEARCH_ROWS], *errors = job->each ? job->each + rows.first : buffer;
        squared_errors(job->search, job->labels, rows, errors);
        for (int64_t i = 0; i < rows.count; i += LANES) {
            int64_t count = min_int(LANES, rows.count - i);
            vec weights =
                job->weights ? vec_load_first(job->weights + rows.first + i, count) : splat(1);
            sums += vec_load_first(errors + i, count) * weights;
        }
    }
    job->totals[task] = sum_of_lanes(sums);
    return OK;
}

status total_error(const center_search *search, const int32_t *labels, const double *weights,
                   double *each, double *total) {
    SCOPED_ARENA(memory);
    error_job job = {search, labels, weights, each, NULL};
    ALLOCATE(&memory, job.totals, search->n_tasks);
    TRY(parallel_for(search->ctx, search->n_tasks, sum_errors, &job));
    *total = 0;
    for (int64_t task = 0; task < search->n_tasks; task++) *total += job.totals[task];
    return isfinite(*total) ? OK : OVERFLOWED;
}
