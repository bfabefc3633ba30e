// The first centers of a split. For the float build.
#pragma once

#include "cells/points.h"
#include "runtime/random.h"

// Picks k of the selected rows that are spread over them. `weights` is as in a `cell_goal`. Seeds
// repeat only if the estimates cannot tell enough rows apart.
status spread_seeds(const context *ctx, const point_format *format, const matrix *X, selection rows,
                    const double *weights, generator *rng, int64_t k,
                    int32_t *seeds) PER_ISA(spread_seeds);
