// The neighbor engine. It hands a collector every pair that is within a query's reach, with the
// exact distance, and the collector may shorten that reach as it goes. k nearest, radius queries
// and DBSCAN are collectors; the tree, the screen, the filter, the inverted index and plain blocks
// are routes, and every route offers the same pairs with the same bits.
#pragma once

#include "neighbors/kd_tree.h"
#include "screen/screen.h"

// This many queries are searched together, which repays reading and staging the columns.
#define BAND_ROWS SCREEN_QUERIES

typedef struct {
    pairs source;        // Queries are its rows. A sparse PRECOMPUTED table holds all near pairs.
    double magnitude;    // The largest absolute coordinate on either side.
    const kd_tree *tree; // The tree indexes the columns. It is NULL for brute force.
} neighbor_problem;

INLINE bool is_graph(const pairs *source) {
    return source->kind == PRECOMPUTED && is_sparse(&source->rows);
}

typedef struct collector {
    // `i` is the query's index in its band.
    void (*take)(struct collector *self, int64_t i, int32_t column, double distance);
    double reach[BAND_ROWS];     // It is negative once a query needs no more neighbors.
    int32_t last_tie[BAND_ROWS]; // At exactly the reach, higher columns are not wanted.
    int64_t n_nearest;           // If positive, only so many of the nearest pairs matter.
    bool only_counts; // If so, a pair that is certainly within reach may come with the distance 0.
} collector;

INLINE void open_collector(collector *found, int64_t n_queries, double reach, int64_t n_nearest) {
    found->n_nearest = n_nearest;
    found->only_counts = false;
    for (int64_t i = 0; i < n_queries; i++) {
        found->reach[i] = reach;
        found->last_tie[i] = INT32_MAX;
    }
}

// Passes a pair to the collector if it is within reach, and returns whether it was.
INLINE bool offer(collector *found, int64_t i, int32_t column, double distance) {
    if (!(distance <= found->reach[i]) ||
        (distance == found->reach[i] && column > found->last_tie[i]))
        return false;
    found->take(found, i, column, distance);
    return true;
}

// plan.c chooses between these. Tests and benchmarks can force them, as the routes of "neighbors".
typedef enum {
    SEARCH_BLOCKS,   // Every distance is computed. This serves any metric.
    SEARCH_GRAPH,    // The pairs are read from a sparse precomputed table.
    SEARCH_TREE,     // The queries go through a k-d tree one by one.
    SEARCH_PACKETS,  // They go a vector at a time. Only `knn` does that; a band goes one by one.
    SEARCH_INVERTED, // Sparse rows go through an inverted index.
    SEARCH_FILTER,   // Products of floats rule out most pairs.
    SEARCH_SCREEN,   // Products of bytes do.
    SEARCH_SCREEN_PAIRS, // As SEARCH_SCREEN, and `search_pairs` may visit each pair of one set
                         // once.
    SEARCH_BITS,         // Counts of shared bits rule out most pairs.
    SEARCH_BIT_PAIRS,    // As SEARCH_BITS, and `search_pairs` may visit each pair of one set once.
    N_SEARCH_ROUTES,
} search_route;

// Sorted queries share their traversals of a tree, or at least the caches. Fewer than this do not
// repay the sort.
#define SORTED_QUERIES 512
// The error bounds of floats, and the scratch memory for a band, grow with the width. Wider rows,
// in features or in bytes of packed bits, go by blocks.
#define WIDEST_FILTERED 8192

typedef struct {
    const context *ctx;
    const neighbor_problem *problem;
    block_scratch *blocks;       // For each worker.
    struct filter_state *filter; // It is NULL on other routes.
    screen map;
    screened_rows screened;       // The columns, if `map` has a depth.
    screen_band *bands;           // For each worker.
    bool is_among_columns;        // The queries are the columns.
    struct inverted_index *index; // It is NULL on other routes.
    search_route route;
    struct bit_index *bits; // It is NULL on other routes.
} searcher;

// A goal describes what will be searched for. It only decides what is worth preparing.
typedef struct {
    int64_t n_nearest; // If it is 0, the search wants all columns within the radius.
    double radius;
    bool replaces_doubles; // Without a screen, the caller would compute every distance.
} search_goal;

// Chooses the route, and prepares it.
status searcher_init(searcher *search, const context *ctx, arena *memory,
                     const neighbor_problem *problem, search_goal goal,
                     int n_workers) PER_ISA(searcher_init);

// Searches at most BAND_ROWS queries against these columns, or against all columns if the problem
// has a tree or a precomputed graph.
status search_band(const searcher *search, int worker, selection queries, selection columns,
                   collector *found) PER_ISA(search_band);

// A plan divides a search into tasks. Each is one band of queries against one share of the columns.
typedef struct {
    searcher search;
    selection queries; // In the order that suits the route.
    // A band has at most `band_rows` queries. All but the last have a multiple of `unit`.
    int64_t unit, band_rows, n_bands, share, n_shares, n_tasks;
    int n_workers;
} search_plan;

status plan_search(search_plan *plan, const context *ctx, arena *memory,
                   const neighbor_problem *problem, search_goal goal,
                   int64_t most_band_rows) PER_ISA(plan_search);

INLINE selection queries_of(const search_plan *plan, int64_t task) {
    int64_t band = task / plan->n_shares, n_units = ceil_div(plan->queries.count, plan->unit);
    int64_t first = band * n_units / plan->n_bands, end = (band + 1) * n_units / plan->n_bands;
    return slice(plan->queries, first * plan->unit, (end - first) * plan->unit);
}

INLINE selection columns_of(const search_plan *plan, int64_t task) {
    return block_of(plan->search.problem->source.columns.n_rows, plan->share,
                    task % plan->n_shares);
}

INLINE status search_task(const search_plan *plan, int64_t task, int worker, collector *found) {
    return search_band(&plan->search, worker, queries_of(plan, task), columns_of(plan, task),
                       found);
}

// The rest of this file declares the routes.

status search_tree(const searcher *search, int worker, selection queries,
                   collector *found) PER_ISA(search_tree);

// The order in which brute force visits the blocks of columns: `step` blocks apart, wrapping
// around, until it has seen each once.
typedef struct {
    selection columns;
    int64_t n_blocks, n_left, next, step;
} column_block_order;

INLINE selection next_column_block(column_block_order *order) {
    selection block = slice(order->columns, order->next * BLOCK_COLUMNS, BLOCK_COLUMNS);
    order->next = (order->next + order->step) % order->n_blocks;
    order->n_left--;
    return block;
}

status filter_init(searcher *search, arena *memory, int n_workers) PER_ISA(filter_init);

// It stops early, leaving blocks in `order`, if the filter lets too many pairs through.
status search_filtered(const searcher *search, int worker, selection queries,
                       column_block_order *order, collector *found) PER_ISA(search_filtered);

// Sets `map`. If that has a depth, it prepares the screen and sets the route.
status screen_init(searcher *search, arena *memory, search_goal goal,
                   int n_workers) PER_ISA(screen_init);

status search_screened(const searcher *search, int worker, selection queries,
                       column_block_order order, collector *found) PER_ISA(search_screened);

// Converts a distance under the problem's metric to a radius for its screen. For packed bits a
// radius is the distance itself, rounded up.
INLINE float radius_of_reach(const searcher *search, double reach) {
    if (search->bits) return (float)fmin(reach, 2) * (1 + 0x1p-22f);
    double reduced = reduced_bound(&search->problem->source, reach, 1);
    return screen_radius(&search->map, reduced < 0 ? -1 : sqrt(reduced));
}

// When the queries are the columns, each pair is computed once, and serves both of its rows.
typedef struct pair_collector {
    // Gets every pair of different rows that is within the radius of either, and some others. It
    // runs on any thread. It may shrink radii, and a false result ends the search.
    bool (*take)(struct pair_collector *self, int32_t a, int32_t b, double distance);
    _Atomic float *radii; // It has a radius for each row, or is NULL if all rows use `radius`.
    float radius;
    int64_t n_nearest; // If positive, only so many of each row's nearest others matter.
    atomic_bool has_ended;
} pair_collector;

INLINE float radius_of_row(const pair_collector *found, int64_t row) {
    return found->radii ? atomic_load_explicit(&found->radii[row], memory_order_relaxed)
                        : found->radius;
}

// If two threads race, either may win, because both radii are valid.
INLINE void shrink_radius(pair_collector *found, int64_t row, float radius) {
    if (radius < radius_of_row(found, row))
        atomic_store_explicit(&found->radii[row], radius, memory_order_relaxed);
}

INLINE bool can_search_pairs(const searcher *search) {
    return search->route == SEARCH_SCREEN_PAIRS || search->route == SEARCH_BIT_PAIRS;
}

status search_pairs(context *ctx, const searcher *search, int n_workers,
                    pair_collector *found) PER_ISA(search_pairs);

// Does the same for the pairs between a block of columns and the `queries`, which the band holds
// already. If they are one block, `is_own` has each pair taken once.
status search_block_pairs(const searcher *search, screen_band *band, selection queries,
                          selection columns, bool is_own,
                          pair_collector *found) PER_ISA(search_block_pairs);

// Returns whether `search_bits` can rule pairs out under this metric.
INLINE bool has_bit_bound(const pairs *source) {
    return source->n_bits && source->kind != RUSSELL_RAO && source->kind != YULE;
}

status bits_init(searcher *search, arena *memory, int n_workers) PER_ISA(bits_init);

// Writes the order of packed rows by the number of bits that are set, and then by row.
status order_by_popcount(const context *ctx, const matrix *X,
                         int32_t *order) PER_ISA(order_by_popcount);

status search_bits(const searcher *search, int worker, selection queries, column_block_order order,
                   collector *found) PER_ISA(search_bits);

// This is `search_pairs` for packed bits. All rows must have one radius.
status search_bit_pairs(context *ctx, const searcher *search, int n_workers,
                        pair_collector *found) PER_ISA(search_bit_pairs);

status index_init(searcher *search, arena *memory, int n_workers) PER_ISA(index_init);

// Searches the queries against all columns, through the inverted index.
status search_index(const searcher *search, int worker, selection queries,
                    collector *found) PER_ISA(search_index);
