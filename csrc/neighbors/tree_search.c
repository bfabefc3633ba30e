// Searches a k-d tree one query at a time, starting at the node that holds the query and moving
// outwards. Queries come in tree order, so that node is a step or two from the previous query's.
#include "neighbors/search.h"

// The search visits this many leaves between two checks of the stop flag.
#define LEAVES_PER_CHECK 4096
#define PREFETCH_AHEAD 4

typedef struct {
    const pairs *source;
    const kd_tree *tree;
    collector *found;
    block_scratch *block; // Only MINKOWSKI uses this. `measured` is the status of its last use.
    status measured;
    int64_t i;
    int32_t row;
    // These are reduced distances: the reach, and the least at which a pair may tie with the reach.
    double limit, tied_from;
    double point[WIDEST_TREE];
} query;

INLINE void follow_reach(query *q) {
    q->limit = reduced_bound(q->source, q->found->reach[q->i], 1);
    q->tied_from = (q->source->kind == COSINE || q->source->kind == MINKOWSKI) && q->limit > 0
                       ? INFINITY
                       : reduced_bound(q->source, q->found->reach[q->i], -1);
}

// A node is skipped if it can hold only ties that lose by row number. Otherwise each query near a
// large group of duplicates would visit all of them.
INLINE bool is_wanted(const query *q, int32_t node, double reduced) {
    if (reduced < q->tied_from) return reduced <= q->limit;
    return reduced <= q->limit &&
           (q->tree->nodes[node].lowest_row <= q->found->last_tie[q->i] ||
            distance_from_reduced(q->source->kind, reduced) < q->found->reach[q->i]);
}

// The pruning norm only rules pairs out. The rest are measured as by brute force, for the same
// bits.
static void offer_measured(query *q, const int32_t *rows, uint32_t near) {
    int32_t columns[LARGEST_LEAF], count = 0;
    FOR_EACH_BIT(i, near) columns[count++] = rows[i];
    if (q->measured == OK)
        q->measured =
            distance_block(q->source, row_list(&q->row, 1), row_list(columns, count), q->block);
    for (int i = 0; q->measured == OK && i < count; i++)
        offer(q->found, q->i, columns[i], q->block->doubles[i]);
}

// Returns a bit for each point that has fewer than `count` nearer ones in the leaf. The others
// would only enter a list and be displaced again, at the cost of unpredictable branches.
INLINE uint32_t nearest_in_leaf(const double *distances, int n_points, int64_t count) {
    ivec beaten[LARGEST_LEAF / LANES] = {0};
    for (int j = 0; j < n_points; j++)
        FOR_UNROLLED(v, LARGEST_LEAF / LANES)
            beaten[v] -= (ivec)(splat(distances[j]) < vec_load(distances + v * LANES));
    uint32_t bits = 0;
    FOR_UNROLLED(v, LARGEST_LEAF / LANES)
        bits |= mask_bits(lanes_less(__builtin_convertvector(beaten[v], vec), splat((double)count)))
                << v * LANES;
    return bits;
}

INLINE void visit_leaf(space in, query *q, kd_node leaf) {
    double distances[LARGEST_LEAF] = {0};
    uint32_t near = scan_leaf(in, q->tree, leaf, q->point, q->limit, distances);
    if (!near) return;
    const int32_t *rows = q->tree->rows + leaf.first;
    metric_kind kind = q->source->kind;
    if (kind == MINKOWSKI) {
        offer_measured(q, rows, near);
        near = 0;
    }
    if (kind == EUCLIDEAN)
        for (int i = 0; i < leaf.count; i += LANES)
            vec_store(distances + i, vec_sqrt(vec_load(distances + i)));
    int64_t count = q->found->n_nearest;
    if (count && __builtin_popcount(near) > count + 2 && kind != COSINE && kind != ARC)
        near &= nearest_in_leaf(distances, leaf.count, count);
    FOR_EACH_BIT(i, near) {
        if (kind == COSINE) exact_distances(q->source, &q->row, rows + i, 1, distances + i);
        if (kind == ARC) distances[i] = arc_of_squared_chord(distances[i]);
        offer(q->found, q->i, rows[i], distances[i]);
    }
    follow_reach(q);
}

// Returns the number of leaves visited.
INLINE int64_t descend(space in, query *q, int32_t top, double reduced_to_top) {
    const kd_tree *tree = q->tree;
    struct {
        int32_t node;
        double reduced;
    } pending[DEEPEST_TREE];
    int64_t n_pending = 1, n_leaves = 0;
    pending[0].node = top;
    pending[0].reduced = reduced_to_top;
    while (n_pending > 0) {
        int32_t id = pending[--n_pending].node;
        for (double reduced = pending[n_pending].reduced; is_wanted(q, id, reduced);) {
            int32_t left = tree->nodes[id].left;
            if (!left) {
                visit_leaf(in, q, tree->nodes[id]);
                n_leaves++;
                break;
            }
            __builtin_prefetch(&tree->nodes[left]);
            double to_left = distance_to_box(in, box_of(in, tree, left), q->point);
            double to_right = distance_to_box(in, box_of(in, tree, left + 1), q->point);
            bool right_first = to_right < to_left;
            pending[n_pending].node = left + !right_first;
            pending[n_pending].reduced = larger(to_left, to_right);
            n_pending += larger(to_left, to_right) <= q->limit;
            id = left + right_first;
            reduced = smaller(to_left, to_right);
        }
    }
    return n_leaves;
}

// Moves the end of `path` to the lowest node whose box holds the point, and returns its depth.
INLINE int follow_point(space in, const kd_tree *tree, const double *point, int32_t *path,
                        int depth) {
    while (depth > 0 && !(depth_in_box(in, box_of(in, tree, path[depth]), point, point) >= 0))
        depth--;
    for (int32_t left; (left = tree->nodes[path[depth]].left);) {
        if (depth_in_box(in, box_of(in, tree, left), point, point) >= 0) path[++depth] = left;
        else if (depth_in_box(in, box_of(in, tree, left + 1), point, point) >= 0)
            path[++depth] = left + 1;
        else break;
    }
    return depth;
}

// Searches the node at the end of the path, and then the siblings on the way up.
INLINE int64_t climb(space in, query *q, const int32_t *path, int depth) {
    int64_t n_leaves = 0;
    for (int32_t next = path[depth];; next = sibling_of(path[depth--])) {
        double reduced = distance_to_box(in, box_of(in, q->tree, next), q->point);
        if (reduced <= q->limit) n_leaves += descend(in, q, next, reduced);
        if (depth == 0 ||
            encloses(in, box_of(in, q->tree, path[depth]), q->point, q->point, q->limit))
            return n_leaves;
    }
}

INLINE status search_in(space in, const searcher *search, int worker, selection queries,
                        collector *found) {
    query q;
    q.block = search->blocks ? &search->blocks[worker] : NULL;
    q.measured = OK;
    q.source = &search->problem->source;
    q.tree = search->problem->tree;
    q.found = found;
    int64_t n_leaves = 0;
    int32_t path[DEEPEST_TREE], depth = 0;
    path[0] = TREE_ROOT;
    for (q.i = 0; q.i < queries.count; q.i++) {
        __builtin_prefetch(dense_row(
            &q.source->rows, selected(queries, min_int(q.i + PREFETCH_AHEAD, queries.count - 1))));
        q.row = (int32_t)selected(queries, q.i);
        for (int64_t j = 0; j < in.d; j++) q.point[j] = dense_value(&q.source->rows, q.row, j);
        follow_reach(&q);
        depth = follow_point(in, q.tree, q.point, path, depth);
        if ((n_leaves += climb(in, &q, path, depth)) < LEAVES_PER_CHECK) continue;
        TRY(checkpoint(search->ctx));
        n_leaves = 0;
    }
    return q.measured;
}

status search_tree(const searcher *search, int worker, selection queries, collector *found) {
    const neighbor_problem *problem = search->problem;
    return IN_SPACE(pruning_norm(&problem->source), problem->tree->d, search_in, search, worker,
                    queries, found);
}
