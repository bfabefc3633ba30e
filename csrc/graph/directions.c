// From directed lists of neighbors to a symmetric graph: each node's outgoing and incoming edges
// are merged. A transpose sorts its lists, so two of them put both directions in order.
#include "graph/graph.h"

#include "runtime/memory.h"

// Edges are first sorted into buckets of this many end nodes, each of which then fits in the cache.
#define BUCKET_NODES 1024
// Each stretch of start nodes counts its own edges for each bucket.
#define MOST_STRETCHES 256

typedef struct {
    int32_t start, end;
} edge;

typedef struct {
    graph g;
    graph_output out;
    int64_t n_buckets, stretch_nodes;
    int64_t *cursors; // Stretches x buckets: first counts of edges, and then positions in `edges`.
    int64_t *bucket_starts;
    edge *edges;
    double *weights;
} transpose_job;

static status count_edges(void *argument, int64_t stretch, int worker) {
    (void)worker;
    const transpose_job *job = argument;
    selection nodes = block_of(job->g.n, job->stretch_nodes, stretch);
    int64_t *counts = job->cursors + stretch * job->n_buckets;
    int64_t end = job->g.starts[nodes.first + nodes.count];
    for (int64_t at = job->g.starts[nodes.first]; at < end; at++)
        counts[job->g.neighbors[at] / BUCKET_NODES]++;
    return OK;
}

static status fill_buckets(void *argument, int64_t stretch, int worker) {
    (void)worker;
    const transpose_job *job = argument;
    const graph g = job->g;
    selection nodes = block_of(g.n, job->stretch_nodes, stretch);
    int64_t *cursors = job->cursors + stretch * job->n_buckets;
    for (int64_t node = nodes.first; node < nodes.first + nodes.count; node++)
        for (int64_t at = g.starts[node], end = g.starts[node + 1]; at < end; at++) {
            int64_t to = cursors[g.neighbors[at] / BUCKET_NODES]++;
            job->edges[to] = (edge){(int32_t)node, g.neighbors[at]};
            if (g.weights) job->weights[to] = g.weights[at];
        }
    return OK;
}

static status sort_bucket(void *argument, int64_t bucket, int worker) {
    (void)worker;
    const transpose_job *job = argument;
    selection nodes = block_of(job->g.n, BUCKET_NODES, bucket);
    int64_t first = job->bucket_starts[bucket], end = job->bucket_starts[bucket + 1];
    int64_t cursors[BUCKET_NODES + 1] = {first};
    for (int64_t at = first; at < end; at++) cursors[job->edges[at].end - nodes.first + 1]++;
    for (int64_t i = 0; i < nodes.count; i++)
        job->out.starts[nodes.first + i + 1] = cursors[i + 1] += cursors[i];
    for (int64_t at = first; at < end; at++) {
        int64_t to = cursors[job->edges[at].end - nodes.first]++;
        job->out.neighbors[to] = job->edges[at].start;
        if (job->g.weights) job->out.weights[to] = job->weights[at];
    }
    return OK;
}

static status transpose(const context *ctx, arena *kept, const graph *g, graph *result) {
    SCOPED_ARENA(memory);
    transpose_job job = {*g, .n_buckets = ceil_div(g->n, BUCKET_NODES)};
    ALLOCATE_ZEROS(kept, job.out.starts, g->n + 1);
    ALLOCATE(kept, job.out.neighbors, g->starts[g->n]);
    if (g->weights) ALLOCATE(kept, job.out.weights, g->starts[g->n]);
    *result = (graph){g->n, job.out.starts, job.out.neighbors, job.out.weights};
    job.stretch_nodes = max_int(BUCKET_NODES, ceil_div(g->n, MOST_STRETCHES));
    int64_t n_stretches = ceil_div(g->n, job.stretch_nodes), position = 0;
    ALLOCATE_ZEROS(&memory, job.cursors, n_stretches * job.n_buckets);
    ALLOCATE_ZEROS(&memory, job.bucket_starts, job.n_buckets + 1);
    ALLOCATE(&memory, job.edges, g->starts[g->n]);
    ALLOCATE(&memory, job.weights, g->weights ? g->starts[g->n] : 0);
    TRY(parallel_for(ctx, n_stretches, count_edges, &job));
    for (int64_t bucket = 0; bucket < job.n_buckets; bucket++) {
        for (int64_t stretch = 0; stretch < n_stretches; stretch++) {
            int64_t *cursor = &job.cursors[stretch * job.n_buckets + bucket], count = *cursor;
            *cursor = position;
            position += count;
        }
        job.bucket_starts[bucket + 1] = position;
    }
    TRY(touch_pages(ctx, job.edges, position * sizeof *job.edges));
    TRY(touch_pages(ctx, job.weights, g->weights ? position * sizeof *job.weights : 0));
    TRY(parallel_for(ctx, n_stretches, fill_buckets, &job));
    return parallel_for(ctx, job.n_buckets, sort_bucket, &job);
}

typedef struct {
    graph a, b;
    double mix_ratio;
    graph_output out;
    bool is_counting;
} join_job;

static status join_lists(void *argument, int64_t task, int worker) {
    (void)worker;
    const join_job job = *(join_job *)argument;
    selection nodes = block_of(job.a.n, BUCKET_NODES, task);
    for (int64_t node = nodes.first; node < nodes.first + nodes.count; node++) {
        int64_t i = job.a.starts[node], j = job.b.starts[node];
        int64_t a_end = job.a.starts[node + 1], b_end = job.b.starts[node + 1];
        int64_t to = job.is_counting ? 0 : job.out.starts[node];
        while (i < a_end || j < b_end) {
            int32_t in_a = i < a_end ? job.a.neighbors[i] : INT32_MAX;
            int32_t in_b = j < b_end ? job.b.neighbors[j] : INT32_MAX;
            double p = weight_of(job.a.weights, i < a_end ? i : 0) * (in_a <= in_b);
            double q = weight_of(job.b.weights, j < b_end ? j : 0) * (in_b <= in_a);
            double ratio = job.mix_ratio, larger = p > q ? p : q;
            double weight = ratio < 0 ? larger : ratio * (p + q) + (1 - 2 * ratio) * (p * q);
            if (!job.is_counting && weight > 0) {
                job.out.neighbors[to] = in_a < in_b ? in_a : in_b;
                if (job.out.weights) job.out.weights[to] = weight;
            }
            to += weight > 0;
            i += in_a <= in_b;
            j += in_b <= in_a;
        }
        if (job.is_counting) job.out.starts[node + 1] = to;
    }
    return OK;
}

status join_directions(const context *ctx, const graph *directed, double mix_ratio,
                       const graph_output *out) {
    SCOPED_ARENA(memory);
    int64_t n_tasks = ceil_div(directed->n, BUCKET_NODES);
    join_job job = {.mix_ratio = mix_ratio, .out = *out, .is_counting = true};
    TRY(transpose(ctx, &memory, directed, &job.a));
    TRY(transpose(ctx, &memory, &job.a, &job.b));
    TRY(parallel_for(ctx, n_tasks, join_lists, &job));
    out->starts[0] = 0;
    for (int64_t node = 0; node < directed->n; node++) out->starts[node + 1] += out->starts[node];
    job.is_counting = false;
    return parallel_for(ctx, n_tasks, join_lists, &job);
}
