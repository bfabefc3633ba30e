// What growing and pruning a C4.5 tree share.
#pragma once

#include "tree/columns.h"

// Weights are sums of fractions, so comparisons allow this much.
#define SMALL 1e-6

typedef struct c45_node {
    struct c45_node *children; // NULL for a leaf.
    int64_t n_children, feature;
    double threshold;
    // `errors` is the subtree's training error or, during pruning, its estimate.
    double total, errors;
    double *weights; // For each class.
} c45_node;

// The rows that reach a node, each with the part of its weight that does.
typedef struct {
    int64_t count;
    int32_t *rows;
    double *weights;
} cases;

// The child for a value, or -1 if it is missing.
INLINE int64_t branch_of(double threshold, double value) {
    return isnan(value) ? -1 : isnan(threshold) ? (int64_t)value : value > threshold;
}

// Sets the weight of each class, and returns the total.
double weigh_classes(const training_set *data, cases all, double *weights) PER_ISA(weigh_classes);

// The weight that is not of the heaviest class.
INLINE double misclassified(const double *weights, int64_t n_classes, double total) {
    double most = 0;
    for (int64_t label = 0; label < n_classes; label++)
        most = weights[label] > most ? weights[label] : most;
    return total > most ? total - most : 0;
}

// Divides the cases among a node's children. A case with a missing value goes to every child, in
// proportion to the weight of the known cases there.
status deal_cases(const training_set *data, const c45_node *node, cases all, arena *memory,
                  cases **parts) PER_ISA(deal_cases);

status prune_c45(const context *ctx, const training_set *data, const c45_rules *rules,
                 c45_node *root, cases all) PER_ISA(prune_c45);
