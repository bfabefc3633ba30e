// Quantises rows to bytes, for filters. Rows are clipped to a box, which never increases a
// distance, and rounded to a grid of up to 255 steps. Lengths here are measured in steps.
#pragma once

#include "runtime/memory.h"
#include "runtime/pool.h"
#include "simd/pack.h"

// Products of bytes stay within 32 bits up to this width.
#define WIDEST_GRID 8192

typedef struct {
    // The row's `offset_correction`, less half its squared norm, rounded up.
    int32_t bias;
    int32_t squared_norm;
    float moved, clipped; // These are upper bounds on how far rounding and clipping moved the row.
    int32_t short_correction;
    float longer_half; // This bounds the norm of the row's longer half: see simd/bytes.h.
} byte_row;

typedef struct {
    const matrix *X;
    frame coordinates;
    int64_t stride;
    int8_t *bytes; // It is NULL if the rows are almost all equal.
    byte_row *rows;
} byte_grid;

// Chooses the grid for dense rows, and rounds them to it.
status make_byte_grid(const context *ctx, arena *memory, const matrix *X,
                      byte_grid *grid) PER_ISA(make_byte_grid);

// Quantises one row of any matrix of the grid's width. `staged` and `out` have `stride` elements.
byte_row round_to_grid(const byte_grid *grid, const matrix *X, int64_t row, float *staged,
                       int8_t *out) PER_ISA(round_to_grid);
