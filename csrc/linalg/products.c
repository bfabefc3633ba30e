// Sums of rows put the values across the lanes and broadcast the factors. Dot products put the
// features across the lanes, and add the lanes up at the end.
#include "linalg/products.h"

// This many features are taken at a time, so that they stay in the L1 cache for all outputs.
#define CACHED_FEATURES 256
// One output needs this many vectors of sums to hide the latency of their additions.
#define MOST_VECS 8
// Each output of a dot product takes LANES registers, and floats have twice the lanes.
#define DOT_OUTPUTS (KERNEL_BITS == 64 ? TILE_VECS : 1)

INLINE void add_tile(bool in_order, tile_shape shape, products *terms, int64_t output,
                     int64_t column, real sign, real *out, int64_t out_stride) {
    const real *row = terms->rows + column, *factors = terms->factors + output * terms->output_step;
    vec sums[TILE_ROWS][MOST_VECS];
    out += output * out_stride + column;
    FOR_TILE(shape, r, v)
        sums[r][v] = in_order ? vec_load(out + r * out_stride + v * LANES) : splat(0);
    for (int64_t i = 0; i < terms->count; i++, row += terms->stride, factors += terms->row_step) {
        FOR_UNROLLED(v, shape.vecs) look_ahead(&terms->ahead);
        FOR_TILE(shape, r, v) {
            vec factor = splat(factors[r * terms->output_step]);
            vec values = vec_load(row + v * LANES);
            sums[r][v] =
                in_order ? sums[r][v] + values * factor : vec_fma(sums[r][v], values, factor);
        }
    }
    FOR_TILE(shape, r, v) {
        real *to = out + r * out_stride + v * LANES;
        vec_store(to, in_order ? sums[r][v] : vec_fma(vec_load(to), sums[r][v], splat(sign)));
    }
}

INLINE void add_outputs(bool in_order, tile_shape widest, products *terms, int64_t output,
                        real sign, real *out, int64_t out_stride) {
    int64_t j = 0, width = terms->width;
    for (; j + widest.vecs * LANES <= width; j += widest.vecs * LANES)
        add_tile(in_order, widest, terms, output, j, sign, out, out_stride);
    for (; widest.vecs > 2 && j + 2 * LANES <= width; j += 2 * LANES)
        add_tile(in_order, (tile_shape){widest.rows, 2}, terms, output, j, sign, out, out_stride);
    if (j < width)
        add_tile(in_order, (tile_shape){widest.rows, 1}, terms, output, j, sign, out, out_stride);
}

INLINE void add_all(bool in_order, const products *given, real sign, real *out,
                    int64_t out_stride) {
    products terms = *given;
    if (terms.count == 0) return;
    int64_t c = 0, k = terms.n_outputs;
    int64_t n_sweeps = k / TILE_ROWS + ceil_div(k % TILE_ROWS, 3);
    terms.ahead = paced(terms.ahead, n_sweeps * terms.count * terms.width / LANES, terms.rows);
    for (; c + TILE_ROWS <= k; c += TILE_ROWS)
        add_outputs(in_order, WHOLE_TILE, &terms, c, sign, out, out_stride);
    for (; c + 3 <= k; c += 3)
        add_outputs(in_order, (tile_shape){3, 4}, &terms, c, sign, out, out_stride);
    if (c + 2 == k) add_outputs(in_order, (tile_shape){2, 4}, &terms, c, sign, out, out_stride);
    if (c + 1 == k)
        add_outputs(in_order, (tile_shape){1, MOST_VECS}, &terms, c, sign, out, out_stride);
}

void add_products(const products *terms, real sign, real *out, int64_t out_stride) {
    add_all(false, terms, sign, out, out_stride);
}

void add_products_in_order(const products *terms, real *out, int64_t out_stride) {
    add_all(true, terms, 1, out, out_stride);
}

// Adds the dot products of LANES rows with `n_outputs` outputs, a constant.
INLINE void add_dot_tile(int n_outputs, const real *staged, const real *weights, int64_t stride,
                         int64_t width, real *z, int64_t z_stride, lookahead *ahead) {
    vec sums[3][LANES] = {0};
    for (int64_t j = 0; j < width; j += LANES)
        FOR_UNROLLED(r, LANES) {
            vec x = vec_load(staged + r * stride + j);
            look_ahead(ahead);
            FOR_UNROLLED(c, n_outputs)
                sums[c][r] = vec_fma(sums[c][r], x, vec_load(weights + c * stride + j));
        }
    FOR_UNROLLED(c, n_outputs)
        vec_store(z + c * z_stride, vec_load(z + c * z_stride) + fold_each(sums[c], vec_add));
}

void add_dot_products(const dot_products *terms, real *out, int64_t out_stride) {
    int64_t k = terms->n_outputs, stride = terms->stride;
    int64_t n_looks = ceil_div(k, DOT_OUTPUTS) * terms->count * terms->width / LANES;
    lookahead ahead = paced(terms->ahead, n_looks, terms->rows);
    for (int64_t j = 0; j < terms->width; j += CACHED_FEATURES)
        for (int64_t i = 0; i < terms->count; i += LANES) {
            const real *x = terms->rows + i * stride + j, *w = terms->weights + j;
            int64_t width = min_int(CACHED_FEATURES, terms->width - j);
            for (int64_t c = 0, step; c < k; c += step) {
                real *z = out + c * out_stride + i;
                step = min_int(DOT_OUTPUTS, k - c);
                if (step == DOT_OUTPUTS)
                    add_dot_tile(DOT_OUTPUTS, x, w + c * stride, stride, width, z, out_stride,
                                 &ahead);
                else if (step == 2)
                    add_dot_tile(2, x, w + c * stride, stride, width, z, out_stride, &ahead);
                else add_dot_tile(1, x, w + c * stride, stride, width, z, out_stride, &ahead);
            }
        }
}

void store_products(const products *terms, real *out, int64_t out_stride) {
    for (int64_t c = 0; c < terms->n_outputs; c++)
        memset(out + c * out_stride, 0, terms->width * sizeof *out);
    for (int64_t first = 0; first < terms->count; first += PRODUCT_RUN) {
        products run = *terms;
        run.rows += first * terms->stride;
        run.factors += first * terms->row_step;
        run.count = min_int(PRODUCT_RUN, terms->count - first);
        add_products(&run, 1, out, out_stride);
    }
}

#define OUTPUTS_PER_TASK 48

typedef struct {
    const products *terms;
    real *out;
    int64_t out_stride;
} products_job;

static status store_some_products(void *argument, int64_t task, int worker) {
    (void)worker;
    const products_job *job = argument;
    selection outputs = block_of(job->terms->n_outputs, OUTPUTS_PER_TASK, task);
    products part = *job->terms;
    part.factors += outputs.first * part.output_step;
    part.n_outputs = outputs.count;
    store_products(&part, job->out + outputs.first * job->out_stride, job->out_stride);
    return OK;
}

status store_products_on_pool(const context *ctx, const products *terms, real *out,
                              int64_t out_stride) {
    return parallel_for(ctx, ceil_div(terms->n_outputs, OUTPUTS_PER_TASK), store_some_products,
                        &(products_job){terms, out, out_stride});
}
