// Finds each component's cheapest outgoing edge.
//
// A point looks for its edge in its list of nearest neighbors first. It searches the tree only if
// a point beyond the list could beat its component's best edge. Threads share that best weight, but
// prune only what is strictly worse. So each point that ties for it finds the same partner whatever
// the timing, and the lowest such point wins.
#include "hierarchy/boruvka.h"

// This many points are tested at a time, so their proposals cannot rule each other out.
#define BATCH 64
// Checks are frequent, because a search from the middle of a hollow shell reads the whole shell.
#define SEARCHES_PER_CHECK 4

INLINE double best_of(const boruvka_state *state, int32_t component) {
    return atomic_load_explicit(&state->best[component], memory_order_relaxed);
}

INLINE void propose(boruvka_state *state, int32_t component, double weight) {
    double seen = best_of(state, component);
    while (weight < seen && !atomic_compare_exchange_weak(&state->best[component], &seen, weight))
        continue;
}

INLINE void consult_list(space in, boruvka_state *state, int32_t point) {
    const int32_t *list = state->lists + point * state->list_length;
    unsigned foreign = 0;
    for (int64_t rank = 0; rank < state->list_length; rank++)
        foreign |= (state->components[list[rank]] != state->components[point]) << rank;
    int32_t partner = NOBODY;
    double least = INFINITY;
    FOR_EACH_BIT(rank, foreign) {
        double bound =
            larger(distance_between(in, &state->tree, point, list[rank]), state->cores[point]);
        double weight = larger(bound, state->cores[list[rank]]);
        if (weight < least) {
            least = weight;
            partner = list[rank];
        }
        if (bound >= least) break;
    }
    state->partners[point] = partner;
    state->weights[point] = least;
}

INLINE bool has_stale_edge(const boruvka_state *state, int32_t point) {
    int32_t partner = state->partners[point];
    return (partner != NOBODY) &
           (state->components[max_int(partner, 0)] == state->components[point]);
}

INLINE bool may_win(const boruvka_state *state, int32_t point) {
    int32_t component = state->components[point];
    return (component != state->largest) &
           (smaller(state->weights[point], state->unseen[point]) <= best_of(state, component));
}

// Lists the points that may win, and returns the end of the list. Neither that test nor the test
// for stale edges is predictable, so both lists are built without branches.
INLINE int32_t *propose_batch(space in, boruvka_state *state, selection points,
                              int32_t *contenders) {
    int32_t stale[BATCH], n_stale = 0, *end = contenders;
    for (int32_t point = (int32_t)points.first; point < points.first + points.count; point++) {
        *end = point;
        end += may_win(state, point);
    }
    for (const int32_t *point = contenders; point < end; point++) {
        stale[n_stale] = *point;
        n_stale += has_stale_edge(state, *point);
        __builtin_prefetch(state->lists + *point * state->list_length);
        __builtin_prefetch(state->cores + *point);
        for (int64_t j = 0; j < in.d; j++)
            __builtin_prefetch(state->tree.coordinates + j * tree_stride(state->tree.n) + *point);
    }
    for (int32_t i = 0; i < n_stale; i++) consult_list(in, state, stale[i]);
    for (const int32_t *point = contenders; point < end; point++)
        propose(state, state->components[*point], state->weights[*point]);
    return end;
}

static status propose_known(void *argument, int64_t task, int worker) {
    (void)worker;
    boruvka_state *state = argument;
    kd_node node = subtree_of(state, task);
    int32_t *contenders = state->contenders + node.first, *end = contenders, n_left = 0;
    for (int32_t first = 0; first < node.count; first += BATCH)
        end = IN_SPACE(state->how, state->tree.d, propose_batch, state,
                       slice(row_range(node.first, node.count), first, BATCH), end);
    for (const int32_t *point = contenders; point < end; point++) {
        contenders[n_left] = *point;
        n_left += may_win(state, *point);
    }
    state->tallies[task].n_contenders = n_left;
    return OK;
}

INLINE selection contenders_in(const boruvka_state *state, int64_t task) {
    return row_list(state->contenders + subtree_of(state, task).first,
                    state->tallies[task].n_contenders);
}

typedef struct {
    int32_t component, partner;
    double core, weight;
    double limit;  // The component's best.
    double passed; // This is the least bound of anything pruned by that limit.
    double point[WIDEST_TREE];
} search;

INLINE void scan_for_partner(space in, const boruvka_state *state, search *s, kd_node leaf) {
    for (int i = 0; i < leaf.count; i += LANES) {
        int64_t first = leaf.first + i;
        vec weights = vec_max(distances_at(in, &state->tree, first, s->point),
                              vec_max(vec_load(state->cores + first), splat(s->core)));
        vec components = {0};
        FOR_UNROLLED(lane, LANES) components[lane] = state->components[first + lane];
        unsigned own = mask_bits(lanes_equal(components, splat(s->component)));
        FOR_EACH_BIT(lane, mask_bits(lanes_less(weights, splat(s->weight))) & ~own &
                               first_lanes(leaf.count - i)) {
            if (weights[lane] < s->weight) {
                s->weight = weights[lane];
                s->partner = (int32_t)(first + lane);
            }
        }
    }
}

INLINE void search_below(space in, const boruvka_state *state, search *s, int32_t top) {
    struct {
        int32_t node;
        double distance;
    } pending[DEEPEST_TREE + 1];
    pending[0].node = top;
    pending[0].distance = distance_to_box(in, box_of(in, &state->tree, top), s->point);
    for (int64_t n_pending = 1; n_pending > 0;) {
        int32_t id = pending[--n_pending].node;
        double bound = larger(pending[n_pending].distance, s->core);
        if (bound >= s->weight || state->node_components[id] == s->component) continue;
        if ((bound = larger(bound, state->least_cores[id])) >= s->weight) continue;
        if (bound > s->limit) {
            s->passed = smaller(s->passed, bound);
            continue;
        }
        kd_node node = state->tree.nodes[id];
        if (!node.left) {
            scan_for_partner(in, state, s, node);
            continue;
        }
        double to_left = distance_to_box(in, box_of(in, &state->tree, node.left), s->point);
        double to_right = distance_to_box(in, box_of(in, &state->tree, node.left + 1), s->point);
        pending[n_pending].node = node.left + (to_left <= to_right);
        pending[n_pending++].distance = larger(to_left, to_right);
        pending[n_pending].node = node.left + (to_left > to_right);
        pending[n_pending++].distance = smaller(to_left, to_right);
    }
}

// `path` leads from the root to a node that holds the point.
INLINE void search_from(space in, boruvka_state *state, int32_t point, const int32_t *path,
                        int depth) {
    search s;
    s.component = state->components[point];
    s.partner = state->partners[point];
    s.core = state->cores[point];
    s.weight = state->weights[point];
    s.limit = best_of(state, s.component);
    s.passed = INFINITY;
    read_point(in, &state->tree, point, s.point);
    for (int32_t next = path[depth];; next = sibling_of(path[depth--])) {
        if (state->node_components[next] != s.component) search_below(in, state, &s, next);
        if (depth == 0) break;
        double outside = larger(
            s.core,
            add_gap(in.how, 0,
                    depth_in_box(in, box_of(in, &state->tree, path[depth]), s.point, s.point)));
        if (outside >= s.weight) break;
        if (outside <= s.limit) continue;
        s.passed = smaller(s.passed, outside);
        break;
    }
    // An edge is kept only if it is certainly the best, so that timing cannot affect later rounds.
    if (s.weight < s.passed) {
        state->partners[point] = s.partner;
        state->weights[point] = s.weight;
    }
    state->unseen[point] =
        larger(state->unseen[point], smaller(s.weight, s.passed * (1 - DBL_EPSILON)));
    propose(state, s.component, state->weights[point]);
}

// Moves the end of `path` to the point's leaf, or to a node on the way that has one component.
static int follow_position(const boruvka_state *state, int32_t point, int32_t *path, int depth) {
    const kd_node *nodes = state->tree.nodes;
    while (!holds(nodes[path[depth]], point)) depth--;
    for (int32_t left;
         (left = nodes[path[depth]].left) && state->node_components[path[depth]] == MIXED;)
        path[++depth] = left + holds(nodes[left + 1], point);
    return depth;
}

// A duplicate of the previous point has the same edges, and would lose every tie to it.
static bool repeats_previous(const boruvka_state *state, int32_t point) {
    return point > 0 && state->components[point] == state->components[point - 1] &&
           distance_between((space){LARGEST, state->tree.d}, &state->tree, point, point - 1) == 0;
}

static status search_points(void *argument, int64_t task, int worker) {
    (void)worker;
    boruvka_state *state = argument;
    selection contenders = contenders_in(state, task);
    int32_t path[DEEPEST_TREE + 1];
    path[0] = TREE_ROOT;
    for (int i = 0, depth = 0, n_searched = 0; i < contenders.count; i++) {
        int32_t point = contenders.index[i];
        if (state->weights[point] <= state->unseen[point] || !may_win(state, point)) continue;
        if (repeats_previous(state, point)) continue;
        depth = follow_position(state, point, path, depth);
        IN_SPACE(state->how, state->tree.d, search_from, state, point, path, depth);
        if (++n_searched % SEARCHES_PER_CHECK == 0) TRY(checkpoint(state->ctx));
    }
    return OK;
}

static status elect_winners(void *argument, int64_t task, int worker) {
    (void)worker;
    boruvka_state *state = argument;
    selection contenders = contenders_in(state, task);
    for (int64_t i = 0; i < contenders.count; i++) {
        int32_t point = contenders.index[i], component = state->components[point];
        if (state->weights[point] != best_of(state, component)) continue;
        int32_t seen = atomic_load_explicit(&state->winners[component], memory_order_relaxed);
        while (point < seen &&
               !atomic_compare_exchange_weak(&state->winners[component], &seen, point))
            continue;
    }
    return OK;
}

status find_cheapest_edges(boruvka_state *state) {
    TRY(parallel_for(state->ctx, state->n_subtrees, propose_known, state));
    TRY(parallel_for(state->ctx, state->n_subtrees, search_points, state));
    return parallel_for(state->ctx, state->n_subtrees, elect_winners, state);
}
