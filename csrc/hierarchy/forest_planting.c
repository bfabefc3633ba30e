// What Borůvka's method starts from: the tree, each point's nearest points and its core distance.
#include "hierarchy/forest.h"
#include "neighbors/neighbors.h"

// A longer list costs more to find than the searches that it saves.
#define LIST_LENGTH 10

typedef struct {
    forest *f;
    double *points; // Row by row, as queries.
} planting;

// Not below a task's top, if `above_tasks`.
static double find_least_core(forest *f, int32_t id, bool above_tasks) {
    kd_node node = f->tree.nodes[id];
    if (above_tasks && node.count <= POINTS_PER_TASK) return f->least_cores[id];
    double least = INFINITY;
    if (node.left)
        least = smaller(find_least_core(f, node.left, above_tasks),
                        find_least_core(f, node.left + 1, above_tasks));
    else
        for (int32_t i = 0; i < node.count; i++) least = smaller(least, f->cores[node.first + i]);
    return f->least_cores[id] = least;
}

// The same tree, numbered by position, so that neighbours lie together in every array.
static void renumber(kd_tree *tree, int32_t id, bool above_tasks) {
    kd_node *node = &tree->nodes[id];
    if (above_tasks && node->count <= POINTS_PER_TASK) return;
    node->lowest_row = node->first;
    for (int side = 0; node->left && side < 2; side++)
        renumber(tree, node->left + side, above_tasks);
}

// On the pool, because the first touch of these arrays costs more than filling them.
static status plant_points(void *argument, int64_t task, int worker) {
    (void)worker;
    const planting *job = argument;
    forest *f = job->f;
    kd_tree *tree = &f->tree;
    renumber(tree, f->subtrees[task], false);
    kd_node node = subtree_of(f, task);
    for (int32_t point = node.first; point < node.first + node.count; point++) {
        f->rows[point] = tree->rows[point], tree->rows[point] = point;
        read_point((space){SQUARES, tree->d}, tree, point, job->points + point * tree->d);
        set_parent(f->sets, point, f->roots[point] = point);
        f->components[point] = point, f->sizes[point] = 1;
        f->partners[point] = point, f->weights[point] = 0; // Stale from the start.
        open_round(f, point);
    }
    f->tallies[task].n_roots = node.count;
    return OK;
}

static status settle_cores(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    space in = {f->how, f->tree.d};
    int64_t length = f->list_length, n_others = f->options->min_samples - 1;
    kd_node node = subtree_of(f, task);
    for (int32_t point = node.first; point < node.first + node.count; point++) {
        const int32_t *list = f->lists + point * length;
        if (n_others < length)
            f->cores[point] =
                n_others ? distance_between(in, &f->tree, point, list[n_others - 1]) : 0;
        f->cores[point] *= reduced_alpha(f);
        f->unseen[point] =
            larger(distance_between(in, &f->tree, point, list[length - 1]), f->cores[point]);
    }
    find_least_core(f, f->subtrees[task], false);
    return OK;
}

static status find_lists(forest *f, arena *memory) {
    SCOPED_ARENA(passing);
    int64_t n = f->tree.n, n_others = f->options->min_samples - 1;
    int64_t length = f->list_length = min_int(LIST_LENGTH, n - 1);
    planting job = {f};
    ALLOCATE(&passing, job.points, n * f->tree.d);
    ALLOCATE(memory, f->lists, n * length);
    TRY(parallel_for(f->ctx, f->n_subtrees, plant_points, &job));
    renumber(&f->tree, TREE_ROOT, true);
    matrix X = dense_matrix(job.points, FLOAT64, n, f->tree.d);
    metric_kind reduced = f->how == SQUARES ? SQEUCLIDEAN : f->source->kind;
    neighbor_problem nearest = {{.kind = reduced, .rows = X, .columns = X, .same = true},
                                .tree = &f->tree};
    context quiet = {.n_threads = f->ctx->n_threads, .root = f->ctx->root};
    TRY(knn(&quiet, &nearest, max_int(length, n_others), true,
            &(knn_output){length, .farthest = n_others < length ? NULL : f->cores,
                          .bare_columns = f->lists}));
    TRY(parallel_for(f->ctx, f->n_subtrees, settle_cores, f));
    find_least_core(f, TREE_ROOT, true);
    return OK;
}

static status allocate_forest(forest *f, arena *memory) {
    int64_t n = f->n_roots = f->tree.n;
    TRY(list_subtrees(memory, &f->tree, POINTS_PER_TASK, &f->subtrees, &f->n_subtrees));
    ALLOCATE(memory, f->tallies, f->n_subtrees);
    ALLOCATE(memory, f->least_cores, tree_capacity(n));
    ALLOCATE(memory, f->node_components, tree_capacity(n));
    ALLOCATE(memory, f->cores, n);
    ALLOCATE(memory, f->partners, n);
    ALLOCATE(memory, f->weights, n);
    ALLOCATE(memory, f->unseen, n);
    ALLOCATE(memory, f->sets.parents, n);
    ALLOCATE(memory, f->components, n);
    ALLOCATE(memory, f->roots, n);
    ALLOCATE(memory, f->hopeful, n);
    ALLOCATE(memory, f->sizes, n);
    ALLOCATE(memory, f->best, n);
    ALLOCATE(memory, f->winners, n);
    ALLOCATE(memory, f->rows, n);
    return OK;
}

status plant_forest(forest *f, arena *memory) {
    matrix points;
    TRY(isolate_blank_rows(memory, &f->source->rows, &points));
    TRY(plant_tree(f->ctx, memory, &points, 0, &f->tree));
    TRY(allocate_forest(f, memory));
    return find_lists(f, memory);
}
