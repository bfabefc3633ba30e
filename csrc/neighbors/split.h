// The state of a k-d tree while it is built, and the split of one node.
#pragma once

#include "neighbors/kd_tree.h"

// Splitting a node with more points than this checks the stop flag.
#define LARGEST_SUBTREE 8192
// When threads share one node, each task takes this many points.
#define SHARED_PART 2048

typedef struct {
    const context *ctx;
    const matrix *X;
    kd_tree *tree;
    double grid_side;
    int64_t subtree_points;
    double *spare; // It has an element for each position. A node uses only its own range.
    // For each vector of a node's points, this marks those that go left. It is divided like
    // `spare`.
    uint8_t *sides;
    int32_t *level;
    double *task_boxes;
} builder;

INLINE double *column_of(const kd_tree *tree, int64_t feature, int64_t first) {
    return tree->coordinates + feature * tree_stride(tree->n) + first;
}

void measure_column(const double *values, int64_t count, double *low,
                    double *high) PER_ISA(measure_column);

// Both functions make the same two children. The second uses several threads.
status split_node(const builder *b, int32_t id) PER_ISA(split_node);
status split_on_pool(const builder *b, int32_t id) PER_ISA(split_on_pool);
