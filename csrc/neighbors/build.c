// Builds a k-d tree by splitting each box in the middle of its longest side. A split that would be
// lopsided slides to a fixed rank, and equal values may then fall on either side, by row number. So
// heaps of duplicates split like anything else. Partitions are stable.
#include "containers/sort.h"
#include "neighbors/kd_tree.h"
#include "simd/compress.h"

#define LEAST_SHARE 16
// Nodes are split one level at a time on the pool, until they are so small that each thread has a
// few, within these limits. The tree does not depend on that.
#define SUBTREES_PER_THREAD 4
#define SMALLEST_SUBTREE 512
#define LARGEST_SUBTREE 8192
#define COPIED_PER_TASK 2048

typedef struct {
    const context *ctx;
    const matrix *X;
    kd_tree *tree;
    double grid_side;
    int64_t subtree_points;
    double *spare;  // One for each position; a node uses those of its own.
    uint8_t *sides; // The same: for each vector of a node, the bits that go left.
    int32_t *level;
    double *task_boxes;
} builder;

INLINE double *column_of(const kd_tree *tree, int64_t feature, int64_t first) {
    return tree->coordinates + feature * tree_stride(tree->n) + first;
}

static void measure_column(const double *values, int64_t count, double *low, double *high) {
    vec lowest = splat(values[0]), highest = lowest;
    for (int64_t i = 0; count >= LANES && i < count; i += LANES) {
        vec x = vec_load(values + min_int(i, count - LANES));
        lowest = vec_min(lowest, x);
        highest = vec_max(highest, x);
    }
    *low = min_of_lanes(lowest);
    *high = max_of_lanes(highest);
    for (int64_t i = 0; count < LANES && i < count; i++) {
        *low = smaller(*low, values[i]);
        *high = larger(*high, values[i]);
    }
}

static int64_t mark_below(const double *values, int64_t count, double cut, uint8_t *sides) {
    int64_t n_left = 0;
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t used = min_int(LANES, count - i);
        unsigned bits =
            mask_bits(lanes_less(vec_load_first(values + i, used), splat(cut))) & first_lanes(used);
        *sides++ = (uint8_t)bits;
        n_left += __builtin_popcount(bits);
    }
    return n_left;
}

// Marks exactly n_left of the lowest values.
static void mark_lowest(const double *values, int64_t count, int64_t n_left, double *spare,
                        uint8_t *sides) {
    double cut = select_rank(memcpy(spare, values, count * sizeof *values), count, n_left - 1);
    int64_t missing = n_left - mark_below(values, count, cut, sides);
    for (int64_t i = 0; missing > 0; i++) {
        if (values[i] != cut) continue;
        sides[i / LANES] |= 1 << i % LANES;
        missing--;
    }
}

// Decides each point's side, and returns the number that go left.
static int64_t choose_sides(const builder *b, int32_t id) {
    const kd_tree *tree = b->tree;
    kd_node node = tree->nodes[id];
    const double *low = tree->boxes + 2 * tree->d * id, *high = low + tree->d;
    int64_t widest = 0;
    for (int64_t j = 1; j < tree->d; j++)
        if (high[j] - low[j] > high[widest] - low[widest]) widest = j;
    double cut = low[widest] + (high[widest] - low[widest]) / 2;
    if (b->grid_side > 0) {
        double origin = tree->boxes[widest];
        double line = origin + rint((cut - origin) / b->grid_side) * b->grid_side;
        if (low[widest] < line && line <= high[widest]) cut = line;
    }
    const double *values = column_of(tree, widest, node.first);
    uint8_t *sides = b->sides + node.first;
    int64_t n_left = mark_below(values, node.count, cut, sides);
    int64_t least = max_int(SMALLEST_LEAF, node.count / LEAST_SHARE);
    if (n_left >= least && node.count - n_left >= least) return n_left;
    n_left =
        low[widest] == high[widest] ? node.count / 2 : clamp_int(n_left, least, node.count - least);
    mark_lowest(values, node.count, n_left, b->spare + node.first, sides);
    return n_left;
}

// Whole vectors are only ever stored behind the reading position, so no other node is touched.
static void partition_column(double *values, int64_t count, const uint8_t *sides, double *spare) {
    int64_t n_left = 0, i = 0;
    for (; i + LANES <= count; i += LANES) {
        vec x = vec_load(values + i);
        unsigned bits = *sides++;
        store_chosen(spare + i - n_left, x, ~bits);
        store_chosen(values + n_left, x, bits);
        n_left += __builtin_popcount(bits);
    }
    for (unsigned bits = i < count ? *sides : 0; i < count; i++, bits >>= 1) {
        spare[i - n_left] = values[n_left] = values[i];
        n_left += bits & 1;
    }
    memcpy(values + n_left, spare, (count - n_left) * sizeof *values);
}

static void partition_rows(int32_t *rows, int64_t count, const uint8_t *sides, int32_t *spare) {
    int64_t n_left = 0, i = 0;
    for (; i + LANES <= count; i += LANES) {
        split_ints(rows + i, *sides, rows + n_left, spare + i - n_left);
        n_left += __builtin_popcount(*sides++);
    }
    for (unsigned bits = i < count ? *sides : 0; i < count; i++, bits >>= 1) {
        spare[i - n_left] = rows[n_left] = rows[i];
        n_left += bits & 1;
    }
    memcpy(rows + n_left, spare, (count - n_left) * sizeof *rows);
}

static status split_node(const builder *b, int32_t id) {
    kd_tree *tree = b->tree;
    int32_t first = tree->nodes[id].first, count = tree->nodes[id].count;
    int32_t n_left = (int32_t)choose_sides(b, id), middle = first + n_left;
    int32_t left = tree->nodes[id].left = 2 * (middle / SMALLEST_LEAF);
    int64_t d = tree->d;
    double *left_box = tree->boxes + 2 * d * left, *right_box = left_box + 2 * d;
    for (int64_t j = 0; j < d; j++) {
        if (count > LARGEST_SUBTREE) TRY(checkpoint(b->ctx));
        double *values = column_of(tree, j, first);
        partition_column(values, count, b->sides + first, b->spare + first);
        measure_column(values, n_left, left_box + j, left_box + d + j);
        measure_column(values + n_left, count - n_left, right_box + j, right_box + d + j);
    }
    partition_rows(tree->rows + first, count, b->sides + first, (int32_t *)(b->spare + first));
    tree->nodes[left] = (kd_node){first, n_left, 0, tree->rows[first]};
    tree->nodes[left + 1] = (kd_node){middle, count - n_left, 0, tree->rows[middle]};
    return OK;
}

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
        TRY(parallel_for(ctx, count, split_task, &b));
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
