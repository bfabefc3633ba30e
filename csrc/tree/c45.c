// Grows a C4.5 tree (Quinlan 1993, release 8). Of the features whose gain is at least the average,
// the one of the highest gain ratio splits a node. Ties: the lowest feature and threshold.
//
// The heaviest child takes over its parent's columns, and only the others recurse, on copies. Each
// of those has at most half the weight, which bounds the depth of the calls.
#include "tree/c45.h"

#define SHARED_VALUES (1 << 12)
// A feature with at least this many categories per row is left out of the average gain, which it
// would inflate.
#define MANY_LEVELS 0.3

typedef struct {
    bool is_valid;
    double gain, ratio, threshold;
} test;

typedef struct {
    context *ctx;
    const training_set *data;
    const c45_rules *rules;
    arena *memory;
    int64_t n, d, n_classes;
    int32_t *orders;     // All rows in each feature's order, for thresholds.
    double *row_weights; // These are the weights in the current node.
    uint8_t *is_member;
    test *tests;
    double done, total;

    const c45_node *node;
    const entry *columns;
    entry *kept;
    int64_t count, stride, kept_stride;
} grower;

double weigh_classes(const training_set *data, cases all, double *weights) {
    double total = 0;
    memset(weights, 0, data->n_classes * sizeof *weights);
    for (int64_t i = 0; i < all.count; i++) {
        weights[data->classes[all.rows[i]]] += all.weights[i];
        total += all.weights[i];
    }
    return total;
}

status deal_cases(const training_set *data, const c45_node *node, cases all, arena *memory,
                  cases **parts) {
    SCOPED_ARENA(passing);
    double *shares, known = 0;
    int32_t *branches, *rows;
    double *weights;
    int64_t n_missing = 0, size = 0;
    ALLOCATE_ZEROS(memory, *parts, node->n_children);
    ALLOCATE_ZEROS(&passing, shares, node->n_children);
    ALLOCATE(&passing, branches, all.count);
    for (int64_t i = 0; i < all.count; i++) {
        int64_t branch = branches[i] = (int32_t)branch_of(
            node->threshold, stored_value(&data->X, all.rows[i] * data->X.n_cols + node->feature));
        if (branch < 0) n_missing++;
        else {
            (*parts)[branch].count++;
            shares[branch] += all.weights[i];
            known += all.weights[i];
        }
    }
    for (int64_t child = 0; child < node->n_children; child++) {
        shares[child] = known > 0 ? shares[child] / known : 1 / (double)node->n_children;
        size += (*parts)[child].count += shares[child] > 0 ? n_missing : 0;
    }
    ALLOCATE(memory, rows, size);
    ALLOCATE(memory, weights, size);
    for (cases *part = *parts; part < *parts + node->n_children; part++) {
        part->rows = rows;
        part->weights = weights;
        rows += part->count;
        weights += part->count;
        part->count = 0;
    }
    for (int64_t i = 0; i < all.count; i++)
        for (int64_t child = max_int(branches[i], 0),
                     end = branches[i] < 0 ? node->n_children : child + 1;
             child < end; child++) {
            cases *part = &(*parts)[child];
            if (shares[child] > 0) {
                part->rows[part->count] = all.rows[i];
                part->weights[part->count++] =
                    all.weights[i] * (branches[i] < 0 ? shares[child] : 1);
            }
        }
    return OK;
}

INLINE double x_log_x(double x) { return x > 0 ? x * log(x) : 0; }

// Weight times entropy, in nats. weights[n_classes] is their total.
INLINE double information(const double *weights, int64_t n_classes) {
    return x_log_x(weights[n_classes]) - sum_x_log_x(weights, n_classes);
}

INLINE void add_case(const grower *g, double *weights, int32_t row, double sign) {
    weights[g->data->classes[row]] += sign * g->row_weights[row];
    weights[g->n_classes] += sign * g->row_weights[row];
}

// Returns a test with its gain ratio. `parts` is the sum of x log x over the branches' weights.
// Rows with a missing value count as one more branch.
static test rate(const grower *g, double gain, double known, double parts) {
    double total = g->node->total,
           spread = (x_log_x(total) - parts - x_log_x(total - known)) / total * M_LOG2E;
    return (test){true, gain, spread > SMALL ? gain / spread : 0, NAN};
}

// This function and the next return early if the call is stopped. The caller then sees the flag.
static test test_categories(const grower *g, const entry *column, int64_t n_present,
                            const double *known, double *bag) {
    int64_t n_large = 0, size = (g->n_classes + 1) * sizeof *bag;
    double left = information(known, g->n_classes), parts = 0;
    int64_t unchecked = 0;
    for (int64_t i = 0; i < n_present; i++) {
        if (i == 0 || column[i].key != column[i - 1].key) memset(bag, 0, size);
        add_case(g, bag, column[i].row, 1);
        if (i + 1 < n_present && column[i + 1].key == column[i].key) continue;
        if (check_after(g->ctx, g->n_classes, &unchecked) != OK) break;
        left -= information(bag, g->n_classes);
        parts += x_log_x(bag[g->n_classes]);
        n_large += bag[g->n_classes] >= g->rules->min_weight - SMALL;
    }
    return n_large < 2 ? (test){false}
                       : rate(g, left / g->node->total * M_LOG2E, known[g->n_classes], parts);
}

static test test_numbers(const grower *g, int64_t feature, const entry *column, int64_t n_present,
                         double *right, double *left) {
    int64_t k = g->n_classes, n_cuts = 0, best = -1, unchecked = 0;
    double known = right[k], before = information(right, k), best_gain = 0, best_weight = 0;
    double least = fmax(g->rules->min_weight, fmin(0.1 * known / (double)k, 25)) - SMALL;
    for (int64_t i = 0; i + 1 < n_present; i++) {
        add_case(g, left, column[i].row, 1);
        add_case(g, right, column[i].row, -1);
        if (column[i].key == column[i + 1].key || left[k] < least || right[k] < least) continue;
        if (check_after(g->ctx, k, &unchecked) != OK) break;
        n_cuts++;
        double gain =
            (before - information(left, k) - information(right, k)) / g->node->total * M_LOG2E;
        if (gain > best_gain + SMALL) {
            best_gain = gain;
            best = i;
            best_weight = left[k];
        }
    }
    // Choosing one of n_cuts thresholds costs log2(n_cuts) bits, which are taken off the gain.
    if (best < 0 || (best_gain -= log2((double)n_cuts) / g->node->total) <= SMALL)
        return (test){false};
    test found = rate(g, best_gain, known, x_log_x(best_weight) + x_log_x(known - best_weight));
    const matrix *X = &g->data->X;
    found.threshold = midpoint(stored_value(X, column[best].row * X->n_cols + feature),
                               stored_value(X, column[best + 1].row * X->n_cols + feature));
    return found;
}

static status test_feature(void *argument, int64_t feature, int worker) {
    (void)worker;
    SCOPED_ARENA(memory);
    grower *g = argument;
    const entry *column = g->columns + feature * g->stride;
    int64_t n_present = count_present(column, g->count);
    double *known;
    ALLOCATE_ZEROS(&memory, known, 2 * (g->n_classes + 1));
    for (int64_t i = 0; i < n_present; i++) add_case(g, known, column[i].row, 1);
    double *spare = known + g->n_classes + 1;
    g->tests[feature] = g->rules->n_levels[feature]
                            ? test_categories(g, column, n_present, known, spare)
                            : test_numbers(g, feature, column, n_present, known, spare);
    return g->count * g->n_classes < VALUES_PER_CHECKPOINT ? OK : checkpoint(g->ctx);
}

static status for_features(grower *g, task_function run) {
    context serial = serial_context(g->ctx);
    return parallel_for(g->count * g->d >= SHARED_VALUES ? g->ctx : &serial, g->d, run, g);
}

// Returns the feature to split on, or -1 if none is worth a split.
static int64_t choose_feature(const grower *g) {
    bool all_have_many = true;
    for (int64_t j = 0; j < g->d; j++)
        all_have_many &= (double)g->rules->n_levels[j] >= MANY_LEVELS * (double)g->n;
    double sum = 0, count = 0, best_ratio = 0;
    for (int64_t j = 0; j < g->d; j++)
        if (g->tests[j].is_valid &&
            (all_have_many || (double)g->rules->n_levels[j] < MANY_LEVELS * (double)g->n)) {
            sum += g->tests[j].gain;
            count++;
        }
    int64_t best = -1;
    for (int64_t j = 0; count > 0 && j < g->d; j++)
        if (g->tests[j].is_valid && g->tests[j].gain >= sum / count - 1e-3 &&
            g->tests[j].ratio > best_ratio + SMALL) {
            best_ratio = g->tests[j].ratio;
            best = j;
        }
    return best;
}

// Returns the greatest training value that is not above the cut.
static double snap_down(const grower *g, int64_t feature, double cut) {
    const int32_t *order = g->orders + feature * g->n;
    const matrix *X = &g->data->X;
    int64_t low = 0;
    for (int64_t end = g->n; end - low > 1;) {
        int64_t middle = (low + end) / 2;
        if (stored_value(X, order[middle] * X->n_cols + feature) <= cut) low = middle;
        else end = middle;
    }
    return stored_value(X, order[low] * X->n_cols + feature);
}

static status keep_members(void *argument, int64_t feature, int worker) {
    (void)worker;
    const grower *g = argument;
    const entry *from = g->columns + feature * g->stride;
    entry *to = g->kept + feature * g->kept_stride;
    for (int64_t i = 0; i < g->count; i++) {
        *to = from[i];
        to += g->is_member[from[i].row];
    }
    return OK;
}

// Copies a child's entries to `kept`, which is either `columns` itself or has one spare entry.
static status narrow_columns(grower *g, const entry *columns, int64_t count, int64_t stride,
                             cases part, entry *kept, int64_t kept_stride) {
    g->columns = columns;
    g->count = count;
    g->stride = stride;
    g->kept = kept;
    g->kept_stride = kept_stride;
    for (int64_t i = 0; i < part.count; i++) g->is_member[part.rows[i]] = true;
    TRY(for_features(g, keep_members));
    for (int64_t i = 0; i < part.count; i++) g->is_member[part.rows[i]] = false;
    return OK;
}

static status open_node(grower *g, c45_node *node, cases all) {
    ALLOCATE(g->memory, node->weights, g->n_classes);
    node->total = weigh_classes(g->data, all, node->weights);
    node->errors = misclassified(node->weights, g->n_classes, node->total);
    return OK;
}

static bool may_split(const grower *g, const c45_node *node) {
    return node->total >= 2 * g->rules->min_weight - SMALL && node->errors > SMALL;
}

// Grows the subtree of `node`. It overwrites `all` and the columns.
static status grow(grower *g, c45_node *node, cases all, entry *columns, int64_t stride) {
    while (may_split(g, node)) {
        SCOPED_ARENA(memory);
        for (int64_t i = 0; i < all.count; i++) g->row_weights[all.rows[i]] = all.weights[i];
        g->node = node;
        g->columns = columns;
        g->count = all.count;
        g->stride = stride;
        TRY(for_features(g, test_feature));
        if ((node->feature = choose_feature(g)) < 0) break;
        int64_t n_levels = g->rules->n_levels[node->feature], heaviest = 0;
        node->n_children = n_levels ? n_levels : 2;
        node->threshold =
            n_levels ? NAN : snap_down(g, node->feature, g->tests[node->feature].threshold);
        cases *parts;
        ALLOCATE_ZEROS(g->memory, node->children, node->n_children);
        TRY(deal_cases(g->data, node, all, &memory, &parts));
        for (int64_t child = 0; child < node->n_children; child++) {
            TRY(open_node(g, &node->children[child], parts[child]));
            if (node->children[child].total > node->children[heaviest].total) heaviest = child;
        }
        for (int64_t child = 0; child < node->n_children; child++) {
            if (child == heaviest || !may_split(g, &node->children[child])) continue;
            SCOPED_ARENA(passing);
            entry *copy;
            ALLOCATE(&passing, copy, (parts[child].count + 1) * g->d);
            TRY(narrow_columns(g, columns, all.count, stride, parts[child], copy,
                               parts[child].count + 1));
            TRY(grow(g, &node->children[child], parts[child], copy, parts[child].count + 1));
        }
        TRY(narrow_columns(g, columns, all.count, stride, parts[heaviest], columns, stride));
        all.count = parts[heaviest].count;
        memcpy(all.rows, parts[heaviest].rows, all.count * sizeof *all.rows);
        memcpy(all.weights, parts[heaviest].weights, all.count * sizeof *all.weights);
        node = &node->children[heaviest];
    }
    report_progress(g->ctx, (g->done += node->total) / g->total);
    return OK;
}

// Lists the nodes breadth first, so that each one's children are consecutive.
static status list_nodes(c45_node *root, arena *memory, c45_node ***nodes, int64_t *count) {
    int64_t capacity = *count = 1;
    ALLOCATE(memory, *nodes, 1);
    **nodes = root;
    for (int64_t i = 0; i < *count; i++) {
        c45_node *node = (*nodes)[i], **grown;
        if (*count + node->n_children > capacity) {
            ALLOCATE(memory, grown, capacity = 2 * (*count + node->n_children));
            *nodes = memcpy(grown, *nodes, *count * sizeof *grown);
        }
        for (int64_t child = 0; child < node->n_children; child++)
            (*nodes)[(*count)++] = &node->children[child];
    }
    return OK;
}

// Replaces a subtree by a leaf if that makes no more training errors.
static status collapse(c45_node *root) {
    SCOPED_ARENA(memory);
    c45_node **nodes;
    int64_t count;
    TRY(list_nodes(root, &memory, &nodes, &count));
    while (count-- > 0) {
        c45_node *node = nodes[count];
        double below = 0;
        for (int64_t child = 0; child < node->n_children; child++)
            below += node->children[child].errors;
        if (node->n_children && below < node->errors - 1e-3) node->errors = below;
        else node->n_children = 0;
    }
    return OK;
}

static status all_cases(const training_set *data, arena *memory, cases *all) {
    TRY(weighted_rows(memory, data, &all->rows, &all->count));
    ALLOCATE(memory, all->weights, all->count);
    for (int64_t i = 0; i < all->count; i++)
        all->weights[i] = weight_of(data->weights, all->rows[i]);
    return OK;
}

static status grow_root(grower *g, c45_node *root) {
    SCOPED_ARENA(memory);
    cases all;
    entry *columns;
    TRY(all_cases(g->data, &memory, &all));
    g->n = all.count;
    ALLOCATE(&memory, columns, g->n * g->d);
    ALLOCATE(&memory, g->orders, g->n * g->d);
    ALLOCATE(&memory, g->row_weights, g->data->X.n_rows);
    ALLOCATE_ZEROS(&memory, g->is_member, g->data->X.n_rows);
    ALLOCATE(&memory, g->tests, g->d);
    TRY(sort_columns(g->ctx, &g->data->X, all.rows, g->n, columns));
    for (int64_t at = 0; at < g->n * g->d; at++) g->orders[at] = columns[at].row;
    TRY(open_node(g, root, all));
    g->total = root->total;
    return grow(g, root, all, columns, g->n);
}

status grow_c45(context *ctx, arena *memory, const training_set *data, const c45_rules *rules,
                c45_node **root, int64_t *n_nodes) {
    SCOPED_ARENA(passing);
    grower g = {ctx, data, rules, memory, .d = data->X.n_cols, .n_classes = data->n_classes};
    cases all;
    c45_node **nodes;
    ALLOCATE_ZEROS(memory, *root, 1);
    TRY(grow_root(&g, *root));
    TRY(collapse(*root));
    TRY(all_cases(data, &passing, &all));
    if (rules->prune) TRY(prune_c45(ctx, data, rules, *root, all));
    return list_nodes(*root, &passing, &nodes, n_nodes);
}

status flatten_c45(c45_node *root, c45_tree *flat) {
    SCOPED_ARENA(memory);
    c45_node **nodes;
    int64_t count;
    TRY(list_nodes(root, &memory, &nodes, &count));
    for (int64_t id = 0, next = 1; id < count; next += nodes[id++]->n_children) {
        const c45_node *node = nodes[id];
        flat->n_children[id] = node->n_children;
        flat->first_children[id] = node->n_children ? next : -1;
        flat->features[id] = node->n_children ? node->feature : -2;
        flat->thresholds[id] = node->n_children ? node->threshold : -2;
        memcpy(flat->weights + id * flat->n_classes, node->weights,
               flat->n_classes * sizeof(double));
    }
    return OK;
}
