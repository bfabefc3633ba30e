// The state of Ward's method, which its searches share.
#pragma once

#include "hierarchy/merges.h"

#define SEARCHES_PER_TASK BLOCK_ROWS
#define UNKNOWN -1

// The clusters are in tree order if there is a tree. One that was merged into another has size 0.
typedef struct {
    double *high, *low;     // Means, row by row.
    double *sizes, *floors; // A floor is the cost at which a cluster was formed.
    double *costs;
    int32_t *rows, *nearest;
} clusters;

typedef struct {
    context *ctx;
    int64_t m, d;
    clusters now, spare;
    bool *has_changed;    // This marks the clusters that changed since `nearest` was last updated.
    double most_rounding; // This bounds the distance of any rounded mean from the true one.
    double *task_errors;  // The same, for the merges of each task of a round.
    bool use_tree;
    kd_tree tree;
    double *least_sizes; // For each node.
    pairs between;
    block_scratch *scratch;
    int32_t *listed;
    int64_t n_listed;
    merge_list merges;

    // With a screen, a cluster's mean is stored and screened at the index given by its `rows`.
    screen map;
    screened_rows screened;
    screen_band *bands;
    int32_t *clusters_of_rows;
    int32_t *by_size;     // These are the clusters' rows, sorted by size at the last refresh.
    double *sorted_sizes; // Since then, each size has only grown, or fallen to 0.
} ward;

typedef struct {
    int32_t cluster, nearest;
    double cost, limit;    // No cluster whose rough cost is above the limit can be nearer.
    double rounding_slack; // What the rounding of two means can add to the root of their cost.
} ward_search;

// Returns the row at which a cluster's mean is stored.
INLINE int64_t home_of(const ward *w, int32_t cluster) {
    return w->map.depth ? w->now.rows[cluster] : cluster;
}

// Records `other` as the nearest cluster if it beats the best so far.
void consider_partner(const ward *w, ward_search *s, int32_t other) PER_ISA(consider_partner);

// Sets `nearest` and `costs` for at most SEARCHES_PER_TASK clusters, or for all the listed ones.
status find_partners(ward *w, int worker, selection seeking) PER_ISA(find_partners);
status find_listed_partners(ward *w) PER_ISA(find_listed_partners);

// Returns the search limit for a cost, or for an upper bound on the cost, given its square root.
INLINE double limit_for(const ward *w, const ward_search *s, double root_of_cost) {
    double root = root_of_cost + s->rounding_slack;
    return root * root * (1 + (double)(w->d + 8) * DBL_EPSILON);
}

// Sets `map`, and prepares the screen if that has a depth.
status ward_screen_init(ward *w, arena *memory, const matrix *X,
                        int n_workers) PER_ISA(ward_screen_init);

// Rounds the means of these rows again.
status screen_means(const ward *w, selection rows) PER_ISA(screen_means);

// Call this after the clusters have been renumbered.
status sort_by_size(ward *w) PER_ISA(sort_by_size);

status search_means(const ward *w, int worker, ward_search *searches,
                    int64_t count) PER_ISA(search_means);
