// The absolute error about the weighted median, kept up to date by two heaps as rows are added.
#include "containers/heap.h"
#include "tree/cart.h"

// The rows on one side of the median. The upper side's values are stored negated, so that in both
// heaps the value nearest to the median is the greatest.
typedef struct {
    heap rows;
    double weight, sum;
} half;

typedef struct {
    half lower, upper;
    const double *weights;
    double center; // Values are measured from the first one, for precision.
} running_median;

INLINE double top_value(const half *side) { return side->rows.keys[0]; }
INLINE double top_weight(const running_median *m, const half *side) {
    return weight_of(m->weights, side->rows.items[0]);
}

static void add_to_half(const running_median *m, half *side, double value, int32_t row) {
    double weight = weight_of(m->weights, row);
    heap_push(&side->rows, GREATEST_ON_TOP, value, row);
    side->weight += weight;
    side->sum += weight * value;
}

static void move_top(const running_median *m, half *from, half *to) {
    double value = top_value(from), weight = top_weight(m, from);
    from->weight -= weight;
    from->sum -= weight * value;
    add_to_half(m, to, -value, heap_pop(&from->rows, GREATEST_ON_TOP));
}

// Adds a row, and rebalances so that the lower heap's top is the least value with at least half the
// weight at or below it.
static void add_row(running_median *m, const training_set *data, int64_t output, int32_t row) {
    half *lower = &m->lower, *upper = &m->upper;
    double target = data->targets[row * data->n_outputs + output];
    if (lower->rows.count == 0) m->center = target;
    double value = target - m->center;
    if (lower->rows.count == 0 || value <= top_value(lower)) add_to_half(m, lower, value, row);
    else add_to_half(m, upper, -value, row);
    while (upper->rows.count && lower->weight < upper->weight) move_top(m, upper, lower);
    while (lower->rows.count > 1 &&
           lower->weight - top_weight(m, lower) >= upper->weight + top_weight(m, lower))
        move_top(m, lower, upper);
}

static double error_of(const running_median *m) {
    return fmax(0, top_value(&m->lower) * (m->lower.weight - m->upper.weight) - m->lower.sum -
                       m->upper.sum);
}

// Returns the median. If both halves weigh the same, it is the midpoint of the two middle values.
static double median_value(const running_median *m) {
    bool is_even =
        m->upper.rows.count && m->lower.weight - m->upper.weight <= 1e-12 * m->upper.weight;
    double below = top_value(&m->lower);
    return m->center + (is_even ? (below - top_value(&m->upper)) / 2 : below);
}

// Sets up an empty running median with room for `capacity` rows. Each copy of it starts empty, and
// uses the same memory.
static status empty_median(arena *memory, const training_set *data, int64_t capacity,
                           running_median *m) {
    *m = (running_median){.weights = data->weights};
    ALLOCATE(memory, m->lower.rows.keys, 2 * capacity);
    ALLOCATE(memory, m->lower.rows.items, 2 * capacity);
    m->upper.rows = (heap){m->lower.rows.keys + capacity, m->lower.rows.items + capacity};
    return OK;
}

status median_of(const training_set *data, int64_t output, const int32_t *rows, int64_t count,
                 double *median, double *error) {
    SCOPED_ARENA(memory);
    running_median m;
    TRY(empty_median(&memory, data, count, &m));
    for (int64_t i = 0; i < count; i++) add_row(&m, data, output, rows[i]);
    *median = median_value(&m);
    *error = error_of(&m);
    return OK;
}

// Lists all of the node's rows in the order of the scan, sparse zeros included.
static status spell_out(const node_view *view, const column *values, int64_t n_ahead, arena *memory,
                        entry **order) {
    int64_t count = view->node->count,
            zeros_at = values->n_zeros ? values->zeros_at : values->n_present;
    ALLOCATE(memory, *order, count);
    entry *out = *order + n_ahead;
    memcpy(out, values->entries, zeros_at * sizeof *out);
    memcpy(out + zeros_at + values->n_zeros, values->entries + zeros_at,
           (values->n_present - zeros_at) * sizeof *out);
    memcpy(n_ahead ? *order : out + values->n_present, values->entries + values->n_present,
           values->n_missing * sizeof *out);
    const matrix *X = &view->data->X;
    for (int64_t i = 0, at = zeros_at; values->n_zeros && i < count; i++)
        if (sparse_value(X, view->rows[i], values->feature) == 0)
            out[at++] = (entry){MISSING_KEY - 1, view->rows[i]};
    return OK;
}

status scan_by_medians(const node_view *view, const column *values, bool missing_left, int64_t only,
                       split *best) {
    SCOPED_ARENA(memory);
    const training_set *data = view->data;
    const cart_node *node = view->node;
    int64_t count = node->count, n_ahead = missing_left ? values->n_missing : 0;
    entry *order;
    running_median empty;
    double *errors, *medians[2]; // These describe the split before each position.
    TRY(spell_out(view, values, n_ahead, &memory, &order));
    TRY(empty_median(&memory, data, count, &empty));
    ALLOCATE_ZEROS(&memory, errors, count + 1);
    for (int side = 0; side < 2; side++) {
        ALLOCATE(&memory, medians[side], count + 1);
        for (int64_t output = 0; output < data->n_outputs; output++) {
            running_median m = empty;
            for (int64_t i = 0; i < count; i++) {
                int64_t position = side ? count - 1 - i : i + 1;
                if (i % 65536 == 65535) TRY(checkpoint(view->ctx));
                add_row(&m, data, output, order[side ? position : i].row);
                errors[position] += error_of(&m);
                medians[side][position] = median_value(&m);
            }
        }
    }
    int direction = view->rules->monotonic ? view->rules->monotonic[values->feature] : 0;
    double weight = 0;
    for (int64_t position = 1; position < count; position++) {
        weight += weight_of(data->weights, order[position - 1].row);
        double a = medians[0][position], b = medians[1][position];
        if (position <= n_ahead || order[position - 1].key == order[position].key ||
            (only >= 0 && position - n_ahead != only))
            continue;
        if (min_int(position, count - position) < view->rules->min_samples_leaf ||
            fmin(weight, node->weight - weight) < view->rules->min_weight_leaf)
            continue;
        if (direction &&
            ((b - a) * direction < 0 || fmin(a, b) < node->lowest || fmax(a, b) > node->highest))
            continue;
        double gain = node->impurity * node->weight - errors[position] / (double)data->n_outputs;
        if (gain > best->gain + view->tie)
            *best = (split){gain, values->feature, (int32_t)(position - n_ahead), missing_left};
    }
    return OK;
}
