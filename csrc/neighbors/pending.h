// Pairs that pass the screen are queued here, so that their exact distances are computed in
// vectors.
#pragma once

#include "screen/screen.h"
#include "simd/pack.h"

// A longer queue would delay the updates of the reach.
#define MOST_PENDING 16

typedef struct {
    int64_t count;
    int32_t rows[MOST_PENDING], columns[MOST_PENDING];
    int16_t queries[MOST_PENDING], positions[MOST_PENDING]; // These index the band and the block.
    double distances[MOST_PENDING];
} pending_pairs;

// Queues a pair, and returns true if the queue is now full.
INLINE bool add_pending(pending_pairs *pending, const pairs *source, open_pair pair,
                        selection queries, selection columns) {
    int64_t at = pending->count++;
    pending->queries[at] = pair.query;
    pending->positions[at] = pair.column;
    pending->rows[at] = (int32_t)selected(queries, pair.query);
    pending->columns[at] = (int32_t)selected(columns, pair.column);
    prefetch_rows(&source->rows, row_range(pending->rows[at], 1));
    prefetch_rows(&source->columns, row_range(pending->columns[at], 1));
    return pending->count == MOST_PENDING;
}

// Fills in the distances and returns their number. The list then counts as empty.
INLINE int64_t measure_pending_pairs(pending_pairs *pending, const pairs *source) {
    int64_t count = pending->count;
    exact_distances(source, pending->rows, pending->columns, count, pending->distances);
    pending->count = 0;
    return count;
}
