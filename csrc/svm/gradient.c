// The solver's use of the kernel: the working set's table, and updates of the gradient. A cheap
// kernel is computed afresh on the tile, which is no slower than reading it back from memory. A
// costly one goes through a cache of whole rows, whose size changes no value.
#include "simd/pack.h"
#include "svm/smo.h"

#define CACHED_COLUMNS 2048

typedef struct {
    smo_solver *s;
    int64_t from, to;
} range_job;

static status fill_table_block(void *argument, int64_t task, int worker) {
    smo_solver *s = argument;
    working_set *set = &s->set;
    kernel_scratch *own = &s->scratch[worker];
    int64_t n_blocks = ceil_div(set->size, TABLE_BLOCK);
    int64_t top = task / n_blocks * TABLE_BLOCK, left = task % n_blocks * TABLE_BLOCK;
    if (left < top) return OK;
    selection all = row_list(set->rows, set->size);
    selection rows = slice(all, top, TABLE_BLOCK), columns = slice(all, left, TABLE_BLOCK);
    TRY(quick_kernel_block(s->settings->kernel, rows, columns, own));
    for (int64_t i = 0; i < rows.count; i++)
        memcpy(set->table + (top + i) * set->stride + left, own->values + i * own->stride,
               columns.count * sizeof(double));
    if (left > top)
        transpose(own->values, own->stride, rows.count, columns.count,
                  set->table + left * set->stride + top, set->stride);
    return OK;
}

status load_table(smo_solver *s) {
    working_set *set = &s->set;
    set->stride = round_up(set->size, LANES);
    if (!s->cache.capacity) {
        int64_t n_blocks = ceil_div(set->size, TABLE_BLOCK);
        return parallel_for(s->ctx, n_blocks * n_blocks, fill_table_block, s);
    }
    TRY(fetch_rows(s));
    for (int64_t i = 0; i < set->size; i++) {
        const double *row = cached_row(&s->cache, set->points[i]);
        for (int64_t j = 0; j < set->size; j++)
            set->table[i * set->stride + j] = row[set->points[j]];
    }
    return OK;
}

static status update_from_kernel(void *argument, int64_t task, int worker) {
    const range_job *job = argument;
    smo_solver *s = job->s;
    int64_t span = s->points_per_row * BLOCK_COLUMNS;
    selection all = slice(row_list(s->order + job->from, job->to - job->from), task * span, span);
    for (int64_t done = 0; done < all.count;) {
        int32_t rows[BLOCK_COLUMNS], positions[2 * BLOCK_COLUMNS];
        double sums[BLOCK_COLUMNS] = {0};
        selection points = slice(all, done, span);
        selection columns = distinct_rows(s, &points, BLOCK_COLUMNS, rows, positions);
        TRY(add_kernel_rows(s->settings->kernel, row_list(s->moved.rows, s->moved.count),
                            s->moved.amounts, columns, &s->scratch[worker], sums));
        for (int64_t j = 0; j < points.count; j++) s->g[points.index[j]] -= sums[positions[j]];
        done += points.count;
    }
    return OK;
}

static status subtract_cached_rows(void *argument, int64_t task,
                                   __attribute__((unused)) int worker) {
    smo_solver *s = argument;
    selection points = block_of(s->n, CACHED_COLUMNS, task);
    double *restrict g = s->g + points.first;
    for (int64_t i = 0; i < s->moved.count; i++) {
        const double *row = cached_row(&s->cache, s->moved.points[i]) + points.first;
        double amount = s->moved.amounts[i];
        for (int64_t j = 0; j < points.count; j++) g[j] -= amount * row[j];
    }
    return OK;
}

status update_gradient(smo_solver *s, int64_t from, int64_t to) {
    if (!s->moved.count) return OK;
    return parallel_for(s->ctx, ceil_div(to - from, s->points_per_row * BLOCK_COLUMNS),
                        update_from_kernel, &(range_job){s, from, to});
}

status update_from_cache(smo_solver *s) {
    return parallel_for(s->ctx, ceil_div(s->n, CACHED_COLUMNS), subtract_cached_rows, s);
}
