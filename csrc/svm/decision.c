// Computes the decisions of all pairs of classes. Each kernel value is computed once, and is
// multiplied by its support vector's coefficients on the tile, with the queries across the lanes.
#include "simd/pack.h"
#include "svm/svm.h"

// A thread's table of decisions should stay in the second-level cache.
#define TABLE_CELLS 40000

typedef struct {
    context *ctx;
    const svm_queries *queries;
    kernel_scratch *scratch;
    int64_t width;  // Queries in a task: a multiple of PANEL.
    double *tables; // For each thread, n_pairs x width.
} decision_job;

// Returns the pair of classes that class c's coefficients in this row belong to.
INLINE int64_t pair_of(int64_t k, int64_t c, int64_t row) {
    return row < c ? pair_number(k, row, c) : pair_number(k, c, row + 1);
}

INLINE void add_coefficient_rows(const decision_job *job, int n_rows, int64_t c, int64_t first_row,
                                 selection vectors, const kernel_scratch *block, double *table) {
    int64_t k = job->queries->n_classes, n_vectors = job->queries->class_starts[k];
    const double *coefficients = job->queries->coefficients + first_row * n_vectors + vectors.first;
    const tile_shape shape = {n_rows, TILE_VECS};
    // A part-filled panel reads on into the next row, and those lanes are never used.
    for (int64_t first = 0; first < block->stride; first += PANEL) {
        tile sums;
        tile_fill(sums, 0);
        for (int64_t i = 0; i < vectors.count; i++)
            FOR_TILE(shape, r, v)
                sums[r][v] = vec_fma(
                    sums[r][v], vec_load(block->values + i * block->stride + first + v * LANES),
                    splat(coefficients[r * n_vectors + i]));
        FOR_TILE(shape, r, v) {
            double *cell = table + pair_of(k, c, first_row + r) * job->width + first + v * LANES;
            vec_store(cell, vec_load(cell) + sums[r][v]);
        }
    }
}

static status add_class(const decision_job *job, int64_t c, selection points, kernel_scratch *own,
                        double *table) {
    const svm_queries *queries = job->queries;
    int64_t k = queries->n_classes;
    selection all = row_range(queries->class_starts[c],
                              queries->class_starts[c + 1] - queries->class_starts[c]);
    if (k == 2)
        return add_kernel_rows(queries->kernel, all, queries->coefficients + all.first, points, own,
                               table);
    for (int64_t from = 0; from < all.count; from += BLOCK_ROWS) {
        selection vectors = slice(all, from, BLOCK_ROWS);
        TRY(checkpoint(job->ctx));
        TRY(quick_kernel_block(queries->kernel, vectors, points, own));
        int64_t row = 0;
        for (; row + TILE_ROWS < k; row += TILE_ROWS)
            add_coefficient_rows(job, TILE_ROWS, c, row, vectors, own, table);
        for (; row + 1 < k; row++) add_coefficient_rows(job, 1, c, row, vectors, own, table);
    }
    return OK;
}

static status store_query(const svm_queries *queries, int64_t query, const double *column,
                          int64_t width) {
    int64_t k = queries->n_classes, pair = 0;
    for (int64_t first = 0; first < k; first++)
        for (int64_t second = first + 1; second < k; second++, pair++) {
            double decision = column[pair * width] + queries->intercepts[pair];
            if (!isfinite(decision)) return OVERFLOWED;
            if (queries->decisions) {
                queries->decisions[query * count_pairs(k) + pair] = decision;
                continue;
            }
            queries->votes[query * k + first] += decision > 0;
            queries->votes[query * k + second] += decision <= 0;
            queries->confidences[query * k + first] += decision;
            queries->confidences[query * k + second] -= decision;
        }
    return OK;
}

static status decide_block(void *argument, int64_t task, int worker) {
    const decision_job *job = argument;
    const svm_queries *queries = job->queries;
    int64_t size = count_pairs(queries->n_classes) * job->width, n = queries->kernel->n_columns;
    selection points = block_of(n, job->width, task);
    double *table = memset(job->tables + worker * size, 0, size * sizeof *table);
    for (int64_t c = 0; c < queries->n_classes; c++)
        TRY(add_class(job, c, points, &job->scratch[worker], table));
    for (int64_t j = 0; j < points.count; j++)
        TRY(store_query(queries, points.first + j, table + j, job->width));
    report_progress(job->ctx, (double)points.first / (double)n);
    return OK;
}

status decide_pairs(context *ctx, const svm_queries *given) {
    SCOPED_ARENA(memory);
    svm_queries own = *given, *queries = &own;
    TRY(expand_kernel(ctx, &memory, &own.kernel));
    int64_t n_pairs = count_pairs(queries->n_classes);
    decision_job job = {ctx, queries};
    job.width = PANEL * clamp_int(TABLE_CELLS / n_pairs / PANEL, 1, BLOCK_COLUMNS / 2 / PANEL);
    int64_t n_tasks = ceil_div(queries->kernel->n_columns, job.width);
    int n_workers = workers_for(ctx, n_tasks);
    TRY(allocate_kernel_scratch(ctx, &memory, queries->kernel, n_workers, &job.scratch));
    ALLOCATE(&memory, job.tables, n_workers * n_pairs * job.width);
    return parallel_for(ctx, n_tasks, decide_block, &job);
}
