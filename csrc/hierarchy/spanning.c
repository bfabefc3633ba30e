// The edges of a minimum spanning tree, in order of length.
#include "hierarchy/spanning.h"

#include "containers/sort.h"
#include "containers/union_find.h"
#include "hierarchy/merges.h"

// Sorts the keys, and gives the index that each had.
static status sorted_order(const context *ctx, arena *memory, double *keys, int64_t count,
                           int32_t **order) {
    ALLOCATE(memory, *order, count);
    for (int32_t i = 0; i < count; i++) (*order)[i] = i;
    return sort_by_key(ctx, keys, *order, count);
}

status spanning_edges(context *ctx, const neighbor_problem *problem, const reachability *options,
                      double *cores, int32_t *ends, double *lengths) {
    SCOPED_ARENA(memory);
    merge_list merges;
    int32_t *order;
    TRY(merges_init(&merges, &memory, problem->source.rows.n_rows));
    TRY(spanning_merges(ctx, problem, options, cores, &merges));
    TRY(sorted_order(ctx, &memory, merges.heights, merges.n - 1, &order));
    for (int64_t i = 0; i < merges.n - 1; i++) {
        ends[2 * i] = merges.first[order[i]];
        ends[2 * i + 1] = merges.second[order[i]];
        lengths[i] = merges.heights[i];
    }
    return OK;
}

// Lists the edge unless it closes a cycle, and returns the end of the list.
static int32_t *offer_edge(union_find sets, int32_t a, int32_t b, int32_t *ends) {
    if (!join_sets(sets, a, b)) return ends;
    ends[0] = a;
    ends[1] = b;
    return ends + 2;
}

// Kruskal's method on the given edges and the tied ones. At equal lengths, the tied ones go first.
status settle_ties(const context *ctx, const tree_edges *given, const double *lengths,
                   const int64_t *neighbors, int64_t n_listed, const double *cores, int32_t *ends) {
    SCOPED_ARENA(memory);
    int64_t n = given->n, unchecked = 0;
    union_find sets = {0};
    double *sorted_cores;
    int32_t *rows;
    ALLOCATE(&memory, sets.parents, n);
    ALLOCATE(&memory, sorted_cores, n);
    for (int32_t row = 0; row < n; row++) {
        set_parent(sets, row, row);
        sorted_cores[row] = cores[row];
    }
    TRY(sorted_order(ctx, &memory, sorted_cores, n, &rows));
    for (int64_t rank = 0, edge = 0; rank < n || edge < n - 1;) {
        TRY(check_after(ctx, 8 * n_listed, &unchecked));
        if (rank == n || (edge < n - 1 && lengths[edge] < sorted_cores[rank])) {
            ends = offer_edge(sets, given->ends[2 * edge], given->ends[2 * edge + 1], ends);
            edge++;
            continue;
        }
        int32_t row = rows[rank++];
        for (const int64_t *other = neighbors + row * n_listed;
             other < neighbors + (row + 1) * n_listed; other++)
            if (cores[*other] <= cores[row]) ends = offer_edge(sets, row, (int32_t)*other, ends);
    }
    return OK;
}
