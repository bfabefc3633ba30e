// Ward's method from the clusters' means and sizes. The cost of a merge is what it adds to the sum
// of squares, n_a n_b / (n_a + n_b) |a - b|^2, and its height is the root of twice that.
//
// No merge makes a third cluster's best cost lower, so a cluster's nearest stays so until that one
// merges, and all reciprocal nearest pairs can merge in one round. Where rounds yield few pairs, as
// on a line with growing gaps, a nearest-neighbour chain does the next stretch.
//
// Ties: the cluster whose number has the least exclusive-or with the searcher's.
//
// Searches go by the rounded means, with an allowance; the costs that decide use their errors too.
#include "hierarchy/ward.h"

// A round has to merge one cluster in this many, or the chain merges one in CHAINED_SHARE.
#define ROUND_SHARE 32
#define CHAINED_SHARE 6
// With fewer rows, building a tree in each round takes longer than it saves.
#define FEWEST_FOR_TREE 500
#define STRETCH 16
// Ties go to the least exclusive-or of the two numbers, which both sides agree on. On a lattice
// that pairs off all clusters at once.
void consider_partner(const ward *w, ward_search *s, int32_t other) {
    if (other == s->cluster || other == s->nearest || w->now.sizes[other] == 0) return;
    double cost = ward_cost(w->now.high, w->now.low, w->d, home_of(w, s->cluster),
                            w->now.sizes[s->cluster], home_of(w, other), w->now.sizes[other]);
    if (s->nearest != UNKNOWN &&
        (cost > s->cost || (cost == s->cost && (other ^ s->cluster) > (s->nearest ^ s->cluster))))
        return;
    s->nearest = other;
    s->cost = cost;
    s->limit = cost == 0 ? -1 : smaller(s->limit, limit_for(w, s, sqrt(cost)));
}

// A coordinate of a mean is rounded by at most 2^-53 of its size. A rival's is no larger than this
// cluster's plus their difference, and the limit's own margin covers the difference's share. So the
// slack depends on no other cluster, and one far row slows only its own search.
static ward_search open_search(const ward *w, int32_t cluster) {
    double size = 0;
    const double *mean = w->now.high + home_of(w, cluster) * w->d;
    for (int64_t j = 0; j < w->d; j++) size += fabs(mean[j]);
    double slack = smaller(size * DBL_EPSILON, 2 * w->most_rounding);
    ward_search s = {cluster, UNKNOWN, INFINITY, DBL_MAX, slack * sqrt(w->now.sizes[cluster])};
    if ((cluster ^ 1) < w->m)
        consider_partner(w, &s, cluster ^ 1); // Duplicates then pair off at once.
    return s;
}

// A bit for each of a vector of clusters that its squared distance does not rule out.
INLINE unsigned rivals(const ward *w, const ward_search *s, int64_t first, int64_t count,
                       vec squared) {
    vec sizes = vec_load(w->now.sizes + first), own = splat(w->now.sizes[s->cluster]);
    mask near = lanes_at_most(squared * sizes * own, (sizes + own) * s->limit);
    return mask_bits(near) & first_lanes(count);
}

INLINE void sift(const ward *w, ward_search *s, int64_t first, int64_t count, vec squared) {
    FOR_EACH_BIT(lane, rivals(w, s, first, count, squared))
        consider_partner(w, s, (int32_t)(first + lane));
}

// Goes by stretches of clusters. That of the nearest mean comes first: it usually holds the
// partner, whose cost then rules out most other stretches whole.
INLINE void sift_block(const ward *w, ward_search *s, selection others, const double *row) {
    _Alignas(VEC_BYTES) double squared[BLOCK_COLUMNS];
    int64_t own = s->cluster - others.first;
    memcpy(squared, row, others.count * sizeof *squared);
    if (own >= 0 && own < others.count) squared[own] = INFINITY;
    for (int64_t j = others.count; j % STRETCH; j++) squared[j] = INFINITY;
    double least[BLOCK_COLUMNS / STRETCH], size = w->now.sizes[s->cluster];
    int64_t count = ceil_div(others.count, STRETCH), nearest = 0;
    for (int64_t at = 0; at < count; at++) {
        vec found = vec_load(squared + at * STRETCH);
        FOR_UNROLLED(v, STRETCH / LANES)
            found = vec_min(found, vec_load(squared + at * STRETCH + v * LANES));
        least[at] = min_of_lanes(found);
    }
    double best = INFINITY;
    for (int64_t at = 0; at < count; at++) {
        nearest = least[at] < best ? at : nearest;
        best = least[at] < best ? least[at] : best;
    }
    int64_t guess = nearest * STRETCH;
    uint32_t equal = 0;
    FOR_UNROLLED(v, STRETCH / LANES)
        equal |= mask_bits(lanes_equal(vec_load(squared + guess + v * LANES), splat(best)))
                 << v * LANES;
    guess = min_int(guess + __builtin_ctz(equal | 1u << STRETCH), others.count - 1);
    sift(w, s, others.first + guess, 1, splat(squared[guess]));
    // No rival is smaller than one row.
    double reach = s->limit * (1 + 1 / size) * (1 + 4 * DBL_EPSILON);
    uint32_t open = 0;
    for (int64_t at = 0; at < count; at++) open |= (uint32_t)(least[at] <= reach) << at;
    FOR_EACH_BIT(at, open) {
        uint32_t near = 0;
        FOR_UNROLLED(v, STRETCH / LANES) {
            int64_t j = at * STRETCH + v * LANES;
            if (j < others.count)
                near |= rivals(w, s, others.first + j, others.count - j, vec_load(squared + j))
                        << v * LANES;
        }
        FOR_EACH_BIT(bit, near)
            consider_partner(w, s, (int32_t)(others.first + at * STRETCH + bit));
    }
}

INLINE void search_tree_in(space in, const ward *w, ward_search *s) {
    const double *point = w->now.high + s->cluster * in.d;
    double size = w->now.sizes[s->cluster];
    struct {
        int32_t node;
        double squared;
    } pending[DEEPEST_TREE + 1];
    pending[0].node = TREE_ROOT;
    pending[0].squared = 0;
    for (int64_t n_pending = 1; n_pending > 0;) {
        int32_t id = pending[--n_pending].node;
        double least = w->least_sizes[id];
        if (least == INFINITY || pending[n_pending].squared * size > (1 + size / least) * s->limit)
            continue;
        kd_node node = w->tree.nodes[id];
        for (int i = 0; !node.left && i < node.count; i += LANES)
            sift(w, s, node.first + i, node.count - i,
                 distances_at(in, &w->tree, node.first + i, point));
        if (!node.left) continue;
        double to_left = distance_to_box(in, box_of(in, &w->tree, node.left), point);
        double to_right = distance_to_box(in, box_of(in, &w->tree, node.left + 1), point);
        pending[n_pending].node = node.left + (to_left <= to_right);
        pending[n_pending++].squared = larger(to_left, to_right);
        pending[n_pending].node = node.left + (to_left > to_right);
        pending[n_pending++].squared = smaller(to_left, to_right);
    }
}

static status find_nearest(ward *w, int worker, selection seeking) {
    ward_search searches[SEARCHES_PER_TASK];
    for (int64_t i = 0; i < seeking.count; i++) {
        searches[i] = open_search(w, (int32_t)selected(seeking, i));
        if (w->use_tree) IN_SPACE(SQUARES, w->d, search_tree_in, w, &searches[i]);
        if (w->use_tree && w->d > 4 && i % 16 == 15) TRY(checkpoint(w->ctx));
    }
    if (w->map.depth) TRY(search_means(w, worker, searches, seeking.count));
    for (int64_t first = 0; !w->use_tree && !w->map.depth && first < w->m; first += BLOCK_COLUMNS) {
        block_scratch *block = &w->scratch[worker];
        selection others = slice(row_range(0, w->m), first, BLOCK_COLUMNS);
        TRY(checkpoint(w->ctx));
        TRY(distance_block(&w->between, seeking, others, block));
        for (int64_t i = 0; i < seeking.count; i++)
            sift_block(w, &searches[i], others, block->doubles + i * block->stride);
    }
    for (const ward_search *s = searches; s < searches + seeking.count; s++) {
        if (s->nearest == UNKNOWN || s->cost > DBL_MAX / 2) return OVERFLOWED;
        w->now.nearest[s->cluster] = s->nearest;
        w->now.costs[s->cluster] = s->cost;
    }
    return OK;
}

// Few searches are dealt out in smaller tasks, so that all threads get some.
static int64_t searches_per_task(const ward *w) {
    return min_int(SEARCHES_PER_TASK,
                   round_up(1 + w->n_listed / w->ctx->n_threads / 2, SCREEN_STRIP));
}

static status search_listed(void *argument, int64_t task, int worker) {
    ward *w = argument;
    int64_t size = searches_per_task(w);
    return find_nearest(w, worker, slice(row_list(w->listed, w->n_listed), task * size, size));
}

static void merge(ward *w, int32_t a, int32_t b, double cost) {
    clusters *c = &w->now;
    // Rounding must not put a merge below those of its parts, since merges are sorted by height.
    c->floors[b] = larger(cost, larger(c->floors[a], c->floors[b]));
    record_merge(&w->merges, c->rows[a], c->rows[b], sqrt(2 * c->floors[b]));
    int64_t home = home_of(w, b);
    c->sizes[b] += c->sizes[a];
    merge_means(c->high, c->low, w->d, home_of(w, a), home, c->sizes[a] / c->sizes[b]);
    c->sizes[a] = 0;
    w->has_changed[a] = w->has_changed[b] = true;
    double error = 0;
    for (int64_t j = 0; j < w->d; j++) error += fabs(c->low[home * w->d + j]);
    w->most_rounding = larger(w->most_rounding, error);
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

// Keeps the tree valid between builds: a's place is emptied, and b's boxes grow to hold its mean.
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
    bool *is_chained = (bool *)w->spare.sizes;
    memset(is_chained, 0, w->m);
    for (int64_t length = 0; n_merges > 0;) {
        if (length == 0) { // Going on round the clusters keeps the merges of one stretch small.
            while (c->sizes[start] == 0) start = (start + 1) % (int32_t)w->m;
            is_chained[chain[length++] = start] = true;
            start = (start + 1) % (int32_t)w->m;
        }
        int32_t top = chain[length - 1];
        if (w->has_changed[top] || w->has_changed[c->nearest[top]]) {
            TRY(checkpoint(w->ctx));
            TRY(find_nearest(w, 0, row_range(top, 1)));
        }
        if (length == 1 ||
            (c->costs[top] < c->costs[chain[length - 2]] && !is_chained[c->nearest[top]])) {
            is_chained[chain[length++] = c->nearest[top]] = true;
            continue;
        }
        int32_t previous = chain[length -= 2];
        is_chained[top] = is_chained[previous] = false;
        merge(w, previous, top, c->costs[previous]);
        if (w->use_tree) follow_merge(w, previous, top);
        if (w->map.depth) TRY(screen_means(w, row_list(&c->rows[top], 1)));
        n_merges--;
    }
    return OK;
}

static status merge_round(ward *w) {
    clusters *c = &w->now;
    int64_t n_pairs = 0;
    for (int32_t a = 0; a < w->m; a++)
        n_pairs += a < c->nearest[a] && c->nearest[c->nearest[a]] == a;
    if (n_pairs * ROUND_SHARE < w->m) return follow_chains(w, ceil_div(w->m, CHAINED_SHARE));
    int32_t *moved = w->listed;
    for (int32_t a = 0; a < w->m; a++) {
        if (a > c->nearest[a] || c->nearest[c->nearest[a]] != a) continue;
        merge(w, a, c->nearest[a], c->costs[a]);
        *moved++ = c->rows[c->nearest[a]];
    }
    return w->map.depth ? screen_means(w, row_list(w->listed, n_pairs)) : OK;
}

// Cluster order[i] becomes cluster i, and the others are dropped.
static void reorder(ward *w, const int32_t *order, int64_t count, int32_t *places) {
    clusters from = w->now, to = w->spare;
    for (int64_t i = 0; i < count; i++) places[order[i]] = (int32_t)i;
    for (int64_t i = 0; i < count; i++) {
        int32_t old = order[i], nearest = from.nearest[old];
        for (int64_t j = 0; !w->map.depth && j < w->d; j++) {
            to.high[i * w->d + j] = from.high[old * w->d + j];
            to.low[i * w->d + j] = from.low[old * w->d + j];
        }
        to.sizes[i] = from.sizes[old];
        to.floors[i] = from.floors[old];
        to.costs[i] = from.costs[old];
        to.rows[i] = from.rows[old];
        to.nearest[i] = nearest == UNKNOWN || w->has_changed[old] || w->has_changed[nearest]
                            ? UNKNOWN
                            : places[nearest];
    }
    memset(w->has_changed, 0, w->m);
    w->now = to;
    w->spare = from;
    w->m = count;
}

// Drops what is merged away, and brings the tree and each cluster's nearest up to date.
static status refresh(ward *w, int32_t *places) {
    int64_t count = 0;
    for (int32_t i = 0; i < w->m; i++)
        if (w->now.sizes[i] > 0) w->listed[count++] = i;
    reorder(w, w->listed, count, places);
    if (w->use_tree) {
        matrix means = dense_matrix(w->now.high, FLOAT64, w->m, w->d);
        w->tree.n = w->m;
        TRY(build_tree(w->ctx, &means, 0, &w->tree));
        reorder(w, w->tree.rows, w->m, places);
        find_least_size(w, TREE_ROOT, UNKNOWN);
    }
    if (w->map.depth) TRY(sort_by_size(w));
    w->between.rows = w->between.columns = dense_matrix(w->now.high, FLOAT64, w->m, w->d);
    w->n_listed = 0;
    for (int32_t i = 0; i < w->m; i++)
        if (w->now.nearest[i] == UNKNOWN) w->listed[w->n_listed++] = i;
    return parallel_for(w->ctx, ceil_div(w->n_listed, searches_per_task(w)), search_listed, w);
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
    int32_t *places;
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
    ALLOCATE(&memory, places, n);
    w->between = (pairs){.kind = SQEUCLIDEAN, .rows = *X, .columns = *X};
    if (w->use_tree) {
        TRY(allocate_tree(&memory, n, d, &w->tree));
        ALLOCATE(&memory, w->least_sizes, tree_capacity(n));
    } else if (!w->map.depth) {
        TRY(allocate_block_scratch(w->ctx, &memory, &w->between, n_workers, &w->scratch));
    }
    for (int32_t row = 0; row < n; row++) {
        if (row % BLOCK_ROWS == 0) TRY(checkpoint(w->ctx));
        for (int64_t j = 0; j < d; j++) w->now.high[row * d + j] = dense_value(X, row, j);
        w->now.sizes[row] = 1;
        w->now.rows[row] = row;
        w->now.nearest[row] = UNKNOWN;
    }
    while (w->merges.count < n - 1) {
        TRY(refresh(w, places));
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
