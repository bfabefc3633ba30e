// The approximate radius join. The neighbor engine compares the rows whose home is a cell with the
// columns that list it, so distances are exact and only pairs across distant cells are missed.
#include "neighbors/join.h"

// For each cell, this holds the rows that list it among their first few.
typedef struct {
    int64_t *starts;
    int32_t *rows;
} cell_index;

INLINE selection rows_in(const cell_index *index, int64_t cell) {
    return row_list(index->rows + index->starts[cell],
                    index->starts[cell + 1] - index->starts[cell]);
}

// This is a counting sort of the first `n_used` entries of each of n lists.
static status index_cells(const context *ctx, arena *memory, const cell_lists *lists,
                          const int32_t *cells, int64_t n, int64_t n_used, cell_index *index) {
    uint64_t n_cells = lists->cells.count;
    ALLOCATE_ZEROS(memory, index->starts, n_cells + 2);
    for (int64_t pass = 0, unchecked = 0; pass < 2; pass++) {
        for (int32_t row = 0; row < n; row++) {
            for (int64_t rank = 0; rank < n_used; rank++) {
                uint64_t cell = cells[row * lists->n_ranks + rank] - lists->cells.first;
                if (cell >= n_cells) continue;
                if (pass == 0) index->starts[cell + 2]++;
                else index->rows[index->starts[cell + 1]++] = row;
            }
            TRY(check_after(ctx, n_used, &unchecked));
        }
        if (pass > 0) break;
        for (uint64_t cell = 0; cell < n_cells; cell++)
            index->starts[cell + 2] += index->starts[cell + 1];
        ALLOCATE(memory, index->rows, index->starts[n_cells + 1]);
    }
    return OK;
}

// A task is one band of the rows of one cell.
typedef struct {
    int32_t cell, first;
} cell_task;

typedef struct {
    context *ctx;
    searcher search;
    double radius;
    const cell_lists *lists;
    cell_index members, visitors;
    cell_task *tasks;
    int64_t n_tasks;
    pair_list *list;
} cells_job;

static status list_tasks(cells_job *job, arena *memory, int64_t n_rows) {
    int64_t n_cells = job->lists->cells.count;
    ALLOCATE(memory, job->tasks, n_cells + n_rows / BAND_ROWS);
    for (int32_t cell = 0; cell < n_cells; cell++)
        for (int64_t first = 0; first < rows_in(&job->members, cell).count; first += BAND_ROWS)
            job->tasks[job->n_tasks++] = (cell_task){cell, (int32_t)first};
    return OK;
}

typedef struct {
    collector found;
    const cells_job *job;
    selection queries;
    pair_buffer buffer;
} cell_band;

static bool is_mutual(const cell_lists *lists, int32_t row, int32_t column) {
    int32_t home = lists->of_columns[column * lists->n_ranks];
    for (int64_t rank = 0; rank < lists->n_ranks; rank++)
        if (lists->of_rows[row * lists->n_ranks + rank] == home) return true;
    return false;
}

static void list_visitor(collector *found, int64_t i, int32_t column, double distance) {
    cell_band *band = (cell_band *)found;
    const cells_job *job = band->job;
    int32_t row = (int32_t)selected(band->queries, i);
    // In one set, a mutual pair is found twice, and is listed by the higher of its rows.
    bool yields = job->search.problem->source.same ? row <= column : job->lists->skips_mutual;
    if (yields && is_mutual(job->lists, row, column)) return;
    if (!buffer_pair(&band->buffer, row, column, distance))
        open_collector(found, band->queries.count, -1, 0);
}

static status join_cell(void *argument, int64_t number, int worker) {
    cells_job *job = argument;
    cell_task task = job->tasks[number];
    selection visitors = rows_in(&job->visitors, task.cell);
    if (has_overflowed(job->list) || visitors.count == 0) return OK;
    selection members = slice(rows_in(&job->members, task.cell), task.first, BAND_ROWS);
    cell_band band = {{list_visitor}, job, members, {job->list}};
    open_collector(&band.found, members.count, job->radius, 0);
    TRY(search_band(&job->search, worker, members, visitors, &band.found));
    flush_pairs(&band.buffer);
    report_progress(job->ctx, (double)number / (double)job->n_tasks);
    return OK;
}

status join_in_cells(context *ctx, const neighbor_problem *problem, double radius,
                     const cell_lists *lists, pair_list *list) {
    SCOPED_ARENA(memory);
    int64_t n_rows = problem->source.rows.n_rows, n_columns = problem->source.columns.n_rows;
    cells_job job = {ctx, .radius = radius, .lists = lists, .list = list};
    TRY(index_cells(ctx, &memory, lists, lists->of_rows, n_rows, 1, &job.members));
    TRY(index_cells(ctx, &memory, lists, lists->of_columns, n_columns, lists->n_ranks,
                    &job.visitors));
    TRY(list_tasks(&job, &memory, n_rows));
    search_goal goal = {.radius = radius};
    TRY(searcher_init(&job.search, ctx, &memory, problem, goal, workers_for(ctx, job.n_tasks)));
    return parallel_for(ctx, job.n_tasks, join_cell, &job);
}
