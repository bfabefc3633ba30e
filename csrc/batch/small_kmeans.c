// k-means for a problem that fits in cache, where setting up filters and bounds would cost more
// than they save. It computes every exact distance, and takes the same steps as kmeans/plusplus.c
// and kmeans/lloyd.c. Those take over for large problems, and once a cluster is empty.
//
// This copy of the two methods is 2 to 4 times as fast as they are on problems of tens or hundreds
// of rows and a few centers (`bench/thresholds.py kmeans-batch`).
#include "batch/batch.h"
#include "simd/pack.h"
#include "simd/two_sum.h"

// From this many coordinate pairs in one assignment on, bounds save time.
#define MOST_PAIRS (1 << 18)
#define MOST_ROWS 8192

typedef struct {
    const matrix *X;
    int64_t n, d, k, padded, stride;
    double *panels;
    double *closest, *trial_distances; // `closest` has `padded` values, and so has each trial.
    double *assigned, *previous;       // Labels as doubles, `padded` of each.
    double *centers;                   // k x stride
    double *sums;                      // k x (`stride` values, then their errors)
    double *sizes;
} small_problem;

static status load(small_problem *p, arena *memory, const kmeans_problem *problem) {
    const matrix *X = &problem->X;
    int64_t n = X->n_rows, d = X->n_cols, k = problem->n_clusters;
    int64_t padded = round_up(n, PANEL), stride = round_up(d, LANES);
    int64_t n_columns = default_trials(k);
    *p = (small_problem){X, n, d, k, padded, stride};
    ALLOCATE(memory, p->panels, padded * (d + 3 + n_columns) + k * (3 * stride + 1));
    p->closest = p->panels + padded * d;
    p->assigned = p->closest + padded;
    p->previous = p->assigned + padded;
    p->trial_distances = p->previous + padded;
    p->centers = p->trial_distances + n_columns * padded;
    p->sums = p->centers + k * stride;
    p->sizes = p->sums + 2 * k * stride;
    memset(p->panels + (padded - PANEL) * d, 0, PANEL * d * sizeof(double));
    for (int64_t first = 0; first < n; first += PANEL)
        pack_panel(X, slice(row_range(0, n), first, PANEL), all_features(X), NULL,
                   p->panels + first * d);
    return OK;
}

INLINE void measure(int n_points, tile squared, const small_problem *p, int64_t first,
                    const double *points) {
    const double *rows[TILE_ROWS];
    FOR_UNROLLED(r, n_points) rows[r] = points + r * p->stride;
    tile_fill(squared, 0);
    tile_accumulate(squared, add_rounded_squared_difference, NULL,
                    (tile_shape){n_points, TILE_VECS}, p->panels + first * p->d, rows, p->d);
}

// Leaves the row in `point`. Padding is at distance 0, so that it has no mass.
static void distances_to_row(const small_problem *p, int64_t row, double *point, double *out) {
    stage_rows(p->X, row_range(row, 1), all_features(p->X), NULL, point, p->stride);
    for (int64_t first = 0; first < p->n; first += PANEL) {
        tile squared;
        measure(1, squared, p, first, point);
        FOR_TILE_VECS(v) vec_store(out + first + v * LANES, squared[0][v]);
    }
    memset(out + p->n, 0, (p->padded - p->n) * sizeof *out);
}

// Running totals of `closest`, one for each panel. Returns the last.
static double sum_mass(const small_problem *p, double *reached) {
    double total = 0;
    for (int64_t first = 0; first < p->n; first += PANEL) {
        vec mass = {0};
        FOR_TILE_VECS(v) mass += vec_load(p->closest + first + v * LANES);
        *reached++ = total += sum_of_lanes(mass);
    }
    return total;
}

// `target` is below the total. If rounding carries it past a panel, its last row with mass is
// drawn.
static int64_t draw_row(const small_problem *p, const double *reached, double target) {
    int64_t panel = 0, last = 0;
    for (int64_t i = 0; i < p->padded / PANEL - 1; i++) panel += reached[i] <= target;
    double mass = panel ? reached[panel - 1] : 0;
    for (int64_t row = panel * PANEL; row < (panel + 1) * PANEL; row++) {
        last = p->closest[row] > 0 && mass <= target ? row : last;
        mass += p->closest[row];
    }
    return last;
}

// Gains are summed in row order, as their rounding decides between trials that are equally good.
static int64_t first_best_trial(const small_problem *p, int64_t n_trials) {
    double best_gain = -1;
    int64_t best = 0;
    for (int64_t t = 0; t < n_trials; t++) {
        double gain = 0;
        for (int64_t i = 0; i < p->n; i++)
            gain += fmax(p->closest[i] - p->trial_distances[t * p->padded + i], 0);
        if (gain > best_gain) {
            best_gain = gain;
            best = t;
        }
    }
    return best;
}

static int64_t best_trial(const small_problem *p, const int64_t *trials, int64_t n_trials) {
    double best_gain = -1, runner_up = -1;
    int64_t best = 0;
    for (int64_t t = 0; t < n_trials; t++) {
        const double *distances = p->trial_distances + t * p->padded;
        vec gains = {0};
        for (int64_t i = 0; i < p->n; i += LANES)
            gains += vec_max(vec_load(p->closest + i) - vec_load(distances + i), splat(0));
        double gain = sum_of_lanes(gains);
        if (gain > best_gain) {
            runner_up = best_gain;
            best_gain = gain;
            best = t;
        } else if (gain > runner_up && trials[t] != trials[best]) runner_up = gain;
    }
    bool close = runner_up >= best_gain * (1 - 4 * MOST_ROWS * DBL_EPSILON);
    return close ? first_best_trial(p, n_trials) : best;
}

static void seed(const small_problem *p, const double *uniforms, int32_t *chosen) {
    int64_t n_trials = default_trials(p->k), trials[16];
    double *reached = p->previous; // Not in use yet.
    chosen[0] = (int32_t)min_int((int64_t)(*uniforms++ * (double)p->n), p->n - 1);
    distances_to_row(p, chosen[0], p->centers, p->closest);
    for (int64_t c = 1; c < p->k; c++) {
        double total = sum_mass(p, reached);
        chosen[c] = chosen[0];
        if (total == 0) continue;
        for (int64_t t = 0; t < n_trials; t++)
            trials[t] = draw_row(p, reached, *uniforms++ * total);
        for (int64_t t = 0; t < n_trials; t++)
            distances_to_row(p, trials[t], p->centers, p->trial_distances + t * p->padded);
        int64_t best = best_trial(p, trials, n_trials);
        const double *distances = p->trial_distances + best * p->padded;
        chosen[c] = (int32_t)trials[best];
        for (int64_t i = 0; i < p->padded; i += LANES)
            vec_store(p->closest + i, vec_min(vec_load(p->closest + i), vec_load(distances + i)));
    }
}

INLINE void compare(int n_centers, const small_problem *p, int64_t first, int64_t c, vec *best,
                    vec *label) {
    tile squared;
    measure(n_centers, squared, p, first, p->centers + c * p->stride);
    FOR_TILE(((tile_shape){n_centers, TILE_VECS}), r, v) {
        label[v] = vec_where(lanes_less(squared[r][v], best[v]), splat((double)(c + r)), label[v]);
        best[v] = vec_min(squared[r][v], best[v]);
    }
}

static void assign(small_problem *p) {
    double *spare = p->previous;
    p->previous = p->assigned;
    p->assigned = spare;
    for (int64_t first = 0; first < p->n; first += PANEL) {
        vec best[TILE_VECS], label[TILE_VECS] = {0};
        FOR_TILE_VECS(v) best[v] = splat(INFINITY);
        int64_t c = 0;
        for (; c + 2 <= p->k; c += 2) compare(2, p, first, c, best, label);
        if (c < p->k) compare(1, p, first, c, best, label);
        FOR_TILE_VECS(v) {
            vec_store(p->closest + first + v * LANES, best[v]);
            vec_store(p->assigned + first + v * LANES, label[v]);
        }
    }
}

INLINE void add_row(const small_problem *p, int64_t cluster, int64_t row, double sign) {
    double *sum = p->sums + 2 * cluster * p->stride;
    p->sizes[cluster] += sign;
    for (int64_t j = 0; j < p->d; j += LANES)
        add_vector(sum + j, p->stride,
                   sign * wide_load_first_as(p->X->type, p->X->values, row * p->d + j,
                                             min_int(LANES, p->d - j)));
}

// Updates the clusters' sums. Returns false if a cluster is then empty.
static bool apply_moves(const small_problem *state, bool from_nothing) {
    const small_problem p = *state; // A copy that no store can alias.
    if (from_nothing) {
        memset(p.sums, 0, p.k * (2 * p.stride + 1) * sizeof(double));
        for (int64_t row = 0; row < p.n; row++) add_row(&p, (int64_t)p.assigned[row], row, 1);
    }
    for (int64_t i = 0; !from_nothing && i < p.n; i += LANES) {
        unsigned same = mask_bits(lanes_equal(vec_load(p.assigned + i), vec_load(p.previous + i)));
        FOR_EACH_BIT(lane, ~same & first_lanes(p.n - i)) {
            add_row(&p, (int64_t)p.previous[i + lane], i + lane, -1);
            add_row(&p, (int64_t)p.assigned[i + lane], i + lane, 1);
        }
    }
    for (int64_t c = 0; c < p.k; c++)
        if (p.sizes[c] == 0) return false;
    return true;
}

// Returns the total squared shift.
static double move_centers(const small_problem *p) {
    vec shift = {0};
    for (int64_t c = 0; c < p->k; c++)
        for (int64_t j = 0; j < p->d; j += LANES) {
            const double *sum = p->sums + 2 * c * p->stride + j;
            vec mean = mean_of(vec_load(sum), vec_load(sum + p->stride), p->sizes[c], 0);
            vec step = mean - vec_load(p->centers + c * p->stride + j);
            shift += step * step;
            vec_store(p->centers + c * p->stride + j, mean);
        }
    return sum_of_lanes(shift);
}

static double total_cost(const small_problem *p) {
    vec sums = {0};
    for (int64_t i = 0; i < p->n; i += LANES)
        sums += vec_load_first(p->closest + i, min_int(LANES, p->n - i));
    return sum_of_lanes(sums);
}

// From the squared distances to the mean of all rows, which it leaves in the first center.
static double mean_variance(const small_problem *p) {
    for (int64_t j = 0; j < p->d; j += LANES) {
        vec sum = {0}, error = {0};
        for (int64_t c = 0; c < p->k; c++) {
            ADD_EXACTLY(sum, error, vec_load(p->sums + 2 * c * p->stride + j));
            error += vec_load(p->sums + (2 * c + 1) * p->stride + j);
        }
        vec_store(p->centers + j, mean_of(sum, error, (double)p->n, 0));
    }
    for (int64_t first = 0; first < p->n; first += PANEL) {
        tile squared;
        measure(1, squared, p, first, p->centers);
        FOR_TILE_VECS(v) vec_store(p->closest + first + v * LANES, squared[0][v]);
    }
    return total_cost(p) / (double)(p->n * p->d);
}

// False if a cluster fell empty, in which case it has written nothing.
static bool descend(small_problem *p, const lloyd_options *options, const int32_t *seeds,
                    double *centers, int32_t *labels, lloyd_result *result) {
    stage_rows(p->X, row_list(seeds, p->k), all_features(p->X), NULL, p->centers, p->stride);
    double limit = 0;
    for (result->n_iter = 1;; result->n_iter++) {
        assign(p);
        if (!apply_moves(p, result->n_iter == 1)) return false;
        if (result->n_iter == 1 && options->tol > 0) {
            limit = options->tol * mean_variance(p);
            stage_rows(p->X, row_list(seeds, 1), all_features(p->X), NULL, p->centers, p->stride);
        }
        if (has_settled(0, move_centers(p), limit) || result->n_iter == options->max_iter) break;
    }
    for (int64_t at = 0; p->X->type == FLOAT32 && at < p->k * p->stride; at++)
        p->centers[at] = (float)p->centers[at];
    assign(p);
    if (!apply_moves(p, false)) return false;
    for (int64_t c = 0; c < p->k; c++)
        memcpy(centers + c * p->d, p->centers + c * p->stride, p->d * sizeof *centers);
    for (int64_t row = 0; row < p->n; row++) labels[row] = (int32_t)p->assigned[row];
    result->inertia = total_cost(p);
    result->n_occupied = p->k;
    return true;
}

// The routes of the engine "kmeans_batch" are "small", which is this file's, and "lloyd".
static bool plans_small(const context *ctx, const kmeans_problem *problem) {
    static const char *const names[] = {"lloyd", "small"};
    int64_t n = problem->X.n_rows, n_pairs = n * problem->n_clusters * problem->X.n_cols;
    int forced = forced_route_index(ctx, "kmeans_batch", names, 2);
    bool is_small =
        !problem->weights && n <= MOST_ROWS && (forced < 0 ? n_pairs <= MOST_PAIRS : forced);
    note_route(ctx, "kmeans_batch", "%s", names[is_small]);
    return is_small;
}

status seeded_kmeans(context *ctx, const kmeans_problem *problem, const lloyd_options *options,
                     int64_t n_init, const double *uniforms, double *centers, int32_t *labels,
                     lloyd_result *result) {
    SCOPED_ARENA(memory);
    int64_t n = problem->X.n_rows, d = problem->X.n_cols, k = problem->n_clusters;
    bool is_small = plans_small(ctx, problem);
    small_problem small;
    int32_t *seeds, *own_labels = labels;
    double *own_centers = centers;
    ALLOCATE(&memory, seeds, k);
    if (is_small) TRY(load(&small, &memory, problem));
    for (int64_t start = 0; start < n_init; start++, uniforms += uniforms_per_start(k)) {
        lloyd_result fit;
        if (start > 0) TRY(checkpoint(ctx));
        if (start == 1) {
            ALLOCATE(&memory, own_centers, k * d);
            ALLOCATE(&memory, own_labels, n);
        }
        if (is_small) seed(&small, uniforms, seeds);
        else TRY(kmeans_plusplus(ctx, problem, default_trials(k), uniforms, seeds));
        if (!is_small || !descend(&small, options, seeds, own_centers, own_labels, &fit)) {
            for (int64_t at = 0; at < k * d; at++)
                own_centers[at] = stored_value(&problem->X, seeds[at / d] * d + at % d);
            TRY(lloyd(ctx, problem, options, own_centers, own_labels, &fit));
        }
        if (start > 0 && fit.inertia >= result->inertia * (1 - SAME_INERTIA)) continue;
        *result = fit;
        if (start == 0) continue;
        memcpy(centers, own_centers, k * d * sizeof *centers);
        memcpy(labels, own_labels, n * sizeof *labels);
    }
    return OK;
}
