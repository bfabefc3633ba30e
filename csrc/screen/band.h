// The internal state of a band, for the screen's own files.
#pragma once

#include "screen/bodies.h"

// NEVER_NEAR is a `half_head_norm` with which no pair passes. Every real pair passes WIDEST_LIMIT,
// and none passes NO_LIMIT.
#define NEVER_NEAR (1 << 29)
#define WIDEST_LIMIT (1 << 27)
#define NO_LIMIT (-(1 << 30))

#define MOST_LEFT (SCREEN_STRIP * BLOCK_COLUMNS + 2 * LANES)

// A bit for each lane of a vector.
#if LANES == 16
typedef uint16_t lane_bits;
#else
typedef uint8_t lane_bits;
#endif
#define BITS_PER_VECTOR (8 * (int)sizeof(lane_bits))

typedef struct band_state {
    const screen *map;
    float *space;
    screened_rows own; // The queries, with their bodies offset.
    float *panels;     // Their heads, offset too.
    int32_t half_norms[SCREEN_QUERIES];
    float most_error;

    const screened_rows *table;
    int64_t n_columns;
    int32_t columns[BLOCK_COLUMNS];
    const float *heads[BLOCK_COLUMNS];
    int32_t corrections[BLOCK_COLUMNS], column_half_norms[BLOCK_COLUMNS];
    int32_t column_limits[BLOCK_COLUMNS];
    int32_t first_scores[BLOCK_COLUMNS]; // The sums of `meet_heads` start from these.
    float most_column_error;
    bool columns_have_radii;

    _Alignas(CACHE_LINE) lane_bits passed[BLOCK_COLUMNS * TILE_VECS + CACHE_LINE];
    uint16_t listed[BLOCK_COLUMNS * PANEL + 8];
    // These are the pairs that passed the test of heads, as indices into the band and the block.
    int32_t left_queries[MOST_LEFT], left_columns[MOST_LEFT];
} band_state;

INLINE void list_columns(const band_state *state, int64_t first, int32_t *rows) {
    FOR_UNROLLED(lane, LANES)
        rows[lane] = state->columns[min_int(first + lane, state->n_columns - 1)];
}

// Multiplies the bodies of a vector of columns by each query's. With `fetches` it also prefetches
// the rows after those columns, because the hardware cannot follow several short streams.
INLINE void multiply_columns(const band_state *state, selection queries, const int32_t *rows,
                             bool fetches, ivec *products) {
    int64_t size = state->map->body_size, ahead = size;
    int64_t lines_per_query = fetches ? ceil_div(LANES * size, queries.count * CACHE_LINE) : 0;
    const int8_t *plain[LANES], *offset[LANES];
    FOR_UNROLLED(lane, LANES) plain[lane] = state->table->bodies + rows[lane] * size;
    for (int64_t i = 0; i < queries.count; i++) {
        for (int64_t line = 0; line < lines_per_query; line++) {
            prefetch_beyond(plain[LANES - 1], ahead);
            ahead += CACHE_LINE;
        }
        FOR_UNROLLED(lane, LANES) offset[lane] = state->own.bodies + (queries.first + i) * size;
        products[i] = multiply_bodies(plain, offset, size);
    }
}
