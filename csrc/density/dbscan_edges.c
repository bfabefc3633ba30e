// DBSCAN where neighbors are few, as in a search for near duplicates: one search lists every pair
// within eps, and the rest is a few passes over that list.
#include "density/dbscan.h"

// The list may hold this many pairs for each row. Only the part that is used takes memory.
#define EDGES_PER_ROW 16

typedef struct {
    int32_t a, b;
} edge;

typedef struct {
    pair_collector found;
    const dbscan_task *task;
    const searcher *search;
    edge *edges;
    _Atomic int64_t count; // It may pass the capacity.
    int64_t capacity;
} edge_store;

static bool keep_edge(pair_collector *found, int32_t a, int32_t b, double distance) {
    edge_store *store = (edge_store *)found;
    if (distance > store->task->eps) return true;
    int64_t at = store->count++;
    if (at < store->capacity) store->edges[at] = (edge){a, b};
    return at < store->capacity;
}

typedef struct {
    collector found;
    edge_store *store;
    selection queries;
} edge_band;

static void keep_edge_once(collector *found, int64_t i, int32_t column, double distance) {
    edge_band *band = (edge_band *)found;
    int32_t row = (int32_t)selected(band->queries, i);
    if (column < row && !keep_edge(&band->store->found, row, column, distance))
        found->reach[i] = -1;
}

static status search_rows(void *argument, int64_t number, int worker) {
    edge_store *store = argument;
    if (store->count > store->capacity) return OK;
    edge_band band = {{keep_edge_once}, store, block_of(store->task->n, BLOCK_ROWS, number)};
    open_collector(&band.found, band.queries.count, store->task->eps, 0);
    report_progress(store->task->ctx, (double)band.queries.first / (double)store->task->n);
    return search_band(store->search, worker, band.queries, row_range(0, store->task->n),
                       &band.found);
}

// Weights are added in row order, so that their rounding does not depend on the threads' timing.
static status mark_cores(const dbscan_task *task, const edge *edges, int64_t count) {
    SCOPED_ARENA(memory);
    int64_t *starts;
    int32_t *neighbors;
    mass *totals;
    ALLOCATE_ZEROS(&memory, starts, task->n + 2);
    ALLOCATE(&memory, neighbors, 2 * count);
    ALLOCATE_ZEROS(&memory, totals, task->n);
    for (const edge *e = edges; e < edges + count; e++) {
        starts[e->a + 2]++;
        starts[e->b + 2]++;
    }
    for (int64_t row = 0; row < task->n; row++) starts[row + 2] += starts[row + 1];
    for (const edge *e = edges; e < edges + count; e++) {
        if ((e - edges) % VALUES_PER_CHECKPOINT == 0) TRY(checkpoint(task->ctx));
        neighbors[starts[e->a + 1]++] = e->b;
        neighbors[starts[e->b + 1]++] = e->a;
    }
    for (int64_t row = 0, unchecked = 0; row < task->n; row++) {
        double weight = weight_of(task->weights, row);
        add_mass(&totals[row], weight);
        for (int64_t at = starts[row]; at < starts[row + 1]; at++)
            add_mass(&totals[neighbors[at]], weight);
        TRY(check_after(task->ctx, 1 + starts[row + 1] - starts[row], &unchecked));
    }
    for (int64_t row = 0; row < task->n; row++) task->is_core[row] = is_dense(task, totals[row]);
    return OK;
}

// A border row takes the lowest cluster that reaches it.
static void claim_border(const dbscan_task *task, int32_t core, int32_t other) {
    if (!task->is_core[core] || task->is_core[other]) return;
    int64_t *label = &task->labels[other];
    if (*label == NOISE || task->labels[core] < *label) *label = task->labels[core];
}

status dbscan_on_edges(const dbscan_task *task, const searcher *search, int n_workers,
                       bool *is_done) {
    SCOPED_ARENA(memory);
    edge_store store = {{keep_edge}, task, search, .capacity = EDGES_PER_ROW * task->n};
    ALLOCATE(&memory, store.edges, store.capacity);
    if (can_search_pairs(search)) {
        store.found.radius = radius_of_reach(search, task->eps);
        TRY(search_pairs(task->ctx, search, n_workers, &store.found));
    } else {
        context team = {.n_threads = n_workers, .root = task->ctx->root};
        TRY(parallel_for(&team, ceil_div(task->n, BLOCK_ROWS), search_rows, &store));
    }
    int64_t count = store.count;
    *is_done = count <= store.capacity;
    if (!*is_done) return OK;

    union_find sets = {0};
    ALLOCATE(&memory, sets.parents, task->n);
    TRY(mark_cores(task, store.edges, count));
    for (int32_t row = 0; row < task->n; row++) set_parent(sets, row, row);
    for (const edge *e = store.edges; e < store.edges + count; e++) {
        if ((e - store.edges) % VALUES_PER_CHECKPOINT == 0) TRY(checkpoint(task->ctx));
        if (task->is_core[e->a] && task->is_core[e->b]) join_sets(sets, e->a, e->b);
    }
    for (int32_t row = 0; row < task->n; row++)
        task->labels[row] = task->is_core[row] ? find_root(sets, row) : NOISE;
    for (const edge *e = store.edges; e < store.edges + count; e++) {
        claim_border(task, e->a, e->b);
        claim_border(task, e->b, e->a);
    }
    return OK;
}
