// The cheapest assignment whose clusters all have from min_size to max_size points: a
// transportation problem, solved by shortest paths between the clusters, with no table of all
// costs.
//
// Each cluster has a price, and each point is always in a cluster of least cost plus price. That is
// optimal once the sizes are within the limits, a cluster of positive price is as large as it may
// be, and one of negative price as small. So each cluster has a quota that agrees with its price,
// and an extra node, the bank, holds the difference between the quotas and the points. One point at
// a time goes along a shortest path from a node with too many to one with too few, where an edge
// moves the cheapest point from one cluster to the next, or changes a quota. Prices rise by the
// distances. Ties: the lowest cluster.
#include "prototypes/sized.h"

#include "simd/vec.h"

#define POINTS_PER_TASK (4 * BLOCK_COLUMNS)
// Prices that are far off are first found on a sample, of one point in this many.
#define THINNING 6
// The sample must have this many points for each cluster.
#define FEWEST_PER_CLUSTER 40
// Prices are far off if one point in this many would have to move.
#define FAR_OFF 30

static status label_by_price(void *argument, int64_t task, int worker) {
    const transport *t = argument;
    block_scratch *block = &t->scratch[worker];
    int64_t end = min_int((task + 1) * POINTS_PER_TASK, t->points.count);
    for (int64_t first = task * POINTS_PER_TASK; first < end; first += BLOCK_COLUMNS) {
        selection points = slice(t->points, first, BLOCK_COLUMNS);
        double best[BLOCK_COLUMNS], labels[BLOCK_COLUMNS] = {0}, costs[BLOCK_COLUMNS],
                                    weights[BLOCK_COLUMNS];
        for (int64_t i = 0; i < BLOCK_COLUMNS; i++) {
            best[i] = costs[i] = INFINITY;
            weights[i] = i < points.count ? weight_of(t->problem->weights, selected(points, i)) : 0;
        }
        for (int64_t from = 0; from < t->k; from += BLOCK_ROWS) {
            selection centers = slice(row_range(0, t->k), from, BLOCK_ROWS);
            TRY(checkpoint(t->ctx));
            TRY(distance_block(&t->problem->costs, centers, points, block));
            for (int64_t c = 0; c < centers.count; c++)
                for (int64_t i = 0; i < points.count; i += LANES) {
                    vec cost = vec_load(block->doubles + c * block->stride + i);
                    vec priced = cost * vec_load(weights + i) + t->prices[from + c];
                    mask wins = lanes_less(priced, vec_load(best + i));
                    vec_store(best + i, vec_where(wins, priced, vec_load(best + i)));
                    vec_store(costs + i, vec_where(wins, cost, vec_load(costs + i)));
                    vec_store(labels + i,
                              vec_where(wins, splat((double)(from + c)), vec_load(labels + i)));
                }
        }
        for (int64_t i = 0; i < points.count; i++) {
            if (!(fabs(best[i]) < INFINITY)) return OVERFLOWED;
            t->labels[first + i] = (int32_t)labels[i];
            if (t->costs) t->costs[first + i] = costs[i];
        }
    }
    return OK;
}

// The nodes: the clusters, and last the bank.
typedef struct {
    int64_t min_size, max_size;
    int64_t *quotas, *excesses;
    double *prices, *distances;
    double *closed; // Infinite once a node's distance is final, and 0 until then.
    double *parents;
} ledger;

// Returns the number of points that have to move.
static int64_t set_quotas(const transport *t, const ledger *l) {
    int64_t k = t->k, n_excess = 0;
    memset(l->excesses, 0, (k + 1) * sizeof *l->excesses);
    for (int64_t point = 0; point < t->points.count; point++) l->excesses[t->labels[point]]++;
    for (int64_t c = 0; c < k; c++) {
        l->quotas[c] = t->prices[c] > 0   ? l->max_size
                       : t->prices[c] < 0 ? l->min_size
                                          : clamp_int(l->excesses[c], l->min_size, l->max_size);
        l->excesses[c] -= l->quotas[c];
        l->excesses[k] -= l->excesses[c];
        l->prices[c] = t->prices[c];
    }
    l->prices[k] = 0;
    for (int64_t node = 0; node <= k; node++) n_excess += max_int(l->excesses[node], 0);
    return n_excess;
}

static void open_bank_edges(const transport *t, const ledger *l, int64_t cluster) {
    *least_of(t, cluster, t->k) = l->quotas[cluster] < l->max_size ? 0 : INFINITY;
    *least_of(t, t->k, cluster) = l->quotas[cluster] > l->min_size ? 0 : INFINITY;
}

// Dijkstra's method, up to the nearest node that has too few. Returns that, or -1 after an
// overflow.
static int64_t find_path(const transport *t, const ledger *l, int64_t source) {
    int64_t n_nodes = t->k + 1, node = source;
    for (int64_t at = 0; at < round_up(n_nodes, LANES); at++) {
        l->distances[at] = at == source ? 0 : INFINITY;
        l->closed[at] = at < n_nodes ? 0 : INFINITY;
    }
    while (l->excesses[node] >= 0) {
        l->closed[node] = INFINITY;
        vec here = splat(l->distances[node]), nearest = splat(INFINITY), positions = {0};
        vec numbers = real_lane_numbers();
        for (int64_t at = 0; at < n_nodes; at += LANES, numbers += LANES) {
            vec added = vec_load_first(least_of(t, node, at), min_int(LANES, n_nodes - at));
            vec edge = vec_max(added + (vec_load(l->prices + at) - l->prices[node]), splat(0));
            vec closed = vec_load(l->closed + at), known = vec_load(l->distances + at);
            mask is_shorter = lanes_less(here + edge + closed, known);
            known = vec_where(is_shorter, here + edge, known);
            vec_store(l->distances + at, known);
            vec_store(l->parents + at,
                      vec_where(is_shorter, splat((double)node), vec_load(l->parents + at)));
            positions = vec_where(lanes_less(known + closed, nearest), numbers, positions);
            nearest = vec_min(nearest, known + closed);
        }
        double distance = min_of_lanes(nearest);
        if (!(distance < INFINITY)) return -1;
        node = (int64_t)min_of_lanes(
            vec_where(lanes_equal(nearest, splat(distance)), positions, splat(INFINITY)));
    }
    for (int64_t at = 0; at < n_nodes; at++)
        if (l->closed[at]) l->prices[at] += l->distances[node] - l->distances[at];
    return node;
}

// Moves one point along the path, unless an edge turns out to cost more than its bound in `least`.
static status follow_path(transport *t, const ledger *l, int64_t source, int64_t end) {
    int64_t bank = t->k;
    bool holds = true;
    for (int64_t to = end, from; to != source; to = from) {
        from = (int64_t)l->parents[to];
        double taken_for = *least_of(t, from, to);
        if (from != bank && to != bank) TRY(renew_offers(t, from, to));
        holds &= *least_of(t, from, to) <= taken_for;
    }
    if (!holds) return OK;
    // From the end, so that a cluster gives before it takes.
    for (int64_t to = end, from; to != source; to = from) {
        from = (int64_t)l->parents[to];
        if (from == bank || to == bank) {
            l->quotas[min_int(from, to)] += to == bank ? 1 : -1;
            open_bank_edges(t, l, min_int(from, to));
            continue;
        }
        TRY(move_point(t, t->offered[from * t->k + to].cheapest.items[0], (int32_t)to));
        TRY(renew_offers(t, from, to));
    }
    l->excesses[source]--;
    l->excesses[end]++;
    return OK;
}

static status balance(transport *t, const ledger *l, int64_t n_excess) {
    int64_t k = t->k, unchecked = 0;
    t->n_offered = clamp_int(min_int(n_excess / k, t->points.count / (k * k)), 2, 64);
    TRY(list_offers(t));
    for (int64_t c = 0; c < k; c++) open_bank_edges(t, l, c);
    *least_of(t, k, k) = INFINITY;
    for (int64_t source = 0; source <= k; source++)
        while (l->excesses[source] > 0) {
            int64_t end = find_path(t, l, source);
            if (end < 0) return OVERFLOWED;
            TRY(follow_path(t, l, source, end));
            TRY(check_after(t->ctx, k * (k + t->problem->costs.rows.n_cols), &unchecked));
        }
    // Within the limits a price is 0 but for rounding.
    for (int64_t c = 0; c < k; c++)
        t->prices[c] = l->quotas[c] > l->min_size && l->quotas[c] < l->max_size
                           ? 0
                           : l->prices[c] - l->prices[k];
    return OK;
}

static status solve(transport t);

static status price_on_sample(transport t) {
    SCOPED_ARENA(memory);
    int32_t *rows;
    int64_t count = t.points.count / THINNING;
    ALLOCATE(&memory, rows, count);
    ALLOCATE(&memory, t.labels, count);
    // The steps vary, so that a period in the rows' order does not bias the sample.
    for (int64_t i = 0; i < count; i++)
        rows[i] = (int32_t)selected(t.points, i * THINNING + (i * 2654435761 >> 16) % THINNING);
    t.points = row_list(rows, count);
    t.costs = NULL;
    return solve(t);
}

static status solve(transport t) {
    SCOPED_ARENA(memory);
    int64_t k = t.k, n = t.points.count, n_all = t.problem->costs.columns.n_rows;
    int64_t n_tasks = ceil_div(n, POINTS_PER_TASK);
    ledger l = {t.problem->min_size * n / n_all, ceil_div(t.problem->max_size * n, n_all)};
    t.memory = &memory;
    ALLOCATE(&memory, l.quotas, k);
    ALLOCATE(&memory, l.excesses, k + 1);
    ALLOCATE_ZEROS(&memory, l.prices, k + 1);
    ALLOCATE(&memory, l.distances, k + 1);
    ALLOCATE(&memory, l.closed, k + 1);
    ALLOCATE_ZEROS(&memory, l.parents, k + 1);
    TRY(parallel_for(t.ctx, n_tasks, label_by_price, &t));
    int64_t n_excess = set_quotas(&t, &l);
    if (n_excess > n / FAR_OFF && n / THINNING >= FEWEST_PER_CLUSTER * k) {
        TRY(price_on_sample(t));
        TRY(parallel_for(t.ctx, n_tasks, label_by_price, &t));
        n_excess = set_quotas(&t, &l);
    }
    return n_excess ? balance(&t, &l, n_excess) : OK;
}

status assign_within_sizes(context *ctx, const sized_problem *problem, double *prices,
                           int32_t *labels, double *costs) {
    SCOPED_ARENA(memory);
    transport t = {ctx,
                   problem,
                   .points = row_range(0, problem->costs.columns.n_rows),
                   .k = problem->costs.rows.n_rows,
                   .prices = prices,
                   .labels = labels,
                   .costs = costs};
    TRY(allocate_block_scratch(ctx, &memory, &problem->costs, ctx->n_threads, &t.scratch));
    return solve(t);
}
