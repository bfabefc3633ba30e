// The state of k-means++, which its ways of weighing trials share.
#pragma once

#include "kmeans/kmeans.h"
#include "screen/screen.h"

// Sums of mass at two levels let a draw skip most rows.
#define LEAF_ROWS 64
#define LEAVES_PER_TASK 64
#define TASK_ROWS (LEAF_ROWS * LEAVES_PER_TASK)
// Trials weighed in one pass over the rows: one bit each.
#define MOST_TRIALS 32

typedef struct {
    int32_t row;
    uint32_t trials; // Those that are nearer than its seed.
} contested_row;

typedef struct {
    context *ctx;
    int64_t n, n_tasks;
    const double *weights;
    double magnitude;
    pairs distances;
    block_scratch *scratch;

    const int32_t *seeds;
    int64_t n_seeds;
    double *closest; // Each row's squared distance to its seed,
    int32_t *owner;  // and that seed's number.
    double *leaf_mass, *task_mass;

    selection trials;
    double *safe_within;      // For each seed: no trial can win a row with `closest` up to this.
    double *gains;            // n_tasks x MOST_TRIALS
    contested_row *contested; // Each task's start at its first row.
    int32_t *n_contested;
    int winner;

    uint32_t measured;   // The trials whose gains are being measured.
    int favorite;        // The first of them, or -1,
    double *to_favorite; // and the squared distances to it, beside `contested`.
    bool *is_crowded;    // For each task: most rows were exposed when they were last listed.

    // For wide rows.
    screen map;
    screened_rows screened;
    screen_band *bands;
    float *radii; // Each row's distance to its seed, for the screen.
} seeding;

// The squared distances from at most BLOCK_ROWS rows to one.
status measure_to_row(const seeding *s, int worker, selection rows, int32_t row,
                      double *out) PER_ISA(measure_to_row);

// Lists the rows that the triangle inequality does not keep from all trials, and counts them.
int64_t list_exposed(const seeding *s, selection rows, int32_t *exposed) PER_ISA(list_exposed);

// The same, or all the rows where that is quicker. `listed` has TASK_ROWS + 16 places.
selection rows_to_bound(const seeding *s, int64_t task, int32_t *listed) PER_ISA(rows_to_bound);

INLINE double total_gain(const seeding *s, int trial) {
    double gain = 0;
    for (int64_t task = 0; task < s->n_tasks; task++) gain += s->gains[task * MOST_TRIALS + trial];
    return gain;
}

// Prepares a screen if one pays, and otherwise leaves `bands` NULL.
status seeding_screen_init(seeding *s, arena *memory, int64_t n_clusters,
                           int64_t n_trials) PER_ISA(seeding_screen_init);

// Whether `bound_gains_on_tile` can take these rows and trials.
bool fits_the_tile(const seeding *s) PER_BUILD(fits_the_tile);

// A task that fills in `gains` with bounds from above, and `contested` with all rows that may be
// won.
status bound_gains_on_tile(void *seeding, int64_t task, int worker) PER_BUILD(bound_gains_on_tile);

// Sets `winner` and `contested` just as measuring every trial would. It needs a screen, or rows
// that fit the tile.
status weigh_by_bounds(seeding *s, double *best_gain) PER_ISA(weigh_by_bounds);
