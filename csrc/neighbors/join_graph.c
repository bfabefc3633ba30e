// From the list of a radius join to a graph, whose order does not depend on that of the list.
#include "containers/sort.h"
#include "neighbors/join.h"

#define SORTED_PER_TASK 256

typedef struct {
    const context *ctx;
    int64_t n, *starts;
    int32_t *columns;
    double *distances;
} graph_job;

static status sort_rows(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const graph_job *job = argument;
    selection rows = block_of(job->n, SORTED_PER_TASK, task);
    for (int64_t row = rows.first, unchecked = 0; row < rows.first + rows.count; row++) {
        int64_t start = job->starts[row], count = job->starts[row + 1] - start;
        TRY(sort_by_key(job->ctx, job->distances + start, job->columns + start, count));
        TRY(check_after(job->ctx, 8 * count, &unchecked));
    }
    return OK;
}

status pairs_as_graph(const context *ctx, const pair_list *list, int64_t n, int64_t *starts,
                      int32_t *columns, double *distances) {
    int64_t count = list->count, unchecked = 0;
    for (int64_t row = 0; row <= n; row++) starts[row] = 0;
    for (int64_t i = 0; i < count; i++) {
        starts[list->rows[i]]++;
        if (list->rows[i] != list->columns[i]) starts[list->columns[i]]++;
        TRY(check_after(ctx, 4, &unchecked));
    }
    // Each row is filled from its end, so that `starts` ends up at the beginnings.
    for (int64_t row = 0; row < n; row++) starts[row + 1] += starts[row];
    for (int64_t i = 0; i < count; i++) {
        int32_t ends[] = {list->rows[i], list->columns[i]};
        for (int side = ends[0] == ends[1]; side < 2; side++) {
            int64_t at = --starts[ends[side]];
            columns[at] = ends[1 - side];
            distances[at] = list->distances[i];
        }
        TRY(check_after(ctx, 8, &unchecked));
    }
    graph_job job = {ctx, n, starts, columns, distances};
    return parallel_for(ctx, ceil_div(n, SORTED_PER_TASK), sort_rows, &job);
}
