// Greedy k-means++ (Arthur and Vassilvitskii 2007): draw a few trial rows with probability
// proportional to weight times squared distance from the seeds, and keep the trial that lowers the
// sum of those most. Ties: the first trial. Other methods put their own distance in place of the
// squared one.
//
// A trial at least twice as far from a row's seed as the row is cannot come nearer, so such rows
// are skipped (Raff 2021).
#include "kmeans/plusplus.h"

#include "simd/pack.h"

// A block with one column leaves most lanes empty. From this width on, `exact_distances` is faster.
#define NARROWEST_PAIRED 16

// Plain distances often tie exactly, so `spread_rows` does not let rounding choose between trials.
#define TIED_SHARE 0x1p-40

INLINE const double *chances_of(const seeding *s) { return s->chances ? s->chances : s->weights; }

// Before the first seed, `closest` is 1 and rows are drawn by weight alone.
INLINE double mass_of(const seeding *s, int64_t row) {
    return weight_of(chances_of(s), row) * s->closest[row];
}

// Sums the leaves whose bit is set, and then the task.
static void sum_mass(seeding *s, int64_t task, uint64_t leaves) {
    double *leaf_mass = s->leaf_mass + task * LEAVES_PER_TASK;
    const double *chances = chances_of(s);
    for (; leaves; leaves &= leaves - 1) {
        int leaf = __builtin_ctzll(leaves);
        selection rows = block_of(s->n, LEAF_ROWS, task * LEAVES_PER_TASK + leaf);
        vec sums = {0};
        for (int64_t i = 0; i < rows.count; i += LANES) {
            int64_t count = min_int(LANES, rows.count - i);
            vec weights = chances ? vec_load_first(chances + rows.first + i, count) : splat(1);
            sums += weights * vec_load_first(s->closest + rows.first + i, count);
        }
        leaf_mass[leaf] = sum_of_lanes(sums);
    }
    vec sums = {0};
    for (int leaf = 0; leaf < LEAVES_PER_TASK; leaf += LANES) sums += vec_load(leaf_mass + leaf);
    s->task_mass[task] = sum_of_lanes(sums);
}

// Returns the entry whose mass contains `*target`, and sets `*target` to the offset within it. If
// rounding carries the target past the end, it returns the last entry that has any mass.
static int64_t locate(const double *masses, int64_t count, double *target) {
    int64_t last = 0;
    for (int64_t i = 0; i < count; i++) {
        if (*target < masses[i]) return i;
        *target -= masses[i];
        if (masses[i] > 0) last = i;
    }
    *target = INFINITY;
    return last;
}

static int32_t draw_row(const seeding *s, double target) {
    int64_t leaf = locate(s->task_mass, s->n_tasks, &target) * LEAVES_PER_TASK;
    leaf += locate(s->leaf_mass + leaf, LEAVES_PER_TASK, &target);
    selection rows = block_of(s->n, LEAF_ROWS, leaf);
    double masses[LEAF_ROWS];
    for (int64_t i = 0; i < rows.count; i++) masses[i] = mass_of(s, rows.first + i);
    return (int32_t)(rows.first + locate(masses, rows.count, &target));
}

static double total_mass(const seeding *s) {
    double total = 0;
    for (int64_t task = 0; task < s->n_tasks; task++) total += s->task_mass[task];
    return total;
}

// Fills the worker's block with the squared distances from `rows` to `to`.
static status measure(const seeding *s, int worker, selection rows, selection to) {
    block_scratch *block = &s->scratch[worker];
    if (s->distances.kind != PRECOMPUTED) return distance_block(&s->distances, rows, to, block);
    // The table is symmetric, and a few of its rows are much quicker to read than a few columns.
    block->stride = round_up(to.count, LANES);
    for (int64_t j = 0; j < to.count; j++)
        for (int64_t i = 0; i < rows.count; i++) {
            int64_t a = selected(to, j), b = selected(rows, i);
            block->doubles[i * block->stride + j] =
                a == b ? 0 : dense_value(&s->distances.rows, a, b);
        }
    return OK;
}

status measure_to_row(const seeding *s, int worker, selection rows, int32_t row, double *out) {
    const matrix *X = &s->distances.rows;
    bool is_plain = s->distances.kind == SQEUCLIDEAN && !s->distances.weights && !is_sparse(X);
    if (is_plain && X->n_cols >= NARROWEST_PAIRED) {
        int32_t listed[BLOCK_ROWS], same[BLOCK_ROWS];
        for (int64_t i = 0; i < rows.count; i++) {
            listed[i] = (int32_t)selected(rows, i);
            same[i] = row;
        }
        exact_distances(&s->distances, listed, same, rows.count, out);
        return checkpoint(s->ctx);
    }
    const block_scratch *block = &s->scratch[worker];
    TRY(measure(s, worker, rows, row_list(&row, 1)));
    for (int64_t i = 0; i < rows.count; i++) out[i] = block->doubles[i * block->stride];
    return OK;
}

INLINE void give_row(const seeding *s, int64_t row, int32_t seed, double squared) {
    s->closest[row] = squared;
    s->owner[row] = seed;
    if (s->radii) s->radii[row] = screen_radius(&s->map, sqrt(squared));
}

static status reset_rows(void *argument, int64_t task, int worker) {
    seeding *s = argument;
    selection all = block_of(s->n, TASK_ROWS, task);
    for (int64_t first = 0; first < all.count; first += BLOCK_ROWS) {
        selection rows = slice(all, first, BLOCK_ROWS);
        double squared[BLOCK_ROWS];
        if (s->n_seeds) TRY(measure_to_row(s, worker, rows, s->seeds[0], squared));
        for (int64_t i = 0; i < rows.count; i++)
            give_row(s, rows.first + i, 0, s->n_seeds ? squared[i] : 1);
    }
    sum_mass(s, task, UINT64_MAX);
    return OK;
}

// Returns the share of a seed's distance to a trial within which the trial cannot win that seed's
// rows. It is 0 unless the triangle inequality is known to hold.
static double safe_share(metric_kind kind) {
    if (kind == SQEUCLIDEAN) return 0.25;
    return kind == EUCLIDEAN || kind == MANHATTAN || kind == CHEBYSHEV ? 0.5 : 0;
}

static status bound_seeds(void *argument, int64_t task, int worker) {
    seeding *s = argument;
    selection seeds = slice(row_list(s->seeds, s->n_seeds), task * BLOCK_ROWS, BLOCK_ROWS);
    const block_scratch *block = &s->scratch[worker];
    double half = safe_share(s->distances.kind);
    TRY(measure(s, worker, seeds, s->trials));
    for (int64_t i = 0; i < seeds.count; i++) {
        const double *distances = block->doubles + i * block->stride;
        double nearest = distances[0];
        for (int64_t t = 1; t < s->trials.count; t++)
            nearest = distances[t] < nearest ? distances[t] : nearest;
        s->safe_within[task * BLOCK_ROWS + i] = nearest * half * (1 - 100 * SPARSE_SLACK);
    }
    return OK;
}

int64_t list_exposed(const seeding *s, selection rows, int32_t *exposed) {
    const double *closest = s->closest, *safe_within = s->safe_within;
    const int32_t *owner = s->owner;
    int32_t *end = exposed;
    int64_t row = rows.first, last = rows.first + rows.count;
    for (; row + LANES <= last; row += LANES) {
        mask beyond = lanes_less(vec_lookup(safe_within, owner + row), vec_load(closest + row));
        end = append_lanes(end, mask_bits(beyond), row);
    }
    for (; row < last; row++)
        if (safe_within[owner[row]] < closest[row]) *end++ = (int32_t)row;
    return end - exposed;
}

// Adds these rows' gains for one vector of trials, and marks the trials that win them.
static void add_gains(const seeding *s, selection rows, const block_scratch *block, int64_t first,
                      double *gains, uint32_t *winning) {
    const double *distances = block->doubles + first, *closest = s->closest, *weights = s->weights;
    int64_t stride = block->stride;
    unsigned used = first_lanes(s->trials.count - first);
    vec sums = vec_load(gains + first);
    for (int64_t i = 0; i < rows.count; i++) {
        vec gain = vec_max(closest[rows.index[i]] - vec_load(distances + i * stride), splat(0));
        winning[i] |= (mask_bits(lanes_less(splat(0), gain)) & used) << first;
        sums += weights ? gain * weights[rows.index[i]] : gain;
    }
    vec_store(gains + first, sums);
}

static status weigh_rows(void *argument, int64_t task, int worker) {
    seeding *s = argument;
    int32_t listed[TASK_ROWS + 16];
    selection exposed = row_list(listed, list_exposed(s, block_of(s->n, TASK_ROWS, task), listed));
    double *gains = memset(s->gains + task * MOST_TRIALS, 0, MOST_TRIALS * sizeof(double));
    contested_row *contested = s->contested + task * TASK_ROWS, *end = contested;
    for (int64_t first = 0; first < exposed.count; first += BLOCK_ROWS) {
        selection rows = slice(exposed, first, BLOCK_ROWS);
        uint32_t winning[BLOCK_ROWS] = {0};
        TRY(measure(s, worker, rows, s->trials));
        for (int64_t t = 0; t < s->trials.count; t += LANES)
            add_gains(s, rows, &s->scratch[worker], t, gains, winning);
        for (int64_t i = 0; i < rows.count; i += LANES) {
            unsigned any = 0;
            FOR_UNROLLED(lane, LANES) any |= (unsigned)(winning[i + lane] != 0) << lane;
            FOR_EACH_BIT(lane, any)
                *end++ = (contested_row){rows.index[i + lane], winning[i + lane]};
        }
    }
    s->n_contested[task] = (int32_t)(end - contested);
    return OK;
}

// Sets `winner` to the best of the trials.
static status weigh_trials(seeding *s, selection trials, double *best_gain) {
    s->trials = trials;
    if (safe_share(s->distances.kind))
        TRY(parallel_for(s->ctx, ceil_div(s->n_seeds, BLOCK_ROWS), bound_seeds, s));
    s->favorite = -1;
    if (s->route != SEEDING_EXACT) return weigh_by_bounds(s, best_gain);
    TRY(parallel_for(s->ctx, s->n_tasks, weigh_rows, s));
    double gains[MOST_TRIALS], slack = s->tied_share ? s->tied_share * total_mass(s) : 0;
    *best_gain = 0;
    for (int t = 0; t < trials.count; t++) {
        gains[t] = total_gain(s, t);
        *best_gain = fmax(*best_gain, gains[t]);
    }
    s->winner = 0;
    while (s->winner + 1 < trials.count && !(gains[s->winner] >= *best_gain - slack)) s->winner++;
    return OK;
}

static status hand_over_rows(void *argument, int64_t task, int worker) {
    seeding *s = argument;
    int32_t listed[TASK_ROWS], positions[TASK_ROWS];
    int64_t count = 0;
    for (int64_t at = task * TASK_ROWS, end = at + s->n_contested[task]; at < end; at++) {
        listed[count] = s->contested[at].row;
        positions[count] = (int32_t)at;
        count += s->contested[at].trials >> s->winner & 1;
    }
    bool is_measured = s->winner == s->favorite;
    uint64_t leaves = 0;
    for (int64_t first = 0; first < count; first += BLOCK_ROWS) {
        selection rows = slice(row_list(listed, count), first, BLOCK_ROWS);
        double squared[BLOCK_ROWS];
        if (!is_measured) TRY(measure_to_row(s, worker, rows, s->trials.index[s->winner], squared));
        for (int64_t i = 0; i < rows.count; i++) {
            give_row(s, rows.index[i], (int32_t)s->n_seeds,
                     is_measured ? s->to_favorite[positions[first + i]] : squared[i]);
            leaves |= (uint64_t)1 << rows.index[i] % TASK_ROWS / LEAF_ROWS;
        }
    }
    sum_mass(s, task, leaves);
    return OK;
}

// A seed's distance to itself need not be 0 under every metric, so its chance is removed.
static void withdraw_row(seeding *s, int32_t row) {
    if (!s->chances) return;
    s->chances[row] = 0;
    sum_mass(s, row / TASK_ROWS, (uint64_t)1 << row % TASK_ROWS / LEAF_ROWS);
}

static status add_best_trial(seeding *s, selection trials, int32_t *chosen) {
    double best_gain = -1, gain;
    for (int64_t first = 0; first < trials.count; first += MOST_TRIALS) {
        TRY(weigh_trials(s, slice(trials, first, MOST_TRIALS), &gain));
        if (gain > best_gain) {
            best_gain = gain;
            *chosen = trials.index[first + s->winner];
        }
    }
    if (trials.count > MOST_TRIALS) TRY(weigh_trials(s, row_list(chosen, 1), &gain));
    withdraw_row(s, *chosen);
    return parallel_for(s->ctx, s->n_tasks, hand_over_rows, s);
}

static status allocate(seeding *s, arena *memory, int64_t n_clusters) {
    ALLOCATE(memory, s->closest, s->n);
    ALLOCATE(memory, s->owner, s->n);
    ALLOCATE(memory, s->contested, s->n);
    ALLOCATE(memory, s->to_favorite, s->n);
    ALLOCATE(memory, s->n_contested, s->n_tasks);
    ALLOCATE_ZEROS(memory, s->is_crowded, s->n_tasks);
    ALLOCATE(memory, s->leaf_mass, s->n_tasks * LEAVES_PER_TASK);
    ALLOCATE(memory, s->task_mass, s->n_tasks);
    ALLOCATE(memory, s->gains, s->n_tasks * MOST_TRIALS);
    ALLOCATE_ZEROS(memory, s->safe_within, n_clusters);
    int n_workers = workers_for(s->ctx, max_int(s->n_tasks, ceil_div(n_clusters, BLOCK_ROWS)));
    return allocate_block_scratch(s->ctx, memory, &s->distances, n_workers, &s->scratch);
}

// The caller sets the context, distances, weights and `seeds` of `s`. It stops when no mass is left
// or the mass is not finite, and `mass` gets its last value.
static status pick_seeds(seeding *s, arena *memory, int64_t k, int64_t n_trials,
                         const double *uniforms, double *mass) {
    s->n = s->distances.rows.n_rows;
    s->n_tasks = ceil_div(s->n, TASK_ROWS);
    int32_t *trials;
    ALLOCATE(memory, trials, n_trials);
    TRY(allocate(s, memory, k));
    TRY(plan_seeding(s, memory, k, n_trials));

    TRY(parallel_for(s->ctx, s->n_tasks, reset_rows, s));
    *mass = total_mass(s);
    if (s->chances && !(*mass > 0)) return OK;
    s->seeds[s->n_seeds++] = draw_row(s, *uniforms++ * *mass);
    withdraw_row(s, s->seeds[0]);
    TRY(parallel_for(s->ctx, s->n_tasks, reset_rows, s));
    for (; s->n_seeds < k; s->n_seeds++) {
        *mass = total_mass(s);
        if (!(*mass > 0 && *mass < INFINITY)) return OK;
        for (int64_t t = 0; t < n_trials; t++) trials[t] = draw_row(s, *uniforms++ * *mass);
        TRY(add_best_trial(s, row_list(trials, n_trials), &s->seeds[s->n_seeds]));
        report_progress(s->ctx, (double)s->n_seeds / (double)k);
    }
    return OK;
}

static status seed_centers(context *ctx, const kmeans_problem *problem, metric_kind kind,
                           int64_t n_trials, const double *uniforms, int32_t *chosen) {
    SCOPED_ARENA(memory);
    seeding s = {ctx, .weights = problem->weights, .magnitude = problem->magnitude,
                 .seeds = chosen};
    s.distances =
        (pairs){.kind = kind, .rows = problem->X, .columns = problem->X, .deciding = true};
    double mass;
    TRY(pick_seeds(&s, &memory, problem->n_clusters, n_trials, uniforms, &mass));
    if (s.n_seeds < problem->n_clusters && !isfinite(mass)) return OVERFLOWED;
    // If seeds are missing, every row lies on a seed already.
    for (int64_t c = s.n_seeds; c < problem->n_clusters; c++) chosen[c] = chosen[0];
    return OK;
}

status kmeans_plusplus(context *ctx, const kmeans_problem *problem, int64_t n_trials,
                       const double *uniforms, int32_t *chosen) {
    return seed_centers(ctx, problem, SQEUCLIDEAN, n_trials, uniforms, chosen);
}

status kmedians_plusplus(context *ctx, const kmeans_problem *problem, int64_t n_trials,
                         const double *uniforms, int32_t *chosen) {
    return seed_centers(ctx, problem, MANHATTAN, n_trials, uniforms, chosen);
}

status spread_rows(context *ctx, const pairs *source, const uint8_t *barred, const double *weights,
                   int64_t k, int64_t n_trials, const double *uniforms, int32_t *chosen,
                   int64_t *n_chosen) {
    SCOPED_ARENA(memory);
    seeding s = {ctx, .weights = weights, .distances = *source, .tied_share = TIED_SHARE,
                 .seeds = chosen};
    ALLOCATE(&memory, s.chances, source->rows.n_rows);
    for (int64_t row = 0; row < source->rows.n_rows; row++)
        s.chances[row] = barred && barred[row] ? 0 : weight_of(weights, row);
    double mass;
    TRY(pick_seeds(&s, &memory, k, n_trials, uniforms, &mass));
    *n_chosen = s.n_seeds;
    return OK;
}
