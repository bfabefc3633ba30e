// Exact distances of scattered pairs. A vector of pairs is transposed, so that each sum still runs
// in feature order and has the bits that a block of doubles gives.
#include "distances/block.h"

// Each sum is one long chain of additions, so this many vectors of pairs are interleaved.
#define ABREAST (LANES < 8 ? 2 : 1)
#define GROUP (ABREAST * LANES)

// A side holds one row of each pair in a group, and the next group's rows for prefetching.
typedef struct {
    const char *values[GROUP], *next[GROUP];
    double shifts[GROUP], scales[GROUP];
} side;

typedef enum { DIFFERENCES, MAPPED_DIFFERENCES, PRODUCTS, SHIFTED_PRODUCTS } pair_terms;

INLINE side side_of(const matrix *X, const int32_t *rows, int64_t n_left) {
    side found;
    FOR_UNROLLED(i, GROUP) {
        int64_t row = rows[min_int(i, n_left - 1)];
        found.values[i] = dense_row(X, row);
        found.next[i] = dense_row(X, rows[min_int(GROUP + i, n_left - 1)]);
        found.shifts[i] = shift_of(X, row);
        found.scales[i] = scale_of(X, row);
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

INLINE void add_features(vec *sums, pair_terms how, dtype a_type, const side *A, dtype b_type,
                         const side *B, int64_t first, int64_t count) {
    FOR_UNROLLED(v, ABREAST) {
        vec terms[LANES];
        FOR_UNROLLED(lane, LANES) {
            vec a = load_features(how, a_type, A, v * LANES + lane, first, count);
            vec b = load_features(how, b_type, B, v * LANES + lane, first, count);
            terms[lane] = how >= PRODUCTS ? a * b : (a - b) * (a - b);
        }
        vec_transpose(terms, LANES);
        FOR_UNROLLED(j, LANES)
            if (j < count) sums[v] += terms[j];
    }
}

INLINE void sum_typed(pair_terms how, dtype a_type, const side *A, dtype b_type, const side *B,
                      int64_t d, double *out) {
    vec sums[ABREAST] = {0};
    int64_t first = 0, a_size = item_size(a_type), b_size = item_size(b_type);
    for (; first + LANES <= d; first += LANES) {
        // The hardware prefetcher cannot follow so many short streams.
        if (first * a_size % CACHE_LINE == 0)
            FOR_UNROLLED(i, GROUP) {
                __builtin_prefetch(A->next[i] + first * a_size);
                __builtin_prefetch(B->next[i] + first * b_size);
            }
        add_features(sums, how, a_type, A, b_type, B, first, LANES);
    }
    if (first < d) add_features(sums, how, a_type, A, b_type, B, first, d - first);
    memcpy(out, sums, sizeof sums);
}

// Computes the sums for the first group of the `n_left` remaining pairs.
INLINE void sum_pairs(pair_terms how, const pairs *source, const int32_t *rows,
                      const int32_t *columns, int64_t n_left, double *out) {
    side A = side_of(&source->rows, rows, n_left), B = side_of(&source->columns, columns, n_left);
    dtype a_type = source->rows.type, b_type = source->columns.type;
    int64_t d = source->rows.n_cols;
    bool is_common = how != SHIFTED_PRODUCTS && a_type == b_type;
    if (is_common && a_type == FLOAT32) sum_typed(how, FLOAT32, &A, FLOAT32, &B, d, out);
    else if (is_common && a_type == FLOAT64) sum_typed(how, FLOAT64, &A, FLOAT64, &B, d, out);
    else if (is_common && a_type == FLOAT16) sum_typed(how, FLOAT16, &A, FLOAT16, &B, d, out);
    else sum_typed(how, a_type, &A, b_type, &B, d, out);
}

static void mapped_differences(const pairs *source, const int32_t *rows, const int32_t *columns,
                               int64_t n_left, double *out) {
    sum_pairs(MAPPED_DIFFERENCES, source, rows, columns, n_left, out);
}

static void cosine_distances(const pairs *source, const int32_t *rows, const int32_t *columns,
                             int64_t n_left, double *out) {
    if (source->rows.row_shift) sum_pairs(SHIFTED_PRODUCTS, source, rows, columns, n_left, out);
    else sum_pairs(PRODUCTS, source, rows, columns, n_left, out);
    int64_t count = min_int(GROUP, n_left);
    bool any_small = false;
    for (int64_t i = 0; i < count; i++) {
        double scale = source->columns.row_scale[columns[i]] * source->rows.row_scale[rows[i]];
        double distance = 1 - out[i] * scale;
        // A zero row, too, is at distance 0 from itself.
        bool is_itself = source->same && rows[i] == columns[i];
        out[i] = is_itself ? 0 : distance < 2 ? distance : 2;
        any_small |= out[i] < SMALL_ANGLE;
    }
    if (!any_small) return;
    double squared_chords[GROUP];
    mapped_differences(source, rows, columns, n_left, squared_chords);
    for (int64_t i = 0; i < count; i++)
        if (out[i] < SMALL_ANGLE) out[i] = 0.5 * squared_chords[i];
}

void exact_distances(const pairs *source, const int32_t *rows, const int32_t *columns,
                     int64_t count, double *out) {
    for (int64_t first = 0; first < count; first += GROUP) {
        const int32_t *a = rows + first, *b = columns + first;
        int64_t n_left = count - first;
        double found[GROUP];
        if (source->kind == COSINE) cosine_distances(source, a, b, n_left, found);
        else if (source->rows.row_scale) mapped_differences(source, a, b, n_left, found);
        else sum_pairs(DIFFERENCES, source, a, b, n_left, found);
        for (int64_t i = 0; i < min_int(GROUP, n_left); i++)
            out[first + i] = source->kind == EUCLIDEAN ? sqrt(found[i]) : found[i];
    }
    for (int64_t i = 0; source->kind == ARC && i < count; i++)
        out[i] = arc_of_squared_chord(out[i]);
}
