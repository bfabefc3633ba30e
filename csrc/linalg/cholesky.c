// The factor is computed TILE_ROWS rows at a time. One product subtracts the contribution of all
// earlier rows, and then each of the new rows is finished in turn.
#include "linalg/cholesky.h"

// From this many rows on, a factorization takes long enough that it must check the stop flag.
#define SLOW_SIZE 256

status cholesky(const context *ctx, double *U, int64_t size, int64_t stride, bool *is_singular) {
    double *inverses = U + size * stride;
    *is_singular = false;
    for (int64_t first = 0; first < size; first += TILE_ROWS) {
        int64_t end = min_int(size, first + TILE_ROWS);
        add_gram_rows(U, first, stride, -1, first, end - first, U);
        for (int64_t r = first; r < end; r++) {
            double *row = U + r * stride, least = inverses[r];
            add_gram_rows(U + first * stride, r - first, stride, -1, r, 1, U);
            *is_singular |= !(row[r] > least);
            double inverse = inverses[r] = 1 / sqrt(row[r] > least ? row[r] : least);
            for (int64_t j = r / LANES * LANES; j < stride; j++)
                row[j] = j > r && j < size ? row[j] * inverse : 0;
        }
        if (first >= SLOW_SIZE) TRY(checkpoint(ctx));
    }
    return OK;
}

void solve_cholesky(const double *U, int64_t size, int64_t stride, double *x, double *y) {
    const double *inverses = U + size * stride;
    memset(y + stride - LANES, 0, VEC_BYTES);
    memcpy(y, x, size * sizeof *y);
    for (int64_t r = 0; r < size; r++) {
        vec solved = splat(y[r] * inverses[r]);
        for (int64_t j = r / LANES * LANES; j < stride; j += LANES)
            vec_store(y + j, vec_fnma(vec_load(y + j), vec_load(U + r * stride + j), solved));
    }
    for (int64_t r = size - 1; r >= 0; r--) {
        vec sum = {0}; // The sum runs backwards, so that the newest entries of y are needed last.
        for (int64_t j = stride - LANES; j + LANES > r; j -= LANES)
            sum = vec_fma(sum, vec_load(U + r * stride + j), vec_load(y + j));
        x[r] = y[r] = (y[r] * inverses[r] - sum_of_lanes(sum)) * inverses[r];
    }
}

// Row r of the inverse is (e_r - the sum over j > r of U[r][j] times row j) / U[r][r].
status invert_cholesky(const context *ctx, const double *U, int64_t size, int64_t stride,
                       double *inverse) {
    memset(inverse, 0, size * stride * sizeof *inverse);
    for (int64_t end = size; end > 0; end -= TILE_ROWS) {
        int64_t first = max_int(0, end - TILE_ROWS), left = first / LANES * LANES;
        products later = {inverse + end * stride + left, size - end, stride, stride - left,
                          U + first * stride + end,      1,          stride, end - first};
        add_products(&later, -1, inverse + first * stride + left, stride);
        for (int64_t r = end - 1; r >= first; r--) {
            double *row = inverse + r * stride;
            products in_tile = {row + stride + left,    end - r - 1, stride, stride - left,
                                U + r * stride + r + 1, 1,           stride, 1};
            add_products(&in_tile, -1, row + left, stride);
            row[r] = 1;
            for (int64_t j = r; j < size; j++) row[j] *= U[size * stride + r];
        }
        if (size >= SLOW_SIZE) TRY(checkpoint(ctx));
    }
    return OK;
}
