// Sequential minimal optimization on a working set whose kernel table is in memory. Point i has the
// largest gradient of those that can rise, and j gains most with it, to second order (Fan, Chen and
// Lin 2005). Ties: the earlier position in the set.
#include "svm/smo.h"

// Curvature below this share of the diagonal is rounding, or comes from an indefinite kernel.
#define LEAST_CURVATURE 1e-15

typedef struct {
    vec values, positions;
} leaders;

INLINE void challenge(leaders *best, vec values, vec positions) {
    best->positions = vec_where(lanes_less(best->values, values), positions, best->positions);
    best->values = vec_max(best->values, values);
}

INLINE int64_t winner(leaders best, double *value) {
    *value = max_of_lanes(best.values);
    mask behind = lanes_less(best.values, splat(*value));
    return (int64_t)min_of_lanes(vec_where(behind, splat(INFINITY), best.positions));
}

// The worst violation on one side: the highest g among the points that can rise, which is at point
// i, and the lowest among those that can fall.
typedef struct {
    int side;
    int64_t i;
    double highest, lowest;
} violation;

// Applies a step along row_i - row_j, and returns the worst violation on one side.
INLINE violation step_and_scan(working_set *set, int side, const double *row_i, const double *row_j,
                               double step) {
    const double *rise_bar = set->rise_bar[side], *fall_bar = set->fall_bar[side];
    double *gradient = set->g;
    leaders best = {splat(-INFINITY), splat(0)};
    vec positions = real_lane_numbers(), least = splat(INFINITY);
    for (int64_t at = 0, size = set->size; at < size; at += LANES, positions += LANES) {
        vec g = vec_fnma(vec_load(gradient + at), splat(step),
                         vec_load(row_i + at) - vec_load(row_j + at));
        vec_store(gradient + at, g);
        challenge(&best, g + vec_load(rise_bar + at), positions);
        least = vec_min(least, g + vec_load(fall_bar + at));
    }
    violation found = {side, .lowest = min_of_lanes(least)};
    found.i = winner(best, &found.highest);
    return found;
}

INLINE violation step_and_find_worst(working_set *set, const double *row_i, const double *row_j,
                                     double step) {
    violation first = step_and_scan(set, 0, row_i, row_j, step);
    if (set->n_sides == 1) return first;
    violation second = step_and_scan(set, 1, row_i, row_i, 0);
    return second.highest - second.lowest > first.highest - first.lowest ? second : first;
}

INLINE int64_t best_partner(const working_set *set, int side, int64_t i, double least_curvature) {
    const double *row = set->table + i * set->stride, *fall_bar = set->fall_bar[side];
    leaders best = {splat(-1), splat(0)};
    vec positions = real_lane_numbers();
    for (int64_t at = 0; at < set->size; at += LANES, positions += LANES) {
        vec excess = vec_max(set->g[i] - vec_load(set->g + at) - vec_load(fall_bar + at), splat(0));
        vec curvature =
            vec_fnma(set->diagonal[i] + vec_load(set->diagonal + at), splat(2), vec_load(row + at));
        challenge(&best, excess * excess / vec_max(curvature, splat(least_curvature)), positions);
    }
    double gain;
    int64_t j = winner(best, &gain);
    return gain > 0 ? j : -1;
}

INLINE void set_bars(working_set *set, int64_t at) {
    double beta = set->beta[at], bound = set->bound[at];
    int side = side_of(set, bound);
    set->rise_bar[side][at] = can_rise(beta, bound) ? 0 : -INFINITY;
    set->fall_bar[side][at] = can_fall(beta, bound) ? 0 : INFINITY;
    set->rise_bar[!side][at] = -INFINITY;
    set->fall_bar[!side][at] = INFINITY;
}

int64_t solve_working_set(working_set *set, double tol, int64_t budget) {
    double least_curvature = 1e-290, *beta = set->beta;
    for (int64_t at = 0; at < set->size; at++) {
        set->diagonal[at] = set->table[at * set->stride + at];
        set_bars(set, at);
    }
    for (int64_t at = set->size; at % LANES; at++) {
        set->diagonal[at] = set->g[at] = set->beta[at] = set->bound[at] = 0;
        set_bars(set, at);
        for (int64_t i = 0; i < set->size; i++) set->table[i * set->stride + at] = 0;
    }
    violation worst = step_and_find_worst(set, set->table, set->table, 0);
    int64_t n_steps = 0;
    for (; n_steps < budget && worst.highest - worst.lowest >= tol; n_steps++) {
        int64_t i = worst.i;
        double floor = least_curvature + LEAST_CURVATURE * fabs(set->diagonal[i]);
        int64_t j = best_partner(set, worst.side, i, floor);
        if (j < 0) break;
        const double *row_i = set->table + i * set->stride, *row_j = set->table + j * set->stride;
        double curvature = set->diagonal[i] + set->diagonal[j] - 2 * row_i[j];
        double ceiling = set->bound[i] > 0 ? set->bound[i] : 0,
               base = set->bound[j] < 0 ? set->bound[j] : 0;
        double step = (set->g[i] - set->g[j]) / (curvature > floor ? curvature : floor);
        double room_i = ceiling - beta[i], room_j = beta[j] - base;
        step = step < room_i ? step : room_i;
        step = step < room_j ? step : room_j;
        // A bound is met exactly, whatever the rounding.
        beta[i] = step == room_i ? ceiling : beta[i] + step;
        beta[j] = step == room_j ? base : beta[j] - step;
        set_bars(set, i);
        set_bars(set, j);
        worst = step_and_find_worst(set, row_i, row_j, step);
        // Without bounds, a flat direction has no end. Return now, so that the caller detects it.
        if (curvature <= floor && isinf(room_i) && isinf(room_j)) return n_steps + 1;
    }
    return n_steps;
}
