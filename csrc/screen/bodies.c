// Bounds on the distances of listed pairs, from their bodies alone.
#include "screen/bodies.h"

void offset_bodies(const screen *map, const screened_rows *table, selection rows) {
    for (int64_t i = 0; i < rows.count; i++)
        offset_bytes(table->bodies + selected(rows, i) * map->body_size, map->body_size);
}

void bound_listed_bodies(const screen *map, const screened_rows *offset_table,
                         selection offset_rows, const screened_rows *table, const int32_t *rows,
                         float *floors, float *ceilings) {
    for (int64_t first = 0; first < offset_rows.count; first += PAIRS_PER_BATCH) {
        selection batch = slice(offset_rows, first, PAIRS_PER_BATCH);
        int32_t own[PAIRS_PER_BATCH], others[PAIRS_PER_BATCH], products[PAIRS_PER_BATCH];
        for (int64_t p = 0; p < batch.count; p++) own[p] = (int32_t)selected(batch, p);
        memcpy(others, rows + first, batch.count * sizeof *rows);
        for (int64_t p = batch.count; p % LANES; p++) {
            own[p] = own[0];
            others[p] = others[0];
        }
        for (int64_t p = 0; p < batch.count; p += LANES)
            store_ints(products + p,
                       multiply_listed(map->body_size, offset_table, own + p, table, others + p));
        for (int64_t p = 0; p < batch.count; p += LANES) {
            distance_bounds found =
                bound_listed(map, offset_table, own + p, table, others + p, products + p);
            vec_store_first(floors + first + p, found.floors, min_int(LANES, batch.count - p));
            vec_store_first(ceilings + first + p, found.ceilings, min_int(LANES, batch.count - p));
        }
    }
}
