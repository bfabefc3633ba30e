// A grown CART tree as plain arrays: writing it, walking rows down it, and pruning it.
#include "tree/cart.h"

#define LEAF -1
#define UNDEFINED -2
// Rows pass each tree in blocks, so that its nodes are fetched once for many.
#define MOST_BLOCK_ROWS 2048
#define FEWEST_BLOCK_ROWS 64
// This many rows descend the tree at once, so that their cache misses overlap.
#define ABREAST 16
// A leaf's values are prefetched this many rows before they are added.
#define LEAVES_AHEAD 8

status flatten_cart(cart_node *root, flat_tree *flat) {
    SCOPED_ARENA(memory);
    struct {
        const cart_node *node;
        int64_t *link;
    } *pending;
    ALLOCATE(&memory, pending, flat->depth + 2);
    pending[0].node = root;
    pending[0].link = NULL;
    if (flat->level_starts) flat->level_starts[0] = 0;
    for (int64_t n_pending = 1, id = 0; n_pending > 0; id++) {
        const cart_node *node = pending[--n_pending].node;
        bool is_leaf = !node->children[0];
        if (pending[n_pending].link) *pending[n_pending].link = id;
        flat->lefts[id] = flat->rights[id] = LEAF;
        flat->features[id] = is_leaf ? UNDEFINED : node->best.feature;
        flat->thresholds[id] = is_leaf ? UNDEFINED : node->best.threshold;
        flat->missing_left[id] = !is_leaf && node->best.missing_left;
        flat->counts[id] = node->count;
        flat->weights[id] = node->weight;
        flat->impurities[id] = node->impurity;
        memcpy(flat->values + id * flat->n_values, node->values, flat->n_values * sizeof(double));
        if (node->n_levels)
            memcpy(flat->levels + flat->level_starts[id], node->levels,
                   node->n_levels * sizeof(double));
        if (flat->level_starts)
            flat->level_starts[id + 1] = flat->level_starts[id] + node->n_levels;
        for (int side = 1; !is_leaf && side >= 0; side--) {
            pending[n_pending].node = node->children[side];
            pending[n_pending++].link = (side ? flat->rights : flat->lefts) + id;
        }
    }
    return OK;
}

typedef struct {
    const context *ctx;
    const forest_query *query;
    int64_t block_rows;
    atomic_bool is_broken;
} walk_job;

// Returns whether a row goes right, for a missing value or at a categorical split. The result is -1
// if the tree's arrays are invalid.
static int goes_right_otherwise(const flat_tree *tree, int64_t record_bytes, int64_t node,
                                double value) {
    if (isnan(value)) return !tree->missing_left[record_bytes ? node * record_bytes : node];
    if (record_bytes) return 1; // Records have no categories, and no value is below a NaN.
    int64_t first = tree->level_starts ? tree->level_starts[node] : 0;
    int64_t end = tree->level_starts ? tree->level_starts[node + 1] : 0;
    int64_t left = tree->lefts[node], right = tree->rights[node];
    if (first < 0 || end > tree->n_levels || (uint64_t)left >= (uint64_t)tree->n_nodes ||
        (uint64_t)right >= (uint64_t)tree->n_nodes)
        return -1;
    bool is_listed = false;
    while (first < end && !is_listed) {
        int64_t middle = (first + end) / 2;
        is_listed = tree->levels[middle] == value;
        if (tree->levels[middle] < value) first = middle + 1;
        else end = middle;
    }
    return is_listed == (tree->weights[left] >= tree->weights[right]);
}

static status give_up(walk_job *job) {
    job->is_broken = true;
    return OK;
}

// Users may edit a tree's arrays, so each step is checked. A child's number is above its parent's.
INLINE status walk_rows(bool sparse, dtype type, walk_job *job, const flat_tree *given,
                        selection rows, int64_t *leaves) {
    const flat_tree tree = *given;
    matrix X = job->query->X;
    X.type = type;
    int64_t record_bytes = job->query->record_bytes, stride = record_bytes ? record_bytes / 8 : 1;
    int64_t nodes[ABREAST] = {0}, walkers[ABREAST], next = rows.first,
            end = rows.first + rows.count, n_walking = 0;
    for (; n_walking < ABREAST && next < end; n_walking++) walkers[n_walking] = next++;
    for (int64_t n_rounds = 1; n_walking > 0; n_rounds++) {
        if (n_rounds % 65536 == 0) TRY(checkpoint(job->ctx));
        for (int64_t i = 0; i < n_walking; i++) {
            int64_t node = nodes[i], row = walkers[i], at = node * stride;
            int64_t feature = tree.features[at], left = tree.lefts[at];
            if (left == LEAF) {
                leaves[row - rows.first] = node;
                if (next < end) {
                    nodes[i] = 0;
                    walkers[i] = next++;
                } else {
                    nodes[i] = nodes[--n_walking];
                    walkers[i] = walkers[n_walking];
                }
                continue;
            }
            if ((uint64_t)feature >= (uint64_t)X.n_cols) return give_up(job);
            double value = sparse ? sparse_value(&X, row, feature)
                                  : stored_value(&X, row * X.n_cols + feature),
                   threshold = tree.thresholds[at];
            int right = __builtin_expect(isunordered(value, threshold), 0)
                            ? goes_right_otherwise(&tree, record_bytes, node, value)
                            : value > threshold;
            nodes[i] = left + ((tree.rights[at] - left) & -(int64_t)right);
            if (right < 0 || nodes[i] <= node || nodes[i] >= tree.n_nodes) return give_up(job);
        }
    }
    return OK;
}

static void add_leaves(const forest_query *query, int64_t t, selection rows,
                       const int64_t *leaves) {
    int64_t n_values = query->trees[t].n_values, n_bytes = ceil_div(query->X.n_rows, 8);
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = rows.first + i;
        if (query->sums && i + LEAVES_AHEAD < rows.count)
            for (int64_t k = 0; k < n_values; k += CACHE_LINE / sizeof(double))
                __builtin_prefetch(query->trees[t].values + leaves[i + LEAVES_AHEAD] * n_values +
                                   k);
        if (query->leaves) query->leaves[row * query->n_trees + t] = leaves[i];
        if (!query->sums ||
            (query->skipped && query->skipped[t * n_bytes + row / 8] >> row % 8 & 1))
            continue;
        const double *restrict values = query->trees[t].values + leaves[i] * n_values;
        double *restrict sums = query->sums + row * n_values;
        for (int64_t k = 0; k < n_values; k++) sums[k] += values[k];
    }
}

static status walk_task(void *argument, int64_t task, __attribute__((unused)) int worker) {
    walk_job *job = argument;
    const matrix *X = &job->query->X;
    selection rows = block_of(X->n_rows, job->block_rows, task);
    int64_t leaves[MOST_BLOCK_ROWS];
    for (int64_t t = 0; t < job->query->n_trees; t++) {
        const flat_tree *tree = &job->query->trees[t];
        if (t % 16 == 15) TRY(checkpoint(job->ctx));
        TRY(is_sparse(X)         ? walk_rows(true, X->type, job, tree, rows, leaves)
            : X->type == FLOAT32 ? walk_rows(false, FLOAT32, job, tree, rows, leaves)
                                 : walk_rows(false, FLOAT64, job, tree, rows, leaves));
        if (job->is_broken) return OK;
        add_leaves(job->query, t, rows, leaves);
    }
    return OK;
}

status ask_forest(const context *ctx, const forest_query *query, bool *is_valid) {
    int64_t n = query->X.n_rows, fewest = query->n_trees > 1 ? FEWEST_BLOCK_ROWS : MOST_BLOCK_ROWS;
    walk_job job = {ctx, query, clamp_int(ceil_div(n, ctx->n_threads), fewest, MOST_BLOCK_ROWS)};
    TRY(parallel_for(ctx, ceil_div(n, job.block_rows), walk_task, &job));
    *is_valid = !job.is_broken;
    return OK;
}

status find_leaves(const context *ctx, const flat_tree *tree, const matrix *X, int64_t *leaves,
                   bool *is_valid) {
    return ask_forest(ctx, &(forest_query){tree, 1, *X, .leaves = leaves}, is_valid);
}

typedef struct {
    double own, below; // The weighted impurity of the node as a leaf, and of its leaves.
    int64_t n_leaves, parent, end;
} branch;

INLINE double strength(const branch *b) {
    return fmax(0, b->own - b->below) / (double)(b->n_leaves - 1);
}

// Updates the tournament tree after a node's strength has changed. The weakest node is on top.
// Ties: the lowest node.
static void set_strength(const double *strengths, int64_t *winners, int64_t size, int64_t node) {
    for (int64_t at = (size + node) / 2; at >= 1; at /= 2)
        winners[at] =
            winners[2 * at + (strengths[winners[2 * at + 1]] < strengths[winners[2 * at]])];
}

status prune_weakest_links(const context *ctx, const flat_tree *tree, double most, uint8_t *remains,
                           double *alphas, double *impurities, int64_t *n_steps) {
    SCOPED_ARENA(memory);
    int64_t size = 2, *winners;
    while (size < tree->n_nodes) size *= 2;
    branch *branches;
    double *strengths;
    ALLOCATE(&memory, branches, tree->n_nodes);
    ALLOCATE(&memory, strengths, size);
    ALLOCATE_ZEROS(&memory, winners, 2 * size);
    for (int64_t node = 0; node < size; node++) strengths[winners[size + node] = node] = INFINITY;
    for (int64_t node = tree->n_nodes - 1; node >= 0; node--) {
        double own = tree->impurities[node] * tree->weights[node] / tree->weights[0];
        branches[node] = (branch){own, own, 1, -1, node + 1};
        remains[node] = true;
        if (tree->lefts[node] == LEAF) continue;
        branch *left = &branches[tree->lefts[node]], *right = &branches[tree->rights[node]];
        branches[node] = (branch){own, left->below + right->below, left->n_leaves + right->n_leaves,
                                  -1, right->end};
        left->parent = right->parent = node;
        strengths[node] = strength(&branches[node]);
    }
    for (int64_t at = size - 1; at >= 1; at--)
        winners[at] =
            winners[2 * at + (strengths[winners[2 * at + 1]] < strengths[winners[2 * at]])];
    alphas[0] = 0;
    impurities[0] = branches[0].below;
    for (*n_steps = 1; strengths[winners[1]] <= most && strengths[winners[1]] < INFINITY;
         ++*n_steps) {
        TRY(checkpoint(ctx));
        int64_t weakest = winners[1];
        alphas[*n_steps] = fmax(strengths[weakest], alphas[*n_steps - 1]);
        for (int64_t node = weakest, next; node < branches[weakest].end; node = next) {
            next = branches[node].n_leaves == 1 ? branches[node].end : node + 1;
            remains[node] = node == weakest;
            strengths[node] = INFINITY;
            set_strength(strengths, winners, size, node);
        }
        branches[weakest].below = branches[weakest].own;
        branches[weakest].n_leaves = 1;
        for (int64_t node = branches[weakest].parent; node >= 0; node = branches[node].parent) {
            const branch *left = &branches[tree->lefts[node]],
                         *right = &branches[tree->rights[node]];
            branches[node].below = left->below + right->below;
            branches[node].n_leaves = left->n_leaves + right->n_leaves;
            strengths[node] = strength(&branches[node]);
            set_strength(strengths, winners, size, node);
        }
        impurities[*n_steps] = branches[0].below;
    }
    return OK;
}
