// The k nearest columns of each query. Ties: the lowest column.
#include "containers/heap.h"
#include "neighbors/packets.h"

// Up to this k a list is kept sorted, in a few vectors; above it, as a heap.
#define LONGEST_SORTED (LANES < 4 ? 8 : 32)
// The lists of one band hold at most this many entries, so that they stay in the cache.
#define BAND_ENTRIES (1 << 17)

typedef struct {
    collector found;
    int64_t k, stride;
    selection queries;
    bool skip_self;
    double *distances; // `stride` for each query.
    int32_t *columns;
    // While a list is kept sorted its columns are doubles, so they fill the same lanes as its
    // distances.
    double *wide_columns;
} nearest_lists;

INLINE bool is_skipped(const nearest_lists *lists, int64_t i, int32_t column) {
    return lists->skip_self && column == selected(lists->queries, i);
}

// The insertion point is unpredictable, so later entries are shifted without a branch.
static void keep_sorted(collector *found, int64_t i, int32_t column, double distance) {
    nearest_lists *lists = (nearest_lists *)found;
    if (is_skipped(lists, i, column)) return;
    int64_t k = lists->k;
    double *distances = lists->distances + i * lists->stride,
           *columns = lists->wide_columns + i * lists->stride;
    vec key = splat(distance), item = splat(column), last_keys = splat(-1), last_items = {0};
    for (int64_t at = 0; at < k; at += LANES) {
        vec keys = vec_load(distances + at), items = vec_load(columns + at);
        vec lower_keys = shift_in(last_keys, keys), lower_items = shift_in(last_items, items);
        mask moves = lanes_less(key, keys) | (lanes_equal(key, keys) & lanes_less(item, items));
        mask lower_moves = lanes_less(key, lower_keys) |
                           (lanes_equal(key, lower_keys) & lanes_less(item, lower_items));
        vec_store(distances + at, vec_where(moves, vec_max(key, lower_keys), keys));
        vec_store(columns + at, vec_where(moves, vec_where(lower_moves, lower_items, item), items));
        last_keys = keys;
        last_items = items;
    }
    found->reach[i] = distances[k - 1];
    found->last_tie[i] = (int32_t)columns[k - 1];
}

// Replaces the farthest entry, which is at the top of the heap.
static void keep_in_heap(collector *found, int64_t i, int32_t column, double distance) {
    nearest_lists *lists = (nearest_lists *)found;
    if (is_skipped(lists, i, column)) return;
    heap list = {lists->distances + i * lists->stride, lists->columns + i * lists->stride,
                 lists->k};
    heap_replace_top(&list, GREATEST_ON_TOP, distance, column);
    found->reach[i] = list.keys[0];
    found->last_tie[i] = list.items[0];
}

static void open_lists(nearest_lists *lists, selection queries) {
    int64_t size = queries.count * lists->stride;
    lists->queries = queries;
    open_collector(&lists->found, queries.count, INFINITY, lists->k + lists->skip_self);
    for (int64_t at = 0; at < size; at++) lists->distances[at] = INFINITY;
    for (int64_t at = 0; lists->wide_columns && at < size; at++)
        lists->wide_columns[at] = NO_COLUMN;
    for (int64_t at = 0; !lists->wide_columns && at < size; at++) lists->columns[at] = NO_COLUMN;
}

static void close_lists(nearest_lists *lists) {
    int64_t size = lists->wide_columns ? lists->queries.count * lists->stride : 0;
    for (int64_t at = 0; at < size; at++) lists->columns[at] = (int32_t)lists->wide_columns[at];
}

typedef struct {
    context *ctx;
    search_plan plan;
    // There is one for each worker, or for each task if the columns are divided.
    nearest_lists *lists;
    knn_output out;
} knn_job;

static status write_lists(const knn_job *job, nearest_lists *lists) {
    const knn_output out = job->out;
    for (int64_t i = 0; i < lists->queries.count; i++) {
        int64_t row = selected(lists->queries, i);
        double *distances = lists->distances + i * lists->stride;
        int32_t *columns = lists->columns + i * lists->stride;
        if (out.farthest) out.farthest[row] = lists->found.reach[i];
        if (!lists->wide_columns && out.n_kept)
            TRY(sort_by_key(job->ctx, distances, columns, lists->k));
        write_nearest(&out, row, columns, distances);
    }
    return OK;
}

static status search_lists(void *argument, int64_t task, int worker) {
    knn_job *job = argument;
    nearest_lists *lists = &job->lists[job->plan.n_shares > 1 ? task : worker];
    selection queries = queries_of(&job->plan, task);
    int32_t undecided[BAND_ROWS];
    if (job->plan.search.route == SEARCH_PACKETS) {
        packet_search search = {job->ctx, job->plan.search.problem, lists->k, lists->skip_self,
                                job->out};
        TRY(search_packets(&search, queries, undecided, &queries.count));
        queries = row_list(undecided, queries.count);
    }
    open_lists(lists, queries);
    TRY(search_band(&job->plan.search, worker, queries, columns_of(&job->plan, task),
                    &lists->found));
    close_lists(lists);
    report_progress(job->ctx, (double)task / (double)job->plan.n_tasks);
    return job->plan.n_shares > 1 ? OK : write_lists(job, lists);
}

static status merge_shares(void *argument, int64_t band, int worker) {
    (void)worker;
    knn_job *job = argument;
    nearest_lists *merged = &job->lists[band * job->plan.n_shares];
    for (const nearest_lists *share = merged + 1; share < merged + job->plan.n_shares; share++)
        for (int64_t i = 0; i < share->queries.count; i++)
            for (int64_t at = i * share->stride; at < i * share->stride + share->k; at++)
                offer(&merged->found, i, share->columns[at], share->distances[at]);
    close_lists(merged);
    return write_lists(job, merged);
}

status knn(context *ctx, const neighbor_problem *problem, int64_t k, bool skip_self,
           const knn_output *out) {
    SCOPED_ARENA(memory);
    knn_job job = {.ctx = ctx, .out = *out};
    search_plan *plan = &job.plan;
    TRY(plan_search(plan, ctx, &memory, problem, (search_goal){k},
                    clamp_int(BAND_ENTRIES / k, 16, BAND_ROWS)));
    if (can_search_pairs(&plan->search))
        return knn_by_pairs(ctx, &plan->search, plan->n_workers, k, skip_self, out);
    int64_t n_lists = plan->n_shares > 1 ? plan->n_tasks : plan->n_workers;
    ALLOCATE(&memory, job.lists, n_lists);
    for (nearest_lists *lists = job.lists; lists < job.lists + n_lists; lists++) {
        *lists = (nearest_lists){{k <= LONGEST_SORTED ? keep_sorted : keep_in_heap},
                                 k,
                                 round_up(k, LANES),
                                 .skip_self = skip_self};
        int64_t size = min_int(plan->band_rows, plan->queries.count) * lists->stride;
        ALLOCATE(&memory, lists->distances, size);
        ALLOCATE(&memory, lists->columns, size);
        if (k <= LONGEST_SORTED) ALLOCATE(&memory, lists->wide_columns, size);
    }
    int64_t n_scattered = out->bare_columns ? 0 : plan->queries.count * out->n_kept;
    TRY(touch_pages(ctx, out->columns, n_scattered * sizeof *out->columns));
    TRY(touch_pages(ctx, out->distances, n_scattered * sizeof *out->distances));
    TRY(parallel_for(ctx, plan->n_tasks, search_lists, &job));
    return plan->n_shares > 1 ? parallel_for(ctx, plan->n_bands, merge_shares, &job) : OK;
}
