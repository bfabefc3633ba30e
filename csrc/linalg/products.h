// Products of blocks that are staged as `real`. Every dense product is made of these.
#pragma once

#include "runtime/pool.h"
#include "simd/tile.h"

// A stretch of memory that is fetched a little at a time, so that arithmetic hides the wait.
typedef struct {
    uintptr_t next;
    int64_t bytes; // Its length. After `paced`, the step from one look to the next.
} lookahead;

// Spreads the stretch over this many looks. An empty one looks at `cached`, which costs nothing.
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

// out[c * out_stride + j] += sign * the sum over i of row i's factor in c, times its value j.
void add_products(const products *terms, real sign, real *out,
                  int64_t out_stride) PER_BUILD(add_products);

// The same with the sign 1, but each term is rounded and added to `out` in turn. The bits are then
// those of a plain loop, however the work is cut up.
void add_products_in_order(const products *terms, real *out,
                           int64_t out_stride) PER_BUILD(add_products_in_order);

// Both operands have their features side by side, so neither needs transposing. Best for few
// outputs.
typedef struct {
    const real *rows;
    int64_t count, stride, width; // Rows are read in whole groups of LANES, and whole vectors.
    const real *weights;          // For each output, `stride` apart.
    int64_t n_outputs;
    lookahead ahead; // May be left out.
} dot_products;

// out[c * out_stride + i] += row i times output c's weights.
void add_dot_products(const dot_products *terms, real *out,
                      int64_t out_stride) PER_BUILD(add_dot_products);

// Terms that are summed in registers at a time. A sum's longest chain of additions is this, plus
// one for each run.
#define PRODUCT_RUN 128

// out = the sums of `add_products`, for any number of rows.
void store_products(const products *terms, real *out, int64_t out_stride) PER_BUILD(store_products);

// The same on the pool. Each output is one task's, so the bits do not depend on the threads.
status store_products_on_pool(const context *ctx, const products *terms, real *out,
                              int64_t out_stride) PER_BUILD(store_products_on_pool);

// Adds sign times R'R to `n_outputs` rows of a square, from row `first` and its diagonal on.
INLINE void add_gram_rows(const real *R, int64_t count, int64_t stride, real sign, int64_t first,
                          int64_t n_outputs, real *square) {
    int64_t left = first / LANES * LANES;
    products terms = {R + left, count, stride, stride - left, R + first, stride, 1, n_outputs};
    add_products(&terms, sign, square + first * stride + left, stride);
}
