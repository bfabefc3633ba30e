// OPTICS (Ankerst and others 1999) is Prim's method under max(core(a), d(a, b)): it takes the
// waiting row of the least reach, and lowers the others' reaches by it. Ties: the lowest row.
//
// It shares the frontier with `prim`, but not the loop. Its weights are not symmetric, and a row's
// predecessor is the earliest that gave its reach, as in the paper.
#include "containers/equal_rows.h"
#include "containers/heap.h"
#include "density/density.h"
#include "hierarchy/frontier.h"

// Sparse distances from a block are inexact, so each one that may matter is recomputed.
static void lower_reaches(const frontier *waiting, const optics_walk *walk, int32_t row,
                          const double *distances, double *reaches) {
    double core = walk->cores[row], shrunk = 1 / block_tolerance(waiting->source);
    for (int64_t i = 0; i < waiting->count; i += LANES) {
        vec distance = vec_load(distances + i) * shrunk, reach = vec_load(reaches + i);
        mask may_lower = lanes_less(distance, reach) & lanes_less(splat(core), reach) &
                         lanes_at_most(distance, splat(walk->max_eps));
        FOR_EACH_BIT(lane, mask_bits(may_lower) & first_lanes(waiting->count - i)) {
            int32_t other = waiting->rows[i + lane];
            double exact = exact_distance(waiting->source, row, other, distances[i + lane]);
            if (!(exact < reaches[i + lane] && exact <= walk->max_eps)) continue;
            reaches[i + lane] = larger(exact, core);
            walk->predecessors[other] = row;
        }
    }
}

static status optics_by_rows(context *ctx, const pairs *source, const optics_walk *walk) {
    SCOPED_ARENA(memory);
    int64_t n = source->rows.n_rows;
    frontier waiting;
    block_scratch *scratch;
    double *reaches; // This is indexed by position in `waiting`.
    TRY(allocate_block_scratch(ctx, &memory, source, ctx->n_threads, &scratch));
    TRY(frontier_init(&waiting, ctx, &memory, source, scratch, n));
    ALLOCATE_ZEROS(&memory, reaches, n);
    int32_t *numbers; // Equal rows share one. Only the first of them can lower a reach.
    bool *has_offered;
    int64_t n_distinct = n;
    ALLOCATE(&memory, numbers, n);
    for (int32_t row = 0; row < n; row++) {
        waiting.rows[waiting.count++] = numbers[row] = row;
        reaches[row] = INFINITY;
    }
    if (source->kind != PRECOMPUTED && source->kind != CALLBACK)
        TRY(number_distinct_rows(ctx, &source->rows, numbers, &n_distinct));
    ALLOCATE_ZEROS(&memory, has_offered, n_distinct);
    for (int64_t step = 0, unchecked = 0; step < n; step++) {
        int64_t position = next_position(&waiting, reaches);
        int32_t row = waiting.rows[position];
        walk->order[step] = row;
        walk->reaches[row] = reaches[position];
        remove_position(&waiting, position);
        reaches[position] = reaches[waiting.count];
        TRY(check_after(ctx, waiting.count, &unchecked));
        if (walk->cores[row] == INFINITY || waiting.count == 0) continue;
        if (has_offered[numbers[row]]) continue;
        has_offered[numbers[row]] = true;
        const double *distances;
        TRY(distances_from(&waiting, row, reaches, &distances));
        lower_reaches(&waiting, walk, row, distances, reaches);
        double left = (double)waiting.count / (double)n;
        report_progress(ctx, 1 - left * left);
    }
    return OK;
}

// A row is pushed again whenever its reachability falls, and only its first pop counts.
static status optics_by_graph(context *ctx, const matrix *graph, const optics_walk *walk) {
    SCOPED_ARENA(memory);
    int64_t n = graph->n_rows, unchecked = 0;
    heap waiting = {0};
    bool *is_taken;
    ALLOCATE(&memory, waiting.keys, n + n_stored(graph));
    ALLOCATE(&memory, waiting.items, n + n_stored(graph));
    ALLOCATE_ZEROS(&memory, is_taken, n);
    for (int32_t row = 0; row < n; row++)
        heap_push(&waiting, LEAST_ON_TOP, walk->reaches[row] = INFINITY, row);
    for (int64_t step = 0; step < n;) {
        int32_t row = heap_pop(&waiting, LEAST_ON_TOP);
        TRY(check_after(ctx, 64, &unchecked));
        if (is_taken[row]) continue;
        is_taken[walk->order[step++] = row] = true;
        for (int64_t at = graph->starts[row]; at < graph->starts[row + 1]; at++) {
            int32_t other = graph->columns[at];
            double distance = stored_value(graph, at), reach = larger(walk->cores[row], distance);
            if (is_taken[other] || !(reach < walk->reaches[other] && distance <= walk->max_eps))
                continue;
            heap_push(&waiting, LEAST_ON_TOP, walk->reaches[other] = reach, other);
            walk->predecessors[other] = row;
        }
    }
    return OK;
}

status optics(context *ctx, const neighbor_problem *problem, const optics_walk *walk) {
    const pairs *source = &problem->source;
    for (int64_t row = 0; row < source->rows.n_rows; row++) walk->predecessors[row] = -1;
    if (problem->tree) return optics_by_tree(ctx, problem, walk);
    if (source->kind == PRECOMPUTED && is_sparse(&source->rows))
        return optics_by_graph(ctx, &source->rows, walk);
    return optics_by_rows(ctx, source, walk);
}
