// Quantized rows, such as the colors of an image, repeat so often that it pays to iterate over the
// distinct ones alone, each weighted by its number of copies. Copies always share a label, unless
// an empty cluster takes one of them. So the attempt is given up if a cluster becomes empty.
#include "containers/equal_rows.h"
#include "kmeans/lloyd.h"

#define ROWS_PER_TASK 16384

typedef struct {
    const matrix *X;
    int32_t *labels; // Until the end, these hold each row's number among the distinct rows.
    char *distinct;
    _Atomic int32_t *n_copies;
    double *weights;
    int32_t *distinct_labels;
    int64_t n_distinct;
} collapsed_rows;

// Neighboring pixels are often equal, so a run of copies is counted at once.
static status gather_distinct(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const collapsed_rows *job = argument;
    selection rows = block_of(job->X->n_rows, ROWS_PER_TASK, task);
    int64_t size = job->X->n_cols * item_size(job->X->type), end = rows.first + rows.count;
    for (int64_t row = rows.first, next; row < end; row = next) {
        int32_t number = job->labels[row];
        for (next = row + 1; next < end && job->labels[next] == number;) next++;
        if (atomic_fetch_add(&job->n_copies[number], (int32_t)(next - row)) == 0)
            memcpy(job->distinct + number * size, dense_row(job->X, row), size);
    }
    return OK;
}

static status weigh_distinct(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const collapsed_rows *job = argument;
    selection rows = block_of(job->n_distinct, ROWS_PER_TASK, task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        job->weights[row] = job->n_copies[row];
    return OK;
}

static status spread_labels(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const collapsed_rows *job = argument;
    selection rows = block_of(job->X->n_rows, ROWS_PER_TASK, task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        job->labels[row] = job->distinct_labels[job->labels[row]];
    return OK;
}

status lloyd_on_distinct_rows(context *ctx, const kmeans_problem *problem,
                              const lloyd_options *options, double *centers, int32_t *labels,
                              lloyd_result *result, bool *is_done) {
    SCOPED_ARENA(memory);
    const matrix *X = &problem->X;
    collapsed_rows job = {X, labels};
    *is_done = false;
    TRY(number_distinct_rows(ctx, X, labels, &job.n_distinct));
    if (!collapsing_pays(problem, job.n_distinct)) return OK;
    ALLOCATE(&memory, job.distinct, job.n_distinct * X->n_cols * item_size(X->type));
    ALLOCATE_ZEROS(&memory, job.n_copies, job.n_distinct);
    ALLOCATE(&memory, job.weights, job.n_distinct);
    ALLOCATE(&memory, job.distinct_labels, job.n_distinct);
    TRY(parallel_for(ctx, ceil_div(X->n_rows, ROWS_PER_TASK), gather_distinct, &job));
    TRY(parallel_for(ctx, ceil_div(job.n_distinct, ROWS_PER_TASK), weigh_distinct, &job));

    kmeans_problem collapsed = *problem;
    collapsed.X = dense_matrix(job.distinct, X->type, job.n_distinct, X->n_cols);
    collapsed.weights = job.weights;
    lloyd_state km = {ctx, &collapsed, .labels = job.distinct_labels, .may_not_refill = true};
    TRY(run_lloyd(&km, options, centers, result));
    if (km.has_given_up) return OK;
    *is_done = true;
    return parallel_for(ctx, ceil_div(X->n_rows, ROWS_PER_TASK), spread_labels, &job);
}
