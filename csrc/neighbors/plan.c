// The plan of a neighbor search: which route it takes. No route changes the result.
//
// Each route is at least 1.3 times as fast as the next best on some real data, which
// bench/thresholds.py measures. A tree outlives its searches, so whoever owns the rows decides by
// route.h whether to build one. The screen has its own trial, in screen/plan.c.
#include "neighbors/packets.h"

// With more indexed rows than this for each query, neighboring queries share too few leaves.
#define SPARSEST_PACKED 16
// Fewer queries do not repay an inverted index, and denser rows make its lists too long.
#define INDEX_QUERIES 64
#define DENSEST_INDEXED 0.1
// Fewer queries than this cannot fill the lanes of a filter or a screen.
#define FILTER_QUERIES 12
// The k-th distance falls only as a search goes on, so on average the reach is the distance to a
// neighbor of this many times the rank k. It falls sooner if near blocks are compared first.
#define MEAN_RANK 3
#define MEAN_RANK_OF_PAIRS 1.5

static const char *const route_names[N_SEARCH_ROUTES] = {
    [SEARCH_BLOCKS] = "blocks",     [SEARCH_GRAPH] = "graph",
    [SEARCH_TREE] = "tree",         [SEARCH_PACKETS] = "packets",
    [SEARCH_INVERTED] = "inverted", [SEARCH_FILTER] = "filter",
    [SEARCH_SCREEN] = "screen",     [SEARCH_SCREEN_PAIRS] = "screen_pairs",
    [SEARCH_BITS] = "bits",         [SEARCH_BIT_PAIRS] = "bit_pairs",
};

// Returns whether to take a route that is possible: if it is forced, or if none is and it pays.
static bool takes(const searcher *search, search_route route, bool pays) {
    int forced = forced_route_index(search->ctx, "neighbors", route_names, N_SEARCH_ROUTES);
    return forced < 0 ? pays : forced == (int)route;
}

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
    bool by_pairs = search->is_among_columns && goal.n_nearest <= LONGEST_SHARED_LIST &&
                    takes(search, SEARCH_SCREEN_PAIRS, true);
    double visits_per_pair = by_pairs ? 2 : 1; // That is how often the other routes visit a pair.
    screen_job job = {
        .queries = search->is_among_columns ? columns : queries,
        .columns = columns,
        .n_pairs = n_queries * n_columns / visits_per_pair,
        .n_rows = search->is_among_columns ? n_columns : n_queries + n_columns,
        .n_nearest = (double)goal.n_nearest * (by_pairs ? MEAN_RANK_OF_PAIRS : MEAN_RANK),
        .radius = sqrt(reduced_bound(source, goal.radius, 1)),
        .plain_cost = (goal.replaces_doubles ? COST_IN_DOUBLES : COST_IN_FLOATS) * visits_per_pair,
        .is_forced =
            takes(search, SEARCH_SCREEN, false) || takes(search, SEARCH_SCREEN_PAIRS, false),
        .may_skip_rotation = true,
    };
    TRY(plan_screen(search->ctx, memory, &job, &search->map));
    if (!search->map.depth) return OK;
    search->route = by_pairs ? SEARCH_SCREEN_PAIRS : SEARCH_SCREEN;
    TRY(screen_matrix(search->ctx, memory, &search->map, columns, &search->screened));
    return allocate_bands(memory, &search->map, n_workers, SCREEN_QUERIES, &search->bands);
}

// Sets `route`, and prepares what it needs. Blocks of distances serve where nothing else does.
static status choose_route(searcher *search, arena *memory, search_goal goal, int n_workers) {
    const pairs *source = &search->problem->source;
    const matrix *X = &source->columns;
    int64_t n_queries = source->rows.n_rows;
    if (is_graph(source)) {
        search->route = SEARCH_GRAPH;
        return OK;
    }
    if (search->problem->tree && source->kind != MINKOWSKI) {
        bool may_pack = goal.n_nearest && goal.n_nearest < LONGEST_PACKED && source->kind != COSINE;
        bool are_close = (source->same || n_queries >= SORTED_QUERIES) &&
                         X->n_rows <= SPARSEST_PACKED * n_queries;
        search->route =
            may_pack && takes(search, SEARCH_PACKETS, are_close) ? SEARCH_PACKETS : SEARCH_TREE;
        return OK;
    }
    TRY(allocate_block_scratch(search->ctx, memory, source, n_workers, &search->blocks));
    search->route = search->problem->tree ? SEARCH_TREE : SEARCH_BLOCKS;
    if (is_sparse(X) && source->kind == COSINE) {
        bool is_thin = (double)mean_row_length(X) <= DENSEST_INDEXED * (double)X->n_cols;
        if (!takes(search, SEARCH_INVERTED, n_queries >= INDEX_QUERIES && is_thin)) return OK;
        search->route = SEARCH_INVERTED;
        return index_init(search, memory, n_workers);
    }
    if (X->n_cols > WIDEST_FILTERED) return OK;
    bool fills_lanes = n_queries >= FILTER_QUERIES;
    if (has_bit_bound(source)) {
        // The k nearest need both visits of a pair, since their reaches differ.
        if (source->same && !goal.n_nearest && takes(search, SEARCH_BIT_PAIRS, fills_lanes))
            search->route = SEARCH_BIT_PAIRS;
        else if (takes(search, SEARCH_BITS, fills_lanes)) search->route = SEARCH_BITS;
        return search->route == SEARCH_BLOCKS ? OK : bits_init(search, memory, n_workers);
    }
    if (norm_of(source) != SQUARES) return OK;
    if (takes(search, SEARCH_SCREEN, fills_lanes) || takes(search, SEARCH_SCREEN_PAIRS, false))
        TRY(screen_init(search, memory, goal, n_workers));
    if (search->map.depth || !takes(search, SEARCH_FILTER, fills_lanes)) return OK;
    search->route = SEARCH_FILTER;
    return filter_init(search, memory, n_workers);
}

status searcher_init(searcher *search, const context *ctx, arena *memory,
                     const neighbor_problem *problem, search_goal goal, int n_workers) {
    *search = (searcher){ctx, problem};
    TRY(choose_route(search, memory, goal, n_workers));
    note_route(ctx, "neighbors", "%s", route_names[search->route]);
    return OK;
}
