// What Borůvka's method starts from: the tree, each point's nearest points and its core distance.
#include "hierarchy/boruvka.h"
#include "neighbors/neighbors.h"

// A longer list costs more to find than the tree searches that it saves. Without core distances
// a search is cheaper, so a shorter list is best.
#define LIST_LENGTH 10
#define LIST_LENGTH_WITHOUT_CORES 6

typedef struct {
    boruvka_state *state;
    double *points; // Row by row, as queries.
} planting;

INLINE bool has_cores(const boruvka_state *state) {
    return state->options->min_samples > 1 || state->options->core_rows;
}

// Computes each node's least core distance. With `above_tasks`, it stops at the tasks' subtrees.
static double find_least_core(boruvka_state *state, int32_t id, bool above_tasks) {
    kd_node node = state->tree.nodes[id];
    if (above_tasks && node.count <= POINTS_PER_TASK) return state->least_cores[id];
    double least = INFINITY;
    if (node.left)
        least = smaller(find_least_core(state, node.left, above_tasks),
                        find_least_core(state, node.left + 1, above_tasks));
    else
        for (int32_t i = 0; i < node.count; i++)
            least = smaller(least, state->cores[node.first + i]);
    return state->least_cores[id] = least;
}

// Renumbers the tree's rows by position, so that neighbors lie together in every array.
static void renumber(kd_tree *tree, int32_t id, bool above_tasks) {
    kd_node *node = &tree->nodes[id];
    if (above_tasks && node->count <= POINTS_PER_TASK) return;
    node->lowest_row = node->first;
    for (int side = 0; node->left && side < 2; side++)
        renumber(tree, node->left + side, above_tasks);
}

// This runs on the pool, because the page faults of these arrays cost more than filling them.
static status plant_points(void *argument, int64_t task, int worker) {
    (void)worker;
    const planting *job = argument;
    boruvka_state *state = job->state;
    kd_tree *tree = &state->tree;
    renumber(tree, state->subtrees[task], false);
    kd_node node = subtree_of(state, task);
    for (int32_t point = node.first; point < node.first + node.count; point++) {
        state->rows[point] = tree->rows[point];
        tree->rows[point] = point;
        if (state->positions) state->positions[state->rows[point]] = point;
        read_point((space){SQUARES, tree->d}, tree, point, job->points + point * tree->d);
        set_parent(state->sets, point, state->roots[point] = point);
        state->components[point] = point;
        state->sizes[point] = 1;
        state->partners[point] = point;
        state->weights[point] = 0; // This edge from the point to itself counts as stale.
        open_round(state, point);
    }
    state->tallies[task].n_roots = node.count;
    return OK;
}

static status settle_cores(void *argument, int64_t task, int worker) {
    (void)worker;
    boruvka_state *state = argument;
    space in = {state->how, state->tree.d};
    int64_t length = state->list_length, n_others = state->options->min_samples - 1;
    kd_node node = subtree_of(state, task);
    for (int32_t point = node.first; point < node.first + node.count; point++) {
        const int32_t *list = state->lists + point * length;
        if (state->positions)
            state->cores[point] =
                distance_between(in, &state->tree, point,
                                 state->positions[state->options->core_rows[state->rows[point]]]);
        else if (n_others < length)
            state->cores[point] =
                n_others ? distance_between(in, &state->tree, point, list[n_others - 1]) : 0;
        state->cores[point] *= reduced_alpha(state);
        state->unseen[point] = larger(distance_between(in, &state->tree, point, list[length - 1]),
                                      state->cores[point]);
        if (has_cores(state)) continue;
        // Without core distances, a point's nearest neighbor is its cheapest edge.
        state->partners[point] = list[0];
        state->weights[point] = distance_between(in, &state->tree, point, list[0]);
    }
    find_least_core(state, state->subtrees[task], false);
    return OK;
}

static status find_lists(boruvka_state *state, arena *memory) {
    SCOPED_ARENA(passing);
    int64_t n = state->tree.n, n_others = state->options->min_samples - 1;
    int64_t length = min_int(has_cores(state) ? LIST_LENGTH : LIST_LENGTH_WITHOUT_CORES, n - 1);
    state->list_length = length;
    planting job = {state};
    ALLOCATE(&passing, job.points, n * state->tree.d);
    ALLOCATE(memory, state->lists, n * length);
    TRY(parallel_for(state->ctx, state->n_subtrees, plant_points, &job));
    renumber(&state->tree, TREE_ROOT, true);
    matrix X = dense_matrix(job.points, FLOAT64, n, state->tree.d);
    metric_kind reduced = state->how == SQUARES ? SQEUCLIDEAN : state->source->kind;
    neighbor_problem nearest = {{.kind = reduced, .rows = X, .columns = X, .same = true},
                                .tree = &state->tree};
    context quiet = {.n_threads = state->ctx->n_threads, .root = state->ctx->root};
    TRY(knn(&quiet, &nearest, max_int(length, n_others), true,
            &(knn_output){length, .farthest = n_others < length ? NULL : state->cores,
                          .bare_columns = state->lists}));
    TRY(parallel_for(state->ctx, state->n_subtrees, settle_cores, state));
    find_least_core(state, TREE_ROOT, true);
    return OK;
}

static status allocate_forest(boruvka_state *state, arena *memory) {
    int64_t n = state->n_roots = state->tree.n;
    TRY(list_subtrees(memory, &state->tree, POINTS_PER_TASK, &state->subtrees, &state->n_subtrees));
    ALLOCATE(memory, state->tallies, state->n_subtrees);
    ALLOCATE(memory, state->least_cores, tree_capacity(n));
    ALLOCATE(memory, state->node_components, tree_capacity(n));
    ALLOCATE(memory, state->cores, n);
    ALLOCATE(memory, state->partners, n);
    ALLOCATE(memory, state->weights, n);
    ALLOCATE(memory, state->unseen, n);
    ALLOCATE(memory, state->sets.parents, n);
    ALLOCATE(memory, state->components, n);
    ALLOCATE(memory, state->roots, n);
    ALLOCATE(memory, state->contenders, n);
    ALLOCATE(memory, state->sizes, n);
    ALLOCATE(memory, state->best, n);
    ALLOCATE(memory, state->winners, n);
    ALLOCATE(memory, state->rows, n);
    if (state->options->core_rows) ALLOCATE(memory, state->positions, n);
    return OK;
}

status start_boruvka(boruvka_state *state, arena *memory) {
    matrix points;
    TRY(isolate_zero_rows(memory, &state->source->rows, &points));
    TRY(plant_tree(state->ctx, memory, &points, 0, &state->tree));
    TRY(allocate_forest(state, memory));
    return find_lists(state, memory);
}
