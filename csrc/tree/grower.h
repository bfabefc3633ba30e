// A CART tree while it grows, and the steps on one of its nodes.
#pragma once

#include "tree/cart.h"

// From this many values in a node on, its features are worth dividing among threads.
#define SHARED_VALUES (1 << 13)

// A node whose drawn features have no split lists about this many more, and then this many times as
// many in each further round. A larger number means fewer passes over all features, but longer
// sorts.
#define FURTHER_FEATURES 8

#define MOST_BUCKETS 512

// Sums over rows, with y taken about the node's mean. Two classes count as the targets 0 and 1.
typedef double row_terms __attribute__((vector_size(32)));
enum { WEIGHT, WEIGHTED_Y, WEIGHTED_SIZE, N_ROWS }; // The third is weight times |y|.

// This is a feature that the current node has drawn at random.
typedef struct {
    int32_t feature;
    uint32_t low, high, *ranks; // `ranks` is in the order of the node's rows.
    // Bucket b has the ranks from low + (b << shift) on. None if the column is not bucketed.
    int shift, n_buckets;
    row_terms *buckets; // These are the sums before each bucket, and then the totals.
    // These bound the gain of a split in each bucket, including its ends, and in any bucket.
    double *ceilings, ceiling;
} drawn_column;

// One thread's memory.
typedef struct {
    _Alignas(CACHE_LINE) arena *memory; // Lasts as long as the tree.
    char *free_nodes;
    int64_t n_free, n_nodes, n_levels, depth;
    bool has_fine_split;
    double *sums, *centers, *scratch;
    // The features that the current node has drawn, as a list and as flags. These two may be NULL
    // if every node draws all features.
    int32_t *features;
    bool *is_drawn;
    column *columns; // These are the current node's non-constant columns.
    split *splits;
    double *ranks;
    int32_t *order;
    entry *spare;
    // The remaining fields are used only with a training set that has `ranks`.
    entry *gathered;
    drawn_column *drawn;
    row_terms *terms; // There is one for each of the node's rows.
    int32_t
        *class_positions; // This is the index of each row's class among the classes in the node.
    double *class_weights, *row_weights; // These are those of the node's classes, and of its rows.
    double *level_sums;
} workspace;

typedef struct {
    context *ctx;
    const training_set *data;
    const growth_rules *rules;
    int64_t n, n_sums, n_drawn, node_size;
    double total_weight;
    int32_t *rows;
    entry *columns;
    uint8_t *sides; // For each row, 1 if it goes left.
    workspace *spaces;
    arena *arenas;
    cart_node **subtrees;
    struct spine *spine; // It is NULL unless spine.c serves this tree.
} grower;

// The work on one node, by the whole pool or by one worker.
typedef struct {
    grower *g;
    const context *ctx;
    workspace *own;
    cart_node *node;
    node_view view;
    int64_t n_columns;
} step;

status new_node(const grower *g, workspace *own, cart_node **node) PER_ISA(new_node);

// Sets a node's weight, value and impurity, which is 0 only if it is pure.
status describe(step *s, cart_node *node) PER_ISA(describe);

status find_split(step *s, cart_node *node) PER_ISA(find_split);

// Makes the children, and finds their own splits.
status divide(step *s, cart_node *node) PER_ISA(divide);

// These need a training set with `ranks`. The last also describes the column of the node's split.
status prepare_drawing(const grower *g, arena *memory) PER_ISA(prepare_drawing);
status search_drawn_columns(step *s, cart_node *node) PER_ISA(search_drawn_columns);
status mark_drawn_sides(step *s, column *values) PER_ISA(mark_drawn_sides);

// Puts the root on a spine, if that pays.
status start_spine(step *s, arena *memory, cart_node *root) PER_ISA(start_spine);
// Lists the non-constant columns among those that the node has drawn.
void list_drawn_spine_columns(step *s) PER_ISA(list_drawn_spine_columns);
// Lists the non-constant columns among about `count` of the lowest random ranks. Returns whether
// it has looked at all columns.
bool list_lowest_spine_columns(step *s, int64_t count) PER_ISA(list_lowest_spine_columns);
// Returns the column that the node splits on.
column find_spine_column(const step *s) PER_ISA(find_spine_column);
// Gives the node's smaller child its entries. The larger one gets them too if the spine ends here.
void extend_spine(const step *s) PER_ISA(extend_spine);

INLINE int bit_length(uint64_t x) { return 64 - __builtin_clzll(x | 1); }

// Keys run from `low` to `high`. Returns the one of the two arrays that holds the result.
entry *sort_ranks(entry *from, int64_t count, uint32_t low, uint32_t high,
                  entry *spare) PER_ISA(sort_ranks);

// Sets `terms`, and returns the largest |y|.
double list_terms(const step *s) PER_ISA(list_terms);

// Fills a column's buckets and ceilings. Returns a lower bound on the gain of its best split.
double fill_buckets(const step *s, drawn_column *values, double largest_y) PER_ISA(fill_buckets);

// The best split within the buckets whose ceiling reaches `floor`.
split split_by_buckets(const step *s, const drawn_column *values,
                       double floor) PER_ISA(split_by_buckets);

// Sets `class_positions`, `class_weights` and `row_weights`, and returns the number of the node's
// classes.
int64_t list_classes(const step *s) PER_ISA(list_classes);

// The best split under Gini's loss, from a table of each rank's weight of each class. It may
// return no split if its best would not replace the node's.
#define MOST_LEVEL_SUMS 4096
INLINE int64_t count_level_sums(int64_t n_levels, int64_t n_classes) {
    return round_up(n_levels, LANES) * (n_classes + 2);
}
split split_by_levels(const step *s, const drawn_column *values,
                      int64_t n_classes) PER_ISA(split_by_levels);
