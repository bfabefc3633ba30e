// The sample of rows on which each tree of a forest grows.
#pragma once

#include "tree/tree.h"

// Writes a weight for each row, which under the bootstrap is the number of times that it was drawn.
status draw_sample(const training_set *data, const sampling *how, uint32_t seed, double *weights);

// Returns the seed for the random choices that the tree makes while it grows.
uint64_t growth_seed(uint32_t seed);
