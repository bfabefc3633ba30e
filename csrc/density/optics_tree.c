// OPTICS on a k-d tree. Each node knows which of its waiting rows comes next, and how near a row
// must be to lower any of their reachabilities. So a step visits only the nodes that it can change.
//
// A processed row "offers" each waiting row a new reachability. For points on a line, every step
// would lower all of them. So a row makes offers only within a horizon, and widens it once the next
// row's reachability is as large as the distance to the nearest node that it left out. Among equal
// offers the earliest row's wins, whenever it is made.
#include "containers/heap.h"
#include "density/density.h"

// The horizon is this multiple of the reduced distance that is needed. A wider one is widened less
// often.
#define HORIZON 16

typedef struct {
    double limit, highest; // The largest limit and reach of its waiting rows.
    double reach;          // Of the row that comes next.
    int32_t row, position;
    int32_t latest; // The largest source of its waiting rows.
} node_state;

typedef struct {
    const kd_tree *tree;
    const pairs *source;
    const optics_walk *walk;
    node_state *nodes;
    double *reaches;  // By position.
    double *limits;   // The reduced distance that may still lower a reach; -1 once a row is taken.
    int32_t *sources; // The step that gave the reach, or -1.
    int32_t *taken;   // Each step's position.
    heap postponed;   // Steps, by the reduced distance to the nearest node that they left out.
    // The row that makes its offers. `position` is -1 unless it was just taken.
    int32_t step, position;
    double core, reduced_core, horizon, nearest_left_out, point[WIDEST_TREE];
} tree_walk;

INLINE node_state merged(node_state a, node_state b) {
    node_state first = (a.reach < b.reach) | ((a.reach == b.reach) & (a.row < b.row)) ? a : b;
    first.limit = larger(a.limit, b.limit);
    first.highest = larger(a.highest, b.highest);
    first.latest = (int32_t)max_int(a.latest, b.latest);
    return first;
}

static node_state state_of_leaf(const tree_walk *w, kd_node leaf) {
    node_state state = {-1, -1, INFINITY, INT32_MAX, 0, -1};
    // Rows rise within a leaf, so going backwards leaves the lowest of tied ones.
    for (int32_t at = leaf.first + leaf.count - 1; at >= leaf.first; at--) {
        bool is_waiting = w->limits[at] >= 0;
        bool comes_first = is_waiting & (w->reaches[at] <= state.reach);
        state.position = comes_first ? at : state.position;
        state.reach = comes_first ? w->reaches[at] : state.reach;
        state.limit = larger(state.limit, w->limits[at]);
        state.highest = larger(state.highest, is_waiting ? w->reaches[at] : -1);
        state.latest = (int32_t)max_int(state.latest, w->sources[at]);
    }
    if (state.limit >= 0) state.row = w->tree->rows[state.position];
    return state;
}

static void summarize(const tree_walk *w, int32_t at) {
    kd_node node = w->tree->nodes[at];
    for (int side = 0; node.left && side < 2; side++) summarize(w, node.left + side);
    w->nodes[at] =
        node.left ? merged(w->nodes[node.left], w->nodes[node.left + 1]) : state_of_leaf(w, node);
}

// Whether the present row's offer beats a reach that came from the step `source`.
INLINE bool beats(const tree_walk *w, double offer, double reach, int32_t source) {
    return offer < reach || (offer == reach && w->step < source);
}

INLINE double offer_at(const tree_walk *w, double reduced) {
    return larger(w->core, distance_from_reduced(w->source->kind, reduced));
}

INLINE bool lower_reaches(space in, const tree_walk *w, kd_node leaf) {
    bool has_changed = false;
    for (int32_t i = 0; i < leaf.count; i += LANES) {
        vec reduced = distances_at(in, w->tree, leaf.first + i, w->point);
        mask is_near = lanes_at_most(vec_max(reduced, splat(w->reduced_core)),
                                     vec_load(w->limits + leaf.first + i));
        FOR_EACH_BIT(lane, mask_bits(is_near) & first_lanes(leaf.count - i)) {
            int64_t at = leaf.first + i + lane;
            double reach = offer_at(w, reduced[lane]);
            if (!beats(w, reach, w->reaches[at], w->sources[at]) || reach > w->walk->max_eps)
                continue;
            w->reaches[at] = reach;
            w->limits[at] = reduced_bound(w->source, reach, 1);
            w->sources[at] = w->step;
            has_changed = true;
        }
    }
    return has_changed;
}

// Whether a node within the horizon may take an offer. Notes the distance to one beyond it.
INLINE bool needs_visit(space in, tree_walk *w, int32_t at) {
    const node_state *state = &w->nodes[at];
    if (!beats(w, w->core, state->highest, state->latest)) return false;
    double reduced = distance_to_box(in, box_of(in, w->tree, at), w->point);
    if (reduced > state->limit) return false;
    // Among many equal rows, most offers only tie.
    if (reduced > state->limit * (1 - 0x1p-40) && offer_at(w, reduced) == state->highest &&
        w->step >= state->latest)
        return false;
    if (reduced <= w->horizon) return true;
    w->nearest_left_out = smaller(w->nearest_left_out, reduced);
    return false;
}

// Returns whether anything under the node has changed.
static bool visit(space in, tree_walk *w, int32_t at) {
    kd_node node = w->tree->nodes[at];
    bool has_changed = w->position >= node.first && w->position < node.first + node.count;
    if (!has_changed && !needs_visit(in, w, at)) return false;
    if (node.left) {
        has_changed |= visit(in, w, node.left);
        has_changed |= visit(in, w, node.left + 1);
        if (has_changed) w->nodes[at] = merged(w->nodes[node.left], w->nodes[node.left + 1]);
    } else if (IN_SPACE(in.how, in.d, lower_reaches, w, node) || has_changed) {
        w->nodes[at] = state_of_leaf(w, node);
        return true;
    }
    return has_changed;
}

// The row of this step makes its offers, at least up to the reduced distance `needed`.
static void make_offers(tree_walk *w, int32_t step, double needed) {
    space in = {norm_of(w->source), w->tree->d};
    w->step = step;
    w->core = w->walk->cores[w->walk->order[step]];
    w->reduced_core = reduced_bound(w->source, w->core, -1);
    w->horizon = HORIZON * larger(needed, w->reduced_core);
    w->nearest_left_out = INFINITY;
    read_point(in, w->tree, w->taken[step], w->point);
    visit(in, w, TREE_ROOT);
    if (w->nearest_left_out < INFINITY)
        heap_push(&w->postponed, LEAST_ON_TOP, w->nearest_left_out, step);
}

// Makes the postponed offers that could change the next row, or its predecessor.
static status catch_up(const context *ctx, tree_walk *w) {
    w->position = -1;
    for (int64_t count = 1; w->postponed.count > 0; count++) {
        double needed = w->postponed.keys[0];
        if (needed > w->limits[w->nodes[TREE_ROOT].position]) break;
        make_offers(w, heap_pop(&w->postponed, LEAST_ON_TOP), needed);
        if (count % 8 == 0) TRY(checkpoint(ctx));
    }
    return OK;
}

status optics_by_tree(context *ctx, const neighbor_problem *problem, const optics_walk *walk) {
    SCOPED_ARENA(memory);
    tree_walk w = {problem->tree, &problem->source, walk};
    int64_t n = w.tree->n;
    ALLOCATE(&memory, w.nodes, tree_capacity(n));
    ALLOCATE(&memory, w.reaches, n);
    ALLOCATE_ZEROS(&memory, w.limits, n);
    ALLOCATE(&memory, w.sources, n);
    ALLOCATE(&memory, w.taken, n);
    ALLOCATE(&memory, w.postponed.keys, n);
    ALLOCATE(&memory, w.postponed.items, n);
    for (int64_t at = 0; at < n; at++) {
        w.reaches[at] = INFINITY;
        w.limits[at] = reduced_bound(w.source, walk->max_eps, 1);
        w.sources[at] = -1;
    }
    summarize(&w, TREE_ROOT);
    for (int32_t step = 0; step < n; step++) {
        if (step % 8 == 0) TRY(checkpoint(ctx));
        TRY(catch_up(ctx, &w));
        node_state next = w.nodes[TREE_ROOT];
        walk->order[step] = next.row;
        walk->reaches[next.row] = next.reach;
        if (w.sources[next.position] >= 0)
            walk->predecessors[next.row] = walk->order[w.sources[next.position]];
        w.taken[step] = w.position = next.position;
        w.limits[next.position] = -1;
        w.sources[next.position] = -1;
        make_offers(&w, step, 0);
        report_progress(ctx, (double)step / (double)n);
    }
    return OK;
}
