// Keeps one lower bound for each row and center (Elkan 2003, without the distances between
// centers), for wide rows. Each bound is stored plus the distance that its center had traveled by
// then, so drift needs no pass over the table. A candidate is a center that a row's bounds do not
// rule out. If the CPU has byte products, candidates are first tested with the screen's bodies.
#include "kmeans/lloyd.h"

// A single distance costs as much as this many on the tile. So a row with more than k /
// TILE_ADVANTAGE candidates is searched against all centers.
#define TILE_ADVANTAGE 3
// After this many candidates, a task stops using bytes if they failed to rule out most of them.
#define CANDIDATES_ON_TRIAL 256
// Bytes bound this many pairs at a time, while their rows are being prefetched.
#define SIFTED_PAIRS 256
// Bounds are prefetched this many rows ahead.
#define ROWS_AHEAD 8
// Bytes are used only if the screen's unit, measured in the search's units, lies between this and
// its inverse. Otherwise floats cannot resolve the bounds.
#define FINEST_UNIT 1e-12

typedef struct {
    int64_t stride;
    float *upper;
    float *lower; // n x stride; infinite for a row's own center, and in the padding.
    float *drift, *traveled;
    // These are the bodies of a screen, unless `map.scale` is 0. The centers' bodies are offset.
    screen map;
    screened_rows rows, centers;
} elkan;

static status init(lloyd_state *km, arena *memory) {
    elkan *bounds;
    ALLOCATE(memory, bounds, 1);
    km->bounds = bounds;
    bounds->stride = round_up(km->k, LANES);
    ALLOCATE(memory, bounds->upper, km->n);
    ALLOCATE(memory, bounds->lower, km->n * bounds->stride);
    ALLOCATE(memory, bounds->drift, km->k);
    ALLOCATE_ZEROS(memory, bounds->traveled, bounds->stride);
    TRY(plan_bodies(km->ctx, memory, km->search.X, &bounds->map));
    double unit = km->search.coordinates.scale / bounds->map.scale;
    if (!(unit > FINEST_UNIT && unit < 1 / FINEST_UNIT)) bounds->map.scale = 0;
    if (!bounds->map.scale) return OK;
    TRY(allocate_screened(memory, &bounds->map, km->k, &bounds->centers));
    return screen_matrix(km->ctx, memory, &bounds->map, km->search.X, &bounds->rows);
}

static status loosen(lloyd_state *km) {
    elkan *bounds = km->bounds;
    if (bounds->map.scale) {
        selection all = row_range(0, km->k);
        TRY(screen_rows(km->ctx, &bounds->map, &km->search.centers, all, &bounds->centers));
        offset_bodies(&bounds->map, &bounds->centers, all);
    }
    for (int64_t c = 0; c < km->k; c++) {
        bounds->drift[c] = bound_above(&km->search, km->drift[c]);
        if (km->drift[c] > 0)
            bounds->traveled[c] = (bounds->traveled[c] + bounds->drift[c]) * ROUND_UP;
    }
    return OK;
}

// A task's memory.
typedef struct {
    // `floors` serves `search_afresh`. The other two serve the current row.
    float *row, *distances, *floors;
    int32_t *candidates;
    // This is a batch of pairs for the bytes. Each row lists its own center, then its candidates.
    int32_t *pair_rows, *pair_centers;
    float *pair_floors, *pair_ceilings;
    int32_t starts[SIFTED_PAIRS + 1];
    // These count the candidates that bytes tested, and did not rule out.
    int64_t n_sifted, n_doubtful;
} workspace;

static int64_t list_candidates(const elkan *bounds, int64_t k, int64_t row, int32_t *candidates) {
    const float *lower = bounds->lower + row * bounds->stride, *traveled = bounds->traveled;
    vec upper = splat(bounds->upper[row]);
    int32_t *end = candidates;
    for (int64_t c = 0; c < k; c += LANES) {
        vec reach = vec_min((upper + vec_load(traveled + c)) * ROUND_UP, splat(FLT_MAX));
        end = append_lanes(end, mask_bits(lanes_at_most(vec_load(lower + c), reach)), c);
    }
    return end - candidates;
}

INLINE float at_most(const lloyd_state *km, int32_t center, float distance) {
    return distance + listed_error(&km->search, center, distance);
}

// Measures the listed centers, except the first, whose distance is known. Returns the nearest.
static int32_t choose(const lloyd_state *km, int64_t row, const workspace *work, int64_t count) {
    const elkan *bounds = km->bounds;
    const int32_t *centers = work->candidates;
    float *lower = bounds->lower + row * bounds->stride, *distances = work->distances;
    int64_t winner = nearest_listed(&km->search, row, work->row, centers, count, 1, distances);
    for (int64_t i = 0; i < count; i++) {
        float floor = distances[i] - listed_error(&km->search, centers[i], distances[i]);
        lower[centers[i]] = (floor + bounds->traveled[centers[i]]) * ROUND_DOWN;
    }
    lower[centers[winner]] = INFINITY;
    bounds->upper[row] = at_most(km, centers[winner], distances[winner]);
    return centers[winner];
}

static status search_afresh(lloyd_state *km, selection rows, int worker, float *floors,
                            move **moves) {
    elkan *bounds = km->bounds;
    search_result found;
    TRY(search_rows(&km->search, worker, rows, &found, floors));
    float *by_row = floors + bounds->stride * SEARCH_ROWS + TILE_ROWS * SEARCH_ROWS;
    for (int64_t first = 0; first < rows.count; first += LANES) {
        int64_t count = min_int(LANES, rows.count - first);
        transpose(floors + first, SEARCH_ROWS, km->k, count, by_row, bounds->stride);
        for (int64_t i = 0; i < count; i++) {
            int64_t row = selected(rows, first + i);
            float *lower = bounds->lower + row * bounds->stride;
            const float *fresh = by_row + i * bounds->stride;
            for (int64_t c = 0; c < km->k; c++)
                lower[c] = (fresh[c] + bounds->traveled[c]) * ROUND_DOWN;
            for (int64_t c = km->k; c < bounds->stride; c++) lower[c] = INFINITY;
            lower[found.label[first + i]] = INFINITY;
            bounds->upper[row] = found.upper[first + i];
            relabel(km->labels, moves, row, found.label[first + i]);
        }
    }
    return OK;
}

// Tightens a row's bounds by those of its pairs. Returns false if several centers remain possible.
static bool settle_by_bytes(lloyd_state *km, workspace *work, int64_t first, int64_t count,
                            move **moves) {
    const elkan *bounds = km->bounds;
    const int32_t *centers = work->pair_centers + first;
    const float *floors = work->pair_floors + first, *ceilings = work->pair_ceilings + first;
    int64_t row = work->pair_rows[first], n_left = 0;
    float *lower = bounds->lower + row * bounds->stride, least = ceilings[0];
    float unit = (float)(km->search.coordinates.scale / bounds->map.scale);
    int32_t winner = centers[0];
    for (int64_t i = 1; i < count; i++) least = ceilings[i] < least ? ceilings[i] : least;
    for (int64_t i = 0; i < count; i++) {
        float floor = floors[i] * unit * ROUND_DOWN - UNDERFLOW_SLACK;
        lower[centers[i]] = (floor + bounds->traveled[centers[i]]) * ROUND_DOWN;
        winner = floors[i] <= least ? centers[i] : winner;
        n_left += floors[i] <= least;
    }
    work->n_sifted += count - 1;
    work->n_doubtful += n_left - 1;
    lower[n_left == 1 ? winner : centers[0]] = INFINITY;
    if (n_left > 1) return false;
    bounds->upper[row] = least * unit * ROUND_UP + UNDERFLOW_SLACK;
    relabel(km->labels, moves, row, winner);
    return true;
}

// Removes a batch from the start of `rows`, and returns the rows whose label is still undecided.
static selection sift_batch(lloyd_state *km, selection *rows, workspace *work, int32_t *doubtful,
                            move **moves) {
    const elkan *bounds = km->bounds;
    const matrix *X = km->search.X;
    int64_t n_rows = 0, n_pairs = 0, n_doubtful = 0, size = bounds->map.body_size;
    int64_t ahead = ROWS_AHEAD * bounds->stride * (int64_t)sizeof(float);
    bool sifting = bounds->map.scale &&
                   (work->n_sifted < CANDIDATES_ON_TRIAL || 2 * work->n_doubtful < work->n_sifted);
    for (; rows->count && n_pairs < SIFTED_PAIRS; *rows = slice(*rows, 1, rows->count)) {
        int32_t row = (int32_t)rows->first, *centers = work->pair_centers + n_pairs;
        for (int64_t c = 0; c < km->k; c += CACHE_LINE / sizeof(float))
            prefetch_beyond(bounds->lower + row * bounds->stride + c, ahead);
        centers[0] = km->labels[row];
        bounds->upper[row] = (bounds->upper[row] + bounds->drift[centers[0]]) * ROUND_UP;
        int64_t count = 1 + list_candidates(bounds, km->k, row, centers + 1);
        if (count == 1) continue;
        if (sifting) {
            prefetch_bytes(bounds->rows.bodies + row * size, min_int(size, 1024));
            __builtin_prefetch(&bounds->rows.rows[row]);
        }
        for (int64_t i = 0; i < count; i += LANES)
            store_ints(work->pair_rows + n_pairs + i, splat_int(row));
        work->starts[n_rows++] = (int32_t)n_pairs;
        n_pairs += count;
    }
    work->starts[n_rows] = (int32_t)n_pairs;
    if (sifting)
        bound_listed_bodies(&bounds->map, &bounds->centers, row_list(work->pair_centers, n_pairs),
                            &bounds->rows, work->pair_rows, work->pair_floors, work->pair_ceilings);
    for (const int32_t *start = work->starts; start < work->starts + n_rows; start++) {
        if (sifting && settle_by_bytes(km, work, *start, start[1] - *start, moves)) continue;
        // A batch leaves few rows in doubt, and the hardware cannot foresee which.
        if (sifting)
            prefetch_bytes(dense_row(X, work->pair_rows[*start]), X->n_cols * item_size(X->type));
        doubtful[n_doubtful++] = work->pair_rows[*start];
    }
    return row_list(doubtful, n_doubtful);
}

// Measures a row's candidates in float. Returns false if it has too many for that to save time.
static bool settle_by_floats(lloyd_state *km, int64_t row, workspace *work, move **moves) {
    elkan *bounds = km->bounds;
    const center_search *search = &km->search;
    int32_t own = work->candidates[0] = km->labels[row];
    stage_rows(search->X, row_range(row, 1), all_features(search->X), &search->coordinates,
               work->row, 0);
    nearest_listed(search, row, work->row, work->candidates, 1, 0, work->distances);
    bounds->upper[row] = at_most(km, own, work->distances[0]);
    int64_t count = 1 + list_candidates(bounds, km->k, row, work->candidates + 1);
    if ((count - 1) * TILE_ADVANTAGE > km->k) return false;
    if (count > 1) relabel(km->labels, moves, row, choose(km, row, work, count));
    return true;
}

static status allocate_workspace(const lloyd_state *km, arena *memory, workspace *work) {
    int64_t stride = ((elkan *)km->bounds)->stride, most_pairs = SIFTED_PAIRS + stride + 16;
    work->n_sifted = work->n_doubtful = 0;
    ALLOCATE_ZEROS(memory, work->row, km->search.stride);
    ALLOCATE_ZEROS(memory, work->distances, stride);
    ALLOCATE(memory, work->candidates, km->k + 1);
    ALLOCATE(memory, work->floors, (stride + TILE_ROWS) * SEARCH_ROWS + LANES * stride);
    ALLOCATE(memory, work->pair_rows, most_pairs);
    ALLOCATE(memory, work->pair_centers, most_pairs);
    ALLOCATE(memory, work->pair_floors, most_pairs);
    ALLOCATE(memory, work->pair_ceilings, most_pairs);
    return OK;
}

static status assign(lloyd_state *km, selection rows, int worker, move **moves) {
    SCOPED_ARENA(memory);
    const matrix *X = km->search.X;
    workspace work;
    TRY(allocate_workspace(km, &memory, &work));
    for (; km->n_assignments == 0 && rows.count > 0; rows = slice(rows, SEARCH_ROWS, rows.count))
        TRY(search_afresh(km, slice(rows, 0, SEARCH_ROWS), worker, work.floors, moves));
    int32_t listed[SIFTED_PAIRS], afresh[SEARCH_ROWS], n_afresh = 0;
    while (rows.count > 0) {
        selection doubtful = sift_batch(km, &rows, &work, listed, moves);
        for (int64_t i = 0; i < doubtful.count; i++) {
            if (i + 1 < doubtful.count)
                prefetch_bytes(dense_row(X, listed[i + 1]), X->n_cols * item_size(X->type));
            if (!settle_by_floats(km, listed[i], &work, moves)) afresh[n_afresh++] = listed[i];
            if (n_afresh < SEARCH_ROWS) continue;
            TRY(search_afresh(km, row_list(afresh, n_afresh), worker, work.floors, moves));
            n_afresh = 0;
        }
    }
    return n_afresh ? search_afresh(km, row_list(afresh, n_afresh), worker, work.floors, moves)
                    : OK;
}

static void forget(lloyd_state *km, int64_t row) {
    elkan *bounds = km->bounds;
    float *lower = bounds->lower + row * bounds->stride;
    memset(lower, 0, km->k * sizeof *lower);
    lower[km->labels[row]] = bounds->upper[row] = INFINITY;
}

const bounds_method elkan_bounds = {init, loosen, assign, forget};
