// Products of blocks that are staged as `real`. Every dense product is made of these.
#pragma once

#include "runtime/pool.h"
#include "simd/tile.h"

// A lookahead is a range of memory that is prefetched a little at a time, so that arithmetic hides
// the latency.
typedef struct {
    uintptr_t next;
    int64_t bytes; // This is the range's length or, after `paced`, the step between prefetches.
} lookahead;

// Spreads the range over `n_looks` prefetches. An empty range prefetches `cached`, at no cost.
INLINE lookahead paced(lookahead ahead, int64_t n_looks, const void *cached) {
    if (ahead.bytes == 0) return (lookahead){(uintptr_t)cached, 0};
    return (lookahead){ahead.next, ceil_div(ahead.bytes, n_looks)};
}

INLINE void look_ahead(lookahead *ahead) {
    __builtin_prefetch((const void *)ahead->next);
    ahead->next += ahead->bytes;
}

typedef struct {
    const real *rows;
    int64_t count, stride, width; // `width` is a multiple of LANES.
    const real *factors;          // Row i has factors[i * row_step + c * output_step] in output c.
    int64_t row_step, output_step, n_outputs;
    lookahead ahead; // May be left out.
} products;

// Adds sign times the sum over rows i of (row i's factor for output c) * (row i's value j) to out[c
// * out_stride + j].
void add_products(const products *terms, real sign, real *out,
                  int64_t out_stride) PER_BUILD(add_products);

// This is `add_products` with the sign 1, but each term is rounded and added to `out` in turn. The
// result then matches a plain loop bit for bit, however the work is divided.
void add_products_in_order(const products *terms, real *out,
                           int64_t out_stride) PER_BUILD(add_products_in_order);

// Both operands store their features contiguously, so neither needs transposing. This form is best
// for few outputs.
typedef struct {
    const real *rows;
    int64_t count, stride, width; // Rows are read in whole groups of LANES, and whole vectors.
    const real *weights;          // Each output has a row of weights, `stride` apart.
    int64_t n_outputs;
    lookahead ahead; // May be left out.
} dot_products;

// Adds the dot product of row i and output c's weights to out[c * out_stride + i].
void add_dot_products(const dot_products *terms, real *out,
                      int64_t out_stride) PER_BUILD(add_dot_products);

// This many terms are summed in registers at a time. A sum's longest chain of additions is this
// number, plus one for each run.
#define PRODUCT_RUN 128

// Overwrites `out` with the sums of `add_products`, for any number of rows.
void store_products(const products *terms, real *out, int64_t out_stride) PER_BUILD(store_products);

// This is `store_products` on the pool. One task computes each output, so the result does not
// depend on the number of threads.
status store_products_on_pool(const context *ctx, const products *terms, real *out,
                              int64_t out_stride) PER_BUILD(store_products_on_pool);

// Adds sign times R'R to `n_outputs` rows of a square matrix, starting at row `first`, and at the
// vector that holds that row's diagonal entry.
INLINE void add_gram_rows(const real *R, int64_t count, int64_t stride, real sign, int64_t first,
                          int64_t n_outputs, real *square) {
    int64_t left = first / LANES * LANES;
    products terms = {R + left, count, stride, stride - left, R + first, stride, 1, n_outputs};
    add_products(&terms, sign, square + first * stride + left, stride);
}
