// The state that the steps of Lloyd's algorithm share.
#pragma once

#include "kmeans/plan.h"

typedef struct {
    int32_t row, from; // `from` is NO_CLUSTER at first.
} move;

// This is what one part of the rows adds to one cluster. Each sum is kept with its rounding error,
// so rows can be added and removed indefinitely without error building up.
typedef struct {
    int64_t n_members; // Only rows of positive weight count.
    double weight, weight_error;
    bool changed;
} cluster_share;

typedef struct {
    int64_t n_parts, tasks_per_part; // These depend only on the problem's shape.
    int64_t stride;
    cluster_share *shares; // n_parts x n_clusters
    double *sums;          // n_parts x n_clusters x (`stride` values, then their errors)
    double *scratch;       // `stride` for each worker.
} cluster_sums;

typedef struct lloyd_state lloyd_state;

// A bounds method is one way of skipping rows. At first its bounds skip nothing.
typedef struct {
    status (*init)(lloyd_state *km, arena *memory);
    // Loosens the bounds by `drift`, before an assignment.
    status (*loosen)(lloyd_state *km);
    // Gives each of a task's rows its nearest center, through `relabel`.
    status (*assign)(lloyd_state *km, selection rows, int worker, move **moves);
    // Resets the bounds of a row that was moved to another cluster outside `assign`.
    void (*forget)(lloyd_state *km, int64_t row);
} bounds_method;

struct lloyd_state {
    context *ctx;
    const kmeans_problem *problem;
    int64_t n, d, k;
    double *centers;
    int32_t *labels;
    center_search search;
    cluster_sums sums;
    move *moves;      // A task's moves start at the index of its first row.
    int32_t *n_moves; // For each task.
    double *drift;    // How far each center has moved since the last assignment.
    int64_t n_assignments;
    kmeans_plan plan;
    const bounds_method *method;
    void *bounds;
    bool is_one_step;
    bool may_not_refill; // If this is set, an empty cluster ends the fit and sets `has_given_up`.
    bool has_given_up;
};

// This is `lloyd` on all rows. The caller sets the context, problem and labels of `km`.
status run_lloyd(lloyd_state *km, const lloyd_options *options, double *centers,
                 lloyd_result *result) PER_ISA(run_lloyd);

// This is `lloyd` on one copy of each row. Unless `is_done` is set, `centers` are unchanged.
status lloyd_on_distinct_rows(context *ctx, const kmeans_problem *problem,
                              const lloyd_options *options, double *centers, int32_t *labels,
                              lloyd_result *result, bool *is_done) PER_ISA(lloyd_on_distinct_rows);

extern const bounds_method hamerly_bounds PER_ISA(hamerly_bounds);
// Bundles need labels, so `bundle_bounds` takes over from Hamerly's after an assignment.
extern const bounds_method bundle_bounds PER_ISA(bundle_bounds);
extern const bounds_method screen_bounds PER_ISA(screen_bounds);
extern const bounds_method elkan_bounds PER_ISA(elkan_bounds);

// Returns whether the last drift is likely to use up the Hamerly margins of many rows.
bool margins_are_thin(const lloyd_state *km) PER_ISA(margins_are_thin);

INLINE void relabel(int32_t *labels, move **moves, int64_t row, int32_t label) {
    if (labels[row] == label) return;
    *(*moves)++ = (move){(int32_t)row, labels[row]};
    labels[row] = label;
}

status sums_init(lloyd_state *km, arena *memory) PER_ISA(sums_init);
// Brings the sums up to date with the last assignment's moves.
status apply_moves(lloyd_state *km) PER_ISA(apply_moves);
void move_row(lloyd_state *km, int64_t row, int32_t to) PER_ISA(move_row);
int64_t count_members(const lloyd_state *km, int64_t cluster) PER_ISA(count_members);
// Returns the cluster's weight and, unless `mean` is NULL, stores its mean.
double read_cluster(const lloyd_state *km, int64_t cluster, double *mean) PER_ISA(read_cluster);
void read_totals(const lloyd_state *km, const cluster_totals *out) PER_ISA(read_totals);
// Puts each occupied cluster's center at its mean, and sets `drift`.
status move_centers(lloyd_state *km) PER_ISA(move_centers);
// Normalizes a center. For a zero vector it returns false and changes nothing.
bool make_unit(double *center, int64_t d) PER_ISA(make_unit);

// Gives each empty cluster one of the rows farthest from their centers, while there are any.
status refill_empty_clusters(lloyd_state *km, int64_t *n_refilled) PER_ISA(refill_empty_clusters);
