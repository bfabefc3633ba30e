// The lists of the approximate search. A pair's key is the screen's upper bound if that is tight,
// and otherwise its exact distance. So most pairs are never measured, and no pair that the screen
// rules out could have entered a list. The lists do not depend on the order of the comparisons.
#include "runtime/system.h"

#include "containers/sort.h"
#include "neighbors/approximate.h"
#include "neighbors/pending.h"

// Bounds that are farther apart than this factor would misorder too many neighbours.
#define CLOSE_BOUNDS 1.12f
#define ROWS_PER_TASK 256

static status clear_lists(void *argument, int64_t task, int worker) {
    (void)worker;
    const approximate_search *a = argument;
    selection rows = block_of(a->n, ROWS_PER_TASK, task);
    entry none = {.row = NO_COLUMN, .key = FLT_MAX};
    for (int64_t at = 0; at < rows.count * a->stride; at++)
        a->entries[rows.first * a->stride + at] = none.whole;
    for (int64_t i = 0; i < rows.count; i++)
        atomic_store_explicit(&a->radii[rows.first + i], none.key, memory_order_relaxed);
    return OK;
}

status open_entries(approximate_search *a, arena *memory) {
    a->stride = round_up(a->length, LANES);
    ALLOCATE(memory, a->entries, a->n * a->stride);
    ALLOCATE(memory, a->radii, a->n);
    ALLOCATE_ZEROS(memory, a->locks, a->n);
    return parallel_for(a->ctx, ceil_div(a->n, ROWS_PER_TASK), clear_lists, a);
}

// The insertion point is unpredictable, so later entries are shifted without a branch.
void offer_entry(const approximate_search *a, int32_t row, int32_t other, float key) {
    double *list = a->entries + row * a->stride;
    vec offered = splat((entry){.row = other, .key = key}.whole), earlier = {0};
    while (atomic_exchange_explicit(&a->locks[row], true, memory_order_acquire)) yield_core();
    unsigned is_listed = 0;
    for (int64_t at = 0; at < a->stride; at += LANES)
        is_listed |= mask_bits(lanes_equal(vec_load(list + at), offered));
    if (is_listed) offered = splat(INFINITY);
    for (int64_t at = 0; at < a->stride; at += LANES) {
        vec own = vec_load(list + at);
        vec_store(list + at, vec_min(own, vec_max(offered, shift_in(earlier, own))));
        earlier = own;
    }
    atomic_store_explicit(&a->radii[row], entry_at(a, row, a->length - 1).key,
                          memory_order_relaxed);
    atomic_store_explicit(&a->locks[row], false, memory_order_release);
}

INLINE float radius_of(const approximate_search *a, int64_t row) {
    return atomic_load_explicit(&a->radii[row], memory_order_relaxed);
}

// `radius` points to the band's copy of the row's radius.
INLINE void offer_within(const approximate_search *a, float *radius, int32_t row, int32_t other,
                         float key) {
    if (key > *radius) return;
    offer_entry(a, row, other, key);
    *radius = radius_of(a, row);
}

static void offer_pending(const approximate_search *a, screen_band *band, pending_pairs *pending) {
    int64_t count = measure_pending_pairs(pending, &a->search.problem->source);
    for (int64_t p = 0; p < count; p++) {
        float key = radius_of_reach(&a->search, pending->distances[p]);
        offer_within(a, &band->radii[pending->queries[p]], pending->rows[p], pending->columns[p],
                     key);
        offer_within(a, &band->column_radii[pending->positions[p]], pending->columns[p],
                     pending->rows[p], key);
    }
}

status meet_rows(const approximate_search *a, screen_band *band, selection queries,
                 selection columns, bool is_own) {
    pending_pairs pending = {0};
    for (int64_t i = 0; i < queries.count; i++) band->radii[i] = radius_of(a, queries.index[i]);
    for (int64_t j = 0; j < columns.count; j++) {
        band->column_radii[j] = radius_of(a, columns.index[j]);
        __builtin_prefetch(a->entries + columns.index[j] * a->stride);
    }
    load_columns(band, &a->search.screened, columns, true);
    for (int64_t first = 0; first < queries.count; first += SCREEN_STRIP) {
        int64_t count = screen_strip(band, first);
        for (const open_pair *pair = band->pairs; pair < band->pairs + count; pair++) {
            int32_t row = queries.index[pair->query], column = columns.index[pair->column];
            float *radius = &band->radii[pair->query],
                  *column_radius = &band->column_radii[pair->column];
            if ((is_own & (pair->query < pair->column)) | (row == column)) continue;
            if (pair->ceiling < pair->floor * CLOSE_BOUNDS) {
                offer_within(a, radius, row, column, pair->ceiling);
                offer_within(a, column_radius, column, row, pair->ceiling);
            } else if ((pair->floor <= *radius || pair->floor <= *column_radius) &&
                       add_pending(&pending, &a->search.problem->source, *pair, queries, columns)) {
                offer_pending(a, band, &pending);
            }
        }
        if (count > 8 * BLOCK_COLUMNS || columns.count == BLOCK_COLUMNS) TRY(checkpoint(a->ctx));
    }
    offer_pending(a, band, &pending);
    return OK;
}

void measure_list(const approximate_search *a, int32_t row, int32_t *others, double *distances) {
    int32_t rows[LONGEST_LIST];
    for (int64_t rank = 0; rank < a->length; rank++) {
        rows[rank] = row;
        others[rank] = entry_at(a, row, rank).row;
    }
    exact_distances(&a->search.problem->source, rows, others, a->length, distances);
    // Insertion sort is enough, because the keys have put the entries nearly in order.
    for (int64_t rank = 1; rank < a->length; rank++) {
        double distance = distances[rank];
        int32_t other = others[rank];
        int64_t at = rank;
        for (; at > 0 && comes_before(distance, other, distances[at - 1], others[at - 1]); at--) {
            distances[at] = distances[at - 1];
            others[at] = others[at - 1];
        }
        distances[at] = distance;
        others[at] = other;
    }
}

typedef struct {
    const approximate_search *a;
    const knn_output *out;
} writing;

static void write_row(const writing *job, int32_t row) {
    int32_t others[LONGEST_LIST];
    double distances[LONGEST_LIST];
    measure_list(job->a, row, others, distances);
    write_nearest(job->out, row, others, distances);
}

// Rows are written cell by cell, because the members of a cell share many neighbours.
static status write_rows(void *argument, int64_t task, int worker) {
    (void)worker;
    const writing *job = argument;
    const approximate_search *a = job->a;
    selection members = slice(all_members(a), task * ROWS_PER_TASK, ROWS_PER_TASK);
    selection rows = block_of(a->n, ROWS_PER_TASK, task);
    for (int64_t i = 0; i < members.count; i++) {
        for (int64_t rank = 0; i + 1 < members.count && rank < a->length; rank++)
            prefetch_rows(&a->search.problem->source.rows,
                          row_range(entry_at(a, members.index[i + 1], rank).row, 1));
        if (i + 2 < members.count)
            prefetch_bytes(a->entries + members.index[i + 2] * a->stride, 8 * a->length);
        write_row(job, members.index[i]);
    }
    for (int32_t row = (int32_t)rows.first; row < rows.first + rows.count; row++)
        if (a->is_set_aside[row]) write_row(job, row);
    return OK;
}

status write_entries(const approximate_search *a, const knn_output *out) {
    TRY(touch_pages(a->ctx, out->columns, a->n * a->k * sizeof *out->columns));
    TRY(touch_pages(a->ctx, out->distances, a->n * a->k * sizeof *out->distances));
    return parallel_for(a->ctx, ceil_div(a->n, ROWS_PER_TASK), write_rows, &(writing){a, out});
}
