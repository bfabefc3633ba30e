// Grows a CART tree (Breiman and others 1984). Large nodes share their features among the threads,
// and small ones go to one thread each with all their descendants. A node's random numbers follow
// from its path alone, and of tied features the first in its random order wins.
#include "tree/cart.h"

#include "containers/sort.h"

// Values in a node from which its features are worth sharing.
#define SHARED_VALUES (1 << 13)
#define SUBTREES_PER_THREAD 16
#define NODES_PER_CHUNK 256

// One thread's memory.
typedef struct {
    _Alignas(CACHE_LINE) arena *memory; // Lasts as long as the tree.
    char *free_nodes;
    int64_t n_free, n_nodes, n_levels, depth;
    double *sums, *centers, *scratch;
    column *columns; // Those of the node in hand that are not constant, in its random order.
    split *splits;
    double *ranks;
    int32_t *order;
    entry *spare;
} workspace;

typedef struct {
    context *ctx;
    const training_set *data;
    const growth_rules *rules;
    int64_t n, n_sums, node_size;
    double total_weight;
    int32_t *rows;
    entry *columns;
    uint8_t *sides; // For each row, 1 if it goes left.
    workspace *spaces;
    arena *arenas;
    cart_node **subtrees;
} grower;

// The work on one node, by the whole pool or by one worker.
typedef struct {
    grower *g;
    const context *ctx;
    workspace *own;
    cart_node *node;
    node_view view;
    int64_t n_columns, first_column;
} step;

static workspace *space_of(const step *s, int worker) { return s->own + worker; }

static status for_columns(step *s, int64_t count, task_function run) {
    if (s->ctx->n_threads > 1 && s->node->count * count >= SHARED_VALUES)
        return parallel_for(s->ctx, count, run, s);
    for (int64_t task = 0; task < count; task++) {
        if (s->node->count >= SHARED_VALUES) TRY(checkpoint(s->ctx));
        TRY(run(s, task, 0));
    }
    return OK;
}

static status new_node(const grower *g, workspace *own, cart_node **node) {
    if (own->n_free == 0) {
        own->n_free = min_int(NODES_PER_CHUNK, own->n_nodes + 1);
        ALLOCATE_ZEROS(own->memory, own->free_nodes, own->n_free * g->node_size);
    }
    *node = (cart_node *)(own->free_nodes + --own->n_free * g->node_size);
    own->n_nodes++;
    return OK;
}

// Sets the view's sums, and the node's weight.
static void sum_node(step *s, cart_node *node) {
    const training_set *data = s->g->data;
    workspace *own = s->own;
    const int32_t *rows = s->g->rows + node->first;
    s->view = (node_view){s->ctx,       data,      s->g->rules,  node,
                          s->g->n_sums, own->sums, own->centers, .rows = rows};
    memset(own->sums, 0, s->g->n_sums * sizeof(double));
    node->weight = 0;
    for (int64_t i = 0; i < node->count; i++) {
        add_to_sums(&s->view, own->sums, rows[i], weight_of(data->weights, rows[i]));
        node->weight += weight_of(data->weights, rows[i]);
    }
}

static void center_on(step *s, const double *centers) {
    const training_set *data = s->g->data;
    for (int64_t k = 0; !is_classification(data->loss) && k < data->n_outputs; k++)
        s->own->centers[k] = data->loss == POISSON ? 0 : centers[k];
}

static status describe_targets(step *s, cart_node *node) {
    const training_set *data = s->g->data;
    for (int64_t k = 0; k < data->n_outputs; k++) {
        double mean = node->values[k] = s->own->centers[k] + s->own->sums[k] / node->weight,
               error = 0;
        double first = data->targets[s->view.rows[0] * data->n_outputs + k];
        bool is_constant = true;
        for (int64_t i = 0; i < node->count; i++) {
            double y = data->targets[s->view.rows[i] * data->n_outputs + k];
            is_constant &= y == first;
            error += weight_of(data->weights, s->view.rows[i]) * (data->loss != POISSON
                                                                      ? (y - mean) * (y - mean)
                                                                  : y > 0 ? y * log(y / mean)
                                                                          : 0);
        }
        if (data->loss == ABSOLUTE_ERROR)
            TRY(median_of(data, k, s->view.rows, node->count, &node->values[k], &error));
        if (is_constant) node->values[k] = first;
        else node->impurity += fmax(error / node->weight, DBL_MIN);
    }
    return OK;
}

// Sets a node's weight, value and impurity, which is 0 only if it is pure.
static status describe(step *s, cart_node *node) {
    const training_set *data = s->g->data;
    if (!is_classification(data->loss))
        center_on(s, data->targets + s->g->rows[node->first] * data->n_outputs);
    sum_node(s, node);
    if (!is_classification(data->loss)) TRY(describe_targets(s, node));
    for (int64_t k = 0; is_classification(data->loss) && k < s->g->n_sums; k++) {
        double share = node->values[k] = s->own->sums[k] / node->weight;
        if (share > 0)
            node->impurity += data->loss == GINI ? share * (1 - share) : -share * log2(share);
    }
    node->impurity /= (double)data->n_outputs;
    s->own->depth = max_int(s->own->depth, node->depth);
    return isfinite(node->impurity * node->weight) ? OK : OVERFLOWED;
}

static bool may_split(const grower *g, const cart_node *node) {
    const growth_rules *rules = g->rules;
    return node->impurity > 0 && node->depth < rules->max_depth &&
           node->count >= rules->min_samples_split && node->count >= 2 * rules->min_samples_leaf &&
           node->weight >= 2 * rules->min_weight_leaf;
}

INLINE entry *dense_column(const grower *g, const cart_node *node, int64_t feature) {
    return g->columns + feature * g->n + node->first;
}

// A constant column is not partitioned, so its entries may be another node's; its keys still say
// so.
INLINE bool is_constant(const entry *entries, int64_t count) {
    return entries[0].key == entries[count - 1].key;
}

static void list_columns(step *s) {
    const training_set *data = s->g->data;
    const cart_node *node = s->node;
    column *out = s->own->columns;
    for (int32_t j = 0; !data->entries && j < data->X.n_cols; j++) {
        const entry *entries = dense_column(s->g, node, j);
        if (is_constant(entries, node->count)) continue;
        int64_t n_present = count_present(entries, node->count);
        *out++ = (column){j, entries, n_present, node->count - n_present};
    }
    for (int64_t at = node->first_entry, end = at + node->n_entries; at < end;) {
        column found = {data->key_features[data->entries[at].key], data->entries + at};
        for (; at < end && data->key_features[data->entries[at].key] == found.feature;
             at++, found.n_present++)
            found.zeros_at += data->key_values[data->entries[at].key] < 0;
        found.n_zeros = node->count - found.n_present;
        if (found.n_zeros || !is_constant(found.entries, node->count)) *out++ = found;
    }
    s->n_columns = out - s->own->columns;
}

static void open_view(step *s) {
    center_on(s, s->node->values);
    sum_node(s, s->node);
    s->view.loss = loss_of_node(&s->view);
    for (int64_t k = 0; k < s->view.n_sums; k++)
        s->view.squares += s->view.sums[k] * s->view.sums[k];
    // Rounding grows with the terms that a gain is the difference of.
    criterion loss = s->g->data->loss;
    double weight = s->node->weight,
           terms = fabs(s->view.loss) + (loss == ENTROPY ? weight * fabs(log(weight)) : 0);
    s->view.tie = TIE * (s->node->impurity * weight + terms);
    list_columns(s);
}

static status split_column(void *argument, int64_t task, int worker) {
    step *s = argument;
    int64_t place = s->own->order[s->first_column + task];
    return split_feature(&s->view, &s->own->columns[place], space_of(s, worker)->scratch,
                         &s->own->splits[place], NULL);
}

// Looks at max_features features, and at more only while none has a split.
static status find_split(step *s, cart_node *node) {
    node->best.gain = -INFINITY;
    if (!may_split(s->g, node)) return OK;
    workspace *own = s->own;
    s->node = node;
    open_view(s);
    for (int32_t place = 0; place < s->n_columns; place++) {
        generator rng = generator_for(node, own->columns[place].feature);
        own->ranks[place] = random_uniform(&rng);
        own->order[place] = place;
    }
    int64_t batch = min_int(s->g->rules->max_features, s->n_columns);
    if (batch < s->n_columns) TRY(sort_by_key(s->ctx, own->ranks, own->order, s->n_columns));
    for (s->first_column = 0; s->first_column < s->n_columns && node->best.gain == -INFINITY;
         s->first_column += batch, batch = 1) {
        TRY(for_columns(s, batch, split_column));
        double highest = -INFINITY, first_rank = INFINITY;
        for (int64_t i = s->first_column; i < s->first_column + batch; i++)
            highest = fmax(highest, own->splits[own->order[i]].gain);
        for (int64_t i = s->first_column; i < s->first_column + batch; i++)
            if (own->splits[own->order[i]].gain >= highest - s->view.tie &&
                own->ranks[i] < first_rank) {
                first_rank = own->ranks[i];
                node->best = own->splits[own->order[i]];
            }
    }
    if (node->best.gain + s->view.tie < s->g->rules->min_decrease * s->g->total_weight)
        node->best.gain = -INFINITY;
    return OK;
}

// Values lie scattered in X, so only the split that is made looks its own up.
static void set_threshold(const grower *g, const column *values, split *best) {
    if (isnan(best->threshold) || g->rules->random_splits) return;
    best->threshold = best->n_left == values->n_present + values->n_zeros
                          ? INFINITY
                          : midpoint(value_at(g->data, values, best->n_left - 1),
                                     value_at(g->data, values, best->n_left));
}

static status mark_sides(step *s, const column *values) {
    const split *best = &s->node->best;
    uint8_t *sides = s->g->sides;
    if (isnan(best->threshold))
        return split_feature(&s->view, values, s->own->scratch, &(split){0}, sides);
    for (int64_t i = 0; values->n_zeros && i < s->node->count; i++)
        sides[s->view.rows[i]] = best->threshold >= 0;
    for (int64_t i = 0; i < values->n_present + values->n_missing; i++)
        sides[values->entries[i].row] =
            i >= values->n_present
                ? best->missing_left
                : i + (i >= values->zeros_at ? values->n_zeros : 0) < best->n_left;
    return OK;
}

// Returns the number that go left. Entries are 8 bytes, so the vector code for doubles can move
// them. The sides of many entries are looked up before any is moved. Otherwise each lookup would
// wait for the stores before it.
static int64_t partition_entries(entry *entries, int64_t count, const uint8_t *sides,
                                 entry *spare) {
    int64_t n_left = 0;
    for (int64_t first = 0; first < count; first += 64) {
        int64_t end = min_int(first + 64, count), i = first;
        uint64_t bits = 0;
        for (int64_t at = end - 1; at >= first; at--) bits = 2 * bits + sides[entries[at].row];
        for (; i + LANES <= end; i += LANES, bits >>= LANES) {
            unsigned left = bits & first_lanes(LANES);
            vec moved = load_entries(entries + i);
            store_entries(spare + i - n_left, moved, ~left);
            store_entries(entries + n_left, moved, left);
            n_left += __builtin_popcount(left);
        }
        for (; i < end; i++, bits >>= 1) {
            entries[n_left] = spare[i - n_left] = entries[i];
            n_left += bits & 1;
        }
    }
    memcpy(entries + n_left, spare, (count - n_left) * sizeof *spare);
    return n_left;
}

static status partition_column(void *argument, int64_t task, int worker) {
    step *s = argument;
    partition_entries(dense_column(s->g, s->node, s->own->columns[task].feature), s->node->count,
                      s->g->sides, space_of(s, worker)->spare);
    return OK;
}

static int32_t partition_rows(const step *s) {
    int32_t *rows = s->g->rows + s->node->first, *spare = (int32_t *)s->own->spare, n_left = 0;
    for (int32_t i = 0; i < s->node->count; i++) {
        int32_t row = rows[i];
        rows[n_left] = spare[i - n_left] = row;
        n_left += s->g->sides[row];
    }
    memcpy(rows + n_left, spare, (s->node->count - n_left) * sizeof *rows);
    return n_left;
}

// What the node has not seen goes to its heavier child: categories, and missing values.
static status route_unseen(step *s, const column *values) {
    cart_node *node = s->node;
    bool is_left_heavier = node->children[0]->weight >= node->children[1]->weight;
    if (values->n_missing == 0)
        node->best.missing_left = node->children[0]->count > node->children[1]->count;
    if (!isnan(node->best.threshold)) return OK;
    for (int pass = 0; pass < 2; pass++) {
        if (pass) ALLOCATE(s->own->memory, node->levels, node->n_levels);
        node->n_levels = 0;
        for (int64_t i = 0; i < values->n_present; i++) {
            if ((i && values->entries[i].key == values->entries[i - 1].key) ||
                s->g->sides[values->entries[i].row] == is_left_heavier)
                continue;
            if (pass) node->levels[node->n_levels] = value_at(s->g->data, values, i);
            node->n_levels++;
        }
    }
    s->own->n_levels += node->n_levels;
    return OK;
}

// Keeps the left and the right subtree on their own sides of the middle of the two values.
static void bound_children(const grower *g, cart_node *node) {
    int direction = g->rules->monotonic[node->best.feature];
    int64_t last = g->n_sums - 1;
    double middle = node->children[0]->values[last] / 2 + node->children[1]->values[last] / 2;
    if (direction)
        node->children[direction < 0]->highest = node->children[direction > 0]->lowest = middle;
    for (int side = 0; side < 2; side++) {
        cart_node *child = node->children[side];
        child->values[last] = fmax(child->lowest, fmin(child->values[last], child->highest));
        if (last) child->values[0] = 1 - child->values[1];
    }
}

// Makes the children, and finds their own splits.
static status divide(step *s, cart_node *node) {
    grower *g = s->g;
    s->node = node;
    if (isnan(node->best.threshold)) open_view(s);
    else {
        list_columns(s);
        s->view.rows = g->rows + node->first;
    }
    const column *values = s->own->columns;
    while (values->feature != node->best.feature) values++;
    set_threshold(g, values, &node->best);
    TRY(mark_sides(s, values));
    int32_t n_left = partition_rows(s);
    for (int side = 0; side < 2; side++) {
        TRY(new_node(g, s->own, &node->children[side]));
        *node->children[side] = (cart_node){.first = node->first + side * n_left,
                                            .count = side ? node->count - n_left : n_left,
                                            .depth = node->depth + 1,
                                            .seed = generator_for(node, -1 - side).state,
                                            .lowest = node->lowest,
                                            .highest = node->highest};
        TRY(describe(s, node->children[side]));
    }
    TRY(route_unseen(s, values));
    cart_node *left = node->children[0], *right = node->children[1];
    if (may_split(g, left) || may_split(g, right)) {
        if (!g->data->entries) TRY(for_columns(s, s->n_columns, partition_column));
        else
            left->n_entries = partition_entries(g->data->entries + node->first_entry,
                                                node->n_entries, g->sides, s->own->spare);
        left->first_entry = node->first_entry;
        right->first_entry = node->first_entry + left->n_entries;
        right->n_entries = node->n_entries - left->n_entries;
    }
    if (g->rules->monotonic) bound_children(g, node);
    TRY(find_split(s, left));
    return find_split(s, right);
}

// Divides all nodes below `top` that have over `smallest` rows, and lists those that are left.
static status grow_depth_first(step *s, cart_node *top, int64_t smallest, cart_node **left_over,
                               int64_t *n_left_over) {
    cart_node *pending[64]; // The smaller child goes first, so each waiting node halves the rows.
    pending[0] = top;
    for (int64_t n_pending = 1, n_steps = 0; n_pending > 0;) {
        cart_node *node = pending[--n_pending];
        if (node->best.gain == -INFINITY) continue;
        if (node->count <= smallest) {
            left_over[(*n_left_over)++] = node;
            continue;
        }
        if (n_steps++ % 16 == 0 || node->count > 256) TRY(checkpoint(s->ctx));
        TRY(divide(s, node));
        bool is_left_larger = node->children[0]->count > node->children[1]->count;
        pending[n_pending++] = node->children[!is_left_larger];
        pending[n_pending++] = node->children[is_left_larger];
    }
    return OK;
}

static status grow_subtree(void *argument, int64_t task, int worker) {
    grower *g = argument;
    context serial = serial_context(g->ctx);
    report_progress(g->ctx, 0.5 + 0.5 * g->subtrees[task]->first / (double)g->n);
    return grow_depth_first(&(step){g, &serial, &g->spaces[worker]}, g->subtrees[task], 0, NULL,
                            NULL);
}

// Always divides the leaf that gains most. Ties: the one made first.
static status grow_best_first(step *s, cart_node *root, arena *memory) {
    int64_t most = min_int(s->g->rules->max_leaves, s->g->n), count = 1;
    cart_node **leaves;
    double *gains;
    ALLOCATE(memory, leaves, 2 * most);
    ALLOCATE(memory, gains, 2 * most + LANES);
    for (int64_t i = 0; i < 2 * most + LANES; i++) gains[i] = -INFINITY;
    leaves[0] = root;
    gains[0] = root->best.gain;
    for (int64_t n_leaves = 1; n_leaves < most; n_leaves++) {
        vec top = splat(-INFINITY);
        for (int64_t i = 0; i < count; i += LANES) top = vec_max(top, vec_load(gains + i));
        double highest = max_of_lanes(top);
        if (highest == -INFINITY) break;
        int64_t best = 0;
        while (!mask_bits(lanes_equal(vec_load(gains + best), splat(highest)))) best += LANES;
        while (gains[best] != highest) best++;
        TRY(checkpoint(s->ctx));
        TRY(divide(s, leaves[best]));
        gains[best] = -INFINITY;
        for (int side = 0; side < 2; side++, count++) {
            leaves[count] = leaves[best]->children[side];
            gains[count] = leaves[count]->best.gain;
        }
        report_progress(s->g->ctx, (double)n_leaves / (double)most);
    }
    return OK;
}

static status prepare(grower *g, arena *memory) {
    const training_set *data = g->data;
    int64_t d = data->entries ? min_int(data->X.n_cols, data->n_entries) : data->X.n_cols;
    TRY(weighted_rows(memory, data, &g->rows, &g->n));
    ALLOCATE(memory, g->sides, data->X.n_rows);
    ALLOCATE(memory, g->subtrees, g->n / 2 + 1);
    ALLOCATE_ZEROS(memory, g->spaces, g->ctx->n_threads);
    for (int worker = 0; worker < g->ctx->n_threads; worker++) {
        workspace *own = &g->spaces[worker];
        own->memory = &g->arenas[worker];
        ALLOCATE(memory, own->sums, g->n_sums);
        ALLOCATE(memory, own->centers, data->n_outputs);
        ALLOCATE(memory, own->scratch, 3 * g->n_sums);
        ALLOCATE(memory, own->columns, d);
        ALLOCATE(memory, own->splits, d);
        ALLOCATE(memory, own->ranks, d);
        ALLOCATE(memory, own->order, d);
        ALLOCATE(memory, own->spare, max_int(g->n, data->n_entries));
    }
    if (data->entries) return OK;
    ALLOCATE(memory, g->columns, g->n * d);
    return sort_columns(g->ctx, &data->X, g->rows, g->n, g->columns);
}

static status grow(grower *g, cart_node **root, flat_tree *flat) {
    SCOPED_ARENA(memory);
    TRY(prepare(g, &memory));
    step s = {g, g->ctx, g->spaces};
    TRY(new_node(g, s.own, root));
    **root = (cart_node){.count = (int32_t)g->n,
                         .n_entries = g->data->n_entries,
                         .seed = g->rules->seed,
                         .lowest = -INFINITY,
                         .highest = INFINITY};
    TRY(describe(&s, *root));
    g->total_weight = (*root)->weight;
    TRY(find_split(&s, *root));
    if (g->rules->max_leaves) {
        TRY(grow_best_first(&s, *root, &memory));
    } else {
        int64_t n_subtrees = 0, smallest = max_int(g->n / SUBTREES_PER_THREAD / g->ctx->n_threads,
                                                   SHARED_VALUES / mean_row_length(&g->data->X));
        TRY(grow_depth_first(&s, *root, smallest, g->subtrees, &n_subtrees));
        TRY(parallel_for(g->ctx, n_subtrees, grow_subtree, g));
    }
    *flat = (flat_tree){.n_values = g->n_sums};
    for (const workspace *own = g->spaces; own < g->spaces + g->ctx->n_threads; own++) {
        flat->n_nodes += own->n_nodes;
        flat->n_levels += own->n_levels;
        flat->depth = max_int(flat->depth, own->depth);
    }
    return OK;
}

status grow_cart(context *ctx, arena *memory, const training_set *data, const growth_rules *rules,
                 cart_node **root, flat_tree *flat) {
    grower g = {ctx, data, rules, .n_sums = data->n_outputs * data->n_classes};
    g.node_size = (int64_t)sizeof(cart_node) + g.n_sums * (int64_t)sizeof(double);
    ALLOCATE_ZEROS(memory, g.arenas, ctx->n_threads);
    status result = grow(&g, root, flat);
    for (int worker = 0; worker < ctx->n_threads; worker++) arena_adopt(memory, &g.arenas[worker]);
    return result;
}
