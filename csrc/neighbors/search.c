// Cuts a search into tasks, and sends each by its route. The two simplest routes are here.
#include "neighbors/search.h"

// A band is made of whole packets of this size for a tree, and otherwise of whole panels.
#define PACKET_UNIT 8
// A task is worth another thread if it compares at least this many pairs of coordinates.
#define SMALLEST_TASK (1 << 16)

static void search_graph(const matrix *graph, selection queries, collector *found) {
    for (int64_t i = 0; i < queries.count; i++) {
        int64_t row = selected(queries, i);
        for (int64_t at = graph->starts[row]; at < graph->starts[row + 1]; at++)
            offer(found, i, graph->columns[at], stored_value(graph, at));
    }
}

static void offer_row(const pairs *source, int64_t row, selection columns, const double *values,
                      collector *found, int64_t i) {
    double tolerance = block_tolerance(source);
    for (int64_t j = 0; j < columns.count && found->reach[i] >= 0; j += LANES) {
        mask near = lanes_at_most(vec_load(values + j), splat(found->reach[i] * tolerance));
        FOR_EACH_BIT(lane, mask_bits(near) & first_lanes(columns.count - j)) {
            int64_t column = selected(columns, j + lane);
            double distance = values[j + lane];
            if (found->only_counts && distance * tolerance < found->reach[i]) distance = 0;
            else if (tolerance > 1) distance = exact_distance(source, row, column, distance);
            offer(found, i, (int32_t)column, distance);
        }
    }
}

static status search_blocks(const searcher *search, int worker, selection queries,
                            column_block_order whole, collector *found) {
    const pairs *source = &search->problem->source;
    block_scratch *block = &search->blocks[worker];
    for (int64_t first = 0; first < queries.count; first += BLOCK_ROWS)
        for (column_block_order order = whole; order.n_left > 0;) {
            int32_t rows[BLOCK_ROWS], positions[BLOCK_ROWS], n_open = 0;
            for (int64_t i = first; i < min_int(first + BLOCK_ROWS, queries.count); i++)
                if (found->reach[i] >= 0) {
                    rows[n_open] = (int32_t)selected(queries, i);
                    positions[n_open++] = (int32_t)i;
                }
            if (n_open == 0) break;
            selection part = next_column_block(&order);
            TRY(checkpoint(search->ctx));
            TRY(distance_block(source, row_list(rows, n_open), part, block));
            for (int64_t i = 0; i < n_open; i++)
                offer_row(source, rows[i], part, block->doubles + i * block->stride, found,
                          positions[i]);
        }
    return OK;
}

// If the rows are sorted, each column on the way to a query is nearer than the last, and would
// enter its list. Golden-ratio steps spread the first blocks evenly, so that the reach falls early.
static column_block_order order_column_blocks(selection columns, bool scattered) {
    int64_t n_blocks = ceil_div(columns.count, BLOCK_COLUMNS);
    int64_t step = scattered ? 1 + (int64_t)(0.382 * (double)n_blocks) : 1;
    while (n_blocks && common_divisor(n_blocks, step) > 1) step++;
    return (column_block_order){columns, n_blocks, n_blocks, 0, step};
}

static status search_by_route(const searcher *search, int worker, selection queries,
                              selection columns, collector *found) {
    const pairs *source = &search->problem->source;
    column_block_order order = order_column_blocks(columns, found->n_nearest > 0);
    switch (search->route) {
    case SEARCH_TREE:
    case SEARCH_PACKETS: return search_tree(search, worker, queries, found);
    case SEARCH_SCREEN:
    case SEARCH_SCREEN_PAIRS: return search_screened(search, worker, queries, order, found);
    case SEARCH_BITS:
    case SEARCH_BIT_PAIRS: return search_bits(search, worker, queries, order, found);
    case SEARCH_GRAPH: search_graph(&source->rows, queries, found); return OK;
    case SEARCH_INVERTED:
        if (columns.index || columns.count < source->columns.n_rows) break;
        return search_index(search, worker, queries, found);
    case SEARCH_FILTER: TRY(search_filtered(search, worker, queries, &order, found)); break;
    default: break;
    }
    return search_blocks(search, worker, queries, order, found);
}

// Searches for a query that is a zero row. It ties with every other column, so bounds cannot help.
static void offer_to_zero_row(const pairs *source, int64_t row, selection columns, collector *found,
                              int64_t i) {
    bool finds_itself = source->same && !columns.index && row >= columns.first &&
                        row < columns.first + columns.count;
    if (finds_itself) offer(found, i, (int32_t)row, 0);
    for (int64_t j = 0; j < columns.count; j++) {
        int32_t column = (int32_t)selected(columns, j);
        bool is_itself = source->same && column == row;
        if (is_itself && finds_itself) continue;
        bool was_wanted = offer(found, i, column, is_itself ? 0 : 1);
        if (!was_wanted && !columns.index) break; // Later columns would lose the tie too.
    }
}

status search_band(const searcher *search, int worker, selection queries, selection columns,
                   collector *found) {
    const pairs *source = &search->problem->source;
    if (source->kind != COSINE) return search_by_route(search, worker, queries, columns, found);
    double reaches[BAND_ROWS];
    for (int64_t i = 0; i < queries.count; i++) {
        if (!is_zero_row(&source->rows, selected(queries, i))) continue;
        TRY(checkpoint(search->ctx));
        offer_to_zero_row(source, selected(queries, i), columns, found, i);
        reaches[i] = found->reach[i];
        found->reach[i] = -1;
    }
    TRY(search_by_route(search, worker, queries, columns, found));
    for (int64_t i = 0; i < queries.count; i++)
        if (is_zero_row(&source->rows, selected(queries, i))) found->reach[i] = reaches[i];
    return OK;
}

// Unit rows are at most 2 apart, and a zero row is put at least this far from any other row.
#define ZERO_ROW_SPACING 4

status isolate_zero_rows(arena *memory, const matrix *X, matrix *out) {
    int64_t n = X->n_rows, d = X->n_cols, n_zero_rows = 0;
    *out = *X;
    for (int64_t row = 0; X->row_scale && row < n; row++) n_zero_rows += is_zero_row(X, row);
    if (n_zero_rows == 0) return OK;
    double *points, coordinate = 1;
    ALLOCATE(memory, points, n * d);
    for (int64_t row = 0; row < n; row++) {
        for (int64_t j = 0; j < d; j++) points[row * d + j] = dense_value(X, row, j);
        if (is_zero_row(X, row)) points[row * d] = coordinate += ZERO_ROW_SPACING;
    }
    *out = dense_matrix(points, FLOAT64, n, d);
    return OK;
}

// Nearby queries visit the same nodes, so the queries are sorted by a k-d tree of their own.
// Queries of packed bits are sorted by popcount, so that a band can skip columns by theirs.
static status order_queries(search_plan *plan, const context *ctx, arena *memory,
                            const neighbor_problem *problem) {
    const matrix *queries = &problem->source.rows;
    plan->queries = row_range(0, queries->n_rows);
    if (has_bit_bound(&problem->source) && queries->n_rows >= SORTED_QUERIES &&
        queries->n_cols <= WIDEST_FILTERED) {
        int32_t *order;
        ALLOCATE(memory, order, queries->n_rows);
        plan->queries.index = order;
        return order_by_popcount(ctx, queries, order);
    }
    if (!problem->tree) return OK;
    if (problem->source.same) {
        plan->queries.index = problem->tree->rows;
    } else if (queries->n_rows >= SORTED_QUERIES) {
        SCOPED_ARENA(passing);
        kd_tree sorted;
        int32_t *order;
        ALLOCATE(memory, order, queries->n_rows);
        TRY(plant_tree(ctx, &passing, queries, 0, &sorted));
        plan->queries.index = memcpy(order, sorted.rows, queries->n_rows * sizeof *order);
    }
    return OK;
}

status plan_search(search_plan *plan, const context *ctx, arena *memory,
                   const neighbor_problem *problem, search_goal goal, int64_t most_band_rows) {
    const pairs *source = &problem->source;
    int64_t n_queries = source->rows.n_rows, n_columns = source->columns.n_rows;
    bool by_query = problem->tree || is_graph(source);
    TRY(order_queries(plan, ctx, memory, problem));
    // The threads get equally many bands, of nearly equal sizes.
    plan->unit = min_int(most_band_rows, by_query ? PACKET_UNIT : SCREEN_STRIP);
    int64_t n_units = ceil_div(n_queries, plan->unit);
    int64_t n_bands = ceil_div(n_units, most_band_rows / plan->unit);
    plan->n_bands = min_int(n_units, round_up(n_bands, ctx->n_threads));
    plan->band_rows = ceil_div(n_units, plan->n_bands) * plan->unit;
    // With few queries, the columns must be divided too, to keep all threads busy.
    int64_t affordable = 1 + n_columns * mean_row_length(&source->columns) / SMALLEST_TASK;
    int64_t n_shares = by_query ? 1 : clamp_int(ctx->n_threads / plan->n_bands, 1, affordable);
    plan->share = round_up(ceil_div(n_columns, n_shares), BLOCK_COLUMNS);
    plan->n_shares = ceil_div(n_columns, plan->share);
    plan->n_tasks = plan->n_bands * plan->n_shares;
    plan->n_workers = workers_for(ctx, plan->n_tasks);
    return searcher_init(&plan->search, ctx, memory, problem, goal, plan->n_workers);
}
