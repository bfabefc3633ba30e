// One node of a CART tree (Breiman and others 1984): its values, its best split, and its children.
// A node's random numbers follow from its path alone, and of tied features the first in its random
// order wins.
//
// A node draws max_features features at random. As in scikit-learn, those that are constant in the
// node count too. On sparse rows most are, and drawing others in their place would make a forest's
// trees too much alike. If no drawn feature has a split, the node takes the first feature in its
// random order that has one.
#include "containers/sort.h"
#include "tree/grower.h"

#define NODES_PER_CHUNK 256
// A node's streams -1 and -2 seed its children, and those from 0 on belong to the features.
#define DRAWING_STREAM (-3)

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

status new_node(const grower *g, workspace *own, cart_node **node) {
    if (own->n_free == 0) {
        own->n_free = min_int(NODES_PER_CHUNK, own->n_nodes + 1);
        ALLOCATE_ZEROS(own->memory, own->free_nodes, own->n_free * g->node_size);
    }
    *node = (cart_node *)(own->free_nodes + --own->n_free * g->node_size);
    own->n_nodes++;
    return OK;
}

static void view_node(step *s, const cart_node *node) {
    s->view =
        (node_view){s->ctx,       s->g->data,   s->g->rules,     node,
                    s->g->n_sums, s->own->sums, s->own->centers, .rows = s->g->rows + node->first};
}

// Sets the view's sums, and the node's weight.
static void sum_node(step *s, cart_node *node) {
    const training_set *data = s->g->data;
    workspace *own = s->own;
    const int32_t *rows = s->g->rows + node->first;
    view_node(s, node);
    memset(own->sums, 0, s->g->n_sums * sizeof(double));
    double total = 0;
    bool has_one_class = data->n_outputs == 1 && is_classification(data->loss);
    if (has_one_class && data->n_classes == 2) {
        // With two classes the sums stay in registers, and need not wait for stores.
        double sums[2] = {0};
        for (int64_t i = 0; i < node->count; i++) {
            double weight = weight_of(data->weights, rows[i]);
            double if_second = weight * data->classes[rows[i]];
            sums[0] += weight - if_second;
            sums[1] += if_second;
            total += weight;
        }
        memcpy(own->sums, sums, sizeof sums);
        node->weight = total;
        return;
    }
    for (int64_t i = 0; i < node->count; i++) {
        double weight = weight_of(data->weights, rows[i]);
        if (has_one_class) own->sums[data->classes[rows[i]]] += weight;
        else add_to_sums(&s->view, own->sums, rows[i], weight);
        total += weight;
    }
    node->weight = total;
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
        bool is_pure = true;
        for (int64_t i = 0; i < node->count; i++) {
            double y = data->targets[s->view.rows[i] * data->n_outputs + k];
            is_pure &= y == first;
            error += weight_of(data->weights, s->view.rows[i]) * (data->loss != POISSON
                                                                      ? (y - mean) * (y - mean)
                                                                  : y > 0 ? y * log(y / mean)
                                                                          : 0);
        }
        if (data->loss == ABSOLUTE_ERROR)
            TRY(median_of(data, k, s->view.rows, node->count, &node->values[k], &error));
        if (is_pure) node->values[k] = first;
        else node->impurity += fmax(error / node->weight, DBL_MIN);
    }
    return OK;
}

status describe(step *s, cart_node *node) {
    const training_set *data = s->g->data;
    if (!is_classification(data->loss))
        center_on(s, data->targets + s->g->rows[node->first] * data->n_outputs);
    sum_node(s, node);
    if (!is_classification(data->loss)) TRY(describe_targets(s, node));
    for (int64_t k = 0; is_classification(data->loss) && k < s->g->n_sums; k++) {
        if (s->own->sums[k] == 0) continue;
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

// Returns the column that the node splits on. The node's entries are sorted by feature.
static column find_sparse_column(const training_set *data, const cart_node *node) {
    int64_t first = node->first_entry, end = first + node->n_entries;
    while (first < end) {
        int64_t middle = (first + end) / 2;
        if (data->key_features[data->entries[middle].key] < node->best.feature) first = middle + 1;
        else end = middle;
    }
    return sparse_column(data, data->entries + first,
                         data->entries + node->first_entry + node->n_entries, node->count);
}

static void list_columns(step *s) {
    const training_set *data = s->g->data;
    const cart_node *node = s->node;
    column *out = s->own->columns;
    for (int32_t j = 0; !data->entries && j < data->X.n_cols; j++) {
        const entry *entries = dense_column(s->g, node, j);
        if (is_constant(&(column){j, entries, node->count})) continue;
        int64_t n_present = count_present(entries, node->count);
        *out++ = (column){j, entries, n_present, node->count - n_present};
    }
    for (int64_t at = node->first_entry, end = at + node->n_entries; at < end;) {
        column found = sparse_column(data, data->entries + at, data->entries + end, node->count);
        at += found.n_present;
        if (!is_constant(&found)) *out++ = found;
    }
    s->n_columns = out - s->own->columns;
}

static void open_view(step *s) {
    const training_set *data = s->g->data;
    if (data->has_whole_weights && is_classification(data->loss) && !s->g->rules->monotonic) {
        view_node(s, s->node);
        for (int64_t k = 0; k < s->g->n_sums; k++)
            s->own->sums[k] = (int32_t)(s->node->values[k] * s->node->weight + 0.5);
    } else {
        center_on(s, s->node->values);
        sum_node(s, s->node);
    }
    s->view.loss = loss_of_node(&s->view);
    for (int64_t k = 0; k < s->view.n_sums; k++)
        s->view.squares += s->view.sums[k] * s->view.sums[k];
    // A gain is a difference of terms, so its rounding error grows with those terms.
    criterion loss = s->g->data->loss;
    double weight = s->node->weight,
           terms = fabs(s->view.loss) + (loss == ENTROPY ? weight * fabs(log(weight)) : 0);
    s->view.tie = TIE * (s->node->impurity * weight + terms);
}

static status split_column(void *argument, int64_t task, int worker) {
    step *s = argument;
    int64_t position = s->own->order[task];
    return split_feature(&s->view, &s->own->columns[position], space_of(s, worker)->scratch,
                         &s->own->splits[position], NULL);
}

// Sorts the columns from `first` on by their random ranks, and sets `n_ordered`. A search seldom
// needs more than the first few, so the first call sorts only those below a bound.
static status order_lowest(const step *s, int64_t first, int64_t *n_ordered) {
    double *ranks = s->own->ranks, bound = FURTHER_FEATURES / (double)s->n_columns;
    int32_t *order = s->own->order;
    int64_t end = first;
    for (int64_t i = first; i < s->n_columns && bound < 1; i++) {
        if (ranks[i] >= bound) continue;
        double rank = ranks[i];
        int32_t position = order[i];
        ranks[i] = ranks[end];
        order[i] = order[end];
        ranks[end] = rank;
        order[end++] = position;
    }
    *n_ordered = end > first ? end : s->n_columns;
    return sort_by_key(s->ctx, ranks + first, order + first, *n_ordered - first);
}

// Lists the positions and the random ranks of the columns, and counts them. Unless `is_wanted` is
// NULL, it says which features to list.
static int64_t rank_columns(const step *s, const bool *is_wanted) {
    workspace *own = s->own;
    int64_t count = 0;
    for (int32_t position = 0; position < s->n_columns; position++) {
        int32_t feature = own->columns[position].feature;
        if (is_wanted && !is_wanted[feature]) continue;
        own->ranks[count] = random_rank(s->node, feature);
        own->order[count++] = position;
    }
    return count;
}

static status take_best_drawn(step *s, cart_node *node) {
    workspace *own = s->own;
    int64_t count = rank_columns(s, own->is_drawn);
    TRY(for_columns(s, count, split_column));
    double highest = -INFINITY, first_rank = INFINITY;
    for (int64_t i = 0; i < count; i++) highest = fmax(highest, own->splits[own->order[i]].gain);
    for (int64_t i = 0; i < count; i++)
        if (own->splits[own->order[i]].gain >= highest - s->view.tie &&
            own->ranks[i] < first_rank) {
            first_rank = own->ranks[i];
            node->best = own->splits[own->order[i]];
        }
    return OK;
}

static status take_first_split(step *s, cart_node *node) {
    int64_t count = rank_columns(s, NULL), n_ordered = 0;
    for (int64_t i = 0; i < count && !has_split(node); i++) {
        if (i == n_ordered) TRY(order_lowest(s, i, &n_ordered));
        if (node->count >= SHARED_VALUES) TRY(checkpoint(s->ctx));
        TRY(split_column(s, i, 0));
        node->best = s->own->splits[s->own->order[i]];
    }
    return OK;
}

// Replaces the workspace's drawn features by the node's (Bentley and Floyd 1987).
static void draw_features(const step *s) {
    workspace *own = s->own;
    int64_t d = s->g->data->X.n_cols, count = s->g->n_drawn;
    generator rng = generator_for(s->node, DRAWING_STREAM);
    for (int64_t i = 0; i < count; i++) own->is_drawn[own->features[i]] = false;
    for (int64_t i = 0, last = d - count; i < count; i++, last++) {
        int64_t feature = random_below(&rng, last + 1);
        own->features[i] = (int32_t)(own->is_drawn[feature] ? last : feature);
        own->is_drawn[own->features[i]] = true;
    }
}

static status search_columns(step *s, cart_node *node) {
    bool draws_all = s->g->n_drawn == s->g->data->X.n_cols;
    if (!draws_all) draw_features(s);
    if (!draws_all && s->g->n_drawn >= SHARED_VALUES) TRY(checkpoint(s->ctx));
    if (s->g->data->ranks) return search_drawn_columns(s, node);
    if (node->is_on_spine) list_drawn_spine_columns(s);
    else list_columns(s);
    TRY(take_best_drawn(s, node));
    if (draws_all || has_split(node)) return OK;
    if (!node->is_on_spine) return take_first_split(s, node);
    for (int64_t count = FURTHER_FEATURES;; count *= FURTHER_FEATURES) {
        bool has_all = list_lowest_spine_columns(s, count);
        TRY(take_first_split(s, node));
        if (has_all || has_split(node)) return OK;
    }
}

status find_split(step *s, cart_node *node) {
    node->best.gain = -INFINITY;
    if (!may_split(s->g, node)) return OK;
    s->node = node;
    open_view(s);
    TRY(search_columns(s, node));
    if (node->best.gain + s->view.tie < s->g->rules->min_decrease * s->g->total_weight)
        node->best.gain = -INFINITY;
    return OK;
}

// Reading values from X misses the cache, so only the chosen split looks up its threshold.
static void set_threshold(const grower *g, const column *values, split *best) {
    if (isnan(best->threshold) || g->rules->random_splits) return;
    if (best->n_left == values->n_present + values->n_zeros) best->threshold = INFINITY;
    else
        *best = cut_between(*best, value_at(g->data, values, best->n_left - 1),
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

// Categories and missing values that the node has not seen go to its heavier child.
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

// Enforces a monotonic constraint: the midpoint of the children's values becomes an upper bound for
// one subtree and a lower bound for the other.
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

status divide(step *s, cart_node *node) {
    grower *g = s->g;
    s->node = node;
    s->view.rows = g->rows + node->first;
    if (isnan(node->best.threshold)) open_view(s);
    if (node->is_on_spine) s->own->columns[0] = find_spine_column(s);
    else if (g->data->entries) s->own->columns[0] = find_sparse_column(g->data, node);
    else if (!g->data->ranks) list_columns(s);
    column *values = s->own->columns;
    if (g->data->ranks) {
        TRY(mark_drawn_sides(s, values));
    } else {
        while (values->feature != node->best.feature) values++;
        set_threshold(g, values, &node->best);
        TRY(mark_sides(s, values));
    }
    s->own->has_fine_split |= node->best.is_fine;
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
    if (node->is_on_spine) {
        extend_spine(s);
    } else if (!g->data->ranks && (may_split(g, left) || may_split(g, right))) {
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
