// The state of an approximate search, which its files share. For the float build.
//
// The rows are numbered anew, cell by cell, so that near rows are near in memory. Such a number is
// a "point". Zero rows have no direction, and so no point.
#pragma once

#include "cells/cells.h"
#include "cells/points.h"
#include "cells/ranking.h"
#include "neighbors/neighbors.h"

// Points are compared with this many others at a time, which is a multiple of every PANEL.
#define BLOCK_POINTS 480
#define LONGEST_LIST 232

// Each point has a `ranking` of other points by their estimated distances, which any thread may
// update. Estimates depend only on the pair, so the order of the updates does not matter.
typedef struct {
    int64_t length, stride;
    float *entries;       // Each point has `stride` keys, and then as many items.
    _Atomic float *radii; // This is a copy of each list's last key.
    atomic_bool *locks;
} shared_lists;

typedef struct {
    context *ctx;
    const pairs *source;
    int64_t k, length, n_points; // A list has `length` entries.
    int32_t *rows;               // The row of each point.
    int32_t *points;             // The point of each row, or -1.
    point_format format;
    points rounded;
    shared_lists lists;
    float *workspace; // Each worker has room to pack BLOCK_POINTS, and for their estimates.

    cell_tree tree;
    int64_t n_cells, n_ranks;
    int32_t *ranked; // The `n_ranks` nearest cells of each row, or -1. The first is its home.
    // The members are the points that take part in the rounds, in order. A point whose list is full
    // of earlier copies of itself is left out, because it would tie with all others of its kind.
    int32_t *members;
    int64_t *starts;     // These index each cell's first member, and end with the total.
    double n_pairs_left; // After this many more pairs, the exact search would have been faster.
} approximate_search;

INLINE ranking list_of(const shared_lists *lists, int64_t point) {
    float *keys = lists->entries + 2 * lists->stride * point;
    return (ranking){keys, (int32_t *)(keys + lists->stride), lists->length};
}

INLINE float radius_of(const shared_lists *lists, int64_t point) {
    return atomic_load_explicit(&lists->radii[point], memory_order_relaxed);
}

INLINE const int32_t *cells_of(const approximate_search *a, int64_t point) {
    return a->ranked + a->rows[point] * a->n_ranks;
}

INLINE selection all_members(const approximate_search *a) {
    return row_list(a->members, a->starts[a->n_cells]);
}

// approximate_lists.c maintains the lists.

status open_lists(const context *ctx, arena *memory, int64_t n_points, int64_t length,
                  shared_lists *lists) PER_ISA(open_lists);

// Inserts `other` into the point's list, if its key is small enough and it is not there yet.
void offer_entry(const shared_lists *lists, int32_t point, int32_t other,
                 float key) PER_ISA(offer_entry);

INLINE int64_t workspace_size(const point_format *format) {
    return packed_size(format, BLOCK_POINTS) + TILE_ROWS * BLOCK_POINTS;
}

// Offers at most BLOCK_POINTS `hosts` to the lists of the `visitors` and, with `both_ways`, the
// visitors to the lists of the hosts.
status compare_points(const approximate_search *a, int worker, selection visitors, selection hosts,
                      bool both_ways) PER_ISA(compare_points);

// Writes a point's list as rows with their exact distances, ordered by (distance, row).
void measure_list(const approximate_search *a, int32_t point, int32_t *others,
                  double *distances) PER_ISA(measure_list);

status write_lists(const approximate_search *a, const knn_output *out) PER_ISA(write_lists);

// approximate_rounds.c has the rounds. Each subtracts its cost from `n_pairs_left`, and does
// nothing more if that becomes negative.

// Fills each point's list from its own cell, and then drops the surplus copies from the members.
status search_homes(approximate_search *a) PER_ISA(search_homes);

// Compares each member with the members of its cells of these ranks.
status probe_cells(approximate_search *a, selection ranks) PER_ISA(probe_cells);

// A member's neighborhood is the points that it lists, and the nearest of those that list it.
typedef struct {
    int32_t *nearest;
    shared_lists reverse;
} neighborhoods;

status gather_neighborhoods(const approximate_search *a, arena *memory,
                            neighborhoods *out) PER_ISA(gather_neighborhoods);

// A join is done in this many parts, so that it can stop once the recall is met.
#define JOIN_PARTS 8

// Compares the points of a neighborhood with each other, for one part of the members.
status join_neighborhoods(approximate_search *a, const neighborhoods *around,
                          int64_t part) PER_ISA(join_neighborhoods);

INLINE int64_t reverse_length(int64_t k) { return round_up(k, 16); }

// Ranking a cell for a point, and fetching the point for it, cost as much as this many pairs.
#define COST_OF_VISIT 150

// These return a round's cost for each point, in units of one pair on the tile.
INLINE double cost_of_probe(const approximate_search *a) {
    return COST_OF_VISIT + (double)a->n_points / (double)a->n_cells;
}
INLINE double cost_of_join(int64_t k) { return (double)(1000 + 100 * k + 4 * k * k); }

// approximate_sample.c checks the lists against the exact neighbors of a random sample of rows.

#define SAMPLED_ROWS 960

typedef struct {
    const approximate_search *a;
    int32_t rows[SAMPLED_ROWS];
    int64_t length; // Each row has this many true neighbors here, which is more than a list holds.
    int32_t *nearest; // They are rows, nearest first.
    double *distances;
    int32_t n_missed[SAMPLED_ROWS];
} checked_sample;

status draw_checked_sample(const approximate_search *a, const neighbor_problem *problem,
                           arena *memory, uint64_t seed,
                           checked_sample *s) PER_ISA(draw_checked_sample);

// Finds the share of the true neighbors that the estimates of a format would keep out of the lists.
status find_lost_to_rounding(const checked_sample *s, const point_format *format,
                             double *share) PER_ISA(find_lost_to_rounding);

// Finds an upper confidence bound on the share of all true neighbors that is still missed.
status find_missed(checked_sample *s, double *share) PER_ISA(find_missed);

// Finds the shares of all true neighbors that would be added by a join, and by probing the first 1,
// 2, ... of these ranks.
void predict_gains(const checked_sample *s, selection ranks, double *by_join,
                   double *by_probes) PER_ISA(predict_gains);
