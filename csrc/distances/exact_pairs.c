// Exact distances of scattered pairs. A vector of pairs is transposed, so that each sum still runs
// in feature order and has the bits that a block of doubles gives.
#include "distances/block.h"

// A vector of rows, one for each pair.
typedef struct {
    const void *values[LANES];
    double shifts[LANES], scales[LANES];
} side;

typedef enum { DIFFERENCES, MAPPED_DIFFERENCES, PRODUCTS, SHIFTED_PRODUCTS } pair_terms;

INLINE side side_of(const matrix *X, const int32_t *rows, int64_t n_pairs) {
    side found;
    FOR_UNROLLED(lane, LANES) {
        int64_t row = rows[min_int(lane, n_pairs - 1)];
        found.values[lane] = dense_row(X, row);
        found.shifts[lane] = shift_of(X, row);
        found.scales[lane] = scale_of(X, row);
    }
    return found;
}

INLINE vec load_features(pair_terms how, dtype type, const side *rows, int lane, int64_t first,
                         int64_t count) {
    vec x = count == LANES ? wide_load_as(type, rows->values[lane], first)
                           : wide_load_first_as(type, rows->values[lane], first, count);
    if (how == MAPPED_DIFFERENCES) return (x - rows->shifts[lane]) * rows->scales[lane];
    return how == SHIFTED_PRODUCTS ? x - rows->shifts[lane] : x;
}

INLINE vec add_features(vec sums, pair_terms how, dtype a_type, const side *A, dtype b_type,
                        const side *B, int64_t first, int64_t count) {
    vec terms[LANES];
    FOR_UNROLLED(lane, LANES) {
        vec a = load_features(how, a_type, A, lane, first, count);
        vec b = load_features(how, b_type, B, lane, first, count);
        terms[lane] = how >= PRODUCTS ? a * b : (a - b) * (a - b);
    }
    vec_transpose(terms, LANES);
    FOR_UNROLLED(j, LANES)
        if (j < count) sums += terms[j];
    return sums;
}

INLINE vec sum_typed(pair_terms how, dtype a_type, const side *A, dtype b_type, const side *B,
                     int64_t d) {
    vec sums = {0};
    int64_t first = 0;
    for (; first + LANES <= d; first += LANES)
        sums = add_features(sums, how, a_type, A, b_type, B, first, LANES);
    return first < d ? add_features(sums, how, a_type, A, b_type, B, first, d - first) : sums;
}

INLINE vec sum_pairs(pair_terms how, const pairs *source, const int32_t *rows,
                     const int32_t *columns, int64_t n_pairs) {
    side A = side_of(&source->rows, rows, n_pairs), B = side_of(&source->columns, columns, n_pairs);
    dtype a_type = source->rows.type, b_type = source->columns.type;
    int64_t d = source->rows.n_cols;
    bool is_common = (how == DIFFERENCES || how == PRODUCTS) && a_type == b_type;
    if (is_common && a_type == FLOAT32) return sum_typed(how, FLOAT32, &A, FLOAT32, &B, d);
    if (is_common && a_type == FLOAT64) return sum_typed(how, FLOAT64, &A, FLOAT64, &B, d);
    if (is_common && a_type == FLOAT16) return sum_typed(how, FLOAT16, &A, FLOAT16, &B, d);
    return sum_typed(how, a_type, &A, b_type, &B, d);
}

static vec cosine_distances(const pairs *source, const int32_t *rows, const int32_t *columns,
                            int64_t n_pairs) {
    vec distances = source->rows.row_shift
                        ? sum_pairs(SHIFTED_PRODUCTS, source, rows, columns, n_pairs)
                        : sum_pairs(PRODUCTS, source, rows, columns, n_pairs);
    for (int64_t i = 0; i < n_pairs; i++) {
        double scale = source->columns.row_scale[columns[i]] * source->rows.row_scale[rows[i]];
        bool is_itself = source->same && rows[i] == columns[i]; // It may be blank.
        distances[i] = is_itself ? 0 : fmin(1 - distances[i] * scale, 2);
    }
    mask small = lanes_less(distances, splat(SMALL_ANGLE));
    if (!(mask_bits(small) & first_lanes(n_pairs))) return distances;
    return vec_where(small, 0.5 * sum_pairs(MAPPED_DIFFERENCES, source, rows, columns, n_pairs),
                     distances);
}

void exact_distances(const pairs *source, const int32_t *rows, const int32_t *columns,
                     int64_t count, double *out) {
    for (int64_t first = 0; first < count; first += LANES) {
        int64_t n_pairs = min_int(LANES, count - first);
        vec found = source->kind == COSINE
                        ? cosine_distances(source, rows + first, columns + first, n_pairs)
                        : sum_pairs(DIFFERENCES, source, rows + first, columns + first, n_pairs);
        vec_store_first(out + first, source->kind == EUCLIDEAN ? vec_sqrt(found) : found, n_pairs);
    }
    for (int64_t i = 0; source->kind == ARC && i < count; i++)
        out[i] = arc_of_squared_chord(out[i]);
}
