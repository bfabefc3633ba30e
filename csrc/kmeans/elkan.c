// One lower bound for each row and center (Elkan 2003, without the distances between centers), for
// wide rows. A bound is stored with the distance that its center had travelled by then added, so
// that drift costs no pass over the table. Where the CPU multiplies bytes, they are asked first.
#include "kmeans/byte_bounds.h"
#include "kmeans/lloyd.h"

// A distance by itself costs this many on the tile, so a row with more rivals is searched afresh.
#define TILE_ADVANTAGE 3
// A task stops asking bytes once it has seen this many rivals, if most of them stayed in doubt.
#define RIVALS_ON_TRIAL 256

typedef struct {
    int64_t stride;
    float *upper;
    float *lower; // n x stride; infinite for a row's own center, and in the padding.
    float *drift, *travelled;
    byte_bounds bytes;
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
    return byte_bounds_init(&bounds->bytes, &km->search, memory);
}

static status loosen(lloyd_state *km) {
    elkan *bounds = km->bounds;
    if (bounds->bytes.centers) TRY(round_centers(&bounds->bytes));
    for (int64_t c = 0; c < km->k; c++) {
        bounds->drift[c] = bound_above(&km->search, km->drift[c]);
        if (km->drift[c] > 0)
            bounds->travelled[c] = (bounds->travelled[c] + bounds->drift[c]) * ROUND_UP;
    }
    return OK;
}

// A task's memory for the row in hand.
typedef struct {
    float *row, *distances, *ceilings, *floors;
    int32_t *rivals;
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

// Keeps, of a row's own center and its rivals, those that bytes cannot rule out, and counts them.
static int64_t sift_by_bytes(const lloyd_state *km, int64_t row, workspace *work, int64_t count) {
    const elkan *bounds = km->bounds;
    float *lower = bounds->lower + row * bounds->stride, upper = bounds->upper[row];
    int32_t *centers = work->rivals;
    bound_by_bytes(&bounds->bytes, row, centers, count, work->distances, work->ceilings);
    for (int64_t i = 0; i < count; i++)
        upper = work->ceilings[i] < upper ? work->ceilings[i] : upper;
    int64_t n_left = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t center = centers[n_left] = centers[i];
        lower[center] = (work->distances[i] + bounds->travelled[center]) * ROUND_DOWN;
        n_left += work->distances[i] <= upper;
    }
    work->n_sifted += count - 1;
    work->n_doubtful += n_left - 1;
    bounds->upper[row] = upper;
    return n_left;
}

// False if the row has too many rivals to be worth it.
static bool assign_by_bounds(lloyd_state *km, int64_t row, workspace *work, move **moves) {
    elkan *bounds = km->bounds;
    const center_search *search = &km->search;
    const byte_grid *grid = &bounds->bytes.grid;
    int32_t own = work->rivals[0] = km->labels[row];
    bounds->upper[row] = (bounds->upper[row] + bounds->drift[own]) * ROUND_UP;
    int64_t count = 1 + list_rivals(bounds, km->k, row, work->rivals + 1);
    if (count == 1) return true;

    bool sifting = bounds->bytes.centers &&
                   (work->n_sifted < RIVALS_ON_TRIAL || 2 * work->n_doubtful < work->n_sifted);
    // Where one row needs measuring the next usually does, and it is as far away as memory gets.
    if (row + 1 < km->n) {
        if (sifting) prefetch_bytes(grid->bytes + (row + 1) * grid->stride, km->d);
        else prefetch_bytes(dense_row(search->X, row + 1), km->d * item_size(search->X->type));
        prefetch_bytes(bounds->lower + (row + 1) * bounds->stride, km->k * sizeof(float));
    }
    if (sifting && (count = sift_by_bytes(km, row, work, count)) == 1) {
        bounds->lower[row * bounds->stride + work->rivals[0]] = INFINITY;
        relabel(km->labels, moves, row, work->rivals[0]);
        return true;
    }
    stage_rows(search->X, row_range(row, 1), all_features(search->X), &search->coordinates,
               work->row, 0);
    nearest_listed(search, row, work->row, work->rivals, 1, 0, work->distances);
    if (!sifting) {
        bounds->upper[row] = at_most(km, own, work->distances[0]);
        count = 1 + list_rivals(bounds, km->k, row, work->rivals + 1);
    }
    if ((count - 1) * TILE_ADVANTAGE > km->k) return false;
    if (count > 1) relabel(km->labels, moves, row, choose(km, row, work, count));
    return true;
}

static status assign(lloyd_state *km, selection rows, int worker, move **moves) {
    SCOPED_ARENA(memory);
    int64_t stride = ((elkan *)km->bounds)->stride;
    workspace work = {0};
    ALLOCATE_ZEROS(&memory, work.row, km->search.stride);
    ALLOCATE_ZEROS(&memory, work.distances, stride);
    ALLOCATE(&memory, work.ceilings, stride);
    ALLOCATE(&memory, work.rivals, km->k + 1);
    ALLOCATE(&memory, work.floors, (stride + TILE_ROWS) * SEARCH_ROWS + LANES * stride);
    int32_t afresh[SEARCH_ROWS], n_afresh = 0;
    for (int64_t row = rows.first, last = rows.first + rows.count - 1; row <= last; row++) {
        if (km->n_assignments == 0 || !assign_by_bounds(km, row, &work, moves))
            afresh[n_afresh++] = (int32_t)row;
        if (n_afresh < SEARCH_ROWS && (row < last || n_afresh == 0)) continue;
        TRY(search_afresh(km, row_list(afresh, n_afresh), worker, work.floors, moves));
        n_afresh = 0;
    }
    return OK;
}

static void forget(lloyd_state *km, int64_t row) {
    elkan *bounds = km->bounds;
    float *lower = bounds->lower + row * bounds->stride;
    memset(lower, 0, km->k * sizeof *lower);
    lower[km->labels[row]] = bounds->upper[row] = INFINITY;
}

const bounds_method elkan_bounds = {init, loosen, assign, forget};
