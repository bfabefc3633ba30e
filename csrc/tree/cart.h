// What the parts of CART share.
//
// A set of rows is described by its sums: the weight of each class of each output, or each output's
// weighted sum. A split's gain is the fall in weight times impurity, which follows from the sums of
// its two sides, except under ABSOLUTE_ERROR.
#pragma once

#include "runtime/random.h"
#include "tree/columns.h"
#include "tree/node.h"

// Gains closer than this share of the node's scale are a tie: only rounding tells them apart.
#define TIE 1e-13

// A column is one feature in one node. Sparse zeros have no entries, and sort before `zeros_at`.
typedef struct {
    int32_t feature;
    const entry *entries;
    int64_t n_present, n_missing; // These count entries. The missing ones come last.
    int64_t zeros_at, n_zeros;
} column;

// A constant dense column is not partitioned, so its entries may belong to another node. Their keys
// still show that it is constant.
INLINE bool is_constant(const column *values) {
    const entry *last = values->entries + values->n_present + values->n_missing - 1;
    return !values->n_zeros && values->entries->key == last->key;
}

// Returns the sparse column that starts at `first`, in a node of `n_rows` whose entries end at
// `end`.
INLINE column sparse_column(const training_set *data, const entry *first, const entry *end,
                            int64_t n_rows) {
    column found = {data->key_features[first->key], first};
    for (const entry *at = first; at < end && data->key_features[at->key] == found.feature; at++) {
        found.n_present++;
        found.zeros_at += data->key_values[at->key] < 0;
    }
    found.n_zeros = n_rows - found.n_present;
    return found;
}

// What a scan needs to know of the node.
typedef struct {
    const context *ctx;
    const training_set *data;
    const growth_rules *rules;
    const cart_node *node;
    int64_t n_sums;
    const double *sums;
    const double *centers; // Regression targets are summed relative to these, for precision.
    double loss, tie;      // `loss` is the value of `loss_of_node`.
    double squares;        // This is the sum of the squares of `sums`.
    const int32_t *rows;
} node_view;

INLINE void add_to_sums(const node_view *view, double *sums, int64_t row, double weight) {
    const training_set *data = view->data;
    for (int64_t k = 0; k < data->n_outputs; k++) {
        if (is_classification(data->loss))
            sums[k * data->n_classes + data->classes[row * data->n_outputs + k]] += weight;
        else sums[k] += weight * (data->targets[row * data->n_outputs + k] - view->centers[k]);
    }
}

double loss_of_node(const node_view *view) PER_ISA(loss_of_node);

// The gain of a split with these sums on its left; -infinity if the rules forbid it. `right` is
// scratch memory.
double gain_of(const node_view *view, int direction, const double *left, double left_weight,
               int64_t left_count, double *right) PER_ISA(gain_of);

// Improves `best` by the splits of a column in its given order, with the missing values on one
// side. Ties: the first. Unless `only` is negative, it is the one n_left to try. `scratch` holds
// 3 n_sums doubles.
status scan_column(const node_view *view, const column *values, bool missing_left, int64_t only,
                   double *scratch, split *best) PER_ISA(scan_column);
status scan_by_medians(const node_view *view, const column *values, bool missing_left, int64_t only,
                       split *best) PER_ISA(scan_by_medians);

// One output's weighted median over these rows, and their weighted absolute error about it.
status median_of(const training_set *data, int64_t output, const int32_t *rows, int64_t count,
                 double *median, double *error) PER_ISA(median_of);

// A feature's best split. For a categorical one, unless `sides` is NULL, sides[row] becomes 1 for
// the rows that go left and 0 for the others.
status split_feature(const node_view *view, const column *values, double *scratch, split *best,
                     uint8_t *sides) PER_ISA(split_feature);

// Returns the value at this position among a column's present values, zeros included.
INLINE double value_at(const training_set *data, const column *values, int64_t position) {
    if (position >= values->zeros_at + values->n_zeros) position -= values->n_zeros;
    else if (position >= values->zeros_at) return 0;
    entry found = values->entries[position];
    if (data->ranks) return data->rank_values[values->feature][found.key];
    return data->entries ? data->key_values[found.key]
                         : stored_value(&data->X, found.row * data->X.n_cols + values->feature);
}

// A node's own random numbers for one feature, whichever thread asks.
INLINE generator generator_for(const cart_node *node, int64_t feature) {
    return seeded_generator(node->seed, (uint64_t)feature);
}

// A node orders the features by this number, which is uniform in [0, 1).
INLINE double random_rank(const cart_node *node, int64_t feature) {
    generator rng = generator_for(node, feature);
    return random_uniform(&rng);
}

INLINE bool has_split(const cart_node *node) { return node->best.gain > -INFINITY; }

// Draws a threshold in [low, high), from the generator of a node and a feature.
INLINE double random_threshold(generator *rng, double low, double high) {
    random_bits(rng); // The first number ranks the feature.
    double share = random_uniform(rng), threshold = low * (1 - share) + high * share;
    return threshold >= low && threshold < high ? threshold : low;
}

INLINE split cut_between(split found, double lower, double upper) {
    found.threshold = midpoint(lower, upper);
    found.is_fine = (float)lower == (float)upper;
    return found;
}
