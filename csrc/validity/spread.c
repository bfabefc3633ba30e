// How far each row lies from its own cluster's center.
#include "kmeans/search.h"
#include "validity/validity.h"

#define VALUES_IN_TASK (1 << 16)

status center_errors(context *ctx, const matrix *X, const matrix *centers, const int32_t *labels,
                     double *out) {
    center_search search = {.ctx = ctx, .X = X, .centers = *centers};
    search.rows_per_task = ceil_div(VALUES_IN_TASK, X->n_cols);
    search.n_tasks = ceil_div(X->n_rows, search.rows_per_task);
    double unused;
    return total_error(&search, labels, NULL, out, &unused);
}
