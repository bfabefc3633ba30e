// Finding rows' nearest centers, exactly.
//
// Dense rows of either type go through a float filter with a proven error bound, and the few whose
// two best centers it cannot tell apart are redone in double. Bounds on distances are floats in
// the filter's units: multiplied by `coordinates.scale`.
#pragma once

#include "distances/distances.h"
#include "kmeans/kmeans.h"
#include "screen/screen.h"
#include "simd/pack.h"

// The search takes this many rows at a time, which is whole panels on every instruction set.
#define SEARCH_ROWS BLOCK_ROWS
#define MOST_ROWS_PER_TASK (32 * SEARCH_ROWS)
// Up to this width the tighter bound of direct differences is worth their extra operation.
#define WIDEST_DIRECT 4

typedef struct {
    int32_t label[SEARCH_ROWS];
    float upper[SEARCH_ROWS]; // This is an upper bound on the distance to that center.
    float lower[SEARCH_ROWS]; // This is a lower bound on the distance to any other center.
} search_result;

// This holds the centers in the forms that a search of sparse rows needs.
typedef struct {
    arena *memory; // Holds `compressed`, whose size changes with the centers.
    matrix compressed;
    int64_t *starts;
    double *squared_norms;
    double *by_feature; // n_features x stride
    int64_t stride;
    double *scores; // `stride` for each worker.
} sparse_centers;

typedef struct {
    const context *ctx;
    const matrix *X;
    matrix centers;
    int64_t rows_per_task, n_tasks; // These depend only on the problem's shape.
    int n_workers;
    frame coordinates;

    // These serve the filter of dense rows.
    double *origin, *spreads;
    float *staged, *squared_norms; // Padded to whole tiles, with infinite norms.
    float *roundings;              // How far rounding to float can move a distance to each center.
    int64_t stride;
    float *panels;
    int64_t panel_size;
    pairs exact;
    block_scratch *exact_scratch;

    sparse_centers sparse;
} center_search;

// `centers` is borrowed. `changing` must be an arena for the search alone, which may empty it.
status search_init(center_search *search, const context *ctx, arena *memory, arena *changing,
                   const kmeans_problem *problem, const double *centers) PER_ISA(search_init);

// Call this before the first search, and whenever the centers have moved.
status search_update(center_search *search) PER_ISA(search_update);

// Finds the exact nearest center of at most SEARCH_ROWS rows. Unless `floors` is NULL, it receives
// a lower bound for each dense row and center, at floors[center * SEARCH_ROWS + i].
status search_rows(const center_search *search, int worker, selection rows, search_result *found,
                   float *floors) PER_ISA(search_rows);

// Runs only the float filter, on dense rows. A label is certain only where upper < lower.
void filter_rows(const center_search *search, int worker, selection rows, search_result *found,
                 float *floors) PER_ISA(filter_rows);

// Finds the nearest of a few listed centers, for a dense row that is `staged` in the filter's
// coordinates. It fills in `distances` from index `n_known` on, and returns the winner's index in
// the list.
int64_t nearest_listed(const center_search *search, int64_t row, const float *staged,
                       const int32_t *centers, int64_t count, int64_t n_known,
                       float *distances) PER_ISA(nearest_listed);

// This is the state for searching wide rows through the screen.
typedef struct {
    screened_rows centers;
    screen_band *bands; // For each worker.
} center_screen;

// Allocates the bands, and quantizes all centers.
status open_center_screen(const center_search *search, arena *memory, const screen *map,
                          center_screen *wide) PER_ISA(open_center_screen);

// Finds the exact nearest center of each row in the worker's band, among the `searched` centers and
// its current label. If the first label is NO_CLUSTER, no row has a label yet.
status search_by_screen(const center_search *search, const center_screen *wide, int worker,
                        selection rows, selection searched,
                        int32_t *labels) PER_ISA(search_by_screen);

status sparse_search_init(center_search *search, arena *memory) PER_ISA(sparse_search_init);
status sparse_search_update(center_search *search) PER_ISA(sparse_search_update);
void sparse_search_rows(const center_search *search, int worker, selection rows,
                        search_result *found) PER_ISA(sparse_search_rows);

// Writes the squared distance from each row to center labels[row], in the data's own units.
void squared_errors(const center_search *search, const int32_t *labels, selection rows,
                    double *out) PER_ISA(squared_errors);

// Computes the weighted sum of `squared_errors` over all rows, and stores each in `each` unless
// that is NULL.
status total_error(const center_search *search, const int32_t *labels, const double *weights,
                   double *each, double *total) PER_ISA(total_error);

// Multiplying a positive float by these covers the rounding errors of the last few operations.
#define ROUND_UP (1 + 0x1p-21f)
#define ROUND_DOWN (1 - 0x1p-21f)
// In the filter's units, underflow can change a distance by at most this.
#define UNDERFLOW_SLACK 1e-16f

// These convert a distance in the data's units, with a relative error below 1e-7, to a bound in the
// filter's units.
INLINE float bound_above(const center_search *search, double distance) {
    return (float)(distance * search->coordinates.scale) * ROUND_UP + UNDERFLOW_SLACK;
}
INLINE float bound_below(const center_search *search, double distance) {
    double scaled = distance * search->coordinates.scale;
    return (float)(scaled < FLT_MAX ? scaled : FLT_MAX) * ROUND_DOWN - UNDERFLOW_SLACK;
}

// Bounds the error of a distance from `nearest_listed`. Rounding the row and the center to float
// changes it by a fraction of the center's norm, and of the distance itself.
INLINE float listed_error(const center_search *search, int32_t center, float distance) {
    return distance * ((float)(search->X->n_cols / (VEC_BYTES / 4) + 26) * 0x1p-24f) +
           search->roundings[center];
}

// This is `nearest_center` without scratch memory, for dense rows that have no row scale.
void label_few_rows(const matrix *X, const double *centers, int64_t k, int32_t *labels,
                    double *squared) PER_ISA(label_few_rows);
