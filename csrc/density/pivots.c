// Groups wide rows into cells that can be separated. In many dimensions bounding boxes and balls
// overlap, but two cells are still narrow along the line between their pivots. The gap between
// their projections on that line bounds every distance from one cell to the other.
#include "containers/sort.h"
#include "density/dbscan.h"
#include "kmeans/kmeans.h"

// More cells prune better, but smaller ones leave the tile's lanes empty.
#define ROWS_PER_CELL 600
#define MOST_CELLS 2048

typedef struct {
    pairs to_pivots;
    block_scratch *scratch;
    pivot_cells *cells;
    double *depths; // For cells a and b: the least |x - b|^2 - |x - a|^2 over the rows x of a.
} gap_job;

static status measure_depths(void *argument, int64_t cell, int worker) {
    gap_job *job = argument;
    const pivot_cells *cells = job->cells;
    block_scratch *block = &job->scratch[worker];
    double *depths = job->depths + cell * cells->n_cells;
    double error = (double)(job->to_pivots.rows.n_cols + 8) * DBL_EPSILON;
    selection members =
        row_list(cells->rows + cells->starts[cell], cells->starts[cell + 1] - cells->starts[cell]);
    for (int64_t other = 0; other < cells->n_cells; other++) depths[other] = INFINITY;
    for (int64_t first = 0; first < members.count; first += BLOCK_ROWS) {
        selection rows = slice(members, first, BLOCK_ROWS);
        double own[BLOCK_ROWS];
        TRY(checkpoint(block->ctx));
        TRY(distance_block(&job->to_pivots, rows, row_range(cell, 1), block));
        for (int64_t i = 0; i < rows.count; i++)
            own[i] = block->doubles[i * block->stride] * (1 + error);
        for (int64_t from = 0; from < cells->n_cells; from += BLOCK_COLUMNS) {
            selection pivots = slice(row_range(0, cells->n_cells), from, BLOCK_COLUMNS);
            TRY(distance_block(&job->to_pivots, rows, pivots, block));
            for (int64_t i = 0; i < rows.count; i++)
                for (int64_t j = 0; j < pivots.count; j++)
                    depths[from + j] =
                        smaller(depths[from + j],
                                block->doubles[i * block->stride + j] * (1 - error) - own[i]);
        }
    }
    return OK;
}

static status measure_gaps(void *argument, int64_t a, int worker) {
    (void)worker;
    gap_job *job = argument;
    int64_t n_cells = job->cells->n_cells;
    const matrix *pivots = &job->to_pivots.columns;
    for (int64_t b = 0; b <= a; b++) {
        double apart = sqrt(exact_squared_distance(pivots, a, pivots, b));
        double depth = job->depths[a * n_cells + b] + job->depths[b * n_cells + a];
        job->cells->gaps[a * n_cells + b] = job->cells->gaps[b * n_cells + a] =
            apart > 0 ? depth / (2 * apart) * (1 - 1e-9) : 0;
    }
    return OK;
}

status split_by_pivots(const context *ctx, arena *memory, const neighbor_problem *problem,
                       pivot_cells *cells) {
    SCOPED_ARENA(passing);
    const matrix *X = &problem->source.rows;
    int64_t n = X->n_rows, d = X->n_cols;
    bool has_gaps = norm_of(&problem->source) == SQUARES && !X->row_shift;
    int64_t k = cells->n_cells = has_gaps ? clamp_int(n / ROWS_PER_CELL, 1, MOST_CELLS) : 1;
    int32_t *labels;
    ALLOCATE(memory, cells->rows, n);
    ALLOCATE_ZEROS(memory, cells->starts, k + 2);
    ALLOCATE_ZEROS(memory, cells->gaps, k * k);
    ALLOCATE_ZEROS(&passing, labels, n);
    if (k == 1) {
        group_by_label(labels, n, cells->n_cells, cells->rows, cells->starts);
        return OK;
    }
    // A few steps of k-means put the pivots in the middle of their cells, which widens the gaps.
    double *pivots;
    ALLOCATE(&passing, pivots, k * d);
    for (int64_t cell = 0; cell < k; cell++)
        for (int64_t j = 0; j < d; j++) pivots[cell * d + j] = dense_value(X, cell * (n / k), j);
    context quiet = {.n_threads = ctx->n_threads, .root = ctx->root};
    kmeans_problem means = {*X, NULL, k, problem->magnitude, false};
    TRY(lloyd(&quiet, &means, &(lloyd_options){.max_iter = 2}, pivots, labels, &(lloyd_result){0}));
    group_by_label(labels, n, cells->n_cells, cells->rows, cells->starts);

    gap_job job = {
        {.kind = SQEUCLIDEAN, .rows = *X, .columns = dense_matrix(pivots, FLOAT64, k, d)},
        .cells = cells};
    ALLOCATE(&passing, job.depths, k * k);
    TRY(allocate_block_scratch(ctx, &passing, &job.to_pivots, workers_for(ctx, k), &job.scratch));
    TRY(parallel_for(ctx, k, measure_depths, &job));
    return parallel_for(ctx, k, measure_gaps, &job);
}
