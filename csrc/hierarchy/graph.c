// Linkage in which only clusters that an edge joins may merge. The edges of two merged clusters to
// a third become one: the longer, the shorter, or their mean by the clusters' sizes.
//
// An edge's cost is fixed until one of its ends merges. So the cheapest edge overall is among those
// that were cheapest for some cluster when it was last scanned. A heap holds those edges. Ties: the
// lowest node.
#include "containers/heap.h"
#include "containers/union_find.h"
#include "hierarchy/merges.h"

#define EDGES_PER_TASK 4096
#define END -1

typedef struct {
    const pairs *source;
    const edge_list *graph;
    block_scratch *scratch;
} measure_job;

static status measure_part(void *argument, int64_t task, int worker) {
    const measure_job *job = argument;
    const edge_list *graph = job->graph;
    selection edges = block_of(graph->n_edges, EDGES_PER_TASK, task);
    for (int64_t at = edges.first, end = at + edges.count, count; at < end; at += count) {
        for (count = 1; count < min_int(BLOCK_COLUMNS, end - at) &&
                        graph->from[at + count] == graph->from[at];)
            count++;
        TRY(distance_block(job->source, row_list(graph->from + at, 1),
                           row_list(graph->to + at, count), &job->scratch[worker]));
        memcpy(graph->lengths + at, job->scratch[worker].doubles, count * sizeof(double));
    }
    return OK;
}

status measure_edges(const context *ctx, const pairs *source, const edge_list *graph) {
    SCOPED_ARENA(memory);
    measure_job job = {source, graph, NULL};
    int64_t n_tasks = ceil_div(graph->n_edges, EDGES_PER_TASK);
    TRY(allocate_block_scratch(ctx, &memory, source, workers_for(ctx, n_tasks), &job.scratch));
    return parallel_for(ctx, n_tasks, measure_part, &job);
}

static status kruskal(const context *ctx, const edge_list *graph, merge_list *merges) {
    SCOPED_ARENA(memory);
    union_find sets = {NULL, NULL};
    int32_t *order;
    ALLOCATE(&memory, sets.parents, graph->n);
    ALLOCATE(&memory, order, graph->n_edges);
    for (int32_t row = 0; row < graph->n; row++) set_parent(sets, row, row);
    for (int32_t edge = 0; edge < graph->n_edges; edge++) order[edge] = edge;
    TRY(sort_by_key(ctx, graph->lengths, order, graph->n_edges));
    for (int64_t i = 0; i < graph->n_edges; i++) {
        if (i % EDGES_PER_TASK == 0) TRY(checkpoint(ctx));
        int32_t from = graph->from[order[i]], to = graph->to[order[i]];
        if (join_sets(sets, from, to)) record_merge(merges, from, to, graph->lengths[i]);
    }
    return OK;
}

// This is the far end of a cluster's cheapest edge. A cluster is stored in the slot of one of its
// rows, and `node` identifies it among the clusters that have used that slot.
typedef struct {
    int64_t node;
    int32_t slot;
} edge_end;

typedef struct {
    linkage_method method;
    int64_t d;
    double *costs;  // For each edge; NaN once it is gone.
    int32_t *ends;  // Half-edge 2 e + side belongs to this slot.
    int64_t *nexts; // Each slot's half-edges form a linked list.
    int64_t *heads; // Each slot's list starts here.
    int64_t *nodes; // Each slot's cluster; END if it has none.
    int64_t *edge_to;
    double *sizes, *high, *low;
    int64_t n;
    int32_t *slots;     // Each node's slot.
    edge_end *cheapest; // For each slot.
    heap by_cost;       // Its items are node numbers minus n, which fit in 32 bits.
} network;

// Pushes the slot's cheapest edge on the heap, and unlinks its deleted edges.
static void push_cheapest(network *g, int32_t slot) {
    edge_end best = {END, END};
    double least = INFINITY;
    for (int64_t *link = &g->heads[slot], half; (half = *link) != END;) {
        double cost = g->costs[half / 2];
        int32_t other = g->ends[half ^ 1];
        if (isnan(cost)) {
            *link = g->nexts[half];
            continue;
        }
        if (best.slot == END || cost < least || (cost == least && g->nodes[other] < best.node)) {
            least = cost;
            best = (edge_end){g->nodes[other], other};
        }
        link = &g->nexts[half];
    }
    if (best.slot == END) return;
    g->cheapest[slot] = best;
    g->slots[g->nodes[slot]] = slot;
    heap_push(&g->by_cost, LEAST_ON_TOP, least, (int32_t)(g->nodes[slot] - g->n));
}

#define FOR_EACH_EDGE(g, slot, half)                                                               \
    for (int64_t half = (g)->heads[slot], next_; half != END && (next_ = (g)->nexts[half], 1);     \
         half = next_)

static double cost_between(const network *g, int32_t a, int32_t b) {
    return ward_cost(g->high, g->low, g->d, a, g->sizes[a], b, g->sizes[b]);
}

static void merge_into(network *g, int32_t a, int32_t b) {
    FOR_EACH_EDGE(g, b, half)
        if (!isnan(g->costs[half / 2])) g->edge_to[g->ends[half ^ 1]] = half / 2;
    FOR_EACH_EDGE(g, a, half) {
        double *cost = &g->costs[half / 2];
        if (isnan(*cost)) continue;
        int64_t twin = g->edge_to[g->ends[half ^ 1]];
        if (twin == END && g->ends[half ^ 1] != b) {
            g->ends[half] = b;
            g->nexts[half] = g->heads[b];
            g->heads[b] = half;
            continue;
        }
        if (g->ends[half ^ 1] == b) g->edge_to[a] = END;
        else if (g->method == COMPLETE) g->costs[twin] = larger(g->costs[twin], *cost);
        else
            g->costs[twin] =
                (g->sizes[a] * *cost + g->sizes[b] * g->costs[twin]) / (g->sizes[a] + g->sizes[b]);
        *cost = NAN;
    }
    g->sizes[b] += g->sizes[a];
    merge_means(g->high, g->low, g->d, a, b, g->sizes[a] / g->sizes[b]);
    FOR_EACH_EDGE(g, b, half) {
        if (isnan(g->costs[half / 2])) continue;
        g->edge_to[g->ends[half ^ 1]] = END;
        if (g->method == WARD) g->costs[half / 2] = cost_between(g, b, g->ends[half ^ 1]);
    }
}

static status connect(network *g, arena *memory, const edge_list *graph, const matrix *X) {
    int64_t n = graph->n;
    ALLOCATE(memory, g->ends, 2 * graph->n_edges);
    ALLOCATE(memory, g->nexts, 2 * graph->n_edges);
    ALLOCATE(memory, g->heads, n);
    ALLOCATE(memory, g->nodes, n);
    ALLOCATE(memory, g->edge_to, n);
    ALLOCATE(memory, g->sizes, n);
    ALLOCATE(memory, g->high, n * g->d);
    ALLOCATE_ZEROS(memory, g->low, n * g->d);
    ALLOCATE(memory, g->slots, 2 * n);
    ALLOCATE(memory, g->cheapest, n);
    ALLOCATE(memory, g->by_cost.keys, n);
    ALLOCATE(memory, g->by_cost.items, n);
    for (int64_t row = 0; row < n; row++) {
        g->heads[row] = g->edge_to[row] = END;
        g->nodes[row] = row;
        g->sizes[row] = 1;
        for (int64_t j = 0; j < g->d; j++) g->high[row * g->d + j] = dense_value(X, row, j);
    }
    for (int64_t half = 0; half < 2 * graph->n_edges; half++) {
        int32_t row = g->ends[half] = (half % 2 ? graph->to : graph->from)[half / 2];
        g->nexts[half] = g->heads[row];
        g->heads[row] = half;
        if (g->method == WARD && half % 2)
            g->costs[half / 2] = cost_between(g, row, g->ends[half - 1]);
    }
    for (int32_t row = 0; row < n; row++) push_cheapest(g, row);
    return OK;
}

status graph_linkage(context *ctx, linkage_method method, const edge_list *graph, const matrix *X,
                     double *Z) {
    SCOPED_ARENA(memory);
    merge_list merges;
    TRY(merges_init(&merges, &memory, graph->n));
    network g = {method, method == WARD ? X->n_cols : 0, graph->lengths, .n = graph->n};
    TRY(method == SINGLE ? kruskal(ctx, graph, &merges) : connect(&g, &memory, graph, X));
    while (g.by_cost.count > 0) {
        TRY(checkpoint(ctx));
        double cost = g.by_cost.keys[0];
        int64_t node = g.n + heap_pop(&g.by_cost, LEAST_ON_TOP);
        int32_t slot = g.slots[node];
        if (g.nodes[slot] != node) continue;
        edge_end other = g.cheapest[slot];
        if (g.nodes[other.slot] == other.node) {
            merge_into(&g, other.slot, slot);
            g.nodes[other.slot] = END;
            g.nodes[slot] = g.n + merges.count;
            record_merge(&merges, other.slot, slot, method == WARD ? sqrt(2 * cost) : cost);
            report_progress(ctx, (double)merges.count / (double)g.n);
        }
        push_cheapest(&g, slot);
    }
    // The graph was connected, so only edges of NaN cost can have left it in pieces.
    return merges.count == graph->n - 1 ? write_linkage(ctx, &merges, false, Z) : OVERFLOWED;
}
