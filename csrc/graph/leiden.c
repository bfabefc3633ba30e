// Leiden's method (Traag, Waltman and van Eck 2019). With A the graph, k its row sums and S their
// total, it maximizes the modularity
//
//     the sum over pairs (i, j) in one community of A[i, j] / S - resolution k[i] k[j] / S^2.
//
// An iteration moves nodes, refines the communities into parts, and goes on with the graph of those
// parts. Each iteration starts from the last one's communities.
#include "graph/leiden.h"

#include "containers/union_find.h"
#include <math.h>

// A large graph's iterations end once one adds less than this to the modularity.
#define SMALL_GAIN 4e-3
// A graph of up to this size iterates while it gains anything, and from several starts, whose sizes
// add up to at most this.
#define SMALL_GRAPH 100000
#define MOST_STARTS 20
#define MOST_ITERATIONS 50
#define NODES_PER_TASK 2048

static status iterate(leiden_state *state, const level *bottom) {
    SCOPED_ARENA(memory);
    SCOPED_ARENA(held); // The present level, unless that is the bottom.
    int64_t n = bottom->g.n;
    int32_t *tops, *parts; // `tops` maps each original node to its node in the current level.
    ALLOCATE(&memory, tops, n);
    ALLOCATE(&memory, parts, n);
    for (int32_t node = 0; node < n; node++) tops[node] = node;
    level at = *bottom;
    for (;;) {
        SCOPED_ARENA(passing);
        SCOPED_ARENA(next);
        grouping communities, groups;
        TRY(move_nodes(state, &at));
        TRY(group_nodes(&passing, at.communities, at.g.n, &communities));
        if (communities.count == at.g.n) break;
        TRY(refine_communities(state, &at, &communities, parts));
        TRY(group_nodes(&passing, parts, at.g.n, &groups));
        if (groups.count == at.g.n) break;
        level fine = at;
        TRY(aggregate(state, &next, &fine, parts, &groups, &at));
        arena_release(&held);
        arena_adopt(&held, &next);
        for (int64_t node = 0; node < n; node++) tops[node] = parts[tops[node]];
    }
    for (int64_t node = 0; node < n; node++) bottom->communities[node] = at.communities[tops[node]];
    return OK;
}

typedef struct {
    const level *at;
    double *degrees;
    double *inner; // For each task: the weight of its nodes' edges within their communities.
    union_find pieces;
} node_job;

static status sum_degrees(void *argument, int64_t task, int worker) {
    (void)worker;
    const node_job *job = argument;
    const graph g = job->at->g;
    selection nodes = block_of(g.n, NODES_PER_TASK, task);
    for (int64_t node = nodes.first; node < nodes.first + nodes.count; node++) {
        double degree = g.weights ? 0 : (double)(g.starts[node + 1] - g.starts[node]);
        for (int64_t at = g.starts[node]; g.weights && at < g.starts[node + 1]; at++)
            degree += g.weights[at];
        job->degrees[node] = degree;
    }
    return OK;
}

// Joins the ends of the inner edges too, if there are `pieces`.
static status sum_inner_edges(void *argument, int64_t task, int worker) {
    (void)worker;
    const node_job *job = argument;
    const graph g = job->at->g;
    const int32_t *communities = job->at->communities;
    selection nodes = block_of(g.n, NODES_PER_TASK, task);
    double inner = 0;
    for (int32_t node = (int32_t)nodes.first; node < nodes.first + nodes.count; node++)
        for (int64_t at = g.starts[node], end = g.starts[node + 1]; at < end; at++) {
            int32_t other = g.neighbors[at];
            bool is_inner = communities[other] == communities[node];
            inner += weight_of(g.weights, at) * is_inner;
            if (job->pieces.parents && (is_inner & (other < node)))
                join_sets(job->pieces, node, other);
        }
    job->inner[task] = inner;
    return OK;
}

// With `splits`, a disconnected community is first split into its connected pieces, which can only
// raise the modularity. Refinement leaves such a community only if it finds nothing to merge.
static status find_modularity(const leiden_state *state, const level *at, double total, bool splits,
                              double *modularity) {
    SCOPED_ARENA(memory);
    int64_t n = at->g.n, n_tasks = ceil_div(n, NODES_PER_TASK);
    node_job job = {at};
    double *totals, sum = 0;
    ALLOCATE(&memory, job.inner, n_tasks);
    ALLOCATE_ZEROS(&memory, totals, n);
    if (splits) ALLOCATE(&memory, job.pieces.parents, n);
    for (int32_t node = 0; splits && node < n; node++) set_parent(job.pieces, node, node);
    TRY(parallel_for(state->ctx, n_tasks, sum_inner_edges, &job));
    for (int32_t node = 0; node < n; node++) {
        if (splits) at->communities[node] = find_root(job.pieces, node);
        totals[at->communities[node]] += at->degrees[node];
    }
    for (int64_t task = 0; task < n_tasks; task++) sum += job.inner[task];
    for (int64_t c = 0; c < n; c++) sum -= state->penalty * totals[c] * totals[c];
    *modularity = total > 0 ? sum / total : 0;
    return OK;
}

static status descend(leiden_state *state, const level *bottom, double total, double *modularity) {
    double least_gain = bottom->g.starts[bottom->g.n] <= SMALL_GRAPH ? 1e-12 : SMALL_GAIN;
    double last = -INFINITY;
    for (int32_t node = 0; node < bottom->g.n; node++) bottom->communities[node] = node;
    for (int iteration = 0; iteration < MOST_ITERATIONS; iteration++) {
        TRY(iterate(state, bottom));
        TRY(find_modularity(state, bottom, total, false, modularity));
        if (*modularity - last < least_gain) break;
        last = *modularity;
        report_progress(state->ctx, 1 - pow(0.5, iteration + 1));
    }
    return find_modularity(state, bottom, total, true, modularity);
}

status leiden(context *ctx, const graph *g, double resolution, uint64_t seed, int32_t *labels,
              double *modularity) {
    SCOPED_ARENA(memory);
    int64_t n = g->n, size = n + g->starts[n];
    // Threads gain nothing on a small graph, and each needs a tally.
    context serial = serial_context(ctx);
    leiden_state state = {size <= SMALL_GRAPH ? &serial : ctx, .rng = seeded_generator(seed, 0)};
    level bottom = {*g};
    node_job job = {&bottom};
    ALLOCATE(&memory, job.degrees, n);
    ALLOCATE(&memory, bottom.communities, n);
    ALLOCATE_ZEROS(&memory, state.tallies, state.ctx->n_threads);
    for (tally *t = state.tallies; t < state.tallies + state.ctx->n_threads; t++) {
        ALLOCATE_ZEROS(&memory, t->weights, n);
        ALLOCATE(&memory, t->labels, n + 1);
    }
    TRY(parallel_for(state.ctx, ceil_div(n, NODES_PER_TASK), sum_degrees, &job));
    bottom.degrees = job.degrees;
    double total = 0;
    for (int64_t node = 0; node < n; node++) total += bottom.degrees[node];
    state.penalty = total > 0 ? resolution / total : 0;
    for (int64_t start = 0; start < clamp_int(SMALL_GRAPH / size, 1, MOST_STARTS); start++) {
        double found;
        TRY(descend(&state, &bottom, total, &found));
        if (start > 0 && found <= *modularity) continue;
        *modularity = found;
        memcpy(labels, bottom.communities, n * sizeof *labels);
    }
    return OK;
}
