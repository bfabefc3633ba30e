// Single linkage is the minimum spanning tree with its edges sorted (Gower and Ross 1969). This
// file chooses the method, and implements Prim's, which needs only distances, and each of them
// once.
#include "hierarchy/frontier.h"
#include "neighbors/neighbors.h"

typedef struct {
    frontier outside;
    // For each position in `outside`, these are its cheapest edge into the tree and its core
    // distance.
    double *keys, *cores;
    double *sources; // That edge's row in the tree.
} prim_state;

static void relax(prim_state *p, int32_t row, double core, double alpha, const double *distances) {
    for (int64_t i = 0; i < p->outside.count; i += LANES) {
        vec distance = alpha == 1 ? vec_load(distances + i) : vec_load(distances + i) / alpha;
        // A NaN distance, which a metric for missing values can give, is no edge.
        mask known = lanes_equal(distance, distance);
        vec weight = vec_max(vec_max(distance, vec_load(p->cores + i)), splat(core)),
            key = vec_load(p->keys + i);
        vec sources = vec_load(p->sources + i);
        mask wins_tie = lanes_equal(weight, key) & lanes_less(splat(row), sources);
        mask better = (lanes_less(weight, key) | wins_tie) & known;
        vec_store(p->keys + i, vec_where(better, weight, key));
        vec_store(p->sources + i, vec_where(better, splat(row), sources));
    }
}

status prim(context *ctx, const pairs *source, block_scratch *scratch, selection rows, double alpha,
            const double *cores, merge_list *merges) {
    SCOPED_ARENA(memory);
    int64_t n = rows.count;
    int32_t row = (int32_t)selected(rows, 0);
    prim_state p;
    TRY(frontier_init(&p.outside, ctx, &memory, source, scratch, n));
    ALLOCATE(&memory, p.keys, n);
    ALLOCATE(&memory, p.cores, n);
    ALLOCATE(&memory, p.sources, n);
    p.outside.count = n - 1;
    for (int64_t i = 0; i < p.outside.count; i++) {
        p.outside.rows[i] = (int32_t)selected(rows, i + 1);
        p.keys[i] = INFINITY;
        p.cores[i] = cores[p.outside.rows[i]];
        p.sources[i] = row;
    }
    while (p.outside.count > 0) {
        const double *distances;
        TRY(distances_from(&p.outside, row, p.keys, &distances));
        relax(&p, row, cores[row], alpha, distances);
        int64_t next = next_position(&p.outside, p.keys), last = p.outside.count - 1;
        row = p.outside.rows[next];
        record_merge(merges, (int32_t)p.sources[next], row, p.keys[next]);
        p.keys[next] = p.keys[last];
        p.cores[next] = p.cores[last];
        p.sources[next] = p.sources[last];
        remove_position(&p.outside, next);
        double left = (double)last / (double)n;
        report_progress(ctx, 1 - left * left);
    }
    return OK;
}

// Borůvka's method kept the zero rows of a cosine problem far away. Each is really at distance 1
// from every row, which gives a shortcut for any longer edge. This applies those shortcuts. It
// returns false, and changes nothing, if a zero row would also lower another row's core distance.
static bool restore_zero_rows(const matrix *X, const reachability *options, double *cores,
                              merge_list *merges) {
    bool has_zero_rows = false, has_far_core = false;
    for (int64_t row = 0; X->row_scale && row < X->n_rows; row++) {
        has_zero_rows |= is_zero_row(X, row);
        has_far_core |= !is_zero_row(X, row) && cores[row] > 1;
    }
    if (!has_zero_rows || has_far_core) return !has_zero_rows;
    double core = options->min_samples > 1, shortcut = larger(core, 1 / options->alpha);
    for (int64_t row = 0; row < X->n_rows; row++)
        if (is_zero_row(X, row)) cores[row] = core;
    for (int64_t i = 0; i < X->n_rows - 1; i++)
        merges->heights[i] = smaller(merges->heights[i], shortcut);
    return true;
}

status spanning_merges(context *ctx, const neighbor_problem *problem, const reachability *options,
                       double *cores, merge_list *merges) {
    if (options->use_tree) {
        note_route(ctx, "spanning_tree", "boruvka");
        TRY(boruvka(ctx, problem, options, cores, merges));
        if (restore_zero_rows(&problem->source.rows, options, cores, merges)) return OK;
    }
    bool is_done;
    merges->count = 0;
    TRY(screened_prim(ctx, problem, options, cores, merges, &is_done));
    note_route(ctx, "spanning_tree", is_done ? "screened_prim" : "prim");
    if (is_done) return OK;
    if (!options->core_rows) memset(cores, 0, merges->n * sizeof *cores);
    context quiet = {.n_threads = ctx->n_threads, .root = ctx->root};
    if (options->min_samples > 1 && !options->core_rows)
        TRY(knn(&quiet, problem, options->min_samples - 1, true, &(knn_output){.farthest = cores}));
    SCOPED_ARENA(memory);
    block_scratch *scratch;
    TRY(allocate_block_scratch(ctx, &memory, &problem->source, ctx->n_threads, &scratch));
    return prim(ctx, &problem->source, scratch, row_range(0, merges->n), options->alpha, cores,
                merges);
}

status single_linkage(context *ctx, const neighbor_problem *problem, const reachability *options,
                      double *cores, double *Z) {
    SCOPED_ARENA(memory);
    merge_list merges;
    TRY(merges_init(&merges, &memory, problem->source.rows.n_rows));
    TRY(spanning_merges(ctx, problem, options, cores, &merges));
    return write_linkage(ctx, &merges, true, Z);
}
