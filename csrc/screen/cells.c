// Groups near rows into cells, by a few steps of k-means on their heads. A search that starts with
// a query's own cell finds a small reach early. Cells never affect an exact result.
#include "containers/heap.h"
#include "containers/sort.h"
#include "screen/rounding.h"

// A typical cell has about as many rows as a block.
#define USUAL_CELL_ROWS 200
#define MOST_ORDERED_CELLS 2048
#define STEPS 3
// The centers are computed from a sample of this many rows for each cell.
#define SAMPLED_PER_CELL 64

typedef struct {
    const screen *map;
    const screened_rows *table;
    int64_t n_cells;
    screened_rows centers;
    screen_band *bands;
    selection rows;
    int32_t *cells; // For each of `rows`.
    int64_t n_ranks;
    uint16_t *ranked;
} cell_job;

static status prepare_bands(const context *ctx, arena *memory, int64_t n_rows, cell_job *job) {
    return allocate_bands(memory, job->map, workers_for(ctx, ceil_div(n_rows, SCREEN_QUERIES)),
                          SCREEN_QUERIES, &job->bands);
}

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

static status rank_band(void *argument, int64_t task, int worker) {
    SCOPED_ARENA(memory);
    const cell_job *job = argument;
    selection rows = slice(job->rows, task * SCREEN_QUERIES, SCREEN_QUERIES);
    int64_t n_ranks = job->n_ranks;
    double *keys;
    int32_t *cells;
    ALLOCATE(&memory, keys, rows.count * n_ranks);
    ALLOCATE(&memory, cells, rows.count * n_ranks);
    load_queries(&job->bands[worker], job->table, rows);
    guess_several(&job->bands[worker], &job->centers, job->n_cells, n_ranks, keys, cells);
    for (int64_t i = 0; i < rows.count; i++) {
        uint16_t *ranked = job->ranked + (rows.first + i) * n_ranks;
        heap best = {keys + i * n_ranks, cells + i * n_ranks, n_ranks};
        for (int64_t rank = n_ranks - 1; rank >= 0; rank--)
            ranked[rank] = (uint16_t)heap_pop(&best, GREATEST_ON_TOP);
    }
    return OK;
}

status order_by_cells(const context *ctx, const screen *map, const screened_rows *table, int64_t n,
                      int32_t *order) {
    SCOPED_ARENA(memory);
    int64_t n_cells = clamp_int(n / USUAL_CELL_ROWS, 1, MOST_ORDERED_CELLS), *starts;
    int64_t n_sampled = min_int(n, SAMPLED_PER_CELL * n_cells);
    cell_job job = {map, table, n_cells};
    int32_t *sample = order;
    ALLOCATE(&memory, job.centers.heads, n_cells * map->depth);
    ALLOCATE_ZEROS(&memory, job.centers.rows, n_cells);
    ALLOCATE(&memory, job.cells, n);
    ALLOCATE(&memory, starts, n_cells + 1);
    TRY(prepare_bands(ctx, &memory, n, &job));

    // Each center starts as one row.
    for (int32_t cell = 0; cell < n_cells; cell++) {
        sample[cell] = (int32_t)(cell * n / n_cells);
        job.cells[cell] = cell;
    }
    job.rows = row_list(sample, n_cells);
    TRY(move_centers(&job));
    for (int64_t i = 0; i < n_sampled; i++) sample[i] = (int32_t)(i * n / n_sampled);
    for (int step = 0; step < STEPS; step++) {
        TRY(assign_rows(ctx, &job, row_list(sample, n_sampled)));
        TRY(move_centers(&job));
    }
    TRY(assign_rows(ctx, &job, row_range(0, n)));
    group_by_label(job.cells, n, n_cells, order, starts);
    return OK;
}

status rank_near_blocks(const context *ctx, const screen *map, const screened_rows *table,
                        selection rows, int64_t n_ranks, uint16_t *ranked) {
    SCOPED_ARENA(memory);
    int64_t n_blocks = ceil_div(rows.count, BLOCK_ROWS);
    cell_job job = {map, table, n_blocks, .rows = rows, .n_ranks = n_ranks, .ranked = ranked};
    TRY(allocate_screened(&memory, map, n_blocks, &job.centers));
    memset(job.centers.bodies, 0, n_blocks * map->body_size);
    memset(job.centers.rows, 0, n_blocks * sizeof *job.centers.rows);
    ALLOCATE(&memory, job.cells, rows.count);
    for (int64_t i = 0; i < rows.count; i++) job.cells[i] = (int32_t)(i / BLOCK_ROWS);
    TRY(move_centers(&job));
    job.table = &job.centers;
    job.rows = row_range(0, n_blocks);
    TRY(prepare_bands(ctx, &memory, n_blocks, &job));
    return parallel_for(ctx, ceil_div(n_blocks, SCREEN_QUERIES), rank_band, &job);
}
