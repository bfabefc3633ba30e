// Ward's method from the clusters' means and sizes. The cost of a merge is what it adds to the sum
// of squares, n_a n_b / (n_a + n_b) |a - b|^2, and its height is the root of twice that.
//
// No merge makes a third cluster's best cost lower, so a cluster's nearest stays so until that one
// merges, and all reciprocal nearest pairs can merge in one round. Where rounds yield few pairs, as
// on a line with growing gaps, a nearest-neighbor chain does the next stretch.
//
// Ties: the cluster whose number has the least exclusive-or with the searcher's. Equal rows
// merge before any search, in the order of the rows.
#include "hierarchy/ward.h"

#include "containers/equal_rows.h"

// If a round merges fewer than one cluster in ROUND_SHARE, the chain merges one in CHAINED_SHARE.
#define ROUND_SHARE 32
#define CHAINED_SHARE 6
// With fewer rows, building a tree in each round takes longer than it saves.
#define FEWEST_FOR_TREE 500
// Clusters that one task renumbers, or pairs that it merges.
#define CLUSTERS_PER_TASK 512

// Writes merge number `at`. Returns a bound on the rounding error of the new mean.
static double merge(ward *w, int64_t at, int32_t a, int32_t b, double cost) {
    clusters *c = &w->now;
    // Rounding must not put a merge below those of its parts, since merges are sorted by height.
    c->floors[b] = larger(cost, larger(c->floors[a], c->floors[b]));
    w->merges.first[at] = c->rows[a];
    w->merges.second[at] = c->rows[b];
    w->merges.heights[at] = sqrt(2 * c->floors[b]);
    int64_t home = home_of(w, b);
    c->sizes[b] += c->sizes[a];
    merge_means(c->high, c->low, w->d, home_of(w, a), home, c->sizes[a] / c->sizes[b]);
    c->sizes[a] = 0;
    w->has_changed[a] = w->has_changed[b] = true;
    double error = 0;
    for (int64_t j = 0; j < w->d; j++) error += fabs(c->low[home * w->d + j]);
    return error;
}

// Brings the least sizes up to date along the way to one position, or everywhere if that is
// UNKNOWN. An empty node's is infinite.
static void find_least_size(ward *w, int32_t id, int32_t position) {
    kd_node node = w->tree.nodes[id];
    if (position != UNKNOWN && (position < node.first || position >= node.first + node.count))
        return;
    double least = INFINITY;
    for (int side = 0; node.left && side < 2; side++) {
        find_least_size(w, node.left + side, position);
        least = smaller(least, w->least_sizes[node.left + side]);
    }
    for (int32_t i = node.first; !node.left && i < node.first + node.count; i++)
        if (w->now.sizes[i] > 0) least = smaller(least, w->now.sizes[i]);
    w->least_sizes[id] = least;
}

// Keeps the tree valid between builds. It removes a's point, and grows b's boxes to hold its mean.
static void follow_merge(ward *w, int32_t a, int32_t b) {
    const double *mean = w->now.high + b * w->d;
    for (int64_t j = 0; j < w->d; j++) w->tree.coordinates[j * tree_stride(w->m) + b] = mean[j];
    w->tree.coordinates[a] = INFINITY;
    find_least_size(w, TREE_ROOT, a);
    find_least_size(w, TREE_ROOT, b);
    for (int32_t id = TREE_ROOT;;) {
        double *box = w->tree.boxes + 2 * w->d * id;
        for (int64_t j = 0; j < w->d; j++) {
            box[j] = smaller(box[j], mean[j]);
            box[w->d + j] = larger(box[w->d + j], mean[j]);
        }
        int32_t left = w->tree.nodes[id].left;
        if (!left) return;
        id = left + (b >= w->tree.nodes[left + 1].first);
    }
}

static status follow_chains(ward *w, int64_t n_merges) {
    clusters *c = &w->now;
    int32_t *chain = w->listed, start = 0;
    bool *is_chained = (bool *)w->spare.sizes; // That memory is free until the next refresh.
    memset(is_chained, 0, w->m);
    for (int64_t length = 0; n_merges > 0;) {
        if (length == 0) {
            // Starting each chain at the next cluster keeps the merged clusters small.
            while (c->sizes[start] == 0) start = (start + 1) % (int32_t)w->m;
            chain[length++] = start;
            is_chained[start] = true;
            start = (start + 1) % (int32_t)w->m;
        }
        int32_t top = chain[length - 1];
        if (w->has_changed[top] || w->has_changed[c->nearest[top]]) {
            TRY(checkpoint(w->ctx));
            TRY(find_partners(w, 0, row_range(top, 1)));
        }
        if (length == 1 ||
            (c->costs[top] < c->costs[chain[length - 2]] && !is_chained[c->nearest[top]])) {
            chain[length++] = c->nearest[top];
            is_chained[c->nearest[top]] = true;
            continue;
        }
        length -= 2;
        int32_t previous = chain[length];
        is_chained[top] = is_chained[previous] = false;
        double error = merge(w, w->merges.count++, previous, top, c->costs[previous]);
        w->most_rounding = larger(w->most_rounding, error);
        if (w->use_tree) follow_merge(w, previous, top);
        if (w->map.depth) TRY(screen_means(w, row_list(&c->rows[top], 1)));
        n_merges--;
    }
    return OK;
}

// `listed` has the lower cluster of each pair, and gets the row of the merged one.
static status merge_pairs(void *argument, int64_t task, __attribute__((unused)) int worker) {
    ward *w = argument;
    selection pairs = block_of(w->n_listed, CLUSTERS_PER_TASK, task);
    double error = 0;
    for (int64_t i = pairs.first; i < pairs.first + pairs.count; i++) {
        int32_t a = w->listed[i], b = w->now.nearest[a];
        error = larger(error, merge(w, w->merges.count + i, a, b, w->now.costs[a]));
        w->listed[i] = w->now.rows[b];
    }
    w->task_errors[task] = error;
    return OK;
}

static status merge_round(ward *w) {
    const int32_t *nearest = w->now.nearest;
    int64_t n_pairs = 0;
    for (int32_t a = 0; a < w->m; a++) {
        w->listed[n_pairs] = a;
        n_pairs += (a < nearest[a]) & (nearest[nearest[a]] == a);
    }
    if (n_pairs * ROUND_SHARE < w->m) return follow_chains(w, ceil_div(w->m, CHAINED_SHARE));
    w->n_listed = n_pairs;
    int64_t n_tasks = ceil_div(n_pairs, CLUSTERS_PER_TASK);
    TRY(parallel_for(w->ctx, n_tasks, merge_pairs, w));
    for (int64_t task = 0; task < n_tasks; task++)
        w->most_rounding = larger(w->most_rounding, w->task_errors[task]);
    w->merges.count += n_pairs;
    return w->map.depth ? screen_means(w, row_list(w->listed, n_pairs)) : OK;
}

typedef struct {
    const ward *w;
    const int32_t *order;
    int64_t count;
    int32_t *positions; // This is the inverse of `order`.
} reordering;

static status move_clusters(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const reordering *job = argument;
    const ward *w = job->w;
    clusters from = w->now, to = w->spare;
    selection part = block_of(job->count, CLUSTERS_PER_TASK, task);
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        int32_t old = job->order[i], nearest = from.nearest[old];
        job->positions[old] = (int32_t)i;
        for (int64_t j = 0; !w->map.depth && j < w->d; j++) {
            to.high[i * w->d + j] = from.high[old * w->d + j];
            to.low[i * w->d + j] = from.low[old * w->d + j];
        }
        to.sizes[i] = from.sizes[old];
        to.floors[i] = from.floors[old];
        to.costs[i] = from.costs[old];
        to.rows[i] = from.rows[old];
        bool is_stale = w->has_changed[old] | w->has_changed[max_int(nearest, 0)];
        to.nearest[i] = is_stale ? UNKNOWN : nearest;
    }
    return OK;
}

static status renumber_nearest(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const reordering *job = argument;
    selection part = block_of(job->count, CLUSTERS_PER_TASK, task);
    int32_t *nearest = job->w->spare.nearest;
    for (int64_t i = part.first; i < part.first + part.count; i++)
        if (nearest[i] != UNKNOWN) nearest[i] = job->positions[nearest[i]];
    return OK;
}

// Cluster order[i] becomes cluster i, and the others are dropped.
static status reorder(ward *w, const int32_t *order, int64_t count, int32_t *positions) {
    reordering job = {w, order, count, positions};
    TRY(parallel_for(w->ctx, ceil_div(count, CLUSTERS_PER_TASK), move_clusters, &job));
    TRY(parallel_for(w->ctx, ceil_div(count, CLUSTERS_PER_TASK), renumber_nearest, &job));
    memset(w->has_changed, 0, w->m);
    clusters emptied = w->now;
    w->now = w->spare;
    w->spare = emptied;
    w->m = count;
    return OK;
}

// Drops what is merged away, and brings the tree and each cluster's nearest up to date.
static status refresh(ward *w, int32_t *positions) {
    int64_t count = 0;
    for (int32_t i = 0; i < w->m; i++) {
        w->listed[count] = i;
        count += w->now.sizes[i] > 0;
    }
    TRY(reorder(w, w->listed, count, positions));
    if (w->use_tree) {
        matrix means = dense_matrix(w->now.high, FLOAT64, w->m, w->d);
        w->tree.n = w->m;
        TRY(build_tree(w->ctx, &means, 0, &w->tree));
        TRY(reorder(w, w->tree.rows, w->m, positions));
        find_least_size(w, TREE_ROOT, UNKNOWN);
    }
    if (w->map.depth) TRY(sort_by_size(w));
    w->between.rows = w->between.columns = dense_matrix(w->now.high, FLOAT64, w->m, w->d);
    count = 0;
    for (int32_t i = 0; i < w->m; i++) {
        w->listed[count] = i;
        count += w->now.nearest[i] == UNKNOWN;
    }
    w->n_listed = count;
    return find_listed_partners(w);
}

// Each row starts as a cluster.
static status start_clusters(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const ward *w = argument;
    selection rows = block_of(w->m, CLUSTERS_PER_TASK, task);
    for (int32_t row = (int32_t)rows.first; row < rows.first + rows.count; row++) {
        for (int64_t j = 0; j < w->d; j++)
            w->now.high[row * w->d + j] = dense_value(&w->between.rows, row, j);
        w->now.sizes[row] = 1;
        w->now.rows[row] = row;
        w->now.nearest[row] = UNKNOWN;
    }
    return OK;
}

// No bound can tell equal rows apart, so a search would have to measure them all.
static status merge_equal_rows(ward *w, const matrix *X, int32_t *numbers) {
    int64_t n_distinct, n_seen = 0, unchecked = 0;
    TRY(number_distinct_rows(w->ctx, X, numbers, &n_distinct));
    int32_t *firsts = w->listed;
    for (int32_t row = 0; n_distinct < w->m && row < w->m; row++) {
        if (numbers[row] == n_seen) firsts[n_seen++] = row;
        else merge(w, w->merges.count++, row, firsts[numbers[row]], 0);
        TRY(check_after(w->ctx, w->d, &unchecked));
    }
    return OK;
}

static status allocate_clusters(clusters *c, arena *memory, int64_t n, int64_t d) {
    ALLOCATE(memory, c->high, n * d);
    ALLOCATE_ZEROS(memory, c->low, n * d);
    ALLOCATE_ZEROS(memory, c->sizes, n);
    ALLOCATE_ZEROS(memory, c->floors, n);
    ALLOCATE_ZEROS(memory, c->costs, n);
    ALLOCATE(memory, c->rows, n);
    ALLOCATE(memory, c->nearest, n);
    return OK;
}

static status merge_all(ward *w, const matrix *X) {
    SCOPED_ARENA(memory);
    int64_t n = w->m, d = w->d;
    int32_t *positions;
    int n_workers = workers_for(w->ctx, ceil_div(n, SCREEN_STRIP));
    if (!w->use_tree) TRY(ward_screen_init(w, &memory, X, n_workers));
    TRY(allocate_clusters(&w->now, &memory, n, d));
    TRY(allocate_clusters(&w->spare, &memory, n, w->map.depth ? 0 : d));
    if (w->map.depth) {
        w->spare.high = w->now.high;
        w->spare.low = w->now.low;
    }
    ALLOCATE_ZEROS(&memory, w->has_changed, n);
    ALLOCATE(&memory, w->listed, n);
    ALLOCATE(&memory, positions, n);
    ALLOCATE(&memory, w->task_errors, ceil_div(n, CLUSTERS_PER_TASK));
    w->between = (pairs){.kind = SQEUCLIDEAN, .rows = *X, .columns = *X};
    if (w->use_tree) {
        TRY(allocate_tree(&memory, n, d, &w->tree));
        ALLOCATE(&memory, w->least_sizes, tree_capacity(n));
    } else if (!w->map.depth) {
        TRY(allocate_block_scratch(w->ctx, &memory, &w->between, n_workers, &w->scratch));
    }
    TRY(parallel_for(w->ctx, ceil_div(n, CLUSTERS_PER_TASK), start_clusters, w));
    TRY(merge_equal_rows(w, X, positions));
    while (w->merges.count < n - 1) {
        TRY(refresh(w, positions));
        TRY(merge_round(w));
        report_progress(w->ctx, (double)w->merges.count / (double)n);
    }
    return OK;
}

status ward_linkage(context *ctx, const matrix *X, bool use_tree, double *Z) {
    SCOPED_ARENA(memory);
    ward w = {ctx, X->n_rows, X->n_cols, .use_tree = use_tree && X->n_rows > FEWEST_FOR_TREE};
    TRY(merges_init(&w.merges, &memory, w.m));
    TRY(merge_all(&w, X));
    return write_linkage(ctx, &w.merges, true, Z);
}
