// The rounds of the approximate search. Each round chooses all of its pairs before it compares any,
// so the lists after a round do not depend on the threads.
#include "neighbors/approximate.h"

#define JOINS_PER_TASK 64

static void list_members(approximate_search *a) {
    memset(a->starts, 0, (a->n_cells + 2) * sizeof *a->starts);
    for (int64_t row = 0; row < a->n; row++)
        a->starts[cell_at_rank(a, row, 0) + 2] += !a->is_set_aside[row];
    for (int64_t cell = 0; cell < a->n_cells; cell++) a->starts[cell + 2] += a->starts[cell + 1];
    for (int32_t row = 0; row < a->n; row++)
        if (!a->is_set_aside[row]) a->members[a->starts[cell_at_rank(a, row, 0) + 1]++] = row;
}

static status meet_each_other(const approximate_search *a, int worker, selection rows) {
    screen_band *band = &a->search.bands[worker];
    load_queries(band, &a->search.screened, rows);
    return meet_rows(a, band, rows, rows, true);
}

// The first blocks have just enough rows to fill the lists, since no pair can be ruled out yet.
INLINE int64_t first_block_rows(const approximate_search *a) { return round_up(a->length + 1, 8); }

static status meet_first_block(void *argument, int64_t task, int worker) {
    const approximate_search *a = argument;
    selection rows = all_members(a);
    int64_t size = first_block_rows(a);
    // The last block overlaps the previous one, so that it is full too.
    return meet_each_other(a, worker, slice(rows, min_int(task * size, rows.count - size), size));
}

INLINE bool is_duplicate(const approximate_search *a, entry listed) {
    return listed.key <= radius_of_reach(&a->search, 0);
}

static status meet_in_blocks(void *argument, int64_t task, int worker) {
    const approximate_search *a = argument;
    return meet_each_other(a, worker, slice(all_members(a), task * BLOCK_ROWS, BLOCK_ROWS));
}

status meet_first_blocks(approximate_search *a) {
    for (int64_t row = 0; row < a->n; row++)
        a->is_set_aside[row] = is_zero_row(&a->search.problem->source.rows, row);
    list_members(a);
    int64_t count = all_members(a).count;
    if (count < first_block_rows(a)) {
        a->n_pairs_left = -1;
        return OK;
    }
    TRY(parallel_for(a->ctx, ceil_div(count, first_block_rows(a)), meet_first_block, a));
    // Large groups of duplicates are set aside block by block, in rounds, until few are left.
    int64_t n_thinned = 0;
    for (int64_t row = 0; row < a->n; row++) n_thinned += is_duplicate(a, entry_at(a, row, 0));
    while (n_thinned > 4 * BLOCK_ROWS) {
        TRY(parallel_for(a->ctx, ceil_div(all_members(a).count, BLOCK_ROWS), meet_in_blocks, a));
        n_thinned = 0;
        for (int64_t row = 0; row < a->n; row++) {
            entry last = entry_at(a, row, a->length - 1);
            if (a->is_set_aside[row] || !is_duplicate(a, last) || last.row > row) continue;
            a->is_set_aside[row] = true;
            n_thinned++;
        }
        list_members(a);
    }
    return OK;
}

void serve_rows_set_aside(approximate_search *a) {
    for (int32_t row = 0; row < a->n; row++) {
        if (!a->is_set_aside[row]) continue;
        // A zero row is equally far from all rows. Any other row takes the list of its lowest
        // duplicate, which keeps a group of equal rows connected.
        bool is_alone = is_zero_row(&a->search.problem->source.rows, row);
        int32_t lowest = entry_at(a, row, 0).row;
        for (int32_t rank = 0; rank < a->length + is_alone; rank++) {
            entry other = is_alone ? (entry){.row = rank, .key = 1} : entry_at(a, lowest, rank);
            if (other.row != row) offer_entry(a, row, other.row, other.key);
        }
    }
}

typedef struct {
    selection visitors, members;
} visit;

typedef struct {
    approximate_search *a;
    visit *visits;
} probe_job;

static status pay_visit(void *argument, int64_t task, int worker) {
    const probe_job *job = argument;
    approximate_search *a = job->a;
    screen_band *band = &a->search.bands[worker];
    visit v = job->visits[task];
    selection members = v.members;
    load_queries(band, &a->search.screened, v.visitors);
    for (int64_t first = 0; first < members.count; first += BLOCK_COLUMNS)
        TRY(meet_rows(a, band, v.visitors, slice(members, first, BLOCK_COLUMNS), false));
    return OK;
}

status probe_cells(approximate_search *a, selection ranks) {
    SCOPED_ARENA(memory);
    selection rows = all_members(a);
    int64_t *starts, n_visits = 0, unchecked = 0;
    // At rank 0 a cell's visitors are its own members, so each needs only the earlier ones.
    bool is_home = ranks.first == 0 && ranks.count == 1;
    int64_t step = is_home ? SCREEN_STRIP : SCREEN_QUERIES;
    int32_t *visitors;
    probe_job job = {a};
    ALLOCATE_ZEROS(&memory, starts, a->n_cells + 2);
    ALLOCATE(&memory, visitors, rows.count * ranks.count);
    ALLOCATE(&memory, job.visits, a->n_cells + rows.count * ranks.count / step);
    for (int64_t row = 0; row < a->n; row++) {
        TRY(check_after(a->ctx, ranks.count, &unchecked));
        for (int64_t r = 0; r < ranks.count; r++)
            starts[cell_at_rank(a, row, ranks.first + r) + 2] += !a->is_set_aside[row];
    }
    for (int64_t cell = 0; cell < a->n_cells; cell++) {
        int64_t count = starts[cell + 2], n_members = a->starts[cell + 1] - a->starts[cell];
        a->n_pairs_left -= (double)(count * n_members);
        for (int64_t first = 0; n_members && first < count; first += step)
            job.visits[n_visits++] =
                (visit){slice(row_list(visitors + starts[cell + 1], count), first, step),
                        slice(row_list(a->members + a->starts[cell], n_members), 0,
                              is_home ? first + step : n_members)};
        starts[cell + 2] += starts[cell + 1];
    }
    if (a->n_pairs_left < 0) return OK;
    for (int32_t row = 0; row < a->n; row++) {
        TRY(check_after(a->ctx, ranks.count, &unchecked));
        for (int64_t r = 0; r < ranks.count && !a->is_set_aside[row]; r++)
            visitors[starts[cell_at_rank(a, row, ranks.first + r) + 1]++] = row;
    }
    return parallel_for(a->ctx, n_visits, pay_visit, &job);
}

typedef struct {
    approximate_search *a;
    int64_t width;
    // For each row, this holds its neighbors and then some of its reverse neighbors.
    int32_t *circles;
    uint8_t *sizes;
} join_job;

static status join_circles(void *argument, int64_t task, int worker) {
    const join_job *job = argument;
    selection rows = slice(all_members(job->a), task * JOINS_PER_TASK, JOINS_PER_TASK);
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = rows.index[i];
        TRY(meet_each_other(job->a, worker,
                            row_list(job->circles + row * job->width, job->sizes[row])));
    }
    return OK;
}

status join_neighbors(approximate_search *a) {
    SCOPED_ARENA(memory);
    selection rows = all_members(a);
    int64_t k = a->k, unchecked = 0;
    if ((a->n_pairs_left -= (double)rows.count * cost_of_join(k)) < 0) return OK;
    join_job job = {a, min_int(BLOCK_COLUMNS, round_up(2 * k, 16))};
    ALLOCATE(&memory, job.circles, a->n * job.width);
    ALLOCATE(&memory, job.sizes, a->n);
    for (int64_t row = 0; row < a->n; row++) {
        TRY(check_after(a->ctx, k, &unchecked));
        for (int64_t rank = 0; rank < k; rank++)
            job.circles[row * job.width + rank] = entry_at(a, row, rank).row;
        job.sizes[row] = (uint8_t)k;
    }
    for (int64_t i = 0; i < rows.count; i++) {
        int32_t row = rows.index[i];
        TRY(check_after(a->ctx, 8 * k, &unchecked));
        for (int64_t at = 0; at < k; at++) {
            int64_t listed = entry_at(a, row, at).row;
            int32_t *circle = job.circles + listed * job.width;
            if (job.sizes[listed] < job.width && !lists_row(a, listed, k, row))
                circle[job.sizes[listed]++] = row;
        }
    }
    return parallel_for(a->ctx, ceil_div(rows.count, JOINS_PER_TASK), join_circles, &job);
}
