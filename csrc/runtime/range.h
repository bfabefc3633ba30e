// This is the range of values that input may hold, for callers that cannot leave the check to
// Python.
#pragma once

#include "runtime/matrix.h"

// Within this range, sums of squares neither overflow nor vanish in double.
#define LARGEST_VALUE 1e140
#define SMALLEST_VALUE 1e-140

INLINE bool can_be_squared(double magnitude) {
    return magnitude == 0 || (magnitude >= SMALLEST_VALUE && magnitude <= LARGEST_VALUE);
}
