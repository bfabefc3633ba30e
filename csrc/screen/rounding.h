// From rows to their bytes, for the screen's own files.
#pragma once

#include "screen/screen.h"
#include "simd/bytes.h"
#include "simd/pack.h"

#define DEEPEST_HEAD 256
// Rows that are staged and rotated at a time.
#define ROUNDED_ROWS 48

// A `half_head_norm` that lets a row through the heads' test, whatever the other row is.
#define ALWAYS_NEAR (-(1 << 28))

INLINE int64_t staged_stride(const screen *map) { return map->body_size; }

// Floats that `round_rows` needs.
INLINE int64_t rounding_space(const screen *map) {
    return ROUNDED_ROWS * (staged_stride(map) + map->depth);
}

// How long the halves of a head may be before it is rounded, which moves each by at most half a
// step in each of its coordinates.
INLINE float longest_half(int64_t depth) { return SHORT_HALF - 0.51f * sqrtf((float)depth / 2); }

// Stages rows in the screen's units, padded with zeros.
void stage_for_screen(const screen *map, const matrix *X, selection rows,
                      float *staged) PER_ISA(stage_for_screen);

// Writes the unrounded heads of staged rows, in the screen's units, and at least how far each is
// from its true value.
void rotate_rows(const screen *map, const float *staged, int64_t count, float *heads,
                 float *errors) PER_ISA(rotate_rows);

// Rounds a head that is given in steps, and returns at least how far that moved it. It destroys
// `head`.
float round_head(int64_t depth, float *head, int8_t *bytes, rounded_row *row) PER_ISA(round_head);

// The squared lengths of a head's two halves.
void measure_halves(const float *head, int64_t depth, float *squares) PER_ISA(measure_halves);

// Rounds at most ROUNDED_ROWS rows of X into the table's `places`.
void round_rows(const screen *map, const matrix *X, selection rows, float *space,
                const screened_rows *table, selection places) PER_ISA(round_rows);
