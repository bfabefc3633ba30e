// Hierarchies. Each method writes SciPy's linkage matrix Z: n - 1 rows of (lower node, higher node,
// height, size), where nodes below n are rows and row i makes node n + i.
#pragma once

#include "neighbors/search.h"
#include "prototypes/bregman.h"

typedef enum {
    SINGLE,
    COMPLETE,
    AVERAGE,
    WEIGHTED,
    WARD,
    CENTROID,
    MEDIAN,
    BREGMAN
} linkage_method;

typedef struct {
    // Distances become max(core a, core b, distance / alpha), where a row's core distance is that
    // to its min_samples-th nearest row, itself included. 1 and 1 leave them as they are.
    int64_t min_samples;
    double alpha;
    bool use_tree;
    // Unless NULL, this gives for each row the neighbor that defines its core distance.
    const int32_t *core_rows;
} reachability;

// Single linkage of `same` or precomputed pairs, in linear memory. `cores` gets n core distances.
status single_linkage(context *ctx, const neighbor_problem *problem, const reachability *options,
                      double *cores, double *Z) PER_ISA(single_linkage);

// Any method but BREGMAN on a table of n (n - 1) / 2 distances, which it destroys. The table is
// filled from `source`, or is a copy of `condensed` if that is not NULL.
status table_linkage(context *ctx, linkage_method method, int64_t n, const pairs *source,
                     const double *condensed, double *table, double *Z) PER_ISA(table_linkage);

// Ward's method on dense rows, in linear memory.
status ward_linkage(context *ctx, const matrix *X, bool use_tree, double *Z) PER_ISA(ward_linkage);

typedef struct {
    divergence_kind kind; // Not BREGMAN_SQUARED, which is Ward's method.
    // For BREGMAN_CUSTOM: phi of `count` rows. Nonzero stops the call.
    int (*potentials)(void *user, const double *rows, int64_t count, double *out);
    void *user;
} divergence;

// CENTROID, MEDIAN or BREGMAN on dense rows, in linear memory. Heights need not rise.
status centroid_linkage(context *ctx, linkage_method method, const matrix *X, const divergence *phi,
                        double *Z) PER_ISA(centroid_linkage);

// Each edge is listed once, and together they connect all n rows.
typedef struct {
    int64_t n, n_edges;
    const int32_t *from, *to;
    double *lengths;
} edge_list;

// Fills in the lengths. Edges from one row should be listed together.
status measure_edges(const context *ctx, const pairs *source,
                     const edge_list *graph) PER_ISA(measure_edges);

// SINGLE, COMPLETE, AVERAGE or WARD between clusters that an edge joins. WARD reads X, and the
// others the lengths. Destroys the lengths.
status graph_linkage(context *ctx, linkage_method method, const edge_list *graph, const matrix *X,
                     double *Z) PER_ISA(graph_linkage);

// DIANA (Kaufman and Rousseeuw 1990) on `same` or precomputed pairs. Heights are diameters.
status diana(context *ctx, const pairs *source, double *Z) PER_ISA(diana);

// Finds the first row of Z that names a node which does not exist yet or was merged already.
// `bad_row` is -1 if there is none.
status check_linkage(const double *Z, int64_t n, int64_t *bad_row) PER_ISA(check_linkage);

// Applies those of the first n_merges merges that lie wholly below `height`, and writes the highest
// node that then contains each row.
status cut_linkage(const double *Z, int64_t n, int64_t n_merges, double height,
                   int64_t *nodes) PER_ISA(cut_linkage);

// Cuts the tree into k clusters, and numbers them as scikit-learn does: by their index in a heap of
// nodes, from which the latest merges are undone.
status number_as_scikit_learn(const double *Z, int64_t n, int64_t k,
                              int64_t *labels) PER_ISA(number_as_scikit_learn);

typedef struct {
    int64_t min_cluster_size, max_cluster_size;
    double epsilon;
    bool leaves, allow_single_cluster;
    // Set both or neither. A row of weight w then stands for w copies, which separate at its core
    // distance.
    const double *weights, *cores;
} selection_rule;

// The clusters that the rule chose from. Parents come before their children.
typedef struct {
    int64_t count;
    // A row for each cluster: its parent, its label, its size, its stability, and the densities at
    // which it appears and ends. The root's parent is -1, as is the label of one that is not
    // chosen.
    double *clusters;
    int32_t *last_clusters; // This is the last cluster that each row belongs to.
    double *densities;      // This is the density at which the row leaves that cluster.
} condensed_tree;

#define CLUSTER_FIELDS 6

INLINE int64_t most_clusters(int64_t n, const selection_rule *rule) {
    return 2 * (rule->weights ? n : n / rule->min_cluster_size) + 1;
}

// Selects HDBSCAN's flat clusters. For each row, `births` gets the distance at which its cluster
// merges with another, or 0 for noise. `tree` may be NULL.
status select_clusters(const double *Z, int64_t n, const selection_rule *rule, int64_t *labels,
                       double *probabilities, double *births,
                       condensed_tree *tree) PER_ISA(select_clusters);
