// Builds a k-d tree, from its root down.
#include "neighbors/split.h"

// Nodes are split one level at a time on the pool, until each thread has a few subtrees, of between
// SMALLEST_SUBTREE and LARGEST_SUBTREE points. The resulting tree does not depend on these numbers.
#define SUBTREES_PER_THREAD 4
#define SMALLEST_SUBTREE 512
#define COPIED_PER_TASK 2048

static status split_all(const builder *b, int32_t id) {
    if (b->tree->nodes[id].count <= LARGEST_LEAF) return OK;
    TRY(split_node(b, id));
    TRY(split_all(b, b->tree->nodes[id].left));
    return split_all(b, b->tree->nodes[id].left + 1);
}

static status split_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const builder *b = argument;
    int32_t id = b->level[task];
    return b->tree->nodes[id].count > b->subtree_points ? split_node(b, id) : split_all(b, id);
}

// While a level has too few nodes for the threads, they share each large one.
static status split_level(builder *b, int64_t count) {
    bool is_shared = 2 * count <= b->ctx->n_threads && b->tree->n >= 8 * SHARED_PART * count;
    if (!is_shared) return parallel_for(b->ctx, count, split_task, b);
    for (int64_t i = 0; i < count; i++) {
        bool is_large = b->tree->nodes[b->level[i]].count > b->subtree_points;
        TRY(is_large ? split_on_pool(b, b->level[i]) : split_all(b, b->level[i]));
    }
    return OK;
}

static status copy_rows(void *argument, int64_t task, int worker) {
    (void)worker;
    const builder *b = argument;
    const matrix X = *b->X;
    selection rows = block_of(X.n_rows, COPIED_PER_TASK, task);
    double *box = b->task_boxes + 2 * X.n_cols * task;
    for (int64_t i = 0; i < rows.count; i++)
        b->tree->rows[rows.first + i] = (int32_t)(rows.first + i);
    for (int64_t j = 0; j < X.n_cols; j++) {
        double *values = column_of(b->tree, j, rows.first);
        for (int64_t i = 0; i < rows.count; i++) values[i] = dense_value(&X, rows.first + i, j);
        measure_column(values, rows.count, box + j, box + X.n_cols + j);
    }
    return OK;
}

static status make_root(builder *b, arena *memory) {
    kd_tree *tree = b->tree;
    int64_t n = tree->n, d = tree->d, n_tasks = ceil_div(n, COPIED_PER_TASK);
    ALLOCATE(memory, b->task_boxes, 2 * d * n_tasks);
    TRY(parallel_for(b->ctx, n_tasks, copy_rows, b));
    for (int64_t j = 0; j < d; j++) {
        memset(column_of(tree, j, n), 0, (tree_stride(n) - n) * sizeof(double));
        tree->boxes[j] = INFINITY;
        tree->boxes[d + j] = -INFINITY;
        for (const double *box = b->task_boxes; box < b->task_boxes + 2 * d * n_tasks;
             box += 2 * d) {
            tree->boxes[j] = smaller(tree->boxes[j], box[j]);
            tree->boxes[d + j] = larger(tree->boxes[d + j], box[d + j]);
        }
    }
    tree->nodes[TREE_ROOT] = (kd_node){0, (int32_t)n, 0, 0};
    return OK;
}

status build_tree(const context *ctx, const matrix *X, double grid_side, kd_tree *tree) {
    SCOPED_ARENA(memory);
    builder b = {ctx, X, tree, grid_side};
    b.subtree_points = clamp_int(tree->n / (SUBTREES_PER_THREAD * ctx->n_threads), SMALLEST_SUBTREE,
                                 LARGEST_SUBTREE);
    int32_t *next;
    ALLOCATE(&memory, b.spare, tree->n);
    ALLOCATE(&memory, b.sides, tree->n);
    ALLOCATE(&memory, b.level, 2 * tree->n / b.subtree_points + 1);
    ALLOCATE(&memory, next, 2 * tree->n / b.subtree_points + 1);
    TRY(make_root(&b, &memory));
    b.level[0] = TREE_ROOT;
    for (int64_t count = 1, n_next; count > 0; count = n_next) {
        TRY(split_level(&b, count));
        n_next = 0;
        for (int64_t i = 0; i < count; i++) {
            kd_node node = tree->nodes[b.level[i]];
            if (node.count > b.subtree_points) {
                next[n_next++] = node.left;
                next[n_next++] = node.left + 1;
            }
        }
        memcpy(b.level, next, n_next * sizeof *next);
    }
    return OK;
}

status allocate_tree(arena *memory, int64_t n, int64_t d, kd_tree *tree) {
    *tree = (kd_tree){n, d};
    ALLOCATE(memory, tree->coordinates, d * tree_stride(n));
    ALLOCATE(memory, tree->rows, n);
    ALLOCATE(memory, tree->nodes, tree_capacity(n));
    ALLOCATE(memory, tree->boxes, 2 * d * tree_capacity(n));
    return OK;
}

status plant_tree(const context *ctx, arena *memory, const matrix *X, double grid_side,
                  kd_tree *tree) {
    TRY(allocate_tree(memory, X->n_rows, X->n_cols, tree));
    return build_tree(ctx, X, grid_side, tree);
}

static int64_t append_subtrees(const kd_tree *tree, int32_t id, int64_t size, int32_t *nodes,
                               int64_t count) {
    kd_node node = tree->nodes[id];
    if (node.left && node.count > size)
        return append_subtrees(tree, node.left + 1, size, nodes,
                               append_subtrees(tree, node.left, size, nodes, count));
    if (nodes) nodes[count] = id;
    return count + 1;
}

status list_subtrees(arena *memory, const kd_tree *tree, int64_t size, int32_t **nodes,
                     int64_t *count) {
    ALLOCATE(memory, *nodes, append_subtrees(tree, TREE_ROOT, size, NULL, 0));
    *count = append_subtrees(tree, TREE_ROOT, size, *nodes, 0);
    return OK;
}
