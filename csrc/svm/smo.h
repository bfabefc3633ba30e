// One two-class problem. With beta[i] = y[i] alpha[i], the dual is
//
//     maximise y.beta - beta' K beta / 2,   sum of beta = 0,   beta[i] between 0 and bound[i],
//
// where bound = y * cost. Its gradient is g = y - K beta, and beta is optimal when no point that
// can rise has a larger g than a point that can fall. The largest such excess is the gap.
#pragma once

#include "simd/vec.h"
#include "svm/svm.h"

// The working set, as a problem of its own. Arrays are padded to whole vectors.
typedef struct {
    int64_t size, stride;
    int32_t *points, *rows;
    double *table, *diagonal, *beta, *g, *bound;
    double *rise_bar, *fall_bar; // 0 where the point can move that way, else -inf and +inf.
} working_set;

// Whole rows of a costly kernel. The least recently used one makes way.
typedef struct {
    int64_t capacity, n_filled, stride, clock; // No capacity, no cache.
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
    const svm_problem *problem;
    kernel_scratch *scratch; // For each of the context's threads.
    int64_t n;
    int32_t *rows;
    double *bound, *beta, *g;
    // The first n_active points of `order` have a current g. For the others, `settled_g` is the
    // gradient at `settled_beta`.
    int32_t *order;
    int64_t n_active;
    double *settled_beta, *settled_g, *keys;
    bool *chosen;
    int32_t *spare;
    working_set set;
    row_cache cache;
    // The first class has `n_first` points. Each class's kernel against itself, or both NULL.
    int64_t n_first;
    const double *class_tables[2];
    moves moved;
    double largest_value; // Of the kernel, so far.
} smo_solver;

INLINE bool can_rise(double beta, double bound) { return beta < (bound > 0 ? bound : 0); }
INLINE bool can_fall(double beta, double bound) { return beta > (bound < 0 ? bound : 0); }

int64_t working_set_size(int64_t n) PER_ISA(working_set_size);

// Given `n`, `rows` and `bound`, fills `beta`.
status solve_smo(smo_solver *s, smo_outcome *outcome) PER_ISA(solve_smo);

// Steps until the set's gap is below `tol`, or `budget` times. Returns how often.
int64_t solve_working_set(working_set *set, double tol, int64_t budget) PER_ISA(solve_working_set);

// Each class meets all the others, so its kernel against itself is worth computing once. Sets
// `tables` to one for each class, or to NULL if they would not pay, and says what they take.
status share_class_tables(const context *ctx, arena *memory, const svm_problem *problem,
                          double ***tables, double *bytes) PER_ISA(share_class_tables);

// Brings the rows of the working set into the cache.
status fetch_rows(smo_solver *s) PER_ISA(fetch_rows);

// Fills the working set's table.
status load_table(smo_solver *s) PER_ISA(load_table);

// Brings g up to date with `moved`, at these places of `order`. With a cache, all points are
// active.
status update_gradient(smo_solver *s, int64_t from, int64_t to) PER_ISA(update_gradient);
