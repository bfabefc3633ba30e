// The cache of a costly kernel's rows. A value is computed only if neither its class's table nor
// another cached row has it. Each value depends only on its pair, so its source cannot change a
// result.
#include "svm/smo.h"

// From this many classes on, the solvers share each class's own kernel matrix, called its table.
// With fewer, a table would hold more rows than the solvers ask for.
#define FEWEST_SHARING_CLASSES 4
// The number of uncached rows that one task fills from the cached ones.
#define COPIED_ROWS 32

INLINE int64_t class_size(const svm_problem *problem, int64_t c) {
    return problem->class_starts[c + 1] - problem->class_starts[c];
}

typedef struct {
    const svm_problem *problem;
    kernel_scratch *scratch;
    double **tables;
    int64_t *first_tasks; // The first task of each class, and then the number of tasks.
} tables_job;

static status fill_class_band(void *argument, int64_t task, int worker) {
    const tables_job *job = argument;
    kernel_scratch *own = &job->scratch[worker];
    int64_t c = 0;
    while (job->first_tasks[c + 1] <= task) c++;
    int64_t size = class_size(job->problem, c), top = (task - job->first_tasks[c]) * BLOCK_ROWS;
    selection all = row_list(job->problem->rows + job->problem->class_starts[c], size);
    selection rows = slice(all, top, BLOCK_ROWS);
    for (int64_t left = 0; left < size; left += BLOCK_COLUMNS) {
        selection columns = slice(all, left, BLOCK_COLUMNS);
        TRY(checkpoint(own->ctx));
        TRY(kernel_block(job->problem->settings.kernel, rows, columns, own));
        for (int64_t i = 0; i < rows.count; i++)
            memcpy(job->tables[c] + (top + i) * size + left, own->values + i * own->stride,
                   columns.count * sizeof(double));
    }
    return OK;
}

status share_class_tables(const context *ctx, arena *memory, const svm_problem *problem,
                          double ***tables, double *bytes) {
    SCOPED_ARENA(passing);
    int64_t k = problem->n_classes, n_values = 0;
    for (int64_t c = 0; c < k; c++) n_values += class_size(problem, c) * class_size(problem, c);
    *tables = NULL;
    *bytes = 0;
    if (k < FEWEST_SHARING_CLASSES || 8 * (double)n_values > problem->settings.cache_bytes / 2)
        return OK;
    tables_job job = {problem};
    double *values;
    ALLOCATE(memory, values, n_values);
    ALLOCATE(memory, job.tables, k);
    ALLOCATE_ZEROS(&passing, job.first_tasks, k + 1);
    for (int64_t c = 0; c < k; c++) {
        job.tables[c] = values;
        values += class_size(problem, c) * class_size(problem, c);
        job.first_tasks[c + 1] = job.first_tasks[c] + ceil_div(class_size(problem, c), BLOCK_ROWS);
    }
    TRY(allocate_kernel_scratch(ctx, &passing, problem->settings.kernel, ctx->n_threads,
                                &job.scratch));
    *tables = job.tables;
    *bytes = 8 * (double)n_values;
    return parallel_for(ctx, job.first_tasks[k], fill_class_band, &job);
}

// The rows that are not cached yet, and the columns that no class table has for them.
typedef struct {
    smo_solver *s;
    selection missing, computed, copied; // Lists of points.
    const double *class_table;           // Or NULL.
    selection own_class;
} fill_job;

static void rows_in_kernel(const smo_solver *s, selection points, int32_t *rows) {
    for (int64_t i = 0; i < points.count; i++) rows[i] = s->rows[points.index[i]];
}

static status compute_columns(const fill_job *job, selection points, kernel_scratch *own) {
    int32_t rows[BLOCK_ROWS], distinct[2 * TABLE_BLOCK], positions[2 * TABLE_BLOCK];
    selection columns = distinct_rows(job->s, &points, 2 * TABLE_BLOCK, distinct, positions);
    for (int64_t from = 0; from < job->missing.count; from += BLOCK_ROWS) {
        selection missing = slice(job->missing, from, BLOCK_ROWS);
        rows_in_kernel(job->s, missing, rows);
        TRY(kernel_block(job->s->settings->kernel, row_list(rows, missing.count), columns, own));
        for (int64_t i = 0; i < missing.count; i++) {
            double *row = cached_row(&job->s->cache, missing.index[i]);
            for (int64_t j = 0; j < points.count; j++)
                row[points.index[j]] = own->values[i * own->stride + positions[j]];
        }
    }
    return OK;
}

static void copy_known_values(const fill_job *job, selection missing) {
    const row_cache *cache = &job->s->cache;
    selection own = job->own_class;
    double *rows[COPIED_ROWS];
    for (int64_t i = 0; i < missing.count; i++) {
        rows[i] = cached_row(cache, missing.index[i]);
        if (job->class_table)
            memcpy(rows[i] + own.first,
                   job->class_table + (missing.index[i] - own.first) * own.count,
                   own.count * sizeof(double));
    }
    for (int64_t j = 0; j < job->copied.count; j++) {
        int32_t point = job->copied.index[j];
        const double *mirror = cached_row(cache, point);
        for (int64_t i = 0; i < missing.count; i++) rows[i][point] = mirror[missing.index[i]];
    }
}

static status fill_task(void *argument, int64_t task, int worker) {
    const fill_job *job = argument;
    int64_t span = job->s->points_per_row * TABLE_BLOCK;
    int64_t n_computing = ceil_div(job->computed.count, span);
    if (task < n_computing)
        return compute_columns(job, slice(job->computed, task * span, span),
                               &job->s->scratch[worker]);
    copy_known_values(job, slice(job->missing, (task - n_computing) * COPIED_ROWS, COPIED_ROWS));
    return OK;
}

// Fills the rows of the points in `rows` that are marked as `chosen`, and clears their marks.
static status fill_rows(smo_solver *s, selection rows, const double *class_table) {
    fill_job job = {s, row_list(s->moved.points, 0), .class_table = class_table,
                    .own_class = class_table ? rows : row_range(0, 0)};
    for (int32_t point = (int32_t)rows.first; point < rows.first + rows.count; point++)
        if (s->chosen[point]) s->moved.points[job.missing.count++] = point;
    if (job.missing.count == 0) return OK;
    bool can_mirror = is_symmetric_in_bits(s->settings->kernel);
    int64_t n_computed = 0, n_copied = 0;
    for (int32_t point = 0; point < s->n; point++) {
        if (point >= job.own_class.first && point < job.own_class.first + job.own_class.count)
            continue;
        if (can_mirror && s->cache.slot_of[point] >= 0 && !s->chosen[point])
            s->spare[s->n - ++n_copied] = point;
        else s->spare[n_computed++] = point;
    }
    job.computed = row_list(s->spare, n_computed);
    job.copied = row_list(s->spare + s->n - n_copied, n_copied);
    for (int64_t i = 0; i < job.missing.count; i++) s->chosen[job.missing.index[i]] = false;
    int64_t n_tasks = ceil_div(n_computed, s->points_per_row * TABLE_BLOCK) +
                      ceil_div(job.missing.count, COPIED_ROWS);
    return parallel_for(s->ctx, n_tasks, fill_task, &job);
}

static int32_t free_slot(row_cache *cache) {
    if (cache->n_filled < cache->capacity) return (int32_t)cache->n_filled++;
    int32_t oldest = 0;
    for (int32_t slot = 1; slot < cache->capacity; slot++)
        if (cache->last_used[slot] < cache->last_used[oldest]) oldest = slot;
    cache->slot_of[cache->point_of[oldest]] = -1;
    return oldest;
}

status fetch_rows(smo_solver *s) {
    row_cache *cache = &s->cache;
    const working_set *set = &s->set;
    cache->clock++;
    for (int64_t at = 0; at < set->size; at++) {
        int32_t point = set->points[at];
        if (cache->slot_of[point] >= 0) cache->last_used[cache->slot_of[point]] = cache->clock;
        else s->chosen[point] = true;
    }
    for (int64_t at = 0; at < set->size; at++) {
        int32_t point = set->points[at];
        if (!s->chosen[point]) continue;
        int32_t slot = free_slot(cache);
        cache->slot_of[point] = slot;
        cache->point_of[slot] = point;
        cache->last_used[slot] = cache->clock;
    }
    if (!s->class_tables[0]) return fill_rows(s, row_range(0, s->n), NULL);
    TRY(fill_rows(s, row_range(0, s->n_first), s->class_tables[0]));
    return fill_rows(s, row_range(s->n_first, s->n - s->n_first), s->class_tables[1]);
}
