// OPTICS on a k-d tree. Each node knows which of its waiting rows comes next, and how near a row
// must be to lower any of their reaches, so a step visits only the nodes that it can change.
#include "density/density.h"

typedef struct {
    double limit, highest; // The largest limit and reach of its waiting rows.
    double reach;          // Of the row that comes next.
    int32_t row, position;
} node_state;

typedef struct {
    const kd_tree *tree;
    const pairs *source;
    const optics_walk *walk;
    node_state *nodes;
    double *reaches; // By position.
    double *limits;  // The reduced distance that may still lower a reach; -1 once a row is taken.
    // The row that was just taken.
    int32_t row, position;
    double core, reduced_core, point[WIDEST_TREE];
} tree_walk;

INLINE node_state merged(node_state a, node_state b) {
    node_state first = (a.reach < b.reach) | ((a.reach == b.reach) & (a.row < b.row)) ? a : b;
    first.limit = larger(a.limit, b.limit);
    first.highest = larger(a.highest, b.highest);
    return first;
}

static node_state state_of_leaf(const tree_walk *w, kd_node leaf) {
    node_state state = {-1, -1, INFINITY, INT32_MAX};
    // Rows rise within a leaf, so going backwards leaves the lowest of tied ones.
    for (int32_t at = leaf.first + leaf.count - 1; at >= leaf.first; at--) {
        bool comes_first = (w->limits[at] >= 0) & (w->reaches[at] <= state.reach);
        state.position = comes_first ? at : state.position;
        state.reach = comes_first ? w->reaches[at] : state.reach;
        state.limit = larger(state.limit, w->limits[at]);
        state.highest = larger(state.highest, w->limits[at] >= 0 ? w->reaches[at] : -1);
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

INLINE bool lower_reaches(space in, const tree_walk *w, kd_node leaf) {
    bool has_changed = false;
    for (int32_t i = 0; i < leaf.count; i += LANES) {
        vec reduced = distances_at(in, w->tree, leaf.first + i, w->point);
        mask is_near = lanes_at_most(vec_max(reduced, splat(w->reduced_core)),
                                     vec_load(w->limits + leaf.first + i));
        FOR_EACH_BIT(lane, mask_bits(is_near) & first_lanes(leaf.count - i)) {
            int64_t at = leaf.first + i + lane;
            double reach = larger(w->core, distance_from_reduced(w->source->kind, reduced[lane]));
            if (!(reach < w->reaches[at] && reach <= w->walk->max_eps)) continue;
            w->reaches[at] = reach;
            w->limits[at] = reduced_bound(w->source, reach, 1);
            w->walk->predecessors[w->tree->rows[at]] = w->row;
            has_changed = true;
        }
    }
    return has_changed;
}

// Returns whether anything under the node has changed.
static bool visit(space in, const tree_walk *w, int32_t at) {
    kd_node node = w->tree->nodes[at];
    bool has_changed = w->position >= node.first && w->position < node.first + node.count;
    if (!has_changed &&
        (w->core >= w->nodes[at].highest ||
         distance_to_box(in, box_of(in, w->tree, at), w->point) > w->nodes[at].limit))
        return false;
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

status optics_by_tree(context *ctx, const neighbor_problem *problem, const optics_walk *walk) {
    SCOPED_ARENA(memory);
    tree_walk w = {problem->tree, &problem->source, walk};
    int64_t n = w.tree->n;
    space in = {norm_of(w.source), w.tree->d};
    ALLOCATE(&memory, w.nodes, tree_capacity(n));
    ALLOCATE(&memory, w.reaches, n);
    ALLOCATE_ZEROS(&memory, w.limits, n);
    for (int64_t at = 0; at < n; at++) {
        w.reaches[at] = INFINITY;
        w.limits[at] = reduced_bound(w.source, walk->max_eps, 1);
    }
    summarize(&w, TREE_ROOT);
    for (int64_t step = 0; step < n; step++) {
        if (step % 8 == 0) TRY(checkpoint(ctx));
        node_state next = w.nodes[TREE_ROOT];
        walk->order[step] = w.row = next.row;
        walk->reaches[next.row] = next.reach;
        w.limits[w.position = next.position] = -1;
        w.core = walk->cores[next.row];
        w.reduced_core = reduced_bound(w.source, w.core, -1);
        read_point(in, w.tree, w.position, w.point);
        visit(in, &w, TREE_ROOT);
        report_progress(ctx, (double)step / (double)n);
    }
    return OK;
}
