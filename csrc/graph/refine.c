// Refinement. Within a community each node starts as a part of its own. In random order, a node
// that is still alone joins the neighboring part that gains most, if both are well connected to
// the rest of the community. So parts are connected. Communities do not affect each other, and run
// in parallel.
#include "graph/leiden.h"

// Parts are labeled by one of their nodes, and these arrays by that label.
typedef struct {
    leiden_state *state;
    level at;
    const grouping *communities;
    uint64_t seed;
    int32_t *parts, *order;
    double *totals;  // Of the part's degrees.
    double *outward; // Its weight to the rest of the community.
    bool *is_joined;
} refiner;

static double weight_within(const level *at, int32_t node) {
    const graph g = at->g;
    double weight = 0;
    for (int64_t edge = g.starts[node]; edge < g.starts[node + 1]; edge++) {
        int32_t other = g.neighbors[edge];
        bool counts = (at->communities[other] == at->communities[node]) & (other != node);
        weight += weight_of(g.weights, edge) * counts;
    }
    return weight;
}

INLINE bool is_well_connected(const refiner *r, int32_t part, double whole) {
    return r->outward[part] >= r->state->penalty * r->totals[part] * (whole - r->totals[part]);
}

static void join_best_part(const refiner *r, int32_t node, double whole, tally *own) {
    const graph g = r->at.g;
    const int32_t *communities = r->at.communities;
    tally t = *own;
    for (int64_t at = g.starts[node], end = g.starts[node + 1]; at < end; at++) {
        // An edge out of the community counts for the node's own part, which is no candidate.
        int32_t other = communities[g.neighbors[at]] == communities[node] ? g.neighbors[at] : node;
        add_to_tally(&t, r->parts[other], weight_of(g.weights, at));
    }
    double price = r->state->penalty * r->at.degrees[node], best = 0;
    int32_t target = node;
    for (int64_t at = 0; at < t.count; at++) {
        int32_t part = t.labels[at];
        double gain = t.weights[part] - price * r->totals[part];
        if (gain <= best || part == node || !is_well_connected(r, part, whole)) continue;
        best = gain;
        target = part;
    }
    if (target != node) {
        r->parts[node] = target;
        r->is_joined[target] = true;
        r->totals[target] += r->at.degrees[node];
        r->outward[target] += r->outward[node] - 2 * t.weights[target];
    }
    clear_tally(&t);
}

INLINE void prefetch_node(const refiner *r, int32_t node) {
    __builtin_prefetch(r->at.g.starts + node);
    __builtin_prefetch(r->at.degrees + node);
    __builtin_prefetch(r->totals + node);
    __builtin_prefetch(r->outward + node);
}

static status refine_community(void *argument, int64_t community, int worker) {
    const refiner *r = argument;
    selection nodes = group_of(r->communities, community);
    int32_t *order = r->order + r->communities->starts[community];
    int64_t unchecked = 0, mean_degree = 1 + r->at.g.starts[r->at.g.n] / r->at.g.n;
    double whole = 0;
    for (int64_t i = 0; i < nodes.count; i++) {
        int32_t node = order[i] = nodes.index[i];
        if (i + 8 < nodes.count) prefetch_node(r, nodes.index[i + 8]);
        if (i + 4 < nodes.count) prefetch_edges(&r->at.g, nodes.index[i + 4]);
        r->parts[node] = node;
        r->is_joined[node] = false;
        r->outward[node] = weight_within(&r->at, node);
        whole += r->totals[node] = r->at.degrees[node];
        TRY(check_after(r->state->ctx, mean_degree, &unchecked));
    }
    generator rng = seeded_generator(r->seed, community);
    shuffle_rows(&rng, order, nodes.count);
    for (int64_t i = 0; i < nodes.count; i++) {
        if (i + 8 < nodes.count) prefetch_node(r, order[i + 8]);
        if (i + 4 < nodes.count) prefetch_edges(&r->at.g, order[i + 4]);
        if (i + 2 < nodes.count && !r->is_joined[order[i + 2]]) {
            prefetch_labels(&r->at.g, order[i + 2], r->at.communities);
            prefetch_labels(&r->at.g, order[i + 2], r->parts);
        }
        if (!r->is_joined[order[i]] && is_well_connected(r, order[i], whole))
            join_best_part(r, order[i], whole, &r->state->tallies[worker]);
        TRY(check_after(r->state->ctx, mean_degree, &unchecked));
    }
    return OK;
}

status refine_communities(leiden_state *state, const level *at, const grouping *communities,
                          int32_t *parts) {
    SCOPED_ARENA(memory);
    refiner r = {state, *at, communities, random_bits(&state->rng), parts};
    ALLOCATE(&memory, r.order, at->g.n);
    ALLOCATE(&memory, r.totals, at->g.n);
    ALLOCATE(&memory, r.outward, at->g.n);
    ALLOCATE(&memory, r.is_joined, at->g.n);
    return parallel_for(state->ctx, communities->count, refine_community, &r);
}
