// The exact neighbors of a random sample of rows. They say which kind of round would find more for
// its cost, and when to stop.
#include "neighbors/approximate.h"

#include "runtime/random.h"

#define CHECKED_PER_TASK 16
#define STANDARD_ERRORS 3
// This many missed pairs are enough for a prediction, which limits the work when lists are long.
#define PREDICTING_PAIRS 3000

// Copies the sampled rows, so that the exact search plans for just so many queries.
static status copy_rows(arena *memory, const matrix *X, const int32_t *rows, matrix *out) {
    int64_t size = X->n_cols * item_size(X->type);
    char *values;
    double *shifts, *scales;
    ALLOCATE(memory, values, SAMPLED_ROWS * size);
    ALLOCATE(memory, shifts, SAMPLED_ROWS);
    ALLOCATE(memory, scales, SAMPLED_ROWS);
    for (int64_t i = 0; i < SAMPLED_ROWS; i++) {
        memcpy(values + i * size, dense_row(X, rows[i]), size);
        shifts[i] = shift_of(X, rows[i]);
        scales[i] = scale_of(X, rows[i]);
    }
    *out = dense_matrix(values, X->type, SAMPLED_ROWS, X->n_cols);
    out->row_shift = X->row_shift ? shifts : NULL;
    out->row_scale = X->row_scale ? scales : NULL;
    return OK;
}

status draw_checked_sample(const approximate_search *a, const neighbor_problem *problem,
                           arena *memory, uint64_t seed, checked_sample *s) {
    SCOPED_ARENA(passing);
    generator rng = seeded_generator(seed, 0);
    *s = (checked_sample){a, .length = min_int(a->length * 3 / 2 + 4, a->n_points - 1)};
    for (int64_t i = 0; i < SAMPLED_ROWS; i++)
        s->rows[i] = a->rows[random_below(&rng, a->n_points)];

    neighbor_problem sampled = {problem->source, problem->magnitude};
    sampled.source.same = false;
    TRY(copy_rows(&passing, &problem->source.rows, s->rows, &sampled.source.rows));
    knn_output found = {s->length + 1};
    ALLOCATE(&passing, found.columns, SAMPLED_ROWS * found.n_kept);
    ALLOCATE(&passing, found.distances, SAMPLED_ROWS * found.n_kept);
    context unreported = {.n_threads = a->ctx->n_threads, .root = a->ctx->root};
    TRY(knn(&unreported, &sampled, found.n_kept, false, &found));

    ALLOCATE(memory, s->nearest, SAMPLED_ROWS * s->length);
    ALLOCATE(memory, s->distances, SAMPLED_ROWS * s->length);
    for (int64_t i = 0; i < SAMPLED_ROWS; i++)
        for (int64_t at = i * s->length, from = i * found.n_kept; at < (i + 1) * s->length; at++) {
            from += found.columns[from] == s->rows[i];
            s->nearest[at] = (int32_t)found.columns[from];
            s->distances[at] = found.distances[from++];
        }
    return OK;
}

// A row as near as this counts as found.
INLINE double true_reach(const checked_sample *s, int64_t i) {
    return s->distances[i * s->length + s->a->k - 1];
}

status find_lost_to_rounding(const checked_sample *s, const point_format *format, double *share) {
    SCOPED_ARENA(memory);
    const approximate_search *a = s->a;
    int64_t count = s->length, stride = round_up(count, LANES), n_lost = 0;
    points table;
    float *packed, *estimates;
    TRY(allocate_points(&memory, format, count + 1, &table));
    ALLOCATE(&memory, packed, packed_size(format, count));
    ALLOCATE(&memory, estimates, TILE_ROWS * stride);
    for (int64_t i = 0; i < SAMPLED_ROWS; i++) {
        TRY(checkpoint(a->ctx));
        round_points(&a->source->rows, row_list(s->nearest + i * count, count), &table, 0);
        round_points(&a->source->rows, row_list(s->rows + i, 1), &table, count);
        pack_points(&table, row_range(0, count), packed);
        estimate_distances(&table, row_range(count, 1), packed, count, estimates, stride);
        // A true neighbor is lost if enough wrong ones seem as near to fill the list's spare room.
        for (int64_t rank = 0; rank < a->k; rank++) {
            int64_t n_wrong = 0;
            for (int64_t j = a->k; j < count; j++)
                n_wrong += (s->distances[i * count + j] > true_reach(s, i)) &
                           (estimates[j] <= estimates[rank]);
            n_lost += n_wrong > a->length - a->k;
        }
    }
    *share = (double)n_lost / (double)(SAMPLED_ROWS * a->k);
    return OK;
}

static status count_missed(void *argument, int64_t task, __attribute__((unused)) int worker) {
    checked_sample *s = argument;
    selection some = block_of(SAMPLED_ROWS, CHECKED_PER_TASK, task);
    for (int64_t i = some.first; i < some.first + some.count; i++) {
        int32_t others[LONGEST_LIST];
        double distances[LONGEST_LIST];
        measure_list(s->a, s->a->points[s->rows[i]], others, distances);
        s->n_missed[i] = 0;
        for (int64_t at = 0; at < s->a->k; at++) s->n_missed[i] += distances[at] > true_reach(s, i);
    }
    return OK;
}

status find_missed(checked_sample *s, double *share) {
    TRY(parallel_for(s->a->ctx, ceil_div(SAMPLED_ROWS, CHECKED_PER_TASK), count_missed, s));
    double sum = 0, squares = 0, k = (double)s->a->k;
    for (int64_t i = 0; i < SAMPLED_ROWS; i++) {
        double missed = s->n_missed[i];
        sum += missed;
        squares += missed * missed;
    }
    // Adding k allows for a kind of row that the sample does not contain.
    double deviation = sqrt(fmax(0, squares - sum * sum / SAMPLED_ROWS) + k);
    *share = (sum + STANDARD_ERRORS * deviation) / (SAMPLED_ROWS * k);
    return OK;
}

// Returns how many of these ranks come before the other's cell, in the point's order of cells.
static int64_t probes_before(const approximate_search *a, int32_t point, int32_t other,
                             selection ranks) {
    const int32_t *cells = cells_of(a, point) + ranks.first;
    int64_t count = 0;
    while (count < ranks.count && cells[count] != cells_of(a, other)[0]) count++;
    return count;
}

static bool join_finds(const approximate_search *a, int32_t point, int32_t other) {
    for (int64_t rank = 0; rank < a->k; rank++) {
        int32_t between = list_of(&a->lists, point).items[rank];
        if (is_ranked(list_of(&a->lists, between), other) ||
            is_ranked(list_of(&a->lists, other), between))
            return true;
    }
    return false;
}

void predict_gains(const checked_sample *s, selection ranks, double *by_join, double *by_probes) {
    const approximate_search *a = s->a;
    int64_t i = 0, n_pairs = 0;
    *by_join = 0;
    for (int64_t r = 0; r < ranks.count; r++) by_probes[r] = 0;
    for (; i < SAMPLED_ROWS && n_pairs < PREDICTING_PAIRS; i++) {
        int32_t point = a->points[s->rows[i]];
        for (int64_t at = 0; s->n_missed[i] && at < a->k; at++) {
            int32_t other = a->points[s->nearest[i * s->length + at]];
            if (other < 0 || is_ranked(list_of(&a->lists, point), other)) continue;
            int64_t r = min_int(probes_before(a, point, other, ranks),
                                probes_before(a, other, point, ranks));
            for (; r < ranks.count; r++) by_probes[r]++;
            *by_join += join_finds(a, point, other) || join_finds(a, other, point);
            n_pairs++;
        }
    }
    *by_join /= (double)(i * a->k);
    for (int64_t r = 0; r < ranks.count; r++) by_probes[r] /= (double)(i * a->k);
}
