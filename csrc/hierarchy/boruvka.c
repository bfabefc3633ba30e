// The minimum spanning tree by Borůvka's method on a k-d tree: in each round every component but
// the largest takes its cheapest edge out. Equal edges may close a cycle; the one that would is
// dropped.
#include "hierarchy/forest.h"

// Labels the nodes; but not below a task's top, if `above_tasks`.
static int32_t label_node(forest *f, int32_t id, bool above_tasks) {
    kd_node node = f->tree.nodes[id];
    if (above_tasks && node.count <= POINTS_PER_TASK) return f->node_components[id];
    if (node.left) {
        int32_t left = label_node(f, node.left, above_tasks),
                right = label_node(f, node.left + 1, above_tasks);
        return f->node_components[id] = left == right ? left : MIXED;
    }
    int32_t common = MIXED;
    for (int32_t point = node.first; point < node.first + node.count; point++) {
        int32_t root = find_root(f->sets, f->components[point]);
        f->components[point] = root;
        common = point == node.first || root == common ? root : MIXED;
    }
    return f->node_components[id] = common;
}

static status label_points(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    label_node(f, f->subtrees[task], false);
    return OK;
}

INLINE int32_t winner_of(const forest *f, int32_t root) {
    return atomic_load_explicit(&f->winners[root], memory_order_relaxed);
}

INLINE int32_t target_of(const forest *f, int32_t root) {
    return f->components[f->partners[winner_of(f, root)]];
}

// Every point but the first stops being a root just once, which gives its merge a place.
static void take_edge(forest *f, int32_t root) {
    int32_t a = find_root(f->sets, root), b = find_root(f->sets, target_of(f, root));
    if (a == b) return;
    int32_t kept = a < b ? a : b, lost = a < b ? b : a, point = winner_of(f, root);
    set_parent(f->sets, lost, kept);
    f->sizes[kept] += f->sizes[lost];
    f->merges->first[lost - 1] = point, f->merges->second[lost - 1] = f->partners[point];
    f->merges->heights[lost - 1] = f->weights[point];
}

// Edges between two roots of one subtree touch no other task's sets.
static status join_within(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    kd_node node = subtree_of(f, task);
    int32_t *roots = f->roots + node.first, n_crossing = 0;
    for (int32_t i = 0; i < f->tallies[task].n_roots; i++) {
        int32_t root = roots[i];
        if (root == f->largest) continue;
        int32_t target = target_of(f, root);
        if (holds(node, target)) take_edge(f, root);
        else roots[i] = roots[n_crossing], roots[n_crossing++] = root;
    }
    f->tallies[task].n_crossing = n_crossing;
    return OK;
}

INLINE int32_t larger_component(const forest *f, int32_t a, int32_t b) {
    return a == NOBODY || (b != NOBODY && f->sizes[b] > f->sizes[a]) ? b : a;
}

static status keep_roots(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    int32_t *roots = f->roots + subtree_of(f, task).first;
    subtree_tally left = {.largest = NOBODY};
    for (int32_t i = 0; i < f->tallies[task].n_roots; i++) {
        int32_t root = roots[left.n_roots] = roots[i];
        left.n_roots += parent_of(f->sets, root) == root;
    }
    for (int32_t i = 0; i < left.n_roots; i++)
        open_round(f, roots[i]), left.largest = larger_component(f, left.largest, roots[i]);
    f->tallies[task] = left;
    return OK;
}

static status join_components(forest *f) {
    TRY(parallel_for(f->ctx, f->n_subtrees, join_within, f));
    for (int64_t task = 0; task < f->n_subtrees; task++)
        for (int32_t i = 0; i < f->tallies[task].n_crossing; i++)
            take_edge(f, f->roots[subtree_of(f, task).first + i]);
    TRY(parallel_for(f->ctx, f->n_subtrees, keep_roots, f));
    f->n_roots = 0, f->largest = NOBODY;
    for (const subtree_tally *left = f->tallies; left < f->tallies + f->n_subtrees; left++)
        f->n_roots += left->n_roots, f->largest = larger_component(f, f->largest, left->largest);
    return OK;
}

static double unreduced(const forest *f, double weight) {
    weight /= reduced_alpha(f);
    return f->source->kind == COSINE ? weight / 2 : distance_from_reduced(f->source->kind, weight);
}

typedef struct {
    const forest *f;
    double *cores;
} result;

// Back from positions and reduced distances.
static status write_result(void *argument, int64_t task, int worker) {
    (void)worker;
    const result *out = argument;
    const forest *f = out->f;
    merge_list *merges = f->merges;
    selection part = block_of(merges->n, POINTS_PER_TASK, task);
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        out->cores[f->rows[i]] = unreduced(f, f->cores[i]);
        if (i == merges->n - 1) break;
        merges->first[i] = f->rows[merges->first[i]],
        merges->second[i] = f->rows[merges->second[i]];
        merges->heights[i] = unreduced(f, merges->heights[i]);
    }
    return OK;
}

status boruvka(context *ctx, const neighbor_problem *problem, const reachability *options,
               double *cores, merge_list *merges) {
    SCOPED_ARENA(memory);
    forest f = {ctx,
                &problem->source,
                options,
                norm_of(&problem->source),
                .largest = NOBODY,
                .merges = merges};
    int64_t n = merges->n;
    TRY(plant_forest(&f, &memory));
    while (f.n_roots > 1) {
        report_progress(ctx, 1 - 0.6 * log((double)f.n_roots) / log((double)n));
        TRY(parallel_for(ctx, f.n_subtrees, label_points, &f));
        label_node(&f, TREE_ROOT, true);
        TRY(find_cheapest_edges(&f));
        TRY(join_components(&f));
    }
    return parallel_for(ctx, ceil_div(n, POINTS_PER_TASK), write_result, &(result){&f, cores});
}
