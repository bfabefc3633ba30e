// The exhaustive scan of one sorted column.
//
// For Gini and squared error on one output, a side's term is a square divided by its weight. There
// a scalar loop keeps the running sums, and vector code evaluates the splits where the value
// changes. All other cases evaluate one candidate at a time, through `gain_of`.
#include "tree/cart.h"

#define CHUNK 256

// Returns weight times impurity, without a term that is the same for all splits.
static double side_loss(const node_view *view, const double *sums, double weight) {
    const training_set *data = view->data;
    double loss = 0;
    if (data->loss == ENTROPY) {
        loss = ((double)data->n_outputs * weight * log(weight) - sum_x_log_x(sums, view->n_sums)) *
               M_LOG2E;
    } else if (data->loss == POISSON) {
        for (int64_t k = 0; k < view->n_sums; k++)
            loss -= sums[k] > 1e-14 * view->sums[k] ? sums[k] * log(sums[k] / weight) : -INFINITY;
    } else {
        for (int64_t k = 0; k < view->n_sums; k++) loss -= sums[k] * sums[k];
        loss /= weight;
    }
    return loss / (double)data->n_outputs;
}

double gain_of(const node_view *view, int direction, const double *left, double left_weight,
               int64_t left_count, double *right) {
    const cart_node *node = view->node;
    double right_weight = node->weight - left_weight,
           least = fmax(view->rules->min_weight_leaf, DBL_MIN);
    if (min_int(left_count, node->count - left_count) < view->rules->min_samples_leaf ||
        left_weight < least || right_weight < least)
        return -INFINITY;
    for (int64_t k = 0; k < view->n_sums; k++) right[k] = view->sums[k] - left[k];
    if (direction) { // One output: the last sum is the target's, or the positive class's.
        double center = is_classification(view->data->loss) ? 0 : view->centers[0];
        double a = center + left[view->n_sums - 1] / left_weight,
               b = center + right[view->n_sums - 1] / right_weight;
        if ((b - a) * direction < 0 || fmin(a, b) < node->lowest || fmax(a, b) > node->highest)
            return -INFINITY;
    }
    double gain =
        view->loss - side_loss(view, left, left_weight) - side_loss(view, right, right_weight);
    return gain == gain ? gain : -INFINITY;
}

double loss_of_node(const node_view *view) {
    return side_loss(view, view->sums, view->node->weight);
}

static status scan_generally(const node_view *view, const column *values, bool missing_left,
                             int64_t only, double *scratch, split *best) {
    const training_set *data = view->data;
    const entry *entries = values->entries;
    double *left = memset(scratch, 0, view->n_sums * sizeof *scratch), *right = left + view->n_sums,
           *zeros = right + view->n_sums;
    double weight = 0, zeros_weight = view->node->weight;
    int direction = view->rules->monotonic ? view->rules->monotonic[values->feature] : 0;
    int64_t n_ahead = missing_left ? values->n_missing : 0, n_left = 0;
    for (int64_t i = values->n_present; i < values->n_present + n_ahead; i++) {
        add_to_sums(view, left, entries[i].row, weight_of(data->weights, entries[i].row));
        weight += weight_of(data->weights, entries[i].row);
    }
    if (values->n_zeros) memcpy(zeros, view->sums, view->n_sums * sizeof *zeros);
    for (int64_t i = 0; values->n_zeros && i < values->n_present; i++) {
        add_to_sums(view, zeros, entries[i].row, -weight_of(data->weights, entries[i].row));
        zeros_weight -= weight_of(data->weights, entries[i].row);
    }
    int64_t unchecked = 0;
    for (int64_t i = 0; n_left < values->n_present + values->n_zeros;) {
        if (values->n_zeros && n_left == values->zeros_at) {
            for (int64_t k = 0; k < view->n_sums; k++) left[k] += zeros[k];
            weight += zeros_weight;
            n_left += values->n_zeros;
        } else {
            add_to_sums(view, left, entries[i].row, weight_of(data->weights, entries[i].row));
            weight += weight_of(data->weights, entries[i].row);
            n_left++;
            if (++i < values->n_present && entries[i].key == entries[i - 1].key) continue;
        }
        if (only >= 0 && n_left != only) continue;
        TRY(check_after(view->ctx, view->n_sums, &unchecked));
        double gain = gain_of(view, direction, left, weight, n_left + n_ahead, right);
        if (gain > best->gain + view->tie)
            *best = (split){gain, values->feature, (int32_t)n_left, missing_left};
    }
    return OK;
}

typedef enum { TWO_CLASSES, MANY_CLASSES, TARGETS } summand;

typedef struct {
    double weight;
    double sum, right_squares; // For MANY_CLASSES, `sum` is the left side's sum of squared weights.
} running;

typedef struct {
    double weights[CHUNK + LANES], sums[CHUNK + LANES], right_squares[CHUNK + LANES];
} candidates;

// Moves at most CHUNK entries to the left side, and notes the running sums after each.
INLINE void advance(summand kind, bool weighted, const node_view *view, const entry *entries,
                    int64_t count, double *left, running *state, candidates *noted) {
    const training_set data = *view->data;
    const double center = kind == TARGETS ? view->centers[0] : 0, *totals = view->sums;
    running now = *state;
    int32_t labels[CHUNK];
    for (int64_t i = 0; kind == MANY_CLASSES && i < count; i++)
        labels[i] = data.classes[entries[i].row];
    for (int64_t i = 0; i < count; i++) {
        int64_t row = entries[i].row;
        double weight = weighted ? data.weights[row] : 1;
        if (kind == MANY_CLASSES) {
            double twice_middle = 2 * left[labels[i]] + weight;
            left[labels[i]] += weight;
            now.sum += weight * twice_middle;
            noted->right_squares[i] = now.right_squares -=
                weight * (2 * totals[labels[i]] - twice_middle);
        } else {
            now.sum +=
                weight * (kind == TWO_CLASSES ? data.classes[row] : data.targets[row] - center);
        }
        noted->weights[i] = now.weight += weight;
        noted->sums[i] = now.sum;
    }
    *state = now;
}

// Evaluates a split after each of the `count` entries from `start` on where the value changes.
INLINE void weigh(summand kind, const node_view *view, const running *whole, candidates *noted,
                  const entry *entries, int64_t start, int64_t count, split *best) {
    double least = view->rules->min_weight_leaf + DBL_MIN, factor = kind == TWO_CLASSES ? 2 : 1;
    double parent =
        (kind == MANY_CLASSES ? whole->right_squares : whole->sum * whole->sum) / whole->weight;
    vec top = splat(-INFINITY);
    for (int64_t i = 0; i < count; i += LANES) {
        // The last key repeats, so nothing past the end is read or allowed.
        entry padded[LANES + 1];
        const entry *keys = entries + start + i;
        if (i + LANES > count) {
            FOR_UNROLLED(lane, LANES + 1) padded[lane] = keys[min_int(lane, count - i)];
            keys = padded;
        }
        mask allowed = key_changes(keys);
        vec gains = splat(-INFINITY);
        if (mask_bits(allowed)) {
            vec left = vec_load(noted->weights + i), right = whole->weight - left,
                sum = vec_load(noted->sums + i);
            vec a = kind == MANY_CLASSES ? sum : sum * sum;
            vec b = kind == MANY_CLASSES ? vec_load(noted->right_squares + i)
                                         : (whole->sum - sum) * (whole->sum - sum);
            gains = vec_where(allowed & lanes_at_most(splat(least), vec_min(left, right)),
                              (a / left + b / right - parent) * factor, gains);
        }
        vec_store(noted->sums + i, gains);
        top = vec_max(top, gains);
    }
    double highest = max_of_lanes(top);
    if (!(highest > best->gain + view->tie)) return;
    int64_t first = 0;
    unsigned bits;
    while (!(
        bits = mask_bits(lanes_at_most(splat(highest - view->tie), vec_load(noted->sums + first)))))
        first += LANES;
    first += __builtin_ctz(bits);
    best->gain = noted->sums[first];
    best->n_left = (int32_t)(start + first + 1);
}

INLINE void scan_squares(summand kind, bool weighted, const node_view *view, const column *values,
                         bool missing_left, double *left, split *best) {
    const entry *entries = values->entries;
    running whole = {view->node->weight, view->sums[view->n_sums - 1], view->squares};
    running state = {0, 0, whole.right_squares};
    candidates noted;
    if (kind == MANY_CLASSES) memset(left, 0, view->n_sums * sizeof *left);
    int64_t n_ahead = missing_left ? values->n_missing : 0, fewest = view->rules->min_samples_leaf;
    // A split after entry i leaves enough rows on both sides for first <= i < end.
    int64_t end = min_int(values->n_present, view->node->count - fewest - n_ahead),
            first = min_int(max_int(fewest - n_ahead - 1, 0), end);
    for (int64_t i = 0; i < n_ahead; i += CHUNK)
        advance(kind, weighted, view, entries + values->n_present + i, min_int(CHUNK, n_ahead - i),
                left, &state, &noted);
    for (int64_t i = 0; i < first; i += CHUNK)
        advance(kind, weighted, view, entries + i, min_int(CHUNK, first - i), left, &state, &noted);
    split found = {best->gain, values->feature, -1, missing_left};
    for (int64_t i = first; i < end; i += CHUNK) {
        advance(kind, weighted, view, entries + i, min_int(CHUNK, end - i), left, &state, &noted);
        weigh(kind, view, &whole, &noted, entries, i, min_int(CHUNK, end - i), &found);
    }
    if (found.n_left >= 0) *best = found;
}

// Whether a column has so few distinct values that counting the classes, and squaring the counts
// only where the value changes, beats keeping the squares up to date.
static bool has_long_runs(const column *values, int64_t n_classes) {
    int64_t affordable = values->n_present / (4 + n_classes / LANES), n_changes = 0;
    for (int64_t i = 0; i + LANES < values->n_present && n_changes < affordable; i += LANES)
        n_changes += __builtin_popcount(mask_bits(key_changes(values->entries + i)));
    return n_changes < affordable && values->n_present > 2 * LANES;
}

static void scan_counts(const node_view *view, const column *values, double *scratch, split *best) {
    const entry *entries = values->entries;
    const int32_t *classes = view->data->classes;
    int64_t count = values->n_present, fewest = view->rules->min_samples_leaf;
    int32_t *left = memset(scratch, 0, view->n_sums * sizeof *left), *totals = left + view->n_sums;
    for (int64_t k = 0; k < view->n_sums; k++) totals[k] = (int32_t)view->sums[k];
    const double *weights = view->data->weights;
    int64_t whole = (int64_t)view->node->weight, part = 0;
    for (int64_t i = 1; i <= count - fewest; i++) {
        int32_t weight = (int32_t)weight_of(weights, entries[i - 1].row);
        left[classes[entries[i - 1].row]] += weight;
        part += weight;
        if (entries[i - 1].key == entries[i].key || i < fewest ||
            (double)min_int(part, whole - part) < view->rules->min_weight_leaf)
            continue;
        int64_t a = 0, b = 0;
        for (int64_t k = 0; k < view->n_sums; k++) {
            a += (int64_t)left[k] * left[k];
            b += (int64_t)(totals[k] - left[k]) * (totals[k] - left[k]);
        }
        double gain = (double)a / (double)part + (double)b / (double)(whole - part) -
                      view->squares / (double)whole;
        if (gain > best->gain + view->tie)
            *best = (split){gain, values->feature, (int32_t)i, false};
    }
}

status scan_column(const node_view *view, const column *values, bool missing_left, int64_t only,
                   double *scratch, split *best) {
    const training_set *data = view->data;
    if (data->loss == ABSOLUTE_ERROR)
        return scan_by_medians(view, values, missing_left, only, best);
    bool is_constrained = view->rules->monotonic && view->rules->monotonic[values->feature];
    bool is_squares =
        data->loss == SQUARED_ERROR ||
        (data->loss == GINI && (data->n_classes == 2 || !data->weights || data->has_whole_weights));
    // Running squares of fractional weights would drift, so those are squared afresh.
    if (!is_squares || data->n_outputs > 1 || only >= 0 || values->n_zeros || is_constrained)
        return scan_generally(view, values, missing_left, only, scratch, best);
    if (data->loss == SQUARED_ERROR && data->weights)
        scan_squares(TARGETS, true, view, values, missing_left, scratch, best);
    else if (data->loss == SQUARED_ERROR)
        scan_squares(TARGETS, false, view, values, missing_left, scratch, best);
    else if (data->n_classes == 2 && data->weights)
        scan_squares(TWO_CLASSES, true, view, values, missing_left, scratch, best);
    else if (data->n_classes == 2)
        scan_squares(TWO_CLASSES, false, view, values, missing_left, scratch, best);
    else if (!values->n_missing && has_long_runs(values, view->n_sums))
        scan_counts(view, values, scratch, best);
    else if (data->weights)
        scan_squares(MANY_CLASSES, true, view, values, missing_left, scratch, best);
    else scan_squares(MANY_CLASSES, false, view, values, missing_left, scratch, best);
    return OK;
}
