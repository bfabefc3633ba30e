// The state of k-means++. A trial is a row that is drawn as a candidate for the next seed, and its
// gain is how much it would lower the total cost. It wins the rows that are nearer to it than to
// their seed.
#pragma once

#include "kmeans/kmeans.h"
#include "screen/screen.h"

// A row's mass is its weight times `closest`. Sums of mass at two levels let a draw skip most rows.
#define LEAF_ROWS 64
#define LEAVES_PER_TASK 64
#define TASK_ROWS (LEAF_ROWS * LEAVES_PER_TASK)
// One pass over the rows evaluates at most this many trials, because each takes one bit of a mask.
#define MOST_TRIALS 32

typedef struct {
    int32_t row;
    uint32_t trials; // This has a bit for each trial that is nearer than the row's seed.
} contested_row;

// A route finds the rows that each trial may win. It can be forced on the engine "seeding".
typedef enum {
    SEEDING_EXACT,  // By exact distances.
    SEEDING_TILE,   // By bounds from distances in the rows' own precision (plusplus_tile.c).
    SEEDING_BODIES, // By bounds from the rows as bytes.
    SEEDING_SCREEN, // By the whole screen.
    N_SEEDING_ROUTES
} seeding_route;

typedef struct {
    context *ctx;
    int64_t n, n_tasks;
    const double *weights;
    double magnitude;
    seeding_route route;
    pairs distances;
    block_scratch *scratch;

    // These two serve `spread_rows` alone. The first replaces `weights` in the draws, and is 0 for
    // the seeds and the barred rows. Gains within this share of the total cost count as tied.
    double *chances, tied_share;

    int32_t *seeds;
    int64_t n_seeds;
    double *closest; // Each row's squared distance to its seed,
    int32_t *owner;  // and that seed's number.
    double *leaf_mass, *task_mass;

    selection trials;
    double *safe_within;      // For each seed: no trial can win a row with `closest` up to this.
    double *gains;            // n_tasks x MOST_TRIALS
    contested_row *contested; // A task's entries start at the index of its first row.
    int32_t *n_contested;
    int winner;

    uint32_t measured;   // The trials whose gains are being measured.
    int favorite;        // The first of them, or -1,
    double *to_favorite; // and the squared distances to it, beside `contested`.
    // For each task, this says whether `list_exposed` last listed most of its rows.
    bool *is_crowded;

    void *panels; // For the tile: all rows as panels, or NULL if each pass must transpose them.

    // The remaining fields are used only for wide rows.
    screen map;
    screened_rows screened;
    screen_band *bands;
    float *radii; // Each row's distance to its seed, for the screen.
} seeding;

// Writes the squared distances from at most BLOCK_ROWS rows to one row.
status measure_to_row(const seeding *s, int worker, selection rows, int32_t row,
                      double *out) PER_ISA(measure_to_row);

// Lists the exposed rows, which some trial may win despite the triangle inequality. Returns their
// number.
int64_t list_exposed(const seeding *s, selection rows, int32_t *exposed) PER_ISA(list_exposed);

// Returns the task's exposed rows, or all of its rows if that is faster. `listed` has TASK_ROWS +
// 16 elements.
selection rows_to_bound(const seeding *s, int64_t task, int32_t *listed) PER_ISA(rows_to_bound);

INLINE double total_gain(const seeding *s, int trial) {
    double gain = 0;
    for (int64_t task = 0; task < s->n_tasks; task++) gain += s->gains[task * MOST_TRIALS + trial];
    return gain;
}

// Sets `route`, and prepares the screen if that needs one.
status plan_seeding(seeding *s, arena *memory, int64_t n_clusters,
                    int64_t n_trials) PER_ISA(plan_seeding);

// Returns whether `bound_gains_on_tile` supports these rows.
bool fits_the_tile(const seeding *s) PER_BUILD(fits_the_tile);

// Sets `panels`, if keeping them pays.
status keep_panels(seeding *s, arena *memory, int64_t n_clusters) PER_BUILD(keep_panels);

// This task fills `gains` with upper bounds, and `contested` with all rows that a trial may win.
status bound_gains_on_tile(void *seeding, int64_t task, int worker) PER_BUILD(bound_gains_on_tile);

// Sets `winner` and `contested` just as measuring every trial would, on any route but the exact
// one.
status weigh_by_bounds(seeding *s, double *best_gain) PER_ISA(weigh_by_bounds);
