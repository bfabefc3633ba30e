// DBSCAN for wide rows and for any metric, by the neighbor engine's brute force.
//
// Rows are sorted into cells, and cells are cut into blocks. Three passes compare each block with
// the cells that it may reach. The first counts neighbors until there are enough, the second joins
// core rows that are not joined yet, and the third labels the border rows.
#include "density/dbscan.h"

// This many columns are gathered for one search, which repays packing its queries.
#define GATHERED (8 * BAND_ROWS)
// Up to this width, the gaps between cells skip more pairs than visiting each pair once does.
#define WIDEST_SEPARATED 63

typedef struct {
    int64_t cell;
    int32_t *rows;
    int32_t count;
    int32_t n_cores;       // After the first pass, the core rows come first.
    atomic_bool is_joined; // All of its core rows are known to be in one set.
} block;

typedef struct {
    const dbscan_task *task;
    searcher search;
    pivot_cells cells;
    double reach; // eps, as a Euclidean distance.
    block *blocks;
    int64_t n_blocks, *first_blocks; // For each cell, and one more.
    union_find sets;
    int32_t *witnesses; // Some neighbor of each row, or the row itself.
    int pass;
} clustering;

// Some rows of one block, being searched.
typedef struct {
    collector found;
    clustering *c;
    int worker;
    int32_t rows[BAND_ROWS], n_rows;
    mass totals[BAND_ROWS];
    int32_t columns[GATHERED + BAND_ROWS], n_columns;
} band;

static void open_band(band *b, clustering *c, int worker,
                      void (*take)(collector *, int64_t, int32_t, double)) {
    b->found.take = take;
    b->c = c;
    b->worker = worker;
    b->n_rows = b->n_columns = 0;
    open_collector(&b->found, BAND_ROWS, c->task->eps, 0);
}

// Searches the gathered columns, and then drops the rows that want no more.
static status flush(band *b) {
    if (b->n_rows && b->n_columns)
        TRY(search_band(&b->c->search, b->worker, row_list(b->rows, b->n_rows),
                        row_list(b->columns, b->n_columns), &b->found));
    int32_t n_open = b->n_columns = 0;
    for (int32_t i = 0; i < b->n_rows; i++) {
        if (b->found.reach[i] < 0) continue;
        b->rows[n_open] = b->rows[i];
        b->totals[n_open] = b->totals[i];
        b->found.reach[n_open++] = b->found.reach[i];
    }
    b->n_rows = n_open;
    return OK;
}

static status gather(band *b, const int32_t *rows, int32_t count) {
    memcpy(b->columns + b->n_columns, rows, count * sizeof *rows);
    b->n_columns += count;
    return b->n_columns >= GATHERED ? flush(b) : OK;
}

// Returns the next block after `previous` that `own` may reach, in cyclic order from its own cell,
// or NULL after the last. Pass NULL to get the first.
static block *next_near(const clustering *c, const block *own, const block *previous) {
    block *start = c->blocks + c->first_blocks[own->cell];
    if (!previous) return start;
    const double *gaps = c->cells.gaps + own->cell * c->cells.n_cells;
    block *next = c->blocks + (previous - c->blocks + 1) % c->n_blocks;
    while (next != start && gaps[next->cell] > c->reach)
        next = c->blocks + c->first_blocks[next->cell + 1] % c->n_blocks;
    return next == start ? NULL : next;
}

static void count_neighbor(collector *found, int64_t i, int32_t column, double distance) {
    (void)distance;
    band *b = (band *)found;
    const dbscan_task *task = b->c->task;
    int32_t row = b->rows[i];
    add_mass(&b->totals[i], weight_of(task->weights, column));
    if (b->c->witnesses[row] == row) b->c->witnesses[row] = column;
    task->is_core[row] = is_dense(task, b->totals[i]);
    if (task->monotone && task->is_core[row]) found->reach[i] = -1;
}

static status find_cores(clustering *c, block *own, int worker) {
    band b;
    open_band(&b, c, worker, count_neighbor);
    for (; b.n_rows < own->count; b.n_rows++) {
        int32_t row = b.rows[b.n_rows] = own->rows[b.n_rows];
        b.totals[b.n_rows] = (mass){0, 0};
        c->task->is_core[row] = false;
        set_parent(c->sets, row, c->witnesses[row] = row);
    }
    for (block *other = NULL; b.n_rows && (other = next_near(c, own, other));) {
        TRY(gather(&b, other->rows, other->count));
        if (other == c->blocks + c->first_blocks[own->cell])
            TRY(flush(&b)); // In dense data, this first block settles every row.
    }
    return flush(&b);
}

// The neighbors found while counting join most of a dense cluster at no extra cost.
static status follow_witnesses(clustering *c, block *own, int worker) {
    (void)worker;
    const uint8_t *is_core = c->task->is_core;
    for (int32_t i = 0; i < own->count; i++) {
        int32_t row = own->rows[i];
        if (!is_core[row]) continue;
        own->rows[i] = own->rows[own->n_cores];
        own->rows[own->n_cores++] = row;
        if (is_core[c->witnesses[row]]) join_sets(c->sets, row, c->witnesses[row]);
    }
    return OK;
}

static void join_neighbor(collector *found, int64_t i, int32_t column, double distance) {
    (void)distance;
    band *b = (band *)found;
    join_sets(b->c->sets, b->rows[i], column);
}

static bool is_one_set(const clustering *c, block *some) {
    if (some->is_joined) return true;
    for (int32_t i = 1; i < some->n_cores; i++)
        if (find_root(c->sets, some->rows[i]) != find_root(c->sets, some->rows[0])) return false;
    some->is_joined = true;
    return true;
}

// Divides a block's core rows between two bands: those in its majority set, and the rest.
static void deal_cores(const clustering *c, const block *own, band *most, band *rest) {
    int32_t leader = 0, lead = 0;
    for (int32_t i = 0; i < own->n_cores; i++) {
        int32_t root = find_root(c->sets, own->rows[i]);
        if (lead == 0) leader = root;
        lead += root == leader ? 1 : -1;
    }
    most->n_rows = rest->n_rows = 0;
    for (int32_t i = 0; i < own->n_cores; i++) {
        band *to = find_root(c->sets, own->rows[i]) == leader ? most : rest;
        to->rows[to->n_rows++] = own->rows[i];
    }
}

// Each pair of blocks is handled by the earlier block.
static status link_cores(clustering *c, block *own, int worker) {
    if (own->n_cores == 0) return OK;
    band most, rest;
    open_band(&most, c, worker, join_neighbor);
    open_band(&rest, c, worker, join_neighbor);
    deal_cores(c, own, &most, &rest);
    for (block *other = NULL; (other = next_near(c, own, other));) {
        if (other < own || other->n_cores == 0) continue;
        if (rest.n_rows) TRY(gather(&rest, other->rows, other->n_cores));
        // Another thread may have changed the leader's root since `deal_cores` ran.
        int32_t leader = most.n_rows ? find_root(c->sets, most.rows[0]) : -1;
        if (most.n_rows && !(is_one_set(c, other) && find_root(c->sets, other->rows[0]) == leader))
            for (int32_t i = 0; i < other->n_cores; i++)
                if (find_root(c->sets, other->rows[i]) != leader)
                    most.columns[most.n_columns++] = other->rows[i];
        if (other != own && most.n_columns < BAND_ROWS && (rest.n_columns > 0 || rest.n_rows == 0))
            continue;
        TRY(flush(&most));
        TRY(flush(&rest));
        deal_cores(c, own, &most, &rest);
    }
    TRY(flush(&most));
    return flush(&rest);
}

static void follow_neighbor(collector *found, int64_t i, int32_t column, double distance) {
    (void)distance;
    band *b = (band *)found;
    int64_t *label = &b->c->task->labels[b->rows[i]], root = find_root(b->c->sets, column);
    if (*label == NOISE || root < *label) *label = root;
}

static status label_rows(clustering *c, block *own, int worker) {
    band b;
    open_band(&b, c, worker, follow_neighbor);
    for (int32_t i = 0; i < own->count; i++) {
        int32_t row = own->rows[i];
        c->task->labels[row] = i < own->n_cores ? find_root(c->sets, row) : NOISE;
        if (i >= own->n_cores && c->witnesses[row] != row) {
            b.totals[b.n_rows] = (mass){0, 0};
            b.rows[b.n_rows++] = row;
        }
    }
    for (block *other = NULL; b.n_rows && (other = next_near(c, own, other));)
        TRY(gather(&b, other->rows, other->n_cores));
    return flush(&b);
}

static status (*const passes[])(clustering *, block *, int) = {find_cores, follow_witnesses,
                                                               link_cores, label_rows};
#define N_PASSES (int)(sizeof passes / sizeof *passes)

static status run_pass(void *argument, int64_t number, int worker) {
    clustering *c = argument;
    report_progress(c->task->ctx, (c->pass + (double)number / (double)c->n_blocks) / N_PASSES);
    return passes[c->pass](c, &c->blocks[number], worker);
}

static status cut_blocks(clustering *c, arena *memory) {
    const pivot_cells *cells = &c->cells;
    ALLOCATE_ZEROS(memory, c->blocks, cells->n_cells + c->task->n / BAND_ROWS);
    ALLOCATE(memory, c->first_blocks, cells->n_cells + 1);
    for (int64_t cell = 0; cell < cells->n_cells; cell++) {
        c->first_blocks[cell] = c->n_blocks;
        for (int64_t at = cells->starts[cell]; at < cells->starts[cell + 1]; at += BAND_ROWS)
            c->blocks[c->n_blocks++] = (block){
                cell, cells->rows + at, (int32_t)min_int(BAND_ROWS, cells->starts[cell + 1] - at)};
    }
    c->first_blocks[cells->n_cells] = c->n_blocks;
    return OK;
}

status dbscan_on_tiles(const dbscan_task *task) {
    SCOPED_ARENA(memory);
    clustering c = {task, .reach = sqrt(reduced_bound(&task->problem->source, task->eps, 1))};
    int n_workers = workers_for(task->ctx, task->n / BLOCK_ROWS + 1);
    bool is_done = false;
    TRY(searcher_init(&c.search, task->ctx, &memory, task->problem, (search_goal){0, task->eps},
                      n_workers));
    const pairs *source = &task->problem->source;
    bool has_gaps = norm_of(source) == SQUARES && source->rows.n_cols <= WIDEST_SEPARATED;
    if ((can_search_pairs(&c.search) && !has_gaps) || c.search.index)
        TRY(dbscan_on_edges(task, &c.search, n_workers, &is_done));
    if (is_done) return OK;
    context team = {.n_threads = n_workers, .root = task->ctx->root};
    TRY(split_by_pivots(task->ctx, &memory, task->problem, &c.cells));
    TRY(cut_blocks(&c, &memory));
    ALLOCATE(&memory, c.sets.parents, task->n);
    ALLOCATE(&memory, c.witnesses, task->n);
    for (c.pass = 0; c.pass < N_PASSES; c.pass++)
        TRY(parallel_for(&team, c.n_blocks, run_pass, &c));
    return OK;
}
