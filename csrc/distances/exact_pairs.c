// Exact distances of scattered pairs. A vector of pairs is transposed, so that each sum still runs
// in feature order and has the bits that a block of doubles gives.
#include "distances/block.h"

INLINE vec load_features(const matrix *X, bool plain, bool scaled, int64_t row, int64_t first,
                         int64_t count) {
    vec x = wide_load_first_as(X->type, X->values, row * X->n_cols + first, count);
    return plain ? x : (x - shift_of(X, row)) * (scaled ? scale_of(X, row) : 1);
}

INLINE vec sum_pairs(bool plain, bool products, const pairs *source, const int32_t *rows,
                     const int32_t *columns, int64_t n_pairs) {
    const matrix A = source->rows, B = source->columns;
    vec sums = {0};
    for (int64_t first = 0; first < A.n_cols; first += LANES) {
        int64_t count = min_int(LANES, A.n_cols - first);
        vec terms[LANES];
        FOR_UNROLLED(lane, LANES) {
            int64_t i = min_int(lane, n_pairs - 1);
            vec a = load_features(&A, plain, !products, rows[i], first, count);
            vec b = load_features(&B, plain, !products, columns[i], first, count);
            terms[lane] = products ? a * b : (a - b) * (a - b);
        }
        vec_transpose(terms, LANES);
        FOR_UNROLLED(j, LANES)
            if (j < count) sums += terms[j];
    }
    return sums;
}

static vec cosine_distances(const pairs *source, const int32_t *rows, const int32_t *columns,
                            int64_t n_pairs) {
    vec distances = sum_pairs(false, true, source, rows, columns, n_pairs);
    for (int64_t i = 0; i < n_pairs; i++) {
        double scale = source->columns.row_scale[columns[i]] * source->rows.row_scale[rows[i]];
        bool is_itself = source->same && rows[i] == columns[i]; // It may be blank.
        distances[i] = is_itself ? 0 : fmin(1 - distances[i] * scale, 2);
    }
    mask small = lanes_less(distances, splat(SMALL_ANGLE));
    if (!(mask_bits(small) & first_lanes(n_pairs))) return distances;
    return vec_where(small, 0.5 * sum_pairs(false, false, source, rows, columns, n_pairs),
                     distances);
}

void exact_distances(const pairs *source, const int32_t *rows, const int32_t *columns,
                     int64_t count, double *out) {
    for (int64_t first = 0; first < count; first += LANES) {
        int64_t n_pairs = min_int(LANES, count - first);
        vec found = source->kind == COSINE
                        ? cosine_distances(source, rows + first, columns + first, n_pairs)
                        : sum_pairs(true, false, source, rows + first, columns + first, n_pairs);
        vec_store_first(out + first, source->kind == EUCLIDEAN ? vec_sqrt(found) : found, n_pairs);
    }
    for (int64_t i = 0; source->kind == ARC && i < count; i++)
        out[i] = arc_of_squared_chord(out[i]);
}
