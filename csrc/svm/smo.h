// The dual of every kernel SVM (Chang and Lin 2011):
//
//     maximize target.beta - beta' K beta / 2,   beta[i] between 0 and bound[i],
//
// where the sum of beta stays that of the start. The gradient is g = target - K beta, and beta is
// optimal when no point that can rise has a larger g than a point that can fall. The largest such
// excess is the gap. In the nu forms each side, the points whose bounds have one sign, keeps its
// own sum, so only points of one side are compared.
//
//                  target                 bound
//     classes      y, or 0 with nu        y * cost
//     regression   y - eps and y + eps    cost and -cost: each row gives two points
//     one class    0                      weight
#pragma once

#include "simd/vec.h"
#include "svm/svm.h"

// The working set, as a problem of its own. Arrays are padded to whole vectors.
typedef struct {
    int64_t size, stride;
    int32_t *points, *rows;
    double *table, *diagonal, *beta, *g, *bound;
    int n_sides; // 2 if each side keeps its own sum, and otherwise all points are on side 0.
    // For each side, these are 0 where a point is on that side and can rise or fall. Otherwise they
    // are -inf and +inf.
    double *rise_bar[2], *fall_bar[2];
} working_set;

// This caches whole rows of a costly kernel, and evicts the least recently used.
typedef struct {
    int64_t capacity, n_filled, stride, clock; // A capacity of 0 means that there is no cache.
    double *values;
    int32_t *slot_of, *point_of;
    int64_t *last_used;
} row_cache;

INLINE double *cached_row(const row_cache *cache, int32_t point) {
    return cache->values + cache->slot_of[point] * cache->stride;
}

// Rows and columns of the kernel that one task computes.
#define TABLE_BLOCK 96

// Points with the change in their beta.
typedef struct {
    int64_t count;
    int32_t *points, *rows;
    double *amounts;
} moves;

// Allocated once, for problems of up to some size.
typedef struct {
    _Alignas(CACHE_LINE) context *ctx;
    const smo_settings *settings;
    bool reports_progress;
    int points_per_row;      // At most.
    kernel_scratch *scratch; // For each of the context's threads.
    int64_t n;
    int32_t *rows;
    double *target, *bound, *beta, *g;
    // The first n_active points of `order` have a current g. For the others, `settled_g` is the
    // gradient at `settled_beta`.
    int32_t *order;
    int64_t n_active;
    double *settled_beta, *settled_g, *keys;
    bool *chosen;
    int32_t *spare;
    working_set set;
    row_cache cache;
    // The first class has `n_first` points. Each table is a class's kernel matrix, or both are
    // NULL.
    int64_t n_first;
    const double *class_tables[2];
    moves moved;
    double largest_value; // Of the kernel, so far.
} smo_solver;

INLINE bool can_rise(double beta, double bound) { return beta < (bound > 0 ? bound : 0); }
INLINE bool can_fall(double beta, double bound) { return beta > (bound < 0 ? bound : 0); }
INLINE int side_of(const working_set *set, double bound) { return set->n_sides == 2 && bound < 0; }

// Lists up to `most` kernel rows for the first points, where adjacent points that share a row count
// once. Point j's row is at positions[j] of the list. It shortens `points` to those that it
// covered.
INLINE selection distinct_rows(const smo_solver *s, selection *points, int64_t most, int32_t *rows,
                               int32_t *positions) {
    int32_t count = 0, j = 0;
    for (int32_t last = -1; j < points->count; j++) {
        int32_t row = s->rows[points->index[j]];
        if (count == most && row != last) break;
        count += row != last;
        rows[count - 1] = last = row;
        positions[j] = count - 1;
    }
    points->count = j;
    return row_list(rows, count);
}

int64_t working_set_size(int64_t n) PER_ISA(working_set_size);

// How many rows of n values the cache may hold; 0 if it would not pay.
int64_t cacheable_rows(const smo_settings *settings, int64_t n) PER_ISA(cacheable_rows);

status allocate_solver(arena *memory, smo_solver *s, int64_t n,
                       int64_t cached_rows) PER_ISA(allocate_solver);

// Fills the first points of each side to their bounds, until its |beta| add up to `side_total`.
void spread_start(smo_solver *s, double side_total) PER_ISA(spread_start);

// Given `n`, `rows`, `target` and `bound`, moves `beta` from a feasible start to the optimum.
status solve_smo(smo_solver *s, smo_outcome *outcome) PER_ISA(solve_smo);

// Takes steps until the set's gap is below `tol`, up to `budget` times. Returns their number.
int64_t solve_working_set(working_set *set, double tol, int64_t budget) PER_ISA(solve_working_set);

// Each class is paired with all the others, so its own kernel matrix is worth computing once. Sets
// `tables` to one for each class, or to NULL if they would not save time, and `bytes` to their
// size.
status share_class_tables(const context *ctx, arena *memory, const svm_problem *problem,
                          double ***tables, double *bytes) PER_ISA(share_class_tables);

// Brings the rows of the working set into the cache.
status fetch_rows(smo_solver *s) PER_ISA(fetch_rows);

// Fills the working set's table.
status load_table(smo_solver *s) PER_ISA(load_table);

// Updates g for `moved`, at the positions of `order` in [from, to).
status update_gradient(smo_solver *s, int64_t from, int64_t to) PER_ISA(update_gradient);

// The same for all points, if the cache has the rows of those that moved.
status update_from_cache(smo_solver *s) PER_ISA(update_from_cache);
