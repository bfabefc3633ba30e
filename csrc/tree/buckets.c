// Two ways to find the best split of a randomly drawn feature without sorting its column.
//
// With y centered on the node's mean, a split whose left side has the weight w and the sum s gains
// s^2 W / (w (W - w)). Sums over buckets of neighboring ranks give that exactly at the buckets'
// ends, and bound it inside them. A bucket is examined only if its bound reaches the best gain at
// any bucket's end, in any column.
//
// A column with few distinct values needs only one bucket for each, for any number of classes.
#include "tree/grower.h"

// A bucket has about 2^ROWS_PER_BUCKET_BITS rows. Smaller buckets give tighter bounds, but there
// are more of them to compute.
#define ROWS_PER_BUCKET_BITS 2

INLINE bool is_allowed(const growth_rules *rules, double left, double right, double n_left,
                       int64_t count) {
    double lightest = rules->min_weight_leaf + DBL_MIN, fewest = (double)rules->min_samples_leaf;
    return (left >= lightest) & (right >= lightest) & (n_left >= fewest) &
           ((double)count - n_left >= fewest);
}

double list_terms(const step *s) {
    const training_set *data = s->g->data;
    const int32_t *rows = s->view.rows;
    double mean = s->node->values[s->g->n_sums - 1], largest = 0;
    for (int64_t i = 0, count = s->node->count; i < count; i++) {
        double y = (data->classes ? data->classes[rows[i]] : data->targets[rows[i]]) - mean;
        double weight = weight_of(data->weights, rows[i]);
        s->own->terms[i] = (row_terms){weight, weight * y, weight * fabs(y), 1};
        largest = fabs(y) > largest ? fabs(y) : largest;
    }
    return largest;
}

double fill_buckets(const step *s, drawn_column *values, double largest_y) {
    int64_t count = s->node->count;
    int n_bits = (int)min_int(bit_length((uint64_t)count) - ROWS_PER_BUCKET_BITS,
                              bit_length(MOST_BUCKETS - 1));
    int shift = values->shift = (int)max_int(0, bit_length(values->high - values->low) - n_bits);
    int n = values->n_buckets = (int)((values->high - values->low) >> shift) + 1;
    row_terms *restrict buckets = memset(values->buckets, 0, (n + 1) * sizeof *buckets);
    const row_terms *terms = s->own->terms;
    const uint32_t *ranks = values->ranks, low = values->low;
    for (int64_t i = 0; i < count; i++) buckets[(ranks[i] - low) >> shift] += terms[i];

    // The sums before each bucket, and after the last.
    double before[4][MOST_BUCKETS + 1 + LANES];
    row_terms total = {0};
    for (int b = 0; b <= n + LANES; b++) {
        FOR_UNROLLED(part, 4) before[part][b] = total[part];
        if (b > n) continue;
        row_terms own = buckets[b];
        buckets[b] = total;
        total += own;
    }
    const growth_rules *rules = s->g->rules;
    double whole = total[WEIGHT], factor = (s->g->data->classes ? 2 : 1) * whole;
    // The formula is unreliable if one side's weight is as small as the rounding error.
    double lightest = rules->min_weight_leaf + 1e-6 * whole;
    largest_y += fabs(total[WEIGHTED_Y] / whole);
    double drift = total[WEIGHTED_Y] / whole; // The mean was rounded.
    vec floors = {0}, ceilings = {0};
    for (int b = 0; b < n; b += LANES) {
        vec first = vec_load(before[WEIGHT] + b), last = vec_load(before[WEIGHT] + b + 1);
        vec opening = vec_load(before[WEIGHTED_Y] + b) - first * drift;
        vec closing = vec_load(before[WEIGHTED_Y] + b + 1) - last * drift;
        vec n_left = vec_load(before[N_ROWS] + b);
        vec swing = vec_load(before[WEIGHTED_SIZE] + b + 1) - vec_load(before[WEIGHTED_SIZE] + b);
        vec farthest = (vec_abs(opening + closing) + swing + (last - first) * fabs(drift)) / 2;
        vec balance = first * (whole - first), least = vec_min(balance, last * (whole - last));
        mask may_split = lanes_at_most(splat(lightest), vec_min(first, whole - first)) &
                         lanes_at_most(splat((double)rules->min_samples_leaf),
                                       vec_min(n_left, (double)count - n_left));
        floors = vec_max(floors, vec_where(may_split, opening * opening / balance, splat(0)));
        // At the two ends, where `least` is 0, |s| is at most largest_y times the lighter side.
        vec side = vec_min(vec_min(last, whole - first) + 1e-6 * whole, splat(whole / 2));
        mask is_inner = lanes_less(splat(1e-6 * whole * whole), least);
        vec top = vec_where(is_inner, farthest * farthest, largest_y * largest_y * side);
        vec ceiling = top * factor / vec_where(is_inner, least, whole - side);
        ceiling =
            vec_where(lanes_less(n_left, vec_load(before[N_ROWS] + b + 1)), ceiling, splat(0));
        vec_store(values->ceilings + b, ceiling);
        ceilings = vec_max(ceilings, ceiling);
    }
    values->ceiling = max_of_lanes(ceilings);
    return max_of_lanes(floors) * factor;
}

split split_by_buckets(const step *s, const drawn_column *values, double floor) {
    int64_t count = s->node->count, n_found = 0;
    const uint32_t *ranks = values->ranks, low = values->low;
    const int shift = values->shift;
    bool is_promising[MOST_BUCKETS];
    uint32_t first = MISSING_KEY, last = 0;
    for (int b = 0; b < values->n_buckets; b++) is_promising[b] = values->ceilings[b] >= floor;
    // These entries hold positions among the node's rows, not row numbers.
    entry *found = s->own->gathered;
    for (int32_t i = 0; i < count; i++) {
        found[n_found] = (entry){ranks[i], i};
        n_found += is_promising[(ranks[i] - low) >> shift];
    }
    for (int64_t i = 0; i < n_found; i++) {
        first = found[i].key < first ? found[i].key : first;
        last = found[i].key > last ? found[i].key : last;
    }
    if (first >= last) return (split){-INFINITY};
    found = sort_ranks(found, n_found, first, last, s->own->spare);
    const row_terms *before = values->buckets, all = before[values->n_buckets];
    const growth_rules *rules = s->g->rules;
    double whole = all[WEIGHT], factor = (s->g->data->classes ? 2 : 1) * whole;
    double drift = all[WEIGHTED_Y] / whole, best_gain = -INFINITY;
    row_terms left = before[(first - low) >> shift];
    int64_t best = 0;
    for (int64_t i = 0; i + 1 < n_found; i++) {
        left += s->own->terms[found[i].row];
        const row_terms *next = &before[(found[i + 1].key - low) >> shift];
        if ((*next)[N_ROWS] > left[N_ROWS]) { // Buckets that were ruled out lie in between.
            left = *next;
            continue;
        }
        double weight = left[WEIGHT], rest = whole - weight,
               sum = left[WEIGHTED_Y] - weight * drift;
        double gain = sum * sum * factor / (weight * rest);
        bool is_better = (found[i].key != found[i + 1].key) & (gain > best_gain + s->view.tie) &
                         is_allowed(rules, weight, rest, left[N_ROWS], count);
        best = is_better ? i : best;
        best_gain = is_better ? gain : best_gain;
    }
    return (split){best_gain, values->feature, (int32_t)found[best].key,
                   .first_right = found[best + 1].key};
}

int64_t list_classes(const step *s) {
    const training_set *data = s->g->data;
    double *positions = s->own->scratch;
    int64_t n_classes = 0;
    for (int64_t k = 0; k < s->g->n_sums; k++) {
        positions[k] = (double)n_classes;
        s->own->class_weights[n_classes] = s->view.sums[k];
        n_classes += s->view.sums[k] > 0;
    }
    for (int64_t i = 0; i < s->node->count; i++) {
        int32_t row = s->view.rows[i];
        s->own->class_positions[i] = (int32_t)positions[data->classes[row]];
        s->own->row_weights[i] = weight_of(data->weights, row);
    }
    return n_classes;
}

// Returns the running sums of a vector of entries, from `first` on, and leaves the last of them in
// the last entry. They are added in order, so they round alike on every instruction set.
INLINE vec running_sums(double *entries, int64_t first) {
    vec sums = splat(first ? entries[first - 1] : 0);
    FOR_UNROLLED(lane, LANES) {
        vec counts = vec_where(lanes_at_most(splat(lane), real_lane_numbers()), splat(1), splat(0));
        sums = vec_fma(sums, counts, splat(entries[first + lane]));
    }
    entries[first + LANES - 1] = sums[LANES - 1];
    return sums;
}

// Writes the gain of the split after each level, or -infinity where the rules forbid it. Returns
// the highest.
static double weigh_levels(const step *s, double *table, int64_t n_levels, int64_t n_classes,
                           double *gains) {
    const growth_rules *rules = s->g->rules;
    int64_t stride = round_up(n_levels, LANES);
    double parent = s->view.squares / s->node->weight;
    vec highest = splat(-INFINITY);
    for (int64_t first = 0; first + 1 < n_levels; first += LANES) {
        vec weight = {0}, rest = {0}, left_squares = {0}, right_squares = {0};
        for (int64_t k = 0; k < n_classes; k++) {
            vec left = running_sums(table + k * stride, first);
            vec right = s->own->class_weights[k] - left;
            weight += left;
            rest += right;
            left_squares += left * left;
            right_squares += right * right;
        }
        mask may_split =
            lanes_less(real_lane_numbers(), splat((double)(n_levels - 1 - first))) &
            lanes_at_most(splat(rules->min_weight_leaf + DBL_MIN), vec_min(weight, rest));
        if (rules->min_samples_leaf > 1) {
            vec n_left = running_sums(table + n_classes * stride, first);
            may_split &= lanes_at_most(splat((double)rules->min_samples_leaf),
                                       vec_min(n_left, (double)s->node->count - n_left));
        }
        vec gain = (left_squares * rest + right_squares * weight) / (weight * rest) - parent;
        gain = vec_where(may_split, gain, splat(-INFINITY));
        vec_store(gains + first, gain);
        highest = vec_max(highest, gain);
    }
    return max_of_lanes(highest);
}

split split_by_levels(const step *s, const drawn_column *values, int64_t n_classes) {
    // The table has each level's weight for one class after another, then its number of rows, and
    // then its gain.
    int64_t n_levels = values->high - values->low + 1, stride = round_up(n_levels, LANES);
    int64_t count = s->node->count;
    double *restrict table =
        memset(s->own->level_sums, 0, (n_classes + 1) * stride * sizeof *table);
    double *gains = table + (n_classes + 1) * stride;
    const uint32_t *ranks = values->ranks, low = values->low;
    for (int64_t i = 0; i < count; i++)
        table[s->own->class_positions[i] * stride + (ranks[i] - low)] += s->own->row_weights[i];
    for (int64_t i = 0; s->g->rules->min_samples_leaf > 1 && i < count; i++)
        table[n_classes * stride + (ranks[i] - low)]++;
    double highest = weigh_levels(s, table, n_levels, n_classes, gains);
    if (!(highest > s->node->best.gain + s->view.tie)) return (split){-INFINITY};
    // An empty level repeats the gain of the one before it, so the first of the best is not empty.
    uint32_t best = 0, next = UINT32_MAX;
    while (gains[best] < highest - s->view.tie) best++;
    // The subtraction wraps around for the ranks on the left, so it leaves them out of the minimum.
    for (int64_t i = 0; i < count; i++) {
        uint32_t beyond = ranks[i] - (low + best + 1);
        next = beyond < next ? beyond : next;
    }
    return (split){gains[best], values->feature, (int32_t)(low + best),
                   .first_right = low + best + 1 + next};
}
