// DBSCAN's choice of route, and the route for precomputed distances.
#include "density/dbscan.h"

#define ROWS_PER_TASK 64

// A precomputed table need not be symmetric, as a k-nearest graph is not. Clusters therefore grow
// along its rows from the lowest core row on, as in the original method.

// Runs the body for each column within eps of `row`. In a graph, a row is its own neighbor unless
// the diagonal says otherwise.
#define FOR_EACH_NEIGHBOR(task, row, column)                                                       \
    for (int64_t at_ = row_start(task, row), end_ = row_start(task, (row) + 1), column;            \
         (at_ = next_near(task, at_, end_)) < end_ && (column = column_at(task, row, at_), 1);     \
         at_++)

INLINE const matrix *table_of(const dbscan_task *task) { return &task->problem->source.rows; }

INLINE int64_t row_start(const dbscan_task *task, int64_t row) {
    return is_sparse(table_of(task)) ? table_of(task)->starts[row] : row * task->n;
}

INLINE int64_t column_at(const dbscan_task *task, int64_t row, int64_t at) {
    return is_sparse(table_of(task)) ? table_of(task)->columns[at] : at - row * task->n;
}

INLINE int64_t next_near(const dbscan_task *task, int64_t at, int64_t end) {
    const matrix *table = table_of(task);
    for (; at < end; at += LANES) {
        int64_t count = min_int(LANES, end - at);
        vec distances = wide_load_first_as(table->type, table->values, at, count);
        unsigned near = mask_bits(lanes_at_most(distances, splat(task->eps))) & first_lanes(count);
        if (near) return at + __builtin_ctz(near);
    }
    return end;
}

static bool lacks_diagonal(const matrix *table, int64_t row) {
    if (!is_sparse(table)) return false;
    for (int64_t at = table->starts[row]; at < table->starts[row + 1]; at++)
        if (table->columns[at] == row) return false;
    return true;
}

static status find_cores(void *argument, int64_t number, int worker) {
    (void)worker;
    const dbscan_task *task = argument;
    selection rows = block_of(task->n, ROWS_PER_TASK, number);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        mass total = {lacks_diagonal(table_of(task), row) ? weight_of(task->weights, row) : 0, 0};
        FOR_EACH_NEIGHBOR(task, row, column) {
            add_mass(&total, weight_of(task->weights, column));
            if (task->monotone && is_dense(task, total)) break;
        }
        task->is_core[row] = is_dense(task, total);
        task->labels[row] = NOISE;
    }
    return OK;
}

static status dbscan_on_table(const dbscan_task *task) {
    SCOPED_ARENA(memory);
    int32_t *frontier;
    ALLOCATE(&memory, frontier, task->n);
    TRY(parallel_for(task->ctx, ceil_div(task->n, ROWS_PER_TASK), find_cores, (void *)task));
    for (int32_t seed = 0, n_expanded = 0; seed < task->n; seed++) {
        if (!task->is_core[seed] || task->labels[seed] != NOISE) continue;
        task->labels[seed] = frontier[0] = seed;
        for (int64_t n_open = 1; n_open > 0;) {
            int64_t row = frontier[--n_open];
            if (n_expanded++ % ROWS_PER_TASK == 0) TRY(checkpoint(task->ctx));
            FOR_EACH_NEIGHBOR(task, row, column) {
                if (task->labels[column] != NOISE) continue;
                task->labels[column] = seed;
                if (task->is_core[column]) frontier[n_open++] = (int32_t)column;
            }
        }
    }
    return OK;
}

// Replaces each label, a cluster's lowest core row, by that cluster's number. Meanwhile the numbers
// are stored as -2 - number.
static void number_clusters(int64_t *labels, int64_t n) {
    int64_t n_clusters = 0;
    for (int64_t row = 0; row < n; row++)
        if (labels[row] == row) labels[row] = -2 - n_clusters++;
    for (int64_t row = 0; row < n; row++)
        if (labels[row] >= 0) labels[row] = labels[labels[row]];
    for (int64_t row = 0; row < n; row++) labels[row] = -2 - labels[row];
}

status dbscan(context *ctx, const neighbor_problem *problem, const dbscan_options *options,
              int64_t *labels, uint8_t *is_core) {
    int64_t n = problem->source.rows.n_rows;
    dbscan_task task = {ctx,  problem, n,      options->eps, options->min_samples, options->weights,
                        true, labels,  is_core};
    for (int64_t row = 0; task.weights && row < n; row++) task.monotone &= task.weights[row] >= 0;
    // The tree keeps zero rows apart from all others, which is right only for an eps below 1.
    bool use_tree = options->use_tree;
    for (int64_t row = 0; problem->source.kind == COSINE && task.eps >= 1 && row < n; row++)
        use_tree &= !is_zero_row(&problem->source.rows, row);
    if (problem->source.kind == PRECOMPUTED) TRY(dbscan_on_table(&task));
    else TRY(use_tree ? dbscan_on_tree(&task) : dbscan_on_tiles(&task));
    number_clusters(labels, n);
    return OK;
}
