// A shrinking list of rows, from which Prim's method and DIANA each take one row after another and
// need its distances to the rest.
//
// One column costs a block as much as a vector of them. So the rows that are likeliest to be taken
// next are measured along with the one that is wanted, and their distances are kept.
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

// Moves the last row into this place. The caller does the same in its own arrays.
INLINE void remove_place(frontier *f, int64_t place) {
    f->rows[place] = f->rows[--f->count];
    for (int64_t lane = 0; lane < f->n_kept; lane++)
        f->kept[lane * f->capacity + place] = f->kept[lane * f->capacity + f->count];
}

// The distances from `row` to each place. Places of low `keys` are the likely next ones.
status distances_from(frontier *f, int32_t row, const double *keys,
                      const double **distances) PER_ISA(distances_from);
