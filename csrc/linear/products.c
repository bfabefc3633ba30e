// Values lie across the lanes and factors are broadcast, so rows need no transposing.
#include "linear/products.h"

// One output needs this many vectors of sums to hide the latency of their additions.
#define MOST_VECS 8

INLINE void add_tile(tile_shape shape, products *terms, int64_t output, int64_t column, double sign,
                     double *out, int64_t out_stride) {
    const double *row = terms->rows + column,
                 *factors = terms->factors + output * terms->output_step;
    vec sums[TILE_ROWS][MOST_VECS];
    FOR_TILE(shape, r, v) sums[r][v] = splat(0);
    for (int64_t i = 0; i < terms->count; i++, row += terms->stride, factors += terms->row_step) {
        FOR_UNROLLED(v, shape.vecs) look_ahead(&terms->ahead);
        FOR_TILE(shape, r, v) {
            vec factor = splat(factors[r * terms->output_step]);
            sums[r][v] = vec_fma(sums[r][v], vec_load(row + v * LANES), factor);
        }
    }
    FOR_TILE(shape, r, v) {
        double *to = out + (output + r) * out_stride + column + v * LANES;
        vec_store(to, vec_fma(vec_load(to), sums[r][v], splat(sign)));
    }
}

INLINE void add_outputs(tile_shape widest, products *terms, int64_t output, double sign,
                        double *out, int64_t out_stride) {
    int64_t j = 0, width = terms->width;
    for (; j + widest.vecs * LANES <= width; j += widest.vecs * LANES)
        add_tile(widest, terms, output, j, sign, out, out_stride);
    for (; widest.vecs > 2 && j + 2 * LANES <= width; j += 2 * LANES)
        add_tile((tile_shape){widest.rows, 2}, terms, output, j, sign, out, out_stride);
    if (j < width) add_tile((tile_shape){widest.rows, 1}, terms, output, j, sign, out, out_stride);
}

void add_products(const products *given, double sign, double *out, int64_t out_stride) {
    products terms = *given;
    int64_t c = 0, k = terms.n_outputs;
    int64_t n_sweeps = k / TILE_ROWS + ceil_div(k % TILE_ROWS, 3);
    terms.ahead = paced(terms.ahead, n_sweeps * terms.count * terms.width / LANES, terms.rows);
    for (; c + TILE_ROWS <= k; c += TILE_ROWS)
        add_outputs(WHOLE_TILE, &terms, c, sign, out, out_stride);
    for (; c + 3 <= k; c += 3) add_outputs((tile_shape){3, 4}, &terms, c, sign, out, out_stride);
    if (c + 2 == k) add_outputs((tile_shape){2, 4}, &terms, c, sign, out, out_stride);
    if (c + 1 == k) add_outputs((tile_shape){1, MOST_VECS}, &terms, c, sign, out, out_stride);
}
