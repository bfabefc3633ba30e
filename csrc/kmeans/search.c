// Keeps the centers in the filter's form, and completes the filter's answers.
#include "kmeans/search.h"

// A task of this many coordinate pairs takes milliseconds. Smaller ones leave panels partly empty.
#define PAIRS_PER_TASK (1ll << 28)
#define VALUES_PER_STAGING_TASK (1 << 14)
// This many listed centers are measured at once, and share the loads of the row.
#define ABREAST 4
// With at most ABREAST centers, rows of this many features do not repay packing them for the tile.
#define NARROWEST_UNPACKED 64

static int64_t choose_rows_per_task(const matrix *X, int64_t n_clusters) {
    int64_t rows = min_int(PAIRS_PER_TASK / (n_clusters * mean_row_length(X)), X->n_rows / 64);
    return clamp_int(rows / SEARCH_ROWS * SEARCH_ROWS, SEARCH_ROWS, MOST_ROWS_PER_TASK);
}

status search_init(center_search *search, const context *ctx, arena *memory, arena *changing,
                   const kmeans_problem *problem, const double *centers) {
    const matrix *X = &problem->X;
    int64_t k = problem->n_clusters, d = X->n_cols;
    int exponent;
    frexp(problem->magnitude, &exponent);
    *search = (center_search){
        .ctx = ctx,
        .X = X,
        .centers = dense_matrix(centers, FLOAT64, k, d),
        .rows_per_task = choose_rows_per_task(X, k),
        .coordinates.scale = ldexp(1, -exponent),
        .sparse.memory = changing,
    };
    search->n_tasks = ceil_div(X->n_rows, search->rows_per_task);
    search->n_workers = workers_for(ctx, search->n_tasks);
    if (is_sparse(X)) return sparse_search_init(search, memory);

    int64_t n_positions = round_up(k, TILE_ROWS);
    search->stride = round_up(d, LANES);
    search->panel_size = round_up(d * PANEL, CACHE_LINE);
    ALLOCATE_ZEROS(memory, search->origin, search->stride + LANES);
    ALLOCATE(memory, search->spreads, k);
    ALLOCATE(memory, search->roundings, k);
    ALLOCATE_ZEROS(memory, search->staged, n_positions * search->stride);
    ALLOCATE(memory, search->squared_norms, n_positions);
    ALLOCATE(memory, search->panels, search->n_workers * search->panel_size);
    for (int64_t padding = k; padding < n_positions; padding++) {
        // The padding loses to every real center, whether the filter uses norms or differences.
        search->squared_norms[padding] = INFINITY;
        if (d <= WIDEST_DIRECT) search->staged[padding * search->stride] = INFINITY;
    }
    search->coordinates.origin = search->origin;
    search->exact =
        (pairs){.kind = SQEUCLIDEAN, .rows = *X, .columns = search->centers, .deciding = true};
    return allocate_block_scratch(ctx, memory, &search->exact, search->n_workers,
                                  &search->exact_scratch);
}

// The filter's error grows with a row's distance from the origin, so the origin is the mean of the
// centers, excluding outliers. A sample of the centers is enough.
static void choose_origin(center_search *search) {
    const int64_t most_sampled = 32;
    int64_t k = search->centers.n_rows, d = search->centers.n_cols,
            step = ceil_div(k, most_sampled);
    const double *centers = search->centers.values;
    double *origin = search->origin, *spreads = search->spreads, limit = 0,
           n_sampled = (double)ceil_div(k, step);
    memset(origin, 0, d * sizeof *origin);
    for (int64_t c = 0; c < k; c += step)
        for (int64_t j = 0; j < d; j++) origin[j] += centers[c * d + j];
    for (int64_t j = 0; j < d; j++) origin[j] /= n_sampled;
    matrix mean = dense_matrix(origin, FLOAT64, 1, d);
    for (int64_t c = 0; c < k; c += step) {
        spreads[c] = exact_squared_distance(&search->centers, c, &mean, 0);
        limit += 2 * spreads[c] / n_sampled;
    }
    double n_kept = 0;
    memset(origin, 0, d * sizeof *origin);
    for (int64_t c = 0; c < k; c += step) {
        if (spreads[c] > limit) continue;
        n_kept++;
        for (int64_t j = 0; j < d; j++) origin[j] += centers[c * d + j];
    }
    for (int64_t j = 0; j < d; j++) origin[j] /= fmax(n_kept, 1);
}

static int64_t centers_per_staging_task(const center_search *search) {
    return ceil_div(VALUES_PER_STAGING_TASK, search->stride);
}

static status stage_centers(void *argument, int64_t task, int worker) {
    (void)worker;
    center_search *search = argument;
    selection centers = block_of(search->centers.n_rows, centers_per_staging_task(search), task);
    float *staged = search->staged + centers.first * search->stride;
    stage_rows(&search->centers, centers, all_features(search->X), &search->coordinates, staged,
               search->stride);
    for (int64_t i = 0; i < centers.count; i++, staged += search->stride) {
        wide sums = {0};
        for (int64_t j = 0; j < search->X->n_cols; j += WIDE_LANES) {
            wide x = wide_load_as(FLOAT32, staged, j);
            sums += x * x;
        }
        double sum = 0;
        for (int lane = 0; lane < WIDE_LANES; lane++) sum += sums[lane];
        search->squared_norms[centers.first + i] = (float)sum;
        search->roundings[centers.first + i] = 3 * 0x1p-24f * sqrtf((float)sum) + UNDERFLOW_SLACK;
    }
    return OK;
}

status search_update(center_search *search) {
    if (is_sparse(search->X)) return sparse_search_update(search);
    choose_origin(search);
    int64_t n_tasks = ceil_div(search->centers.n_rows, centers_per_staging_task(search));
    return parallel_for(search->ctx, n_tasks, stage_centers, search);
}

// Searches dense rows in double precision. It writes row i's result at positions[i] of `found`.
static status settle_rows(const center_search *search, int worker, selection rows,
                          const int32_t *positions, search_result *found) {
    nearest_two exact[SEARCH_ROWS];
    TRY(nearest_in_blocks(&search->exact, rows, row_range(0, search->centers.n_rows),
                          &search->exact_scratch[worker], exact));
    for (int64_t i = 0; i < rows.count; i++) {
        found->label[positions[i]] = exact[i].column;
        found->upper[positions[i]] = bound_above(search, sqrt(exact[i].distance));
        found->lower[positions[i]] = bound_below(search, sqrt(exact[i].runner_up));
    }
    return OK;
}

// Measures each row against all of a few centers, without transposing it into a panel.
static void search_few_centers(const center_search *search, int worker, selection rows,
                               search_result *found) {
    static const int32_t all[ABREAST] = {0, 1, 2, 3};
    float *staged = search->panels + worker * search->panel_size, distances[ABREAST];
    int64_t k = search->centers.n_rows, row_size = search->X->n_cols * item_size(search->X->type);
    memset(staged, 0, search->stride * sizeof *staged);
    for (int64_t i = 0; i < rows.count; i++) {
        if (i + 2 < rows.count)
            prefetch_bytes(dense_row(search->X, selected(rows, i + 2)), row_size);
        stage_rows(search->X, slice(rows, i, 1), all_features(search->X), &search->coordinates,
                   staged, 0);
        int32_t label =
            (int32_t)nearest_listed(search, selected(rows, i), staged, all, k, 0, distances);
        float lower = FLT_MAX;
        for (int32_t c = 0; c < k; c++)
            if (c != label)
                lower = fminf(lower, distances[c] - listed_error(search, c, distances[c]));
        found->label[i] = label;
        found->upper[i] = distances[label] + listed_error(search, label, distances[label]);
        found->lower[i] = fmaxf(lower, 0);
    }
}

status search_rows(const center_search *search, int worker, selection rows, search_result *found,
                   float *floors) {
    if (is_sparse(search->X)) {
        sparse_search_rows(search, worker, rows, found);
        return checkpoint(search->ctx);
    }
    if (!floors && search->centers.n_rows <= ABREAST && search->X->n_cols >= NARROWEST_UNPACKED) {
        search_few_centers(search, worker, rows, found);
        return OK;
    }
    filter_rows(search, worker, rows, found, floors);
    int32_t positions[SEARCH_ROWS + 16], doubtful[SEARCH_ROWS], *end = positions;
    for (int64_t i = 0; i < rows.count; i += LANES) {
        unsigned certain =
            mask_bits(lanes_less(vec_load(found->upper + i), vec_load(found->lower + i)));
        end = append_lanes(end, ~certain & first_lanes(rows.count - i), i);
    }
    if (end == positions) return OK;
    for (int64_t i = 0; i < end - positions; i++)
        doubtful[i] = (int32_t)selected(rows, positions[i]);
    return settle_rows(search, worker, row_list(doubtful, end - positions), positions, found);
}

INLINE void measure(int count, const center_search *search, const float *row,
                    const int32_t *centers, float *distances) {
    const float *staged[ABREAST];
    vec sums[ABREAST] = {0};
    FOR_UNROLLED(i, count) staged[i] = search->staged + centers[i] * search->stride;
    for (int64_t j = 0; j < search->stride; j += LANES) {
        vec x = vec_load(row + j);
        FOR_UNROLLED(i, count) {
            sums[i] = add_squared_difference(sums[i], x, vec_load(staged[i] + j), (term_site){0});
        }
    }
    FOR_UNROLLED(i, count) distances[i] = sqrtf(sum_of_lanes(sums[i]));
}

int64_t nearest_listed(const center_search *search, int64_t row, const float *staged,
                       const int32_t *centers, int64_t count, int64_t n_known, float *distances) {
    int64_t i = n_known, best = 0;
    for (; i + ABREAST <= count; i += ABREAST)
        measure(ABREAST, search, staged, centers + i, distances + i);
    for (; i + 2 <= count; i += 2) measure(2, search, staged, centers + i, distances + i);
    if (i < count) measure(1, search, staged, centers + i, distances + i);
    for (i = 1; i < count; i++)
        if (distances[i] < distances[best]) best = i;

    float reach = distances[best] + listed_error(search, centers[best], distances[best]);
    double shortest = -1;
    int64_t winner = best;
    for (i = 0; i < count; i++) {
        if (i == best || distances[i] - listed_error(search, centers[i], distances[i]) > reach)
            continue;
        if (shortest < 0)
            shortest = exact_squared_distance(search->X, row, &search->centers, centers[best]);
        double exact = exact_squared_distance(search->X, row, &search->centers, centers[i]);
        if (exact < shortest || (exact == shortest && centers[i] < centers[winner])) {
            shortest = exact;
            winner = i;
        }
    }
    return winner;
}
