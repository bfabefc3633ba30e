// The absolute error about the weighted median, kept up to date by two heaps as rows are added.
#include "tree/cart.h"

typedef struct {
    double value, weight;
} item;

// The greatest value on top. The upper half is stored negated.
typedef struct {
    item *items;
    int64_t count;
    double weight, sum;
} heap;

typedef struct {
    heap lower, upper;
    double center; // Values are taken about the first, to keep their digits.
} running_median;

static void push(heap *h, item added) {
    int64_t at = h->count++;
    for (; at > 0 && h->items[(at - 1) / 2].value < added.value; at = (at - 1) / 2)
        h->items[at] = h->items[(at - 1) / 2];
    h->items[at] = added;
    h->weight += added.weight, h->sum += added.weight * added.value;
}

static void move_top(heap *from, heap *to) {
    item top = from->items[0], last = from->items[--from->count];
    int64_t at = 0;
    for (int64_t child; (child = 2 * at + 1) < from->count; at = child) {
        child += child + 1 < from->count && from->items[child + 1].value > from->items[child].value;
        if (from->items[child].value <= last.value) break;
        from->items[at] = from->items[child];
    }
    from->items[at] = last;
    from->weight -= top.weight, from->sum -= top.weight * top.value;
    push(to, (item){-top.value, top.weight});
}

// Leaves on top of the lower half the least value that has half the weight at or below it.
static void add_row(running_median *m, const training_set *data, int64_t output, int64_t row) {
    double target = data->targets[row * data->n_outputs + output],
           weight = weight_of(data->weights, row);
    if (m->lower.count == 0) m->center = target;
    double value = target - m->center;
    if (m->lower.count == 0 || value <= m->lower.items[0].value)
        push(&m->lower, (item){value, weight});
    else push(&m->upper, (item){-value, weight});
    while (m->upper.count && m->lower.weight < m->upper.weight) move_top(&m->upper, &m->lower);
    while (m->lower.count > 1 &&
           m->lower.weight - m->lower.items[0].weight >= m->upper.weight + m->lower.items[0].weight)
        move_top(&m->lower, &m->upper);
}

static double error_of(const running_median *m) {
    return fmax(0, m->lower.items[0].value * (m->lower.weight - m->upper.weight) - m->lower.sum -
                       m->upper.sum);
}

// Where the halves weigh the same, the middle of the two values between them.
static double median_value(const running_median *m) {
    bool is_even = m->upper.count && m->lower.weight - m->upper.weight <= 1e-12 * m->upper.weight;
    return m->center + (is_even ? (m->lower.items[0].value - m->upper.items[0].value) / 2
                                : m->lower.items[0].value);
}

static running_median empty_median(item *items, int64_t capacity) {
    return (running_median){{items}, {items + capacity}, 0};
}

status median_of(const training_set *data, int64_t output, const int32_t *rows, int64_t count,
                 double *median, double *error) {
    SCOPED_ARENA(memory);
    item *items;
    ALLOCATE(&memory, items, 2 * count);
    running_median m = empty_median(items, count);
    for (int64_t i = 0; i < count; i++) add_row(&m, data, output, rows[i]);
    *median = median_value(&m), *error = error_of(&m);
    return OK;
}

// All of the node's rows in the order of the scan, sparse zeros included.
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
    item *items;
    double *errors, *medians[2]; // For the split before each place.
    TRY(spell_out(view, values, n_ahead, &memory, &order));
    ALLOCATE(&memory, items, 2 * count);
    ALLOCATE_ZEROS(&memory, errors, count + 1);
    for (int side = 0; side < 2; side++) {
        ALLOCATE(&memory, medians[side], count + 1);
        for (int64_t output = 0; output < data->n_outputs; output++) {
            running_median m = empty_median(items, count);
            for (int64_t i = 0; i < count; i++) {
                int64_t place = side ? count - 1 - i : i + 1;
                if (i % 65536 == 65535) TRY(checkpoint(view->ctx));
                add_row(&m, data, output, order[side ? place : i].row);
                errors[place] += error_of(&m), medians[side][place] = median_value(&m);
            }
        }
    }
    int direction = view->rules->monotonic ? view->rules->monotonic[values->feature] : 0;
    double weight = 0;
    for (int64_t place = 1; place < count; place++) {
        weight += weight_of(data->weights, order[place - 1].row);
        double a = medians[0][place], b = medians[1][place];
        if (place <= n_ahead || order[place - 1].key == order[place].key ||
            (only >= 0 && place - n_ahead != only))
            continue;
        if (min_int(place, count - place) < view->rules->min_samples_leaf ||
            fmin(weight, node->weight - weight) < view->rules->min_weight_leaf)
            continue;
        if (direction &&
            ((b - a) * direction < 0 || fmin(a, b) < node->lowest || fmax(a, b) > node->highest))
            continue;
        double gain = node->impurity * node->weight - errors[place] / (double)data->n_outputs;
        if (gain > best->gain + view->tie)
            *best = (split){gain, values->feature, (int32_t)(place - n_ahead), missing_left};
    }
    return OK;
}
