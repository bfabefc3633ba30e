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
