// Sorts rows by their cluster and by the side of its center that they lie on, and rounds them.
#include "kmeans/bundles.h"

#include "containers/sort.h"

// A cluster is cut in two along each of its first features, up to this many.
#define MOST_CUTS 4
#define LARGEST_STEPS 32000
// This is in the search's units. Its square is far above any error that underflow adds to a score.
#define FINEST_STEP 0x1p-52f

typedef struct {
    const lloyd_state *km;
    bundled_rows *bundled;
    // A bundle may straddle two clusters, so clusters are ranked to put near ones next to each
    // other.
    int32_t *ranks;
} bundling;

static int32_t farthest_from(const matrix *centers, const int32_t *among, int64_t count,
                             int32_t from) {
    int32_t farthest = from;
    double longest = 0;
    for (int64_t i = 0; i < count; i++) {
        double distance = exact_squared_distance(centers, among[i], centers, from);
        if (distance > longest) {
            longest = distance;
            farthest = among[i];
        }
    }
    return farthest;
}

// Bisects the centers again and again along the line between two distant ones. Until a part is a
// single group, it is cut between whole groups.
static status order_centers(const center_search *search, int32_t *among, double *keys,
                            int64_t count, int64_t group_size) {
    if (count <= 1) return OK;
    const matrix *centers = &search->centers;
    if (count >= SEARCH_ROWS) TRY(checkpoint(search->ctx));
    int32_t a = farthest_from(centers, among, count, among[0]);
    int32_t b = farthest_from(centers, among, count, a);
    for (int64_t i = 0; i < count; i++)
        keys[i] = exact_squared_distance(centers, among[i], centers, a) -
                  exact_squared_distance(centers, among[i], centers, b);
    TRY(sort_by_key(search->ctx, keys, among, count));
    int64_t half = count > group_size ? ceil_div(count, group_size) / 2 * group_size : count / 2;
    TRY(order_centers(search, among, keys, half, group_size));
    return order_centers(search, among + half, keys, count - half, group_size);
}

static status sort_part(void *argument, int64_t part, __attribute__((unused)) int worker) {
    SCOPED_ARENA(memory);
    const bundling *job = argument;
    const lloyd_state *km = job->km;
    const matrix *X = &km->problem->X;
    selection rows = block_of(km->n, km->sums.tasks_per_part * km->search.rows_per_task, part);
    int n_cuts = 0;
    while (n_cuts < min_int(MOST_CUTS, km->d) && (km->k * BUNDLE_ROWS << n_cuts) < rows.count)
        n_cuts++;
    int32_t *keys, *order = job->bundled->order + rows.first;
    int64_t *starts;
    ALLOCATE(&memory, keys, rows.count);
    ALLOCATE(&memory, starts, (km->k << n_cuts) + 1);
    for (int64_t first = 0; first < rows.count; first += SEARCH_ROWS) {
        selection batch = slice(rows, first, SEARCH_ROWS);
        float leading[SEARCH_ROWS * LANES] = {0};
        stage_rows(X, batch, row_range(0, max_int(n_cuts, 1)), &km->search.coordinates, leading,
                   LANES);
        for (int64_t i = 0; i < batch.count; i++) {
            int32_t label = km->labels[batch.first + i];
            vec center = vec_load(km->search.staged + label * km->search.stride);
            unsigned sides = mask_bits(lanes_less(center, vec_load(leading + i * LANES)));
            keys[first + i] = job->ranks[label] << n_cuts | (int32_t)(sides & first_lanes(n_cuts));
        }
    }
    group_by_label(keys, rows.count, km->k << n_cuts, order, starts);
    for (int64_t i = 0; i < rows.count; i++) order[i] += (int32_t)rows.first;
    for (int64_t i = rows.count; i % BUNDLE_ROWS; i++) order[i] = order[i - 1];
    return OK;
}

INLINE ivec nearest_whole(vec x) { return __builtin_convertvector(vec_round(x), ivec); }

// If the number of features is odd, `panels` must hold zeros for the padding feature.
static void round_bundle(const bundling *job, int64_t bundle, float *panels) {
    const lloyd_state *km = job->km;
    bundled_rows *bundled = job->bundled;
    const matrix *X = &km->problem->X;
    int64_t n_words = bundled->n_words;
    selection rows = row_list(bundled->order + bundle * BUNDLE_ROWS, BUNDLE_ROWS);
    bundle_grid grid = {km->labels[rows.index[BUNDLE_ROWS / 2]]};
    frame around_home = {bundled->homes + grid.home * km->search.stride,
                         km->search.coordinates.scale};
    for (int64_t first = 0; first < BUNDLE_ROWS; first += PANEL)
        pack_panel(X, slice(rows, first, PANEL), all_features(X), &around_home,
                   panels + first * 2 * n_words);
    vec largest = {0};
    for (int64_t at = 0; at < 2 * n_words * BUNDLE_ROWS; at += LANES)
        largest = vec_max(largest, vec_abs(vec_load(panels + at)));
    grid.step = max_of_lanes(largest) / LARGEST_STEPS + FINEST_STEP;
    bundled->grids[bundle] = grid;
    float per_step = 1 / grid.step;
    int32_t *words = bundled->words + bundle * n_words * BUNDLE_ROWS;
    for (int64_t w = 0; w < n_words; w++)
        FOR_UNROLLED(v, BUNDLE_VECS) {
            const float *pair = panels + panel_offset(n_words, v, 2 * w);
            ivec even = nearest_whole(vec_load(pair) * per_step);
            ivec odd = nearest_whole(vec_load(pair + PANEL) * per_step);
            store_ints(words + w * BUNDLE_ROWS + v * LANES, odd * 0x10000 + (even + 0x8000));
        }
}

static status round_bundles(void *argument, int64_t task, __attribute__((unused)) int worker) {
    SCOPED_ARENA(memory);
    const bundling *job = argument;
    selection positions = block_of(job->km->n, job->km->search.rows_per_task, task);
    selection rows = row_list(job->bundled->order + positions.first, positions.count);
    float *panels;
    ALLOCATE_ZEROS(&memory, panels, 2 * job->bundled->n_words * BUNDLE_ROWS);
    for (int64_t first = 0; first < positions.count; first += BUNDLE_ROWS) {
        if (first + BUNDLE_ROWS < positions.count)
            prefetch_rows(&job->km->problem->X, slice(rows, first + BUNDLE_ROWS, BUNDLE_ROWS));
        round_bundle(job, (positions.first + first) / BUNDLE_ROWS, panels);
    }
    return OK;
}

status bundle_rows(const lloyd_state *km, arena *memory, int64_t group_size,
                   bundled_rows *bundled) {
    int64_t n_positions = round_up(km->n, BUNDLE_ROWS), stride = km->search.stride;
    bundled->n_words = ceil_div(km->d, 2);
    ALLOCATE(memory, bundled->order, n_positions);
    ALLOCATE(memory, bundled->grids, n_positions / BUNDLE_ROWS);
    ALLOCATE(memory, bundled->words, n_positions * bundled->n_words);
    ALLOCATE_ZEROS(memory, bundled->homes, km->k * stride);
    for (int64_t c = 0; c < km->k; c++)
        memcpy(bundled->homes + c * stride, km->centers + c * km->d, km->d * sizeof(double));
    bundling job = {km, bundled};
    double *keys;
    ALLOCATE(memory, keys, km->k);
    ALLOCATE(memory, bundled->ranked_centers, km->k);
    ALLOCATE(memory, job.ranks, km->k);
    for (int32_t c = 0; c < km->k; c++) bundled->ranked_centers[c] = c;
    TRY(order_centers(&km->search, bundled->ranked_centers, keys, km->k, group_size));
    for (int32_t rank = 0; rank < km->k; rank++) job.ranks[bundled->ranked_centers[rank]] = rank;
    TRY(parallel_for(km->ctx, km->sums.n_parts, sort_part, &job));
    return parallel_for(km->ctx, km->search.n_tasks, round_bundles, &job);
}
