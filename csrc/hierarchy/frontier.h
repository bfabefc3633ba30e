// A frontier is a shrinking list of rows. Prim's method, OPTICS and DIANA remove one row at a time,
// and need its distances to the remaining rows.
//
// A block with one column costs as much as one with LANES columns. So the rows that are likeliest
// to be removed next are measured along with the requested row, and their distances are cached.
#pragma once

#include "hierarchy/merges.h"

typedef struct {
    const context *ctx;
    const pairs *source;
    block_scratch *scratch; // For each of the context's threads.
    int32_t *rows;
    int64_t count, capacity;
    int32_t kept_rows[LANES];
    int64_t n_kept;
    double *kept; // LANES x capacity
} frontier;

// The caller fills in `rows` and `count`, and calls `forget_distances`.
status frontier_init(frontier *f, const context *ctx, arena *memory, const pairs *source,
                     block_scratch *scratch, int64_t capacity) PER_ISA(frontier_init);

INLINE void forget_distances(frontier *f) { f->n_kept = 0; }

// Returns the position of the least key. Ties go to the lowest row.
int64_t next_position(const frontier *f, const double *keys) PER_ISA(next_position);

// Moves the last row to this position. The caller must do the same in its own arrays.
INLINE void remove_position(frontier *f, int64_t position) {
    f->rows[position] = f->rows[--f->count];
    for (int64_t lane = 0; lane < f->n_kept; lane++)
        f->kept[lane * f->capacity + position] = f->kept[lane * f->capacity + f->count];
}

// Gets the distances from `row` to the row at each position. The rows with the lowest `keys` are
// expected to be removed next.
status distances_from(frontier *f, int32_t row, const double *keys,
                      const double **distances) PER_ISA(distances_from);

// Prim's method, on `rows` in rising order. An edge weighs max(distance / alpha, the `cores` of its
// ends). Of equal edges it takes the one to the lowest row, and of those the one from the lowest.
status prim(context *ctx, const pairs *source, block_scratch *scratch, selection rows, double alpha,
            const double *cores, merge_list *merges) PER_ISA(prim);
