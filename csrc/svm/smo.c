// Decomposition: each round takes the worst violators and the free points of the last round as a
// working set, solves that by SMO, and updates the gradient for all its moves in one batch. Points
// that rest at a bound are left out of the updates, and caught up before the solver may stop.
#include "svm/smo.h"

#include "containers/sort.h"

// A round ends once the working set's gap has fallen to this fraction of its initial value.
#define ROUND_SHARE 0.25
#define STEPS_PER_POINT 50
// The gradients of points at rest are updated, at the latest, once the active points have cost this
// many times as much as that update.
#define WORK_PER_CATCH_UP 10
// A hard margin below 1e-6 of the points' norm is lost in the rounding of the kernel.
#define LEAST_SQUARED_MARGIN 1e-12

typedef struct {
    // These are the extremes of g on each side, among active points that can rise, and that can
    // fall.
    double highest[2], lowest[2];
} extremes;

INLINE double gap_of(const extremes *range) {
    return fmax(range->highest[0] - range->lowest[0], range->highest[1] - range->lowest[1]);
}

// Larger sets need fewer passes over the gradient, but each step of theirs costs more.
int64_t working_set_size(int64_t n) {
    return min_int(n, clamp_int(round_up((int64_t)(2.5 * sqrt((double)n)), 48), 96, 768));
}

static status find_extremes(const smo_solver *s, extremes *found) {
    extremes range = {{-INFINITY, -INFINITY}, {INFINITY, INFINITY}};
    bool finite = true;
    for (int64_t at = 0; at < s->n_active; at++) {
        int32_t point = s->order[at];
        double g = s->g[point], beta = s->beta[point], bound = s->bound[point];
        int side = side_of(&s->set, bound);
        if ((g > range.highest[side]) & can_rise(beta, bound)) range.highest[side] = g;
        if ((g < range.lowest[side]) & can_fall(beta, bound)) range.lowest[side] = g;
        finite &= fabs(g) <= DBL_MAX;
    }
    *found = range;
    return finite ? OK : OVERFLOWED;
}

static void shrink(smo_solver *s, extremes range) {
    int64_t n_kept = 0, n_resting = 0;
    for (int64_t at = 0; at < s->n_active; at++) {
        int32_t point = s->order[at];
        // Only a point at a bound can lie outside the range.
        int side = side_of(&s->set, s->bound[point]);
        bool rests = (s->g[point] > range.highest[side]) | (s->g[point] < range.lowest[side]);
        s->order[n_kept] = s->spare[n_resting] = point;
        n_kept += !rests;
        n_resting += rests;
    }
    memcpy(s->order + n_kept, s->spare, n_resting * sizeof *s->spare);
    s->n_active = n_kept;
}

INLINE void note_move(smo_solver *s, int32_t point, double amount) {
    moves *moved = &s->moved;
    moved->points[moved->count] = point;
    moved->rows[moved->count] = s->rows[point];
    moved->amounts[moved->count] = amount;
    moved->count += amount != 0;
}

static void settle(smo_solver *s) {
    memcpy(s->settled_beta, s->beta, s->n * sizeof *s->beta);
    memcpy(s->settled_g, s->g, s->n * sizeof *s->g);
    for (int32_t point = 0; point < s->n; point++) s->order[point] = point;
    s->n_active = s->n;
}

static status catch_up(smo_solver *s) {
    s->moved.count = 0;
    double amount = 0;
    for (int32_t point = 0; point < s->n; point++) {
        amount += s->beta[point] - s->settled_beta[point];
        if (point + 1 < s->n && s->rows[point + 1] == s->rows[point]) continue;
        note_move(s, point, amount);
        amount = 0;
    }
    for (int64_t at = s->n_active; at < s->n; at++) s->g[s->order[at]] = s->settled_g[s->order[at]];
    TRY(update_gradient(s, s->n_active, s->n));
    settle(s);
    return OK;
}

INLINE void choose(smo_solver *s, int32_t point) {
    s->chosen[point] = true;
    s->set.points[s->set.size++] = point;
}

// Adds up to `count` points of a side that can move in `direction`, steepest first, if steeper than
// `least`.
static void choose_steepest(smo_solver *s, int side, double direction, double least,
                            int64_t count) {
    int64_t n_found = 0;
    for (int64_t at = 0; at < s->n_active; at++) {
        int32_t point = s->order[at];
        double beta = s->beta[point], bound = s->bound[point], key = -direction * s->g[point];
        bool movable = direction > 0 ? can_rise(beta, bound) : can_fall(beta, bound);
        movable &= side_of(&s->set, bound) == side;
        s->keys[n_found] = key;
        s->spare[n_found] = point;
        n_found += movable & !s->chosen[point] & (key <= -direction * least);
    }
    if (count <= 0) return;
    double cut = n_found > count ? select_rank(s->keys, n_found, count - 1) : INFINITY;
    int64_t end = s->set.size + count, n_tied = 0;
    for (int64_t at = 0; at < n_found; at++) {
        int32_t point = s->spare[at];
        double key = -direction * s->g[point];
        if (key < cut) choose(s, point);
        else if (key == cut) s->spare[n_tied++] = point;
    }
    // Choose evenly spaced ties, since adjacent rows of the input are often alike.
    int64_t room = min_int(end - s->set.size, n_tied);
    for (int64_t i = 0; i < room; i++) choose(s, s->spare[i * n_tied / room]);
}

static void choose_working_set(smo_solver *s, extremes range, int64_t capacity) {
    working_set *set = &s->set;
    int64_t n_earlier = set->size;
    set->size = 0;
    if (s->n_active <= capacity) {
        for (int64_t at = 0; at < s->n_active; at++) choose(s, s->order[at]);
    } else {
        // Keeping the latest free points stops the rounds from undoing each other.
        int64_t n_free = 0;
        for (int64_t at = 0; at < n_earlier; at++) {
            int32_t point = set->points[at];
            double beta = s->beta[point];
            if (beta != 0 && beta != s->bound[point]) s->spare[n_free++] = point;
        }
        for (int64_t at = max_int(0, n_free - capacity / 2); at < n_free; at++)
            choose(s, s->spare[at]);
        for (int side = 0; side < set->n_sides; side++) {
            int shares = 2 * (set->n_sides - side);
            choose_steepest(s, side, 1, range.lowest[side], (capacity - set->size) / shares);
            choose_steepest(s, side, -1, range.highest[side],
                            (capacity - set->size) / (shares - 1));
        }
    }
    for (int64_t at = 0; at < set->size; at++) {
        int32_t point = set->points[at];
        s->chosen[point] = false;
        set->rows[at] = s->rows[point];
        set->beta[at] = s->beta[point];
        set->g[at] = s->g[point];
        set->bound[at] = s->bound[point];
    }
}

static status run_round(smo_solver *s, extremes range, int64_t capacity, int64_t *n_iter) {
    working_set *set = &s->set;
    choose_working_set(s, range, capacity);
    TRY(load_table(s));
    double tol = s->settings->tol * 0.9;
    if (set->size < s->n_active) tol = fmax(tol, ROUND_SHARE * gap_of(&range));
    int64_t budget = min_int(STEPS_PER_POINT * capacity, s->settings->max_iter - *n_iter);
    *n_iter += solve_working_set(set, tol, budget);
    s->moved.count = 0;
    for (int64_t at = 0; at < set->size; at++) {
        int32_t point = set->points[at];
        if (!isfinite(set->diagonal[at])) return OVERFLOWED;
        if (fabs(set->diagonal[at]) > s->largest_value) s->largest_value = fabs(set->diagonal[at]);
        note_move(s, point, set->beta[at] - s->beta[point]);
        s->beta[point] = set->beta[at];
    }
    return s->cache.capacity ? update_from_cache(s) : update_gradient(s, 0, s->n_active);
}

typedef struct {
    double alpha_sum, squared_norm; // `alpha_sum` is the dot product of target and beta.
} totals;

static totals add_up(const smo_solver *s) {
    totals sums = {0, 0};
    for (int64_t point = 0; point < s->n; point++) {
        sums.alpha_sum += s->beta[point] * s->target[point];
        sums.squared_norm += s->beta[point] * (s->target[point] - s->g[point]);
    }
    return sums;
}

// Without bounds every multiple of beta is feasible, so this scales beta by the best factor. The
// margin is at most |w| / sum(alpha), which then falls geometrically if the classes overlap.
// Returns false once the margin has vanished.
static bool stretch(smo_solver *s) {
    totals sums = add_up(s);
    if (!(sums.squared_norm / sums.alpha_sum >
          LEAST_SQUARED_MARGIN * s->largest_value * sums.alpha_sum))
        return false;
    double factor = sums.alpha_sum / sums.squared_norm;
    for (int64_t point = 0; factor > 1.01 && point < s->n; point++) {
        s->beta[point] *= factor;
        s->g[point] = s->target[point] - factor * (s->target[point] - s->g[point]);
    }
    return true;
}

// Returns the mean g of a side's free points. If it has none, returns the middle of the range that
// its other points allow.
static double intercept_of(const smo_solver *s, extremes range, int side) {
    double sum = 0, n_free = 0, highest = range.highest[side], lowest = range.lowest[side];
    for (int64_t point = 0; point < s->n; point++)
        if (s->beta[point] != 0 && s->beta[point] != s->bound[point] &&
            side_of(&s->set, s->bound[point]) == side) {
            sum += s->g[point];
            n_free++;
        }
    if (n_free) return sum / n_free;
    return isinf(highest) ? lowest : isinf(lowest) ? highest : (highest + lowest) / 2;
}

static void conclude(const smo_solver *s, extremes range, smo_outcome *outcome) {
    double first = intercept_of(s, range, 0), last = intercept_of(s, range, s->set.n_sides - 1);
    double b = outcome->intercept = first / 2 + last / 2, loss = 0;
    outcome->half_width = last / 2 - first / 2;
    for (int64_t point = 0; isfinite(s->bound[0]) && point < s->n; point++) {
        double weighted_slack = s->bound[point] * (s->g[point] - b);
        loss += weighted_slack > 0 ? weighted_slack : 0;
    }
    totals sums = add_up(s);
    outcome->squared_norm = sums.squared_norm;
    outcome->primal = sums.squared_norm / 2 + loss;
    outcome->dual = sums.alpha_sum - sums.squared_norm / 2;
    // Rounding errors add up like a random walk.
    double squares = 0;
    for (int64_t point = 0; point < s->n; point++)
        squares += (s->beta[point] * s->largest_value) * (s->beta[point] * s->largest_value);
    if (outcome->ending == SMO_CONVERGED &&
        DBL_EPSILON * sqrt(squares) > fmax(s->settings->tol, 1e-3))
        outcome->ending = SMO_IMPRECISE;
}

static status start(smo_solver *s) {
    for (int64_t point = 0; point < s->n; point++) {
        s->order[point] = (int32_t)point;
        s->settled_beta[point] = 0;
        s->settled_g[point] = s->target[point];
        s->chosen[point] = false;
        if (s->cache.capacity) s->cache.slot_of[point] = -1;
    }
    s->set.size = s->cache.n_filled = 0;
    s->largest_value = 0;
    s->n_active = 0;
    return catch_up(s);
}

status solve_smo(smo_solver *s, smo_outcome *outcome) {
    const smo_settings *settings = s->settings;
    bool hard = isinf(s->bound[0]), stalled = false;
    bool shrinking = settings->shrinking && !hard && !s->cache.capacity;
    int64_t capacity = working_set_size(s->n), n_iter = 0;
    if (s->cache.capacity) capacity = min_int(capacity, s->cache.capacity);
    double work = 0, n_moves = 0;
    extremes range;
    TRY(start(s));
    for (;;) {
        TRY(find_extremes(s, &range));
        double gap = gap_of(&range);
        bool ended = gap < settings->tol || stalled || n_iter >= settings->max_iter;
        double catch_up_work = fmin(n_moves, (double)s->n) * (double)s->n;
        if (s->n_active < s->n && (ended || work > WORK_PER_CATCH_UP * catch_up_work)) {
            TRY(catch_up(s));
            work = n_moves = stalled = 0;
            continue;
        }
        outcome->ending = gap < settings->tol ? SMO_CONVERGED
                          : stalled           ? SMO_IMPRECISE
                                              : SMO_CAPPED;
        if (ended) break;
        if (shrinking) shrink(s, range);
        int64_t before = n_iter;
        TRY(run_round(s, range, capacity, &n_iter));
        stalled = s->moved.count == 0;
        n_moves += (double)s->moved.count;
        work += (double)(s->moved.count * s->n_active + (n_iter - before) * s->set.size);
        if (hard && !stretch(s)) {
            outcome->ending = SMO_INSEPARABLE;
            break;
        }
        if (s->reports_progress) report_progress(s->ctx, log(2 / gap) / log(2 / settings->tol));
    }
    outcome->n_iter = (double)n_iter;
    conclude(s, range, outcome);
    return OK;
}
