// The exact radius join, as a collector of the neighbor engine.
#include "neighbors/join.h"

typedef struct {
    pair_collector found; // This serves the search that meets each pair once.
    context *ctx;
    search_plan plan;
    double radius;
    pair_list *list;
} join_job;

static bool list_pair(pair_collector *found, int32_t a, int32_t b, double distance) {
    join_job *job = (join_job *)found;
    if (distance <= job->radius) append_pairs(job->list, &a, &b, &distance, 1);
    return !has_overflowed(job->list);
}

typedef struct {
    collector found;
    selection queries;
    bool same;
    pair_buffer buffer;
} join_band;

static void list_column(collector *found, int64_t i, int32_t column, double distance) {
    join_band *band = (join_band *)found;
    int32_t row = (int32_t)selected(band->queries, i);
    if (band->same && column >= row) return;
    if (!buffer_pair(&band->buffer, row, column, distance))
        open_collector(found, band->queries.count, -1, 0);
}

static status join_task(void *argument, int64_t task, int worker) {
    join_job *job = argument;
    const searcher *search = &job->plan.search;
    if (has_overflowed(job->list)) return OK;
    join_band band = {
        {list_column}, queries_of(&job->plan, task), search->problem->source.same, {job->list}};
    selection columns = columns_of(&job->plan, task);
    double done = (double)task / (double)job->plan.n_tasks;
    // Within one set, only the columns below a query count. The inverted index needs them all.
    if (band.same && !band.queries.index && !columns.index && !search->index) {
        columns = slice(columns, 0, band.queries.first + band.queries.count - columns.first);
        done *= done;
    }
    if (columns.count <= 0) return OK;
    open_collector(&band.found, band.queries.count, job->radius, 0);
    TRY(search_band(search, worker, band.queries, columns, &band.found));
    flush_pairs(&band.buffer);
    report_progress(job->ctx, done);
    return OK;
}

status join_within(context *ctx, const neighbor_problem *problem, double radius, pair_list *list) {
    SCOPED_ARENA(memory);
    join_job job = {{list_pair}, ctx, .radius = radius, .list = list};
    const searcher *search = &job.plan.search;
    TRY(plan_search(&job.plan, ctx, &memory, problem, (search_goal){0, radius}, BAND_ROWS));
    if (!problem->source.same || !can_search_pairs(search))
        return parallel_for(ctx, job.plan.n_tasks, join_task, &job);
    job.found.radius = radius_of_reach(search, radius);
    return search_pairs(ctx, search, job.plan.n_workers, &job.found);
}
