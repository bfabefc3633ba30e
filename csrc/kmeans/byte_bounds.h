// Bounds on single distances between a row and a center, from copies of both as bytes: a quarter of
// the floats' memory and arithmetic, for about one per cent of the distance.
#pragma once

#include "distances/byte_grid.h"
#include "kmeans/search.h"

typedef struct {
    const center_search *search;
    byte_grid grid;
    float step;      // In the search's units.
    int8_t *centers; // Offset, then padded with zeros to whole vectors. NULL if bytes are unused.
    int64_t stride;
    int32_t *squared_norms;
    float *errors;
} byte_bounds;

status byte_bounds_init(byte_bounds *bytes, const center_search *search,
                        arena *memory) PER_ISA(byte_bounds_init);

// To be called whenever the centers have moved.
status round_centers(byte_bounds *bytes) PER_ISA(round_centers);

// Bounds from below and above for the listed centers. The list and both outputs are used up to a
// whole vector.
void bound_by_bytes(const byte_bounds *bytes, int64_t row, int32_t *centers, int64_t count,
                    float *floors, float *ceilings) PER_ISA(bound_by_bytes);
