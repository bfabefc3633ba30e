// Finds the k nearest through a k-d tree, for queries that lie close together. A packet of queries,
// one in each lane, shares one traversal, and their lists are sorted in parallel.
//
// An entry is one double, called a key. Its high half comes from a reduced distance, and its low
// half is a position in the tree. So sorting takes only minima and maxima. Keys only choose the k
// points, which are then measured and ordered exactly. A query is left undecided if the key of its
// next point is too close to that of its k-th.
#include "neighbors/packets.h"
#include "containers/sort.h"

// The search visits this many leaves between two checks of the stop flag.
#define LEAVES_PER_CHECK 1024
// This many ranks of the lists stay in registers while a leaf's keys are inserted.
#define RANKS_HELD 4
// Once more than this many queries, and more than half, are undecided, ties are evidently common.
// The band's remaining queries are then left undecided without a search.
#define FEWEST_TO_GIVE_UP 16

#define POSITION_BITS INT64_C(0xffffffff)
#define NO_KEY DBL_MAX
// This is over twice a key's rounding error, so distances that differ by this factor stay distinct
// after a square root or an arcsine.
#define CLEAR_MARGIN (1 + 0x1p-18)

typedef struct {
    const kd_tree *tree;
    int64_t n_wanted;
    // A reduced distance of at least this can neither enter a list nor leave it undecided.
    vec limit;
    vec points[WIDEST_TREE];
    vec keys[LONGEST_PACKED + RANKS_HELD];
} packet;

// Subnormal keys would lose their positions where another library has told the CPU to flush them.
INLINE vec key_of(vec reduced, int64_t position) {
    vec normal = vec_min(vec_max(reduced, splat(DBL_MIN)), splat(DBL_MAX));
    return (vec)(((ivec)normal & ~POSITION_BITS) | position);
}

INLINE int64_t position_in(double key) {
    int64_t bits;
    memcpy(&bits, &key, sizeof key);
    return bits & POSITION_BITS;
}

INLINE vec floor_of(vec keys) { return (vec)((ivec)keys & ~POSITION_BITS); }

INLINE vec distances_to_node(space in, const packet *p, int32_t node) {
    const double *box = box_of(in, p->tree, node);
    vec sums = {0};
    for (int64_t j = 0; j < in.d; j++) {
        vec nearest = vec_max(splat(box[j]), vec_min(splat(box[in.d + j]), p->points[j]));
        sums = add_gaps(in.how, j, sums, p->points[j] - nearest);
    }
    return sums;
}

// Inserts the keys, RANKS_HELD ranks at a time. The keys that drop out go on to the next ranks.
INLINE void insert_keys(packet *p, vec *keys, int64_t n_keys) {
    for (vec *list = p->keys; list <= p->keys + p->n_wanted; list += RANKS_HELD) {
        vec held[RANKS_HELD];
        FOR_UNROLLED(rank, RANKS_HELD) held[rank] = list[rank];
        for (int64_t i = 0; i < n_keys; i++) {
            vec key = keys[i];
            FOR_UNROLLED(rank, RANKS_HELD) {
                vec lower = vec_min(key, held[rank]);
                key = vec_max(key, held[rank]);
                held[rank] = lower;
            }
            keys[i] = key;
        }
        FOR_UNROLLED(rank, RANKS_HELD) list[rank] = held[rank];
    }
    vec next = floor_of(p->keys[p->n_wanted]);
    // DBL_MIN also stands for zero. Treating it as zero avoids visiting a large group of
    // duplicates.
    next = vec_where(lanes_less(splat(DBL_MIN), next), next, (vec){0});
    p->limit = vec_min(next, p->keys[p->n_wanted - 1] * CLEAR_MARGIN);
}

// Returns a bit for each point of the leaf that some query wants. Few queries want any one leaf, so
// here the points lie across the lanes.
INLINE uint32_t points_wanted(space in, const packet *p, unsigned lanes, kd_node leaf) {
    uint32_t bits = 0;
    FOR_EACH_BIT(lane, lanes) {
        double point[WIDEST_TREE];
        for (int64_t j = 0; j < in.d; j++) point[j] = p->points[j][lane];
        FOR_UNROLLED(v, LARGEST_LEAF / LANES) {
            vec reduced =
                distances_at(in, p->tree, leaf.first + min_int(v * LANES, leaf.count), point);
            bits |= mask_bits(lanes_less(reduced, splat(p->limit[lane]))) << v * LANES;
        }
    }
    return bits & leaf_bits(leaf);
}

INLINE void visit_leaf(space in, packet *p, unsigned lanes, kd_node leaf) {
    const double *coordinates = p->tree->coordinates + leaf.first;
    int64_t stride = tree_stride(p->tree->n), n_keys = 0;
    vec keys[LARGEST_LEAF];
    FOR_EACH_BIT(i, points_wanted(in, p, lanes, leaf)) {
        vec reduced = {0};
        for (int64_t j = 0; j < in.d; j++)
            reduced = add_gaps(in.how, j, reduced, p->points[j] - coordinates[j * stride + i]);
        keys[n_keys++] = key_of(reduced, leaf.first + i);
    }
    if (n_keys) insert_keys(p, keys, n_keys);
}

INLINE unsigned lanes_wanting(const packet *p, vec reduced) {
    return mask_bits(lanes_less(reduced, p->limit));
}

// Traverses the tree, taking first the child that most lanes are nearer to. Returns the number of
// leaves visited.
INLINE int64_t walk(space in, packet *p) {
    const kd_node *nodes = p->tree->nodes;
    int32_t pending[DEEPEST_TREE];
    vec to_pending[DEEPEST_TREE];
    int64_t n_pending = 1, n_leaves = 0;
    pending[0] = TREE_ROOT;
    to_pending[0] = (vec){0};
    while (n_pending > 0) {
        int32_t id = pending[--n_pending];
        unsigned lanes = lanes_wanting(p, to_pending[n_pending]);
        for (int32_t left; lanes && (left = nodes[id].left);) {
            __builtin_prefetch(&nodes[left]);
            vec to_left = distances_to_node(in, p, left);
            vec to_right = distances_to_node(in, p, left + 1);
            unsigned for_right = lanes & mask_bits(lanes_less(to_right, to_left));
            // This is a branch, because a correct prediction starts the next loads early.
            if (2 * __builtin_popcount(for_right) > __builtin_popcount(lanes)) {
                pending[n_pending] = left;
                to_pending[n_pending] = to_left;
                n_pending += lanes_wanting(p, to_left) != 0;
                id = left + 1;
                lanes = lanes_wanting(p, to_right);
            } else {
                pending[n_pending] = left + 1;
                to_pending[n_pending] = to_right;
                n_pending += lanes_wanting(p, to_right) != 0;
                id = left;
                lanes = lanes_wanting(p, to_left);
            }
        }
        if (lanes) {
            visit_leaf(in, p, lanes, nodes[id]);
            n_leaves++;
        }
    }
    return n_leaves;
}

// Lanes beyond the last query repeat it.
INLINE void open_packet(space in, const matrix *rows, selection queries, packet *p) {
    for (int lane = 0; lane < LANES; lane++) {
        int64_t row = selected(queries, min_int(lane, queries.count - 1));
        for (int64_t j = 0; j < in.d; j++) p->points[j][lane] = dense_value(rows, row, j);
    }
    for (int64_t rank = 0; rank < p->n_wanted + RANKS_HELD; rank++) p->keys[rank] = splat(NO_KEY);
    p->limit = splat(INFINITY);
}

// Returns the lanes in which the point at `rank` is certainly farther than the one before it.
INLINE unsigned lanes_clear_at(const packet *p, int64_t rank) {
    return mask_bits(lanes_at_most(p->keys[rank - 1] * CLEAR_MARGIN, floor_of(p->keys[rank])));
}

// Queries in tree order are scattered over the input and the output, so both are prefetched during
// the previous packet's traversal.
INLINE void fetch_rows(const packet_search *search, selection queries) {
    const knn_output out = search->out;
    for (int64_t i = 0; i < queries.count; i++) {
        int64_t row = selected(queries, i);
        __builtin_prefetch(dense_row(&search->problem->source.rows, row));
        for (int64_t rank = 0; out.columns && rank < out.n_kept + 7; rank += 8) {
            int64_t at = row * out.n_kept + min_int(rank, out.n_kept - 1);
            __builtin_prefetch(out.distances + at, 1);
            __builtin_prefetch(out.columns + at, 1);
        }
    }
}

// Writes one query's result. Its points are measured only if close keys may have misordered them,
// or if the caller wants distances.
INLINE status write_lane(space in, const packet_search *search, const packet *p, int lane,
                         int64_t row, bool in_order) {
    const kd_tree *tree = p->tree;
    const knn_output out = search->out;
    bool measured = !in_order || out.distances || out.farthest;
    double distances[LONGEST_PACKED];
    int32_t columns[LONGEST_PACKED];
    int64_t count = 0, stride = tree_stride(tree->n);
    for (int64_t rank = 0; rank < p->n_wanted; rank++) {
        int64_t position = position_in(p->keys[rank][lane]);
        double reduced = 0;
        for (int64_t j = 0; measured && j < in.d; j++)
            reduced = add_gap(in.how, reduced,
                              tree->coordinates[j * stride + position] - p->points[j][lane]);
        distances[count] = distance_from_reduced(search->problem->source.kind, reduced);
        columns[count] = tree->rows[position];
        count += !search->skip_self || columns[count] != row;
    }
    if (!in_order) TRY(sort_by_key(search->ctx, distances, columns, count));
    if (out.farthest) out.farthest[row] = distances[search->k - 1];
    write_nearest(&out, row, columns, distances);
    return OK;
}

INLINE status search_in(space in, const packet_search *search, selection band, int32_t *undecided,
                        int64_t *n_undecided) {
    packet p;
    p.tree = search->problem->tree;
    p.n_wanted = search->k + search->skip_self;
    for (int64_t first = 0, n_leaves = 0; first < band.count; first += LANES) {
        selection queries = slice(band, first, LANES);
        unsigned decided = 0, in_order = UINT32_MAX;
        if (*n_undecided <= max_int(FEWEST_TO_GIVE_UP, first / 2)) {
            if (first + LANES < band.count) fetch_rows(search, slice(band, first + LANES, LANES));
            open_packet(in, &search->problem->source.rows, queries, &p);
            n_leaves += walk(in, &p);
            decided = lanes_clear_at(&p, p.n_wanted);
            for (int64_t rank = 1; rank < p.n_wanted; rank++) in_order &= lanes_clear_at(&p, rank);
        }
        for (int lane = 0; lane < queries.count; lane++) {
            int64_t row = selected(queries, lane);
            if (decided >> lane & 1)
                TRY(write_lane(in, search, &p, lane, row, in_order >> lane & 1));
            else undecided[(*n_undecided)++] = (int32_t)row;
        }
        if (n_leaves < LEAVES_PER_CHECK) continue;
        TRY(checkpoint(search->ctx));
        n_leaves = 0;
    }
    return OK;
}

status search_packets(const packet_search *search, selection band, int32_t *undecided,
                      int64_t *n_undecided) {
    *n_undecided = 0;
    return IN_SPACE(norm_of(&search->problem->source), search->problem->tree->d, search_in, search,
                    band, undecided, n_undecided);
}
