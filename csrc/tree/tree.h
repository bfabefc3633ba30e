// Decision trees, and the search for MARS's knots. In dense rows, NaN is a missing value.
#pragma once

#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/pool.h"

typedef enum { GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR } criterion;

// One value of a sorted column. Keys are ordered like the values, and equal where those are.
typedef struct {
    uint32_t key;
    int32_t row;
} entry;

#define MISSING_KEY UINT32_MAX

typedef struct {
    matrix X;
    // Sparse rows come as their nonzero entries, by feature and then by value, with the feature and
    // the value of each key. Growing a tree reorders the entries.
    entry *entries;
    int64_t n_entries;
    const int32_t *key_features;
    const double *key_values;
    const uint8_t *is_categorical;

    criterion loss;
    int64_t n_outputs, n_classes; // `n_classes` is the largest of any output, or 1 for regression.
    const int32_t *classes;       // This is n x n_outputs, for classification.
    const double *targets;        // This is n x n_outputs, for regression.
    const double *weights;        // NULL for all ones. Rows of weight 0 take no part.
    bool has_whole_weights;       // The weights are integers, so running sums of squares are exact.

    // A forest prepares dense columns once, in one of two forms. Trees that try most features get
    // them sorted, d x n. Trees that sort only the features which they draw get the ranks, n x d,
    // so that a small node finds all of its features in a few cache lines.
    const entry *sorted_columns;
    const uint32_t *ranks;
    const double *const *rank_values; // For each feature, the value of each rank.
} training_set;

typedef struct {
    int64_t max_depth, min_samples_split, min_samples_leaf, max_features;
    int64_t max_leaves; // 0 for no limit.
    double min_weight_leaf, min_decrease;
    bool random_splits;
    const int8_t *monotonic; // -1, 0 or 1 for each feature; or NULL.
    uint64_t seed;
} growth_rules;

// A binary tree in preorder. Leaves have the children -1 and the feature -2. At a categorical split
// the threshold is NaN, and levels[level_starts[node]...] are the sorted categories that go to the
// lighter child, the right one if they weigh the same. `level_starts` may be NULL if there are
// none.
typedef struct {
    int64_t n_nodes, n_levels, n_values, depth;
    int64_t *lefts, *rights, *features, *counts, *level_starts;
    double *thresholds, *impurities, *weights, *values, *levels;
    uint8_t *missing_left;
    bool has_fine_split; // Some split separates two values that round to the same float.
} flat_tree;

struct cart_node;

// Grows a tree in `memory`, and sets the sizes in `flat`. `flatten_cart` then fills its arrays.
status grow_cart(context *ctx, arena *memory, const training_set *data, const growth_rules *rules,
                 struct cart_node **root, flat_tree *flat) PER_ISA(grow_cart);
status flatten_cart(struct cart_node *root, flat_tree *flat) PER_ISA(flatten_cart);

// Each row's leaf. `is_valid` turns false if the arrays are not those of a tree.
status find_leaves(const context *ctx, const flat_tree *tree, const matrix *X, int64_t *leaves,
                   bool *is_valid) PER_ISA(find_leaves);

// How the trees of a forest sample the rows.
typedef struct {
    int64_t n_draws;       // The size of a bootstrap sample, or 0 to take every row once.
    const double *weights; // The rows' weights if each is taken once; NULL for all ones.
    const double *cumulative_chances; // These end at 1. NULL draws the rows uniformly.
    bool balances_classes;            // The classes of each sample are given equal weights.
    double min_leaf_share;            // The least share of a sample's weight that a leaf holds.
} sampling;

typedef struct {
    int64_t n_trees;
    const int32_t *seeds;
    sampling sampling;
    // Given a grown tree's sizes, points `flat` at arrays for it. Any thread may call it.
    status (*allocate)(void *user, int64_t tree, flat_tree *flat);
    void *user;
} forest_plan;

status grow_forest(context *ctx, const training_set *data, const growth_rules *rules,
                   const forest_plan *plan) PER_ISA(grow_forest);

typedef struct {
    const flat_tree *trees;
    int64_t n_trees;
    matrix X;
    const uint8_t *skipped; // Unless NULL, each tree has a bit for each row that it must skip.
    double *sums;           // This gets the sum of each row's leaf values, added in tree order.
    int64_t *leaves;        // Or else the leaves themselves, n x n_trees.
    // Unless 0, each node is a record of this many bytes, a multiple of 8, and a tree's arrays
    // other than `values` point at the fields of its first record.
    int64_t record_bytes;
} forest_query;

status ask_forest(const context *ctx, const forest_query *query, bool *is_valid)
    PER_ISA(ask_forest);

// Cost-complexity pruning (Breiman and others 1984) cuts the weakest link until its alpha exceeds
// `most`. This marks the nodes that remain, and writes the alpha and total leaf impurity of each
// step, starting with the whole tree.
status prune_weakest_links(const context *ctx, const flat_tree *tree, double most, uint8_t *remains,
                           double *alphas, double *impurities,
                           int64_t *n_steps) PER_ISA(prune_weakest_links);

// A many-way tree, in which a node's children follow each other. Categories are codes from 0.
typedef struct {
    int64_t n_nodes, n_classes;
    int64_t *first_children, *n_children, *features;
    double *thresholds; // NaN at a categorical split.
    double *weights;    // n_nodes x n_classes
} c45_tree;

typedef struct {
    const int64_t *n_levels; // For each feature; 0 if it is numeric.
    double min_weight;
    bool prune, raise_subtrees;
    double confidence, deviate; // `deviate` is the normal quantile of 1 - confidence.
} c45_rules;

struct c45_node;

status grow_c45(context *ctx, arena *memory, const training_set *data, const c45_rules *rules,
                struct c45_node **root, int64_t *n_nodes) PER_ISA(grow_c45);
status flatten_c45(struct c45_node *root, c45_tree *flat) PER_ISA(flatten_c45);
status c45_probabilities(const context *ctx, const c45_tree *tree, const matrix *X,
                         double *out) PER_ISA(c45_probabilities);

// Each feature's rows in rising order of value: d x n.
status order_columns(const context *ctx, const matrix *X, int32_t *orders) PER_ISA(order_columns);

// One step of MARS's forward pass. All of it is scaled by the roots of the rows' weights.
typedef struct {
    int64_t n, stride;
    int64_t n_basis, n_outputs;
    const double *rows;    // n x stride: the residuals, then an orthonormal basis of the model.
    const double *values;  // This is d x n: each feature's sorted values.
    const int32_t *orders; // These are the rows in that order.
    const double *terms;   // The model's terms, n values each.
    int64_t n_candidates;
    const int64_t *candidates; // Each a parent term, a feature, a minimum span and an end span.
} knot_search;

// For each candidate, writes the decrease in the sum of squares from its best pair of hinges, their
// knot, and the decrease from the linear term alone.
status best_knots(const context *ctx, const knot_search *search,
                  double *results) PER_ISA(best_knots);
