// Finds the nearest centers of sparse rows. Each stored value is multiplied by one row of the
// transposed centers, in double. Centers whose score is within rounding error of the best are then
// compared by exact differences.
#include "kmeans/search.h"
#include "linalg/sparse.h"

#define CENTERS_PER_TASK 4
#define FEATURES_PER_TASK 1024

status sparse_search_init(center_search *search, arena *memory) {
    sparse_centers *sparse = &search->sparse;
    int64_t k = search->centers.n_rows;
    sparse->stride = round_up(k, LANES);
    ALLOCATE_ZEROS(memory, sparse->starts, k + 1);
    ALLOCATE(memory, sparse->squared_norms, sparse->stride);
    ALLOCATE_ZEROS(memory, sparse->by_feature, search->X->n_cols * sparse->stride);
    ALLOCATE(memory, sparse->scores, search->n_workers * (sparse->stride + CACHE_LINE));
    for (int64_t padding = k; padding < sparse->stride; padding++)
        sparse->squared_norms[padding] = INFINITY;
    return OK;
}

static status count_nonzeros(void *argument, int64_t task, int worker) {
    (void)worker;
    center_search *search = argument;
    selection centers = block_of(search->centers.n_rows, CENTERS_PER_TASK, task);
    for (int64_t c = centers.first; c < centers.first + centers.count; c++) {
        const double *center = dense_row(&search->centers, c);
        int64_t count = 0;
        for (int64_t j = 0; j < search->X->n_cols; j++) count += center[j] != 0;
        search->sparse.starts[c + 1] = count;
    }
    return OK;
}

static status compress_centers(void *argument, int64_t task, int worker) {
    (void)worker;
    center_search *search = argument;
    sparse_centers *sparse = &search->sparse;
    double *values = (double *)sparse->compressed.values;
    int32_t *columns = (int32_t *)sparse->compressed.columns;
    selection centers = block_of(search->centers.n_rows, CENTERS_PER_TASK, task);
    for (int64_t c = centers.first; c < centers.first + centers.count; c++) {
        const double *center = dense_row(&search->centers, c);
        for (int64_t j = 0, at = sparse->starts[c]; at < sparse->starts[c + 1]; j++) {
            values[at] = center[j];
            columns[at] = (int32_t)j;
            at += center[j] != 0;
        }
        double norm = 0;
        for (int64_t at = sparse->starts[c]; at < sparse->starts[c + 1]; at++)
            norm += values[at] * values[at];
        sparse->squared_norms[c] = norm;
    }
    return OK;
}

static status transpose_centers(void *argument, int64_t task, int worker) {
    (void)worker;
    center_search *search = argument;
    int64_t k = search->centers.n_rows, d = search->X->n_cols, stride = search->sparse.stride;
    selection features = block_of(d, FEATURES_PER_TASK, task);
    const double *in = (const double *)search->centers.values + features.first;
    double *out = search->sparse.by_feature + features.first * stride;
    int64_t whole = features.count / LANES * LANES; // The centers may not be read past their end.
    transpose(in, d, k, whole, out, stride);
    for (int64_t j = whole; j < features.count; j++)
        for (int64_t c = 0; c < k; c++) out[j * stride + c] = in[c * d + j];
    return OK;
}

status sparse_search_update(center_search *search) {
    sparse_centers *sparse = &search->sparse;
    int64_t k = search->centers.n_rows, d = search->X->n_cols;
    TRY(parallel_for(search->ctx, ceil_div(k, CENTERS_PER_TASK), count_nonzeros, search));
    for (int64_t c = 0; c < k; c++) sparse->starts[c + 1] += sparse->starts[c];
    arena_release(sparse->memory);
    double *values;
    int32_t *columns;
    ALLOCATE(sparse->memory, values, sparse->starts[k]);
    ALLOCATE(sparse->memory, columns, sparse->starts[k]);
    sparse->compressed = (matrix){values, FLOAT64, k, d, sparse->starts, columns, NULL, NULL};
    TRY(parallel_for(search->ctx, ceil_div(k, CENTERS_PER_TASK), compress_centers, search));
    return parallel_for(search->ctx, ceil_div(d, FEATURES_PER_TASK), transpose_centers, search);
}

// scores[c] = |c|^2 - 2 x.c for n_vecs vectors of centers; returns their lanewise minimum.
INLINE vec score_centers(int n_vecs, const center_search *search, int64_t row, int64_t first,
                         double *scores) {
    const matrix *X = search->X;
    const sparse_centers *sparse = &search->sparse;
    vec products[SPARSE_VECS], lowest = splat(INFINITY);
    sparse_product(n_vecs, false, X, row, sparse->by_feature + first, sparse->stride, products);
    FOR_UNROLLED(v, n_vecs) {
        int64_t c = first + v * LANES;
        vec score = vec_load(sparse->squared_norms + c) - 2 * scale_of(X, row) * products[v];
        vec_store(scores + c, score);
        lowest = vec_min(lowest, score);
    }
    return lowest;
}

static void search_row(const center_search *search, int64_t row, double *scores,
                       search_result *found, int64_t position) {
    const matrix *X = search->X;
    const sparse_centers *sparse = &search->sparse;
    vec lowest = splat(INFINITY);
    int64_t first = 0;
    for (; first + SPARSE_VECS * LANES <= sparse->stride; first += SPARSE_VECS * LANES)
        lowest = vec_min(lowest, score_centers(SPARSE_VECS, search, row, first, scores));
    for (; first < sparse->stride; first += LANES)
        lowest = vec_min(lowest, score_centers(1, search, row, first, scores));

    double norm = 0;
    for (int64_t at = X->starts[row]; at < X->starts[row + 1]; at++) {
        double value = stored_value(X, at) * scale_of(X, row);
        norm += value * value;
    }
    // This is filter.c's bound for the expansion, with a chain of additions as long as a center.
    double g = (double)(X->n_cols + 8) * DBL_EPSILON, best = min_of_lanes(lowest);
    double error = g * (6 * norm + 4 * fabs(norm + best));
    double nearest = INFINITY;
    int64_t label = -1, n_contenders = 0;
    vec limit = splat(best + 2 * error), others = splat(INFINITY);
    for (int64_t c = 0; c < sparse->stride; c += LANES) {
        mask contending = lanes_at_most(vec_load(scores + c), limit);
        others = vec_min(others, vec_where(contending, others, vec_load(scores + c)));
        FOR_EACH_BIT(lane, mask_bits(contending)) {
            if (n_contenders++ == 0) {
                label = c + lane;
                continue;
            }
            if (n_contenders == 2)
                nearest = sparse_difference(X, row, &sparse->compressed, label, true);
            double distance = sparse_difference(X, row, &sparse->compressed, c + lane, true);
            if (distance < nearest) {
                nearest = distance;
                label = c + lane;
            }
        }
    }
    double second = n_contenders > 1 ? best : min_of_lanes(others);
    found->label[position] = (int32_t)label;
    found->upper[position] = bound_above(search, sqrt(fmax(0, norm + best + 3 * error)));
    found->lower[position] =
        bound_below(search, sqrt(fmax(0, (norm + second - error) * (1 - 4 * g))));
}

void sparse_search_rows(const center_search *search, int worker, selection rows,
                        search_result *found) {
    double *scores = search->sparse.scores + worker * (search->sparse.stride + CACHE_LINE);
    for (int64_t i = 0; i < rows.count; i++)
        search_row(search, selected(rows, i), scores, found, i);
}
