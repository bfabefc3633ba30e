// The register tile under every all-pairs loop.
//
// One operand is a panel: up to PANEL points, one in each lane, stored feature by feature. The
// other is TILE_ROWS plain rows, whose values are broadcast. So two features fill the vectors as
// well as two hundred do, and each pair's terms are added in feature order, whatever the vector's
// width. The `term` parameter says what is summed. The caller gets the sums in registers, and
// reduces or stores them.
#pragma once

#include "simd/vec.h"

// These are the largest shapes that fit in the registers.
#if VEC_BYTES == 64
#define TILE_ROWS 8
#define TILE_VECS 3
#elif defined(__aarch64__)
#define TILE_ROWS 6
#define TILE_VECS 3
#else
#define TILE_ROWS 6
#define TILE_VECS 2
#endif
#define PANEL (TILE_VECS * LANES)

typedef vec tile[TILE_ROWS][TILE_VECS];

#define FOR_TILE_ROWS(r) FOR_UNROLLED(r, TILE_ROWS)
#define FOR_TILE_VECS(v) FOR_UNROLLED(v, TILE_VECS)

// A shape is the part of the tile that is in use. Both numbers must be constants.
typedef struct {
    int rows, vecs;
} tile_shape;

#define WHOLE_TILE ((tile_shape){TILE_ROWS, TILE_VECS})
#define FOR_TILE(shape, r, v)                                                                      \
    FOR_UNROLLED(r, (shape).rows)                                                                  \
        FOR_UNROLLED(v, (shape).vecs)

// This holds what a term may depend on besides its two values.
typedef struct {
    int64_t feature;
    const void *parameters;
    int row;
} term_site;

typedef vec (*tile_term)(vec sum, vec a, vec b, term_site at);

#define TERM(name)                                                                                 \
    static inline vec name(vec sum, vec a, vec b, __attribute__((unused)) term_site at)

TERM(add_product) { return vec_fma(sum, a, b); }
TERM(subtract_product) { return vec_fnma(sum, a, b); }
TERM(add_squared_difference) { return vec_fma(sum, a - b, a - b); }
TERM(subtract_squared_difference) { return vec_fnma(sum, a - b, a - b); }
TERM(add_absolute_difference) { return sum + vec_abs(a - b); }
TERM(keep_largest_difference) { return vec_max(sum, vec_abs(a - b)); }
// The next two terms are not fused, so they give the same bits on every instruction set. Values
// that decide a result must use them.
TERM(add_rounded_product) { return sum + a * b; }
TERM(add_rounded_squared_difference) {
    vec square = (a - b) * (a - b);
    return at.row % 2 ? sum + square : add_on_multiplier(sum, square);
}

INLINE void tile_fill(tile sums, real value) {
    FOR_TILE(WHOLE_TILE, r, v) sums[r][v] = splat(value);
}

// Folds n_features features into sums[r][v]. `term` must be a constant.
INLINE void tile_accumulate(tile sums, tile_term term, const void *parameters, tile_shape shape,
                            const real *panel, const real *const *rows, int64_t n_features) {
    for (int64_t j = 0; j < n_features; j++)
        FOR_TILE(shape, r, v) {
            vec points = vec_load(panel + j * PANEL + v * LANES);
            sums[r][v] = term(sums[r][v], points, splat(rows[r][j]), (term_site){j, parameters, r});
        }
}
