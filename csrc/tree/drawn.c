// The split search for forests, where each node draws a few features at random. Sorting the ranks
// of those few in each node costs less than keeping all columns sorted. A random split needs no
// sort.
#include "containers/sort.h"
#include "tree/grower.h"

// At most this many columns are compared by their bounds before any is sorted.
#define MOST_DRAWN 16
// In a node with fewer rows, sorting a column is faster than bounding its gain.
#define FEWEST_BUCKETED 24
// From this many rows on, a random threshold's rank is found by binary search.
#define FEWEST_SEARCHED 48
// Summing by distinct value saves time if the table of sums has at most this many entries per row.
#define LEVEL_SUMS_PER_ROW 24

// Puts the entries with the missing key last, and returns the number of the others.
static int64_t move_missing(entry *entries, int64_t count, entry *spare) {
    int64_t n_present = 0;
    for (int64_t i = 0; i < count; i++) {
        entries[n_present] = spare[i - n_present] = entries[i];
        n_present += entries[i].key != MISSING_KEY;
    }
    memcpy(entries + n_present, spare, (count - n_present) * sizeof *spare);
    return n_present;
}

// Returns the last rank from `low` on whose value is at most `threshold`.
static uint32_t rank_at(const double *values, uint32_t low, uint32_t high, double threshold) {
    for (uint32_t count = high - low + 1; count > 1; count -= count / 2)
        low += values[low + count / 2] <= threshold ? count / 2 : 0;
    return low;
}

// A random split only needs each row on its side of the threshold. Left rows get the key `low`, and
// right rows the key `high`.
static void arrange_for_random_split(const step *s, int32_t feature, const entry *from,
                                     int64_t count, uint32_t low, uint32_t high, entry *to) {
    const double *values = s->g->data->rank_values[feature];
    generator rng = generator_for(s->node, feature);
    uint32_t last_left =
        rank_at(values, low, high, random_threshold(&rng, values[low], values[high]));
    for (int64_t i = 0, n_left = 0, last = count - 1; i < count; i++) {
        bool is_left = from[i].key <= last_left;
        to[n_left] = to[last] = (entry){is_left ? low : high, from[i].row};
        n_left += is_left;
        last -= !is_left;
    }
}

static void gather_ranks(const step *s, int32_t feature, drawn_column *values) {
    const uint32_t *all = s->g->data->ranks + feature;
    const int32_t *rows = s->view.rows;
    uint32_t *restrict ranks = values->ranks, low = MISSING_KEY, high = 0;
    int64_t count = s->node->count, d = s->g->data->X.n_cols;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) ranks[i] = all[rows[i] * d];
    for (int64_t i = 0; i < count; i++) {
        low = ranks[i] < low ? ranks[i] : low;
        high = ranks[i] > high ? ranks[i] : high;
    }
    values->feature = feature;
    values->low = low;
    values->high = high;
    values->n_buckets = 0;
}

// Returns the column, sorted only as far as its kind of split needs.
static column arranged(const step *s, const drawn_column *values) {
    entry *entries = s->own->gathered, *spare = s->own->spare, *sorted = spare;
    int64_t count = s->node->count, n_present = count;
    uint32_t low = values->low, high = values->high;
    for (int64_t i = 0; i < count; i++) entries[i] = (entry){values->ranks[i], s->view.rows[i]};
    if (high == MISSING_KEY) {
        n_present = move_missing(entries, count, spare);
        high = 0;
        for (int64_t i = 0; i < n_present; i++)
            high = entries[i].key > high ? entries[i].key : high;
        memcpy(spare + n_present, entries + n_present, (count - n_present) * sizeof *spare);
    }
    if (low < high && s->g->rules->random_splits && !s->g->data->is_categorical[values->feature])
        arrange_for_random_split(s, values->feature, entries, n_present, low, high, spare);
    else sorted = sort_ranks(entries, n_present, low, high, spare);
    // Swap the buffers, because `spare` is needed again while this column is in use.
    s->own->gathered = sorted;
    s->own->spare = sorted == spare ? entries : spare;
    return (column){values->feature, sorted, n_present, count - n_present};
}

static status split_by_scan(const step *s, const drawn_column *drawn, split *found) {
    column values = arranged(s, drawn);
    TRY(split_feature(&s->view, &values, s->own->scratch, found, NULL));
    if (!(found->gain > s->node->best.gain) || isnan(found->threshold)) return OK;
    const double *by_rank = s->g->data->rank_values[drawn->feature];
    uint32_t last = values.entries[found->n_left - 1].key;
    if (found->n_left == values.n_present) {
        found->threshold = INFINITY;
    } else if (s->g->rules->random_splits) {
        last = rank_at(by_rank, drawn->low, values.entries[values.n_present - 1].key,
                       found->threshold);
    } else {
        found->first_right = values.entries[found->n_left].key;
    }
    found->n_left = (int32_t)last;
    return OK;
}

// A column is plain if it is numeric, has no missing value, and no monotonic constraint is set.
static bool is_plain(const step *s, const drawn_column *values) {
    const int8_t *monotonic = s->g->rules->monotonic;
    return values->high != MISSING_KEY && !s->g->data->is_categorical[values->feature] &&
           !monotonic;
}

// Returns a rank that divides the node's rows as the threshold does. The steps of a binary search
// depend on each other, so for a small node it is faster to scan all of its values.
static uint32_t last_rank_within(const step *s, const drawn_column *values, double threshold) {
    const double *by_rank = s->g->data->rank_values[values->feature];
    if (s->node->count >= FEWEST_SEARCHED)
        return rank_at(by_rank, values->low, values->high, threshold);
    uint32_t last = 0;
    for (int64_t i = 0; i < s->node->count; i++) {
        uint32_t rank = values->ranks[i] & -(uint32_t)(by_rank[values->ranks[i]] <= threshold);
        last = rank > last ? rank : last;
    }
    return last;
}

// Returns the random split that `split_by_scan` would give for a plain column, in one pass over its
// ranks.
static split split_at_random(const step *s, const drawn_column *values) {
    const training_set *data = s->g->data;
    const double *by_rank = data->rank_values[values->feature];
    double low = by_rank[values->low], high = by_rank[values->high], weight = 0, sum = 0;
    generator rng = generator_for(s->node, values->feature);
    double threshold = random_threshold(&rng, low, high);
    uint32_t last_left = last_rank_within(s, values, threshold);
    int32_t *rows = (int32_t *)s->own->spare;
    int64_t n_left = 0;
    for (int64_t i = 0; i < s->node->count; i++) {
        rows[n_left] = s->view.rows[i];
        n_left += values->ranks[i] <= last_left;
    }
    double *left = memset(s->own->scratch, 0, s->g->n_sums * sizeof *left);
    bool has_one_target = data->n_outputs == 1 && !is_classification(data->loss);
    for (int64_t i = 0; i < n_left; i++) {
        double own = weight_of(data->weights, rows[i]);
        if (has_one_target) sum += own * (data->targets[rows[i]] - s->view.centers[0]);
        else if (data->n_outputs == 1) left[data->classes[rows[i]]] += own;
        else add_to_sums(&s->view, left, rows[i], own);
        weight += own;
    }
    if (has_one_target) left[0] = sum;
    return (split){.gain = gain_of(&s->view, 0, left, weight, n_left, left + s->g->n_sums),
                   .feature = values->feature,
                   .n_left = (int32_t)last_left,
                   .threshold = threshold,
                   .is_fine = (float)low == (float)high};
}

// Replaces the node's best split if one of these columns has a better one. Ties: the first.
static status search_batch(step *s, drawn_column *batch, int64_t count) {
    const training_set *data = s->g->data;
    cart_node *node = s->node;
    bool is_exhaustive = data->n_outputs == 1 && !s->g->rules->random_splits;
    bool by_levels = is_exhaustive && data->loss == GINI;
    bool by_buckets = is_exhaustive && node->count >= FEWEST_BUCKETED &&
                      (data->loss == SQUARED_ERROR || (data->loss == GINI && data->n_classes == 2));
    double largest_y = by_buckets ? list_terms(s) : 0, floor = -INFINITY;
    for (drawn_column *values = batch; by_buckets && values < batch + count; values++)
        if (is_plain(s, values)) floor = fmax(floor, fill_buckets(s, values, largest_y));
    floor = floor > 0 ? floor * (1 - 1e-6) - 1e3 * s->view.tie : -INFINITY;
    int64_t n_classes = 0, affordable = min_int(MOST_LEVEL_SUMS, LEVEL_SUMS_PER_ROW * node->count);
    for (const drawn_column *values = batch; values < batch + count; values++) {
        if (values->n_buckets && values->ceiling < floor) continue;
        if (node->count >= SHARED_VALUES) TRY(checkpoint(s->ctx));
        int64_t n_levels = (int64_t)values->high - values->low + 1;
        bool has_few_levels = by_levels && !values->n_buckets && is_plain(s, values) &&
                              count_level_sums(n_levels, 2) <= affordable;
        if (has_few_levels && !n_classes) n_classes = list_classes(s);
        split found;
        if (values->n_buckets) found = split_by_buckets(s, values, floor);
        else if (has_few_levels && count_level_sums(n_levels, n_classes) <= affordable)
            found = split_by_levels(s, values, n_classes);
        else if (s->g->rules->random_splits && data->loss != ABSOLUTE_ERROR && is_plain(s, values))
            found = split_at_random(s, values);
        else TRY(split_by_scan(s, values, &found));
        if (found.gain > node->best.gain + s->view.tie) node->best = found;
    }
    return OK;
}

// Sorts at most MOST_DRAWN features by rank. Each one's position is found by counting the lower
// ranks, which needs no unpredictable branch.
static void order_few(const double *given_ranks, int32_t *order, int64_t count) {
    int32_t features[MOST_DRAWN];
    double ranks[MOST_DRAWN];
    for (int64_t i = 0; i < MOST_DRAWN; i++) {
        features[i] = i < count ? order[i] : 0;
        ranks[i] = i < count ? given_ranks[i] : INFINITY;
    }
    uint32_t taken = 0;
    for (int64_t i = 0; i < count; i++) {
        int position = 0;
        FOR_UNROLLED(v, MOST_DRAWN / LANES)
            position += __builtin_popcount(
                mask_bits(lanes_less(vec_load(ranks + v * LANES), splat(ranks[i]))));
        position += __builtin_ctz(~taken >> position); // Equal ranks keep their order.
        taken |= 1u << position;
        order[position] = features[i];
    }
}

// Searches the `count` features in `order`, from the lowest of their `ranks` on.
static status search_features(step *s, int64_t count, bool stops_at_first) {
    workspace *own = s->own;
    if (count > MOST_DRAWN) TRY(sort_by_key(s->ctx, own->ranks, own->order, count));
    else order_few(own->ranks, own->order, count);
    int64_t n_gathered = 0;
    for (int64_t i = 0; i < count && !(stops_at_first && has_split(s->node)); i++) {
        drawn_column *values = &own->drawn[n_gathered];
        gather_ranks(s, own->order[i], values);
        if (values->low == values->high) continue;
        if (++n_gathered < MOST_DRAWN && !stops_at_first) continue;
        TRY(search_batch(s, own->drawn, n_gathered));
        n_gathered = 0;
    }
    return n_gathered ? search_batch(s, own->drawn, n_gathered) : OK;
}

// Lists the features that were not drawn and whose random rank lies from `low` to below `high`.
static int64_t list_by_rank(const step *s, double low, double high) {
    workspace *own = s->own;
    int64_t count = 0;
    for (int32_t j = 0; j < s->g->data->X.n_cols; j++) {
        double rank = own->ranks[count] = random_rank(s->node, j);
        own->order[count] = j;
        count += (rank >= low) & (rank < high) & !own->is_drawn[j];
    }
    return count;
}

// This grows the same tree as the search of sorted columns in cart.c.
status search_drawn_columns(step *s, cart_node *node) {
    workspace *own = s->own;
    for (int64_t i = 0; i < s->g->n_drawn; i++) {
        own->order[i] = own->features[i];
        own->ranks[i] = random_rank(node, own->features[i]);
    }
    TRY(search_features(s, s->g->n_drawn, false));
    double high = FURTHER_FEATURES / (double)s->g->data->X.n_cols;
    for (double low = 0; low < 1 && !has_split(node); low = high, high *= FURTHER_FEATURES)
        TRY(search_features(s, list_by_rank(s, low, high), true));
    return OK;
}

status mark_drawn_sides(step *s, column *values) {
    const split best = s->node->best;
    uint8_t *sides = s->g->sides;
    if (isnan(best.threshold)) {
        gather_ranks(s, best.feature, s->own->drawn);
        *values = arranged(s, s->own->drawn);
        return split_feature(&s->view, values, s->own->scratch, &(split){0}, sides);
    }
    const double *by_rank = s->g->data->rank_values[best.feature];
    if (best.first_right)
        s->node->best = cut_between(best, by_rank[best.n_left], by_rank[best.first_right]);
    const uint32_t *ranks = s->g->data->ranks + best.feature;
    const int32_t *rows = s->view.rows;
    int64_t n_missing = 0, d = s->g->data->X.n_cols;
    for (int64_t i = 0, count = s->node->count; i < count; i++) {
        uint32_t rank = ranks[rows[i] * d];
        sides[rows[i]] =
            (rank <= (uint32_t)best.n_left) | ((rank == MISSING_KEY) & best.missing_left);
        n_missing += rank == MISSING_KEY;
    }
    *values = (column){best.feature, .n_missing = n_missing};
    return OK;
}

status prepare_drawing(const grower *g, arena *memory) {
    workspace *own = g->spaces;
    int64_t count = min_int(g->n_drawn, MOST_DRAWN);
    ALLOCATE(memory, own->gathered, g->n);
    ALLOCATE(memory, own->terms, g->n);
    ALLOCATE(memory, own->class_positions, g->n);
    ALLOCATE(memory, own->class_weights, g->n_sums);
    ALLOCATE(memory, own->row_weights, g->n);
    ALLOCATE(memory, own->level_sums, MOST_LEVEL_SUMS);
    ALLOCATE(memory, own->drawn, count);
    for (drawn_column *values = own->drawn; values < own->drawn + count; values++) {
        ALLOCATE(memory, values->ranks, g->n);
        ALLOCATE(memory, values->buckets, MOST_BUCKETS + 1);
        ALLOCATE(memory, values->ceilings, MOST_BUCKETS);
    }
    return OK;
}
