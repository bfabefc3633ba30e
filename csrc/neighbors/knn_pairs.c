// The k nearest of each row among the same rows, with each pair measured once.
//
// Any thread may offer a pair to any row's list, under that row's lock. A list ends up with the k
// least pairs by (distance, column), whatever the order in which they came.
#include "runtime/system.h"

#include "containers/heap.h"
#include "neighbors/neighbors.h"

#define ROWS_PER_TASK 256

typedef struct {
    pair_collector found;
    const searcher *search;
    int64_t k;
    bool skip_self;
    double *distances; // A heap of k for each row, with the farthest on top.
    int32_t *columns;
    atomic_bool *locks;
    const knn_output *out;
} shared_lists;

INLINE heap list_of(const shared_lists *lists, int64_t row) {
    return (heap){lists->distances + row * lists->k, lists->columns + row * lists->k, lists->k};
}

static void offer_to_row(shared_lists *lists, int32_t row, int32_t column, double distance) {
    heap list = list_of(lists, row);
    while (atomic_exchange_explicit(&lists->locks[row], true, memory_order_acquire)) yield_core();
    if (comes_before(distance, column, list.keys[0], list.items[0])) {
        heap_replace_top(&list, GREATEST_ON_TOP, distance, column);
        shrink_radius(&lists->found, row, radius_of_reach(lists->search, list.keys[0]));
    }
    atomic_store_explicit(&lists->locks[row], false, memory_order_release);
}

static bool offer_to_both(pair_collector *found, int32_t a, int32_t b, double distance) {
    shared_lists *lists = (shared_lists *)found;
    // The radius increases with the distance, so this avoids locking a row that cannot use the
    // pair.
    float radius = radius_of_reach(lists->search, distance);
    if (radius <= radius_of_row(found, a)) offer_to_row(lists, a, b, distance);
    if (radius <= radius_of_row(found, b)) offer_to_row(lists, b, a, distance);
    return true;
}

static status open_lists(void *argument, int64_t task, int worker) {
    (void)worker;
    shared_lists *lists = argument;
    const pairs *source = &lists->search->problem->source;
    selection rows = block_of(source->rows.n_rows, ROWS_PER_TASK, task);
    for (int32_t row = (int32_t)rows.first; row < rows.first + rows.count; row++) {
        heap list = list_of(lists, row);
        for (int64_t at = 0; at < lists->k; at++) put_in_heap(&list, at, INFINITY, NO_COLUMN);
        lists->found.radii[row] = radius_of_reach(lists->search, INFINITY);
        if (!lists->skip_self) offer_to_row(lists, row, row, distance_to_itself(source, row));
    }
    return OK;
}

static status write_lists(void *argument, int64_t task, int worker) {
    (void)worker;
    const shared_lists *lists = argument;
    selection rows = block_of(lists->search->problem->source.rows.n_rows, ROWS_PER_TASK, task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        heap list = list_of(lists, row);
        if (lists->out->farthest) lists->out->farthest[row] = list.keys[0];
        TRY(sort_by_key(lists->search->ctx, list.keys, list.items, lists->k));
        write_nearest(lists->out, row, list.items, list.keys);
    }
    return OK;
}

status knn_by_pairs(context *ctx, const searcher *search, int n_workers, int64_t k, bool skip_self,
                    const knn_output *out) {
    SCOPED_ARENA(memory);
    int64_t n = search->problem->source.rows.n_rows, n_tasks = ceil_div(n, ROWS_PER_TASK);
    shared_lists lists = {{offer_to_both, .n_nearest = k}, search, k, skip_self, .out = out};
    ALLOCATE(&memory, lists.found.radii, n);
    ALLOCATE(&memory, lists.distances, n * k);
    ALLOCATE(&memory, lists.columns, n * k);
    ALLOCATE_ZEROS(&memory, lists.locks, n);
    TRY(parallel_for(ctx, n_tasks, open_lists, &lists));
    TRY(search_pairs(ctx, search, n_workers, &lists.found));
    return parallel_for(ctx, n_tasks, write_lists, &lists);
}
