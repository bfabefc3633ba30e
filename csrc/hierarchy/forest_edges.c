// Each component's cheapest edge out.
//
// A point finds its own in its list of nearest neighbours if it can, and searches the tree only
// while what lies beyond the list could still beat its component's best. Threads share that best,
// but prune by it only what is strictly worse. So each point that ties for it finds the same
// partner whatever the timing, and the lowest such point wins.
#include "hierarchy/forest.h"

// Points sifted at a time: their proposals come too late to rule out each other.
#define BATCH 64
// A search from the middle of a hollow shell reads all of the shell.
#define SEARCHES_PER_CHECK 4

INLINE double best_of(const forest *f, int32_t component) {
    return atomic_load_explicit(&f->best[component], memory_order_relaxed);
}

INLINE void propose(forest *f, int32_t component, double weight) {
    double seen = best_of(f, component);
    while (weight < seen && !atomic_compare_exchange_weak(&f->best[component], &seen, weight))
        continue;
}

INLINE void consult_list(space in, forest *f, int32_t point) {
    const int32_t *list = f->lists + point * f->list_length;
    unsigned foreign = 0;
    for (int64_t rank = 0; rank < f->list_length; rank++)
        foreign |= (f->components[list[rank]] != f->components[point]) << rank;
    int32_t partner = NOBODY;
    double least = INFINITY;
    FOR_EACH_BIT(rank, foreign) {
        double bound = larger(distance_between(in, &f->tree, point, list[rank]), f->cores[point]);
        double weight = larger(bound, f->cores[list[rank]]);
        if (weight < least) least = weight, partner = list[rank];
        if (bound >= least) break;
    }
    f->partners[point] = partner, f->weights[point] = least;
}

INLINE bool has_stale_edge(const forest *f, int32_t point) {
    int32_t partner = f->partners[point];
    return (partner != NOBODY) & (f->components[max_int(partner, 0)] == f->components[point]);
}

INLINE bool may_win(const forest *f, int32_t point) {
    int32_t component = f->components[point];
    return (component != f->largest) &
           (smaller(f->weights[point], f->unseen[point]) <= best_of(f, component));
}

// Which points may win, and which of those are stale, cannot be guessed: they are listed with no
// branch. Returns the end of the list.
INLINE int32_t *propose_batch(space in, forest *f, selection points, int32_t *hopeful) {
    int32_t stale[BATCH], n_stale = 0, *end = hopeful;
    for (int32_t point = (int32_t)points.first; point < points.first + points.count; point++)
        *end = point, end += may_win(f, point);
    for (const int32_t *point = hopeful; point < end; point++) {
        stale[n_stale] = *point, n_stale += has_stale_edge(f, *point);
        __builtin_prefetch(f->lists + *point * f->list_length);
        __builtin_prefetch(f->cores + *point);
        for (int64_t j = 0; j < in.d; j++)
            __builtin_prefetch(f->tree.coordinates + j * tree_stride(f->tree.n) + *point);
    }
    for (int32_t i = 0; i < n_stale; i++) consult_list(in, f, stale[i]);
    for (const int32_t *point = hopeful; point < end; point++)
        propose(f, f->components[*point], f->weights[*point]);
    return end;
}

static status propose_known(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    kd_node node = subtree_of(f, task);
    int32_t *hopeful = f->hopeful + node.first, *end = hopeful, n_left = 0;
    for (int32_t first = 0; first < node.count; first += BATCH)
        end = IN_SPACE(f->how, f->tree.d, propose_batch, f,
                       slice(row_range(node.first, node.count), first, BATCH), end);
    for (const int32_t *point = hopeful; point < end; point++)
        hopeful[n_left] = *point, n_left += may_win(f, *point);
    f->tallies[task].n_hopeful = n_left;
    return OK;
}

INLINE selection hopeful_in(const forest *f, int64_t task) {
    return row_list(f->hopeful + subtree_of(f, task).first, f->tallies[task].n_hopeful);
}

typedef struct {
    int32_t component, partner;
    double core, weight;
    double limit;  // The component's best.
    double passed; // The least bound on anything pruned by that limit.
    double point[WIDEST_TREE];
} search;

INLINE void scan_for_partner(space in, const forest *f, search *s, kd_node leaf) {
    for (int i = 0; i < leaf.count; i += LANES) {
        int64_t first = leaf.first + i;
        vec weights = vec_max(distances_at(in, &f->tree, first, s->point),
                              vec_max(vec_load(f->cores + first), splat(s->core)));
        vec components;
        FOR_UNROLLED(lane, LANES) components[lane] = f->components[first + lane];
        unsigned own = mask_bits(lanes_equal(components, splat(s->component)));
        FOR_EACH_BIT(lane, mask_bits(lanes_less(weights, splat(s->weight))) & ~own &
                               first_lanes(leaf.count - i)) {
            if (weights[lane] < s->weight)
                s->weight = weights[lane], s->partner = (int32_t)(first + lane);
        }
    }
}

INLINE void search_below(space in, const forest *f, search *s, int32_t top) {
    struct {
        int32_t node;
        double distance;
    } pending[DEEPEST_TREE + 1];
    pending[0].node = top,
    pending[0].distance = distance_to_box(in, box_of(in, &f->tree, top), s->point);
    for (int64_t n_pending = 1; n_pending > 0;) {
        int32_t id = pending[--n_pending].node;
        double bound = larger(pending[n_pending].distance, s->core);
        if (bound >= s->weight || f->node_components[id] == s->component) continue;
        if ((bound = larger(bound, f->least_cores[id])) >= s->weight) continue;
        if (bound > s->limit) {
            s->passed = smaller(s->passed, bound);
            continue;
        }
        kd_node node = f->tree.nodes[id];
        if (!node.left) {
            scan_for_partner(in, f, s, node);
            continue;
        }
        double to_left = distance_to_box(in, box_of(in, &f->tree, node.left), s->point);
        double to_right = distance_to_box(in, box_of(in, &f->tree, node.left + 1), s->point);
        pending[n_pending].node = node.left + (to_left <= to_right),
        pending[n_pending++].distance = larger(to_left, to_right);
        pending[n_pending].node = node.left + (to_left > to_right),
        pending[n_pending++].distance = smaller(to_left, to_right);
    }
}

// `path` leads from the root to a node that holds the point.
INLINE void search_from(space in, forest *f, int32_t point, const int32_t *path, int depth) {
    search s;
    s.component = f->components[point], s.partner = f->partners[point];
    s.core = f->cores[point], s.weight = f->weights[point];
    s.limit = best_of(f, s.component), s.passed = INFINITY;
    read_point(in, &f->tree, point, s.point);
    for (int32_t next = path[depth];; next = sibling_of(path[depth--])) {
        if (f->node_components[next] != s.component) search_below(in, f, &s, next);
        if (depth == 0) break;
        double outside = larger(
            s.core, add_gap(in.how, 0,
                            depth_in_box(in, box_of(in, &f->tree, path[depth]), s.point, s.point)));
        if (outside >= s.weight) break;
        if (outside <= s.limit) continue;
        s.passed = smaller(s.passed, outside);
        break;
    }
    // An edge is kept only if it is surely the best, so that timing leaves no trace in later
    // rounds.
    if (s.weight < s.passed) f->partners[point] = s.partner, f->weights[point] = s.weight;
    f->unseen[point] = larger(f->unseen[point], smaller(s.weight, s.passed * (1 - DBL_EPSILON)));
    propose(f, s.component, f->weights[point]);
}

// Moves the end of `path` to the point's leaf, or to a node on the way that has one component.
static int follow_position(const forest *f, int32_t point, int32_t *path, int depth) {
    const kd_node *nodes = f->tree.nodes;
    while (!holds(nodes[path[depth]], point)) depth--;
    for (int32_t left;
         (left = nodes[path[depth]].left) && f->node_components[path[depth]] == MIXED;)
        path[++depth] = left + holds(nodes[left + 1], point);
    return depth;
}

// Such a point has the other's edges, and would lose every tie to it.
static bool repeats_previous(const forest *f, int32_t point) {
    return point > 0 && f->components[point] == f->components[point - 1] &&
           distance_between((space){LARGEST, f->tree.d}, &f->tree, point, point - 1) == 0;
}

static status search_points(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    selection hopeful = hopeful_in(f, task);
    int32_t path[DEEPEST_TREE + 1];
    path[0] = TREE_ROOT;
    for (int i = 0, depth = 0, n_searched = 0; i < hopeful.count; i++) {
        int32_t point = hopeful.index[i];
        if (f->weights[point] <= f->unseen[point] || !may_win(f, point)) continue;
        if (repeats_previous(f, point)) continue;
        depth = follow_position(f, point, path, depth);
        IN_SPACE(f->how, f->tree.d, search_from, f, point, path, depth);
        if (++n_searched % SEARCHES_PER_CHECK == 0) TRY(checkpoint(f->ctx));
    }
    return OK;
}

static status elect_winners(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    selection hopeful = hopeful_in(f, task);
    for (int64_t i = 0; i < hopeful.count; i++) {
        int32_t point = hopeful.index[i], component = f->components[point];
        if (f->weights[point] != best_of(f, component)) continue;
        int32_t seen = atomic_load_explicit(&f->winners[component], memory_order_relaxed);
        while (point < seen && !atomic_compare_exchange_weak(&f->winners[component], &seen, point))
            continue;
    }
    return OK;
}

status find_cheapest_edges(forest *f) {
    TRY(parallel_for(f->ctx, f->n_subtrees, propose_known, f));
    TRY(parallel_for(f->ctx, f->n_subtrees, search_points, f));
    return parallel_for(f->ctx, f->n_subtrees, elect_winners, f);
}
