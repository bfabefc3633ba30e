// Quantizes rows to bytes, for the screen's own files.
#pragma once

#include "screen/screen.h"
#include "simd/bytes.h"
#include "simd/pack.h"

// This many rows are staged and rotated at a time.
#define ROUNDED_ROWS 48

// A row with this `half_head_norm` passes the test of heads with every other row.
#define ALWAYS_NEAR (-(1 << 28))

INLINE int64_t staged_stride(const screen *map) { return map->body_size; }

// Returns the number of floats of scratch space that `round_rows` needs.
INLINE int64_t rounding_space(const screen *map) {
    return ROUNDED_ROWS * (staged_stride(map) + map->depth);
}

// Returns the largest norm that each half of a head (see simd/bytes.h) may have before rounding,
// which moves each coordinate by at most half a step.
INLINE float longest_half(int64_t depth) { return SHORT_HALF - 0.51f * sqrtf((float)depth / 2); }

// Stages rows in the screen's units, padded with zeros.
void stage_for_screen(const screen *map, const matrix *X, selection rows,
                      float *staged) PER_ISA(stage_for_screen);

// Writes the unrounded heads of staged rows, in the screen's units, and an upper bound on the error
// of each.
void rotate_rows(const screen *map, const float *staged, int64_t count, float *heads,
                 float *errors) PER_ISA(rotate_rows);

// Rounds a head that is given in steps, and returns an upper bound on how far rounding moved it. It
// overwrites `head`.
float round_head(int64_t depth, float *head, int8_t *bytes, rounded_row *row) PER_ISA(round_head);

// Rounds a staged row to a body. `size` is a multiple of 16.
void round_body(const float *x, int64_t size, int8_t *bytes, rounded_row *row) PER_ISA(round_body);

// Writes the squared norms of a head's two halves.
void measure_halves(const float *head, int64_t depth, float *squares) PER_ISA(measure_halves);

// Quantizes at most ROUNDED_ROWS rows of X, and stores them at these `positions` of the table.
void round_rows(const screen *map, const matrix *X, selection rows, float *space,
                const screened_rows *table, selection positions) PER_ISA(round_rows);
