// A block of distances in float. Direct differences are accurate wherever the data lies, so only
// entries that may have underflowed or overflowed, and small angles, are redone in double.
#include "distances/block.h"

// Below this, squares that underflowed could add up to a visible part of the sum.
#define SMALLEST_SAFE_SUM 1e-28f
// Rounding two unit vectors to float moves a squared chord above this by under 2.5e-6 of itself.
#define SMALLEST_SAFE_CHORD 1e-2f

DEFINE_PASS(squared_pass, add_squared_difference)
DEFINE_PASS(manhattan_pass, add_absolute_difference)
DEFINE_PASS(chebyshev_pass, keep_largest_difference)

// Turns a row of sums into distances. Returns false if some sum may be inaccurate.
INLINE bool finish_row(metric_kind kind, float *sums, int64_t count) {
    vec lowest = splat(FLT_MAX), highest = splat(0);
    for (int64_t j = count; j % LANES; j++) sums[j] = 1;
    for (int64_t j = 0; j < count; j += LANES) {
        vec sum = vec_load(sums + j);
        lowest = vec_min(lowest, sum);
        highest = vec_max(highest, sum);
        if (kind == EUCLIDEAN) vec_store(sums + j, vec_sqrt(sum));
        if (kind == COSINE) vec_store(sums + j, vec_min(sum * 0.5f, splat(2)));
    }
    float safe = kind == COSINE ? SMALLEST_SAFE_CHORD : SMALLEST_SAFE_SUM;
    return !mask_bits(lanes_less(lowest, splat(safe)) | lanes_less(splat(FLT_MAX), highest));
}

static bool has_zero_row(const matrix *X, selection rows) {
    for (int64_t i = 0; i < rows.count; i++)
        if (X->row_scale[selected(rows, i)] == 0) return true;
    return false;
}

// Computes a block in double and rounds it to float. Row i goes to row positions[i] of the floats,
// or to row i if `positions` is NULL.
static status round_doubles(const pairs *source, selection rows, selection columns,
                            block_scratch *scratch, const int32_t *positions) {
    TRY(distance_block_for(FLOAT64)(source, rows, columns, scratch));
    int64_t from_stride = scratch->stride, stride = round_up(columns.count, LANES);
    for (int64_t i = 0; i < rows.count; i++) {
        float *out = scratch->floats + (positions ? positions[i] : i) * stride;
        const double *in = scratch->doubles + i * from_stride;
        for (int64_t j = 0; j < columns.count; j++) out[j] = (float)in[j];
    }
    scratch->values = scratch->floats;
    scratch->stride = stride;
    return OK;
}

status distance_block(const pairs *source, selection rows, selection columns,
                      block_scratch *scratch) {
    metric_kind kind = source->kind;
    if (!has_float_route(source) || (kind == COSINE && (has_zero_row(&source->rows, rows) ||
                                                        has_zero_row(&source->columns, columns))))
        return round_doubles(source, rows, columns, scratch, NULL);

    float *values = scratch->values = scratch->floats;
    int64_t stride = scratch->stride = round_up(columns.count, LANES);
    if (kind == MANHATTAN || kind == CHEBYSHEV)
        return sum_terms(source, kind == MANHATTAN ? manhattan_pass : chebyshev_pass, rows, columns,
                         scratch, values);

    TRY(sum_terms(source, squared_pass, rows, columns, scratch, values));
    // The diagonal is set to 1 for now, so that its zeros do not trigger a recomputation.
    fill_diagonal(source, rows, columns, values, stride, 1);
    int32_t doubtful[BLOCK_ROWS], positions[BLOCK_ROWS], n_doubtful = 0;
    for (int32_t i = 0; i < rows.count; i++) {
        if (finish_row(kind, values + i * stride, columns.count)) continue;
        doubtful[n_doubtful] = (int32_t)selected(rows, i);
        positions[n_doubtful++] = i;
    }
    fill_diagonal(source, rows, columns, values, stride, 0);
    if (n_doubtful == 0) return OK;
    return round_doubles(source, row_list(doubtful, n_doubtful), columns, scratch, positions);
}
