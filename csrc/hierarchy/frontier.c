#include "hierarchy/frontier.h"
#include "containers/sort.h"
#include "simd/pack.h"

// A task of this many coordinates takes a few microseconds, which just repays a spinning pool.
#define VALUES_PER_TASK (1 << 14)

status frontier_init(frontier *f, const context *ctx, arena *memory, const pairs *source,
                     block_scratch *scratch, int64_t capacity) {
    *f = (frontier){ctx, source, scratch, .capacity = round_up(capacity, LANES)};
    ALLOCATE(memory, f->rows, capacity);
    ALLOCATE_ZEROS(memory, f->kept, LANES * f->capacity);
    return OK;
}

int64_t next_position(const frontier *f, const double *keys) {
    vec least = splat(keys[0]);
    int64_t best = 0;
    for (int64_t first = 0; first < f->count; first += LANES) {
        unsigned contending = mask_bits(lanes_at_most(vec_load(keys + first), least));
        FOR_EACH_BIT(lane, contending & first_lanes(f->count - first)) {
            int64_t at = first + lane;
            if (comes_before(keys[at], f->rows[at], keys[best], f->rows[best])) best = at;
            least = splat(keys[best]);
        }
    }
    return best;
}

// Chooses the rows to measure: `row` itself, and then those with the lowest keys.
static void choose_rows(frontier *f, int32_t row, const double *keys) {
    double lowest[LANES + 1];
    f->kept_rows[0] = row;
    lowest[0] = -INFINITY;
    f->n_kept = 1;
    // With a table or a callback, each extra column has a cost.
    if (f->source->kind == PRECOMPUTED || f->source->kind == CALLBACK) return;
    for (int64_t first = 0; first < f->count; first += LANES) {
        double limit = f->n_kept < LANES ? INFINITY : lowest[LANES - 1];
        FOR_EACH_BIT(lane, mask_bits(lanes_less(vec_load(keys + first), splat(limit))) &
                               first_lanes(f->count - first)) {
            double key = keys[first + lane];
            if (f->n_kept == LANES && key >= lowest[LANES - 1]) continue;
            int64_t at = f->n_kept < LANES ? f->n_kept++ : LANES - 1;
            for (; key < lowest[at - 1]; at--) {
                lowest[at] = lowest[at - 1];
                f->kept_rows[at] = f->kept_rows[at - 1];
            }
            lowest[at] = key;
            f->kept_rows[at] = f->rows[first + lane];
        }
    }
}

static int64_t positions_per_task(const frontier *f) {
    int64_t cost = f->source->kind == PRECOMPUTED ? 1 : mean_row_length(&f->source->rows);
    return round_up(ceil_div(VALUES_PER_TASK, cost), BLOCK_ROWS);
}

static status measure_positions(void *argument, int64_t task, int worker) {
    frontier *f = argument;
    block_scratch *block = &f->scratch[worker];
    selection positions = block_of(f->count, positions_per_task(f), task),
              kept = row_list(f->kept_rows, f->n_kept);
    pairs source = *f->source;
    source.same = false; // A kept row's distance to itself is never read.
    for (int64_t first = positions.first; first < positions.first + positions.count;
         first += BLOCK_ROWS) {
        selection rows = slice(row_list(f->rows, f->count), first, BLOCK_ROWS);
        if (source.kind == PRECOMPUTED) {
            TRY(distance_block(&source, kept, rows, block));
            memcpy(f->kept + first, block->doubles, rows.count * sizeof(double));
        } else {
            TRY(distance_block(&source, rows, kept, block));
            transpose(block->doubles, block->stride, rows.count, kept.count, f->kept + first,
                      f->capacity);
        }
    }
    return OK;
}

status distances_from(frontier *f, int32_t row, const double *keys, const double **distances) {
    for (int64_t lane = 0; lane < f->n_kept; lane++) {
        *distances = f->kept + lane * f->capacity;
        if (f->kept_rows[lane] == row) return OK;
    }
    choose_rows(f, row, keys);
    *distances = f->kept;
    return parallel_for(f->ctx, ceil_div(f->count, positions_per_task(f)), measure_positions, f);
}
