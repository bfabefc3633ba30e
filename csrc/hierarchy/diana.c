// DIANA. A cluster splits by a splinter group, which starts from the member of the greatest mean
// distance to the others. The member that gains most, by its mean distance to the rest less that to
// the splinter group, then moves across, for as long as any gains. Ties: the lowest row.
//
// Each member's two sums are kept up to date, so a split of m rows costs O(m^2) distances, and none
// is stored. A cluster's split does not depend on the others, so they are made in any order and
// sorted by diameter afterward.
#include "containers/sort.h"
#include "hierarchy/frontier.h"

// Smaller clusters go to one thread each, with all their descendants.
#define SHARED_ROWS 512

typedef struct {
    int32_t first, count;
} cluster;

typedef struct {
    context *ctx;
    const pairs *source;
    block_scratch *scratch;
    int32_t *members; // Each cluster is a range of these.
    // The split at position p of `members` is described at p - 1.
    int32_t *lefts, *rights;
    double *diameters, *sizes;
    cluster *small;
    int64_t n_small;
} division;

// One thread's, or the whole pool's, memory for splitting.
typedef struct {
    frontier rest;
    double *to_rest, *to_splinter, *losses, *farthest;
    cluster *pending;
} splitter;

static status splitter_init(splitter *s, const context *ctx, arena *memory, const pairs *source,
                            block_scratch *scratch, int64_t capacity) {
    TRY(frontier_init(&s->rest, ctx, memory, source, scratch, capacity));
    ALLOCATE_ZEROS(memory, s->to_rest, capacity);
    ALLOCATE_ZEROS(memory, s->to_splinter, capacity);
    ALLOCATE_ZEROS(memory, s->losses, capacity);
    ALLOCATE(memory, s->farthest, capacity);
    ALLOCATE(memory, s->pending, capacity);
    return OK;
}

static status sum_band(void *argument, int64_t band, int worker) {
    splitter *s = argument;
    block_scratch *block = &s->rest.scratch[worker];
    selection all = row_list(s->rest.rows, s->rest.count),
              columns = slice(all, band * BLOCK_COLUMNS, BLOCK_COLUMNS);
    pairs source = *s->rest.source;
    // Finding the diagonal in two lists is slow, and here its position is known.
    source.same = false;
    double sums[BLOCK_COLUMNS] = {0}, farthest[BLOCK_COLUMNS] = {0};
    for (int64_t first = 0; first < all.count; first += BLOCK_ROWS) {
        selection rows = slice(all, first, BLOCK_ROWS);
        TRY(checkpoint(s->rest.ctx));
        TRY(distance_block(&source, rows, columns, block));
        for (int64_t i = 0; i < rows.count; i++) {
            double *distances = block->doubles + i * block->stride;
            if (first == band * BLOCK_COLUMNS) distances[i] = 0;
            for (int64_t j = 0; j < columns.count; j++) {
                sums[j] += distances[j];
                farthest[j] = larger(farthest[j], distances[j]);
            }
        }
    }
    memcpy(s->to_rest + band * BLOCK_COLUMNS, sums, columns.count * sizeof *sums);
    memcpy(s->farthest + band * BLOCK_COLUMNS, farthest, columns.count * sizeof *sums);
    return OK;
}

// Puts the splinter group first in `members`, and counts it.
static status break_away(splitter *s, int32_t *members, int32_t *n_moved) {
    frontier *rest = &s->rest;
    for (int64_t i = 0; i < rest->count; i++) {
        s->losses[i] = -s->to_rest[i];
        s->to_splinter[i] = 0;
    }
    *n_moved = 0;
    while (rest->count > 1) {
        int64_t position = next_position(rest, s->losses), last = rest->count - 1;
        if (*n_moved > 0 && s->losses[position] >= 0) break;
        int32_t row = members[(*n_moved)++] = rest->rows[position];
        s->to_rest[position] = s->to_rest[last];
        s->to_splinter[position] = s->to_splinter[last];
        s->losses[position] = s->losses[last];
        remove_position(rest, position);
        const double *distances;
        TRY(distances_from(rest, row, s->losses, &distances));
        // A loss is the difference of two means times both counts, so it is exact for integer
        // distances.
        double n_others = (double)(rest->count - 1), n_splinter = *n_moved;
        for (int64_t i = 0; i < rest->count; i += LANES) {
            vec moved = vec_load(distances + i), to_rest = vec_load(s->to_rest + i) - moved,
                to_splinter = vec_load(s->to_splinter + i) + moved;
            vec_store(s->to_rest + i, to_rest);
            vec_store(s->to_splinter + i, to_splinter);
            vec_store(s->losses + i, to_splinter * n_others - to_rest * n_splinter);
        }
    }
    memcpy(members + *n_moved, rest->rows, rest->count * sizeof *members);
    return OK;
}

static void note_split(division *all, cluster whole, int32_t n_first, double diameter) {
    int32_t at = whole.first + n_first - 1;
    all->lefts[at] = all->members[at];
    all->rights[at] = all->members[at + 1];
    all->diameters[at] = diameter;
    all->sizes[at] = whole.count;
}

// Splits clusters until they have at most `smallest` rows, and lists in `small` those that still
// have more than one.
static status split_down(division *all, splitter *s, cluster top, int32_t smallest) {
    s->pending[0] = top;
    for (int64_t n_pending = 1, n_done = 0; n_pending > 0;) {
        cluster whole = s->pending[--n_pending];
        if (whole.count <= smallest) {
            if (whole.count > 1) all->small[all->n_small++] = whole;
            if (smallest > 1)
                report_progress(all->ctx, 0.9 * (double)(n_done += whole.count) / top.count);
            continue;
        }
        int32_t *members = all->members + whole.first, n_moved;
        memcpy(s->rest.rows, members, (s->rest.count = whole.count) * sizeof *members);
        forget_distances(&s->rest);
        TRY(parallel_for(s->rest.ctx, ceil_div(whole.count, BLOCK_COLUMNS), sum_band, s));
        double diameter = 0;
        for (int32_t i = 0; i < whole.count; i++) {
            if (!(s->to_rest[i] * whole.count <= DBL_MAX)) return OVERFLOWED;
            diameter = larger(diameter, s->farthest[i]);
        }
        if (diameter == 0) { // Equal rows would split off one at a time, so record that directly.
            for (; whole.count > 1; whole.first++, whole.count--) note_split(all, whole, 1, 0);
            continue;
        }
        TRY(break_away(s, members, &n_moved));
        note_split(all, whole, n_moved, diameter);
        s->pending[n_pending++] = (cluster){whole.first, n_moved};
        s->pending[n_pending++] = (cluster){whole.first + n_moved, whole.count - n_moved};
    }
    return OK;
}

static status split_small(void *argument, int64_t task, int worker) {
    SCOPED_ARENA(memory);
    division *all = argument;
    context serial = serial_context(all->ctx);
    splitter s;
    TRY(splitter_init(&s, &serial, &memory, all->source, &all->scratch[worker],
                      all->small[task].count));
    return split_down(all, &s, all->small[task], 1);
}

status diana(context *ctx, const pairs *source, double *Z) {
    SCOPED_ARENA(memory);
    int32_t n = (int32_t)source->rows.n_rows, *order;
    division all = {ctx, source};
    splitter s;
    merge_list merges;
    TRY(merges_init(&merges, &memory, n));
    TRY(allocate_block_scratch(ctx, &memory, source, ctx->n_threads, &all.scratch));
    TRY(splitter_init(&s, ctx, &memory, source, all.scratch, n));
    ALLOCATE(&memory, all.members, n);
    ALLOCATE(&memory, all.lefts, n);
    ALLOCATE(&memory, all.rights, n);
    ALLOCATE(&memory, all.diameters, n);
    ALLOCATE(&memory, all.sizes, n);
    ALLOCATE(&memory, all.small, n / 2);
    ALLOCATE(&memory, order, n);
    for (int32_t row = 0; row < n; row++) all.members[row] = order[row] = row;
    TRY(split_down(&all, &s, (cluster){0, n}, SHARED_ROWS));
    TRY(parallel_for(ctx, all.n_small, split_small, &all));
    // A part may have the diameter of the whole, and still has to merge before it.
    TRY(sort_by_key(ctx, all.sizes, order, n - 1));
    for (int32_t i = 0; i < n - 1; i++)
        record_merge(&merges, all.lefts[order[i]], all.rights[order[i]], all.diameters[order[i]]);
    return write_linkage(ctx, &merges, true, Z);
}
