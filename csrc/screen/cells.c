// Orders rows by a few steps of k-means on their heads. A search that starts among the rows beside
// a query has a short reach from then on. The order never affects a result.
#include "screen/rounding.h"

#define ROWS_PER_CELL 200
#define MOST_CELLS 2048
#define STEPS 3
// Rows for each cell that go into its center.
#define SAMPLED_PER_CELL 64

typedef struct {
    const screen *map;
    const screened_rows *table;
    int64_t n_cells;
    screened_rows centers;
    screen_band *bands;
    selection rows;
    int32_t *cells; // For each of `rows`.
} cell_job;

static status assign_band(void *argument, int64_t task, int worker) {
    const cell_job *job = argument;
    selection rows = slice(job->rows, task * SCREEN_QUERIES, SCREEN_QUERIES);
    load_queries(&job->bands[worker], job->table, rows);
    guess_nearest(&job->bands[worker], &job->centers, job->n_cells,
                  job->cells + task * SCREEN_QUERIES);
    return OK;
}

static status assign_rows(const context *ctx, cell_job *job, selection rows) {
    job->rows = rows;
    return parallel_for(ctx, ceil_div(rows.count, SCREEN_QUERIES), assign_band, job);
}

static status move_centers(cell_job *job) {
    SCOPED_ARENA(memory);
    int64_t depth = job->map->depth;
    float *sums, *sizes;
    ALLOCATE_ZEROS(&memory, sums, job->n_cells * depth);
    ALLOCATE_ZEROS(&memory, sizes, job->n_cells);
    for (int64_t i = 0; i < job->rows.count; i++) {
        const int8_t *restrict head = job->table->heads + selected(job->rows, i) * depth;
        float *restrict sum = sums + job->cells[i] * depth;
        for (int64_t j = 0; j < depth; j++) sum[j] += head[j];
        sizes[job->cells[i]]++;
    }
    for (int64_t cell = 0; cell < job->n_cells; cell++) {
        for (int64_t j = 0; j < depth; j++) sums[cell * depth + j] /= fmaxf(sizes[cell], 1);
        round_head(depth, sums + cell * depth, job->centers.heads + cell * depth,
                   &job->centers.rows[cell]);
    }
    return OK;
}

status order_by_cells(const context *ctx, const screen *map, const screened_rows *table, int64_t n,
                      int32_t *order) {
    SCOPED_ARENA(memory);
    cell_job job = {map, table, clamp_int(n / ROWS_PER_CELL, 1, MOST_CELLS)};
    int64_t n_sampled = min_int(n, SAMPLED_PER_CELL * job.n_cells), *starts;
    ALLOCATE(&memory, job.cells, n);
    ALLOCATE(&memory, job.centers.heads, job.n_cells * map->depth);
    ALLOCATE_ZEROS(&memory, job.centers.rows, job.n_cells);
    ALLOCATE_ZEROS(&memory, starts, job.n_cells + 1);
    TRY(allocate_bands(&memory, map, workers_for(ctx, ceil_div(n, SCREEN_QUERIES)), SCREEN_QUERIES,
                       &job.bands));

    // Each center starts as one row.
    for (int32_t cell = 0; cell < job.n_cells; cell++) {
        order[cell] = (int32_t)(cell * n / job.n_cells);
        job.cells[cell] = cell;
    }
    job.rows = row_list(order, job.n_cells);
    TRY(move_centers(&job));
    for (int64_t i = 0; i < n_sampled; i++) order[i] = (int32_t)(i * n / n_sampled);
    for (int step = 0; step < STEPS; step++) {
        TRY(assign_rows(ctx, &job, row_list(order, n_sampled)));
        TRY(move_centers(&job));
    }
    TRY(assign_rows(ctx, &job, row_range(0, n)));
    for (int64_t row = 0; row < n; row++) starts[job.cells[row] + 1]++;
    for (int64_t cell = 0; cell < job.n_cells; cell++) starts[cell + 1] += starts[cell];
    for (int32_t row = 0; row < n; row++) order[starts[job.cells[row]]++] = row;
    return OK;
}
