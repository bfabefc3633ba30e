// A step of mean shift under the flat kernel (Cheng 1995). The search marks each query's rows, and
// they are then added in row order. So a mean depends only on its set of rows, and seeds that have
// converged to one point stay together.
#include "density/density.h"

#define QUERIES_PER_TASK 32

typedef struct {
    searcher search;
    double radius;
    int64_t n_words;
    uint32_t *marks; // For each worker and query, a bit for each column.
    int64_t *counts;
    double *means;
} shift_job;

typedef struct {
    collector found;
    uint32_t *marks;
    int64_t n_words;
} marker;

static void mark_column(collector *found, int64_t i, int32_t column,
                        __attribute__((unused)) double distance) {
    const marker *own = (marker *)found;
    own->marks[i * own->n_words + column / 32] |= 1u << column % 32;
}

// Averages the marked rows, and clears the marks. It sums their differences from the first row, so
// that a large offset costs no precision.
INLINE void average_marked(dtype type, const matrix *X, uint32_t *marks, int64_t n_words,
                           double *restrict mean, int64_t *count) {
    int64_t d = X->n_cols, first = 0, n_found = 0;
    memset(mean, 0, d * sizeof *mean);
    for (int64_t word = 0; word < n_words; word++) {
        FOR_EACH_BIT(bit, marks[word]) {
            int64_t start = (32 * word + bit) * d;
            if (n_found++ == 0) first = start;
            for (int64_t j = 0; j < d; j++)
                mean[j] += typed_value(type, X->values, start + j) -
                           typed_value(type, X->values, first + j);
        }
        marks[word] = 0;
    }
    for (int64_t j = 0; n_found && j < d; j++)
        mean[j] = typed_value(type, X->values, first + j) + mean[j] / (double)n_found;
    *count = n_found;
}

static status shift_queries(void *argument, int64_t task, int worker) {
    const shift_job *job = argument;
    const pairs *source = &job->search.problem->source;
    const matrix *X = &source->columns;
    selection queries = block_of(source->rows.n_rows, QUERIES_PER_TASK, task);
    marker own = {.found.take = mark_column,
                  .marks = job->marks + worker * QUERIES_PER_TASK * job->n_words,
                  .n_words = job->n_words};
    open_collector(&own.found, queries.count, job->radius, 0);
    TRY(search_band(&job->search, worker, queries, row_range(0, X->n_rows), &own.found));
    for (int64_t i = 0, unchecked = 0; i < queries.count; i++) {
        int64_t query = queries.first + i, *count = job->counts + query;
        uint32_t *marks = own.marks + i * job->n_words;
        if (X->type == FLOAT32)
            average_marked(FLOAT32, X, marks, job->n_words, job->means + query * X->n_cols, count);
        else average_marked(FLOAT64, X, marks, job->n_words, job->means + query * X->n_cols, count);
        TRY(check_after(job->search.ctx, *count * X->n_cols, &unchecked));
    }
    return OK;
}

status means_within(const context *ctx, const neighbor_problem *problem, double radius,
                    int64_t *counts, double *means) {
    SCOPED_ARENA(memory);
    shift_job job = {.radius = radius,
                     .n_words = ceil_div(problem->source.columns.n_rows, 32),
                     .counts = counts,
                     .means = means};
    int64_t n_tasks = ceil_div(problem->source.rows.n_rows, QUERIES_PER_TASK);
    int n_workers = workers_for(ctx, n_tasks);
    TRY(searcher_init(&job.search, ctx, &memory, problem, (search_goal){0, radius}, n_workers));
    ALLOCATE_ZEROS(&memory, job.marks, n_workers * QUERIES_PER_TASK * job.n_words);
    return parallel_for(ctx, n_tasks, shift_queries, &job);
}
