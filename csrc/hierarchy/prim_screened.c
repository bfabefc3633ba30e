// Prim's method that examines few edges, but takes exactly the steps of prim.c, ties included.
//
// Each row first lists its nearest rows. An edge that is in neither end's list weighs at least the
// `unlisted` bound of both ends. A row that joins the tree relaxes its listed edges at once. Its
// other edges wait until its bound is low enough for one of them to be the cheapest. Then all the
// waiting rows go through the screen together. They are compared only with the outside rows whose
// key has not yet fallen below their own bound.
#include "hierarchy/merges.h"
#include "neighbors/neighbors.h"
#include "neighbors/pending.h"

// Longer lists cost more to find, and leave fewer edges to look for later.
#define SHORTEST_LIST 8
#define POSITIONS_PER_GROUP 64
#define COLUMNS_PER_TASK (2 * BLOCK_COLUMNS)
#define IN_TREE -1

typedef struct {
    context *ctx;
    searcher search;
    int n_workers;
    double alpha;
    const double *cores;
    double *unlisted;

    // The listed edges, from both of their ends.
    int64_t *starts;
    int32_t *partners;
    double *lengths;

    // The outside rows have the same positions as in prim.c, since the first position wins a tie.
    int64_t n_outside;
    int32_t *rows, *positions;
    double *keys;        // This is the cheapest edge into the tree from each position.
    double *group_keys;  // This is the least key in each group of positions.
    int32_t *sources;    // For each outside row: that edge's other end.
    int32_t *join_times; // Of equally cheap edges, that to the earliest row of the tree is kept.

    int32_t *waiting; // Rows of the tree whose unlisted edges have not been relaxed.
    int64_t n_waiting;
    double least_waiting;
    int32_t *open; // These are the outside rows whose key an unlisted edge could lower.
    int64_t n_open;
} prim_state;

static status list_edges(prim_state *p, arena *memory, int64_t k, const reachability *options,
                         double *cores) {
    SCOPED_ARENA(passing);
    int64_t n = p->search.problem->source.rows.n_rows, min_samples = options->min_samples;
    knn_output lists = {k};
    ALLOCATE(&passing, lists.columns, n * k);
    ALLOCATE(&passing, lists.distances, n * k);
    TRY(knn_by_pairs(p->ctx, &p->search, p->n_workers, k, true, &lists));
    ALLOCATE_ZEROS(memory, p->starts, n + 2);
    ALLOCATE(memory, p->partners, 2 * n * k);
    ALLOCATE(memory, p->lengths, 2 * n * k);
    for (int64_t row = 0; row < n; row++) {
        if (!options->core_rows)
            cores[row] = min_samples > 1 ? lists.distances[row * k + min_samples - 2] : 0;
        p->unlisted[row] = larger(cores[row], lists.distances[row * k + k - 1] / p->alpha);
        p->starts[row + 2] += k;
        for (int64_t at = row * k; at < (row + 1) * k; at++) p->starts[lists.columns[at] + 2]++;
    }
    for (int64_t row = 0; row < n; row++) p->starts[row + 2] += p->starts[row + 1];
    for (int64_t at = 0; at < n * k; at++) {
        if (at % VALUES_PER_CHECKPOINT == 0) TRY(checkpoint(p->ctx));
        int64_t ends[2] = {at / k, lists.columns[at]};
        for (int side = 0; side < 2; side++) {
            int64_t slot = p->starts[ends[side] + 1]++;
            p->partners[slot] = (int32_t)ends[1 - side];
            p->lengths[slot] = lists.distances[at];
        }
    }
    return OK;
}

// This writes only data of the `outside` row.
static void relax(const prim_state *p, int32_t inside, int32_t outside, double distance) {
    double weight = larger(distance / p->alpha, larger(p->cores[inside], p->cores[outside]));
    double *key = &p->keys[p->positions[outside]];
    if (weight > *key ||
        (weight == *key && p->join_times[inside] > p->join_times[p->sources[outside]]))
        return;
    *key = weight;
    p->sources[outside] = inside;
}

static void lower_group_key(const prim_state *p, int32_t outside) {
    int32_t position = p->positions[outside];
    double *least = &p->group_keys[position / POSITIONS_PER_GROUP];
    *least = smaller(*least, p->keys[position]);
}

static int64_t cheapest_in_group(const prim_state *p, int64_t group) {
    selection positions = block_of(p->n_outside, POSITIONS_PER_GROUP, group);
    return positions.first + index_of_min(p->keys + positions.first, positions.count);
}

static int64_t cheapest_position(const prim_state *p) {
    return cheapest_in_group(
        p, index_of_min(p->group_keys, ceil_div(p->n_outside, POSITIONS_PER_GROUP)));
}

static void renew_group_key(const prim_state *p, int64_t position) {
    int64_t group = position / POSITIONS_PER_GROUP;
    if (group * POSITIONS_PER_GROUP < p->n_outside)
        p->group_keys[group] = p->keys[cheapest_in_group(p, group)];
}

static float radius_of_key(const prim_state *p, int32_t outside) {
    return radius_of_reach(&p->search,
                           p->keys[p->positions[outside]] * p->alpha * (1 + 4 * DBL_EPSILON));
}

static void relax_pending(const prim_state *p, pending_pairs *pending, screen_band *band) {
    int64_t count = measure_pending_pairs(pending, &p->search.problem->source);
    for (int64_t at = 0; at < count; at++) {
        relax(p, pending->rows[at], pending->columns[at], pending->distances[at]);
        band->column_radii[pending->positions[at]] = radius_of_key(p, pending->columns[at]);
    }
}

static status relax_block(const prim_state *p, screen_band *band, selection inside,
                          selection outside) {
    const pairs *source = &p->search.problem->source;
    pending_pairs pending = {0};
    for (int64_t j = 0; j < outside.count; j++)
        band->column_radii[j] = radius_of_key(p, outside.index[j]);
    load_columns(band, &p->search.screened, outside, true);
    for (int64_t first = 0; first < inside.count; first += SCREEN_STRIP) {
        int64_t count = screen_strip(band, first);
        for (const open_pair *pair = band->pairs; pair < band->pairs + count; pair++)
            if (pair->floor <= band->column_radii[pair->column] &&
                add_pending(&pending, source, *pair, inside, outside))
                relax_pending(p, &pending, band);
        if (count > BLOCK_COLUMNS) TRY(checkpoint(p->ctx));
    }
    relax_pending(p, &pending, band);
    return OK;
}

static status relax_open_rows(void *argument, int64_t task, int worker) {
    const prim_state *p = argument;
    screen_band *band = &p->search.bands[worker];
    selection open = slice(row_list(p->open, p->n_open), task * COLUMNS_PER_TASK, COLUMNS_PER_TASK);
    for (int64_t first = 0; first < p->n_waiting; first += SCREEN_QUERIES) {
        selection inside = slice(row_list(p->waiting, p->n_waiting), first, SCREEN_QUERIES);
        if (first) TRY(checkpoint(p->ctx));
        load_queries(band, &p->search.screened, inside);
        for (int64_t from = 0; from < open.count; from += BLOCK_COLUMNS)
            TRY(relax_block(p, band, inside, slice(open, from, BLOCK_COLUMNS)));
    }
    return OK;
}

static status relax_unlisted_edges(prim_state *p) {
    int64_t n_open = 0;
    for (int64_t at = 0; at < p->n_open; at++) {
        int32_t row = p->open[n_open] = p->open[at];
        n_open += p->positions[row] != IN_TREE && p->keys[p->positions[row]] >= p->unlisted[row];
    }
    p->n_open = n_open;
    context team = {.n_threads = p->n_workers, .root = p->ctx->root};
    TRY(parallel_for(&team, ceil_div(n_open, COLUMNS_PER_TASK), relax_open_rows, p));
    for (int64_t at = 0; at < n_open; at++) lower_group_key(p, p->open[at]);
    p->n_waiting = 0;
    p->least_waiting = INFINITY;
    return OK;
}

static void join_tree(prim_state *p, int32_t row, int32_t time) {
    p->positions[row] = IN_TREE;
    p->join_times[row] = time;
    p->waiting[p->n_waiting++] = row;
    p->least_waiting = smaller(p->least_waiting, p->unlisted[row]);
    for (int64_t at = p->starts[row]; at < p->starts[row + 1]; at++) {
        if (p->positions[p->partners[at]] == IN_TREE) continue;
        relax(p, row, p->partners[at], p->lengths[at]);
        lower_group_key(p, p->partners[at]);
    }
}

static status grow_tree(prim_state *p, merge_list *merges) {
    for (int32_t row = 1; row < merges->n; row++) {
        p->rows[row - 1] = p->open[row - 1] = row;
        p->positions[row] = row - 1;
        p->keys[row - 1] = p->group_keys[(row - 1) / POSITIONS_PER_GROUP] = INFINITY;
    }
    p->n_outside = p->n_open = merges->n - 1;
    p->least_waiting = INFINITY;
    join_tree(p, 0, 0);
    while (p->n_outside > 0) {
        if (merges->count % 256 == 0) TRY(checkpoint(p->ctx));
        int64_t next = cheapest_position(p);
        if (p->least_waiting <= p->keys[next]) {
            TRY(relax_unlisted_edges(p));
            next = cheapest_position(p);
        }
        int32_t row = p->rows[next];
        int64_t last = --p->n_outside;
        record_merge(merges, p->sources[row], row, p->keys[next]);
        p->rows[next] = p->rows[last];
        p->keys[next] = p->keys[last];
        p->positions[p->rows[next]] = (int32_t)next;
        renew_group_key(p, next);
        renew_group_key(p, last);
        join_tree(p, row, (int32_t)merges->count);
    }
    return OK;
}

status screened_prim(context *ctx, const neighbor_problem *problem, const reachability *options,
                     double *cores, merge_list *merges, bool *is_done) {
    SCOPED_ARENA(memory);
    int64_t n = merges->n, k = max_int(SHORTEST_LIST, 2 * options->min_samples);
    prim_state p = {
        ctx, {ctx, problem}, workers_for(ctx, ceil_div(n, BLOCK_ROWS)), options->alpha, cores};
    *is_done = false;
    k = min_int(k, options->min_samples + 2 * SHORTEST_LIST);
    if (norm_of(&problem->source) != SQUARES || k >= n || k > LONGEST_SHARED_LIST) return OK;
    TRY(screen_init(&p.search, &memory, (search_goal){k, .replaces_doubles = true}, p.n_workers));
    if (!p.search.map.depth) return OK;
    ALLOCATE(&memory, p.unlisted, n);
    TRY(list_edges(&p, &memory, k, options, cores));
    ALLOCATE(&memory, p.rows, n);
    ALLOCATE(&memory, p.positions, n);
    ALLOCATE(&memory, p.keys, n);
    ALLOCATE(&memory, p.group_keys, ceil_div(n, POSITIONS_PER_GROUP));
    ALLOCATE_ZEROS(&memory, p.sources, n);
    ALLOCATE(&memory, p.join_times, n);
    ALLOCATE(&memory, p.waiting, n);
    ALLOCATE(&memory, p.open, n);
    *is_done = true;
    return grow_tree(&p, merges);
}
