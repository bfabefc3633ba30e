// Each row's nearest column under any metric, from blocks of exact distances. Ties: lowest column.
#include "distances/distances.h"
#include "simd/vec.h"

static void scan_row(const pairs *source, int64_t row, selection columns, double *values,
                     nearest_two *best) {
    for (int64_t j = columns.count; j % LANES; j++) values[j] = INFINITY;
    vec lowest = splat(INFINITY);
    for (int64_t j = 0; j < columns.count; j += LANES)
        lowest = vec_min(lowest, vec_load(values + j));
    double tolerance = block_tolerance(source);
    vec limit = splat(fmin(min_of_lanes(lowest), best->distance) * tolerance);
    vec others = splat(INFINITY);
    for (int64_t j = 0; j < columns.count; j += LANES) {
        vec distances = vec_load(values + j);
        mask contending = lanes_at_most(distances, limit);
        others = vec_min(others, vec_where(contending, others, distances));
        FOR_EACH_BIT(lane, mask_bits(contending) & first_lanes(columns.count - j)) {
            int64_t column = selected(columns, j + lane);
            double distance = exact_distance(source, row, column, values[j + lane]);
            if (distance < best->distance)
                *best =
                    (nearest_two){(int32_t)column, distance, fmin(best->runner_up, best->distance)};
            else if (distance < best->runner_up) best->runner_up = distance;
        }
    }
    best->runner_up = fmin(best->runner_up, min_of_lanes(others) / tolerance);
}

status nearest_in_blocks(const pairs *source, selection rows, selection columns,
                         block_scratch *scratch, nearest_two *found) {
    for (int64_t i = 0; i < rows.count; i++)
        found[i] = (nearest_two){(int32_t)selected(columns, 0), INFINITY, INFINITY};
    for (int64_t first = 0; first < columns.count; first += BLOCK_COLUMNS) {
        selection part = slice(columns, first, BLOCK_COLUMNS);
        TRY(checkpoint(scratch->ctx));
        TRY(distance_block(source, rows, part, scratch));
        for (int64_t i = 0; i < rows.count; i++)
            scan_row(source, selected(rows, i), part, scratch->doubles + i * scratch->stride,
                     &found[i]);
    }
    return OK;
}

typedef struct {
    context *ctx;
    const pairs *source;
    block_scratch *scratch;
    int64_t n_bands, share; // A task is one band of rows against `share` columns.
    int32_t *columns;       // One result for each share and row.
    double *distances;
} argmin_job;

static status search_share(void *argument, int64_t task, int worker) {
    argmin_job *job = argument;
    int64_t n_rows = job->source->rows.n_rows, band = task % job->n_bands,
            part = task / job->n_bands;
    selection rows = block_of(n_rows, BLOCK_ROWS, band);
    nearest_two found[BLOCK_ROWS];
    TRY(nearest_in_blocks(job->source, rows,
                          block_of(job->source->columns.n_rows, job->share, part),
                          &job->scratch[worker], found));
    for (int64_t i = 0; i < rows.count; i++) {
        job->columns[part * n_rows + rows.first + i] = found[i].column;
        job->distances[part * n_rows + rows.first + i] = found[i].distance;
    }
    report_progress(job->ctx, (double)band / (double)job->n_bands);
    return OK;
}

status nearest_columns(context *ctx, const pairs *source, int32_t *columns, double *distances) {
    SCOPED_ARENA(memory);
    int64_t n_rows = source->rows.n_rows, n_cols = source->columns.n_rows;
    argmin_job job = {ctx, source, NULL, ceil_div(n_rows, BLOCK_ROWS), 0, columns, distances};
    // Few rows keep the threads busy only if they share out the columns too.
    job.share = round_up(ceil_div(n_cols, ceil_div(ctx->n_threads, job.n_bands)), BLOCK_COLUMNS);
    int64_t n_parts = ceil_div(n_cols, job.share), n_tasks = n_parts * job.n_bands;
    if (n_parts > 1) {
        ALLOCATE(&memory, job.columns, n_parts * n_rows);
        ALLOCATE(&memory, job.distances, n_parts * n_rows);
    }
    TRY(allocate_block_scratch(ctx, &memory, source, workers_for(ctx, n_tasks), &job.scratch));
    TRY(parallel_for(ctx, n_tasks, search_share, &job));
    for (int64_t at = 0; n_parts > 1 && at < n_parts * n_rows; at++) {
        int64_t row = at % n_rows;
        if (at >= n_rows && job.distances[at] >= distances[row]) continue;
        columns[row] = job.columns[at];
        distances[row] = job.distances[at];
    }
    return OK;
}
