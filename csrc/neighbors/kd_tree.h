// A k-d tree in plain arrays that the caller owns, and the distances that searches of it need.
#pragma once

#include "neighbors/geometry.h"

// A leaf has few enough points for a 32-bit mask. Every split leaves at least SMALLEST_LEAF on each
// side, so its position determines its children's numbers, and threads need no shared counter.
#define LARGEST_LEAF 32
#define SMALLEST_LEAF 8
#define TREE_ROOT 0

typedef struct {
    int32_t first, count; // The node holds this range of positions.
    int32_t left;         // The right child follows the left. 0 for a leaf.
    int32_t lowest_row;
} kd_node;

typedef struct {
    int64_t n, d;
    double *coordinates; // Feature j of position i is at j * tree_stride(n) + i.
    int32_t *rows;       // The row at each position; rising within a leaf.
    kd_node *nodes;      // tree_capacity(n) of them, not all in use.
    double *boxes;       // For each node, its d lowest and then its d highest coordinates.
} kd_tree;

// The stride leaves room to read a vector past the last position. It is an odd number of cache
// lines, to avoid cache conflicts.
INLINE int64_t tree_stride(int64_t n) { return (n / 8 + 2) / 2 * 16 + 8; }
INLINE int64_t tree_capacity(int64_t n) { return 2 * (n / SMALLEST_LEAF + 1); }

// Fills the arrays. If `grid_side` is positive, splits follow a grid of that side where they can.
status build_tree(const context *ctx, const matrix *X, double grid_side,
                  kd_tree *tree) PER_ISA(build_tree);

// Allocates the arrays for a tree of up to n points.
status allocate_tree(arena *memory, int64_t n, int64_t d, kd_tree *tree) PER_ISA(allocate_tree);

// Calls `allocate_tree` and then `build_tree`.
status plant_tree(const context *ctx, arena *memory, const matrix *X, double grid_side,
                  kd_tree *tree) PER_ISA(plant_tree);

// Lists the largest subtrees of at most `size` points, from left to right. They serve as the tasks
// of a pass over the tree.
status list_subtrees(arena *memory, const kd_tree *tree, int64_t size, int32_t **nodes,
                     int64_t *count) PER_ISA(list_subtrees);

// Trees are for narrow rows; this bounds the buffers that hold one point.
#define WIDEST_TREE 64
// Each side of a split gets at least a sixteenth of the points, which bounds the depth for 2^31
// rows.
#define DEEPEST_TREE 320

#if defined(KERNEL_BITS) && KERNEL_BITS == 64
#include "simd/vec.h"

// A search is specialized for a norm and a width. Callers pass constants where speed matters.
typedef struct {
    norm how;
    int64_t d;
} space;

// Calls function(space, ...) with a constant space for the common cases.
#define IN_SPACE(kind_of_norm, width, function, ...)                                               \
    ((kind_of_norm) == ABSOLUTES ? function((space){ABSOLUTES, width}, __VA_ARGS__)                \
     : (kind_of_norm) == LARGEST ? function((space){LARGEST, width}, __VA_ARGS__)                  \
     : (width) == 2              ? function((space){SQUARES, 2}, __VA_ARGS__)                      \
     : (width) == 3              ? function((space){SQUARES, 3}, __VA_ARGS__)                      \
     : (width) == 4              ? function((space){SQUARES, 4}, __VA_ARGS__)                      \
                                 : function((space){SQUARES, width}, __VA_ARGS__))

INLINE const double *box_of(space in, const kd_tree *tree, int32_t node) {
    return tree->boxes + 2 * in.d * node;
}

INLINE void read_point(space in, const kd_tree *tree, int64_t position, double *point) {
    for (int64_t j = 0; j < in.d; j++)
        point[j] = tree->coordinates[j * tree_stride(tree->n) + position];
}

INLINE double larger(double a, double b) { return a > b ? a : b; }
INLINE double smaller(double a, double b) { return a < b ? a : b; }

// Distances to boxes are summed in the same order as distances to points, and rounding is
// monotonic. So these bounds hold exactly, with no allowance for error.
INLINE double add_gap(norm how, double sum, double gap) {
    return how == SQUARES     ? sum + gap * gap
           : how == ABSOLUTES ? sum + fabs(gap)
                              : larger(sum, fabs(gap));
}

// Returns the least reduced distance between a node's box and the box from `low` to `high`, which
// may be a point.
INLINE double least_distance(space in, const double *box, const double *low, const double *high) {
    double sum = 0;
    for (int64_t j = 0; j < in.d; j++) {
        double near_side =
            larger(low[j], smaller(high[j], box[j])); // Written as clamps, these need no branch.
        sum = add_gap(in.how, sum, near_side - larger(box[j], smaller(box[in.d + j], near_side)));
    }
    return sum;
}

INLINE double distance_to_box(space in, const double *box, const double *point) {
    double sum = 0;
    for (int64_t j = 0; j < in.d; j++)
        sum = add_gap(in.how, sum, point[j] - larger(box[j], smaller(box[in.d + j], point[j])));
    return sum;
}

INLINE double greatest_distance(space in, const double *box, const double *low,
                                const double *high) {
    double sum = 0;
    for (int64_t j = 0; j < in.d; j++)
        sum = add_gap(in.how, sum, larger(box[in.d + j] - low[j], high[j] - box[j]));
    return sum;
}

// Returns how far the box from `low` to `high` lies inside a node's box. The result is negative if
// it sticks out.
INLINE double depth_in_box(space in, const double *box, const double *low, const double *high) {
    double depth = INFINITY;
    for (int64_t j = 0; j < in.d; j++)
        depth = smaller(depth, smaller(low[j] - box[j], box[in.d + j] - high[j]));
    return depth;
}

// Returns whether every point within `limit` of the box from `low` to `high` belongs to the node.
// That holds because no other point lies strictly inside the node's box.
INLINE bool encloses(space in, const double *box, const double *low, const double *high,
                     double limit) {
    return add_gap(in.how, 0, larger(depth_in_box(in, box, low, high), 0)) > limit;
}

INLINE int32_t sibling_of(int32_t node) { return node ^ 1; }

INLINE vec add_gaps(norm how, int64_t feature, vec sums, vec gaps) {
    vec terms = how == SQUARES ? gaps * gaps : vec_abs(gaps);
    return feature == 0 ? terms : how == LARGEST ? vec_max(sums, terms) : sums + terms;
}

// Returns the reduced distances from a point to the LANES points that start at `position`.
INLINE vec distances_at(space in, const kd_tree *tree, int64_t position, const double *point) {
    vec sums = {0};
    for (int64_t j = 0; j < in.d; j++) {
        vec gap = vec_load(tree->coordinates + j * tree_stride(tree->n) + position) - point[j];
        sums = add_gaps(in.how, j, sums, gap);
    }
    return sums;
}

INLINE uint32_t leaf_bits(kd_node leaf) { return UINT32_MAX >> (LARGEST_LEAF - leaf.count); }

// Stores the reduced distances to a leaf's points, and returns the bits of those up to `limit`.
INLINE uint32_t scan_leaf(space in, const kd_tree *tree, kd_node leaf, const double *point,
                          double limit, double *reduced) {
    uint32_t bits = 0;
    for (int i = 0; i < leaf.count; i += LANES) {
        vec found = distances_at(in, tree, leaf.first + i, point);
        vec_store(reduced + i, found);
        bits |= mask_bits(lanes_at_most(found, splat(limit))) << i;
    }
    return bits & leaf_bits(leaf);
}
#endif
