// A bundle is a group of near rows, quantized to 16 bits and stored together, so that the tile can
// score it against a few centers without gathering rows. It takes 2 bytes per value and 4 per row.
#pragma once

#include "kmeans/lloyd.h"

// A bundle is whole panels on every instruction set, and a task is whole bundles. Smaller bundles
// would have fewer candidate centers, but would need more bounds.
#define BUNDLE_ROWS 48
#define BUNDLE_VECS (BUNDLE_ROWS / LANES)
// Labels are added up as floats, so they must stay well below 2^24.
#define MOST_BUNDLE_CLUSTERS (1 << 22)
#define BUNDLES_AHEAD 2
// Rounding moves a coordinate by at most this many steps.
#define ROUNDING_STEPS 0.51f

// A bundle's coordinates are multiples of `step`, measured from the center `home`.
typedef struct {
    int32_t home;
    float step; // In the search's units.
} bundle_grid;

typedef struct {
    // This is the row at each position. The last bundle is padded with its last row.
    int32_t *order;
    int32_t *ranked_centers; // Near centers come together here, and so do their rows in `order`.
    double *homes; // The centers as they were when the rows were bundled, `search.stride` apart.
    bundle_grid *grids;
    int64_t n_words; // A row has this many words, and a word holds two features.
    int32_t *words;  // A bundle stores the first word of all its rows, then the second, and so on.
} bundled_rows;

// Bundles the rows by their current labels. A row stays within its part (see sums.c). Each run
// of `group_size` entries in `ranked_centers` is a compact group.
status bundle_rows(const lloyd_state *km, arena *memory, int64_t group_size,
                   bundled_rows *bundled) PER_ISA(bundle_rows);

// Returns the offset, in a bundle's panels, of one feature of one vector of rows.
INLINE int64_t panel_offset(int64_t n_words, int vector, int64_t feature) {
    return (vector / TILE_VECS * 2 * n_words + feature) * PANEL + vector % TILE_VECS * LANES;
}

// Writes a bundle's rows as panels, measured from its home, and their squared lengths.
INLINE void unpack_bundle(const bundled_rows *bundled, int64_t bundle, float *panels,
                          vec *squared_norms) {
    int64_t n_words = bundled->n_words;
    const int32_t *words = bundled->words + bundle * n_words * BUNDLE_ROWS;
    int64_t ahead = BUNDLES_AHEAD * n_words * BUNDLE_ROWS * (int64_t)sizeof *words;
    float step = bundled->grids[bundle].step;
    vec squares[BUNDLE_VECS];
    FOR_UNROLLED(v, BUNDLE_VECS) squares[v] = splat(0);
    for (int64_t w = 0; w < n_words; w++)
        FOR_UNROLLED(v, BUNDLE_VECS) {
            ivec word = load_ints(words + w * BUNDLE_ROWS + v * LANES);
            vec even = __builtin_convertvector((word & 0xffff) - 0x8000, vec) * step;
            vec odd = __builtin_convertvector(word >> 16, vec) * step;
            vec_store(panels + panel_offset(n_words, v, 2 * w), even);
            vec_store(panels + panel_offset(n_words, v, 2 * w + 1), odd);
            squares[v] = vec_fma(vec_fma(squares[v], even, even), odd, odd);
            // The hardware prefetcher loses track when bundles are skipped, so fetch a few ahead.
            if (v * LANES % 16 == 0) prefetch_beyond(words + w * BUNDLE_ROWS + v * LANES, ahead);
        }
    memcpy(squared_norms, squares, sizeof squares);
}
