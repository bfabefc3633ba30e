// Builds an approximate k-nearest-neighbor graph, from far fewer than all pairs.
//
// The rows are grouped into the leaves of a tree of cells. A probe compares each row with the
// members of its next nearest cells. A join compares each row's neighbors with each other (Dong,
// Charikar and Li 2011). Rounds of either kind go on until a random sample of rows meets the recall
// by three standard errors.
#include "neighbors/approximate.h"

#include "containers/sort.h"

// The sample is too small to confirm a higher recall.
#define HIGHEST_RECALL 0.998
// If n_rows * sqrt(n_features) is below this, the exact search is as fast.
#define LEAST_SIZE 250000
#define LEAST_ROWS_PER_NEIGHBOR 500
// The exact search costs about as much as this share of all pairs, so the rounds give up there.
#define SHARE_OF_PAIRS 0.25
// Estimates may lose this share of the neighbors that the recall allows to be missed.
#define SHARE_LOST_TO_ROUNDING 0.25
// Smaller cells waste fewer pairs, but cost more to find and to visit.
#define ROWS_PER_CELL 128
// At first FIRST_RANKS cells are ranked for each row, of which LEAST_PROBED are always probed.
// One round probes at most WIDEST_PROBE.
#define FIRST_RANKS 16
#define LEAST_PROBED 4
#define WIDEST_PROBE 16
// A row follows a least number of upper cells, and one more for every few ranks. Each of them costs
// a third of a probe.
#define LEAST_BREADTH 12
#define RANKS_PER_BREADTH 4
// A join finds more the later it comes, so one that cannot finish the search must be far better.
#define EARLY_JOIN_DISCOUNT 0.3
// A join follows another only if that left less than this share of the missed neighbors.
#define REPEATED_JOIN_GAIN 0.85
#define LUCKY_PAIRS 5
// Before more cells are ranked, a join is tried if it would find this share of what is needed.
#define NEARLY_ENOUGH 0.8
#define POINTS_PER_TASK 1024

static status list_directed_rows(approximate_search *a, arena *memory) {
    const matrix *X = &a->source->rows;
    ALLOCATE(memory, a->rows, X->n_rows);
    ALLOCATE(memory, a->points, X->n_rows);
    for (int32_t row = 0; row < X->n_rows; row++) {
        a->points[row] = -1;
        if (!is_zero_row(X, row)) a->rows[a->n_points++] = row;
    }
    return OK;
}

// Chooses bytes or else floats. `is_precise` says whether either orders near rows well enough.
static status choose_precision(approximate_search *a, arena *memory, const checked_sample *truth,
                               double recall, bool *is_precise) {
    TRY(choose_format(memory, &a->source->rows, row_list(a->rows, a->n_points), &a->format));
    for (;; a->format.in_bytes = false) {
        double lost;
        TRY(find_lost_to_rounding(truth, &a->format, &lost));
        *is_precise = lost <= SHARE_LOST_TO_ROUNDING * (1 - recall);
        if (*is_precise || !a->format.in_bytes) return OK;
    }
}

static status round_some_points(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const approximate_search *a = argument;
    int64_t first = task * POINTS_PER_TASK;
    selection rows = slice(row_list(a->rows, a->n_points), first, POINTS_PER_TASK);
    for (int32_t point = (int32_t)first; point < first + rows.count; point++)
        a->members[point] = a->points[a->rows[point]] = point;
    round_points(&a->source->rows, rows, &a->rounded, first);
    return OK;
}

typedef struct {
    const approximate_search *a;
    const int32_t *probed;
    int64_t n_probed;
} reranking;

// A wider search can find cells that belong among the earlier ranks. So the cells that have been
// probed are put first, and the others follow in their order.
static status put_probed_first(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const reranking *job = argument;
    int64_t n_ranks = job->a->n_ranks, n_probed = job->n_probed;
    selection some = block_of(job->a->source->rows.n_rows, POINTS_PER_TASK, task);
    for (int64_t row = some.first; row < some.first + some.count; row++) {
        int32_t *cells = job->a->ranked + row * n_ranks;
        const int32_t *probed = job->probed + row * n_probed;
        int64_t n_others = 0;
        for (int64_t rank = 0; rank < n_ranks; rank++) {
            int is_probed = 0;
            for (int64_t at = 0; at < n_probed; at++) is_probed |= probed[at] == cells[rank];
            cells[n_others] = cells[rank];
            n_others += !is_probed;
        }
        while (n_others < n_ranks - n_probed) cells[n_others++] = -1;
        memmove(cells + n_probed, cells, (n_ranks - n_probed) * sizeof *cells);
        memcpy(cells, probed, n_probed * sizeof *cells);
    }
    return OK;
}

// `ranks` holds nothing but the table of ranked cells, all of which have been probed.
static status rank_more_cells(approximate_search *a, arena *ranks) {
    SCOPED_ARENA(earlier);
    arena_adopt(&earlier, ranks);
    int64_t n = a->source->rows.n_rows;
    reranking job = {a, a->ranked, a->n_ranks};
    a->n_ranks = min_int(a->n_cells, max_int(FIRST_RANKS, 3 * a->n_ranks));
    ALLOCATE(ranks, a->ranked, n * a->n_ranks);
    int64_t breadth = LEAST_BREADTH + a->n_ranks / RANKS_PER_BREADTH;
    TRY(nearest_cells(a->ctx, &a->tree, &a->source->rows, row_range(0, n),
                      (cell_query){a->n_ranks, breadth, !a->format.in_bytes}, a->ranked, NULL));
    if (job.n_probed == 0) return OK;
    return parallel_for(a->ctx, ceil_div(n, POINTS_PER_TASK), put_probed_first, &job);
}

// Grows the tree, and numbers the points cell by cell.
static status number_points(approximate_search *a, arena *memory, arena *ranks, uint64_t seed) {
    SCOPED_ARENA(passing);
    int64_t n = a->n_points;
    int32_t *homes, *order;
    a->n_cells = ceil_div(n, ROWS_PER_CELL);
    TRY(grow_cells(a->ctx, memory, &a->source->rows, row_list(a->rows, n),
                   (cell_goal){a->n_cells, seed, .by_size = true}, &a->tree));
    TRY(rank_more_cells(a, ranks));
    ALLOCATE(&passing, homes, n);
    ALLOCATE(&passing, order, n);
    ALLOCATE(memory, a->members, n);
    ALLOCATE(memory, a->starts, a->n_cells + 1);
    for (int64_t point = 0; point < n; point++) homes[point] = cells_of(a, point)[0];
    group_by_label(homes, n, a->n_cells, order, a->starts);
    for (int64_t point = 0; point < n; point++) order[point] = a->rows[order[point]];
    memcpy(a->rows, order, n * sizeof *order);
    TRY(allocate_points(memory, &a->format, n, &a->rounded));
    return parallel_for(a->ctx, ceil_div(n, POINTS_PER_TASK), round_some_points, a);
}

// Joins part after part, until at most the share `allowed` is `missed`.
static status join_neighbors(approximate_search *a, checked_sample *truth, double allowed,
                             double *missed) {
    SCOPED_ARENA(memory);
    neighborhoods around;
    TRY(gather_neighborhoods(a, &memory, &around));
    for (int64_t part = 0; part < JOIN_PARTS && *missed > allowed; part++) {
        TRY(join_neighborhoods(a, &around, part));
        TRY(find_missed(truth, missed));
    }
    return OK;
}

typedef struct {
    enum { PROBE, JOIN_CIRCLES, RANK_MORE, GIVE_UP } kind;
    int64_t n_ranks; // A probe takes this many more.
} next_round;

// Chooses the round that finds most for its cost. Only the share `excess` of the true neighbors
// still has to be found.
static next_round plan_round(const checked_sample *truth, int64_t n_probed, double excess,
                             bool may_join) {
    const approximate_search *a = truth->a;
    selection ranks = slice(row_range(0, a->n_ranks), n_probed, min_int(n_probed, WIDEST_PROBE));
    double by_join, by_probes[WIDEST_PROBE];
    predict_gains(truth, ranks, &by_join, by_probes);
    if (!may_join) by_join = 0;
    if (ranks.count == 0)
        return (next_round){by_join >= NEARLY_ENOUGH * excess ? JOIN_CIRCLES : RANK_MORE};
    int64_t count = ranks.count;
    while (count > 1 && by_probes[count - 2] >= excess) count--;
    double probe_cost = (double)count * cost_of_probe(a);
    double probe_rate = by_probes[count - 1] / probe_cost, join_rate = by_join / cost_of_join(a->k);
    // Later rounds find less. The sample's luck must not end a search that is nearly done.
    double best_rate =
        fmax(join_rate, probe_rate + LUCKY_PAIRS / (double)(SAMPLED_ROWS * a->k) / probe_cost);
    if (excess / best_rate * (double)a->n_points > a->n_pairs_left) return (next_round){GIVE_UP};
    if (by_join < excess) join_rate *= EARLY_JOIN_DISCOUNT;
    return (next_round){join_rate > probe_rate ? JOIN_CIRCLES : PROBE, count};
}

static status run_rounds(approximate_search *a, arena *ranks, checked_sample *truth, double allowed,
                         bool *is_done) {
    bool may_join = true;
    double missed;
    TRY(search_homes(a));
    if (a->n_pairs_left < 0) return OK;
    // Each row's own cell may meet the recall, but the graph would have a component for each cell.
    int64_t n_probed = min_int(LEAST_PROBED, a->n_cells);
    TRY(probe_cells(a, row_range(1, n_probed - 1)));
    if (a->n_pairs_left < 0) return OK;
    TRY(find_missed(truth, &missed));
    while (missed > allowed) {
        if (a->n_pairs_left < 0 || n_probed == a->n_cells) return OK;
        report_progress(a->ctx, fmax(0, log(missed) / log(allowed)));
        next_round next = plan_round(truth, n_probed, missed - allowed, may_join);
        double earlier = missed;
        switch (next.kind) {
        case PROBE:
            TRY(probe_cells(a, row_range(n_probed, next.n_ranks)));
            TRY(find_missed(truth, &missed));
            n_probed += next.n_ranks;
            may_join = true;
            break;
        case JOIN_CIRCLES:
            TRY(join_neighbors(a, truth, allowed, &missed));
            may_join = missed < REPEATED_JOIN_GAIN * earlier;
            break;
        case RANK_MORE: TRY(rank_more_cells(a, ranks)); break;
        case GIVE_UP: return OK;
        }
    }
    *is_done = true;
    return OK;
}

// Estimates can misorder rows at nearly equal distances, so a list has more than k entries.
static int64_t list_length(int64_t k, double recall) {
    return k + max_int(2, recall > 0.98 ? k / 2 : k / 8);
}

static bool is_forced(const context *ctx) {
    const char *route = forced_route(ctx, "neighbors");
    return route && strcmp(route, "approximate") == 0;
}

static bool may_pay(const context *ctx, const pairs *source, int64_t k, double recall) {
    int64_t n = source->rows.n_rows;
    if (norm_of(source) != SQUARES || list_length(k, recall) > LONGEST_LIST ||
        recall > HIGHEST_RECALL)
        return false;
    return is_forced(ctx) || (n >= LEAST_ROWS_PER_NEIGHBOR * k &&
                              (double)n * sqrt((double)source->rows.n_cols) >= LEAST_SIZE);
}

status approximate_knn(context *ctx, const neighbor_problem *problem, int64_t k, double recall,
                       uint64_t seed, const knn_output *out, bool *is_done) {
    SCOPED_ARENA(memory);
    SCOPED_ARENA(ranks);
    approximate_search a = {ctx, &problem->source, k, list_length(k, recall)};
    *is_done = false;
    if (!may_pay(ctx, &problem->source, k, recall)) return OK;
    TRY(list_directed_rows(&a, &memory));
    if (a.n_points <= a.length) return OK;
    double n = (double)a.n_points;
    a.n_pairs_left = is_forced(ctx) ? INFINITY : SHARE_OF_PAIRS * n * n;

    checked_sample truth;
    bool is_precise;
    TRY(draw_checked_sample(&a, problem, &memory, seed, &truth));
    TRY(choose_precision(&a, &memory, &truth, recall, &is_precise));
    if (!is_precise) return OK;
    TRY(number_points(&a, &memory, &ranks, seed));
    TRY(open_lists(ctx, &memory, a.n_points, a.length, &a.lists));
    ALLOCATE(&memory, a.workspace, ctx->n_threads * workspace_size(&a.format));
    TRY(run_rounds(&a, &ranks, &truth, 1 - recall, is_done));
    if (!*is_done) return OK;
    note_route(ctx, "neighbors", "approximate");
    return write_lists(&a, out);
}
