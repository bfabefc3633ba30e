// Prim's method that examines few edges, but takes exactly the steps of prim.c, ties included.
// It gains the screen's speed, where that loop computes every distance in double.
//
// Each row first lists its nearest rows. An edge that is in neither end's list weighs at least the
// `unlisted` bound of both ends. A row that joins the tree relaxes its listed edges at once. Its
// other edges wait until its bound is low enough for one of them to be the cheapest. Then all the
// waiting rows go through the screen together. They are compared only with the outside rows whose
// key has not yet fallen below their own bound.
#include "containers/sort.h"
#include "hierarchy/merges.h"
#include "neighbors/neighbors.h"

// Longer lists cost more to find, and leave fewer edges to look for later.
#define SHORTEST_LIST 8
#define ROWS_PER_GROUP 64
#define COLUMNS_PER_TASK (2 * BLOCK_COLUMNS)
// These are the keys of a row in the tree, and of an outside row that has no edge to it yet.
#define IN_TREE INFINITY
#define NO_EDGE DBL_MAX

typedef struct {
    pair_collector found; // Its radii follow the keys of the open rows.
    context *ctx;
    searcher search;
    int n_workers;
    double alpha;
    const double *cores;
    double *unlisted;

    // The listed edges, from both of their ends.
    int64_t *starts;
    int32_t *partners;
    double *lengths;

    int64_t n;
    double *keys;       // This is each outside row's cheapest edge into the tree.
    double *group_keys; // This is the least key in each group of rows.
    int32_t *sources;   // This is that edge's other end.

    int32_t *waiting; // Rows of the tree whose unlisted edges have not been relaxed.
    int64_t n_waiting;
    double least_waiting;
    int32_t *open; // These are the outside rows whose key an unlisted edge could lower.
    int64_t n_open;
} prim_state;

static status list_edges(prim_state *p, arena *memory, int64_t k, const reachability *options,
                         double *cores) {
    SCOPED_ARENA(passing);
    int64_t n = p->search.problem->source.rows.n_rows, min_samples = options->min_samples;
    knn_output lists = {k};
    ALLOCATE(&passing, lists.columns, n * k);
    ALLOCATE(&passing, lists.distances, n * k);
    TRY(knn_by_pairs(p->ctx, &p->search, p->n_workers, k, true, &lists));
    ALLOCATE_ZEROS(memory, p->starts, n + 2);
    ALLOCATE(memory, p->partners, 2 * n * k);
    ALLOCATE(memory, p->lengths, 2 * n * k);
    for (int64_t row = 0; row < n; row++) {
        if (!options->core_rows)
            cores[row] = min_samples > 1 ? lists.distances[row * k + min_samples - 2] : 0;
        p->unlisted[row] = larger(cores[row], lists.distances[row * k + k - 1] / p->alpha);
        p->starts[row + 2] += k;
        for (int64_t at = row * k; at < (row + 1) * k; at++) p->starts[lists.columns[at] + 2]++;
    }
    for (int64_t row = 0; row < n; row++) p->starts[row + 2] += p->starts[row + 1];
    for (int64_t at = 0; at < n * k; at++) {
        if (at % VALUES_PER_CHECKPOINT == 0) TRY(checkpoint(p->ctx));
        int64_t ends[2] = {at / k, lists.columns[at]};
        for (int side = 0; side < 2; side++) {
            int64_t slot = p->starts[ends[side] + 1]++;
            p->partners[slot] = (int32_t)ends[1 - side];
            p->lengths[slot] = lists.distances[at];
        }
    }
    return OK;
}

// This writes only data of the `outside` row.
static void relax(const prim_state *p, int32_t inside, int32_t outside, double distance) {
    double weight = larger(distance / p->alpha, larger(p->cores[inside], p->cores[outside]));
    if (!comes_before(weight, inside, p->keys[outside], p->sources[outside])) return;
    p->keys[outside] = weight;
    p->sources[outside] = inside;
}

static void lower_group_key(const prim_state *p, int32_t outside) {
    double *least = &p->group_keys[outside / ROWS_PER_GROUP];
    *least = smaller(*least, p->keys[outside]);
}

static int32_t cheapest_in_group(const prim_state *p, int64_t group) {
    selection rows = block_of(p->n, ROWS_PER_GROUP, group);
    return (int32_t)(rows.first + index_of_min(p->keys + rows.first, rows.count));
}

static int32_t cheapest_row(const prim_state *p) {
    return cheapest_in_group(p, index_of_min(p->group_keys, ceil_div(p->n, ROWS_PER_GROUP)));
}

static void follow_key(const prim_state *p, int32_t outside) {
    float radius = radius_of_reach(&p->search, p->keys[outside] * p->alpha * (1 + 4 * DBL_EPSILON));
    atomic_store_explicit(&p->found.radii[outside], radius, memory_order_relaxed);
}

static bool relax_pair(pair_collector *found, int32_t inside, int32_t outside, double distance) {
    relax((prim_state *)found, inside, outside, distance);
    follow_key((prim_state *)found, outside);
    return true;
}

static status relax_open_rows(void *argument, int64_t task, int worker) {
    prim_state *p = argument;
    screen_band *band = &p->search.bands[worker];
    selection open = slice(row_list(p->open, p->n_open), task * COLUMNS_PER_TASK, COLUMNS_PER_TASK);
    for (int64_t j = 0; j < open.count; j++) follow_key(p, open.index[j]);
    for (int64_t first = 0; first < p->n_waiting; first += SCREEN_QUERIES) {
        selection inside = slice(row_list(p->waiting, p->n_waiting), first, SCREEN_QUERIES);
        load_queries(band, &p->search.screened, inside);
        for (int64_t from = 0; from < open.count; from += BLOCK_COLUMNS)
            TRY(search_block_pairs(&p->search, band, inside, slice(open, from, BLOCK_COLUMNS),
                                   false, &p->found));
    }
    return OK;
}

static status relax_unlisted_edges(prim_state *p) {
    int64_t n_open = 0;
    for (int64_t at = 0; at < p->n_open; at++) {
        int32_t row = p->open[n_open] = p->open[at];
        n_open += p->keys[row] != IN_TREE && p->keys[row] >= p->unlisted[row];
    }
    p->n_open = n_open;
    context team = {.n_threads = p->n_workers, .root = p->ctx->root};
    TRY(parallel_for(&team, ceil_div(n_open, COLUMNS_PER_TASK), relax_open_rows, p));
    for (int64_t at = 0; at < n_open; at++) lower_group_key(p, p->open[at]);
    p->n_waiting = 0;
    p->least_waiting = INFINITY;
    return OK;
}

static void join_tree(prim_state *p, int32_t row) {
    p->keys[row] = IN_TREE;
    p->group_keys[row / ROWS_PER_GROUP] = p->keys[cheapest_in_group(p, row / ROWS_PER_GROUP)];
    atomic_store_explicit(&p->found.radii[row], -1, memory_order_relaxed);
    p->waiting[p->n_waiting++] = row;
    p->least_waiting = smaller(p->least_waiting, p->unlisted[row]);
    for (int64_t at = p->starts[row]; at < p->starts[row + 1]; at++) {
        if (p->keys[p->partners[at]] == IN_TREE) continue;
        relax(p, row, p->partners[at], p->lengths[at]);
        lower_group_key(p, p->partners[at]);
    }
}

static status grow_tree(prim_state *p, merge_list *merges) {
    for (int32_t row = 0; row < p->n; row++) {
        p->open[p->n_open++] = row;
        p->keys[row] = p->group_keys[row / ROWS_PER_GROUP] = NO_EDGE;
    }
    p->least_waiting = INFINITY;
    join_tree(p, 0);
    while (merges->count < p->n - 1) {
        if (merges->count % 256 == 0) TRY(checkpoint(p->ctx));
        int32_t row = cheapest_row(p);
        if (p->least_waiting <= p->keys[row]) {
            TRY(relax_unlisted_edges(p));
            row = cheapest_row(p);
        }
        record_merge(merges, p->sources[row], row, p->keys[row]);
        join_tree(p, row);
    }
    return OK;
}

status screened_prim(context *ctx, const neighbor_problem *problem, const reachability *options,
                     double *cores, merge_list *merges, bool *is_done) {
    SCOPED_ARENA(memory);
    int64_t n = merges->n, k = max_int(SHORTEST_LIST, 2 * options->min_samples);
    prim_state p = {
        {relax_pair},   ctx,   {ctx, problem}, workers_for(ctx, ceil_div(n, BLOCK_ROWS)),
        options->alpha, cores, .n = n};
    *is_done = false;
    k = min_int(k, options->min_samples + 2 * SHORTEST_LIST);
    if (norm_of(&problem->source) != SQUARES || k >= n || k > LONGEST_SHARED_LIST) return OK;
    TRY(screen_init(&p.search, &memory, (search_goal){k, .replaces_doubles = true}, p.n_workers));
    if (!p.search.map.depth) return OK;
    ALLOCATE(&memory, p.unlisted, n);
    TRY(list_edges(&p, &memory, k, options, cores));
    ALLOCATE(&memory, p.found.radii, n);
    ALLOCATE(&memory, p.keys, n);
    ALLOCATE(&memory, p.group_keys, ceil_div(n, ROWS_PER_GROUP));
    ALLOCATE_ZEROS(&memory, p.sources, n);
    ALLOCATE(&memory, p.waiting, n);
    ALLOCATE(&memory, p.open, n);
    *is_done = true;
    return grow_tree(&p, merges);
}
