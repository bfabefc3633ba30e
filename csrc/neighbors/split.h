// The state of a k-d tree while it is built, and the split of one node.
#pragma once

#include "neighbors/kd_tree.h"

// A node with more points looks at the stop flag while it is split.
#define LARGEST_SUBTREE 8192
// Points in a task, where threads share one node.
#define SHARED_PART 2048

typedef struct {
    const context *ctx;
    const matrix *X;
    kd_tree *tree;
    double grid_side;
    int64_t subtree_points;
    double *spare;  // One for each position; a node uses those of its own.
    uint8_t *sides; // The same: for each vector of a node, the bits that go left.
    int32_t *level;
    double *task_boxes;
} builder;

INLINE double *column_of(const kd_tree *tree, int64_t feature, int64_t first) {
    return tree->coordinates + feature * tree_stride(tree->n) + first;
}

void measure_column(const double *values, int64_t count, double *low,
                    double *high) PER_ISA(measure_column);

// Both make the same two children.
status split_node(const builder *b, int32_t id) PER_ISA(split_node);
status split_on_pool(const builder *b, int32_t id) PER_ISA(split_on_pool);
