// One lower bound for each row and center (Elkan 2003, without the distances between centers), for
// wide rows. A bound is stored with the distance that its center had travelled by then added, so
// that drift costs no pass over the table. Where the CPU multiplies bytes, they are asked first.
#include "kmeans/lloyd.h"

// A distance by itself costs this many on the tile, so a row with more rivals is searched afresh.
#define TILE_ADVANTAGE 3
// A task stops asking bytes once it has seen this many rivals, if most of them stayed in doubt.
#define RIVALS_ON_TRIAL 256
// Pairs that bytes bound at a time. Their rows are fetched meanwhile.
#define SIFTED_PAIRS 256
// Bounds are fetched so many rows ahead.
#define ROWS_AHEAD 8
// The least length, in the search's units, that its floats resolve well enough for bytes to help.
#define FINEST_UNIT 1e-12

typedef struct {
    int64_t stride;
    float *upper;
    float *lower; // n x stride; infinite for a row's own center, and in the padding.
    float *drift, *travelled;
    // The bodies of a screen, unless `map.scale` is 0. Those of the centers are offset.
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
    ALLOCATE_ZEROS(memory, bounds->travelled, bounds->stride);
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
            bounds->travelled[c] = (bounds->travelled[c] + bounds->drift[c]) * ROUND_UP;
    }
    return OK;
}

// A task's memory.
typedef struct {
    float *row, *distances, *floors; // For the row in hand, and for rows that are searched afresh.
    int32_t *rivals;
    // A batch of pairs for the bytes. Each row has its own center first, and then its rivals.
    int32_t *pair_rows, *pair_centers;
    float *pair_floors, *pair_ceilings;
    int32_t starts[SIFTED_PAIRS + 1];
    int64_t n_sifted, n_doubtful; // Rivals that bytes have seen, and left.
} workspace;

static int64_t list_rivals(const elkan *bounds, int64_t k, int64_t row, int32_t *rivals) {
    const float *lower = bounds->lower + row * bounds->stride, *travelled = bounds->travelled;
    vec upper = splat(bounds->upper[row]);
    int32_t *end = rivals;
    for (int64_t c = 0; c < k; c += LANES) {
        vec reach = vec_min((upper + vec_load(travelled + c)) * ROUND_UP, splat(FLT_MAX));
        end = append_lanes(end, mask_bits(lanes_at_most(vec_load(lower + c), reach)), c);
    }
    return end - rivals;
}

INLINE float at_most(const lloyd_state *km, int32_t center, float distance) {
    return distance + listed_error(&km->search, center, distance);
}

// Measures the listed centers, of which the first is known, and returns the nearest.
static int32_t choose(const lloyd_state *km, int64_t row, const workspace *work, int64_t count) {
    const elkan *bounds = km->bounds;
    const int32_t *centers = work->rivals;
    float *lower = bounds->lower + row * bounds->stride, *distances = work->distances;
    int64_t winner = nearest_listed(&km->search, row, work->row, centers, count, 1, distances);
    for (int64_t i = 0; i < count; i++) {
        float floor = distances[i] - listed_error(&km->search, centers[i], distances[i]);
        lower[centers[i]] = (floor + bounds->travelled[centers[i]]) * ROUND_DOWN;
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
                lower[c] = (fresh[c] + bounds->travelled[c]) * ROUND_DOWN;
            for (int64_t c = km->k; c < bounds->stride; c++) lower[c] = INFINITY;
            lower[found.label[first + i]] = INFINITY;
            bounds->upper[row] = found.upper[first + i];
            relabel(km->labels, moves, row, found.label[first + i]);
        }
    }
    return OK;
}

// Tightens a row's bounds by those of its pairs. False if they leave several centers in doubt.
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
        lower[centers[i]] = (floor + bounds->travelled[centers[i]]) * ROUND_DOWN;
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

// Takes a batch of rows from the front of `rows`, and returns those whose label is still in doubt.
static selection sift_batch(lloyd_state *km, selection *rows, workspace *work, int32_t *doubtful,
                            move **moves) {
    const elkan *bounds = km->bounds;
    int64_t n_rows = 0, n_pairs = 0, n_doubtful = 0, size = bounds->map.body_size;
    int64_t ahead = ROWS_AHEAD * bounds->stride * (int64_t)sizeof(float);
    bool sifting = bounds->map.scale &&
                   (work->n_sifted < RIVALS_ON_TRIAL || 2 * work->n_doubtful < work->n_sifted);
    for (; rows->count && n_pairs < SIFTED_PAIRS; *rows = slice(*rows, 1, rows->count)) {
        int32_t row = (int32_t)rows->first, *centers = work->pair_centers + n_pairs;
        for (int64_t c = 0; c < km->k; c += CACHE_LINE / sizeof(float))
            prefetch_beyond(bounds->lower + row * bounds->stride + c, ahead);
        centers[0] = km->labels[row];
        bounds->upper[row] = (bounds->upper[row] + bounds->drift[centers[0]]) * ROUND_UP;
        int64_t count = 1 + list_rivals(bounds, km->k, row, centers + 1);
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
        doubtful[n_doubtful++] = work->pair_rows[*start];
    }
    return row_list(doubtful, n_doubtful);
}

// False if the row has too many rivals to be worth it.
static bool settle_by_floats(lloyd_state *km, int64_t row, workspace *work, move **moves) {
    elkan *bounds = km->bounds;
    const center_search *search = &km->search;
    int32_t own = work->rivals[0] = km->labels[row];
    stage_rows(search->X, row_range(row, 1), all_features(search->X), &search->coordinates,
               work->row, 0);
    nearest_listed(search, row, work->row, work->rivals, 1, 0, work->distances);
    bounds->upper[row] = at_most(km, own, work->distances[0]);
    int64_t count = 1 + list_rivals(bounds, km->k, row, work->rivals + 1);
    if ((count - 1) * TILE_ADVANTAGE > km->k) return false;
    if (count > 1) relabel(km->labels, moves, row, choose(km, row, work, count));
    return true;
}

static status allocate_workspace(const lloyd_state *km, arena *memory, workspace *work) {
    int64_t stride = ((elkan *)km->bounds)->stride, most_pairs = SIFTED_PAIRS + stride + 16;
    work->n_sifted = work->n_doubtful = 0;
    ALLOCATE_ZEROS(memory, work->row, km->search.stride);
    ALLOCATE_ZEROS(memory, work->distances, stride);
    ALLOCATE(memory, work->rivals, km->k + 1);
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
