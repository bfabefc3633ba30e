// Elkan's bounds, shared by each bundle of near rows. For each bundle and center there is one
// margin: a lower bound on how much farther that center is from any of the rows than the row's own
// center. In each iteration a margin shrinks by its center's drift plus the largest drift among the
// rows' own centers. A bundle is scored only against the centers with no margin left, called its
// candidates. These always include its rows' own centers. Among very many centers, each few near
// ones form a group that shares one margin, so that the margins take a bounded size for each row.
//
// Coordinates are measured from the bundle's home, which is where one of its centers once stood.
// A row x, rounded to q, has the score |c|^2 / 2 - q.c for the center c. With D = |q - c|, R the
// longest q and g = (d + 12) 2^-24, the D^2 that follows from a score errs by at most g (2 R + D)^2
// + g R^2 <= 10 g R^2 + 2 g D^2. And |x - c| is within |x - q| of D.
#include "kmeans/bundles.h"

// Rounding to float may move a center by this many steps. More would leave many rows undecided.
#define TOLERATED_STEPS 16
// More margins give tighter bounds, but take memory, and time in every iteration.
#define MOST_MARGINS 1024

// A workspace holds one bundle and its candidate centers. The arrays are padded to whole vectors.
typedef struct {
    _Alignas(CACHE_LINE) int64_t bundle;
    int64_t count;
    int32_t *listed;
    float *panels, *centers, *half_norms;
    float *scores; // BUNDLE_ROWS for each listed center.
    // A gap is the least amount by which a listed center's score exceeds a row's best.
    float *gaps;
    float *margins;
    float rounding; // How far staging may have moved a center, besides what g covers.
    vec squared_norms[BUNDLE_VECS], best[BUNDLE_VECS];
} workspace;

typedef struct {
    bundled_rows rows;
    workspace *workspaces; // For each worker.
    int32_t *labels;       // These are in the order of the bundles' rows.
    int64_t group_size, n_groups, stride;
    int32_t *members; // These are the centers, one group after another.
    int32_t *group_of;
    float *margins;              // n_bundles x stride; infinite in the padding.
    float *center_drift, *drift; // `drift` has the largest in each group.
    // These are the homes in the search's coordinates, and bounds on the rounding error of a center
    // that is measured from each.
    float *homes, *roundings;
    // A bundle is renewed by scoring every center. All need that in the assignment `first`. Later,
    // only those do in which a label was changed outside `assign`, which sets `is_stale`.
    int64_t first;
    bool is_stale, seeks_stale;
} bundle_state;

// Bundles the rows, and groups the centers. Where each group is one center, it has that number.
static status make_groups(const lloyd_state *km, arena *memory, bundle_state *bounds) {
    bounds->group_size = ceil_div(km->k, MOST_MARGINS);
    bounds->n_groups = ceil_div(km->k, bounds->group_size);
    bounds->stride = round_up(bounds->n_groups, LANES);
    TRY(bundle_rows(km, memory, bounds->group_size, &bounds->rows));
    ALLOCATE(memory, bounds->members, km->k);
    ALLOCATE(memory, bounds->group_of, km->k);
    for (int32_t i = 0; i < km->k; i++) {
        bounds->members[i] = bounds->group_size > 1 ? bounds->rows.ranked_centers[i] : i;
        bounds->group_of[bounds->members[i]] = (int32_t)(i / bounds->group_size);
    }
    return OK;
}

static status init(lloyd_state *km, arena *memory) {
    bundle_state *bounds;
    ALLOCATE(memory, bounds, 1);
    km->bounds = bounds;
    *bounds = (bundle_state){.first = km->n_assignments};
    TRY(make_groups(km, memory, bounds));
    ALLOCATE(memory, bounds->labels, round_up(km->n, BUNDLE_ROWS));
    ALLOCATE(memory, bounds->margins, ceil_div(km->n, BUNDLE_ROWS) * bounds->stride);
    ALLOCATE(memory, bounds->center_drift, km->k);
    ALLOCATE_ZEROS(memory, bounds->drift, bounds->stride);
    ALLOCATE_ZEROS(memory, bounds->homes, km->k * km->search.stride);
    ALLOCATE(memory, bounds->roundings, km->k);
    ALLOCATE(memory, bounds->workspaces, km->search.n_workers);
    int64_t most_listed = round_up(km->k, LANES) + 16;
    for (workspace *work = bounds->workspaces; work < bounds->workspaces + km->search.n_workers;
         work++) {
        ALLOCATE(memory, work->listed, most_listed);
        ALLOCATE(memory, work->panels, (km->d + 1) * BUNDLE_ROWS);
        ALLOCATE_ZEROS(memory, work->centers, most_listed * km->search.stride);
        ALLOCATE(memory, work->half_norms, most_listed);
        ALLOCATE_ZEROS(memory, work->scores, most_listed * BUNDLE_ROWS);
        ALLOCATE(memory, work->gaps, most_listed);
        ALLOCATE(memory, work->margins, most_listed);
    }
    return OK;
}

static status loosen(lloyd_state *km) {
    bundle_state *bounds = km->bounds;
    memset(bounds->drift, 0, bounds->n_groups * sizeof *bounds->drift);
    for (int64_t c = 0; c < km->k; c++) {
        float *largest = &bounds->drift[bounds->group_of[c]];
        float drift = km->drift[c] > 0 ? bound_above(&km->search, km->drift[c]) * ROUND_UP : 0;
        bounds->center_drift[c] = drift;
        if (drift > *largest) *largest = drift;
    }
    int64_t stride = km->search.stride;
    matrix homes = dense_matrix(bounds->rows.homes, FLOAT64, km->k, stride);
    stage_rows(&homes, row_range(0, km->k), all_features(&homes), &km->search.coordinates,
               bounds->homes, stride);
    for (int64_t c = 0; c < km->k; c++) {
        const float *home = bounds->homes + c * stride;
        bounds->roundings[c] = 3 * 0x1p-24f * sqrtf(dot(home, home, stride));
    }
    bounds->seeks_stale = bounds->is_stale;
    bounds->is_stale = false;
    return OK;
}

static bool needs_renewal(const lloyd_state *km, int64_t bundle) {
    const bundle_state *bounds = km->bounds;
    if (km->n_assignments == bounds->first) return true;
    if (!bounds->seeks_stale) return false;
    for (int64_t position = bundle * BUNDLE_ROWS; position < (bundle + 1) * BUNDLE_ROWS; position++)
        if (bounds->labels[position] != km->labels[bounds->rows.order[position]]) return true;
    return false;
}

static void renew(const lloyd_state *km, workspace *work) {
    const bundle_state *bounds = km->bounds;
    for (int64_t position = work->bundle * BUNDLE_ROWS; position < (work->bundle + 1) * BUNDLE_ROWS;
         position++)
        bounds->labels[position] = km->labels[bounds->rows.order[position]];
    for (int64_t group = bounds->n_groups; group < bounds->stride; group++)
        bounds->margins[work->bundle * bounds->stride + group] = INFINITY;
    memcpy(work->listed, bounds->members, km->k * sizeof *work->listed);
    work->count = km->k;
}

// Replaces the listed groups by their centers, in place. Only the last of all groups can be short.
static void list_members(const bundle_state *bounds, int64_t k, workspace *work) {
    int64_t size = bounds->group_size, n_listed = work->count;
    work->count = 0;
    for (int64_t i = n_listed - 1; i >= 0; i--) {
        selection group = block_of(k, size, work->listed[i]);
        memcpy(work->listed + i * size, bounds->members + group.first,
               group.count * sizeof *work->listed);
        work->count += group.count;
    }
}

// Bounds the drift of the centers that a bundle's rows belong to. They are among those with no
// margin, which are quicker to find than the rows' labels are to look up, unless they are in
// groups.
INLINE float largest_own_drift(const bundle_state *bounds, int64_t bundle) {
    const float *margins = bounds->margins + bundle * bounds->stride;
    const int32_t *labels = bounds->labels + bundle * BUNDLE_ROWS;
    vec zero = {0}, largest = zero;
    if (bounds->group_size > 1) {
        FOR_UNROLLED(v, BUNDLE_VECS)
            largest = vec_max(largest, vec_lookup(bounds->center_drift, labels + v * LANES));
        return max_of_lanes(largest);
    }
    for (int64_t c = 0; c < bounds->stride; c += LANES)
        largest = vec_max(largest, vec_where(lanes_less(zero, vec_load(margins + c)), zero,
                                             vec_load(bounds->drift + c)));
    return max_of_lanes(largest);
}

// Subtracts the drift from the margins, and lists the centers that have none left. Returns false if
// no label can have changed.
static bool list_candidates(const bundle_state *bounds, int64_t k, workspace *work) {
    float *margins = bounds->margins + work->bundle * bounds->stride;
    const float *drift = bounds->drift;
    int64_t stride = bounds->stride;
    vec zero = {0};
    float own_drift = largest_own_drift(bounds, work->bundle);
    int32_t *end = work->listed;
    unsigned any_moved = 0;
    for (int64_t c = 0; c < stride; c += LANES) {
        vec moved = vec_load(drift + c);
        vec left = (vec_load(margins + c) - (moved + own_drift)) * ROUND_DOWN;
        vec_store(margins + c, left);
        unsigned candidates = mask_bits(lanes_at_most(left, zero));
        any_moved |= candidates & mask_bits(lanes_less(zero, moved));
        end = append_lanes(end, candidates, c);
    }
    work->count = end - work->listed;
    if (bounds->group_size > 1 && any_moved) list_members(bounds, k, work);
    return work->count > 1 && any_moved;
}

// Stages the listed centers relative to the bundle's home. The search's float copies are accurate
// enough unless its origin is far away.
static void stage_listed(const lloyd_state *km, workspace *work) {
    const bundle_state *bounds = km->bounds;
    bundle_grid grid = bounds->rows.grids[work->bundle];
    int64_t stride = km->search.stride;
    const float *home = bounds->homes + grid.home * stride, *staged = km->search.staged;
    const int32_t *listed = work->listed;
    float *centers = work->centers;
    // Pad the list to a whole vector, because centers are scored in groups.
    store_ints(work->listed + work->count, splat_int(listed[0]));
    work->rounding = bounds->roundings[grid.home];
    bool from_floats = work->rounding <= TOLERATED_STEPS * grid.step;
    if (!from_floats) {
        frame around_home = {bounds->rows.homes + grid.home * stride, km->search.coordinates.scale};
        stage_rows(&km->search.centers, row_list(listed, round_up(work->count, LANES)),
                   all_features(km->search.X), &around_home, centers, stride);
        work->rounding = 0;
    }
    for (int64_t first = 0; first < work->count; first += LANES) {
        vec squares[LANES];
        FOR_UNROLLED(i, LANES) squares[i] = splat(0);
        for (int64_t j = 0; j < stride; j += LANES)
            FOR_UNROLLED(i, LANES) {
                float *own = centers + (first + i) * stride + j;
                vec x = from_floats
                            ? vec_load(staged + listed[first + i] * stride + j) - vec_load(home + j)
                            : vec_load(own);
                vec_store(own, x);
                squares[i] = vec_fma(squares[i], x, x);
            }
        vec_store(work->half_norms + first, 0.5f * fold_each(squares, vec_add));
    }
}

INLINE void score_tile(int n_centers, const lloyd_state *km, workspace *work, int64_t first,
                       int64_t n_features) {
    const tile_shape shape = {n_centers, TILE_VECS};
    const float *centers[TILE_ROWS];
    float *out = work->scores + first * BUNDLE_ROWS;
    FOR_UNROLLED(r, n_centers) centers[r] = work->centers + (first + r) * km->search.stride;
    for (int vector = 0; vector < BUNDLE_VECS; vector += TILE_VECS) {
        tile scores;
        FOR_TILE(shape, r, v) scores[r][v] = splat(work->half_norms[first + r]);
        tile_accumulate(scores, subtract_product, NULL, shape,
                        work->panels + panel_offset(ceil_div(n_features, 2), vector, 0), centers,
                        n_features);
        FOR_TILE_VECS(v) {
            vec best = work->best[vector + v];
            FOR_UNROLLED(r, n_centers) {
                vec_store(out + r * BUNDLE_ROWS + (vector + v) * LANES, scores[r][v]);
                best = vec_min(best, scores[r][v]);
            }
            work->best[vector + v] = best;
        }
    }
}

INLINE void score_listed(const lloyd_state *km, workspace *work, int64_t n_features) {
    FOR_UNROLLED(v, BUNDLE_VECS) work->best[v] = splat(INFINITY);
    int64_t first = 0;
    for (; first + TILE_ROWS <= work->count + 1; first += TILE_ROWS)
        score_tile(TILE_ROWS, km, work, first, n_features);
    for (; first < work->count; first += 2) score_tile(2, km, work, first, n_features);
}

INLINE vec gap_of(const float *scores, const vec *best, int v) {
    return vec_load(scores + v * LANES) - best[v];
}

static void find_gaps(workspace *work) {
    vec best[BUNDLE_VECS];
    memcpy(best, work->best, sizeof best);
    for (int64_t first = 0; first < work->count; first += LANES) {
        vec least[LANES];
        FOR_UNROLLED(i, LANES) {
            const float *scores = work->scores + (first + i) * BUNDLE_ROWS;
            least[i] = splat(0);
            if (i >= LANES / 2 && first + LANES / 2 >= work->count) continue;
            least[i] = gap_of(scores, best, 0);
            FOR_UNROLLED(v, BUNDLE_VECS - 1)
                least[i] = vec_min(least[i], gap_of(scores, best, v + 1));
        }
        vec_store(work->gaps + first, fold_each(least, vec_min));
    }
}

static void store_group_margins(const bundle_state *bounds, const workspace *work, float *margins) {
    for (int64_t first = 0; first < work->count; first += bounds->group_size) {
        float least = work->margins[first];
        for (int64_t i = first + 1; i < min_int(first + bounds->group_size, work->count); i++)
            least = work->margins[i] < least ? work->margins[i] : least;
        margins[bounds->group_of[work->listed[first]]] = least;
    }
}

// Stores the listed centers' margins. Returns the gap in score beyond which a center must lose.
static float store_margins(const lloyd_state *km, workspace *work) {
    const bundle_state *bounds = km->bounds;
    vec longest = {0}, farthest = {0};
    FOR_UNROLLED(v, BUNDLE_VECS) {
        longest = vec_max(longest, work->squared_norms[v]);
        farthest = vec_max(farthest, work->squared_norms[v] + 2 * work->best[v]);
    }
    // The factors 1 + 4 g cover a division by 1 - 2 g, and the rounding of these few operations.
    float g = (float)(km->d + 12) * 0x1p-24f, absolute = 10 * g * max_of_lanes(longest);
    float squared_reach = (max_of_lanes(farthest) + absolute) * (1 + 4 * g);
    float doubt = (2 * absolute + 4 * g * squared_reach) * (1 + 4 * g);
    bundle_grid grid = bounds->rows.grids[work->bundle];
    float reach = sqrtf(squared_reach), moved = ROUNDING_STEPS * sqrtf((float)km->d) * grid.step;
    float errors = 2 * (moved + work->rounding);
    float *margins = bounds->margins + work->bundle * bounds->stride;
    for (int64_t first = 0; first < work->count; first += LANES) {
        // The squared distances differ by at least `lead`, and the smaller distance is at most
        // `reach`.
        vec lead = vec_max(2 * vec_load(work->gaps + first) * (1 - 4 * g) - doubt, splat(0));
        vec apart = lead / (vec_sqrt(squared_reach + lead) + reach + grid.step) * (1 - 4 * g);
        vec_store(work->margins + first, (apart - errors) * ROUND_DOWN);
    }
    if (bounds->group_size == 1)
        for (int64_t i = 0; i < work->count; i++) margins[work->listed[i]] = work->margins[i];
    else store_group_margins(bounds, work, margins);
    return (doubt + errors * (2 * reach + errors)) * 0.501f;
}

INLINE void relabel_position(lloyd_state *km, int64_t position, int32_t label, move **moves) {
    const bundle_state *bounds = km->bounds;
    int32_t row = bounds->rows.order[position];
    *(*moves)++ = (move){row, bounds->labels[position]};
    bounds->labels[position] = km->labels[row] = label;
}

// These are the positions of the rows that rounding left undecided.
typedef struct {
    int32_t positions[SEARCH_ROWS];
    int64_t count;
} doubtful_rows;

// A contender is a center within `widest_gap` of a row's best score. This relabels the rows that
// have only one, and adds the others to `doubtful`.
static void pick_winners(lloyd_state *km, const workspace *work, float widest_gap,
                         doubtful_rows *doubtful, move **moves) {
    const bundle_state *bounds = km->bounds;
    // Each contender adds its number plus k, so a sum below 2 k identifies a single contender.
    vec sums[BUNDLE_VECS], k = splat((float)km->k);
    FOR_UNROLLED(v, BUNDLE_VECS) sums[v] = splat(0);
    for (int64_t first = 0; first < work->count; first += LANES) {
        mask contends = lanes_at_most(vec_load(work->gaps + first), splat(widest_gap));
        FOR_EACH_BIT(lane, mask_bits(contends) & first_lanes(work->count - first)) {
            const float *scores = work->scores + (first + lane) * BUNDLE_ROWS;
            vec vote = k + (float)work->listed[first + lane];
            FOR_UNROLLED(v, BUNDLE_VECS)
                sums[v] +=
                    vec_where(lanes_at_most(gap_of(scores, work->best, v), splat(widest_gap)), vote,
                              splat(0));
        }
    }
    int64_t first = work->bundle * BUNDLE_ROWS;
    int32_t winners[BUNDLE_ROWS];
    uint64_t kept = 0;
    FOR_UNROLLED(v, BUNDLE_VECS) {
        vec labels = __builtin_convertvector(load_ints(bounds->labels + first + v * LANES), vec);
        store_ints(winners + v * LANES, __builtin_convertvector(vec_min(sums[v] - k, k), ivec));
        kept |= (uint64_t)mask_bits(lanes_equal(sums[v] - k, labels)) << v * LANES;
    }
    uint64_t changed = ~kept & ((1ull << min_int(BUNDLE_ROWS, km->n - first)) - 1);
    for (; changed; changed &= changed - 1) {
        int64_t i = __builtin_ctzll(changed), position = first + i;
        if (winners[i] >= km->k) doubtful->positions[doubtful->count++] = (int32_t)position;
        else relabel_position(km, position, winners[i], moves);
    }
}

static status settle(lloyd_state *km, int worker, doubtful_rows *doubtful, move **moves) {
    const bundle_state *bounds = km->bounds;
    int32_t rows[SEARCH_ROWS];
    search_result found;
    for (int64_t i = 0; i < doubtful->count; i++)
        rows[i] = bounds->rows.order[doubtful->positions[i]];
    TRY(search_rows(&km->search, worker, row_list(rows, doubtful->count), &found, NULL));
    for (int64_t i = 0; i < doubtful->count; i++)
        if (bounds->labels[doubtful->positions[i]] != found.label[i])
            relabel_position(km, doubtful->positions[i], found.label[i], moves);
    doubtful->count = 0;
    return OK;
}

// Here the task's range selects positions in the bundled order, not row numbers.
static status assign(lloyd_state *km, selection positions, int worker, move **moves) {
    const bundle_state *bounds = km->bounds;
    workspace *work = &bounds->workspaces[worker];
    doubtful_rows doubtful = {.count = 0};
    for (int64_t first = 0; first < positions.count; first += BUNDLE_ROWS) {
        work->bundle = (positions.first + first) / BUNDLE_ROWS;
        if (needs_renewal(km, work->bundle)) renew(km, work);
        else if (!list_candidates(bounds, km->k, work)) continue;
        stage_listed(km, work);
        unpack_bundle(&bounds->rows, work->bundle, work->panels, work->squared_norms);
        // A constant width unrolls the loop over features.
        if (km->d == 2) score_listed(km, work, 2);
        else if (km->d == 3) score_listed(km, work, 3);
        else score_listed(km, work, km->d);
        find_gaps(work);
        pick_winners(km, work, store_margins(km, work), &doubtful, moves);
        if (doubtful.count > SEARCH_ROWS - BUNDLE_ROWS) TRY(settle(km, worker, &doubtful, moves));
    }
    return doubtful.count ? settle(km, worker, &doubtful, moves) : OK;
}

static void forget(lloyd_state *km, __attribute__((unused)) int64_t row) {
    ((bundle_state *)km->bounds)->is_stale = true;
}

const bounds_method bundle_bounds = {init, loosen, assign, forget};
