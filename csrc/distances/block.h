// The parts of `distance_block`, for its own files only.
#pragma once

#include "distances/pairs.h"
#include "simd/pack.h"

// This many features are summed in registers before the sums go back to memory. That keeps a panel
// in the L1 cache, and limits float rounding errors to those of short sums.
#define BLOCK_FEATURES PACK_FEATURES

// A pass sums one run of features, between one panel and all the rows of a block.
typedef struct {
    const real *panel;
    int64_t n_points, n_features;
    const real *rows[BLOCK_ROWS + TILE_ROWS]; // Padded to whole tiles.
    int64_t n_rows;
    const double *weights, *scales; // These start at the run's first feature.
    double p;
    bool continued; // `sums` holds the earlier runs.
    // Square roots are stored, so that taking them overlaps with the next tile's sums.
    bool rooted;
    real *sums;
    int64_t stride;
} panel_pass;

typedef void (*pass_function)(const panel_pass *pass);

INLINE void pass_vectors(const panel_pass *pass, tile_term term, int n_vecs, int64_t first) {
    // Doubles continue the earlier runs' sums, to keep feature order. Floats sum each run from
    // zero.
    bool resumed = pass->continued && (REAL_TYPE == FLOAT64 || term == keep_largest_difference);
    bool added = pass->continued && !resumed;
    const tile_shape shape = {TILE_ROWS, n_vecs};
    const real *panel = pass->panel + first;
    int64_t stride = pass->stride, n_rows = pass->n_rows, n_features = pass->n_features;
    real *out = pass->sums + first;
    for (int64_t i = 0; i < n_rows; i += TILE_ROWS, out += TILE_ROWS * stride) {
        tile sums;
        tile_fill(sums, 0);
        if (resumed)
            FOR_TILE(shape, r, v) sums[r][v] = vec_load(out + r * stride + v * LANES);
        tile_accumulate(sums, term, pass, shape, panel, pass->rows + i, n_features);
        if (added)
            FOR_TILE(shape, r, v) sums[r][v] += vec_load(out + r * stride + v * LANES);
        if (REAL_TYPE == FLOAT64 && pass->rooted)
            FOR_TILE(shape, r, v) sums[r][v] = vec_sqrt(sums[r][v]);
        FOR_TILE(shape, r, v) vec_store(out + r * stride + v * LANES, sums[r][v]);
    }
}

// Defines a pass_function for a term. A partly filled panel is processed one vector at a time.
#define DEFINE_PASS(name, term)                                                                    \
    static void name(const panel_pass *pass) {                                                     \
        if (pass->n_points > PANEL - LANES) pass_vectors(pass, term, TILE_VECS, 0);                \
        else                                                                                       \
            for (int64_t first = 0; first < pass->n_points; first += LANES)                        \
                pass_vectors(pass, term, 1, first);                                                \
    }

// Fills `sums` (with the scratch's stride) by running `pass` over all panels and features. In
// doubles, Euclidean sums come out as their roots.
status sum_terms(const pairs *source, pass_function pass, selection rows, selection columns,
                 block_scratch *scratch, real *sums) PER_BUILD(sum_terms);

// Fills the scratch's doubles with dot products, or squared or Manhattan distances.
void sum_sparse_terms(const pairs *source, selection rows, selection columns,
                      block_scratch *scratch) PER_ISA(sum_sparse_terms);

// Fills the scratch's doubles with the distances between rows of packed bits. It overwrites the
// scratch's floats.
status fill_bit_distances(const pairs *source, selection rows, selection columns,
                          block_scratch *scratch) PER_ISA(fill_bit_distances);

// Returns whether float arithmetic is accurate enough for most entries. If it is not, a block of
// floats is computed in double and rounded.
INLINE bool has_float_route(const pairs *source) {
    // Past this width, adding up the runs of features could itself lose 1e-5.
    const int64_t widest = 32 * BLOCK_FEATURES;
    return source->rows.type == FLOAT32 && source->columns.type == FLOAT32 &&
           !is_sparse(&source->rows) && !source->weights && source->rows.n_cols <= widest &&
           (source->kind <= CHEBYSHEV || source->kind == COSINE);
}

// Sets the entries that pair a row with itself, if there are any.
INLINE void fill_diagonal(const pairs *source, selection rows, selection columns, real *values,
                          int64_t stride, real value) {
    if (!source->same) return;
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = selected(rows, i), j = row - columns.first;
        if (!columns.index) {
            if (j >= 0 && j < columns.count) values[i * stride + j] = value;
        } else {
            for (j = 0; j < columns.count; j++)
                if (columns.index[j] == row) values[i * stride + j] = value;
        }
    }
}
