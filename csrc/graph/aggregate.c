// From a graph and labels for its nodes to the graph of those labels.
#include "containers/sort.h"
#include "graph/leiden.h"

#define PARTS_PER_TASK 256

status group_nodes(arena *memory, int32_t *labels, int64_t n, grouping *groups) {
    SCOPED_ARENA(passing);
    int32_t *numbers, count = 0; // Each label's new number, plus one.
    ALLOCATE_ZEROS(&passing, numbers, n);
    for (int64_t node = 0; node < n; node++) {
        if (!numbers[labels[node]]) numbers[labels[node]] = ++count;
        labels[node] = numbers[labels[node]] - 1;
    }
    groups->count = count;
    ALLOCATE(memory, groups->starts, (int64_t)count + 1);
    ALLOCATE(memory, groups->nodes, n);
    group_by_label(labels, n, count, groups->nodes, groups->starts);
    return OK;
}

// Each task first writes its edges to a region with room for all of its members' edges.
typedef struct {
    leiden_state *state;
    const level *fine;
    const int32_t *parts;
    const grouping *groups;
    int64_t *rooms, *starts; // Where each task's room starts, and each part's edges.
    int32_t *spread_neighbors, *neighbors, *communities;
    double *spread_weights, *weights, *degrees;
} aggregator;

static status sum_edges(void *argument, int64_t task, int worker) {
    const aggregator *a = argument;
    const graph g = a->fine->g;
    selection parts = block_of(a->groups->count, PARTS_PER_TASK, task);
    tally t = a->state->tallies[worker];
    int64_t end = a->rooms[task], unchecked = 0;
    for (int64_t part = parts.first; part < parts.first + parts.count; part++) {
        selection nodes = group_of(a->groups, part);
        double degree = 0;
        for (int64_t i = 0; i < nodes.count; i++) {
            int32_t node = nodes.index[i];
            if (nodes.index + i + 4 < a->groups->nodes + g.n)
                prefetch_edges(&g, nodes.index[i + 4]);
            for (int64_t at = g.starts[node], last = g.starts[node + 1]; at < last; at++)
                add_to_tally(&t, a->parts[g.neighbors[at]], weight_of(g.weights, at));
            degree += a->fine->degrees[node];
            TRY(check_after(a->state->ctx, g.starts[node + 1] - g.starts[node], &unchecked));
        }
        a->degrees[part] = degree;
        a->communities[part] = a->fine->communities[nodes.index[0]];
        int64_t first = end;
        for (int64_t at = 0; at < t.count; at++) {
            if (t.labels[at] == part) continue;
            a->spread_neighbors[end] = t.labels[at];
            a->spread_weights[end++] = t.weights[t.labels[at]];
        }
        a->starts[part + 1] = end - first;
        clear_tally(&t);
    }
    return OK;
}

static status close_gaps(void *argument, int64_t task, int worker) {
    (void)worker;
    const aggregator *a = argument;
    selection parts = block_of(a->groups->count, PARTS_PER_TASK, task);
    int64_t first = a->starts[parts.first], count = a->starts[parts.first + parts.count] - first;
    memcpy(a->neighbors + first, a->spread_neighbors + a->rooms[task], count * sizeof(int32_t));
    memcpy(a->weights + first, a->spread_weights + a->rooms[task], count * sizeof(double));
    return OK;
}

status aggregate(leiden_state *state, arena *memory, const level *fine, const int32_t *parts,
                 const grouping *groups, level *coarse) {
    SCOPED_ARENA(passing);
    int64_t m = groups->count, n_tasks = ceil_div(m, PARTS_PER_TASK);
    aggregator a = {state, fine, parts, groups};
    ALLOCATE_ZEROS(&passing, a.rooms, n_tasks + 1);
    for (int64_t node = 0; node < fine->g.n; node++)
        a.rooms[parts[node] / PARTS_PER_TASK + 1] +=
            fine->g.starts[node + 1] - fine->g.starts[node];
    for (int64_t task = 0; task < n_tasks; task++)
        a.rooms[task + 1] = a.rooms[task] + min_int(a.rooms[task + 1], PARTS_PER_TASK * m);
    ALLOCATE(&passing, a.spread_neighbors, a.rooms[n_tasks]);
    ALLOCATE(&passing, a.spread_weights, a.rooms[n_tasks]);
    ALLOCATE_ZEROS(memory, a.starts, m + 1);
    ALLOCATE(memory, a.degrees, m);
    ALLOCATE(memory, a.communities, m);
    TRY(parallel_for(state->ctx, n_tasks, sum_edges, &a));
    for (int64_t part = 0; part < m; part++) a.starts[part + 1] += a.starts[part];
    ALLOCATE(memory, a.neighbors, a.starts[m]);
    ALLOCATE(memory, a.weights, a.starts[m]);
    *coarse = (level){{m, a.starts, a.neighbors, a.weights}, a.degrees, a.communities};
    return parallel_for(state->ctx, n_tasks, close_gaps, &a);
}
