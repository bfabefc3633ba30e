// The rounds of the approximate search. Each round chooses all of its pairs before it compares any,
// so the lists after a round do not depend on the threads.
#include "neighbors/approximate.h"

#define POINTS_PER_TASK 512
#define JOINED_PER_TASK 64

INLINE selection members_of(const approximate_search *a, int64_t cell) {
    return row_list(a->members + a->starts[cell], a->starts[cell + 1] - a->starts[cell]);
}

// Returns whether the point's list is full of earlier points that round to the same values.
static bool is_surplus_copy(const approximate_search *a, int32_t point) {
    ranking list = list_of(&a->lists, point);
    int32_t last = list.items[list.length - 1];
    return last >= 0 && last < point && list.keys[0] == list.keys[list.length - 1] &&
           are_equal_points(&a->rounded, point, last);
}

typedef struct {
    const approximate_search *a;
    bool *is_surplus;
    _Atomic int64_t n_pairs;
} home_job;

// Searches the cells of some points, which are also the members of the same numbers. A small cell
// is widened with the points after it, so that every list fills.
static status search_some_homes(void *argument, int64_t task, int worker) {
    home_job *job = argument;
    const approximate_search *a = job->a;
    selection some = block_of(a->n_points, POINTS_PER_TASK, task);
    for (int64_t first = some.first, end = first + some.count, n_own; first < end; first += n_own) {
        int64_t cell = cells_of(a, first)[0],
                size = max_int(members_of(a, cell).count, a->lists.length + 1);
        selection hosts = slice(all_members(a), min_int(a->starts[cell], a->n_points - size), size);
        int32_t open[POINTS_PER_TASK];
        int64_t n_open = n_own = min_int(end, a->starts[cell + 1]) - first;
        memcpy(open, a->members + first, n_own * sizeof *open);
        for (int64_t done = 0; done < hosts.count && n_open; done += BLOCK_POINTS) {
            selection block = slice(hosts, done, BLOCK_POINTS);
            TRY(compare_points(a, worker, row_list(open, n_open), block, false));
            if ((job->n_pairs += n_open * block.count) > a->n_pairs_left) return OK;
            int64_t n_left = 0;
            for (int64_t i = 0; i < n_open; i++)
                if (!(job->is_surplus[open[i]] = is_surplus_copy(a, open[i])))
                    open[n_left++] = open[i];
            n_open = n_left;
        }
    }
    return OK;
}

status search_homes(approximate_search *a) {
    SCOPED_ARENA(memory);
    home_job job = {a};
    ALLOCATE_ZEROS(&memory, job.is_surplus, a->n_points);
    TRY(parallel_for(a->ctx, ceil_div(a->n_points, POINTS_PER_TASK), search_some_homes, &job));
    a->n_pairs_left -= (double)job.n_pairs;
    int64_t count = 0;
    for (int32_t cell = 0, point = 0; cell < a->n_cells; cell++) {
        for (; point < a->starts[cell + 1]; point++)
            if (!job.is_surplus[point]) a->members[count++] = point;
        a->starts[cell + 1] = count;
    }
    return OK;
}

// The visitors are sorted by cell, by a counting sort in which each part of the members is a task.
typedef struct {
    const approximate_search *a;
    selection ranks;
    int64_t part_size;
    int64_t *counts;   // For each part and cell. They then become the indices of the next visitors.
    int32_t *visitors; // It is NULL while they are counted.
    int64_t *starts;
} probe_job;

static status sort_visitors(void *argument, int64_t part, __attribute__((unused)) int worker) {
    const probe_job *job = argument;
    const approximate_search *a = job->a;
    selection members = slice(all_members(a), part * job->part_size, job->part_size);
    int64_t *counts = job->counts + part * a->n_cells, unchecked = 0;
    for (int64_t i = 0; i < members.count; i++) {
        int32_t point = members.index[i];
        const int32_t *cells = cells_of(a, point) + job->ranks.first;
        if (i + 8 < members.count)
            __builtin_prefetch(cells_of(a, members.index[i + 8]) + job->ranks.first);
        for (int64_t r = 0; r < job->ranks.count; r++) {
            if (cells[r] < 0) continue;
            if (job->visitors) job->visitors[counts[cells[r]]] = point;
            counts[cells[r]]++;
        }
        TRY(check_after(a->ctx, job->ranks.count, &unchecked));
    }
    return OK;
}

static status visit_cell(void *argument, int64_t cell, int worker) {
    const probe_job *job = argument;
    selection hosts = members_of(job->a, cell);
    selection visitors =
        row_list(job->visitors + job->starts[cell], job->starts[cell + 1] - job->starts[cell]);
    for (int64_t first = 0; visitors.count && first < hosts.count; first += BLOCK_POINTS)
        TRY(compare_points(job->a, worker, visitors, slice(hosts, first, BLOCK_POINTS), true));
    return OK;
}

status probe_cells(approximate_search *a, selection ranks) {
    SCOPED_ARENA(memory);
    int64_t n_members = all_members(a).count, n_visits = 0;
    probe_job job = {a, ranks, ceil_div(n_members, min_int(a->ctx->n_threads, 16))};
    int64_t n_parts = ceil_div(n_members, job.part_size);
    ALLOCATE_ZEROS(&memory, job.counts, n_parts * a->n_cells);
    ALLOCATE_ZEROS(&memory, job.starts, a->n_cells + 1);
    TRY(parallel_for(a->ctx, n_parts, sort_visitors, &job));
    for (int64_t cell = 0; cell < a->n_cells; cell++) {
        for (int64_t part = 0; part < n_parts; part++) {
            int64_t count = job.counts[part * a->n_cells + cell];
            job.counts[part * a->n_cells + cell] = n_visits;
            n_visits += count;
        }
        job.starts[cell + 1] = n_visits;
        a->n_pairs_left -=
            (double)((n_visits - job.starts[cell]) * (COST_OF_VISIT + members_of(a, cell).count));
    }
    if (a->n_pairs_left < 0) return OK;
    ALLOCATE(&memory, job.visitors, n_visits);
    TRY(parallel_for(a->ctx, n_parts, sort_visitors, &job));
    return parallel_for(a->ctx, a->n_cells, visit_cell, &job);
}

typedef struct {
    const approximate_search *a;
    const neighborhoods *around;
    int64_t part;
} join_job;

static status gather_some_neighborhoods(void *argument, int64_t task,
                                        __attribute__((unused)) int worker) {
    const join_job *job = argument;
    const approximate_search *a = job->a;
    selection members = slice(all_members(a), task * POINTS_PER_TASK, POINTS_PER_TASK);
    for (int64_t i = 0; i < members.count; i++) {
        int32_t point = members.index[i];
        ranking list = list_of(&a->lists, point);
        memcpy(job->around->nearest + point * a->length, list.items,
               a->length * sizeof *list.items);
        for (int64_t rank = 0; rank < a->length; rank++) {
            __builtin_prefetch(&a->lists.radii[list.items[rank]]);
            prefetch_bytes(list_of(&job->around->reverse, list.items[rank]).keys, 8 * a->length);
        }
        for (int64_t rank = 0; rank < a->length; rank++) {
            // If the other lists this point too, its neighborhood has it already.
            if (list.keys[rank] > radius_of(&a->lists, list.items[rank]))
                offer_entry(&job->around->reverse, list.items[rank], point, list.keys[rank]);
        }
    }
    return OK;
}

status gather_neighborhoods(const approximate_search *a, arena *memory, neighborhoods *out) {
    ALLOCATE(memory, out->nearest, a->n_points * a->length);
    TRY(open_lists(a->ctx, memory, a->n_points, reverse_length(a->k), &out->reverse));
    return parallel_for(a->ctx, ceil_div(all_members(a).count, POINTS_PER_TASK),
                        gather_some_neighborhoods, &(join_job){a, out});
}

static selection neighborhood_of(const join_job *job, int32_t point, int32_t *neighborhood) {
    int64_t count = job->a->length;
    ranking reverse = list_of(&job->around->reverse, point);
    memcpy(neighborhood, job->around->nearest + point * count, count * sizeof *neighborhood);
    for (int64_t rank = 0; rank < reverse.length && reverse.items[rank] >= 0; rank++)
        neighborhood[count++] = reverse.items[rank];
    return row_list(neighborhood, count);
}

// The parts take turns by task, since that keeps near neighborhoods together.
static status join_some_neighborhoods(void *argument, int64_t task, int worker) {
    const join_job *job = argument;
    const approximate_search *a = job->a;
    int64_t first = (task * JOIN_PARTS + job->part) * JOINED_PER_TASK;
    selection members = slice(all_members(a), first, JOINED_PER_TASK);
    int32_t listed[2][BLOCK_POINTS];
    selection neighborhood = {0};
    // Each neighborhood is fetched while the one before it is joined.
    for (int64_t i = 0; i <= members.count; i++) {
        selection next = i < members.count ? neighborhood_of(job, members.index[i], listed[i % 2])
                                           : neighborhood;
        prefetch_points(&a->rounded, next);
        if (i) TRY(compare_points(a, worker, neighborhood, neighborhood, false));
        neighborhood = next;
    }
    return OK;
}

status join_neighborhoods(approximate_search *a, const neighborhoods *around, int64_t part) {
    int64_t n_members = all_members(a).count;
    if ((a->n_pairs_left -= (double)n_members * cost_of_join(a->k) / JOIN_PARTS) < 0) return OK;
    return parallel_for(a->ctx, ceil_div(n_members, JOIN_PARTS * JOINED_PER_TASK),
                        join_some_neighborhoods, &(join_job){a, around, part});
}
