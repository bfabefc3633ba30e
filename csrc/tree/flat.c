// A grown CART tree as plain arrays: writing it, walking rows down it, and pruning it.
#include "tree/cart.h"

#define LEAF -1
#define UNDEFINED -2
#define ROWS_PER_TASK 2048
// Rows that walk side by side, so that their cache misses overlap.
#define ABREAST 16

status flatten_cart(cart_node *root, flat_tree *flat) {
    SCOPED_ARENA(memory);
    struct {
        const cart_node *node;
        int64_t *link;
    } *pending;
    ALLOCATE(&memory, pending, flat->depth + 2);
    pending[0].node = root;
    pending[0].link = NULL;
    flat->level_starts[0] = 0;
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
    const flat_tree *tree;
    const matrix *X;
    int64_t *leaves;
    atomic_bool is_broken;
} walk_job;

// For a missing value, or at a categorical split; -1 if the arrays are broken.
static int goes_right_otherwise(const flat_tree *tree, int64_t node, double value) {
    if (isnan(value)) return !tree->missing_left[node];
    int64_t first = tree->level_starts[node], end = tree->level_starts[node + 1],
            left = tree->lefts[node], right = tree->rights[node];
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
INLINE status walk_rows(bool sparse, dtype type, walk_job *job, selection rows) {
    const flat_tree tree = *job->tree;
    matrix X = *job->X;
    X.type = type;
    int64_t nodes[ABREAST] = {0}, walkers[ABREAST], next = rows.first,
            end = rows.first + rows.count, n_walking = 0;
    for (; n_walking < ABREAST && next < end; n_walking++) walkers[n_walking] = next++;
    for (int64_t n_rounds = 1; n_walking > 0; n_rounds++) {
        if (n_rounds % 65536 == 0) TRY(checkpoint(job->ctx));
        for (int64_t i = 0; i < n_walking; i++) {
            int64_t node = nodes[i], row = walkers[i], feature = tree.features[node];
            if (tree.lefts[node] == LEAF) {
                job->leaves[row] = node;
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
                   threshold = tree.thresholds[node];
            int right = __builtin_expect(isunordered(value, threshold), 0)
                            ? goes_right_otherwise(&tree, node, value)
                            : value > threshold;
            nodes[i] =
                tree.lefts[node] + ((tree.rights[node] - tree.lefts[node]) & -(int64_t)right);
            if (right < 0 || nodes[i] <= node || nodes[i] >= tree.n_nodes) return give_up(job);
        }
    }
    return OK;
}

static status walk_task(void *argument, int64_t task, int worker) {
    (void)worker;
    walk_job *job = argument;
    selection rows = block_of(job->X->n_rows, ROWS_PER_TASK, task);
    if (is_sparse(job->X)) return walk_rows(true, job->X->type, job, rows);
    return job->X->type == FLOAT32 ? walk_rows(false, FLOAT32, job, rows)
                                   : walk_rows(false, FLOAT64, job, rows);
}

status find_leaves(const context *ctx, const flat_tree *tree, const matrix *X, int64_t *leaves,
                   bool *is_valid) {
    walk_job job = {ctx, tree, X, leaves, false};
    TRY(parallel_for(ctx, ceil_div(X->n_rows, ROWS_PER_TASK), walk_task, &job));
    *is_valid = !job.is_broken;
    return OK;
}

typedef struct {
    double own, below; // Its share of the impurity as a leaf, and that of the leaves under it.
    int64_t n_leaves, parent, end;
} branch;

INLINE double strength(const branch *b) {
    return fmax(0, b->own - b->below) / (double)(b->n_leaves - 1);
}

// A tournament over the nodes' strengths, with the weakest on top. Ties: the lowest node.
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
