// Lumbermark (Gagolewski 2026): cut the longest edge of the spanning tree that leaves enough rows
// on both sides, until there are k parts. If the edges run out first, the limit on sizes is halved
// and the cutting goes on. Ties: the edge that is listed last.
#include "hierarchy/spanning.h"

// The tree is rooted at row 0. Nodes are numbered in preorder, so a subtree is a range of them.
typedef struct {
    int32_t parent, extent; // The subtree of node i ends before i + extent.
    int32_t top;            // The highest node of its part.
    int64_t size;           // The counted rows of its subtree that are in its part.
} tree_node;

typedef struct {
    int32_t degree, others; // `others` is the exclusive or of the rows that it is joined to.
    int32_t extent, next_child;
    int64_t size;
} tree_row;

// Removes leaves until only row 0 is left. Afterward `others` is each row's parent, and `order`
// lists every row before its parent.
static void peel_leaves(tree_row *rows, int64_t n, int32_t *order) {
    for (int32_t start = 1; start < n; start++)
        for (int32_t row = start; row != 0 && rows[row].degree == 1; row = rows[row].others) {
            tree_row *parent = &rows[rows[row].others];
            rows[row].degree = 0;
            parent->degree--;
            parent->others ^= row;
            parent->extent += rows[row].extent;
            parent->size += rows[row].size;
            *order++ = row;
        }
}

// `node_of` gets each row's node.
static status hang_tree(const tree_edges *tree, const int64_t *counts, bool skip_leaves,
                        tree_node *nodes, int32_t *node_of) {
    SCOPED_ARENA(memory);
    int64_t n = tree->n;
    tree_row *rows;
    int32_t *order;
    ALLOCATE_ZEROS(&memory, rows, n);
    ALLOCATE(&memory, order, n);
    for (int64_t end = 0; end < 2 * (n - 1); end++) {
        rows[tree->ends[end]].degree++;
        rows[tree->ends[end]].others ^= tree->ends[end ^ 1];
    }
    for (int64_t row = 0; row < n; row++) {
        rows[row].extent = rows[row].next_child = 1;
        // Of equal rows, only one can be a leaf.
        rows[row].size = (counts ? counts[row] : 1) - (skip_leaves && rows[row].degree == 1);
    }
    peel_leaves(rows, n, order);
    node_of[0] = 0;
    nodes[0] = (tree_node){0, (int32_t)n, 0, rows[0].size};
    for (int64_t i = n - 2; i >= 0; i--) {
        int32_t row = order[i], parent = rows[row].others;
        node_of[row] = node_of[parent] + rows[parent].next_child;
        rows[parent].next_child += rows[row].extent;
        nodes[node_of[row]] = (tree_node){node_of[parent], rows[row].extent, 0, rows[row].size};
    }
    return OK;
}

// Turns the node's subtree into a new part, without the parts that were cut from it earlier.
static void cut_above(tree_node *nodes, int32_t node) {
    int32_t top = nodes[node].top;
    for (int32_t above = node; above != top;) {
        above = nodes[above].parent;
        nodes[above].size -= nodes[node].size;
    }
    for (int32_t below = node; below < node + nodes[node].extent;) {
        if (nodes[below].top == top) nodes[below++].top = node;
        else below += nodes[below].extent;
    }
}

status lumbermark(const context *ctx, const tree_edges *tree, const int64_t *counts, int64_t k,
                  int64_t min_size, double min_share, bool skip_leaves, int64_t *parts) {
    SCOPED_ARENA(memory);
    int64_t n = tree->n, n_parts = 1;
    tree_node *nodes;
    int32_t *node_of;
    ALLOCATE(&memory, nodes, n);
    ALLOCATE(&memory, node_of, n);
    TRY(hang_tree(tree, counts, skip_leaves, nodes, node_of));
    int64_t limit = max_int(min_size, (int64_t)(min_share * (double)nodes[0].size / (double)k));
    // Parts only shrink, so one pass over the edges finds every cut that a limit allows.
    for (; n_parts < k; limit /= 2)
        for (int64_t edge = n - 2; edge >= 0 && n_parts < k; edge--) {
            const int32_t *ends = tree->ends + 2 * edge;
            int32_t node = (int32_t)max_int(node_of[ends[0]], node_of[ends[1]]);
            int64_t below = nodes[node].size, above = nodes[nodes[node].top].size - below;
            if (nodes[node].top == node || min_int(below, above) < limit) continue;
            TRY(checkpoint(ctx));
            cut_above(nodes, node);
            n_parts++;
        }
    for (int64_t row = 0; row < n; row++) parts[row] = nodes[node_of[row]].top;
    return OK;
}
