// The Gaussian kernel as exp(2 a.b - |a|^2 - |b|^2), which halves the work of direct differences.
// Coordinates are measured from the block's first row, and scaled so that the exponential has base
// 2. A block that extends too far from that row is declined, so the exponent's error is bounded
// wherever the data lies.
#include "kernels/kernels.h"
#include "simd/exp_log.h"
#include "simd/pack.h"

#define ROWS_ABREAST (MOST_POWERS / TILE_VECS)
_Static_assert(TILE_ROWS % ROWS_ABREAST == 0, "the exponentials take whole rows of a tile");

typedef struct {
    const double *panel, *rows[BLOCK_ROWS + TILE_ROWS];
    double row_norms[BLOCK_ROWS + TILE_ROWS], weights[BLOCK_ROWS + TILE_ROWS];
    vec column_norms[TILE_VECS];
    int64_t n_rows, n_features, stride;
} gaussian_pass;

// Both operands are scaled by sqrt(2 gamma log2(e)), and the norms are halved.
INLINE void run_panel(const gaussian_pass *pass, bool summed, int n_vecs, int first, double *out) {
    const tile_shape shape = {TILE_ROWS, n_vecs};
    vec totals[TILE_VECS] = {0};
    out += first * LANES;
    for (int64_t i = 0; i < pass->n_rows; i += TILE_ROWS) {
        tile sums;
        vec exponents[TILE_ROWS * TILE_VECS];
        FOR_TILE(shape, r, v) sums[r][v] = -pass->row_norms[i + r] - pass->column_norms[first + v];
        tile_accumulate(sums, add_product, NULL, shape, pass->panel + first * LANES, pass->rows + i,
                        pass->n_features);
        FOR_TILE(shape, r, v) exponents[r * n_vecs + v] = sums[r][v];
        // This loop is not unrolled, so that the registers are free for the exponential.
        int64_t count = min_int(TILE_ROWS, pass->n_rows - i);
#pragma GCC unroll 1
        for (int64_t top = 0; top < count; top += ROWS_ABREAST) {
            vec values[ROWS_ABREAST * TILE_VECS];
            quick_powers_of_two(exponents + top * n_vecs, ROWS_ABREAST * n_vecs, values);
            FOR_TILE(((tile_shape){ROWS_ABREAST, n_vecs}), r, v) {
                vec value = values[r * n_vecs + v];
                int64_t row = i + top + r;
                if (summed) totals[v] = vec_fma(totals[v], value, splat(pass->weights[row]));
                else if (top + r < count) vec_store(out + row * pass->stride + v * LANES, value);
            }
        }
    }
    if (summed)
        FOR_UNROLLED(v, n_vecs) vec_store(out + v * LANES, totals[v]);
}

INLINE void run_points(const gaussian_pass *pass, bool summed, int64_t count, double *out) {
    if (count > PANEL - LANES) run_panel(pass, summed, TILE_VECS, 0, out);
    else
        for (int v = 0; v * LANES < count; v++) run_panel(pass, summed, 1, v, out);
}

bool gaussian_block(const mercer_kernel *kernel, selection rows, const double *weights,
                    selection columns, kernel_scratch *scratch, double *out) {
    const kernel_factor *factor = kernel->factors;
    const matrix *A = &factor->source.rows, *B = &factor->source.columns;
    if (kernel->n_factors > 1 || factor->weight != 1 || factor->source.kind != SQEUCLIDEAN ||
        is_costly(kernel))
        return false;
    int64_t d = A->n_cols, stride = round_up(d, LANES);
    _Alignas(CACHE_LINE) double origin[PACK_FEATURES + LANES], sums[BLOCK_COLUMNS];
    memset(origin, 0, (stride + LANES) * sizeof *origin);
    for (int64_t j = 0; j < d; j++) origin[j] = dense_value(A, selected(rows, 0), j);
    frame coordinates = {origin, sqrt(2 * M_LOG2E * factor->gamma)};
    double *staged = scratch->blocks[0]->staged, *panel = scratch->blocks[0]->panel;
    double limit = M_LOG2E * MOST_NORM_TIMES_WIDTH / (double)(d + 2);

    gaussian_pass pass;
    pass.panel = panel;
    pass.n_rows = rows.count;
    pass.n_features = d;
    pass.stride = scratch->stride;
    stage_rows(A, rows, all_features(A), &coordinates, staged, stride);
    for (int64_t i = 0; i < rows.count; i++) {
        const double *row = pass.rows[i] = staged + i * stride;
        vec squares = {0};
        for (int64_t j = 0; j < d; j += LANES)
            squares = vec_fma(squares, vec_load(row + j), vec_load(row + j));
        if (!((pass.row_norms[i] = sum_of_lanes(squares) / 2) <= limit)) return false;
        if (weights) pass.weights[i] = weights[i];
    }
    for (int64_t i = rows.count; i < rows.count + TILE_ROWS; i++) {
        pass.rows[i] = staged;
        pass.row_norms[i] = pass.row_norms[0];
        pass.weights[i] = 0;
    }

    for (int64_t first = 0; first < columns.count; first += PANEL) {
        selection points = slice(columns, first, PANEL);
        pack_panel(B, points, all_features(B), &coordinates, panel);
        vec squares[TILE_VECS] = {0};
        for (int64_t j = 0; j < d; j++)
            FOR_TILE_VECS(v) {
                vec x = vec_load(panel + j * PANEL + v * LANES);
                squares[v] = vec_fma(squares[v], x, x);
            }
        for (int v = 0; v * LANES < points.count; v++) {
            pass.column_norms[v] = squares[v] / 2;
            unsigned wanted = first_lanes(points.count - v * LANES);
            if (wanted & ~mask_bits(lanes_at_most(pass.column_norms[v], splat(limit))))
                return false;
        }
        if (weights) run_points(&pass, true, points.count, sums + first);
        else run_points(&pass, false, points.count, out + first);
    }
    for (int64_t j = 0; weights && j < columns.count; j++) out[j] += sums[j];
    return true;
}
