// One feature's best split.
//
// Categories, with the missing values as one more, are ordered by their mean and scanned like
// numbers. That is exact for two classes, and for one output under squared or Poisson error (Fisher
// 1958, Breiman and others 1984). Otherwise a few categories are tried in every subset, and many in
// one order for each class or output.
#include "containers/sort.h"
#include "tree/cart.h"

#define MOST_EXHAUSTIVE_LEVELS 12
#define MOST_ORDERS 16

static status split_numbers(const node_view *view, const column *values, double *scratch,
                            split *best) {
    const training_set *data = view->data;
    int64_t n_present = values->n_present + values->n_zeros, only = -1;
    if (!view->rules->random_splits) {
        TRY(scan_column(view, values, false, only, scratch, best));
        if (values->n_missing) TRY(scan_column(view, values, true, only, scratch, best));
        return OK;
    }
    generator rng = generator_for(view->node, values->feature);
    double low = value_at(data, values, 0), high = value_at(data, values, n_present - 1);
    double threshold = random_threshold(&rng, low, high);
    only = 1;
    for (int64_t end = n_present; only < end;) {
        int64_t middle = (only + end) / 2;
        if (value_at(data, values, middle) <= threshold) only = middle + 1;
        else end = middle;
    }
    TRY(scan_column(view, values, values->n_missing && low < high && random_below(&rng, 2), only,
                    scratch, best));
    best->threshold = low < high ? threshold : INFINITY;
    best->is_fine = low < high && (float)low == (float)high;
    return OK;
}

typedef struct {
    int64_t count;
    int64_t *starts; // The first entry of each level, and then the end of the last.
    double *sums, *weights;
    bool *goes_left;
} level_table;

static status tabulate(const node_view *view, const column *values, arena *memory,
                       level_table *levels) {
    int64_t n = view->node->count, level = -1;
    const entry *entries = values->entries;
    levels->count = 1;
    for (int64_t i = 1; i < n; i++) levels->count += entries[i].key != entries[i - 1].key;
    ALLOCATE(memory, levels->starts, levels->count + 1);
    ALLOCATE_ZEROS(memory, levels->sums, levels->count * view->n_sums);
    ALLOCATE_ZEROS(memory, levels->weights, levels->count);
    ALLOCATE_ZEROS(memory, levels->goes_left, levels->count);
    for (int64_t i = 0; i < n; i++) {
        if (i == 0 || entries[i].key != entries[i - 1].key) levels->starts[++level] = i;
        double weight = weight_of(view->data->weights, entries[i].row);
        add_to_sums(view, levels->sums + level * view->n_sums, entries[i].row, weight);
        levels->weights[level] += weight;
    }
    levels->starts[levels->count] = n;
    return OK;
}

static void try_subsets(const node_view *view, level_table *levels, double *scratch, split *best) {
    for (uint32_t subset = 1; subset < 1u << (levels->count - 1); subset++) {
        double *left = memset(scratch, 0, view->n_sums * sizeof *scratch), weight = 0;
        int64_t count = 0;
        FOR_EACH_BIT(level, subset) {
            for (int64_t k = 0; k < view->n_sums; k++)
                left[k] += levels->sums[level * view->n_sums + k];
            weight += levels->weights[level];
            count += levels->starts[level + 1] - levels->starts[level];
        }
        double gain = gain_of(view, 0, left, weight, count, left + view->n_sums);
        if (!(gain > best->gain + view->tie)) continue;
        best->gain = gain;
        for (int64_t level = 0; level < levels->count; level++)
            levels->goes_left[level] = subset >> level & 1;
    }
}

// Scans the levels in the order of `keys`.
static status try_order(const node_view *view, const column *values, level_table *levels,
                        double *keys, int64_t n_first, double *scratch, split *best) {
    SCOPED_ARENA(memory);
    int32_t *order;
    entry *entries;
    ALLOCATE(&memory, order, levels->count);
    ALLOCATE(&memory, entries, view->node->count);
    for (int32_t level = 0; level < levels->count; level++) order[level] = level;
    TRY(sort_by_key(view->ctx, keys, order, levels->count));
    int64_t count = 0, only = -1;
    for (uint32_t rank = 0; rank < levels->count; rank++) {
        if (rank == n_first) only = count;
        for (int64_t i = levels->starts[order[rank]]; i < levels->starts[order[rank] + 1]; i++)
            entries[count++] = (entry){rank, values->entries[i].row};
    }
    double before = best->gain;
    TRY(scan_column(view, &(column){values->feature, entries, count}, false, only, scratch, best));
    for (uint32_t rank = 0; best->gain > before && rank < levels->count; rank++)
        levels->goes_left[order[rank]] = rank < entries[best->n_left].key;
    return OK;
}

static status level_median(const node_view *view, const column *values, const level_table *levels,
                           int64_t level, int64_t output, double *median) {
    SCOPED_ARENA(memory);
    int64_t count = levels->starts[level + 1] - levels->starts[level];
    int32_t *rows;
    ALLOCATE(&memory, rows, count);
    for (int64_t i = 0; i < count; i++) rows[i] = values->entries[levels->starts[level] + i].row;
    return median_of(view->data, output, rows, count, median, &(double){0});
}

static status try_orders(const node_view *view, const column *values, level_table *levels,
                         double *scratch, split *best) {
    SCOPED_ARENA(memory);
    const training_set *data = view->data;
    double *keys, *sizes;
    int32_t *sums_by_size;
    ALLOCATE(&memory, keys, levels->count);
    if (view->rules->random_splits) {
        generator rng = generator_for(view->node, values->feature);
        for (int64_t level = -1; level < levels->count; level++)
            keys[max_int(level, 0)] = random_uniform(&rng);
        return try_order(view, values, levels, keys, 1 + random_below(&rng, levels->count - 1),
                         scratch, best);
    }
    ALLOCATE(&memory, sizes, view->n_sums);
    ALLOCATE(&memory, sums_by_size, view->n_sums);
    for (int32_t k = 0; k < view->n_sums; k++) {
        sizes[k] = is_classification(data->loss) ? -view->sums[k] : 0;
        sums_by_size[k] = k;
    }
    TRY(sort_by_key(view->ctx, sizes, sums_by_size, view->n_sums));
    int64_t n_orders =
        data->n_outputs == 1 && data->n_classes == 2 ? 1 : min_int(view->n_sums, MOST_ORDERS);
    for (const int32_t *k = sums_by_size; k < sums_by_size + n_orders; k++) {
        for (int64_t level = 0; level < levels->count; level++) {
            keys[level] = levels->sums[level * view->n_sums + *k] / levels->weights[level];
            if (data->loss == ABSOLUTE_ERROR)
                TRY(level_median(view, values, levels, level, *k, &keys[level]));
        }
        TRY(try_order(view, values, levels, keys, -1, scratch, best));
    }
    return OK;
}

static status split_categories(const node_view *view, const column *values, double *scratch,
                               split *best, uint8_t *sides) {
    SCOPED_ARENA(memory);
    const training_set *data = view->data;
    level_table levels;
    TRY(tabulate(view, values, &memory, &levels));
    // A minimum leaf size can forbid the best ordered split, so that an unordered one becomes best.
    bool order_is_exact = data->n_outputs == 1 && data->n_classes <= 2 &&
                          view->rules->min_samples_leaf == 1 && view->rules->min_weight_leaf == 0;
    if (order_is_exact || levels.count > MOST_EXHAUSTIVE_LEVELS || data->loss == ABSOLUTE_ERROR ||
        view->rules->random_splits)
        TRY(try_orders(view, values, &levels, scratch, best));
    else try_subsets(view, &levels, scratch, best);
    best->threshold = NAN;
    best->missing_left = levels.goes_left[levels.count - 1];
    for (int64_t level = 0; sides && level < levels.count; level++)
        for (int64_t i = levels.starts[level]; i < levels.starts[level + 1]; i++)
            sides[values->entries[i].row] = levels.goes_left[level];
    return OK;
}

status split_feature(const node_view *view, const column *values, double *scratch, split *best,
                     uint8_t *sides) {
    *best = (split){-INFINITY, values->feature};
    if (view->data->is_categorical[values->feature])
        return split_categories(view, values, scratch, best, sides);
    return split_numbers(view, values, scratch, best);
}
