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
} radius_job;

typedef struct {
    collector found;
    const radius_job *job;
    selection queries;
    int64_t counts[BAND_ROWS];
} radius_lists;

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
    int64_t position =
        job->starts && job->plan.n_shares > 1 ? job->counts[row]++ : lists->counts[i]++;
    store_neighbor(job, row, position, column, distance);
}

typedef struct {
    pair_collector found;
    const radius_job *job;
} radius_pairs;

static bool keep_pair(pair_collector *found, int32_t a, int32_t b, double distance) {
    const radius_job *job = ((radius_pairs *)found)->job;
    if (distance > job->radius) return true;
    store_neighbor(job, a, job->counts[a]++, b, distance);
    if (a != b) store_neighbor(job, b, job->counts[b]++, a, distance);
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
    radius_job *job = argument;
    radius_lists lists = {
        .found.take = keep_column, .job = job, .queries = queries_of(&job->plan, task)};
    open_collector(&lists.found, lists.queries.count, job->radius, 0);
    TRY(search_task(&job->plan, task, worker, &lists.found));
    for (int64_t i = 0; i < lists.queries.count; i++)
        job->counts[selected(lists.queries, i)] += lists.counts[i];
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
    ALLOCATE_ZEROS(memory, job->counts, problem->source.rows.n_rows);
    TRY(plan_search(&job->plan, job->ctx, memory, problem, (search_goal){0, job->radius},
                    BAND_ROWS));
    if (can_search_pairs(&job->plan.search)) return search_each_pair_once(job);
    return parallel_for(job->ctx, job->plan.n_tasks, search_lists, job);
}

status count_within(context *ctx, const neighbor_problem *problem, double radius, bool skip_self,
                    int64_t *counts) {
    SCOPED_ARENA(memory);
    radius_job job = {ctx, .radius = radius, .skip_self = skip_self};
    TRY(run(&job, &memory, problem));
    for (int64_t row = 0; row < problem->source.rows.n_rows; row++) counts[row] = job.counts[row];
    return OK;
}

status list_within(context *ctx, const neighbor_problem *problem, double radius, bool skip_self,
                   const int64_t *starts, int32_t *columns, double *distances) {
    SCOPED_ARENA(memory);
    radius_job job = {ctx,
                      .radius = radius,
                      .skip_self = skip_self,
                      .starts = starts,
                      .columns = columns,
                      .distances = distances};
    TRY(touch_pages(ctx, columns, starts[problem->source.rows.n_rows] * sizeof *columns));
    TRY(touch_pages(ctx, distances, starts[problem->source.rows.n_rows] * sizeof *distances));
    TRY(run(&job, &memory, problem));
    return parallel_for(ctx, ceil_div(job.plan.queries.count, SORTED_PER_TASK), sort_lists, &job);
}
