// Sums of rows, each times a factor: the work of a gradient, a Hessian and its factorisation.
#pragma once

#include "simd/tile.h"

// A stretch of memory that is fetched a little at a time, so that arithmetic hides the wait.
typedef struct {
    uintptr_t next;
    int64_t bytes; // Or once it is paced, the bytes for each look.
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
    const double *rows;
    int64_t count, stride, width; // `width` is a multiple of LANES.
    const double *factors;        // Row i has factors[i * row_step + c * output_step] in output c.
    int64_t row_step, output_step, n_outputs;
    lookahead ahead; // May be left out.
} products;

// out[c * out_stride + j] += sign * the sum over i of row i's factor in c, times its value j.
void add_products(const products *terms, double sign, double *out,
                  int64_t out_stride) PER_ISA(add_products);
