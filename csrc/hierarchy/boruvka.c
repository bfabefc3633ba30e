// The minimum spanning tree by Borůvka's method on a k-d tree: in each round every component but
// the largest takes its cheapest edge out. Equal edges may close a cycle; the one that would is
// dropped.
#include "hierarchy/boruvka.h"

// Edges are first taken within single subtrees, and then within regions that grow by this factor.
// That leaves few edges for the last region, which is a single task.
#define REGION_GROWTH 12

// Gives each node the component of all its points, or MIXED. With `above_tasks`, it stops at the
// subtrees that the tasks have labeled.
static int32_t label_node(boruvka_state *state, int32_t id, bool above_tasks) {
    kd_node node = state->tree.nodes[id];
    if (above_tasks && node.count <= POINTS_PER_TASK) return state->node_components[id];
    if (node.left) {
        int32_t left = label_node(state, node.left, above_tasks),
                right = label_node(state, node.left + 1, above_tasks);
        return state->node_components[id] = left == right ? left : MIXED;
    }
    int32_t common = MIXED;
    for (int32_t point = node.first; point < node.first + node.count; point++) {
        int32_t root = find_root(state->sets, state->components[point]);
        state->components[point] = root;
        common = point == node.first || root == common ? root : MIXED;
    }
    return state->node_components[id] = common;
}

static status label_points(void *argument, int64_t task, int worker) {
    (void)worker;
    boruvka_state *state = argument;
    label_node(state, state->subtrees[task], false);
    return OK;
}

INLINE int32_t winner_of(const boruvka_state *state, int32_t root) {
    return atomic_load_explicit(&state->winners[root], memory_order_relaxed);
}

INLINE int32_t target_of(const boruvka_state *state, int32_t root) {
    return state->components[state->partners[winner_of(state, root)]];
}

// Every point but the first stops being a root exactly once, so its number indexes its merge.
static void take_edge(boruvka_state *state, int32_t root) {
    int32_t a = find_root(state->sets, root), b = find_root(state->sets, target_of(state, root));
    if (a == b) return;
    int32_t kept = a < b ? a : b, lost = a < b ? b : a, point = winner_of(state, root);
    set_parent(state->sets, lost, kept);
    state->sizes[kept] += state->sizes[lost];
    state->merges->first[lost - 1] = point;
    state->merges->second[lost - 1] = state->partners[point];
    state->merges->heights[lost - 1] = state->weights[point];
}

// Takes the edges of a subtree's roots that end within `region`, and keeps the others listed.
static void take_edges_within(boruvka_state *state, int64_t subtree, kd_node region) {
    int32_t *roots = state->roots + subtree_of(state, subtree).first, n_crossing = 0;
    for (int32_t i = 0; i < state->tallies[subtree].n_crossing; i++) {
        int32_t root = roots[i];
        if (root == state->largest) continue;
        if (holds(region, target_of(state, root))) take_edge(state, root);
        else {
            roots[i] = roots[n_crossing];
            roots[n_crossing++] = root;
        }
    }
    state->tallies[subtree].n_crossing = n_crossing;
}

typedef struct {
    boruvka_state *state;
    int64_t span; // Subtrees in a region.
} joining;

// Edges between two roots of one region touch no other task's sets.
static status join_within(void *argument, int64_t task, int worker) {
    (void)worker;
    const joining *job = argument;
    boruvka_state *state = job->state;
    selection subtrees = block_of(state->n_subtrees, job->span, task);
    kd_node region = subtree_of(state, subtrees.first),
            last = subtree_of(state, subtrees.first + subtrees.count - 1);
    region.count = last.first + last.count - region.first;
    for (int64_t at = subtrees.first; at < subtrees.first + subtrees.count; at++) {
        if (job->span == 1) state->tallies[at].n_crossing = state->tallies[at].n_roots;
        take_edges_within(state, at, region);
        TRY(checkpoint(state->ctx));
    }
    return OK;
}

INLINE int32_t larger_component(const boruvka_state *state, int32_t a, int32_t b) {
    return a == NOBODY || (b != NOBODY && state->sizes[b] > state->sizes[a]) ? b : a;
}

static status keep_roots(void *argument, int64_t task, int worker) {
    (void)worker;
    boruvka_state *state = argument;
    int32_t *roots = state->roots + subtree_of(state, task).first;
    subtree_tally left = {.largest = NOBODY};
    for (int32_t i = 0; i < state->tallies[task].n_roots; i++) {
        int32_t root = roots[left.n_roots] = roots[i];
        left.n_roots += parent_of(state->sets, root) == root;
    }
    for (int32_t i = 0; i < left.n_roots; i++) {
        open_round(state, roots[i]);
        left.largest = larger_component(state, left.largest, roots[i]);
    }
    state->tallies[task] = left;
    return OK;
}

static status join_components(boruvka_state *state) {
    for (joining job = {state, 1};; job.span *= REGION_GROWTH) {
        TRY(parallel_for(state->ctx, ceil_div(state->n_subtrees, job.span), join_within, &job));
        if (job.span >= state->n_subtrees) break;
    }
    TRY(parallel_for(state->ctx, state->n_subtrees, keep_roots, state));
    state->n_roots = 0;
    state->largest = NOBODY;
    for (const subtree_tally *left = state->tallies; left < state->tallies + state->n_subtrees;
         left++) {
        state->n_roots += left->n_roots;
        state->largest = larger_component(state, state->largest, left->largest);
    }
    return OK;
}

static double unreduced(const boruvka_state *state, double weight) {
    weight /= reduced_alpha(state);
    return state->source->kind == COSINE ? weight / 2
                                         : distance_from_reduced(state->source->kind, weight);
}

typedef struct {
    const boruvka_state *state;
    double *cores;
} result;

// Converts positions back to rows, and reduced distances back to the metric's.
static status write_result(void *argument, int64_t task, int worker) {
    (void)worker;
    const result *out = argument;
    const boruvka_state *state = out->state;
    merge_list *merges = state->merges;
    selection part = block_of(merges->n, POINTS_PER_TASK, task);
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        out->cores[state->rows[i]] = unreduced(state, state->cores[i]);
        if (i == merges->n - 1) break;
        merges->first[i] = state->rows[merges->first[i]];
        merges->second[i] = state->rows[merges->second[i]];
        merges->heights[i] = unreduced(state, merges->heights[i]);
    }
    return OK;
}

status boruvka(context *ctx, const neighbor_problem *problem, const reachability *options,
               double *cores, merge_list *merges) {
    SCOPED_ARENA(memory);
    boruvka_state state = {ctx,
                           &problem->source,
                           options,
                           norm_of(&problem->source),
                           .largest = NOBODY,
                           .merges = merges};
    int64_t n = merges->n;
    TRY(start_boruvka(&state, &memory));
    while (state.n_roots > 1) {
        report_progress(ctx, 1 - 0.6 * log((double)state.n_roots) / log((double)n));
        TRY(parallel_for(ctx, state.n_subtrees, label_points, &state));
        label_node(&state, TREE_ROOT, true);
        TRY(find_cheapest_edges(&state));
        TRY(join_components(&state));
    }
    return parallel_for(ctx, ceil_div(n, POINTS_PER_TASK), write_result, &(result){&state, cores});
}
