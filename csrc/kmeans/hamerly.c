// Keeps one bound for each row (Hamerly 2010), for few centers or few features. Only the difference
// of the lower and upper bound is stored. It is the margin by which the row's center beats all
// others.
//
// In each iteration a margin shrinks by a loss: the drift of the row's center plus the largest
// drift of any other. With few features, most centers are too far from a cluster to take any of its
// rows. A "local" loss ignores those, and needs the cluster's radius.
#include "kmeans/lloyd.h"

// With more features a cluster's radius reaches nearly all centers.
#define WIDEST_LOCAL 6

typedef struct {
    float *margins;
    float *losses; // This is how much the last drift shrinks each cluster's margins.
    // The remaining fields are used only for local losses.
    int64_t stride;
    float *drift;
    float *radii;    // These bound the distance from each center to any of its rows.
    float *measured; // For each worker and cluster: the largest squared distance seen.
    float *centers;  // Staged, feature by feature.
} hamerly;

static status init(lloyd_state *km, arena *memory) {
    hamerly *bounds;
    ALLOCATE_ZEROS(memory, bounds, 1);
    ALLOCATE(memory, bounds->margins, km->n);
    ALLOCATE(memory, bounds->losses, km->k);
    km->bounds = bounds;
    // Local losses compare all pairs of centers, which must cost much less than a pass over the
    // rows.
    if (is_sparse(&km->problem->X) || km->d > WIDEST_LOCAL || km->k * km->k > km->n) return OK;
    bounds->stride = round_up(km->k, CACHE_LINE);
    ALLOCATE_ZEROS(memory, bounds->drift, bounds->stride);
    ALLOCATE_ZEROS(memory, bounds->radii, km->k);
    ALLOCATE_ZEROS(memory, bounds->measured, km->search.n_workers * bounds->stride);
    ALLOCATE_ZEROS(memory, bounds->centers, km->d * bounds->stride);
    return OK;
}

// The bounds on the radii only grow, so they are recomputed at assignments 4, 16, 64 and so on.
static bool renews_radii(int64_t assignment) {
    return assignment > 1 && __builtin_popcountll(assignment) == 1 &&
           __builtin_ctzll(assignment) % 2 == 0;
}

static void measure_radii(const lloyd_state *km, int worker, selection rows) {
    const hamerly *bounds = km->bounds;
    float *measured = bounds->measured + worker * bounds->stride;
    double scale = km->search.coordinates.scale;
    for (int64_t first = 0; first < rows.count; first += SEARCH_ROWS) {
        selection batch = slice(rows, first, SEARCH_ROWS);
        double errors[SEARCH_ROWS];
        squared_errors(&km->search, km->labels, batch, errors);
        for (int64_t i = 0; i < batch.count; i++) {
            float squared = (float)(errors[i] * scale * scale),
                  *largest = &measured[km->labels[selected(batch, i)]];
            if (squared > *largest) *largest = squared;
        }
    }
}

static void update_radii(const lloyd_state *km, hamerly *bounds) {
    for (int64_t c = 0; c < km->k; c++) {
        float radius = renews_radii(km->n_assignments - 1) ? 0 : bounds->radii[c];
        for (int worker = 0; worker < km->search.n_workers; worker++) {
            float *squared = &bounds->measured[worker * bounds->stride + c];
            radius = fmaxf(radius, sqrtf(*squared) * ROUND_UP + UNDERFLOW_SLACK);
            *squared = 0;
        }
        bounds->drift[c] = bound_above(&km->search, km->drift[c]);
        bounds->radii[c] = (radius + bounds->drift[c]) * ROUND_UP;
    }
}

// No row of center c had a margin above the old distance from c to the nearest other center. Each
// row is now nearer to c than to center r by at least |c - r| - 2 radius. So r can shrink a margin
// by at most the difference of those two.
static float local_loss(const lloyd_state *km, const hamerly *bounds, int32_t c) {
    const float *center = km->search.staged + c * km->search.stride;
    // `slack` and the factor on `reach` amply cover the rounding errors of these distances.
    float slack =
        0x1p-19f * (sqrtf(km->search.squared_norms[c]) + bounds->radii[c]) + UNDERFLOW_SLACK;
    vec nearest = splat(FLT_MAX), loss = {0};
    for (int pass = 0; pass < 2; pass++) {
        float reach = (min_of_lanes(nearest) + bounds->drift[c] + 2 * bounds->radii[c] + slack) *
                      (1 + 0x1p-17f);
        for (int64_t r = 0; r < km->k; r += LANES) {
            vec squared = {0}, drift = vec_load(bounds->drift + r);
            for (int64_t j = 0; j < km->d; j++)
                squared = add_squared_difference(squared,
                                                 vec_load(bounds->centers + j * bounds->stride + r),
                                                 splat(center[j]), (term_site){0});
            vec numbers = __builtin_convertvector(lane_numbers() + (int32_t)r, vec);
            vec distance = vec_where(lanes_less(numbers, splat((float)km->k)), vec_sqrt(squared),
                                     splat(INFINITY));
            distance = vec_where(lanes_equal(numbers, splat((float)c)), splat(INFINITY), distance);
            if (pass == 0) nearest = vec_min(nearest, distance + drift);
            else loss = vec_max(loss, vec_min(drift + bounds->drift[c], reach - distance));
        }
    }
    return max_of_lanes(loss) * ROUND_UP;
}

static void global_losses(const lloyd_state *km, float *losses) {
    int64_t fastest = 0;
    double runner_up = 0;
    for (int64_t c = 1; c < km->k; c++) {
        runner_up = fmax(runner_up, fmin(km->drift[c], km->drift[fastest]));
        if (km->drift[c] > km->drift[fastest]) fastest = c;
    }
    for (int64_t c = 0; c < km->k; c++) {
        double other_drift = c == fastest ? runner_up : km->drift[fastest];
        losses[c] = bound_above(&km->search, km->drift[c] + other_drift);
    }
}

static status loosen(lloyd_state *km) {
    hamerly *bounds = km->bounds;
    if (!bounds->radii || km->k == 1) {
        global_losses(km, bounds->losses);
        return OK;
    }
    update_radii(km, bounds);
    transpose(km->search.staged, km->search.stride, km->k, km->d, bounds->centers, bounds->stride);
    for (int32_t c = 0; c < km->k; c++) bounds->losses[c] = local_loss(km, bounds, c);
    return OK;
}

// Subtracts the loss from each margin, and lists the rows that have none left.
static int64_t list_unsure(const lloyd_state *km, selection rows, int32_t *unsure) {
    const hamerly *bounds = km->bounds;
    float *margins = bounds->margins;
    const float *losses = bounds->losses;
    const int32_t *labels = km->labels;
    int32_t *end = unsure;
    int64_t row = rows.first, last = rows.first + rows.count;
    for (; row + LANES <= last; row += LANES) {
        vec left = (vec_load(margins + row) - vec_lookup(losses, labels + row)) * ROUND_DOWN;
        vec_store(margins + row, left);
        end = append_lanes(end, ~mask_bits(lanes_less(splat(0), left)) & first_lanes(LANES), row);
    }
    for (; row < last; row++) {
        margins[row] = (margins[row] - losses[labels[row]]) * ROUND_DOWN;
        if (!(margins[row] > 0)) *end++ = (int32_t)row;
    }
    return end - unsure;
}

static status assign(lloyd_state *km, selection all, int worker, move **moves) {
    hamerly *bounds = km->bounds;
    float *margins = bounds->margins;
    int32_t listed[MOST_ROWS_PER_TASK + 16], *labels = km->labels;
    selection rows = km->n_assignments ? row_list(listed, list_unsure(km, all, listed)) : all;
    move *start = *moves, *end = start;
    for (int64_t first = 0; first < rows.count; first += SEARCH_ROWS) {
        selection batch = slice(rows, first, SEARCH_ROWS);
        search_result found;
        TRY(search_rows(&km->search, worker, batch, &found, NULL));
        if (rows.index) prefetch_rows(km->search.X, slice(rows, first + batch.count, PANEL));
        int32_t moved[SEARCH_ROWS + 16], *last = moved;
        for (int64_t i = 0; i < batch.count; i += LANES) {
            unsigned changed = 0;
            for (int64_t lane = 0; lane < min_int(LANES, batch.count - i); lane++) {
                int64_t row = selected(batch, i + lane);
                margins[row] = found.lower[i + lane] - found.upper[i + lane];
                changed |= (unsigned)(labels[row] != found.label[i + lane]) << lane;
            }
            last = append_lanes(last, changed, i);
        }
        for (int32_t *i = moved; i < last; i++)
            relabel(labels, &end, selected(batch, *i), found.label[*i]);
    }
    *moves = end;
    if (!bounds->radii) return OK;
    for (int64_t i = 0; i < end - start; i++) listed[i] = start[i].row;
    measure_radii(km, worker,
                  renews_radii(km->n_assignments) ? all : row_list(listed, end - start));
    return OK;
}

bool margins_are_thin(const lloyd_state *km) {
    const int64_t n_sampled = 256, n_allowed = n_sampled / 16;
    int64_t n_thin = 0;
    for (int64_t i = 0; i < n_sampled; i++) {
        int64_t row = i * km->n / n_sampled;
        n_thin += ((hamerly *)km->bounds)->margins[row] <
                  bound_above(&km->search, 2 * km->drift[km->labels[row]]);
    }
    return n_thin > n_allowed;
}

static void forget(lloyd_state *km, int64_t row) { ((hamerly *)km->bounds)->margins[row] = 0; }

const bounds_method hamerly_bounds = {init, loosen, assign, forget};
