// Rows in bundles: near rows together, rounded to 16 bits, so that a bundle can meet a few centers
// on the tile with no gathering. They take 2 bytes a value, and 4 a row.
#pragma once

#include "kmeans/lloyd.h"

// Whole panels on every instruction set, and a task is whole bundles. Smaller ones would meet fewer
// centers, but need more bounds.
#define BUNDLE_ROWS 48
#define BUNDLE_VECS (BUNDLE_ROWS / LANES)
#define BUNDLES_AHEAD 2
// Rounding moves a coordinate by at most this many steps.
#define ROUNDING_STEPS 0.51f

// A bundle's coordinates count steps from its home.
typedef struct {
    int32_t home;
    float step; // In the search's units.
} bundle_grid;

typedef struct {
    int32_t *order; // The row at each place. The last bundle is filled up with its last row.
    double *homes;  // The centers as they were when the rows were bundled, `search.stride` apart.
    bundle_grid *grids;
    int64_t n_words; // For each row. A word holds two features.
    int32_t *words;  // For each bundle: word after word, each for all of its rows.
} bundled_rows;

// Bundles the rows by their present labels. A row stays in its part of the sums.
status bundle_rows(const lloyd_state *km, arena *memory, bundled_rows *bundled)
    PER_ISA(bundle_rows);

// Where a feature of a vector of a bundle's rows lies among their panels.
INLINE int64_t place_in_panels(int64_t n_words, int vector, int64_t feature) {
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
            vec_store(panels + place_in_panels(n_words, v, 2 * w), even);
            vec_store(panels + place_in_panels(n_words, v, 2 * w + 1), odd);
            squares[v] = vec_fma(vec_fma(squares[v], even, even), odd, odd);
            // A few bundles ahead, because the hardware loses track when some are skipped.
            if (v * LANES % 16 == 0) prefetch_beyond(words + w * BUNDLE_ROWS + v * LANES, ahead);
        }
    memcpy(squared_norms, squares, sizeof squares);
}
