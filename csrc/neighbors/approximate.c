// Builds an approximate k-nearest-neighbor graph, from far fewer than all pairs.
//
// The rows are grouped into cells. A probe compares each row with the members of its next nearest
// cells. A join compares each row's neighbours with each other (Dong, Charikar and Li 2011). Only
// the pairs that end up in the lists are measured exactly.
//
// A random sample of rows is searched exactly. It says which kind of round would find more for its
// cost, and when to stop: once the recall is met by three standard errors.
#include "neighbors/approximate.h"

#include "containers/heap.h"
#include "runtime/random.h"

#define SAMPLED_ROWS (20 * SCREEN_STRIP)
#define CHECKED_PER_TASK 16
#define STANDARD_ERRORS 3
// The sample is too small to confirm a higher recall.
#define HIGHEST_RECALL 0.998
// If n_rows * sqrt(n_features) is below this, the exact search is as fast.
#define LEAST_SIZE 250000
#define LEAST_ROWS_PER_NEIGHBOR 500
// The search gives up after this share of all pairs, because a pair of near rows costs several
// times as much as a typical pair in the exact search.
#define SHARE_OF_PAIRS 0.15
// At first FIRST_RANKS cells are ranked for each row. One round probes at most WIDEST_PROBE.
#define FIRST_RANKS 12
#define WIDEST_PROBE 16

typedef struct {
    approximate_search *a;
    int32_t rows[SAMPLED_ROWS], n_missed[SAMPLED_ROWS];
    double *distances; // The true lists, as heaps.
    int32_t *columns;
} sample;

INLINE heap true_list(const sample *s, int64_t i) {
    return (heap){s->distances + i * s->a->k, s->columns + i * s->a->k, s->a->k};
}

typedef struct {
    collector found;
    const sample *s;
    int64_t first;
} sample_band;

static void keep_nearer(collector *found, int64_t i, int32_t column, double distance) {
    const sample_band *band = (sample_band *)found;
    if (column == band->s->rows[band->first + i]) return;
    heap list = true_list(band->s, band->first + i);
    heap_replace_top(&list, GREATEST_ON_TOP, distance, column);
    if (list.keys[0] > found->reach[i]) return; // The list is not full yet.
    found->reach[i] = list.keys[0] > 0 ? list.keys[0] : -1;
    found->last_tie[i] = -1; // Ties do not count.
}

static status search_sample(void *argument, int64_t task, int worker) {
    const sample *s = argument;
    const approximate_search *a = s->a;
    selection rows =
        slice(row_list(s->rows, SAMPLED_ROWS), task * 2 * SCREEN_STRIP, 2 * SCREEN_STRIP);
    sample_band band = {{keep_nearer}, s, task * 2 * SCREEN_STRIP};
    open_collector(&band.found, rows.count, INFINITY, a->k);
    for (int64_t i = 0; i < rows.count; i++) {
        heap list = true_list(s, band.first + i);
        for (int64_t at = 0; at < a->k; at++) put_in_heap(&list, at, INFINITY, NO_COLUMN);
        int32_t others[LONGEST_LIST];
        double distances[LONGEST_LIST];
        measure_list(a, rows.index[i], others, distances);
        band.found.reach[i] = distances[a->k - 1];
    }
    return search_band(&a->search, worker, rows, row_range(0, a->n), &band.found);
}

static status draw_sample(approximate_search *a, arena *memory, uint64_t seed, sample *s) {
    generator rng = seeded_generator(seed, 0);
    s->a = a;
    for (int64_t i = 0; i < SAMPLED_ROWS; i++) s->rows[i] = (int32_t)random_below(&rng, a->n);
    ALLOCATE(memory, s->distances, SAMPLED_ROWS * a->k);
    ALLOCATE(memory, s->columns, SAMPLED_ROWS * a->k);
    return parallel_for(a->ctx, SAMPLED_ROWS / (2 * SCREEN_STRIP), search_sample, s);
}

// A row as near as the true k-th counts as found.
static int64_t count_missed(const sample *s, int64_t i) {
    int32_t others[LONGEST_LIST];
    double distances[LONGEST_LIST];
    measure_list(s->a, s->rows[i], others, distances);
    int64_t count = 0;
    for (int64_t at = 0; at < s->a->k; at++) count += distances[at] > true_list(s, i).keys[0];
    return count;
}

static status check_sample(void *argument, int64_t task, __attribute__((unused)) int worker) {
    sample *s = argument;
    selection rows = block_of(SAMPLED_ROWS, CHECKED_PER_TASK, task);
    for (int64_t i = rows.first; i < rows.first + rows.count; i++)
        s->n_missed[i] = (int32_t)count_missed(s, i);
    return OK;
}

// Finds an upper confidence bound on the share of all true neighbours that is still missed.
static status find_most_missed(sample *s, double *share) {
    TRY(parallel_for(s->a->ctx, ceil_div(SAMPLED_ROWS, CHECKED_PER_TASK), check_sample, s));
    double sum = 0, squares = 0, k = (double)s->a->k;
    for (int64_t i = 0; i < SAMPLED_ROWS; i++) {
        double missed = s->n_missed[i];
        sum += missed;
        squares += missed * missed;
    }
    // Adding k allows for a kind of row that the sample does not contain.
    double deviation = sqrt(fmax(0, squares - sum * sum / SAMPLED_ROWS) + k);
    *share = (sum + STANDARD_ERRORS * deviation) / (SAMPLED_ROWS * k);
    return OK;
}

static bool probe_finds(const approximate_search *a, int32_t row, int32_t other, selection ranks) {
    for (int64_t rank = ranks.first; rank < ranks.first + ranks.count; rank++)
        if (cell_at_rank(a, row, rank) == cell_at_rank(a, other, 0)) return true;
    return false;
}

static bool join_finds(const approximate_search *a, int32_t row, int32_t other) {
    for (int64_t rank = 0; rank < a->k; rank++) {
        int32_t between = entry_at(a, row, rank).row;
        if (lists_row(a, between, a->k, other) || lists_row(a, other, a->k, between)) return true;
    }
    return false;
}

// Returns whether a join would find more of the missed pairs, per unit of cost, than probing these
// ranks. Only the share `excess` of all true neighbours still has to be found.
static bool prefers_join(const sample *s, selection ranks, double excess) {
    const approximate_search *a = s->a;
    double by_probes = 0, by_join = 0;
    int64_t i = 0;
    // 1000 missed pairs are enough to decide, which limits the work when lists are long.
    for (; i < SAMPLED_ROWS && by_join < 1000; i++) {
        int32_t row = s->rows[i];
        for (int64_t at = s->n_missed[i] ? 0 : a->k; at < a->k; at++) {
            int32_t other = true_list(s, i).items[at];
            if (lists_row(a, row, a->length, other)) continue;
            by_probes += probe_finds(a, row, other, ranks) || probe_finds(a, other, row, ranks);
            by_join += join_finds(a, row, other) || join_finds(a, other, row);
        }
    }
    double probe_cost = (double)(ranks.count * a->n / a->n_cells);
    return fmin(by_join, excess * (double)(i * a->k)) * probe_cost > by_probes * cost_of_join(a->k);
}

// `ranks` holds nothing but the table of ranked cells.
static status rank_more_cells(approximate_search *a, arena *ranks) {
    arena_release(ranks);
    a->n_ranks = min_int(a->n_cells, max_int(FIRST_RANKS, 3 * a->n_ranks));
    ALLOCATE(ranks, a->ranked, a->n * a->n_ranks);
    return rank_cells(a->ctx, &a->search.map, &a->search.screened, a->n, &a->centers, a->n_cells,
                      a->n_ranks, a->ranked);
}

static status prepare(approximate_search *a, arena *memory, arena *ranks) {
    // Ranking compares every row with every cell, so very large tables get larger cells.
    int64_t most_cells = min_int(UINT16_MAX, (int64_t)(3 * sqrt((double)a->n)));
    a->n_cells = clamp_int(a->n / USUAL_CELL_ROWS, 1, most_cells);
    ALLOCATE(memory, a->members, a->n);
    ALLOCATE(memory, a->starts, a->n_cells + 2);
    ALLOCATE_ZEROS(memory, a->is_set_aside, a->n);
    TRY(open_entries(a, memory));
    TRY(find_cells(a->ctx, memory, &a->search.map, &a->search.screened, a->n, a->n_cells,
                   &a->centers));
    TRY(rank_more_cells(a, ranks));
    TRY(meet_first_blocks(a));
    if (a->n_pairs_left < 0) return OK;
    TRY(probe_cells(a, row_range(0, 1)));
    return probe_cells(a, row_range(1, min_int(2, a->n_cells) - 1));
}

// Keys can misorder rows at nearly equal distances, so a list has more than k entries.
static int64_t list_length(int64_t k, double recall) {
    return k + max_int(2, recall > 0.98 ? k / 2 : k / 8);
}

static bool may_pay(const context *ctx, const pairs *source, int64_t k, double recall) {
    int64_t n = source->rows.n_rows;
    if (norm_of(source) != SQUARES || list_length(k, recall) > LONGEST_LIST ||
        recall > HIGHEST_RECALL)
        return false;
    return is_screen_forced(ctx) || (n >= LEAST_ROWS_PER_NEIGHBOR * k &&
                                     (double)n * sqrt((double)source->rows.n_cols) >= LEAST_SIZE);
}

status approximate_knn(context *ctx, const neighbor_problem *problem, int64_t k, double recall,
                       uint64_t seed, const knn_output *out, bool *is_done) {
    SCOPED_ARENA(memory);
    SCOPED_ARENA(ranks);
    int64_t n = problem->source.rows.n_rows, n_probed = 2;
    approximate_search a = {ctx, {ctx, problem}, .n = n, .k = k, .length = list_length(k, recall)};
    a.n_pairs_left = is_screen_forced(ctx) ? INFINITY : SHARE_OF_PAIRS * (double)n * (double)n;
    *is_done = false;
    if (!may_pay(ctx, &problem->source, k, recall)) return OK;
    TRY(screen_init(&a.search, &memory, (search_goal){k, .among_near_rows = true}, ctx->n_threads));
    if (!a.search.map.depth) return OK;
    TRY(prepare(&a, &memory, &ranks));
    if (a.n_pairs_left < 0) return OK;
    serve_rows_set_aside(&a);
    sample truth;
    TRY(draw_sample(&a, &memory, seed, &truth));
    bool may_join = true;
    double missed;
    TRY(find_most_missed(&truth, &missed));
    while (missed > 1 - recall) {
        if (a.n_pairs_left < 0 || n_probed >= a.n_cells) return OK;
        report_progress(ctx, fmax(0, log(missed) / log(1 - recall)));
        if (n_probed == a.n_ranks) TRY(rank_more_cells(&a, &ranks));
        selection next =
            slice(row_range(0, a.n_ranks), n_probed, clamp_int(n_probed / 4, 1, WIDEST_PROBE));
        bool joins = may_join && prefers_join(&truth, next, missed - (1 - recall));
        TRY(joins ? join_neighbors(&a) : probe_cells(&a, next));
        if (!joins) n_probed += next.count;
        double earlier = missed;
        TRY(find_most_missed(&truth, &missed));
        may_join = !joins || missed < 0.8 * earlier;
    }
    *is_done = true;
    note_route(ctx, "neighbors", "approximate");
    return write_entries(&a, out);
}
