// Evaluates the trials of k-means++ by bounds. One pass, through the screen or on the tile, lists
// the rows that each trial may win, and gives an upper bound on its gain. The most promising trial
// is then measured exactly, and after it only the trials whose bound reaches its gain.
#include "kmeans/plusplus.h"
#include "simd/vec.h"

// Covers the rounding of a distance, and of a sum over all rows.
#define GAIN_MARGIN (1 + 1e-6)

// From this many features and seeds on, a screen of bodies saves time even if heads do not.
#define FEWEST_BYTES 96
#define FEWEST_SEEDS 12
// Up to this width the triangle inequality skips most rows, and measuring the rest is faster.
#define WIDEST_MEASURED 3

static const char *const NAMES[N_SEEDING_ROUTES] = {"exact", "tile", "bodies", "screen"};

// Sets `route` to the first that is possible and wanted, from the screen downwards.
static status choose_route(seeding *s, arena *memory, int64_t n_clusters, int64_t n_trials) {
    const matrix *X = &s->distances.rows;
    int forced = forced_route_index(s->ctx, "seeding", NAMES, N_SEEDING_ROUTES);
    bool is_free = forced < 0, is_long = s->n_tasks > 1;
    if (is_free || forced == SEEDING_SCREEN) {
        double n = (double)s->n, k = (double)n_clusters;
        // Halfway through, a trial wins about 2 / k of the rows.
        screen_job job = {X, X,         n * k * (double)n_trials,
                          n, 2 * n / k, .plain_cost = COST_IN_BYTES};
        job.is_forced = !is_free;
        TRY(plan_screen(s->ctx, memory, &job, &s->map));
        s->route = SEEDING_SCREEN;
        if (s->map.depth) return OK;
    }
    bool bodies_pay = is_long && X->n_cols >= FEWEST_BYTES && n_clusters >= FEWEST_SEEDS;
    if (is_free ? bodies_pay : forced == SEEDING_BODIES) {
        TRY(plan_bodies(s->ctx, memory, X, &s->map));
        s->route = SEEDING_BODIES;
        if (s->map.scale) return OK;
    }
    bool wants_tile = is_free ? is_long && X->n_cols > WIDEST_MEASURED : forced == SEEDING_TILE;
    s->route = wants_tile && fits_the_tile_for(X->type)(s) ? SEEDING_TILE : SEEDING_EXACT;
    return OK;
}

status plan_seeding(seeding *s, arena *memory, int64_t n_clusters, int64_t n_trials) {
    const matrix *X = &s->distances.rows;
    s->route = SEEDING_EXACT;
    // Bounds are for k-means alone, and they allow no tolerance in ties.
    if (s->distances.kind == SQEUCLIDEAN && !s->tied_share)
        TRY(choose_route(s, memory, n_clusters, n_trials));
    note_route(s->ctx, "seeding", "%s", NAMES[s->route]);
    if (s->route == SEEDING_EXACT) return OK;
    if (s->route == SEEDING_TILE) return keep_panels_for(X->type)(s, memory, n_clusters);
    ALLOCATE(memory, s->radii, s->n);
    TRY(allocate_bands(memory, &s->map, workers_for(s->ctx, s->n_tasks), MOST_TRIALS, &s->bands));
    return screen_matrix(s->ctx, memory, &s->map, X, &s->screened);
}

// A crowded task tries listing its exposed rows again after this many seeds.
#define SEEDS_PER_LOOK 8

selection rows_to_bound(const seeding *s, int64_t task, int32_t *listed) {
    selection all = block_of(s->n, TASK_ROWS, task);
    if (s->is_crowded[task] && s->n_seeds % SEEDS_PER_LOOK) return all;
    int64_t count = list_exposed(s, all, listed);
    s->is_crowded[task] = 2 * count > all.count; // Consecutive rows are quicker to read.
    return s->is_crowded[task] ? all : row_list(listed, count);
}

static status bound_gains_by_screen(void *argument, int64_t task, int worker) {
    seeding *s = argument;
    screen_band *band = &s->bands[worker];
    int32_t listed[TASK_ROWS + 16];
    selection exposed = rows_to_bound(s, task, listed);
    double *gains = memset(s->gains + task * MOST_TRIALS, 0, MOST_TRIALS * sizeof(double));
    contested_row *contested = s->contested + task * TASK_ROWS, *end = contested;
    load_queries(band, &s->screened, s->trials);
    for (int64_t first = 0; first < exposed.count; first += BLOCK_COLUMNS) {
        selection rows = slice(exposed, first, BLOCK_COLUMNS);
        uint32_t may_win[BLOCK_COLUMNS] = {0};
        for (int64_t j = 0; j < rows.count; j++)
            band->column_radii[j] = s->radii[selected(rows, j)];
        load_columns(band, &s->screened, rows, true);
        int64_t count = screen_strip(band, 0);
        for (const open_pair *pair = band->pairs; pair < band->pairs + count; pair++) {
            int64_t row = selected(rows, pair->column);
            double least = pair->floor / s->map.scale,
                   gain = s->closest[row] - least * least / GAIN_MARGIN;
            gains[pair->query] += weight_of(s->weights, row) * (gain > 0 ? gain : 0);
            may_win[pair->column] |= 1u << pair->query;
        }
        for (int64_t j = 0; j < rows.count; j++)
            if (may_win[j]) *end++ = (contested_row){(int32_t)selected(rows, j), may_win[j]};
    }
    s->n_contested[task] = (int32_t)(end - contested);
    return OK;
}

// Replaces a trial's bound by its gain, and keeps only the rows that it wins.
static status measure_gain(seeding *s, int64_t task, int worker, int trial) {
    double gain = 0;
    for (int64_t next = task * TASK_ROWS, end = next + s->n_contested[task]; next < end;) {
        int32_t rows[BLOCK_ROWS], positions[BLOCK_ROWS], count = 0;
        double squared[BLOCK_ROWS];
        for (; next < end && count < BLOCK_ROWS; next++) {
            rows[count] = s->contested[next].row;
            positions[count] = (int32_t)next;
            count += s->contested[next].trials >> trial & 1;
        }
        if (count == 0) break;
        TRY(measure_to_row(s, worker, row_list(rows, count), s->trials.index[trial], squared));
        for (int64_t i = 0; i < count; i++) {
            double saved = s->closest[rows[i]] - squared[i];
            if (trial == s->favorite) s->to_favorite[positions[i]] = squared[i];
            if (saved > 0) gain += saved * weight_of(s->weights, rows[i]);
            else s->contested[positions[i]].trials &= ~(1u << trial);
        }
    }
    s->gains[task * MOST_TRIALS + trial] = gain;
    return OK;
}

static status measure_gains(void *argument, int64_t task, int worker) {
    seeding *s = argument;
    FOR_EACH_BIT(trial, s->measured) TRY(measure_gain(s, task, worker, (int)trial));
    return OK;
}

static int highest_gain(const seeding *s, uint32_t among, double *highest) {
    int best = 0;
    *highest = -1;
    for (int t = 0; t < s->trials.count; t++) {
        double gain = among >> t & 1 ? total_gain(s, t) : -1;
        if (!(gain > *highest)) continue;
        *highest = gain;
        best = t;
    }
    return best;
}

status weigh_by_bounds(seeding *s, double *best_gain) {
    task_function bound_gains = s->route == SEEDING_TILE
                                    ? bound_gains_on_tile_for(s->distances.rows.type)
                                    : bound_gains_by_screen;
    TRY(parallel_for(s->ctx, s->n_tasks, bound_gains, s));
    int favorite = s->favorite = highest_gain(s, UINT32_MAX, best_gain);
    s->measured = 1u << favorite;
    TRY(parallel_for(s->ctx, s->n_tasks, measure_gains, s));
    s->measured = 0;
    for (int t = 0; t < s->trials.count; t++)
        if (t != favorite && total_gain(s, t) * GAIN_MARGIN >= total_gain(s, favorite))
            s->measured |= 1u << t;
    if (s->measured) TRY(parallel_for(s->ctx, s->n_tasks, measure_gains, s));
    s->winner = highest_gain(s, s->measured | 1u << favorite, best_gain);
    return OK;
}
