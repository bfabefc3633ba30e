// The routes through the screen: a band of queries against the columns, and all pairs of one set.
#include "neighbors/pending.h"
#include "neighbors/search.h"

// A task compares one block with this many others. Short tasks let all reaches fall at one pace.
#define BLOCKS_PER_TASK 12
// One block in BLOCKS_PER_NEAR counts as near a given block, up to MOST_NEAR of them.
#define BLOCKS_PER_NEAR 5
#define MOST_NEAR 24
// While a reach is infinite, every pair passes. So a search for the nearest starts with this few
// columns, and then takes as many as it has seen.
#define FIRST_COLUMNS 16
// This factor is many times the allowance for rounding in `radius_of_reach`.
#define RADIUS_MARGIN (1 + 0x1p-10f)

static void offer_pending(const searcher *search, pending_pairs *pending, screen_band *band,
                          collector *found) {
    int64_t count = measure_pending_pairs(pending, &search->problem->source);
    for (int64_t p = 0; p < count; p++) {
        int64_t i = pending->queries[p];
        if (offer(found, i, pending->columns[p], pending->distances[p]))
            band->radii[i] = radius_of_reach(search, found->reach[i]);
    }
}

static status meet_columns(const searcher *search, screen_band *band, selection queries,
                           selection columns, collector *found) {
    pending_pairs pending = {0};
    load_columns(band, &search->screened, columns, false);
    for (int64_t first = 0; first < queries.count; first += SCREEN_STRIP) {
        int64_t count = screen_strip(band, first);
        for (const open_pair *pair = band->pairs; pair < band->pairs + count; pair++)
            if (pair->floor <= band->radii[pair->query] &&
                add_pending(&pending, &search->problem->source, *pair, queries, columns))
                offer_pending(search, &pending, band, found);
        if (first == 0 || count > BLOCK_COLUMNS) TRY(checkpoint(search->ctx));
    }
    offer_pending(search, &pending, band, found);
    return OK;
}

status search_screened(const searcher *search, int worker, selection queries,
                       column_block_order order, collector *found) {
    screen_band *band = &search->bands[worker];
    if (search->is_among_columns) load_queries(band, &search->screened, queries);
    else round_queries(band, &search->problem->source.rows, queries);
    for (int64_t i = 0; i < queries.count; i++)
        band->radii[i] = radius_of_reach(search, found->reach[i]);
    int64_t n_seen = found->n_nearest ? 0 : BLOCK_COLUMNS;
    for (int n_open = 1; n_open && order.n_left > 0;) {
        selection block = next_column_block(&order), columns;
        for (int64_t first = 0; first < block.count; first += columns.count) {
            columns = slice(block, first, max_int(FIRST_COLUMNS, n_seen));
            TRY(meet_columns(search, band, queries, columns, found));
            n_seen += columns.count;
        }
        n_open = 0;
        for (int64_t i = 0; i < queries.count; i++) n_open += band->radii[i] >= 0;
    }
    return OK;
}

// The rows are cut into blocks, which form a ring. Each block is compared with itself and with the
// half of the ring that follows it. If radii can shrink, near blocks are compared first, so that
// they shrink early.
typedef struct {
    context *ctx;
    const searcher *search;
    pair_collector *found;
    selection rows;
    int64_t n_blocks, n_tasks, n_near;
    uint16_t *near; // `n_near` for each block.
} pairs_job;

static void take_pending(const searcher *search, pending_pairs *pending, screen_band *band,
                         pair_collector *found) {
    int64_t count = measure_pending_pairs(pending, &search->problem->source);
    for (int64_t p = 0; p < count; p++) {
        if (!found->take(found, pending->rows[p], pending->columns[p], pending->distances[p]))
            found->has_ended = true;
        band->radii[pending->queries[p]] = radius_of_row(found, pending->rows[p]);
        band->column_radii[pending->positions[p]] = radius_of_row(found, pending->columns[p]);
    }
}

// Gives a block's rows their first radii from bounds alone. Otherwise the first pairs would all be
// measured, however far apart they are.
static void guess_radii(const pairs_job *job, screen_band *band, selection rows) {
    const searcher *search = job->search;
    int64_t rank = job->found->n_nearest;
    if (rank == 0 || rank >= min_int(MOST_RANKS, rows.count)) return;
    // The screen's upper bounds do not hold for a zero row.
    for (int64_t i = 0; i < rows.count; i++)
        if (is_zero_row(&search->problem->source.rows, selected(rows, i))) return;
    float bounds[BLOCK_COLUMNS];
    load_columns(band, &search->screened, rows, false);
    bound_ranks(band, rank, bounds);
    float shortest = radius_of_reach(search, DBL_MIN);
    for (int64_t i = 0; i < rows.count; i++)
        shrink_radius(job->found, selected(rows, i), bounds[i] * RADIUS_MARGIN + 2 * shortest);
}

status search_block_pairs(const searcher *search, screen_band *band, selection queries,
                          selection columns, bool is_own, pair_collector *found) {
    const pairs *source = &search->problem->source;
    pending_pairs pending = {0};
    for (int64_t i = 0; i < queries.count; i++)
        band->radii[i] = radius_of_row(found, selected(queries, i));
    for (int64_t j = 0; j < columns.count; j++)
        band->column_radii[j] = radius_of_row(found, selected(columns, j));
    load_columns(band, &search->screened, columns, found->radii != NULL);
    for (int64_t first = 0; first < queries.count && !found->has_ended; first += SCREEN_STRIP) {
        int64_t count = screen_strip(band, first);
        for (const open_pair *pair = band->pairs; pair < band->pairs + count; pair++) {
            bool is_near = pair->floor <= band->radii[pair->query] ||
                           pair->floor <= band->column_radii[pair->column];
            if (is_near && !(is_own && pair->query <= pair->column) &&
                add_pending(&pending, source, *pair, queries, columns))
                take_pending(search, &pending, band, found);
        }
        if (first == 0 || count > BLOCK_COLUMNS) TRY(checkpoint(search->ctx));
    }
    take_pending(search, &pending, band, found);
    return OK;
}

static bool lists_as_near(const pairs_job *job, int64_t block, int64_t other) {
    for (int64_t rank = 0; rank < job->n_near; rank++)
        if (job->near[block * job->n_near + rank] == other) return true;
    return false;
}

// Lists the blocks that `block` is compared with in one run. Run 0 has the block itself, which
// gives its rows their first radii. Run 1 has the near blocks, and later runs go round the ring.
static int64_t list_partners(const pairs_job *job, int64_t block, int64_t run, int64_t *partners) {
    int64_t count = 0, n_blocks = job->n_blocks;
    if (run == 0) partners[count++] = block;
    for (int64_t rank = 0; run == 1 && rank < job->n_near; rank++) {
        int64_t other = job->near[block * job->n_near + rank];
        if (other > block || !lists_as_near(job, other, block)) partners[count++] = other;
    }
    if (run < 2) return count;
    int64_t last = min_int((run - 1) * BLOCKS_PER_TASK, n_blocks / 2);
    for (int64_t step = 1 + (run - 2) * BLOCKS_PER_TASK; step <= last; step++) {
        // Opposite blocks would otherwise be compared twice.
        if (2 * step == n_blocks && block >= step) break;
        int64_t other = (block + step) % n_blocks;
        if (!lists_as_near(job, block, other) && !lists_as_near(job, other, block))
            partners[count++] = other;
    }
    return count;
}

static status meet_blocks(void *argument, int64_t task, int worker) {
    pairs_job *job = argument;
    screen_band *band = &job->search->bands[worker];
    int64_t block = task % job->n_blocks, partners[MOST_NEAR + BLOCKS_PER_TASK];
    int64_t count = list_partners(job, block, task / job->n_blocks, partners);
    if (job->found->has_ended || count == 0) return OK;
    selection queries = slice(job->rows, block * BLOCK_ROWS, BLOCK_ROWS);
    load_queries(band, &job->search->screened, queries);
    if (task < job->n_blocks) guess_radii(job, band, queries);
    for (int64_t at = 0; at < count; at++) {
        selection columns = slice(job->rows, partners[at] * BLOCK_ROWS, BLOCK_ROWS);
        TRY(search_block_pairs(job->search, band, queries, columns, partners[at] == block,
                               job->found));
    }
    report_progress(job->ctx, (double)task / (double)job->n_tasks);
    return OK;
}

status search_pairs(context *ctx, const searcher *search, int n_workers, pair_collector *found) {
    if (search->bits) return search_bit_pairs(ctx, search, n_workers, found);
    SCOPED_ARENA(memory);
    int64_t n = search->problem->source.columns.n_rows;
    pairs_job job = {ctx, search, found, row_range(0, n), ceil_div(n, BLOCK_ROWS)};
    if (found->radii) {
        int32_t *order;
        ALLOCATE(&memory, order, n);
        TRY(order_by_cells(ctx, &search->map, &search->screened, n, order));
        job.rows.index = order;
        if (job.n_blocks <= UINT16_MAX)
            job.n_near = min_int(MOST_NEAR, job.n_blocks / BLOCKS_PER_NEAR);
        ALLOCATE(&memory, job.near, job.n_blocks * job.n_near);
        if (job.n_near)
            TRY(rank_near_blocks(ctx, &search->map, &search->screened, job.rows, job.n_near,
                                 job.near));
    }
    job.n_tasks = job.n_blocks * (2 + ceil_div(job.n_blocks / 2, BLOCKS_PER_TASK));
    context team = {.n_threads = n_workers, .root = ctx->root};
    return parallel_for(&team, job.n_tasks, meet_blocks, &job);
}
