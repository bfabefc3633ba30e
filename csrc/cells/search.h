// The two halves of `nearest_cells`, for callers in the float build that search many times.
#pragma once

#include "cells/cells.h"
#include "cells/points.h"

// The cells of one level are packed parent by parent. The top level has one parent.
typedef struct {
    int64_t n_parents;
    int32_t *children;
    int64_t *starts, *offsets; // These index each parent's part of `children` and of `panels`.
    float *panels;
} packed_level;

typedef struct {
    point_format format;
    int n_levels;
    packed_level levels[MOST_LEVELS];
} packed_tree;

// Packs the tree in this format, but in floats if bytes cannot tell neighboring leaves apart.
status pack_tree(const context *ctx, arena *memory, const cell_tree *tree,
                 const point_format *format, packed_tree *packed) PER_ISA(pack_tree);

status search_packed(const context *ctx, const packed_tree *packed, const matrix *X, selection rows,
                     cell_query query, int32_t *leaves) PER_ISA(search_packed);
