// A node of a CART tree while it grows.
#pragma once

#include "tree/tree.h"

INLINE bool is_classification(criterion loss) { return loss <= ENTROPY; }

typedef struct {
    double gain; // -infinity if there is no split.
    int32_t feature;
    // This counts the present values that go left, which is a numeric split's position in its
    // column. Once a node has chosen among drawn columns, it is instead the last rank that goes
    // left.
    int32_t n_left;
    bool missing_left;
    double threshold;
    bool is_fine; // The values on its two sides round to one float.
    // Unless it is 0, this is the first rank that goes right, and the threshold is not yet set.
    // Looking up the two values misses the cache, so only the chosen split does that.
    uint32_t first_right;
} split;

typedef struct cart_node {
    struct cart_node *children[2];
    int32_t first, count, depth;    // Its range of `rows`, and of each dense column.
    int64_t first_entry, n_entries; // Its range of the sparse entries.
    bool is_on_spine;               // Such a node has no range of its own: see spine.c.
    uint64_t seed;
    double weight, impurity, lowest, highest; // The last two bound its value, for monotonic trees.
    split best;
    int64_t n_levels;
    double *levels;
    double values[]; // Class shares, means or medians.
} cart_node;
