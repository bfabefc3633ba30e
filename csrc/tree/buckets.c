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
    const double *by_rank = s->g->data->rank_values[values->feature];
    return cut_between((split){best_gain, values->feature, (int32_t)found[best].key},
                       by_rank[found[best].key], by_rank[found[best + 1].key]);
}

int64_t list_classes(const step *s) {
    const training_set *data = s->g->data;
    double *positions = s->own->scratch;
    int64_t n_classes = 0;
    for (int64_t k = 0; k < s->g->n_sums; k++) {
        positions[k] = (double)n_classes;
        n_classes += s->view.sums[k] > 0;
    }
    for (int64_t i = 0; i < s->node->count; i++) {
        int32_t row = s->view.rows[i];
        s->own->class_positions[i] = (int32_t)positions[data->classes[row]];
        s->own->terms[i] = (row_terms){weight_of(data->weights, row), 1};
    }
    return n_classes;
}

typedef double weight_and_count __attribute__((vector_size(16)));

split split_by_levels(const step *s, const drawn_column *values, int64_t n_classes) {
    // For each distinct value, the table holds the class weights, the total weight and the row
    // count.
    int64_t stride = level_stride(n_classes), width = stride - LANES, count = s->node->count;
    int64_t n_levels = values->high - values->low + 1;
    double *restrict table = memset(s->own->level_sums, 0, n_levels * stride * sizeof *table);
    for (int64_t i = 0; i < count; i++) {
        double *level = table + (values->ranks[i] - values->low) * stride;
        level[s->own->class_positions[i]] += s->own->terms[i][0];
        *(weight_and_count *)(level + width) += (weight_and_count){s->own->terms[i][0], 1};
    }
    for (int64_t at = stride; at < n_levels * stride; at += LANES)
        vec_store(table + at, vec_load(table + at) + vec_load(table + at - stride));
    const double *all = table + (n_levels - 1) * stride;
    const growth_rules *rules = s->g->rules;
    double parent = s->view.squares / s->node->weight;
    double best_gain = -INFINITY;
    int64_t best = 0;
    for (int64_t level = 0; level + 1 < n_levels; level++) {
        const double *left = table + level * stride;
        double weight = left[width], rest = all[width] - weight, n_left = left[width + 1];
        vec squares = {0};
        for (int64_t k = 0; k < width; k += LANES) {
            vec a = vec_load(left + k), b = vec_load(all + k) - a;
            squares += a * a * rest + b * b * weight;
        }
        double gain = sum_of_lanes(squares) / (weight * rest) - parent;
        bool is_better =
            (gain > best_gain + s->view.tie) & is_allowed(rules, weight, rest, n_left, count);
        best = is_better ? level : best;
        best_gain = is_better ? gain : best_gain;
    }
    int64_t next = best + 1;
    while (next + 1 < n_levels &&
           table[next * stride + width + 1] == table[best * stride + width + 1])
        next++;
    const double *by_rank = s->g->data->rank_values[values->feature] + values->low;
    return cut_between((split){best_gain, values->feature, (int32_t)(values->low + best)},
                       by_rank[best], by_rank[next]);
}
