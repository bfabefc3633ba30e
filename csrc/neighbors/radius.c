// The columns within a radius of each query, in two passes: the first counts them, so that the
// result can be refused, or allocated once and at its exact size.
#include "containers/sort.h"
#include "neighbors/neighbors.h"

#define SORTED_PER_TASK 64

typedef struct {
    context *ctx;
    search_plan plan;
    double radius;
    bool skip_self;
    _Atomic int64_t *counts; // Several tasks may add to one query's count at once.
    const int64_t *starts;   // NULL while counting.
    int32_t *columns;
    double *distances;
    const int32_t *classes; // Unless NULL, a query has one count for each class.
    int64_t n_classes;
} radius_job;

typedef struct {
    collector found;
    const radius_job *job;
    selection queries;
    int64_t *counts; // The task adds these to the job's counts when it ends.
} radius_lists;

INLINE int64_t count_index(const radius_job *job, int64_t query, int32_t column) {
    return job->classes ? query * job->n_classes + job->classes[column] : query;
}

static void store_neighbor(const radius_job *job, int64_t row, int64_t position, int32_t column,
                           double distance) {
    // A callable metric need not give the same answer twice.
    if (!job->starts || job->starts[row] + position >= job->starts[row + 1]) return;
    job->columns[job->starts[row] + position] = column;
    job->distances[job->starts[row] + position] = distance;
}

static void keep_column(collector *found, int64_t i, int32_t column, double distance) {
    radius_lists *lists = (radius_lists *)found;
    const radius_job *job = lists->job;
    int64_t row = selected(lists->queries, i);
    if (job->skip_self && column == row) return;
    int64_t position = job->plan.n_shares > 1 ? job->counts[row]++ : lists->counts[i]++;
    store_neighbor(job, row, position, column, distance);
}

static void count_column(collector *found, int64_t i, int32_t column, double distance) {
    (void)distance;
    radius_lists *lists = (radius_lists *)found;
    if (lists->job->skip_self && column == selected(lists->queries, i)) return;
    lists->counts[count_index(lists->job, i, column)]++;
}

typedef struct {
    pair_collector found;
    const radius_job *job;
} radius_pairs;

static bool keep_pair(pair_collector *found, int32_t a, int32_t b, double distance) {
    const radius_job *job = ((radius_pairs *)found)->job;
    if (distance > job->radius) return true;
    store_neighbor(job, a, job->counts[count_index(job, a, b)]++, b, distance);
    if (a != b) store_neighbor(job, b, job->counts[count_index(job, b, a)]++, a, distance);
    return true;
}

static status search_each_pair_once(const radius_job *job) {
    const searcher *search = &job->plan.search;
    const pairs *source = &search->problem->source;
    radius_pairs pairs_found = {{keep_pair, NULL, radius_of_reach(search, job->radius)}, job};
    for (int32_t row = 0; !job->skip_self && row < source->rows.n_rows; row++)
        keep_pair(&pairs_found.found, row, row, distance_to_itself(source, row));
    return search_pairs(job->ctx, search, job->plan.n_workers, &pairs_found.found);
}

static status search_lists(void *argument, int64_t task, int worker) {
    SCOPED_ARENA(memory);
    radius_job *job = argument;
    int64_t width = job->n_classes;
    radius_lists lists = {.found.take = job->starts ? keep_column : count_column,
                          .job = job,
                          .queries = queries_of(&job->plan, task)};
    ALLOCATE_ZEROS(&memory, lists.counts, lists.queries.count * width);
    open_collector(&lists.found, lists.queries.count, job->radius, 0);
    lists.found.only_counts = !job->starts;
    TRY(search_task(&job->plan, task, worker, &lists.found));
    for (int64_t i = 0; i < lists.queries.count; i++)
        for (int64_t c = 0; c < width; c++)
            if (lists.counts[i * width + c])
                job->counts[selected(lists.queries, i) * width + c] += lists.counts[i * width + c];
    report_progress(job->ctx, (double)task / (double)job->plan.n_tasks);
    return OK;
}

static status sort_lists(void *argument, int64_t task, int worker) {
    (void)worker;
    radius_job *job = argument;
    selection rows = block_of(job->plan.queries.count, SORTED_PER_TASK, task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        int64_t start = job->starts[row],
                count = min_int(job->counts[row], job->starts[row + 1] - start);
        if (count > 1000) TRY(checkpoint(job->ctx));
        TRY(sort_by_key(job->ctx, job->distances + start, job->columns + start, count));
    }
    return OK;
}

static status run(radius_job *job, arena *memory, const neighbor_problem *problem) {
    ALLOCATE_ZEROS(memory, job->counts, problem->source.rows.n_rows * job->n_classes);
    TRY(plan_search(&job->plan, job->ctx, memory, problem, (search_goal){0, job->radius},
                    BAND_ROWS));
    if (can_search_pairs(&job->plan.search)) return search_each_pair_once(job);
    return parallel_for(job->ctx, job->plan.n_tasks, search_lists, job);
}

status count_within(context *ctx, const neighbor_problem *problem, double radius, bool skip_self,
                    const int32_t *classes, int64_t n_classes, int64_t *counts) {
    SCOPED_ARENA(memory);
    radius_job job = {ctx, .radius = radius, .skip_self = skip_self, .classes = classes,
                      .n_classes = n_classes};
    TRY(run(&job, &memory, problem));
    for (int64_t at = 0; at < problem->source.rows.n_rows * n_classes; at++)
        counts[at] = job.counts[at];
    return OK;
}

status list_within(context *ctx, const neighbor_problem *problem, double radius, bool skip_self,
                   const int64_t *starts, int32_t *columns, double *distances) {
    SCOPED_ARENA(memory);
    radius_job job = {ctx,
                      .radius = radius,
                      .skip_self = skip_self,
                      .n_classes = 1,
                      .starts = starts,
                      .columns = columns,
                      .distances = distances};
    TRY(touch_pages(ctx, columns, starts[problem->source.rows.n_rows] * sizeof *columns));
    TRY(touch_pages(ctx, distances, starts[problem->source.rows.n_rows] * sizeof *distances));
    TRY(run(&job, &memory, problem));
    return parallel_for(ctx, ceil_div(job.plan.queries.count, SORTED_PER_TASK), sort_lists, &job);
}
