// The directions in which a sample of rows varies most.
#pragma once

#include "runtime/dispatch.h"
#include "runtime/pool.h"

typedef struct {
    const float *rows; // The rows are centered, and their norms are about 1.
    int64_t count, d, stride;
} row_sample;

// The error bounds of a rotation assume that the dot product of any two axes is within this of its
// ideal value, 0 or 1.
#define AXES_DEFECT 1e-12

// Writes d x n_axes numbers: orthonormal columns, roughly the leading principal axes in their
// order. `n_axes` is a multiple of 16, and at most d and the sample's size. `is_sound` tells
// whether they are orthonormal to within AXES_DEFECT.
status leading_axes(const context *ctx, const row_sample *sample, int64_t n_axes, double *axes,
                    bool *is_sound) PER_ISA(leading_axes);

// Rotates the first depth - 1 axes within their span, and adds one more coordinate, so that all
// `depth` coordinates vary about equally. Writes d + 1 rows of `depth` floats: one for each
// feature, and then the unit vector of the added coordinate, which is orthogonal to the others.
status even_out_axes(const context *ctx, const double *axes, int64_t d, int64_t n_axes,
                     int64_t depth, float *evened) PER_ISA(even_out_axes);

// Replaces the d x m matrix `axes` by S'S times it, where S is the sample. `scores` is scratch
// space of m elements for each sampled row.
status apply_scatter(const context *ctx, const row_sample *sample, int64_t m, float *scores,
                     float *axes) PER_ISA(apply_scatter);
