// Each cell's rows are added by one task, in their order, so the sums do not depend on the threads.
#include "cells/cells.h"
#include "containers/sort.h"
#include "simd/pack.h"

// Rows are taken in blocks of this size, which a memory map can keep in the page cache.
#define BLOCK_BYTES (1 << 28)
#define MOST_TASKS 256
#define ROWS_AHEAD 4

typedef struct {
    const context *ctx;
    const matrix *X, *centers;
    const double *weights;
    const cell_totals *totals;
    selection rows;
    int32_t *order;
    int64_t *starts, cells_per_task;
} adding;

// Adds the row's weighted offset from the center to `sums`, and returns its squared distance.
INLINE double add_row(dtype type, const matrix *X, int64_t row, double weight, const double *center,
                      double *sums) {
    const void *values = dense_row(X, row);
    double shift = shift_of(X, row), scale = scale_of(X, row), squared = 0;
    vec squares = {0};
    int64_t j = 0;
    for (; j + LANES <= X->n_cols; j += LANES) {
        vec offset = (wide_load_as(type, values, j) - shift) * scale - vec_load(center + j);
        vec_store(sums + j, vec_fma(vec_load(sums + j), offset, splat(weight)));
        squares = vec_fma(squares, offset, offset);
    }
    for (; j < X->n_cols; j++) {
        double offset = (typed_value(type, values, j) - shift) * scale - center[j];
        sums[j] += offset * weight;
        squared += offset * offset;
    }
    return squared + sum_of_lanes(squares);
}

static status add_cells(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const adding *job = argument;
    const matrix *X = job->X;
    selection cells = block_of(job->centers->n_rows, job->cells_per_task, task);
    int64_t d = X->n_cols, end = job->starts[cells.first + cells.count], unchecked = 0;
    for (int64_t cell = cells.first; cell < cells.first + cells.count; cell++)
        for (int64_t at = job->starts[cell]; at < job->starts[cell + 1]; at++) {
            if (at + ROWS_AHEAD < end)
                prefetch_bytes(dense_row(X, selected(job->rows, job->order[at + ROWS_AHEAD])),
                               min_int(d * item_size(X->type), 1024));
            int64_t row = selected(job->rows, job->order[at]);
            double weight = weight_of(job->weights, row), squared = 0;
            WITH_TYPE(X->type, type,
                      squared = add_row(type, X, row, weight, dense_row(job->centers, cell),
                                        job->totals->offsets + cell * d));
            job->totals->weights[cell] += weight;
            job->totals->errors[cell] += weight * squared;
            TRY(check_after(job->ctx, d, &unchecked));
        }
    return OK;
}

status add_to_cells(const context *ctx, const matrix *X, selection rows, const double *weights,
                    const int32_t *labels, const matrix *centers, const cell_totals *totals) {
    SCOPED_ARENA(memory);
    int64_t k = centers->n_rows;
    int64_t size = clamp_int(BLOCK_BYTES / (X->n_cols * item_size(X->type)), 1, 1 << 20);
    adding job = {ctx, X, centers, weights, totals, .cells_per_task = ceil_div(k, MOST_TASKS)};
    ALLOCATE(&memory, job.order, min_int(size, rows.count));
    ALLOCATE(&memory, job.starts, k + 1);
    for (int64_t first = 0; first < rows.count; first += size) {
        job.rows = slice(rows, first, size);
        group_by_label(labels + first, job.rows.count, k, job.order, job.starts);
        TRY(parallel_for(ctx, ceil_div(k, job.cells_per_task), add_cells, &job));
    }
    return OK;
}
