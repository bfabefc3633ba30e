// Genie (Gagolewski, Bartoszuk and Cena 2016): merge along the spanning tree's edges, shortest
// first. While the Gini index of the clusters' sizes is above the threshold, take instead the
// shortest unused edge that touches a smallest cluster. Ties: the edge that is listed first.
#include "containers/union_find.h"
#include "hierarchy/spanning.h"

typedef struct {
    int64_t n_clusters, n_rows;
} tally;

// The sizes of the clusters, as a Fenwick tree over the sizes from 1 to `total`.
typedef struct {
    int64_t total;
    tally all, *nodes;
    int64_t differences; // The sum of |a - b| over all pairs of sizes.
} size_census;

static tally up_to(const size_census *census, int64_t size) {
    tally sum = {0};
    for (; size > 0; size &= size - 1) {
        sum.n_clusters += census->nodes[size].n_clusters;
        sum.n_rows += census->nodes[size].n_rows;
    }
    return sum;
}

// Adds a cluster of this size if `change` is 1, and removes one if it is -1.
static void count_size(size_census *census, int64_t size, int64_t change) {
    tally below = up_to(census, size), *all = &census->all;
    int64_t to_smaller = size * below.n_clusters - below.n_rows;
    int64_t to_larger = all->n_rows - below.n_rows - size * (all->n_clusters - below.n_clusters);
    census->differences += change * (to_smaller + to_larger);
    all->n_clusters += change;
    all->n_rows += change * size;
    for (int64_t at = size; at <= census->total; at += at & -at) {
        census->nodes[at].n_clusters += change;
        census->nodes[at].n_rows += change * size;
    }
}

static double gini_index(const size_census *census) {
    return (double)census->differences / (double)((census->all.n_clusters - 1) * census->total);
}

typedef struct {
    const int32_t *ends;
    union_find sets;
    int64_t *sizes; // At the roots.
    size_census census;
    // The unused edges as a list: links[0] is the first, and links[e + 1] follows the edge e.
    int32_t *links;
    // No cluster is smaller than `smallest`, and no edge before *resume touches one of that size.
    int64_t smallest;
    int32_t *resume;
} genie_state;

static int64_t size_at(const genie_state *state, int64_t end) {
    return state->sizes[find_root(state->sets, state->ends[end])];
}

// Returns the link to the shortest edge that touches a smallest cluster. The list is searched once
// for each smallest size s, at which time it has fewer than n / s edges.
static int32_t *link_to_smallest(genie_state *state) {
    while (up_to(&state->census, state->smallest).n_clusters == 0) {
        state->smallest++;
        state->resume = state->links;
    }
    while (size_at(state, 2 * (int64_t)*state->resume) != state->smallest &&
           size_at(state, 2 * (int64_t)*state->resume + 1) != state->smallest)
        state->resume = &state->links[*state->resume + 1];
    return state->resume;
}

static void merge_along(genie_state *state, int32_t *link) {
    int64_t edge = *link;
    if (state->resume == &state->links[edge + 1]) state->resume = link;
    *link = state->links[edge + 1];
    int64_t first = size_at(state, 2 * edge), second = size_at(state, 2 * edge + 1);
    count_size(&state->census, first, -1);
    count_size(&state->census, second, -1);
    count_size(&state->census, first + second, 1);
    join_sets(state->sets, state->ends[2 * edge], state->ends[2 * edge + 1]);
    state->sizes[find_root(state->sets, state->ends[2 * edge])] = first + second;
}

status genie(const context *ctx, const tree_edges *tree, const int64_t *counts, int64_t k,
             double gini_threshold, int64_t *parts) {
    SCOPED_ARENA(memory);
    int64_t n = tree->n, unchecked = 0;
    genie_state state = {tree->ends, .smallest = 1};
    ALLOCATE(&memory, state.sets.parents, n);
    ALLOCATE(&memory, state.sizes, n);
    ALLOCATE(&memory, state.links, n);
    state.resume = state.links;
    for (int32_t row = 0; row < n; row++) {
        set_parent(state.sets, row, row);
        state.sizes[row] = counts ? counts[row] : 1;
        state.census.total += state.sizes[row];
        state.links[row] = row;
    }
    ALLOCATE_ZEROS(&memory, state.census.nodes, state.census.total + 1);
    for (int64_t row = 0; row < n; row++) {
        TRY(check_after(ctx, 16, &unchecked));
        count_size(&state.census, state.sizes[row], 1);
    }
    while (state.census.all.n_clusters > k) {
        TRY(check_after(ctx, 64, &unchecked));
        bool is_even = gini_index(&state.census) <= gini_threshold;
        merge_along(&state, is_even ? state.links : link_to_smallest(&state));
    }
    for (int32_t row = 0; row < n; row++) parts[row] = find_root(state.sets, row);
    return OK;
}
