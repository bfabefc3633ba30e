// The optimum of k-means on one feature (Wang and Song 2011). Clusters are runs of the sorted
// values, so with F[c][i] the least cost of the first i values in at most c clusters,
//
//     F[c][i] = the least over j of F[c - 1][j] + the sum of squares of the values from j to i.
//
// The best j rises with i and with c, so each layer is filled by halving (Gronlund and others
// 2017). Ties: the lowest j.
//
// Sums of squares come from running sums, which lose the digits of a run that lies far from their
// origin. So the values are first cut into pieces at the gaps that no optimal cluster can span, and
// each piece's sums run outward from its own median.
#include "containers/sort.h"
#include "prototypes/prototypes.h"
#include "simd/vec.h"

// `cost_of_even_cuts` treats this many consecutive values as one.
#define STRETCH 4
// Far more than rounding can add to a cost, as a share of the running sums of squares.
#define SUMS_SLACK 1e-5
// Halving stops at this step. The values in between share their few possible starts, and lie across
// the lanes.
#define LAST_STEP 8

typedef struct {
    const context *ctx;
    int64_t m, k; // Distinct values, and clusters.
    double *values, *weights;
    int32_t *piece_starts; // For each value.
    // For each value: the running weight, sum and sum of squares before it, and after it.
    double *before[3], *after[3];
    double limit; // No part of the optimum costs more, even as the running sums round it.
} line;

static status sort_values(line *l, arena *memory, const matrix *X, const double *weights) {
    SCOPED_ARENA(passing);
    int64_t count = 0;
    int32_t *rows;
    ALLOCATE(&passing, rows, X->n_rows);
    ALLOCATE(memory, l->values, X->n_rows);
    ALLOCATE_ZEROS(memory, l->weights, X->n_rows + LANES);
    for (int32_t row = 0; row < X->n_rows; row++) {
        l->values[count] = stored_value(X, row);
        rows[count] = row;
        count += weight_of(weights, row) > 0;
    }
    TRY(sort_by_key(l->ctx, l->values, rows, count));
    for (int64_t at = 0; at < count; at++) {
        if (l->m == 0 || l->values[at] != l->values[l->m - 1]) {
            l->values[l->m] = l->values[at];
            l->weights[l->m++] = 0;
        }
        l->weights[l->m - 1] += weight_of(weights, rows[at]);
    }
    return OK;
}

// The mean of the values from `first` to `end`. Their sum of squares is added to `cost`.
static double mean_of_run(const line *l, int64_t first, int64_t end, double *cost) {
    double origin = l->values[(first + end) / 2], weight = 0, sum = 0, squares = 0;
    for (int64_t at = first; at < end; at++) {
        weight += l->weights[at];
        sum += l->weights[at] * (l->values[at] - origin);
    }
    double mean = origin + sum / weight;
    for (int64_t at = first; at < end; at++)
        squares += l->weights[at] * (l->values[at] - mean) * (l->values[at] - mean);
    *cost += squares;
    return mean;
}

// Returns a lower bound on the cost of a cluster that holds the value `at` and the one before it.
INLINE double cost_of_gap(const line *l, int64_t at) {
    double gap = l->values[at] - l->values[at - 1];
    return gap * gap * (l->weights[at] < l->weights[at - 1] ? l->weights[at] : l->weights[at - 1]) /
           2;
}

// Returns the cost of cutting at the widest gaps, which bounds the optimum. `spare` has m elements.
static double cost_of_plain_cuts(const line *l, double *spare) {
    for (int64_t at = 1; at < l->m; at++) spare[at - 1] = l->values[at - 1] - l->values[at];
    double widest_left = -select_rank(spare, l->m - 1, l->k - 1), cost = 0;
    for (int64_t first = 0, end = 1; end <= l->m; end++) {
        if (end < l->m && l->values[end] - l->values[end - 1] <= widest_left) continue;
        mean_of_run(l, first, end, &cost);
        first = end;
    }
    return cost;
}

// Clusters are near their best where each has the same sum of (weight span^2)^(1/3) over its short
// stretches (Panter and Dite 1951).
INLINE double share_of_stretch(const line *l, int64_t first) {
    int64_t last = min_int(first + STRETCH, l->m - 1);
    double weight = 0, span = l->values[last] - l->values[first];
    for (int64_t at = first; at < last; at++) weight += l->weights[at];
    return cbrt(weight * span * span);
}

// Returns the cost of cutting by that rule, which also bounds the optimum. `spare` has m elements.
static double cost_of_even_cuts(const line *l, double *spare) {
    double total = 0, cost = 0;
    for (int64_t at = 0; at < l->m; at += STRETCH) spare[at] = total += share_of_stretch(l, at);
    int64_t first = 0, n_cuts = 0;
    for (int64_t at = 0; at + STRETCH < l->m && n_cuts + 1 < l->k; at += STRETCH) {
        if (spare[at] * (double)l->k < total * (double)(n_cuts + 1)) continue;
        mean_of_run(l, first, at + STRETCH, &cost);
        first = at + STRETCH;
        n_cuts++;
    }
    mean_of_run(l, first, l->m, &cost);
    return cost;
}

INLINE void store_sums(const line *l, int64_t at, bool is_before, const double *sums) {
    for (int power = 0; power < 3; power++)
        (is_before ? l->before : l->after)[power][at] = sums[power];
}

static void sum_piece(const line *l, int64_t first, int64_t end) {
    int64_t middle = (first + end) / 2;
    for (int side = -1; side <= 1; side += 2) {
        double running[3] = {0};
        for (int64_t at = middle - (side < 0); at >= first && at < end; at += side) {
            double gap = l->values[at] - l->values[middle], weight = side * l->weights[at];
            store_sums(l, at, side > 0, running);
            running[0] += weight;
            running[1] += weight * gap;
            running[2] += weight * gap * gap;
            store_sums(l, at, side < 0, running);
            l->piece_starts[at] = (int32_t)first;
        }
    }
}

// Returns a cluster's sum of squares about its mean. Rounding can make `weight` too small, so it is
// raised to `lightest`, the weight of one of the cluster's values.
INLINE vec cost_of_cluster(vec weight, vec sum, vec squares, vec lightest) {
    return squares - sum * (sum / vec_max(weight, lightest));
}

// Returns the best start, from `low` to `high`, of the last cluster of the values up to and
// including `last`.
INLINE int32_t best_start(const line *l, const double *earlier, int64_t last, int64_t low,
                          int64_t high, double *least) {
    vec best = splat(INFINITY), starts = splat((double)low), lightest = splat(l->weights[last]);
    vec positions = starts + real_lane_numbers();
    for (int64_t j = low; j <= high; j += LANES) {
        vec sums[3];
        FOR_UNROLLED(power, 3) sums[power] = l->after[power][last] - vec_load(l->before[power] + j);
        vec cost = vec_load(earlier + j) + cost_of_cluster(sums[0], sums[1], sums[2], lightest);
        cost = vec_where(lanes_at_most(positions, splat((double)high)), cost, splat(INFINITY));
        starts = vec_where(lanes_less(cost, best), positions, starts);
        best = vec_min(best, cost);
        positions += LANES;
    }
    *least = min_of_lanes(best);
    return (int32_t)min_of_lanes(
        vec_where(lanes_equal(best, splat(*least)), starts, splat((double)high)));
}

// Does what `best_start` does, for up to LANES consecutive values.
INLINE void best_starts(const line *l, const double *earlier, selection lasts, int64_t low,
                        int64_t high, double *costs, int32_t *starts) {
    vec ends = splat((double)lasts.first) + real_lane_numbers(), best = splat(INFINITY), to[3];
    vec lightest = vec_load(l->weights + lasts.first), lowest = {0};
    FOR_UNROLLED(lane, LANES) lowest[lane] = l->piece_starts[lasts.first + lane];
    FOR_UNROLLED(power, 3) to[power] = vec_load(l->after[power] + lasts.first);
    vec found = vec_max(lowest, splat((double)low)), start = splat((double)low);
    for (int64_t j = low; j <= high; j++, start += 1) {
        vec cost = earlier[j] + cost_of_cluster(to[0] - l->before[0][j], to[1] - l->before[1][j],
                                                to[2] - l->before[2][j], lightest);
        cost = vec_where(lanes_at_most(lowest, start) & lanes_at_most(start, ends), cost,
                         splat(INFINITY));
        found = vec_where(lanes_less(cost, best), start, found);
        best = vec_min(best, cost);
    }
    for (int64_t lane = 0; lane < lasts.count; lane++) {
        costs[lasts.first + lane + 1] = best[lane];
        starts[lasts.first + lane] = (int32_t)found[lane];
    }
}

// costs[i] is F[c][i]. starts[i] is the start of the last cluster of the values up to and including
// i, and `floors` has the previous layer's starts. Costs above the limit are set to infinity.
static status fill_layer(const line *l, const double *earlier, const int32_t *floors, double *costs,
                         int32_t *starts, int64_t *unchecked) {
    int64_t m = l->m;
    for (int64_t step = 1ll << (63 - __builtin_clzll(m)); step >= LAST_STEP; step /= 2)
        for (int64_t i = step - 1; i < m; i += 2 * step) {
            int64_t low =
                max_int(max_int(floors[i], l->piece_starts[i]), i >= step ? starts[i - step] : 0);
            int64_t high = i + step < m ? min_int(i, starts[i + step]) : i;
            starts[i] = best_start(l, earlier, i, low, max_int(low, high), &costs[i + 1]);
            if (costs[i + 1] > l->limit) m = i + 1;
            TRY(check_after(l->ctx, max_int(high - low, 0) + 4, unchecked));
        }
    for (int64_t first = 0; first < m; first += LAST_STEP) {
        selection between = slice(row_range(0, m), first, LAST_STEP - 1);
        int64_t low = max_int(floors[first], first ? starts[first - 1] : 0);
        int64_t end = first + between.count, high = end < m ? starts[end] : end - 1;
        for (int64_t i = 0; i < between.count; i += LANES)
            best_starts(l, earlier, slice(between, i, LANES), low, max_int(low, high), costs,
                        starts);
        for (int64_t i = end; i > first && costs[i] > l->limit; i--) m = i;
        TRY(check_after(l->ctx, max_int(high - low, 0) + LAST_STEP, unchecked));
    }
    // The last entry is itself above the limit, so its start may not be valid for a later layer.
    for (int64_t i = m - (costs[m] > l->limit); i < l->m; i++) {
        costs[i + 1] = INFINITY;
        starts[i] = i ? starts[i - 1] : 0;
    }
    return check_after(l->ctx, l->m - m, unchecked);
}

status optimal_centers(const context *ctx, const matrix *X, const double *weights, int64_t k,
                       double *centers) {
    SCOPED_ARENA(memory);
    line l = {ctx, .k = k};
    TRY(sort_values(&l, &memory, X, weights));
    int64_t m = l.m;
    for (int64_t c = 0; c < k; c++) centers[c] = l.values[min_int(c, m - 1)];
    if (m <= k) return OK;
    double *costs;
    int32_t *starts;
    ALLOCATE_ZEROS(&memory, costs, 2 * (m + 1) + LANES);
    ALLOCATE(&memory, starts, k * m);
    ALLOCATE_ZEROS(&memory, l.piece_starts, m + LANES);
    for (int power = 0; power < 3; power++) {
        ALLOCATE_ZEROS(&memory, l.before[power], m + LANES);
        ALLOCATE_ZEROS(&memory, l.after[power], m + LANES);
    }
    double ceiling = cost_of_plain_cuts(&l, costs);
    if (!isfinite(ceiling)) return OVERFLOWED;
    l.limit = fmin(ceiling, cost_of_even_cuts(&l, costs)) * (1 + SUMS_SLACK);
    for (int64_t first = 0, end = 1; end <= m; end++) {
        if (end < m && cost_of_gap(&l, end) <= 2 * ceiling) continue;
        sum_piece(&l, first, end);
        l.limit += SUMS_SLACK * (l.after[2][end - 1] - l.before[2][first]);
        first = end;
    }
    double *earlier = costs + m + 1;
    for (int64_t i = 0; i <= m; i++) costs[i] = earlier[i] = i ? INFINITY : 0;
    for (int64_t i = 0; i < m; i++) {
        int64_t first = l.piece_starts[i];
        starts[i] = best_start(&l, earlier, i, first, first, &costs[i + 1]);
    }
    for (int64_t c = 1, unchecked = 0; c < k; c++) {
        double *filled = costs;
        costs = earlier;
        earlier = filled;
        int32_t *own = starts + c * m;
        // The last layer is needed only for the full set of values.
        int64_t low = max_int(own[-1], l.piece_starts[m - 1]);
        if (c == k - 1) own[m - 1] = best_start(&l, earlier, m - 1, low, m - 1, costs + m);
        else TRY(fill_layer(&l, earlier, own - m, costs, own, &unchecked));
    }
    for (int64_t c = k - 1, end = m; c >= 0; c--) {
        int64_t first = end ? starts[c * m + end - 1] : 0;
        centers[c] = end ? mean_of_run(&l, first, end, &ceiling) : centers[c + 1];
        end = first;
    }
    return OK;
}
