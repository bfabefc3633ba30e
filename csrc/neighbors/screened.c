// The routes through the screen: a band of queries against the columns, and all pairs of one set.
#include "neighbors/pending.h"
#include "neighbors/search.h"

// Blocks that one block meets in a task. Short runs let all reaches fall at the same pace.
#define BLOCKS_PER_TASK 12

static bool have_same_rows(const matrix *A, const matrix *B) {
    return A->type == B->type && A->n_rows == B->n_rows &&
           (A->values == B->values ||
            memcmp(A->values, B->values, n_stored(A) * item_size(A->type)) == 0);
}

status screen_init(searcher *search, arena *memory, search_goal goal, int n_workers) {
    const pairs *source = &search->problem->source;
    const matrix *queries = &source->rows, *columns = &source->columns;
    double n_queries = (double)queries->n_rows, n_columns = (double)columns->n_rows;
    search->is_among_columns = source->same || have_same_rows(queries, columns);
    // Without a screen each pair of one set is met twice. A k-th distance falls only as the search
    // goes on, so on average the reach is that of a later rank.
    double n_meetings = search->is_among_columns ? 2 : 1;
    screen_job job = {search->is_among_columns ? columns : queries,
                      columns,
                      n_queries * n_columns / n_meetings,
                      (n_queries + n_columns) / n_meetings,
                      (double)goal.n_nearest * (search->is_among_columns ? 1.5 : 3),
                      sqrt(reduced_bound(source, goal.radius, 1)),
                      goal.replaces_doubles ? 2 * COST_IN_DOUBLES : COST_IN_BYTES * n_meetings,
                      .among_near_rows = goal.among_near_rows};
    TRY(plan_screen(search->ctx, memory, &job, &search->map));
    if (!search->map.depth) return OK;
    TRY(screen_matrix(search->ctx, memory, &search->map, columns, &search->screened));
    return allocate_bands(memory, &search->map, n_workers, SCREEN_QUERIES, &search->bands);
}

static void offer_pending(const searcher *search, pending_pairs *pending, screen_band *band,
                          collector *found) {
    int64_t count = measure_pending_pairs(pending, &search->problem->source);
    for (int64_t p = 0; p < count; p++) {
        int64_t i = pending->queries[p];
        if (offer(found, i, pending->columns[p], pending->distances[p]))
            band->radii[i] = radius_of_reach(search, found->reach[i]);
    }
}

status search_screened(const searcher *search, int worker, selection queries,
                       column_block_order order, collector *found) {
    const pairs *source = &search->problem->source;
    screen_band *band = &search->bands[worker];
    pending_pairs pending = {0};
    if (search->is_among_columns) load_queries(band, &search->screened, queries);
    else round_queries(band, &source->rows, queries);
    for (int64_t i = 0; i < queries.count; i++)
        band->radii[i] = radius_of_reach(search, found->reach[i]);
    for (bool any_open = true; any_open && order.n_left > 0;) {
        selection columns = next_column_block(&order);
        load_columns(band, &search->screened, columns, false);
        for (int64_t first = 0; first < queries.count; first += SCREEN_STRIP) {
            int64_t count = screen_strip(band, first);
            for (const open_pair *pair = band->pairs; pair < band->pairs + count; pair++)
                if (pair->floor <= band->radii[pair->query] &&
                    add_pending(&pending, source, *pair, queries, columns))
                    offer_pending(search, &pending, band, found);
            if (first == 0 || count > BLOCK_COLUMNS) TRY(checkpoint(search->ctx));
        }
        any_open = false;
        for (int64_t i = 0; i < queries.count; i++) any_open |= band->radii[i] >= 0;
    }
    offer_pending(search, &pending, band, found);
    return OK;
}

// The rows are cut into blocks, which stand in a ring. Each meets itself and the half of the ring
// that follows it.
typedef struct {
    context *ctx;
    const searcher *search;
    pair_collector *found;
    selection rows;
    int64_t n_blocks, n_tasks;
    atomic_bool has_ended;
} pairs_job;

static void take_pending(pairs_job *job, pending_pairs *pending, screen_band *band) {
    int64_t count = measure_pending_pairs(pending, &job->search->problem->source);
    for (int64_t p = 0; p < count; p++) {
        if (!job->found->take(job->found, pending->rows[p], pending->columns[p],
                              pending->distances[p]))
            job->has_ended = true;
        band->radii[pending->queries[p]] = radius_of_row(job->found, pending->rows[p]);
        band->column_radii[pending->places[p]] = radius_of_row(job->found, pending->columns[p]);
    }
}

static status meet_block(pairs_job *job, screen_band *band, selection queries, selection columns,
                         bool is_own) {
    const pairs *source = &job->search->problem->source;
    pending_pairs pending = {0};
    for (int64_t i = 0; i < queries.count; i++)
        band->radii[i] = radius_of_row(job->found, selected(queries, i));
    for (int64_t j = 0; j < columns.count; j++)
        band->column_radii[j] = radius_of_row(job->found, selected(columns, j));
    load_columns(band, &job->search->screened, columns, job->found->radii != NULL);
    for (int64_t first = 0; first < queries.count && !job->has_ended; first += SCREEN_STRIP) {
        int64_t count = screen_strip(band, first);
        for (const open_pair *pair = band->pairs; pair < band->pairs + count; pair++) {
            bool is_near = pair->floor <= band->radii[pair->query] ||
                           pair->floor <= band->column_radii[pair->column];
            if (is_near && !(is_own && pair->query <= pair->column) &&
                add_pending(&pending, source, *pair, queries, columns))
                take_pending(job, &pending, band);
        }
        if (first == 0 || count > BLOCK_COLUMNS) TRY(checkpoint(job->ctx));
    }
    take_pending(job, &pending, band);
    return OK;
}

static status meet_blocks(void *argument, int64_t task, int worker) {
    pairs_job *job = argument;
    screen_band *band = &job->search->bands[worker];
    int64_t n_blocks = job->n_blocks, block = task % n_blocks, run = task / n_blocks;
    if (job->has_ended) return OK;
    selection queries = slice(job->rows, block * BLOCK_ROWS, BLOCK_ROWS);
    load_queries(band, &job->search->screened, queries);
    // The first run is a block's meeting with itself, which gives its rows their first reach.
    int64_t first = run ? 1 + (run - 1) * BLOCKS_PER_TASK : 0,
            last = min_int(run * BLOCKS_PER_TASK, n_blocks / 2);
    for (int64_t step = first; step <= last; step++) {
        if (2 * step == n_blocks && block >= step) break; // Opposite blocks would meet twice.
        selection columns = slice(job->rows, (block + step) % n_blocks * BLOCK_ROWS, BLOCK_ROWS);
        TRY(meet_block(job, band, queries, columns, step == 0));
    }
    report_progress(job->ctx, (double)task / (double)job->n_tasks);
    return OK;
}

status search_pairs(context *ctx, const searcher *search, int n_workers, pair_collector *found) {
    SCOPED_ARENA(memory);
    int64_t n = search->problem->source.columns.n_rows;
    pairs_job job = {ctx, search, found, row_range(0, n), ceil_div(n, BLOCK_ROWS)};
    if (found->radii) {
        int32_t *order;
        ALLOCATE(&memory, order, n);
        TRY(order_by_cells(ctx, &search->map, &search->screened, n, order));
        job.rows.index = order;
    }
    job.n_tasks = job.n_blocks * (1 + ceil_div(job.n_blocks / 2, BLOCKS_PER_TASK));
    context team = {.n_threads = n_workers, .root = ctx->root};
    return parallel_for(&team, job.n_tasks, meet_blocks, &job);
}
